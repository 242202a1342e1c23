//! Load, latency, errors and resources of one long trial, one under the other on the same time axis.

use super::record::rough_length;
use super::resource::Resource;
use crate::analysis::Header;
use crate::humanize;
use crate::record::{LoadStep, ServiceStep, StepUsage, Timeline};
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
    /// The name of the burst or the fault, and its seconds.
    marked: Option<(&'static str, [f64; 2])>,
    recovered_at: Option<f64>,
    /// The seconds in the axis's unit, and that unit's name.
    unit: (f64, &'static str),
}

pub fn charts(header: &Header, timeline: &Timeline, recovery_seconds: Option<f64>) -> Vec<Chart> {
    by_resource(header, timeline, recovery_seconds).into_iter().map(|(_, chart)| chart).collect()
}

/// Each chart with the resource that it shows, if it shows one.
pub fn by_resource(
    header: &Header,
    timeline: &Timeline,
    recovery_seconds: Option<f64>,
) -> Vec<(Option<Resource>, Chart)> {
    let load = header.config.steady_load().unwrap_or_default();
    let window_ms = timeline.steps.len() as f64 * timeline.step_ms;
    let burst = load.burst_ms.map(|ms| ("the burst", [load.steady_ms, load.steady_ms + ms]));
    let fault = timeline.fault.as_ref().map(|of| ("the fault", [of.began_ms, of.ended_ms.unwrap_or(window_ms)]));
    let marked = burst.or(fault).map(|(name, ends)| (name, ends.map(|ms| ms / 1e3)));
    let unit = match window_ms / 1e3 {
        ..300.0 => (1.0, "seconds"),
        ..18_000.0 => (60.0, "minutes"),
        _ => (3_600.0, "hours"),
    };
    let frame = TimelineCharts {
        timeline,
        marked,
        recovered_at: marked.zip(recovery_seconds).map(|((_, ends), after)| ends[1] + after),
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
    let mut load = vec![
        ("asked", "asked", each_second(|step| step.due)),
        ("first", "achieved", each_second(|step| step.completed)),
    ];
    if timeline.steps.iter().any(|step| step.retries > 0) {
        load.push(("second", "retries", each_second(|step| step.retries)));
    }
    let latency = vec![("second", "p99", of(&|step| step.p99_ms)), ("first", "p50", of(&|step| step.p50_ms))];
    let mut cpu = held(&|usage| Some(usage.cores));
    cpu.push(("asked", "Kneepoint", timeline.generator_cores.iter().copied().map(Some).collect()));
    let logarithmic = Axis::logarithmic(figures_of(&latency), round_latency);
    let errors = errors.into_iter().filter(|trace| is_ever_above_zero(&trace.2)).collect();
    let mut charts = vec![
        (None, frame.chart("Operations a second", load, &rate)),
        (Some(Resource::Latency), logarithmic.and_then(|y| frame.chart_on(y, "Latency", latency, &humanize::latency))),
        (Some(Resource::Errors), frame.chart("Errors a second", errors, &rate)),
    ];
    if timeline.operations.is_empty() {
        charts.push((None, frame.chart("CPU, in cores", cpu, &humanize::significant)));
        let titles = ["Memory, in MiB", "Open descriptors", "Threads", "Disk use, in MiB"];
        for (resource, title) in Resource::HELD.into_iter().zip(titles) {
            let unit = resource.chart_unit();
            let mut traces = held(&|usage| Some(resource.held(usage)? as f64 / unit));
            traces.retain(|trace| is_ever_above_zero(&trace.2));
            charts.push((Some(resource), frame.chart(title, traces, &|figure| resource.amount(figure * unit))));
        }
    } else {
        charts.extend(frame.of_operations_and_services().map(|chart| (None, chart)));
    }
    charts.into_iter().filter_map(|(resource, chart)| Some((resource, chart?))).collect()
}

fn figures_of(traces: &[StepSeries<'_>]) -> Vec<f64> {
    traces.iter().flat_map(|trace| trace.2.iter().flatten().copied()).collect()
}

fn is_ever_above_zero(figures: &[Option<f64>]) -> bool {
    figures.iter().any(|figure| *figure > Some(0.0))
}

impl TimelineCharts<'_> {
    fn of_operations_and_services(&self) -> [Option<Chart>; 3] {
        let Timeline { operations, services, step_ms, .. } = self.timeline;
        let mut latency = Vec::new();
        for ((name, steps), colour) in operations.iter().zip(COLOURS.into_iter().cycle()) {
            latency.push((colour, name.as_str(), steps.iter().map(|step| step.p50_ms).collect()));
        }
        let of_services = |figure: &dyn Fn(&ServiceStep) -> f64| -> Vec<StepSeries<'_>> {
            let all = services.iter().zip(COLOURS.into_iter().cycle());
            all.map(|((name, steps), colour)| (colour, name.as_str(), steps.iter().map(figure).map(Some).collect()))
                .collect()
        };
        let logarithmic = Axis::logarithmic(figures_of(&latency), round_latency);
        [
            logarithmic.and_then(|y| self.chart_on(y, "Median latency by operation", latency, &humanize::latency)),
            self.chart("Calls a second to services", of_services(&|step| step.sent as f64 * 1e3 / step_ms), &rate),
            self.chart("Connections to services", of_services(&|step| step.connections as f64), &humanize::grouped),
        ]
    }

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
        if let Some((name, ends)) = self.marked {
            chart.area("knee", ends.map(|seconds| seconds / unit), EVERYWHERE);
            chart.key("band", name);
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
                let tip = format!("{name} after {}: {}", rough_length(x * unit), write(y));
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
