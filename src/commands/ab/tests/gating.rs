//! What the gate says with no flag, on simulated servers with one planted flaw each.

use super::judge_pairs;
use crate::analysis::compare::paired::point::paired_points;
use crate::analysis::{Criteria, analyse};
use crate::experiment::strategy::Sampled;
use crate::experiment::tests::budgeted;
use crate::experiment::tests::flaws::Flaws;
use crate::experiment::tests::simulated::{Queue, simulate};
use crate::record::trials_between;
use crate::report::*;

fn sound() -> Queue {
    Queue { latency_ms: 1.0, ..Queue::unsteady(1_000.0, 0.007) }
}

fn flawed(change: impl FnOnce(&mut Flaws)) -> Queue {
    let mut queue = sound();
    change(&mut queue.flaws);
    queue
}

fn ask(metric: Option<Metric>, budget: u64, seed: u64, queues: [Queue; 2]) -> Comparison {
    let criteria = Criteria { metric, min_change: None };
    let config = Config { seed, ..budgeted(budget, Pairing::Slices, |_| ()) };
    let mut runs = simulate(&config, &Sampled { criteria }, &queues).runs;
    judge_pairs(analyse(runs.remove(0)), analyse(runs.remove(0)), criteria)
}

fn gate(seed: u64, candidate: Queue) -> Comparison {
    ask(None, 120, seed, [sound(), candidate])
}

/// Without the report, which takes most of the time.
fn verdict(seed: u64, candidate: Queue) -> Verdict {
    let (config, criteria) = (Config { seed, ..budgeted(120, Pairing::Slices, |_| ()) }, Criteria::default());
    let runs = simulate(&config, &Sampled { criteria }, &[sound(), candidate]).runs;
    paired_points(&config, 2, &trials_between(&runs, [0, 1]))[0].judge(criteria, 1).judgement.verdict
}

fn regressed(comparison: &Comparison, metric: Metric, life: Life) -> Option<&Change> {
    let is_it =
        |change: &&Change| (change.metric, change.life, change.verdict) == (metric, life, Some(Verdict::Regression));
    comparison.changes.iter().find(is_it).filter(|_| comparison.verdict == Verdict::Regression)
}

#[track_caller]
fn assert_named(candidate: Queue, metric: Metric, life: Life) {
    for seed in 0..5 {
        let comparison = gate(seed, candidate);
        let is_named = regressed(&comparison, metric, life).is_some() && comparison.sentence.contains(&metric.name());
        assert!(is_named, "{seed}: {}", comparison.sentence);
    }
}

#[test]
fn more_cpu_a_stall_and_more_memory_are_each_a_regression_by_name() {
    assert_named(Queue { capacity: 1_000.0 / 1.1, ..sound() }, Metric::Cpu, Life::Short);
    assert_named(flawed(|flaws| flaws.stalled = 0.02), Metric::P99, Life::Short);
    assert_named(flawed(|flaws| flaws.mebibytes *= 2.0), Metric::Memory, Life::Short);
}

#[test]
fn a_pause_and_a_leak_show_in_the_long_lives() {
    assert_named(flawed(|flaws| flaws.pauses_every = 4.0), Metric::P99, Life::Long);
    assert_named(flawed(|flaws| flaws.leaked_bytes = 20_480.0), Metric::MemoryGrowth, Life::Long);
    let large = |leaked_bytes| Queue {
        capacity: 100.0,
        ..flawed(|flaws| (flaws.mebibytes, flaws.leaked_bytes, flaws.noise) = (300.0, leaked_bytes, 0.0))
    };
    let slow = ask(None, 120, 1, [large(0.0), large(20_480.0)]);
    assert!(regressed(&slow, Metric::MemoryGrowth, Life::Long).is_some(), "{}", slow.sentence);
    let leak = gate(1, flawed(|flaws| flaws.leaked_bytes = 20_480.0));
    let growth = regressed(&leak, Metric::MemoryGrowth, Life::Long).unwrap();
    assert!((18_500.0..22_500.0).contains(&growth.difference.unwrap()) && growth.ratio.is_none(), "{growth:?}");
}

#[test]
fn identical_sides_are_cleared_only_after_a_long_life_whose_length_is_given() {
    let cleared = (0..30).filter(|&seed| verdict(seed, sound()) == Verdict::NoChange).count();
    assert!(cleared >= 28, "{cleared}");
    let Comparison { header: Header { sentence, .. }, paired, .. } = gate(1, sound());
    assert_eq!(paired.unwrap().long_life_ms, Some(18_000.0));
    assert!(sentence.contains("Both sides were also watched for 18 s at a steady "), "{sentence}");
    assert!(sentence.contains("5.0% in throughput, ") && sentence.contains("10% in peak memory"), "{sentence}");
    let hurried = ask(None, 14, 1, [Queue { starts_differ: 0.0, flaws: Flaws::default(), ..sound() }; 2]);
    assert!(hurried.sentence.contains("no time was left to watch both sides in a long life"), "{}", hurried.sentence);
    assert_eq!(hurried.verdict, Verdict::Inconclusive);
}

#[test]
fn a_slowdown_that_strikes_one_start_in_six_is_not_trimmed_away() {
    let candidate = flawed(|flaws| flaws.slow_starts = 1.0 / 6.0);
    let cleared = (0..60).filter(|&seed| verdict(seed, candidate) == Verdict::NoChange).count();
    assert!(cleared <= 4, "{cleared}");
}

#[test]
fn a_metric_narrows_what_decides() {
    let hungry = [sound(), flawed(|flaws| flaws.mebibytes *= 2.0)];
    assert_eq!(ask(Some(Metric::Throughput), 120, 1, hungry).verdict, Verdict::NoChange);
    assert_eq!(ask(Some(Metric::Memory), 120, 1, hungry).verdict, Verdict::Regression);
    let pausing = [sound(), flawed(|flaws| flaws.pauses_every = 4.0)];
    assert_eq!(ask(Some(Metric::Cpu), 120, 1, pausing).verdict, Verdict::NoChange);
    assert_eq!(ask(Some(Metric::Throughput), 120, 1, pausing).verdict, Verdict::Inconclusive);
}

#[test]
fn a_side_that_holds_more_only_because_it_did_more_is_no_regression() {
    let storing = |capacity| Queue { capacity, latency_ms: 0.1, ..flawed(|flaws| flaws.leaked_bytes = 200_000.0) };
    let faster = ask(None, 120, 1, [storing(1_000.0), storing(1_500.0)]);
    assert!(faster.changes.iter().any(|change| change.metric == Metric::Memory && change.ratio > Some(1.2)));
    assert_eq!(faster.verdict, Verdict::Improvement, "{}", faster.sentence);
}

#[test]
fn a_mended_pause_is_an_improvement() {
    let mended = ask(None, 120, 1, [flawed(|flaws| flaws.pauses_every = 4.0), sound()]);
    assert_eq!(mended.verdict, Verdict::Improvement, "{}", mended.sentence);
}

#[test]
fn a_jvm_is_judged_warm_or_not_at_all() {
    let jvm = |compiles_for: f64, cold_capacity: f64, capacity: f64| Queue {
        capacity,
        latency_ms: 0.1,
        ..flawed(|flaws| (flaws.compiles_for, flaws.cold_capacity) = (Some(compiles_for), cold_capacity))
    };
    let slower_once_warm = ask(None, 120, 1, [jvm(4.0, 2_000.0, 8_000.0), jvm(4.0, 2_000.0, 4_000.0)]);
    let ratio = regressed(&slower_once_warm, Metric::Throughput, Life::Short).expect(&slower_once_warm.sentence).ratio;
    assert!((0.47..0.53).contains(&ratio.unwrap()));
    for cold_capacity in [2_000.0, 500.0] {
        let never_warm = ask(None, 120, 1, [jvm(90.0, 2_000.0, 8_000.0), jvm(90.0, cold_capacity, 4_000.0)]);
        assert!(never_warm.sentence.contains("the JVM was not yet warm"), "{}", never_warm.sentence);
        assert_eq!(never_warm.verdict, Verdict::Inconclusive);
    }
}
