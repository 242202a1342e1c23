//! The worked plans and the starter plans, unchanged, on the real servers that they name.

use crate::support::json::{assert_flawless, assert_reason, each, items, number, point, text, total, trials};
use crate::support::{Sandbox, SharedMemory, assert_has, source};
use serde_json::{Value, json};
use std::fs;
use std::process::Command;

fn worked_plan(name: &str) -> String {
    fs::read_to_string(source(&format!("tests/fixtures/plans/{name}.toml"))).unwrap()
}

pub fn postgres_var() -> String {
    let found = Command::new("pg_config").arg("--bindir").output().expect("pg_config; run scripts/setup.sh");
    format!("--var bin={}", String::from_utf8(found.stdout).unwrap())
}

/// Runs `capacity.toml`. Ten workers start at each place of the longest cycle, so every operation is made.
#[track_caller]
fn run_flawlessly(sandbox: &Sandbox, flags: &str) -> Value {
    let shared_memory = SharedMemory::now();
    let files = sandbox.list("");
    let levels = if flags.contains("--levels") || flags.contains("--rates") { "" } else { "--levels 10" };
    let report = sandbox.measure(&format!("run {levels} {flags}")).exits(0).json();
    assert_flawless(&report);
    for (name, operation) in trials(&report).iter().flat_map(|trial| trial["operations"].as_object().unwrap()) {
        assert!(number(&operation["succeeded_total"]) > 0.0, "{name} was never made");
    }
    assert_eq!(sandbox.list(""), files);
    shared_memory.assert_none_added();
    report
}

#[track_caller]
fn run_worked_plan(name: &str, flags: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("capacity.toml", worked_plan(name));
    run_flawlessly(&sandbox, flags)
}

#[track_caller]
fn starter(kind: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.kneepoint(&format!("init {kind}")).exits(0).prints("capacity.toml");
    sandbox
}

#[test]
fn worked_plan_nginx() {
    let report = run_worked_plan("nginx", "--levels 1,64");
    assert!(text(&report["host"]["executables"][1]["path"]).ends_with("/nginx"));
}

#[test]
fn worked_plan_redis() {
    run_worked_plan("redis", "--mixes mixed");
}

#[test]
fn worked_plan_postgres() {
    run_worked_plan("postgres", &format!("--mixes mixed {}", postgres_var()));
}

#[test]
fn worked_plan_etcd() {
    run_worked_plan("etcd", "--mixes mixed");
}

#[test]
fn worked_plan_svn() {
    run_worked_plan("svn", "--mixes mixed");
}

#[test]
fn worked_plan_rate_sweep() {
    let report = run_worked_plan("rate-sweep", "--rates 200 --pause-secs 0");
    assert_eq!(point(&report, 0)["asked_rate"], 200.0);
}

#[test]
fn starter_http() {
    run_flawlessly(&starter("http"), "--levels 2");
}

#[test]
fn starter_nginx() {
    run_flawlessly(&starter("nginx"), "");
}

#[test]
fn starter_grpc() {
    assert_eq!(run_flawlessly(&starter("grpc"), "--mixes mixed")["config"]["protocol"], "grpc");
}

#[test]
fn starter_redis() {
    run_flawlessly(&starter("redis"), "--mixes mixed");
}

#[test]
fn starter_etcd() {
    run_flawlessly(&starter("etcd"), "--mixes mixed");
}

#[test]
fn starter_svn() {
    run_flawlessly(&starter("svn"), "--mixes mixed");
}

#[test]
fn starter_postgres_runs_until_the_server_admits_no_more_clients() {
    let (sandbox, shared_memory) = (starter("postgres"), SharedMemory::now());
    let report = sandbox.measure("run --levels 10,128 --mixes mixed").exits(0).json();
    assert_eq!((&point(&report, 0)["errors"], &report["findings"]), (&json!(0), &json!([])));
    assert!(number(&point(&report, 0)["trials"][0]["operations"]["insert"]["succeeded_total"]) > 0.0);
    assert_reason(point(&report, 1), "connection");
    assert_eq!(each(&point(&report, 1)["error_causes"], "cause"), json!(["too many clients"]));
    shared_memory.assert_none_added();
}

#[test]
fn starter_postgres_takes_a_rate() {
    let report = run_flawlessly(&starter("postgres"), "--rates 100 --mixes mixed");
    assert_eq!((total(&report, "samples"), total(&report, "reconnects")), (30, 0));
}

#[test]
fn starter_mysql_makes_as_many_inserts_as_the_server_counts() {
    let sandbox = starter("mysql");
    let own_count = r#"
        [targets.mysql.counters.statements]
        mysql.sql = "show global status like 'Com_insert'"
        select = "$[0].Value"
        counts = ["insert"]"#;
    sandbox.write("capacity.toml", sandbox.read("capacity.toml") + own_count);
    assert_eq!(run_flawlessly(&sandbox, "--mixes mixed")["config"]["protocol"], "mysql");
}

#[test]
fn starter_app_logs_in_and_reads_back_what_it_wrote() {
    let sandbox = starter("app");
    assert!(sandbox.read("capacity.toml").lines().count() < 60);
    let report = run_flawlessly(&sandbox, "--levels 4");
    let steps = point(&report, 0)["operations"]["note"]["steps"].as_object().unwrap();
    assert_eq!(steps.keys().collect::<Vec<_>>(), ["create", "read"]);
    assert!(number(&trials(&report)[0]["services"]["db"]["peak_rss_bytes"]) > 1e6);
}

#[test]
fn starter_app_takes_a_rate() {
    assert_eq!(point(&run_flawlessly(&starter("app"), "--rates 50"), 0)["samples"], 15);
}

#[test]
fn starter_app_with_one_connection_and_a_slow_query_is_a_regression_of_waiting() {
    let sandbox = starter("app");
    // Other tests share the disk, and a slow commit would be a second bottleneck.
    let plan = sandbox.read("capacity.toml").replace("use = \"postgres\"", "use = 'postgres'\nsettings.fsync = 'off'");
    sandbox.write("capacity.toml", plan);
    let words = "ab --levels 8 --var query_ms=80 --base pool=8 --candidate pool=1 --repeat 3 --metric p50";
    let comparison = sandbox.measure(words).exits(1).json();
    assert_eq!(comparison["verdict"], "regression");
    assert_eq!(comparison["causes"][0]["kind"], "pool", "{}", comparison["sentence"]);

    // Ruling out the disk takes more looks at the servers than a pair's short window has.
    let report = sandbox.measure("run --levels 3 --var query_ms=80 --var pool=1 --duration-secs 2").exits(0).json();
    assert_eq!(point(&report, 0)["bottleneck"]["kind"], "waiting", "{}", point(&report, 0)["resources"]);
}

#[test]
fn nginx_over_tls_and_http2_with_a_certificate_made_in_setup() {
    let certificate = r#"
        [[targets.nginx.setup]]
        run = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
               "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE",
               "-keyout", "{{dir}}/key.pem", "-out", "{{dir}}/cert.pem"]"#;
    let sandbox = Sandbox::new();
    for (http2, version) in [(false, "HTTP/1.1"), (true, "HTTP/2.0")] {
        let connection = format!("connection = {{ tls = true, ca = '{{{{dir}}}}/cert.pem', http2 = {http2} }}");
        let plan = worked_plan("nginx")
            .replace("user = ", &format!("{connection}\nuser = "))
            .replace("{{port}};", "{{port}} ssl http2; ssl_certificate cert.pem; ssl_certificate_key key.pem;")
            .replace(r#""ok""#, "$server_protocol");
        sandbox.write("capacity.toml", format!("{plan}expect.equals = '{version}'{certificate}"));
        run_flawlessly(&sandbox, "--levels 4");
    }
}

#[test]
fn init_replaces_no_file() {
    let sandbox = Sandbox::new();
    sandbox.write("notes_app.py", "mine");
    sandbox.kneepoint("init app").refuses("notes_app.py already exists");
    assert_eq!((sandbox.list(""), sandbox.read("notes_app.py")), (vec!["notes_app.py".into()], "mine".into()));
}

#[test]
fn requests_equal_the_lines_of_nginxs_access_log() {
    // Every hundredth reply announces a close, which must neither lose nor repeat a request.
    let plan = worked_plan("nginx")
        .replace("access_log off;", "access_log {{dir}}/access.log;")
        .replace("keepalive_requests 1000000000", "keepalive_requests 100")
        .replace(r#"path = "/""#, r#"path = "/counted""#)
        // nginx logs after it answers, so the log is whole only once it has stopped.
        .replace("user = ", "stop.run = ['ln', '{{dir}}/access.log', '{{plan_dir}}/logs/{{port}}']\nuser = ");
    for load in ["--levels 8", "--rates 2000"] {
        let sandbox = Sandbox::new();
        sandbox.write("capacity.toml", &plan);
        sandbox.open_folder("logs");
        let report = run_flawlessly(&sandbox, &format!("{load} --warmup-secs 0.1"));
        let log = sandbox.read(&format!("logs/{}", sandbox.list("logs")[0]));
        assert_eq!(log.matches("GET /counted ").count() as u64, total(&report, "succeeded_total"));
    }
}

#[test]
fn requests_equal_the_command_statistics_of_redis() {
    let sandbox = Sandbox::new();
    let plan = r#"
        [targets.redis]
        command = ["redis-server", "--bind", "127.0.0.1", "--port", "{{port}}", "--dir", "{{dir}}", "--save", "", "--requirepass", "open-sesame"]
        connection = { password = "open-sesame" }
        env = { REDISCLI_AUTH = "open-sesame" }
        verify = [{ run = ["sh", "-c", "redis-cli -h 127.0.0.1 -p $0 info commandstats > statistics", "{{port}}"] }]
        operations.get.redis = ["GET", "key"]
        operations.incr = { redis = ["INCR", "key"], writes = true }
        workloads.mixed = { get = 3, incr = 1 }"#;
    sandbox.write("capacity.toml", plan);
    let report = sandbox.measure("run --levels 8 --mixes mixed --warmup-secs 0.1").exits(0).json();
    assert_flawless(&report);
    for name in ["get", "incr"] {
        let calls = &trials(&report)[0]["operations"][name]["succeeded_total"];
        assert_has(&sandbox.read("statistics"), &format!("cmdstat_{name}:calls={calls},"));
    }
}

#[test]
fn gunicorns_forked_workers_are_measured_and_stopped() {
    let sandbox = Sandbox::new();
    let app = "def app(environ, start):\n    start('200 OK', [('Content-Length', '2')])\n    return [b'ok']\n";
    sandbox.write("hello.py", app);
    let plan = r#"
        [targets.web]
        command = ["gunicorn", "hello:app", "--bind=127.0.0.1:{{port}}", "--workers=2"]
        env = { PYTHONDONTWRITEBYTECODE = "1" }
        connection = { reuse = false }
        operations.get = { http = { path = "/" }, expect = { equals = "ok" } }"#;
    sandbox.write("capacity.toml", plan);
    let report = run_flawlessly(&sandbox, "--levels 4");
    assert_eq!(report["config"]["socket"]["reuse"], false);
    assert_eq!(items(&trials(&report)[0]["workers"]).len(), 4);
}
