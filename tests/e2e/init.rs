//! `kneepoint init` with no kind, in projects whose owner has a database of their own.

use crate::support::json::{items, text};
use crate::support::{Outcome, Running, Sandbox, assert_has, eventually};
use nix::sys::signal::Signal;
use serde_json::json;
use std::os::unix::fs::PermissionsExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::Command;

const NOBODY: u32 = 65_534;
/// What python-dotenv does by default.
const LOAD_ENV: &str = r#"
import os
for line in open(".env"):
    os.environ.setdefault(*line.strip().split("=", 1))
"#;
const DJANGO_DATABASE: &str = r#"
from urllib.parse import urlsplit
url = urlsplit(os.environ["DATABASE_URL"])
DATABASES["default"] = {
    "ENGINE": "django.db.backends.postgresql",
    "HOST": url.hostname, "PORT": url.port, "USER": url.username, "PASSWORD": url.password, "NAME": url.path[1:],
}
SECURE_SSL_REDIRECT = True
"#;
const DJANGO_PAGES: &str = r#"
from django.contrib.auth.models import User
from django.http import HttpResponse
home = lambda request: HttpResponse('<a href="/users/">Users</a> <a href="/logout/">Log out</a> <a href="/gone/">Old</a>')
urlpatterns += [path("", home), path("logout/", home), path("users/", lambda request: HttpResponse(User.objects.count()))]
"#;
const FASTAPI_APP: &str = r#"
import psycopg2
from fastapi import FastAPI
app = FastAPI()
database = psycopg2.connect(
    host=os.environ["DB_HOST"], port=os.environ["DB_PORT"], user=os.environ["DB_USER"],
    password=os.getenv("DB_PASSWORD"), dbname=os.environ["DB_NAME"],
)

@app.get("/notes")
async def notes():
    with database, database.cursor() as cursor:
        cursor.execute("select count(*) from notes")
        return cursor.fetchall()
"#;

/// A running PostgreSQL that logs every connection.
struct OwnDatabase {
    server: Running,
    port: u16,
    _folder: tempfile::TempDir,
}

impl OwnDatabase {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::set_permissions(folder.path(), std::fs::Permissions::from_mode(0o777)).unwrap();
        let programs = Running::start(Command::new("pg_config").arg("--bindir")).wait().exits(0).stdout;
        let program = |name: &str| {
            let mut command = Command::new(Path::new(programs.trim()).join(name));
            command.current_dir(folder.path()).args(["-D", "data"]).env("LC_ALL", "C");
            if nix::unistd::geteuid().is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        Running::start(program("initdb").args(["--no-sync", "--auth=trust", "--username=owner"])).wait().exits(0);
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let flags = format!("-h 127.0.0.1 -p {port} -c unix_socket_directories= -c log_connections=on -c fsync=off");
        let server = Running::start(program("postgres").args(flags.split(' ')));
        assert!(eventually(|| server.stderr().contains("ready to accept connections")), "{}", server.stderr());
        Self { server, port, _folder: folder }
    }

    fn url(&self) -> String {
        format!("postgres://owner:hunter2secret@127.0.0.1:{}/postgres", self.port)
    }

    fn connections(&self) -> usize {
        self.server.stderr().matches("connection received").count()
    }
}

impl Drop for OwnDatabase {
    fn drop(&mut self) {
        self.server.signal(Signal::SIGINT);
        eventually(|| !self.server.is_running());
    }
}

/// With Debian's Python, which has the frameworks.
fn run(sandbox: &Sandbox, mut command: Command) -> Outcome {
    sandbox.finish(command.env("PATH", "/usr/bin:/bin").env("PYTHONDONTWRITEBYTECODE", "1"))
}

fn python(sandbox: &Sandbox, words: &str) -> Outcome {
    let mut command = sandbox.program("/usr/bin/python3");
    command.args(words.split(' '));
    run(sandbox, command)
}

fn kneepoint(sandbox: &Sandbox, words: &str) -> Outcome {
    run(sandbox, sandbox.command(words))
}

fn new_django_project() -> Sandbox {
    let sandbox = Sandbox::new();
    python(&sandbox, "-m django startproject shop .").exits(0);
    sandbox
}

fn append(sandbox: &Sandbox, file: &str, text: &str) {
    sandbox.write(file, sandbox.read(file) + text);
}

#[test]
fn init_check_and_find_never_connect_to_the_database_of_an_ignored_env_file() {
    let (sandbox, own) = (new_django_project(), OwnDatabase::start());
    append(&sandbox, "shop/settings.py", &[LOAD_ENV, DJANGO_DATABASE].concat());
    append(&sandbox, "shop/urls.py", DJANGO_PAGES);
    sandbox.write(".gitignore", ".env\n");
    sandbox.write(".env", format!("DATABASE_URL={}\n", own.url()));
    sandbox.git(".", &["init", "--initial-branch", "main"]);
    let in_a_shell = |mut command: Command| {
        command.env("PGHOST", "127.0.0.1").env("PGPORT", own.port.to_string()).env("DATABASE_URL", own.url());
        run(&sandbox, command)
    };

    let init = in_a_shell(sandbox.command("init")).exits(0).prints("for a Django project, with 2 operations");
    init.prints("GET /gone/: it gave status 404").prints("the plan sets DATABASE_URL, PGHOST and PGPORT");
    let plan = sandbox.read("capacity.toml");
    assert!(!plan.contains("hunter2") && !plan.contains("logout"), "{plan}");
    in_a_shell(sandbox.command("check")).exits(0).prints("/users/");
    let found = in_a_shell(sandbox.measuring("find --json --budget 5s --to 20")).exits(0).json();
    assert_eq!(items(&found["series"]).len(), 1, "{found}");
    assert_eq!((&found["status"], &found["series"][0]["workload"]), (&json!("complete"), &json!("mixed")));

    // The project changes after its plan was written.
    append(&sandbox, ".env", &format!("REPORTS={}\n", own.url()));
    let stopped = kneepoint(&sandbox, "check").exits(4).says("REPORTS, in .env, says where PostgreSQL is");
    assert!(!stopped.stderr.contains("hunter2"), "{stopped}");
    sandbox.write(".env", format!("DATABASE_URL={}\n", own.url()));
    append(&sandbox, "shop/settings.py", "BROKER = 'redis://localhost/0'\n");
    kneepoint(&sandbox, "check").exits(4).says("The setting BROKER leads to a server or a file that is not private");
    assert_eq!(own.connections(), 0);

    // Left to itself, the project does use that database.
    python(&sandbox, "manage.py showmigrations").exits(0);
    assert!(own.connections() > 0);
}

#[test]
fn split_variables_are_redirected_and_an_overriding_loader_stops_everything() {
    let (sandbox, own) = (Sandbox::new(), OwnDatabase::start());
    sandbox.write("main.py", [LOAD_ENV, FASTAPI_APP].concat());
    sandbox.write("requirements.txt", "fastapi\nuvicorn\npsycopg2\n");
    sandbox.write("schema.sql", "create table notes (id serial);\n");
    sandbox.write(".env", format!("DB_HOST=127.0.0.1\nDB_PORT={}\nDB_USER=owner\nDB_NAME=postgres\n", own.port));
    sandbox.write("settings.py", "from dotenv import load_dotenv\nload_dotenv(override=True)\n");
    kneepoint(&sandbox, "init").refuses("settings.py, line 2 lets DB_HOST in .env win over the environment");
    let refused = kneepoint(&sandbox, "init --json").exits(2).json();
    assert_eq!((&refused["written"], items(&refused["to_change"]).len()), (&json!(false), 1));
    // Nor does the unchecked plan run.
    sandbox.write("unchecked.toml", kneepoint(&sandbox, "init --dry-run").exits(2).stdout);
    kneepoint(&sandbox, "check unchecked.toml").exits(4).says("settings.py, line 2 lets DB_HOST");

    sandbox.write("settings.py", "");
    let made = kneepoint(&sandbox, "init --json").exits(0).json();
    assert_eq!((&made["checked"], &made["operations"]), (&json!(true), &json!(1)), "{made}");
    assert_has(text(&made["operations_from"]), "/openapi.json");
    assert_eq!(text(&made["text"]), sandbox.read("capacity.toml"));
    kneepoint(&sandbox, "init").refuses("capacity.toml already exists");
    assert_eq!(own.connections(), 0);
    python(&sandbox, "main.py").exits(0);
    assert_eq!(own.connections(), 1);
}

#[test]
fn a_new_django_project_gets_a_page_to_measure_and_keeps_its_sqlite_file() {
    let sandbox = new_django_project();
    sandbox.write("db.sqlite3", "");
    kneepoint(&sandbox, "init").exits(0).prints("GET / gave status 404").prints("/admin/login/ shows only");
    assert_eq!(sandbox.read("db.sqlite3"), "");
    assert_eq!(sandbox.list(""), ["capacity.toml", "db.sqlite3", "manage.py", "shop"]);
}

#[test]
fn a_server_that_does_not_start_leaves_no_plan() {
    let sandbox = Sandbox::new();
    kneepoint(&sandbox, "init").refuses("cannot tell how to start a server");
    sandbox.write("Procfile", "web: python3 -m absent $PORT\n");
    kneepoint(&sandbox, "init")
        .exits(4)
        .says("No module named absent")
        .prints("kneepoint init --dry-run > capacity.toml");
    assert_eq!(sandbox.list(""), ["Procfile"]);
}

#[test]
fn the_console_makes_a_plan_only_under_its_root() {
    let sandbox = Sandbox::with_root();
    sandbox.write("root/site/Procfile", "web: /usr/bin/python3 -m http.server -b 127.0.0.1 $PORT\n");
    let console = sandbox.console("");
    console.post("/inits", json!({ "plan": "../capacity.toml" })).refuses(400, "leads outside");
    let shown = console.post("/inits", json!({ "plan": "site/capacity.toml", "dry_run": true })).json(200);
    assert_eq!((&shown["written"], sandbox.list("root/site").len()), (&json!(false), 1));
    let made = console.post("/inits", json!({ "plan": "site/capacity.toml" })).json(200);
    assert_eq!((&made["plan"], &made["operations"]), (&json!("site/capacity.toml"), &json!(2)), "{made}");
    assert_eq!(text(&made["text"]), sandbox.read("root/site/capacity.toml"));
}
