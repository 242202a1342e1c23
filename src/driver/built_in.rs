//! What a driver in the table of protocols provides, beyond what a library user's driver must.

use super::custom::{Custom, CustomConnection};
use super::interface::{Connection, Driver, Failure, Placeholders, Scope, Settings};
use serde_json::Value;
use std::borrow::Cow;

pub(crate) trait BuiltIn: Driver<Connection: Reply> + Sized {
    /// Whether it is the one for these settings, where a protocol has several drivers.
    fn serves(_settings: &Settings) -> bool {
        true
    }

    fn new(settings: &Settings, placeholders: &Placeholders, context: &DriverContext) -> Result<Self, String>;

    /// What a call would send, for a person to read.
    fn describe(request: &Self::Request, scope: &mut Scope) -> Result<String, Failure>;

    /// Keeps a reply's whole body, or else, in a protocol that can, no more than its first `most` bytes.
    fn discard_after(_request: &mut Self::Request, _most: Option<usize>) {}

    /// The call of a request that streams returns once the stream has begun, and [`Reply::next_message`] goes on.
    fn streaming(_request: &Self::Request) -> Streaming {
        Streaming::No
    }

    /// The protocol says that the request changes nothing, so that it may be sent twice.
    fn is_safe(_request: &Self::Request) -> bool {
        false
    }

    /// The request to make next, if the reply to this one is a redirect.
    fn redirected(
        &self,
        _request: &Self::Request,
        _reply: &Self::Connection,
    ) -> Option<Result<Self::Request, Failure>> {
        None
    }
}

/// What some drivers need beyond the plan.
#[derive(Clone, Default)]
pub(crate) struct DriverContext {
    pub custom: Option<Custom>,
    /// Where the reference client's spans go.
    pub trace: Option<tracing::Dispatch>,
}

pub(crate) trait Reply: Connection {
    /// How [`bytes`](Connection::bytes) was compressed, in the words of `Content-Encoding`.
    fn codings(&self) -> Option<String> {
        None
    }

    /// [`value`](Connection::value), given the bytes once they are decompressed.
    fn value_of(&self, _content: &[u8]) -> Option<Result<Value, String>> {
        self.value()
    }

    /// How many values [`value_of`](Self::value_of) would build. It may stop counting once that is too many.
    fn count_values(&self, _content: &[u8]) -> usize {
        1
    }

    /// The value with each string's length in bytes in its place, in a protocol whose strings are bytes.
    fn byte_lengths(&self) -> Option<Value> {
        None
    }

    /// The server said that there is no such value, and did not call it an error.
    fn is_nil(&self) -> bool {
        false
    }

    fn is_list_of_messages(&self) -> bool {
        false
    }

    /// The last call has begun a stream. One that the server refused has an ordinary reply instead.
    fn is_streaming(&self) -> bool {
        false
    }

    /// Waits for the stream's next message. False at the end that the protocol gives it.
    async fn next_message(&mut self) -> Result<bool, Failure> {
        Ok(false)
    }

    /// The message that has just come. The clock has been read by now, so decoding belongs here.
    fn message(&self) -> Result<Message<'_>, Failure> {
        Ok(Message::of(self.bytes()))
    }

    /// The message that the last call sent, in a protocol whose replies are matched to it.
    fn sent(&self) -> Option<&[u8]> {
        None
    }

    /// No more of the stream is wanted.
    fn leave_stream(&mut self) {}

    /// The server may be about to close. In a protocol that gives no warning of that, the next call gets a new socket.
    fn avoid_silent_close(&mut self) {}

    /// Every header, in order.
    fn headers(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}

impl BuiltIn for Custom {
    fn new(_: &Settings, _: &Placeholders, context: &DriverContext) -> Result<Self, String> {
        Ok(context.custom.clone().ok_or("`custom` calls need a program that gives its own driver to Runner::driver")?)
    }

    fn describe(_: &Self::Request, _: &mut Scope) -> Result<String, Failure> {
        Err(Failure::protocol("a library's driver does not say what it sends"))
    }
}

impl Reply for CustomConnection {}

/// Whether a request's reply is a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Streaming {
    No,
    /// Only the server's own description will tell.
    Unknown,
    /// Of exactly one message.
    One,
    Many,
}

/// One message. It is a reply by itself, so that a plan can select in it.
pub(crate) struct Message<'a> {
    pub data: Cow<'a, [u8]>,
    /// The name of a server-sent event.
    pub event: &'a [u8],
}

impl<'a> Message<'a> {
    pub(super) fn of(data: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { data: data.into(), event: b"" }
    }
}
