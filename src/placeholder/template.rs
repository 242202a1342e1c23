//! Text with its placeholders resolved as far as they can be before the gate.

use super::column::DataColumn;
use super::escaping::{BadValue, Escaping, encode_illegal};
use super::filter::Filter;
use super::scope::Scope;
use super::value::{Type, Typed};
use rand::{Rng as _, RngExt as _};
use std::io::Write as _;
use std::sync::Arc;
use std::time::SystemTime;

const ALPHABET: &[u8; 62] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// Plan text, ready to be filled in for each call.
#[derive(Clone, Debug, Default)]
pub struct Template {
    parts: Vec<TemplatePart>,
}

#[derive(Clone, Debug)]
enum TemplatePart {
    Literal(Vec<u8>),
    Slot(Slot),
    /// `?`, or `&` if the text so far has a query already.
    BeforeQuery,
}

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub source: SlotSource,
    pub filters: Vec<Filter>,
    pub escaping: Escaping,
}

#[derive(Clone, Debug)]
pub(super) enum SlotSource {
    Fixed(Typed),
    Worker,
    Seq,
    Unique,
    Each(Arc<[String]>),
    RandomText(usize),
    RandomInt(i64, i64),
    Uuid,
    Now(TimeFormat),
    /// One that is optional is empty until the server has set it.
    Cookie {
        name: String,
        is_optional: bool,
    },
    Local(usize),
    Data {
        file: usize,
        column: Arc<DataColumn>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum TimeFormat {
    Rfc3339,
    Seconds,
    Milliseconds,
}

impl Template {
    /// The whole text, if nothing in it changes between calls.
    pub fn constant(&self) -> Option<&[u8]> {
        match self.parts.as_slice() {
            [] => Some(&[]),
            [TemplatePart::Literal(bytes)] => Some(bytes),
            _ => None,
        }
    }

    /// Appends the text, filled in for the current call, to `out`.
    pub fn render(&self, scope: &mut Scope, out: &mut Vec<u8>) -> Result<(), BadValue> {
        let start = out.len();
        for part in &self.parts {
            match part {
                TemplatePart::Literal(bytes) => out.extend_from_slice(bytes),
                TemplatePart::BeforeQuery => out.push(before_query(&out[start..])),
                TemplatePart::Slot(slot) => slot.render(scope, out)?,
            }
        }
        Ok(())
    }

    pub(crate) fn render_string(&self, scope: &mut Scope) -> Result<String, BadValue> {
        let mut out = Vec::new();
        self.render(scope, &mut out)?;
        Ok(String::from_utf8_lossy(&out).into_owned())
    }

    pub(crate) fn literal(bytes: impl AsRef<[u8]>) -> Self {
        let mut template = Self::default();
        template.push_literal(bytes);
        template
    }

    pub(crate) fn push_literal(&mut self, bytes: impl AsRef<[u8]>) {
        if let Some(TemplatePart::Literal(last)) = self.parts.last_mut() {
            last.extend_from_slice(bytes.as_ref());
        } else if !bytes.as_ref().is_empty() {
            self.parts.push(TemplatePart::Literal(bytes.as_ref().to_vec()));
        }
    }

    /// Adds a query to a path, which may have one already.
    pub(crate) fn append_query(&mut self, query: Self) {
        match self.constant().map(before_query) {
            Some(separator) => self.push_literal([separator]),
            None => self.parts.push(TemplatePart::BeforeQuery),
        }
        self.append(query);
    }

    /// Makes the text between the values that change fit for a request line.
    pub(super) fn with_legal_literals(mut self) -> Self {
        for part in &mut self.parts {
            if let TemplatePart::Literal(bytes) = part {
                encode_illegal(&std::mem::take(bytes), bytes);
            }
        }
        self
    }

    pub(crate) fn append(&mut self, other: Self) {
        for part in other.parts {
            match part {
                TemplatePart::Literal(bytes) => self.push_literal(bytes),
                changing => self.parts.push(changing),
            }
        }
    }

    /// A value that is already known is rendered now, and costs nothing under load.
    pub(super) fn push_slot(&mut self, slot: Slot) -> Result<(), BadValue> {
        if matches!(slot.source, SlotSource::Fixed(_)) {
            let mut bytes = Vec::new();
            slot.render(&mut Scope::blank(), &mut bytes)?;
            self.push_literal(bytes);
        } else {
            self.parts.push(TemplatePart::Slot(slot));
        }
        Ok(())
    }
}

fn before_query(path: &[u8]) -> u8 {
    if path.contains(&b'?') { b'&' } else { b'?' }
}

impl Slot {
    /// Tries every value of a list or a column, so that a bad one is not met under load and blamed on the server.
    pub(super) fn check_values(&self) -> Result<(), BadValue> {
        if let SlotSource::Data { column, .. } = &self.source
            && let Some(line) = column.first_null
            && !self.filters.contains(&Filter::Json)
        {
            return Err(BadValue(format!(
                "it is null on line {line} of its file; give it a value or \"\", or add `| json` to send the null"
            )));
        }
        let can_fail = self.filters.iter().any(|filter| matches!(filter, Filter::Number | Filter::First))
            || matches!(self.escaping, Escaping::Path | Escaping::Header);
        let (count, file) = match &self.source {
            SlotSource::Each(values) if can_fail => (values.len(), 0),
            SlotSource::Data { file, column } if can_fail => (column.len(), *file),
            _ => return Ok(()),
        };
        let (mut scope, mut out) = (Scope { rows: vec![0; file + 1], ..Scope::blank() }, Vec::new());
        for position in 0..count {
            out.clear();
            (scope.each, scope.rows[file]) = (position, position);
            self.render(&mut scope, &mut out)
                .map_err(|error| BadValue(format!("in value {} of {count}, {error}", position + 1)))?;
        }
        Ok(())
    }

    fn render(&self, scope: &mut Scope, out: &mut Vec<u8>) -> Result<(), BadValue> {
        if self.filters.is_empty() && (self.source.is_plain() || self.escaping == Escaping::Raw) {
            return self.source.write(scope, out).map(drop);
        }
        let [mut value, mut filtered] = std::mem::take(&mut scope.scratch);
        value.clear();
        let mut of = self.source.write(scope, &mut value)?;
        for filter in &self.filters {
            filtered.clear();
            of = filter.apply(&value, of, &mut filtered)?;
            std::mem::swap(&mut value, &mut filtered);
        }
        let landed = self.escaping.escape(&value, out);
        scope.scratch = [value, filtered];
        landed
    }
}

impl SlotSource {
    /// Its values are letters, digits and signs, which need no escaping anywhere.
    pub(super) fn is_plain(&self) -> bool {
        matches!(self, Self::Worker | Self::Seq | Self::Unique | Self::RandomText(_) | Self::RandomInt(..) | Self::Uuid)
    }

    fn write(&self, scope: &mut Scope, out: &mut Vec<u8>) -> Result<Type, BadValue> {
        let (mut digits, mut uuid) = (itoa::Buffer::new(), [0; uuid::fmt::Hyphenated::LENGTH]);
        let (text, of): (&str, _) = match self {
            Self::Fixed(value) => (&value.text, value.of),
            Self::Worker => (digits.format(scope.worker), Type::Other),
            Self::Seq => (digits.format(scope.seq), Type::Other),
            Self::Unique => {
                out.extend_from_slice(scope.unique_prefix.as_bytes());
                (digits.format(scope.unique_count), Type::String)
            }
            Self::Each(values) => (&values[scope.each % values.len()], Type::Unknown),
            Self::RandomText(length) => {
                write_random_text(*length, scope, out);
                ("", Type::String)
            }
            Self::RandomInt(low, high) => (digits.format(scope.random.random_range(*low..=*high)), Type::Other),
            Self::Uuid => (random_uuid(scope).hyphenated().encode_lower(&mut uuid), Type::String),
            Self::Now(format) => return Ok(format.write(scope.fixed_time.unwrap_or_else(SystemTime::now), out)),
            Self::Cookie { name, is_optional } => {
                let value = scope.cookies.as_ref().and_then(|jar| jar.value(name)).or(is_optional.then_some(""));
                let absent = || BadValue(format!("the server has set no cookie `{name}`; first call what sets it"));
                (value.ok_or_else(absent)?, Type::Unknown)
            }
            Self::Local(slot) => scope.locals.get(*slot).map_or(("", Type::Unknown), |value| (&value.text, value.of)),
            Self::Data { file, column } => column.get(scope.rows.get(*file).map_or(0, |row| row % column.len())),
        };
        out.extend_from_slice(text.as_bytes());
        Ok(of)
    }
}

impl TimeFormat {
    fn write(self, now: SystemTime, out: &mut Vec<u8>) -> Type {
        let since_1970 = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let (written, of) = match self {
            Self::Rfc3339 => (write!(out, "{}", humantime::format_rfc3339_millis(now)), Type::String),
            Self::Seconds => (write!(out, "{}", since_1970.as_secs()), Type::Other),
            Self::Milliseconds => (write!(out, "{}", since_1970.as_millis()), Type::Other),
        };
        written.map(|()| of).expect("a vector takes any write")
    }
}

/// Seeded, and still new to a server that has outlived a run with the same seed.
fn random_uuid(scope: &mut Scope) -> uuid::Uuid {
    let mut bytes: [u8; 16] = scope.random.random();
    for (byte, own) in bytes.iter_mut().zip(scope.unique_prefix.bytes()) {
        *byte ^= own;
    }
    uuid::Builder::from_random_bytes(bytes).into_uuid()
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
