//! A run as one line of a list, and the choice among such lines.

use super::job::{About, Job, JobState, RunStatus};
use crate::report::view::names;
use crate::report::{Git, Outcome};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "RunEntry")]
pub(crate) struct Entry {
    pub run_id: String,
    pub status: RunStatus,
    #[serde(flatten)]
    pub about: About,
    /// At the end, the answer in plain English; of several workloads, the first one's.
    pub sentence: Option<String>,
    /// Why it failed.
    pub error: Option<String>,
    /// At the end, the commit that was measured; of two, the candidate.
    pub git: Option<Git>,
    /// At the end, what it came to, as in its report.
    pub result: Option<Outcome>,
    #[serde(skip)]
    pub is_archived: bool,
}

impl Entry {
    pub fn of(job: &Job) -> Self {
        let state = job.state();
        let header = if let JobState::Ended(finished) = &state { Some(finished.document.header()) } else { None };
        let (sentence, git) =
            (header.map(|header| header.sentence.clone()), header.and_then(|header| header.host.git.clone()));
        Self {
            run_id: job.id.clone(),
            status: state.status(),
            about: job.about.clone(),
            sentence,
            error: state.error(),
            git,
            result: header.map(|header| header.result),
            is_archived: matches!(&state, JobState::Ended(finished) if finished.saved.is_archived),
        }
    }
}

/// An empty field admits every run.
#[derive(Clone, Default)]
pub(crate) struct RunFilter {
    pub command: String,
    pub status: String,
    /// Words that must each be in its id, plan, target, branch or commit, in any case.
    pub search: String,
}

impl RunFilter {
    pub fn is_empty(&self) -> bool {
        [&self.command, &self.status, &self.search].iter().all(|field| field.trim().is_empty())
    }

    pub(super) fn admits(&self, entry: &Entry) -> bool {
        let is = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        let About { command, plan, target, .. } = &entry.about;
        let git = entry.git.iter().flat_map(|git| git.branch.iter().chain([&git.commit]));
        let names: Vec<String> =
            [&entry.run_id, target].into_iter().chain(plan).chain(git).map(|name| name.to_lowercase()).collect();
        is(&self.command, command)
            && is(&self.status, &names::serialised(entry.status))
            && self.search.to_lowercase().split_whitespace().all(|word| names.iter().any(|name| name.contains(word)))
    }
}
