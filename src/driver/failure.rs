//! Why a call failed, and whether the server may have acted on it.

use crate::placeholder::escaping::BadValue;
use crate::record::cause;
use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io;

/// A failed call or connection. It is a measurement, not an error of the harness.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Errors are grouped by this, so it holds nothing that differs between calls.
    pub(crate) cause: Cow<'static, str>,
    /// The harness hides secrets in it and then cuts it short.
    pub(crate) detail: String,
    pub(crate) effect: Effect,
    /// The connection ended before any byte of the reply.
    pub(crate) is_silent_close: bool,
}

/// What a failed call did at the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Nothing: it was never sent, or the server said no.
    None,
    /// Unknown, so a write counts as ambiguous.
    Unknown,
    /// Unknown, and the connection ended with no sign that the request was read, as when an idle close crosses it.
    Unanswered,
    /// Nothing: the server is closing the connection and says so, as HTTP/2's GOAWAY does. Sending again is safe.
    TurnedAway,
}

impl Failure {
    /// The call was never sent, or the server refused it and changed nothing.
    /// `cause` is a short name that groups like failures; `detail` describes this one.
    pub fn rejected(cause: impl Into<Cow<'static, str>>, detail: impl Display) -> Self {
        Self { cause: cause.into(), detail: detail.to_string(), effect: Effect::None, is_silent_close: false }
    }

    /// The server may or may not have acted. A write that fails so is counted as ambiguous.
    pub fn unknown(cause: impl Into<Cow<'static, str>>, detail: impl Display) -> Self {
        Self::rejected(cause, detail).with_effect(Effect::Unknown)
    }

    /// The server's bytes are not the protocol.
    pub fn protocol(detail: impl Display) -> Self {
        Self::unknown(cause::PROTOCOL, detail)
    }

    pub(crate) fn with_effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind as Kind;
        let cause = match (error.kind(), error.raw_os_error()) {
            (_, Some(libc::EMFILE | libc::ENFILE)) => cause::OUT_OF_DESCRIPTORS,
            (Kind::AddrNotAvailable | Kind::AddrInUse, _) => cause::OUT_OF_PORTS,
            (Kind::ConnectionRefused, _) => cause::REFUSED,
            (Kind::ConnectionReset | Kind::ConnectionAborted | Kind::BrokenPipe, _) => cause::RESET,
            (Kind::UnexpectedEof, _) => cause::CLOSED,
            (Kind::TimedOut, _) => cause::TIMEOUT,
            (Kind::InvalidData, _) => cause::PROTOCOL,
            _ => "i/o error",
        };
        Self::unknown(cause, error)
    }
}

impl From<BadValue> for Failure {
    fn from(error: BadValue) -> Self {
        Self::rejected("bad value", error)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cause, self.detail)
    }
}

impl std::error::Error for Failure {}

/// Whatever goes wrong while connecting or logging in, no call has been made.
pub(crate) fn without_effect(failure: impl Into<Failure>) -> Failure {
    failure.into().with_effect(Effect::None)
}
