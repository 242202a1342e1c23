//! How two builds are measured side by side.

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
    /// Both are loaded at once, on the same core.
    Together,
}

/// The terms of a comparison that samples until it has a verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sampling {
    /// The time for all of it, with the starting and stopping of servers.
    pub budget_ms: f64,
    /// How many comparisons are expected to share that time: 1, unless it is a bisection.
    pub comparisons: u32,
    /// The plan has think time, which is left out since it would only hide a change.
    #[serde(default)]
    pub drops_think_time: bool,
    /// It chooses the clients itself, and the run's `values` are their bounds.
    pub picks_load: bool,
    /// It chooses the window itself.
    pub picks_window: bool,
    /// It chooses the warm-up itself.
    pub picks_warmup: bool,
}

/// How far a variant is with its checkout and its `[build]` steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BuildState {
    pub is_pending: bool,
    pub elapsed_ms: f64,
    pub failure: Option<String>,
}
