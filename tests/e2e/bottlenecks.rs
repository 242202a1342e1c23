//! Fixtures that are bound by one thing each. Other work on the machine can take the very core or disk that a
//! diagnosis rests on, so these pin the evidence. The rules are tested on simulated trials, and whole diagnoses of
//! real servers by `scripts/bench.py bottlenecks`.

use crate::support::json::{each, items, number, point};
use crate::support::{Sandbox, WORK};
use serde_json::{Value, json};

fn ladder(fixture: &str, flags: &str) -> Value {
    Sandbox::with_plan(fixture, WORK)
        .measure(&format!("run --duration-secs 0.6 --read-p95-ms 60000 {flags}"))
        .exits(0)
        .json()
}

#[test]
fn a_pool_gives_its_own_pace_and_leaves_the_server_idle() {
    let report = ladder("--slots 1 --service-ms 20", "--levels 8");
    let point = point(&report, 0);
    assert!(number(&point["trials"][0]["completed"]) <= 600.0 / 20.0, "{}", point["throughput"]);
    assert!(number(&point["resources"]["server"]["cores"]) < 0.25, "{}", point["resources"]);
}

#[test]
fn the_cpu_of_one_busy_thread_is_counted_as_that_threads() {
    let report = ladder("--cpu 1000000", "--levels 1");
    let resources = &point(&report, 0)["resources"];
    let (cores, thread) = (number(&resources["server"]["cores"]), number(&resources["server"]["busiest_thread"]));
    assert!(thread > 0.8 * cores && cores > 2.0 * number(&resources["generator_cores"]), "{resources}");
    assert!(number(&resources["server"]["cpu_ms_per_operation"]) > 0.0);
}

/// The usual folder for temporary files may be on a disk or in memory, so each run gets a folder of a known sort.
fn syncing_under(folder: &str) -> Value {
    let sandbox = Sandbox::with_plan("--fsync", &WORK.replace("expect", "writes = true, expect"));
    let mut run = sandbox.measuring("run --levels 8 --duration-secs 0.6 --json");
    sandbox.finish(run.args(["--temp-dir", folder])).exits(0).json()
}

#[test]
fn syncs_on_a_disk_are_counted_as_its_writes() {
    let report = syncing_under(env!("CARGO_TARGET_TMPDIR"));
    assert!(!items(&each(&report["warnings"], "kind")).contains(&json!("tmpfs")));
    let point = point(&report, 0);
    let server = &point["resources"]["server"];
    assert!(number(&server["disk_write_bytes_per_second"]) >= 0.5 * 4096.0 * number(&point["throughput"]), "{server}");
}

#[cfg(target_os = "linux")]
#[test]
fn syncs_in_memory_earn_a_warning() {
    assert!(items(&each(&syncing_under("/dev/shm")["warnings"], "kind")).contains(&json!("tmpfs")));
}

#[cfg(target_os = "linux")]
#[test]
fn a_temporary_folder_in_memory_gives_way_to_a_disk() {
    let sandbox = Sandbox::with_plan("--fsync", &WORK.replace("expect", "writes = true, expect"));
    let mut run = sandbox.command("run --levels 1 --duration-secs 0.3 --warmup-secs 0 --repeat 1 --allow-debug --json");
    run.env("TMPDIR", "/dev/shm").env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    let report = sandbox.finish(&mut run).exits(0).json();
    assert!(report["host"]["filesystem"].as_str().is_some_and(|kind| kind != "tmpfs"), "{}", report["host"]);
}
