//! Where pairs that share their time mislead, and the operations of a mix.

use super::*;
use Verdict::{Improvement, Inconclusive, NoChange, Regression};

/// Twenty pairs of a server that fills a core. `candidate` and `base` change their side's trials.
fn compared(config: &Config, base: impl Fn(&mut Trial), candidate: impl Fn(&mut Trial)) -> Comparison {
    let side = |change: &dyn Fn(&mut Trial)| {
        let trial = |repeat| {
            let server = ServerUsage {
                cpu_seconds: Some(1.0),
                busiest_thread_cpu_seconds: Some(1.0),
                run_queue_seconds: Some(0.0),
                disk_write_bytes: Some(0),
                ..ServerUsage::default()
            };
            let (workload, value, pairing) = ("head".into(), Level(8.0), config.pairing);
            let mut trial = Trial {
                workload,
                value,
                repeat,
                pair: PlaceInPair { pairing, ..PlaceInPair::default() },
                times: TrialTimes { window_ms: 1e3, ..TrialTimes::default() },
                counts: TrialCounts { completed: 1_000, samples: 1_000, ..TrialCounts::default() },
                resources: TrialResources { server, ..TrialResources::default() },
                ..Trial::default()
            };
            change(&mut trial);
            trial
        };
        run(config.clone(), (1..=20).map(trial).collect())
    };
    compare_short_pairs(
        [side(&base), side(&candidate)],
        Criteria { metric: Some(Metric::Throughput), min_change: None },
    )
}

fn paired(pairing: Pairing) -> Config {
    Config { repeat: 20, pairing, ..short_ladder(&[8.0]) }
}

#[track_caller]
fn assert_doubted(comparison: Comparison, why: &str) {
    assert!(comparison.verdict == Inconclusive && comparison.sentence.contains(why), "{}", comparison.sentence);
}

#[test]
fn work_that_is_put_off_until_the_other_sides_slice_is_never_no_change_nor_a_gain() {
    let defers = |trial: &mut Trial| trial.resources.server.cpu_seconds = Some(1.1);
    let suffers = |trial: &mut Trial| (trial.counts.completed, trial.resources.server.cpu_seconds) = (900, Some(0.9));
    let slices = paired(Pairing::Slices);
    assert_doubted(compared(&slices, |_| (), defers), "CPU time for each operation changed by +10.0%");
    assert_doubted(compared(&slices, suffers, defers), "one side's work may fall in the other's time");
    assert_doubted(compared(&slices, defers, suffers), "CPU time for each operation changed by -9.1%");
    let noisy = compared(
        &slices,
        |_| (),
        |trial| {
            (trial.counts.completed, trial.resources.server.cpu_seconds) =
                (940 + u64::from(trial.repeat % 2) * 120, Some(1.3))
        },
    );
    assert_eq!((noisy.verdict, noisy.paired.unwrap().ruled_out), (Inconclusive, None));
    assert_eq!(compared(&slices, |_| (), |_| ()).verdict, NoChange);
    assert_eq!(compared(&slices, |_| (), suffers).verdict, Regression);
    assert_eq!(compared(&slices, suffers, |_| ()).verdict, Improvement);
    assert_eq!(compared(&paired(Pairing::Trials), |_| (), defers).verdict, NoChange);
}

#[test]
fn slices_that_wait_for_a_straggler_do_not_give_the_size_of_its_loss() {
    let serving = |completed: u64, latencies: &'static [f64]| {
        move |trial: &mut Trial| {
            let latency = Histogram::of_weighted_ms(latencies, completed / latencies.len() as u64);
            trial.operations = [("head".to_owned(), OperationRecord { latency, ..Default::default() })].into();
            (trial.counts.completed, trial.resources.server.cpu_seconds) = (completed, Some(completed as f64 / 1e3));
        }
    };
    let (slices, usual) = (paired(Pairing::Slices), serving(1_000, &[8.0]));
    assert_doubted(compared(&slices, usual, serving(100, &[8.0, 8.0, 8.0, 100.0])), "held the other clients back");
    assert_eq!(compared(&slices, usual, serving(100, &[80.0])).verdict, Regression);
}

#[test]
fn more_bytes_for_a_shared_disk_are_never_no_change() {
    let writes = |mib: u64| move |trial: &mut Trial| trial.resources.server.disk_write_bytes = Some(mib << 20);
    assert_doubted(compared(&paired(Pairing::Slices), writes(10), writes(20)), "both share the disk");
    assert_eq!(compared(&paired(Pairing::Slices), writes(20), writes(20)).verdict, NoChange);
}

#[test]
fn a_shared_core_is_not_trusted_with_threads_disks_or_waits() {
    let together = paired(Pairing::Together);
    let threads = |trial: &mut Trial| {
        (trial.counts.completed, trial.resources.server.busiest_thread_cpu_seconds) = (1_300, Some(0.5))
    };
    assert_doubted(compared(&together, |_| (), threads), "several threads on the shared core");
    let disk = |trial: &mut Trial| trial.resources.server.disk_wait_share = Some(0.3);
    assert_doubted(compared(&together, disk, disk), "both sides waited for the disk");
    let queued = |seconds| move |trial: &mut Trial| trial.resources.server.run_queue_seconds = Some(seconds);
    assert_doubted(compared(&together, queued(0.5), queued(0.4)), "the candidate waited for 10% more of the time");
    assert_eq!(compared(&together, queued(0.5), queued(0.5)).verdict, NoChange);
}

/// Nine calls of `head` at 1 ms to one of `rare`, whose latency goes by the pair's number.
fn mixed(rare_ms: impl Fn(u32) -> f64) -> Comparison {
    let mut config = paired(Pairing::Slices);
    config.workloads["head"] = [("head".to_owned(), 9), ("rare".to_owned(), 1)].into();
    config.operations.insert("rare".into(), OperationConfig::default());
    let serve = |trial: &mut Trial, rare_ms: f64| {
        let record = |ms: f64, samples| OperationRecord {
            samples,
            latency: Histogram::of_weighted_ms(&[ms], samples),
            ..Default::default()
        };
        trial.operations = [("head".to_owned(), record(1.0, 900)), ("rare".to_owned(), record(rare_ms, 100))].into();
        trial.counts.completed = (1e3 / (0.9 + 0.1 * rare_ms)) as u64;
    };
    compared(&config, |trial| serve(trial, 1.0), |trial| serve(trial, rare_ms(trial.repeat)))
}

#[test]
fn a_slower_handler_that_is_one_call_in_ten_is_a_regression_by_name() {
    let comparison = mixed(|_| 1.13);
    assert!(
        comparison.sentence.starts_with("Regression: p50 of rare in head at 8 clients changed by +13."),
        "{}",
        comparison.sentence
    );
    assert_eq!(comparison.changes[0].verdict, Some(NoChange));
    let verdicts: Vec<_> =
        comparison.operations.iter().map(|of| (of.operation.as_deref().unwrap(), of.verdict.unwrap())).collect();
    assert_eq!(verdicts, [("head", NoChange), ("rare", Regression)]);
}

#[test]
fn a_noisy_handler_blocks_no_verdict_and_is_not_said_to_be_cleared() {
    let Comparison { verdict, header: Header { sentence, .. }, .. } =
        mixed(|pair| if pair % 2 == 0 { 1.2 } else { 1.0 / 1.2 });
    assert!(verdict == NoChange && sentence.contains("For rare in head by itself, only a loss of over "), "{sentence}");
}
