//! Exit codes.

use super::stdio;
use crate::Error;
use crate::report::Outcome;
use std::process::ExitCode;

/// Where several apply the greatest wins, so the order here is the order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exit {
    Success,
    Inconclusive,
    /// A regression, or a capacity under `--require`.
    FellShort,
    Refused,
    CouldNotMeasure,
    Finding,
    Signal(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::FellShort => 1,
            Exit::Refused => 2,
            Exit::Finding => 3,
            Exit::CouldNotMeasure => 4,
            Exit::Inconclusive => 5,
            Exit::Signal(number) => 128 + number,
        })
    }
}

impl Exit {
    /// Tells the user of an error, and gives its code.
    pub fn after(error: &Error) -> Self {
        stdio::error(&error.to_string());
        match error {
            Error::Refused(_) => Self::Refused,
            Error::Failed(_) | Error::Interrupted => Self::CouldNotMeasure,
        }
    }

    pub fn when(self, applies: bool) -> Self {
        if applies { self } else { Self::Success }
    }
}

impl From<Outcome> for Exit {
    fn from(result: Outcome) -> Self {
        match result {
            Outcome::Passed => Self::Success,
            Outcome::Inconclusive => Self::Inconclusive,
            Outcome::FellShort => Self::FellShort,
            Outcome::CouldNotMeasure => Self::CouldNotMeasure,
            Outcome::Finding => Self::Finding,
        }
    }
}
