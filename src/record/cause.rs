//! Why a call failed, and which invariant it broke. Reports store both as text.

use std::convert::Infallible;
use std::fmt::{self, Display};
use std::str::FromStr;

/// A kind of error. Errors are grouped by it, so it holds nothing that differs between calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cause {
    Refused,
    Reset,
    Closed,
    Timeout,
    /// It waited for a connection for longer than its timeout.
    GivenUp,
    Deadline,
    StoppedShort,
    Protocol,
    ReplyTooLarge,
    TooManyClients,
    Redirect,
    WrongReply,
    /// This and the next are the generator's limits, not the server's.
    OutOfDescriptors,
    OutOfPorts,
    /// An HTTP status that the plan does not expect.
    Status(u16),
    /// A name that one driver gives, such as `redis NOSCRIPT`.
    Other(String),
}

static NAMES: [(Cause, &str); 14] = [
    (Cause::Refused, "refused"),
    (Cause::Reset, "reset"),
    (Cause::Closed, "closed"),
    (Cause::Timeout, "timeout"),
    (Cause::GivenUp, "given up"),
    (Cause::Deadline, "deadline"),
    (Cause::StoppedShort, "stream stopped short"),
    (Cause::Protocol, "protocol error"),
    (Cause::ReplyTooLarge, "reply too large"),
    (Cause::TooManyClients, "too many clients"),
    (Cause::Redirect, "redirect"),
    (Cause::WrongReply, "wrong reply"),
    (Cause::OutOfDescriptors, "out of descriptors"),
    (Cause::OutOfPorts, "out of ports"),
];

impl Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "status {status}"),
            Self::Other(name) => f.write_str(name),
            named => f.write_str(NAMES.iter().find(|(cause, _)| cause == named).ok_or(fmt::Error)?.1),
        }
    }
}

impl FromStr for Cause {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        if let Some((cause, _)) = NAMES.iter().find(|(_, name)| *name == text) {
            return Ok(cause.clone());
        }
        let status = text.strip_prefix("status ").and_then(|digits| digits.parse().ok());
        Ok(status.map_or_else(|| Self::Other(text.into()), Self::Status))
    }
}

/// What a finding about a counter says first.
pub(crate) const WRITE_LOST: &str = "a write was lost";
pub(crate) const WRITE_DOUBLED: &str = "a write was applied twice";

/// What a server must hold to, whatever the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Invariant {
    Shape,
    Stable,
    Counter,
    Verify,
    Recovery,
}

impl Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_read_back_from_the_text_that_a_report_stores() {
        let others = [(Cause::Status(409), "status 409"), (Cause::Other("status unknown".into()), "status unknown")];
        for (cause, text) in NAMES.iter().chain(&others) {
            assert_eq!((cause.to_string().as_str(), text.parse()), (*text, Ok(cause.clone())));
        }
    }
}
