//! The verdict where calls are counted too, on simulated servers.

use crate::analysis::calls::changes::CallComparison;
use crate::analysis::calls::changes::tests::{counts, one_for_each_row, one_more_query, pasted, sound};
use crate::analysis::tests::assert_says;
use crate::analysis::{Criteria, analyse};
use crate::commands::ab::analysis::compare_pairs;
use crate::commands::ab::strategy::UntilAVerdict;
use crate::experiment::strategy::EndsCounted;
use crate::experiment::tests::budgeted;
use crate::experiment::tests::simulated::{Queue, simulate};
use crate::record::CallCounts;
use crate::report::*;

fn server(capacity: f64, calls: fn() -> CallCounts) -> Queue {
    Queue { latency_ms: 0.1, calls: Some(calls), ..Queue::unsteady(capacity, 0.007) }
}

/// With its simulated seconds. The plan's only operation is `list`.
fn gate(queues: [Queue; 2], accepted: &str) -> (Comparison, f64) {
    let mut config = budgeted(120, Pairing::Slices, |_| ());
    config.operations = [("list".to_owned(), config.operations[0].clone())].into();
    config.workloads = [("list".to_owned(), [("list".to_owned(), 1)].into())].into();
    config.acceptances = pasted(accepted);
    let criteria = Criteria::default();
    let mut simulated =
        simulate(&config, &EndsCounted { inner: UntilAVerdict { criteria }, has_services: true }, &queues);
    simulated.ending.unwrap();
    let calls = CallComparison::between([&simulated.runs[0], &simulated.runs[1]], "main");
    let (base, candidate) = (analyse(simulated.runs.remove(0)), analyse(simulated.runs.remove(0)));
    (
        compare_pairs(base, candidate, ["main".into(), "mine".into()], criteria, calls, Default::default()),
        simulated.seconds,
    )
}

fn render(comparison: &Comparison, format: Format) -> String {
    (comparison as &dyn Document).render(format)
}

#[test]
fn counts_decide_in_seconds_whatever_timing_shows() {
    for (capacity, size) in [(400.0, "throughput of list at 1 client changed by -"), (2_000.0, "showed no clear loss")]
    {
        let (comparison, seconds) = gate([server(1_000.0, sound), server(capacity, one_for_each_row)], "");
        assert_eq!((comparison.verdict, comparison.result), (Verdict::Regression, Outcome::FellShort));
        assert!(comparison.sentence.starts_with("Regression: list makes 21 queries, where main makes 1."));
        assert!(comparison.sentence.contains(size) && seconds < 7.0, "{seconds}: {}", comparison.sentence);
        assert!(comparison.changes.iter().all(|change| change.verdict.is_none_or(|own| own == Verdict::Regression)));
    }
}

#[test]
fn a_server_that_starts_slowly_gets_no_size() {
    let slow = || CallCounts { starting_ms: 7_000.0, ..one_for_each_row() };
    let (comparison, _) = gate([server(1_000.0, sound), server(400.0, slow)], "");
    assert!(comparison.verdict == Verdict::Regression && comparison.changes.is_empty());
    assert_says(&comparison.sentence, "Its cost in time was not measured.");
}

#[test]
fn timing_judges_ordinary_work_and_a_side_that_cannot_be_counted() {
    for (capacity, verdict) in [(1_000.0, Verdict::NoChange), (700.0, Verdict::Regression)] {
        let (comparison, _) = gate([server(1_000.0, sound), server(capacity, one_more_query)], "");
        assert_eq!(comparison.verdict, verdict);
        assert_says(&comparison.sentence, "list now sends `SELECT name FROM customer WHERE id = ?` to db.");
        let uncounted = || CallCounts { failure: Some("it died".into()), ..CallCounts::default() };
        let (comparison, _) = gate([server(1_000.0, uncounted), server(capacity, one_for_each_row)], "");
        assert_eq!((comparison.verdict, comparison.warnings[0].kind), (verdict, WarningKind::CallsNotCompared));
        assert!(!comparison.sentence.contains("same calls"));
    }
}

#[test]
fn the_calls_are_said_to_be_the_same_only_if_they_are() {
    let says_so = |calls: fn() -> CallCounts| {
        let base = server(1_000.0, || counts(&[("SELECT id FROM a", 1, 5)]));
        gate([base, server(700.0, calls)], "").0.sentence.contains("Both sides make the same calls")
    };
    assert!(says_so(|| counts(&[("SELECT id FROM a", 1, 5)])));
    assert!(!says_so(|| counts(&[("BEGIN", 1, 0), ("SELECT id FROM a", 1, 5), ("COMMIT", 1, 0)])));
}

#[test]
fn an_accepted_change_passes_with_its_cost_stated_and_excuses_no_other_loss() {
    let queues = [server(1_000.0, sound), server(400.0, one_for_each_row)];
    let lines = gate(queues, "").0.call_changes[0].acceptance() + "\nreason = 'a page has 20'";
    let (accepted, _) = gate(queues, &lines);
    assert_eq!(accepted.result, Outcome::Passed, "{}", accepted.sentence);
    assert_says(&accepted.sentence, "The plan accepts that: a page has 20. With it, throughput of list at");
    assert!(!accepted.sentence.contains("rules out"));

    let sleeping = || one_for_each_row().with_requests(|request| request.latency_ms += 30.0);
    let (slower, _) = gate([queues[0], server(400.0, sleeping)], &lines);
    assert_eq!(slower.verdict, Verdict::Regression);
    assert_says(&slower.sentence, "But list has also lost time outside the accepted calls.");
    assert_eq!(gate([queues[0], Queue { breaks_above: 0.0, ..queues[1] }], &lines).0.verdict, Verdict::Regression);
}

#[test]
fn every_format_has_the_statement_as_text() {
    let hostile = || counts(&[("SELECT id FROM a", 1, 5), ("SELECT <b>|</b> FROM c WHERE id = ?", 5, 1)]);
    let (comparison, _) = gate([server(1_000.0, sound), server(400.0, hostile)], "");
    let markdown = render(&comparison, Format::Markdown);
    let lines: Vec<&str> = markdown.lines().collect();
    assert_eq!(lines[0], "## Regression, repeated call in list: mine against main");
    assert!(lines[4].contains(r"db: SELECT &lt;b&gt;\|&lt;/b&gt; FROM c"), "{markdown}");
    assert_says(&markdown, "```text\n[[accept]]\noperation = \"list\"\nkind = \"repeated_call\"");
    for format in [Format::Html, Format::Junit] {
        let text = render(&comparison, format);
        assert!(text.contains("FROM c WHERE id = ?") && !text.contains("<b>|"), "{text}");
    }
    assert_says(&render(&comparison, Format::Csv), ",repeated_call,db,SELECT <b>|</b> FROM c WHERE id = ?");
    assert_eq!(comparison.brief()["call_changes"][0]["candidate_per_operation"], 5.0);
}
