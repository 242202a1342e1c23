//! Races between simulated settings whose best is known.

use super::analysis::tuning;
use super::answer::{Choice, Place, Tuning};
use super::config::RaceTerms;
use super::strategy::Racing;
use crate::analysis::{Criteria, Metric, Outcome};
use crate::experiment::strategy::WithCounting;
use crate::experiment::tests::counting::making;
use crate::experiment::tests::simulated::{Queue, simulate};
use crate::experiment::tests::{configured, file_server};
use crate::record::{Config, Race};

fn race(seed: u64, metric: Option<Metric>, queues: &[Queue]) -> Tuning {
    let tries = [("n".to_owned(), (0..queues.len()).map(|number| number.to_string()).collect())].into();
    let race = Race { tries, budget_ms: 200e3, ..Race::default() };
    let terms = RaceTerms { race, clients: None, rate: None, needs_a_rate: metric.is_some() };
    let config = Config { seed, ..configured(file_server(), |_| (), &|settings| settings.race(&terms)) };
    let criteria = Criteria { metric, min_change: Some(0.05) };
    let simulated = simulate(&config, &Racing { criteria }, queues);
    assert!(simulated.seconds <= 200.0, "{}", simulated.seconds);
    tuning(&simulated.runs, criteria)
}

fn order(tuning: &Tuning) -> Vec<(&str, Place)> {
    tuning.answer.ranking.iter().map(|ranked| (ranked.vars["n"].as_str(), ranked.place)).collect()
}

pub(crate) fn sample() -> Tuning {
    let wrong = Queue { breaks_above: 0.0, ..Queue::new(9_000.0, 1.0) };
    let unbuilt = Queue { build_seconds: -1.0, ..wrong };
    race(1, None, &[Queue::new(100.0, 1.0), Queue::new(1_000.0, 1.0), wrong, unbuilt, Queue::new(2_000.0, 1.0)])
}

#[test]
fn a_setting_that_breaks_an_invariant_or_does_not_start_never_wins() {
    let tuning = sample();
    let expected = [
        ("4", Place::Best),
        ("1", Place::Worse),
        ("0", Place::MissedObjectives),
        ("2", Place::Failed),
        ("3", Place::Failed),
    ];
    assert_eq!((order(&tuning), tuning.answer.verdict), (expected.into(), Choice::Confirmed));
    assert!(tuning.answer.ranking[3].reason.as_ref().unwrap().contains("counter invariant"));
    assert!(
        tuning.header.sentence.starts_with("Use n=4. It had the best throughput at 32 clients"),
        "{}",
        tuning.header.sentence
    );
}

#[test]
fn the_best_is_found_on_a_noisy_machine_and_clear_losers_drop_out_early() {
    let queues = [1_000.0, 2_500.0, 4_000.0, 5_000.0, 4_000.0, 2_000.0].map(|capacity| Queue::unsteady(capacity, 0.01));
    let races: Vec<Tuning> = (0..40).map(|seed| race(seed, None, &queues)).collect();
    let is_right =
        |of: &&Tuning| of.answer.verdict == Choice::Confirmed && of.answer.recommended.as_ref().unwrap()["n"] == "3";
    assert!(races.iter().filter(is_right).count() >= 38);
    assert!(races.iter().all(|of| of.answer.ranking[5].trials <= 4));
}

#[test]
fn of_equal_settings_the_cheapest_is_recommended() {
    let tuning = race(1, None, &[Queue::new(2_040.0, 1.0), Queue { uses_cpu: false, ..Queue::new(2_000.0, 1.0) }]);
    assert_eq!(order(&tuning), [("0", Place::Best), ("1", Place::Tied)]);
    assert_eq!(tuning.answer.recommended.unwrap()["n"], "1");
}

#[test]
fn the_load_comes_down_until_some_setting_meets_the_objectives() {
    let slow = race(1, None, &[Queue::new(60.0, 10.0), Queue::new(150.0, 10.0)]);
    assert_eq!((slow.answer.load.unwrap().0, order(&slow)[0].0), (8.0, "1"));
    assert_eq!(race(1, None, &[Queue::new(4.0, 250.0); 2]).answer.verdict, Choice::NoneQualified);
}

#[test]
fn latency_is_ranked_at_a_rate_that_the_fastest_takes_with_ease() {
    let tuning =
        race(1, Some(Metric::P50), &[Queue::new(1_000.0, 4.0), Queue::new(1_000.0, 2.0), Queue::new(300.0, 1.0)]);
    assert_eq!(order(&tuning), [("1", Place::Best), ("0", Place::Worse), ("2", Place::MissedObjectives)]);
    assert!((570.0..630.0).contains(&tuning.answer.load.unwrap().0));
}

#[test]
fn a_broken_invariant_decides_the_result_only_if_no_setting_qualifies() {
    let wrong = Queue { breaks_above: 0.0, ..Queue::new(1_000.0, 1.0) };
    let races = [sample(), race(1, None, &[Queue::new(4.0, 250.0); 2]), race(1, None, &[wrong; 2])];
    let seen = races.map(|tuning| (tuning.header.gates_passed, tuning.header.result));
    assert_eq!(seen, [(false, Outcome::Passed), (true, Outcome::FellShort), (false, Outcome::Finding)]);
}

#[test]
fn the_smallest_change_decides_between_tied_and_worse() {
    let second =
        |capacity| race(1, None, &[Queue::new(2_000.0, 1.0), Queue::new(capacity, 1.0)]).answer.ranking[1].place;
    assert_eq!([1_940.0, 1_800.0].map(second), [Place::Tied, Place::Worse]);
}

#[test]
fn a_setting_over_a_budget_of_calls_is_not_raced_however_fast_it_is() {
    let tries = [("n".to_owned(), vec!["0".into(), "1".into()])].into();
    let race = Race { tries, budget_ms: 200e3, ..Race::default() };
    let terms = RaceTerms { race, clients: None, rate: None, needs_a_rate: false };
    let mut config = configured(file_server(), |_| (), &|settings| settings.race(&terms));
    config.operations["get"].objective.calls = Some(3);
    let criteria = Criteria::default();
    let strategy = WithCounting { inner: Racing { criteria }, most_rate: None, counts_first: true };
    let within = Queue { calls: Some(making::<3>), ..Queue::new(1_000.0, 1.0) };
    let over = Queue { calls: Some(making::<4>), ..Queue::new(2_000.0, 1.0) };
    let raced = tuning(&simulate(&config, &strategy, &[within, over]).runs, criteria);
    assert_eq!(order(&raced), [("0", Place::Best), ("1", Place::MissedObjectives)]);
    assert_eq!((raced.header.result, raced.answer.ranking[1].trials), (Outcome::Passed, 0));
    let simulated = simulate(&config, &strategy, &[over, over]);
    simulated.ending.unwrap();
    let header = tuning(&simulated.runs, criteria).header;
    assert_eq!((header.result, header.sentence.matches("Over budget").count()), (Outcome::FellShort, 1));
}
