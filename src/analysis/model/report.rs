//! The capacity report: a run's record with the verdicts drawn from it.

use super::header::Header;
use super::profile::Profile;
use super::series::Series;
use super::sizing::Sizing;
use crate::record::{CrashCheck, Level, MergedShard};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of a run. It holds enough to be analysed and rendered again without the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// What every result has. Its fields can be read as this one's own.
    #[serde(flatten)]
    pub header: Header,
    /// One series a workload.
    pub series: Vec<Series>,
    /// The capacities that `--require` asked for, and whether each was reached.
    #[serde(default)]
    pub requirements: Vec<RequirementResult>,
    /// The results of `--profile`, outside the figures.
    #[serde(default)]
    pub profiles: Vec<Profile>,
    /// The results of `--crash-check`, outside the figures.
    pub crash_checks: Vec<CrashCheck>,
    /// For a merged report, the shards it was made of.
    pub shards: Vec<MergedShard>,
}

impl Report {
    pub(crate) const KIND: &str = "capacity";
}

impl std::ops::Deref for Report {
    type Target = Header;

    fn deref(&self) -> &Header {
        &self.header
    }
}

impl std::ops::DerefMut for Report {
    fn deref_mut(&mut self) -> &mut Header {
        &mut self.header
    }
}

/// Whether one workload reached the capacity required of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RequirementResult {
    /// The workload.
    pub workload: String,
    /// The capacity required.
    pub value: Level,
    /// Whether the capacity is known to be at least that.
    pub met: bool,
    /// If the capacity is lower, the least that the required one would need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sizing: Option<Sizing>,
    /// The result in plain English.
    pub sentence: String,
}
