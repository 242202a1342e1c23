//! A comparison with a budget, from flags to sentence, on queues whose difference is known.

use super::judge_pairs;
use crate::Warmup;
use crate::analysis::compare::paired::point::paired_points;
use crate::analysis::{Criteria, analyse};
use crate::experiment::strategy::Sampled;
use crate::experiment::tests::budgeted;
use crate::experiment::tests::simulated::{Queue, Simulated, simulate};
use crate::record::{Run, trials_between};
use crate::report::*;
use std::time::Duration;

fn criteria(min_change: f64) -> Criteria {
    Criteria { metric: None, min_change: Some(min_change) }
}

fn sample(config: &Config, seed: u64, min_change: f64, queues: [Queue; 2]) -> Simulated {
    simulate(&Config { seed, ..config.clone() }, &Sampled { criteria: criteria(min_change) }, &queues)
}

fn verdict(runs: &[Run], min_change: f64) -> Verdict {
    let points = paired_points(&runs[0].config, 2, &trials_between(runs, [0, 1]));
    points[0].judge(criteria(min_change), points.len()).judgement.verdict
}

fn comparison(Simulated { mut runs, .. }: Simulated, min_change: f64) -> Comparison {
    judge_pairs(analyse(runs.remove(0)), analyse(runs.remove(0)), criteria(min_change))
}

#[test]
fn false_alarms_are_at_most_one_in_a_hundred_through_drift_and_outliers() {
    // The bar is far under the noise, so that it stops no alarm and every look is taken.
    const BAR: f64 = 0.001;
    let alarms = |pairing| {
        let config = budgeted(60, pairing, |flags| {
            (flags.levels, flags.warmup, flags.duration) = (
                Some(vec![8]),
                Some(Warmup { auto: false, length: Some(Duration::ZERO) }),
                Some(Duration::from_millis(500)),
            );
        });
        let verdicts =
            (0..1_000).map(|seed| verdict(&sample(&config, seed, BAR, [Queue::unsteady(1e4, 0.02); 2]).runs, BAR));
        verdicts.filter(|verdict| matches!(verdict, Verdict::Regression | Verdict::Improvement)).count()
    };
    let alarms: usize = std::thread::scope(|scope| {
        [Pairing::Trials, Pairing::Slices]
            .map(|pairing| scope.spawn(move || alarms(pairing)))
            .map(|half| half.join().unwrap())
            .iter()
            .sum()
    });
    println!("{alarms} false alarms in 2,000 runs");
    assert!(alarms <= 20, "{alarms}");
}

#[test]
fn a_loss_of_just_the_size_that_counts_is_seldom_cleared() {
    let config = budgeted(60, Pairing::Slices, |_| ());
    let queues = [1e4, 9.8e3].map(|capacity| Queue::unsteady(capacity, 0.007));
    let cleared =
        (0..200).filter(|&seed| verdict(&sample(&config, seed, 0.02, queues).runs, 0.02) == Verdict::NoChange).count();
    assert!(cleared <= 10, "{cleared}");
}

#[test]
fn slices_see_three_percent_in_a_minute_where_trials_cannot() {
    let caught = |pairing| {
        let (config, queues) =
            (budgeted(60, pairing, |_| ()), [1e4, 9.7e3].map(|capacity| Queue::unsteady(capacity, 0.007)));
        let verdicts: Vec<_> = (0..40).map(|seed| verdict(&sample(&config, seed, 0.02, queues).runs, 0.02)).collect();
        assert!(!verdicts.contains(&Verdict::NoChange));
        verdicts.iter().filter(|&&verdict| verdict == Verdict::Regression).count()
    };
    assert!(caught(Pairing::Slices) >= 36 && caught(Pairing::Trials) < 20);
}

#[test]
fn a_large_loss_is_decided_at_the_first_look_and_the_rest_is_returned() {
    let queues = [1e4, 8e3].map(|capacity| Queue::unsteady(capacity, 0.003));
    let simulated = sample(&budgeted(60, Pairing::Slices, |_| ()), 1, 0.02, queues);
    assert!(simulated.seconds < 12.0, "{}", simulated.seconds);
    let paired = comparison(simulated, 0.02).paired.unwrap();
    assert_eq!((paired.pairs, paired.long_life_ms, paired.pairing), (6, None, Pairing::Slices));
    assert_eq!((paired.units.reserved, paired.units.used), (60.0, 8.0));
}

#[test]
fn it_keeps_to_its_budget_and_says_what_it_ruled_out() {
    let simulated = sample(&budgeted(30, Pairing::Slices, |_| ()), 1, 0.01, [Queue::unsteady(1e4, 0.03); 2]);
    assert!((28.0..=30.0).contains(&simulated.seconds), "{}", simulated.seconds);
    let Comparison { verdict, header: Header { sentence, .. }, paired, changes, .. } = comparison(simulated, 0.01);
    let most = 1.0 - changes[0].interval.unwrap()[0];
    assert_eq!((verdict, paired.unwrap().ruled_out), (Verdict::Inconclusive, Some(most)));
    let said = format!("A loss of more than {} in throughput is ruled out. About ", crate::humanize::percent(most));
    assert!(sentence.contains(&said) && sentence.contains("with a --budget of"), "{sentence}");
}

#[test]
fn the_time_goes_to_the_undecided_point() {
    // One client waits a millisecond for each reply on both sides, and sixteen are held back by the noisy stage.
    let config = budgeted(120, Pairing::Slices, |flags| flags.levels = Some(vec![1, 16]));
    let runs =
        sample(&config, 1, 0.01, [Queue { latency_ms: 1.0, uses_cpu: false, ..Queue::unsteady(1e4, 0.03) }; 2]).runs;
    let pairs = |clients: f64| {
        runs[1].trials.iter().filter(|trial| trial.value.get() == clients && trial.purpose == Purpose::Measure).count()
    };
    assert!(pairs(1.0) == 18 && pairs(16.0) > 30, "{} and {}", pairs(1.0), pairs(16.0));
}

#[test]
fn the_load_comes_near_saturation_and_the_warmup_outlasts_a_cold_start() {
    let chosen = |queue: Queue, ceiling: f64| {
        let config = Config { values: vec![Level(1.0), Level(ceiling)], ..budgeted(120, Pairing::Slices, |_| ()) };
        let trial = sample(&config, 1, 0.05, [Queue { counts_only: true, ..queue }; 2]).runs.remove(1).trials.remove(0);
        (trial.value.get(), trial.times.warmup_ms.unwrap())
    };
    assert_eq!(chosen(Queue::new(1_000.0, 1.0), 128.0), (3.0, 100.0));
    assert_eq!(chosen(Queue::new(1_000.0, 6.0), 128.0), (8.0, 100.0));
    assert_eq!(chosen(Queue::new(3_000.0, 10.0), 128.0), (32.0, 100.0));
    assert_eq!(chosen(Queue::new(3_000.0, 10.0), 20.0), (20.0, 100.0));
    assert_eq!(chosen(Queue { cold_seconds: 0.8, ..Queue::new(1_000.0, 1.0) }, 128.0), (3.0, 1_200.0));
}

#[test]
fn pairs_see_a_tenth_through_a_drift_of_the_same_size() {
    let verdict = |seed, candidate: f64| {
        let config = budgeted(120, Pairing::Trials, |flags| {
            (flags.levels, flags.seed) = (Some(vec![16]), Some(seed));
        });
        let queue = |capacity| Queue { noise: 0.02, drift: 0.03, ..Queue::new(capacity, 1.0) };
        let mut runs =
            simulate(&config, &Sampled { criteria: Criteria::default() }, &[queue(1_000.0), queue(candidate)]).runs;
        judge_pairs(analyse(runs.remove(0)), analyse(runs.remove(0)), Criteria::default()).verdict
    };
    for seed in 0..5 {
        assert_eq!([900.0, 1_000.0].map(|capacity| verdict(seed, capacity)), [Verdict::Regression, Verdict::NoChange]);
    }
}
