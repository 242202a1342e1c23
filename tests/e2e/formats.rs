//! Files that the first release wrote, from real runs, must open whole in every later one.

use crate::support::json::{assert_flawless, each, items, point};
use crate::support::{KNEEPOINT, RunningFixture, Sandbox, example, source};
use serde_json::{Value, json};

fn with_fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.finish(sandbox.program("cp").arg("-R").arg(source("tests/fixtures/formats/.")).arg(".")).exits(0);
    sandbox
}

/// A later version may add fields, and may neither drop nor change one.
pub fn assert_kept(saved: &Value, opened: &Value, at: &str) {
    match saved {
        Value::Object(fields) => {
            for (name, field) in fields {
                let at = format!("{at}.{name}");
                assert_kept(field, opened.get(name).expect(&at), &at);
            }
        }
        Value::Array(list) => {
            assert_eq!(list.len(), items(opened).len(), "{at}");
            list.iter().zip(items(opened)).for_each(|(saved, opened)| assert_kept(saved, opened, at));
        }
        _ => assert_eq!(opened, saved, "{at}"),
    }
}

#[test]
fn version_1_documents_keep_every_field_and_render() {
    let sandbox = with_fixtures();
    let runs = sandbox.list("history-v1").into_iter().map(|name| format!("history-v1/{name}"));
    let others = [
        "report-v1.json",
        "comparison-v1.json",
        "pairs-v1.json",
        "trends-v1.json",
        "bisection-v1.json",
        "check-v1.json",
        "spike-v1.json",
        "soak-v1.json",
        "tuning-v1.json",
        "profiles-v1.json",
        "streams-v1.json",
    ]
    .map(String::from);
    for name in runs.chain(others) {
        let renderings = ["html", "md", "xml", "csv"].map(|format| format!("--report {name}.{format}")).join(" ");
        let opened = sandbox.kneepoint(&format!("report {name} --json {renderings}")).exits(0).json();
        assert_kept(&sandbox.read_json(&name), &opened, &name);
    }
}

#[test]
fn version_1_histograms_give_the_same_figures_and_intervals_again() {
    let sandbox = with_fixtures();
    let analysed = sandbox.kneepoint("merge report-v1.json --json").exits(0).json();
    let saved = sandbox.read_json("report-v1.json");
    assert_kept(&point(&saved, 0)["latency_ms"], &point(&analysed, 0)["latency_ms"], "latency_ms");
}

#[test]
fn a_version_1_history_gives_its_trend_and_a_base() {
    let sandbox = with_fixtures();
    let history = sandbox.kneepoint("history history-v1 --json").exits(0).json();
    // The two runs have other variables, and the release was wrong to draw one trend through them.
    assert_eq!(
        each(&history["trends"], "vars"),
        json!([{ "slots": "10", "lost": "0" }, { "slots": "3", "lost": "50" }])
    );

    let latest = sandbox.list("history-v1").pop().unwrap();
    let comparison =
        sandbox.kneepoint(&format!("compare --json --history history-v1 history-v1/{latest}")).exits(1).json();
    assert_eq!(comparison["base"]["git"]["branch"], "main");
    assert_eq!(each(&comparison["findings"], "invariant"), json!(["counter"]));
}

#[test]
fn a_version_1_plan_runs_with_the_same_settings() {
    let (sandbox, bystander) = (with_fixtures(), RunningFixture::start());
    // Should a dry run ever call a fixed port, it meets a server of this test.
    let port = bystander.port.to_string();
    sandbox
        .write("plan-v1/plan.toml", sandbox.read("plan-v1/plan.toml").replace("5432", &port).replace("50051", &port));
    for target in ["grpc", "postgres", "svn", "reference"] {
        sandbox
            .kneepoint(&format!("run plan-v1/plan.toml --dry-run --target {target}"))
            .exits(0)
            .prints("4 trials, 1.44 s");
    }
    let mut run = sandbox.command("run plan-v1/plan.toml --json --allow-debug --repeat 1 --var");
    let report = sandbox.finish(run.arg(format!("fixture={}", example("fixture").display()))).exits(0).json();
    assert_flawless(&report);
    let settings = json!({
        "parameter": "weight.append", "values": [1, 2], "duration_ms": 300.0, "warmup_ms": 50.0, "pause_ms": 10.0,
        "rate": 200.0, "max_in_flight": 4, "arrivals": "poisson", "min_samples": 5,
        "seed": u64::MAX.to_string(), "knee": { "p99_ms": 250.0, "factor": 3.0, "floor_ms": 2.0 },
        "stop": { "error_rate": 0.01 }, "socket": { "quick_ack": true },
        "operations": { "append": { "objective": { "p50_ms": 9000.0, "p95_ms": 9500.0, "p99_ms": 9900.0 } } },
    });
    assert_kept(&settings, &report["config"], "config");
}

/// What release 0.1.0 wrote and offered, as `scripts/save_formats.py` saved it.
pub fn with_release() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.finish(sandbox.program("cp").arg("-R").arg(source("tests/fixtures/formats/0.1.0/.")).arg(".")).exits(0);
    sandbox
}

#[test]
fn what_the_release_wrote_opens_whole_with_its_verdicts() {
    let sandbox = with_release();
    for name in ["ladder", "findings", "died", "interrupted", "shard", "sweep", "pairs", "comparison", "trends"] {
        let renderings = ["html", "md", "xml"].map(|format| format!("--report {name}.{format}")).join(" ");
        let opened = sandbox.kneepoint(&format!("report {name}.json --json {renderings}")).exits(0).json();
        assert_kept(&sandbox.read_json(&format!("{name}.json")), &opened, name);
    }
    assert_kept(&sandbox.read_json("trends.json"), &sandbox.kneepoint("history history --json").exits(0).json(), "");
}

#[test]
fn the_releases_trials_get_the_same_verdicts_again() {
    let sandbox = with_release();
    let (saved, again) =
        (sandbox.read_json("shard.json"), sandbox.kneepoint("merge shard.json --json").exits(0).json());
    for field in ["capacity", "saturation", "knee_status", "knee"] {
        assert_eq!(again["series"][0][field], saved["series"][0][field]);
    }
    for field in ["assessment", "reasons", "throughput", "latency_ms"] {
        assert_eq!(each(&again["series"][0]["points"], field), each(&saved["series"][0]["points"], field));
    }
}

#[test]
fn a_report_of_the_release_gains_the_later_fields() {
    let sandbox = with_release();
    let series = &sandbox.kneepoint("report sweep.json --json").exits(0).json()["series"][0];
    let closed = json!({ "lower": 600, "upper": 1200, "limited_by": null });
    assert_eq!([&series["bracket"], &series["knee_bracket"]], [&closed; 2]);
    assert_eq!([&series["peak"], &series["bottleneck_at"], &series["verified_trials"]], [1200, 1200, 3]);
    // The release called this no change.
    sandbox.kneepoint("compare ladder.json died.json").exits(1).prints("server died");
}

#[test]
fn the_releases_ledger_keeps_its_count() {
    let sandbox = with_release();
    let run = "run --policy policy.toml --levels 1 --mixes head --target store --files 256";
    let used = crate::support::json::number(&sandbox.measure(run).exits(0).json()["units"]["used"]);
    let months = sandbox.read_json("ledger.json")["used"].clone();
    let charged: f64 = months.as_object().unwrap().values().filter_map(Value::as_f64).sum();
    assert!((charged - 2.1 - used).abs() < 1e-6 && used > 0.0, "{months}");
}

#[test]
fn the_releases_store_keeps_its_revisions() {
    let sandbox = with_release();
    let plan = format!(
        r#"[targets.saved]
        setup = [{{ run = ["sh", "-c", "cp $0/* $1 && gunzip $1/*.gz", "{{{{plan_dir}}}}/store", "{{{{dir}}}}"] }}]
        command = ["{KNEEPOINT}", "serve", "--listen", "127.0.0.1:{{{{port}}}}", "--data-dir", "{{{{dir}}}}"]
        operations.head = {{ store = {{ head = true }}, expect = {{ equals = 300 }} }}"#
    );
    sandbox.write("saved.toml", plan);
    sandbox.kneepoint("check saved.toml").exits(0);
}
