//! The capacity report: a run's record with the verdicts drawn from it. This is the JSON format.

pub use crate::record::MergedShard;
use crate::record::{
    Config, CpuQuota, CrashCheck, ErrorCause, Finding, Host, Level, Parameter, Spread, Status, Trial, Units,
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The version of the JSON formats that this build writes.
pub(crate) const SCHEMA: u32 = 1;

/// What a JSON document holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A [`Report`].
    #[default]
    Capacity,
    /// A [`Comparison`](crate::report::Comparison).
    Comparison,
    /// Knee and capacity over saved runs.
    History,
}

/// The result of a run. It holds enough to be analysed and rendered again without the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The format's version.
    pub schema: u32,
    /// Always `capacity`.
    pub kind: Kind,
    /// How the run ended.
    pub status: Status,
    /// Why it failed, if it did.
    pub error: Option<String>,
    /// When it began, in RFC 3339 and UTC.
    pub started_at: String,
    /// How long it took.
    pub elapsed_ms: f64,
    /// No invariant was broken. Slowness and errors do not clear this.
    pub gates_passed: bool,
    /// No process and no directory was left.
    pub cleanup_complete: bool,
    /// Every broken invariant.
    pub findings: Vec<Finding>,
    /// Reasons to doubt the figures.
    pub warnings: Vec<Warning>,
    /// What was asked.
    pub config: Config,
    /// Where it ran.
    pub host: Host,
    /// What it cost.
    pub units: Units,
    /// One series a workload.
    #[serde(deserialize_with = "super::capacity::series::read_saved")]
    pub series: Vec<Series>,
    /// The capacities that `--require` asked for, and whether each was reached.
    #[serde(default)]
    pub requirements: Vec<RequirementResult>,
    /// The results of `--crash-check`, outside the figures.
    pub crash_checks: Vec<CrashCheck>,
    /// For a merged report, the shards it was made of.
    pub shards: Vec<MergedShard>,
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
    /// The result in plain English.
    pub sentence: String,
}

/// One workload over the swept values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Series {
    /// The workload's name.
    pub workload: String,
    /// What was swept.
    #[schemars(with = "String")]
    pub parameter: Parameter,
    /// The result in plain English.
    pub sentence: String,
    /// `None` when no capacity is claimed.
    pub capacity: Option<Capacity>,
    /// What is known of the capacity: a value that the server takes, and one that it does not.
    #[serde(default)]
    pub bracket: Bracket,
    /// The lowest value at which the server died, if it did.
    #[serde(default)]
    pub died: Option<Death>,
    /// In a closed loop, the lowest value that reached 95% of the best throughput.
    pub saturation: Option<Level>,
    /// In a sweep of `max_in_flight`, the lowest value that qualified.
    pub sufficient: Option<Level>,
    /// Whether there is a knee, or why not.
    pub knee_status: KneeStatus,
    /// The knee, when one was found.
    pub knee: Option<Knee>,
    /// Where the stop rule ended the sweep.
    pub stopped: Option<Stopped>,
    /// One point a swept value, run or not.
    pub points: Vec<Point>,
}

/// The two values that a limit lies between. An unknown side is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Bracket {
    /// The highest value that is known to be under the limit.
    pub lower: Option<Level>,
    /// The lowest value that is known to be over it.
    pub upper: Option<Level>,
    /// Why a side is unknown, or the two are further apart than they might be.
    pub limited_by: Option<LimitedBy>,
}

/// What kept a [`Bracket`] from being closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LimitedBy {
    /// The highest value tested passed.
    HighestValue,
    /// The lowest value tested failed.
    LowestValue,
    /// The generator could not deliver the next load.
    Generator,
    /// The next load needed more connections than `max_in_flight`.
    MaxInFlight,
    /// The next value had too few samples.
    TooFewSamples,
    /// The next value was not measured to the end.
    NotMeasured,
    /// The run claims no such limit.
    NotClaimed,
}

/// A server or a service that ended by itself under load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Death {
    /// The swept value.
    pub value: Level,
    /// What happened, in plain English.
    pub sentence: String,
    /// The end of what it printed.
    pub output: Option<String>,
}

/// The highest value up to which every value qualified in every repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Capacity {
    /// `None` if the lowest value did not qualify.
    pub value: Option<Level>,
    /// The top value qualified, so this is a lower bound.
    pub ceiling_not_reached: bool,
}

/// Whether a series has a knee. Only `NotReached` is good news.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KneeStatus {
    /// A rule fired.
    Found,
    /// Every value was measured and was fine.
    NotReached,
    /// Errors, an objective or an unheld rate came before either rule fired.
    FailedFirst,
    /// Too few samples, a limit of the generator, or no rule that applies.
    #[default]
    Undetermined,
}

/// Where latency turned.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Knee {
    /// The value at which the rule fired.
    pub value: Level,
    /// The value before it, if any.
    pub previous: Option<Level>,
    /// The rule that fired.
    pub rule: KneeRule,
}

/// A way to recognise a knee.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KneeRule {
    /// p99 went over the limit.
    Limit,
    /// p99 grew by the factor from one value to the next.
    Factor,
}

/// Where and why the stop rule ended a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Stopped {
    /// The lowest value at which a pass ended.
    pub value: Level,
    /// What ended it.
    pub reason: Reason,
}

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
    #[serde(default)]
    pub connections: Option<u32>,
    /// Connections replaced after an announced or idle close, over its trials.
    #[serde(default)]
    pub reconnects: u64,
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
}

impl Point {
    /// The trials behind the figures: held and unheld ones are never pooled.
    pub(crate) fn pooled_trials(&self) -> Vec<&Trial> {
        super::stats::pool::pooled(&self.trials)
    }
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
    /// Successes a second.
    pub throughput: Option<f64>,
    /// Its latency.
    pub latency_ms: Latency,
    /// For a flow, each step's latency, without intervals.
    pub steps: IndexMap<String, Latency>,
}

/// What the machine did during a point's windows. Shares run from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Resources {
    /// The target.
    pub server: ServerResources,
    /// Each of its services.
    pub services: IndexMap<String, ServerResources>,
    /// Cores that the generator kept busy.
    pub generator_cores: Option<f64>,
    /// The host's idle share.
    pub host_idle: Option<f64>,
    /// The host's share idle in I/O wait.
    pub host_io_wait: Option<f64>,
    /// The host's share taken by the hypervisor.
    pub host_stolen: Option<f64>,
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
    #[serde(default)]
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
    /// The server used every core it had.
    ServerCpu,
    /// One thread of the server used a whole core.
    ServerOneCore,
    /// The server waited for the disk.
    Disk,
    /// Latency grew while nothing was busy: a lock or a pool.
    Waiting,
    /// The machine's cores were full, and not with the server alone.
    HostCpu,
    /// The generator could not go faster.
    Generator,
    /// The evidence does not say.
    #[default]
    Unknown,
    /// The server used up the CPU quota of its cgroup.
    CpuQuota,
}

/// A reason to doubt a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Warning {
    /// What sort of doubt.
    pub kind: WarningKind,
    /// What was seen, and where.
    pub message: String,
    /// What to do about it.
    pub advice: String,
}

/// The sorts of [`Warning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// Other work or the hypervisor took CPU.
    NoisyHost,
    /// Writes went to memory, where a sync costs nothing.
    Tmpfs,
    /// Repeats of one point differ widely.
    RepeatsDisagree,
    /// Latency was still moving through the window.
    Drifting,
    /// A point has too few samples for its figures.
    TooFewSamples,
    /// A debug build took part.
    DebugBuild,
    /// The server kept its state between trials.
    NotFresh,
    /// The server's ownership and resources were not observed.
    NotObserved,
    /// The runs came from unlike machines.
    UnlikeHosts,
    /// Shards of the schedule are absent.
    MissingShards,
    /// Phase timings do not cover every call.
    IncompleteTimings,
    /// A saved report could not be read and was passed over.
    DamagedFile,
    /// Both runs of a comparison break the same invariant.
    SharedFinding,
    /// The runs of a comparison measured targets of different names or protocols.
    UnlikeTargets,
    /// The runs of a comparison gave the plan's variables different values.
    UnlikeVariables,
    /// A read got nothing but nil, so it measured a miss.
    OnlyNil,
}
