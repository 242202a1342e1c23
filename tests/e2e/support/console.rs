//! A running `kneepoint console` or `--watch`, and plain HTTP to it.

use super::{APPEND, PATIENCE, Running, Sandbox, eventually};
use serde_json::{Value, json};
use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::TcpStream;

pub struct Console {
    pub process: Running,
    /// As it was printed.
    pub address: String,
    pub port: u16,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, status: u16, cause: &str) {
        assert!(self.json(status)["error"].as_str().unwrap().contains(cause), "`{cause}` is not in {self:?}");
    }
}

impl Sandbox {
    /// A folder `root` with the plans `short.toml` and `long.toml`, and a policy beside it.
    pub fn with_root() -> Self {
        let sandbox = Self::new();
        sandbox.write_sweep("root/short.toml", "[20, 40]", "300ms");
        sandbox.write_sweep("root/long.toml", "[20]", "10m");
        sandbox.write("policy.toml", "max_rate = 100");
        sandbox
    }

    pub fn write_sweep(&self, name: &str, rates: &str, window: &str) {
        let command = self.fixture_command("", "--service-ms {{var.ms}}");
        let sweep = format!("parameter = 'rate', values = {rates}, point_duration = '{window}', warmup = '0s'");
        let capacity = format!("capacity = {{ {sweep}, repeat = 1, min_samples = 1 }}");
        self.write(name, format!("vars.ms = 1\n{capacity}\n[targets.fixture]\ncommand = {command}\n{APPEND}"));
    }

    pub fn console(&self, flags: &str) -> Console {
        let mut command =
            self.command(&format!("console --root root --policy policy.toml {flags} --allow-debug --temp-dir"));
        Console::of(Running::start(command.arg(self.runs())), Running::stdout)
    }

    /// No comparison accepts a debug build's run, so this takes that mark off those in a folder.
    pub fn unmark_debug_runs(&self, folder: &str) {
        for name in self.list(folder).into_iter().filter(|name| name.ends_with(".json")) {
            let mut report = self.read_json(&format!("{folder}/{name}"));
            report["config"]["debug_build"] = false.into();
            self.write(&format!("{folder}/{name}"), report.to_string());
        }
    }
}

impl Console {
    /// `stream` is where it prints its address.
    pub fn of(mut process: Running, stream: fn(&Running) -> String) -> Self {
        let printed = |process: &Running| {
            let text = stream(process);
            Some(text[text.find("http://127.0.0.1:")?..].split_once('\n')?.0.to_owned())
        };
        eventually(|| printed(&process).is_some() || !process.is_running());
        let address = printed(&process).unwrap_or_else(|| panic!("no address: {}", process.stderr()));
        let (port, token) = address["http://127.0.0.1:".len()..].split_once("/?token=").unwrap();
        Self { port: port.parse().unwrap(), token: token.into(), address, process }
    }

    /// Sends a request, with the token and the right host unless `headers` has one of those names. An empty value
    /// leaves a header out. HTTP/1.0 keeps a stream from coming in chunks.
    pub fn open(&self, line: &str, headers: &[(&str, &str)], body: &str) -> BufReader<TcpStream> {
        let (host, bearer, length) =
            (format!("127.0.0.1:{}", self.port), format!("Bearer {}", self.token), body.len().to_string());
        let usual = [("Host", &*host), ("Authorization", &bearer), ("Content-Length", &length)];
        let all = usual.iter().filter(|(name, _)| headers.iter().all(|given| given.0 != *name)).chain(headers);
        let head: String =
            all.filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(format!("{line} HTTP/1.0\r\n{head}\r\n{body}").as_bytes()).unwrap();
        BufReader::new(stream)
    }

    pub fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let mut bytes = Vec::new();
        // A server that refuses a body unread may reset the connection after its answer.
        let _ = self.open(line, headers, body).read_to_end(&mut bytes);
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").expect(line);
        Reply { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.into() }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET /api/v1{path}"), &[], "")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send(&format!("POST /api/v1{path}"), &[("Content-Type", "application/json")], &body.to_string())
    }

    #[track_caller]
    pub fn start(&self, request: Value) -> String {
        self.post("/runs", request).json(202)["run_id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn run(&self, id: &str) -> Value {
        self.get(&format!("/runs/{id}")).json(200)
    }

    #[track_caller]
    pub fn cancel(&self, id: &str) -> Value {
        self.send(&format!("DELETE /api/v1/runs/{id}"), &[], "").json(200)
    }

    /// Each event's data with its `id`, as they come.
    pub fn events(&self, id: &str, after: &str) -> impl Iterator<Item = Value> + use<> {
        let lines = self.open(&format!("GET /api/v1/runs/{id}/events"), &[("Last-Event-ID", after)], "").lines();
        let mut number = Value::Null;
        lines.map(Result::unwrap).filter_map(move |line| {
            if let Some(id) = line.strip_prefix("id: ") {
                number = json!(id.parse::<u64>().unwrap());
            }
            let mut event: Value = serde_json::from_str(line.strip_prefix("data: ")?).unwrap();
            event["id"] = number.take();
            Some(event)
        })
    }

    /// Starts a run, and gives it at its end.
    #[track_caller]
    pub fn finish(&self, request: Value) -> Value {
        let id = self.start(request);
        self.events(&id, "").for_each(drop);
        self.run(&id)
    }
}
