//! Reads a saved JSON document, which may be damaged, foreign or from a newer version.

use super::{Document, Kind};
use crate::analysis::SCHEMA;
use crate::secrets::{Secrets, hide_in_report};
use crate::{Error, Result, humanize, input};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::borrow::Cow;
use std::fmt::Display;
use std::path::Path;

/// Room for 10,000 workers in each of 300 trials.
pub(super) const MAX_BYTES: u64 = 512 << 20;
/// A report nests 12 deep, plus whatever JSON bodies its plan holds.
pub(super) const MAX_DEPTH: usize = 120;

const GIVE_A_REPORT: &str = "Give a .json file that Kneepoint wrote with --report, --json or --history";
const RESTORE: &str = "Use an unedited copy, or measure again";

/// What every version of every document starts with.
#[derive(Deserialize)]
struct Header {
    schema: Option<Value>,
    kind: Option<Value>,
}

impl Document {
    pub fn load(path: &Path) -> Result<Self> {
        read(path).and_then(|text| parse_and_hide(&text)).map_err(|problem| refusal(path, problem))
    }
}

pub(super) fn wrong_kind(path: &Path, found: &Document, wanted: &str) -> Error {
    let found = match found {
        Document::Capacity(_) => "a single run",
        Document::Comparison(_) => "a comparison",
        Document::History(_) => "a history",
        Document::Bisection(_) => "a bisection",
        Document::Check(_) => "a check",
        Document::Spike(_) => "a spike",
        Document::Soak(_) => "a soak",
        Document::Tuning(_) => "a race between settings",
    };
    refusal(path, format!("it holds {found}. Give {wanted}"))
}

fn refusal(path: &Path, problem: impl Display) -> Error {
    Error::Refused(humanize::printable(&format!("cannot read {}: {problem}", path.display())))
}

fn read(path: &Path) -> Result<String, String> {
    input::read_file(path, MAX_BYTES).and_then(input::into_text).map_err(|cause| format!("{cause}. {GIVE_A_REPORT}"))
}

/// Earlier releases wrote secrets into their reports.
fn parse_and_hide(text: &str) -> Result<Document, String> {
    let document = parse(text).map_err(|problem| Secrets::default().hide(&problem))?;
    match hide_in_report(text) {
        Cow::Borrowed(_) => Ok(document),
        Cow::Owned(hidden) => parse(&hidden),
    }
}

pub(super) fn parse(text: &str) -> Result<Document, String> {
    let text = input::without_bom(text);
    match text.trim_start().chars().next() {
        Some('{') => {}
        Some(_) => return Err(format!("it does not start with a JSON object. {GIVE_A_REPORT}")),
        None => return Err(format!("it is empty. {GIVE_A_REPORT}")),
    }
    if let Some(line) = line_too_deep(text) {
        return Err(format!("at line {line} it nests deeper than the limit of {MAX_DEPTH} levels. {GIVE_A_REPORT}"));
    }
    let header: Header = serde_json::from_str(text).map_err(|cause| match cause.is_eof() {
        true => format!("it is cut short at line {} column {}. {RESTORE}", cause.line(), cause.column()),
        false => format!("it is not valid JSON: {cause}. {RESTORE}"),
    })?;
    let schema = header.schema.as_ref().and_then(Value::as_u64);
    match (schema, header.kind.and_then(|kind| Kind::deserialize(kind).ok())) {
        (Some(schema), _) if schema > u64::from(SCHEMA) => Err(format!(
            "it has schema {schema}, and this Kneepoint reads up to schema {SCHEMA}. Read it with a newer Kneepoint"
        )),
        (Some(1..), Some(Kind::Capacity)) => body(text).map(Document::Capacity),
        (Some(1..), Some(Kind::Comparison)) => body(text).map(Document::Comparison),
        (Some(1..), Some(Kind::History)) => body(text).map(Document::History),
        (Some(1..), Some(Kind::Bisection)) => body(text).map(Document::Bisection),
        (Some(1..), Some(Kind::Check)) => body(text).map(Document::Check),
        (Some(1..), Some(Kind::Spike)) => body(text).map(Document::Spike),
        (Some(1..), Some(Kind::Soak)) => body(text).map(Document::Soak),
        (Some(1..), Some(Kind::Tuning)) => body(text).map(Document::Tuning),
        _ => Err(format!("it is JSON without the `schema` and `kind` of a Kneepoint report. {GIVE_A_REPORT}")),
    }
}

fn body<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
        let (line, column) = (error.inner().line(), error.inner().column());
        // The message quotes the offending value, which can be of any length.
        let message = error.inner().to_string();
        let cause = humanize::cut(message.trim_end_matches(&format!(" at line {line} column {column}")), 200);
        let field = humanize::cut(&error.path().to_string(), 200);
        format!("it is damaged at line {line} column {column}, in `{field}`: {cause}. {RESTORE}")
    })
}

/// The parser's own limit does not cover the fields that it skips.
fn line_too_deep(text: &str) -> Option<usize> {
    let (mut line, mut depth, mut in_string) = (1, 0_usize, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\n' => line += 1,
            b'"' => in_string = !in_string,
            b'\\' if in_string => drop(bytes.next()),
            b'[' | b'{' if !in_string && depth == MAX_DEPTH => return Some(line),
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}
