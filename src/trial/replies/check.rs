//! Whether one reply is what the plan expects, and the message if it is not.

use super::decoded::{DecodedReply, EXCERPT, Rejection, integer, same, text_of, unchanged, without_line_end};
use crate::driver::json::{self, Decimal};
use crate::driver::{Effect, Failure, MemoryReservation, Placeholders, Reply, Scope, Template, UNREADABLE};
use crate::humanize;
use crate::load::CallError;
use crate::placeholder::value::{Type, Typed};
use crate::plan::call::Call;
use crate::plan::file::Expect;
use crate::plan::secrets::Secrets;
use crate::plan::select::Select;
use crate::plan::source::Mistake;
use crate::record::{Cause, Invariant};
use serde_json::Value;

/// A counter and any number of writes on top of it then fit 128 bits.
const MAX_COUNTER_DIGITS: i128 = 38;

#[derive(Default)]
pub(crate) struct ReplyCheck {
    pub select: Select,
    expect: Expect,
    statuses: Vec<u16>,
    equals: Option<Template>,
    /// The same, if it has no placeholder.
    constant_equals: Option<Value>,
    contains: Option<Template>,
    /// A slot of the scope, and what goes into it.
    captures: Vec<(usize, Select)>,
    pub looks_inside: bool,
    is_counter: bool,
}

/// What a stable read gave after seeding.
pub(crate) struct Baseline {
    bytes: Vec<u8>,
    value: Value,
    _reservation: MemoryReservation,
}

impl ReplyCheck {
    /// Adds the call's captures to `placeholders`, for the calls after it.
    pub fn compile(call: &Call, placeholders: &mut Placeholders) -> Result<Self, Mistake> {
        let (expect, at) = (&call.expect, call.at.key("expect"));
        let equals = expect.equals.as_ref().map(|value| placeholders.json(value)).transpose();
        let equals = equals.map_err(|problem| at.key("equals").mistake(problem))?;
        let contains = expect.contains.as_ref().map(|text| placeholders.text(&text.0)).transpose();
        let has_expectations = expect.equals.is_some() || expect.contains.is_some() || expect.present.is_some();
        Ok(Self {
            select: call.select.clone(),
            expect: expect.clone(),
            statuses: call.statuses.clone(),
            constant_equals: equals.as_ref().and_then(|template| json::parse(template.constant()?).ok()),
            equals,
            contains: contains.map_err(|problem| at.key("contains").mistake(problem))?,
            captures: call
                .captures
                .iter()
                .map(|(name, select)| (placeholders.add_local(name), select.clone()))
                .collect(),
            looks_inside: has_expectations || expect.length.or(expect.rows).is_some() || !call.captures.is_empty(),
            is_counter: false,
        })
    }

    /// For a protocol's own ping: any answer short of a server error shows that the server is up.
    pub fn for_ping() -> Self {
        Self { statuses: (100..500).collect(), ..Self::default() }
    }

    /// What it selects must then be a whole number.
    pub fn make_counter(&mut self) {
        (self.is_counter, self.looks_inside) = (true, true);
    }

    /// Whether checking takes the reply's body, and not only its status and headers.
    pub fn reads_body(&self) -> bool {
        ((self.checks_selected() || self.is_counter) && self.selects_body())
            || self.captures.iter().any(|(_, select)| select.is_in_body())
    }

    pub fn selects_body(&self) -> bool {
        self.select.is_in_body()
    }

    pub fn parses_html(&self) -> bool {
        self.captures.iter().map(|(_, select)| select).chain([&self.select]).any(Select::is_in_html)
    }

    pub fn expects_status(&self, status: Option<u16>) -> bool {
        status.is_some_and(|status| self.statuses.contains(&status))
    }

    fn checks_selected(&self) -> bool {
        self.equals.is_some()
            || self.contains.is_some()
            || self.expect.present.is_some()
            || self.expect.length.is_some()
    }

    /// A nil that the plan asks for is no sign of a mistake.
    #[inline]
    pub fn is_unexpected_nil(&self, reply: &impl Reply) -> bool {
        reply.is_nil() && self.expect.present != Some(false)
    }

    pub fn expects_content(&self) -> bool {
        self.equals.is_some() || self.contains.is_some() || self.expect.present == Some(true)
    }

    /// Checks a reply, and keeps what it captures in `scope`.
    #[inline]
    pub fn apply(&self, reply: &impl Reply, scope: &mut Scope, secrets: &Secrets) -> Result<(), Box<CallError>> {
        if let Some(status) = reply.status() {
            let listed = &self.statuses;
            if !(if listed.is_empty() { (200..300).contains(&status) } else { listed.contains(&status) }) {
                return Err(wrong_status(status, reply, secrets));
            }
        }
        if self.looks_inside {
            let decoded = DecodedReply::new(reply, secrets);
            self.look_inside(&decoded, scope).map_err(|rejection| rejected(rejection, secrets))?;
            if self.is_counter {
                self.counter(&decoded)?;
            }
        }
        Ok(())
    }

    /// The integer that a counter selects. `None` if the reply has no such part.
    pub fn counter(&self, decoded: &DecodedReply<'_, impl Reply>) -> Result<Option<i128>, Box<CallError>> {
        let select = &self.select;
        let Some(found) = decoded.select(select).map_err(|rejection| rejected(rejection, decoded.secrets))? else {
            return Ok(None);
        };
        let digits =
            json::parse(text_of(&found).as_bytes()).ok().and_then(|number| Decimal::of(&number)?.whole_digits());
        if digits > Some(MAX_COUNTER_DIGITS) {
            let detail = format_args!(
                "{select} is over a counter's limit of {MAX_COUNTER_DIGITS} digits; select a smaller count"
            );
            return Err(failed(Failure::unknown(UNREADABLE, detail), decoded.secrets));
        }
        let no_integer = || wrong_shape(format!("expected {select} to be an integer, got {}", decoded.show(&found)));
        integer(&found).map(Some).ok_or_else(no_integer)
    }

    fn look_inside(&self, decoded: &DecodedReply<'_, impl Reply>, scope: &mut Scope) -> Result<(), Rejection> {
        if let Some(expected) = self.expect.rows.filter(|&rows| Some(rows) != decoded.reply.rows()) {
            let found = decoded.reply.rows().map_or("a reply without rows".into(), humanize::count);
            return Err(format!("expected {}, got {found}", humanize::counted(expected, "row")).into());
        }
        if self.checks_selected() {
            self.check_selected(decoded, scope)?;
        }
        for (slot, select) in &self.captures {
            let value = decoded.required(select)?;
            let text = text_of(&value);
            if scope.locals.len() <= *slot {
                scope.locals.resize(slot + 1, Typed::default());
            }
            let local = &mut scope.locals[*slot];
            (if matches!(select, Select::Whole) { without_line_end(&text) } else { &text }).clone_into(&mut local.text);
            local.of = match (select, &value) {
                (Select::Path { .. }, Value::String(_)) => Type::String,
                (_, Value::String(_)) => Type::Unknown,
                _ => Type::Other,
            };
        }
        Ok(())
    }

    fn check_selected(&self, decoded: &DecodedReply<'_, impl Reply>, scope: &mut Scope) -> Result<(), Rejection> {
        let (select, secrets) = (&self.select, decoded.secrets);
        let found = decoded.select(select)?;
        let is_empty_body = matches!(select, Select::Whole) && found.as_ref().is_some_and(|value| value == "");
        let is_present = !is_empty_body && found.as_ref().is_some_and(|value| !value.is_null());
        match (self.expect.present, &found) {
            (Some(true), _) if !is_present => return Err(decoded.absent(select).into()),
            (Some(false), Some(value)) if is_present => {
                return Err(format!("expected {select} to be absent, got {}", decoded.show(value)).into());
            }
            // A list that matches nothing has no items, and servers leave empty lists out.
            (_, None) if self.equals.is_none() && self.contains.is_none() && self.expect.length.unwrap_or(0) == 0 => {
                return Ok(());
            }
            _ => {}
        }
        let found = found.ok_or_else(|| decoded.absent(select))?;
        let mut fill = |template: &Template| template.render_string(scope).map_err(|error| secrets.hide(&error.0));
        if let Some(template) = &self.equals {
            let expected = match &self.constant_equals {
                Some(constant) => constant,
                None => &json::parse(fill(template)?.as_bytes())
                    .map_err(|error| format!("`equals` is not a value: {error}"))?,
            };
            let is_line =
                matches!((select, &found), (Select::Whole, Value::String(text)) if expected == without_line_end(text));
            if !is_line && !same(expected, &found) {
                return Err(format!("in {select}, {}", contrast(expected, &found, secrets)).into());
            }
        }
        if let Some(wanted) = self.contains.as_ref().map(fill).transpose()?
            && !text_of(&found).contains(&wanted)
        {
            let (wanted, found) = (decoded.show(&wanted.into()), decoded.show(&found));
            return Err(format!("expected {select} to contain {wanted}, got {found}").into());
        }
        let length = self.expect.length.and_then(|_| decoded.length(select, &found));
        match self.expect.length {
            Some(expected) if length != Some(expected as usize) => {
                let length = length.map_or(String::new(), |length| format!("length {length}: "));
                Err(format!("expected {select} to have length {expected}, got {length}{}", decoded.show(&found)).into())
            }
            _ => Ok(()),
        }
    }

    /// A stable read that selects nothing would pass whatever the server did, so it is refused.
    pub fn baseline(&self, reply: &impl Reply, secrets: &Secrets) -> Result<Baseline, Box<CallError>> {
        let decoded = DecodedReply::new(reply, secrets);
        let bytes = if self.selects_body() { reply.bytes() } else { &[] };
        let value = decoded.required(&self.select).map_err(|rejection| rejected(rejection, secrets))?;
        let mut reservation = MemoryReservation::default();
        reservation.cover(bytes.len() + json::footprint(&value)).map_err(|failure| failed(failure, secrets))?;
        Ok(Baseline { bytes: bytes.to_vec(), value, _reservation: reservation })
    }

    #[inline]
    pub fn compare(&self, baseline: &Baseline, reply: &impl Reply, secrets: &Secrets) -> Result<(), Box<CallError>> {
        let decoded = DecodedReply::new(reply, secrets);
        // Decoding costs far more than this, so it waits until the bytes differ.
        if self.selects_body() && reply.bytes() == baseline.bytes {
            return Ok(());
        }
        let details = match decoded.required(&self.select) {
            Ok(value) if unchanged(&baseline.value, &value) => return Ok(()),
            Ok(value) => format!(
                "{} differs from the one read after seeding: {}",
                self.select,
                contrast(&baseline.value, &value, secrets)
            ),
            Err(Rejection::Wrong(details)) => details,
            Err(Rejection::Unreadable(failure)) => return Err(failed(failure, secrets)),
        };
        Err(wrong_reply(Invariant::Stable, details))
    }
}

/// Two values, each shown from shortly before the place where they part.
fn contrast(expected: &Value, found: &Value, secrets: &Secrets) -> String {
    const CONTEXT: usize = 40;
    let [expected, found] = [expected, found].map(|value| secrets.hide(&json::text(value)));
    if expected == found {
        return format!("a hidden secret is not the one expected, in {}", humanize::cut(&found, EXCERPT));
    }
    let shared = expected.chars().zip(found.chars()).take_while(|(a, b)| a == b).count();
    let skipped = if shared > EXCERPT - CONTEXT { shared - CONTEXT } else { 0 };
    let show = |text: &str| {
        let rest: String = text.chars().skip(skipped).take(EXCERPT + 1).collect();
        format!("{}{}", if skipped > 0 { "…" } else { "" }, humanize::cut(&rest, EXCERPT))
    };
    format!("expected {}, got {}", show(&expected), show(&found))
}

#[cold]
fn wrong_status(status: u16, reply: &impl Reply, secrets: &Secrets) -> Box<CallError> {
    // Only a 4xx says that nothing was done. A 5xx may come from a proxy that gave up waiting.
    let may_have_acted = !(400..500).contains(&status);
    let details = match reply.header("location") {
        Some(location) if (300..400).contains(&status) => format!(
            "its Location is `{}`; to go there, write connection.follow_redirects = true; to stop here, expect.status = {status}",
            secrets.excerpt(&location, EXCERPT / 2)
        ),
        _ => DecodedReply::new(reply, secrets).quoted(),
    };
    Box::new(CallError { cause: Cause::Status(status), details, may_have_acted, breaks: None })
}

/// The server says that there is no such thing.
pub(crate) fn is_gone(error: &CallError) -> bool {
    matches!(error.cause, Cause::Status(404 | 410))
}

/// A body that Kneepoint cannot read is an error, and no finding against the server.
fn rejected(rejection: Rejection, secrets: &Secrets) -> Box<CallError> {
    match rejection {
        Rejection::Wrong(details) => wrong_shape(details),
        Rejection::Unreadable(failure) => failed(failure, secrets),
    }
}

pub(crate) fn wrong_shape(details: String) -> Box<CallError> {
    wrong_reply(Invariant::Shape, details)
}

#[cold]
pub(crate) fn wrong_reply(invariant: Invariant, details: String) -> Box<CallError> {
    Box::new(CallError { cause: Cause::WrongReply, details, may_have_acted: true, breaks: Some(invariant) })
}

#[cold]
pub(crate) fn failed(failure: Failure, secrets: &Secrets) -> Box<CallError> {
    let may_have_acted = matches!(failure.effect, Effect::Unknown | Effect::Unanswered);
    let cause = if let Cause::Other(name) = &failure.cause { Cause::Other(secrets.hide(name)) } else { failure.cause };
    Box::new(CallError { cause, details: secrets.excerpt(&failure.detail, 2 * EXCERPT), may_have_acted, breaks: None })
}

#[cfg(test)]
mod tests;
