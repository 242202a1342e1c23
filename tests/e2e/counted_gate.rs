//! `ab` and `bisect` where counts decide, on a small application with real databases. No test looks at a time.

use crate::support::json::{each, items, text};
use crate::support::{Sandbox, assert_has, source};
use serde_json::{Value, json};

const ONE_FOR_EACH_ROW: (&str, &str) = ("def page(db):\n    sound(db)", "def page(db):\n    each_row(db)");
/// The operation `page` is sound.
const PAGE: &str = "def page(db):\n    sound(db)\n\n\ndef poll():";

fn application(keys: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    let code = std::fs::read_to_string(source("tests/fixtures/orders.py")).unwrap().replace("def poll():", PAGE);
    let plan = format!(
        "[targets.shop]\ncommand = ['/usr/bin/python3', 'orders.py', '{{{{port}}}}']\n{keys}\n\
         operations.page.http = {{ path = '/page' }}\n"
    );
    sandbox.git(".", &["init", "--initial-branch=main"]);
    sandbox.commit(".", "Begin", &[("orders.py", &code), ("capacity.toml", &plan), ("schema.sql", "select 1;")]);
    (sandbox, code)
}

fn database(keys: &str) -> String {
    format!(
        "services.db = {{ {keys} }}\nenv.DATABASE_URL = '{{{{url.db}}}}'\n\
         setup = [{{ run = ['/usr/bin/python3', 'orders.py', 'migrate'], once = true }}]"
    )
}

fn regressions(document: &Value) -> Vec<&str> {
    let changes = items(&document["call_changes"]).iter().filter(|change| change["regression"] == true);
    changes.map(|change| text(&change["kind"])).collect()
}

#[test]
fn a_migration_that_drops_an_index_is_a_regression() {
    let (sandbox, code) = application(&database("use = 'mysql'"));
    sandbox.write("orders.py", code.replace("create index by_shop on orders (shop_id)", "select 1"));
    let comparison = sandbox.measure("ab --base-ref main --budget 2s").exits(1).json();
    assert_eq!(each(&comparison["call_changes"], "kind"), json!(["missing_index"]), "{}", comparison["sentence"]);
    assert_has(text(&comparison["sentence"]), "can use an index in main and now has none on shop_id");
}

#[test]
fn a_file_of_sql_that_the_candidate_adds_is_not_loaded_into_the_base() {
    let keys = "services.db = { use = 'postgres', load = ['schema.sql', 'next.sql'] }\nenv.DATABASE_URL = '{{url.db}}'";
    let (sandbox, code) = application(keys);
    let page = "def page(db):\n    query(db, 'select id from days order by day desc limit 5')\n    \
                query(db, 'select id from days where day = 3')";
    let schema = "create table days (id int primary key, day int); create index by_day on days (day);";
    sandbox.commit(".", "List days", &[("orders.py", &code.replace(ONE_FOR_EACH_ROW.0, page)), ("schema.sql", schema)]);
    sandbox.write("next.sql", "drop index by_day;");
    let comparison = sandbox.measure("ab --base-ref main --budget 2s").exits(1).json();
    assert_has(text(&comparison["sentence"]), "now has none to sort by day");
    assert_has(text(&comparison["sentence"]), "now has none for its filter");
}

#[test]
fn an_index_that_no_longer_begins_with_the_column_of_a_filter_is_lost_and_a_longer_one_is_not() {
    let keys = "services.db = { use = 'postgres', load = ['schema.sql'] }\nenv.DATABASE_URL = '{{url.db}}'";
    let (sandbox, code) = application(keys);
    let page = "def page(db):\n    query(db, 'select id from days where day = 3')\n    \
                query(db, 'select id from days where shop = 3')";
    let schema = |indexes: &str| format!("create table days (id int primary key, day int, shop int); {indexes}");
    let apart = schema("create index on days (day); create index on days (shop);");
    sandbox.commit(".", "List days", &[("orders.py", &code.replace(ONE_FOR_EACH_ROW.0, page)), ("schema.sql", &apart)]);
    sandbox.write("schema.sql", schema("create index on days (shop, day);"));
    let comparison = sandbox.measure("ab --base-ref main --budget 2s").exits(1).json();
    assert_eq!(each(&comparison["call_changes"], "statement"), json!(["select id from days where day = ?"]));
    assert_eq!(regressions(&comparison), ["missing_index"]);
}

#[test]
fn a_join_in_mysql_misses_the_index_of_its_own_filter_and_no_other() {
    let keys = "services.db = { use = 'mysql', load = ['schema.sql'] }\nenv.DATABASE_URL = '{{url.db}}'";
    let (sandbox, code) = application(keys);
    let join = "select d.id from days d join shops as s on s.id = d.shop where";
    let filters = ["d.code = 3", "s.code = 3", "d.code = 3 and s.id = 1"];
    let page = filters.map(|filter| format!("\n    query(db, '{join} {filter}')")).concat();
    let code = code.replace(ONE_FOR_EACH_ROW.0, &format!("def page(db):{page}"));
    let schema = "create table shops (id int primary key, code int); insert into shops values (1, 3), (2, 4); \
                  create table days (id int primary key, code int, shop int, index (shop), index (code)); \
                  insert into days values (1, 3, 1), (2, 4, 2);";
    sandbox.commit(".", "List days", &[("orders.py", &code), ("schema.sql", schema)]);
    sandbox.write("schema.sql", schema.replace("index (code)", "index (id, code)"));
    let comparison = sandbox.measure("ab --base-ref main --budget 2s").exits(1).json();
    assert_eq!(each(&comparison["call_changes"], "statement"), json!([format!("{join} d.code = ?")]));
    assert_has(text(&comparison["sentence"]), "now has none on code. It reads through the table days");
}

#[test]
fn variables_choose_the_sides_and_the_printed_lines_accept_the_change() {
    let (sandbox, code) = application(&database("use = 'postgres'"));
    sandbox.write("looping.py", code.replace(ONE_FOR_EACH_ROW.0, ONE_FOR_EACH_ROW.1));
    let plan = sandbox.read("capacity.toml").replace("'orders.py', '{{port}}'", "'{{var.app}}', '{{port}}'");
    sandbox.write("capacity.toml", &plan);
    let command =
        "ab --base app=orders.py --candidate app=looping.py --repeat 1 --levels 1 --duration-secs 0.1 --warmup-secs 0";
    sandbox.finish(&mut sandbox.measuring(&format!("{command} --dry-run"))).exits(0).prints("the calls of page to db");
    let comparison =
        sandbox.measure(&format!("{command} --report ab.md --report ab.html")).exits(1).says("Preparing app=").json();
    assert_eq!(regressions(&comparison), ["repeated_call"]);
    assert_eq!(comparison["call_changes"][0]["candidate_per_operation"], 20.0);

    let mut page = sandbox.page("ab.html");
    page.sees_in("#calls td[data-own-line]", "select email from customers");
    page.until("document.querySelector('#calls th:nth-child(5)').getBoundingClientRect().right <= innerWidth");

    let markdown = sandbox.read("ab.md");
    let lines = markdown.split("```").nth(1).unwrap().trim_start_matches("text");
    sandbox.write("capacity.toml", plan.clone() + lines);
    // One pair leaves timing without a verdict.
    let accepted = sandbox.measure(command).exits(5).json();
    assert_eq!((regressions(&accepted), &accepted["call_changes"][0]["accepted"]), (vec![], &json!(true)));
    sandbox.write("capacity.toml", plan + &lines.replace("\"page\"", "\"paeg\""));
    assert_has(&sandbox.measure(command).exits(2).stderr, "did you mean `page`?");
}

#[test]
fn a_bisection_follows_a_count_past_a_commit_that_does_not_start() {
    let (sandbox, code) = application("services.cache = { use = 'redis' }\nenv.REDIS_URL = '{{url.cache}}'");
    let with_page = |body: &str| code.replace(ONE_FOR_EACH_ROW.0, &format!("def page(db):\n    {body}"));
    let (batch, in_turn) =
        ("cache.mget([f'item:{n}' for n in range(9)])", "[cache.get(f'item:{n}') for n in range(9)]");
    let good = sandbox.commit(".", "Read the items", &[("orders.py", &with_page(batch))]);
    let culprit = sandbox.commit(".", "Read them in turn", &[("orders.py", &with_page(in_turn))]);
    sandbox.commit(".", "Add a note", &[("note", "")]);
    sandbox.commit(".", "Break it", &[("orders.py", "exit(1)")]);
    for subject in ["Mend it", "Release", "Release again"] {
        sandbox.commit(".", subject, &[("orders.py", &with_page(in_turn))]);
    }
    let bisection = sandbox.measure(&format!("bisect --good {good}")).exits(1).json();
    assert_eq!(bisection["culprit"]["commit"], culprit, "{}", bisection["sentence"]);
    assert_eq!((regressions(&bisection), text(&bisection["steps"][1]["reading"])), (vec!["repeated_call"], "skipped"));
}
