use super::*;
use BottleneckKind as Kind;

/// The bottleneck at 16 clients of a server that does no more there than with one.
fn at_plateau(usage: impl Fn(Trial) -> Trial) -> Bottleneck {
    let config = Config { repeat: 1, ..short_ladder(&[1.0, 16.0]) };
    series_of(config, |slot| usage(slot.steady(500.0, 2.0 * slot.value))).points.remove(1).bottleneck
}

fn crowded(mut trial: Trial, server_queued: f64, generator_queued: f64) -> Trial {
    let seconds = |share: f64| Some(share * trial.times.window_ms / 1e3);
    (trial.resources.server.run_queue_seconds, trial.resources.generator.run_queue_seconds) =
        (seconds(server_queued), seconds(generator_queued));
    trial.resources.host.as_mut().unwrap().idle_seconds = 0.0;
    trial
}

fn robbed(mut trial: Trial, share: f64) -> Trial {
    let host = trial.resources.host.as_mut().unwrap();
    host.stolen_seconds = share * host.total_seconds;
    trial
}

fn on_disk(mut trial: Trial, share: f64) -> Trial {
    (trial.resources.server.disk_wait_share, trial.resources.server.disk_write_bytes) = (Some(share), Some(4 << 20));
    trial
}

fn in_io_wait(mut trial: Trial, share: f64) -> Trial {
    let host = trial.resources.host.as_mut().unwrap();
    host.io_wait_seconds = share * host.total_seconds;
    host.idle_seconds -= host.io_wait_seconds;
    trial
}

fn under_quota(mut trial: Trial, throttled_share: f64) -> Trial {
    trial.resources.server.quota = Some(CpuQuota { cores: 0.5, throttled_share, includes_generator: true });
    trial
}

fn in_processes(mut trial: Trial, cores: &[f64]) -> Trial {
    let process = |&cpu_seconds: &f64| ProcessUsage { name: "gunicorn".into(), cpu_seconds, threads: 4 };
    trial.resources.server.processes = cores.iter().map(process).collect();
    trial
}

#[test]
fn each_bottleneck_has_its_evidence() {
    type Case = (fn(Trial) -> Trial, Kind, &'static str);
    let cases: [Case; 27] = [
        (
            |trial| under_quota(trial.using(0.45, 0.45, 0.05), 0.9),
            Kind::CpuQuota,
            "0.45 cores of its cgroup's CPU quota of 0.50",
        ),
        (|trial| under_quota(trial, 0.01), Kind::Waiting, "while nothing was busy"),
        (
            |trial| in_processes(trial.using(1.0, 0.3, 0.1), &[0.95, 0.05, 0.0]),
            Kind::ServerOneCore,
            "2 worker processes were unevenly loaded",
        ),
        (
            |trial| in_processes(trial.using(1.0, 0.3, 0.1), &[0.5, 0.5, 0.0]),
            Kind::ServerOneCore,
            "spread over 2 processes",
        ),
        (
            |trial| in_processes(trial.using(1.0, 0.3, 0.1), &[1.0, 0.0]),
            Kind::ServerOneCore,
            "take turns under one lock",
        ),
        (|trial| trial.using(1.8, 0.5, 0.1), Kind::ServerCpu, "90% of the 2 cores"),
        (|trial| trial.using(1.0, 0.98, 0.1), Kind::ServerOneCore, "one thread at 98%"),
        (|trial| trial.using(1.0, 0.1, 0.1), Kind::ServerOneCore, "take turns"),
        (|trial| on_disk(trial, 0.8), Kind::Disk, "blocked on the disk 80% of the time, writing 4.00 MiB"),
        (|trial| in_io_wait(on_disk(trial.using(0.35, 0.05, 0.1), 0.1), 0.16), Kind::Disk, "on the disk 32%"),
        (|trial| in_io_wait(on_disk(trial, 0.02), 0.4), Kind::Waiting, "while nothing was busy"),
        (|trial| crowded(trial.using(0.2, 0.2, 0.2), 0.05, 0.6), Kind::Generator, "starved of CPU"),
        (|trial| in_io_wait(on_disk(trial, 0.0), 0.4), Kind::Waiting, "while nothing was busy"),
        (|trial| on_disk(trial.using(0.7, 0.7, 0.1), 0.25), Kind::Unknown, "25% of the time on the disk"),
        (|trial| trial, Kind::Waiting, "while nothing was busy"),
        (|trial| robbed(trial.using(0.46, 0.46, 0.56), 0.4), Kind::Unknown, "the hypervisor took 0.80"),
        (|trial| robbed(trial, 0.2), Kind::Waiting, "the hypervisor took 0.40"),
        (|trial| robbed(trial.using(0.8, 0.1, 0.05), 0.2), Kind::Unknown, "the hypervisor took 0.40"),
        (|trial| crowded(trial, 0.1, 0.1), Kind::Waiting, "while nothing was busy"),
        (|trial| trial.using(1.2, 0.6, 0.75), Kind::ServerCpu, "the server used 1.20 and the generator 0.75"),
        (|trial| crowded(trial.using(0.5, 0.5, 0.05), 0.5, 0.1), Kind::HostCpu, "other work 1.45"),
        (
            |trial| robbed(crowded(trial.using(0.5, 0.5, 0.05), 0.5, 0.1), 0.6),
            Kind::HostCpu,
            "other work 0.25. The hypervisor took 1.20.",
        ),
        (|trial| trial.using(0.6, 0.6, 0.99), Kind::Generator, "99% of a core"),
        (|trial| crowded(trial.using(0.2, 0.2, 0.3), 0.05, 0.68), Kind::Generator, "starved of CPU"),
        (|trial| trial.using(0.7, 0.7, 0.1), Kind::Unknown, "nothing was clearly at its limit"),
        (|trial| crowded(trial.using(0.48, 0.48, 0.49), 0.3, 0.3), Kind::Unknown, "nothing was clearly at its limit"),
        (
            |trial| Trial { resources: TrialResources { server: ServerUsage::default(), ..trial.resources }, ..trial },
            Kind::Unknown,
            "not observed",
        ),
    ];
    for (usage, kind, evidence) in cases {
        let bottleneck = at_plateau(usage);
        assert_says(&bottleneck.evidence, evidence);
        assert_eq!((bottleneck.kind, bottleneck.service), (kind, None));
    }
}

#[test]
fn a_queue_on_the_servers_own_core_does_not_excuse_a_starved_generator() {
    for (pin, kind) in [(true, Kind::Generator), (false, Kind::HostCpu)] {
        let config = Config { repeat: 1, pin, ..short_ladder(&[16.0]) };
        let series = series_of(config, |slot| crowded(slot.steady(500.0, 32.0).using(0.27, 0.02, 0.24), 3.6, 0.74));
        assert_eq!(series.points[0].bottleneck.kind, kind);
    }
}

#[test]
fn a_server_that_scales_has_no_bottleneck() {
    let series = series_of(short_ladder(&[2.0, 8.0]), |slot| slot.steady(100.0 * slot.value, 10.0));
    assert!(series.points.iter().all(|point| point.bottleneck.kind == Kind::None));
    let resources = &series.points[0].resources;
    assert_eq!((resources.server.cores, resources.server.cpu_ms_per_operation), (Some(0.1), Some(0.5)));
}

#[test]
fn a_service_is_named_when_it_ran_out_and_not_when_it_slept() {
    let with_database = |trial: Trial, cores| {
        let database = trial.clone().using(cores, cores, 0.0).resources.server;
        Trial {
            resources: TrialResources { services: [("db".to_owned(), database)].into(), ..trial.resources },
            ..trial
        }
    };
    let busy = at_plateau(|trial| with_database(trial, 0.97));
    assert_eq!((busy.kind, busy.service.as_deref()), (Kind::ServerOneCore, Some("db")));
    let pool_of_one = series_of(short_ladder(&[16.0]), |slot| with_database(slot.steady(400.0, 40.0), 0.03));
    assert_eq!(pool_of_one.points[0].bottleneck.kind, Kind::Waiting);
    assert_eq!(pool_of_one.points[0].resources.services["db"].cores, Some(0.03));
}

#[test]
fn each_doubt_gives_one_warning_with_advice() {
    let config = Config { duration_ms: 1_000.0, ..ladder(&["submit"], &[1.0, 2.0]) };
    let plain = scheduled(config, |slot| slot.steady(1_000.0, 1.0));
    assert_eq!(analyse(plain.clone()).warnings, []);
    let warns = |kind, message: &str, run: Run| {
        let warnings = analyse(run).header.warnings;
        assert_eq!(warnings.iter().map(|warning| warning.kind).collect::<Vec<_>>(), [kind]);
        assert_says(&warnings[0].message, message);
        assert!(!warnings[0].advice.is_empty());
    };
    let changed = |change: fn(&mut Run)| {
        let mut run = plain.clone();
        change(&mut run);
        run
    };
    let remade = |make: fn(Slot<'_>) -> Trial| scheduled(plain.config.clone(), make);
    warns(WarningKind::NoisyHost, "at 2 of 2 points", remade(|slot| crowded(slot.steady(1_000.0, 1.0), 0.0, 0.0)));
    warns(
        WarningKind::NoisyHost,
        "hypervisor took 10%",
        changed(|run| run.trials[0].resources.host.as_mut().unwrap().stolen_seconds = 0.4),
    );
    warns(WarningKind::Tmpfs, "in memory", changed(|run| run.host.filesystem = Some("tmpfs".into())));
    warns(
        WarningKind::RepeatsDisagree,
        "500/s to 1,000/s",
        remade(|slot| slot.steady(500.0 * f64::from(slot.repeat), 1.0)),
    );
    warns(
        WarningKind::RepeatsDisagree,
        "p99 ranged",
        remade(|slot| slot.steady(1_000.0, f64::from(slot.repeat).powi(3))),
    );
    warns(
        WarningKind::Drifting,
        "the median of submit went from",
        remade(|slot| slot.shaped(1_000.0, |_, at| 1.0 + 2.0 * at)),
    );
    warns(WarningKind::TooFewSamples, "under min_samples", remade(|slot| slot.steady(50.0, 1.0)));
    warns(WarningKind::DebugBuild, "debug build", changed(|run| run.config.debug_build = true));
    warns(WarningKind::NotFresh, "kept its state", changed(|run| run.config.fresh_server = false));
    warns(
        WarningKind::NotObserved,
        "trials, because its address is not on loopback",
        changed(|run| run.trials[0].resources.server.not_observed = Some(crate::record::NotObserved::Remote)),
    );
    warns(WarningKind::MissingShards, "1 of 3", changed(|run| run.config.shard = Some(Shard { index: 2, count: 3 })));
    warns(
        WarningKind::IncompleteTimings,
        "submit at 1 client",
        changed(|run| run.trials[0].phases.timing_capture_complete = Some(false)),
    );
}

#[test]
fn a_slow_point_is_attributed_to_whatever_ran_out_and_only_the_servers_is_an_upper_end() {
    type Case = (fn(Trial) -> Trial, Attribution, Option<LimitedBy>);
    let cases: [Case; 5] = [
        (|trial| trial.using(1.0, 0.98, 0.1), Attribution::Server, None),
        (|trial| crowded(trial.using(1.0, 0.98, 0.1), 0.02, 0.1), Attribution::Server, None),
        (|trial| crowded(trial, 0.1, 0.1), Attribution::Server, None),
        (|trial| trial.using(0.6, 0.6, 0.99), Attribution::Generator, Some(LimitedBy::Generator)),
        (|trial| crowded(trial.using(0.5, 0.5, 0.05), 0.5, 0.1), Attribution::Host, Some(LimitedBy::Host)),
    ];
    for (usage, attribution, limited_by) in cases {
        let series = series_of(single_sweep(&[200.0, 400.0]), |slot| match slot.value {
            200.0 => slot.steady(200.0, 1.0),
            _ => usage(slot.steady(400.0, 300.0)),
        });
        assert_eq!(series.points[1].attribution, attribution, "{}", series.sentence);
        let upper = limited_by.is_none().then_some(Level(400.0));
        assert_eq!(series.bracket, Bracket { lower: Some(Level(200.0)), upper, limited_by });
        assert_eq!(series.knee_bracket, series.bracket);
    }
}

#[test]
fn a_server_and_its_service_can_fill_a_pinned_core_between_them() {
    let config = Config { repeat: 1, pin: true, ..short_ladder(&[16.0]) };
    let mut series = series_of(config, |slot| {
        let mut trial = slot.steady(500.0, 32.0);
        let half = Some(0.49 * trial.times.window_ms / 1e3);
        trial.resources.server = ServerUsage {
            cpu_seconds: half,
            busiest_thread_cpu_seconds: half,
            cores: Some(1),
            ..trial.resources.server
        };
        trial.resources.services.insert("db".into(), trial.resources.server.clone());
        trial
    });
    let Bottleneck { kind, evidence, .. } = series.points.remove(0).bottleneck;
    assert_eq!(kind, Kind::ServerCpu);
    assert_eq!(
        evidence,
        "The CPU ran out on the 1 core that --pin left: the server used 0.49, the service db 0.49 and the generator 0.05."
    );
}

#[test]
fn a_held_rate_beside_a_busy_generator_does_not_say_that_nothing_was_at_its_limit() {
    let mut series = series_of(Config { repeat: 1, ..sweep(&[1_000.0]) }, |slot| {
        let mut trial = slot.shaped(1_000.0, |_, _| 1.0);
        trial.resources.generator.busiest_thread_cpu_seconds = Some(0.98 * trial.times.window_ms / 1e3);
        trial
    });
    let evidence = series.points.remove(0).bottleneck.evidence;
    assert!(evidence.starts_with("The server was not at its limit"), "{evidence}");
}

#[test]
fn a_pool_of_one_is_waiting_unless_the_generator_was_starved() {
    let bottleneck = |generator_queued: f64| {
        let config = Config { repeat: 1, duration_ms: 3_000.0, ..short_ladder(&[1.0, 8.0]) };
        let pooled = |slot: Slot<'_>| slot.steady(50.0, 20.0 * slot.value).using(0.02, 0.02, 0.05);
        series_of(config, |slot| crowded(pooled(slot), 0.02, generator_queued)).points.remove(1).bottleneck
    };
    assert_eq!([0.0, 0.55].map(|queued| bottleneck(queued).kind), [Kind::Waiting, Kind::Generator]);
    assert_says(&bottleneck(0.0).evidence, "the lock, the pool or the call that it waits for.");
}

#[test]
fn one_busy_thread_is_one_core_from_85_percent_and_all_the_cpu_where_there_is_no_other() {
    let kind = |cores: u32, thread: f64| {
        let mut run = scheduled(Config { repeat: 1, ..short_ladder(&[1.0]) }, |slot| {
            let mut trial = slot.steady(500.0, 2.0).using(thread, thread, 0.05);
            trial.resources.server.cores = Some(cores);
            trial
        });
        run.host.cores = cores;
        analyse(run).series[0].points[0].bottleneck.kind
    };
    assert_eq!([kind(2, 0.86), kind(1, 0.86), kind(2, 0.84)], [Kind::ServerOneCore, Kind::ServerCpu, Kind::None]);
}

#[test]
fn a_strained_server_is_held_back_by_the_disk_from_two_fifths_of_its_time() {
    assert_eq!([0.41, 0.39].map(|share| at_plateau(|trial| on_disk(trial, share)).kind), [Kind::Disk, Kind::Unknown]);
}
