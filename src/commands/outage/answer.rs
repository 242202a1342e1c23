//! The JSON format of `outage`.

use crate::analysis::{Header, Outcome};
use crate::commands::shared::long_trial::record::LongTrialRecord;
use crate::commands::shared::long_trial::recovery::Recovery;
use crate::record::Fault;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "outage";

/// What a server does when one of its services is slow, or gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Outage {
    #[serde(flatten)]
    pub header: Header,
    #[serde(flatten)]
    pub answer: OutageAnswer,
    /// The trial behind each of `faults`, in the same order.
    pub trials: Vec<LongTrialRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct OutageAnswer {
    /// The worst of the faults' verdicts; `inconclusive` if all recovered and a fault that applies was not tried.
    pub verdict: Recovery,
    /// The steady operations a second; null if no load could be chosen.
    pub rate: Option<f64>,
    pub faults: Vec<FaultAnswer>,
    pub not_tried: Vec<UntriedFault>,
    /// What Kneepoint could not see, in plain English.
    pub unseen: Vec<String>,
}

/// One fault of one service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FaultAnswer {
    pub service: String,
    pub fault: Fault,
    pub verdict: Recovery,
    /// What it comes to, with its spread and its findings.
    pub result: Outcome,
    pub sentence: String,
    /// From the service's return until latency and errors stayed at their earlier level.
    pub recovery_seconds: Option<f64>,
    /// The operations that never call the service, and were hit all the same.
    pub spread_to: Vec<String>,
    /// Under `slow` and `stall`, the time after which the server gave up on a call, if it did.
    pub timeout_seconds: Option<f64>,
    /// How many times its usual calls the service got during the fault. Null under `drop` and `restart`.
    pub call_factor: Option<f64>,
    pub operations: Vec<OperationImpact>,
}

/// What became of one operation, from the start of the fault until the server had recovered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperationImpact {
    pub name: String,
    pub calls_service: Reliance,
    pub effect: FaultEffect,
    pub requests: u64,
    /// Those that got an error.
    pub failed: u64,
    /// Those that got no reply within the plan's timeout.
    pub timed_out: u64,
    /// The tries that its clients made again.
    pub retries: u64,
    /// Its mean time at the server before the fault, and in its worst step.
    pub usual_ms: Option<f64>,
    pub worst_ms: Option<f64>,
    /// The mean time until an error came.
    pub failed_after_ms: Option<f64>,
}

/// Whether an operation calls a service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reliance {
    Always,
    /// As on a miss in a cache.
    Sometimes,
    Never,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultEffect {
    Unaffected,
    Slowed,
    FailedAtOnce,
    /// It failed at first, and its clients' retries succeeded.
    Retried,
    /// After a wait.
    Failed,
    /// It got no answer while the fault lasted.
    Hung,
    /// It was too rare, it waited inside Kneepoint, or the machine's noise may explain what was seen.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UntriedFault {
    pub service: String,
    pub fault: Fault,
    pub reason: UntriedReason,
    pub sentence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UntriedReason {
    Budget,
    /// The run was stopped, or failed.
    RunEnded,
    /// The server's calls to the service pass through no relay.
    NoRelay,
    NotCalled,
    /// The service takes no connections, or it was to answer 503 and does not speak HTTP.
    DoesNotApply,
}

impl FaultEffect {
    pub fn is_hit(self) -> bool {
        !matches!(self, Self::Unaffected | Self::Unknown)
    }
}

impl OperationImpact {
    pub fn shows_spread(&self) -> bool {
        self.calls_service == Reliance::Never && self.effect.is_hit()
    }

    /// Whether it leaves open if the fault spread.
    pub fn may_hide_spread(&self) -> bool {
        match self.calls_service {
            Reliance::Always | Reliance::Sometimes => false,
            Reliance::Never => self.effect == FaultEffect::Unknown,
            Reliance::Unknown => self.effect != FaultEffect::Unaffected,
        }
    }
}
