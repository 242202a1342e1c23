//! The resolved plan, as a report keeps it.

use super::{Level, Mode, Pairing, Profiler, Race, Sampling, Search, SizeRounds, SteadyLoad, TimeMeasure};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// What was asked of a run, after flags and defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Config {
    /// The target's name; `store` is the reference server.
    pub target: String,
    /// The protocol that the target speaks.
    pub protocol: String,
    /// What is swept.
    #[schemars(with = "String")]
    pub parameter: Parameter,
    /// The swept values, ascending; in a search, its two bounds.
    pub values: Vec<Level>,
    /// How each trial's load is chosen.
    #[serde(flatten)]
    pub(crate) mode: Mode,
    /// In a comparison of builds, how its pairs are to be measured.
    #[serde(default)]
    pub pairing: Pairing,
    /// Why that is `trials` although another way was wanted.
    #[serde(rename = "apart")]
    pub why_in_turn: Option<String>,
    /// Each workload's operations and their weights.
    pub workloads: IndexMap<String, IndexMap<String, u32>>,
    /// The operations that the workloads use.
    pub operations: IndexMap<String, OperationConfig>,
    /// Trials a point.
    pub repeat: u32,
    /// The measured window; in a search, the shortest that confirms an end.
    pub duration_ms: f64,
    /// Unmeasured load before the window.
    pub warmup_ms: f64,
    /// The warm-up ends once latency is steady, and `warmup_ms` is its bound.
    #[serde(default)]
    pub warmup_auto: bool,
    /// If Kneepoint chose the warm-up, how long it may make it for a server that is still getting faster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_warmup_ms: Option<f64>,
    /// Rest after each trial.
    pub pause_ms: f64,
    /// Workers of a closed loop, unless swept.
    pub clients: u32,
    /// Operations a second, unless swept. A rate makes the loop open.
    pub rate: Option<f64>,
    /// Connections of an open loop, unless swept; in a search, the most that a trial may have.
    pub max_in_flight: u32,
    /// How an open loop spaces its operations.
    pub arrivals: Arrivals,
    /// Attempts that each operation needs in a trial.
    pub min_samples: u64,
    /// The rules that find the knee.
    pub knee: KneeRules,
    /// The stop rule, when it is on.
    pub stop: Option<StopRule>,
    /// Source of every random number in the run and its analysis.
    #[serde(with = "decimal")]
    #[schemars(with = "String")]
    pub seed: u64,
    /// Phase timings were on, so no capacity is claimed.
    pub timings: bool,
    /// The generator or the reference server was a debug build, so no capacity is claimed.
    pub debug_build: bool,
    /// Crash checks were asked for.
    pub crash_check: bool,
    /// The profiler that was asked for, if profiles were.
    pub profile: Option<Profiler>,
    /// The most load threads a trial uses.
    pub threads: u32,
    /// Server and generator had separate cores.
    pub pin: bool,
    /// The part of the schedule that this run took.
    pub shard: Option<Shard>,
    /// False for an `address` target, which kept its state between trials.
    pub fresh_server: bool,
    /// The server lived outside the spawned tree.
    pub detached: bool,
    /// Socket options, which change results.
    pub socket: SocketOptions,
    /// The plan's variables.
    pub vars: IndexMap<String, String>,
    /// The factor by which the rows of the private databases were multiplied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grow: Option<u32>,
    /// The changes of calls that the plan accepts.
    #[serde(skip)]
    pub(crate) acceptances: Vec<super::Acceptance>,
    /// The plan file, if there was one.
    pub plan_file: Option<String>,
    /// Its path from the root of its repository, which is the same in every checkout.
    pub plan_in_repository: Option<String>,
    /// The definitions of the target and its services, placeholders unfilled.
    pub targets: serde_json::Value,
    /// The reference server's generated configuration.
    pub server: Option<String>,
    /// The command line that runs this again, seed included.
    pub command: Vec<String>,
}

impl Config {
    /// The terms of its search, if it has one.
    pub fn search(&self) -> Option<Search> {
        match self.mode {
            Mode::Search(search) => Some(search),
            Mode::LongTrial(_, search) => search,
            _ => None,
        }
    }

    /// The terms of its comparison of builds, if it is one. `repeat` is then the most pairs.
    pub fn sampling(&self) -> Option<Sampling> {
        if let Mode::Pairs(sampling) = self.mode { Some(sampling) } else { None }
    }

    pub(crate) fn steady_load(&self) -> Option<SteadyLoad> {
        if let Mode::LongTrial(load, _) = self.mode { Some(load) } else { None }
    }

    pub(crate) fn race(&self) -> Option<&Race> {
        if let Mode::Race(race) = &self.mode { Some(race) } else { None }
    }

    pub(crate) fn size_rounds(&self) -> Option<&SizeRounds> {
        if let Mode::Rounds(rounds) = &self.mode { Some(rounds) } else { None }
    }

    /// Whether it chooses its trials as it goes.
    pub(crate) fn has_budget(&self) -> bool {
        !matches!(self.mode, Mode::List | Mode::LongTrial(_, None))
    }

    /// Whether operations are due at fixed times rather than when a worker is free.
    pub(crate) fn is_open_loop(&self) -> bool {
        self.rate.is_some() || self.parameter == Parameter::Rate
    }

    /// The most times that any of its operations is tried.
    pub(crate) fn most_tries(&self) -> u32 {
        RetryRule::most_tries(self.operations.values().filter_map(|operation| operation.retry.as_ref()))
    }

    /// Whether its workers pause at all.
    pub(crate) fn thinks(&self) -> bool {
        self.operations.values().any(|operation| operation.think.is_some())
    }

    /// Whether a workload's workers send as fast as the server answers.
    pub(crate) fn is_flat_out(&self, workload: &str) -> bool {
        !self.is_open_loop() && self.think_time(workload, Level(1.0)).mean_ms == 0.0
    }

    /// The pauses of a workload's average operation, and the longest of any.
    pub(crate) fn think_time(&self, workload: &str, value: Level) -> ThinkTime {
        let weights = self.weights_at(workload, value);
        let all: f64 = weights.values().copied().map(f64::from).sum();
        weights.iter().fold(ThinkTime::default(), |sum, (name, &weight)| {
            let (own, share) =
                (self.operations.get(name).and_then(|of| of.think).unwrap_or_default(), f64::from(weight) / all);
            ThinkTime {
                mean_ms: sum.mean_ms + share * own.mean_ms,
                longest_ms: sum.longest_ms.max(own.longest_ms),
                mean_between_steps_ms: sum.mean_between_steps_ms + share * own.mean_between_steps_ms,
                longest_between_steps_ms: sum.longest_between_steps_ms.max(own.longest_between_steps_ms),
            }
        })
    }

    /// The most that any of its workloads has of a figure of think time.
    pub(crate) fn most_think_ms(&self, figure: fn(ThinkTime) -> f64) -> f64 {
        self.workloads.keys().map(|workload| figure(self.think_time(workload, Level(1.0)))).fold(0.0, f64::max)
    }

    /// The asked rate at a swept value, in an open loop.
    pub(crate) fn rate_at(&self, value: Level) -> Option<f64> {
        if self.parameter == Parameter::Rate { Some(value.0) } else { self.rate }
    }

    /// The most operations a second that any of its trials may be asked for.
    pub(crate) fn highest_rate(&self) -> Option<f64> {
        let given = self.steady_load().into_iter().flat_map(|load| [load.rate, load.peak]);
        self.values.iter().map(|&value| self.rate_at(value)).chain(given).flatten().reduce(f64::max)
    }

    /// The number of connections at a swept value.
    pub(crate) fn workers_at(&self, value: Level) -> u32 {
        match self.parameter {
            Parameter::Clients | Parameter::Users | Parameter::MaxInFlight => value.0 as u32,
            _ if self.is_open_loop() => self.max_in_flight,
            _ => self.clients,
        }
    }

    /// A workload's operations at a swept value. A weight swept to zero leaves its operation out.
    pub(crate) fn weights_at(&self, workload: &str, value: Level) -> IndexMap<String, u32> {
        let mut weights = self.workloads.get(workload).cloned().unwrap_or_default();
        if let Parameter::Weight(operation) = &self.parameter {
            weights.insert(operation.clone(), value.0 as u32);
        }
        weights.retain(|_, weight| *weight > 0);
        weights
    }

    /// The operations that a trial needs for the workload's rarest to have `min_samples`, with a margin for chance.
    pub(crate) fn operations_needed(&self, workload: &str) -> f64 {
        let weights = self.weights_at(workload, Level(0.0));
        let all: f64 = weights.values().copied().map(f64::from).sum();
        let share = weights.values().min().map_or(1.0, |&rarest| f64::from(rarest) / all);
        let (samples, is_exact) = (self.min_samples as f64, weights.len() == 1 && self.arrivals == Arrivals::Uniform);
        (samples + if is_exact { 2.0 } else { 5.0 + 3.0 * samples.sqrt() }) / share
    }

    /// Whether an operation's objective limits its calls to the services.
    pub(crate) fn limits_calls(&self) -> bool {
        self.operations.values().any(|operation| operation.objective.calls.is_some())
    }

    /// The limits on time that all of a workload's operations have, if they have the same.
    pub(crate) fn shared_objective(&self, workload: &str) -> Option<Objective> {
        let weights = self.weights_at(workload, Level(0.0));
        let own = weights.keys().filter_map(|name| self.operations.get(name));
        let mut objectives = own.map(|operation| Objective { calls: None, ..operation.objective });
        objectives.next().filter(|&first| objectives.all(|other| other == first))
    }

    /// Whether a pass is this shard's. `workload` is a position in the run's list; `repeat` counts from 1.
    pub(crate) fn takes_pass(&self, workload: usize, repeat: u32) -> bool {
        self.shard.is_none_or(|shard| shard.takes(workload, repeat, self.repeat))
    }

    /// Whether any operation of a workload writes.
    pub(crate) fn writes(&self, workload: &str) -> bool {
        let names = self.workloads.get(workload).into_iter().flat_map(IndexMap::keys);
        names.filter_map(|name| self.operations.get(name)).any(|operation| operation.writes)
    }
}

/// What a series sweeps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Parameter {
    /// Workers of a closed loop.
    #[default]
    Clients,
    /// Operations a second.
    Rate,
    /// Connections at a fixed rate.
    MaxInFlight,
    /// The weight of the named operation.
    Weight(String),
    /// Workers of a closed loop that pause as people do.
    Users,
}

impl Parameter {
    pub(crate) fn counts_workers_of_a_closed_loop(&self) -> bool {
        matches!(self, Self::Clients | Self::Users)
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clients => f.write_str("clients"),
            Self::Users => f.write_str("users"),
            Self::Rate => f.write_str("rate"),
            Self::MaxInFlight => f.write_str("max_in_flight"),
            Self::Weight(operation) => write!(f, "weight.{operation}"),
        }
    }
}

impl From<Parameter> for String {
    fn from(parameter: Parameter) -> Self {
        parameter.to_string()
    }
}

impl TryFrom<String> for Parameter {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (text.as_str(), text.strip_prefix("weight.")) {
            ("clients", _) => Ok(Self::Clients),
            ("users", _) => Ok(Self::Users),
            ("rate", _) => Ok(Self::Rate),
            ("max_in_flight", _) => Ok(Self::MaxInFlight),
            (_, Some(operation)) => Ok(Self::Weight(operation.to_owned())),
            _ => Err(format!("`{text}` cannot be swept; use clients, users, rate, max_in_flight or weight.OPERATION")),
        }
    }
}

/// How an open loop spaces its operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Arrivals {
    /// Evenly.
    #[default]
    Uniform,
    /// With seeded exponential gaps.
    Poisson,
}

/// How one operation is judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OperationConfig {
    /// It changes the server's state.
    pub writes: bool,
    /// Its answer must never change.
    pub stable: bool,
    /// The latency it must meet to qualify.
    pub objective: Objective,
    /// The user set the objective, so breaking it triggers the stop rule.
    pub objective_set: bool,
    /// The pauses of a user who makes it. They are no part of its latency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub think: Option<ThinkTime>,
    /// When its client tries a failed call again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<RetryRule>,
}

/// A client tries a call again after a timeout, a refused or lost connection, or one of some statuses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RetryRule {
    /// The most retries of one operation.
    pub times: u32,
    /// The shortest and the longest wait before each.
    pub backoff_ms: [f64; 2],
    /// The HTTP statuses that are retried.
    pub statuses: Vec<u16>,
}

impl RetryRule {
    /// The most times that an operation is tried under any of some rules.
    pub(crate) fn most_tries<'a>(rules: impl Iterator<Item = &'a Self>) -> u32 {
        rules.map(|rule| rule.times.saturating_add(1)).max().unwrap_or(1)
    }
}

/// An operation's pauses, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ThinkTime {
    /// All of them, on average.
    pub mean_ms: f64,
    /// All of them, at most.
    pub longest_ms: f64,
    /// Those before its last step, on average.
    pub mean_between_steps_ms: f64,
    /// Those before its last step, at most.
    pub longest_between_steps_ms: f64,
}

/// Upper limits on an operation's latency, and on its calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Objective {
    /// On the median.
    pub p50_ms: Option<f64>,
    /// On the 95th percentile.
    pub p95_ms: Option<f64>,
    /// On the 99th percentile.
    pub p99_ms: Option<f64>,
    /// On the median of the time to a stream's first message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_message_p50_ms: Option<f64>,
    /// On the 95th percentile of the time to a stream's first message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_message_p95_ms: Option<f64>,
    /// On the 99th percentile of the time to a stream's first message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_message_p99_ms: Option<f64>,
    /// On the median of the gaps between a stream's messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap_p50_ms: Option<f64>,
    /// On the 95th percentile of the gaps between a stream's messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap_p95_ms: Option<f64>,
    /// On the 99th percentile of the gaps between a stream's messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap_p99_ms: Option<f64>,
    /// On the median of a model's time for each output token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_per_token_p50_ms: Option<f64>,
    /// On the 95th percentile of a model's time for each output token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_per_token_p95_ms: Option<f64>,
    /// On the 99th percentile of a model's time for each output token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_per_token_p99_ms: Option<f64>,
    /// On the calls that one operation makes to all of the plan's services together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<u32>,
}

impl Objective {
    /// Each limit on time that is set: on what, at which quantile, and in milliseconds.
    pub(crate) fn limits(self) -> impl Iterator<Item = (TimeMeasure, f64, f64)> {
        let all = [
            (TimeMeasure::Latency, [self.p50_ms, self.p95_ms, self.p99_ms]),
            (
                TimeMeasure::FirstMessage,
                [self.first_message_p50_ms, self.first_message_p95_ms, self.first_message_p99_ms],
            ),
            (TimeMeasure::Gap, [self.gap_p50_ms, self.gap_p95_ms, self.gap_p99_ms]),
            (
                TimeMeasure::TimePerToken,
                [self.time_per_token_p50_ms, self.time_per_token_p95_ms, self.time_per_token_p99_ms],
            ),
        ];
        all.into_iter().flat_map(|(measure, limits)| {
            [0.5, 0.95, 0.99].into_iter().zip(limits).filter_map(move |(q, ms)| Some((measure, q, ms?)))
        })
    }

    /// What one operation must keep to: the limit at the highest quantile that has one.
    pub(crate) fn loosest_ms(self, measure: TimeMeasure) -> Option<f64> {
        self.limits().filter(|(own, ..)| *own == measure).map(|(.., ms)| ms).last()
    }
}

/// The rules that find a knee.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KneeRules {
    /// The limit rule fires when p99 is over this.
    pub p99_ms: Option<f64>,
    /// The factor rule fires when p99 grows this much from one value to the next.
    pub factor: Option<f64>,
    /// The factor rule ignores a p99 up to this.
    pub floor_ms: f64,
}

/// When a pass ends early.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StopRule {
    /// The share of failed attempts that ends a pass when exceeded.
    pub error_rate: f64,
}

/// One part of a schedule split over several machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Shard {
    /// Which part, from 1.
    pub index: u32,
    /// How many parts there are.
    pub count: u32,
}

impl Shard {
    pub(crate) fn takes(self, workload: usize, repeat: u32, repeats: u32) -> bool {
        let pass = workload as u64 * u64::from(repeats) + u64::from(repeat - 1);
        pass % u64::from(self.count) + 1 == u64::from(self.index)
    }
}

/// How the generator's sockets were set up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SocketOptions {
    /// `TCP_NODELAY` was set.
    pub no_delay: bool,
    /// `TCP_QUICKACK` was set before each read.
    pub quick_ack: bool,
    /// Connections carried more than one call.
    pub reuse: bool,
    /// Connections used TLS.
    pub tls: bool,
    /// Calls used HTTP/2.
    pub http2: bool,
}

/// 64-bit numbers as strings, because many JSON readers round integers past 2^53.
pub(crate) mod decimal {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(number)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
