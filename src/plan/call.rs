//! One call of a plan, checked as far as that can be done without its protocol.

use super::duration::Think;
use super::file::{CallKeys, Expect};
use super::select::Select;
use super::source::{At, Mistake};
use super::stream::Stream;
use crate::driver::protocols::{PROTOCOLS, Protocol, ReplyPart};
use serde_json::Value;

/// A request, and what to make of its reply.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub at: At,
    pub protocol: &'static Protocol,
    pub request: Value,
    pub stream: Stream,
    pub select: Select,
    /// Its `equals` and `contains` still hold their placeholders.
    pub expect: Expect,
    /// Those of `expect`; empty for any 2xx.
    pub statuses: Vec<u16>,
    /// Full placeholder names, such as `captured.id`, and where their values come from.
    pub captures: Vec<(String, Select)>,
    /// In a flow, the pause before the next step.
    pub think: Option<Think>,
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
        let select = match keys.selects.as_slice() {
            [] => Select::Whole,
            [written] => Select::check(written, protocol, &at.key("select"))?,
            _ => return Err(at.key("select_header").mistake("use `select` or `select_header`, not both")),
        };
        let expect = keys.expect.cloned().unwrap_or_default();
        let statuses = check_expect(&expect, protocol, &at.key("expect"))?;
        let captures = captures(capture, &select, protocol, &at.key("capture"))?;
        Ok(Self {
            stream: Stream::check(&request, protocol, &at.key(protocol.key))?,
            at: at.clone(),
            protocol,
            request,
            select,
            expect,
            statuses,
            captures,
            think: None,
        })
    }
}

fn captures(
    capture: Option<&Value>,
    select: &Select,
    protocol: &Protocol,
    at: &At,
) -> Result<Vec<(String, Select)>, Mistake> {
    const SHAPE: &str = r#"expected a name, or a table of names and JSONPaths such as { id = "$.id" }"#;
    let named = |name: &str, select: Select| super::check_name(name, at).map(|()| (format!("captured.{name}"), select));
    match capture {
        None => Ok(Vec::new()),
        Some(Value::String(name)) => Ok(vec![named(name, select.clone())?]),
        Some(Value::Object(paths)) => {
            paths.iter().map(|(name, path)| named(name, Select::check(path, protocol, &at.key(name))?)).collect()
        }
        Some(_) => Err(at.mistake(SHAPE)),
    }
}

/// Gives the statuses that it lists.
fn check_expect(expect: &Expect, protocol: &Protocol, at: &At) -> Result<Vec<u16>, Mistake> {
    let Protocol { key, reply_parts, .. } = protocol;
    if expect.status.is_some() && !reply_parts.contains(&ReplyPart::Status) {
        return Err(at
            .key("status")
            .mistake(format_args!("only HTTP has a status to expect; a {key} call fails on any error")));
    }
    if expect.rows.is_some() && !reply_parts.contains(&ReplyPart::Rows) {
        return Err(at.key("rows").mistake(format_args!("a {key} reply has no rows; use `length`")));
    }
    statuses(expect.status.as_ref(), &at.key("status"))
}

/// Reads one HTTP status or a list of them.
pub(super) fn statuses(written: Option<&Value>, at: &At) -> Result<Vec<u16>, Mistake> {
    let listed = match written {
        Some(Value::Array(statuses)) if !statuses.is_empty() => statuses.as_slice(),
        other => other.map(std::slice::from_ref).unwrap_or_default(),
    };
    let status = |status: &Value| match status.as_u64() {
        Some(status @ 200..=599) => Ok(status as u16),
        _ => Err(at.mistake(format_args!("{status} is not a status from 200 to 599, or a list of them"))),
    };
    listed.iter().map(status).collect()
}
