//! `kneepoint import`, and the plans that it writes on real servers.

use crate::support::json::{assert_flawless, items, text};
use crate::support::{Sandbox, assert_has, source};
use serde_json::{Value, json};

const UVICORN: &str = "-- uvicorn --port {{port}} shop:app";

fn shop() -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    sandbox.write("shop.py", include_str!("../fixtures/shop.py"));
    let mut describe = sandbox.program("/usr/bin/python3");
    let description =
        sandbox.finish(describe.args(["-c", "import json, shop; print(json.dumps(shop.app.openapi()))"])).json();
    sandbox.write("openapi.json", description.to_string());
    (sandbox, description)
}

#[test]
fn fastapis_own_description_gives_a_plan_that_runs_from_another_folder() {
    let (sandbox, _) = shop();
    let import = sandbox.kneepoint(&format!("import openapi.json -o bench/plan.toml {UVICORN}")).exits(0);
    import.prints("6 operations").prints("GET /warehouse: it gave status 503").prints("has worked on a fresh server");
    for commented in ["# [targets.app.operations.delete_items_item_id]", "the warehouse is closed"] {
        assert_has(&sandbox.read("bench/plan.toml"), commented);
    }
    assert_flawless(&sandbox.measure("run bench/plan.toml --levels 6").exits(0).json());
    let before = sandbox.read("bench/plan.toml");
    sandbox.kneepoint("import openapi.json -o bench/plan.toml").refuses("already exists");
    assert_eq!(sandbox.read("bench/plan.toml"), before);
}

#[test]
fn an_id_is_taken_from_where_the_real_reply_has_it() {
    let (sandbox, mut description) = shop();
    let wrong = json!({ "application/json": { "example": { "data": { "id": 1 } } } });
    description["paths"]["/items"]["post"]["responses"]["201"]["content"] = wrong;
    sandbox.write("openapi.json", description.to_string());
    sandbox.kneepoint("import openapi.json --dry-run").exits(0).prints("$.data.id");
    assert_eq!(sandbox.kneepoint(&format!("import openapi.json --json {UVICORN}")).exits(0).json()["operations"], 6);
    assert_has(&sandbox.read("capacity.toml"), r#"item_id = "$.id""#);
}

#[test]
fn a_seed_step_that_fails_takes_out_only_what_needs_it() {
    let (sandbox, mut description) = shop();
    description["components"]["schemas"]["NewItem"]["example"] = json!({});
    sandbox.write("openapi.json", description.to_string());
    assert_eq!(sandbox.kneepoint(&format!("import openapi.json --json {UVICORN}")).exits(0).json()["operations"], 3);
    sandbox.kneepoint("check").exits(0);
}

#[test]
fn a_write_that_works_only_once_gets_a_name_of_its_own() {
    let (sandbox, _) = shop();
    let commands = [
        r#"localhost/brands --json '{"name":"Acme"}'"#,
        "localhost/brands --json '{}'",
        "localhost/uploads -H 'X-Token: s3cr3t'",
    ];
    sandbox.write("calls", commands.map(|words| format!("curl {words}\n")).concat());
    let import = sandbox.kneepoint(&format!("import calls {UVICORN}")).exits(0);
    import.prints("it worked once, and then gave status 409").prints("it needs TOKEN in the environment");
    assert_has(&sandbox.read("capacity.toml"), "Acme{{unique}}");
    assert_flawless(&sandbox.measure("run --levels 2").exits(0).json());
}

#[test]
fn imported_braces_reach_the_server_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write("calls", r#"curl -g 'localhost/echo?q={{seq}}' --json '{"{{a":"{{{env.HOME}}}"}'"#);
    let server = source("tests/fixtures/sessions.py");
    let mut import = sandbox.program("sh");
    let words = format!("import - -- python3 {} {{{{port}}}}", server.display());
    sandbox
        .finish(import.args(["-c", r#"exec "$@" < calls"#, "sh", crate::support::KNEEPOINT]).args(words.split(' ')))
        .exits(0);
    let reply: Value =
        serde_json::from_str(text(&sandbox.kneepoint("check --json").json()["calls"][0]["reply"])).unwrap();
    assert_eq!(reply["said"], r#"POST /echo?q=%7B%7Bseq%7D%7D [] {"{{a":"{{{env.HOME}}}"}"#);
}

#[test]
fn a_log_keeps_only_the_paths_that_a_fresh_server_has() {
    let sandbox = Sandbox::new();
    ["1", "2"].iter().for_each(|name| sandbox.write(&format!("pages/{name}"), "page"));
    let line = |path: &str| format!("127.0.0.1 - - [01/Jan/2030:00:00:00 +0000] \"GET {path} HTTP/1.1\" 200 4\n");
    sandbox.write("access.log", ["/pages/1", "/pages/2", "/pages/3", "/gone"].map(line).concat());
    let import = sandbox.kneepoint("import access.log -- python3 -m http.server --bind 127.0.0.1 {{port}}").exits(0);
    import.prints("GET /gone: it gave status 404").prints("at /pages/3");
    assert_eq!(sandbox.read("capacity-paths/get_pages_id.csv").lines().count(), 3);
    assert_flawless(&sandbox.measure("run --levels 1").exits(0).json());
}

#[test]
fn a_server_that_does_not_start_leaves_the_plan_and_a_dry_run_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("calls", "curl localhost/a");
    sandbox
        .kneepoint("import calls --dry-run -- touch started {{port}}")
        .exits(0)
        .prints("[targets.app.operations.get_a]");
    sandbox.write("policy.toml", "max_duration = 'soon'");
    sandbox.kneepoint("import calls --policy policy.toml -- touch started {{port}}").refuses("policy.toml");
    assert_eq!(sandbox.list(""), ["calls", "policy.toml"]);
    sandbox.kneepoint("import calls -- false {{port}}").exits(4).says("the plan is written, but its check failed");
    assert_has(&sandbox.read("capacity.toml"), "[targets.app.operations.get_a]");
}

#[test]
fn the_console_imports_only_under_its_root() {
    let sandbox = Sandbox::with_root();
    ["root/calls", "calls"].iter().for_each(|name| sandbox.write(name, "curl localhost/a -d 'b=<i>'"));
    let console = sandbox.console("");
    let shown = console.post("/imports", json!({ "file": "calls" })).json(200);
    assert_eq!(
        (&shown["written"], &shown["source"], items(&shown["left_out"]).len()),
        (&json!(false), &json!("curl"), 0)
    );
    console.post("/imports", json!({ "file": "../calls" })).refuses(400, "leads outside");
    console.post("/imports", json!({ "file": "calls", "write_to": "../new.toml" })).refuses(400, "leads outside");
    console.post("/imports", json!({ "file": "calls", "command": ["true"] })).refuses(400, "unknown field");
    console.post("/imports", json!({ "file": "calls", "write_to": "new.toml" })).json(200);
    assert_eq!(sandbox.read("root/new.toml"), text(&shown["text"]));
}
