//! Faults of real services: what becomes of writes, and what a kill leaves. No test looks at a verdict on time.

use crate::support::json::{items, number, text};
use crate::support::{Sandbox, assert_has, eventually, source};
use nix::sys::signal::Signal::{self, SIGINT, SIGKILL};
use serde_json::{Value, json};

const POSTGRES: &str = r#"
services.db = { use = "postgres", seed = [{ postgres.sql = "create table payments (key text primary key)", once = true }] }
counters.payments = { service = "db", postgres.sql = "select count(*) from payments", counts = ["pay"] }
"#;
const REDIS_COUNTER: &str =
    r#"counters.payments = { service = "db", redis = ["SCARD", "payments"], counts = ["pay"] }"#;
const STAND_IN: &str = "services.db = { use = 'stand-in', routes.'GET /' = { json = {} } }";

fn with_store(url: &str, style: &str, keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("payments.py", std::fs::read(source("tests/fixtures/payments.py")).unwrap());
    let command = format!("command = ['/usr/bin/python3', 'payments.py', '{{{{port}}}}', '{url}', '{style}']");
    let pay = "operations.pay = { http = { method = 'POST', path = '/pay' }, writes = true }";
    sandbox.write("capacity.toml", format!("[targets.shop]\n{command}\n{pay}\n{keys}"));
    sandbox
}

/// A service whose second start runs `again` first.
fn with_second_start(again: &str) -> Sandbox {
    let script = format!(
        "if test -e $0/ran; then {again}; fi; touch $0/ran; exec /usr/bin/python3 payments.py $1 http://unused once"
    );
    let service = format!(
        "services.db = {{ command = ['sh', '-c', '{script}', '{{{{dir}}}}', '{{{{port}}}}'], ready.http = {{}} }}"
    );
    with_store("http://127.0.0.1:{{port.db}}/", "once", &service)
}

fn disturbed(sandbox: &Sandbox, fault: &str) -> Value {
    sandbox.measure(&format!("outage --fault {fault} --rate 20 --fault-secs 1 --duration-secs 2")).json()
}

fn record(report: &Value) -> &Value {
    &report["trials"][0]["timeline"]["fault"]
}

#[track_caller]
fn assert_finding(report: &Value, part: &str) {
    let messages: Vec<&str> = items(&report["findings"]).iter().map(|finding| text(&finding["message"])).collect();
    assert_has(&messages.join("\n"), part);
}

#[test]
fn a_retry_after_a_lost_commit_is_found_at_a_light_load() {
    let report = disturbed(&with_store("{{url.db}}", "blind", POSTGRES), "drop");
    assert_finding(&report, "a write was applied twice when the reply of `db` to `COMMIT` did not arrive");
}

#[test]
fn a_write_that_is_acknowledged_after_its_transaction_broke_is_found() {
    let report = disturbed(&with_store("{{url.db}}", "forgets", POSTGRES), "drop");
    assert_finding(&report, "a write was lost when the reply of `db` to `insert into payments");
}

#[test]
fn a_safe_retry_is_no_finding_whatever_it_answers_and_postgres_keeps_its_writes_through_a_kill() {
    let report = disturbed(&with_store("{{url.db}}", "keyed", POSTGRES), "drop,restart");
    assert_eq!(report["findings"], json!([]));
    assert_eq!(record(&report)["lost_replies"], 3, "those to BEGIN, INSERT and COMMIT");
    let restart = &report["trials"][1]["timeline"]["fault"];
    assert!(number(&restart["began_ms"]) > 0.0 && restart["not_restarted"].is_null(), "{restart}");
    assert!(restart["unchecked"].is_null(), "{restart}");
}

#[test]
fn a_retry_after_a_timeout_is_found_and_the_waiting_threads_are_seen() {
    let keys = format!("services.db.use = 'redis'\nenv.TIMEOUT = '0.5'\n{REDIS_COUNTER}");
    let report = disturbed(&with_store("{{url.db}}", "blind", &keys), "stall");
    assert_finding(&report, "a write was applied twice when the reply of `db` to `SADD payments` did not arrive");
    assert!(number(&record(&report)["calls"]["given_up"]) > 0.0);
    assert!(number(&record(&report)["threads"]["waiting"]) > 0.0);
}

#[test]
fn a_retry_that_comes_long_after_its_timeout_is_found() {
    let keys = format!("services.db.use = 'redis'\nenv = {{ TIMEOUT = '0.3', BACKOFF = '1.3' }}\n{REDIS_COUNTER}");
    let report = disturbed(&with_store("{{url.db}}", "blind", &keys), "stall");
    assert_finding(&report, "a write was applied twice when the reply of `db` to `SADD payments` did not arrive");
}

#[test]
fn a_redis_without_its_log_is_named_as_what_lost_the_writes() {
    let report =
        disturbed(&with_store("{{url.db}}", "once", &format!("services.db.use = 'redis'\n{REDIS_COUNTER}")), "restart");
    let cause =
        "a write was lost, and `db` without `appendonly` loses its latest writes when it is killed: the counter";
    assert_finding(&report, cause);
}

#[test]
fn a_service_on_a_unix_socket_is_behind_its_relay_again_after_a_restart() {
    let service = r#"services.db = { socket = "{{dir}}/s", ready.redis = ["PING"], command = [
        "redis-server", "--port", "0", "--unixsocket", "{{dir}}/s", "--dir", "{{dir}}", "--appendonly", "yes"] }"#;
    let report =
        disturbed(&with_store("unix://{{dir.db}}/s", "once", &format!("{service}\n{REDIS_COUNTER}")), "restart");
    assert_eq!((&report["findings"], &record(&report)["unchecked"]), (&json!([]), &Value::Null));
    let steps = items(&report["trials"][0]["timeline"]["services"]["db"]);
    assert!(steps[steps.len() - 3..].iter().any(|step| number(&step["connections_opened"]) > 0.0), "{steps:?}");
}

#[test]
fn a_service_that_cannot_start_again_is_no_failure_of_the_trial() {
    let report = disturbed(&with_second_start("echo corrupt; exit 7"), "restart");
    assert_has(text(&record(&report)["not_restarted"]), "the service `db` ended with exit status 7");
    assert!(record(&report)["ended_ms"].is_null() && report["trials"][0]["trial"]["failure"].is_null());
    assert_has(text(&report["faults"][0]["sentence"]), "db did not start again");
}

#[track_caller]
fn kill_at(sandbox: &Sandbox, flags: &str, event: &str, signal: Signal) {
    let mut run = sandbox.start(&format!("outage --rate 10 --duration-secs 1 {flags}"));
    sandbox.await_event(&mut run, event, 1);
    run.signal(signal);
    let outcome = run.wait();
    if signal == SIGKILL {
        assert!(eventually(|| sandbox.leftovers().is_empty()), "{:?}", sandbox.leftovers());
    } else {
        sandbox.assert_clean();
        let report = outcome.exits(130).json();
        assert_eq!((&report["cleanup_complete"], &report["findings"]), (&json!(true), &json!([])));
    }
}

/// The runs mostly wait, so they go at once.
#[test]
fn a_kill_in_the_middle_of_any_fault_leaves_nothing() {
    for signal in [SIGINT, SIGKILL] {
        std::thread::scope(|scope| {
            for fault in ["slow", "stall", "drop", "restart", "errors"] {
                let flags = format!("--fault {fault} --fault-secs 200 --delay-ms 100000");
                scope.spawn(move || kill_at(&with_store("{{url.db}}", "once", STAND_IN), &flags, "disturbed", signal));
            }
            let starting = with_second_start("echo starting >> events; sleep 600");
            kill_at(&starting, "--fault restart --fault-secs 0.5", "starting", signal);
        });
    }
}
