//! A signal in any phase ends the run, keeps what was finished, and leaves nothing behind.

use crate::support::json::{each, number, trials};
use crate::support::{Running, Sandbox, WORK, eventually};
use nix::sys::signal::Signal::{self, SIGINT, SIGKILL, SIGTERM, SIGXCPU};
use serde_json::{Value, json};

/// A command that says when it has begun, and then waits to be stopped.
const ENDLESS_STEP: &str = r#"{ run = ["sh", "-c", "echo step >> events; sleep 600 & wait"] }"#;

/// Signals the run, and gives its report unless the signal leaves it no time for one.
#[track_caller]
fn interrupt(sandbox: &Sandbox, run: Running, signal: Signal) -> Option<Value> {
    assert!(sandbox.leftovers().len() >= 2, "a live run has a process and a directory");
    run.signal(signal);
    let outcome = run.wait();
    if signal == SIGKILL {
        assert!(eventually(|| sandbox.leftovers().is_empty()), "{:?}", sandbox.leftovers());
        return None;
    }
    sandbox.assert_clean();
    let report = outcome.exits(128 + signal as i32).json();
    assert_eq!((&report["status"], &report["cleanup_complete"]), (&json!("interrupted"), &json!(true)));
    assert_eq!(report["findings"], json!([]));
    Some(report)
}

#[track_caller]
fn interrupt_at(event: &str, fixture: &str, keys: &str, seconds: f64) {
    for signal in [SIGINT, SIGTERM, SIGKILL] {
        let sandbox = Sandbox::with_plan(fixture, &format!("{WORK}{keys}"));
        let mut run = sandbox.start(&format!("run --levels 2 --duration-secs {seconds}"));
        sandbox.await_event(&mut run, event, 1);
        if let Some(report) = interrupt(&sandbox, run, signal) {
            assert!(trials(&report).is_empty(), "an unfinished trial is no result");
        }
    }
}

#[test]
fn during_setup() {
    interrupt_at("step", "", &format!("setup = [{ENDLESS_STEP}]"), 600.0);
}

#[test]
fn while_waiting_for_readiness() {
    interrupt_at("started", "--never-listen", "ready_timeout = '10m'", 600.0);
}

#[test]
fn during_seeding() {
    interrupt_at("step", "", &format!("seed = [{ENDLESS_STEP}]"), 600.0);
    interrupt_at("load", "--fault hang", "seed = [{ http.path = '/work' }]\nconnection.timeout = '10m'", 600.0);
}

#[test]
fn under_load_on_a_daemon() {
    interrupt_at("load", "--daemonise --service-ms 1", "", 600.0);
}

#[test]
fn during_a_drain_that_would_not_end() {
    interrupt_at("load", "--fault hang", "connection.timeout = '10m'", 0.2);
}

#[test]
fn during_verification() {
    interrupt_at("step", "--service-ms 1", &format!("verify = [{ENDLESS_STEP}]"), 0.05);
}

#[test]
fn while_services_start() {
    for signal in [SIGINT, SIGKILL] {
        let sandbox = Sandbox::new();
        let (first, stuck) = (sandbox.fixture_command("first", ""), sandbox.fixture_command("stuck", "--never-listen"));
        let stuck = format!("services.stuck = {{ command = {stuck}, ready.http = {{}}, ready_timeout = '10m' }}");
        sandbox.plan("", &format!("{WORK}services.first = {{ command = {first}, ready.http = {{}} }}\n{stuck}"));
        let mut run = sandbox.start("run --levels 1");
        sandbox.await_event(&mut run, "started", 2);
        interrupt(&sandbox, run, signal);
        assert_eq!(sandbox.events().len(), 2, "the target never started");
    }
}

#[test]
fn under_load_on_the_reference_server_with_raw_timing_logs() {
    for signal in [SIGTERM, SIGKILL] {
        let sandbox = Sandbox::new();
        let mut run = sandbox.start("run --timings --levels 2 --mixes submit --files 256 --duration-secs 600");
        let mut search = sandbox.program("grep");
        search.args(["-rqs", "--include=*.jsonl", "client.submit"]).arg(sandbox.runs());
        run.await_that("a logged submit", || search.status().unwrap().success());
        interrupt(&sandbox, run, signal);
        assert_eq!(sandbox.list(""), [""; 0]);
    }
}

#[test]
fn finished_trials_are_reported_and_unused_units_returned() {
    // Only the second trial's setup finds the events of a server, and waits.
    let setup = r#"setup = [{ run = ["sh", "-c", "test ! -e events || { echo step >> events; sleep 600; }"] }]"#;
    let sandbox = Sandbox::with_plan("--service-ms 1", &format!("{WORK}{setup}"));
    let mut run = sandbox.start("run --levels 1,2,4,8 --duration-secs 0.25 --report run.json --report run.html");
    sandbox.await_event(&mut run, "step", 1);
    let report = interrupt(&sandbox, run, SIGINT).unwrap();

    assert_eq!(trials(&report).len(), 1);
    assert_eq!(each(&report["series"][0]["points"], "assessment")[1], "not_run");
    assert_eq!(["reserved", "used", "returned"].map(|part| number(&report["units"][part])), [1.0, 0.5, 0.5]);
    assert_eq!(sandbox.read_json("run.json"), report);
    assert!(sandbox.read("run.html").contains("interrupted"));
}

#[test]
fn a_limit_on_cpu_time_interrupts() {
    let sandbox = Sandbox::with_plan("--service-ms 1", WORK);
    let mut run = sandbox.start("run --levels 1 --duration-secs 600");
    sandbox.await_event(&mut run, "load", 1);
    run.signal(SIGXCPU);
    assert_eq!(run.wait().exits(128 + SIGXCPU as i32).says("ulimit -t").json()["status"], "interrupted");
    sandbox.assert_clean();
}

#[test]
fn a_limit_on_file_size_fails_the_write_and_keeps_the_summary() {
    // The step passes only if the signal still ends a child of Kneepoint's.
    let step = r#"setup = [{ run = ["sh", "-c", "head -c 99999 /dev/zero >{{dir}}/big; test $(kill -l $?) = XFSZ"] }]"#;
    let sandbox = Sandbox::with_plan("--service-ms 1", &format!("{WORK}{step}"));
    for (flags, cause) in [("--report run.html", "cannot write the report run.html"), ("--json", "standard output")] {
        let run = sandbox.measuring(&format!("run --levels 1 {flags}"));
        // The limit does not apply to a pipe, which takes the messages, and the summary unless it is JSON.
        let redirect = if flags == "--json" { "2>&1 >out.json" } else { "2>&1" };
        let script = format!(r#"set -o pipefail; (ulimit -f 1; exec "$@" {redirect}) | cat"#);
        let mut limited = sandbox.program("bash");
        limited.args(["-c", &script, "bash"]).arg(run.get_program()).args(run.get_args());
        sandbox.finish(&mut limited).exits(4).prints(cause).prints("ulimit -f").prints("p99");
    }
    assert!(!sandbox.path("run.html").exists());
}

#[test]
fn during_a_pause() {
    let sandbox = Sandbox::with_plan("--service-ms 1", WORK);
    let mut run = sandbox.start("run --levels 1,2 --pause-secs 600");
    sandbox.await_event(&mut run, "load", 1);
    run.await_that("the server's end", || sandbox.leftovers().iter().all(|left| !left.contains("--events")));
    assert_eq!(trials(&interrupt(&sandbox, run, SIGTERM).unwrap()).len(), 1);
}

#[test]
fn a_second_signal_cuts_the_grace_period_short() {
    let stop = r#"stop = { grace = "10m", run = ["sh", "-c", "echo stopping >> events"] }"#;
    let sandbox = Sandbox::with_plan("--ignore-term --service-ms 1", &format!("{WORK}{stop}"));
    let mut run = sandbox.start("run --levels 1 --duration-secs 600");
    sandbox.await_event(&mut run, "load", 1);
    run.signal(SIGINT);
    sandbox.await_event(&mut run, "stopping", 1);
    interrupt(&sandbox, run, SIGINT);
}

#[test]
fn an_interrupted_comparison_decides_nothing() {
    let sandbox = Sandbox::with_plan("--service-ms {{var.ms}}", WORK);
    let mut run = sandbox.start("ab --base ms=1 --candidate ms=2 --levels 1 --repeat 4 --duration-secs 600");
    sandbox.await_event(&mut run, "load", 1);
    run.signal(SIGINT);
    let comparison = run.wait().exits(130).json();
    assert_eq!((&comparison["status"], &comparison["verdict"]), (&json!("interrupted"), &json!("inconclusive")));
    sandbox.assert_clean();
}
