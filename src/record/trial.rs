//! What one trial counted.

use super::{Capture, Histogram, HostUsage, Level, Pairing, ServerUsage, StreamRecord, Timeline, Timings};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Latency is kept for each tenth of the window, so that the interval can resample time.
pub(crate) const BLOCKS: usize = 10;

/// One fresh server under one load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Trial {
    /// The workload that ran.
    pub workload: String,
    /// The swept value.
    pub value: Level,
    /// Which pass, from 1; in a search, which trial at this value.
    pub repeat: u32,
    /// Why it was run.
    #[serde(default)]
    pub purpose: Purpose,
    /// Its place in a pair, in a comparison of builds.
    #[serde(flatten)]
    pub pair: PlaceInPair,
    /// How long each part of it took.
    #[serde(flatten)]
    pub times: TrialTimes,
    /// What the load counted, over all its operations.
    #[serde(flatten)]
    pub counts: TrialCounts,
    /// The logins before its load, if the target has `worker_setup`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logins: Option<Logins>,
    /// Each worker's progress.
    pub workers: Vec<Worker>,
    /// Counts and histograms by operation.
    pub operations: IndexMap<String, OperationRecord>,
    /// What went wrong, and what the checks found.
    #[serde(flatten)]
    pub checks: TrialChecks,
    /// The first requests that stand-ins had no route for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_routes: Vec<UnknownRoute>,
    /// What the servers, the generator and the machine used.
    #[serde(flatten)]
    pub resources: TrialResources,
    /// The phases of its calls, under `--timings`.
    #[serde(flatten)]
    pub phases: TrialPhases,
    /// What profilers saw. A report has it in `profiles`.
    #[serde(skip)]
    pub(crate) captures: Vec<Capture>,
    /// A long trial step by step. Its report has it in `timeline`.
    #[serde(skip)]
    pub(crate) timeline: Option<Timeline>,
    /// What relays saw, if it had any.
    #[serde(skip)]
    pub(crate) calls: Option<super::CallsUnderLoad>,
}

impl Trial {
    /// Of all its operations together.
    pub(crate) fn histogram(&self, measure: super::TimeMeasure) -> Histogram {
        Histogram::merged(self.operations.values().filter_map(|record| record.histogram(measure)))
    }

    pub(crate) fn latency(&self) -> Histogram {
        self.histogram(super::TimeMeasure::Latency)
    }

    pub(crate) fn is_measurement_at(&self, workload: &str, value: Level) -> bool {
        self.purpose == Purpose::Measure && self.workload == workload && self.value == value
    }

    /// Of the target, or of one of its services.
    pub(crate) fn usage(&self, service: Option<&str>) -> Option<&ServerUsage> {
        service.map_or(Some(&self.resources.server), |name| self.resources.services.get(name))
    }

    /// The target, and then its services.
    pub(crate) fn servers(&self) -> impl Iterator<Item = &ServerUsage> {
        std::iter::once(&self.resources.server).chain(self.resources.services.values())
    }

    /// The samples that were sent.
    pub(crate) fn attempts(&self) -> u64 {
        self.counts.samples.saturating_sub(self.counts.unsent)
    }

    /// Where it went wrong, if it did.
    pub(crate) fn failed_at(&self) -> Option<Stage> {
        Some(self.checks.failure.as_ref()?.stage)
    }

    /// Successes a second.
    pub(crate) fn throughput(&self) -> f64 {
        self.counts.completed as f64 * 1e3 / self.times.window_ms
    }

    /// The mean time at the server, without any wait in the generator.
    pub(crate) fn service_ms(&self) -> Option<f64> {
        self.counts.service.as_ref().map_or_else(|| self.latency().mean_ms(), Histogram::mean_ms)
    }

    /// The time that it took, from the start of its servers to the end of its pause.
    pub(crate) fn elapsed_ms(&self) -> f64 {
        let unused =
            self.times.auto_warmup.zip(self.times.warmup_ms).map_or(0.0, |(auto, bound)| bound - auto.length_ms);
        self.times.scheduled_ms.unwrap_or(0.0) - unused + self.times.drain_ms + self.times.overhead_ms
    }

    /// Whether it got as far as its window.
    pub(crate) fn was_measured(&self) -> bool {
        !matches!(self.failed_at(), Some(Stage::Setup | Stage::Connection))
    }

    /// Why its servers could not be started or seeded.
    pub(crate) fn setup_failure(&self) -> Option<&str> {
        Some(&self.checks.failure.as_ref().filter(|failure| failure.stage == Stage::Setup)?.message)
    }

    /// Why it was stopped before its end.
    pub(crate) fn cut_short(&self) -> Option<&str> {
        Some(&self.checks.failure.as_ref().filter(|failure| failure.stage == Stage::CutShort)?.message)
    }

    /// Whether the server or a service ended by itself.
    pub(crate) fn died(&self) -> bool {
        self.failed_at() == Some(Stage::Load)
    }
}

/// A trial's place in a pair, in a comparison of builds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PlaceInPair {
    /// In a comparison of builds, how it shared the time with the other trial of its pair.
    #[serde(default)]
    pub pairing: Pairing,
    /// Why the pair's two servers were not up together, as they were meant to be.
    #[serde(rename = "apart")]
    pub why_in_turn: Option<String>,
    /// Under `slices`, how many its warm-up and window were cut into.
    pub slices: Option<u32>,
    /// The variant that ran the other trial of its pair.
    #[serde(skip)]
    pub(crate) partner: Option<usize>,
}

/// How long each part of a trial took.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrialTimes {
    /// The warm-up that it was given; under `warmup = "auto"`, the bound.
    pub warmup_ms: Option<f64>,
    /// Its warm-up, window and pause as they were booked.
    pub scheduled_ms: Option<f64>,
    /// The length of the measured window.
    pub window_ms: f64,
    /// Under `warmup = "auto"`, how the warm-up ended.
    pub auto_warmup: Option<AutoWarmup>,
    /// How long the last operation ran past the window.
    pub drain_ms: f64,
    /// Time spent outside warm-up, window and drain: starting, seeding, verifying, cleaning up.
    pub overhead_ms: f64,
}

/// What a trial's load counted, over all its operations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrialCounts {
    /// Latency samples: attempts that overlapped the window, and operations left unsent.
    pub samples: u64,
    /// Successes that ended in the window.
    pub completed: u64,
    /// Attempts that ended in the window, failed ones too.
    pub finished: u64,
    /// Failed attempts among the samples.
    pub errors: u64,
    /// Failed attempts that ended during the warm-up.
    pub warmup_errors: u64,
    /// Successes of warm-up, window and drain.
    pub succeeded_total: u64,
    /// Writes whose outcome is unknown, in any phase.
    pub ambiguous: u64,
    /// Operations that fell due in the window of an open loop.
    pub due: Option<u64>,
    /// Operations that were due and not sent when the window ended.
    pub unsent: u64,
    /// Connections replaced after an announced or idle close.
    pub reconnects: u64,
    /// Logins that were made again under `renew_login` or around a service's fault, in any phase.
    #[serde(default)]
    pub renewals: u64,
    /// Failed tries that the samples made again under `retry`. They are neither samples nor errors.
    #[serde(default)]
    pub retries: u64,
    /// Successes among the samples that needed a retry.
    #[serde(default)]
    pub retried_successes: u64,
    /// Why those tries failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retry_causes: Vec<ErrorCause>,
    /// Workers that used a connection: in an open loop, the size that the pool grew to.
    pub connections: Option<u32>,
    /// In an open loop, from sending to the end of the reply.
    pub service: Option<Histogram>,
    /// In an open loop, time due operations waited for a free connection.
    pub connection_wait: Option<Histogram>,
    /// Errors among the samples, and those that stopped a worker in the warm-up.
    pub error_causes: Vec<ErrorCause>,
}

/// What went wrong in a trial, and what its checks found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrialChecks {
    /// Broken invariants.
    pub findings: Vec<Finding>,
    /// What kept the trial from measuring to its end.
    pub failure: Option<TrialFailure>,
    /// The end of what the server printed, kept when the trial had errors, findings or a death.
    pub server_output: Option<String>,
    /// No process and no directory of the trial was left.
    pub cleanup_complete: bool,
}

/// What the servers, the generator and the machine used in a trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrialResources {
    /// The generator's own cost and delay.
    pub generator: Generator,
    /// What the target used.
    pub server: ServerUsage,
    /// What each service used.
    pub services: IndexMap<String, ServerUsage>,
    /// In a long life, the least private memory of the target and its services in each tenth of the window.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memory_floors: Vec<u64>,
    /// What the whole machine did.
    pub host: Option<HostUsage>,
}

/// The phases of a trial's calls, under `--timings`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrialPhases {
    /// Phase timings, under `--timings`.
    pub timings: Option<Timings>,
    /// Whether those timings cover every call.
    pub timing_capture_complete: Option<bool>,
}

/// Why a trial is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Purpose {
    /// To measure a value of a fixed list.
    #[default]
    Measure,
    /// To kill the server under load, outside the figures.
    CrashCheck,
    /// To give a search its first guess, outside the figures.
    Estimate,
    /// To narrow a search's range, with a short window.
    Narrow,
    /// To confirm an end of that range, with a long one.
    Confirm,
    /// To show latency well under a search's limit, which it does not move.
    Light,
    /// To choose a comparison's load, warm-up and window, outside the figures.
    Pilot,
    /// To see which functions the time goes to, outside the figures.
    Profile,
    /// To see whether the server comes back after a burst.
    #[serde(rename = "spike")]
    Burst,
    /// To see whether it degrades over a long time.
    #[serde(rename = "soak")]
    Endurance,
    /// To see what it does when a service fails.
    Fault,
    /// To make each call once, with no load.
    Preflight,
    /// To count what each operation asks of the services, with no load.
    Count,
    /// To watch the calls to the services under load, through relays and outside the figures.
    Observe,
    /// To watch one side of a comparison for long under a steady load, outside the figures of its point.
    LongLife,
}

/// A warm-up that went on until latency was steady.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AutoWarmup {
    /// How long it took.
    pub length_ms: f64,
    /// False if it reached its bound while latency was still changing.
    pub steady: bool,
}

/// What it took to have a trial's workers logged in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Logins {
    /// Logins that were made for it.
    pub made: u32,
    /// Logins that the search held for later trials when this one ended.
    #[serde(rename = "kept")]
    pub saved: u32,
    /// The time that went into them. It is part of `overhead_ms`.
    pub elapsed_ms: f64,
}

/// One worker's share of a trial.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Worker {
    /// Successes that ended in the window.
    pub completed: u64,
    /// Its failed samples, or the warm-up error that stopped it.
    pub errors: u64,
    /// An error ended its work early.
    pub stopped: bool,
}

/// One operation's share of a trial. The counts mean what they do in [`Trial`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OperationRecord {
    /// Latency samples.
    pub samples: u64,
    /// Successes that ended in the window.
    pub completed: u64,
    /// Failed attempts among the samples.
    pub errors: u64,
    /// Successes of all phases.
    pub succeeded_total: u64,
    /// Writes whose outcome is unknown.
    pub ambiguous: u64,
    /// Due and never sent.
    pub unsent: u64,
    /// Successes of all phases whose reply was nil, as Redis gives for a key that does not exist.
    #[serde(default)]
    pub nil_replies: u64,
    /// Failed tries that the samples made again.
    #[serde(default)]
    pub retries: u64,
    /// Successes among the samples that needed a retry.
    #[serde(default)]
    pub retried_successes: u64,
    /// Latency over the whole window.
    pub latency: Histogram,
    /// The same samples by the tenth of the window in which they began or fell due.
    pub blocks: Vec<Histogram>,
    /// For a flow, each step's latency.
    pub steps: IndexMap<String, Histogram>,
    /// If its reply is a stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<Box<StreamRecord>>,
}

/// Failed attempts that share an operation and a cause.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ErrorCause {
    /// The operation, or `connect` for a connection that failed before the gate.
    pub operation: String,
    /// A short name such as `refused`, `timeout` or `status 503`.
    pub cause: String,
    /// How often it happened.
    pub count: u64,
    /// The first one's details.
    pub example: String,
}

/// A broken invariant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// `shape`, `stable`, `counter`, `verify` or `recovery`.
    pub invariant: String,
    /// The workload that ran.
    pub workload: String,
    /// The swept value.
    pub value: Level,
    /// The pass, from 1; 0 in a crash check.
    pub repeat: u32,
    /// What was expected and what came.
    pub message: String,
}

impl Finding {
    /// What became of a write, which says more than the name of the invariant.
    pub(crate) fn fate_of_a_write(&self) -> Option<&'static str> {
        let is_told = |fate: &&str| self.invariant == "counter" && self.message.contains(fate);
        [super::WRITE_LOST, super::WRITE_DOUBLED].into_iter().find(is_told)
    }
}

/// What kept a trial from measuring to its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrialFailure {
    /// Where it went wrong.
    pub stage: Stage,
    /// The cause, with the server's exit status and last output where there are any.
    pub message: String,
}

/// Where a trial went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// Setup, start, readiness or seeding. Nothing was measured.
    Setup,
    /// A worker could not connect or log in before the gate. Nothing was measured.
    Connection,
    /// The server died under load.
    Load,
    /// The invariants could not be read after the drain, so correctness is unproven.
    Verify,
    /// The trial passed its deadline, and what was still under way was given up.
    Deadline,
    /// A long trial was stopped before its end, and keeps what it had seen.
    CutShort,
}

/// What the load generator itself cost and suffered in the window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Generator {
    /// CPU time of all its threads.
    pub cpu_seconds: Option<f64>,
    /// CPU time of its busiest load thread.
    pub busiest_thread_cpu_seconds: Option<f64>,
    /// The longest that one load thread was ready to run and had no core, in total.
    pub run_queue_seconds: Option<f64>,
    /// The peak resident memory of the process so far.
    pub peak_rss_bytes: Option<u64>,
    /// Load threads.
    pub threads: u32,
    /// The longest that a load thread overslept its heartbeat.
    pub longest_stall_ms: f64,
    /// In an open loop, how late operations went out through the generator's own fault.
    pub lateness_ms: Option<Spread>,
    /// The histogram behind `lateness_ms`.
    pub lateness: Option<Histogram>,
}

/// Three figures of a distribution, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Spread {
    /// The median.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The largest value.
    pub max: f64,
}

impl Spread {
    pub(crate) fn of(histogram: &Histogram) -> Option<Self> {
        Some(Self { p50: histogram.quantile_ms(0.5)?, p99: histogram.quantile_ms(0.99)?, max: histogram.max_ms()? })
    }
}

/// A server killed under load and started again on the same directory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CrashCheck {
    /// The workload that ran.
    pub workload: String,
    /// The swept value it ran at.
    pub value: Level,
    /// Writes acknowledged before the kill.
    pub acknowledged: u64,
    /// Writes under way at the kill.
    pub ambiguous: u64,
    /// From the restart until the server was ready; `None` if it never was.
    pub recovery_ms: Option<f64>,
    /// What was lost or changed.
    pub findings: Vec<Finding>,
    /// Why the check proved nothing, if so.
    pub failure: Option<String>,
}

/// A request that a stand-in answered with 404.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UnknownRoute {
    /// The service's name.
    pub stand_in: String,
    /// The method and the path.
    pub route: String,
}

impl std::fmt::Display for UnknownRoute {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of `{}`", self.route, self.stand_in)
    }
}
