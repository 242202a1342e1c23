//! The example is this folder and its line in the registry. It has to reach every front end and every format.

use super::COMMAND;
use crate::report::{Format, Outcome};
use crate::service::{Archive, Root, Service};
use crate::{Runner, commands, console, mcp};
use rmcp::ServiceExt as _;
use serde_json::{Value, json};
use std::io::{Read as _, Write as _};
use std::process::ExitCode;
use std::sync::Arc;
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, DuplexStream};

const PLAN: &str = r#"capacity = { point_duration = "1s", warmup = "0s" }
[targets.files]
command = ["python3", "-m", "http.server", "--bind", "127.0.0.1", "{{port}}"]
operations.get.http.path = "/capacity.toml"
"#;
/// No server gives this many answers in a second.
const TOO_MANY: u64 = 1_000_000_000;
const WORDS: &str = "KNEEPOINT_TEST_WORDS";

fn folder_with_plan() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("capacity.toml"), PLAN).unwrap();
    folder
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text}");
}

/// The command line takes over the signals and the standard streams, so it gets a copy of this process.
/// Gives all that it printed.
#[track_caller]
fn kneepoint(folder: &tempfile::TempDir, words: &str, code: i32) -> String {
    let mut copy = std::process::Command::new(std::env::current_exe().unwrap());
    copy.args(["--exact", "commands::example::tests::it_works_on_the_command_line_and_in_every_format"]);
    let output = copy.env(WORDS, words).env_remove("KNEEPOINT_POLICY").current_dir(folder).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{words}: {printed}");
    printed
}

#[expect(clippy::exit, reason = "this is the `main` of the copy")]
fn be_the_command_line(words: &str) -> ! {
    let exit = crate::cli::execute(["kneepoint"].into_iter().chain(words.split(' ')).map(Into::into).collect());
    std::process::exit((0..=u8::MAX).find(|&code| ExitCode::from(code) == exit).unwrap().into())
}

#[test]
fn it_works_on_the_command_line_and_in_every_format() {
    if let Ok(words) = std::env::var(WORDS) {
        be_the_command_line(&words);
    }
    let folder = folder_with_plan();
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();

    let help = kneepoint(&folder, "--help", 0);
    let under_its_topic = help.split("\n\n").find(|part| part.starts_with("How much does it take?")).unwrap();
    assert_has(under_its_topic, "\n  example      Say whether one client gets enough answers");
    let own_help = kneepoint(&folder, "example --help", 0);
    for part in ["--least <N>", "--duration-secs", "--report", "$ kneepoint example --least 5"] {
        assert_has(&own_help, part);
    }
    assert_has(&kneepoint(&folder, "example --least many", 2), "not a number");
    assert_has(&kneepoint(&folder, "example --rates 5", 2), "unexpected argument '--rates'");
    assert_has(&kneepoint(&folder, "schema answers", 0), "\"count\"");
    assert_has(&kneepoint(&folder, "example --dry-run --json --report no.json", 0), "\"scheduled_seconds\": 1.0");
    assert_has(&kneepoint(&folder, "example --dry-run", 0), "files");
    assert!(!folder.path().join("no.json").exists());

    assert_has(&kneepoint(&folder, "example --allow-debug --least 0", 0), "Enough answers came.");
    let reports = "--report a.json --report a.html --report a.md --report a.xml --report a.csv";
    let printed = kneepoint(&folder, &format!("example --allow-debug --least {TOO_MANY} {reports}"), 1);
    assert_has(&printed, "Too few answers came.");
    let saved: Value = serde_json::from_str(&read("a.json")).unwrap();
    assert_eq!([&saved["kind"], &saved["result"], &saved["status"]], ["answers", "fell_short", "complete"]);
    assert_eq!(read("a.csv"), format!("answers\n{}\n", saved["count"]));
    assert_has(&read("a.html"), "Too few answers came.");
    assert_has(&read("a.md"), &format!("| answers |\n| --: |\n| {} |", saved["count"]));
    assert_has(&read("a.xml"), "<failure message=\"Too few answers came.");

    let opened = commands::open(&folder.path().join("a.json")).unwrap();
    assert_eq!((opened.command(), opened.header().result), ("example", Outcome::FellShort));
    assert_eq!(opened.render(Format::Json), read("a.json"));
    kneepoint(&folder, &format!("report a.json {}", reports.replace("a.", "b.")), 0);
    for extension in ["json", "html", "md", "xml", "csv"] {
        assert_eq!(read(&format!("b.{extension}")), read(&format!("a.{extension}")));
    }
}

struct Console {
    service: Arc<Service>,
    server: console::ConsoleServer,
}

impl Console {
    fn start(folder: &tempfile::TempDir) -> Self {
        let archive = Archive::new(folder.path().join("history"), false).unwrap();
        let service = Arc::new(Service::new(Runner::new(), true).watched().with_archive(archive));
        let scope = console::Access::Plans(Root::open(folder.path()).unwrap());
        Self { server: console::ConsoleServer::start(service.clone(), scope, 0).unwrap(), service }
    }

    /// Gives the reply's head and its body.
    #[track_caller]
    fn ask(&self, method_and_path: &str, body: &str, status: u16) -> (String, String) {
        let address = self.server.address();
        let (host, token) = address.strip_prefix("http://").unwrap().split_once("/?token=").unwrap();
        let (mut stream, mut reply) = (std::net::TcpStream::connect(host).unwrap(), String::new());
        let headers = format!("Host: {host}\r\nAuthorization: Bearer {token}\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{method_and_path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert_eq!(head.split(' ').nth(1), Some(&*status.to_string()), "{method_and_path}: {reply}");
        (head.into(), body.into())
    }

    #[track_caller]
    fn text(&self, path: &str) -> String {
        self.ask(&format!("GET {path}"), "", 200).1
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(&format!("/api/v1{path}"))).unwrap()
    }

    #[track_caller]
    fn post_run(&self, request: Value, status: u16) -> Value {
        serde_json::from_str(&self.ask("POST /api/v1/runs", &request.to_string(), status).1).unwrap()
    }
}

#[test]
fn it_works_in_the_api_and_its_run_outlasts_the_console() {
    let folder = folder_with_plan();
    let console = Console::start(&folder);
    let schemas = &console.json("/openapi.json")["components"]["schemas"];
    assert!(schemas["RunRequest"]["properties"]["command"]["enum"].as_array().unwrap().contains(&json!("example")));
    let least = &schemas["Options"]["properties"]["least"];
    assert_eq!(
        [&least["type"], &least["description"]],
        ["integer", "Of example. The fewest answers that pass [default: 1]"]
    );
    assert_eq!(schemas["Run"]["properties"]["answers"]["type"], "integer");

    let refusal = console.post_run(json!({ "command": "example", "options": { "laest": 1 } }), 400);
    assert_has(&refusal.to_string(), "did you mean `least`?");
    assert_eq!(console.post_run(json!({ "command": "example", "dry_run": true }), 200)["scheduled_seconds"], 1.0);
    assert_eq!(console.json("/runs")["total"], 0);

    let started = console.post_run(json!({ "command": "example", "options": { "least": TOO_MANY } }), 202);
    let address = format!("/runs/{}", started["run_id"].as_str().unwrap());
    console.service.jobs.await_idle();
    for console in [console, Console::start(&folder)] {
        let run = console.json(&address);
        assert_eq!([&run["command"], &run["status"], &run["result"]], ["example", "complete", "fell_short"], "{run}");
        assert_eq!(run["sentence"], "Too few answers came.");
        assert_eq!(run["answers"].as_u64().unwrap(), console.json(&format!("{address}/report.json"))["count"]);
        assert_eq!(console.text(&format!("/api/v1{address}/report.csv")), format!("answers\n{}\n", run["answers"]));
        assert_eq!(console.json("/runs?command=example")["total"], 1);
    }
}

#[test]
fn it_has_a_form_and_a_page_in_the_console() {
    let folder = folder_with_plan();
    let console = Console::start(&folder);
    assert_has(&console.text("/new"), "command=example\"><b>Does it answer enough?</b>");
    let form = console.text("/new?command=example&least=7");
    let (usual, others) = form.split_once("More settings").unwrap();
    assert_has(usual, "<b>Answers needed</b> <code>--least</code>");
    assert_has(usual, "name=\"least\" value=\"7\"");
    assert_has(others, "name=\"duration_secs\"");
    assert_has(others, "<h2>1 s</h2>");
    assert_has(&console.ask("POST /new", "command=example&least=many", 400).1, "not a number");

    let (head, _) = console.ask("POST /new", "command=example&plan=capacity.toml&least=0", 303);
    console.service.jobs.await_idle();
    let page = console.text(head.lines().find_map(|line| line.strip_prefix("location: ")).unwrap());
    for part in ["Enough answers came.", ">answers<", "report.csv", "Measure this plan again"] {
        assert_has(&page, part);
    }
}

struct Agent(BufReader<DuplexStream>);

impl Agent {
    async fn send(&mut self, message: Value) {
        self.0.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })).await;
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        serde_json::from_str::<Value>(&line).unwrap().get("result").expect(&line).clone()
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.ask("tools/call", json!({ "name": tool, "arguments": arguments })).await;
        result.get("structuredContent").unwrap_or(&result).clone()
    }
}

#[tokio::test]
async fn it_is_a_tool_for_agents() {
    let (folder, (near, far)) = (folder_with_plan(), tokio::io::duplex(1 << 16));
    let server = mcp::McpServer::new(folder.path(), Service::new(Runner::new(), true)).unwrap();
    let mut agent = Agent(BufReader::new(near));
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    let greeting = async {
        let welcome = agent.ask("initialize", hello).await;
        agent.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await;
        welcome
    };
    let (session, welcome) = tokio::join!(server.serve(far), greeting);
    assert!(session.is_ok());
    assert_has(&welcome.to_string(), "Does it answer enough? reliability_example.");

    let listed = agent.ask("tools/list", json!({})).await;
    let tool = listed["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == COMMAND.tool.name).unwrap();
    let terms = &tool["inputSchema"]["properties"]["terms"]["properties"];
    assert_eq!([&terms["least"]["type"], &terms["duration_secs"]["type"]], ["integer", "number"]);
    assert_eq!(terms.get("rates"), None);

    let dry_run = json!({ "plan": "capacity.toml", "example": { "duration_secs": 7 } });
    let schedule = agent.call("reliability_dry_run", dry_run).await;
    assert_eq!((&schedule["trial_count"], &schedule["scheduled_seconds"]), (&json!(1), &json!(7.0)), "{schedule}");
    let refusal = agent.call(COMMAND.tool.name, json!({ "plan": "capacity.toml", "terms": { "least": -1 } })).await;
    assert_eq!(refusal["isError"], true);
    assert_has(&refusal.to_string(), "negative");

    let arguments = json!({ "plan": "capacity.toml", "terms": { "least": TOO_MANY }, "reports": ["a.json"] });
    let started = agent.call(COMMAND.tool.name, arguments).await;
    let run = loop {
        let run = agent.call("reliability_get_run", json!({ "run_id": started["run_id"], "wait_seconds": 50 })).await;
        if run["status"] != "running" {
            break run;
        }
    };
    assert_eq!([&run["status"], &run["result"]], ["complete", "fell_short"], "{run}");
    assert_eq!(run["sentence"], "Too few answers came.");
    assert_eq!(run["answers"], commands::open(&folder.path().join("a.json")).unwrap().brief());
}
