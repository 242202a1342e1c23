//! An operation's latency as stacked bars, and one request as a waterfall.

use super::answer::{Diagnosis, Waterfall};
use crate::analysis::calls::parts::{OperationDiagnosis, PartKind, TimePart, total_ms};

use crate::analysis::calls::words::short;
use crate::humanize::{cut, latency};
use crate::report::html::axis::{Axis, round_latency};
use crate::report::html::chart::Chart;
use crate::report::view::figures::rate;
use indexmap::{IndexMap, IndexSet};

const MOST_OPERATIONS: usize = 8;
const MOST_SPANS: usize = 24;
const SERVICE_COLOURS: [&str; 3] = ["first", "third", "fifth"];

/// For the operations that have causes first.
pub fn all(diagnosis: &Diagnosis) -> Vec<Chart> {
    let answer = &diagnosis.answer;
    let services: IndexSet<&str> =
        answer.operations.iter().flat_map(|operation| &operation.calls).map(|call| &*call.service).collect();
    let colour = |service: &str| SERVICE_COLOURS[services.get_index_of(service).unwrap_or(0) % SERVICE_COLOURS.len()];
    let mut operations: Vec<&OperationDiagnosis> =
        answer.operations.iter().filter(|operation| operation.requests > 0).collect();
    operations.sort_by_key(|operation| {
        answer.causes.iter().position(|cause| cause.operation == operation.name).unwrap_or(usize::MAX)
    });
    let mut charts = Vec::new();
    for operation in operations.into_iter().take(MOST_OPERATIONS) {
        charts.extend(stacked(operation, answer.load.as_ref().map(|load| load.throughput), &colour));
        charts.extend(
            diagnosis
                .requests
                .iter()
                .find(|request| request.operation == operation.name)
                .and_then(|request| waterfall(request, &colour)),
        );
    }
    charts
}

fn time_axis(most_ms: f64) -> Option<Axis> {
    Axis::sparse([most_ms], |ms| if ms > 0.0 { round_latency(ms) } else { "0".into() })
}

fn stacked(
    operation: &OperationDiagnosis,
    throughput: Option<f64>,
    colour: &dyn Fn(&str) -> &'static str,
) -> Option<Chart> {
    let loaded = throughput
        .filter(|_| !operation.time.is_empty())
        .map(|throughput| (format!("at {}", rate(throughput)), &operation.time));
    let bars: Vec<(String, &Vec<TimePart>)> =
        [("alone".to_owned(), &operation.time_alone)].into_iter().chain(loaded).collect();
    let x = time_axis(bars.iter().map(|(_, parts)| total_ms(parts)).fold(0.0, f64::max))?;
    let names = bars.iter().map(|(name, parts)| format!("{name}: {}", latency(total_ms(parts))));
    let mut chart =
        Chart::of_rows("split", format!("Where the time of {} goes", cut(&operation.name, 40)), "latency", x, names);
    let mut keys = IndexMap::new();
    for (row, (_, parts)) in bars.into_iter().enumerate() {
        let mut sums: IndexMap<String, (&'static str, f64)> = IndexMap::new();
        for part in parts {
            let class = match part.kind {
                PartKind::Statement => colour(part.service.as_deref().unwrap_or_default()),
                PartKind::OwnCode => "fourth",
                PartKind::PoolWait | PartKind::Queue => "second",
                PartKind::LockWait | PartKind::Connecting => "limit",
                PartKind::Unexplained => "base",
            };
            sums.entry(part_name(part)).or_insert((class, 0.0)).1 += part.ms;
        }
        let mut start = 0.0;
        for (name, (class, ms)) in sums {
            chart.bar(class, row, [start, start + ms], format!("{name}: {}", latency(ms)));
            keys.insert(name, class);
            start += ms;
        }
    }
    for (name, class) in keys {
        chart.key(class, name);
    }
    Some(chart)
}

fn waterfall(request: &Waterfall, colour: &dyn Fn(&str) -> &'static str) -> Option<Chart> {
    let spans = &request.spans[..request.spans.len().min(MOST_SPANS)];
    let x = time_axis(spans.iter().map(|span| span.end_ms).fold(request.latency_ms, f64::max))?;
    let name = |span: &super::answer::Span| {
        if span.calls > 1 { format!("{} × {}", span.calls, short(&span.statement)) } else { short(&span.statement) }
    };
    let title = format!("One request of {}", cut(&request.operation, 40));
    let mut chart = Chart::of_rows("waterfall", title, "time since the request was sent", x, spans.iter().map(name));
    for (row, span) in spans.iter().enumerate() {
        let tip = format!("{}: {}\n{}", span.service, name(span), latency(span.end_ms - span.start_ms));
        chart.bar(colour(&span.service), row, [span.start_ms, span.end_ms], tip);
    }
    for service in spans.iter().map(|span| &*span.service).collect::<IndexSet<_>>() {
        chart.key(colour(service), service);
    }
    chart.vertical_rule("ink", request.latency_ms, "reply");
    if spans.iter().any(|span| span.calls > 1) {
        chart.caption = "The calls of a statement that repeats are one bar, from the first to the last.".into();
    }
    if request.spans.len() > spans.len() {
        chart.caption +=
            &format!(" These are the first {MOST_SPANS} of {}; the JSON report holds all.", request.spans.len());
    }
    Some(chart)
}

/// For any part but a statement.
pub fn part_name(part: &TimePart) -> String {
    let service = part.service.as_deref().unwrap_or_default();
    match part.kind {
        PartKind::OwnCode => "the server's own code".into(),
        PartKind::Statement => format!("calls to {service}"),
        PartKind::Connecting => "opening connections".into(),
        PartKind::PoolWait => format!("waiting for a connection to {service}"),
        PartKind::LockWait => format!("waiting for a lock in {service}"),
        PartKind::Queue => "waiting for the server".into(),
        PartKind::Unexplained => "unexplained".into(),
    }
}
