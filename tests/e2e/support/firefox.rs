//! Headless Firefox, driven through WebDriver BiDi.

use super::visitor::Steered;
use super::{PATIENCE, eventually};
use serde_json::{Value, json};
use std::net::TcpStream;
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

/// With no names to look up, it reaches only the addresses that the test gives it.
const PREFERENCES: &str = r#"user_pref("network.dns.disabled", true); user_pref("network.proxy.type", 0);"#;

pub struct Firefox {
    _process: ProcessGroup,
    _folder: TempDir,
    socket: WebSocket<TcpStream>,
    last_id: u64,
    tab: Value,
    log: Vec<Value>,
}

struct ProcessGroup(Child);

impl Firefox {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("user.js"), PREFERENCES).unwrap();
        let script = r#"exec "$(command -v firefox-esr || command -v firefox)" --headless --remote-debugging-port 0 --profile "$HOME""#;
        let mut command = Command::new("sh");
        command.args(["-c", script]).envs(["HOME", "TMPDIR"].map(|name| (name, folder.path())));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let mut process = ProcessGroup(command.spawn().unwrap());
        let port = || {
            let file = std::fs::read(folder.path().join("WebDriverBiDiServer.json")).ok()?;
            serde_json::from_slice::<Value>(&file).ok()?["ws_port"].as_u64()
        };
        eventually(|| port().is_some() || process.0.try_wait().unwrap().is_some());
        let address = format!("127.0.0.1:{}", port().expect("Firefox did not start; run scripts/test.sh"));
        let stream = TcpStream::connect(&address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (socket, _) = tungstenite::client(format!("ws://{address}/session"), stream).unwrap();

        let mut firefox =
            Self { _process: process, _folder: folder, socket, last_id: 0, tab: Value::Null, log: Vec::new() };
        firefox.call("session.new", json!({ "capabilities": {} })).unwrap();
        firefox.tab = firefox.call("browsingContext.create", json!({ "type": "tab" })).unwrap()["context"].take();
        firefox.call("session.subscribe", json!({ "events": ["log.entryAdded"] })).unwrap();
        firefox
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.last_id += 1;
        let request = json!({ "id": self.last_id, "method": method, "params": params });
        self.socket.send(Message::text(request.to_string())).unwrap();
        loop {
            let mut message: Value = serde_json::from_slice(&self.socket.read().unwrap().into_data()).unwrap();
            if message["id"] == self.last_id {
                return if message["type"] == "success" { Ok(message["result"].take()) } else { Err(message) };
            }
            self.log.push(message);
        }
    }
}

impl Steered for Firefox {
    fn go_to(&mut self, url: &str) {
        self.call("browsingContext.navigate", json!({ "context": self.tab, "url": url, "wait": "complete" })).unwrap();
    }

    fn ask(&mut self, expression: &str) -> Option<Value> {
        let expression = format!("JSON.stringify({expression})");
        let asked = json!({ "expression": expression, "target": { "context": self.tab }, "awaitPromise": false });
        serde_json::from_str(self.call("script.evaluate", asked).ok()?["result"]["value"].as_str()?).ok()
    }

    fn press(&mut self, key: char) {
        let key = match key {
            '\u{8}' => '\u{e003}',
            '\t' => '\u{e004}',
            '\r' => '\u{e006}',
            other => other,
        };
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": strokes });
        self.call("input.performActions", json!({ "context": self.tab, "actions": [keyboard] })).unwrap();
    }

    fn set_width(&mut self, width: u32) {
        let screen = json!({ "context": self.tab, "viewport": { "width": width, "height": 800 } });
        self.call("browsingContext.setViewport", screen).unwrap();
    }

    fn complaints(&self) -> Vec<&Value> {
        self.log.iter().collect()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let group = nix::unistd::Pid::from_raw(self.0.id() as i32);
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::Signal::SIGKILL);
        let _ = self.0.wait();
    }
}
