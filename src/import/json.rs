//! Ways through a JSON body.

use super::effect::selects_the_created;
use super::yaml::unquoted;
use heck::ToSnakeCase as _;
use serde_json::Value;

/// A longer JSONPath is of no use in a plan.
const LONGEST_PATH: usize = 500;

/// A string, or nothing.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A number, however it is spelt, and in quotes too.
pub(super) fn number(value: &Value) -> Option<f64> {
    let parsed = || value.as_str().or_else(|| unquoted(value))?.trim().parse::<f64>().ok();
    value.as_f64().or_else(parsed).filter(|number| number.is_finite())
}

/// The same, if it is whole and not negative.
pub(super) fn whole_number(value: &Value) -> Option<u64> {
    number(value).filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as u64)
}

/// `true`, in quotes too.
pub(super) fn is_true(value: &Value) -> bool {
    *value == true || text(value).eq_ignore_ascii_case("true")
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub(super) fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Replaces each string, which `change` gets with the name of the member that holds it.
pub(super) fn for_each_string(value: &mut Value, key: &str, change: &mut impl FnMut(&str, &str) -> Value) {
    match value {
        Value::String(text) => *value = change(key, text),
        Value::Array(items) => {
            for item in items {
                for_each_string(item, key, change);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                for_each_string(member, key, change);
            }
        }
        _ => {}
    }
}

/// A string or a number within a document.
pub(super) struct Leaf<'a> {
    /// A JSONPath.
    pub path: String,
    pub key: &'a str,
    pub text: String,
}

/// The first `most`, the shallow ones first. It looks at ten times as many values at most.
pub(super) fn leaves(document: &Value, most: usize) -> Vec<Leaf<'_>> {
    let mut waiting = std::collections::VecDeque::from([("$".to_owned(), "", document)]);
    let (mut found, mut room) = (Vec::new(), 10 * most);
    while found.len() < most
        && let Some((path, key, value)) = waiting.pop_front()
    {
        let before = waiting.len();
        match value {
            Value::String(text) => found.push(Leaf { path, key, text: text.clone() }),
            Value::Number(number) => found.push(Leaf { path, key, text: number.to_string() }),
            Value::Array(items) if path.len() <= LONGEST_PATH => {
                for (at, item) in items.iter().take(most.min(room)).enumerate() {
                    waiting.push_back((format!("{path}[{at}]"), key, item));
                }
            }
            Value::Object(members) if path.len() <= LONGEST_PATH => {
                for (key, member) in members.iter().take(most.min(room)).filter(|(key, _)| key.len() < LONGEST_PATH / 2)
                {
                    waiting.push_back((path.clone() + &member_step(key), key.as_str(), member));
                }
            }
            _ => {}
        }
        room -= waiting.len() - before;
    }
    found
}

/// The step of a JSONPath that takes a member.
pub(super) fn member_step(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { format!(".{name}") } else { format!("[{}]", Value::from(name)) }
}

pub(super) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A string as it is, and anything else as JSON.
pub(super) fn spelt(value: &Value) -> String {
    value.as_str().or_else(|| unquoted(value)).map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether the last word of a name such as `itemId` or `X-Item-Id` is one of these.
pub(super) fn ends_with_word(name: &str, words: &[&str]) -> bool {
    name.to_snake_case().rsplit('_').next().is_some_and(|last| words.contains(&last))
}

pub(super) fn is_an_id(name: &str) -> bool {
    ends_with_word(name, &["id", "ids", "uuid", "pk", "slug", "key", "version"])
}

/// Where a reply holds the value for a path's `parameter`: `item_id` may be under that name, or under `id`.
/// With `created`, only the id of the new thing will do.
pub(super) fn id_path(reply: &Value, parameter: &str, created: Option<&str>) -> Option<String> {
    let (wanted, all) = (parameter.to_snake_case(), leaves(reply, 1_000));
    let rank = |leaf: &&Leaf<'_>| match leaf.key.to_snake_case() {
        key if key == wanted || wanted.ends_with(&format!("_{key}")) => Some(0),
        key if is_an_id(parameter) && (["id", "uuid", "pk"].contains(&key.as_str()) || leaf.path == "$") => Some(1),
        _ => None,
    };
    let is_usable = |leaf: &&Leaf<'_>| {
        let named = wanted.strip_suffix("_id").unwrap_or(&wanted);
        created.is_none_or(|thing| selects_the_created(&leaf.path, thing) || selects_the_created(&leaf.path, named))
    };
    let ranked = all
        .iter()
        .filter(is_usable)
        .filter_map(|leaf| Some(((leaf.path.matches(['.', '[']).count(), rank(&leaf)?), leaf)));
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, leaf)| leaf.path.clone())
}
