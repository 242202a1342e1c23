//! Reads a saved JSON document, which may be damaged, foreign or from a newer version.

use super::{Document, old_formats};
use crate::analysis::{Comparison, Header};
use crate::secrets::{Secrets, hide_in_report};
use crate::{Error, Result, humanize, input};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use serde_path_to_error::Segment;
use std::borrow::Cow;
use std::collections::HashMap;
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
struct VersionFields {
    schema: Option<Value>,
    kind: Option<Value>,
}

/// The runs inside a comparison, as far as their headers.
#[derive(Deserialize)]
#[expect(dead_code, reason = "it is read only to find damage")]
struct SideHeaders {
    base: SideHeader,
    candidate: SideHeader,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "it is read only to find damage")]
struct SideHeader {
    report: Option<Header>,
}

type Damage = serde_path_to_error::Error<serde_json::Error>;

/// How one kind of document is read.
#[derive(Clone, Copy)]
pub(crate) struct Reader {
    pub kind: &'static str,
    /// The newest version of its format.
    pub schema: u64,
    read: fn(&str) -> Result<Box<dyn Document>, Damage>,
}

impl Reader {
    pub const fn of<D: Document + DeserializeOwned>(kind: &'static str) -> Self {
        Self { kind, schema: 1, read: |text| Ok(Box::new(body::<D>(text)?)) }
    }

    pub const fn with_schema(self, schema: u64) -> Self {
        Self { schema, ..self }
    }
}

/// Opens a file of one of these kinds.
pub(crate) fn load(path: &Path, readers: &[Reader]) -> Result<Box<dyn Document>> {
    read(path).and_then(|text| parse_and_hide(&text, readers)).map_err(|problem| refusal(path, problem))
}

fn refusal(path: &Path, problem: impl Display) -> Error {
    Error::Refused(humanize::printable(&format!("cannot read {}: {problem}", path.display())))
}

fn read(path: &Path) -> Result<String, String> {
    input::read_file(path, MAX_BYTES).and_then(input::into_text).map_err(|cause| format!("{cause}. {GIVE_A_REPORT}"))
}

/// Earlier releases wrote secrets into their reports.
fn parse_and_hide(text: &str, readers: &[Reader]) -> Result<Box<dyn Document>, String> {
    let document = parse(text, readers).map_err(|problem| Secrets::default().hide(&problem))?;
    match hide_in_report(text) {
        Cow::Borrowed(_) => Ok(document),
        Cow::Owned(hidden) => parse(&hidden, readers),
    }
}

pub(super) fn parse(text: &str, readers: &[Reader]) -> Result<Box<dyn Document>, String> {
    let text = input::without_bom(text);
    match text.trim_start().chars().next() {
        Some('{') => {}
        Some(_) => return Err(format!("it does not start with a JSON object. {GIVE_A_REPORT}")),
        None => return Err(format!("it is empty. {GIVE_A_REPORT}")),
    }
    if let Some(line) = line_too_deep(text) {
        return Err(format!("at line {line} it nests deeper than the limit of {MAX_DEPTH} levels. {GIVE_A_REPORT}"));
    }
    let version: VersionFields = serde_json::from_str(text).map_err(|cause| {
        if cause.is_eof() {
            format!("it is cut short at line {} column {}. {RESTORE}", cause.line(), cause.column())
        } else {
            format!("it is not valid JSON: {cause}. {RESTORE}")
        }
    })?;
    let schema = version.schema.as_ref().and_then(Value::as_u64).filter(|&schema| schema > 0);
    let Some((schema, kind)) = schema.zip(version.kind.as_ref().and_then(Value::as_str)) else {
        return Err(format!("it is JSON without the `schema` and `kind` of a Kneepoint report. {GIVE_A_REPORT}"));
    };
    let Some(reader) = readers.iter().find(|reader| reader.kind == kind) else {
        let wanted = humanize::list(readers.iter().map(|reader| format!("`{}`", reader.kind)));
        return Err(format!(
            "its kind is `{}`. Give a report of the kind {}",
            humanize::cut(kind, 40),
            wanted.replace(" and ", " or ")
        ));
    };
    if schema > reader.schema {
        let newest = reader.schema;
        return Err(format!(
            "it has schema {schema}, and this Kneepoint reads up to schema {newest}. Read it with a newer Kneepoint"
        ));
    }
    let mut document = decode(&old_formats::upgrade(text), reader).map_err(|damage| described(&damage, text))?;
    old_formats::fill_in_series(&mut *document);
    Ok(document)
}

fn decode(text: &str, reader: &Reader) -> Result<Box<dyn Document>, Damage> {
    // As a part of the whole, a header would not say where it is damaged.
    if reader.kind == Comparison::KIND {
        body::<SideHeaders>(text)?;
    }
    body::<Header>(text)?;
    (reader.read)(text)
}

fn body<T: DeserializeOwned>(text: &str) -> Result<T, Damage> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
}

/// `stored` is the file's own text, whose lines are not those of an upgraded one.
fn described(damage: &Damage, stored: &str) -> String {
    let (error, path) = (damage.inner(), damage.path());
    let place_in_upgraded = format!(" at line {} column {}", error.line(), error.column());
    // The message quotes the offending value, which can be of any length.
    let cause = humanize::cut(error.to_string().trim_end_matches(&place_in_upgraded), 200);
    if path.iter().len() == 0 {
        return format!("it is damaged: {cause}. {RESTORE}");
    }
    let field = humanize::cut(&path.to_string(), 200);
    let place = place_of(path, stored).map(|(line, column)| format!(" at line {line} column {column},"));
    format!("it is damaged{} in `{field}`: {cause}. {RESTORE}", place.unwrap_or_default())
}

/// The line and the column at which a field's value starts.
fn place_of(path: &serde_path_to_error::Path, text: &str) -> Option<(usize, usize)> {
    let mut value = text;
    for segment in path {
        value = match segment {
            Segment::Seq { index } => serde_json::from_str::<Vec<&RawValue>>(value).ok()?.get(*index).copied()?.get(),
            Segment::Map { key } => serde_json::from_str::<HashMap<String, &RawValue>>(value).ok()?.remove(key)?.get(),
            _ => break,
        };
    }
    let before = &text[..value.as_ptr().addr() - text.as_ptr().addr()];
    let in_its_line = before.rsplit('\n').next()?;
    Some((1 + before.matches('\n').count(), 1 + in_its_line.chars().count()))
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
