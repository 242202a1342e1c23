//! Which of a stream's messages count, and where it ends.

use super::select::Select;
use super::source::{At, Mistake};
use crate::driver::protocols::Protocol;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub(crate) struct Stream {
    /// The plan itself says that the reply is a stream. A gRPC method can be one without that.
    pub is_declared: bool,
    pub is_of_a_model: bool,
    /// Other messages are passed over.
    pub only: Option<Match>,
    pub messages: Option<u64>,
    pub until: Option<Match>,
}

/// A test of one message. `equals` and `contains` still hold their placeholders.
#[derive(Clone, Debug, Default)]
pub(crate) struct Match {
    pub select: Select,
    pub equals: Option<Value>,
    pub contains: Option<String>,
    pub event: Option<String>,
    /// It was given as plain text, which may be the message or its event's name.
    pub or_event: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct MatchTable {
    select: Option<Value>,
    equals: Option<Value>,
    contains: Option<String>,
    event: Option<String>,
    messages: Option<u64>,
    until: Option<Value>,
}

impl MatchTable {
    fn of(written: &Value, at: &At) -> Result<Self, Mistake> {
        match written {
            Value::String(_) => Ok(Self { equals: Some(written.clone()), ..Self::default() }),
            Value::Object(_) => Self::deserialize(written).map_err(|error| at.mistake(error)),
            _ => Err(at.mistake(r#"give a message's text, or a table such as { select = "$.type", equals = "done" }"#)),
        }
    }

    fn test(self, protocol: &Protocol, at: &At) -> Result<Option<Match>, Mistake> {
        let select = self.select.map(|select| Select::check(&select, protocol, &at.key("select"))).transpose()?;
        if select.as_ref().is_some_and(|select| !select.is_in_body()) {
            return Err(at.key("select").mistake("a message has no headers; select a part of its content"));
        }
        let is_given = select.is_some() || self.equals.is_some() || self.contains.is_some() || self.event.is_some();
        let Self { equals, contains, event, .. } = self;
        Ok(is_given.then(|| Match { select: select.unwrap_or_default(), equals, contains, event, or_event: None }))
    }
}

impl Stream {
    /// `request` is a call as the plan writes it, and `at` its place.
    pub(super) fn check(request: &Value, protocol: &Protocol, at: &At) -> Result<Self, Mistake> {
        let given = |key: &str| request.get(key).filter(|value| !value.is_null() && protocol.has_streams);
        let mut stream =
            Self { is_of_a_model: given("stream").is_some_and(|kind| kind == "openai"), ..Self::default() };
        let (mut at, mut until) = (at.clone(), given("until").cloned());
        stream.messages = given("messages").and_then(Value::as_u64);
        if protocol.waits_for_one_message {
            at = at.key("receive");
            let mut table = match given("receive") {
                None => MatchTable::default(),
                Some(count) if count.is_u64() => MatchTable { messages: count.as_u64(), ..MatchTable::default() },
                Some(written) => MatchTable::of(written, &at)?,
            };
            until = table.until.take();
            stream.messages = table.messages.or(until.is_none().then_some(1));
            stream.only = table.test(protocol, &at)?;
        } else if stream.messages == Some(0) {
            return Err(at.key("messages").mistake("must be at least 1"));
        }
        if let Some(written) = until {
            let at = at.key("until");
            let table = MatchTable::of(&written, &at)?;
            let test =
                (table.messages.is_none() && table.until.is_none()).then(|| table.test(protocol, &at)).transpose()?;
            let test = test
                .flatten()
                .ok_or_else(|| at.mistake("takes `select`, `equals`, `contains` and `event`; give at least one"))?;
            stream.until = Some(Match { or_event: written.as_str().map(Into::into), ..test });
        }
        let has_an_end = stream.messages.is_some_and(|count| count > 0) || stream.until.is_some();
        Ok(Self { is_declared: has_an_end || given("stream").is_some(), ..stream })
    }
}
