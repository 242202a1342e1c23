//! The connections that a server sees are those that a real client would have opened.

use crate::support::json::{assert_flawless, total};
use crate::support::{Sandbox, WORK};
use serde_json::Value;

const WATCHED: &str = "--connections {{plan_dir}}/connections";

/// A flawless run in which no connection stayed silent, and how many the server saw.
#[track_caller]
fn watch(fixture: &str, keys: &str, load: &str) -> (Value, u64) {
    let sandbox = Sandbox::with_plan(&format!("{WATCHED} {fixture}"), keys);
    let report = sandbox.measure(&format!("run {load}")).exits(0).json();
    assert_flawless(&report);
    let [opened, spoke] = ["opened", "spoke"].map(|event| sandbox.read("connections").matches(event).count() as u64);
    assert_eq!(opened, spoke);
    (report, opened)
}

#[test]
fn a_server_that_takes_one_connection_at_a_time_is_never_blocked() {
    let login = format!("{WORK}worker_setup = [{{ http.path = '/login' }}]");
    // Besides the load's: readiness, and the logins.
    for (keys, load, others) in
        [(WORK, "--rates 50", 1), (WORK, "--levels 8", 1), (&login, "--rates 50", 129), (&login, "--levels 8", 9)]
    {
        let (report, opened) = watch("--one-at-a-time --service-ms 1", keys, load);
        let calls = total(&report, "succeeded_total");
        assert_eq!(opened, calls + others, "{load}");
        assert_eq!(total(&report, "connections") + total(&report, "reconnects"), calls, "{load}");
    }
}

#[test]
fn a_light_open_loop_keeps_to_a_few_connections_so_that_none_goes_stale() {
    let (report, opened) = watch("--idle-ms 1000", WORK, "--rates 10 --duration-secs 3");
    let used = total(&report, "connections") + total(&report, "reconnects");
    assert_eq!(opened, used + 1);
    // In turn, the 30 operations would take one each.
    assert!(used < 15, "{used}");
}

#[test]
fn a_ladder_connects_before_the_clock_starts_where_connections_are_kept() {
    let (report, opened) = watch("--service-ms 1", WORK, "--levels 8");
    assert_eq!((opened, total(&report, "connections"), total(&report, "reconnects")), (9, 8, 0));
}

#[test]
fn the_few_workers_of_an_open_loop_get_through_every_row() {
    let keys = "data.ids.file = 'ids.csv'\noperations.get.http.path = '/work?{{data.ids.id}}'";
    let sandbox = Sandbox::with_plan("--log {{plan_dir}}/log", keys);
    sandbox.write("ids.csv", "id\na\nb\nc\nd\n");
    let report = sandbox.measure("run --rates 8 --duration-secs 1").exits(0).json();
    let times = ["?a", "?b", "?c", "?d"].map(|id| sandbox.read("log").matches(id).count() as u64);
    let calls = total(&report, "succeeded_total");
    assert_eq!(times, [3, 2, 1, 0].map(|ahead| (calls + ahead) / 4));
}

#[test]
fn an_open_loop_sets_up_only_the_sessions_that_it_uses() {
    let sandbox = Sandbox::new();
    let plan = r#"[targets.redis]
        command = ["redis-server", "--bind", "127.0.0.1", "--port", "{{port}}", "--dir", "{{dir}}", "--save", ""]
        worker_setup = [{ redis = ["INCR", "logins"] }, { redis = ["SELECT", "1"] }]
        operations.wait = { writes = true, steps = [{ redis = ["INCR", "n"] }, { redis = ["BLPOP", "never", "0.1"] }] }
        counters.n = { redis = ["GET", "n"], counts = ["wait"] }
        verify = [{ run = ["sh", "-c", "redis-cli -h 127.0.0.1 -p $0 get logins > logins", "{{port}}"] }]"#;
    sandbox.write("capacity.toml", plan);
    let report = sandbox.measure("run --rates 40 --duration-secs 1").exits(0).json();
    assert_flawless(&report);
    let sessions = total(&report, "connections");
    assert!((2..=40).contains(&sessions), "{sessions}");
    // Kneepoint logs in twice to read the counter.
    assert_eq!(sandbox.read("logins").trim(), (sessions + 2).to_string());
}
