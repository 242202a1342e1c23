//! What each kind of result comes to, which decides its exit code.

use super::judge_pairs;
use crate::analysis::tests::short_ladder;
use crate::analysis::tests::synthetic::scheduled;
use crate::analysis::{Criteria, Outcome, Verdict, analyse};
use crate::commands::shared::capacity::requirement;
use crate::compare;
use crate::record::{Config, Run, Status};

/// Ten repeats of a server that takes its one client.
fn sound() -> Run {
    scheduled(Config { repeat: 10, ..short_ladder(&[1.0]) }, |slot| slot.steady(200.0, 1.0))
}

fn with_finding(mut run: Run) -> Run {
    let finding = run.trials[0].finding("counter", "a write was lost");
    run.trials[0].checks.findings.push(finding);
    run
}

#[test]
fn a_run_comes_to_the_gravest_thing_that_happened() {
    for (run, expected) in [
        (with_finding(Run { status: Status::Failed, ..sound() }), Outcome::Finding),
        (Run { status: Status::Interrupted, ..sound() }, Outcome::CouldNotMeasure),
        (Run { cleanup_complete: false, ..sound() }, Outcome::CouldNotMeasure),
        (sound(), Outcome::Passed),
    ] {
        let mut report = analyse(run);
        assert_eq!(report.result, expected);
        report.require(&[requirement("2").unwrap()]);
        assert_eq!(report.result, if expected == Outcome::Passed { Outcome::FellShort } else { expected });
    }
}

#[test]
fn a_requirement_that_is_reached_passes_and_takes_the_place_of_an_earlier_one() {
    let mut report = analyse(sound());
    for (clients, expected) in [("2", Outcome::FellShort), ("1", Outcome::Passed)] {
        report.require(&[requirement(clients).unwrap()]);
        assert_eq!(report.result, expected);
    }
}

#[test]
fn a_finding_is_a_regression_between_saved_runs_and_a_finding_in_pairs() {
    let saved = compare(&analyse(sound()), &analyse(with_finding(sound()))).unwrap();
    assert_eq!((saved.verdict, saved.result), (Verdict::Regression, Outcome::FellShort));
    let paired = |base, candidate| judge_pairs(analyse(base), analyse(candidate), Criteria::default()).result;
    assert_eq!(paired(sound(), with_finding(sound())), Outcome::Finding);
    assert_eq!(paired(with_finding(sound()), sound()), Outcome::Finding);
    assert_eq!(paired(Run { cleanup_complete: false, ..sound() }, sound()), Outcome::CouldNotMeasure);
    assert_eq!(paired(sound(), Run { status: Status::Interrupted, ..sound() }), Outcome::CouldNotMeasure);
}

#[test]
fn an_unfinished_saved_run_only_leaves_a_comparison_inconclusive() {
    let interrupted = analyse(Run { status: Status::Interrupted, ..sound() });
    assert_eq!(compare(&analyse(sound()), &interrupted).unwrap().result, Outcome::Inconclusive);
}
