//! Replies that are streams, from uvicorn, Node, its `ws` package, grpcio and etcd.

use crate::support::json::{assert_flawless, assert_reason, each, items, number, point, text, trials};
use crate::support::{Sandbox, assert_has, source};
use serde_json::{Value, json};
use std::collections::BTreeSet;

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
fn a_stream_is_retried_only_until_its_first_message() {
    let sandbox = node(
        r#"connection.timeout = "500ms"
        operations.cut = { http = { path = "/events?end=cut", stream = "sse" }, retry = { times = 1, backoff = "1ms" } }
        operations.stalled = { http = { path = "/events?end=stall", stream = "sse" }, retry = { times = 1, backoff = "1ms" } }
        operations.silent = { http = { path = "/events?end=stall&count=0", stream = "sse" }, retry = { times = 1, backoff = "1ms" } }"#,
    );
    let report = sandbox.measure("run --levels 1").json();
    let counts = |at: usize| ["errors", "retries"].map(|count| number(&report["series"][at]["points"][0][count]));
    assert_eq!([0, 1, 2].map(counts), [[1.0, 0.0], [1.0, 0.0], [1.0, 1.0]]);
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
fn a_server_may_close_after_each_stream_unannounced() {
    for keys in ["", "operations.feed.http.method = 'POST'", "operations.feed.writes = true"] {
        let call = "operations.feed.http.path = '/events?end=drop&count=1'\noperations.feed.http.stream = 'sse'";
        let report = flawless(&node(&format!("{call}\n{keys}")), "--duration-secs 1");
        assert!(number(&point(&report, 0)["reconnects"]) > 0.0, "{keys}");
    }
}

fn unruly(keys: &str) -> Sandbox {
    with_plan(json!(["python3", source("tests/fixtures/streams/unruly.py"), "{{port}}", "{{plan_dir}}/posts"]), keys)
}

/// How many POSTs the server acted on more than once.
fn repeated_posts(sandbox: &Sandbox) -> usize {
    let posts = sandbox.read("posts");
    posts.lines().count() - posts.lines().collect::<BTreeSet<_>>().len()
}

#[test]
fn a_post_is_sent_twice_only_if_the_plan_says_that_it_does_not_write() {
    let stream = "operations.pay.http = { body = '{{unique}}', stream = 'sse' }";
    let after_a_pause = "operations.pay = { http.body = '{{unique}}', think = '1100ms' }";
    for (keys, seconds) in [(stream, 1), (after_a_pause, 4)] {
        let sandbox = unruly(keys);
        let report = flawless(&sandbox, &format!("--duration-secs {seconds} --min-samples 1"));
        assert!(number(&point(&report, 0)["reconnects"]) > 0.0, "{keys}");
        assert_eq!(repeated_posts(&sandbox), 0, "{keys}");
    }
    let sandbox = unruly(&format!("{stream}\noperations.pay.writes = false"));
    flawless(&sandbox, "--duration-secs 1");
    assert!(repeated_posts(&sandbox) > 0);

    let sandbox = unruly("operations.pay.http.body = '{{unique}}'");
    assert_reason(point(&sandbox.measure("run --levels 1 --duration-secs 1").json(), 0), "errors");
    assert_eq!(repeated_posts(&sandbox), 0);
}

#[test]
fn a_stream_that_never_pauses_ends_with_the_trial_or_the_login() {
    let timeouts = "connection = { timeout = '2s', connect_timeout = '1s' }";
    let flood = "http = { path = '/flood', stream = 'sse' }";
    let report = unruly(&format!("{timeouts}\noperations.feed.{flood}")).measure("run --levels 1").json();
    assert_eq!(trials(&report)[0]["completed"], 0);
    assert_has(&report.to_string(), "still under way at the trial's deadline");

    let login = unruly(&format!("{timeouts}\nworker_setup = [{{ {flood} }}]\noperations.get.http.path = '/'"));
    login.measure("run --levels 1").prints("the stream had no end");
}

#[test]
fn ending_streams_early_does_not_trip_the_guard_against_rapid_resets() {
    // Node allows 1,000 resets at once. The seed makes sure that there are more.
    let keys = "connection.http2 = true
        operations.feed.http = { path = '/events?first=0&count=1&end=stall', stream = 'sse', messages = 1 }
        seed = [{ count = 1500, http = { path = '/events?first=0&count=1&end=stall', stream = 'sse', messages = 1 } }]";
    flawless(&with_plan(node_command("h2"), keys), "");
}

#[test]
fn a_websocket_keeps_the_greeting_of_worker_setup_under_every_kind_of_load() {
    let keys = "worker_setup = [{ websocket = { path = '/greeted', send = 'hello' } }]
        operations.ask.websocket = { path = '/greeted', send = 'ask' }";
    for (more, load) in [
        ("", "--rates 30"),
        ("operations.ask.think = '20ms'", "--levels 2"),
        ("ready.run = ['sleep', '2']", "--levels 2"),
    ] {
        let words = format!("run {load} --duration-secs 1 --min-samples 1");
        assert_flawless(&node(&format!("{keys}\n{more}")).measure(&words).json());
    }
}

#[test]
fn socket_io_gets_its_pings_answered_during_calls_and_pauses() {
    let folder = source("tests/fixtures/streams");
    let command = json!(["uvicorn", "--port", "{{port}}", "--app-dir", folder, "socket_io:app"]);
    let keys = r#"env.PYTHONDONTWRITEBYTECODE = "1"
        worker_setup = [{ websocket = { path = "PATH", send = "40", receive.contains = "40{" } }]
        [targets.app.operations.echo]
        websocket = { path = "PATH", send = '421["echo", "hi", 3]' }
        expect.equals = '431["hi"]'
        think = "3s""#;
    let sandbox = with_plan(command, &keys.replace("PATH", "/socket.io/?EIO=4&transport=websocket"));
    let report = sandbox.measure("run --levels 1 --duration-secs 7 --min-samples 1").json();
    assert_flawless(&report);
    assert_eq!(
        (&trials(&report)[0]["reconnects"], &trials(&report)[0]["operations"]["echo"]["succeeded_total"]),
        (&json!(0), &json!(2))
    );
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
