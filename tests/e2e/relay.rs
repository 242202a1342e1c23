//! The relay between stock clients and stock databases, whose own logs say what the calls were.

use crate::support::{Running, eventually, source};
use kneepoint::relay::{Relay, ServiceProtocol, TracedCall, Unreadable, Upstream, shape_of};
use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt as _;
use std::process::Command;
use tempfile::TempDir;

const LOOKUP: &str = "SELECT name FROM item WHERE id = ?";
const PSQL: &str = "-X -qAt -h 127.0.0.1 -U app -d postgres -p";

/// No variable of the environment may send it elsewhere.
fn program(name: impl AsRef<OsStr>, words: &str) -> Command {
    let mut command = Command::new(name);
    command.env_clear().env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap())).env("LC_ALL", "C.UTF-8");
    command.args(words.split_whitespace());
    command
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    Running::start(command).wait().exits(0).stdout
}

/// A server in a folder of its own. The SQL ones offer TLS, as Debian's and MySQL's stock settings do.
struct Database {
    protocol: ServiceProtocol,
    port: u16,
    process: Option<Running>,
    folder: TempDir,
}

impl Database {
    fn start(protocol: ServiceProtocol) -> Self {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let mut database = Self { protocol, port, process: None, folder: tempfile::tempdir().unwrap() };
        let mut server = database.set_up();
        let mut process = Running::start(&mut server);
        process.await_that("it answers", || Running::start(&mut database.console("SELECT 1")).wait().status.success());
        database.process = Some(process);
        database.seed();
        database
    }

    /// Gives the server's command.
    fn set_up(&self) -> Command {
        let (port, folder) = (self.port, self.folder.path());
        let account = Uid::effective().is_root().then(|| User::from_name("nobody").unwrap().unwrap());
        let as_owner = |name: &str, words: &str| {
            let mut command = program(name, words);
            if let Some(account) = &account {
                std::os::unix::fs::chown(folder, Some(account.uid.as_raw()), None).unwrap();
                command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
            }
            command.current_dir(folder);
            command
        };
        if self.protocol == ServiceProtocol::Redis {
            return as_owner("redis-server", &format!("--bind 127.0.0.1 --port {port}"));
        }
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem";
        output_of(&mut as_owner("openssl", &format!("req -x509 -subj /CN=localhost {key} -out cert.pem")));
        if self.protocol == ServiceProtocol::Mysql {
            let place =
                format!("--datadir={} --socket=socket --bind-address=127.0.0.1 --port={port}", folder.display());
            let settings = "--skip-grant-tables --character-set-server=utf8mb4 --max-allowed-packet=64M \
                --innodb-log-file-size=4M --ssl-cert=cert.pem --ssl-key=key.pem --general-log --general-log-file=log";
            return as_owner("mariadbd", &format!("--no-defaults {place} {settings}"));
        }
        let programs = output_of(&mut program("pg_config", "--bindir"));
        output_of(&mut as_owner(&format!("{}/initdb", programs.trim()), "data -U app -A trust --no-sync"));
        let settings = "--ssl=on --ssl-cert-file=../cert.pem --ssl-key-file=../key.pem --fsync=off \
            --unix-socket-directories= --log-statement=all --log-line-prefix=@";
        as_owner(&format!("{}/postgres", programs.trim()), &format!("-D data -h 127.0.0.1 -p {port} {settings}"))
    }

    fn seed(&self) {
        let (columns, values) = match self.protocol {
            ServiceProtocol::Postgres => (
                "moment timestamp, raw bytea, flag bool, token uuid, zoned timestamptz, span interval, list text[]",
                r#"'\x00ff27', true, '00000000-0000-0000-0000-000000000007', '2024-01-01 00:00+00', '1 day 2 seconds',
                array['a"b', null]"#,
            ),
            ServiceProtocol::Mysql => {
                self.ask("CREATE DATABASE shop");
                ("moment datetime(6), raw blob", "x'00ff27'")
            }
            _ => return,
        };
        let items: Vec<String> = (1..=40).map(|id| format!("({id}, 'secret')")).collect();
        self.ask_app_database(&format!(
            "CREATE TABLE item (id int PRIMARY KEY, name text); INSERT INTO item VALUES {};
            CREATE TABLE note (id int, body text);
            CREATE TABLE kinds (whole bigint, words text, amount decimal(9, 3), ratio float8, day date, {columns});
            INSERT INTO kinds VALUES (-5, concat('secret''s ', chr(92), ' é'), -12345.067, 0.25, '1999-12-31',
                '2024-02-29 01:02:03.000004', {values})",
            items.join(", ")
        ));
    }

    /// Its own command-line client, with no relay.
    fn console(&self, text: &str) -> Command {
        let port = self.port;
        let mut command = match self.protocol {
            ServiceProtocol::Postgres => program("psql", &format!("{PSQL} {port} -c")),
            ServiceProtocol::Mysql => program("mariadb", &format!("--no-defaults -BN -h 127.0.0.1 -P {port} -e")),
            _ => return program("redis-cli", &format!("-h 127.0.0.1 -p {port} {text}")),
        };
        command.arg(text);
        command
    }

    #[track_caller]
    fn ask(&self, text: &str) -> String {
        output_of(&mut self.console(text))
    }

    #[track_caller]
    fn ask_app_database(&self, sql: &str) -> String {
        if self.protocol == ServiceProtocol::Mysql { self.ask(&format!("USE shop; {sql}")) } else { self.ask(sql) }
    }

    fn relay(&self) -> Relay {
        let on_loopback = |port| Upstream::Tcp((Ipv4Addr::LOCALHOST, port).into());
        let relay = Relay::start(on_loopback(0), on_loopback(self.port), None).unwrap();
        relay.start_trace();
        relay
    }

    /// The SQL of each query and execution so far, by its own log.
    fn logged(&self) -> Vec<String> {
        let (log, entry) = if self.protocol == ServiceProtocol::Postgres {
            (self.process.as_ref().unwrap().stderr(), r"(?m)^@LOG:  (?:statement|execute [^:]+): (.*(?:\n\t.*)*)")
        } else {
            let bytes = std::fs::read(self.folder.path().join("log")).unwrap();
            (String::from_utf8_lossy(&bytes).into_owned(), r"\t +\d+ (?:Query|Execute)\t(.*)")
        };
        Regex::new(entry).unwrap().captures_iter(&log).map(|found| found[1].to_owned()).collect()
    }

    /// Runs one of tests/fixtures/clients through a relay, and gives its calls.
    #[track_caller]
    fn assert_counts_agree(&self, client: impl FnOnce(u16) -> Command) -> Vec<TracedCall> {
        let (relay, logged_before) = (self.relay(), self.logged().len());
        let mut client = client(relay.port());
        output_of(&mut client);
        let (calls, totals) = (relay.take_trace().calls, relay.take_totals());

        let mut logged = BTreeMap::new();
        for sql in &self.logged()[logged_before..] {
            // MariaDB's log writes a type before some of an execution's values.
            *logged.entry(shape_of(self.protocol, &sql.replace("TIMESTAMP'", "'"))).or_insert(0) += 1;
        }
        let counted: BTreeMap<_, _> =
            totals.statements.iter().map(|sums| (sums.statement.clone(), sums.calls)).collect();
        assert_eq!(counted, logged, "{client:?}");
        assert_eq!((totals.protocol, totals.unreadable, totals.connections_opened), (self.protocol, None, 1));
        assert!(!format!("{totals:?} {calls:?}").contains("secret"), "{totals:?}");
        assert!(!relay.allows_tls());

        let lookups = starting_with(&calls, LOOKUP);
        assert_eq!(lookups.iter().map(|call| call.rows).collect::<Vec<_>>(), [Some(1); 20]);
        assert_eq!(distinct(&lookups, |call| call.values_hash), 20);
        assert_eq!(distinct(&lookups, |call| call.round_trip), 20);
        assert_eq!(starting_with(&calls, "SELECT * FROM item")[0].rows, Some(40));
        let inserts = starting_with(&calls, "INSERT INTO note");
        assert_eq!(
            inserts.iter().filter(|call| call.in_transaction && call.rows == Some(1)).count(),
            10,
            "{inserts:?}"
        );
        assert!(starting_with(&calls, "INSERT INTO item")[0].failed);

        // It finds the one row only if every value was written as it was sent.
        let example = starting_with(&calls, "SELECT ? FROM kinds")[0].example.as_ref().unwrap();
        let database = if self.protocol == ServiceProtocol::Mysql { "shop" } else { "postgres" };
        assert_eq!(example.database.as_deref(), Some(database));
        assert_eq!(self.ask_app_database(&example.sql), "1\n", "{}", example.sql);
        calls
    }
}

impl Drop for Database {
    /// Killed, PostgreSQL would leave its shared memory behind.
    fn drop(&mut self) {
        if let Some(process) = &mut self.process
            && self.protocol == ServiceProtocol::Postgres
        {
            process.signal(Signal::SIGINT);
            eventually(|| !process.is_running());
        }
    }
}

fn starting_with<'a>(calls: &'a [TracedCall], start: &str) -> Vec<&'a TracedCall> {
    calls.iter().filter(|call| call.statement.starts_with(start)).collect()
}

fn distinct(calls: &[&TracedCall], key: impl Fn(&TracedCall) -> u64) -> usize {
    calls.iter().map(|call| key(call)).collect::<BTreeSet<_>>().len()
}

fn fixture(interpreter: &str, script: &str, words: &str) -> Command {
    let mut command = program(interpreter, "");
    command.arg(source("tests/fixtures/clients").join(script)).args(words.split_whitespace());
    command.env("NODE_PATH", source("target/node-clients/node_modules"));
    command.env("CLASSPATH", "/usr/share/java/postgresql.jar:/usr/share/java/mariadb-java-client.jar");
    command
}

fn python(library: &str) -> impl FnOnce(u16) -> Command {
    move |port| fixture("/usr/bin/python3", "database.py", &format!("{library} {port}"))
}

fn node(library: &str) -> impl FnOnce(u16) -> Command {
    move |port| fixture("node", "database.cjs", &format!("{library} {port}"))
}

fn jdbc(scheme: &str, path: &str) -> impl FnOnce(u16) -> Command {
    move |port| fixture("java", "Database.java", &format!("jdbc:{scheme}://127.0.0.1:{port}/{path}"))
}

#[test]
fn counts_equal_the_log_of_postgres_for_five_clients() {
    let database = Database::start(ServiceProtocol::Postgres);
    let calls = database.assert_counts_agree(python("psycopg2"));
    assert_eq!(starting_with(&calls, "COPY").iter().map(|call| call.rows).collect::<Vec<_>>(), [Some(1), Some(40)]);

    let calls = database.assert_counts_agree(python("psycopg"));
    assert_eq!(starting_with(&calls, "UPDATE").iter().map(|call| call.failed).collect::<Vec<_>>(), [false, true]);

    let calls = database.assert_counts_agree(python("asyncpg"));
    assert_eq!(distinct(&starting_with(&calls, "INSERT INTO note"), |call| call.round_trip), 1);
    assert!(starting_with(&calls, "SELECT pg_sleep")[0].failed, "its cancel request came through");

    database.assert_counts_agree(node("pg"));

    let calls = database.assert_counts_agree(jdbc("postgresql", "postgres"));
    assert_eq!(distinct(&starting_with(&calls, "INSERT INTO note"), |call| call.round_trip), 1);
}

#[test]
fn counts_equal_the_log_of_mariadb_for_four_clients() {
    let database = Database::start(ServiceProtocol::Mysql);
    database.assert_counts_agree(python("pymysql"));
    database.assert_counts_agree(node("mysql2"));
    database.assert_counts_agree(jdbc("mariadb", "shop?useServerPrepStmts=true"));

    let built = database.folder.path().join("client");
    output_of(fixture("cc", "database.c", "-lmariadb -o").arg(&built));
    let calls = database.assert_counts_agree(|port| program(&built, &port.to_string()));
    assert_eq!(starting_with(&calls, "BEGIN NOT ATOMIC")[0].rows, Some(41));
    assert_eq!(starting_with(&calls, "SELECT REPEAT")[0].rows, Some(1));

    let relay = database.relay();
    let words = format!("--no-defaults --compress -BN -h 127.0.0.1 -P {} -e", relay.port());
    assert_eq!(output_of(program("mariadb", &words).arg("SELECT 7")), "7\n");
    assert_eq!(relay.take_totals().unreadable, Some(Unreadable::Compressed));
}

#[test]
fn counts_equal_the_statistics_of_redis_for_a_pipelining_client() {
    let database = Database::start(ServiceProtocol::Redis);
    let relay = database.relay();
    database.ask("CONFIG RESETSTAT");
    output_of(&mut fixture("/usr/bin/python3", "cache.py", &relay.port().to_string()));
    output_of(&mut program("redis-cli", &format!("-3 -h 127.0.0.1 -p {} HGETALL cart:7", relay.port())));

    let mut expected = BTreeMap::new();
    for found in Regex::new(r"cmdstat_(\w+):calls=(\d+)").unwrap().captures_iter(&database.ask("INFO commandstats")) {
        expected.insert(found[1].to_uppercase(), found[2].parse::<u64>().unwrap());
    }
    let (calls, totals) = (relay.take_trace().calls, relay.take_totals());
    let name = |statement: &str| statement.split(' ').next().unwrap().to_owned();
    let counted: BTreeMap<_, _> = totals.statements.iter().map(|sums| (name(&sums.statement), sums.calls)).collect();
    assert_eq!(counted, expected);
    assert_eq!((totals.protocol, totals.unreadable), (ServiceProtocol::Redis, None));
    assert!(!format!("{totals:?}").contains("secret"));
    assert_eq!(distinct(&starting_with(&calls, "SET user:?:name"), |call| call.round_trip), 1);
    assert_eq!(distinct(&starting_with(&calls, "GET user:?:name"), |call| call.round_trip), 20);
    assert!(starting_with(&calls, "BLPOP jobs")[0].blocking);
}

#[test]
fn a_client_that_insists_on_tls_gets_it_from_its_second_try() {
    let database = Database::start(ServiceProtocol::Postgres);
    let relay = database.relay();
    let connect = |mode: &str| {
        let mut psql = program("psql", &format!("{PSQL} {} -c", relay.port()));
        psql.env("PGSSLMODE", mode).arg("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
        Running::start(&mut psql).wait()
    };
    assert_eq!(connect("prefer").exits(0).stdout, "f\n");
    assert_eq!(relay.take_totals().unreadable, None);

    connect("require").exits(2).says("SSL was required");
    assert!(eventually(|| relay.allows_tls()));
    assert_eq!(connect("require").exits(0).stdout, "t\n");
    let totals = relay.take_totals();
    assert_eq!(totals.unreadable, Some(Unreadable::Tls));
    assert!(totals.statements[0].round_trips >= 2, "{totals:?}");
}
