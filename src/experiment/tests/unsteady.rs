//! The search on servers that pass and fail by turns, make errors, or take long to log in to.

use super::quirks::Quirks;
use super::searching::{ANY_LOAD, search, terms};
use super::simulated::{Queue, simulate};
use crate::analysis::{Evidence, Requirement, analyse};
use crate::commands::compare::compare_by;
use crate::report::*;
use statrs::distribution::{ContinuousCDF as _, StudentsT};

fn run(queue: Queue, seed: u64) -> crate::record::Run {
    simulate(&Config { seed, ..terms(|_| {}) }, &ANY_LOAD, &[queue]).runs.remove(0)
}

fn lower_end(queue: Queue, seed: u64) -> Option<f64> {
    let run = run(queue, seed);
    Evidence::of(&run, "get", &run.trials).unwrap().bracket(Status::Complete).lower.map(Level::get)
}

fn erring(error_rate: f64, errors_above: f64) -> Queue {
    Queue { quirks: Quirks { error_rate, errors_above, ..Quirks::default() }, ..Queue::new(400.0, 10.0) }
}

#[test]
fn the_lower_end_of_an_erratic_server_is_a_load_that_it_mostly_passes() {
    const SEARCHES: u64 = 200;
    for (starts_differ, most_unreliable) in [(0.1, 20), (0.25, 35), (0.5, 50)] {
        let queue = Queue { starts_differ, ..Queue::new(1_000.0, 1.0) };
        // The chance that a start of the server has at least this capacity.
        let passes = |load: f64| StudentsT::new(0.0, starts_differ, 3.0).unwrap().sf((load / 1_000.0).ln());
        let mut chances: Vec<f64> = (0..SEARCHES).filter_map(|seed| lower_end(queue, seed)).map(passes).collect();
        chances.sort_by(f64::total_cmp);
        let (answered, median) = (chances.len(), chances[chances.len() / 2]);
        let unreliable = chances.iter().filter(|&&chance| chance < 0.5).count();
        println!(
            "{starts_differ}: {answered} answers; the median one passes {median:.2} of its trials, \
             and {unreliable} pass under half"
        );
        assert!(answered >= 180 && unreliable <= most_unreliable, "{starts_differ}: {answered} and {unreliable}");
    }
}

#[test]
fn no_load_is_taken_at_which_half_of_the_trials_failed() {
    let mut outvoted = 0;
    for seed in 0..20 {
        let series = analyse(run(Queue { starts_differ: 0.3, ..Queue::new(1_000.0, 1.0) }, seed)).series.remove(0);
        let Some(point) = series.point(series.bracket.lower) else { continue };
        assert!(3 * point.outvoted as usize <= point.trials.len(), "{seed}: {}", series.sentence);
        outvoted += point.outvoted;
    }
    assert!(outvoted > 0);
}

#[test]
fn a_rare_error_at_every_load_hides_no_limit() {
    for error_rate in [0.0002, 0.002, 0.01] {
        let is_near = |seed: &u64| lower_end(erring(error_rate, 0.0), *seed).is_some_and(|lower| lower >= 360.0);
        let near = (0..30).filter(is_near).count();
        assert!(near >= 29, "{error_rate}: {near}");
    }
}

#[test]
fn the_answer_gives_the_rate_of_those_errors_and_meets_no_requirement() {
    let mut report = search(erring(0.005, 0.0), |_| {});
    report.require(&[Requirement { workload: None, value: 100.0 }]);
    let (series, required) = (&report.series[0], &report.requirements[0]);
    let point = series.point(series.bracket.lower).unwrap();
    let one_in = (point.samples as f64 / point.errors as f64).round();
    assert!(point.passed() && (140.0..300.0).contains(&one_in), "{}", series.sentence);
    for words in [&format!("with 1 operation in {one_in} failing."), "(get: status 500), and it made errors at"] {
        assert!(series.sentence.contains(words), "{}", series.sentence);
    }
    assert!(!required.met && required.sentence.contains("operations failed there"), "{}", required.sentence);
    assert_eq!(analyse(report.to_run()).series, report.series);
}

#[test]
fn a_search_with_new_errors_is_no_unchanged_one() {
    let [clean, with_errors] = [0.0, 0.005].map(|error_rate| search(erring(error_rate, 0.0), |_| {}));
    let verdict = |base, candidate| compare_by(base, candidate, Some(0.1)).unwrap().verdict;
    assert_eq!([verdict(&clean, &with_errors), verdict(&clean, &clean)], [Verdict::Inconclusive, Verdict::NoChange]);
}

#[test]
fn errors_that_a_lighter_load_avoids_set_the_limit() {
    let ends: Vec<Option<f64>> = (0..30).map(|seed| lower_end(erring(0.01, 250.0), seed)).collect();
    let right = ends.iter().flatten().filter(|lower| (190.0..=251.0).contains(*lower)).count();
    assert!(right >= 29, "{ends:?}");
}

#[test]
fn common_errors_pass_at_no_load() {
    assert!((0..5).all(|seed| lower_end(erring(0.1, 0.0), seed).is_none()));
}

#[test]
fn slow_logins_leave_room_for_a_lower_end_and_are_named() {
    let queue = Queue { quirks: Quirks { login_ms: 200.0, ..Quirks::default() }, ..Queue::new(400.0, 10.0) };
    let report = search(queue, |_| {});
    let series = &report.series[0];
    assert!(series.bracket.lower >= Some(Level(380.0)) && report.elapsed_ms <= 120_000.0, "{}", series.sentence);
    let logins: usize = series.trials().map(|trial| trial.workers.len()).sum();
    assert!(logins < 24 * series.trials().count(), "{logins}");
    let seconds = crate::humanize::length((0.2 * logins as f64).round());
    assert!(series.sentence.contains(&format!("logging in ({seconds})")), "{}", series.sentence);
}

#[test]
fn slow_steps_that_run_once_are_not_expected_of_every_trial() {
    let queue = Queue { quirks: Quirks { once_ms: 50_000.0, ..Quirks::default() }, ..Queue::new(400.0, 10.0) };
    let report = search(queue, |_| {});
    let series = &report.series[0];
    assert!(series.bracket.lower >= Some(Level(360.0)) && report.elapsed_ms <= 120_000.0, "{}", series.sentence);
}

#[test]
fn a_slow_server_whose_short_trials_mislead_still_gets_a_lower_end() {
    // So many samples make a long trial take a sixth of the budget, and the server has half its speed in one.
    let config = Config { min_samples: 400, ..terms(|_| {}) };
    let queue = Queue { noise: 0.1, tires_after: 8.0, ..Queue::new(40.0, 10.0) };
    let lower_end = |seed| {
        let run = simulate(&Config { seed, ..config.clone() }, &ANY_LOAD, &[queue]).runs.remove(0);
        Evidence::of(&run, "get", &run.trials).unwrap().bracket(Status::Complete).lower.map(Level::get)
    };
    let ends: Vec<f64> = (0..20).filter_map(lower_end).collect();
    assert!(ends.len() >= 16 && ends.iter().all(|lower| (10.0..22.0).contains(lower)), "{ends:?}");
}
