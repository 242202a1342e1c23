//! A coding agent's side of `kneepoint mcp`.

use super::{Sandbox, eventually};
use serde_json::{Value, json};
use std::io::Write as _;
use std::process::{Child, Stdio};

pub struct Agent<'a> {
    sandbox: &'a Sandbox,
    server: Child,
    asked: usize,
}

impl Sandbox {
    /// For the plans in the folder `root`.
    pub fn agent(&self) -> Agent<'_> {
        let mut command = self.command("mcp --root root --allow-debug --temp-dir");
        let answers = std::fs::File::create(self.path("answers")).unwrap();
        let server = command.arg(self.runs()).stdin(Stdio::piped()).stdout(answers).spawn().unwrap();
        let mut agent = Agent { sandbox: self, server, asked: 0 };
        let client = json!({ "name": "test", "version": "1" });
        agent.ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }));
        agent.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        agent
    }
}

impl Agent<'_> {
    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.asked += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.asked, "method": method, "params": params }));
        assert!(eventually(|| self.sandbox.read("answers").matches('\n').count() == self.asked));
        let answer: Value = serde_json::from_str(self.sandbox.read("answers").lines().last().unwrap()).unwrap();
        answer["result"]["structuredContent"].clone()
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({ "name": format!("reliability_{tool}"), "arguments": arguments }))
    }

    /// Ends the session, and gives all that the server has said.
    pub fn leave(mut self) -> String {
        drop(self.server.stdin.take());
        self.server.wait().unwrap();
        self.sandbox.read("answers")
    }
}
