//! What the API takes and gives, beside the service's own summaries.

use crate::report::Format;
use crate::service::summary::RunAnswer;
use crate::service::{About, Entry, Scalar};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::path::PathBuf;

pub(super) const USUAL_PAGE: usize = 50;
pub(super) const MOST_ON_A_PAGE: usize = 200;

/// Each report's file name, format and media type.
pub(super) const FORMATS: [(&str, Format, &str); 6] = [
    ("report.json", Format::Json, "application/json"),
    ("report.html", Format::Html, "text/html"),
    ("report.md", Format::Markdown, "text/markdown"),
    ("report.xml", Format::Junit, "text/xml"),
    ("report.csv", Format::Csv, "text/csv"),
    ("report.folded", Format::Folded, "text/plain"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RunRequest {
    /// `run` by default.
    pub command: Option<String>,
    /// A plan file's path from the root folder. By default capacity.toml if there is one, else the reference server.
    pub plan: Option<PathBuf>,
    /// Values for the plan's {{var.NAME}} placeholders.
    pub vars: Option<IndexMap<String, Scalar>>,
    pub options: Option<Map<String, Value>>,
    /// Give the schedule, and start nothing.
    pub dry_run: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct RunStarted {
    pub run_id: String,
    /// The remarks that the command line would print before it starts.
    pub notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct RunList {
    /// The newest first.
    pub runs: Vec<Entry>,
    /// Of all pages.
    pub total: usize,
    /// The `offset` of the next page; null on the last.
    pub next_offset: Option<usize>,
    /// What is wrong with each file of the history folder that holds no run.
    pub damaged: Vec<String>,
}

/// While it runs, the results are the figures so far, and give no verdict.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub(super) struct RunBody {
    #[serde(flatten)]
    pub answer: RunAnswer,
    #[serde(flatten)]
    pub about: About,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ComparisonRequest {
    /// The id of the run to compare with.
    pub base: String,
    /// The id of the run that is judged.
    pub candidate: String,
    /// The smallest change that counts, in percent as in 5 or "5%"; 5 by default.
    pub min_change: Option<Scalar>,
}
