//! What load to make.

use super::lockstep::Lockstep;
use crate::record::{Arrivals, Objective};
use crate::schedule::Burst;
use std::ops::Range;
use std::time::Duration;

/// The load of one trial.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spec {
    pub operations: Vec<OperationSpec>,
    /// A closed loop's worker repeats an operation for this long before it goes on to the next.
    pub turn: Duration,
    pub workers: u32,
    pub most_threads: u32,
    /// Makes the loop open.
    pub rate: Option<f64>,
    pub burst: Option<Burst>,
    /// An open loop's window is also counted in steps of this length, and keeps them if it is stopped early.
    pub step: Option<Duration>,
    /// Each operation also has steps of its own.
    pub steps_by_operation: bool,
    /// An operation that has waited this long for a connection is given up.
    pub queue_timeout: Option<Duration>,
    pub arrivals: Arrivals,
    pub warmup: Duration,
    /// The warm-up ends once latency is steady, and `warmup` is its bound.
    pub warms_until_steady: bool,
    pub window: Duration,
    /// The workers make the plan's pauses.
    pub thinks: bool,
    /// A closed loop's workers start evenly over this time, as users do who have not agreed on a moment.
    pub arrival: Duration,
    /// What is still under way this long after the window is given up.
    pub longest_drain: Option<Duration>,
    /// In a closed loop, an error ends its worker.
    pub stops_on_error: bool,
    pub seed: u64,
    /// Ties it to the other load of a pair.
    pub lockstep: Option<Lockstep>,
    /// The observer is told of each second.
    pub by_second: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct OperationSpec {
    pub name: String,
    pub weight: u32,
    pub writes: bool,
    pub objective: Objective,
    /// The names of a flow's steps.
    pub steps: Vec<String>,
}

impl Spec {
    pub(super) fn slices(&self) -> Option<&Lockstep> {
        self.lockstep.as_ref().filter(|lockstep| lockstep.in_slices)
    }

    pub(super) fn window_after(&self, gate: u64) -> Range<u64> {
        self.window_from(gate + self.warmup.as_nanos() as u64)
    }

    pub(super) fn window_from(&self, start: u64) -> Range<u64> {
        start..start + self.window.as_nanos() as u64
    }

    /// An open loop splits its rate evenly, so its threads must have equal numbers of connections.
    pub(super) fn threads(&self) -> u32 {
        let fits = |threads: &u32| self.rate.is_none() || self.workers.is_multiple_of(*threads);
        (1..=self.most_threads.min(self.workers)).rfind(fits).unwrap_or(1)
    }
}
