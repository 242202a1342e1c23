//! `--profile` with the real profilers, and with commands that misbehave.

use crate::support::json::{assert_flawless, each, items, number, point, text};
use crate::support::{Outcome, Running, Sandbox, WORK, assert_has, source};
use serde_json::{Value, json};

const GUNICORN: &str = r#"["gunicorn", "--workers", "2", "--threads", "4", "--bind", "127.0.0.1:{{port}}", "app:app"]"#;

fn with_app(file: &str, command: &str, path: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(file, std::fs::read(source("tests/fixtures/profiled").join(file)).unwrap());
    sandbox.write("capacity.toml", format!("[targets.app]\ncommand = {command}\noperations.get.http.path = '{path}'"));
    sandbox
}

#[track_caller]
fn profile(sandbox: &Sandbox, words: &str) -> Outcome {
    let path = format!("{}:{}", source("target/py-spy-venv/bin").display(), std::env::var("PATH").unwrap());
    sandbox.finish(sandbox.measuring(words).arg("--json").env("PATH", path))
}

#[track_caller]
fn assert_first(profile: &Value, profiler: &str, mode: &str, function: &str) {
    // How much time a profiler misses depends on how busy the machine is.
    let first =
        items(&profile["functions"]).iter().find(|of| !text(&of["name"]).starts_with('(')).map(|of| &of["name"]);
    let seen = json!([profile["profiler"], profile["mode"], profile["error"], first]);
    assert_eq!(seen, json!([profiler, mode, null, function]));
}

#[test]
fn native_code_gets_perf_and_its_functions_add_up_to_the_measured_cpu_time() {
    let sandbox = with_app("app.rs", r#"["./app", "{{port}}"]"#, "/");
    Running::start(std::process::Command::new("rustc").args(["-O", "app.rs"]).current_dir(sandbox.path("")))
        .wait()
        .exits(0);
    let report = profile(&sandbox, "run --levels 2 --duration-secs 2 --profile --report stacks.folded").exits(0).json();
    assert_first(&report["profiles"][0], "perf", "cpu", "app::parse");
    let all: f64 = items(&report["profiles"][0]["functions"]).iter().map(|of| number(&of["self_us_per_op"])).sum();
    assert!((all / number(&point(&report, 0)["resources"]["server"]["cpu_ms_per_operation"]) - 1e3).abs() < 1e-6);
    assert_has(&sandbox.read("stacks.folded"), ";app::parse ");

    Running::start(sandbox.program("strip").arg("app")).wait().exits(0);
    let stripped =
        profile(&sandbox, "run --levels 2 --duration-secs 2 --profile").exits(0).says("stripped of its symbols").json();
    assert_has(&stripped["profiles"][0]["notes"].to_string(), "in code without symbols");
}

#[test]
fn a_stripped_go_program_keeps_its_function_names_and_its_stacks() {
    let sandbox = with_app("app.go", r#"["./app", "{{port}}"]"#, "/");
    let mut build = std::process::Command::new("go");
    build.args(["build", "-ldflags=-s -w", "app.go"]).env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"));
    Running::start(build.env("CGO_ENABLED", "0").current_dir(sandbox.path(""))).wait().exits(0);
    let outcome = profile(&sandbox, "run --levels 1 --duration-secs 2 --profile --report stacks.folded").exits(0);
    assert_first(&outcome.json()["profiles"][0], "perf", "cpu", "main.parse");
    assert_has(&sandbox.read("stacks.folded"), "net/http.(*conn).serve;");
    assert!(!outcome.stderr.contains("stripped"), "{}", outcome.stderr);
}

#[test]
fn the_time_that_py_spy_takes_to_attach_is_not_time_without_the_gil() {
    let sandbox = with_app("app.py", &GUNICORN.replace("\"4\"", "\"1\""), "/");
    sandbox.write("app.py", sandbox.read("app.py").replace("\"2000\"", "\"40000\""));
    let real = source("target/py-spy-venv/bin/py-spy");
    sandbox.write("slow/py-spy", format!("#!/bin/sh\nsleep 3\nexec {} \"$@\"\n", real.display()));
    Running::start(sandbox.program("chmod").args(["+x", "slow/py-spy"])).wait().exits(0);
    let path = format!("{}:{}", sandbox.path("slow").display(), std::env::var("PATH").unwrap());
    let mut run = sandbox.measuring("run --levels 1 --duration-secs 5.5 --read-p95-ms 60000 --profile --json");
    let report = sandbox.finish(run.env("PATH", path)).exits(0).json();
    // Had the 3 s been counted, they would be the largest part.
    assert_eq!(report["profiles"][0]["functions"][0]["name"], "parse (app.py)");
}

#[test]
fn gunicorns_workers_get_py_spy() {
    let sandbox = with_app("app.py", GUNICORN, "/");
    sandbox.write("app.py", sandbox.read("app.py").replace("\"2000\"", "\"40000\""));
    let report = profile(&sandbox, "run --levels 1 --duration-secs 2 --profile").exits(0).json();
    // Which clock it follows depends on the CPU that the server got, and is tested on simulated trials.
    let profile = &report["profiles"][0];
    assert_eq!((&profile["profiler"], &profile["error"]), (&json!("py-spy"), &Value::Null));
    assert_has(&each(&profile["functions"], "name").to_string(), "parse (app.py)");
}

#[test]
fn a_sleep_inside_a_lock_shows_by_the_wall_clock() {
    let sandbox = with_app("app.py", &GUNICORN.replace("\"2\"", "\"1\""), "/locked");
    // The sleep has to dwarf the waits for a core on a busy machine.
    sandbox.write("app.py", sandbox.read("app.py").replace("sleep(0.01)", "sleep(0.1)"));
    let report = profile(&sandbox, "run --levels 8 --duration-secs 2 --profile").exits(0).json();
    assert_first(&report["profiles"][0], "py-spy", "wall", "sleep_in_lock (app.py)");
}

#[test]
fn node_behind_a_shell_gets_v8s_profiler() {
    let sandbox = with_app("app.mjs", r#"["sh", "-c", "node app.mjs {{port}}; true"]"#, "/");
    let report = profile(&sandbox, "run --levels 4 --duration-secs 2 --profile").exits(0).json();
    assert_first(&report["profiles"][0], "v8", "cpu", "parse (app.mjs)");
}

#[test]
fn a_command_profiles_a_service_and_its_names_stay_text() {
    let sandbox = Sandbox::new();
    let script =
        r#"profile.run = ["sh", "-c", "kill -0 {{pid}} && echo 'main;<i>{{seconds}}</i> 3' && echo 'main 1'"]"#;
    let service = sandbox.fixture_command("cache", "");
    sandbox.plan("", &format!("{WORK}{script}\nservices.cache.command = {service}\nservices.cache.ready.http = {{}}\nservices.cache.{script}"));
    let report = sandbox.measure("run --levels 1 --duration-secs 2 --profile --report page.html").exits(0).json();
    assert_eq!(each(&report["profiles"], "service"), json!([null, "cache"]));
    assert_first(&report["profiles"][0], "command", "cpu", "<i>1</i>");
    assert!(!sandbox.read("page.html").contains("<i>1"));
}

#[test]
fn a_profiler_that_fails_or_hangs_loses_only_the_profile() {
    for (script, cause) in [
        ("echo broken >&2; exit 3", "exit status 3. Its last output:\nbroken"),
        ("echo nothing useful", "gave no samples"),
        ("trap '' INT TERM; sleep 600", "had not finished 10 s after the window"),
    ] {
        let sandbox = Sandbox::with_plan("", &format!("{WORK}profile.run = ['sh', '-c', {}]", json!(script)));
        let report = sandbox.measure("run --levels 1 --duration-secs 2 --profile").exits(0).json();
        assert_flawless(&report);
        assert_has(text(&report["profiles"][0]["error"]), cause);
    }
}

#[test]
fn what_cannot_give_a_profile_is_refused_before_any_trial() {
    let sandbox = Sandbox::with_plan("", WORK);
    sandbox.finish(sandbox.measuring("run --profile=py-spy").env("PATH", "/nowhere")).refuses("pip install py-spy");
    sandbox.measure("run --report stacks.folded").refuses("Add --profile");
    assert_eq!(sandbox.events(), [""; 0]);
    sandbox.plan("", &format!("{WORK}profile.run = ['echo', '{{{{pdi}}}}']"));
    sandbox.kneepoint("run --dry-run").refuses("pdi");
}
