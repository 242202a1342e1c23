//! The console in a real browser.

use crate::support::json::text;
use crate::support::{Browser, Console, Running, Sandbox, WORK, eventually, example};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const MARKUP: &str = "<img src=x onerror=alert(1)>\"'&amp;";

struct Visitor {
    browser: Browser,
    origin: String,
}

impl Visitor {
    fn of(console: &Console) -> Self {
        let mut visitor = Self { browser: Browser::start(), origin: String::new() };
        visitor.browser.resize(1280);
        visitor.enter(console);
        visitor
    }

    fn enter(&mut self, console: &Console) {
        self.origin = format!("http://127.0.0.1:{}", console.port);
        self.browser.visit(&console.address);
    }

    fn go(&mut self, path: &str) {
        self.browser.visit(&format!("{}{path}", self.origin));
    }

    /// A page that is being left answers nothing, which counts as not yet.
    #[track_caller]
    fn until(&mut self, condition: &str) {
        let asked = json!({ "expression": format!("document.readyState === 'complete' && !!({condition})") });
        let is_met = |reply: Value| reply["result"]["value"] == true;
        let was_met = eventually(|| self.browser.try_call("Runtime.evaluate", asked.clone()).is_ok_and(is_met));
        assert!(was_met, "`{condition}` never held on:\n{}", text(&self.browser.evaluate("document.body.innerText")));
    }

    #[track_caller]
    fn sees(&mut self, words: &str) {
        self.until(&format!("document.body.innerText.includes({})", json!(words)));
    }

    #[track_caller]
    fn counts(&mut self, selector: &str, comparison: &str) {
        self.until(&format!("document.querySelectorAll({}).length {comparison}", json!(selector)));
    }

    /// Gets there with the Tab key alone.
    #[track_caller]
    fn tab_to(&mut self, test: &str) {
        let is_reached = (0..150).any(|_| {
            self.browser.press_key("Tab", 9, "");
            self.browser.evaluate(&format!("(at => at !== document.body && {test})(document.activeElement)")) == true
        });
        assert!(is_reached, "no element with `{test}` takes the focus");
    }

    #[track_caller]
    fn press(&mut self, label: &str) {
        self.tab_to(&format!("at.innerText.startsWith({})", json!(label)));
        self.browser.press_key("Enter", 13, "\r");
    }

    fn fill(&mut self, field: &str, typed: &str) {
        self.tab_to(&format!("at.name === '{field}'"));
        self.browser.call("Input.insertText", json!({ "text": typed }));
    }

    fn tick_two(&mut self) {
        for _ in 0..2 {
            self.tab_to("at.name === 'run' && !at.checked");
            self.browser.press_key(" ", 32, " ");
        }
    }

    fn path(&mut self) -> String {
        text(&self.browser.evaluate("location.pathname + location.search")).into()
    }

    #[track_caller]
    fn assert_fits_a_phone(&mut self) {
        self.browser.resize(360);
        assert_eq!(
            self.browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{}",
            self.path()
        );
        self.browser.resize(1280);
    }

    /// No script failed, the policy blocked nothing, and nothing came from elsewhere.
    #[track_caller]
    fn assert_undisturbed(&self) {
        let is_own = |url: &str| url::Url::parse(url).unwrap().host_str() == Some("127.0.0.1");
        assert_eq!(self.browser.disturbances_beside(|url, _| is_own(url)), Vec::<&Value>::new());
    }
}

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
    let sandbox = with_gated_plan();
    let console = sandbox.console("");
    let mut visitor = Visitor::of(&console);
    visitor.sees("Choose a plan");
    assert_eq!(visitor.path(), "/");
    visitor.assert_fits_a_phone();
    visitor.press("gated.toml");
    visitor.sees("Up to 2 min");
    visitor.press("How does latency climb");
    visitor.counts("[name=rates]", "== 1");
    visitor.fill("rates", "10, 20, 400");
    visitor.sees("rate 400 is over max_rate = 100");
    visitor.browser.press_key("Backspace", 8, "");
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

    let is_in_view = |selector: &str| {
        format!(
            "(box => box && box.top >= 0 && box.bottom <= innerHeight)(document.querySelector('{selector}')?.getBoundingClientRect())"
        )
    };
    visitor.go("/new?plan=gated.toml&command=run&rates=400");
    visitor.press("Start");
    visitor.until(&format!("document.querySelector('[autofocus]') && {}", is_in_view("#preview .notice")));

    visitor.go("/new?plan=gated.toml&command=run&rates=10");
    visitor.press("Start");
    visitor.sees("Starting a fresh server");
    visitor.browser.evaluate("document.body.style.paddingBottom = '2000px'; scrollTo(0, 1500)");
    sandbox.write("root/go", "");
    visitor.sees("Capacity of gated");
    visitor.until(&is_in_view("h1"));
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
