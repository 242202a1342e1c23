//! `scale` on real servers. Verdicts that rest on timing are tested on a simulated machine.

use crate::support::json::{each, items, text};
use crate::support::{Outcome, Sandbox, assert_has, source};
use serde_json::{Value, json};

const DATABASE: &str = "services.db = { use = 'postgres' }\nenv.DATABASE_URL = '{{url.db}}'\n\
                        setup = [{ run = ['/usr/bin/python3', 'sized.py', 'migrate'], once = true }]";

fn with_application(keys: &str, routes: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sized.py", std::fs::read(source("tests/fixtures/sized.py")).unwrap());
    let operation = |route| format!("operations.{route}.http = {{ path = '/{route}' }}\n");
    let operations: String = routes.split(' ').map(operation).collect();
    let command = "command = ['/usr/bin/python3', 'sized.py', '{{port}}', '{{var.rows}}']";
    sandbox.write("capacity.toml", format!("vars.rows = 100\n[targets.shop]\n{command}\n{keys}\n{operations}"));
    sandbox
}

#[track_caller]
fn scale(sandbox: &Sandbox, words: &str) -> Outcome {
    let mut command =
        sandbox.command(&format!("scale {words} --duration-secs 0.1 --warmup-secs 0 --allow-debug --json"));
    sandbox.finish(command.arg("--temp-dir").arg(sandbox.runs()))
}

fn operation<'a>(scaling: &'a Value, name: &str) -> &'a Value {
    items(&scaling["operations"]).iter().find(|own| own["name"] == name).unwrap()
}

#[test]
fn an_operation_that_hangs_breaks_its_objective_and_the_others_are_still_measured() {
    let sandbox = with_application("connection.timeout = '2s'", "hangs constant");
    let reports = "--report a.json --report a.html --report a.md --report a.xml --report a.csv";
    let scaling = scale(&sandbox, &format!("--over rows=100,1000,2000 --read-p95-ms 1500 --budget 10s {reports}"))
        .exits(1)
        .json();
    assert_eq!([&scaling["kind"], &scaling["verdict"]], ["scaling", "breaks"]);
    let hangs = operation(&scaling, "hangs");
    assert_eq!(hangs["bracket"], json!({ "lower": 1000, "upper": 2000, "limited_by": null }));
    assert_has(text(&hangs["sentence"]), "between rows=1,000 and rows=2,000, where it fails: timeout");
    assert_eq!(operation(&scaling, "constant")["bracket"]["lower"], 2000);
    assert_has(&sandbox.read("a.html"), "objective: p95 ≤ 1.5 s");
    assert_has(&sandbox.read("a.xml"), "<failure");
    assert_eq!(sandbox.read("a.csv").lines().count(), 7);

    sandbox.write("schema", sandbox.kneepoint("schema scaling").exits(0).stdout);
    let mut validator = sandbox.program("/usr/bin/python3");
    sandbox.finish(validator.arg(source("tests/e2e/validate.py")).args(["schema", "a.json"])).exits(0);
    sandbox.kneepoint("report a.json --report b.html").exits(0);
    assert!(sandbox.read("a.html") == sandbox.read("b.html"));
}

#[test]
fn grown_tables_are_listed_and_every_size_is_measured() {
    let sandbox = with_application(DATABASE, "product");
    let scaling = scale(&sandbox, "--grow 4 --read-p95-ms 5000 --budget 10s").exits(0).json();
    assert_eq!(each(&operation(&scaling, "product")["costs"], "size"), json!([1, 2, 4]));
    let rows =
        |name: &str| &items(&scaling["data"]["tables"]).iter().find(|own| own["name"] == name).unwrap()["rows_after"];
    assert_eq!([rows("orders"), rows("products"), rows("schema_migrations")], [2000, 200, 1]);
}

#[test]
fn a_delay_is_paid_for_each_round_trip_in_a_row() {
    let sandbox = with_application(DATABASE, "chain");
    let scaling = scale(&sandbox, "--over delay.db=10ms --read-p95-ms 199 --budget 25s").exits(1).json();
    let chain = operation(&scaling, "chain");
    // No machine can be quicker than the delay, however it is loaded.
    assert!(chain["costs"][1]["ms"].as_f64().unwrap() >= 200.0, "{chain}");
    assert_eq!(chain["delay"]["round_trips"], 20.0);
}

#[test]
fn what_cannot_be_varied_is_refused_and_a_dry_run_shows_the_sizes() {
    let sandbox = with_application("services.cache = { use = 'redis' }", "constant");
    for (words, cause) in [
        ("", "--over rows=10,100,1000 sets the plan's {{var.rows}}, and --over delay.cache="),
        ("--grow 10", "no PostgreSQL or MySQL"),
        ("--grow 10 --over rows=1,2,3", "either --grow or one --over"),
        ("--over rows=1,2,3 --over delay.cache=1ms", "either --grow or one --over"),
        ("--over rows", "expected a name and its values"),
        ("--over row=1,2,3", "did you mean `rows`?"),
        ("--over rows=1,2,3 --var rows=4", "--var sets it too"),
        ("--over delay.cach=1ms", "did you mean `cache`?"),
        ("--over delay.shop=1ms", "no service `shop`"),
        ("--over rows=1,2,3 --budget 2s", "less than three trials at each size"),
    ] {
        sandbox.kneepoint(&format!("scale --dry-run {words}")).refuses(cause);
    }
    sandbox
        .kneepoint("scale --dry-run --over rows=5,50,500")
        .exits(0)
        .prints("rows=5; rows=50; rows=500")
        .prints("180 units");
    sandbox.write("policy.toml", "max_duration = '1m'\nmax_clients = 8");
    let delay = "scale --dry-run --over delay.cache=1ms --policy policy.toml";
    sandbox.kneepoint(delay).refuses("the --budget is 3 min");
    sandbox.kneepoint(&format!("{delay} --budget 1m")).exits(0).prints("8 clients");
}
