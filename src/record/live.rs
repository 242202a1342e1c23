//! What a trial shows while it runs. No verdict rests on it, and no report keeps it.

use schemars::JsonSchema;
use serde::Serialize;

/// What a run is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Activity {
    Building,
    /// Setting a fresh server up, starting it and seeding it.
    Starting,
    WarmingUp,
    Measuring,
    /// Waiting for the last replies, checking the invariants and stopping the server.
    Verifying,
    /// Between two trials.
    Resting,
    CrashCheck,
    /// Making each call once.
    Checking,
}

/// The operations that ended in one second of a load. A trial's last one is shorter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Second {
    pub length_ms: f64,
    /// It lies wholly before the measured window.
    pub warmup: bool,
    /// Successes.
    pub completed: u64,
    pub errors: u64,
    /// Successes a second; null if it was too short to tell.
    pub throughput: Option<f64>,
    /// Counted from the due time; null if no operation ended.
    pub p99_ms: Option<f64>,
}
