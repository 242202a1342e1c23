//! A ladder and a sweep on servers with stock settings: the plans of `scripts/bench.py stock` that start quickly.

use crate::real_servers::postgres_var;
use crate::support::json::{assert_flawless, total};
use crate::support::{Sandbox, source};

/// `lifetime` is the number of requests after which the server closes a connection.
#[track_caller]
fn runs_flawlessly(name: &str, lifetime: u64) {
    let (sandbox, plan) = (Sandbox::new(), source(&format!("tests/fixtures/plans/stock/{name}.toml")));
    let plan = std::fs::read_to_string(plan).unwrap();
    let var = if plan.contains("{{var.bin}}") { postgres_var() } else { String::new() };
    sandbox.write("capacity.toml", plan);
    // The sweep's 20 operations would take a connection each if they took them in turn.
    for (load, connections) in [("--levels 12", 12..=12), ("--rates 10 --duration-secs 2", 1..=10)] {
        let report = sandbox.measure(&format!("run {load} {var}")).exits(0).json();
        assert_flawless(&report);
        let [calls, used, reconnects] = ["succeeded_total", "connections", "reconnects"].map(|of| total(&report, of));
        assert!(connections.contains(&used), "{used} connections with {load}");
        // Each worker's last connection is not replaced.
        let closes = calls / lifetime;
        assert!((closes.saturating_sub(used)..=closes).contains(&reconnects), "{reconnects} in {calls} with {load}");
    }
}

#[test]
fn gunicorn_with_sync_workers() {
    runs_flawlessly("gunicorn", 1);
}

#[test]
fn gunicorn_with_threads() {
    runs_flawlessly("gunicorn-threads", u64::MAX);
}

#[test]
fn wsgiref() {
    runs_flawlessly("wsgiref", 1);
}

#[test]
fn uvicorn() {
    runs_flawlessly("uvicorn", u64::MAX);
}

#[test]
fn node() {
    runs_flawlessly("node", u64::MAX);
}

#[test]
fn nginx_with_tls() {
    runs_flawlessly("nginx-tls", 1_000);
}

#[test]
fn postgres() {
    runs_flawlessly("postgres", u64::MAX);
}

#[test]
fn postgres_behind_pgbouncer() {
    runs_flawlessly("pgbouncer", u64::MAX);
}

#[test]
fn redis() {
    runs_flawlessly("redis", u64::MAX);
}
