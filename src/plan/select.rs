//! The part of a reply that a plan selects or captures.

use super::source::{At, Mistake};
use crate::driver::html::Selector;
use crate::driver::json_walk::{self, PathSegment};
use crate::driver::protocols::{Protocol, ReplyPart};
use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::Value;
use serde_json_path::JsonPath;
use std::fmt;

/// The parsers recurse, and the one for JSONPath backtracks at every level.
const MAX_NESTING: usize = 6;
const MAX_LENGTH: usize = 1024;
const MAX_COMPILED_BYTES: usize = 4 << 20;
const SHAPES: &str =
    r#"write a JSONPath such as "$.id", { css = "…", attribute = "…" }, { header = "…" } or { regex = "…" }"#;

#[derive(Clone, Debug, Default)]
pub(crate) enum Select {
    #[default]
    Whole,
    Header(String),
    Path {
        text: String,
        path: JsonPath,
        can_match_many: bool,
        /// If it is only names and numbers.
        steps: Option<Vec<PathSegment>>,
    },
    /// The first element that matches: its attribute, or else its text.
    Element {
        text: String,
        selector: Selector,
        attribute: Option<String>,
    },
    /// The first match: its first group, or else all of it.
    Match {
        pattern: Regex,
        within: Box<Self>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SelectTable {
    css: Option<String>,
    attribute: Option<String>,
    header: Option<String>,
    regex: Option<String>,
}

impl Select {
    pub(super) fn check(written: &Value, protocol: &Protocol, at: &At) -> Result<Self, Mistake> {
        let table = match written {
            Value::String(text) => return Self::path(text, at),
            Value::Object(_) => SelectTable::deserialize(written).map_err(|error| at.mistake(error))?,
            _ => return Err(at.mistake(SHAPES)),
        };
        let part = match (table.css, table.attribute, table.header) {
            (Some(text), attribute, None) => Self::element(text, attribute, &at.key("css"))?,
            (None, None, Some(name)) if protocol.reply_parts.contains(&ReplyPart::Headers) => {
                Self::Header(name.to_ascii_lowercase())
            }
            (None, None, Some(_)) => {
                let problem = format_args!("a {} reply has no headers; select a part of its content", protocol.key);
                return Err(at.key("header").mistake(problem));
            }
            (None, None, None) if table.regex.is_some() => Self::Whole,
            _ => return Err(at.mistake(SHAPES)),
        };
        let Some(text) = table.regex else { return Ok(part) };
        let at = at.key("regex");
        within_limits("a regex", &text, &at)?;
        let pattern = RegexBuilder::new(&text).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| {
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
            at.mistake(format_args!("`{text}` cannot be used as a regex: {why}; correct it"))
        })?;
        Ok(Self::Match { pattern, within: part.into() })
    }

    fn element(text: String, attribute: Option<String>, at: &At) -> Result<Self, Mistake> {
        within_limits("a CSS selector", &text, at)?;
        let selector = Selector::parse(&text).ok_or_else(|| {
            at.mistake(format_args!(
                r#"`{text}` is not a CSS selector; write one such as `#total` or `input[name="a.b"]`"#
            ))
        })?;
        Ok(Self::Element { text, selector, attribute })
    }

    /// Whether it takes the body, and not only a header.
    pub fn is_in_body(&self) -> bool {
        !matches!(self.outermost(), Self::Header(_))
    }

    pub fn is_in_html(&self) -> bool {
        matches!(self.outermost(), Self::Element { .. })
    }

    fn outermost(&self) -> &Self {
        if let Self::Match { within, .. } = self { within } else { self }
    }

    fn path(text: &str, at: &At) -> Result<Self, Mistake> {
        within_limits("a JSONPath", text, at)?;
        let standard = super::member_names::bracketed(text);
        let path = JsonPath::parse(&standard).map_err(|_| {
            at.mistake(format_args!(
                "`{text}` is not a JSONPath; start with `$`, and write a member as `.id` or `['any name']`, an item as \
                 `[0]`, and a filter as `[?@.id == 7]`"
            ))
        })?;
        let unquoted: String = standard.split(['\'', '"']).step_by(2).collect();
        let can_match_many = unquoted.contains(['*', '?', ':', ',']) || unquoted.contains("..");
        Ok(Self::Path { text: text.to_owned(), path, can_match_many, steps: json_walk::steps(text) })
    }
}

fn within_limits(kind: &str, text: &str, at: &At) -> Result<(), Mistake> {
    let depths = text.chars().scan(0_usize, |depth, character| {
        *depth = match character {
            '[' | '(' => *depth + 1,
            ']' | ')' => depth.saturating_sub(1),
            _ => *depth,
        };
        Some(*depth)
    });
    if text.len() > MAX_LENGTH || depths.max() > Some(MAX_NESTING) {
        let limits =
            format_args!("{kind} may have {MAX_LENGTH} bytes and {MAX_NESTING} levels of brackets; simplify it");
        return Err(at.mistake(limits));
    }
    Ok(())
}

impl fmt::Display for Select {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole => f.write_str("the reply"),
            Self::Header(name) => write!(f, "the header {name}"),
            Self::Path { text, .. } => f.write_str(text),
            Self::Element { text, attribute: None, .. } => write!(f, "the element `{text}`"),
            Self::Element { text, attribute: Some(name), .. } => write!(f, "the attribute {name} of `{text}`"),
            Self::Match { pattern, within } => write!(f, "a match of `{pattern}` in {within}"),
        }
    }
}
