//! Ways to reach a server: a URL, a launcher, an address; and `check`.

use crate::support::json::{assert_flawless, each, items, number, point, text, total, trials};
use crate::support::{APPEND, RunningFixture, Sandbox, WORK, assert_has, example};
use serde_json::{Value, json};

#[test]
fn a_url_and_a_command_need_no_plan() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.measuring("run --json --levels 2 --url http://127.0.0.1:{{port}}/work?q=1");
    command.arg("--").arg(example("fixture")).args(["--port", "{{port}}", "--service-ms", "1", "--log", "log"]);
    let report = sandbox.finish(&mut command).exits(0).json();
    assert_flawless(&report);
    // One more for readiness.
    assert_eq!(sandbox.read("log"), "GET /work?q=1 \n".repeat(total(&report, "succeeded_total") as usize + 1));
}

#[test]
fn a_server_that_already_runs_is_measured_left_alive_and_called_not_fresh() {
    let (sandbox, server) = (Sandbox::new(), RunningFixture::start());
    sandbox.write("capacity.toml", format!("[targets.live]\naddress = '127.0.0.1:{}'\n{APPEND}", server.port));
    let planned = sandbox.measure("run --levels 1,2 --duration-secs 0.2").exits(0).json();
    let by_url =
        sandbox.measure(&format!("run --levels 1 --url http://127.0.0.1:{}/work", server.port)).exits(0).json();
    for report in [&planned, &by_url] {
        assert_flawless(report);
        assert_eq!(report["config"]["fresh_server"], false);
        assert!(number(&trials(report)[0]["server"]["cpu_seconds"]) > 0.0);
        assert!(items(&each(&report["warnings"], "kind")).contains(&json!("not_fresh")));
    }
    assert_eq!(server.requests(), total(&planned, "succeeded_total") + total(&by_url, "succeeded_total") + 1);
}

#[test]
fn a_stranger_already_on_the_port_is_not_measured() {
    let stranger = RunningFixture::start();
    let sandbox = Sandbox::with_plan("--never-listen", &format!("{WORK}port = {}", stranger.port));
    sandbox.measure("run --levels 1").refuses(&format!("listening on port {}", stranger.port));
    assert_eq!((sandbox.events().len(), stranger.requests()), (0, 0));
}

#[test]
fn a_stranger_that_takes_the_port_during_the_start_is_not_measured() {
    let setup = r#"setup = [{ run = ["sh", "-c", "echo $0 > port", "{{port}}"] }]"#;
    let sandbox = Sandbox::with_plan("--never-listen", &format!("{WORK}{setup}\nready_timeout = '10m'"));
    let mut run = sandbox.start("run --levels 1");
    sandbox.await_event(&mut run, "started", 1);
    let stranger = RunningFixture::on_port(sandbox.read("port").trim().parse().unwrap());
    let report = run.wait().exits(4).json();
    assert_has(text(&report["error"]), &stranger.port.to_string());
    assert_eq!(stranger.requests(), 0);
    sandbox.assert_clean();
}

#[test]
fn a_launcher_that_daemonises_is_measured_and_its_daemon_stopped() {
    let report = Sandbox::with_plan("--daemonise --cpu 1000", APPEND).measure("run --levels 2").exits(0).json();
    assert_flawless(&report);
    assert!(number(&trials(&report)[0]["server"]["peak_rss_bytes"]) > 0.0);
}

#[test]
fn a_detached_server_is_stopped_by_its_command_and_called_unobserved() {
    let stop = r#"stop.run = ["sh", "-c", "echo stopped >> events"]"#;
    let sandbox = Sandbox::with_plan("--service-ms 1", &format!("{WORK}detached = true\n{stop}"));
    let report = sandbox.measure("run --levels 1").exits(0).json();
    assert_flawless(&report);
    assert_eq!(sandbox.events(), ["started", "load", "stopped"]);
    assert_eq!(trials(&report)[0]["server"]["cpu_seconds"], Value::Null);
    assert!(items(&each(&report["warnings"], "kind")).contains(&json!("not_observed")));
}

#[test]
fn announced_and_idle_closes_are_reconnects_and_no_errors() {
    let announced = Sandbox::with_plan("--fault close --every 2 --service-ms 1", APPEND).measure("run --levels 1");
    let idle = Sandbox::with_plan("--idle-ms 50", WORK).measure("run --rates 5 --duration-secs 0.5");
    for run in [announced, idle] {
        let report = run.exits(0).json();
        assert_flawless(&report);
        assert!(total(&report, "reconnects") > 0);
    }
}

#[test]
fn check_makes_each_call_once_and_shows_the_answers() {
    let sandbox = Sandbox::with_plan("--log {{plan_dir}}/log", &format!("{WORK}{APPEND}"));
    sandbox.kneepoint("check capacity.toml").exits(0).prints("work").prints("201").prints(r#"{"appended":true}"#);
    assert_eq!(sandbox.read("log"), "GET /work \nPOST /append \n");
    assert_eq!(sandbox.events(), ["started", "load"]);

    let checkup = sandbox.kneepoint("check capacity.toml --json").exits(0).json();
    assert_eq!(each(&checkup["calls"], "name"), json!(["work", "append", "count"]));
    assert_eq!(checkup["calls"][2]["selected"], "1");
}

#[test]
fn check_fails_for_a_wrong_answer_an_error_and_a_server_that_does_not_start() {
    let check = |fixture, keys| Sandbox::with_plan(fixture, keys).kneepoint("check capacity.toml");
    check("--fault wrong-body", WORK).exits(3).prints(r#"{"wrong":"body"}"#);
    check("--fault drop-write", APPEND).exits(3).prints("count");
    check("--fault unavailable", WORK).exits(4).prints("503");
    check("--fail-to-start", WORK).exits(4).says("told not to start");
}

#[test]
fn a_secret_from_the_environment_is_in_no_output_even_when_the_server_repeats_it() {
    const SECRET: &str = "hunter2-xyzzy";
    let sandbox = Sandbox::new();
    let header = "connection = { headers.Authorization = 'Bearer {{env.TOKEN}}', on_error = 'continue' }\n";
    let echo = "operations.echo = { http = { path = '/echo', body = '{{env.TOKEN}}' }, expect.equals = 'other' }";
    let cases = [
        ("--fault echo --every 2 --service-ms 1", WORK, 0),
        ("--service-ms 1", echo, 3),
        ("--say {{env.TOKEN}} --fail-to-start", WORK, 4),
    ];
    for (fixture, operation, exit) in cases {
        sandbox.plan(fixture, &format!("{header}{operation}"));
        let reports = ["json", "html", "md", "xml", "csv"].map(|format| format!("{exit}.{format}"));
        let mut run = sandbox.measuring(&format!("run --levels 1 --report {}", reports.join(" --report ")));
        let run = sandbox.finish(run.env("TOKEN", SECRET)).exits(exit);
        let check = sandbox.finish(sandbox.command("check capacity.toml").env("TOKEN", SECRET));
        let report = sandbox.read_json(&reports[0]);
        let repeated =
            [&report["error"], &report["findings"], &point(&report, 0)["error_causes"]].map(Value::to_string);
        assert_has(&repeated.concat(), "{{env.TOKEN}}");
        let saved = reports.map(|name| sandbox.read(&name));
        for output in saved.iter().chain([&run.stdout, &run.stderr, &check.stdout, &check.stderr]) {
            assert!(!output.contains(SECRET), "{output}");
        }
    }
}
