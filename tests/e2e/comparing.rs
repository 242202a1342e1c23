//! `compare`, `ab`, `history` and `--require`.

use crate::support::json::{each, items, number, text};
use crate::support::{APPEND, Sandbox, WORK, assert_has};
use serde_json::{Value, json};

/// Saves a ladder on a fixture that refuses each request from the given one on. In the window, 1 client
/// makes at most 5 requests, 8 clients from 8 to 40, and 64 clients from 64 to 320.
///
/// A debug build claims no capacity and cannot be compared. So the run is made as the only shard, its
/// mark is taken off, and `merge` analyses it again.
fn save_ladder(sandbox: &Sandbox, name: &str, refuses_from: u32) {
    sandbox.plan("--slots 64 --service-ms 60 --fault unavailable --from {{var.limit}}", WORK);
    let words = format!("run --levels 1,8,64 --read-p95-ms 60000 --shard 1/1 --var limit={refuses_from}");
    let mut shard = sandbox.measure(&words).exits(0).json();
    shard["config"]["debug_build"] = json!(false);
    sandbox.write("shard.json", shard.to_string());
    sandbox.kneepoint(&format!("merge shard.json --report {name}")).exits(0);
}

fn edit(sandbox: &Sandbox, from: &str, to: &str, change: impl FnOnce(&mut Value)) {
    let mut report = sandbox.read_json(from);
    change(&mut report);
    sandbox.write(to, report.to_string());
}

#[test]
fn saved_runs_are_compared_directly_and_through_a_history() {
    let sandbox = Sandbox::new();
    save_ladder(&sandbox, "good.json", 1000);
    save_ladder(&sandbox, "bad.json", 7);
    assert_eq!(
        sandbox.read_json("good.json")["series"][0]["capacity"],
        json!({ "value": 64, "ceiling_not_reached": true })
    );
    assert_eq!(
        sandbox.read_json("bad.json")["series"][0]["capacity"],
        json!({ "value": 1, "ceiling_not_reached": false })
    );

    let verdict =
        |words: &str, exit| sandbox.kneepoint(&format!("compare --json {words}")).exits(exit).json()["verdict"].clone();
    assert_eq!(
        verdict("good.json bad.json --report change.md --report change.xml --report change.html", 1),
        "regression"
    );
    assert_has(&sandbox.read("change.md"), "Regression");
    assert_has(&sandbox.read("change.xml"), "<failure");
    assert_eq!(verdict("bad.json good.json", 0), "improvement");
    assert_eq!(verdict("good.json good.json", 0), "no_change");
    edit(&sandbox, "good.json", "cut.json", |report| report["status"] = json!("interrupted"));
    assert_eq!(verdict("good.json cut.json", 5), "inconclusive");

    edit(&sandbox, "good.json", "lossy.json", |report| {
        report["findings"] =
            json!([{ "invariant": "counter", "workload": "work", "value": 1, "repeat": 1, "message": "" }]);
    });
    assert_eq!(verdict("lossy.json lossy.json --report lossy.xml", 0), "no_change");
    assert_has(
        &sandbox.read("lossy.xml"),
        r#"<skipped message="The counter invariant is broken in work in both runs.""#,
    );

    sandbox.kneepoint("report good.json --require 64").exits(0);
    sandbox.kneepoint("report bad.json --require work=8").exits(1).says("its capacity is 1 client");

    let refused = |cause, change: fn(&mut Value)| {
        edit(&sandbox, "good.json", "other.json", change);
        sandbox.kneepoint("compare good.json other.json").refuses(cause);
    };
    refused("debug build", |report| report["config"]["debug_build"] = json!(true));
    refused("timing run", |report| report["config"]["timings"] = json!(true));
    refused("windows differ", |report| report["config"]["duration_ms"] = json!(5000.0));

    // The last run of main is the base, though a later one of another branch is there.
    for (day, branch, run) in [(1, "main", "bad.json"), (2, "main", "good.json"), (3, "topic", "bad.json")] {
        edit(&sandbox, run, &format!("runs/{day}.json"), |report| {
            report["started_at"] = json!(format!("2001-01-0{day}T00:00:00Z"));
            report["config"]["vars"] = json!({});
            report["host"]["git"] = json!({ "commit": day.to_string().repeat(40), "branch": branch, "dirty": false });
        });
    }
    sandbox.write("runs/torn.json", &sandbox.read("good.json")[..500]);
    let against_main = sandbox.kneepoint("compare --json --history runs --branch main bad.json").exits(1).json();
    assert_eq!(against_main["base"]["git"]["commit"], "2".repeat(40));
    assert_has(&against_main["warnings"].to_string(), "torn.json");
    sandbox.kneepoint("compare --history runs --branch absent bad.json").refuses("absent");
    sandbox.kneepoint("history runs --report trend.html").exits(0).prints("2222222").prints("torn.json");
    assert_eq!(sandbox.kneepoint("history runs --json").json()["trends"][0]["capacity_range"], json!([1.0, 64.0]));
}

#[test]
fn a_run_joins_a_history_with_the_commit_of_its_plan() {
    let sandbox = Sandbox::with_plan("--service-ms 1", WORK);
    let git = |words: &str| {
        let mut git = sandbox.program("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "maintenance.auto=false"]);
        sandbox.finish(git.args(words.split(' '))).exits(0).stdout
    };
    git("init --initial-branch=trunk");
    git("add capacity.toml");
    git("commit --message=plan");
    let report = sandbox.measure("run --levels 1 --history runs").exits(0).json();
    assert_eq!(
        report["host"]["git"],
        json!({ "commit": git("rev-parse HEAD").trim(), "branch": "trunk", "dirty": false })
    );
    assert_eq!(sandbox.read_json(&format!("runs/{}", sandbox.list("runs")[0])), report);
}

#[test]
fn a_required_capacity_gates_the_run() {
    let sandbox = Sandbox::with_plan("--service-ms 1", WORK);
    let require = |words: &str| sandbox.measure(&format!("run --levels 2 --read-p95-ms 60000 --require {words}"));
    require("work=4").exits(1).says("required of work").says("cannot be met");
    require("2 --shard 1/2 --repeat 2").refuses("kneepoint merge");
    // A debug build claims no capacity, so it meets no requirement.
    require("2").exits(i32::from(cfg!(debug_assertions)));
    require("wrok=2").refuses("wrok");

    let lossy = Sandbox::with_plan("--service-ms 1 --fault drop-write", APPEND);
    lossy.measure("run --levels 1 --require 4").exits(3);
}

#[test]
fn pairs_show_a_smaller_pool_as_a_regression_of_waiting() {
    let sandbox = Sandbox::with_plan("--service-ms 20 --slots {{var.pool}}", WORK);
    let words = "ab --base pool=16 --candidate pool=1 --levels 16 --repeat 5 --duration-secs 0.2 --report ab.json";
    let comparison = sandbox.measure(words).exits(1).json();
    assert_eq!((&comparison["kind"], &comparison["verdict"]), (&json!("comparison"), &json!("regression")));
    let metrics = each(&comparison["changes"], "metric");
    assert_eq!(json!(items(&metrics)[..5]), json!(["throughput", "p50", "p99", "cpu", "memory"]));
    let throughput = &comparison["changes"][0];
    assert!(number(&throughput["candidate"]) <= 50.0 && number(&throughput["interval"][1]) < 1.0, "{throughput}");
    assert_eq!(comparison["candidate"]["report"]["series"][0]["points"][0]["bottleneck"]["kind"], "waiting");
    assert_eq!(comparison["paired"]["units"]["used"], 2.0);
    assert_eq!(sandbox.events().iter().filter(|event| *event == "started").count(), 10);
    let saved = sandbox.kneepoint("report ab.json --report ab.html");
    saved.prints("Regression").prints("Candidate's bottleneck at 16 clients: waiting. ");
    assert_has(&sandbox.read("ab.html"), "bottleneck at 16 clients");
}

#[test]
fn a_write_that_only_the_candidate_loses_outranks_the_figures() {
    let sandbox = Sandbox::with_plan("--service-ms 1 --fault drop-write --at {{var.lost}}", APPEND);
    let words = "ab --levels 1 --repeat 3 --duration-secs 0.1 --base lost=0";
    let lossy = sandbox.measure(&format!("{words} --candidate lost=1")).exits(3).json();
    assert_eq!(lossy["verdict"], "regression");
    assert_has(text(&lossy["sentence"]), "(a write was lost)");
    sandbox.measure(&format!("{words} --candidate lsot=1")).refuses("lsot");
}

#[test]
fn the_page_of_a_candidate_that_errs_shows_its_errors_and_its_output_on_a_phone() {
    let sandbox = Sandbox::with_plan("--service-ms 1 --say listening --fault unavailable --every {{var.nth}}", WORK);
    let words = "ab --base nth=1000000 --candidate nth=2 --levels 1 --repeat 5 --duration-secs 0.2 --report ab.html";
    sandbox.measure(words).exits(1);
    let mut page = sandbox.page("ab.html");
    page.sees_in(".answer dd.bad", "regression");
    page.sees_in("#workload-1 tr.marked", "errors at 1 client");
    page.sees_in("#workload-1 tr.marked [data-leads]", "0% to ");
    page.sees("The cause was status 503, in the candidate");
    page.sees_in("#workload-1 > pre", "listening");
    page.counts("#workload-1 .chart-changes .good", "== 0");
}

#[test]
fn two_variables_get_the_usual_budget_or_what_their_flags_need() {
    let sandbox = Sandbox::with_plan("--service-ms {{var.ms}}", WORK);
    let terms = |flags: &str| {
        let words = format!("ab --dry-run --json --base ms=1 --candidate ms=2 {flags}");
        let terms = sandbox.kneepoint(words.trim_end()).exits(0).json()["sampling"].clone();
        [number(&terms["budget_ms"]), number(&terms["long_window_ms"])]
    };
    assert_eq!(terms(""), [120_000.0, 15_000.0]);
    assert_eq!(terms("--levels 1 --repeat 10 --duration-secs 10 --warmup-secs 0"), [360_000.0, 45_000.0]);
}

#[test]
fn both_sides_of_a_long_life_get_one_steady_rate_and_a_leak_is_measured_in_it() {
    let sandbox = Sandbox::new();
    sandbox.write("server.py", LEAKING_SERVER);
    let plan = r#"[targets.app]
        command = ["python3", "server.py", "{{port}}", "{{var.leak}}"]
        operations.get = { http = { path = "/" } }"#;
    sandbox.write("capacity.toml", plan);
    let words = "ab --base leak=0 --candidate leak=500000 --levels 1 --repeat 6 --duration-secs 0.2 --metric memory";
    let comparison = sandbox.measure(words).exits(1).json();
    let [base, candidate] = ["base", "candidate"].map(|side| &comparison[side]["report"]["series"][0]["long_lives"][0]);
    assert!(base["due"] == candidate["due"] && number(&base["window_ms"]) == 8_000.0, "{base} {candidate}");
    let growth = items(&comparison["changes"]).iter().find(|change| change["metric"] == "memory_growth").unwrap();
    assert!((400_000.0..600_000.0).contains(&number(&growth["difference"])), "{growth}");
    assert_has(text(&comparison["sentence"]), "memory growth per operation went from ");
}

const LEAKING_SERVER: &str = r#"
import sys, time, http.server
kept = []
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        time.sleep(0.01)
        kept.append(b"x" * int(sys.argv[2]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"#;
