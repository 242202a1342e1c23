//! What the tools give back, beside the service's summaries.

use super::advice;
use crate::report::{Level, Sampling, Search};
use crate::service::summary::RunAnswer;
use crate::service::{Accepted, Job, JobState, Plans};
use indexmap::IndexMap;
use rmcp::model::{ContentBlock, IntoContents};
use schemars::JsonSchema;
use serde::Serialize;
use std::time::Duration;

/// Clients commonly give up on a call after a minute.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(50);

/// A refusal is a tool's error, which the model reads, and not the protocol's.
pub(super) struct ToolError(String);

impl<T: std::fmt::Display> From<T> for ToolError {
    fn from(cause: T) -> Self {
        Self(cause.to_string())
    }
}

impl IntoContents for ToolError {
    fn into_contents(self) -> Vec<ContentBlock> {
        self.0.into_contents()
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Started {
    /// Names the run in the other tools.
    pub run_id: String,
}

/// An answer with advice.
#[derive(Serialize, JsonSchema)]
pub(super) struct Advised<T> {
    #[serde(flatten)]
    pub answer: T,
    /// What to do next.
    pub next: &'static str,
}

impl Advised<RunAnswer> {
    /// A run that gave no report is the tool's error.
    pub fn run(job: &Job) -> crate::Result<Self> {
        if let JobState::Aborted(why) = job.state() {
            return Err(why);
        }
        let answer = RunAnswer::of(job);
        Ok(Self { next: advice::after(&answer, job), answer })
    }
}

impl From<Plans> for Advised<Plans> {
    fn from(mut plans: Plans) -> Self {
        plans.plans.retain(|plan| !plan.foreign);
        Self { next: if plans.plans.is_empty() { advice::NO_PLAN } else { advice::CHECK }, answer: plans }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Starter")]
pub(super) struct StarterAnswer {
    /// Each file's text by its path, the plan first.
    pub files: IndexMap<String, String>,
    /// Whether they were written under the root folder.
    pub written: bool,
    /// The Debian packages that it needs to run as it is.
    pub packages: &'static str,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct PlanSchema {
    /// A JSON Schema, whose descriptions explain each key.
    pub schema: serde_json::Map<String, serde_json::Value>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct DryRun {
    target: String,
    /// What is swept.
    parameter: String,
    values: Vec<Level>,
    workloads: Vec<String>,
    repeat: u32,
    /// A run with a budget knows only its first.
    trial_count: usize,
    /// Warm-up, window and pause, summed over the trials; or else the whole budget.
    scheduled_seconds: f64,
    /// The bounds of a search.
    search: Option<Search>,
    /// The terms of a comparison of builds or of commits.
    sampling: Option<Sampling>,
}

impl DryRun {
    pub fn of(accepted: &Accepted) -> Self {
        let (config, schedule) =
            (accepted.prepared.experiment.config().clone(), &accepted.prepared.experiment.schedule);
        Self {
            target: config.target,
            parameter: config.parameter.to_string(),
            values: config.values,
            workloads: config.workloads.into_keys().collect(),
            repeat: config.repeat,
            trial_count: schedule.trials.len(),
            scheduled_seconds: schedule.scheduled_seconds,
            search: schedule.search,
            sampling: schedule.sampling,
        }
    }
}
