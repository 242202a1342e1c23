//! A program other than `kneepoint` that measures its own protocol: examples/line-protocol.

use crate::support::json::{assert_flawless, each};
use crate::support::{Outcome, Sandbox, example, source};
use kneepoint::report::{Format, Report, Status, Verdict};
use kneepoint::{Find, Plan, Policy, Runner, Warmup};
use serde_json::json;
use std::fs::read_to_string;
use std::time::Duration;

fn run_example(sandbox: &Sandbox, edit: impl FnOnce(String) -> String) -> Outcome {
    let plan = read_to_string(source("examples/line-protocol/capacity.toml")).unwrap();
    sandbox.write("capacity.toml", edit(plan.replace(r#""1s""#, r#""100ms""#)));
    sandbox.finish(sandbox.program(example("line-protocol")).args(["capacity.toml", "run.json"]))
}

#[test]
fn a_private_protocol_gets_the_whole_harness() {
    assert!(read_to_string(source("examples/line-protocol/src/main.rs")).unwrap().lines().count() < 150);
    let sandbox = Sandbox::new();
    run_example(&sandbox, |plan| plan).exits(0).says("trial 1 of").prints("mixed");
    assert_flawless(&sandbox.read_json("run.json"));
    sandbox.kneepoint("report run.json").exits(0).prints("mixed");
    sandbox.kneepoint("run --dry-run --var program=true").refuses("custom");
}

#[test]
fn its_counter_notices_writes_that_add_nothing() {
    let sandbox = Sandbox::new();
    run_example(&sandbox, |plan| plan.replace("ADD 1", "ADD 0").replace("[1, 4, 16]", "[4]")).exits(1);
    assert_eq!(each(&sandbox.read_json("run.json")["findings"], "invariant"), json!(["counter"]));
}

#[test]
fn a_program_changes_a_plan_and_gets_its_schedule_or_the_policys_refusal() {
    let sandbox = Sandbox::with_plan("", crate::support::WORK);
    let mut plan = Plan::parse(&sandbox.read("capacity.toml"), sandbox.path("")).unwrap();
    plan.overrides.rates = Some(vec![10.0, 20.0]);
    plan.overrides.duration = Some(Duration::from_secs(3));
    plan.overrides.warmup = Some(Warmup { auto: false, length: Some(Duration::from_secs(1)) });
    let schedule = Runner::new().schedule(&plan).unwrap();
    assert_eq!((schedule.trials.len(), schedule.scheduled_seconds), (4, 16.0));

    sandbox.write("policy.toml", "max_rate = 15");
    let limited = Runner::new().policy(Policy::load(sandbox.path("policy.toml")).unwrap());
    assert!(limited.schedule(&plan).unwrap_err().to_string().contains("max_rate"));

    let mut search = Plan::load(sandbox.path("capacity.toml")).unwrap();
    search.overrides.find = Some(Find::default());
    assert_eq!(Runner::new().schedule(&search).unwrap().scheduled_seconds, 120.0);
}

#[test]
fn a_program_reads_compares_and_merges_saved_reports() {
    let load = |name: &str| Report::load(source(&format!("tests/fixtures/formats/{name}.json"))).unwrap();
    let (sound, lossy) = (load("0.1.0/ladder"), load("0.1.0/findings"));
    assert_eq!((sound.kind.as_str(), sound.status, sound.gates_passed), ("capacity", Status::Complete, true));
    assert_eq!([&sound, &load("search-v1")].map(|report| report.config.search().is_some()), [false, true]);

    let comparison = kneepoint::compare(&sound, &lossy).unwrap();
    assert_eq!((comparison.verdict, comparison.findings[0].invariant.as_str()), (Verdict::Regression, "counter"));
    assert!(comparison.render(Format::Markdown).contains("\nRegression: the candidate breaks the counter invariant"));
    assert_eq!(kneepoint::merge(vec![load("0.1.0/shard")]).unwrap().series[0].points.len(), 3);
}

/// `cargo install --git` looks at every package in the repository, and refuses to choose among binaries.
#[test]
fn no_example_package_has_a_binary() {
    let kinds = |manifest: std::path::PathBuf| {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1", "--manifest-path"]);
        let output = cargo.arg(manifest).output().unwrap();
        let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        each(&metadata["packages"][0]["targets"], "kind")
    };
    let folders = std::fs::read_dir(source("examples")).unwrap();
    let manifests = folders.map(|folder| folder.unwrap().path().join("Cargo.toml")).filter(|path| path.exists());
    let mut kinds: Vec<_> = manifests.map(kinds).collect();
    kinds.dedup();
    assert_eq!(kinds, [json!([["example"]])]);
}
