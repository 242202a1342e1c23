//! Servers that Kneepoint did not start: whose figures it gives, and when it gives none.

use crate::support::json::{assert_flawless, each, items, number, text, total, trials};
use crate::support::{KNEEPOINT, Running, Sandbox, assert_has, eventually, example, source};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt as _;

/// Each request burns 5 ms of CPU, so the right answer is known.
const APP: &str = r#"
import os, time
kept = []
def app(environ, start):
    if environ["PATH_INFO"] == "/leak":
        kept.append(os.open("/dev/null", os.O_RDONLY))
    end = time.process_time() + 0.005
    while time.process_time() < end:
        pass
    start("200 OK", [("Content-Length", "2")])
    return [b"ok"]
"#;
const GUNICORN: &str = "gunicorn --bind 127.0.0.1:$PORT --pid pid app:app";
const HOME: &str = "operations.home.http = {}";

/// A script that serves on `$PORT`, in a folder of its own, since a run's folder must end up with no processes.
struct Server {
    process: Running,
    group: nix::unistd::Pid,
    folder: Sandbox,
    port: u16,
}

impl Server {
    fn start(script: &str) -> Self {
        let (folder, port) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        folder.write("app.py", APP);
        let mut command = folder.program("sh");
        command.args(["-c", &format!("echo $$ >group; PATH=$PATH:/usr/sbin; {script}")]);
        let mut process = Running::start(command.env("PORT", port.to_string()).process_group(0));
        process.await_that("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let group = nix::unistd::Pid::from_raw(folder.read("group").trim().parse().unwrap());
        Self { process, group, folder, port }
    }

    fn nginx(answer: &str) -> Self {
        let temp = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path temp;"));
        Self::start(&format!(
            "echo \"daemon off; pid pid; events {{}} http {{ access_log off; {} include site.conf; }}\" >nginx.conf; \
             echo \"server {{ listen 127.0.0.1:$PORT; location / {{ {answer}; }} }}\" >site.conf; \
             exec nginx -p \"$PWD/\" -e stderr -c nginx.conf",
            temp.join(" ")
        ))
    }

    fn url(&self) -> String {
        format!("--url http://127.0.0.1:{}/", self.port)
    }

    /// A sandbox whose plan has this server's address.
    fn plan(&self, keys: &str) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write("capacity.toml", format!("[targets.app]\naddress = '127.0.0.1:{}'\n{keys}", self.port));
        sandbox
    }

    fn pid_key(&self, file: &str) -> String {
        format!("pid.run = ['cat', '{}']\n", self.folder.path(file).display())
    }

    #[track_caller]
    fn measure(&self, flags: &str) -> Value {
        let report = Sandbox::new().measure(&format!("run --levels 1 {flags} {}", self.url())).exits(0).json();
        assert_flawless(&report);
        report
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = nix::sys::signal::killpg(self.group, Signal::SIGKILL);
    }
}

fn usage(report: &Value) -> &Value {
    &trials(report)[0]["server"]
}

fn names(report: &Value) -> Value {
    each(&usage(report)["processes"], "name")
}

fn warning(report: &Value) -> Option<&Value> {
    items(&report["warnings"]).iter().find(|warning| warning["kind"] == "not_observed")
}

#[track_caller]
fn assert_burnt_as_the_app_does(report: &Value) {
    // A request may straddle each edge of the window.
    let least = 0.005 * (total(report, "samples") as f64 - 2.0);
    assert!(least > 0.0 && number(&usage(report)["cpu_seconds"]) >= least, "{}", usage(report));
    assert_eq!(warning(report), None);
}

#[track_caller]
fn assert_not_observed(report: &Value, reason: &str) {
    let figures = ["cpu_seconds", "peak_rss_bytes", "processes"].map(|name| &usage(report)[name]);
    assert_eq!(json!(figures), json!([null, null, []]));
    let warning = warning(report).unwrap();
    assert_has(text(&warning["message"]), reason);
    assert_has(text(&warning["advice"]), "pid = { run = [...] }");
}

#[test]
fn gunicorn_is_observed_with_the_workers_that_ended_and_gets_no_signal() {
    let mut server = Server::start(&format!("exec {GUNICORN} --workers 2 --max-requests 10"));
    let report = server.measure("--duration-secs 3");
    assert_burnt_as_the_app_does(&report);
    assert!(number(&usage(&report)["peak_rss_bytes"]) > 1e7);
    assert!(items(&names(&report)).iter().all(|name| name == "gunicorn"));
    let log = server.process.stderr();
    assert!(log.contains("Autorestarting worker") && !log.contains("Handling signal"), "{log}");
    assert!(server.process.is_running());
}

#[test]
fn a_peak_of_memory_from_before_the_window_does_not_count() {
    let server = Server::start(
        "exec /usr/bin/python3 -c \"import app, wsgiref.simple_server as s; len(b'x' * (200 << 20)); \
         s.make_server('127.0.0.1', $PORT, app.app).serve_forever()\"",
    );
    assert!((5e6..1e8).contains(&number(&usage(&server.measure(""))["peak_rss_bytes"])));
}

#[test]
fn a_soak_finds_a_running_servers_leak_and_claims_nothing_of_its_disk() {
    let server = Server::start(&format!("exec {GUNICORN}"));
    let words = format!("soak --rate 20 --duration-secs 6 --max-in-flight 2 {}leak", server.url());
    let soak = Sandbox::new().measure(&words).json();
    let trend = |resource: &str| items(&soak["trends"]).iter().find(|trend| trend["resource"] == resource);
    assert_eq!(trend("descriptors").unwrap()["verdict"], "degrading", "{}", soak["sentence"]);
    assert!(trend("memory").is_some() && trend("disk").is_none());
}

#[test]
fn a_running_gunicorn_is_profiled() {
    let (server, sandbox) = (Server::start(&format!("exec {GUNICORN}")), Sandbox::new());
    let path = format!("{}:{}", source("target/py-spy-venv/bin").display(), std::env::var("PATH").unwrap());
    let mut run = sandbox.measuring(&format!("run --levels 1 --duration-secs 2 --profile --json {}", server.url()));
    let report = sandbox.finish(run.env("PATH", path)).exits(0).json();
    let profile = &report["profiles"][0];
    assert_eq!((&profile["profiler"], &profile["error"]), (&json!("py-spy"), &Value::Null));
    assert!(items(&each(&profile["functions"], "name")).contains(&json!("app (app.py)")), "{profile}");
}

#[test]
fn a_profiler_that_needs_the_servers_start_is_refused() {
    let server =
        Server::start("exec node -e \"require('http').createServer((_, r) => r.end()).listen($PORT, '127.0.0.1')\"");
    Sandbox::new().measure(&format!("run --profile {}", server.url())).refuses("only if Kneepoint starts it");
}

#[test]
fn a_shell_that_inherited_the_socket_is_not_counted_and_a_stranger_leaves_it_unclear() {
    let start = |before: &str| {
        Server::start(&format!(
            "exec /usr/bin/python3 -c \"import os, socket; own = socket.create_server(('127.0.0.1', $PORT)); \
             os.dup2(own.fileno(), 9); os.execlp('sh', 'sh', '-c', '{before} gunicorn --bind fd://9 app:app; true')\""
        ))
    };
    assert_eq!(names(&start("sleep 600 9<&- &").measure("")), json!(["gunicorn", "gunicorn"]));
    assert_not_observed(&start("sleep 600 &").measure(""), "cannot tell which serves");
}

#[test]
fn behind_a_forwarder_only_pid_gives_figures_and_they_are_those_of_the_namespaces_root() {
    let namespaces = "unshare --map-root-user --pid --mount --fork --mount-proc";
    let inner = Server::start(&format!("exec {namespaces} {GUNICORN}"));
    assert_eq!(inner.folder.read("pid"), "1\n");
    let outer =
        Server::start(&format!("socat TCP-LISTEN:$PORT,bind=127.0.0.1,fork TCP:127.0.0.1:{}; true", inner.port));
    assert_not_observed(&outer.measure(""), "socat, which only forwards");
    Sandbox::new().measure(&format!("run --profile {}", outer.url())).refuses("socat");

    let run = |pid: &str| outer.plan(&format!("{pid}{HOME}")).measure("run --levels 1 --duration-secs 1");
    let report = run(&format!("pid.run = ['cat', '/proc/{0}/task/{0}/children']\n", inner.group)).exits(0).json();
    assert_burnt_as_the_app_does(&report);
    assert_eq!(names(&report), json!(["gunicorn", "gunicorn"]));
    assert_not_observed(&run(&outer.pid_key("group")).exits(0).json(), "socat, which only forwards");
    assert_has(text(&run("pid.run = ['echo', 0]\n").exits(4).json()["error"]), "printed the id of no running process");
}

#[test]
fn nginx_counts_only_where_it_answers_by_itself_or_is_named() {
    assert_eq!(names(&Server::nginx("return 200").measure("")), json!(["nginx", "nginx"]));

    let app = Server::start(&format!("exec {GUNICORN}"));
    let front = Server::nginx(&format!("proxy_pass http://127.0.0.1:{}", app.port));
    assert_not_observed(&front.measure(""), "nginx, which may pass the requests on");
    let service = format!("services.app = {{ address = '127.0.0.1:{}', ready.http = {{}} }}\n", app.port);
    let report = front.plan(&format!("{}{service}{HOME}", front.pid_key("pid"))).measure("run --levels 1").json();
    assert_eq!(names(&report), json!(["nginx", "nginx"]));
    assert_eq!(each(&trials(&report)[0]["services"]["app"]["processes"], "name"), json!(["gunicorn", "gunicorn"]));
}

#[test]
fn a_forwarder_of_no_known_name_is_told_by_its_connections() {
    let app = Server::start(&format!("exec {GUNICORN}"));
    let forward = format!("TCP-LISTEN:$PORT,bind=127.0.0.1,fork TCP:127.0.0.1:{}", app.port);
    let front = Server::start(&format!("cp $(command -v socat) hop; exec ./hop {forward}"));
    // With more clients than workers, a connection is always open.
    let report = front.plan(HOME).measure("run --levels 8 --duration-secs 1").json();
    assert_not_observed(&report, &format!("hop, which connects to port {} of this machine", app.port));
}

#[test]
fn a_unix_socket_is_followed_and_no_process_counts_twice() {
    let server = Server::start(&format!("exec {GUNICORN} --bind unix:$PWD/socket"));
    assert!(eventually(|| server.folder.path("socket").exists()));
    let (sandbox, socket) = (Sandbox::new(), server.folder.path("socket"));
    let service = format!("services.same = {{ address = '127.0.0.1:{}', ready.http = {{}} }}", server.port);
    sandbox.write("capacity.toml", format!("[targets.app]\nsocket = '{}'\n{service}\n{HOME}", socket.display()));
    let report = sandbox.measure("run --levels 1").exits(0).json();
    assert_eq!(names(&report), json!(["gunicorn", "gunicorn"]));
    assert_eq!(trials(&report)[0]["services"]["same"]["not_observed"]["cause"], "counted_elsewhere");
}

#[test]
fn a_server_that_is_replaced_under_load_has_no_figures() {
    let server =
        Server::start(&format!("while :; do {} --port $PORT --fault die --at 20; done", example("fixture").display()));
    let sandbox = server.plan("operations.work.http.path = '/work'\nconnection.on_error = 'continue'");
    assert_not_observed(&sandbox.measure("run --rates 30 --duration-secs 3").json(), "replaced or ended");
}

#[test]
fn a_detached_server_is_observed_through_pid_and_a_spawned_one_takes_none() {
    let sandbox = Sandbox::new();
    sandbox.write("app.py", APP);
    let plan = format!(
        "[targets.app]\ncommand = ['gunicorn', '--bind', '127.0.0.1:{{{{port}}}}', '--pid', 'pid', 'app:app']\n\
         pid.run = ['cat', 'pid']\n{HOME}\n"
    );
    sandbox.write("capacity.toml", &plan);
    sandbox.measure("run --levels 1").refuses("applies to an `address` or a `detached` server");
    sandbox.write("capacity.toml", plan + "detached = true\nstop.run = ['sh', '-c', 'kill $(cat pid)']");
    assert_burnt_as_the_app_does(&sandbox.measure("run --levels 1 --duration-secs 1").exits(0).json());
}

/// Root runs Kneepoint as another user. Anybody else cannot, and gets a server that hides from its own user.
#[test]
fn a_server_that_may_not_be_looked_into_is_not_observed_until_pid_names_it() {
    let server = Server::start(&format!(
        "echo 'import ctypes; ctypes.CDLL(None).prctl(4, 0)' >>app.py; exec {GUNICORN} --preload"
    ));
    let is_root = nix::unistd::geteuid().is_root();
    let run = |keys: &str| {
        let sandbox = server.plan(&format!("{keys}{HOME}"));
        sandbox.open_folder("open");
        // Another user may be unable to reach the build's folder.
        Running::start(sandbox.program("cp").args([KNEEPOINT, "."])).wait().exits(0);
        let mut command = sandbox.program(sandbox.path("kneepoint"));
        command.args("run --json --allow-debug --temp-dir open --levels 1 --repeat 1 --duration-secs 1".split(' '));
        if is_root {
            command.uid(65534).gid(65534);
        }
        sandbox.finish(command.args(["--warmup-secs", "0"])).exits(0).json()
    };
    assert_not_observed(
        &run(""),
        if is_root { "belongs to the user root" } else { "no process that Kneepoint can see" },
    );
    assert_burnt_as_the_app_does(&run(&server.pid_key("group")));
}
