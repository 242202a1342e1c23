//! Everything about one point, folded away under a line that sums it up.

use super::Part;
use super::axis::{Axis, compact, round_latency};
use super::chart::{Chart, Dot};
use crate::analysis::stats::interval::tenth;
use crate::humanize;
use crate::record::BLOCKS;
use crate::report::view::{self, Block, Cell, Tone, figures, names};
use crate::report::{Histogram, OperationRecord, Point, Series, Trial};

pub const COLOURS: [&str; 6] = ["first", "second", "third", "fourth", "fifth", "base"];
/// More bars than this would be under two pixels wide, so neighbouring workers share one.
const MOST_BARS: usize = 128;
const TAIL_STEPS: u32 = 60;

pub fn fold(series: &Series, point: &Point, with_charts: bool) -> Part {
    let p99 = figures::latency(point.latency_ms.p99, None, point.latency_ms.lower_bound).text;
    let gist = match point.samples {
        0 => "nothing measured".to_owned(),
        _ => format!("{} ops/s, p99 {p99}", figures::shown(point.throughput, humanize::significant)),
    };
    let mark = view::series::mark(series, point).unwrap_or_default();
    let summary = vec![
        Cell::from(names::value(&series.parameter, point.value)).with_aside(mark),
        Cell::toned(Tone::Muted, gist),
        view::series::result(point),
    ];
    let mut parts = vec![Part::Blocks(view::point::remarks(point))];
    if with_charts {
        let trials = point.pooled_trials();
        parts.push(Part::charts([distribution(point, &trials), over_the_window(&trials), workers(&trials)]));
    }
    parts.push(Part::Blocks(view::point::tables(point)));
    if !point.set_aside.is_empty() {
        let counted = humanize::list(point.counted_trials().iter().map(|trial| trial.repeat));
        parts.push(Block::SmallPrint(format!("This point's figures and charts come from repeat {counted}.")).into());
    }
    if point.pooled_trials().len() < point.counted_trials().len() {
        let remark = "Trials that held the rate are left out of this point's figures and charts.";
        parts.push(Block::SmallPrint(remark.into()).into());
    }
    Part::Fold(summary, parts)
}

fn records<'a>(trials: &[&'a Trial]) -> impl Iterator<Item = &'a OperationRecord> {
    trials.iter().flat_map(|trial| trial.operations.values())
}

/// Latency by percentile, on an axis that gives each further nine the same width.
fn distribution(point: &Point, trials: &[&Trial]) -> Option<Chart> {
    let of =
        |name: &str| Histogram::merged(trials.iter().filter_map(|trial| Some(&trial.operations.get(name)?.latency)));
    let mut curves: Vec<(&str, Histogram)> = if point.operations.len() <= COLOURS.len() {
        point.operations.keys().map(|name| (name.as_str(), of(name))).collect()
    } else {
        vec![("all operations", Histogram::merged(records(trials).map(|record| &record.latency)))]
    };
    curves.retain(|(_, histogram)| histogram.count() > 1);
    let nines = |histogram: &Histogram| (histogram.count() as f64).log10();
    let tail = |histogram: &Histogram| -> Vec<[f64; 2]> {
        // Denser on the left, where half of all operations lie in the first third of a nine.
        let steps = (1..TAIL_STEPS).map(|step| nines(histogram) * (f64::from(step) / f64::from(TAIL_STEPS)).powf(1.5));
        let body = steps.filter_map(|x| Some([x, histogram.quantile_ms(1.0 - 10_f64.powf(-x))?]));
        body.chain(histogram.max_ms().map(|max| [nines(histogram), max])).collect()
    };
    let tails: Vec<Vec<[f64; 2]>> = curves.iter().map(|(_, histogram)| tail(histogram)).collect();

    let longest = curves.iter().map(|(_, histogram)| nines(histogram)).reduce(f64::max)?;
    let percentile = |nines: u32| match nines as usize {
        1 => "90".to_owned(),
        2 => "99".to_owned(),
        more => format!("99.{}", "9".repeat(more - 2)),
    };
    let labels = (1..=longest as u32).map(|nines| (f64::from(nines), percentile(nines)));
    let x = Axis::spanning(0.0, longest).labelled([(2_f64.log10(), "50".into())].into_iter().chain(labels)).thinned();
    let y = Axis::logarithmic(tails.iter().flatten().map(|point| point[1]), round_latency)?;
    let mut chart =
        Chart::new("distribution", "Latency distribution", "percentile, out to the slowest operation", x, y);
    if point.latency_ms.lower_bound {
        chart.caption = "Some operations were never sent, so the true latencies are at least these.".into();
    }
    for (((name, _), tail), colour) in curves.iter().zip(tails).zip(COLOURS) {
        chart.key(colour, humanize::cut(name, 40));
        chart.path(colour, tail);
    }
    Some(chart)
}

fn over_the_window(trials: &[&Trial]) -> Option<Chart> {
    let seconds =
        trials.iter().map(|trial| trial.times.window_ms / 1e3).reduce(f64::max).filter(|seconds| *seconds > 0.0)?;
    let blocks: Vec<Histogram> = (0..BLOCKS).map(|at| tenth(records(trials), at..at + 1)).collect();
    let has_unsent = trials.iter().any(|trial| trial.counts.unsent > 0);
    let traces = [("second", "p99", 0.99), ("first", "p50", 0.5)].map(|(colour, label, q)| {
        let dot = |(index, block): (usize, &Histogram)| {
            let y = block.quantile_ms(q)?;
            let figure = figures::latency(Some(y), None, has_unsent).text;
            let tip = format!("{label} {figure} of {}", humanize::counted(block.count(), "sample"));
            let joined = index > 0 && blocks[index - 1].count() > 0;
            Some(Dot { x: (index as f64 + 0.5) / BLOCKS as f64, y, joined, tip, ..Dot::default() })
        };
        (colour, label, blocks.iter().enumerate().filter_map(dot).collect::<Vec<_>>())
    });
    let fifths = (0..=5).map(|fifth| f64::from(fifth) / 5.0);
    let x = Axis::spanning(0.0, 1.0).labelled(fifths.map(|share| (share, compact(share * seconds)))).thinned();
    let y = Axis::logarithmic(traces.iter().flat_map(|trace| &trace.2).map(|dot| dot.y), round_latency)?;
    let mut chart = Chart::new("window", "Latency over the window", "seconds, in tenths of the window", x, y);
    if has_unsent {
        chart.caption =
            "Unsent operations count only their wait until the window ended, so the last tenths read low.".into();
    }
    for (colour, label, dots) in traces {
        chart.key(colour, label);
        chart.dots(colour, dots);
    }
    Some(chart)
}

/// A bar reaches the fewest that its workers completed in any trial, and a paler one the most.
fn workers(trials: &[&Trial]) -> Option<Chart> {
    let count = trials.iter().map(|trial| trial.workers.len()).max().filter(|count| *count > 1)?;
    let per_bar = count.div_ceil(MOST_BARS);
    let mut bars = vec![[f64::INFINITY, 0.0]; count.div_ceil(per_bar)];
    for (index, worker) in trials.iter().flat_map(|trial| trial.workers.iter().enumerate()) {
        let [fewest, most] = &mut bars[index / per_bar];
        (*fewest, *most) = (fewest.min(worker.completed as f64), most.max(worker.completed as f64));
    }
    let numbers = (0..=4).map(|quarter| (count * quarter / 4).max(1) as u64);
    let x = Axis::spanning(0.0, count as f64).labelled(numbers.map(|n| (n as f64 - 0.5, humanize::count(n)))).thinned();
    let y = Axis::linear(bars.iter().map(|bar| bar[1].max(5.0)), compact)?;
    let x_title = if per_bar == 1 { "worker".to_owned() } else { format!("worker, {per_bar} to a bar") };
    let mut chart = Chart::new("workers", "Operations completed by each worker", x_title, x, y);
    let gap = if bars.len() <= 32 { 0.12 } else { 0.0 };
    for (class, label, end) in [("most", "most in a trial", 1), ("fewest", "fewest", 0)] {
        let outline = bars.iter().enumerate().flat_map(|(index, bar)| {
            let (left, right) = ((index * per_bar) as f64 + gap, ((index + 1) * per_bar) as f64 - gap);
            [[left, 0.0], [left, bar[end]], [right, bar[end]], [right, 0.0]]
        });
        chart.path(class, outline.collect::<Vec<_>>());
        if trials.len() > 1 || per_bar > 1 {
            chart.key(class, label);
        }
    }
    Some(chart)
}
