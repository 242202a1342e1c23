//! What counting shows of routes and keys, what it costs under a policy, and budgets of calls.

use crate::policy::units_used;
use crate::support::json::{each, number, text};
use crate::support::{Sandbox, assert_has, source};
use serde_json::json;

/// `hello` makes three calls, and one more for each cart. The script lies outside the plan's folder.
fn greeter(keys: &str) -> (Sandbox, tempfile::TempDir) {
    let (sandbox, elsewhere) = (Sandbox::new(), tempfile::tempdir().unwrap());
    let script = elsewhere.path().join("greeter.py");
    std::fs::copy(source("tests/fixtures/greeter.py"), &script).unwrap();
    let plan = r#"
        vars.carts = 1
        [targets.shop]
        command = ["/usr/bin/python3", "SCRIPT", "{{port}}"]
        env = { API_URL = "{{url.api}}", REDIS_URL = "{{url.cache}}", WHO = "marina", CARTS = "{{var.carts}}" }
        services.cache = { use = "redis" }
        services.api = { use = "stand-in", routes."/*" = { json = { name = "alice", greet = "whoami" } } }
        operations.hello.http = { path = "/hello" }
    "#;
    sandbox.write("capacity.toml", plan.replace("SCRIPT", script.to_str().unwrap()) + keys);
    (sandbox, elsewhere)
}

#[test]
fn a_word_from_a_reply_or_the_environment_reaches_no_output_and_a_worker_is_said_to_be_unseen() {
    let worker = "services.worker = { command = ['sleep', '60'], env.QUEUE = '{{url.cache}}', ready.run = ['true'] }";
    let (sandbox, _script) = greeter(worker);
    let outcome = sandbox.measure("why --clients 2 --duration-secs 0.5").exits(0);
    let mut diagnosis = outcome.json();
    let statements = json!(["GET /whoami", "GET /greet/?", "GET ?", "GET cart:?:?"]);
    assert_eq!(each(&diagnosis["operations"][0]["calls"], "statement"), statements);
    assert_eq!(diagnosis["background"], json!(["cache: GET ?:inbox:?"]));
    assert_has(&diagnosis["operations"][0]["time"].to_string(), "GET /greet/?");
    assert_has(&diagnosis["unseen"].to_string(), "The calls that the service worker makes to cache are not seen");
    // The plan itself has both words.
    diagnosis["config"].take();
    let shown = format!("{diagnosis}{}", outcome.stderr);
    assert!(!shown.contains("alice") && !shown.contains("marina"), "{shown}");
}

#[test]
fn counting_keeps_to_the_policys_rate_time_and_units() {
    let (sandbox, _script) = greeter("");
    sandbox.write("policy.toml", "max_duration = '3s'");
    sandbox.measure("why --calls --policy policy.toml").refuses("max_duration");
    sandbox.write("policy.toml", "max_rate = 2\n[units]\nmonthly = 100\nledger = 'units.json'");
    sandbox.kneepoint("why --calls --policy policy.toml --dry-run").exits(0).prints("It books 5.1 units");
    let diagnosis = sandbox.measure("why --calls --policy policy.toml").exits(0).json();
    assert!(number(&diagnosis["operations"][0]["requests"]) <= 6.0, "{diagnosis}");
    assert_eq!((units_used(&sandbox), number(&diagnosis["units"]["used"])), (5.1, 5.1));
}

#[test]
fn a_check_and_a_run_fail_over_a_budget_of_calls() {
    let (sandbox, _script) = greeter("operations.hello.objective = { calls = 4 }");
    sandbox.kneepoint("check").exits(0).prints("hello makes 4 calls, within");
    let run =
        sandbox.measure("run --levels 1 --repeat 1 --duration-secs 0.3 --var carts=3 --report run.xml").exits(1).json();
    let expected = "Over budget: hello makes 6 calls, and its objective allows 4. The most frequent is `GET cart:?:?`, sent \
                    to cache 3 times.";
    assert!(text(&run["sentence"]).starts_with(expected), "{}", run["sentence"]);
    assert_eq!(run["config"]["operations"]["hello"]["objective"]["p95_ms"], json!(100.0));
    assert_has(&sandbox.read("run.xml"), "<failure message=\"Over budget");
}

#[test]
fn an_address_that_works_only_on_its_real_port_passes_a_check() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let keys = format!(
        "services.own = {{ address = '127.0.0.1:{port}', ready.run = ['true'] }}\n\
         setup = [{{ run = ['test', '{{{{port.own}}}}', '=', '{port}'] }}]\n"
    );
    let (sandbox, _script) = greeter(&keys);
    sandbox.kneepoint("check").exits(0).prints("The calls to own are not seen");
    let (sandbox, _script) = greeter(&(keys + "operations.hello.writes = true"));
    sandbox.kneepoint("check").exits(0).prints("The calls to own were not counted");
}
