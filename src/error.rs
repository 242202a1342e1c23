//! Failures of the harness. A failed request is a measurement and never one of these.

use std::fmt::Display;

/// Why Kneepoint could not do what was asked. The text names the cause and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Refused before anything started: usage, plan, policy, or reports that do not fit together.
    #[error("{0}")]
    Refused(String),
    /// The work started and could not be finished.
    #[error("{0}")]
    Failed(String),
    /// Stopped through a [`Cancel`](crate::Cancel).
    #[error("interrupted")]
    Interrupted,
}

/// A result whose error is Kneepoint's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Puts what was being attempted in front of a lower-level error.
pub(crate) trait Context<T> {
    fn or_refuse(self, attempt: impl Display) -> Result<T>;
    fn or_fail(self, attempt: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn or_refuse(self, attempt: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Refused(format!("{attempt}: {cause}")))
    }

    fn or_fail(self, attempt: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Failed(format!("{attempt}: {cause}")))
    }
}

impl From<clap::Error> for Error {
    fn from(error: clap::Error) -> Self {
        Self::Refused(error.to_string().trim_start_matches("error: ").split("\n\n").take(1).collect())
    }
}
