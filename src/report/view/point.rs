//! One value of a series, in detail.

use super::figures::{self, figure};
use super::{Block, Cell, Column, Note, Row, Table, Tone, first_notes, names, notes};
use crate::humanize::{self, LINES_LEFT_OUT};
use crate::report::{ErrorCause, Latency, Point, Spread, Trial};

const MOST_CAUSES: usize = 20;
const MOST_FAILURES: usize = 3;
const MOST_TRIALS: usize = 50;

/// p50, p95, p99 and the maximum.
pub fn quantiles(latency: &Latency) -> [Cell; 4] {
    [(latency.p50, latency.p50_interval), (latency.p95, None), (latency.p99, latency.p99_interval), (latency.max, None)]
        .map(|(ms, interval)| figures::latency(ms, interval, latency.lower_bound))
}

/// The columns of [`quantiles`].
pub fn quantile_columns() -> [Column; 4] {
    let [p50, p95, p99, max] = ["p50", "p95", "p99", "max"].map(Column::figure);
    [p50.with_aside("interval"), p95.minor(), p99.with_aside("interval").leading(), max.minor()]
}

pub fn errors(count: u64) -> Cell {
    Cell::toned(if count > 0 { Tone::Bad } else { Tone::Plain }, humanize::count(count))
}

/// Blank for none, so that a column with nothing to tell is dropped.
pub fn retries(count: u64) -> Cell {
    if count > 0 { Cell::toned(Tone::Doubt, humanize::count(count)) } else { Cell::default() }
}

/// A row for each operation, with a flow's steps beneath it.
pub fn operations(point: &Point) -> Table {
    let counts = ["ops/s", "samples", "errors", "retries", "mean"].map(Column::figure);
    let columns = [Column::text("operation")].into_iter().chain(counts).chain(quantile_columns());
    let row = |name: &str, depth: usize, counts: [Cell; 4], latency: &Latency| {
        let mean = figures::latency(latency.mean, None, latency.lower_bound);
        let cells = [name.into()].into_iter().chain(counts).chain([mean]).chain(quantiles(latency)).collect();
        Row { cells, depth, marked: false }
    };
    let mut rows = Vec::new();
    for (name, operation) in &point.operations {
        let throughput = figure(operation.throughput, humanize::significant);
        let counts = [
            throughput,
            humanize::count(operation.samples).into(),
            errors(operation.errors),
            retries(operation.retries),
        ];
        rows.push(row(name, 0, counts, &operation.latency_ms));
        rows.extend(operation.steps.iter().map(|(step, latency)| row(step, 1, Default::default(), latency)));
    }
    Table::new(columns, rows).without_column_if_blank("retries")
}

pub fn error_cause(cause: &ErrorCause, place: &str) -> Note {
    let example = match cause.example.as_str() {
        "" => String::new(),
        example => format!(" The first was: {}", humanize::cut(example, 300)),
    };
    let label = format!("{} in {}", humanize::counted(cause.count, "error"), cause.operation);
    Note::new(Tone::Bad, label, format!("The cause was {}{place}.{example}", cause.cause))
}

/// A failure's first line as a note, and the server's output beneath it as it was written.
pub fn problem(label: String, message: &str) -> Vec<Block> {
    let (cause, output) = message.split_once('\n').unwrap_or((message, ""));
    let mut blocks = vec![Block::Notes(vec![Note::new(Tone::Bad, label, cause)])];
    blocks.extend((!output.trim().is_empty()).then(|| Block::Verbatim(output.trim_end().replace("\r\n", "\n"))));
    blocks
}

pub fn server_output(place: &str, output: Option<&str>) -> Vec<Block> {
    let shown = |output: &str| {
        let earlier = if output.contains(LINES_LEFT_OUT) { ", after earlier ones that are unlike them" } else { "" };
        let label = Note::plain("Server output", format!("These were its last lines {place}{earlier}."));
        vec![Block::Notes(vec![label]), Block::Verbatim(output.trim_end().replace("\r\n", "\n"))]
    };
    output.map(shown).unwrap_or_default()
}

/// Why the point did not qualify, what ran out, and what went wrong.
pub fn remarks(point: &Point) -> Vec<Block> {
    let (tone, _) = names::assessment(point.assessment);
    let mut all: Vec<Note> = point.notes.iter().map(|note| Note::new(tone, "Reason", note)).collect();
    if !point.bottleneck.evidence.is_empty() {
        all.push(Note::plain("Bottleneck", &point.bottleneck.evidence));
    }
    all.extend(first_notes(
        point.error_causes.iter().map(|cause| error_cause(cause, "")).collect(),
        MOST_CAUSES,
        "cause",
    ));
    let failed = point
        .trials
        .iter()
        .filter_map(|trial| Some((trial.repeat, trial.checks.failure.as_ref()?)))
        .take(MOST_FAILURES);
    let failures = failed.flat_map(|(repeat, failure)| {
        problem(format!("{} in repeat {repeat}", names::stage(failure.stage)), &failure.message)
    });
    let spoke =
        point.trials.iter().find(|trial| trial.checks.server_output.is_some() && trial.checks.failure.is_none());
    let output =
        spoke.map(|trial| server_output(&format!("in repeat {}", trial.repeat), trial.checks.server_output.as_deref()));
    notes(all).into_iter().chain(failures).chain(output.into_iter().flatten()).collect()
}

pub fn tables(point: &Point) -> Vec<Block> {
    let all =
        [("By operation", operations(point)), ("Where the latency went", waits(point)), ("By trial", trials(point))];
    let filled = all.into_iter().filter(|(_, table)| !table.rows.is_empty());
    let mut blocks: Vec<Block> =
        filled.flat_map(|(title, table)| [Block::Subheading(title.into()), Block::Table(table)]).collect();
    let total = point.trials.len() as u64;
    let mut remarks = Vec::new();
    if let Some(bounds) = point.latency_ms.p99_range.filter(|_| total > 1) {
        let write = |ms| figures::latency(Some(ms), None, point.latency_ms.lower_bound).text;
        remarks.push(format!("The p99 of single trials: {}.", figures::range(bounds, write)));
    }
    if point.trials.len() > MOST_TRIALS {
        remarks.push(format!(
            "These are the first {MOST_TRIALS} of {}; the JSON report holds all.",
            humanize::counted(total, "trial")
        ));
    }
    blocks.extend((!remarks.is_empty()).then(|| Block::SmallPrint(remarks.join(" "))));
    blocks
}

/// The parts of an open loop's latency, in the order that they pass.
fn waits(point: &Point) -> Table {
    let parts = [
        ("generator late", point.lateness_ms, false),
        // An operation that was never sent was still waiting.
        ("waiting for a connection", point.connection_wait_ms, point.latency_ms.lower_bound),
        ("server answering", point.service_ms, false),
    ];
    let row = |(name, spread, is_lower_bound): (&str, Option<Spread>, bool)| {
        let Spread { p50, p99, max } = spread?;
        let cells = [p50, p99, max].map(|ms| figures::latency(Some(ms), None, is_lower_bound));
        Some([name.into()].into_iter().chain(cells).collect::<Vec<Cell>>())
    };
    let columns = [Column::text("from the due time")].into_iter().chain(["p50", "p99", "max"].map(Column::figure));
    Table::new(columns, parts.into_iter().filter_map(row))
}

fn trials(point: &Point) -> Table {
    let titles =
        ["repeat", "ops/s", "samples", "p50", "p99", "errors", "retries", "warm-up errors", "ambiguous", "unsent"];
    let more = [
        "connections",
        "reconnects",
        "renewed logins",
        "warm-up",
        "drain",
        "completed by a worker",
        "idle workers",
        "stopped workers",
    ];
    let row = |trial: &Trial| {
        let latency = trial.latency();
        let quantile = |q: f64| figures::latency(latency.quantile_ms(q), None, trial.counts.unsent > 0);
        let measured = |figure: f64| (trial.counts.samples > 0).then_some(figure);
        // Left blank when zero, so that a column with nothing to tell is dropped.
        let unusual = |count: u64| Cell::from(if count > 0 { humanize::count(count) } else { String::new() });
        let completed = || trial.workers.iter().map(|worker| worker.completed);
        let progress = completed()
            .min()
            .zip(completed().max())
            .map(|(low, high)| figures::range([low as f64, high as f64], humanize::grouped));
        vec![
            Cell::from(humanize::count(trial.repeat.into())).with_aside(names::purpose(trial.purpose)),
            figure(measured(trial.throughput()), humanize::significant),
            humanize::count(trial.counts.samples).into(),
            quantile(0.5),
            quantile(0.99),
            errors(trial.counts.errors),
            retries(trial.counts.retries),
            unusual(trial.counts.warmup_errors),
            unusual(trial.counts.ambiguous),
            unusual(trial.counts.unsent),
            unusual(trial.counts.connections.unwrap_or(0).into()),
            unusual(trial.counts.reconnects),
            unusual(trial.counts.renewals),
            figure(trial.times.auto_warmup.map(|warmup| warmup.length_ms).or(trial.times.warmup_ms), humanize::latency),
            figure(measured(trial.times.drain_ms), humanize::latency),
            progress.unwrap_or_default().into(),
            unusual(completed().filter(|count| *count == 0).count() as u64),
            unusual(trial.workers.iter().filter(|worker| worker.stopped).count() as u64),
        ]
    };
    let columns = titles.into_iter().chain(more).map(Column::figure);
    Table::new(columns, point.trials.iter().take(MOST_TRIALS).map(row)).without_empty_columns()
}
