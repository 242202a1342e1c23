//! The kinds of result, and the formats that they are written in.

use crate::analysis::{Bisection, Check, Comparison, Header, History, Profile, Report, Soak, Spike, Tuning};
use crate::record::Status;
use serde::Serialize;
use std::path::Path;

/// A way to write a result to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Everything that was measured; every other format can be made from it.
    Json,
    /// One self-contained page with charts.
    Html,
    /// A summary for a pull request.
    Markdown,
    /// JUnit XML, for a CI system's test view.
    Junit,
    /// One row a point, for a spreadsheet.
    Csv,
    /// The stacks of its profiles, for a flame graph tool.
    Folded,
}

impl Format {
    pub(crate) fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" => Some(Self::Json),
            "html" => Some(Self::Html),
            "md" => Some(Self::Markdown),
            "xml" => Some(Self::Junit),
            "csv" => Some(Self::Csv),
            "folded" => Some(Self::Folded),
            _ => None,
        }
    }
}

/// The result of any command.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Document {
    Capacity(Box<Report>),
    Comparison(Box<Comparison>),
    History(Box<History>),
    Bisection(Box<Bisection>),
    Check(Box<Check>),
    Spike(Box<Spike>),
    Soak(Box<Soak>),
    Tuning(Box<Tuning>),
}

impl Document {
    pub fn header(&self) -> Option<&Header> {
        match self {
            Self::Spike(spike) => Some(&spike.header),
            Self::Soak(soak) => Some(&soak.header),
            Self::Tuning(tuning) => Some(&tuning.header),
            _ => None,
        }
    }

    /// Why the measuring failed, if it did.
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Capacity(report) => report.error.as_deref(),
            Self::Comparison(comparison) => comparison.error.as_deref(),
            Self::Bisection(bisection) => bisection.error.as_deref(),
            _ => self.header()?.error.as_deref(),
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Capacity(report) => report.status,
            Self::Comparison(comparison) => comparison.status,
            Self::Bisection(bisection) => bisection.status,
            _ => self.header().map_or(Status::Complete, |header| header.status),
        }
    }

    pub fn has_profiles(&self) -> bool {
        !self.subject().profiles().is_empty()
    }

    /// Leaves only the figures, for a run that is still under way.
    pub fn withhold_verdicts(&mut self) {
        match self {
            Self::Capacity(report) => report.withhold_verdicts(),
            Self::Comparison(comparison) => comparison.withhold_verdicts(),
            Self::Bisection(bisection) => bisection.withhold_verdicts(),
            Self::Spike(spike) => spike.withhold_verdicts(),
            Self::Soak(soak) => soak.withhold_verdicts(),
            Self::Tuning(tuning) => tuning.withhold_verdicts(),
            Self::History(_) | Self::Check(_) => {}
        }
    }

    pub(super) fn subject(&self) -> Subject<'_> {
        match self {
            Self::Capacity(report) => Subject::Capacity(report),
            Self::Comparison(comparison) => Subject::Comparison(comparison),
            Self::History(history) => Subject::History(history),
            Self::Bisection(bisection) => Subject::Bisection(bisection),
            Self::Check(check) => Subject::Check(check),
            Self::Spike(spike) => Subject::Spike(spike),
            Self::Soak(soak) => Subject::Soak(soak),
            Self::Tuning(tuning) => Subject::Tuning(tuning),
        }
    }
}

/// A borrowed [`Document`].
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub(super) enum Subject<'a> {
    Capacity(&'a Report),
    Comparison(&'a Comparison),
    History(&'a History),
    Bisection(&'a Bisection),
    Check(&'a Check),
    Spike(&'a Spike),
    Soak(&'a Soak),
    Tuning(&'a Tuning),
}

impl<'a> Subject<'a> {
    pub fn profiles(self) -> &'a [Profile] {
        match self {
            Self::Capacity(report) => &report.profiles,
            Self::Comparison(comparison) => &comparison.profiles,
            Self::Bisection(bisection) => &bisection.profiles,
            _ => &[],
        }
    }
}
