//! Load, latency, errors and resources of one long trial, one under the other on the same time axis.

use super::resource::Resource;
use crate::analysis::Header;
use crate::humanize;
use crate::record::{LoadStep, StepUsage, Timeline};
use crate::report::html::axis::{Axis, compact, round_latency};
use crate::report::html::chart::{Chart, Dot, EVERYWHERE};
use crate::report::html::point::COLOURS;
use crate::report::view::figures::rate;

/// A line has a point to read at about this many of its steps.
const READINGS: usize = 12;

/// A colour, a name, and a figure for each step.
type StepSeries<'a> = (&'static str, &'a str, Vec<Option<f64>>);

struct TimelineCharts<'a> {
    timeline: &'a Timeline,
    /// In seconds.
    burst: Option<[f64; 2]>,
    recovered_at: Option<f64>,
    /// The seconds in the axis's unit, and that unit's name.
    unit: (f64, &'static str),
}

pub fn charts(header: &Header, timeline: &Timeline, recovery_seconds: Option<f64>) -> Vec<Chart> {
    let load = header.config.steady_load().unwrap_or_default();
    let burst = load.burst_ms.map(|ms| [load.steady_ms / 1e3, (load.steady_ms + ms) / 1e3]);
    let unit = match timeline.steps.len() as f64 * timeline.step_ms / 1e3 {
        ..300.0 => (1.0, "seconds"),
        ..18_000.0 => (60.0, "minutes"),
        _ => (3_600.0, "hours"),
    };
    let frame = TimelineCharts {
        timeline,
        burst,
        recovered_at: burst.zip(recovery_seconds).map(|(burst, after)| burst[1] + after),
        unit,
    };
    let of = |figure: &dyn Fn(&LoadStep) -> Option<f64>| timeline.steps.iter().map(figure).collect::<Vec<_>>();
    let each_second = |count: fn(&LoadStep) -> u64| of(&|step| Some(count(step) as f64 * 1e3 / timeline.step_ms));
    let held = |figure: &dyn Fn(&StepUsage) -> Option<f64>| -> Vec<StepSeries<'_>> {
        let servers = timeline.servers.iter().zip(COLOURS.into_iter().cycle());
        servers
            .map(|(of, colour)| {
                (colour, of.service.as_deref().unwrap_or("server"), of.steps.iter().map(figure).collect())
            })
            .collect()
    };
    let errors = [
        ("limit", "refused or failed", each_second(|step| step.refused)),
        ("second", "timed out", each_second(|step| step.timed_out)),
        ("fourth", "given up unsent", each_second(|step| step.given_up)),
    ];
    let load = vec![
        ("asked", "asked", each_second(|step| step.due)),
        ("first", "achieved", each_second(|step| step.completed)),
    ];
    let latency = vec![("second", "p99", of(&|step| step.p99_ms)), ("first", "p50", of(&|step| step.p50_ms))];
    let mut cpu = held(&|usage| Some(usage.cores));
    cpu.push(("asked", "Kneepoint", timeline.generator_cores.iter().copied().map(Some).collect()));
    let logarithmic = Axis::logarithmic(figures_of(&latency), round_latency);
    let mut charts = vec![
        frame.chart("Operations a second", load, &rate),
        logarithmic.and_then(|y| frame.chart_on(y, "Latency", latency, &humanize::latency)),
        frame.chart(
            "Errors a second",
            errors.into_iter().filter(|trace| is_ever_above_zero(&trace.2)).collect(),
            &rate,
        ),
        frame.chart("CPU, in cores", cpu, &humanize::significant),
    ];
    let mib = 1024.0 * 1024.0;
    let titles = [("Memory, in MiB", mib), ("Open descriptors", 1.0), ("Threads", 1.0), ("Disk use, in MiB", mib)];
    for (resource, (title, scale)) in Resource::HELD.into_iter().zip(titles) {
        let mut traces = held(&|usage| Some(resource.held(usage)? as f64 / scale));
        traces.retain(|trace| is_ever_above_zero(&trace.2));
        charts.push(frame.chart(title, traces, &|figure| resource.amount(figure * scale)));
    }
    charts.into_iter().flatten().collect()
}

fn figures_of(traces: &[StepSeries<'_>]) -> Vec<f64> {
    traces.iter().flat_map(|trace| trace.2.iter().flatten().copied()).collect()
}

fn is_ever_above_zero(figures: &[Option<f64>]) -> bool {
    figures.iter().any(|figure| *figure > Some(0.0))
}

impl TimelineCharts<'_> {
    fn chart(&self, title: &str, traces: Vec<StepSeries<'_>>, write: &dyn Fn(f64) -> String) -> Option<Chart> {
        let y = Axis::linear(figures_of(&traces), compact)?;
        self.chart_on(y, title, traces, write)
    }

    fn chart_on(
        &self,
        y: Axis,
        title: &str,
        traces: Vec<StepSeries<'_>>,
        write: &dyn Fn(f64) -> String,
    ) -> Option<Chart> {
        let (steps, (unit, unit_name)) = (self.timeline.steps.len(), self.unit);
        let seconds = |step: usize| (step as f64 + 0.5) * self.timeline.step_ms / 1e3;
        let x = Axis::up_to(steps as f64 * self.timeline.step_ms / 1e3 / unit)?;
        let mut chart = Chart::new("timeline", title, unit_name, x, y);
        if let Some(burst) = self.burst {
            chart.area("knee", burst.map(|seconds| seconds / unit), EVERYWHERE);
            chart.key("band", "the burst");
        }
        if let Some(seconds) = self.recovered_at {
            chart.vertical_rule("good", seconds / unit, "recovered");
        }
        for (class, name, figures) in traces {
            let points: Vec<Option<[f64; 2]>> =
                figures.iter().enumerate().map(|(step, y)| Some([seconds(step) / unit, (*y)?])).collect();
            for unbroken in points.split(Option::is_none).filter(|unbroken| unbroken.len() > 1) {
                chart.path(class, unbroken.iter().flatten().copied());
            }
            // The highest of each stretch is the one worth reading.
            let highest =
                |stretch: &[Option<[f64; 2]>]| stretch.iter().flatten().copied().max_by(|a, b| a[1].total_cmp(&b[1]));
            let dot = |[x, y]: [f64; 2]| {
                let tip = format!("{name} after {}: {}", humanize::length((x * unit * 10.0).round() / 10.0), write(y));
                Dot { x, y, tip, ..Dot::default() }
            };
            if class != "asked" {
                chart.dots(class, points.chunks(steps.div_ceil(READINGS).max(1)).filter_map(highest).map(dot));
            }
            chart.key(class, humanize::cut(name, 40));
        }
        Some(chart)
    }
}
