//! The JSON format of `bisect`.

use crate::analysis::{CallChange, Change, Header, Outcome, Profile, ProfileChange, SlownessCause};
use crate::record::{Commit, Pairing};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "bisection";

/// Which commit caused a regression.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Bisection {
    #[serde(flatten)]
    pub header: Header,
    pub outcome: BisectionVerdict,
    /// How the calls of `bad` differ from those of `good`, the regressions first.
    #[serde(default)]
    pub call_changes: Vec<CallChange>,
    /// If timing found the culprit, what makes it slower, the likeliest first.
    #[serde(default)]
    pub causes: Vec<SlownessCause>,

    /// The commit that is confirmed to be worse than its parent.
    pub culprit: Option<Culprit>,
    /// With the outcome `range`, the commits that may be the cause, oldest first.
    pub suspects: Vec<Commit>,
    pub good: Commit,
    pub bad: Commit,
    /// The commits after `good`, up to and with `bad`.
    pub commits: usize,
    /// Each comparison that was made, in order. The first is that of the two ends.
    pub steps: Vec<BisectionStep>,
    /// Under `--profile`, the profiles of the two commits that the loss lies between.
    #[serde(default)]
    pub profiles: Vec<Profile>,
    /// Each function in those profiles, the largest growth first.
    #[serde(default)]
    pub profile_changes: Vec<ProfileChange>,
    /// How the two sides of a pair shared the time.
    pub pairing: Pairing,
}

/// What a bisection came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BisectionVerdict {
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
    /// Its figure over its parent's. A commit that breaks the server, or that counts have found, may have none.
    pub ratio: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

/// One commit against an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct BisectionStep {
    #[serde(flatten)]
    pub commit: Commit,
    /// How many commits it is after `good`.
    pub position: usize,
    pub against: Commit,
    pub reading: CommitVerdict,
    /// The figure that differs between the ends.
    pub change: Option<Change>,
    /// The change of calls that is followed, if this commit has it.
    #[serde(default)]
    pub call_change: Option<CallChange>,
    /// Why it was skipped, or how it fails.
    pub note: Option<String>,
}

/// What a step says of its commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CommitVerdict {
    /// It lacks the loss, or most of it.
    Good,
    /// It has the loss.
    Bad,
    /// It could not be built or measured.
    Skipped,
    #[default]
    Undecided,
}

#[derive(Serialize, JsonSchema)]
pub struct BisectionAnswer {
    pub outcome: BisectionVerdict,
    /// The answer in plain English.
    pub sentence: String,
    /// The first 20 differences between the calls of the two ends.
    pub call_changes: Vec<CallChange>,
    pub culprit: Option<Culprit>,
    /// If timing found the culprit, what makes it slower.
    pub causes: Vec<SlownessCause>,
    /// With the outcome range, the first 20 commits that may be the cause.
    pub suspects: Vec<Commit>,
    pub steps: Vec<BisectionStep>,
}

impl From<BisectionVerdict> for Outcome {
    fn from(verdict: BisectionVerdict) -> Self {
        match verdict {
            BisectionVerdict::Found => Self::FellShort,
            BisectionVerdict::NoRegression => Self::Passed,
            BisectionVerdict::Range | BisectionVerdict::Gradual | BisectionVerdict::Inconclusive => Self::Inconclusive,
        }
    }
}
