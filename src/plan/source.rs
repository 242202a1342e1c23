//! A TOML file that remembers where each key stood, so that any later complaint can give a line.

use crate::input::{read_text, without_bom};
use crate::secrets::Literals;
use crate::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(crate) const MAX_BYTES: u64 = 1 << 20;
const MAX_DEPTH: usize = 32;

/// The keys and list positions that lead to a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct At(Vec<PathPart>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum PathPart {
    Name(String),
    Index(usize),
}

/// Something wrong at one place in a file.
#[derive(Clone, Debug)]
pub(crate) struct Mistake {
    at: At,
    message: String,
}

impl At {
    pub fn key(&self, name: &str) -> Self {
        Self([self.0.as_slice(), &[PathPart::Name(name.to_owned())]].concat())
    }

    pub fn index(&self, position: usize) -> Self {
        Self([self.0.as_slice(), &[PathPart::Index(position)]].concat())
    }

    pub fn mistake(&self, message: impl Display) -> Mistake {
        Mistake { at: self.clone(), message: message.to_string() }
    }
}

impl Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, key) in self.0.iter().enumerate() {
            match key {
                PathPart::Name(name) if depth == 0 => f.write_str(name)?,
                PathPart::Name(name) => write!(f, ".{name}")?,
                PathPart::Index(position) => write!(f, "[{position}]")?,
            }
        }
        Ok(())
    }
}

/// A parsed file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    name: String,
    text: String,
    value: Value,
    offsets: BTreeMap<At, usize>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&path.display().to_string(), &read_text(path, MAX_BYTES)?)
    }

    pub fn parse(name: &str, text: &str) -> Result<Self> {
        // TOML keeps the CRs of a multi-line string, and they would reach generated files.
        let text = without_bom(text).replace("\r\n", "\n");
        let mut source = Self { name: name.to_owned(), text: text.clone(), ..Self::default() };
        let table = DeTable::parse(&text).map_err(|error| {
            Error::Refused(format!(
                "{}: not valid TOML: {}",
                source.location(error.span().map(|span| span.start)),
                error.message()
            ))
        })?;
        source.value = source.table(table.get_ref(), &At::default()).map_err(|mistake| source.refuse(mistake))?;
        Ok(source)
    }

    /// A document that flags built, so it has no lines.
    pub fn generated(name: &str, value: Value) -> Self {
        Self { name: name.to_owned(), value, ..Self::default() }
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(&self.value).map_err(|error| {
            let at = error.path().iter().fold(At::default(), |at, segment| match segment {
                Segment::Seq { index } => at.index(*index),
                Segment::Map { key } => at.key(key),
                _ => at,
            });
            self.refuse(at.mistake(in_plan_words(&self.hide(&error.inner().to_string()))))
        })
    }

    pub fn refuse(&self, mistake: Mistake) -> Error {
        let Mistake { at, message } = mistake;
        let offset = (1..=at.0.len()).rev().find_map(|depth| self.offsets.get(&At(at.0[..depth].to_vec())));
        let separator = if at.0.is_empty() { "" } else { ": " };
        Error::Refused(format!("{}: {at}{separator}{}", self.location(offset.copied()), self.hide(&message)))
    }

    /// A complaint may quote any of the file's values.
    fn hide(&self, message: &str) -> String {
        Literals::of(&self.value, &[], &[]).secrets().hide(message)
    }

    /// Comes before decoding, so that a newer file is not taken for a misspelt one.
    pub fn require_format(&self, kind: &str, version: u32) -> Result<()> {
        let newer = self.value()["schema"].as_u64().filter(|&schema| schema != u64::from(version));
        newer.map_or(Ok(()), |schema| {
            let problem = format!("this Kneepoint reads {kind} format {version}, not {schema}; upgrade Kneepoint");
            Err(self.refuse(At::default().key("schema").mistake(problem)))
        })
    }

    fn location(&self, offset: Option<usize>) -> String {
        match offset {
            Some(offset) => {
                let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
                format!("{}:{line}", self.name)
            }
            None => self.name.clone(),
        }
    }

    fn table(&mut self, table: &DeTable<'_>, at: &At) -> Result<Value, Mistake> {
        // The file's order is the order of operations and services.
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let members = entries.into_iter().map(|(key, value)| {
            let value = self.convert(value, at.key(key.get_ref()), key.span().start)?;
            Ok((key.get_ref().to_string(), value))
        });
        members.collect::<Result<_, _>>().map(Value::Object)
    }

    fn convert(&mut self, value: &Spanned<DeValue<'_>>, at: At, offset: usize) -> Result<Value, Mistake> {
        self.offsets.insert(at.clone(), offset);
        if at.0.len() > MAX_DEPTH {
            return Err(at.mistake(format_args!("nested deeper than the limit of {MAX_DEPTH} levels; flatten it")));
        }
        let number = |number: Option<serde_json::Number>| {
            number.map(Value::Number).ok_or_else(|| {
                at.mistake("the number is out of range; use a finite one that fits in 64 bits, or put it in quotes")
            })
        };
        match value.get_ref() {
            DeValue::String(text) => Ok(text.as_ref().into()),
            DeValue::Boolean(flag) => Ok((*flag).into()),
            DeValue::Datetime(moment) => Ok(moment.to_string().into()),
            DeValue::Integer(digits) => number(
                i128::from_str_radix(digits.as_str(), digits.radix()).ok().and_then(serde_json::Number::from_i128),
            ),
            DeValue::Float(digits) => number(digits.as_str().parse().ok().and_then(serde_json::Number::from_f64)),
            DeValue::Table(table) => self.table(table, &at),
            DeValue::Array(items) => {
                let items = items.iter().enumerate();
                items.map(|(position, item)| self.convert(item, at.index(position), item.span().start)).collect()
            }
        }
    }
}

/// serde speaks of fields, structs and machine types; a plan's author knows keys, tables and numbers.
fn in_plan_words(message: &str) -> String {
    for (serde_words, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((wrong, expected)) =
            message.strip_prefix(serde_words).and_then(|rest| rest.rsplit_once("`, expected "))
        {
            let valid: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
            let hint = crate::humanize::did_you_mean(wrong, valid.iter().copied());
            return format!("unknown {noun} `{wrong}`{hint} (valid here: {})", valid.join(", "));
        }
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("the key {key} is missing");
    }
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.to_owned() };
    let expected = match expected {
        "u16" | "u32" | "u64" | "usize" => "a whole number that is not negative",
        "f64" => "a number",
        "a sequence" => "a list in square brackets",
        "a boolean" => "true or false, without quotes",
        table if table == "a map" || table.starts_with("struct ") => "a table",
        other => other,
    };
    let found = match found.split_once(": ").map_or(found, |(_, found)| found) {
        "map" => "a table",
        "sequence" => "a list",
        other => other,
    };
    format!("expected {expected}, found {}", crate::humanize::cut(found, 80))
}
