//! Headless Chromium, driven through the DevTools protocol over a pipe.

use serde_json::{Value, json};
use std::io::{BufRead as _, BufReader, Write as _};
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use tempfile::TempDir;

/// Only a browser that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(120);
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --remote-debugging-pipe";

/// Names what sticks out of the page, the axis labels that run into one another, and the links that lead nowhere.
pub const CROWDING: &str = r#"(() => {
  document.querySelectorAll('details').forEach(fold => fold.open = true);
  const faults = document.documentElement.scrollWidth > innerWidth ? ['the page scrolls sideways'] : [];
  for (const axis of document.querySelectorAll('.x, .y')) {
    const labels = [...axis.querySelectorAll('text')].map(label => [label.textContent, label.getBoundingClientRect()]);
    labels.forEach(([text, a], index) => {
      const b = labels[index + 1]?.[1];
      if (b && a.right > b.left && b.right > a.left && a.bottom > b.top && b.bottom > a.top) faults.push(text + ' overlaps');
      if (a.left < 0 || a.right > innerWidth) faults.push(text + ' is cut off');
    });
  }
  for (const link of document.querySelectorAll('a[href]')) {
    if (!document.getElementById(link.hash.slice(1))) faults.push(link.hash + ' is missing');
  }
  return faults;
})()"#;

pub struct Browser {
    process: Child,
    messages: mpsc::Receiver<Value>,
    folder: TempDir,
    last_id: u64,
    session: Option<Value>,
    /// What the browser has reported since the page was opened.
    events: Vec<Value>,
}

impl Browser {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // Chromium reads descriptor 3 and writes descriptor 4, which a shell can arrange without unsafe code.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args(FLAGS.split(' '))
            .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
            .envs(["HOME", "TMPDIR"].map(|name| (name, folder.path())))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, messages) = mpsc::channel();
        let output = BufReader::new(process.stdout.take().unwrap()).split(0).map_while(Result::ok);
        std::thread::spawn(move || {
            output.map(|bytes| serde_json::from_slice(&bytes).unwrap()).try_for_each(|message| sender.send(message))
        });

        let mut browser = Self { process, messages, folder, last_id: 0, session: None, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Network", "Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        browser
    }

    fn receive(&mut self) -> Value {
        self.messages.recv_timeout(PATIENCE).expect("chromium is not on PATH or did not answer; run scripts/test.sh")
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    pub fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        // A browser that is gone is reported by the read.
        let _ = write!(self.process.stdin.as_ref().unwrap(), "{request}\0");
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                return if message["error"].is_null() { Ok(message["result"].take()) } else { Err(message) };
            }
            self.events.push(message);
        }
    }

    pub fn press_tab(&mut self) {
        self.press_key("Tab", 9, "");
    }

    pub fn press_key(&mut self, name: &str, code: u32, typed: &str) {
        for kind in ["keyDown", "keyUp"] {
            let event = json!({ "type": kind, "key": name, "windowsVirtualKeyCode": code, "text": typed });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn resize(&mut self, width: u32) {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    pub fn open(&mut self, html: &str) {
        let path = self.folder.path().join(format!("{}.html", self.last_id));
        std::fs::write(&path, html).unwrap();
        self.events.clear();
        self.visit(&format!("file://{}", path.display()));
    }

    pub fn visit(&mut self, url: &str) {
        let navigation = self.call("Page.navigate", json!({"url": url}));
        let is_loaded =
            |event: &Value| event["params"]["name"] == "load" && event["params"]["loaderId"] == navigation["loaderId"];
        while !self.events.iter().any(is_loaded) {
            let event = self.receive();
            self.events.push(event);
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let mut reply = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    /// Console messages, dialogs, and requests for anything but the page itself.
    pub fn disturbances(&self) -> Vec<&Value> {
        self.disturbances_beside(|url, is_page| is_page && url.starts_with("file://"))
    }

    /// The same, where `is_expected` says which requests are in order.
    pub fn disturbances_beside(&self, is_expected: impl Fn(&str, bool) -> bool) -> Vec<&Value> {
        let disturbs = |event: &&Value| match event["method"].as_str().unwrap() {
            "Network.requestWillBeSent" => {
                let (request, url) = (&event["params"], event["params"]["request"]["url"].as_str().unwrap());
                !(url == "data:," || is_expected(url, request["type"] == "Document"))
            }
            method => [
                "Log.entryAdded",
                "Runtime.consoleAPICalled",
                "Runtime.exceptionThrown",
                "Page.javascriptDialogOpening",
            ]
            .contains(&method),
        };
        self.events.iter().filter(disturbs).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let group = nix::unistd::Pid::from_raw(self.process.id() as i32);
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::Signal::SIGKILL);
        let _ = self.process.wait();
    }
}
