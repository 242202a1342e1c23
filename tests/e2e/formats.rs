//! Files that releases wrote, from real runs, must open whole in every later one.

use crate::support::json::{assert_flawless, each, items, point, text};
use crate::support::{KNEEPOINT, RunningFixture, Sandbox, example, source};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn with_fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.finish(sandbox.program("cp").arg("-R").arg(source("tests/fixtures/formats/.")).arg(".")).exits(0);
    sandbox
}

/// A later version may add fields, and may neither drop nor change one.
fn assert_kept(saved: &Value, opened: &Value, at: &str) {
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

/// The one migration that changes a value: a finding of a check was a text that began with its invariant.
fn migrated(mut saved: Value) -> Value {
    if saved["kind"] == "check" && saved["schema"] == 1 {
        saved["schema"] = json!(2);
        for finding in saved["findings"].as_array_mut().unwrap() {
            let (invariant, message) = text(finding).split_once(": ").unwrap();
            *finding = json!({ "invariant": invariant, "message": message });
        }
    }
    saved
}

#[test]
fn stored_reports_of_every_kind_keep_every_value_and_render_in_every_format() {
    let sandbox = with_fixtures();
    let files = sandbox.finish(sandbox.program("find").args([".", "-name", "*.json", "!", "-name", "ledger*"])).stdout;
    let mut versions = BTreeSet::new();
    for (number, name) in files.lines().enumerate() {
        let saved = sandbox.read_json(name);
        versions.insert(format!("{} {}", text(&saved["kind"]), saved["schema"]));
        let formats = ["json", "html", "md", "xml", "csv"].map(|format| format!("out/{number}.{format}"));
        sandbox.kneepoint(&format!("report {name} --report {}", formats.join(" --report "))).exits(0);
        let opened = sandbox.read_json(&formats[0]);
        assert_kept(&migrated(saved), &opened, name);
        assert!(formats.iter().all(|file| sandbox.read(file).lines().count() > 1), "{name}");
        assert_eq!(sandbox.kneepoint(&format!("report {} --json", formats[0])).exits(0).json(), opened, "{name}");
    }
    let expected = [
        "bisection 1",
        "capacity 1",
        "check 1",
        "check 2",
        "comparison 1",
        "diagnosis 1",
        "history 1",
        "outage 1",
        "scaling 1",
        "soak 1",
        "spike 1",
        "tuning 1",
    ];
    assert_eq!(Vec::from_iter(versions), expected);
}

#[test]
fn a_stored_report_gains_the_result_that_its_exit_code_stood_for() {
    let sandbox = with_fixtures();
    for (name, result) in [
        ("0.1.0/ladder", "passed"),
        ("0.1.0/findings", "finding"),
        ("0.1.0/interrupted", "could_not_measure"),
        ("0.1.0/comparison", "inconclusive"),
        ("comparison-v1", "fell_short"),
        ("pairs-v1", "fell_short"),
        ("bisection-v1", "fell_short"),
        ("check-v1", "could_not_measure"),
        ("check-findings-v1", "finding"),
        ("spike-v1", "passed"),
        ("soak-v1", "passed"),
        ("tuning-v1", "passed"),
    ] {
        let opened = sandbox.kneepoint(&format!("report {name}.json --json")).exits(0).json();
        assert_eq!(opened["result"], result, "{name}");
        assert_ne!(opened["sentence"], "", "{name}");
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

/// What release 0.1.0 wrote, as `scripts/save_formats.py` saved it.
fn with_release() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.finish(sandbox.program("cp").arg("-R").arg(source("tests/fixtures/formats/0.1.0/.")).arg(".")).exits(0);
    sandbox
}

#[test]
fn the_releases_history_gives_the_same_trend_again() {
    let sandbox = with_release();
    let history = sandbox.kneepoint("history history --json").exits(0).json();
    assert_kept(&sandbox.read_json("trends.json"), &history, "");
    assert_eq!([&history["config"], &history["host"]], [&Value::Null; 2]);
}

#[test]
fn commands_on_saved_runs_exit_as_the_manual_says() {
    let sandbox = with_release();
    for (words, exit) in [
        ("report findings.json", 0),
        ("report ladder.json --require 4", 0),
        ("report ladder.json --require append=16", 1),
        ("report findings.json --require 1", 3),
        ("report interrupted.json --require 1", 4),
        ("merge shard.json --require 16", 1),
        ("compare --history history ladder.json", 0),
        ("compare ladder.json findings.json", 1),
        ("compare ladder.json sweep.json", 2),
        ("compare ladder.json interrupted.json", 5),
    ] {
        sandbox.kneepoint(words).exits(exit);
    }
}

#[test]
fn a_saved_run_is_exported_for_each_tracker() {
    let sandbox = with_release();
    let export = |tracker: &str| sandbox.kneepoint(&format!("report sweep.json --export {tracker}")).exits(0).json();
    assert_eq!(export("bencher")["append"], json!({ "capacity": { "value": 600.0 }, "knee": { "value": 1200.0 } }));
    assert_eq!(export("github-bigger")[0], json!({ "name": "append: capacity", "unit": "asked/s", "value": 600.0 }));
    assert_eq!(export("github-smaller")[0]["name"], "append at 400/s: p50");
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
