//! Ceilings refuse and never cut; units are booked and returned.

use crate::support::json::{items, number};
use crate::support::{Sandbox, WORK, eventually, source};
use nix::sys::signal::Signal::SIGKILL;
use serde_json::json;

/// What the ledger has charged, once no run holds a booking.
#[track_caller]
pub fn units_used(sandbox: &Sandbox) -> f64 {
    let ledger = sandbox.read_json("units.json");
    assert_eq!(ledger["bookings"], json!([]));
    ledger["used"].as_object().unwrap().values().map(number).sum()
}

#[test]
fn the_worked_rate_sweep_takes_54_minutes_and_is_refused_under_30() {
    let sandbox = Sandbox::new();
    std::fs::copy(source("tests/fixtures/plans/rate-sweep.toml"), sandbox.path("sweep.toml")).unwrap();
    let schedule = sandbox.kneepoint("run sweep.toml --dry-run --json").exits(0).json();
    assert_eq!((items(&schedule["trials"]).len(), number(&schedule["scheduled_seconds"])), (18, 54.0 * 60.0));
    sandbox.kneepoint("run sweep.toml --dry-run").exits(0).prints("54 min");

    sandbox.write("policy.toml", "max_duration = '30m'");
    sandbox.kneepoint("run sweep.toml --dry-run --policy policy.toml").refuses("54 min").says("max_duration");
    let mut run = sandbox.command("run sweep.toml --allow-debug");
    sandbox.finish(run.env("KNEEPOINT_POLICY", "policy.toml")).refuses("54 min");
}

#[test]
fn a_value_over_a_ceiling_is_refused_before_the_lower_ones_run() {
    let sandbox = Sandbox::with_plan("--service-ms {{var.ms}}", &format!("{WORK}[vars]\nms = 1"));
    sandbox.write("policy.toml", "max_rate = 100\nmax_clients = 4\nmax_duration = '5s'");
    sandbox.measure("run --policy policy.toml --rates 10,101").refuses("max_rate").says("101");
    sandbox.measure("run --policy policy.toml --levels 1,5").refuses("max_clients");
    // Three seconds a side: both count.
    let pairs = "ab --policy policy.toml --levels 1 --base ms=1 --candidate ms=2 --repeat 3 --duration-secs 1";
    sandbox.measure(pairs).refuses("max_duration");
    assert_eq!(sandbox.events(), [""; 0]);
}

#[test]
fn the_ledger_charges_what_ran_even_for_a_killed_run() {
    let sandbox = Sandbox::with_plan("--service-ms 1", WORK);
    sandbox.write("policy.toml", "[units]\nmonthly = 1300\nledger = 'units.json'");
    sandbox.kneepoint("run --policy policy.toml --dry-run").exits(0);
    assert_eq!(sandbox.list(""), ["capacity.toml", "policy.toml"]);

    let long = "run --policy policy.toml --levels 1,2 --duration-secs 600";
    let mut killed = sandbox.start(long);
    sandbox.await_event(&mut killed, "load", 1);
    sandbox.start(long).wait().refuses("units");
    killed.signal(SIGKILL);
    killed.wait();
    assert!(eventually(|| sandbox.leftovers().is_empty()));

    sandbox.measure("run --policy policy.toml --levels 1 --duration-secs 0.25").exits(0);
    assert_eq!(units_used(&sandbox), 600.25);
}

#[test]
fn every_command_warns_of_a_policy_with_no_ceiling() {
    let sandbox = Sandbox::with_plan("--service-ms {{var.ms}}", &format!("{WORK}[vars]\nms = 1"));
    sandbox.write("empty.toml", "schema = 1\n# max_rate = 10\n");
    for command in ["run --dry-run", "ab --dry-run --base ms=1 --candidate ms=2", "check", "mcp"] {
        sandbox.kneepoint(&format!("{command} --policy empty.toml")).says("empty.toml sets no ceiling");
    }
    sandbox.write("policy.toml", "max_rate = 10");
    assert_eq!(sandbox.kneepoint("run --dry-run --policy policy.toml").exits(0).stderr, "");
}

#[test]
fn an_automatic_warmup_is_booked_at_its_bound() {
    let sandbox = Sandbox::with_plan("", WORK);
    let run = "run --dry-run --levels 1 --repeat 1 --warmup-secs";
    sandbox.kneepoint(&format!("{run} auto")).exits(0).prints("up to 30 s of warm-up").prints("1 trial, up to 40 s");
    sandbox.write("policy.toml", "max_duration = '20s'");
    sandbox.kneepoint(&format!("{run} auto --policy policy.toml")).refuses("max_duration");
    sandbox.kneepoint(&format!("{run} auto:10 --policy policy.toml")).exits(0);
}
