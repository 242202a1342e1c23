//! Bisections of simulated commits, whose speeds are known.

use super::analysis::bisection;
use super::answer::{Bisection, BisectionVerdict, CommitVerdict};
use super::strategy::Bisect;
use crate::analysis::calls::changes::tests::{counts, one_for_each_row, one_more_query, sound};
use crate::analysis::{Criteria, Outcome};
use crate::commands::shared::builds::PairTerms;
use crate::experiment::strategy::EndsCounted;
use crate::experiment::tests::counting::making;
use crate::experiment::tests::simulated::{Queue, simulate};
use crate::experiment::tests::{configured, file_server};
use crate::record::{CallCounts, Commit, Config, Pairing};
use std::time::Duration;

/// `commit` changes the usual queue into that of one of 33 commits, the first of which is the good end.
fn bisect(seed: u64, budget: u64, commit: impl Fn(usize, Queue) -> Queue) -> (Bisection, f64) {
    let terms = PairTerms { pairing: Some(Pairing::Slices), budget: Some(Duration::from_secs(budget)), comparisons: 7 };
    let mut config = configured(file_server(), |_| (), &|settings| settings.pairs(terms));
    config.operations = [("list".to_owned(), config.operations[0].clone())].into();
    config.workloads[0] = [("list".to_owned(), 1)].into();
    let queues: Vec<Queue> =
        (0..=32).map(|at| commit(at, Queue { build_seconds: 1.0, ..Queue::unsteady(1e4, 0.007) })).collect();
    let commits: Vec<_> =
        (0..=32).map(|at| Commit { commit: format!("{at:02}").repeat(20), subject: format!("Change {at}") }).collect();
    let criteria = Criteria::default();
    let strategy = EndsCounted { inner: Bisect { criteria, commits: 33 }, has_services: queues[0].calls.is_some() };
    let simulated = simulate(&Config { seed, ..config }, &strategy, &queues);
    simulated.ending.unwrap();
    (bisection(&simulated.runs, &commits, criteria, Default::default()), simulated.seconds)
}

fn planted(slow_from: usize, broken: usize) -> impl Fn(usize, Queue) -> Queue {
    move |at, usual| Queue {
        capacity: if at >= slow_from { 9e3 } else { 1e4 },
        build_seconds: if at == broken { -1.0 } else { 1.0 },
        ..usual
    }
}

pub(crate) fn sample() -> Bisection {
    bisect(1, 600, planted(21, 16)).0
}

#[test]
fn it_finds_the_commit_wherever_it_is_and_passes_over_one_that_does_not_build() {
    for slow_from in (1..=32).filter(|at| ![16, 17].contains(at)) {
        let (found, _) = bisect(slow_from as u64, 600, planted(slow_from, 16));
        let culprit = found.culprit.expect(&found.header.sentence);
        assert_eq!(culprit.commit.subject, format!("Change {slow_from}"));
        assert!((0.87..0.93).contains(&culprit.ratio.unwrap()) && culprit.interval.unwrap()[1] < 1.0);
        assert_eq!((found.steps[1].position, found.steps[1].reading), (16, CommitVerdict::Skipped));
    }
}

#[test]
fn a_commit_that_does_not_build_beside_the_cause_leaves_a_range() {
    let (found, _) = bisect(1, 600, planted(17, 16));
    let suspects: Vec<_> = found.suspects.iter().map(|commit| &*commit.subject).collect();
    assert_eq!(
        (found.outcome, found.culprit, suspects),
        (BisectionVerdict::Range, None, vec!["Change 16", "Change 17"])
    );
    assert!(found.header.sentence.contains("1616161616 could not be built or measured."), "{}", found.header.sentence);
}

#[test]
fn a_gradual_loss_has_no_culprit() {
    for seed in 0..10 {
        let (found, _) = bisect(seed, 600, |at, usual| Queue { capacity: 1e4 * 0.995_f64.powi(at as i32), ..usual });
        assert_eq!((found.outcome, found.culprit), (BisectionVerdict::Gradual, None), "{}", found.header.sentence);
    }
}

#[test]
fn ends_that_do_not_differ_end_it() {
    let (found, _) = bisect(1, 600, |_, usual| usual);
    assert_eq!((found.outcome, found.steps.len()), (BisectionVerdict::NoRegression, 1), "{}", found.header.sentence);
}

#[test]
fn the_budget_covers_the_builds_and_leaves_a_range_around_the_cause() {
    let (found, seconds) = bisect(1, 180, |at, usual| Queue { build_seconds: 35.0, ..planted(5, 0)(at, usual) });
    assert!(
        seconds <= 180.0 && found.header.sentence.contains("of it on builds; raise --budget."),
        "{seconds}: {}",
        found.header.sentence
    );
    assert_eq!(
        (found.outcome, found.suspects.len(), &*found.suspects[4].subject),
        (BisectionVerdict::Range, 8, "Change 5")
    );
}

#[test]
fn it_finds_the_commit_that_breaks_an_invariant() {
    let (found, _) = bisect(1, 600, |at, usual| Queue { breaks_above: if at >= 9 { 0.0 } else { 1e9 }, ..usual });
    assert!(
        found.header.sentence.starts_with("Found 0909090909 (Change 9): ")
            && found.header.sentence.contains("the counter invariant")
    );
}

#[test]
fn a_broken_invariant_outranks_the_verdict() {
    let broken = bisect(1, 600, |at, usual| Queue { breaks_above: if at >= 9 { 0.0 } else { 1e9 }, ..usual }).0;
    let all = [bisect(1, 600, |_, usual| usual).0, bisect(1, 600, planted(17, 16)).0, sample(), broken];
    assert_eq!(
        all.map(|found| found.header.result),
        [Outcome::Passed, Outcome::Inconclusive, Outcome::FellShort, Outcome::Finding]
    );
}

#[test]
fn it_finds_the_commit_that_broke_a_budget_of_calls_and_not_one_that_only_added_a_call() {
    let terms = PairTerms { pairing: Some(Pairing::Slices), budget: Some(Duration::from_secs(600)), comparisons: 7 };
    let mut config = configured(file_server(), |_| (), &|settings| settings.pairs(terms));
    config.operations["get"].objective.calls = Some(3);
    let counts: [fn() -> CallCounts; 3] = [making::<2>, making::<3>, making::<4>];
    let queues: Vec<Queue> =
        (0..=32).map(|at| Queue { calls: Some(counts[at / 11]), ..Queue::new(1e4, 0.1) }).collect();
    let commits: Vec<_> =
        (0..=32).map(|at| Commit { commit: format!("{at:02}").repeat(20), subject: format!("Change {at}") }).collect();
    let criteria = Criteria::default();
    let strategy = EndsCounted { inner: Bisect { criteria, commits: 33 }, has_services: true };
    let runs = simulate(&config, &strategy, &queues).runs;
    let found = bisection(&runs, &commits, criteria, Default::default());
    assert_eq!(found.culprit.expect(&found.header.sentence).commit.subject, "Change 22");
    assert!(found.header.sentence.contains("get makes 4 calls") && runs.iter().all(|run| run.trials.is_empty()));
}

fn calling_from(first: usize, calls: fn() -> CallCounts, at: usize, usual: Queue) -> Queue {
    Queue { calls: Some(if at >= first { calls } else { sound }), ..usual }
}

#[test]
fn it_follows_a_count_with_no_pair_and_passes_over_a_commit_that_does_not_build() {
    for first in [1, 15, 23, 32] {
        let (found, seconds) =
            bisect(1, 600, |at, usual| calling_from(first, one_for_each_row, at, planted(99, 16)(at, usual)));
        assert_eq!(found.culprit.expect(&found.header.sentence).commit.subject, format!("Change {first}"));
        assert!(
            found.header.sentence.contains("): list makes 21 queries, where its parent makes 1."),
            "{}",
            found.header.sentence
        );
        assert!(seconds <= 9.0 && found.steps.iter().all(|step| step.change.is_none()), "{seconds}");
    }
}

/// A list with so many rows, and a call to a table for each of them.
fn looping(rows: usize, table: &str) -> CallCounts {
    let each = format!("SELECT name FROM {table} WHERE id = ?");
    counts(&[("SELECT id, customer_id FROM orders ORDER BY id LIMIT ?", 1, rows as u64), (&each, rows, 1)])
}

#[test]
fn a_commit_that_only_renames_the_table_of_a_loop_or_seeds_its_rows_is_not_blamed_for_it() {
    let with_stages = |stages: [fn() -> CallCounts; 3]| {
        bisect(1, 600, |at, usual| Queue { calls: Some(stages[at / 11]), ..usual }).0.header.sentence
    };
    let renamed = with_stages([sound, one_for_each_row, || looping(20, "clients")]);
    assert!(renamed.starts_with("Found 1111111111 (Change 11): ") && !renamed.contains("earlier commits"), "{renamed}");
    let seeded = with_stages([sound, || looping(2, "customer"), one_for_each_row]);
    assert!(seeded.ends_with("it is no regression, so the cause may lie in earlier commits."), "{seeded}");
}

#[test]
fn a_commit_whose_operation_fails_is_not_taken_for_a_good_one() {
    let failing = || {
        let mut counts = sound();
        counts.operations[0].requests.clear();
        counts
    };
    let (found, _) =
        bisect(1, 600, |at, usual| calling_from(16, if at == 16 { failing } else { one_for_each_row }, at, usual));
    assert_eq!((found.outcome, found.suspects.len()), (BisectionVerdict::Range, 2));
    assert!(
        found.header.sentence.contains("1616161616 could not be built or measured. In the calls"),
        "{}",
        found.header.sentence
    );
}

#[test]
fn added_work_leads_to_the_commit_only_if_timing_confirms_it() {
    for (first_call, timed_steps) in [(21, 2..3), (5, 5..9)] {
        let (found, _) =
            bisect(1, 600, |at, usual| calling_from(first_call, one_more_query, at, planted(21, 99)(at, usual)));
        assert_eq!(found.culprit.expect(&found.header.sentence).commit.subject, "Change 21");
        assert!(timed_steps.contains(&found.steps.iter().filter(|step| step.change.is_some()).count()));
        assert_eq!(found.header.sentence.contains("list now sends"), first_call == 21, "{}", found.header.sentence);
    }
}
