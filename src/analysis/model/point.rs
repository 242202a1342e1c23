//! One value of a series.

use crate::record::{CpuQuota, ErrorCause, Level, Spread, Trial};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One value of a series, over its repeats.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Point {
    /// The swept value.
    pub value: Level,
    /// Whether it qualified.
    pub assessment: Assessment,
    /// Why it did not.
    pub reasons: Vec<Reason>,
    /// Who answers for its speed.
    #[serde(default)]
    pub attribution: Attribution,
    /// The reasons in words, with their figures and advice.
    pub notes: Vec<String>,
    /// Latency samples.
    pub samples: u64,
    /// Failed attempts in any of its trials, also those that stopped a worker before the window.
    pub errors: u64,
    /// The share of the attempts among the samples that failed.
    pub error_rate: Option<f64>,
    /// Successes a second.
    pub throughput: Option<f64>,
    /// The rate of an open loop.
    pub asked_rate: Option<f64>,
    /// Whether every trial kept up with it. If not, the figures are those of the trials that did not.
    pub held_rate: Option<bool>,
    /// Latency, in an open loop from the due time.
    pub latency_ms: Latency,
    /// In an open loop, from sending to the end of the reply.
    pub service_ms: Option<Spread>,
    /// In an open loop, waiting for a free connection.
    pub connection_wait_ms: Option<Spread>,
    /// In an open loop, the generator's own lateness.
    pub lateness_ms: Option<Spread>,
    /// The most connections that any of its trials used.
    pub connections: Option<u32>,
    /// Connections replaced after an announced or idle close, over its trials.
    #[serde(default)]
    pub reconnects: u64,
    /// Logins that were made again, over its trials.
    #[serde(default)]
    pub renewals: u64,
    /// Failed tries that clients made again, among the samples. They are no errors.
    #[serde(default)]
    pub retries: u64,
    /// Successes among the samples that needed a retry.
    #[serde(default)]
    pub retried_successes: u64,
    /// Whether its p99 measured differently from that of the value before; `None` if either has none.
    pub differs_from_previous: Option<bool>,
    /// Errors by operation and cause.
    pub error_causes: Vec<ErrorCause>,
    /// Figures by operation.
    pub operations: IndexMap<String, OperationSummary>,
    /// What the machine did.
    pub resources: Resources,
    /// What ran out.
    pub bottleneck: Bottleneck,
    /// The trials, by repeat.
    pub trials: Vec<Trial>,
    /// In a search, the repeats that its figures leave out: short trials beside long ones, and those of another outcome.
    #[serde(default)]
    pub set_aside: Vec<u32>,
    /// How many of those did not pass, at a load that passed in the end.
    #[serde(default)]
    pub outvoted: u32,
}

/// Who answers for the speed of a point. Errors that the server returned fail the point in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Attribution {
    /// Nothing else was seen to hold it back.
    #[default]
    Server,
    /// The generator was late, out of CPU or out of connections.
    Generator,
    /// Other work or the hypervisor took the cores that the server needed.
    Host,
}

/// Whether a point qualified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Assessment {
    /// In every repeat.
    Passed,
    /// The server fell short in some repeat.
    Failed,
    /// The measurement cannot say.
    Inconclusive,
    /// No trial of it finished.
    #[default]
    NotRun,
}

/// Why a point did not qualify.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// An operation missed its objective.
    Latency,
    /// Attempts failed.
    Errors,
    /// An operation had fewer attempts than `min_samples`.
    TooFewSamples,
    /// A worker of a closed loop completed nothing in the window.
    IdleWorker,
    /// A worker could not connect.
    Connection,
    /// The server could not be started or seeded.
    Setup,
    /// An invariant was broken.
    Correctness,
    /// Under 98% of what was due finished.
    RateNotHeld,
    /// The generator's own lateness or limits explain the failure.
    GeneratorLimited,
    /// Operations waited for a connection while service time stayed flat.
    InFlightLimited,
    /// A repeat did not run.
    MissingRepeat,
    /// The server or one of its services ended by itself.
    ServerDied,
    /// Other work or the hypervisor kept the server from its cores.
    HostLimited,
    /// A search did not confirm what this load showed.
    Unconfirmed,
}

/// Latency figures in milliseconds. No samples means `None`, never 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Latency {
    /// The median.
    pub p50: Option<f64>,
    /// The 95th percentile.
    pub p95: Option<f64>,
    /// The 99th percentile.
    pub p99: Option<f64>,
    /// The exact maximum.
    pub max: Option<f64>,
    /// The exact mean.
    pub mean: Option<f64>,
    /// The median's 95% interval, from resampling repeats and time.
    pub p50_interval: Option<[f64; 2]>,
    /// The same for p99.
    pub p99_interval: Option<[f64; 2]>,
    /// The median's interval from resampling single operations, which is too narrow for a queue.
    pub p50_sample_interval: Option<[f64; 2]>,
    /// The same for p99.
    pub p99_sample_interval: Option<[f64; 2]>,
    /// The lowest and highest p99 of single trials.
    pub p99_range: Option<[f64; 2]>,
    /// Some operations were never sent, so the true figures are at least these.
    pub lower_bound: bool,
}

/// One operation at one point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OperationSummary {
    /// Latency samples.
    pub samples: u64,
    /// Failed attempts among them.
    pub errors: u64,
    /// Failed tries that they made again.
    #[serde(default)]
    pub retries: u64,
    /// Successes a second.
    pub throughput: Option<f64>,
    /// Its latency.
    pub latency_ms: Latency,
    /// For a flow, each step's latency, without intervals.
    pub steps: IndexMap<String, Latency>,
    /// If its reply is a stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<StreamSummary>,
}

/// The messages of one streaming operation at one point. Its latencies have no intervals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StreamSummary {
    /// From when an operation was due until its first message, or a model's first token.
    pub first_message_ms: Latency,
    /// From each message to the next.
    pub gap_ms: Latency,
    /// Over all of its streams.
    pub messages_per_second: Option<f64>,
    /// With `stream = "openai"`.
    pub tokens: Option<TokenSummary>,
}

/// A model server's output, by vLLM's definitions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TokenSummary {
    /// The same as `first_message_ms`.
    pub time_to_first_token_ms: Latency,
    /// Of each reply: (latency - time to first token) / (tokens - 1).
    pub time_per_output_token_ms: Latency,
    /// Output tokens a second, over all replies.
    pub tokens_per_second: Option<f64>,
    /// Replies a second that met the objectives on latency, the first token and the time per token.
    pub goodput: Option<f64>,
    /// Some replies had no `usage`, so their chunks were counted, and a chunk may hold several tokens.
    pub chunks_were_counted: bool,
}

/// What the machine did during a point's windows. Shares run from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Resources {
    /// The target.
    pub server: ServerResources,
    /// Each of its services.
    pub services: IndexMap<String, ServerResources>,
    /// The CPU time of the target and all its services for each successful operation.
    pub total_cpu_ms_per_operation: Option<f64>,
    /// Cores that the generator kept busy.
    pub generator_cores: Option<f64>,
    /// The host's idle share.
    pub host_idle: Option<f64>,
    /// The host's share idle in I/O wait.
    pub host_io_wait: Option<f64>,
    /// The host's share taken by the hypervisor.
    pub host_stolen: Option<f64>,
}

impl Resources {
    /// A figure of the target, and then of each service with its name.
    pub(crate) fn each(&self, figure: fn(&ServerResources) -> Option<f64>) -> Vec<(Option<&str>, Option<f64>)> {
        let services = self.services.iter().map(|(name, service)| (Some(name.as_str()), figure(service)));
        [(None, figure(&self.server))].into_iter().chain(services).collect()
    }

    /// The sum of a figure, if it is known of all of them.
    pub(crate) fn total(&self, figure: fn(&ServerResources) -> Option<f64>) -> Option<f64> {
        self.each(figure).into_iter().map(|(_, own)| own).sum::<Option<f64>>().filter(|sum| sum.is_finite())
    }
}

/// What one server's process tree used at a point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServerResources {
    /// Cores that it kept busy.
    pub cores: Option<f64>,
    /// The share of one core that its busiest thread used.
    pub busiest_thread: Option<f64>,
    /// CPU time for each successful operation.
    pub cpu_ms_per_operation: Option<f64>,
    /// The highest peak of any trial.
    pub peak_rss_bytes: Option<u64>,
    /// What it wrote to storage.
    pub disk_write_bytes_per_second: Option<f64>,
    /// The share of the time in which some thread was blocked on the disk.
    pub disk_wait: Option<f64>,
    /// The CPU quota of its cgroup, if it has one.
    pub quota: Option<CpuQuota>,
    /// Its busiest processes, the busiest first.
    #[serde(default)]
    pub processes: Vec<ProcessResources>,
}

/// What one process of a server used at a point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProcessResources {
    /// Its name, as `ps` shows it.
    pub name: String,
    /// Cores that it kept busy.
    pub cores: f64,
}

/// What ran out at a point.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Bottleneck {
    /// The resource.
    pub kind: BottleneckKind,
    /// The service that ran out of it, if not the target itself.
    pub service: Option<String>,
    /// The figures that say so, in a sentence.
    pub evidence: String,
}

/// A resource that can run out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BottleneckKind {
    /// Nothing ran out.
    None,
    /// The server, alone or with its services, used every core that it could get.
    ServerCpu,
    /// One thread of the server used a whole core.
    ServerOneCore,
    /// The server waited for the disk.
    Disk,
    /// Latency grew while nothing was busy: a lock or a pool.
    Waiting,
    /// The machine's cores were full, and other work or the hypervisor took a large part of them.
    HostCpu,
    /// The generator could not go faster.
    Generator,
    /// The evidence does not say.
    #[default]
    Unknown,
    /// The server used up the CPU quota of its cgroup.
    CpuQuota,
    /// Each of the server's workers was either running or waiting for a service that was.
    Workers,
}
