//! One workload: its table of points, and what explains it.

use super::figures::{self, figure};
use super::{Block, Cell, Column, Note, Row, Table, Tone, first_notes, names, notes, point, resources, timings};
use crate::humanize;
use crate::report::{BottleneckKind, ErrorCause, Level, Parameter, Point, Purpose, Series, Trial};
use indexmap::IndexMap;

/// How much of each sort of detail a summary gives before it only counts the rest.
const MOST_NOTES: usize = 5;
const MOST_CAUSES: usize = 5;
const MOST_FAILURES: usize = 3;
const SLOW_LOGINS_SECONDS: f64 = 20.0;

/// Its sentence, and what the server needed for the highest load that it took.
pub fn answer(series: &Series) -> Note {
    let cost = cost_point(series).and_then(|point| {
        Some(format!(" At {} {}", names::value(&series.parameter, point.value), resources::cost(&point.resources)?))
    });
    Note::plain(&series.workload, series.sentence.clone() + &cost.unwrap_or_default())
}

pub fn cost_point(series: &Series) -> Option<&Point> {
    series.point(series.bracket.lower.or(series.peak))
}

pub fn summary(series: &Series) -> Vec<Block> {
    if !series.was_run() {
        return Vec::new();
    }
    [vec![Block::Heading(series.workload.clone())], figures_explained(series)].concat()
}

pub fn figures_explained(series: &Series) -> Vec<Block> {
    [points(series), explanation(series), super::streams::tables(series), flow_steps(series), timings::profile(series)]
        .concat()
}

pub fn is_searched(point: &Point) -> bool {
    point.trials.iter().any(|trial| trial.purpose != Purpose::Measure)
}

/// What sets a point apart in its series, if anything.
pub fn mark(series: &Series, point: &Point) -> Option<&'static str> {
    if !is_searched(point) {
        is_knee(series, point).then_some("knee")
    } else if series.bracket.lower == Some(point.value) {
        Some("takes")
    } else {
        (series.bracket.upper == Some(point.value)).then_some("fails")
    }
}

/// `2 short, 1 long`.
fn trials_of_search(point: &Point) -> Cell {
    let counts = [Purpose::Narrow, Purpose::Confirm, Purpose::Light].into_iter().filter_map(|purpose| {
        let count = point.trials.iter().filter(|trial| trial.purpose == purpose).count();
        (count > 0).then(|| format!("{count} {}", names::purpose(purpose)))
    });
    counts.collect::<Vec<_>>().join(", ").into()
}

fn flow_steps(series: &Series) -> Vec<Block> {
    let has_steps = |point: &&Point| point.operations.values().any(|operation| !operation.steps.is_empty());
    let Some(point) = series.bottleneck_point().filter(has_steps) else { return Vec::new() };
    let heading = format!("Flow steps at {}", names::value(&series.parameter, point.value));
    vec![Block::Subheading(heading), Block::Table(point::operations(point))]
}

pub fn is_knee(series: &Series, point: &Point) -> bool {
    series.knee.is_some_and(|knee| knee.value == point.value)
}

/// The table with a line a point, and the key to its marks.
pub fn points(series: &Series) -> Vec<Block> {
    let is_open = series.points.iter().any(|point| point.asked_rate.is_some());
    let fixed_rate = is_open && series.parameter != Parameter::Rate;
    let mut columns = vec![Column::figure(names::parameter(&series.parameter))];
    columns.extend(fixed_rate.then(|| Column::figure("asked/s")));
    let is_search = series.points.iter().any(is_searched);
    columns.extend(is_search.then(|| Column::text("trials").minor()));
    columns.push(Column::figure(if is_open { "achieved/s" } else { "ops/s" }).leading());
    columns.push(Column::figure("samples").minor());
    let [p50, p95, p99, max] = point::quantile_columns();
    // The usual objective is on p95, so a search's table keeps it in a narrow window.
    columns.extend([p50, if is_search { p95.leading() } else { p95 }, p99, max]);
    columns.extend([
        Column::figure("errors"),
        Column::figure("retries"),
        Column::text("bottleneck"),
        Column::text("result").leading(),
    ]);
    let rows = series.points.iter().map(|point| {
        let mark = mark(series, point).map(|mark| format!("{mark} → "));
        let marked = mark.is_some();
        let mut cells = vec![(mark.unwrap_or_default() + &figures::level(point.value)).into()];
        cells.extend(fixed_rate.then(|| figure(point.asked_rate, |rate| figures::level(Level(rate)))));
        cells.extend(is_search.then(|| trials_of_search(point)));
        if point.was_run() {
            cells.extend(measurements(point));
        }
        cells.resize(columns.len() - 1, Cell::default());
        cells.push(result(point));
        Row { cells, depth: 0, marked }
    });
    let mut blocks = vec![Block::Table(Table::new(columns.clone(), rows).without_column_if_blank("retries"))];

    let any = |test: fn(&Point) -> bool| series.points.iter().any(test);
    let key = [
        any(|point| point.held_rate == Some(false)).then_some("* The asked rate was not held."),
        any(|point| point.latency_ms.lower_bound)
            .then_some("≥ Some operations were never sent: the true latency is higher."),
        any(|point| point.asked_rate.is_some_and(|asked| point.throughput > Some(1.03 * asked))).then_some(
            "More than was asked can finish by chance, or when the server works off a queue from the warm-up.",
        ),
        any(|point| point.bottleneck.kind == BottleneckKind::Waiting)
            .then_some("Waiting means that operations queued while nothing was busy, as they do for a lock or a pool."),
        any(|point| point.bottleneck.kind == BottleneckKind::Generator)
            .then_some("The generator is Kneepoint itself: where it was the bottleneck, the server may do more."),
    ];
    let key: Vec<&str> = key.into_iter().flatten().collect();
    blocks.extend((!key.is_empty()).then(|| Block::SmallPrint(key.join(" "))));
    blocks
}

pub fn result(point: &Point) -> Cell {
    let (tone, word) = names::assessment(point.assessment);
    Cell::toned(tone, word).with_aside(if point.was_run() { names::reasons(&point.reasons) } else { String::new() })
}

fn measurements(point: &Point) -> Vec<Cell> {
    let throughput = figures::shown(point.throughput, humanize::significant);
    let mut cells = vec![match point.held_rate {
        Some(false) => Cell::toned(Tone::Doubt, format!("*{throughput}")),
        _ => throughput.into(),
    }];
    cells.push(humanize::count(point.samples).into());
    cells.extend(point::quantiles(&point.latency_ms));
    cells.extend([point::errors(point.errors), point::retries(point.retries)]);
    let is_named = !matches!(point.bottleneck.kind, BottleneckKind::None | BottleneckKind::Unknown);
    cells.push(Cell::toned(if is_named { Tone::Plain } else { Tone::Muted }, names::bottleneck(&point.bottleneck)));
    cells
}

/// Why points did not qualify, what ran out, and what went wrong.
fn explanation(series: &Series) -> Vec<Block> {
    let at = |values: &[Level]| names::values(&series.parameter, values);
    let mut remarks = Vec::new();
    if let Some(point) = series.bottleneck_point().filter(|point| !point.bottleneck.evidence.is_empty()) {
        remarks.push(Note::plain(format!("Bottleneck at {}", at(&[point.value])), &point.bottleneck.evidence));
        let shares = Some(resources::by_process(&point.resources.server)).filter(|shares| !shares.is_empty());
        remarks.extend(
            shares.map(|shares| Note::plain("CPU by process", format!("The server's processes used {shares} cores."))),
        );
    }

    let mut said: IndexMap<String, (Tone, Vec<Level>)> = IndexMap::new();
    // Of a search's many loads, the table says enough for all but the ends.
    let is_told = |point: &Point| {
        !is_searched(point) || [series.bracket.lower, series.bottleneck_at].contains(&Some(point.value))
    };
    for point in series.points.iter().filter(|point| !point.notes.is_empty() && is_told(point)) {
        let (tone, _) = names::assessment(point.assessment);
        said.entry(point.notes.join(" ")).or_insert((tone, Vec::new())).1.push(point.value);
    }
    let said = said.iter().map(|(text, (tone, values))| Note::new(*tone, format!("At {}", at(values)), text));
    remarks.extend(first_notes(said.collect(), MOST_NOTES, "note"));

    if let Some(stopped) = series.stopped {
        let text = format!("No later trial went higher, because {}.", crate::analysis::reason_name(stopped.reason));
        remarks.push(Note::plain(format!("Stopped at {}", at(&[stopped.value])), text));
    }
    remarks.extend(first_notes(error_causes(series), MOST_CAUSES, "cause"));
    remarks.extend(series.bottleneck_point().and_then(|point| connections(point, &at(&[point.value]))));
    remarks.extend(renewals(series));
    remarks.extend(repeated_logins(series));
    notes(remarks).into_iter().chain(failures(series)).chain(server_output(series, "")).collect()
}

fn renewals(series: &Series) -> Option<Note> {
    let count = crate::analysis::total(series.trials().map(|trial| trial.counts.renewals));
    let text = format!("Workers renewed {}, outside the measured latency.", humanize::counted(count, "login"));
    (count > 0).then(|| Note::plain("Logins", text))
}

/// A search keeps slow logins where it can, so this one could not.
fn repeated_logins(series: &Series) -> Option<Note> {
    let logins = || series.trials().filter_map(|trial| trial.logins);
    let seconds = logins().map(|logins| logins.elapsed_ms).sum::<f64>() / 1e3;
    if !series.points.iter().any(is_searched)
        || logins().any(|logins| logins.saved > 0)
        || seconds < SLOW_LOGINS_SECONDS
    {
        return None;
    }
    let text = format!(
        "Every trial logged in anew, which took {} in all. A search keeps a login that still works after a restart, \
         if the server refuses one of the plan's reads without it.",
        humanize::length(seconds.round())
    );
    Some(Note::plain("Logins", text))
}

/// A closed loop that keeps its connections has one for each client, which needs no saying.
fn connections(point: &Point, at: &str) -> Option<Note> {
    let used = point.connections.filter(|_| point.asked_rate.is_some() || point.reconnects > 0)?;
    let more = match point.reconnects {
        0 => String::new(),
        count => format!(", and opened {} more as earlier ones were closed", humanize::count(count)),
    };
    let used = humanize::counted(used.into(), "connection");
    Some(Note::plain(format!("Connections at {at}"), format!("The load used {used}{more}.")))
}

/// What the server printed in the first trial with errors or findings. A failure's message has its own.
pub fn server_output(series: &Series, side: &str) -> Vec<Block> {
    let mut trials = series.points.iter().flat_map(Point::counted_trials).chain(&series.estimate);
    let Some(trial) = trials.find(|trial| trial.checks.server_output.is_some() && !trial.died()) else {
        return Vec::new();
    };
    point::server_output(&format!("{side}{}", place(series, trial)), trial.checks.server_output.as_deref())
}

fn place(series: &Series, trial: &Trial) -> String {
    match trial.purpose {
        Purpose::Estimate => "in the trial that gave the first guess".into(),
        _ => format!("at {}, repeat {}", names::value(&series.parameter, trial.value), trial.repeat),
    }
}

fn error_causes(series: &Series) -> Vec<Note> {
    let mut causes: IndexMap<(&str, &str), (ErrorCause, Vec<Level>)> = IndexMap::new();
    for point in &series.points {
        for cause in &point.error_causes {
            let first = || (ErrorCause { count: 0, ..cause.clone() }, Vec::new());
            let (total, values) = causes.entry((&cause.operation, &cause.cause)).or_insert_with(first);
            total.count = total.count.saturating_add(cause.count);
            values.push(point.value);
        }
    }
    causes.sort_by(|_, left, _, right| right.0.count.cmp(&left.0.count));
    let place = |values: &[Level]| format!(" at {}", names::values(&series.parameter, values));
    causes.values().map(|(cause, values)| point::error_cause(cause, &place(values))).collect()
}

/// The first failure of each stage at each value. A broken server fails every trial in the same way.
fn failures(series: &Series) -> Vec<Block> {
    let mut failed: Vec<_> =
        series.trials().filter_map(|trial| Some((trial, trial.checks.failure.as_ref()?))).collect();
    // The first death leads the report.
    if let Some(first_death) = failed.iter().position(|(trial, _)| trial.died()) {
        failed.remove(first_death);
    }
    let total = failed.len();
    failed.dedup_by(|next, kept| next.1 == kept.1 || (next.1.stage, next.0.value) == (kept.1.stage, kept.0.value));
    failed.truncate(MOST_FAILURES);
    let mut blocks = Vec::new();
    for (trial, failure) in &failed {
        let place = place(series, trial);
        blocks.extend(point::problem(format!("{} {place}", names::stage(failure.stage)), &failure.message));
    }
    if total > failed.len() {
        blocks.push(Block::SmallPrint(format!(
            "{} failed.",
            humanize::counted((total - failed.len()) as u64, "more trial")
        )));
    }
    blocks
}
