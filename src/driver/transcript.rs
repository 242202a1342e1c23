//! What is left of a stream that has ended, for a plan to select in.

use super::built_in::Reply;
use super::http::headers::joined;
use super::interface::{Connection, Failure, Scope};
use super::json;
use super::limits::{MAX_REPLY_BYTES, MemoryReservation, reply_too_large};
use serde::de::IgnoredAny;
use serde_json::Value;

/// A stream's messages as one reply: the list of them, or the only one that was waited for.
#[derive(Default)]
pub(crate) struct Transcript {
    bytes: Vec<u8>,
    is_list: bool,
    reservation: MemoryReservation,
    status: Option<u16>,
    headers: Vec<(String, String)>,
}

impl Transcript {
    pub fn of_one(message: &[u8]) -> Self {
        Self { bytes: message.into(), ..Self::default() }
    }

    pub fn new(is_list: bool) -> Self {
        Self { bytes: if is_list { b"[]".into() } else { Vec::new() }, is_list, ..Self::default() }
    }

    pub fn add(&mut self, message: &[u8]) -> Result<(), Failure> {
        let is_quoted = self.is_list && serde_json::from_slice::<IgnoredAny>(message).is_err();
        let quoted = is_quoted.then(|| Value::from(String::from_utf8_lossy(message)).to_string());
        let item = quoted.as_ref().map_or(message, |quoted| quoted.as_bytes());
        if self.bytes.len() + item.len() > MAX_REPLY_BYTES {
            return Err(reply_too_large());
        }
        self.reservation.reserve(&mut self.bytes, item.len() + 1)?;
        if self.is_list {
            self.bytes.pop();
            self.bytes.extend((self.bytes.len() > 1).then_some(b','));
        }
        self.bytes.extend_from_slice(item);
        self.bytes.extend(self.is_list.then_some(b']'));
        Ok(())
    }

    pub fn with_head_of(self, reply: &impl Reply) -> Self {
        Self { status: reply.status(), headers: reply.headers(), ..self }
    }
}

impl Connection for Transcript {
    type Request = ();

    async fn call(&mut self, (): &(), _: &mut Scope) -> Result<(), Failure> {
        Err(Failure::protocol("a stream that has ended takes no call"))
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn value(&self) -> Option<Result<Value, String>> {
        self.is_list.then(|| json::parse(&self.bytes).map_err(|error| error.to_string()))
    }

    fn status(&self) -> Option<u16> {
        self.status
    }

    fn header(&self, name: &str) -> Option<String> {
        let named = self.headers.iter().filter(|(own, _)| own.eq_ignore_ascii_case(name));
        joined(named.map(|(_, value)| value.as_bytes()))
    }
}

impl Reply for Transcript {
    fn count_values(&self, content: &[u8]) -> usize {
        if self.is_list { json::count_values(content) } else { 1 }
    }

    fn headers(&self) -> Vec<(String, String)> {
        self.headers.clone()
    }

    fn is_list_of_messages(&self) -> bool {
        self.is_list
    }
}
