//! The parts of a reply that a plan selects, and how values compare.

use crate::driver::html::ParsedHtml;
use crate::driver::json::{self, Decimal};
use crate::driver::json_walk::{self, PathSegment};
use crate::driver::{EXCERPT_BYTES, Failure, Reply, decompress, decompress_start, string_value};
use crate::humanize;
use crate::plan::secrets::Secrets;
use crate::plan::select::Select;
use crate::record::Cause;
use serde_json::Value;
use serde_json_path::JsonPath;
use std::borrow::Cow;
use std::cell::OnceCell;

/// How many characters of a reply a message shows.
pub(crate) const EXCERPT: usize = 200;
/// A path such as `$..*` selects each value again for every level above it.
const MAX_SELECTED_BYTES: usize = 256 << 20;

/// Why a reply did not pass.
#[derive(Clone, Debug)]
pub(crate) enum Rejection {
    /// It is not what the plan expects.
    Wrong(String),
    /// Kneepoint cannot read it, which says nothing on whether it is right.
    Unreadable(Failure),
}

impl From<String> for Rejection {
    fn from(details: String) -> Self {
        Self::Wrong(details)
    }
}

impl From<Failure> for Rejection {
    fn from(failure: Failure) -> Self {
        Self::Unreadable(failure)
    }
}

/// A reply, decoded at most once and only if something looks inside.
pub(crate) struct DecodedReply<'a, C> {
    pub reply: &'a C,
    /// Hidden in every message about it.
    pub secrets: &'a Secrets,
    content: OnceCell<Result<Cow<'a, [u8]>, Failure>>,
    document: OnceCell<Result<ParsedJson, Rejection>>,
    page: OnceCell<Result<ParsedHtml, Failure>>,
}

struct ParsedJson {
    exact: Value,
    /// What a JSONPath runs on, if that is not the same.
    rounded: Option<Value>,
}

impl<'a, C: Reply> DecodedReply<'a, C> {
    pub fn new(reply: &'a C, secrets: &'a Secrets) -> Self {
        Self { reply, secrets, content: OnceCell::new(), document: OnceCell::new(), page: OnceCell::new() }
    }

    /// The reply's bytes, decompressed. A failure says nothing on whether the reply was right.
    pub fn content(&self) -> Result<&[u8], Failure> {
        let bytes = self.reply.bytes();
        let unpack = || self.reply.codings().map_or(Ok(bytes.into()), |codings| decompress(&codings, bytes));
        self.content.get_or_init(unpack).as_deref().map_err(Failure::clone)
    }

    /// `None` if the reply has no such part.
    pub fn select(&self, select: &Select) -> Result<Option<Value>, Rejection> {
        self.find(select).map_err(|rejection| match rejection {
            Rejection::Wrong(why) => {
                format!("cannot read {select}, since {}: {}", self.secrets.hide(&why), self.quoted()).into()
            }
            unreadable => unreadable,
        })
    }

    pub fn required(&self, select: &Select) -> Result<Value, Rejection> {
        self.select(select)?.filter(|value| !value.is_null()).ok_or_else(|| self.absent(select).into())
    }

    pub fn absent(&self, select: &Select) -> String {
        format!("expected {select} to be present, got {}", self.quoted())
    }

    pub fn quoted(&self) -> String {
        match self.secrets.excerpt(self.shown().trim(), EXCERPT) {
            text if text.is_empty() => "an empty reply".into(),
            text => format!("`{text}`"),
        }
    }

    pub fn show(&self, value: &Value) -> String {
        self.secrets.excerpt(&json::text(value), EXCERPT)
    }

    fn find(&self, select: &Select) -> Result<Option<Value>, Rejection> {
        match select {
            Select::Whole => {
                let content = self.content()?;
                Ok(Some(self.value_of(content)?.unwrap_or_else(|| string_value(content))))
            }
            Select::Header(name) => Ok(self.reply.header(name).map(Value::from)),
            Select::Element { selector, attribute, .. } => {
                let source = self.find(&Select::Whole)?.unwrap_or_default();
                let page =
                    self.page.get_or_init(|| ParsedHtml::parse(&text_of(&source))).as_ref().map_err(Failure::clone)?;
                for element in page.select(selector) {
                    let element = element?;
                    let Some(name) = attribute else {
                        return Ok(Some(element.text().collect::<String>().trim().into()));
                    };
                    if let Some(value) = element.attr(&name.to_ascii_lowercase()) {
                        return Ok(Some(value.into()));
                    }
                }
                Ok(None)
            }
            Select::Match { pattern, within } => Ok(self.find(within)?.and_then(|part| {
                let text = text_of(&part);
                let groups = pattern.captures(&text)?;
                Some(groups.iter().skip(1).flatten().next().or(groups.get(0))?.as_str().into())
            })),
            Select::Path { steps: Some(steps), .. } if let Some(found) = self.walk(steps) => {
                found.map(parsed).transpose()
            }
            Select::Path { path, can_match_many, text, .. } => {
                let document = self.document.get_or_init(|| self.decode()).as_ref().map_err(Rejection::clone)?;
                let ParsedJson { exact, rounded } = document;
                let mut found = query(path, exact, rounded.as_ref())?;
                // A path that names a field of a message means the last message that has one.
                if self.reply.is_list_of_messages() && !text.starts_with("$[") {
                    for at in (0..exact.as_array().map_or(0, Vec::len)).rev() {
                        if !found.is_empty() {
                            break;
                        }
                        found = query(path, &exact[at], rounded.as_ref().map(|rounded| &rounded[at]))?;
                    }
                }
                Ok(if *can_match_many && !found.is_empty() { Some(found.into()) } else { found.into_iter().next() })
            }
        }
    }

    /// The reply as data, in a protocol whose replies are no text.
    fn value_of(&self, content: &[u8]) -> Result<Option<Value>, Rejection> {
        json::check_count(self.reply.count_values(content))?;
        Ok(self.reply.value_of(content).transpose()?)
    }

    /// The quick way to a value's text, or to its absence. `None` if it takes the whole document to tell.
    fn walk(&self, steps: &[PathSegment]) -> Option<Option<&str>> {
        let is_body = self.reply.status().is_some() && !self.reply.is_list_of_messages();
        let content = self.content().ok().filter(|content| is_body && self.reply.value_of(content).is_none())?;
        json_walk::value_at(str::from_utf8(content).ok()?, steps).ok()
    }

    fn decode(&self) -> Result<ParsedJson, Rejection> {
        let content = self.content()?;
        let exact = match self.value_of(content)? {
            // Redis and PostgreSQL hand over a stored document as a string.
            Some(Value::String(text)) => match parsed(&text) {
                Err(Rejection::Wrong(_)) => Value::String(text),
                document => document?,
            },
            Some(value) => value,
            None => parsed(content)?,
        };
        Ok(ParsedJson { rounded: json::rounded(&exact), exact })
    }

    /// The length of what `select` has found. A body and a Redis string count bytes, and other text characters.
    pub fn length(&self, select: &Select, found: &Value) -> Option<usize> {
        match found {
            Value::Array(items) => Some(items.len()),
            Value::Object(members) if json::digits(found).is_none() => Some(members.len()),
            Value::String(text) => Some(self.length_in_bytes(select).unwrap_or_else(|| text.chars().count())),
            _ => None,
        }
    }

    fn length_in_bytes(&self, select: &Select) -> Option<usize> {
        let length = match (select, self.reply.byte_lengths()) {
            (Select::Whole, None) => {
                return self
                    .content()
                    .ok()
                    .filter(|content| matches!(self.value_of(content), Ok(None)))
                    .map(<[u8]>::len);
            }
            (Select::Whole, Some(length)) => length.as_u64(),
            (Select::Path { path, .. }, Some(lengths)) => path.query(&lengths).first()?.as_u64(),
            _ => None,
        };
        length.map(|length| length as usize)
    }

    /// The start of the reply, for a person to read.
    pub fn shown(&self) -> String {
        let (bytes, codings) = (self.reply.bytes(), self.reply.codings());
        let start = codings
            .map_or(Some(bytes.into()), |codings| decompress_start(&codings, bytes, EXCERPT_BYTES).map(Cow::from));
        start.map_or_else(|| "(compressed bytes that cannot be shown)".into(), |start| self.text(&start, EXCERPT_BYTES))
    }

    /// All that was kept of the reply, for a person to read.
    pub fn shown_whole(&self) -> String {
        self.content().map_or_else(|failure| format!("({})", failure.detail), |content| self.text(content, usize::MAX))
    }

    fn text(&self, content: &[u8], most: usize) -> String {
        match self.value_of(content) {
            Ok(Some(value)) => text_of(&value).into_owned(),
            _ => String::from_utf8_lossy(&content[..content.len().min(most)]).into_owned(),
        }
    }
}

fn parsed(text: impl AsRef<[u8]>) -> Result<Value, Rejection> {
    json::parse(text.as_ref()).map_err(|error| match json::check_size(text.as_ref()) {
        Ok(()) => format!("it is not JSON ({error})").into(),
        Err(too_large) => too_large.into(),
    })
}

/// Copies of what the path selects.
fn query(path: &JsonPath, exact: &Value, rounded: Option<&Value>) -> Result<Vec<Value>, Failure> {
    let found = match rounded {
        None => path.query(exact).all(),
        Some(rounded) => {
            let located = path.query_located(rounded);
            located.locations().filter_map(|location| exact.pointer(&location.to_json_pointer())).collect()
        }
    };
    let mut bytes = 0;
    for value in &found {
        bytes += json::footprint(value);
        if bytes > MAX_SELECTED_BYTES {
            let limit = humanize::bytes(MAX_SELECTED_BYTES as f64);
            let detail = format_args!("what the path selects takes over the limit of {limit} in memory; select less");
            return Err(Cause::ReplyTooLarge.failure(detail));
        }
    }
    Ok(found.into_iter().cloned().collect())
}

/// A string without its quotes; anything else as JSON.
pub(crate) fn text_of(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| json::text(value).into(), Cow::from)
}

/// The line break that ends many a plain-text body is no part of its value.
pub(crate) fn without_line_end(text: &str) -> &str {
    text.trim_end_matches(['\r', '\n'])
}

/// Equality for `expect.equals`. Placeholders give text, and many protocols spell numbers as text,
/// so a string also equals the value that it spells.
pub(crate) fn same(expected: &Value, found: &Value) -> bool {
    alike(expected, found, |a, b| match (a, b) {
        (Value::String(text), other) | (other, Value::String(text)) if !other.is_string() => {
            !other.is_null()
                && json::parse(text.as_bytes()).is_ok_and(|spelt| !spelt.is_string() && same(&spelt, other))
        }
        _ => false,
    })
}

/// Equality for a stable read.
pub(crate) fn unchanged(before: &Value, now: &Value) -> bool {
    alike(before, now, |_, _| false)
}

/// Numbers are compared by their exact values, since large ids that differ can round to one float.
fn alike(a: &Value, b: &Value, otherwise: fn(&Value, &Value) -> bool) -> bool {
    if a == b {
        return true;
    }
    match (Decimal::of(a), Decimal::of(b), a, b) {
        (Some(a), Some(b), ..) => a == b,
        (.., Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| alike(a, b, otherwise))
        }
        (None, None, Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| alike(a, b, otherwise)))
        }
        _ => otherwise(a, b),
    }
}

/// A counter's value. Servers leave zeros out, or have no key until the first write.
pub(crate) fn integer(value: &Value) -> Option<i128> {
    match value {
        Value::Null => Some(0),
        Value::String(text) => text.trim().parse().ok(),
        other => Decimal::of(other)?.integer(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn text_equals_the_value_it_spells_and_nothing_else() {
        for (expected, found, equal) in [
            (json!("7"), json!(7), true),
            (json!(7), json!(7.0), true),
            (json!({"a": [1, true]}), json!("{\"a\": [\"1\", true]}"), true),
            (json!("7"), json!("07"), false),
            (json!("null"), json!(null), false),
            (json!({"a": 1}), json!({"a": 1, "b": 2}), false),
            (json!("9007199254740993"), json!(9007199254740992_u64), false),
        ] {
            assert_eq!(same(&expected, &found), equal, "{expected} and {found}");
        }
    }

    #[test]
    fn counters_are_read_in_every_spelling() {
        let read = [json!(3), json!("3\n"), json!(3.0), json!(null), json!(3.5), json!("x"), json!([3])]
            .map(|value| integer(&value));
        assert_eq!(read, [Some(3), Some(3), Some(3), Some(0), None, None, None]);
    }
}
