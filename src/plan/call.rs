//! One call of a plan, checked as far as that can be done without its protocol.

use super::file::CallKeys;
use super::source::{At, Mistake};
use crate::driver::protocols::{PROTOCOLS, Protocol, ReplyPart};
use serde_json::Value;
use serde_json_path::JsonPath;

/// A request, and what to make of its reply.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub at: At,
    pub protocol: &'static Protocol,
    pub request: Value,
    pub select: Select,
    pub expect: Expect,
    /// Full placeholder names, such as `captured.id`, and where their values come from.
    pub captures: Vec<(String, Select)>,
}

/// A part of a reply.
#[derive(Clone, Debug, Default)]
pub(crate) enum Select {
    #[default]
    Whole,
    Header(String),
    Path {
        text: String,
        path: JsonPath,
        can_match_many: bool,
    },
}

/// What a reply must be. `equals` and `contains` still hold their placeholders.
#[derive(Clone, Debug, Default)]
pub(crate) struct Expect {
    /// Empty for any 2xx.
    pub statuses: Vec<u16>,
    pub equals: Option<Value>,
    pub contains: Option<String>,
    pub present: Option<bool>,
    pub length: Option<u64>,
    pub rows: Option<u64>,
}

impl Call {
    pub(super) fn check(keys: CallKeys<'_>, capture: Option<&Value>, at: &At) -> Result<Self, Mistake> {
        let (protocol, request) = match keys.requests.as_slice() {
            [one] => one.clone(),
            [] => {
                let keys: Vec<_> = PROTOCOLS.iter().map(|protocol| protocol.key).collect();
                return Err(at.mistake(format_args!("has no call; add one of the keys {}", keys.join(", "))));
            }
            [(Protocol { key: first, .. }, _), (Protocol { key: second, .. }, _), ..] => {
                let problem = format_args!("a call has one protocol; remove `{first}` or `{second}`");
                return Err(at.key(second).mistake(problem));
            }
        };
        let (key, has_headers) = (protocol.key, protocol.reply_parts.contains(&ReplyPart::Headers));
        let select = match (keys.select, keys.select_header) {
            (None, None) => Select::Whole,
            (Some(path), None) => Select::path(path, &at.key("select"))?,
            (None, Some(name)) if has_headers => Select::Header(name.to_ascii_lowercase()),
            (None, Some(_)) => {
                return Err(at
                    .key("select_header")
                    .mistake(format_args!("a {key} reply has no headers; use `select`")));
            }
            (Some(_), Some(_)) => {
                return Err(at.key("select_header").mistake("use `select` or `select_header`, not both"));
            }
        };
        let expect = keys.expect.map(|expect| Expect::check(expect, protocol, &at.key("expect"))).transpose()?;
        let captures = captures(capture, &select, &at.key("capture"))?;
        Ok(Self { at: at.clone(), protocol, request, select, expect: expect.unwrap_or_default(), captures })
    }
}

fn captures(capture: Option<&Value>, select: &Select, at: &At) -> Result<Vec<(String, Select)>, Mistake> {
    const SHAPE: &str = r#"expected a name, or a table of names and JSONPaths such as { id = "$.id" }"#;
    let named = |name: &str, select: Select| super::check_name(name, at).map(|()| (format!("captured.{name}"), select));
    match capture {
        None => Ok(Vec::new()),
        Some(Value::String(name)) => Ok(vec![named(name, select.clone())?]),
        Some(Value::Object(paths)) => paths
            .iter()
            .map(|(name, path)| {
                named(name, Select::path(path.as_str().ok_or_else(|| at.mistake(SHAPE))?, &at.key(name))?)
            })
            .collect(),
        Some(_) => Err(at.mistake(SHAPE)),
    }
}

impl Select {
    /// The JSONPath parser recurses, and backtracks at every level.
    const MAX_NESTING: usize = 6;
    const MAX_LENGTH: usize = 1024;

    fn path(text: &str, at: &At) -> Result<Self, Mistake> {
        let depths = text.chars().scan(0_usize, |depth, character| {
            *depth = match character {
                '[' | '(' => *depth + 1,
                ']' | ')' => depth.saturating_sub(1),
                _ => *depth,
            };
            Some(*depth)
        });
        if text.len() > Self::MAX_LENGTH || depths.max() > Some(Self::MAX_NESTING) {
            let (length, nesting) = (Self::MAX_LENGTH, Self::MAX_NESTING);
            return Err(at.mistake(format_args!(
                "a JSONPath may have {length} bytes and {nesting} levels of brackets; simplify it"
            )));
        }
        let standard = super::member_names::bracketed(text);
        let path = JsonPath::parse(&standard).map_err(|_| {
            at.mistake(format_args!(
                "`{text}` is not a JSONPath; start with `$`, and write a member as `.id` or `['any name']`, an item as \
                 `[0]`, and a filter as `[?@.id == 7]`"
            ))
        })?;
        let unquoted: String = standard.split(['\'', '"']).step_by(2).collect();
        let can_match_many = unquoted.contains(['*', '?', ':', ',']) || unquoted.contains("..");
        Ok(Self::Path { text: text.to_owned(), path, can_match_many })
    }
}

impl std::fmt::Display for Select {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Whole => f.write_str("the reply"),
            Self::Header(name) => write!(f, "the header {name}"),
            Self::Path { text, .. } => f.write_str(text),
        }
    }
}

impl Expect {
    fn check(expect: &super::file::Expect, protocol: &Protocol, at: &At) -> Result<Self, Mistake> {
        let Protocol { key, reply_parts, .. } = protocol;
        if expect.status.is_some() && !reply_parts.contains(&ReplyPart::Status) {
            return Err(at
                .key("status")
                .mistake(format_args!("only HTTP has a status to expect; a {key} call fails on any error")));
        }
        if expect.rows.is_some() && !reply_parts.contains(&ReplyPart::Rows) {
            return Err(at.key("rows").mistake(format_args!("a {key} reply has no rows; use `length`")));
        }
        let listed = match &expect.status {
            Some(Value::Array(statuses)) if !statuses.is_empty() => statuses.as_slice(),
            other => other.as_slice(),
        };
        let statuses = listed.iter().map(|status| match status.as_u64() {
            Some(status @ 200..=599) => Ok(status as u16),
            _ => Err(at
                .key("status")
                .mistake(format_args!("{status} is not a status from 200 to 599, or a list of them"))),
        });
        Ok(Self {
            statuses: statuses.collect::<Result<_, _>>()?,
            equals: expect.equals.clone(),
            contains: expect.contains.clone().map(|text| text.0),
            present: expect.present,
            length: expect.length,
            rows: expect.rows,
        })
    }
}
