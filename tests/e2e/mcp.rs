//! `kneepoint mcp`, through the official Python SDK, and through bare pipes where the client has to vanish.

use crate::support::{APPEND, KNEEPOINT, Sandbox, eventually, source};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use std::io::Write as _;
use std::process::{Command, Stdio};

/// A folder `root` of plans, with a policy and one more plan beside it.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let command = sandbox.fixture_command("", "--service-ms 1 --fault drop-write --at {{var.lost}}");
    let plan = |values: &str, window: &str| {
        format!(
            "vars.lost = 0\n\
             capacity = {{ parameter = 'rate', values = {values}, point_duration = '{window}', warmup = '0s', repeat = 1 }}\n\
             [targets.fixture]\ncommand = {command}\n{APPEND}"
        )
    };
    sandbox.write("root/sweep.toml", plan("[20, 40]", "500ms"));
    sandbox.write("root/long.toml", plan("[20]", "10m"));
    sandbox.write("root/fast.toml", plan("[20, 101]", "500ms"));
    sandbox
        .write("root/missing.toml", format!("[targets.gone]\ncommand = ['no-such-server', '{{{{port}}}}']\n{APPEND}"));
    sandbox.write("outside.toml", plan("[20]", "500ms"));
    sandbox.write("policy.toml", "max_rate = 100");
    sandbox
}

fn server(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.command("mcp --root root --policy policy.toml --allow-debug --temp-dir");
    command.arg(sandbox.runs());
    command
}

fn through_the_sdk(scenario: &str) {
    in_sandbox(sandbox(), scenario);
}

fn in_sandbox(sandbox: Sandbox, scenario: &str) {
    let mut client = sandbox.program(source("target/mcp-venv/bin/python"));
    client.arg(source("tests/e2e/mcp_client.py")).args([scenario, KNEEPOINT]).args(server(&sandbox).get_args());
    sandbox.finish(&mut client).exits(0);
}

#[test]
fn an_agent_follows_a_sweep_reads_its_sentence_and_compares_it() {
    through_the_sdk("sweep_and_compare");
}

#[test]
fn an_agent_compares_two_commits_and_bisects_them() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.toml", "max_clients = 1");
    sandbox.repository("root");
    sandbox.commit("root", "Slow down", &[("ms", "10")]);
    in_sandbox(sandbox, "builds");
}

#[test]
fn an_agent_gets_from_an_empty_folder_to_a_plan_that_works() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.toml", "max_rate = 100");
    sandbox.open_folder("root");
    in_sandbox(sandbox, "from_nothing");
}

#[test]
fn an_agent_asks_whether_a_server_holds_and_which_setting_to_use() {
    through_the_sdk("holding");
}

#[test]
fn a_tool_takes_every_flag_of_its_command() {
    through_the_sdk("flags");
}

#[test]
fn one_run_measures_at_a_time_and_can_be_cancelled() {
    through_the_sdk("cancel");
}

#[test]
fn a_value_over_a_ceiling_and_a_plan_outside_the_folder_are_refused() {
    through_the_sdk("refusals");
}

#[test]
fn a_run_is_cleaned_up_and_reported_when_the_client_goes_or_a_signal_comes() {
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    let start =
        json!({ "name": "reliability_run_capacity", "arguments": { "plan": "long.toml", "reports": ["cut.json"] } });
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": start }),
    ];
    for (signal, exit) in [(None, 0), (Some(Signal::SIGTERM), 143)] {
        let sandbox = sandbox();
        let mut server = server(&sandbox).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut input = server.stdin.take().unwrap();
        messages.iter().for_each(|message| writeln!(input, "{message}").unwrap());
        assert!(eventually(
            || std::fs::read_to_string(sandbox.path("root/events")).is_ok_and(|seen| seen.contains("load"))
        ));
        match signal {
            Some(signal) => kill(Pid::from_raw(server.id() as i32), signal).unwrap(),
            None => drop(input),
        }
        let output = server.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(exit));
        sandbox.assert_clean();
        assert_eq!(sandbox.read_json("root/cut.json")["status"], "interrupted");
        let lines = String::from_utf8(output.stdout).unwrap();
        let answered: Vec<Value> =
            lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].take()).collect();
        assert_eq!(answered, [1, 2], "standard output holds the protocol alone");
    }
}
