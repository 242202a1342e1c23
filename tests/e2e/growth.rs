//! `--grow` on real databases. The fixtures' own SQL judges the grown rows.

use crate::support::json::{items, text};
use crate::support::{Outcome, Running, Sandbox, assert_has, source};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::process::Command;

fn growing(sandbox: &Sandbox, factors: &str) -> Command {
    let mut command = sandbox.command(&format!("scale --grow {factors} --duration-secs 0.05 --budget 1h --json"));
    command.args(["--warmup-secs", "0", "--allow-debug", "--temp-dir"]).arg(sandbox.runs());
    command
}

fn with_plan(target: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("capacity.toml", format!("[targets.shop]\n{target}"));
    sandbox
}

fn with_fixture(engine: &str, operations: &str) -> Sandbox {
    let dump = source(&format!("tests/fixtures/growth/{engine}.sql"));
    with_plan(&format!("use = '{engine}'\nload = '{}'\n{operations}", dump.display()))
}

/// One trial at each size shows all that these tests ask, so the run is interrupted there.
fn first_round(sandbox: &Sandbox, factors: &str) -> Value {
    let mut run = Running::start(&mut growing(sandbox, factors));
    while run.is_running() && !run.stderr().contains("round 2") {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    if run.is_running() {
        run.signal(Signal::SIGINT);
    }
    let report = run.wait().json();
    sandbox.assert_clean();
    assert_eq!(report["findings"], json!([]));
    report
}

fn to_its_end(sandbox: &Sandbox, factors: &str) -> Outcome {
    sandbox.finish(&mut growing(sandbox, factors))
}

/// Asserts that all other tables grew by the factor, and that every operation succeeded on them.
#[track_caller]
fn left_alone(report: &Value, factor: u64) -> BTreeMap<&str, &str> {
    assert_eq!(report["data"]["factor"], factor, "{}", report["sentence"]);
    let mut left = BTreeMap::new();
    for table in items(&report["data"]["tables"]) {
        match table["left_alone"]["reason"].as_str() {
            Some(reason) => drop(left.insert(text(&table["name"]), reason)),
            None => assert_eq!(table["rows_after"], table["rows_before"].as_u64().unwrap() * factor),
        }
    }
    for operation in items(&report["operations"]) {
        let largest = items(&operation["costs"]).last().unwrap();
        assert!(largest["size"] == factor && largest["error"].is_null() && largest["samples"] != 0, "{operation}");
    }
    left
}

fn names<'a>(left: &BTreeMap<&'a str, &str>) -> Vec<&'a str> {
    left.keys().copied().collect()
}

#[test]
fn every_kind_of_key_in_postgresql_stays_valid_and_keeps_its_shape() {
    // A dump may not name another server, and a plan's own steps may. This wrapper has no handler to reach one with.
    let seeds = seeds(&[
        "create foreign data wrapper nowhere",
        "create server nowhere foreign data wrapper nowhere",
        "create foreign table far (id int) server nowhere",
        "create view near as select 1 as id",
        "create materialized view far_copy as select id from near",
        "create or replace view near as select id from far",
    ]);
    let sandbox = with_fixture("postgres", &format!("{seeds}operations.validate.postgres.sql = 'call validate()'"));
    let report = first_round(&sandbox, "1,2,30");
    let left = left_alone(&report, 30);
    let expected = "amounts eras far far_copy grades moods schema_migrations settings statuses tiny unused";
    assert_eq!(names(&left).join(" "), expected, "{left:#?}");
    assert_has(left["amounts"], "unique index");
    assert_has(left["far_copy"], "outside the private directory");
    assert_has(left["eras"], "day has no room");
    assert_has(left["statuses"], "lists fixed values");
    assert_has(left["grades"], "violates check constraint");
    assert_has(&report["notes"].to_string(), "The rows that refer to grades were multiplied");
    assert_has(left["tiny"], "id has no room for 58 more values");
    assert_has(&report["data"].to_string(), r#"["customer_id → customers","item_id → orders"]"#);
    assert_eq!(report["data"]["method"], "once");
}

#[test]
fn every_kind_of_key_in_mysql_stays_valid_and_keeps_its_shape() {
    let operations = r#"
operations.write.mysql.sql = "insert into wp_posts (post_author, post_parent, title) values (1, 0, 'new')"
operations.flaws = { mysql.sql = "select * from flaws", expect.rows = 0 }
"#;
    let report = first_round(&with_fixture("mysql", operations), "1,2,30");
    let left = left_alone(&report, 30);
    assert_eq!(names(&left), ["alembic_version", "grades", "tickets_seq", "tiny"], "{left:#?}");
}

fn seeds(statements: &[&str]) -> String {
    let steps: Vec<_> = statements.iter().map(|sql| format!("{{ postgres.sql = \"{sql}\" }}")).collect();
    format!("seed = [{}]\n", steps.join(", "))
}

/// A server that the plan starts itself, with its files in `data`.
fn hand_written(data: &str) -> String {
    let found = Command::new("pg_config").arg("--bindir").output().unwrap();
    let programs = String::from_utf8(found.stdout).unwrap().trim().to_owned();
    format!(
        "command = ['{programs}/postgres', '-D', '{data}', '-h', '127.0.0.1', '-p', '{{{{port}}}}', '-k', '', '-F']\n\
         cwd = '{{{{dir}}}}'\nuser = 'nobody'\nstop.signal = 'INT'\nconnection = {{ username = 'ann', database = 'postgres' }}\n\
         setup = [{{ run = ['{programs}/initdb', '{data}', '-U', 'ann', '-A', 'trust', '--no-sync'], once = true }}]\n"
    )
}

#[test]
fn a_table_whose_growth_breaks_a_check_is_found_in_a_hand_written_database() {
    let seeds = seeds(&["create table items as select 1 as id", "create table banners as select 'hello' as body"]);
    let operation = "operations.banner = { postgres.sql = 'select * from banners', expect.rows = 1 }";
    let report = first_round(&with_plan(&format!("{}{seeds}{operation}", hand_written("{{dir}}/data"))), "1,2,3");
    let left = left_alone(&report, 3);
    assert_eq!(names(&left), ["banners"]);
    assert_has(left["banners"], "once it has grown, `banner` fails");
    assert_eq!(report["operations"][0]["ungrown_tables"], json!(["banners"]));
    assert_eq!(report["data"]["method"], "once");
}

#[test]
fn a_database_whose_files_are_elsewhere_is_not_written_to() {
    let sandbox = Sandbox::new();
    sandbox.open_folder("own");
    let server = hand_written(&sandbox.path("own/data").display().to_string());
    let seeds = seeds(&["create table items as select 1 as id"]);
    sandbox
        .write("capacity.toml", format!("[targets.shop]\n{server}{seeds}operations.all.postgres.sql = 'table items'"));
    assert_has(&to_its_end(&sandbox, "1,2,3").exits(4).to_string(), "keeps its files outside");
}

#[test]
fn a_running_database_is_refused_at_once() {
    let sandbox = with_plan("address = '127.0.0.1:1'\noperations.one.postgres.sql = 'select 1'");
    sandbox.kneepoint("scale --grow 1,2,3 --dry-run").refuses("adds rows only to a private database");
}

#[test]
fn with_nothing_to_grow_no_operation_is_called_flat() {
    let seeds = seeds(&["create table schema_migrations as select 1 as version"]);
    let sandbox = with_plan(&format!("use = 'postgres'\n{seeds}operations.one.postgres.sql = 'select 1'"));
    assert_has(
        &to_its_end(&sandbox, "1,2,3").exits(4).to_string(),
        "schema_migrations was left alone because it lists",
    );
}

#[test]
fn a_size_that_the_disk_cannot_hold_is_not_begun() {
    let seeds = seeds(&["create table pages as select repeat('x', 1000) as body from generate_series(1, 20000)"]);
    let sandbox = with_plan(&format!("use = 'postgres'\n{seeds}operations.one.postgres.sql = 'select 1'"));
    assert_has(text(&first_round(&sandbox, "1,2,1000000")["not_measured"]), "1,000,000 times the data needs about");
}

/// It fills its table as it starts, and answers with the number of rows that it counted then.
const COUNTS_AT_START: &str = r#"
import http.server, subprocess, sys
port, url, sql = sys.argv[1:]
rows = subprocess.check_output(["psql", url, "-Atq", "-c", sql, "-c", "select count(*) from items"])
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/rows":
            open("events", "ab").write(rows)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
"#;

/// Gives the method, and the last count that the server answered with.
fn seen_by_the_server(at_start: &str, keys: &str) -> (Value, u32) {
    let command = format!("['/usr/bin/python3', 'server.py', '{{{{port}}}}', '{{{{url.db}}}}', '{at_start}']");
    let keys =
        format!("command = {command}\nservices.db.use = 'postgres'\noperations.rows.http.path = '/rows'\n{keys}");
    let sandbox = with_plan(&keys);
    sandbox.write("server.py", COUNTS_AT_START);
    let report = first_round(&sandbox, "1,2,5");
    assert_eq!(left_alone(&report, 5).len(), 0);
    (report["data"]["method"].clone(), sandbox.events().last().unwrap().parse().unwrap())
}

#[test]
fn a_server_that_is_seeded_in_every_trial_starts_again_on_the_grown_rows() {
    let seen = seen_by_the_server("create table if not exists items as select 1 as id", "seed = [{ http.path = '/' }]");
    assert_eq!(seen, (json!("every_trial"), 5));
}

#[test]
fn a_server_that_empties_its_tables_as_it_starts_gets_its_rows_while_it_runs() {
    let seen = seen_by_the_server("drop table if exists items; create table items as select 1 as id", "");
    assert_eq!(seen, (json!("every_trial_without_restart"), 1));
}
