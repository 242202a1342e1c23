//! The pieces of a page that follows a run: its last seconds, and its results so far.

use super::axis::{Axis, compact, round_latency};
use super::chart::{Chart, Dot, PointStyle};
use super::{Part, curves, written};
use crate::record::Second;
use crate::report::view::progress::{LiveSecond, build_name};
use crate::report::view::{Block, figures, series};
use crate::report::{Point, Series};
use crate::{Build, humanize};

/// The time axis is at least this long, so that the first seconds do not leap about.
const SHORTEST_SPAN: f64 = 20.0;

/// One figure of a second.
struct LiveFigure {
    kind: &'static str,
    title: &'static str,
    of: fn(&Second) -> Option<f64>,
    write: fn(f64) -> String,
    label: fn(f64) -> String,
    /// The axis reaches at least this far.
    least_top: f64,
}

const GAUGES: [LiveFigure; 3] = [
    LiveFigure {
        kind: "live-throughput",
        title: "Operations a second",
        of: |second| second.throughput,
        write: humanize::significant,
        label: compact,
        least_top: 0.0,
    },
    LiveFigure {
        kind: "live-p99",
        title: "p99 latency",
        of: |second| second.throughput.and(second.p99_ms),
        write: humanize::latency,
        label: |ms| if ms > 0.0 { round_latency(ms) } else { "0".into() },
        least_top: 0.0,
    },
    LiveFigure {
        kind: "live-errors",
        title: "Errors",
        of: |second| Some(second.errors as f64).filter(|&errors| errors > 0.0 || second.throughput.is_some()),
        write: humanize::grouped,
        label: compact,
        least_top: 5.0,
    },
];

/// Empty until there is a second to show.
pub fn seconds(readings: &[LiveSecond]) -> String {
    written(Part::charts(GAUGES.iter().map(|gauge| gauge.chart(readings))))
}

impl LiveFigure {
    fn chart(&self, readings: &[LiveSecond]) -> Option<Chart> {
        let shown = || readings.iter().filter_map(|reading| Some((reading, (self.of)(&reading.second)?)));
        let (reading, latest) = shown().next_back()?;
        let y = Axis::linear(shown().map(|(_, figure)| figure).chain([self.least_top]), self.label)?;
        let mut chart = Chart::new(self.kind, self.title, "seconds since the start", time_axis(readings)?, y);
        let since = readings.iter().filter(|later| later.at_seconds > reading.at_seconds);
        let silent_ms: f64 =
            since.filter(|later| later.second.throughput.is_some()).map(|later| later.second.length_ms).sum();
        chart.caption = if silent_ms > 0.0 {
            format!("No operation has ended for {}.", humanize::length((silent_ms / 1e3).round().max(1.0)))
        } else {
            format!("Latest: {}", (self.write)(latest))
        };
        for (build, class) in [(None, "first"), (Some(Build::Base), "base"), (Some(Build::Candidate), "first")] {
            let mut last_trial = None;
            let dot = |(reading, y): (&LiveSecond, f64)| Dot {
                x: reading.at_seconds,
                y,
                bar: None,
                shape: if reading.second.warmup { PointStyle::Hollow } else { PointStyle::Solid },
                joined: last_trial.replace(reading.trial) == Some(reading.trial),
                tip: format!("Trial {}: {}", reading.trial, (self.write)(y)),
            };
            let dots: Vec<Dot> = shown().filter(|(reading, _)| reading.build == build).map(dot).collect();
            if let Some(build) = build
                && !dots.is_empty()
            {
                chart.key(class, build_name(build));
            }
            chart.dots(class, dots);
        }
        chart.shape_key(PointStyle::Hollow, "warm-up");
        Some(chart)
    }
}

fn time_axis(readings: &[LiveSecond]) -> Option<Axis> {
    let (first, last) = (readings.first()?.at_seconds, readings.last()?.at_seconds);
    let step = 5.0 * ((last - first) / SHORTEST_SPAN).max(1.0).log2().ceil().exp2();
    let from = (first / step).floor() * step;
    let to = ((last / step).ceil() * step).max(from + SHORTEST_SPAN);
    let ticks = (0..).map(|count| from + f64::from(count) * step).take_while(|&tick| tick <= to);
    Some(Axis::spanning(from, to).labelled(ticks.map(|tick| (tick, humanize::grouped(tick)))).thinned())
}

/// The points of a series that is still being measured.
pub fn workload(series: &Series) -> Vec<Part> {
    if !series.points.iter().any(|point: &Point| figures::known(point.throughput).is_some()) {
        return Vec::new();
    }
    vec![
        Block::Subheading(series.workload.clone()).into(),
        Part::charts(curves::of_series(series, None)),
        Part::Blocks(series::points(series)),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_hangs_has_no_latest_latency() {
        let reading = |at_seconds: f64, p99_ms: Option<f64>| {
            let completed = if p99_ms.is_some() { 50 } else { 0 };
            let throughput = Some(completed as f64);
            let second = Second { length_ms: 1e3, warmup: false, completed, errors: 0, throughput, p99_ms };
            LiveSecond { at_seconds, trial: 1, build: None, second }
        };
        let readings = [reading(1.0, Some(7.0)), reading(2.0, None), reading(3.0, None)];
        let caption = |count: usize| GAUGES[1].chart(&readings[..count]).unwrap().caption;
        assert_eq!([caption(1), caption(3)], ["Latest: 7.00 ms", "No operation has ended for 2 s."]);
    }
}
