//! A comparison as JUnit cases and as rows.

use super::{calls, view as comparison};
use crate::report::csv::{Record, Rows, bound, number, plain, text};
use crate::report::junit::{TestCase, TestSuite, case, ending, findings, noted, skipped, suite, warnings};
use crate::report::overview::verdict_cell;
use crate::report::view::{self, Note, figures, names};
use crate::report::{CallChange, Change, Comparison, Verdict, WarningKind};

pub fn test_suites(comparison: &Comparison) -> Vec<TestSuite> {
    let parameter = comparison::parameter(comparison);
    let shared = comparison.warnings.iter().find(|warning| warning.kind == WarningKind::SharedFinding);
    let mut checks = vec![
        judged("verdict", comparison.verdict, &comparison.sentence),
        ending(comparison.status, comparison.error.as_deref()),
        match shared.filter(|_| comparison.findings.is_empty()) {
            Some(warning) => case("correctness", skipped(&warning.message), ""),
            None => findings(&comparison.findings, parameter),
        },
    ];
    checks.extend(
        comparison.paired.as_ref().map(|paired| noted("cleanup", &view::run::cleanup(paired.cleanup_complete))),
    );
    let workloads = comparison::by_workload(comparison).into_iter().map(|(workload, changes)| {
        let cases = changes.into_iter().filter_map(|change| {
            let [base, candidate] = [change.base, change.candidate]
                .map(|number| figures::shown(number, |number| change.metric.amount(number)));
            let interval = change.interval.map(|bounds| format!(" ({})", figures::range(bounds, figures::change)));
            let (interval, note) = (interval.unwrap_or_default(), change.note.as_deref().unwrap_or_default());
            let text = format!("from {base} to {candidate}{interval}. {note}");
            Some(judged(&comparison::subject(change, parameter), change.verdict?, text.trim_end()))
        });
        suite(workload, "", cases)
    });
    [suite("comparison", &warnings(&comparison.warnings), checks)]
        .into_iter()
        .chain(calls::test_suite(comparison))
        .chain(workloads)
        .collect()
}

fn judged(name: &str, verdict: Verdict, text: &str) -> TestCase {
    let word = verdict_cell(verdict);
    noted(name, &Note::new(word.tone, "", format!("{}: {text}", word.text)))
}

pub fn rows(comparison: &Comparison) -> Rows {
    let changes = comparison.changes.iter().chain(&comparison.operations);
    let calls = comparison.call_changes.iter().map(|change| row_of_calls(comparison, change));
    Rows::of(row(comparison, &Change::default()), calls.chain(changes.map(|change| row(comparison, change))))
}

fn row_of_calls(comparison: &Comparison, change: &CallChange) -> Record {
    let figures = Change {
        operation: Some(change.operation.clone()),
        base: Some(change.base_per_operation),
        candidate: Some(change.candidate_per_operation),
        verdict: change.regression.then_some(Verdict::Regression),
        note: Some(change.sentence.clone()),
        ..Change::default()
    };
    let mut record = row(comparison, &figures);
    for (name, value) in &mut record {
        match *name {
            "metric" => *value = "calls".into(),
            "kind" => *value = names::serialised(change.kind),
            "service" => *value = text(&change.service),
            "statement" => *value = text(change.statement.as_deref().unwrap_or_default()),
            _ => {}
        }
    }
    record
}

fn row(comparison: &Comparison, change: &Change) -> Record {
    vec![
        ("workload", text(&change.workload)),
        ("value", plain(change.value)),
        ("metric", names::serialised(change.metric)),
        ("base", number(change.base)),
        ("candidate", number(change.candidate)),
        ("ratio", number(change.ratio)),
        ("ratio_low", bound(change.interval, 0)),
        ("ratio_high", bound(change.interval, 1)),
        ("shift", plain(change.shift)),
        ("pairs", plain(change.pairs)),
        ("verdict", plain(change.verdict.map(names::serialised))),
        ("note", text(change.note.as_deref().unwrap_or_default())),
        ("overall_verdict", names::serialised(comparison.verdict)),
        ("operation", text(change.operation.as_deref().unwrap_or_default())),
        ("kind", String::new()),
        ("service", String::new()),
        ("statement", String::new()),
    ]
}
