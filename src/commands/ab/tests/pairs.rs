use super::*;
use crate::analysis::stats::interval::random_for;
use Verdict::{Improvement, Inconclusive, NoChange, Regression};
use rand_distr::{Distribution as _, StandardNormal, StudentT};

/// A trial with counts alone, which is quick to make and to analyse.
fn doing(slot: Slot<'_>, completed: f64) -> Trial {
    let completed = completed as u64;
    let operations =
        [("head".to_owned(), OperationRecord { samples: completed, completed, ..Default::default() })].into();
    let mut trial = Trial { operations, workers: vec![Worker::default(); 16], ..slot.blank() };
    (trial.counts.samples, trial.counts.completed) = (completed, completed);
    trial
}

fn judged(base: Run, candidate: Run) -> Comparison {
    compare_short_pairs([base, candidate], Criteria::default())
}

fn pairs_of(pairs: u32, levels: &[f64]) -> Config {
    Config { repeat: pairs, ..short_ladder(levels) }
}

/// A machine that wanders by some 15% and disturbs single trials by `noise`, with heavy tails.
fn on_a_noisy_machine(seed: u64, config: &Config, noise: f64, speed: f64) -> Comparison {
    let mut random = random_for(seed, "machine", Level(0.0), "");
    let (mut mood, disturbance) = (0.0, StudentT::new(3.0).unwrap());
    let mut sides = [Vec::new(), Vec::new()];
    for value in &config.values {
        for repeat in 1..=config.repeat {
            for side in if repeat % 2 == 0 { [0, 1] } else { [1, 0] } {
                let step: f64 = StandardNormal.sample(&mut random);
                mood = 0.98 * mood + 0.03 * step;
                let completed =
                    15_000.0 * [1.0, speed][side] * f64::exp(mood + noise * disturbance.sample(&mut random));
                sides[side].push(doing(Slot { config, workload: "head", value: value.0, repeat }, completed));
            }
        }
    }
    let [base, candidate] = sides.map(|trials| run(config.clone(), trials));
    judged(base, candidate)
}

fn tally(runs: u64, config: &Config, noise: f64, speed: f64) -> [usize; 4] {
    let verdicts: Vec<Verdict> = (0..runs).map(|seed| on_a_noisy_machine(seed, config, noise, speed).verdict).collect();
    [Regression, Improvement, NoChange, Inconclusive]
        .map(|verdict| verdicts.iter().filter(|&&other| other == verdict).count())
}

#[test]
fn a_drifting_machine_raises_no_alarm_and_hides_no_slowdown() {
    let config = pairs_of(60, &[16.0]);
    let [worse, better, same, _] = tally(100, &config, 0.04, 1.0);
    assert!(worse + better <= 5 && same >= 80, "{worse} {better} {same}");
    let [caught, _, cleared, _] = tally(50, &config, 0.04, 0.85);
    assert!(caught >= 45 && cleared == 0, "{caught} {cleared}");
}

#[test]
fn false_alarms_stay_rare_with_few_pairs_and_many_points() {
    let [worse, better, ..] = tally(200, &pairs_of(10, &[1.0, 2.0, 4.0, 8.0]), 0.1, 1.0);
    assert!(worse + better <= 10, "{worse} {better}");
}

#[test]
fn the_pairs_asked_for_mostly_settle_it() {
    let needs =
        (0..20).filter_map(|seed| on_a_noisy_machine(seed, &pairs_of(10, &[16.0]), 0.05, 1.0).paired?.pairs_needed);
    let settles = |(seed, pairs)| {
        on_a_noisy_machine(100 + seed as u64, &pairs_of(pairs, &[16.0]), 0.05, 1.0).verdict != Inconclusive
    };
    let settled: Vec<bool> = needs.enumerate().map(settles).collect();
    assert!(
        settled.len() >= 15 && 2 * settled.iter().filter(|&&settled| settled).count() > settled.len(),
        "{settled:?}"
    );
}

/// Ten pairs against a base that always does 1,000.
fn against_steady(candidate: impl FnMut(Slot<'_>) -> Trial) -> Comparison {
    judged(scheduled(pairs_of(10, &[16.0]), |slot| doing(slot, 1_000.0)), scheduled(pairs_of(10, &[16.0]), candidate))
}

#[track_caller]
fn assert_ruled(comparison: &Comparison, verdict: Verdict, part: &str) {
    assert_says(&comparison.sentence, part);
    assert_eq!(comparison.verdict, verdict);
}

#[test]
fn a_change_counts_only_when_it_is_sure_and_large() {
    let around = |completed: f64, spread: f64| {
        against_steady(|slot| doing(slot, completed + spread * (f64::from(slot.repeat) - 5.5)))
    };
    assert_ruled(
        &around(850.0, 0.0),
        Regression,
        "throughput of head at 16 clients changed by -15.0% (-15.0% to -15.0%, 10 pairs)",
    );
    assert_ruled(&around(1_100.0, 2.0), Improvement, "+10.0%");
    assert_ruled(&around(980.0, 2.0), NoChange, "That rules out a loss of 5.0% in throughput");
    assert_ruled(&around(960.0, 10.0), Inconclusive, "pairs (--repeat)");
    assert_ruled(&around(900.0, 80.0), Inconclusive, "pairs (--repeat)");
    let cpu = around(500.0, 0.0).changes.into_iter().find(|change| change.metric == Metric::Cpu).unwrap();
    assert!((cpu.ratio.unwrap() - 2.0).abs() < 1e-9 && cpu.verdict == Some(Regression));
    let three =
        |completed: [f64; 3]| scheduled(pairs_of(3, &[16.0]), |slot| doing(slot, completed[slot.repeat as usize - 1]));
    assert_ruled(&judged(three([1e3; 3]), three([250.0, 300.0, 380.0])), Regression, "changed by -69.");
    assert_ruled(&judged(three([1e3; 3]), three([600.0, 700.0, 800.0])), Inconclusive, "(--repeat)");
    let two = || scheduled(pairs_of(2, &[16.0]), |slot| doing(slot, 1_000.0));
    assert_ruled(&judged(two(), two()), Inconclusive, "only 2 pairs");
}

#[test]
fn a_loss_in_some_long_lives_is_not_averaged_away() {
    let with_lives = |p99s: &[f64]| {
        let mut run = scheduled(pairs_of(10, &[16.0]), |slot| doing(slot, 1_000.0));
        for (repeat, &ms) in (1..).zip(p99s) {
            let mut trial = doing(Slot { config: &run.config, workload: "head", value: 16.0, repeat }, 1_000.0);
            let [most, few] = [(5.0, 98), (ms, 2)].map(|(ms, weight)| Histogram::of_weighted_ms(&[ms], weight));
            trial.operations[0].latency = Histogram::merged([&most, &few]);
            run.trials.push(Trial { purpose: Purpose::LongLife, ..trial });
        }
        analyse(run)
    };
    let verdict =
        |p99s: &[f64]| judge_pairs(with_lives(&vec![10.0; p99s.len()]), with_lives(p99s), Criteria::default()).verdict;
    let lives: [&[f64]; 6] = [&[], &[10.0], &[300.0], &[50.0, 10.0], &[50.0, 10.0, 10.0], &[300.0, 250.0]];
    assert_eq!(lives.map(verdict), [Inconclusive, NoChange, Inconclusive, Inconclusive, NoChange, Regression]);
}

#[test]
fn a_candidate_that_fails_is_never_a_fast_success() {
    assert_ruled(
        &against_steady(|slot| doing(slot, 3_000.0).failing(100, "status 500")),
        Regression,
        "1,000 errors in 30,000 attempts, more than the base in 10 of 10 pairs, and the base none in 10,000 (head: status 500)",
    );
    assert_ruled(&against_steady(|slot| doing(slot, 0.0)), Regression, "changed by -100%");
    assert_ruled(&against_steady(|slot| failed_at(slot, Stage::Verify)), Inconclusive, "unproven");
    let wrong = against_steady(|slot| {
        let mut trial = doing(slot, 2_000.0);
        trial.checks.findings = vec![slot.blank().finding("counter", "lost")];
        trial
    });
    assert_ruled(&wrong, Regression, "breaks the counter invariant");
    let erring = |errors| scheduled(pairs_of(10, &[16.0]), |slot| doing(slot, 3_000.0).failing(errors, "status 500"));
    assert_ruled(&judged(erring(10), erring(100)), Regression, "more than the base in 10 of 10 pairs");
    assert_ruled(&judged(erring(10), erring(10)), NoChange, "changed by 0.0%");
    let fixed = scheduled(pairs_of(10, &[16.0]), |slot| doing(slot, 1_000.0));
    assert_ruled(&judged(erring(900), fixed), Inconclusive, "a side failed");
}

#[test]
fn errors_count_against_the_candidate_only_beyond_chance() {
    let erring = |errors: &[u64]| {
        against_steady(|slot| match errors.get(slot.repeat as usize - 1) {
            Some(&count) => doing(slot, 1_000.0).failing(count, "status 503"),
            None => doing(slot, 1_000.0),
        })
    };
    assert_ruled(&erring(&[1]), NoChange, "the candidate had 1 error in 10,000 attempts, and the base none");
    assert_ruled(&erring(&[1, 1, 1]), NoChange, "does not show that the candidate fails more often");
    assert_ruled(&erring(&[200]), Inconclusive, "200 errors");
    assert_ruled(&erring(&[5, 5]), Regression, "10 errors");
    assert_ruled(&erring(&[1; 9]), Regression, "in 9 of 10 pairs");
    let dying =
        against_steady(|slot| if slot.repeat == 3 { failed_at(slot, Stage::Load) } else { doing(slot, 1_000.0) });
    assert_ruled(&dying, Regression, "the candidate's server died in 1 of 10 pairs");
}

#[test]
fn a_side_that_does_not_start_is_named_whichever_went_first() {
    let config = pairs_of(10, &[16.0]);
    let slot = Slot { config: &config, workload: "head", value: 16.0, repeat: 1 };
    let failed = |trials| Run { status: Status::Failed, ..run(config.clone(), trials) };
    for other in [vec![], vec![doing(slot, 1_000.0)]] {
        let (other, unstarted) = (failed(other), failed(vec![failed_at(slot, Stage::Setup)]));
        assert_eq!(judged(other.clone(), unstarted.clone()).sentence, "Inconclusive: the candidate did not start.");
        assert_eq!(judged(unstarted, other).sentence, "Inconclusive: the base did not start.");
    }
}

#[test]
fn a_finding_names_its_side() {
    let side = |lossy: bool| {
        scheduled(pairs_of(10, &[16.0]), |slot| {
            let mut trial = doing(slot, 1_000.0);
            trial.checks.findings.extend(lossy.then(|| slot.blank().finding("counter", "lost")));
            trial
        })
    };
    let mended = judged(side(true), side(false));
    assert_ruled(&mended, NoChange, "Only the base breaks the counter invariant in head.");
    assert_eq!(mended.findings[0].message, "In the base: lost");
    assert_eq!(judged(side(false), side(true)).findings[0].message, "In the candidate: lost");
}

#[test]
fn pairs_that_could_not_have_shown_a_change_clear_nothing() {
    let limited = |completed| against_steady(|slot| doing(slot, completed).using(0.1, 0.05, 1.0));
    assert_ruled(&limited(1_000.0), Inconclusive, "the generator or the host was the limit in 10 of 10 pairs");
    assert_eq!(limited(1_000.0).paired.unwrap().pairs_needed, None);
    let whole = scheduled(pairs_of(10, &[16.0]), |slot| doing(slot, 1_000.0));
    let cut = Run { status: Status::Interrupted, trials: whole.trials[..6].to_vec(), ..whole.clone() };
    assert_ruled(&judged(whole, cut), Inconclusive, "interrupted");
}

#[test]
fn an_open_loop_is_judged_by_p99_and_by_its_rate() {
    let config = Config { repeat: 4, duration_ms: 500.0, warmup_ms: 100.0, ..sweep(&[400.0]) };
    let taking = |ms| scheduled(config.clone(), |slot| slot.shaped(400.0, |_, _| ms));
    assert_ruled(&judged(taking(2.0), taking(3.0)), Regression, "p99 of head at 400/s changed by +50.0%");
    assert_ruled(&judged(taking(2.0), taking(2.0)), NoChange, "p99");
    assert_ruled(&judged(taking(0.06), taking(0.06)), Inconclusive, "the generator or the host was the limit");
    let overloaded = scheduled(config.clone(), |slot| slot.queued(&Queue::new(1, 5.0)));
    assert_ruled(&judged(taking(2.0), overloaded), Regression, "did not hold the rate in 4 of 4 pairs");
}
