//! A server or a machine that misbehaves ends in a true report or a clear error, with nothing left behind.

use crate::support::json::{assert_flawless, assert_reason, each, number, point, text, total, trials};
use crate::support::{APPEND, Sandbox, WORK, assert_has};
use serde_json::{Value, json};

/// The error of a run that could not measure.
#[track_caller]
fn failure(fixture: &str, keys: &str) -> String {
    let run = Sandbox::with_plan(fixture, &format!("{WORK}{keys}")).measure("run --levels 1").exits(4);
    let report = run.json();
    assert_eq!((&report["status"], &report["cleanup_complete"]), (&json!("failed"), &json!(true)));
    run.says(text(&report["error"]).lines().next().unwrap());
    text(&report["error"]).to_owned()
}

/// The cause of the error that the second request meets.
#[track_caller]
fn cause_of(fault: &str, timeout: &str) -> Value {
    let keys = format!("{WORK}connection.timeout = '{timeout}'");
    let report =
        Sandbox::with_plan(&format!("--fault {fault} --at 2"), &keys).measure("run --levels 1").exits(0).json();
    assert_eq!(["succeeded_total", "errors", "samples"].map(|count| total(&report, count)), [1, 1, 2]);
    assert_eq!(point(&report, 0)["assessment"], "failed");
    assert_eq!(each(&point(&report, 0)["error_causes"], "operation"), json!(["work"]));
    point(&report, 0)["error_causes"][0]["cause"].clone()
}

#[test]
fn a_server_that_exits_at_once_is_reported_with_its_status_and_last_words() {
    let error = failure("--say port-in-use --fail-to-start", "");
    assert_has(&error, "status 2");
    assert_has(&error, "port-in-use");
}

#[test]
fn a_server_that_never_gets_ready_is_reported_with_its_last_answer() {
    assert_has(&failure("--never-listen", "ready_timeout = '200ms'"), "ready_timeout");
    assert_has(&failure("--never-ready", "ready_timeout = '1s'"), "503");
}

#[test]
fn a_failed_setup_or_seed_step_is_reported() {
    assert_has(&failure("", r#"setup = [{ run = ["sh", "-c", "echo no schema$0; exit 9", "!"] }]"#), "no schema!");
    assert_has(&failure("", "seed = [{ http.path = '/absent' }]"), "404");
}

#[test]
fn a_run_in_which_nothing_succeeds_has_failed() {
    assert_has(&failure("--fault unavailable", ""), "503");
}

#[test]
fn a_hang_times_out() {
    assert_eq!(cause_of("hang", "500ms"), "timeout");
}

#[test]
fn a_trickle_times_out_though_bytes_keep_coming() {
    assert_eq!(cause_of("trickle", "500ms"), "timeout");
}

#[test]
fn garbage_is_a_protocol_error() {
    assert_eq!(cause_of("garbage", "10m"), "protocol error");
}

#[test]
fn an_endless_reply_is_cut_off() {
    assert_eq!(cause_of("endless", "10m"), "reply too large");
}

#[test]
fn refusals_are_errors_by_status_and_never_throughput() {
    let keys = format!("{WORK}connection.on_error = 'continue'");
    let sandbox = Sandbox::with_plan("--fault unavailable --from 4 --service-ms 1 --log {{plan_dir}}/log", &keys);
    let report = sandbox.measure("run --levels 2 --duration-secs 0.5").exits(0).json();
    let (point, refused) = (point(&report, 0), sandbox.read("log").lines().count() - 3);
    assert_eq!(number(&point["throughput"]), 6.0);
    assert_eq!((&point["errors"], &point["error_causes"][0]["count"]), (&json!(refused), &json!(refused)));
    assert_eq!(point["error_causes"][0]["cause"], "status 503");
}

#[test]
fn a_flood_of_log_lines_stalls_nothing() {
    let report = Sandbox::with_plan("--fault flood-log", WORK).measure("run --levels 2").exits(0).json();
    assert_flawless(&report);
}

#[test]
fn a_server_that_ignores_term_is_killed() {
    let sandbox = Sandbox::with_plan("--ignore-term --service-ms 1", &format!("{WORK}stop.grace = '100ms'"));
    assert_flawless(&sandbox.measure("run --levels 1").exits(0).json());
}

#[test]
fn a_death_in_the_window_is_reported_with_its_status_and_the_run_goes_on() {
    let sandbox = Sandbox::with_plan("--fault die --at 3", APPEND);
    let report = sandbox.measure("run --levels 1,2 --duration-secs 600").exits(0).json();
    assert_eq!(trials(&report).len(), 2);
    let failure = &trials(&report)[0]["failure"];
    assert_eq!((&failure["stage"], &point(&report, 0)["assessment"]), (&json!("load"), &json!("failed")));
    assert_has(text(&failure["message"]), "the server ended with exit status 7. Its last output:\n");
    assert_has(text(&trials(&report)[0]["server_output"]), "dying at request 3");
    assert_reason(point(&report, 0), "errors");
    assert_has(text(&report["series"][0]["sentence"]), "could not be checked");
}

#[test]
fn a_death_between_readiness_and_the_load_is_a_death() {
    for calls in ["seed", "worker_setup"] {
        let sandbox = Sandbox::with_plan("--fault die", &format!("{WORK}{calls} = [{{ http.path = '/work' }}]"));
        let report = sandbox.measure("run --levels 1").exits(4).json();
        let message = "the server ended with exit status 7 before the load began";
        assert_eq!(trials(&report)[0]["failure"]["stage"], "load");
        assert_has(text(&trials(&report)[0]["failure"]["message"]), message);
        assert_has(text(&trials(&report)[0]["server_output"]), "dying at request 1");
    }
}

#[test]
fn the_server_s_output_is_kept_without_secrets_when_a_trial_goes_wrong() {
    let output = |fault: &str, code| {
        let sandbox = Sandbox::with_plan(&format!("--say key={{{{env.API_KEY}}}} {fault}"), WORK);
        let run = sandbox.finish(sandbox.measuring("run --levels 1 --json").env("API_KEY", "open-sesame"));
        trials(&run.exits(code).json())[0]["server_output"].clone()
    };
    assert_eq!(output("", 0), Value::Null);
    for (fault, code) in [("unavailable", 0), ("wrong-body", 3), ("die", 0)] {
        let output = output(&format!("--fault {fault} --at 2"), code);
        assert!(text(&output).starts_with("key=") && !text(&output).contains("sesame"), "{output}");
    }
}

#[test]
fn a_flow_that_outlasts_the_deadline_is_given_up_and_the_run_goes_on() {
    let steps = ["{ http.path = '/work' }"; 64].join(", ");
    let keys = format!(
        "{WORK}operations.long.steps = [{steps}]\nconnection = {{ timeout = '2s', connect_timeout = '500ms' }}"
    );
    let report = Sandbox::with_plan("--service-ms 200 --slots 2", &keys).measure("run --levels 2 --mixes long,work");
    let report = report.exits(0).json();
    let [long, work] = trials(&report)[..] else { panic!("not two trials") };
    assert_eq!((&long["failure"]["stage"], &long["errors"]), (&json!("deadline"), &json!(2)));
    assert_has(text(&long["failure"]["message"]), "gave up 2 operations still under way 2.5 s after the window");
    assert_eq!(each(&long["error_causes"], "cause"), json!(["deadline"]));
    assert_eq!((&work["failure"], &work["errors"]), (&Value::Null, &json!(0)));
}

#[test]
fn two_runs_at_once_keep_to_their_own_and_share_a_ledger_and_a_history() {
    let sandbox = Sandbox::new();
    // Neither measures until both have a server.
    let meet = r#"seed = [{ run = ["sh", "-c", "until [ $(grep -c started events) -ge 2 ]; do sleep 0.01; done"] }]"#;
    sandbox.plan("--service-ms 1", &format!("{APPEND}{meet}"));
    sandbox.write("policy.toml", "[units]\nmonthly = 100\nledger = 'units.json'");
    let start = |levels| {
        sandbox.start(&format!("run --levels {levels} --duration-secs 0.25 --policy policy.toml --history runs"))
    };
    for run in [start("1"), start("1,2")] {
        assert_flawless(&run.wait().exits(0).json());
    }
    sandbox.assert_clean();
    assert_eq!((sandbox.list("runs").len(), crate::policy::units_used(&sandbox)), (2, 0.75));
}

#[test]
fn results_are_not_lost_when_a_report_cannot_be_written_at_the_end() {
    let intruder = r#"verify = [{ run = ["sh", "-c", "printf theirs > taken.json"] }]"#;
    let sandbox = Sandbox::with_plan("--service-ms 1", &format!("{WORK}{intruder}"));
    let run = sandbox.finish(&mut sandbox.measuring("run --levels 1 --report taken.json --report run.html"));
    let rescued = sandbox.list("").into_iter().find(|name| name.starts_with("kneepoint-")).expect("a rescued report");
    run.exits(4).says("taken.json").says(&rescued);
    assert_flawless(&sandbox.read_json(&rescued));
    assert_eq!(sandbox.read("taken.json"), "theirs");
    assert_has(&sandbox.read("run.html"), "</html>");
}
