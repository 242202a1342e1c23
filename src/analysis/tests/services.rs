//! A web application on a database: what ran out, and what an operation cost.

use super::*;
use crate::report::Format;
use BottleneckKind as Kind;

/// The cores that each used, on average over its own time.
#[derive(Clone, Copy)]
struct Usage {
    host_cores: u32,
    /// Single-threaded processes of the application, each with a connection to the database.
    workers: u32,
    application: f64,
    database: f64,
    /// The database's threads that were ready and had no core.
    queued: f64,
    other_work: f64,
    pairing: Pairing,
}

const DROPPED_INDEX: Usage = Usage {
    host_cores: 2,
    workers: 4,
    application: 0.22,
    database: 1.63,
    queued: 0.0,
    other_work: 0.0,
    pairing: Pairing::Trials,
};
const IN_SLICES: Usage = Usage { pairing: Pairing::Slices, ..DROPPED_INDEX };
const GENERATOR: f64 = 0.02;

fn trial(slot: Slot<'_>, usage: Usage) -> Trial {
    let Usage { host_cores, workers, application, database, queued, other_work, pairing } = usage;
    let mut trial = slot.steady(50.0, 160.0).using(0.0, 0.0, GENERATOR);
    let seconds = trial.times.window_ms / 1e3;
    let server = |name: &str, cores: f64, queued: f64| {
        let each = cores * seconds / f64::from(workers);
        ServerUsage {
            cpu_seconds: Some(cores * seconds),
            busiest_thread_cpu_seconds: Some(each),
            run_queue_seconds: Some(queued * seconds),
            disk_write_bytes: Some(8_192),
            peak_rss_bytes: Some(100 << 20),
            cores: Some(host_cores),
            processes: vec![ProcessUsage { name: name.into(), cpu_seconds: each, threads: 1 }; workers as usize],
            ..ServerUsage::default()
        }
    };
    trial.resources.server = server("gunicorn", application, 0.0);
    trial.resources.services.insert("db".into(), server("postgres", database, queued));
    let cores = f64::from(host_cores);
    let idle = (cores - application - database - GENERATOR - other_work).max(0.0);
    // In slices, the machine is watched for as long again while the other side does the same.
    let watched = if pairing == Pairing::Slices { 2.0 * seconds } else { seconds };
    trial.resources.host =
        Some(HostUsage { total_seconds: cores * watched, idle_seconds: idle * watched, ..Default::default() });
    trial.pair.pairing = pairing;
    trial
}

fn report(config: Config, usage: Usage) -> Report {
    let mut run = scheduled(config, |slot| trial(slot, usage));
    run.host.cores = usage.host_cores;
    analyse(run)
}

fn bottleneck(usage: Usage) -> Bottleneck {
    let mut config = ladder(&["head"], &[8.0]);
    config.operations[0].objective = Objective::default();
    report(config, usage).series.remove(0).points.remove(0).bottleneck
}

#[test]
fn cores_that_a_server_and_its_database_fill_are_the_cpu_of_whichever_used_most() {
    for (usage, service) in [
        (DROPPED_INDEX, Some("db")),
        (IN_SLICES, Some("db")),
        (Usage { workers: 2, application: 0.11, database: 1.45, ..IN_SLICES }, Some("db")),
        (Usage { application: 1.0, database: 0.71, ..DROPPED_INDEX }, None),
        (Usage { application: 1.0, database: 0.71, ..IN_SLICES }, None),
        (Usage { application: 0.4, database: 1.0, queued: 1.2, ..IN_SLICES }, Some("db")),
        (Usage { application: 0.6, database: 1.0, other_work: 0.2, ..DROPPED_INDEX }, Some("db")),
    ] {
        let found = bottleneck(usage);
        assert_eq!((found.kind, found.service.as_deref()), (Kind::ServerCpu, service), "{}", found.evidence);
    }
    assert_eq!(
        bottleneck(IN_SLICES).evidence,
        "The CPU ran out: of 2 cores, the service db used 1.63, the server 0.22 and the generator 0.02."
    );
}

#[test]
fn a_rate_that_fails_on_those_cores_names_the_database() {
    let point = report(single_sweep(&[50.0]), DROPPED_INDEX).series.remove(0).points.remove(0);
    assert_eq!((point.assessment, point.attribution), (Assessment::Failed, Attribution::Server));
    assert_eq!((point.bottleneck.kind, point.bottleneck.service.as_deref()), (Kind::ServerCpu, Some("db")));
}

#[test]
fn the_hosts_cpu_is_named_only_with_other_work() {
    for (usage, other_work) in [(DROPPED_INDEX, "other work 0.98"), (IN_SLICES, "other work at least 0.98")] {
        let found = bottleneck(Usage { application: 0.1, database: 0.9, queued: 2.0, other_work: 0.98, ..usage });
        assert_eq!(found.kind, Kind::HostCpu);
        assert_says(&found.evidence, "the service db used 0.90, the server 0.10");
        assert_says(&found.evidence, other_work);
    }
}

#[test]
fn what_the_other_side_does_in_its_slices_is_no_other_work() {
    let usage = Usage { workers: 8, application: 0.3, database: 0.6, queued: 0.1, ..IN_SLICES };
    let series = series_of(ladder(&["head"], &[8.0]), |slot| {
        let mut trial = trial(slot, usage);
        trial.resources.host.as_mut().unwrap().idle_seconds /= 2.0;
        trial
    });
    assert_eq!(series.points[0].bottleneck.kind, Kind::Waiting);
}

#[test]
fn workers_that_all_wait_for_a_busy_database_run_out_with_cores_to_spare() {
    for usage in [
        Usage { host_cores: 16, application: 0.9, database: 2.9, ..DROPPED_INDEX },
        Usage { host_cores: 16, application: 0.7, database: 2.5, ..IN_SLICES },
        Usage { workers: 1, application: 0.3, database: 0.68, ..DROPPED_INDEX },
    ] {
        let found = bottleneck(usage);
        assert_eq!((found.kind, found.service.as_deref()), (Kind::Workers, Some("db")), "{}", found.evidence);
    }
    let one_for_each_client = Usage { host_cores: 16, workers: 8, application: 2.0, database: 5.7, ..DROPPED_INDEX };
    assert_eq!(bottleneck(one_for_each_client).kind, Kind::None);
}

#[test]
fn nothing_is_called_idle_while_most_of_the_cores_are_in_use() {
    let found = bottleneck(Usage { workers: 8, application: 0.7, database: 0.7, ..DROPPED_INDEX });
    assert_eq!(found.kind, Kind::Unknown);
    assert_says(&found.evidence, "nothing was clearly at its limit: of 2 cores, the server used 0.70, the service db");
}

#[test]
fn a_lock_in_a_database_that_writes_is_waiting_though_short_trials_had_no_look_at_the_disk() {
    assert_eq!(bottleneck(Usage { application: 0.1, database: 0.1, ..IN_SLICES }).kind, Kind::Waiting);
}

#[test]
fn an_operations_cpu_time_is_given_for_each_and_in_all() {
    let report = report(ladder(&["head"], &[8.0]), DROPPED_INDEX);
    let mut resources = report.series[0].points[0].resources.clone();
    assert_eq!(resources.total_cpu_ms_per_operation.map(f64::round), Some(37.0));
    let words = report.render(Format::Markdown).split_whitespace().collect::<Vec<_>>().join(" ").replace('\\', "");
    assert_says(&words, "the server and its services used up to 200 MiB of memory (100 MiB in the server and 100 MiB");
    assert_says(&words, "37.0 ms of CPU for each operation (4.40 ms in the server and 32.6 ms in db).");
    assert_says(&report.render(Format::Csv), ",db=32.");
    resources.services.insert("cache".into(), ServerResources::default());
    assert_says(&cpu_per_operation(&resources).unwrap(), "32.6 ms in db; not counting cache)");
}
