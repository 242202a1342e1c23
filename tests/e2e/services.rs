//! `use`, `load`, `copy_of` and the steps marked `once`, on the stock servers.

use crate::support::json::{assert_flawless, each, items, number, point, text, trials};
use crate::support::{KNEEPOINT, Outcome, Running, Sandbox, SharedMemory, assert_has, example};
use serde_json::{Value, json};
use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::process::CommandExt as _;

const NOBODY: u32 = 65_534;
/// Prints what the statements that follow it give in the target's database.
const PSQL: &str = r#"psql "$DATABASE_URL" -qAt -v ON_ERROR_STOP=1 -c"#;

/// The fixture as a target, with `rest` among its keys.
fn app(rest: &str) -> String {
    let fixture = example("fixture");
    format!(
        "[targets.app]\ncommand = [{fixture:?}, '--port', '{{{{port}}}}']\noperations.work.http.path = '/work'\n{rest}"
    )
}

/// A database as the target, whose operation `ask` makes one call.
fn database(kind: &str, keys: &str, call: &str) -> String {
    format!("[targets.db]\nuse = '{kind}'\n{keys}\noperations.ask.{kind} = {call}\n")
}

fn check(sandbox: &Sandbox, plan: &str) -> Outcome {
    sandbox.write("capacity.toml", plan);
    sandbox.finish(sandbox.command("check --json --temp-dir").arg(sandbox.runs()))
}

#[track_caller]
fn reply(sandbox: &Sandbox, plan: &str) -> String {
    text(&check(sandbox, plan).exits(0).json()["calls"][0]["reply"]).to_owned()
}

/// The message of a check that could not be made.
#[track_caller]
fn failure(sandbox: &Sandbox, plan: &str) -> String {
    let outcome = check(sandbox, plan);
    assert!(!outcome.status.success(), "{outcome}");
    outcome.stderr
}

/// Stands for the user's own server, which nothing may connect to.
struct OtherServer(TcpListener);

impl OtherServer {
    fn new() -> (Self, u16) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        (Self(listener), port)
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(self.0.accept().map(drop).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
    }
}

#[test]
fn a_migration_runs_once_with_its_services_up_and_every_trial_starts_from_its_result() {
    let (sandbox, shared_memory) = (Sandbox::new(), SharedMemory::now());
    let migrate = format!(
        "{PSQL} 'create extension pgcrypto; create table t as select generate_series(1, 500) n; create table empty ()' \
         && {PSQL} 'create database other' && redis-cli -u $REDIS_URL set kept 1 && echo migrated >>events"
    );
    let look = format!(
        "{PSQL} \"select count(*), sum(n) from t; select reltuples from pg_class where relname in ('t', 'empty') \
         order by 1; update t set n = 0; insert into t values (1); checkpoint\" >>events && \
         redis-cli -u $REDIS_URL incr kept >>events"
    );
    let plan = app(&format!(
        "env = {{ DATABASE_URL = '{{{{url.db}}}}', REDIS_URL = '{{{{url.cache}}}}' }}\n\
         services.db.use = 'postgres'\nservices.cache = {{ use = 'redis', settings.appendonly = true }}\n\
         setup = [{{ once = true, run = ['sh', '-c', {migrate:?}] }}]\nseed = [{{ run = ['sh', '-c', {look:?}] }}]"
    ));
    sandbox.write("capacity.toml", plan);
    let report = sandbox.measure("run --levels 1 --repeat 3").exits(0).json();
    assert_flawless(&report);
    let in_a_trial = ["500|125250", "-1", "500", "2"];
    assert_eq!(sandbox.events(), [&["migrated"][..], &in_a_trial, &in_a_trial, &in_a_trial].concat());
    assert!(number(&trials(&report)[0]["services"]["db"]["peak_rss_bytes"]) > 1e6);
    shared_memory.assert_none_added();
}

#[test]
fn a_database_is_durable_takes_settings_and_has_a_new_password_that_no_report_shows() {
    let sandbox = Sandbox::new();
    let look = format!(
        "echo {{{{password.db}}}} >>events; {PSQL} 'show fsync; show work_mem; show listen_addresses' >>events; \
         PGPASSWORD=wrong psql -h {{{{host.db}}}} -p {{{{port.db}}}} -U {{{{user.db}}}} {{{{database.db}}}} -c ''; \
         echo $? >>events; echo it is {{{{password.db}}}}; false"
    );
    let plan = app(&format!(
        "env.DATABASE_URL = '{{{{url.db}}}}'\nservices.db = {{ use = 'postgres', settings.work_mem = '7MB' }}\n\
         seed = [{{ run = ['sh', '-c', {look:?}] }}]"
    ));
    let messages = [(); 2].map(|()| failure(&sandbox, &plan));
    let events = sandbox.events();
    assert_eq!(events[1..5], ["on", "7MB", "127.0.0.1", "2"]);
    assert_ne!(events[0], events[events.len() - 5]);
    assert_has(&messages[0], "it is {{password.db}}");
    assert!(!messages[0].contains(&events[0]), "{}", messages[0]);
}

#[test]
fn a_failed_check_is_not_repeated_on_a_service_that_keeps_its_data() {
    let (sandbox, (_other, port)) = (Sandbox::new(), OtherServer::new());
    let service = format!("services.own = {{ address = '127.0.0.1:{port}', ready = {{ run = ['true'] }} }}");
    let seed = "seed = [{ run = ['sh', '-c', 'echo written >>events; false'] }]";
    failure(&sandbox, &app(&format!("env.OWN = '{{{{port.own}}}}'\n{service}\n{seed}")));
    assert_eq!(sandbox.events(), ["written"]);
}

#[test]
fn an_ordinary_user_can_run_every_kind() {
    let sandbox = Sandbox::new();
    sandbox.open_folder("own");
    // The build may be in a folder that only its owner can enter.
    std::fs::copy(KNEEPOINT, sandbox.path("own/kneepoint")).unwrap();
    let plan = "[targets.api]\nuse = 'stand-in'\nroutes.'/' = {}\noperations.get.http.path = '/'\n\
        services = { a.use = 'postgres', b.use = 'mysql', c.use = 'redis' }\n\
        seed = [{ service = 'a', postgres.sql = 'select 1' }, { service = 'b', mysql.sql = 'select 1' }]";
    sandbox.write("capacity.toml", plan);
    let mut command = sandbox.program(sandbox.path("own/kneepoint"));
    command.args(["check", "--temp-dir", "own"]).env("PATH", "/usr/bin:/bin");
    if nix::unistd::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    sandbox.finish(&mut command).exits(0);
    assert_eq!(sandbox.list("own"), ["kneepoint"]);
}

#[test]
fn a_dump_of_postgres_loads_in_each_format_and_reaches_no_other_server() {
    let (sandbox, (other, port)) = (Sandbox::new(), OtherServer::new());
    let dump = format!(
        "\u{feff}CREATE ROLE ann LOGIN;\r\nCREATE DATABASE shop OWNER ann;\r\n\\connect shop ann 127.0.0.1 {port}\r\n\
         CREATE TABLE t (n text);\r\nALTER TABLE t OWNER TO bob;\r\nGRANT SELECT ON t TO web, pg_monitor;\r\n\
         COPY t FROM stdin;\r\né\r\nb\r\n\\.\r\n\
         CREATE SUBSCRIPTION s CONNECTION 'host=127.0.0.1 port={port}' PUBLICATION p;\r\n"
    );
    sandbox.write("dev.sql", dump);
    let save = "pg_dump $0 --clean --create | gzip >made.sql.gz && pg_dump $0 -Fc >made.dump && \
        pg_dump $0 -Fd -f made.d && PGPASSWORD={{password.db}} pg_dumpall -d $0 --clean >all.sql";
    let ask = "{ sql = \"select string_agg(n, '') || max(reltuples) from t, pg_class where relname = 't'\" }";
    let saving = format!(
        "services.db = {{ use = 'postgres', load = 'dev.sql' }}\nseed = [{{ run = ['sh', '-c', {save:?}, '{{{{url.db}}}}'] }}]"
    );
    sandbox.write("capacity.toml", app(&saving));
    let mut command = sandbox.command("check --temp-dir");
    command.arg(sandbox.runs()).env("PGPORT", port.to_string()).env("PGHOST", "127.0.0.1");
    sandbox.finish(&mut command).exits(0);
    other.assert_untouched();
    for file in ["made.sql.gz", "made.dump", "made.d", "all.sql"] {
        assert_has(&reply(&sandbox, &database("postgres", &format!("load = '{file}'"), ask)), "éb2");
    }
}

#[test]
fn a_dump_of_mysql_loads_with_its_views_and_triggers() {
    let (sandbox, (other, port)) = (Sandbox::new(), OtherServer::new());
    let dump = format!(
        "CHANGE MASTER TO MASTER_HOST='127.0.0.1', MASTER_PORT={port};\nSTART SLAVE;\nCREATE DATABASE shop;\nUSE shop;\n\
         CREATE TABLE shop.t (n text) COLLATE=utf8mb4_0900_ai_ci;\nDELIMITER ;;\n\
         CREATE DEFINER=`ann`@`%` TRIGGER loud BEFORE INSERT ON t FOR EACH ROW BEGIN SET NEW.n = upper(NEW.n); END;;\n\
         DELIMITER ;\nINSERT INTO t VALUES ('é;'), ('b\\'');\nCREATE DEFINER=`ann`@`%` VIEW v AS SELECT n FROM t;\n"
    );
    sandbox.write("dev.sql", dump);
    let save = "mariadb-dump --no-defaults -h {{host.db}} -P {{port.db}} -u {{user.db}} -p{{password.db}} \
        --all-databases | gzip >made.sql.gz";
    let saving =
        format!("services.db = {{ use = 'mysql', load = 'dev.sql' }}\nseed = [{{ run = ['sh', '-c', {save:?}] }}]");
    check(&sandbox, &app(&saving)).exits(0);
    let keys = "load = 'made.sql.gz'\nconnection = { username = 'root', password = \"it's \\\\ @\", database = 'a-b' }";
    let ask = "{ sql = 'select group_concat(n), @@innodb_flush_log_at_trx_commit as durable from v' }";
    let rows = reply(&sandbox, &database("mysql", keys, ask));
    assert_has(&rows, "É;,B'");
    assert_has(&rows, "\"durable\":1");

    sandbox.write("away.sql", format!("select 1;\n\\r shop 127.0.0.1\nconnect shop 127.0.0.1:{port};\n"));
    assert_has(&failure(&sandbox, &database("mysql", "load = 'away.sql'", ask)), "at line 2");
    other.assert_untouched();
}

#[test]
fn several_dumps_fill_one_database() {
    let sandbox = Sandbox::new();
    sandbox.write("1.sql", "CREATE DATABASE shop;\nUSE shop;\nCREATE TABLE t (n int);");
    sandbox.write("2.sql", "INSERT INTO shop.t VALUES (41);");
    assert_eq!(reply(&sandbox, &database("mysql", "load = ['1.sql', '2.sql']", "{ sql = 'select n from t' }")), "41");
}

#[test]
fn row_level_security_applies_as_it_does_to_a_tables_owner() {
    let sandbox = Sandbox::new();
    let dump = "create table t as select generate_series(1, 10) n; create policy few on t using (n <= 3);
        create policy all_rows on t to staff using (true); grant select on t to staff;
        alter table t enable row level security; alter table t force row level security;";
    sandbox.write("dev.sql", dump);
    let keys = "load = 'dev.sql'\nconnection = { username = 'postgres', password = \"it's\", database = 'postgres' }\n\
        seed = [{ postgres.sql = 'set role staff' }, { postgres.sql = 'select count(*) from t', expect.equals = 10 }]";
    assert_eq!(reply(&sandbox, &database("postgres", keys, "{ sql = 'select count(*) from t' }")), "3");
}

#[test]
fn redis_loads_commands_and_snapshots() {
    let (sandbox, (other, port)) = (Sandbox::new(), OtherServer::new());
    sandbox.write("keys.txt", "# A comment\r\nSET a \"b c\"");
    let saving = "services.cache = { use = 'redis', load = 'keys.txt', connection.password = 'a \"word' }\n\
        seed = [{ run = ['redis-cli', '-u', '{{url.cache}}', '--rdb', 'made.rdb'] }]";
    check(&sandbox, &app(saving)).exits(0);
    assert_has(&reply(&sandbox, &database("redis", "load = 'made.rdb'\nsettings.save = ''", "['GET', 'a']")), "b c");

    sandbox.write("away.txt", format!("SET a b\nMIGRATE 127.0.0.1 {port} a 0 100\nREPLICAOF 127.0.0.1 {port}\n"));
    assert_has(&failure(&sandbox, &database("redis", "load = 'away.txt'", "['PING']")), "unknown command");
    other.assert_untouched();
}

#[test]
fn a_dump_that_cannot_be_loaded_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.sql", "create database shop;\n\\connect shop\n\ninsert into absent values (1);\n");
    let message =
        |file: &str| failure(&sandbox, &database("postgres", &format!("load = '{file}'"), "{ sql = 'select 1' }"));
    let bad = message("bad.sql");
    for part in ["capacity.toml:3: targets.db.load: ", "bad.sql could not be loaded", ":4: ERROR:", "\"absent\""] {
        assert_has(&bad, part);
    }
    assert_has(&message("missing.sql"), "there is no file");
}

#[test]
fn running_databases_are_read_once_for_both_sides_and_their_urls_stay_secret() {
    let (own, sandbox) = (Sandbox::new(), Sandbox::new());
    // The user's own databases are those of another run, which waits in its last step.
    let wait = "echo {{url.a}} {{url.b}} {{url.c}} >urls; while [ ! -e done ]; do sleep 0.1; done; \
        psql {{url.a}} -Atc \"select sessions from pg_stat_database where datname = 'source'\" >sessions";
    let sources = app(&format!(
        "services.a = {{ use = 'postgres', seed = [{{ postgres.sql = 'create database source' }}] }}\n\
         services.b = {{ use = 'mysql', seed = [{{ mysql.sql = 'create table t as select 22 n' }}] }}\n\
         services.c = {{ use = 'redis', connection.database = 3, seed = [{{ redis = ['SET', 'n', 33] }}] }}\n\
         seed = [{{ run = ['psql', '{{{{url.a}}}}?dbname=source', '-c', 'create table t as select 11 n'] }}, \
                 {{ run = ['sh', '-c', {wait:?}] }}]"
    ));
    own.write("capacity.toml", sources);
    let mut running = Running::start(own.command("check --temp-dir").arg(own.runs()));
    running.await_that("the databases", || {
        std::fs::read_to_string(own.path("urls")).is_ok_and(|urls| urls.ends_with('\n'))
    });
    let urls = own.read("urls");
    let [a, b, c] = urls.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{urls}") };
    let plan = app(&format!(
        "env.SIDE = '{{{{var.side}}}}'\nsetup = [{{ once = true, run = ['sh', '-c', 'echo $SIDE >>events'] }}]\n\
         services.a = {{ use = 'postgres', copy_of = '{a}?dbname=source&schema=public' }}\n\
         services.b = {{ use = 'mysql', copy_of = '{b}' }}\nservices.c = {{ use = 'redis', copy_of = '{c}' }}\n\
         seed = [{{ service = 'a', postgres.sql = 'select n from t', expect.equals = 11 }}, \
                 {{ service = 'b', mysql.sql = 'select n from t', expect.equals = 22 }}, \
                 {{ service = 'c', redis = ['GET', 'n'], expect.equals = 33 }}]"
    ));
    sandbox.write("capacity.toml", plan);
    let outcome = sandbox.measure("ab --levels 1 --base side=old --candidate side=new").exits(5);
    for url in [a, b, c] {
        let address = url.rsplit(['@', '/']).nth(1).unwrap();
        assert!(!outcome.stdout.contains(address) && !outcome.stderr.contains(address), "{address} in {outcome}");
    }
    let mut sides = sandbox.events();
    sides.sort();
    assert_eq!(sides, ["new", "old"]);
    own.write("done", "");
    running.wait().exits(0);
    // One made the table.
    assert_eq!(own.read("sessions"), "2\n");
}

#[test]
fn each_commit_migrates_with_its_own_code_and_variants_with_the_same_steps_share_the_result() {
    let sandbox = Sandbox::new();
    let events = sandbox.path("events");
    let plan = app(&format!(
        "env.REDIS_URL = '{{{{url.cache}}}}'\n\
         services.cache = {{ use = 'redis', load = 'ignored.txt', settings.appendfsync = '{{{{var.sync}}}}' }}\n\
         setup = [{{ once = true, run = ['sh', 'migrate.sh', {events:?}] }}]\n\
         seed = [{{ run = ['sh', '-c', 'redis-cli -u $REDIS_URL get schema >>$0', {events:?}] }}]\n[vars]\nsync = 'no'"
    ));
    let migration = |version: &str| format!("redis-cli -u $REDIS_URL append schema {version} && echo migrated >>$1");
    sandbox.app(&[("capacity.toml", &plan), (".gitignore", "ignored.txt"), ("migrate.sh", &migration("old"))]);
    sandbox.write("app/ignored.txt", "SET schema dump-");
    sandbox.write("app/migrate.sh", migration("new"));
    sandbox.finish(&mut sandbox.one_pair()).exits(5);
    assert_eq!(sandbox.versions(), ["dump-new", "dump-old", "migrated"]);

    sandbox.measure("ab app/capacity.toml --levels 1 --base sync=no --candidate sync=always").exits(5);
    // Each side starts once to be counted, and once to be timed.
    assert_eq!(sandbox.events(), ["migrated", "dump-new", "dump-new", "dump-new", "dump-new"]);
}

#[test]
fn a_database_that_was_killed_is_not_copied_into_trials() {
    let plan = database("redis", "stop.signal = 'KILL'", "['PING']");
    assert_has(&failure(&Sandbox::new(), &plan), "the database did not stop cleanly, but with signal KILL");
}

#[test]
fn a_step_that_ran_without_a_service_says_why() {
    let plan = app("setup = [{ once = true, run = ['false'] }]\n\
        services.cache = { command = ['redis-server', '--port', '{{port}}'], setup = [{ run = ['true'] }], ready.redis = ['PING'] }");
    assert_has(&failure(&Sandbox::new(), &plan), "This step ran without the service `cache`");
}

const STAND_IN: &str = r#"[targets.api]
use = "stand-in"
latency = "1500ms"
routes."GET /slow" = {}
routes."POST /users/*" = { status = 201, json = { name = "{{var.name}}" }, headers.X-Left = 7, latency = "0ms" }
[vars]
name = 'a "b"'
"#;

#[test]
fn a_stand_in_gives_its_replies_and_names_a_route_that_it_lacks() {
    let sandbox = Sandbox::new();
    let operations = r#"[targets.api.operations]
add = { http = { path = "/users/7?x=1", json = {} }, select = "$.name", expect = { status = 201, equals = 'a "b"' } }
left = { http = { path = "/users/7", json = {} }, select.header = "x-left", expect.equals = 7 }
wrong = { http.path = "/users/7?token=abc", expect.status = 404 }"#;
    let checked = check(&sandbox, &format!("{STAND_IN}{operations}")).exits(0).json();
    let report = sandbox.measure("run --levels 1 --mixes wrong").exits(0).json();
    for document in [checked, report] {
        let unknown: Vec<&Value> =
            items(&document["warnings"]).iter().filter(|of| of["kind"] == "unknown_route").collect();
        assert_has(text(&unknown[0]["message"]), "GET /users/7 of `api`.");
    }
}

#[test]
fn a_stand_in_keeps_thousands_of_requests_waiting_at_once() {
    let sandbox = Sandbox::new();
    sandbox.write("capacity.toml", format!("{STAND_IN}[targets.api.operations.slow]\nhttp.path = '/slow'"));
    let report = sandbox.measure("run --levels 3000 --duration-secs 1").exits(0).json();
    let trial = &point(&report, 0)["trials"][0];
    assert_eq!((&trial["succeeded_total"], &trial["errors"]), (&json!(3000), &json!(0)));
    assert_eq!(each(&report["findings"], "message"), json!([]));
}

#[test]
fn keys_that_do_not_fit_are_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    for (service, cause) in [
        ("use = 'postgress'", "did you mean `postgres`"),
        ("command = ['true'], load = 'a.sql'", "services.s.load: needs use = \"postgres\""),
        ("use = 'redis', address = '127.0.0.1:1'", "cannot go with `use`"),
        ("use = 'mysql', load = 'a', copy_of = 'b'", "not both"),
        ("use = 'postgres', settings.listen_addresses = '*'", "keeps the server private"),
        ("use = 'redis', settings.save = \"1\\nbind 0.0.0.0\"", "must be one line"),
        ("use = 'postgres', connection.database = 'a b'", "letters, digits"),
        ("use = 'stand-in', routes.rates = {}", "is not a route"),
        ("use = 'stand-in', routes.'/' = {}, latency = { p50 = '2s', p99 = '1s' }", "a p99 that is no less"),
        ("use = 'stand-in', routes.'/' = {}, latency = 40", "expected a duration"),
        ("use = 'stand-in', routes.'/'.json.id = '{{uuid}}'", "reply is fixed"),
    ] {
        check(&sandbox, &app(&format!("services.s = {{ {service} }}"))).refuses(cause);
    }
}

#[test]
fn a_server_that_is_never_given_its_port_is_told_where_it_listens() {
    let sandbox = Sandbox::new();
    let listen = "import socket, time; s = socket.create_server(('127.0.0.1', 0)); \
        open('events', 'a').write(f'{s.getsockname()[1]}\\n'); time.sleep(3000)";
    let plan = |rest: &str| {
        format!("[targets.app]\ncommand = ['python3', '-c', {listen:?}]\noperations.get.http.path = '/'\n{rest}")
    };
    // The test would time out long before this does.
    let message = failure(&sandbox, &plan("ready_timeout = '1h'"));
    assert_has(&message, &format!("listens on port {}, and the plan never gives it {{{{port}}}}", sandbox.events()[0]));

    let message = failure(&sandbox, &plan("ready_timeout = '5s'\nenv.IGNORED = '{{port}}'"));
    assert_has(&message, &format!("but it listens on port {}", sandbox.events()[1]));

    let message = failure(&sandbox, &plan("env.IGNORED = '{{port}}'"));
    assert_has(&message, &format!("listens on port {} and not on", sandbox.events()[2]));
}
