//! `spike`, `soak` and `tune` on real servers. Verdicts that rest on timing are tested on the simulated queue.

use crate::support::json::{each, items, number, text};
use crate::support::{APPEND, Outcome, Sandbox, WORK, assert_has, source};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const EVERY_FORMAT: &str = "--report a.json --report a.html --report a.md --report a.xml --report a.csv";

#[track_caller]
fn assert_fits_its_schema(sandbox: &Sandbox, kind: &str) {
    sandbox.write("schema", sandbox.kneepoint(&format!("schema {kind}")).exits(0).stdout);
    sandbox
        .finish(sandbox.program("/usr/bin/python3").arg(source("tests/e2e/validate.py")).args(["schema", "a.json"]))
        .exits(0);
    sandbox.kneepoint("report a.json --report b.html").exits(0);
    assert!(sandbox.read("a.html") == sandbox.read("b.html"));
}

fn trend<'a>(soak: &'a Value, resource: &str, service: Option<&str>) -> &'a Value {
    items(&soak["trends"])
        .iter()
        .find(|trend| trend["resource"] == resource && trend["service"] == json!(service))
        .unwrap()
}

#[test]
fn a_server_that_dies_in_the_burst_has_not_recovered() {
    let sandbox = Sandbox::with_plan("--fault die --at 200", WORK);
    let words = format!("spike --rate 50 --peak 400 --spike-secs 1 --duration-secs 1 {EVERY_FORMAT}");
    let spike = sandbox.measure(&words).exits(1).json();
    assert_eq!((&spike["verdict"], &spike["recovery_seconds"]), (&json!("not_recovered"), &json!(null)));
    assert_has(text(&spike["sentence"]), "the server ended with exit status 7");
    assert_has(&sandbox.read("a.xml"), "<failure");
    assert_fits_its_schema(&sandbox, "spike");
    let mut page = sandbox.page("a.html");
    page.sees_in(".answer dd.bad", "not recovered");
    page.sees_without_scrolling(".answer p");
    page.sees_in("pre:has(~ .charts)", "dying at request 200");
    page.sees_in(".chart .keys", "the burst");
    page.counts(".chart .rule.good", "== 0");
}

#[test]
fn a_spike_keeps_the_invariants_and_sends_what_it_was_asked() {
    let sandbox = Sandbox::with_plan("--fault drop-write --at 100", APPEND);
    let chatty = r#"command = ["sh", "-c", "echo 'warning: no room'; seq -f 'GET /%g 200' 900; exec \"$@\"", "sh", "#;
    sandbox.write("capacity.toml", sandbox.read("capacity.toml").replace("command = [", chatty));
    let words = "spike --rate 50 --peak 200 --spike-secs 1 --duration-secs 1 --report a.html";
    let spike = sandbox.measure(words).exits(3).json();
    let due: f64 = items(&spike["timeline"]["steps"]).iter().map(|step| number(&step["due"])).sum();
    assert_eq!((due, &spike["findings"][0]["invariant"]), (300.0, &json!("counter")));
    let mut page = sandbox.page("a.html");
    page.sees_in(".answer p", "a write was lost");
    page.sees("warning: no room");
}

#[test]
fn a_soak_finds_a_descriptor_leak_and_follows_services_too() {
    let sandbox = Sandbox::new();
    let service =
        format!("services.cache = {{ command = {}, ready.http = {{}} }}", sandbox.fixture_command("cache", ""));
    sandbox.plan("--fault leak-descriptor", &format!("{WORK}{service}"));
    let soak = sandbox.measure(&format!("soak --rate 100 --duration-secs 6 --max-in-flight 2 {EVERY_FORMAT}")).json();
    let leak = trend(&soak, "descriptors", None);
    assert_eq!((&leak["verdict"], number(&leak["per_operation"]).round()), (&json!("degrading"), 1.0), "{leak}");
    assert_eq!(trend(&soak, "descriptors", Some("cache"))["verdict"], "stable");
    assert_fits_its_schema(&sandbox, "soak");
}

#[test]
fn an_interrupted_soak_reports_what_it_has_seen() {
    let sandbox = Sandbox::with_plan("--log {{plan_dir}}/log", WORK);
    let mut run = sandbox.start("soak --rate 100 --duration-secs 120");
    run.await_that("three seconds of load", || {
        std::fs::read_to_string(sandbox.path("log")).is_ok_and(|log| log.lines().count() > 300)
    });
    run.signal(Signal::SIGINT);
    let soak = run.wait().exits(130).json();
    sandbox.assert_clean();
    assert_eq!((&soak["status"], &soak["cleanup_complete"]), (&json!("interrupted"), &json!(true)));
    assert!(items(&soak["timeline"]["steps"]).len() >= 5 && number(&soak["trial"]["completed"]) >= 200.0);
}

#[test]
fn a_race_lists_the_settings_that_do_not_start_or_lose_writes() {
    let sandbox = Sandbox::new();
    let command =
        sandbox.fixture_command("", "--service-ms 20 --slots {{var.slots}} --fault drop-write --at {{var.lost}}");
    sandbox.write("capacity.toml", format!("[targets.fixture]\ncommand = {command}\n{APPEND}"));
    let words =
        "tune --try slots=1,8,many --try lost=0,3 --clients 8 --submit-p95-ms 20000 --min-change 50% --budget 2m";
    let tuning = sandbox.measure(&format!("{words} {EVERY_FORMAT}")).exits(0).json();
    assert_eq!(tuning["recommended"], json!({ "slots": "8", "lost": "0" }));
    assert_eq!(each(&tuning["ranking"], "standing"), json!(["best", "worse", "failed", "failed", "failed", "failed"]));
    let reasons = each(&tuning["ranking"], "reason").to_string();
    assert_eq!((reasons.matches("did not start").count(), reasons.matches("counter invariant").count()), (2, 2));
    assert_fits_its_schema(&sandbox, "tuning");
}

#[test]
fn a_missing_program_only_loses_the_race() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "capacity.toml",
        format!("[targets.fixture]\ncommand = ['{{{{var.bin}}}}', '--port', '{{{{port}}}}']\n{WORK}"),
    );
    let words = format!(
        "tune --clients 1 --read-p95-ms 20000 --try bin=./absent,{}",
        crate::support::example("fixture").display()
    );
    assert_has(text(&sandbox.measure(&words).exits(0).json()["ranking"][1]["reason"]), "there is no file");
    sandbox.measure("tune --try bin=./absent,./gone").refuses("there is no file");
}

#[test]
fn bad_terms_and_the_policys_ceilings_refuse_them_before_anything_starts() {
    let sandbox = Sandbox::with_plan("--slots {{var.n}}", &format!("{WORK}[vars]\nn = 1"));
    sandbox.write("policy.toml", "max_rate = 500\nmax_duration = '10m'");
    let dry = |words: &str| -> Outcome { sandbox.kneepoint(&format!("{words} --dry-run --policy policy.toml")) };
    dry("spike").exits(0).prints("60% of the limit for 30 s, then twice the limit for 5 s");
    dry("tune --try n=1,2,4").exits(0).prints("A race of 3 settings");
    for (words, cause) in [
        ("spike --rate 100 --peak 900", "rate 900 is over max_rate"),
        ("spike --rate 100 --peak 50", "is no burst"),
        ("soak", "over max_duration"),
        ("soak --rate 1 --duration-secs 90000", "out of bounds"),
        ("tune --try n=1,2 --rate 900", "rate 900 is over max_rate"),
        ("tune --try n=1", "1 combination"),
        ("tune --try m=1,2", "would change nothing"),
        ("tune --try n=1,,2", "a value is empty"),
        ("tune --try n=1,2 --budget 5s", "less than three trials"),
    ] {
        dry(words).refuses(cause);
    }
    assert_eq!(sandbox.events(), [""; 0]);
}
