//! Clients that retry: what they send again, what is counted, and what is still a finding.

use crate::support::json::{each, items, number, point, text, total, trials};
use crate::support::{APPEND, Sandbox, assert_has};
use serde_json::json;

const RETRY: &str = "retry = { times = 2, backoff = '1ms' }";

fn retried_append() -> String {
    APPEND.replace("writes = true", &format!("writes = true, {RETRY}"))
}

#[test]
fn a_retry_is_the_same_request_and_is_counted_apart_from_errors() {
    let path = "/work?{{unique}}-{{seq}}-{{uuid}}-{{random.int 1 999999}}-{{now.ms}}";
    let keys = format!("operations.work = {{ http.path = '{path}', retry = {{ times = 1, backoff = '20ms' }} }}");
    let sandbox = Sandbox::with_plan("--fault unavailable --every 2 --log {{plan_dir}}/log", &keys);
    let report = sandbox.measure("run --levels 1 --report run.json").exits(0).json();
    let (log, succeeded) = (sandbox.read("log"), total(&report, "succeeded_total"));
    let sent: Vec<&str> = log.lines().collect();
    assert!(succeeded >= 2 && sent.len() as u64 == 2 * succeeded - 1, "{log}");
    assert!(sent[1..].chunks(2).all(|tries| tries[0] == tries[1] && tries[0] != sent[0]), "{log}");

    let (point, retries) = (point(&report, 0), json!(succeeded - 1));
    assert_eq!((&point["errors"], &point["retries"], &point["retried_successes"]), (&json!(0), &retries, &retries));
    assert_eq!(point["operations"]["work"]["retries"], retries);
    assert_eq!(each(&trials(&report)[0]["retry_causes"], "cause"), json!(["status 503"]));
    assert!(number(&point["latency_ms"]["max"]) >= 20.0, "latency runs from the first try");
    assert!(items(&each(&report["warnings"], "kind")).contains(&json!("retried")));
    sandbox.kneepoint("report run.json").prints("retries");
}

#[test]
fn only_the_failed_step_is_retried_and_only_so_often_and_never_by_check() {
    let steps = "steps = [{ http.path = '/work?first' }, { http.path = '/work?second' }]";
    let keys = format!("connection.timeout = '1s'\noperations.flow = {{ {steps}, {RETRY} }}");
    let sandbox = Sandbox::with_plan("--fault unavailable --from 2 --log {{plan_dir}}/log", &keys);
    let counts = || ["?first", "?second"].map(|step| sandbox.read("log").matches(step).count());
    let report = sandbox.measure("run --levels 1").json();
    assert_eq!((counts(), total(&report, "errors"), total(&report, "retries")), ([1, 3], 1, 2));

    sandbox.write("log", "");
    sandbox.kneepoint("check").prints("status 503");
    assert_eq!(counts(), [1, 1]);
}

#[test]
fn a_write_that_the_client_sent_twice_may_be_made_twice_but_may_not_be_lost() {
    let sandbox = Sandbox::with_plan("--fault close-unanswered --every 3 --service-ms 1", &retried_append());
    let report = sandbox.measure("run --levels 1").exits(0).json();
    assert_eq!((total(&report, "errors"), &report["findings"]), (0, &json!([])));
    assert!(total(&report, "retries") > 0 && total(&report, "ambiguous") == total(&report, "retries"));

    let sandbox = Sandbox::with_plan("--fault drop-write --at 1 --service-ms 1", &retried_append());
    let report = sandbox.measure("run --levels 1").exits(3).json();
    assert_has(text(&report["findings"][0]["message"]), "1 too few");
}

#[test]
fn a_call_that_timed_out_is_retried_on_a_new_connection_and_in_the_drain() {
    let keys = format!("connection.timeout = '1s'\n{}", retried_append());
    let report = Sandbox::with_plan("--fault hang --at 1", &keys).measure("run --levels 1").exits(0).json();
    assert_eq!(["errors", "retries", "retried_successes"].map(|count| total(&report, count)), [0, 1, 1]);
    assert!(number(&point(&report, 0)["latency_ms"]["max"]) >= 1_000.0);
}

#[test]
fn a_flow_that_loses_its_session_starts_over_after_a_new_login() {
    let sandbox = Sandbox::new();
    // The second step waits for ever, until the first has been made twice. The counter is in the login's database.
    let plan = r#"[targets.cache]
        use = "redis"
        worker_setup = [{ redis = ["SELECT", "3"] }]
        counters.n = { redis = ["GET", "n"], counts = ["add"] }
        [targets.cache.operations.add]
        writes = true
        retry = { times = 1, backoff = "1ms" }
        steps = [
          { redis = ["EVAL", "return redis.call('INCR', 'tries') == 1 and '0' or '0.001'", "0"], capture = "wait" },
          { redis = ["BLPOP", "empty", "{{captured.wait}}"] },
          { redis = ["INCR", "n"] },
        ]
        [targets.cache.connection]
        timeout = "1s""#;
    sandbox.write("capacity.toml", plan);
    let report = sandbox.measure("run --levels 1").exits(0).json();
    assert_eq!(["errors", "retries", "succeeded_total"].map(|count| total(&report, count)), [0, 1, 1]);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn a_login_that_an_operation_needs_is_retried_with_it() {
    let sandbox = Sandbox::new();
    // Each operation ends its session. From the first on, every second login waits until its timeout.
    let plan = r#"[targets.cache]
        use = "redis"
        connection.timeout = "300ms"
        worker_setup = [
          { redis = ["EVAL", "return redis.call('EXISTS', 'begun') == 1 and redis.call('INCR', 'logins') % 2 == 1 and '0' or '0.001'", "0"], capture = "wait" },
          { redis = ["BLPOP", "empty", "{{captured.wait}}"] },
        ]
        [targets.cache.operations.leave]
        writes = true
        retry = { times = 1, backoff = "1ms" }
        steps = [{ redis = ["SET", "begun", "1"] }, { redis = ["CLIENT", "KILL", "TYPE", "normal", "SKIPME", "no"] }]"#;
    sandbox.write("capacity.toml", plan);
    let report = sandbox.measure("run --rates 1 --duration-secs 2.5").json();
    assert_eq!(total(&report, "errors"), 0, "{report}");
    assert!(total(&report, "retries") > 0, "{report}");
}
