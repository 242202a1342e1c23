//! Why a call failed, and whether the server may have acted on it.

use crate::placeholder::escaping::BadValue;
use crate::record::Cause;
use std::borrow::Cow;
use std::fmt::Display;
use std::io;

/// A failed call or connection. It is a measurement, not an error of the harness.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}: {detail}")]
pub struct Failure {
    pub(crate) cause: Cause,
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
        let Ok(cause) = cause.into().parse::<Cause>();
        cause.rejection(detail)
    }

    /// The server may or may not have acted. A write that fails so is counted as ambiguous.
    pub fn unknown(cause: impl Into<Cow<'static, str>>, detail: impl Display) -> Self {
        Self::rejected(cause, detail).with_effect(Effect::Unknown)
    }

    /// The server's bytes are not the protocol.
    pub fn protocol(detail: impl Display) -> Self {
        Cause::Protocol.failure(detail)
    }

    pub(crate) fn with_effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }
}

impl Cause {
    /// As [`Failure::rejected`].
    pub(crate) fn rejection(self, detail: impl Display) -> Failure {
        Failure { cause: self, detail: detail.to_string(), effect: Effect::None, is_silent_close: false }
    }

    /// As [`Failure::unknown`].
    pub(crate) fn failure(self, detail: impl Display) -> Failure {
        self.rejection(detail).with_effect(Effect::Unknown)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind as Kind;
        let cause = match (error.kind(), error.raw_os_error()) {
            (_, Some(libc::EMFILE | libc::ENFILE)) => Cause::OutOfDescriptors,
            (Kind::AddrNotAvailable | Kind::AddrInUse, _) => Cause::OutOfPorts,
            (Kind::ConnectionRefused, _) => Cause::Refused,
            (Kind::ConnectionReset | Kind::ConnectionAborted | Kind::BrokenPipe, _) => Cause::Reset,
            (Kind::UnexpectedEof, _) => Cause::Closed,
            (Kind::TimedOut, _) => Cause::Timeout,
            (Kind::InvalidData, _) => Cause::Protocol,
            _ => Cause::Other("i/o error".into()),
        };
        cause.failure(error)
    }
}

impl From<BadValue> for Failure {
    fn from(error: BadValue) -> Self {
        Self::rejected("bad value", error)
    }
}

/// Whatever goes wrong while connecting or logging in, no call has been made.
pub(crate) fn without_effect(failure: impl Into<Failure>) -> Failure {
    failure.into().with_effect(Effect::None)
}
