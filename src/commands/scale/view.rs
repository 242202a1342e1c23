//! Each operation's cost at each size, and what was grown.

use super::answer::{CostAtSize, GrowthClass, LimitAtDelay, OperationScaling, Scaling, ScalingAnswer};
use super::charts;
use super::summary::{is_plain, ran_out};
use crate::analysis::LimitedBy;
use crate::humanize::{count, counted, grouped, latency, length, list};
use crate::record::{DataGrowth, GrownTable, Level};
use crate::report::csv::{Record, Rows, bound, number, text};
use crate::report::overview::{Overview, View, verdict_cell};
use crate::report::view::figures::{self, UNKNOWN, figure, rate};
use crate::report::view::{Block, Cell, Column, Note, Row, Table, Tone, first_notes, names, notes, profile, section};
use indexmap::IndexMap;

const MOST_TABLES: usize = 8;
const MOST_FUNCTIONS: usize = 3;
const MOST_NOTES: usize = 10;

impl View for Scaling {
    fn overview(&self) -> Overview<'_> {
        let (header, answer) = (&self.header, &self.answer);
        let title = format!("Scaling of {} with {}", header.config.target, answer.over.subject());
        let mut overview = Overview::new(header, title, verdict_cell(answer.verdict));
        if let Some((first, upper)) = answer.operations.first().and_then(|first| Some((first, first.bracket.upper?))) {
            overview.figures.push((
                "First to break",
                Cell::from(first.name.clone()).with_aside(format!("by {}", answer.over.label(upper))),
            ));
        }
        overview.charts = charts::all(self);
        overview.details.extend([Block::Heading("Median latency, one request at a time".into()), costs(answer)]);
        let further = answer.operations.iter().filter(|own| !is_plain(own) && !header.sentence.contains(&own.sentence));
        let further: Vec<Block> = further.take(MOST_NOTES).map(|own| Block::Text(own.sentence.clone())).collect();
        if !further.is_empty() {
            overview.details.push(Block::Heading("Further operations".into()));
            overview.details.extend(further);
        }
        overview.details.extend(limits(answer));
        for own in self.profiles.iter().filter(|own| own.error.is_none()) {
            overview.details.push(Block::Heading(format!("The server's own code in {}", own.workload)));
            overview.details.extend(profile::functions(own, MOST_FUNCTIONS));
        }
        overview.details.extend(self.data.iter().flat_map(grown));
        // The opening sentence has only its first line.
        if let Some(why) = answer.not_measured.as_ref().filter(|why| why.contains('\n')) {
            overview.details.extend([Block::Heading("Not measured".into()), Block::Verbatim(why.clone())]);
        }
        let doubts = answer.notes.iter().map(|note| Note::new(Tone::Doubt, "Note", note)).collect();
        overview.details.extend(section("Limits of this answer", first_notes(doubts, MOST_NOTES, "note")));
        overview.cases = answer.operations.iter().map(case).collect();
        overview.method = method(answer, header.config.fresh_server);
        overview
    }
}

fn case(operation: &OperationScaling) -> Note {
    let is_met_throughout = operation.bracket.limited_by == Some(LimitedBy::HighestValue);
    let tone = if operation.bracket.upper.is_some() {
        Tone::Bad
    } else if is_met_throughout && !operation.uses_ungrown_data() {
        Tone::Plain
    } else {
        Tone::Doubt
    };
    Note::new(tone, &operation.name, &operation.sentence)
}

fn method(answer: &ScalingAnswer, is_fresh: bool) -> Vec<Note> {
    let each = if is_fresh { "got a fresh server" } else { "was measured" };
    let relay =
        if answer.over.delayed_service().is_some() { "Every size had a relay" } else { "No relay was in the way" };
    let rounds = format!(
        "In each of {}, every size {each}, in a changing order, and one client sent each operation in turn. {relay}. \
         An objective is missed if most rounds miss it, and under load it would be missed sooner. Intervals are 95%.",
        counted(answer.rounds as u64, "round")
    );
    let mut all = vec![Note::plain("Method", rounds)];
    if !answer.limits.is_empty() {
        let limit = "It is what clients that never pause got done, with more of them until they had to queue, whatever the \
                     latency. The relays used some of the machine's CPU.";
        all.push(Note::plain("The limit", limit));
    }
    all
}

pub fn costs(answer: &ScalingAnswer) -> Block {
    let mut columns = vec![Column::text("operation")];
    for (position, &size) in answer.sizes.iter().enumerate() {
        let column = Column::figure(answer.over.label(size));
        columns.push(if position + 1 == answer.sizes.len() { column.leading() } else { column });
    }
    columns.extend([
        Column::figure("for each ms").with_aside("interval"),
        Column::figure("round trips"),
        Column::figure("exponent").with_aside("interval"),
        Column::text("growth").leading(),
        Column::text("objective").leading(),
    ]);
    let rows = answer.operations.iter().map(|operation| cost_row(answer, operation));
    Block::Table(Table::new(columns, rows).without_empty_columns())
}

fn cost_row(answer: &ScalingAnswer, operation: &OperationScaling) -> Row {
    let (curve, delay) = (operation.curve, operation.delay);
    let mut cells = vec![Cell::from(operation.name.clone())];
    cells.extend((0..answer.sizes.len()).map(|size| operation.costs.get(size).map_or(UNKNOWN.into(), cost_cell)));
    let two_decimals = |figure: f64| format!("{figure:.2}");
    let aside =
        |interval: Option<[f64; 2]>| interval.map(|bounds| figures::range(bounds, two_decimals)).unwrap_or_default();
    let exponent = curve.exponent.filter(|_| delay.is_none());
    let tone = match curve.growth {
        GrowthClass::Flat => Tone::Good,
        GrowthClass::Sublinear => Tone::Plain,
        _ => Tone::Doubt,
    };
    let label = |size: Level| answer.over.label(size);
    let objective = match (operation.bracket.lower, operation.bracket.upper) {
        (Some(_), Some(upper)) => Cell::toned(Tone::Bad, format!("breaks by {}", label(upper))),
        (None, Some(upper)) => Cell::toned(Tone::Bad, format!("missed at {}", label(upper))),
        (Some(lower), None) => Cell::toned(Tone::Good, format!("met up to {}", label(lower))),
        (None, None) => UNKNOWN.into(),
    };
    cells.extend([
        figure(delay.map(|delay| delay.ms_per_ms), |ms| format!("{ms:+.2} ms"))
            .with_aside(aside(delay.and_then(|delay| delay.interval))),
        figure(delay.and_then(|delay| delay.round_trips), grouped),
        figure(exponent, two_decimals).with_aside(aside(exponent.and(curve.interval))),
        if operation.sentence.is_empty() {
            UNKNOWN.into()
        } else {
            Cell::toned(tone, if curve.jump.is_some() { "jumps".into() } else { names::spaced(curve.growth) })
        },
        objective,
    ]);
    Row { cells, depth: 0, marked: operation.bracket.upper.is_some() }
}

fn cost_cell(cost: &CostAtSize) -> Cell {
    let cell = if cost.ms.is_none() { "fails".into() } else { figures::latency(cost.ms, None, cost.lower_bound) };
    if cost.missed.is_some() { Cell { tone: Tone::Bad, ..cell } } else { cell }
}

fn limits(answer: &ScalingAnswer) -> Vec<Block> {
    let Some(first) = answer.limits.first() else { return Vec::new() };
    let columns = [
        Column::figure("delay"),
        Column::figure("takes").leading(),
        Column::figure("clients").minor(),
        Column::figure("errors"),
        Column::text("what runs out").leading(),
        Column::figure("held for"),
    ];
    let row = |limit: &LimitAtDelay| -> Vec<Cell> {
        vec![
            answer.over.label(limit.size).into(),
            format!("{}{}", if limit.lower_bound { "≥" } else { "" }, rate(limit.throughput)).into(),
            limit.clients.to_string().into(),
            if limit.errors > 0 { Cell::toned(Tone::Bad, count(limit.errors)) } else { Cell::default() },
            ran_out(limit).unwrap_or(UNKNOWN.into()).into(),
            figure(limit.pool.as_ref().map(|pool| pool.held_ms), latency),
        ]
    };
    let table = Table::new(columns, answer.limits.iter().map(row)).without_empty_columns();
    vec![Block::Heading(format!("The most that the server takes of {}", first.workload)), Block::Table(table)]
}

fn grown(data: &DataGrowth) -> Vec<Block> {
    let mut tables: Vec<&GrownTable> = data.tables.iter().filter(|table| table.left_alone.is_none()).collect();
    tables.sort_by_key(|table| std::cmp::Reverse(table.rows_after));
    let mut all = Vec::new();
    if !tables.is_empty() {
        let sizes = tables.iter().map(|table| {
            format!("{} ({} to {})", table.name, count(table.rows_before), counted(table.rows_after, "row"))
        });
        all.push(Note::plain("Grown", format!("{}, in {}.", first_few(sizes.collect()), length(data.seconds.ceil()))));
        let shape = "Where a parent's table grew, each parent has as many rows as today. To give one customer or tenant \
                     more, vary a seed with --over.";
        all.push(Note::plain("Shape", shape));
    }
    let mut by_reason: IndexMap<&str, Vec<String>> = IndexMap::new();
    for table in &data.tables {
        if let Some(why) = &table.left_alone {
            by_reason.entry(&why.reason).or_default().push(table.name.clone());
        }
    }
    for (reason, names) in by_reason {
        let each = if names.len() > 1 { "each " } else { "" };
        all.push(Note::plain("Left alone", format!("{}, {each}because {reason}.", first_few(names))));
    }
    let heading = Block::Heading(format!("The tables at {} times today's data", count(data.factor.into())));
    notes(first_notes(all, MOST_NOTES, "note")).map(|notes| vec![heading, notes]).unwrap_or_default()
}

fn first_few(mut tables: Vec<String>) -> String {
    if tables.len() > MOST_TABLES + 1 {
        let rest = tables.split_off(MOST_TABLES).len();
        tables.push(format!("{rest} more"));
    }
    list(tables)
}

pub fn rows(answer: &ScalingAnswer) -> Rows {
    let rows =
        answer.operations.iter().flat_map(|operation| operation.costs.iter().map(move |cost| row(operation, cost)));
    Rows::of(row(&OperationScaling::default(), &CostAtSize::default()), rows)
}

fn row(operation: &OperationScaling, cost: &CostAtSize) -> Record {
    let curve = operation.curve;
    vec![
        ("operation", text(&operation.name)),
        ("size", number(Some(cost.size.0))),
        ("ms", number(cost.ms)),
        ("ms_low", bound(cost.interval, 0)),
        ("ms_high", bound(cost.interval, 1)),
        ("lower_bound", cost.lower_bound.to_string()),
        ("percentile_ms", number(cost.percentile_ms)),
        ("samples", cost.samples.to_string()),
        ("missed", text(cost.missed.as_deref().unwrap_or_default())),
        ("growth", names::serialised(curve.growth)),
        ("exponent", number(curve.exponent)),
        ("exponent_low", bound(curve.interval, 0)),
        ("exponent_high", bound(curve.interval, 1)),
        ("ms_per_ms", number(operation.delay.map(|delay| delay.ms_per_ms))),
        ("statement", text(operation.statement.as_ref().map_or("", |statement| &statement.text))),
        ("function", text(operation.function.as_deref().unwrap_or_default())),
    ]
}
