//! Throughput and latency against load, for one series or for two laid over each other.

use super::axis::{Axis, compact, round_latency};
use super::chart::{Chart, Dot, EVERYWHERE, PointStyle};
use crate::analysis::range;
use crate::humanize;
use crate::record::{Config, TimeMeasure};
use crate::report::view::{Cell, figures, names, series, streams};
use crate::report::{Assessment, Bracket, Parameter, Point, Series, StreamSummary};

/// Throughput has no interval, and the range of one or two trials understates its noise.
const LEAST_THROUGHPUT_STEP: f64 = 0.02;

/// One coloured run of dots.
struct DotSeries {
    class: &'static str,
    label: &'static str,
    dots: Vec<Dot>,
}

#[derive(Clone, Copy)]
enum PlottedFigure {
    Throughput,
    P50,
    P95,
    P99,
}

/// A limit on a quantile of latency.
#[derive(Clone, Copy)]
pub struct LatencyLimit {
    pub quantile: f64,
    pub ms: f64,
}

impl LatencyLimit {
    pub fn on_p99(ms: f64) -> Self {
        Self { quantile: 0.99, ms }
    }

    /// The limit on the highest quantile, if a workload's operations all have the same.
    pub fn of_workload(config: &Config, workload: &str) -> Option<Self> {
        let limits = config.shared_objective(workload)?.limits().filter(|limit| limit.0 == TimeMeasure::Latency);
        limits.last().map(|(_, quantile, ms)| Self { quantile, ms })
    }
}

impl PlottedFigure {
    fn of(self, point: &Point) -> (Option<f64>, Option<[f64; 2]>) {
        let latency = &point.latency_ms;
        match self {
            Self::Throughput => (point.throughput, throughput_range(point)),
            Self::P50 => (latency.p50, latency.p50_interval.filter(|_| !latency.lower_bound)),
            Self::P95 => (latency.p95, None),
            Self::P99 => (latency.p99, latency.p99_interval.filter(|_| !latency.lower_bound)),
        }
    }

    /// Whether to draw a slope. For p99 the analysis has said; for the rest, the bars must be clear of each other.
    fn differs(self, before: &Point, point: &Point) -> bool {
        let span = |point: &Point| {
            let (figure, interval) = self.of(point);
            figures::known(figure).map(|figure| interval.unwrap_or([figure; 2]))
        };
        let (Some(before), Some(after)) = (span(before), span(point)) else { return false };
        let is_apart = |factor: f64| before[1] * factor < after[0] || after[1] * factor < before[0];
        match self {
            Self::P99 => point.differs_from_previous == Some(true),
            Self::P50 | Self::P95 => is_apart(1.0),
            Self::Throughput => is_apart(1.0 + LEAST_THROUGHPUT_STEP),
        }
    }

    /// `side` tells the two runs of a comparison apart.
    fn trace(self, series: &Series, class: &'static str, label: &'static str, side: &str) -> DotSeries {
        let dot = |(index, point): (usize, &Point)| {
            let (figure, interval) = self.of(point);
            let y = figures::known(figure)?;
            let shape = match point {
                _ if point.latency_ms.lower_bound && !matches!(self, Self::Throughput) => PointStyle::Triangle,
                Point { held_rate: Some(false), .. } => PointStyle::Diamond,
                Point { assessment: Assessment::Passed, .. } => PointStyle::Solid,
                _ => PointStyle::Hollow,
            };
            let tip = tip(series, point, side);
            let joined = index > 0 && (is_search(series) || self.differs(&series.points[index - 1], point));
            Some(Dot { x: point.value.0, y, bar: None, shape, joined, tip }.with_interval(interval))
        };
        DotSeries { class, label, dots: series.points.iter().enumerate().filter_map(dot).collect() }
    }
}

/// Its loads crowd around the limit, where no two neighbours differ, so all of them are joined.
fn is_search(series: &Series) -> bool {
    series.points.iter().any(series::is_searched)
}

/// All that the table says of a point.
fn tip(series: &Series, point: &Point, side: &str) -> String {
    let (latency, result) = (&point.latency_ms, series::result(point));
    let with_aside =
        |cell: Cell| if cell.aside.is_empty() { cell.text } else { format!("{} ({})", cell.text, cell.aside) };
    let [p50, p99] = [(latency.p50, latency.p50_interval), (latency.p99, latency.p99_interval)]
        .map(|(ms, interval)| with_aside(figures::latency(ms, interval, latency.lower_bound)));
    let trials =
        throughput_range(point).map(|range| format!(" (trials {})", figures::range(range, humanize::significant)));
    format!(
        "{side}{}: {}\n{}/s{}, {}\np50 {p50}, p99 {p99}",
        names::value(&series.parameter, point.value),
        with_aside(result),
        figures::shown(point.throughput, humanize::significant),
        trials.unwrap_or_default(),
        humanize::counted(point.errors, "error"),
    )
}

/// From the slowest trial behind the figure to the fastest.
fn throughput_range(point: &Point) -> Option<[f64; 2]> {
    let measured = point.pooled_trials().into_iter().filter(|trial| trial.counts.samples > 0);
    let rates: Vec<f64> = measured.filter_map(|trial| figures::known(Some(trial.throughput()))).collect();
    if rates.len() > 1 { range(rates) } else { None }
}

pub fn of_series(series: &Series, limit: Option<LatencyLimit>) -> [Option<Chart>; 2] {
    let achieved = vec![PlottedFigure::Throughput.trace(series, "first", "achieved", "")];
    let mut quantiles = vec![
        PlottedFigure::P99.trace(series, "second", "p99", ""),
        PlottedFigure::P50.trace(series, "first", "p50", ""),
    ];
    if limit.is_some_and(|limit| limit.quantile == 0.95) {
        quantiles.insert(1, PlottedFigure::P95.trace(series, "third", "p95", ""));
    }
    [throughput(&[series], achieved), latency(&[series], "Latency", quantiles, limit)].map(|chart| {
        let mut chart = chart?;
        mark_knee_and_gaps(&mut chart, series);
        Some(chart)
    })
}

/// The first message and the gaps of each streaming operation.
pub fn of_streams(series: &Series) -> impl Iterator<Item = Option<Chart>> {
    streams::of(series).into_iter().map(|(name, points)| {
        let trace = |class, label, of: fn(&StreamSummary) -> Option<f64>| {
            let dot = |(point, stream): &(&Point, &StreamSummary)| {
                let (y, shape) =
                    (figures::known(of(stream))?, if point.passed() { PointStyle::Solid } else { PointStyle::Hollow });
                let is_bound = stream.first_message_ms.lower_bound && class == "second";
                let shape = if is_bound { PointStyle::Triangle } else { shape };
                let tip = format!(
                    "{label} at {}: {}{}",
                    names::value(&series.parameter, point.value),
                    if is_bound { "≥" } else { "" },
                    humanize::latency(y)
                );
                Some(Dot { x: point.value.0, y, shape, joined: true, tip, bar: None })
            };
            DotSeries { class, label, dots: points.iter().filter_map(dot).collect() }
        };
        let mut traces = vec![
            trace("second", "first message p95", |of| of.first_message_ms.p95),
            trace("first", "gap p99", |of| of.gap_ms.p99),
        ];
        traces.retain(|trace| !trace.dots.is_empty());
        let mut chart = latency(&[series], &format!("Streams of {}", humanize::cut(name, 40)), traces, None)?;
        chart.caption.clear();
        Some(chart)
    })
}

pub fn overlaid(base: &Series, candidate: &Series, limit_ms: Option<f64>) -> [Option<Chart>; 2] {
    let both = |figure: PlottedFigure| {
        vec![
            figure.trace(base, "base behind", "base", "base, "),
            figure.trace(candidate, "first", "candidate", "candidate, "),
        ]
    };
    [
        throughput(&[base, candidate], both(PlottedFigure::Throughput)),
        latency(&[base, candidate], "p99 latency", both(PlottedFigure::P99), limit_ms.map(LatencyLimit::on_p99)),
    ]
}

fn load_axis(all: &[&Series]) -> Option<Axis> {
    let mut loads: Vec<f64> = all.iter().flat_map(|series| &series.points).map(|point| point.value.0).collect();
    loads.sort_by(f64::total_cmp);
    loads.dedup();
    Axis::swept(&loads)
}

fn load_title(series: &Series) -> String {
    match series.parameter {
        Parameter::Rate => "asked operations a second".into(),
        _ => names::parameter(&series.parameter),
    }
}

fn heights(traces: &[DotSeries]) -> Option<impl Iterator<Item = f64>> {
    let dots = traces.iter().flat_map(|trace| &trace.dots);
    dots.clone().next().map(|_| dots.flat_map(Dot::heights))
}

fn throughput(runs: &[&Series], traces: Vec<DotSeries>) -> Option<Chart> {
    let (series, x) = (runs[0], load_axis(runs)?);
    let run = runs.iter().flat_map(|series| &series.points).filter(|point| point.was_run());
    let mut asked: Vec<[f64; 2]> =
        run.filter_map(|point| Some([point.value.0, figures::known(point.asked_rate)?])).collect();
    asked.sort_by(|a, b| a[0].total_cmp(&b[0]));
    asked.dedup();
    let all = heights(&traces)?.chain(asked.iter().map(|point| point[1]));
    // Both axes alike keep the asked rate a straight line.
    let is_log = x.is_logarithmic() && series.parameter == Parameter::Rate;
    let y = if is_log { Axis::logarithmic(all, compact) } else { Axis::linear(all, compact) };
    let mut chart = Chart::new("throughput", "Operations a second", load_title(series), x, y?);
    chart.caption = "Bars span a point's trials.".into();
    if !is_search(series) {
        let least = LEAST_THROUGHPUT_STEP * 100.0;
        chart.caption += &format!(" Points that come within {least}% of each other are not joined.");
    }
    match asked[..] {
        [] => {}
        [[_, rate]] => chart.horizontal_rule("asked", rate, "asked".into()),
        _ => {
            chart.key("asked", "asked");
            chart.path("asked", asked);
        }
    }
    Some(drawn(chart, traces))
}

fn latency(runs: &[&Series], title: &str, traces: Vec<DotSeries>, limit: Option<LatencyLimit>) -> Option<Chart> {
    let limit_ms = figures::known(limit.map(|limit| limit.ms));
    let y = Axis::logarithmic(heights(&traces)?.chain(limit_ms), round_latency)?;
    let mut chart = Chart::new("latency", title, load_title(runs[0]), load_axis(runs)?, y);
    chart.caption =
        "Half of the operations were answered within p50, and 99 in 100 within p99. Bars are 95% intervals.".into();
    if !is_search(runs[0]) {
        chart.caption += " Points that did not measure differently are not joined.";
    }
    if let Some((limit, ms)) = limit.zip(limit_ms) {
        let quantile = TimeMeasure::Latency.name(limit.quantile);
        chart.horizontal_rule("limit", ms, format!("{quantile} limit {}", round_latency(ms)));
    }
    Some(drawn(chart, traces))
}

fn drawn(mut chart: Chart, traces: Vec<DotSeries>) -> Chart {
    for trace in traces {
        chart.key(trace.class, trace.label);
        chart.dots(trace.class, trace.dots);
    }
    chart.shape_key(PointStyle::Hollow, "did not qualify");
    chart.shape_key(PointStyle::Diamond, "rate not held");
    chart.shape_key(PointStyle::Triangle, "rate not held, lower bound");
    chart
}

fn mark_knee_and_gaps(chart: &mut Chart, series: &Series) {
    let span = |bracket: Bracket| bracket.span(|values| names::values(&series.parameter, values));
    if let Some(knee) = series.knee {
        let lower = series.knee_bracket.lower.map_or(f64::NEG_INFINITY, |lower| lower.0);
        chart.band([lower, knee.value.0], format!("latency turns up {}", span(series.knee_bracket)));
        chart.vertical_rule("knee", knee.value.0, "");
    }
    let end =
        |value| series.point(value).filter(|point| series::mark(series, point).is_some_and(|mark| mark != "knee"));
    if let (Some(lower), Some(upper)) = (end(series.bracket.lower), end(series.bracket.upper)) {
        chart.band([lower.value.0, upper.value.0], format!("the limit lies {}", span(series.bracket)));
    }
    let last_run = series.points.iter().rposition(Point::was_run).unwrap_or(0);
    if let [last, first_unrun, ..] = &series.points[last_run..] {
        chart.area("unrun", [f64::midpoint(last.value.0, first_unrun.value.0), f64::INFINITY], EVERYWHERE);
        chart.key("unrun", "not run");
    }
}
