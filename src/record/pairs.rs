//! How two builds are measured side by side.

use super::{Config, Purpose};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How the two fresh servers of a pair share the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pairing {
    /// One after the other, each with a whole trial.
    #[default]
    Trials,
    /// Both are up, and the load alternates between them in short slices.
    Slices,
    /// Both are loaded at once. Under `--pairing together`, they share one core.
    Together,
}

impl Pairing {
    /// Slices would stretch a server's own clock and empty its queue, so long lives run side by side instead.
    pub(crate) fn for_purpose(self, purpose: Purpose) -> Self {
        if self == Self::Slices && purpose == Purpose::LongLife { Self::Together } else { self }
    }
}

impl Config {
    /// A workload needs no long life of its own if a mix has all its operations. Of equal ones, the first gets it.
    pub(crate) fn gets_long_life(&self, workload: &str) -> bool {
        let Some((position, _, own)) = self.workloads.get_full(workload) else { return false };
        !self.workloads.values().enumerate().any(|(at, other)| {
            own.keys().all(|operation| other.contains_key(operation)) && (other.len() > own.len() || at < position)
        })
    }
}

/// How far a variant is with its checkout and its `[build]` steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BuildState {
    pub is_pending: bool,
    pub elapsed_ms: f64,
    pub failure: Option<String>,
}
