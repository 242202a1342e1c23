//! Brings what earlier releases stored up to today's formats. No other code knows what those looked like.

use super::Document;
use crate::analysis::series::summarise;
use crate::analysis::{Attribution, BottleneckKind, Bracket, Comparison, KneeStatus, Outcome, Report, total};
use crate::record::{Parameter, Units};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::any::Any;
use std::borrow::Cow;

#[derive(serde::Deserialize)]
struct Marks {
    /// It came with the common header.
    result: Option<IgnoredAny>,
}

/// Gives a JSON object the common header.
pub(super) fn upgrade(text: &str) -> Cow<'_, str> {
    let is_old = serde_json::from_str::<Marks>(text).is_ok_and(|marks| marks.result.is_none());
    let Some(Ok(mut old)) = is_old.then(|| serde_json::from_str::<Value>(text)) else { return text.into() };
    for side in ["/base/report", "/candidate/report"] {
        if let Some(report) = old.pointer_mut(side).filter(|report| report.is_object()) {
            add_header(report);
        }
    }
    add_header(&mut old);
    old.to_string().into()
}

fn add_header(old: &mut Value) {
    let added = match old["kind"].as_str() {
        Some("capacity") => json!({ "sentence": first_sentence(&old["series"]) }),
        Some("comparison") => header_of_comparison(old),
        Some("bisection") => json!({ "findings": [], "gates_passed": true }),
        Some("check") => header_of_check(old),
        Some("history") => header_of_history(old),
        _ => json!({}),
    };
    for (key, value) in added.as_object().into_iter().flatten() {
        if old.get(key).is_none() {
            old[key] = value.clone();
        }
    }
    old["result"] = json!(result(old));
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn items_mut(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

fn first_sentence(series: &Value) -> String {
    let [workload, sentence] = ["workload", "sentence"].map(|key| series[0][key].as_str().unwrap_or_default());
    if series[1].is_null() { sentence.into() } else { format!("{workload}: {sentence}") }
}

fn blank_header() -> Value {
    json!({
        "status": "complete", "sentence": "", "started_at": "", "elapsed_ms": 0, "gates_passed": true,
        "cleanup_complete": true, "findings": [], "warnings": [], "config": null, "host": null, "units": Units::default(),
    })
}

fn header_of_comparison(old: &Value) -> Value {
    let (mut header, measured) = (blank_header(), &old["candidate"]["report"]);
    header["gates_passed"] = json!(old["findings"][0].is_null());
    if measured.is_object() {
        for key in ["started_at", "elapsed_ms", "config", "host", "units"] {
            header[key] = measured[key].clone();
        }
        header["cleanup_complete"] = json!(old["paired"]["cleanup_complete"] != false);
    }
    header
}

/// A finding was a text that began with its invariant.
fn header_of_check(old: &mut Value) -> Value {
    for finding in items_mut(old.get_mut("findings")) {
        let Some(text) = finding.as_str() else { continue };
        let (invariant, message) = text.split_once(": ").unwrap_or(("", text));
        *finding = json!({ "invariant": invariant, "workload": "", "value": 0, "repeat": 0, "message": message });
    }
    old["schema"] = json!(2);
    let mut header = blank_header();
    header["gates_passed"] = json!(old["findings"][0].is_null());
    header
}

/// The first release did not say whether the value above a capacity had failed.
fn header_of_history(old: &mut Value) -> Value {
    let runs = items_mut(old.get_mut("trends")).flat_map(|trend| items_mut(trend.get_mut("runs")));
    for run in runs.filter(|run| run.is_object() && run["bracket"].is_null()) {
        let capacity = &run["capacity"];
        let why = if capacity["ceiling_not_reached"] == true { "highest_value" } else { "not_measured" };
        let known = json!({ "lower": capacity["value"], "upper": null, "limited_by": why });
        run["bracket"] = if capacity.is_null() { json!(Bracket::UNCLAIMED) } else { known };
    }
    blank_header()
}

/// The exit code that the result earned.
fn result(old: &Value) -> Outcome {
    let verdict = match old["verdict"].as_str().or(old["outcome"].as_str()) {
        Some("regression" | "found" | "not_recovered" | "degrading" | "none_qualified") => Outcome::FellShort,
        Some("inconclusive" | "range" | "gradual") => Outcome::Inconclusive,
        _ if items(&old["requirements"]).any(|required| required["met"] == false) => Outcome::FellShort,
        _ => Outcome::Passed,
    };
    let is_of_saved_runs = old["kind"] == "comparison" && old["paired"].is_null();
    let has_a_winner = old["kind"] == "tuning" && verdict != Outcome::FellShort;
    if old["gates_passed"] == false && !is_of_saved_runs && !has_a_winner {
        Outcome::Finding
    } else if old["status"] != "complete" || old["cleanup_complete"] == false || old["passed"] == false {
        Outcome::CouldNotMeasure
    } else {
        verdict
    }
}

/// Works out the fields of a series that earlier releases lacked.
pub(super) fn fill_in_series(document: &mut dyn Document) {
    let document: &mut dyn Any = document;
    let reports: Vec<&mut Report> = if document.is::<Report>() {
        document.downcast_mut().into_iter().collect()
    } else {
        let sides =
            document.downcast_mut().into_iter().flat_map(|of: &mut Comparison| [&mut of.base, &mut of.candidate]);
        sides.filter_map(|side| side.report.as_deref_mut()).collect()
    };
    for series in reports.into_iter().flat_map(|report| &mut report.series) {
        if series.bracket == Bracket::default() {
            series.bracket = series.capacity.map_or(Bracket::UNCLAIMED, |_| Bracket::of_capacity(&series.points));
            summarise(series, series.parameter == Parameter::Rate || series.knee_status != KneeStatus::Undetermined);
            for point in &mut series.points {
                point.reconnects = total(point.trials.iter().map(|trial| trial.counts.reconnects));
                if point.bottleneck.kind == BottleneckKind::Generator {
                    point.attribution = Attribution::Generator;
                }
            }
        }
        for resources in series.points.iter_mut().map(|point| &mut point.resources) {
            resources.total_cpu_ms_per_operation = resources.total(|server| server.cpu_ms_per_operation);
        }
    }
}
