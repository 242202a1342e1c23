//! A program other than `kneepoint` that measures its own protocol: examples/line-protocol.

use crate::support::json::{assert_flawless, each};
use crate::support::{Outcome, Sandbox, example, source};
use serde_json::json;
use std::fs::read_to_string;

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

/// `cargo install --git` looks at every package in the repository, and refuses to choose among binaries.
#[test]
fn no_example_package_has_a_binary() {
    let kinds = |folder: std::io::Result<std::fs::DirEntry>| {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1", "--manifest-path"]);
        let output = cargo.arg(folder.unwrap().path().join("Cargo.toml")).output().unwrap();
        let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        each(&metadata["packages"][0]["targets"], "kind")
    };
    let mut kinds: Vec<_> = std::fs::read_dir(source("examples")).unwrap().map(kinds).collect();
    kinds.dedup();
    assert_eq!(kinds, [json!([["example"]])]);
}
