//! Whether two saved runs measured the same plan. A target's name does not say: every `--url` has the same one.

use crate::humanize::cut;
use crate::record::Config;
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::Path;

/// The keys of a server that do not bear on its figures. A run's workloads are among its terms.
const IGNORED: [&str; 7] = ["ready", "ready_timeout", "verify", "stop", "profile", "counters", "workloads"];
/// How a secret starts where a report leaves it out.
const HIDDEN: &str = "(hidden";
const LONGEST_VALUE: usize = 200;

/// The first thing that tells two plans apart.
pub struct PlanDifference {
    /// `target`, `file`, or a key of the target such as `operations.get.http.path`.
    pub key: String,
    pub values: [String; 2],
}

pub fn plan_difference(first: &Config, second: &Config) -> Option<PlanDifference> {
    let differs = |key: &str, values: [&str; 2]| {
        (values[0] != values[1]).then(|| PlanDifference { key: key.into(), values: values.map(String::from) })
    };
    // Older reports, and plans outside a repository, have only the file's name to go by.
    let files = match (&first.plan_in_repository, &second.plan_in_repository) {
        (Some(first), Some(second)) => [first.as_str(), second.as_str()],
        _ => [file_name(first), file_name(second)],
    };
    let of_definitions = || {
        // The reference server's definition is Kneepoint's own, and changes with its version.
        if first.server.is_some() && second.server.is_some() {
            return difference("seed", &definition(first, second)["seed"], &definition(second, first)["seed"]);
        }
        difference("", &definition(first, second), &definition(second, first))
    };
    differs("target", [&first.target, &second.target]).or_else(|| differs("file", files)).or_else(of_definitions)
}

fn file_name(config: &Config) -> &str {
    config.plan_file.as_deref().and_then(|file| Path::new(file).file_name()?.to_str()).unwrap_or("none")
}

/// The target as written, with only the operations that both runs made.
fn definition(config: &Config, other: &Config) -> Value {
    let mut target = config.targets[&config.target].clone();
    drop_ignored(&mut target);
    if let Some(Value::Object(operations)) = target.get_mut("operations") {
        operations.retain(|name, _| config.operations.contains_key(name) && other.operations.contains_key(name));
        for operation in operations.values_mut().filter_map(Value::as_object_mut) {
            // These are terms, which tell runs apart in plainer words.
            operation.retain(|key, _| !["objective", "think", "retry"].contains(&key.as_str()));
        }
    }
    target
}

fn drop_ignored(server: &mut Value) {
    let Value::Object(keys) = server else { return };
    keys.retain(|key, _| !IGNORED.contains(&key.as_str()));
    if let Some(Value::Object(services)) = keys.get_mut("services") {
        for service in services.values_mut() {
            drop_ignored(service);
        }
    }
}

pub fn has_secret(text: &str) -> bool {
    text.contains(HIDDEN)
}

/// Whether two texts are the same but for their secrets, which may have been renewed.
fn is_same_text(first: &str, second: &str) -> bool {
    // What one release hides, another may not, so only the text before the first and after the last is compared.
    let surroundings = |text: &'_ str| {
        let (before, _) = text.split_once(HIDDEN)?;
        let (_, after) = text.rsplit_once(HIDDEN)?.1.split_once(')')?;
        Some((before.to_owned(), after.to_owned()))
    };
    let fits = |hidden: &str, other: &str| {
        surroundings(hidden).is_some_and(|(before, after)| other.starts_with(&before) && other.ends_with(&after))
    };
    first == second || fits(first, second) || fits(second, first)
}

fn difference(key: &str, first: &Value, second: &Value) -> Option<PlanDifference> {
    let is_same = match (first, second) {
        (Value::Object(of_first), Value::Object(of_second)) => {
            let names: BTreeSet<&String> = of_first.keys().chain(of_second.keys()).collect();
            let dot = if key.is_empty() { "" } else { "." };
            return names
                .into_iter()
                .find_map(|name| difference(&format!("{key}{dot}{name}"), &first[name], &second[name]));
        }
        (Value::Array(first), Value::Array(second)) if first.len() == second.len() => {
            return first.iter().zip(second).find_map(|(first, second)| difference(key, first, second));
        }
        (Value::String(first), Value::String(second)) => is_same_text(first, second),
        _ => first == second || [first, second].iter().any(|value| value.as_str().is_some_and(has_secret)),
    };
    (!is_same).then(|| PlanDifference { key: key.into(), values: [shown(first), shown(second)] })
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl PlanDifference {
    /// What sets the first of the two apart, for a heading.
    pub fn of_first(&self) -> String {
        format!("{}: {}", self.key, cut(&self.values[0], LONGEST_VALUE))
    }

    /// As a clause about a base and a candidate.
    pub fn clause(&self) -> String {
        let [base, candidate] = self.values.each_ref().map(|value| cut(value, LONGEST_VALUE));
        format!("their plans differ in `{}` ({base} in the base, {candidate} in the candidate)", self.key)
    }
}
