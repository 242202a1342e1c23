//! Plain serialisable facts about a run: counts, histograms, the host. No verdicts.

mod acceptance;
pub(crate) mod calls;
mod cause;
mod config;
mod counts;
mod fault;
mod growth;
mod histogram;
mod host;
mod level;
mod live;
mod mode;
mod not_observed;
mod pairs;
mod preflight;
mod profile;
mod stream;
mod timeline;
mod timings;
mod trial;

pub(crate) use acceptance::Acceptance;
pub use acceptance::CallChangeKind;
pub(crate) use cause::{Cause, Invariant, WRITE_DOUBLED, WRITE_LOST};
pub use config::*;
pub(crate) use counts::*;
pub use fault::Fault;
pub(crate) use fault::{FaultRecord, ServerWaits, ServiceStep, WaitingThreads};
pub(crate) use growth::*;
pub use histogram::Histogram;
pub(crate) use histogram::Recorder;
pub use host::*;
pub use level::Level;
pub(crate) use live::*;
pub use mode::*;
pub(crate) use not_observed::NotObserved;
pub use pairs::*;
pub(crate) use preflight::*;
pub use profile::*;
pub use stream::*;
pub(crate) use timeline::*;
pub use timings::*;
pub use trial::*;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Everything a run observed: the input of the analysis.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Run {
    /// What tells its variant from the experiment's others, if there are any.
    pub variant: String,
    pub status: Status,
    pub error: Option<String>,
    pub started_at: String,
    pub elapsed_ms: f64,
    /// Of the run's own directory and of every trial, finished or not.
    pub cleanup_complete: bool,
    pub config: Config,
    pub host: Host,
    pub units: Units,
    pub build: BuildState,
    /// What `config.grow` made of the data. That is a part of the build, whose time and failure include it.
    pub growth: Option<DataGrowth>,
    /// The finished trials, in the order they ran.
    pub trials: Vec<Trial>,
    /// Trials under a profiler. They are kept apart, so that no figure and no verdict reads them.
    pub profiled: Vec<Trial>,
    pub crash_checks: Vec<CrashCheck>,
    /// Each call, made once with no load.
    pub preflight: Option<Preflight>,
    /// Each operation, sent alone many times.
    pub counts: Option<CallCounts>,
    /// Findings of a trial that was interrupted, and so is not among `trials`.
    pub loose_findings: Vec<Finding>,
    /// The runs that were merged into this one; empty for any other.
    pub shards: Vec<MergedShard>,
}

/// The trials in which two variants were paired with each other, for each of the two.
pub(crate) fn trials_between(runs: &[Run], [a, b]: [usize; 2]) -> [Vec<&Trial>; 2] {
    [[a, b], [b, a]]
        .map(|[own, other]| runs[own].trials.iter().filter(|trial| trial.pair.partner == Some(other)).collect())
}

/// How a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Every trial that the stop rule allowed was run.
    #[default]
    Complete,
    /// Stopped by a signal or a cancellation.
    Interrupted,
    /// The harness could not go on.
    Failed,
}

/// What a run cost. One unit is one scheduled second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Units {
    /// Booked at the start: the whole schedule.
    pub reserved: f64,
    /// Spent on trials that began.
    pub used: f64,
    /// Refunded at the end.
    pub returned: f64,
}
