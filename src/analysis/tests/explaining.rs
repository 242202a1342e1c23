//! What is said of a server that dies, refuses, hangs or starts slowly.

use super::*;

#[track_caller]
fn assert_silent_on(series: &Series, part: &str) {
    let everything = serde_json::json!(series).to_string();
    assert!(!everything.contains(part), "{part:?} in {:?} or its points", series.sentence);
}

#[test]
fn a_death_leads_the_sentence_and_draws_no_advice() {
    let series = series_of(short_ladder(&[1.0, 8.0]), |slot| {
        let message =
            "the server ended with exit status 3. Its last output:\nstarting\nfatal: the pool is exhausted".into();
        let failure = (slot.value == 8.0).then_some(TrialFailure { stage: Stage::Load, message });
        let mut trial = slot.steady(700.0 * slot.value.sqrt(), slot.value);
        trial.checks.failure = failure;
        trial
    });
    assert_eq!(
        series.sentence,
        "The server died at 8 clients: it ended with exit status 3. Its last output was \"fatal: the pool is \
         exhausted\". Capacity is 1 client. Throughput was 700/s at 1 client. There were no findings, but the \
         invariants could not be checked at 8 clients."
    );
    assert_eq!(series.points[1].reasons, [Reason::ServerDied]);
    assert_silent_on(&series, "a lock");
}

#[test]
fn a_rate_that_was_mostly_refused_is_not_called_held() {
    let series = series_of(single_sweep(&[100.0, 200.0]), |slot| match slot.value {
        200.0 => slot.steady(200.0, 4.0).failing(1_460, "status 503"),
        _ => slot.steady(100.0, 1.0),
    });
    assert_says(&series.sentence, "At 200/s, 73% of the operations failed.");
    assert_silent_on(&series, "was held");
    assert_silent_on(&series, "a lock");
}

#[test]
fn calls_that_all_time_out_ask_for_no_more_connections() {
    for max_in_flight in [4, 128] {
        let series = series_of(Config { max_in_flight, ..single_sweep(&[400.0]) }, |slot| {
            let trial = slot.queued(&Queue::new(1_000, 500.0));
            let all = trial.counts.completed;
            trial.failing(all, "timeout")
        });
        assert_eq!(series.points[0].assessment, Assessment::Failed);
        assert_silent_on(&series, "max_in_flight");
    }
}

#[test]
fn a_point_that_fails_for_errors_counts_some() {
    let series = series_of(short_ladder(&[2.0]), |slot| {
        let mut trial = slot.steady(200.0, 1.0);
        trial.counts.warmup_errors = 1;
        trial.workers[1] = Worker { completed: 0, errors: 1, stopped: true };
        trial.counts.error_causes.push(ErrorCause { cause: "status 500".into(), count: 1, ..Default::default() });
        trial
    });
    assert_eq!((series.points[0].reasons[0], series.points[0].errors), (Reason::Errors, 2));
}

#[test]
fn too_few_samples_at_the_lowest_rate_hide_no_capacity() {
    let series = series_of(single_sweep(&[5.0, 50.0, 100.0]), |slot| slot.steady(slot.value, 1.0));
    let limited_by = Some(LimitedBy::HighestValue);
    assert_eq!(series.bracket, Bracket { lower: Some(Level(100.0)), upper: None, limited_by });
    assert_says(
        &series.sentence,
        "Capacity is at least 100/s, the highest value tested. At 5/s nothing went wrong, but there were too few samples",
    );
}

#[test]
fn a_slow_start_is_drift_and_no_lock() {
    let report = analyse(scheduled(Config { repeat: 1, ..ladder(&["head"], &[4.0]) }, |slot| {
        // Four workers take 20 ms a call for 2.5 s, and 1.25 ms after that.
        let tenth = |slow: usize, quick: usize| Histogram::of_ms([vec![20.0; slow], vec![1.25; quick]].concat());
        let mut blocks = vec![tenth(200, 0), tenth(200, 0), tenth(100, 1_600)];
        blocks.resize(BLOCKS, tenth(0, 3_200));
        let mut trial = slot.steady(2_450.0, 1.0);
        trial.operations[0] = operation(blocks);
        trial
    }));
    assert_eq!(report.warnings[0].kind, WarningKind::Drifting);
    assert_says(&report.warnings[0].message, "about the first 2.5 s of the window were 16.0 times slower");
    assert_silent_on(&report.series[0], "a lock");
}

fn drift_of(repeat: u32, make: impl FnMut(Slot<'_>) -> Trial) -> Option<Warning> {
    let config = Config { repeat, duration_ms: 2_000.0, ..ladder(&["head"], &[4.0]) };
    analyse(scheduled(config, make)).header.warnings.into_iter().find(|warning| warning.kind == WarningKind::Drifting)
}

#[test]
fn the_advice_on_drift_fits_its_direction() {
    let rising = drift_of(1, |slot| slot.shaped(1_000.0, |_, at| 1.0 + 2.0 * at)).unwrap();
    let falling = drift_of(1, |slot| slot.shaped(1_000.0, |_, at| 3.0 - 2.0 * at)).unwrap();
    assert!(rising.message.starts_with("Latency was still rising") && !rising.advice.contains("--warmup-secs"));
    assert!(falling.message.starts_with("Latency was still falling") && falling.advice.contains("--warmup-secs"));
}

#[test]
fn noise_is_no_drift() {
    use rand::{RngExt as _, SeedableRng as _};
    // The machine's speed wanders, and one tenth in ten is disturbed.
    let warns = |&seed: &u64| {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let noisy = |slot: Slot<'_>| {
            let mut wander = 0.0;
            let tenths: [f64; BLOCKS] = std::array::from_fn(|_| {
                wander = 0.7 * wander + random.random_range(-0.3..0.3);
                f64::exp(wander) * if random.random_bool(0.1) { 3.0 } else { 1.0 }
            });
            slot.shaped(200.0, |_, at| 2.0 * tenths[(at * BLOCKS as f64) as usize])
        };
        drift_of(2, noisy).is_some()
    };
    assert!((0..300).filter(warns).count() <= 1);
    // One step up, and a slow start that a second trial does not have.
    assert_eq!(drift_of(1, |slot| slot.shaped(1_000.0, |_, at| if at < 0.5 { 1.0 } else { 2.0 })), None);
    let once = |slot: Slot<'_>| slot.shaped(1_000.0, |_, at| if slot.repeat == 1 && at < 0.3 { 9.0 } else { 1.0 });
    assert_eq!(drift_of(2, once), None);
}

#[test]
fn a_read_that_gets_only_nil_earns_a_warning() {
    let warnings = |hits: u64| {
        let run = scheduled(short_ladder(&[1.0]), |slot| {
            let mut trial = slot.steady(500.0, 1.0);
            trial.operations[0].nil_replies = trial.operations[0].succeeded_total - hits;
            trial
        });
        analyse(run).header.warnings
    };
    assert_says(&warnings(0)[0].message, "every reply to head was nil");
    assert_eq!(warnings(1), []);
}
