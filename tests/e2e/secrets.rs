//! A secret in every place of a plan and of the command line, and a server that repeats them all.

use crate::support::json::{each, items, text};
use crate::support::{Outcome, Sandbox, assert_has};
use serde_json::{Value, json};

/// Every planted secret starts with this, and nothing else does.
const MARK: &str = "zq9";
const FLAGS: &str = "--var db_password=zq9flag --var workers=4";

fn planted() -> Sandbox {
    let sandbox = Sandbox::with_root();
    sandbox.write("policy.toml", "max_clients = 64");
    for folder in ["", "root/"] {
        sandbox.write(&format!("{folder}capacity.toml"), include_str!("../fixtures/plans/secrets.toml"));
        sandbox.write(&format!("{folder}telltale.py"), include_str!("../fixtures/telltale.py"));
        sandbox.write(&format!("{folder}users.csv"), "name,password\nann,zq9data\n");
    }
    sandbox
}

#[track_caller]
fn assert_no_secret(output: &str) {
    // As it is, in hex, and in base64 at each alignment.
    for spelling in [MARK, "7a7139", "enE5", "pxOW", "6cTl"] {
        let mut places = output.match_indices(spelling).map(|(at, _)| at);
        let is_in_histogram = |at: usize| output[..at].rsplit('"').next().is_some_and(|text| text.starts_with("HISTF"));
        let shown = |at: usize| &output[output.floor_char_boundary(at.saturating_sub(150))..at + spelling.len()];
        assert_eq!(places.find(|&at| !is_in_histogram(at)).map(shown), None);
    }
}

/// Also looks at every file under `out`.
#[track_caller]
fn assert_silent(sandbox: &Sandbox, outcome: &Outcome) {
    assert_no_secret(&outcome.stdout);
    assert_no_secret(&outcome.stderr);
    sandbox.write("out/.keep", "");
    for name in sandbox.list("out") {
        assert_no_secret(&sandbox.read(&format!("out/{name}")));
    }
}

fn reports(stem: &str) -> String {
    ["json", "html", "md", "xml", "csv"].map(|format| format!("--report out/{stem}.{format}")).join(" ")
}

#[test]
fn no_command_shows_or_saves_a_secret() {
    let sandbox = planted();
    for (number, (words, exit)) in [
        ("run --levels 1 --mixes good --history out", 0),
        ("run --levels 1 --mixes wrong", 3),
        ("run --levels 1 --mixes dies", 4),
        ("find --by clients --to 1 --budget 20s --mixes good", 0),
        ("ab --base p=zq9base --candidate p=zq9candidate --levels 1 --mixes wrong", 3),
        ("tune --try p=zq9one,zq9two --clients 1 --budget 4s --mixes wrong", 3),
        ("spike --rate 10 --peak 20 --spike-secs 1 --duration-secs 3 --mixes wrong", 3),
        ("soak --rate 10 --duration-secs 2 --mixes wrong", 3),
    ]
    .into_iter()
    .enumerate()
    {
        let words = format!("{words} {FLAGS}");
        assert_silent(&sandbox, &sandbox.finish(sandbox.measuring(&words).arg("--dry-run")).exits(0));
        let mut command = sandbox.measuring(&format!("{words} {}", reports(&number.to_string())));
        assert_silent(&sandbox, &sandbox.finish(&mut command).exits(exit));
    }
    assert_silent(&sandbox, &sandbox.kneepoint(&format!("check --full {FLAGS} {}", reports("check"))).exits(3));
    assert_silent(&sandbox, &sandbox.kneepoint(&format!("history out {}", reports("history"))).exits(0));

    // The server got the real values, the report keeps the harmless ones, and rendering it again changes nothing.
    for secret in ["zq9flag", "zq9header", "zq9candidate", "zq9two"] {
        assert_has(&sandbox.read("received"), secret);
    }
    assert_eq!(sandbox.read_json("out/0.json")["config"]["vars"]["workers"], "4");
    assert_has(&sandbox.read("out/0.html"), "--var workers=4");
    for stem in ["0", "1", "2", "4", "5", "check"] {
        let again = sandbox.kneepoint(&format!("report out/{stem}.json --json"));
        assert_eq!(again.stdout, sandbox.read(&format!("out/{stem}.json")));
    }
    let (ab, tune) = (sandbox.read_json("out/4.json"), sandbox.read_json("out/5.json"));
    assert_ne!(ab["base"]["label"], ab["candidate"]["label"]);
    assert_ne!(tune["ranking"][0]["vars"], tune["ranking"][1]["vars"]);
}

#[test]
fn merging_comparing_and_bisecting_show_no_secret() {
    let sandbox = planted();
    sandbox.git(".", &["init", "--initial-branch", "main"]);
    sandbox.commit(".", "Add the server", &[]);
    sandbox.commit(".", "Add a note", &[("README.md", "A note.")]);
    let words = format!("bisect --good HEAD~1 --levels 1 --repeat 1 --mixes good {FLAGS} {}", reports("bisected"));
    assert_silent(&sandbox, &sandbox.finish(&mut sandbox.measuring(&words)).exits(5));

    let mut shard = sandbox.measure(&format!("run --levels 1 --mixes good --shard 1/1 {FLAGS}")).exits(0).json();
    // A debug build's runs cannot be compared.
    shard["config"]["debug_build"] = json!(false);
    sandbox.write("shard.json", shard.to_string());
    assert_silent(&sandbox, &sandbox.kneepoint(&format!("merge shard.json {}", reports("merged"))).exits(0));
    let compared = sandbox.kneepoint(&format!("compare out/merged.json out/merged.json {}", reports("compared")));
    assert_silent(&sandbox, &compared);
    assert_has(&sandbox.read("out/compared.json"), "verdict");
}

#[test]
fn a_url_and_its_servers_command_keep_their_secrets() {
    let sandbox = planted();
    let words = format!(
        "run --levels 1 {} --url http://127.0.0.1:{{{{port}}}}/wrong?api_key=zq9query&key=zq9k",
        reports("url")
    );
    let server = "-- env TOKEN=zq9env python3 telltale.py {{port}} --password zq9word";
    let outcome = sandbox.finish(sandbox.measuring(&words).args(server.split(' ')));
    assert_silent(&sandbox, &outcome);
    assert_has(&sandbox.read("out/url.json"), "telltale.py");
}

#[test]
fn no_refusal_or_failure_quotes_a_secret() {
    let sandbox = planted();
    for words in [
        "run --dry-run --var token=zq9a",
        "run --dry-run capacity.toml token=zq9value",
        "run --dry-run http://ann:zq9url@127.0.0.1/",
        "run --dry-run --url http://ann:zq9url@127.0.0.1/",
        "tune --dry-run --try p=zq9same,zq9same --try db_password=zq9same",
    ] {
        assert_silent(&sandbox, &sandbox.kneepoint(words).exits(2));
    }
    let plan = sandbox.read("capacity.toml");
    for (right, wrong, exit) in [
        ("\"zq9connection\"", "\"zq9connection", 2),
        ("\"zq9key\"", "\"zq9key\\n{{\"", 2),
        ("connect_timeout = \"5s\"", "connect_timeout = \"zq9env\"", 2),
        ("\"true\", \"--build-token\"", "\"false\", \"--build-token\"", 4),
        ("\"true\", \"--seed-token\"", "\"false\", \"--seed-token\"", 4),
    ] {
        assert_has(&plan, right);
        sandbox.write("capacity.toml", plan.replace(right, wrong));
        assert_silent(&sandbox, &sandbox.kneepoint("check").exits(exit));
    }
}

#[test]
fn runs_that_differ_in_a_secret_are_told_apart_and_a_marker_is_no_value() {
    let sandbox = planted();
    let run = |password: &str| {
        sandbox.measure(&format!("run --levels 1 --mixes good --history kept --var db_password={password}"))
    };
    let first = run("a").exits(0).json();
    run("b").exits(0);
    run("a").exits(0);
    let trends = sandbox.kneepoint("history kept --json").exits(0).json()["trends"].take();
    let mut runs: Vec<usize> = items(&each(&trends, "runs")).iter().map(|runs| items(runs).len()).collect();
    runs.sort();
    assert_eq!(runs, [1, 2]);
    run(text(&first["config"]["vars"]["db_password"])).refuses("put the real value in its place");
}

#[test]
fn a_report_of_an_earlier_release_is_rendered_without_its_secrets() {
    let sandbox = planted();
    let mut report = sandbox.measure("run --levels 1 --mixes good").exits(0).json();
    let plan: Value = toml::from_str(&sandbox.read("capacity.toml")).unwrap();
    report["config"]["targets"] = plan["targets"].clone();
    report["config"]["vars"] = json!({ "p": "zq9indirect", "db_password": "zq9flag" });
    report["config"]["command"] = json!(["kneepoint", "run", "--var", "db_password=zq9flag"]);
    report["series"][0]["points"][0]["trials"][0]["server_output"] = "it got zq9header and zq9indirect".into();
    sandbox.write("old/run.json", report.to_string());
    assert_silent(&sandbox, &sandbox.kneepoint(&format!("report old/run.json {}", reports("old"))).exits(0));
    assert_silent(&sandbox, &sandbox.kneepoint(&format!("history old {}", reports("trend"))).exits(0));
    assert_has(&sandbox.read("out/old.json"), "it got (hidden-");
}

#[test]
fn the_console_and_its_api_show_no_secret() {
    let sandbox = planted();
    sandbox.write("root/broken.toml", "[vars]\napi_token = \"zq9above\"\npassword = \"zq9unclosed\n");
    let console = sandbox.console("--history out");
    let mut pages =
        ["/", "/runs", "/trend", "/new?plan=broken.toml", "/api/v1/plans", "/api/v1/runs"].map(String::from).to_vec();
    pages.push("/new?command=ab&var.p=zq9typed&base=db_password%3Dzq9base&candidate=db_password%3Dzq9new".into());
    let options = json!({ "levels": [1], "duration_secs": 0.3, "repeat": 1, "warmup_secs": 0, "mixes": ["wrong"] });
    for (command, options) in [("check", json!({ "full": true })), ("run", options)] {
        let run = console.finish(json!({ "command": command, "vars": { "p": "zq9api" }, "options": options }));
        let id = text(&run["run_id"]);
        pages.push(format!("/runs/{id}"));
        pages.extend(["", "/events", "/report.json", "/report.html"].map(|end| format!("/api/v1/runs/{id}{end}")));
    }
    for page in pages {
        let reply = console.send(&format!("GET {page}"), &[], "");
        assert_eq!(reply.status, 200, "{page}");
        assert_no_secret(&reply.body);
    }
    let refusal =
        console.post("/runs", json!({ "command": "tune", "options": { "try": { "db_password": "zq9a,zq9a" } } }));
    refusal.refuses(400, "listed twice");
    assert_no_secret(&refusal.body);
}

#[test]
fn an_agent_is_shown_no_secret() {
    let sandbox = planted();
    let mut agent = sandbox.agent();
    let mut call = |tool: &str, arguments: Value| agent.call(tool, arguments);
    assert_has(&call("list_plans", json!({})).to_string(), "db_password");
    let given = json!({ "plan": "capacity.toml", "vars": { "p": "zq9agent" } });
    assert_has(&call("check_plan", given).to_string(), "X-API-Key");
    let terms = json!({ "try": ["p=zq9one,zq9two"], "clients": 1, "budget": "15s", "workloads": "wrong" });
    let started = call("tune", json!({ "plan": "capacity.toml", "terms": terms }));
    let ended = call("get_run", json!({ "run_id": started["run_id"], "wait_seconds": 50 }));
    assert_has(&ended.to_string(), "(hidden-");
    assert_no_secret(&agent.leave());
}
