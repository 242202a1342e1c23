//! Hides the secrets that an earlier release wrote into a report.
//!
//! It edits the JSON as text, because a tree of a large report would take many times its size.

use super::literals::Literals;
use crate::humanize::cut;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};
use std::borrow::Cow;

/// How a histogram starts in base64.
const HISTOGRAM: &str = "HISTF";
/// A single word under any other key is a name or one of an enum's values.
const OF_THE_SERVER: [&str; 2] = ["reply", "selected"];
const WITH_PLAN_TEXT: [&str; 7] =
    ["config", "vars", "recommended", "tries", "next_command", "bisect_command", "headers"];

/// The part of a report's `config` that the user wrote.
#[derive(Deserialize)]
struct WrittenConfig {
    targets: Value,
    vars: IndexMap<String, String>,
    command: Vec<String>,
}

#[derive(Default)]
struct Hiding {
    literals: Literals,
    /// `NAME=VALUE` as labels and sentences have it, and as they should.
    assignments: IndexMap<String, String>,
}

/// `json` must be valid. It is borrowed if there is nothing to hide.
pub(crate) fn hide_in_report(json: &str) -> Cow<'_, str> {
    let mut hiding = Hiding::default();
    edit(json, |key, value| {
        hiding.learn(key, value);
        None
    });
    hiding.assignments.sort_by_cached_key(|written, _| std::cmp::Reverse(written.len()));
    edit(json, |key, value| Some(hiding.hide(key, value)).filter(|hidden| hidden != value))
}

impl Hiding {
    fn learn(&mut self, key: &str, value: &Value) {
        let Some(WrittenConfig { targets, vars, command }) = written(key, value) else { return };
        let tries = value["race"]["tries"].as_object().into_iter().flatten();
        let tried = tries.flat_map(|(name, values)| {
            values.as_array().into_iter().flatten().filter_map(|value| Some((name.clone(), value.as_str()?.to_owned())))
        });
        let vars: Vec<(String, String)> = vars.into_iter().chain(tried).collect();
        self.literals.learn(&json!({ "targets": targets }), &vars, &command);
        for (name, value) in vars {
            let shown = self.literals.var(&name, &value);
            if shown != value {
                // A sentence may have only the start of a long value.
                self.assignments.insert(format!("{name}={}", cut(&value, 60)), format!("{name}={}", cut(&shown, 60)));
                self.assignments.insert(format!("{name}={value}"), format!("{name}={shown}"));
            }
        }
    }

    fn hide(&mut self, key: &str, value: &Value) -> Value {
        match (key, value) {
            (_, Value::String(text)) => self.text(key, text).into(),
            ("config", Value::Object(fields)) if written(key, value).is_some() => {
                let hidden = fields.iter().map(|(key, field)| {
                    let field = if key == "targets" { self.literals.targets(field) } else { self.hide(key, field) };
                    (key.clone(), field)
                });
                hidden.collect()
            }
            ("vars" | "recommended" | "tries", Value::Object(vars)) => {
                vars.iter().map(|(name, value)| (name.clone(), self.var(name, value))).collect()
            }
            ("command" | "next_command" | "bisect_command", _) if let Ok(words) = Vec::<String>::deserialize(value) => {
                self.literals.command(&words).into()
            }
            ("headers", _) if let Ok(headers) = Vec::<(String, String)>::deserialize(value) => headers
                .iter()
                .map(|(name, value)| json!([name, self.literals.secrets().hide_header(name, value)]))
                .collect(),
            (_, Value::Object(fields)) => {
                fields.iter().map(|(key, field)| (key.clone(), self.hide(key, field))).collect()
            }
            (_, Value::Array(items)) => items.iter().map(|item| self.hide(key, item)).collect(),
            _ => value.clone(),
        }
    }

    fn var(&mut self, name: &str, value: &Value) -> Value {
        match value {
            Value::String(text) => self.literals.var(name, text).into(),
            Value::Array(values) => values.iter().map(|value| self.var(name, value)).collect(),
            _ => value.clone(),
        }
    }

    fn text(&self, key: &str, text: &str) -> String {
        let is_word = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-:".contains(&byte));
        if text.starts_with(HISTOGRAM) || (is_word && !OF_THE_SERVER.contains(&key)) {
            return text.to_owned();
        }
        let mut text = text.to_owned();
        for (written, shown) in &self.assignments {
            text = text.replace(written, shown);
        }
        self.literals.secrets().hide(&text)
    }
}

fn written(key: &str, value: &Value) -> Option<WrittenConfig> {
    if key == "config" { WrittenConfig::deserialize(value).ok() } else { None }
}

/// Offers `change` each string, and the whole value of each key that may hold a plan's text, with the nearest key.
fn edit<'a>(json: &'a str, mut change: impl FnMut(&str, &Value) -> Option<Value>) -> Cow<'a, str> {
    let (mut edited, mut copied, mut at, mut key) = (String::new(), 0, 0, String::new());
    while let Some(mut start) = json[at..].find('"').map(|offset| at + offset) {
        let Some((mut value, mut end)) = value_at(json, start) else { break };
        if let Some(after_colon) = json[end..].trim_start().strip_prefix(':') {
            key = value.as_str().unwrap_or_default().to_owned();
            start = json.len() - after_colon.len();
            at = start;
            let whole = if WITH_PLAN_TEXT.contains(&key.as_str()) { value_at(json, start) } else { None };
            let Some(whole) = whole else { continue };
            (value, end) = whole;
        }
        at = end;
        if let Some(changed) = change(&key, &value) {
            edited += &json[copied..start];
            edited += &changed.to_string();
            copied = end;
        }
    }
    if copied == 0 { json.into() } else { (edited + &json[copied..]).into() }
}

/// The value that starts there, and where it ends.
fn value_at(json: &str, start: usize) -> Option<(Value, usize)> {
    let mut values = serde_json::Deserializer::from_str(&json[start..]).into_iter();
    let value = values.next()?.ok()?;
    Some((value, start + values.byte_offset()))
}
