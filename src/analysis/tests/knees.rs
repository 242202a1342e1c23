use super::*;

fn knee_of(series: &Series) -> Option<(f64, KneeRule)> {
    series.knee.map(|knee| (knee.value.0, knee.rule))
}

/// A sweep of 100, 200 and 300 a second with these mean latencies.
fn with_means(config: impl Fn(Config) -> Config, means: [f64; 3]) -> Series {
    series_of(config(single_sweep(&[100.0, 200.0, 300.0])), |slot| {
        slot.steady(slot.value, means[slot.value as usize / 100 - 1])
    })
}

#[test]
fn a_queue_inside_the_server_is_the_servers_knee() {
    let series = analyse(sweep_with_knee()).series.remove(0);
    assert_eq!(series.knee, Some(Knee { value: Level(500.0), previous: Some(Level(400.0)), rule: KneeRule::Limit }));
    assert_eq!(series.stopped, Some(Stopped { value: Level(500.0), reason: Reason::RateNotHeld }));
    let [.., over, left_out, _] = &series.points[..] else { unreachable!() };
    assert_eq!((over.held_rate, &over.reasons[..]), (Some(false), &[Reason::Latency, Reason::RateNotHeld][..]));
    assert!(over.latency_ms.lower_bound && over.connection_wait_ms.unwrap().p99 > 1_000.0);
    assert_eq!(left_out.assessment, Assessment::NotRun);
    assert_eq!(
        series.sentence,
        "The knee lies between 400 and 500/s: p99 goes from 10.9 ms (10.8 ms to 11.0 ms) to at least 1.94 s, \
         over the limit of 50.0 ms. Capacity is 400/s: at 500/s latency missed its objective and \
         the rate was not held. Neighbouring values did not measure differently at 100 to 400/s. The rate was not \
         held at 500/s (achieved 421/s). The stop rule left out 600 and 700/s. There were no findings."
    );
    let alone = series_of(single_sweep(&[600.0]), |slot| slot.queued(&Queue::new(4, 10.0)));
    assert_says(&alone.sentence, "The knee is at or below 600/s");
    assert_says(&alone.sentence, "the limit may be max_in_flight and not the server");
}

#[test]
fn a_warmup_shorter_than_the_latency_fails_no_server() {
    let point = |warmup_ms, slots| {
        let mut config = Config { warmup_ms, duration_ms: 2_000.0, ..single_sweep(&[100.0]) };
        config.operations[0].objective.p95_ms = Some(60_000.0);
        config.max_in_flight = 1_000;
        series_of(config, |slot| slot.queued(&Queue::new(slots, 700.0))).points.remove(0)
    };
    let filling = point(100.0, 1_000);
    assert_eq!((filling.assessment, filling.held_rate), (Assessment::Inconclusive, Some(false)));
    assert_says(&filling.notes.join(" "), "--warmup-secs");
    assert_eq!(point(1_000.0, 1_000).assessment, Assessment::Passed);
    // 60 slots serve 86 a second.
    assert_eq!(point(100.0, 60).assessment, Assessment::Failed);
}

#[test]
fn too_few_connections_are_not_the_servers_knee() {
    for rates in [&[100.0, 300.0, 400.0][..], &[300.0]] {
        let series =
            series_of(Config { max_in_flight: 2, ..single_sweep(rates) }, |slot| slot.queued(&Queue::new(64, 10.0)));
        let point = series.points.iter().find(|point| point.value == Level(300.0)).unwrap();
        assert_eq!((point.assessment, series.knee_status), (Assessment::Inconclusive, KneeStatus::Undetermined));
        assert!(point.reasons.contains(&Reason::InFlightLimited));
        assert_says(&point.notes.join(" "), "Raise max_in_flight");
        assert_says(&series.sentence, "The knee is undetermined: at 300/s max_in_flight was the limit.");
    }
}

#[test]
fn a_freeze_is_blamed_on_whoever_froze() {
    let frozen = |queue: Queue, max_in_flight| {
        series_of(Config { max_in_flight, ..single_sweep(&[1_000.0]) }, |slot| slot.queued(&queue))
    };
    let quick = Queue::new(4, 0.05);
    for connections in [8, 128] {
        let server = frozen(Queue { server_frozen: 4_000.0..5_000.0, ..quick.clone() }, connections);
        let generator = frozen(Queue { generator_frozen: 4_000.0..5_000.0, ..quick.clone() }, connections);
        for latency in [&server, &generator].map(|series| &series.points[0].latency_ms) {
            assert!(
                (latency.p95.unwrap() / 500.0 - 1.0).abs() < 0.03 && (latency.p99.unwrap() / 900.0 - 1.0).abs() < 0.03
            );
        }
        assert_eq!((&server.points[0].reasons[..], server.knee_status), (&[Reason::Latency][..], KneeStatus::Found));
        assert_eq!(generator.points[0].reasons, [Reason::Latency, Reason::GeneratorLimited]);
        assert_eq!((generator.knee, generator.points[0].bottleneck.kind), (None, BottleneckKind::Generator));
        assert_says(&generator.sentence, "The knee is undetermined: at 1,000/s the generator was the limit.");
    }
    // One freeze leaves operations unsent, one fires only the limit rule, and one leaves a backlog at a busy server.
    for (queue, generator_frozen) in
        [(&quick, 9_000.0..11_000.0), (&quick, 100.0..400.0), (&Queue::new(4, 3.0), 100.0..1_100.0)]
    {
        let series = frozen(Queue { generator_frozen, ..queue.clone() }, 128);
        assert_eq!((series.knee, series.points[0].assessment), (None, Assessment::Inconclusive));
    }
}

#[test]
fn a_saturated_server_that_delays_the_generator_still_has_its_knee() {
    let series = series_of(single_sweep(&[300.0, 500.0]), |slot| {
        let mut trial = slot.queued(&Queue::new(2, 5.0));
        if slot.value == 500.0 {
            trial = trial.using(1.8, 0.2, 0.15);
            trial.set_lateness(Histogram::of_ms([1.0, 4.0, 30.0]));
            (trial.resources.generator.run_queue_seconds, trial.resources.generator.longest_stall_ms) =
                (Some(8.0), 30.0);
        }
        trial
    });
    assert_eq!(knee_of(&series), Some((500.0, KneeRule::Limit)));
    assert_eq!(series.points[1].bottleneck.kind, BottleneckKind::ServerCpu);
}

#[test]
fn the_factor_rule_needs_growth_over_the_floor() {
    let grown = with_means(|config| config, [2.0, 2.2, 6.0]);
    assert_eq!(knee_of(&grown), Some((300.0, KneeRule::Factor)));
    assert_says(&grown.sentence, "at least 2 times that at 200/s");
    for means in [[2.0, 2.7, 3.6], [0.05, 0.15, 0.4]] {
        let series = with_means(|config| config, means);
        assert_eq!(series.knee_status, KneeStatus::NotReached);
        assert_says(&series.sentence, "There is no knee up to 300/s");
        assert_says(&series.sentence, "Every rate was held. There were no findings.");
    }
}

#[test]
fn one_bad_moment_doubles_a_p99_and_is_no_knee() {
    let series = series_of(single_sweep(&[100.0, 200.0]), |slot| {
        slot.shaped(slot.value, |_, at| if slot.value == 200.0 && at < 0.015 { 20.0 } else { 2.0 })
    });
    assert_eq!((series.points[1].latency_ms.p99, series.knee), (Some(20.0), None));
    assert_says(&series.sentence, "At 100 and 200/s, p99 did not measure differently.");
}

#[test]
fn the_generators_jitter_is_no_knee_and_costs_no_capacity() {
    let series = series_of(single_sweep(&[100.0, 200.0]), |slot| {
        let mut trial = slot.steady(slot.value, if slot.value == 200.0 { 2.0 } else { 0.2 });
        trial.set_lateness(Histogram::of_ms([if slot.value == 200.0 { 3.5 } else { 0.05 }]));
        trial
    });
    assert_eq!((series.knee_status, series.capacity.unwrap().ceiling_not_reached), (KneeStatus::Undetermined, true));
    assert_says(&series.sentence, "at 200/s the generator's own delay raised p99");
}

#[test]
fn with_under_a_thousand_samples_only_a_gross_rise_is_a_knee() {
    let short = |config| Config { duration_ms: 4_000.0, ..config };
    let thin = with_means(short, [2.0, 4.4, 4.4]);
    assert_eq!(thin.knee_status, KneeStatus::Undetermined);
    assert_says(&thin.sentence, "at 100/s there were 400 samples, and the rules need 1,000");
    assert_eq!(knee_of(&with_means(short, [2.0, 25.0, 25.0])), Some((200.0, KneeRule::Factor)));
}

#[test]
fn an_overload_after_a_thin_point_is_the_knee_and_its_latency_a_lower_bound() {
    // One slot of 9 ms takes 111 a second. The point before has 800 samples, or both have under 1,000.
    for duration_ms in [10_000.0, 5_000.0] {
        let knee = KneeRules { p99_ms: None, factor: Some(2.0), floor_ms: 1.0 };
        let config = Config { knee, duration_ms, ..single_sweep(&[40.0, 80.0, 160.0]) };
        let series = series_of(config, |slot| slot.queued(&Queue::new(1, 9.0)));
        assert_eq!(knee_of(&series), Some((160.0, KneeRule::Factor)));
        assert_eq!((series.knee_bracket.lower, series.knee_bracket.limited_by), (Some(Level(80.0)), None));
        assert_says(&series.sentence, "The knee lies between 80 and 160/s: p99 goes from ");
        assert_says(&series.sentence, " s, at least 2 times that at 80/s.");
        assert_says(&series.points[2].notes[0], "The p95 of head was at least ");
    }
}

#[test]
fn an_overload_that_too_few_samples_cannot_place_is_not_said_to_have_no_knee() {
    let mut config = single_sweep(&[4.0, 8.0]);
    config.operations[0].objective.p95_ms = Some(1_000.0);
    let series = series_of(config, |slot| slot.queued(&Queue::new(1, 200.0)));
    assert_says(&series.sentence, "There were too few samples to place the knee, and at 8/s latency missed");
}

#[test]
fn fast_refusals_are_no_good_news() {
    let series = series_of(single_sweep(&[100.0, 200.0, 300.0]), |slot| {
        let trial = slot.steady(slot.value, 1.0);
        if slot.value == 200.0 { trial.failing(900, "status 503") } else { trial }
    });
    assert_eq!((series.knee_status, series.stopped.unwrap().reason), (KneeStatus::FailedFirst, Reason::Errors));
    assert_says(
        &series.sentence,
        "The server failed before any knee showed: at 200/s operations failed. Capacity is 100/s.",
    );
}

#[test]
fn held_and_unheld_trials_are_never_pooled() {
    let report = analyse(scheduled(sweep(&[300.0]), |slot| {
        slot.queued(&Queue::new(if slot.repeat == 1 { 4 } else { 2 }, 10.0))
    }));
    let point = &report.series[0].points[0];
    assert_eq!((point.held_rate, point.samples, point.trials.len()), (Some(false), point.trials[1].counts.samples, 2));
    assert!((point.throughput.unwrap() - 200.0).abs() < 1.0);
    assert!(report.warnings.iter().any(|warning| warning.message.contains("held in 1 of 2 repeats")));
}

#[test]
fn a_ladder_has_a_knee_only_with_a_limit() {
    let series = |p99_ms| {
        let config = Config { knee: KneeRules { p99_ms, factor: None, floor_ms: 1.0 }, ..short_ladder(&[1.0, 8.0]) };
        series_of(config, |slot| slot.steady(1_000.0, slot.value))
    };
    assert_eq!(series(None).knee_status, KneeStatus::Undetermined);
    assert_eq!(knee_of(&series(Some(10.0))), Some((8.0, KneeRule::Limit)));
}

#[test]
fn a_sweep_of_connections_gives_the_lowest_that_is_enough() {
    let series = |values: &[f64]| {
        let config = Config {
            parameter: Parameter::MaxInFlight,
            rate: Some(300.0),
            duration_ms: 2_000.0,
            ..single_sweep(values)
        };
        series_of(config, |slot| slot.queued(&Queue::new(64, 10.0)))
    };
    let found = series(&[1.0, 2.0, 4.0, 8.0]);
    assert_eq!((found.sufficient, found.capacity, found.knee, found.stopped), (Some(Level(4.0)), None, None, None));
    assert_eq!(found.points[1].assessment, Assessment::Failed);
    assert_says(&found.sentence, "4 in flight is sufficient for 300/s; at 2 in flight latency missed");
    assert_says(&series(&[1.0]).sentence, "No value of max_in_flight qualified at 300/s");
}

#[test]
fn refining_the_list_keeps_the_knee() {
    // Latency doubles with every 300 a second.
    let sweep = |step: usize| {
        let rates: Vec<f64> = (200..=1_000).step_by(step).map(f64::from).collect();
        series_of(single_sweep(&rates), |slot| slot.steady(slot.value, 2_f64.powf(slot.value / 300.0)))
    };
    assert_eq!(knee_of(&sweep(400)), Some((600.0, KneeRule::Factor)));
    for step in [200, 100, 50] {
        let series = sweep(step);
        let (value, rule) = knee_of(&series).unwrap();
        assert!((500.0..=600.0).contains(&value) && rule == KneeRule::Gradual, "{}", series.sentence);
        assert_says(&series.sentence, "having climbed step by step to at least 2 times its");
    }
}

#[test]
fn a_sweep_that_missed_the_knee_says_how_far_p99_rose_and_what_to_run() {
    let flat = with_means(|config| config, [2.0, 2.5, 3.0]);
    assert_says(&flat.sentence, "times that at 100/s.");
    assert_says(&flat.sentence, "use kneepoint find");
}
