//! The calls that differ between two builds, in every format.

use crate::analysis::calls::words::short;
use crate::humanize::{self, counted, grouped};
use crate::report::junit::{TestSuite, noted, suite};
use crate::report::view::{Block, Cell, Column, Note, Row, Table, Tone, names};
use crate::report::{CallChange, CallChangeKind, Comparison, Verdict};
use indexmap::IndexMap;

const MOST_ROWS: usize = 12;
const MOST_TO_ACCEPT: usize = 12;

/// `repeated call in list`.
pub fn name(change: &CallChange) -> String {
    format!("{} in {}", names::spaced(change.kind), change.operation)
}

fn tone(change: &CallChange) -> Tone {
    if change.regression { Tone::Bad } else { Tone::Plain }
}

/// A row for each change. Operations that have the same share one.
pub fn table(changes: &[CallChange]) -> Vec<Block> {
    let mut rows: IndexMap<[String; 5], (&CallChange, Vec<&str>)> = IndexMap::new();
    for change in changes {
        let statement = change.statement.as_deref().map_or("a connection".into(), short);
        let shows_rows = matches!(change.kind, CallChangeKind::ManyRows | CallChangeKind::MoreRows);
        let amount = |calls: f64, rows: Option<f64>| match rows.filter(|_| shows_rows) {
            Some(rows) => counted(rows as u64, "row"),
            None => grouped(calls),
        };
        let verdict = match (change.regression, change.accepted) {
            (true, _) => "regression",
            (_, true) => "accepted",
            _ => "",
        };
        let key = [
            names::spaced(change.kind),
            format!("{}: {statement}", change.service),
            amount(change.base_per_operation, change.base_rows),
            amount(change.candidate_per_operation, change.candidate_rows),
            verdict.into(),
        ];
        rows.entry(key).or_insert((change, Vec::new())).1.push(&change.operation);
    }
    let columns = [
        Column::text("operation"),
        Column::text("change").leading(),
        Column::text("call").leading(),
        Column::figure("base").leading(),
        Column::figure("candidate").leading(),
        Column::text("verdict"),
    ];
    let row =
        |([kind, call, base, candidate, verdict], (change, operations)): ([String; 5], (&CallChange, Vec<&str>))| {
            let mut cells = Vec::from([humanize::list(operations), kind, call, base, candidate].map(Cell::from));
            cells.push(Cell::toned(tone(change), verdict));
            Row { cells, depth: 0, marked: change.regression }
        };
    let rest = rows.len().saturating_sub(MOST_ROWS);
    let mut blocks = Vec::new();
    if !rows.is_empty() {
        blocks
            .push(Block::Table(Table::new(columns, rows.into_iter().take(MOST_ROWS).map(row)).without_empty_columns()));
    }
    if rest > 0 {
        blocks.push(Block::SmallPrint(format!("The JSON report has {}.", counted(rest as u64, "more change"))));
    }
    blocks
}

/// The lines that accept the regressions. After one that timing found, those that accept the added work behind it.
pub fn acceptances(comparison: &Comparison) -> Vec<Block> {
    let changes = &comparison.call_changes;
    let is_slower = |operation: &String| {
        let slower = comparison.changes.iter().chain(&comparison.operations);
        slower.filter(|change| change.verdict == Some(Verdict::Regression) && change.note.is_none()).any(|change| {
            let weights = comparison.config.workloads.get(&change.workload);
            weights.is_some_and(|weights| weights.contains_key(operation))
        })
    };
    let mut named: Vec<&CallChange> = changes.iter().filter(|change| change.regression).collect();
    if named.is_empty() {
        let adds_work = |change: &&CallChange| change.kind <= CallChangeKind::Reworded && !change.accepted;
        named = changes.iter().filter(adds_work).filter(|change| is_slower(&change.operation)).collect();
    }
    if comparison.verdict != Verdict::Regression || named.is_empty() {
        return Vec::new();
    }
    let lines: Vec<String> = named.iter().take(MOST_TO_ACCEPT).map(|change| change.acceptance()).collect();
    let advice = if lines.len() == 1 {
        "If that is deliberate, add this to the end of the plan:"
    } else {
        "If a change is deliberate, add its lines to the end of the plan:"
    };
    vec![Block::Text(advice.into()), Block::Code(lines.join("\n\n"))]
}

/// A case for each operation whose calls were compared.
pub fn test_suite(comparison: &Comparison) -> Option<TestSuite> {
    let changed = comparison.call_changes.iter().map(|change| &change.operation);
    let operations: indexmap::IndexSet<&String> = comparison.counted_operations.iter().chain(changed).collect();
    let case = |operation: &&String| {
        let own: Vec<_> = comparison.call_changes.iter().filter(|change| change.operation == **operation).collect();
        let sentences: Vec<&str> = own.iter().map(|change| change.sentence.as_str()).collect();
        let note = match own.first() {
            Some(first) => Note::new(tone(first), "", sentences.join("\n")),
            None => Note::plain("", "No change was found in the calls that could be seen."),
        };
        noted(operation, &note)
    };
    (!operations.is_empty()).then(|| suite("calls", "", operations.iter().map(case)))
}
