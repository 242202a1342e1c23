use super::*;
use Assessment::{Failed, Inconclusive, NotRun, Passed};

/// A point of 4 clients whose first repeat is good.
fn with_second(second: impl Fn(Slot<'_>) -> Trial) -> Point {
    series_of(short_ladder(&[4.0]), |slot| if slot.repeat == 2 { second(slot) } else { good(slot) }).points.remove(0)
}

fn good(slot: Slot<'_>) -> Trial {
    slot.steady(200.0, 1.0)
}

#[track_caller]
fn assert_judged(point: &Point, assessment: Assessment, reasons: &[Reason], note: &str) {
    assert_eq!((point.assessment, &point.reasons[..]), (assessment, reasons), "{:?}", point.notes);
    assert_says(&point.notes.join(" "), note);
}

#[test]
fn one_bad_repeat_fails_the_point() {
    assert_judged(&with_second(good), Passed, &[], "");
    assert_judged(&with_second(|slot| slot.shaped(200.0, |_, _| 100.0)), Passed, &[], "");
    let slow = with_second(|slot| slot.shaped(200.0, |_, _| 101.0));
    assert_judged(
        &slow,
        Failed,
        &[Reason::Latency],
        "Repeat 2: The p95 of head was 101 ms, over its objective of 100 ms.",
    );
    let erring = with_second(|slot| good(slot).failing(1, "status 503"));
    assert_judged(&erring, Failed, &[Reason::Errors], "1 of 200 attempts failed (head: status 503).");
    assert_eq!((erring.error_rate, erring.error_causes[0].count), (Some(1.0 / 400.0), 1));
}

#[test]
fn every_worker_has_to_take_part() {
    let with_worker = |worker| {
        with_second(|slot| {
            let mut trial = good(slot);
            trial.workers[1] = worker;
            trial
        })
    };
    assert_judged(&with_worker(Worker::default()), Failed, &[Reason::IdleWorker], "1 of 4 workers completed nothing");
    let stopped = with_worker(Worker { completed: 0, errors: 1, stopped: true });
    assert_judged(&stopped, Failed, &[Reason::Errors, Reason::IdleWorker], "stopped 1 worker in the warm-up");
    assert_judged(
        &with_second(|slot| {
            let mut trial = good(slot);
            trial.counts.warmup_errors = 3;
            trial
        }),
        Passed,
        &[],
        "",
    );
}

#[test]
fn too_few_samples_are_no_sign_of_low_capacity() {
    assert_judged(&with_second(|slot| slot.steady(100.0, 1.0)), Passed, &[], "");
    let thin = with_second(|slot| slot.shaped(10.0, |_, at| if at == 0.0 { 500.0 } else { 1.0 }));
    assert_judged(&thin, Inconclusive, &[Reason::TooFewSamples], "Run longer");
    let workers = vec![Worker { completed: 1, errors: 1, stopped: true }; 4];
    let halted = with_second(|slot| Trial { workers: workers.clone(), ..slot.steady(10.0, 1.0) });
    assert_judged(&halted, Failed, &[Reason::Errors, Reason::TooFewSamples], "needs 100. An error stops its worker");
    let always_slow = with_second(|slot| slot.shaped(10.0, |_, _| 400.0));
    assert_judged(&always_slow, Failed, &[Reason::Latency, Reason::TooFewSamples], "400 ms");
}

#[test]
fn each_operation_meets_its_own_objective_and_count() {
    let point = |throughput, slow: &str| {
        let config = Config { duration_ms: 1_000.0, repeat: 1, ..ladder(&["mixed"], &[4.0]) };
        series_of(config, |slot| slot.shaped(throughput, |name, _| if name == slow { 500.0 } else { 1.0 }))
            .points
            .remove(0)
    };
    assert_judged(&point(500.0, "submit"), Passed, &[], "");
    assert_judged(&point(500.0, "tree"), Failed, &[Reason::Latency], "p95 of tree");
    assert_judged(&point(400.0, ""), Inconclusive, &[Reason::TooFewSamples], "only 80 attempts of submit");
}

#[test]
fn a_trial_that_broke_off_never_passes() {
    let at = |stage| with_second(|slot| failed_at(slot, stage));
    assert_judged(&at(Stage::Setup), Failed, &[Reason::Setup], "Nothing was measured: it went wrong.");
    assert_eq!(at(Stage::Setup).throughput, Some(200.0));
    assert_judged(&at(Stage::Connection), Failed, &[Reason::Connection], "Not every worker connected");
    assert_judged(&at(Stage::Load), Failed, &[Reason::ServerDied], "cut short");
    assert_judged(&at(Stage::Verify), Inconclusive, &[Reason::Correctness], "unproven");
}

#[test]
fn only_findings_clear_the_gates() {
    let report = analyse(with_finding());
    assert_judged(&report.series[0].points[2], Failed, &[Reason::Errors, Reason::Correctness], "counter invariant");
    assert!(!report.gates_passed && report.findings.len() == 1);
    let mut run = scheduled(short_ladder(&[1.0]), |slot| good(slot).failing(5, "reset"));
    assert!(analyse(run.clone()).gates_passed);
    run.loose_findings.push(run.trials[0].finding("shape", "cut short"));
    run.crash_checks
        .push(CrashCheck { findings: vec![run.trials[0].finding("recovery", "lost")], ..Default::default() });
    let report = analyse(run);
    assert!(!report.gates_passed);
    assert_says(&report.series[0].sentence, "2 correctness findings (recovery and shape), the first at 1 client.");
    assert_eq!(analyse(report.to_run()), report);
}

#[test]
fn the_generators_own_limits_fail_nobody() {
    let both = [Reason::Errors, Reason::GeneratorLimited];
    assert_judged(&with_second(|slot| good(slot).failing(5, "out of ports")), Inconclusive, &both, "local ports");
    let also_reset = with_second(|slot| good(slot).failing(5, "out of descriptors").failing(1, "reset"));
    assert_judged(&also_reset, Failed, &[Reason::Errors], "6 of 200");
    let both = [Reason::Latency, Reason::GeneratorLimited];
    let saturated = with_second(|slot| slot.steady(200.0, 150.0).using(0.3, 0.3, 0.99));
    assert_judged(&saturated, Inconclusive, &both, "99% of a core");
    let stalled = |slow_until: f64| {
        with_second(|slot| {
            let mut trial = slot.shaped(100.0, |_, at| if at < slow_until { 300.0 } else { 1.0 });
            trial.resources.generator.longest_stall_ms = 290.0;
            trial
        })
    };
    assert_judged(&stalled(0.08), Inconclusive, &both, "stood still for 290 ms");
    assert_judged(&stalled(1.0), Failed, &[Reason::Latency], "300 ms");
}

#[test]
fn capacity_never_steps_over_a_failed_or_missing_value() {
    let capacity = |bad: f64, missing: fn(&Trial) -> bool| {
        let mut run = scheduled(short_ladder(&[1.0, 2.0, 4.0]), |slot| {
            slot.steady(200.0, if slot.value == bad { 200.0 } else { 1.0 })
        });
        run.trials.retain(|trial| !missing(trial));
        let series = analyse(run).series.remove(0);
        let capacity = series.capacity.unwrap();
        ((capacity.value.map(Level::get), capacity.ceiling_not_reached), series)
    };
    let said = |(capacity, series): (_, Series), expected, part| {
        assert_eq!(capacity, expected);
        assert_says(&series.sentence, part);
        series.points
    };
    said(capacity(0.0, |_| false), (Some(4.0), true), "Capacity is at least 4 clients, the highest value tested.");
    said(capacity(2.0, |_| false), (Some(1.0), false), "Capacity is 1 client: at 2 clients latency missed");
    said(
        capacity(1.0, |_| false),
        (None, false),
        "Capacity is under 1 client: at 1 client latency missed its objective. It did qualify at 2 and 4 clients.",
    );
    let points =
        said(capacity(0.0, |trial| (trial.value.0, trial.repeat) == (2.0, 2)), (Some(1.0), false), "at least 1 client");
    assert_judged(&points[1], Inconclusive, &[Reason::MissingRepeat], "Only 1 of 2 repeats ran.");
    let points = said(
        capacity(0.0, |trial| trial.value.0 == 1.0),
        (None, false),
        "Capacity is unknown: nothing was run at 1 client.",
    );
    assert_eq!((points[0].assessment, points[0].latency_ms.p99, points[0].throughput), (NotRun, None, None));
}

#[test]
fn debug_runs_timing_runs_and_shards_claim_no_capacity() {
    let plain = short_ladder(&[1.0]);
    for (config, why) in [
        (Config { debug_build: true, ..plain.clone() }, "No capacity is claimed: a debug build"),
        (Config { timings: true, ..plain.clone() }, "No capacity is claimed: phase timings"),
        (Config { shard: Some(Shard { index: 1, count: 2 }), ..plain.clone() }, "only 1 of 2 shards"),
    ] {
        let report = analyse(scheduled(config, good));
        assert_eq!(report.series[0].capacity, None);
        assert_says(&report.series[0].sentence, why);
        assert_says(&required(report, None, 1.0).sentence, "its capacity is not claimed: ");
    }
}

#[test]
fn saturation_is_the_lowest_level_near_the_best_throughput() {
    let series = |throughputs: [f64; 4], generator| {
        series_of(short_ladder(&[1.0, 2.0, 3.0, 4.0]), |slot| {
            slot.steady(throughputs[slot.value as usize - 1], 1.0).using(0.3, 0.3, generator)
        })
    };
    let flat = series([376.0, 380.0, 400.0, 300.0], 0.1);
    assert_eq!(flat.saturation, Some(Level(2.0)));
    assert_says(&flat.sentence, "Throughput saturates at 2 clients and peaks at 400/s. There were no findings.");
    assert_says(
        &series([100.0, 200.0, 300.0, 400.0], 0.1).sentence,
        "highest at 4 clients, 400/s, and may rise further",
    );
    assert_says(&series([400.0; 4], 0.98).sentence, "the generator set that limit, not the server");
}

#[test]
fn a_sentence_says_what_was_not_measured_or_not_checked() {
    let unstarted = analyse(scheduled(short_ladder(&[1.0]), |slot| failed_at(slot, Stage::Setup)));
    assert_eq!(unstarted.series[0].sentence, "Nothing was measured: at 1 client the server could not be set up.");
    assert!(!unstarted.measured_something());
    let unverified = series_of(short_ladder(&[1.0]), |slot| failed_at(slot, Stage::Verify));
    assert_says(&unverified.sentence, "There were no findings, but the invariants could not be checked at 1 client.");
    let cut = analyse(interrupted());
    assert!(cut.measured_something());
    assert_says(&cut.series[0].sentence, "The run was interrupted. Capacity is at least 4 clients");
    assert_eq!(cut.series[1].sentence, "The run was interrupted. Nothing was measured.");
}

#[test]
fn the_stop_rule_heeds_errors_set_objectives_and_the_rate() {
    let mut config = sweep(&[100.0]);
    let slot = Slot { config: &config, workload: "head", value: 100.0, repeat: 1 };
    let (fine, slow, unconnected) =
        (slot.steady(100.0, 1.0), slot.steady(100.0, 200.0), failed_at(slot, Stage::Connection));
    let finishing = |finished| {
        let mut trial = fine.clone();
        trial.counts.finished = finished;
        trial
    };
    let erring = |errors| fine.clone().failing(errors, "reset");
    let trials = [erring(50), erring(51), finishing(978), finishing(977), slow, unconnected];
    let reasons = |config: &Config| trials.each_ref().map(|trial| stop_reason(config, trial));
    let (errors, unheld, connection) = (Some(Reason::Errors), Some(Reason::RateNotHeld), Some(Reason::Connection));
    assert_eq!(reasons(&config), [None, errors, None, unheld, None, connection]);
    config.operations[0].objective_set = true;
    assert_eq!(reasons(&config), [None, errors, None, unheld, Some(Reason::Latency), connection]);
    config.parameter = Parameter::MaxInFlight;
    assert_eq!(reasons(&config), [None, errors, None, None, None, connection]);
    config.stop = None;
    assert_eq!(reasons(&config), [None; 6]);
}

fn required(mut report: Report, workload: Option<&str>, value: f64) -> RequirementResult {
    report.require(&[Requirement { workload: workload.map(Into::into), value }]);
    report.requirements.remove(0)
}

#[test]
fn a_requirement_is_met_only_by_a_capacity_that_reaches_it() {
    assert!(required(analyse(with_finding()), None, 4.0).met);
    let short = required(analyse(with_finding()), Some("submit"), 5.0);
    assert!(!short.met);
    assert_says(&short.sentence, "5 clients is required of submit, and its capacity is 4 clients: at 16 clients");
}
