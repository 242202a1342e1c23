//! `why` and `check` on a small application with real services. Counts are exact, and no test looks at a time.

use crate::support::json::{each, items, text};
use crate::support::{Outcome, Sandbox, assert_has, source};
use serde_json::{Value, json};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;

/// The application sends it to every service.
const VALUE: &str = "zq7planted";
const RATES: &str = r#"
services.rates = { use = "stand-in", latency = "20ms", routes."GET /rates" = { json = { eur = 1 } } }
env.RATES_URL = "{{url.rates}}"
"#;
const CACHE: &str = "services.cache = { use = 'redis' }\nenv.REDIS_URL = '{{url.cache}}'\n";

fn database(engine: &str) -> String {
    format!(
        "services.db = {{ use = '{engine}' }}\nenv.DATABASE_URL = '{{{{url.db}}}}'\n\
         setup = [{{ run = ['/usr/bin/python3', 'orders.py', 'migrate'], once = true }}]\n"
    )
}

fn with_application(keys: &str, routes: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("orders.py", std::fs::read(source("tests/fixtures/orders.py")).unwrap());
    let operation = |route| format!("operations.{route}.http = {{ path = '/{route}' }}\n");
    let operations: String = routes.split(' ').map(operation).collect();
    let command = "command = ['/usr/bin/python3', 'orders.py', '{{port}}']";
    sandbox.write("capacity.toml", format!("[targets.shop]\n{command}\n{keys}\n{operations}"));
    sandbox
}

/// `operation: kind` for each cause that counting shows, sorted.
fn counted_causes(diagnosis: &Value) -> Vec<String> {
    let counted =
        items(&diagnosis["causes"]).iter().filter(|cause| !["slow_call", "cpu"].contains(&text(&cause["kind"])));
    let mut all: Vec<_> =
        counted.map(|cause| format!("{}: {}", text(&cause["operation"]), text(&cause["kind"]))).collect();
    all.sort();
    all
}

fn calls<'a>(diagnosis: &'a Value, operation: &str) -> &'a Value {
    &items(&diagnosis["operations"]).iter().find(|own| own["name"] == operation).unwrap()["calls"]
}

fn assert_no_value(outcome: &Outcome) {
    assert!(!outcome.stdout.contains(VALUE) && !outcome.stderr.contains(VALUE), "{outcome}");
}

const SQL_ROUTES: &str = "each_row by_note joined rename sound connecting";

fn assert_sql_causes(diagnosis: &Value) {
    let expected = [
        "by_note: missing_index",
        "connecting: new_connections",
        "each_row: repeated_call",
        "joined: missing_index",
        "rename: missing_index",
    ];
    assert_eq!(counted_causes(diagnosis), expected, "{}", diagnosis["unseen"]);
    assert_eq!(diagnosis["unseen"], json!([]));
    let each_row = calls(diagnosis, "each_row");
    assert_eq!(
        each(each_row, "statement"),
        json!(["select customer_id from orders order by id limit ?", "select email from customers where id = ?"])
    );
    assert_eq!(each(each_row, "range"), json!([[1, 1], [20, 20]]));
    assert_eq!(each(each_row, "rows_per_operation"), json!([20.0, 20.0]));
    for column in ["note", "customer_id", "city"] {
        assert_has(&diagnosis["causes"].to_string(), &format!("Add an index on {column}."));
    }
}

#[test]
fn the_calls_to_postgresql_redis_and_an_api_are_counted_and_no_value_is_kept() {
    let keys = format!("{}{CACHE}{RATES}env.POLLS = '1'", database("postgres"));
    let sandbox = with_application(&keys, &format!("{SQL_ROUTES} cached"));
    let files = ["json", "html", "md", "xml", "csv"].map(|ending| format!("why.{ending}"));
    let outcome = sandbox.finish(&mut sandbox.measuring(&format!("why --calls --report {}", files.join(" --report "))));
    assert_no_value(&outcome.exits(0).prints("once for each row"));
    assert!(files.iter().all(|file| !sandbox.read(file).contains(VALUE)));

    let diagnosis = sandbox.read_json("why.json");
    assert_sql_causes(&diagnosis);
    let cached = calls(&diagnosis, "cached");
    assert_eq!(each(cached, "service"), json!(["cache", "rates"]));
    assert_eq!(each(cached, "per_operation"), json!([10.0, 1.0]));
    assert_eq!(each(cached, "round_trips_per_operation"), json!([1.0, 1.0]));
    assert_eq!(diagnosis["background"], json!(["db: select count(*) from kinds"]));
}

#[test]
fn a_filter_that_cannot_be_explained_is_said_to_be_unchecked() {
    let diagnosis = with_application(&database("postgres"), "two_in_one").measure("why --calls").exits(0).json();
    assert_has(&diagnosis["unseen"].to_string(), "The indexes of 1 statement were not checked");
}

#[test]
fn the_calls_to_mariadb_are_counted() {
    let sandbox = with_application(&database("mysql"), SQL_ROUTES);
    let outcome = sandbox.measure("why --calls").exits(0);
    assert_no_value(&outcome);
    assert_sql_causes(&outcome.json());
}

#[test]
fn a_wait_for_a_lock_is_tied_to_its_statement_in_both_databases() {
    for engine in ["postgres", "mysql"] {
        let sandbox = with_application(&(database(engine) + RATES), "locking");
        let outcome = sandbox.measure("why --clients 8 --warmup-secs 0.5 --duration-secs 2").exits(0);
        assert_no_value(&outcome);
        let diagnosis = outcome.json();
        assert_eq!(diagnosis["unseen"], json!([]), "{engine}");
        let waits = items(&diagnosis["operations"][0]["time"]).iter().filter(|part| part["kind"] == "lock_wait");
        let statements: Vec<_> = waits.map(|part| text(&part["statement"])).collect();
        assert_eq!(statements, ["update kinds set name = ? where id = ?"], "{engine}");
    }
}

#[test]
fn a_database_that_the_plan_spells_out_is_relayed_on_its_port_and_on_its_socket() {
    let programs = std::fs::read_dir("/usr/lib/postgresql").unwrap().next().unwrap().unwrap().path().join("bin");
    for host in ["127.0.0.1", "{{dir.db}}"] {
        let keys = r#"
            env.DATABASE_URL = "host=HOST port={{port.db}} user=owner dbname=postgres"
            setup = [{ run = ["/usr/bin/python3", "orders.py", "migrate"] }]
            services.db.command = ["BIN/postgres", "-D", "data", "-p", "{{port}}", "-k", "{{dir}}", "-c", "dynamic_shared_memory_type=mmap"]
            services.db.setup = [{ run = ["BIN/initdb", "-D", "data", "-U", "owner", "-A", "trust", "--no-sync"] }]
            services.db.ready = { run = ["BIN/pg_isready", "-h", "127.0.0.1", "-p", "{{port}}", "-U", "owner"] }
            services.db.stop = { signal = "INT" }
            services.db.cwd = "{{dir}}"
            services.db.user = "nobody""#;
        let keys = keys.replace("HOST", host).replace("BIN", programs.to_str().unwrap());
        let diagnosis = with_application(&keys, "by_note sound").measure("why --calls").exits(0).json();
        assert_eq!(diagnosis["unseen"], json!([]), "{host}");
        assert_eq!(counted_causes(&diagnosis), ["by_note: missing_index"], "{host}");
    }
}

#[test]
fn a_plan_that_needs_a_services_real_port_works_without_its_relay() {
    let keys = r#"
        services.cache = { use = "redis", setup = [{ write = "port", text = "{{port}}" }] }
        setup = [{ run = ["grep", "-x", "{{port.cache}}", "{{dir.cache}}/port"] }]"#;
    with_application(keys, "nothing").kneepoint("check").exits(0).prints("The calls to cache are not seen");
}

#[test]
fn a_client_that_prefers_tls_is_read_and_one_that_insists_still_works() {
    let certificate = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=db -keyout {{dir}}/key -out {{dir}}/cert";
    let with_tls = format!(
        "use = 'postgres', setup = [{{ run = {:?} }}], \
         settings = {{ ssl = 'on', ssl_cert_file = '{{{{dir}}}}/cert', ssl_key_file = '{{{{dir}}}}/key' }}",
        Vec::from_iter(certificate.split(' '))
    );
    for (mode, is_read) in [("prefer", true), ("require", false)] {
        let keys = database("postgres").replace("use = 'postgres'", &with_tls) + &format!("env.PGSSLMODE = '{mode}'");
        let check = with_application(&keys, "by_note").kneepoint("check --json").exits(0).json();
        assert_eq!(items(&check["unseen"]).is_empty(), is_read, "{check}");
        assert_eq!(check["unseen"].to_string().contains("to db use TLS"), !is_read, "{check}");
    }
}

#[test]
fn a_check_gives_the_totals_and_names_what_lies_outside_the_plan() {
    let folder = tempfile::tempdir().unwrap();
    let (outside, path) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder.path().join("outside.sock"));
    let (address, local) = (outside.local_addr().unwrap(), UnixListener::bind(&path).unwrap());
    // A Unix socket has a peer only once it is accepted.
    let accepted = std::thread::spawn(move || local.accept().unwrap());
    let idle = "services.idle = { use = 'redis' }\nenv.DIR = '{{dir}}'";
    let keys = format!("{CACHE}{RATES}{idle}\nenv.OUTSIDE = '127.0.0.1,{},{}'", address.port(), path.display());
    let sandbox = with_application(&keys, "cached hidden");
    let outcome = sandbox.kneepoint("check --report check.json").exits(0).prints("cached made ");
    accepted.join().unwrap();
    assert_no_value(&outcome);

    let check = sandbox.read_json("check.json");
    assert_eq!(check["service_calls"][1], json!({ "operation": "cached", "service": "rates", "calls": 1 }));
    let expected = ["No connection to idle", "notes.db", &address.to_string(), path.to_str().unwrap()];
    assert_eq!(items(&check["unseen"]).len(), expected.len(), "{}", check["unseen"]);
    for (sentence, part) in items(&check["unseen"]).iter().zip(expected) {
        assert_has(text(sentence), part);
    }
}

#[test]
fn a_server_with_no_services_and_no_profiler_is_neither_refused_nor_warned_about() {
    let sandbox = with_application("", "nothing");
    let mut command = sandbox.measuring("why --clients 2 --json");
    let outcome = sandbox.finish(command.env("PATH", "/nonexistent")).exits(0);
    assert!(!outcome.stderr.contains("profil"), "{outcome}");
    let diagnosis = outcome.json();
    assert_eq!((&diagnosis["profiles"], &diagnosis["load"]["clients"]), (&json!([]), &json!(2)));
}

#[test]
fn the_api_the_console_and_mcp_give_the_diagnosis_with_no_value() {
    let sandbox = with_application(&format!("{CACHE}{RATES}"), "cached");
    sandbox.write("policy.toml", "max_rate = 100");
    for name in ["capacity.toml", "orders.py"] {
        sandbox.write(&format!("root/{name}"), sandbox.read(name));
    }
    let console = sandbox.console("");
    let run = console.finish(json!({ "command": "why", "options": { "calls": true } }));
    assert_eq!(each(calls(&run["diagnosis"], "cached"), "per_operation"), json!([10.0, 1.0]), "{run}");
    let page = console.send(&format!("GET /runs/{}", text(&run["run_id"])), &[], "").body;
    assert_has(&page, "GET /rates");

    let mut agent = sandbox.agent();
    let started = agent.call("why", json!({ "plan": "capacity.toml", "terms": { "calls": true } }));
    let ended = agent.call("get_run", json!({ "run_id": started["run_id"], "wait_seconds": 50 }));
    assert_eq!(each(calls(&ended["diagnosis"], "cached"), "per_operation"), json!([10.0, 1.0]), "{ended}");
    assert!([run.to_string(), page, agent.leave()].iter().all(|output| !output.contains(VALUE)));
}

#[test]
fn a_missed_requirement_is_sized_by_a_further_trial_that_a_saved_report_keeps() {
    let sandbox = with_application(&format!("{CACHE}{RATES}"), "cached");
    let report = sandbox.measure("run --rates 20 --require 2000 --report run.json").exits(1).json();
    assert_eq!(items(&report["series"][0]["points"][0]["trials"]).len(), 1);
    let sizing = &report["requirements"][0]["sizing"];
    // The stand-in takes 20 ms.
    assert!(sizing["services"]["rates"]["connections"].as_u64() >= Some(40), "{sizing}");
    assert_eq!(sizing["services"]["rates"]["cores"], Value::Null, "a stand-in's CPU is not that of what it plays");
    assert!(sizing["server"]["cores"].as_f64() > Some(0.0), "{sizing}");
    sandbox.kneepoint("report run.json --require 4000").exits(1).says("connections to rates. That is a lower bound");
}
