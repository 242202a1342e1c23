//! The result of any command, and the formats that it is written in.
//! Rendering is a pure function of the result, so a saved report gives the same bytes as the run that wrote it.

use super::csv::Rows;
use super::html::{self, Page, Part};
use super::junit::{self, TestSuite};
use super::terminal::{self, Window};
use super::view::Summary;
use super::{folded, markdown};
use crate::analysis::{Header, Profile, ProfileChange};
use crate::humanize;
use serde::Serialize;
use std::any::Any;
use std::path::Path;

/// A common header, and one command's answer.
pub(crate) trait Document: Layout + Json + Any + Send + Sync {
    fn header(&self) -> &Header;

    /// The name of the command that made it.
    fn command(&self) -> &'static str;

    /// The answer without its bulk, for the API and for agents.
    fn brief(&self) -> serde_json::Value {
        serde_json::Value::Null
    }

    /// Leaves only the figures, for a run that is still under way.
    fn withhold_verdicts(&mut self) {}

    /// What an agent should do next.
    fn advice(&self) -> &'static str {
        "Report sentence and the warnings. If it is inconclusive, sentence says what to change."
    }

    /// For CSV.
    fn rows(&self) -> Rows {
        Rows::of_first_table(&self.summary().details)
    }

    /// What a live page shows of it.
    fn figures_so_far(&self) -> Vec<Part> {
        Vec::new()
    }

    fn profiles(&self) -> &[Profile] {
        &[]
    }

    fn profile_changes(&self) -> &[ProfileChange] {
        &[]
    }

    /// The target's name and the plan's path.
    fn subject(&self) -> (&str, Option<&str>) {
        let config = &self.header().config;
        (&config.target, config.plan_file.as_deref())
    }
}

/// As many of a list as a brief has room for, since it has to fit in a model's context.
pub(crate) fn first_few<T: Clone>(all: &[T]) -> Vec<T> {
    all.iter().take(20).cloned().collect()
}

/// A result as blocks for text, for a page and for JUnit. One with a single verdict gets all three from `View`.
pub(crate) trait Layout {
    fn summary(&self) -> Summary;
    fn page(&self) -> Page;
    fn test_suites(&self) -> Vec<TestSuite>;
}

/// `Serialize`, in a form that a trait object can have.
pub(crate) trait Json {
    fn json(&self) -> String;
}

impl<T: Serialize> Json for T {
    fn json(&self) -> String {
        json(self)
    }
}

impl dyn Document {
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Json => self.json(),
            Format::Html => html::written(self.page()),
            Format::Markdown => markdown::render(&self.summary().answer_first()),
            Format::Junit => {
                junit::render(self.test_suites().into_iter().chain(junit::call_budgets(self.header())).collect())
            }
            Format::Csv => self.rows().render(),
            Format::Folded => folded::render(self.profiles()),
        }
    }

    pub fn terminal(&self, window: Window) -> String {
        terminal::render(&self.summary().answer_last(), window)
    }

    pub fn downcast<T: Document>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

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
