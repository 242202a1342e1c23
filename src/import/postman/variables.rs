//! The variables that a collection or an environment gives a value.

use crate::import::json::{items, spelt};
use crate::import::secrets::holds_secret;
use serde_json::Value;
use std::collections::HashMap;

#[derive(Clone, Debug)]
pub(super) enum Stored {
    Text(String),
    /// Its value is never written.
    Secret,
}

/// What Postman exports as an environment, or as its globals.
#[derive(Debug)]
pub(crate) struct Environment(pub(super) HashMap<String, Stored>);

impl Environment {
    pub(in crate::import) fn of(document: &Value) -> Result<Self, String> {
        let values = &document.get("environment").unwrap_or(document)["values"];
        if !values.is_array() {
            return Err("is no Postman environment, since it has no list `values`; export it again".into());
        }
        Ok(Self(stored(values).collect()))
    }
}

/// The entries of one of Postman's lists that are switched on.
pub(super) fn enabled(list: &Value) -> impl Iterator<Item = &Value> {
    items(list).iter().filter(|entry| entry["disabled"] != true && entry["enabled"] != false)
}

/// A missing one is empty.
pub(super) fn text_of(value: &Value) -> String {
    if value.is_null() { String::new() } else { spelt(value) }
}

pub(super) fn stored(list: &Value) -> impl Iterator<Item = (String, Stored)> {
    enabled(list).filter_map(|entry| {
        let (name, value) = (entry["key"].as_str().or(entry["id"].as_str())?, text_of(&entry["value"]));
        let is_only_another = value.starts_with("{{") && value.ends_with("}}");
        let is_secret = entry["type"] == "secret" || (holds_secret(name, &value) && !is_only_another);
        Some((name.to_owned(), if is_secret { Stored::Secret } else { Stored::Text(value) }))
    })
}

/// The plan text for one of the variables that Postman makes up, and whether it makes the same kind of value.
pub(super) fn made_up(name: &str) -> (&'static str, bool) {
    match name {
        "$guid" | "$randomUUID" => ("{{uuid}}", true),
        "$timestamp" => ("{{now.seconds}}", true),
        "$isoTimestamp" => ("{{now}}", true),
        "$randomInt" => ("{{random.int 0 1000}}", true),
        "$randomEmail" | "$randomExampleEmail" => ("{{unique}}@example.com", true),
        "$randomAlphaNumeric" => ("{{random.text 1}}", true),
        "$randomBoolean" => ("true", false),
        "$randomPrice" | "$randomLatitude" | "$randomLongitude" => ("{{random.int 1 90}}", false),
        "$randomDateFuture" | "$randomDatePast" | "$randomDateRecent" => ("{{now}}", false),
        _ => ("{{random.text 12}}", false),
    }
}
