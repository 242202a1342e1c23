//! What earlier releases stored, which had no `result`.

use super::parse;
use crate::report::{Format, Outcome};
use serde_json::{Value, json};

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/fixtures/formats/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The fixture with these values, laid out as Kneepoint writes it.
fn edited(name: &str, edits: &[(&str, Value)]) -> String {
    let mut old: Value = serde_json::from_str(&fixture(name)).unwrap();
    for (place, value) in edits {
        let (parent, key) = place.rsplit_once('/').unwrap();
        old.pointer_mut(parent).expect(place)[key] = value.clone();
    }
    format!("{old:#}")
}

#[test]
fn each_comes_to_the_exit_code_that_it_had() {
    for (expected, names) in [
        (
            Outcome::Passed,
            "report-v1 search-v1 streams-v1 spike-v1 soak-v1 tuning-v1 trends-v1 history-v1/20261225T210106Z-6f640b38ae9c \
             0.1.0/ladder 0.1.0/sweep 0.1.0/slower-sweep 0.1.0/shard 0.1.0/died 0.1.0/trends \
             0.1.0/history/20261227T074056Z-ce2d8fa09fde 0.1.0/history/20261227T074120Z-86161d2a7505",
        ),
        (Outcome::Inconclusive, "profiles-v1 0.1.0/comparison"),
        (Outcome::FellShort, "comparison-v1 pairs-v1 bisection-v1 0.1.0/pairs"),
        (Outcome::CouldNotMeasure, "check-v1 0.1.0/interrupted"),
        (Outcome::Finding, "check-findings-v1 0.1.0/findings history-v1/20261225T210109Z-017a7cd12ed7"),
    ] {
        for name in names.split(' ') {
            let document = parse(&fixture(name)).unwrap();
            assert_eq!(document.header().result, expected, "{name}");
            let saved = document.render(Format::Json);
            assert!(parse(&saved).unwrap().render(Format::Json) == saved, "{name}");
        }
    }
}

#[test]
fn so_does_each_ending_that_no_fixture_has() {
    let unmet = json!([{ "workload": "a", "value": 1, "met": false, "sentence": "" }]);
    let finding = json!([{ "invariant": "counter", "workload": "a", "value": 1, "repeat": 1, "message": "" }]);
    let broken = ("/gates_passed", json!(false));
    let verdict = |word: &str| ("/verdict", json!(word));
    for (name, edits, expected) in [
        ("report-v1", vec![("/requirements", unmet)], Outcome::FellShort),
        ("report-v1", vec![("/cleanup_complete", json!(false))], Outcome::CouldNotMeasure),
        ("pairs-v1", vec![verdict("no_change")], Outcome::Passed),
        ("pairs-v1", vec![("/findings", finding)], Outcome::Finding),
        ("pairs-v1", vec![("/paired/cleanup_complete", json!(false))], Outcome::CouldNotMeasure),
        ("pairs-v1", vec![("/status", json!("interrupted"))], Outcome::CouldNotMeasure),
        ("bisection-v1", vec![("/outcome", json!("gradual"))], Outcome::Inconclusive),
        ("bisection-v1", vec![("/outcome", json!("no_regression"))], Outcome::Passed),
        ("spike-v1", vec![verdict("not_recovered")], Outcome::FellShort),
        ("spike-v1", vec![broken.clone()], Outcome::Finding),
        ("soak-v1", vec![verdict("degrading")], Outcome::FellShort),
        ("tuning-v1", vec![broken.clone()], Outcome::Passed),
        ("tuning-v1", vec![verdict("none_qualified")], Outcome::FellShort),
        ("tuning-v1", vec![verdict("none_qualified"), broken], Outcome::Finding),
        ("check-v1", vec![("/passed", json!(true))], Outcome::Passed),
    ] {
        assert_eq!(parse(&edited(name, &edits)).unwrap().header().result, expected, "{name} with {edits:?}");
    }
}

#[test]
fn damage_is_named_by_its_field_and_by_its_line_in_the_file_as_it_is() {
    for (name, place, field) in [
        ("0.1.0/ladder", "/host/cores", "host.cores"),
        ("0.1.0/ladder", "/series/0/points/0/samples", "series[0].points[0].samples"),
        ("0.1.0/pairs", "/candidate/report/series/0/points/0/samples", "candidate.report.series[0].points[0].samples"),
        ("0.1.0/pairs", "/candidate/report/host/cores", "candidate.report.host.cores"),
        ("0.1.0/pairs", "/base/report/host/cores", "base.report.host.cores"),
        ("0.1.0/pairs", "/paired/pairs", "paired.pairs"),
        ("0.1.0/trends", "/trends/0/runs/1/throughput", "trends[0].runs[1].throughput"),
        ("check-findings-v1", "/ready_ms", "ready_ms"),
        ("bisection-v1", "/commits", "commits"),
    ] {
        let text = edited(name, &[(place, json!("spoilt"))]);
        for text in [text.replace('\n', "\r\n\r\n"), text.replace('\n', ""), text] {
            let line = 1 + text.lines().position(|line| line.contains("spoilt")).unwrap();
            let column = 1 + text.lines().find_map(|line| line.find("\"spoilt")).unwrap();
            let problem = parse(&text).err().unwrap();
            assert!(problem.contains(&format!("at line {line} column {column}, in `{field}`: ")), "{name}: {problem}");
        }
    }
}
