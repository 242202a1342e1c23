//! The JSON format of `spike`.

use crate::analysis::Header;
use crate::commands::shared::long_trial::record::LongTrialRecord;
use crate::commands::shared::long_trial::recovery::Recovery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "spike";

/// Whether a server comes back after a burst.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Spike {
    #[serde(flatten)]
    pub header: Header,
    #[serde(flatten)]
    pub answer: SpikeAnswer,
    #[serde(flatten)]
    pub record: LongTrialRecord,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SpikeAnswer {
    pub verdict: Recovery,
    /// From the end of the burst until latency and errors stayed at their earlier level.
    pub recovery_seconds: Option<f64>,
    pub burst: Option<BurstOutcome>,
}

/// What became of the operations that fell due in the burst.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct BurstOutcome {
    /// Operations a second.
    pub rate: f64,
    pub operations: u64,
    /// The main way in which the server bore it.
    pub response: BurstResponse,
    /// The share that succeeded within the latency objective.
    pub met_objective: f64,
    pub refused: u64,
    pub timed_out: u64,
    /// They waited for a connection for longer than the timeout, and were never sent.
    pub given_up: u64,
    /// The highest median latency of any step.
    pub worst_p50_ms: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BurstResponse {
    /// Latency and errors stayed as they were.
    Absorbed,
    Queued,
    Refused,
    TimedOut,
    /// Kneepoint could not deliver it.
    #[default]
    Unknown,
}
