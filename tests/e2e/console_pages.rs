//! The console in a real browser.

use crate::support::json::text;
use crate::support::{Browser, Console, Firefox, Running, Sandbox, Steered, Visitor, WORK, eventually, example};
use nix::sys::signal::Signal;
use serde_json::json;

const MARKUP: &str = "<img src=x onerror=alert(1)>\"'&amp;";

/// Each server takes the file `go` before it starts, so the test says when the next trial may begin.
fn with_gated_plan() -> Sandbox {
    let sandbox = Sandbox::with_root();
    let script = "until rm go 2>/dev/null; do sleep 0.02; done; exec $0 --port $1";
    let target =
        format!("command = ['sh', '-c', '{script}', {:?}, '{{{{port}}}}']\nready_timeout = '10m'", example("fixture"));
    let capacity =
        "capacity = { point_duration = '1s', warmup = '0s', repeat = 1, min_samples = 1, stop.error_rate = 1 }";
    sandbox.write("root/gated.toml", format!("{capacity}\n[targets.gated]\n{target}\n{WORK}"));
    sandbox
}

#[test]
fn a_sweep_is_started_by_keyboard_watched_reloaded_and_cancelled() {
    follow_the_main_path(Browser::start());
}

#[test]
fn the_main_path_also_works_in_firefox() {
    follow_the_main_path(Firefox::start());
}

fn follow_the_main_path(browser: impl Steered) {
    let sandbox = with_gated_plan();
    let console = sandbox.console("");
    let mut visitor = Visitor::with(browser, &console);
    visitor.sees("Choose a plan");
    assert_eq!(visitor.path(), "/");
    visitor.assert_fits_a_phone();
    visitor.press("gated.toml");
    visitor.sees("Up to 2 min");
    visitor.press("How does latency climb");
    visitor.counts("[name=rates]", "== 1");
    visitor.fill("rates", "10, 20, 400");
    visitor.sees("rate 400 is over max_rate = 100");
    visitor.browser.press('\u{8}');
    visitor.sees("It books 3 units");
    visitor.assert_fits_a_phone();
    assert!(!sandbox.path("root/.kneepoint").exists() && console.get("/runs").json(200)["total"] == 0);
    visitor.press("Start");

    visitor.sees("Starting a fresh server");
    visitor.sees("There are no figures yet");
    let points = "#results .chart-throughput .dot";
    for finished in 1..=2 {
        sandbox.write("root/go", "");
        visitor.counts(points, &format!("== {finished}"));
        visitor.sees(&format!("{finished} of 3 trials finished"));
    }
    let address = visitor.path();
    visitor.go(&address);
    visitor.counts(points, "== 2");
    for chart in ["throughput", "p99", "errors"] {
        visitor.counts(&format!("#seconds .chart-live-{chart} .dot"), ">= 2");
    }
    visitor.assert_fits_a_phone();

    visitor.press("Cancel");
    visitor.sees("Capacity of gated");
    visitor.sees("interrupted");
    visitor.counts(".chart-throughput .dot", "== 2");
    visitor.counts("a[download]", "== 5");
    visitor.assert_fits_a_phone();
    visitor.press("Runs");
    visitor.sees_in(".runs", "gated in gated.toml");
    visitor.go(&format!("/api/v1{address}/report.html"));
    visitor.until("getComputedStyle(document.body).maxWidth === '1180px'");
    visitor.assert_undisturbed();
    drop(console);
    sandbox.assert_clean();
}

#[test]
fn earlier_runs_are_filtered_opened_compared_and_seen_as_a_trend() {
    let sandbox = Sandbox::with_root();
    let console = sandbox.console("--history kept");
    let mut visitor = Visitor::of(&console);
    for (path, words) in [("/runs", "There is no run yet"), ("/trend", "There is no run to show")] {
        visitor.go(path);
        visitor.sees(words);
    }
    for command in ["run", "run", "check"] {
        console.finish(json!({ "command": command, "plan": "short.toml" }));
    }
    drop(console);
    sandbox.unmark_debug_runs("kept");

    let console = sandbox.console("--history kept");
    visitor.enter(&console);
    visitor.press("Runs");
    visitor.counts(".runs li", "== 3");
    visitor.assert_fits_a_phone();
    visitor.fill("search", "absent");
    visitor.press("Filter");
    visitor.sees("No run matches");
    visitor.go("/runs?command=run");
    visitor.counts(".runs li", "== 2");
    visitor.press("fixture in short.toml");
    visitor.sees("Capacity of fixture");
    visitor.counts(".chart-throughput .dot", "== 2");

    visitor.go("/runs");
    visitor.tick_two();
    visitor.press("Compare the two");
    visitor.sees("Verdict");
    visitor.counts(".chart-throughput .dot", "== 4");
    visitor.assert_fits_a_phone();
    visitor.press("Trend");
    visitor.counts(".chart-best .dot", "== 2");
    visitor.assert_fits_a_phone();
    visitor.browser.call(
        "Emulation.setEmulatedMedia",
        json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] }),
    );
    visitor.until("getComputedStyle(document.body).backgroundColor === 'rgb(18, 21, 26)'");
    visitor.assert_undisturbed();
    for (path, words) in [("/runs/absent", "There is no run absent"), ("/compare?run=a", "tick exactly two")] {
        visitor.go(path);
        visitor.sees(words);
    }
}

#[test]
fn markup_in_a_name_stays_text_on_every_page() {
    let sandbox = Sandbox::with_root();
    let (name, file) = (json!(MARKUP), format!("{MARKUP}.toml"));
    let capacity = "capacity = { values = [1], point_duration = '200ms', warmup = '0s', repeat = 1 }";
    let command = sandbox.fixture_command("", "--say {{var.v}}");
    let target = format!("[targets.{name}]\ncommand = {command}\noperations.{name}.http.path = '/work'");
    sandbox.write(&format!("root/{file}"), format!("vars.v = {name}\n{capacity}\n{target}"));
    sandbox.write("root/wrong.toml", format!("[capacity]\n{name} = 1"));
    let console = sandbox.console("");
    let ended = ["run", "check"].map(|command| console.finish(json!({ "command": command, "plan": file })));
    let live = console.start(json!({ "plan": file, "options": { "duration_secs": 600 } }));

    let mut visitor = Visitor::of(&console);
    visitor.until("document.querySelector('mark').innerText.startsWith('2')");
    let encoded: String = MARKUP.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let runs = [text(&ended[0]["run_id"]), text(&ended[1]["run_id"]), &live].map(|id| format!("/runs/{id}"));
    let form = format!("/new?plan={encoded}.toml&command=run&rates={encoded}");
    for path in ["/", "/runs", &format!("/runs?search={encoded}"), "/trend", &form]
        .into_iter()
        .chain(runs.iter().map(String::as_str))
    {
        visitor.go(path);
        visitor.sees(MARKUP);
        visitor.counts("img, [onerror]", "== 0");
        visitor.assert_fits_a_phone();
    }
    visitor.counts("#seconds .dot", "> 3");
    visitor.sees(&format!("{MARKUP} at 1 client"));
    visitor.counts("img", "== 0");
    visitor.assert_undisturbed();
}

#[test]
fn a_lost_connection_says_so_and_a_watched_command_ends_with_its_result() {
    let sandbox = with_gated_plan();
    let watched = Console::of(sandbox.start("run root/gated.toml --levels 1 --watch"), Running::stderr);
    let mut visitor = Visitor::of(&watched);
    visitor.sees("Starting a fresh server");
    watched.process.signal(Signal::SIGSTOP);
    visitor.sees("The connection to Kneepoint is lost");
    watched.process.signal(Signal::SIGCONT);
    visitor.until("document.getElementById('lost').hidden");
    sandbox.write("root/go", "");
    visitor.sees("Capacity of gated");
    visitor.sees("The command has ended");
    watched.process.wait().exits(0);
}

#[test]
fn a_plan_is_imported_through_a_form_and_its_text_stays_text() {
    let sandbox = Sandbox::with_root();
    sandbox.write("root/calls", "curl localhost/a -d 'b=<img src=x>'");
    let console = sandbox.console("");
    let mut visitor = Visitor::of(&console);
    for (file, answer) in [("none", "is not a file"), ("calls", "<img src=x>")] {
        visitor.go("/import");
        visitor.browser.evaluate(&format!("document.querySelector('[name=file]').value = '{file}'"));
        visitor.browser.evaluate("document.querySelector('main form button').click()");
        visitor.sees(answer);
    }
    visitor.counts("main img", "=== 0");
    assert!(sandbox.read("root/capacity.toml").contains("operations.post_a"));

    visitor.press("Check this plan");
    visitor.sees("Choose a question");
    visitor.browser.evaluate("setTimeout(() => history.back())");
    visitor.until("location.pathname === '/import' && document.querySelector('main h1')");
    visitor.go("/import");
    visitor.until("document.querySelector('[name=plan]').value === 'capacity-2.toml'");
    visitor.fill("file", "calls");
    visitor.fill("plan", "second");
    visitor.press("Import");
    visitor.sees("Wrote second.toml");
}

#[test]
fn the_list_follows_the_runs_and_a_run_is_measured_again_as_it_was() {
    let sandbox = Sandbox::with_root();
    let console = sandbox.console("--history kept");
    let mut visitor = Visitor::of(&console);
    visitor.go("/runs");
    let options = json!({ "rates": [10, 30], "require": [90], "crash_check": false });
    let run = console.finish(json!({ "plan": "short.toml", "vars": { "ms": 2 }, "options": options }));
    visitor.sees("fell short");
    visitor.tab_to("at.name === 'run'");
    visitor.browser.press_key(" ", 32, " ");
    console.finish(json!({ "plan": "short.toml" }));
    visitor.until("document.querySelectorAll('[name=run]').length === 2 && document.activeElement.checked");

    visitor.press("fixture in short.toml, ms=2");
    visitor.sees("Capacity of fixture");
    visitor.press("Measure this plan again");
    let typed = "['var.ms', 'rates', 'require'].map(name => document.getElementsByName(name)[0]?.value).join(' ')";
    visitor.until(&format!("{typed} === '2 10,30 90'"));
    visitor.sees("Every trial gets a fresh server");

    visitor.go("/runs");
    std::fs::remove_file(sandbox.path(&format!("kept/{}.json", text(&run["run_id"])))).unwrap();
    visitor.counts(".runs li", "== 1");
    visitor.assert_undisturbed();
}

#[test]
fn a_comparison_draws_its_first_trials_as_the_base_and_is_measured_again_on_its_terms() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.toml", "");
    sandbox.repository("root");
    let plan = sandbox.read("root/capacity.toml").replace(r#"values = [1], point_duration = "100ms", "#, "");
    sandbox.commit(
        "root",
        "Add a server",
        &[("capacity.toml", &format!("{plan}[targets.other]\ncommand = ['false']\n{WORK}"))],
    );
    let console = sandbox.console("");
    let options = json!({ "target": "fixture", "base_ref": "main", "budget": "5m", "read_p95_ms": 900 });
    let mut visitor = Visitor::of(&console);
    visitor.go(&format!("/runs/{}", console.start(json!({ "command": "ab", "options": options }))));
    visitor.counts("#seconds .dot", "> 0");
    // The dots are drawn by their colours, so the first is the leftmost.
    let leftmost =
        "[...document.querySelectorAll('#seconds .dot')].sort((a, b) => a.x.baseVal.value - b.x.baseVal.value)[0]";
    assert_eq!(visitor.read(&format!("{leftmost}.getAttribute('class')")), "dot base");

    visitor.press("Cancel");
    visitor.sees("Measure this plan again");
    visitor.press("Measure this plan again");
    let typed =
        "['target', 'base_ref', 'budget', 'read_p95_ms'].map(name => document.getElementsByName(name)[0].value)";
    visitor.until(&format!("{typed}.join(' ') === 'fixture main 5m 900'"));
}

#[test]
fn a_server_that_hangs_shows_no_latest_latency() {
    let sandbox = Sandbox::with_root();
    let command = sandbox.fixture_command("", "--fault hang --from 10");
    sandbox
        .write("root/hangs.toml", format!("[targets.hangs]\ncommand = {command}\nconnection.timeout = '10m'\n{WORK}"));
    let console = sandbox.console("");
    let options = json!({ "levels": [1], "duration_secs": 600, "warmup_secs": 0 });
    let mut visitor = Visitor::of(&console);
    visitor.go(&format!("/runs/{}", console.start(json!({ "plan": "hangs.toml", "options": options }))));
    visitor.sees_in(".chart-live-p99 .small", "No operation has ended for");
}

#[test]
fn a_form_says_what_an_empty_field_means_and_keeps_what_it_was_given() {
    let sandbox = Sandbox::with_root();
    sandbox.write("root/two.toml", sandbox.read("root/short.toml") + WORK);
    let console = sandbox.console("");
    let mut visitor = Visitor::of(&console);
    visitor.go("/new?plan=two.toml&command=run");
    visitor.sees_in("label:has([name=mixes])", "Empty means the plan's choice, or all. The plan has append and work.");
    visitor.fill("var.ms", "7");
    visitor.until("location.search.includes('var.ms=7')");
    visitor.press("Does it wear out?");
    visitor.sees_in("label:has([name=mixes])", "Empty means the one with the most operations.");
    visitor.until("document.getElementsByName('var.ms')[0].value === '7'");

    visitor.go("/new?plan=two.toml&command=outage&fault=stall,drop");
    visitor.until("document.getElementsByName('fault')[0].value === 'stall,drop'");
}

#[test]
fn the_older_of_two_runs_is_the_base_in_either_order() {
    let sandbox = Sandbox::with_root();
    let console = sandbox.console("--history kept");
    let [older, newer] = [(); 2].map(|()| console.finish(json!({ "plan": "short.toml" })));
    drop(console);
    sandbox.unmark_debug_runs("kept");
    let console = sandbox.console("--history kept");
    let mut visitor = Visitor::of(&console);
    for [first, second] in [[&older, &newer], [&newer, &older]] {
        visitor.go(&format!("/compare?run={}&run={}", text(&first["run_id"]), text(&second["run_id"])));
        visitor.sees("Base: Earlier run");
    }
}

#[test]
fn a_phone_shows_why_a_start_was_refused_and_the_answer_of_a_run_that_ends() {
    let sandbox = with_gated_plan();
    sandbox.write("root/running.toml", format!("[targets.running]\naddress = '127.0.0.1:1'\n{WORK}"));
    let console = sandbox.console("");
    let mut visitor = Visitor::of(&console);
    visitor.browser.resize(360);
    visitor.go("/new?plan=running.toml&command=run&rates=10");
    visitor.sees("The server is already running");

    visitor.go("/new?plan=gated.toml&command=run&rates=400");
    visitor.press("Start");
    visitor.counts("[autofocus]", "== 1");
    visitor.sees_without_scrolling("#preview .notice");

    visitor.go("/new?plan=gated.toml&command=run&rates=10");
    visitor.press("Start");
    visitor.sees("Starting a fresh server");
    visitor.browser.evaluate("document.body.style.paddingBottom = '2000px'; scrollTo(0, 1500)");
    sandbox.write("root/go", "");
    visitor.sees("Capacity of gated");
    visitor.sees_without_scrolling("h1");
}

#[test]
fn a_browser_stays_signed_in_and_tells_another_port_nothing() {
    let sandbox = Sandbox::with_root();
    let console = sandbox.console("");
    let run = console.finish(json!({ "command": "check", "plan": "short.toml" }));
    let mut visitor = Visitor::of(&console);
    visitor.go(&format!("/runs/{}", text(&run["run_id"])));
    visitor.browser.evaluate("window.isOld = true");
    visitor.browser.call("Page.reload", json!({ "ignoreCache": true }));
    visitor.until("!window.isOld && document.querySelector('a[download]')");

    sandbox.open_folder("saved");
    let saving = json!({ "behavior": "allow", "downloadPath": sandbox.path("saved") });
    visitor.browser.call("Page.setDownloadBehavior", saving);
    visitor.press("JSON");
    assert!(eventually(|| sandbox.list("saved").iter().any(|name| name.ends_with(".json"))));
    assert_eq!(sandbox.read_json(&format!("saved/{}", sandbox.list("saved")[0]))["kind"], "check");

    let tab = json!({ "expression": "window.tab = open('/runs'); 0", "userGesture": true });
    visitor.browser.call("Runtime.evaluate", tab);
    visitor.until("tab.document.querySelectorAll('.runs li').length === 1");

    let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/", other.local_addr().unwrap());
    visitor.browser.evaluate(&format!("setTimeout(() => location.href = '{address}')"));
    // A browser also opens connections that it leaves unused.
    let (sender, heads) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for (stream, sender) in other.incoming().flatten().zip(std::iter::repeat(sender)) {
            let lines = std::io::BufRead::lines(std::io::BufReader::new(stream)).map_while(Result::ok);
            std::thread::spawn(move || sender.send(lines.take_while(|line| !line.is_empty()).collect::<String>()));
        }
    });
    let head = heads.iter().find(|head| head.starts_with("GET / ")).unwrap().to_lowercase();
    for word in [console.token.as_str(), "cookie:", "authorization:", "referer:"] {
        assert!(!head.contains(word), "{head}");
    }
}

#[test]
fn a_console_that_is_started_again_on_its_port_takes_only_its_new_token() {
    let sandbox = Sandbox::with_root();
    let first = sandbox.console("");
    let (mut visitor, port) = (Visitor::of(&first), first.port);
    drop(first);
    let second = sandbox.console(&format!("--port {port}"));
    visitor.go("/runs");
    visitor.sees("the token is missing or wrong");
    visitor.enter(&second);
    visitor.press("Runs");
    visitor.sees("There is no run yet");
}
