//! Replies as ordinary servers send them: compressed, huge, endless, nil, and with long numbers.

use crate::support::json::{assert_flawless, each, number, point, text, trials};
use crate::support::{Sandbox, assert_has};
use serde_json::{Value, json};

fn with_plan(keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("capacity.toml", format!("[targets.app]\n{keys}"));
    sandbox
}

fn awkward(keys: &str) -> Sandbox {
    let sandbox = with_plan(&format!("command = ['python3', 'replies.py', '{{{{port}}}}']\n{keys}"));
    sandbox.write("replies.py", include_str!("../fixtures/replies.py"));
    sandbox
}

/// The errors of a run in which every call fails, and nothing is held against the server's correctness.
fn errors(sandbox: &Sandbox, clients: u32) -> Value {
    let report = sandbox.measure(&format!("run --levels {clients}")).json();
    assert_eq!((&report["status"], &report["findings"]), (&json!("failed"), &json!([])));
    point(&report, 0)["error_causes"].clone()
}

#[test]
fn compressed_long_numbers_are_captured_compared_and_counted() {
    let sandbox = awkward(
        r#"operations.page = { http.path = "/order", stable = true }
        operations.place = { http.body = "x", writes = true }
        operations.follow.steps = [
          { http.path = "/order", capture = { id = "$.id" } },
          { http.path = "/order/{{captured.id}}" },
        ]
        counters.count = { http.path = "/count", select = "$.count", counts = ["place"] }"#,
    );
    assert_flawless(&sandbox.measure("run --levels 1").exits(0).json());
    let check = sandbox.kneepoint("check").exits(0);
    check.prints("> GET /order/123456789012345678901234567 HTTP/1.1").prints("selected 123456789012345678901234568");
}

#[test]
fn nginx_with_gzip_is_read_in_both_versions() {
    for (listen, http2) in [("", false), ("http2", true)] {
        let sandbox = with_plan(&format!(
            r#"command = ["/usr/sbin/nginx", "-p", "{{{{dir}}}}", "-e", "stderr", "-c", "nginx.conf"]
            connection = {{ http2 = {http2}, headers.Accept-Encoding = "gzip" }}
            operations.coding = {{ http.path = "/", select_header = "Content-Encoding", expect.equals = "gzip" }}
            operations.state = {{ http.path = "/", select = "$.state", expect.equals = "ready for anything" }}
            [[targets.app.setup]]
            write = "nginx.conf"
            text = """daemon off; master_process off; pid nginx.pid; events {{}}
              http {{ access_log off; gzip on; default_type text/html; client_body_temp_path t; proxy_temp_path t;
                fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
                server {{ listen 127.0.0.1:{{{{port}}}} {listen}; return 200 '{{"state": "ready for anything"}}'; }} }}""""#
        ));
        assert_flawless(&sandbox.measure("run --levels 1").exits(0).json());
        sandbox
            .kneepoint("check --full")
            .exits(0)
            .prints("< status 200")
            .prints("ncoding: gzip")
            .prints(r#"< {"state""#);
    }
}

#[test]
fn what_cannot_be_read_is_an_error_only_if_the_plan_reads_it() {
    for (path, cause) in [("/foreign", "unreadable reply"), ("/download", "reply too large")] {
        let call = format!("operations.get.http.path = '{path}'\n");
        awkward(&call).kneepoint("check").exits(0);
        assert_flawless(&awkward(&call).measure("run --levels 1").json());
        let errors = errors(&awkward(&format!("{call}operations.get.expect.contains = 'x'")), 1);
        assert_eq!(each(&errors, "cause"), json!([cause]));
    }
    assert_has(&errors(&awkward("operations.get.http.path = '/busy'"), 1).to_string(), "come back later");
}

#[test]
fn an_endless_body_ends_in_bounded_memory() {
    let call = "operations.get.http.path = '/endless'\n";
    let unread = errors(&awkward(&format!("{call}connection.timeout = '2s'")), 32);
    assert_eq!(each(&unread, "cause"), json!(["timeout"]));
    let reading = awkward(&format!("{call}connection.timeout = '60s'\noperations.get.expect.contains = 'y'"));
    let report = reading.measure("run --levels 32").json();
    assert_eq!(each(&point(&report, 0)["error_causes"], "cause"), json!(["reply too large"]));
    // Which limit is met first is up to the scheduler. Without the one on all replies, these would take up to 2 GiB.
    assert!(number(&trials(&report)[0]["generator"]["peak_rss_bytes"]) < f64::from(1 << 30));
}

#[test]
fn check_shows_the_values_that_were_sent_and_hides_secrets() {
    let sandbox = awkward(
        r#"connection = { username = "me", password = "{{env.TOKEN}}", headers.X-Key = "{{env.TOKEN}}" }
        operations.echo.http = { path = "/?{{random.int 1 999999}}", body = "{{random.text 2000}}" }
        operations.busy.http.path = "/busy""#,
    );
    let check = |words| sandbox.finish(sandbox.command(words).env("TOKEN", "hunter2-xyzzy")).exits(4);
    let checkup = check("check --json --full").json();
    let (request, reply) = (text(&checkup["calls"][0]["full"]["request"]), text(&checkup["calls"][0]["full"]["reply"]));
    assert!(reply.len() == 2000 && request.ends_with(&format!("\n\n{reply}")), "{request}");
    assert_has(request, "X-Key: {{env.TOKEN}}");
    assert!(!request.contains("hunter2") && !request.contains("bWU6aHVudGVyMi14eXp6eQ"), "{request}");
    assert_eq!(check("check --json").json()["calls"][0].get("full"), None);
    check("check").prints("> GET /busy HTTP/1.1").prints("< come back later");
}

#[test]
fn redis_lengths_are_in_bytes_and_nil_reads_are_counted() {
    let sandbox = with_plan(
        r#"command = ["redis-server", "--bind", "127.0.0.1", "--port", "{{port}}", "--dir", "{{dir}}", "--save", ""]
        seed = [{ redis = ["SET", "text", "héé"] }, { redis = ["SETBIT", "binary", 16, 1] }]
        operations.text = { redis = ["GET", "text"], expect.length = 5 }
        operations.binary = { redis = ["MGET", "text", "binary"], select = "$[1]", expect.length = 3 }
        operations.mistyped.redis = ["GET", "none{{worker}}"]
        operations.miss = { redis = ["GET", "none"], expect.present = false }"#,
    );
    let report = sandbox.measure("run --levels 1").exits(0).json();
    assert_flawless(&report);
    for (name, record) in trials(&report).iter().flat_map(|trial| trial["operations"].as_object().unwrap()) {
        let expected = if name == "mistyped" { &record["succeeded_total"] } else { &json!(0) };
        assert_eq!(&record["nil_replies"], expected, "{name}");
    }
    let calls = &sandbox.kneepoint("check --json").exits(0).json()["calls"];
    assert_eq!(calls[2]["request"], r#"["GET","none0"]"#);
    assert_has(text(&calls[2]["remark"]), "The reply is nil");
    assert_eq!([&calls[0]["remark"], &calls[3]["remark"]], [&Value::Null; 2]);
}
