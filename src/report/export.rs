//! A run's headline figures in the formats of benchmark trackers.

use super::view::names;
use super::{Bracket, LimitedBy, Point, Report, Series, Status};
use crate::{Error, Result, humanize};
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Better {
    Bigger,
    Smaller,
}

#[derive(Debug)]
pub(crate) struct TrackedFigure {
    /// A workload, or one point of it.
    subject: String,
    measure: &'static str,
    unit: String,
    better: Better,
    value: f64,
    interval: Option<[f64; 2]>,
    is_lower_bound: bool,
}

/// A tracker keeps a number for good and knows none of its caveats, so doubtful runs are refused.
pub(crate) fn figures(report: &Report) -> Result<Vec<TrackedFigure>> {
    let unfit = crate::analysis::unfit(report).or_else(|| {
        (report.status != Status::Complete).then(|| "did not finish; measure again, to the end".to_owned())
    });
    if let Some(why) = unfit {
        return Err(Error::Refused(format!("cannot export: the run {why}")));
    }
    let mut figures = Vec::new();
    for series in &report.series {
        figures.extend(headlines(series, report.config.search().is_some()));
        // Each search tries other loads, so its points would never line up.
        let points = series.points.iter().filter(|_| report.config.search().is_none());
        figures.extend(points.flat_map(|point| of_point(series, point)));
    }
    Ok(figures)
}

fn headlines(series: &Series, is_search: bool) -> Vec<TrackedFigure> {
    let figure = |measure, better, value, is_lower_bound| TrackedFigure {
        subject: series.workload.clone(),
        measure,
        unit: names::parameter(&series.parameter),
        better,
        value,
        interval: None,
        is_lower_bound,
    };
    let Bracket { lower, upper, limited_by } = series.bracket;
    let capacity = match (lower, limited_by) {
        (None, Some(LimitedBy::LowestValue)) => Some(figure("capacity", Better::Bigger, 0.0, false)),
        _ => lower.map(|lower| figure("capacity", Better::Bigger, lower.get(), limited_by.is_some())),
    };
    let interval = lower.zip(upper).filter(|_| is_search).map(|(lower, upper)| [lower.get(), upper.get()]);
    let capacity = capacity.map(|capacity| TrackedFigure { interval, ..capacity });
    let knee = series.knee.map(|knee| figure("knee", Better::Bigger, knee.value.get(), false));
    let sufficient = series.sufficient.map(|value| figure("sufficient", Better::Smaller, value.get(), false));
    [capacity, knee, sufficient].into_iter().flatten().collect()
}

fn of_point(series: &Series, point: &Point) -> Vec<TrackedFigure> {
    let figure = |measure, unit: &str, better, value| TrackedFigure {
        subject: format!("{} at {}", series.workload, names::value(&series.parameter, point.value)),
        measure,
        unit: unit.to_owned(),
        better,
        value,
        interval: None,
        is_lower_bound: false,
    };
    let latency = &point.latency_ms;
    // Fast refusals would be charted as a gain.
    let quantile = |measure, ms: Option<f64>, interval: Option<[f64; 2]>| {
        let figure = figure(measure, "ms", Better::Smaller, ms.filter(|_| point.errors == 0)?);
        Some(TrackedFigure {
            interval: interval.filter(|_| !latency.lower_bound),
            is_lower_bound: latency.lower_bound,
            ..figure
        })
    };
    let figures = [
        point.throughput.map(|throughput| figure("throughput", "operations/s", Better::Bigger, throughput)),
        quantile("p50-ms", latency.p50, latency.p50_interval),
        quantile("p99-ms", latency.p99, latency.p99_interval),
    ];
    figures.into_iter().flatten().collect()
}

/// Bencher Metric Format: benchmark, then measure, then value.
pub(crate) fn bencher(figures: &[TrackedFigure]) -> Value {
    let mut benchmarks = Value::Object(Map::new());
    for figure in figures {
        benchmarks[&figure.subject][figure.measure] = match figure.interval {
            Some([low, high]) => json!({ "value": figure.value, "lower_value": low, "upper_value": high }),
            None => json!({ "value": figure.value }),
        };
    }
    benchmarks
}

/// github-action-benchmark reads a whole file in one direction.
pub(crate) fn github_action(figures: &[TrackedFigure], better: Better) -> Value {
    let entry = |figure: &TrackedFigure| {
        let name = format!("{}: {}", figure.subject, figure.measure.trim_end_matches("-ms"));
        let mut entry = json!({ "name": name, "unit": figure.unit, "value": figure.value });
        if let Some(interval) = figure.interval {
            entry["range"] = interval.map(humanize::significant).join(" to ").into();
        }
        if figure.is_lower_bound {
            entry["extra"] = "a lower bound".into();
        }
        entry
    };
    figures.iter().filter(|figure| figure.better == better).map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Assessment, Latency, Level, Reason};

    fn run() -> Report {
        let latency_ms =
            Latency { p50: Some(1.0), p99: Some(4.0), p99_interval: Some([3.0, 5.0]), ..Latency::default() };
        let passed = Point {
            value: Level(1.0),
            assessment: Assessment::Passed,
            throughput: Some(900.0),
            latency_ms,
            ..Point::default()
        };
        let failed = Point {
            value: Level(8.0),
            assessment: Assessment::Failed,
            reasons: vec![Reason::Errors],
            errors: 7,
            ..passed.clone()
        };
        let not_run = Point { value: Level(64.0), ..Point::default() };
        let bracket = Bracket { lower: Some(Level(1.0)), upper: Some(Level(8.0)), limited_by: None };
        let series =
            Series { workload: "get".into(), bracket, points: vec![passed, failed, not_run], ..Series::default() };
        Report { series: vec![series], ..Report::default() }
    }

    #[test]
    fn trackers_get_what_was_measured_and_no_latency_of_errors() {
        let figures = figures(&run()).unwrap();
        let expected = json!({
            "get": { "capacity": { "value": 1.0 } },
            "get at 1 client": {
                "throughput": { "value": 900.0 },
                "p50-ms": { "value": 1.0 },
                "p99-ms": { "value": 4.0, "lower_value": 3.0, "upper_value": 5.0 },
            },
            "get at 8 clients": { "throughput": { "value": 900.0 } },
        });
        assert_eq!(bencher(&figures), expected);
        let smaller = json!([
            { "name": "get at 1 client: p50", "unit": "ms", "value": 1.0 },
            { "name": "get at 1 client: p99", "unit": "ms", "value": 4.0, "range": "3.00 to 5.00" },
        ]);
        assert_eq!(github_action(&figures, Better::Smaller), smaller);
        assert_eq!(
            github_action(&figures, Better::Bigger)[0],
            json!({ "name": "get: capacity", "unit": "clients", "value": 1.0 })
        );
    }

    #[test]
    fn unfinished_and_debug_runs_are_refused() {
        let mut debug = run();
        debug.config.debug_build = true;
        assert!(figures(&debug).unwrap_err().to_string().contains("debug build"));
        let mut interrupted = run();
        interrupted.status = Status::Interrupted;
        assert!(figures(&interrupted).unwrap_err().to_string().contains("did not finish"));
    }
}
