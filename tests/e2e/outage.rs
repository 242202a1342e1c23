//! `outage` on a small server with a known flaw. Verdicts that rest on timing are tested on a simulated server.

use crate::support::json::{each, text};
use crate::support::{Sandbox, WORK, assert_has, source};
use serde_json::json;

const SHORT: &str = "--rate 40 --fault-secs 1 --duration-secs 2";

fn with_flaw(flaw: &str, keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("checkout.py", std::fs::read(source("tests/fixtures/checkout.py")).unwrap());
    let plan = r#"[targets.shop]
        command = ["/usr/bin/python3", "checkout.py", "server", "{{port}}", "{{port.bank}}", "FLAW"]
        services.bank = { command = ["/usr/bin/python3", "checkout.py", "service", "{{port}}", "{{dir}}"], ready.http = {} }
        operations.home.http = { path = "/home" }
        operations.pay = { http = { method = "POST", path = "/pay" }, writes = true }
        counters.payments = { service = "bank", http = {}, select = "$.payments", counts = ["pay"] }
        "#;
    sandbox.write("capacity.toml", plan.replace("FLAW", flaw) + keys);
    sandbox
}

#[test]
fn a_write_that_is_acknowledged_and_lost_is_a_finding_in_every_format() {
    let sandbox = with_flaw("loses", "");
    let reports = "--report a.json --report a.html --report a.md --report a.xml --report a.csv";
    let outage = sandbox.measure(&format!("outage --fault restart {SHORT} {reports}")).exits(3).json();
    assert_has(text(&outage["findings"][0]["message"]), "When bank is killed and down for 1 s: a write was lost");
    assert_eq!([&outage["kind"], &outage["faults"][0]["service"]], ["outage", "bank"]);
    assert_eq!(outage["config"]["workloads"], json!({ "all operations": { "home": 1, "pay": 1 } }));
    let page = sandbox.read("a.html");
    for part in [r##"<a href="#fault-1">finding</a>"##, r#"<section id="fault-1">"#, "the fault</span>"] {
        assert_has(&page, part);
    }
    assert_eq!(sandbox.read("a.xml").matches("<failure").count(), 3, "the verdict, the findings and the fault");
    let mut visitor = sandbox.page("a.html");
    visitor.sees_in(".answer p", "a write was lost");
    visitor.counts(".answer .good", "== 0");
    sandbox.kneepoint("report a.json --report b.html").exits(0);
    assert!(page == sandbox.read("b.html"));
    sandbox.write("schema", sandbox.kneepoint("schema outage").exits(0).stdout);
    let mut validate = sandbox.program("/usr/bin/python3");
    sandbox.finish(validate.arg(source("tests/e2e/validate.py")).args(["schema", "a.json"])).exits(0);
}

#[test]
fn a_worker_logs_in_again_when_a_restart_has_ended_its_session() {
    let keys = "worker_setup = [{ http.path = '/login' }]\noperations.account.http.path = '/account'\nworkloads.own = { account = 1 }";
    let outage = with_flaw("sound", keys).measure(&format!("outage --fault restart --workloads own {SHORT}")).json();
    assert_has(text(&outage["sentence"]), "The server turned away workers that had logged in, so Kneepoint made");
    assert!(!outage["trials"].to_string().contains("status 401"), "{outage}");
}

#[test]
fn a_login_that_the_fault_stops_fails_no_operation_that_needs_neither() {
    let keys = "worker_setup = [{ http.path = '/login' }]\noperations.account.http.path = '/account'\nworkloads.own = { account = 1, home = 1 }";
    // One worker, so that none has to make its first login during the fault.
    let flags = "--fault restart --workloads own --max-in-flight 1 --rate 10 --fault-secs 1 --duration-secs 2";
    let trials = with_flaw("sound", keys).measure(&format!("outage {flags}")).json()["trials"].to_string();
    let has_errors = |name: &str| trials.contains(&format!(r#""operation":"{name}""#));
    assert_eq!(["account", "home"].map(has_errors), [true, false], "{trials}");
}

#[test]
fn a_service_that_the_server_never_calls_is_not_tried_and_is_no_pass() {
    let sandbox = with_flaw("sound", "services.rates = { use = 'stand-in', routes.'GET /' = { json = {} } }");
    let outage = sandbox.measure(&format!("outage --service rates --fault stall,errors {SHORT}")).exits(4).json();
    assert_eq!(each(&outage["not_tried"], "reason"), json!(["not_called", "not_called"]));
    assert_has(text(&outage["sentence"]), "Nothing was tested. No connection to rates was seen.");
}

#[test]
fn a_budget_of_calls_holds_in_every_command_with_a_steady_load() {
    let keys =
        "operations.price = { http = { path = '/price' }, objective = { calls = 0 } }\nworkloads.read = { price = 1 }";
    let sandbox = with_flaw("sound", keys);
    for command in ["outage --fault errors --fault-secs 0.5", "spike --peak 15 --spike-secs 0.5", "soak"] {
        let report =
            sandbox.measure(&format!("{command} --workloads read --rate 10 --duration-secs 1")).exits(1).json();
        assert_has(text(&report["sentence"]), "Over budget: price makes 1 call, and its objective allows 0.");
    }
}

#[test]
fn a_dry_run_lists_the_faults_and_the_policy_judges_their_time() {
    let sandbox = with_flaw("sound", "");
    sandbox.kneepoint("outage --dry-run").exits(0).prints("stall, drop, restart, errors and slow, for 5 s");
    sandbox.write("policy.toml", "max_duration = '1m'");
    sandbox.kneepoint("outage --dry-run --policy policy.toml").refuses("over max_duration");
    sandbox.kneepoint("outage --dry-run --policy policy.toml --budget 1m").exits(0);
    sandbox.kneepoint("outage --dry-run --fault crash").refuses("slow, stall, drop, restart, errors");
    Sandbox::with_plan("", WORK).kneepoint("outage --dry-run").refuses("has no services");
}
