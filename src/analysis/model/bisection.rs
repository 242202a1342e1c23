//! The JSON format of `bisect`.

use super::comparison::Change;
use super::profile::{Profile, ProfileChange};
use super::report::{Kind, Warning};
use crate::record::{Commit, Config, Host, Pairing, Status, Units};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which commit caused a regression.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Bisection {
    pub schema: u32,
    pub kind: Kind,
    /// How the measuring ended, and why if it failed.
    pub status: Status,
    pub error: Option<String>,
    pub outcome: Outcome,
    /// The answer in plain English.
    pub sentence: String,
    /// The commit that is confirmed to be worse than its parent.
    pub culprit: Option<Culprit>,
    /// With the outcome `range`, the commits that may be the cause, oldest first.
    pub suspects: Vec<Commit>,
    pub good: Commit,
    pub bad: Commit,
    /// The commits after `good`, up to and with `bad`.
    pub commits: usize,
    /// Each comparison that was made, in order. The first is that of the two ends.
    pub steps: Vec<Step>,
    /// Under `--profile`, the profiles of the two commits that the loss lies between.
    #[serde(default)]
    pub profiles: Vec<Profile>,
    /// Each function in those profiles, the largest growth first.
    #[serde(default)]
    pub profile_changes: Vec<ProfileChange>,
    /// How the two sides of a pair shared the time.
    pub pairing: Pairing,
    pub started_at: String,
    pub elapsed_ms: f64,
    pub units: Units,
    pub cleanup_complete: bool,
    pub warnings: Vec<Warning>,
    pub config: Config,
    pub host: Host,
}

/// What a bisection came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    /// One commit is the cause.
    Found,
    /// The cause is among several commits.
    Range,
    /// The loss is spread over many.
    Gradual,
    /// `bad` is better than `good`, or too little worse to count.
    NoRegression,
    /// It is not known whether `bad` is worse.
    #[default]
    Inconclusive,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Culprit {
    #[serde(flatten)]
    pub commit: Commit,
    /// Its figure over its parent's. A commit that breaks the server may have none.
    pub ratio: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

/// One commit against an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Step {
    #[serde(flatten)]
    pub commit: Commit,
    /// How many commits it is after `good`.
    pub position: usize,
    pub against: Commit,
    pub reading: Reading,
    /// The figure that differs between the ends.
    pub change: Option<Change>,
    /// Why it was skipped, or how it fails.
    pub note: Option<String>,
}

/// What a step says of its commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reading {
    /// It lacks the loss, or most of it.
    Good,
    /// It has the loss.
    Bad,
    /// It could not be built or measured.
    Skipped,
    #[default]
    Undecided,
}
