//! One long trial, step by step. The number of steps is bounded, so a day takes no more room than a minute.

use super::{FaultRecord, ServiceStep};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A window in steps of equal length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Timeline {
    pub step_ms: f64,
    /// The operations a second of a burst, if there was one.
    pub peak: Option<f64>,
    pub steps: Vec<LoadStep>,
    /// The cores that Kneepoint itself kept busy in each step.
    pub generator_cores: Vec<f64>,
    /// The share of the machine that neither the servers nor Kneepoint used in each step, and that was not idle.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_work: Vec<f64>,
    /// The servers whose processes could be observed.
    pub servers: Vec<ServerTimeline>,
    /// The fault of a service, if one began. Only a trial that was to have one has the next two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<FaultRecord>,
    /// Each operation's share of `steps`. Those still under way are the sum so far of `due` less that of `finished`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub operations: IndexMap<String, Vec<LoadStep>>,
    /// The calls to each service that has a relay.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub services: IndexMap<String, Vec<ServiceStep>>,
}

/// The operations that fell due in one step, whenever they ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct LoadStep {
    pub due: u64,
    /// Those that succeeded within their latency objective.
    pub in_time: u64,
    /// Those that failed for any reason but time.
    pub refused: u64,
    /// Those that were sent, and had no reply within the timeout.
    pub timed_out: u64,
    /// Those that waited for a connection for longer than the timeout, and were never sent.
    pub given_up: u64,
    /// Those that were still waiting when the load ended.
    pub unsent: u64,
    /// Latency of the successes, from the due time, and at most 7% high.
    pub p50_ms: Option<f64>,
    pub p90_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    /// The mean time of the successes at the server, over all their tries and without any wait in Kneepoint.
    pub service_ms: Option<f64>,
    /// The mean time that the `refused` took to fail, counted likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_ms: Option<f64>,
    /// Successes that ended in this step, whenever they fell due.
    pub completed: u64,
    /// The same with failures.
    pub finished: u64,
    /// Retries that were sent in this step, whenever their operations fell due. They are no part of `due`.
    #[serde(default)]
    pub retries: u64,
    /// The successes that had failed at first.
    #[serde(default)]
    pub retried_successes: u64,
}

impl LoadStep {
    pub fn errors(&self) -> u64 {
        self.refused.saturating_add(self.timed_out).saturating_add(self.given_up)
    }
}

/// What one server held at the end of each step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ServerTimeline {
    /// Null for the target.
    pub service: Option<String>,
    pub collector: Option<Collector>,
    pub steps: Vec<StepUsage>,
    /// The most that it could have held, as far as that was known at the start.
    pub limits: Limits,
}

/// A runtime that frees memory only now and then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Collector {
    Node,
    Jvm,
}

/// Summed over a server's processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct StepUsage {
    /// The cores that it kept busy in the step.
    pub cores: f64,
    /// Its own memory, resident or swapped out, without files and shared segments.
    pub memory_bytes: u64,
    /// The memory that it has asked the kernel for, used or not.
    pub reserved_bytes: u64,
    pub descriptors: Option<u64>,
    /// Those of the one process that has most, since the limit is for each.
    pub most_descriptors: Option<u64>,
    pub threads: u64,
    /// In its private directory and its temporary one. Null for a server that Kneepoint did not start.
    pub disk_bytes: Option<u64>,
    pub files: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Limits {
    pub memory_bytes: Option<u64>,
    pub descriptors: Option<u64>,
    pub threads: Option<u64>,
    pub disk_bytes: Option<u64>,
}
