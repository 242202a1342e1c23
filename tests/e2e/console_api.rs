//! `kneepoint console` and `--watch`, as a program uses them.

use crate::support::json::{each, items, number, text};
use crate::support::{Console, Running, Sandbox, WORK, assert_has, eventually, source};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

fn of_type<'a>(events: &'a [Value], name: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["type"] == name).collect()
}

fn await_load(console: &Console, id: &str) {
    assert!(console.events(id, "").any(|event| event["type"] == "second"));
}

#[test]
fn plans_are_listed_with_what_they_offer_or_with_the_line_of_their_mistake() {
    let sandbox = Sandbox::with_root();
    sandbox.write("root/deep/typo.toml", "\u{feff}[targets.a]\r\ncomand = ['x']\r\n");
    sandbox.write("root/site.toml", "title = 'a site'");
    for unlisted in ["Cargo.toml", ".hidden/plan.toml", "target/plan.toml"] {
        sandbox.write(&format!("root/{unlisted}"), "[capacity]");
    }
    sandbox.write("root/limits.toml", "max_rate = 5");
    std::os::unix::fs::symlink("../policy.toml", sandbox.path("root/link.toml")).unwrap();
    let console = sandbox.console("");
    assert_eq!(console.process.stdout(), format!("{}\n", console.address));

    let plans = console.get("/plans").json(200)["plans"].take();
    assert_eq!(each(&plans, "path"), json!(["long.toml", "short.toml", "site.toml", "deep/typo.toml"]));
    assert_eq!(each(&plans, "foreign"), json!([false, false, true, false]));
    let offered = ["targets", "workloads", "vars", "error"].map(|field| plans[1][field].clone());
    assert_eq!(offered, [json!(["fixture"]), json!(["append"]), json!({ "ms": "1" }), Value::Null]);
    assert_eq!(plans[3]["line"], 2);
    assert_has(text(&plans[3]["error"]), "typo.toml:2: targets.a.comand: unknown key");
}

#[test]
fn a_dry_run_and_a_refusal_say_what_the_command_line_says_and_start_nothing() {
    let sandbox = Sandbox::with_root();
    sandbox.write("root/gone.toml", format!("[targets.gone]\ncommand = ['no-such-server', '{{{{port}}}}']\n{WORK}"));
    let typed = sandbox.kneepoint("run root/short.toml --rates 10,30 --duration-secs 0.5 --seed 7 --dry-run --json");
    let console = sandbox.console("");
    let options = json!({ "rates": [10, 30.0], "duration_secs": 0.5, "seed": 7, "pin": false, "workloads": "append" });
    assert_eq!(
        console.post("/runs", json!({ "plan": "short.toml", "options": options, "dry_run": true })).body,
        typed.stdout
    );
    let search = json!({ "command": "find", "plan": "short.toml", "options": { "budget": "30s", "dry_run": true } });
    assert_eq!(console.post("/runs", search).json(200)["scheduled_seconds"], 30.0);

    for (command, plan, flags, options) in [
        ("run", "short.toml", "--rates 101", json!({ "rates": [101] })),
        ("run", "short.toml", "--repeat 0", json!({ "repeat": 0 })),
        ("run", "short.toml", "--repeat 1.5", json!({ "repeat": 1.5 })),
        ("run", "short.toml", "--var sm=1", json!({ "var": { "sm": 1 } })),
        ("ab", "short.toml", "", json!({})),
        ("find", "short.toml", "--precision 0.05", json!({ "precision": 0.05 })),
        ("run", "gone.toml", "", json!({})),
    ] {
        let typed = sandbox
            .program(crate::support::KNEEPOINT)
            .current_dir(sandbox.path(""))
            .args([command, "--policy=policy.toml", "--allow-debug"])
            .arg(sandbox.path("root").join(plan))
            .args(flags.split_whitespace())
            .output()
            .unwrap();
        let refusal = console.post("/runs", json!({ "command": command, "plan": plan, "options": options })).json(400);
        assert_has(&String::from_utf8(typed.stderr).unwrap(), &format!("error: {}", text(&refusal["error"])));
    }
    console.post("/runs", json!({ "command": "fnd" })).refuses(400, "`find`");
    console.post("/runs", json!({ "plan": "short.toml", "options": { "rate": 1 } })).refuses(400, "`rates`");
    console.post("/runs", json!({ "plan": "short.toml", "options": { "pin": "yes" } })).refuses(400, "true or false");
    console.post("/runs", json!(["run"])).refuses(400, "no JSON object");
    console.send("POST /api/v1/runs", &[], "{").refuses(400, "not JSON");
    console.get("/runs/none").refuses(404, "there is no run `none`");
    console.get("/runs?limit=201").refuses(400, "from 0 to 200");
    console.get("/nothing").refuses(404, "no such route");
    console.send("PUT /api/v1/runs", &[], "").refuses(405, "method");
    assert_eq!(console.get("/runs").json(200)["total"], 0);
    assert_eq!(sandbox.list("root"), ["gone.toml", "long.toml", "short.toml"]);
}

#[test]
fn a_run_is_followed_by_its_events_and_gives_the_reports_of_the_command_line() {
    let sandbox = Sandbox::with_root();
    let console = sandbox.console("--history kept");
    let options = json!({ "duration_secs": 1.2, "warmup_secs": 1, "threads": 2 });
    let id = console.start(json!({ "plan": "short.toml", "vars": { "ms": 2 }, "options": options }));
    let events: Vec<Value> = console.events(&id, "").collect();
    assert_eq!(each(&json!(events), "id"), json!((1..=events.len()).collect::<Vec<_>>()));
    assert_eq!((&events[0]["type"], &events[events.len() - 1]["status"]), (&json!("started"), &json!("complete")));
    assert_eq!(["trial_started", "trial_finished", "results"].map(|name| of_type(&events, name).len()), [2, 2, 1]);
    assert!(of_type(&events, "phase").iter().any(|event| event["phase"] == "measuring"));
    assert_eq!(console.events(&id, "3").collect::<Vec<_>>(), events[3..]);
    let resumed = |last: &str| console.send(&format!("GET /api/v1/runs/{id}/events"), &[("Last-Event-ID", last)], "");
    assert_eq!(resumed(&events.len().to_string()).status, 204);
    resumed("soon").refuses(400, "not a number");

    let report = console.get(&format!("/runs/{id}/report.json")).json(200);
    for (trial, point) in (1..).zip(items(&report["series"][0]["points"])) {
        let seconds: Vec<&Value> =
            of_type(&events, "second").into_iter().filter(|second| second["trial"] == trial).collect();
        assert_eq!(
            seconds.iter().map(|second| number(&second["completed"])).sum::<f64>(),
            number(&point["trials"][0]["succeeded_total"])
        );
        assert_eq!([&seconds[0]["warmup"], &seconds[1]["warmup"]], [true, false]);
    }
    let run = console.run(&id);
    assert_eq!((&run["plan"], &run["sentence"]), (&json!("short.toml"), &report["series"][0]["sentence"]));
    assert_eq!(report["config"]["vars"]["ms"], "2");
    let reports = ["json", "html", "md", "xml", "csv"]
        .map(|format| (format, console.get(&format!("/runs/{id}/report.{format}")).body));
    console.get(&format!("/runs/{id}/report.pdf")).refuses(404, "report.csv");

    drop(console);
    let flags = reports.each_ref().map(|(format, _)| format!("--report out.{format}")).join(" ");
    sandbox.kneepoint(&format!("report kept/{id}.json {flags}")).exits(0);
    for (format, served) in reports {
        assert!(served == sandbox.read(&format!("out.{format}")), "{format}");
    }
}

#[test]
fn runs_wait_their_turn_in_a_bounded_queue_and_can_be_cancelled() {
    let sandbox = Sandbox::with_root();
    let console = sandbox.console("");
    let first = console.start(json!({ "plan": "long.toml" }));
    let waiting: Vec<String> = (0..16).map(|_| console.start(json!({ "plan": "short.toml" }))).collect();
    console.post("/runs", json!({ "plan": "short.toml" })).refuses(429, "16 runs are waiting");
    await_load(&console, &first);
    let progress = console.run(&first)["progress"].take();
    assert!(
        progress["phase"] == "measuring" && (1.0..=600.0).contains(&number(&progress["seconds_left"])),
        "{progress}"
    );
    assert_eq!(console.run(&waiting[0])["status"], "queued");
    console.get(&format!("/runs/{first}/report.json")).refuses(409, "no report yet");
    let page = console.get("/runs?status=queued&limit=10&offset=5").json(200);
    assert_eq!((items(&page["runs"]).len(), &page["total"], &page["next_offset"]), (10, &json!(16), &json!(15)));

    waiting[1..].iter().for_each(|id| assert_eq!(console.cancel(id)["status"], "interrupted"));
    assert_eq!(sandbox.read("root/events"), "started\nload\n");
    let cancelled = console.cancel(&first);
    assert_eq!((&cancelled["status"], &cancelled["cleanup_complete"]), (&json!("interrupted"), &json!(true)));
    assert_eq!(console.events(&waiting[0], "").last().unwrap()["status"], "complete");
    assert_eq!(sandbox.read("root/events").matches("started").count(), 3);
    assert_eq!(sandbox.read("root/.kneepoint/history/.gitignore"), "*\n");
}

#[test]
fn a_run_under_way_has_its_figures_and_no_verdict() {
    let sandbox = Sandbox::with_root();
    // The second server never gets ready, so the run stands still after its first trial.
    let server = crate::support::example("fixture");
    let script = "[ -e once ] && exec sleep 600; touch once; exec $0 --port $1";
    let target = format!("command = ['sh', '-c', '{script}', {server:?}, '{{{{port}}}}']\nready_timeout = '10m'");
    sandbox.write("root/stuck.toml", format!("[targets.a]\n{target}\n{WORK}"));
    let console = sandbox.console("");
    let options =
        json!({ "levels": [1, 2], "duration_secs": 0.2, "warmup_secs": 0, "min_samples": 1, "read_p95_ms": 60_000 });
    let id = console.start(json!({ "plan": "stuck.toml", "options": options }));
    assert!(console.events(&id, "").any(|event| event["type"] == "results"));
    let run = console.run(&id);
    let series = &run["series"][0];
    assert_eq!((each(&series["points"], "value"), &series["points"][0]["assessment"]), (json!([1]), &json!("passed")));
    assert_eq!(
        [&series["capacity"], &series["bracket"]["lower"], &run["sentence"], &run["gates_passed"]],
        [&Value::Null; 4]
    );
    console.process.signal(Signal::SIGTERM);
    console.process.wait().exits(143);
    sandbox.assert_clean();
    assert_eq!(sandbox.read_json(&format!("root/.kneepoint/history/{id}.json"))["status"], "interrupted");
}

#[test]
fn every_kind_of_run_survives_a_restart_and_two_can_be_compared() {
    let sandbox = Sandbox::with_root();
    let console = sandbox.console("--history kept");
    let sides = json!({ "base": { "ms": 1 }, "candidate": ["ms=2"], "repeat": 1, "rates": "20" });
    let ended = [json!({}), json!({}), json!({ "command": "check" }), json!({ "command": "ab", "options": sides })]
        .map(|mut request| {
            request["plan"] = "short.toml".into();
            console.finish(request)
        });
    assert_eq!(
        (&ended[2]["check"]["passed"], &ended[3]["comparison"]["verdict"]),
        (&json!(true), &json!("inconclusive"))
    );
    let (ids, old_token) = (ended.each_ref().map(|run| text(&run["run_id"])), console.token.clone());
    drop(console);
    assert_eq!(sandbox.kneepoint("history kept --json").json()["trends"][0]["runs"].as_array().unwrap().len(), 2);
    sandbox.unmark_debug_runs("kept");
    sandbox.write("kept/broken.json", "{");

    let console = sandbox.console("--history kept");
    assert_ne!(console.token, old_token);
    let list = console.get("/runs").json(200);
    assert_eq!((&list["total"], items(&list["damaged"]).len()), (&json!(4), 1));
    for (id, before) in ids.iter().zip(&ended) {
        let after = console.run(id);
        ["status", "command", "plan", "sentence"].iter().for_each(|field| assert_eq!(after[field], before[field]));
        assert_eq!(each(&json!(console.events(id, "40").collect::<Vec<_>>()), "type"), json!(["ended"]));
    }
    assert_eq!(each(&console.get("/runs?command=ab&search=SHORT").json(200)["runs"], "run_id"), json!([ids[3]]));
    let compared = console.post("/comparisons", json!({ "base": ids[0], "candidate": ids[1] })).json(200);
    console.post("/comparisons", json!({ "base": ids[0], "candidate": ids[2] })).refuses(400, "made by `check`");
    console.post("/comparisons", json!({ "base": "none", "candidate": ids[0] })).refuses(404, "no run `none`");
    drop(console);
    let typed = sandbox.kneepoint(&format!("compare kept/{}.json kept/{}.json --json", ids[0], ids[1])).json();
    ["kind", "verdict", "sentence", "changes"].iter().for_each(|field| assert_eq!(compared[field], typed[field]));
}

#[test]
fn a_console_that_is_killed_in_mid_run_leaves_nothing_behind() {
    let sandbox = Sandbox::with_root();
    let console = sandbox.console("");
    await_load(&console, &console.start(json!({ "plan": "long.toml" })));
    console.start(json!({ "plan": "short.toml" }));
    assert!(sandbox.leftovers().iter().any(|left| left.contains("--service-ms")), "{:?}", sandbox.leftovers());
    console.process.signal(Signal::SIGKILL);
    assert!(eventually(|| sandbox.leftovers().is_empty()), "{:?}", sandbox.leftovers());
}

#[test]
fn a_client_generated_from_the_description_completes_a_run() {
    let sandbox = Sandbox::with_root();
    let console = sandbox.console("");
    sandbox.write("openapi.json", console.get("/openapi.json").body);
    sandbox.write("generator.json", r#"{ "post_hooks": [] }"#);
    let tool = |name: &str| sandbox.program(source("target/openapi-venv/bin").join(name));
    let generate =
        "generate --path openapi.json --config generator.json --meta none --fail-on-warning --output-path generated";
    Running::start(tool("openapi-python-client").args(generate.split(' '))).wait().exits(0);
    let mut client = tool("python");
    client.arg(source("tests/e2e/openapi_client.py")).args([&console.port.to_string(), &console.token]);
    Running::start(client.env("PYTHONPATH", sandbox.path(""))).wait().exits(0);
}

#[test]
fn a_watched_command_serves_only_its_own_run_and_waits_for_no_reader() {
    let sandbox = Sandbox::with_root();
    let watched = Console::of(sandbox.start("run root/long.toml --watch --duration-secs 600"), Running::stderr);
    let id = text(&watched.get("/runs").json(200)["runs"][0]["run_id"]).to_owned();
    assert_has(&watched.send("GET /", &[], "").body, &format!("/runs/{id}/live"));
    watched.post("/runs", json!({ "plan": "root/short.toml" })).refuses(403, "only shows the run of one command");
    watched.get("/plans").refuses(403, "one command");
    await_load(&watched, &id);

    let _never_read = watched.open(&format!("GET /api/v1/runs/{id}/events"), &[], "");
    let _never_finished = watched.open("POST /api/v1/comparisons", &[("Content-Length", "100")], "{");
    watched.process.signal(Signal::SIGINT);
    assert_eq!(watched.process.wait().exits(130).json()["status"], "interrupted");
    sandbox.assert_clean();
}
