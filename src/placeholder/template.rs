//! Text with its placeholders resolved as far as they can be before the gate.

use super::column::Column;
use super::scope::Scope;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode, percent_encode_byte};
use rand::{Rng as _, RngExt as _};
use serde_json::value::RawValue;
use std::sync::Arc;

const ALPHABET: &[u8; 62] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const ALL_BUT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Plan text, ready to be filled in for each call.
#[derive(Clone, Debug, Default)]
pub struct Template {
    parts: Vec<Part>,
}

/// A value that cannot go where the plan puts it, such as a line break in a header.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadValue(pub(crate) String);

#[derive(Clone, Debug)]
enum Part {
    Literal(Vec<u8>),
    Slot(Slot),
}

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub source: Source,
    pub filter: Option<Filter>,
    pub escaping: Escaping,
}

#[derive(Clone, Debug)]
pub(super) enum Source {
    Fixed(String),
    Worker,
    Seq,
    Unique,
    Each(Arc<[String]>),
    RandomText(usize),
    RandomInt(i64, i64),
    Local(usize),
    Data { file: usize, column: Arc<Column> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Filter {
    Base64,
    Hex,
    Number,
}

/// Where a value goes, which decides how it is kept from becoming syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Escaping {
    /// As it is: an argument, a bound parameter, a length-prefixed string.
    Raw,
    /// Percent-encoded.
    Url,
    /// A whole path with its query, in which only what cannot stand in a request line is percent-encoded.
    Path,
    /// Refused if it holds a line break or another control character.
    Header,
    /// Escaped for the inside of a JSON string.
    JsonString,
}

impl Template {
    /// The whole text, if nothing in it changes between calls.
    pub fn constant(&self) -> Option<&[u8]> {
        match self.parts.as_slice() {
            [] => Some(&[]),
            [Part::Literal(bytes)] => Some(bytes),
            _ => None,
        }
    }

    /// Appends the text, filled in for the current call, to `out`.
    pub fn render(&self, scope: &mut Scope, out: &mut Vec<u8>) -> Result<(), BadValue> {
        for part in &self.parts {
            match part {
                Part::Literal(bytes) => out.extend_from_slice(bytes),
                Part::Slot(slot) => slot.render(scope, out)?,
            }
        }
        Ok(())
    }

    pub(crate) fn render_string(&self, scope: &mut Scope) -> Result<String, BadValue> {
        let mut out = Vec::new();
        self.render(scope, &mut out)?;
        Ok(String::from_utf8_lossy(&out).into_owned())
    }

    pub(crate) fn push_literal(&mut self, bytes: impl AsRef<[u8]>) {
        match self.parts.last_mut() {
            Some(Part::Literal(last)) => last.extend_from_slice(bytes.as_ref()),
            _ if bytes.as_ref().is_empty() => {}
            _ => self.parts.push(Part::Literal(bytes.as_ref().to_vec())),
        }
    }

    /// Makes the text between the values that change fit for a request line.
    pub(super) fn with_legal_literals(mut self) -> Self {
        for part in &mut self.parts {
            if let Part::Literal(bytes) = part {
                encode_illegal(&std::mem::take(bytes), bytes);
            }
        }
        self
    }

    pub(crate) fn append(&mut self, other: Self) {
        for part in other.parts {
            match part {
                Part::Literal(bytes) => self.push_literal(bytes),
                slot @ Part::Slot(_) => self.parts.push(slot),
            }
        }
    }

    /// A value that is already known is rendered now, and costs nothing under load.
    pub(super) fn push_slot(&mut self, slot: Slot) -> Result<(), BadValue> {
        if matches!(slot.source, Source::Fixed(_)) {
            let mut bytes = Vec::new();
            slot.render(&mut Scope::blank(), &mut bytes)?;
            self.push_literal(bytes);
        } else {
            self.parts.push(Part::Slot(slot));
        }
        Ok(())
    }
}

impl Slot {
    /// Tries every value of a list or a column, so that a bad one is not met under load and blamed on the server.
    pub(super) fn check_values(&self) -> Result<(), BadValue> {
        let can_fail =
            self.filter == Some(Filter::Number) || matches!(self.escaping, Escaping::Path | Escaping::Header);
        let (count, file) = match &self.source {
            Source::Each(values) if can_fail => (values.len(), 0),
            Source::Data { file, column } if can_fail => (column.len(), *file),
            _ => return Ok(()),
        };
        let (mut scope, mut out) = (Scope { rows: vec![0; file + 1], ..Scope::blank() }, Vec::new());
        (0..count).try_for_each(|position| {
            out.clear();
            (scope.each, scope.rows[file]) = (position, position);
            self.render(&mut scope, &mut out)
                .map_err(|error| BadValue(format!("in value {} of {count}, {error}", position + 1)))
        })
    }

    fn render(&self, scope: &mut Scope, out: &mut Vec<u8>) -> Result<(), BadValue> {
        if self.filter.is_none() && (self.source.is_plain() || self.escaping == Escaping::Raw) {
            self.source.write(scope, out);
            return Ok(());
        }
        let [mut value, mut filtered] = std::mem::take(&mut scope.scratch);
        value.clear();
        filtered.clear();
        self.source.write(scope, &mut value);
        let landed = match self.filter {
            Some(filter) => filter.apply(&value, &mut filtered).and_then(|()| self.escaping.escape(&filtered, out)),
            None => self.escaping.escape(&value, out),
        };
        scope.scratch = [value, filtered];
        landed
    }
}

impl Source {
    /// Its values are letters, digits and signs, which need no escaping anywhere.
    pub(super) fn is_plain(&self) -> bool {
        matches!(self, Self::Worker | Self::Seq | Self::Unique | Self::RandomText(_) | Self::RandomInt(..))
    }

    fn write(&self, scope: &mut Scope, out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        let text = match self {
            Self::Fixed(text) => text,
            Self::Worker => digits.format(scope.worker),
            Self::Seq => digits.format(scope.seq),
            Self::Unique => {
                out.extend_from_slice(scope.unique_prefix.as_bytes());
                digits.format(scope.unique_count)
            }
            Self::Each(values) => &values[scope.each % values.len()],
            Self::RandomText(length) => return write_random_text(*length, scope, out),
            Self::RandomInt(low, high) => digits.format(scope.random.random_range(*low..=*high)),
            Self::Local(slot) => scope.locals.get(*slot).map_or("", String::as_str),
            Self::Data { file, column } => column.get(scope.rows.get(*file).map_or(0, |row| row % column.len())),
        };
        out.extend_from_slice(text.as_bytes());
    }
}

fn write_random_text(length: usize, scope: &mut Scope, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + length, 0);
    scope.random.fill_bytes(&mut out[start..]);
    // Slightly uneven, which a payload can afford; rejection sampling would cost several times more.
    for byte in &mut out[start..] {
        *byte = ALPHABET[(usize::from(*byte) * ALPHABET.len()) >> 8];
    }
}

impl Filter {
    fn apply(self, value: &[u8], out: &mut Vec<u8>) -> Result<(), BadValue> {
        match self {
            Self::Base64 => {
                out.resize(value.len().div_ceil(3) * 4, 0);
                BASE64.encode_slice(value, out).expect("the buffer has the encoded length");
            }
            Self::Hex => {
                out.resize(value.len() * 2, 0);
                hex::encode_to_slice(value, out).expect("the buffer has the encoded length");
            }
            Self::Number => {
                // As text, since a number may have more digits than any machine type holds.
                let is_number = |json: &RawValue| matches!(json.get().as_bytes(), [b'-' | b'0'..=b'9', ..]);
                if !serde_json::from_slice(value).is_ok_and(is_number) {
                    return Err(BadValue(format!("{} is not a number, as `| number` needs", shown(value))));
                }
                out.extend_from_slice(value.trim_ascii());
            }
        }
        Ok(())
    }
}

impl Escaping {
    pub(crate) fn escape(self, value: &[u8], out: &mut Vec<u8>) -> Result<(), BadValue> {
        match self {
            Self::Url => {
                percent_encode(value, ALL_BUT_UNRESERVED).for_each(|piece| out.extend_from_slice(piece.as_bytes()))
            }
            Self::Path if !value.starts_with(b"/") => {
                return Err(BadValue(format!(
                    "{} is not a path; a placeholder that is the whole path needs a value that starts with `/`, \
                     with no scheme or host",
                    shown(value)
                )));
            }
            Self::Path => encode_illegal(value, out),
            Self::Header if value.iter().any(|&byte| byte.is_ascii_control() && byte != b'\t') => {
                return Err(BadValue(
                    "a header value holds a line break or control character; remove it, or encode it with `| base64`"
                        .into(),
                ));
            }
            Self::Raw | Self::Header => out.extend_from_slice(value),
            Self::JsonString => {
                let opening_quote = out.len();
                serde_json::to_writer(&mut *out, &String::from_utf8_lossy(value)).expect("a vector takes any write");
                out.pop();
                out.remove(opening_quote);
            }
        }
        Ok(())
    }
}

/// Whole or not at all, because part of a secret would not be recognised and hidden.
fn shown(value: &[u8]) -> String {
    match value.len() {
        0 => "an empty value".into(),
        1..=200 => format!("`{}`", String::from_utf8_lossy(value)),
        length => format!("a value of {length} bytes"),
    }
}

/// Leaves a URL's own syntax alone, escapes that are already there included.
pub(crate) fn encode_illegal(text: &[u8], out: &mut Vec<u8>) {
    for (position, &byte) in text.iter().enumerate() {
        let is_legal = match byte {
            b'%' => text.get(position + 1..position + 3).is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit)),
            _ => byte.is_ascii_graphic() && !br##""#<>\^`{|}"##.contains(&byte),
        };
        if is_legal {
            out.push(byte);
        } else {
            out.extend_from_slice(percent_encode_byte(byte).as_bytes());
        }
    }
}
