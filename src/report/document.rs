//! The three kinds of result and the formats that they are rendered in. Rendering is a pure function
//! of the document, so a saved report gives the same bytes as the run that wrote it.

use super::view::{self, Block};
use super::{Comparison, Destination, Report, csv, html, junit, load, markdown, terminal};
use crate::analysis::History;
use crate::{Result, humanize};
use serde::Serialize;
use std::fmt;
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
}

impl Format {
    pub(super) fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" => Some(Self::Json),
            "html" => Some(Self::Html),
            "md" => Some(Self::Markdown),
            "xml" => Some(Self::Junit),
            "csv" => Some(Self::Csv),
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
}

impl Document {
    pub fn load(path: &Path) -> Result<Self> {
        load::document(path)
    }

    pub fn render(&self, format: Format) -> String {
        self.subject().render(format)
    }

    /// Why the measuring failed, if it did.
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Capacity(report) => report.error.as_deref(),
            Self::Comparison(comparison) => comparison.error.as_deref(),
            Self::History(_) => None,
        }
    }

    pub fn terminal(&self, colour: bool) -> String {
        terminal::render(&self.subject().summary(), colour)
    }

    pub(super) fn subject(&self) -> Subject<'_> {
        match self {
            Self::Capacity(report) => Subject::Capacity(report),
            Self::Comparison(comparison) => Subject::Comparison(comparison),
            Self::History(history) => Subject::History(history),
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
}

impl Subject<'_> {
    pub fn render(self, format: Format) -> String {
        match format {
            Format::Json => json(&self),
            Format::Html => html::render(self),
            Format::Markdown => markdown::render(&self.summary()),
            Format::Junit => junit::render(self),
            Format::Csv => csv::render(self),
        }
    }

    pub fn summary(self) -> Vec<Block> {
        match self {
            Self::Capacity(report) => view::run::summary(report),
            Self::Comparison(comparison) => view::comparison::summary(comparison),
            Self::History(history) => view::history::summary(history),
        }
    }
}

pub(crate) fn json(value: &impl Serialize) -> String {
    let mut json = serde_json::to_string_pretty(value).expect("every key is a string") + "\n";
    // JSON lets some characters that steer a terminal stand unescaped, and `--json` goes to one.
    let unusual: std::collections::BTreeSet<char> = json.chars().filter(|&c| c > '~').collect();
    for character in unusual {
        let plain = character.to_string();
        if humanize::printable(&plain) != plain {
            json = json.replace(character, &format!("\\u{:04x}", character as u32));
        }
    }
    json
}

impl Report {
    /// Reads a saved JSON report.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        match Document::load(path.as_ref())? {
            Document::Capacity(report) => Ok(*report),
            other => Err(load::wrong_kind(path.as_ref(), &other, "a report written by `kneepoint run`")),
        }
    }

    /// The report in the given format. The same report always gives the same text.
    pub fn render(&self, format: Format) -> String {
        Subject::Capacity(self).render(format)
    }

    /// Writes a new file, whole or not at all, in the format that its extension names:
    /// `.json`, `.html`, `.md`, `.xml` or `.csv`. An existing file is refused.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Destination::check(path.as_ref())?.write_subject(Subject::Capacity(self))
    }
}

/// The text that `kneepoint run` prints, without colour.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&terminal::render(&view::run::summary(self), false))
    }
}

impl Comparison {
    /// Reads a saved JSON comparison.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        match Document::load(path.as_ref())? {
            Document::Comparison(comparison) => Ok(*comparison),
            other => Err(load::wrong_kind(path.as_ref(), &other, "a report written by `kneepoint compare` or `ab`")),
        }
    }

    /// The comparison in the given format. The same comparison always gives the same text.
    pub fn render(&self, format: Format) -> String {
        Subject::Comparison(self).render(format)
    }

    /// Writes a new file, as [`Report::save`] does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Destination::check(path.as_ref())?.write_subject(Subject::Comparison(self))
    }
}

/// The text that `kneepoint compare` and `kneepoint ab` print, without colour.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&terminal::render(&view::comparison::summary(self), false))
    }
}
