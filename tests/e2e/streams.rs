//! Replies that are streams, from uvicorn, Node, its `ws` package, grpcio and etcd.

use crate::support::json::{assert_flawless, assert_reason, each, items, number, point, text, trials};
use crate::support::{Sandbox, assert_has, source};
use serde_json::{Value, json};

fn with_plan(command: Value, keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("capacity.toml", format!("[targets.app]\ncommand = {command}\n{keys}"));
    sandbox
}

fn node_command(version: &str) -> Value {
    let script = source("tests/fixtures/streams/streams.cjs");
    json!(["env", "NODE_PATH=/usr/share/nodejs", "node", script, "{{port}}", version])
}

fn node(keys: &str) -> Sandbox {
    with_plan(node_command("h1"), keys)
}

fn in_both_versions(keys: &str) -> [Sandbox; 2] {
    [node(keys), with_plan(node_command("h2"), &format!("connection.http2 = true\n{keys}"))]
}

#[track_caller]
fn flawless(sandbox: &Sandbox, flags: &str) -> Value {
    let report = sandbox.measure(&format!("run --levels 2 {flags}")).exits(0).json();
    assert_flawless(&report);
    report
}

/// The figures of the operation that has the workload at this position to itself.
fn stream(report: &Value, position: usize) -> &Value {
    let series = &report["series"][position];
    &series["points"][0]["operations"][text(&series["workload"])]["stream"]
}

#[test]
fn events_and_lines_end_with_the_body_a_count_or_a_message() {
    let keys = r#"operations.whole = { http = { path = "/events", stream = "sse" }, select = "$[3].n", expect.equals = 4 }
        operations.counted = { http = { path = "/lines?count=1e9", stream = "lines", messages = 2 }, select = "$.n", expect.equals = 2 }
        operations.until = { http = { path = "/events?count=1e9", stream = "sse", until = { select = "$.n", equals = 3 } }, select = "$.n", expect.equals = 3 }"#;
    for sandbox in in_both_versions(keys) {
        let report = flawless(&sandbox, "--report a.html --report a.csv");
        for position in 0..3 {
            // The server never sends early, however slow the machine is.
            assert!(number(&stream(&report, position)["first_message_ms"]["p50"]) >= 19.0);
            assert!(number(&stream(&report, position)["gap_ms"]["p99"]) > 0.0);
        }
        assert_has(&sandbox.read("a.html"), "irst message");
        assert_has(&sandbox.read("a.csv"), "first_message_p95_ms");
    }
}

#[test]
fn a_stream_that_stops_short_or_stalls_is_an_error() {
    let keys = r#"connection.timeout = "1s"
        operations.cut.http = { path = "/events?end=cut", stream = "sse" }
        operations.few.http = { path = "/events", stream = "sse", messages = 5 }
        operations.unfinished.http = { path = "/lines", stream = "lines", until = "[DONE]" }
        operations.stalled.http = { path = "/events?end=stall", stream = "sse" }
        operations.refused.http = { path = "/missing", stream = "sse" }"#;
    for sandbox in in_both_versions(keys) {
        let report = sandbox.measure("run --levels 1").json();
        assert_eq!(trials(&report).iter().map(|trial| &trial["completed"]).collect::<Vec<_>>(), [&json!(0); 5]);
        let cause = |at: usize| text(&report["series"][at]["points"][0]["error_causes"][0]["cause"]);
        assert_eq!([1, 2, 3, 4].map(cause), ["stream stopped short", "stream stopped short", "timeout", "status 404"]);
    }
}

#[test]
fn an_objective_on_the_first_message_decides_capacity_and_ab_compares_it() {
    let sandbox = node(
        r#"operations.slow = { http = { path = "/events?first={{var.first}}", stream = "sse" }, objective.first_message_p95_ms = 10 }"#,
    );
    let report = sandbox.measure("run --levels 4 --var first=20 --min-samples 1").json();
    assert_reason(point(&report, 0), "latency");
    let words = "ab --base first=5 --candidate first=300 --levels 2 --duration-secs 1 --metric first_message_p50";
    let comparison = sandbox.measure(words).json();
    let deciding = items(&comparison["changes"]).iter().find(|change| !change["verdict"].is_null()).unwrap();
    assert!(deciding["metric"] == "first_message_p50" && number(&deciding["candidate"]) >= 299.0, "{deciding}");
}

#[test]
fn a_server_may_close_after_each_stream_unannounced_but_no_write_is_sent_twice() {
    let call = r#"operations.feed.http = { path = "/events?end=drop&count=1", stream = "sse" }"#;
    let report = flawless(&node(call), "--duration-secs 1");
    assert!(number(&point(&report, 0)["reconnects"]) > 0.0);
    let report =
        node(&format!("{call}\noperations.feed.writes = true")).measure("run --levels 1 --duration-secs 1").json();
    assert_reason(point(&report, 0), "errors");
}

#[test]
fn uvicorn_streams_events() {
    let command = json!(["uvicorn", "--port", "{{port}}", "--app-dir", source("tests/fixtures/streams"), "events:app"]);
    let keys = r#"env.PYTHONDONTWRITEBYTECODE = "1"
        operations.words = { http = { path = "/events", stream = "sse", until = "end" }, select = "$.word", expect.equals = "three" }"#;
    assert!(number(&stream(&flawless(&with_plan(command, keys), ""), 0)["messages_per_second"]) > 0.0);
}

#[test]
fn the_model_starter_counts_tokens_from_usage_or_says_that_it_counted_chunks() {
    let sandbox = Sandbox::new();
    sandbox.kneepoint("init llm").exits(0);
    let starter = sandbox.read("capacity.toml");
    let (before, rest) = starter.split_once("\ncommand = ").unwrap();
    let plan = format!("{before}\ncommand = {}{}", node_command("h1"), &rest[rest.find("\nready").unwrap()..]);
    for (usage, each_reply) in [("include_usage = true", 8.0), ("include_usage = false", 4.0)] {
        sandbox.write("capacity.toml", plan.replace("include_usage = true", usage));
        let report = flawless(&sandbox, &format!("--report {each_reply}.md"));
        let record = &trials(&report)[0]["operations"]["chat"];
        assert_eq!(
            number(&record["stream"]["tokens"]["output_total"]),
            each_reply * number(&record["succeeded_total"])
        );
        assert!(number(&stream(&report, 0)["first_message_ms"]["p50"]) >= 19.0);
        assert_eq!(sandbox.read(&format!("{each_reply}.md")).contains("chunks were counted"), each_reply == 4.0);
    }
}

#[test]
fn websockets_keep_their_login_match_replies_and_answer_pings() {
    let sandbox = node(
        r#"worker_setup = [{ http.path = "/login" }]
        operations.rpc = { websocket = { path = "/private", send = { id = "{{unique}}" }, receive.select = "$.id" }, select = "$.result", expect.equals = "right" }
        operations.text = { websocket.send = "hé", expect.equals = "text hé" }
        operations.binary = { websocket.send_base64 = "AP8=", expect.equals = "binary 00ff" }
        operations.pinged = { websocket = { path = "/ping", send = "now" }, expect.equals = "answered" }
        operations.ticks = { websocket = { path = "/ticks", send = "go", receive = 4 }, select = "$[3].n", expect.equals = 4 }"#,
    );
    let report = flawless(&sandbox, "");
    assert!(trials(&report).iter().all(|trial| trial["reconnects"] == 0));
    assert!(number(&stream(&report, 4)["first_message_ms"]["p50"]) >= 19.0);

    let stranger = node(r#"operations.rpc.websocket = { path = "/private", send = "{}" }"#);
    assert_eq!(
        each(&point(&stranger.measure("run --levels 1").json(), 0)["error_causes"], "cause"),
        json!(["status 401"])
    );
}

#[test]
fn grpc_streams_of_every_kind_are_found_by_reflection() {
    let command =
        json!([source("target/grpc-venv/bin/python"), source("tests/fixtures/streams/counter.py"), "{{port}}"]);
    let sandbox = with_plan(
        command,
        r#"operations.tick = { grpc = { method = "fixture.Counter/Tick", json = { n = 3, first = 20 } }, select = "$[2].n", expect.equals = 3 }
        operations.sum = { grpc = { method = "fixture.Counter/Sum", json = [{ n = 2 }, { n = 5 }] }, select = "$.n", expect.equals = 7 }
        operations.double = { grpc = { method = "fixture.Counter/Double", json = [{ n = 2 }, { n = 5 }], messages = 2 }, select = "$.n", expect.equals = 10 }"#,
    );
    assert!(number(&stream(&flawless(&sandbox, ""), 0)["first_message_ms"]["p50"]) >= 19.0);
    sandbox.write("capacity.toml", sandbox.read("capacity.toml").replace("Counter/Sum", "Counter/Summ"));
    sandbox.kneepoint("check").prints("did you mean `fixture.Counter/Sum`");
}

#[test]
fn etcd_is_watched() {
    let plan: toml::Table = include_str!("../fixtures/plans/etcd.toml").parse().unwrap();
    let protos = json!([source("templates/starters/etcd-kv.proto"), source("tests/fixtures/streams/watch.proto")]);
    let keys = format!(
        r#"connection.protos = {protos}
        ready.grpc = {{ method = "etcdserverpb.KV/Range", json.key = "aw==" }}
        seed = [{{ grpc = {{ method = "etcdserverpb.KV/Put", json = {{ key = "aw==", value = "dg==" }} }} }}]
        [targets.app.operations.watch]
        grpc = {{ method = "etcdserverpb.Watch/Watch", json.create_request = {{ key = "aw==", start_revision = 1 }}, until.select = "$.events[0]" }}
        select = "$.events[0].kv.value"
        expect.equals = "dg==""#
    );
    let report = flawless(&with_plan(json!(plan["targets"]["etcd"]["command"]), &keys), "--duration-secs 1");
    assert!(number(&stream(&report, 0)["gap_ms"]["p50"]) > 0.0);
}
