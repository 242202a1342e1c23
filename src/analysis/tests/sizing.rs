//! What a missed requirement would need, on servers whose cost and limit are known.

use super::*;

/// A ladder whose 1 and 16 clients both get 250 operations a second, and which misses its objective of 20 ms at 16.
/// `crowded` shapes the trial of 16. Each operation takes 3.8 ms of CPU.
fn at_a_limit(host_cores: u32, crowded: impl Fn(&mut Trial)) -> Report {
    let mut config = Config { repeat: 1, ..short_ladder(&[1.0, 16.0]) };
    config.operations[0].objective.p95_ms = Some(20.0);
    let mut run = scheduled(config, |slot| {
        let busiest = if slot.value == 1.0 { 0.95 } else { 0.08 };
        let mut trial = slot.steady(250.0, 4.0 * slot.value).using(0.95, busiest, 0.03);
        let idle_seconds = f64::from(host_cores) - 0.99;
        trial.resources.host = Some(HostUsage { total_seconds: host_cores.into(), idle_seconds, ..Default::default() });
        trial.resources.server.cores = Some(host_cores);
        trial.resources.server.processes = vec![ProcessUsage { name: "app".into(), cpu_seconds: 0.95, threads: 17 }];
        if slot.value == 16.0 {
            crowded(&mut trial);
        }
        trial
    });
    run.host.cores = host_cores;
    analyse(run)
}

fn sized(mut report: Report, value: f64) -> Option<Sizing> {
    report.require(&[Requirement { workload: None, value }]);
    let result = report.requirements.remove(0);
    assert!(result.sizing.iter().all(|sizing| result.sentence.ends_with(&sizing.sentence)));
    result.sizing
}

fn verdict(report: Report) -> (Obstacle, Option<bool>) {
    let sizing = sized(report, 40.0).unwrap();
    (sizing.obstacle, sizing.more_cores_help)
}

fn waiting_for_a_core(threads: f64) -> impl Fn(&mut Trial) {
    move |trial| trial.resources.server.run_queue_seconds = Some(threads)
}

#[test]
fn a_rate_needs_its_operations_cpu_time_and_held_connections() {
    let run = scheduled(single_sweep(&[100.0, 400.0, 500.0]), |slot| {
        // 2 ms for each operation, and a tenth of a core for none.
        let cores = 0.1 + slot.value.min(421.0) * 0.002;
        let mut trial = slot.queued(&Queue::new(4, 9.5)).using(cores, cores / 4.0, 0.05);
        let cpu_seconds = Some(trial.counts.completed as f64 * 0.0005);
        trial.resources.services.insert("db".into(), ServerUsage { cpu_seconds, ..Default::default() });
        trial
    });
    let mut report = analyse(run);
    assert_eq!(sized(report.clone(), 400.0), None);
    assert_says(&sized(report.clone(), 2_000.0).unwrap().sentence, "The connections to services were not measured");

    let far = sized(report.clone(), 4_000.0).unwrap();
    assert_says(&far.sentence, "as fast as these. It would also need about 2.00 cores for the service db, or fewer");
    assert_eq!((far.server.cores_may_be_fewer, far.services["db"].cores_may_be_fewer), (false, true));

    let seen = ServiceUse { held_ms_per_operation: Some(9.4), full_pool: Some(4), waits_for_lock: None };
    report.series[0].service_use.insert("db".into(), seen);
    let sizing = sized(report, 2_000.0).unwrap();
    assert_says(&sizing.sentence, "2,000/s would need at least 4.10 cores for the server (it had 2),");
    assert_says(&sizing.sentence, "1.00 cores for the service db and 19 connections to db. That is a lower bound");
    assert_says(&sizing.sentence, "More cores alone would not help: the pool to db ran out, with 4 connections.");
}

#[test]
fn clients_need_the_rate_that_they_make_within_their_objective() {
    let sizing = sized(at_a_limit(1, waiting_for_a_core(15.0)), 40.0).unwrap();
    assert_says(
        &sizing.sentence,
        "40 clients, at 2,000/s or more, would need at least 7.60 cores for the server (it had 1).",
    );
    // Within 20 ms each, they would make only 100 a second.
    assert_eq!(sized(at_a_limit(1, waiting_for_a_core(15.0)), 2.0).unwrap().rate, 250.0);
}

#[test]
fn on_one_core_the_threads_that_are_ready_to_run_tell_a_lock_from_a_lack_of_cores() {
    assert_eq!(verdict(at_a_limit(1, waiting_for_a_core(15.0))), (Obstacle::Cores, Some(true)));
    assert_eq!(verdict(at_a_limit(1, waiting_for_a_core(1.8))), (Obstacle::GlobalLock, Some(false)));
    assert_eq!(verdict(at_a_limit(1, waiting_for_a_core(3.4))), (Obstacle::GlobalLock, Some(false)));
    assert_eq!(verdict(at_a_limit(1, waiting_for_a_core(6.5))), (Obstacle::Unknown, None));
    let short_lived = |trial: &mut Trial| trial.resources.server.busiest_thread_cpu_seconds = Some(0.004);
    assert_eq!(verdict(at_a_limit(1, short_lived)), (Obstacle::Unknown, None));
}

#[test]
fn one_thread_is_a_limit_only_if_the_server_had_cores_for_more() {
    let one_thread = |trial: &mut Trial| trial.resources.server.busiest_thread_cpu_seconds = Some(0.94);
    assert_eq!(verdict(at_a_limit(1, one_thread)), (Obstacle::OneThread, None));
    assert_eq!(verdict(at_a_limit(4, one_thread)), (Obstacle::OneThread, Some(false)));
    assert_eq!(verdict(at_a_limit(4, |_| {})), (Obstacle::GlobalLock, Some(false)));
}

#[test]
fn no_core_helps_a_server_that_waits() {
    let idle = |trial: &mut Trial| *trial = trial.clone().using(0.1, 0.01, 0.03);
    assert_eq!(verdict(at_a_limit(2, idle)), (Obstacle::Waiting, Some(false)));

    let backing_off = |trial: &mut Trial| {
        idle(trial);
        trial.counts.retries = 25;
    };
    assert_eq!(verdict(at_a_limit(2, backing_off)), (Obstacle::Unknown, None));

    let on_disk = |trial: &mut Trial| {
        idle(trial);
        trial.resources.server.disk_wait_share = Some(0.9);
    };
    assert_eq!(verdict(at_a_limit(2, on_disk)), (Obstacle::Disk, Some(false)));

    let mut locked = at_a_limit(2, idle);
    let seen = ServiceUse { waits_for_lock: Some("update stock set n = ?".into()), ..ServiceUse::default() };
    locked.series[0].service_use.insert("db".into(), seen);
    assert_eq!(verdict(locked), (Obstacle::DatabaseLock, Some(false)));
}

#[test]
fn a_full_pool_needs_more_than_it_had_unless_the_cpu_ran_out_first() {
    let with_pool = |crowded: &dyn Fn(&mut Trial)| {
        let mut report = at_a_limit(1, |trial| {
            crowded(trial);
            trial.resources.services.insert("db".into(), ServerUsage { cpu_seconds: Some(1e-4), ..Default::default() });
        });
        let seen = ServiceUse { held_ms_per_operation: Some(1.9), full_pool: Some(10), waits_for_lock: None };
        report.series[0].service_use.insert("db".into(), seen);
        let db = report.series[0].points[1].resources.services.clone();
        report.series[0].points[0].resources.services = db;
        sized(report, 40.0).unwrap()
    };
    let waiting = with_pool(&|trial| {
        *trial = trial.clone().using(0.1, 0.01, 0.03);
        trial.resources.host = None;
    });
    assert_eq!((waiting.more_cores_help, waiting.services["db"].connections), (Some(false), Some(11)));
    assert!(!waiting.sentence.contains("cores for the service db"), "{}", waiting.sentence);
    let busy = with_pool(&waiting_for_a_core(15.0));
    assert_eq!((busy.more_cores_help, busy.services["db"].connections), (None, Some(4)));
}

#[test]
fn a_server_with_cores_to_spare_shows_neither_a_lack_of_them_nor_a_limit_of_one_thread() {
    let unexplained = |used: f64, busiest: f64, threads: u32| {
        let mut report = at_a_limit(8, |trial| {
            let server = &mut trial.resources.server;
            (server.cpu_seconds, server.busiest_thread_cpu_seconds) = (Some(used), Some(busiest));
            server.processes = vec![ProcessUsage { name: "app".into(), cpu_seconds: used, threads }];
        });
        for point in &mut report.series[0].points {
            point.bottleneck.kind = BottleneckKind::Generator;
        }
        verdict(report)
    };
    assert_eq!(unexplained(1.5, 0.2, 17), (Obstacle::Unknown, None));
    assert_eq!(unexplained(7.5, 0.9, 17), (Obstacle::Cores, Some(true)));
    assert_eq!(unexplained(0.4, 0.39, 17), (Obstacle::Unknown, None));
    assert_eq!(unexplained(0.4, 0.39, 1), (Obstacle::OneThread, Some(false)));
}

#[test]
fn a_capacity_that_needs_retries_says_so() {
    let mut report = analyse(scheduled(single_sweep(&[100.0]), |slot| {
        let mut trial = slot.steady(100.0, 5.0);
        (trial.counts.retries, trial.counts.retried_successes) = (12, 10);
        trial
    }));
    report.require(&[Requirement { workload: None, value: 100.0 }]);
    assert_says(
        &report.sentence,
        "It takes 100/s only thanks to retries: there, 10 of 1,000 operations failed at first.",
    );
    assert!(report.requirements[0].met);
    assert_says(&report.requirements[0].sentence, "which it reaches only thanks to retries");
}
