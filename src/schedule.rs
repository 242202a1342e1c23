//! What a strategy asks for: trials, each with its variant, its shape and its seed.

use crate::record::{Config, Fault, Level, ProfileMode, Purpose, Sampling, Search};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::time::Duration;

/// Counting first sends nothing for this long, to see a poller that runs once a second.
pub(crate) const IDLE_BEFORE_COUNTING: Duration = Duration::from_millis(1_100);
/// However slow an operation is.
pub(crate) const FEWEST_COUNTED_REQUESTS: usize = 3;
/// All operations share this for their warm-up, and as much again for their counting, within the bounds below.
const COUNTING_SECONDS: f64 = 6.0;
pub(crate) const COUNTING_SECONDS_FOR_ONE: [f64; 2] = [0.6, 2.0];
/// In operations a second. A policy with a lower ceiling refuses to count.
const SLOWEST_COUNTING: f64 = 0.01;

/// What a run will do if the stop rule never ends it early.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Schedule {
    /// The trials, in order. With a budget, only the next are known.
    pub trials: Vec<ScheduledTrial>,
    /// Warm-up, window and pause, summed over them; or else the budget.
    pub scheduled_seconds: f64,
    /// The bounds of a search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    /// The terms of a comparison with a budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
}

/// One trial of a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ScheduledTrial {
    /// Its workload.
    pub workload: String,
    /// Its value of the swept parameter.
    pub value: Level,
    /// Its pass, from 1; 0 for a crash check.
    pub repeat: u32,
    /// Its warm-up, window and pause.
    pub seconds: f64,
    /// Why it is run.
    pub purpose: Purpose,
    /// In a comparison of two builds, which one it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    #[serde(with = "crate::record::decimal")]
    #[schemars(with = "String")]
    pub(crate) seed: u64,
    /// Its position among the experiment's variants.
    #[serde(skip)]
    pub(crate) variant: usize,
    /// The variant of the neighbouring trial that it is run with, as a pair.
    #[serde(skip)]
    pub(crate) partner: Option<usize>,
    #[serde(skip)]
    pub(crate) shape: Shape,
    #[serde(skip)]
    pub(crate) profile: Option<ProfileRequest>,
    #[serde(skip)]
    pub(crate) turns: Option<OperationTurns>,
}

/// Takes the place of a workload: a closed loop's worker stays with each operation for a time, and stops at its first
/// error. A trial that counts calls takes only the list.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OperationTurns {
    pub operations: Vec<String>,
    pub length: Duration,
    /// What is still under way this long after the window is given up.
    pub longest_drain: Duration,
}

/// What the bottleneck asks of a profiled trial.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ProfileRequest {
    pub mode: ProfileMode,
    /// A service to profile beside the target.
    pub service: Option<String>,
}

/// The load over a trial's time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shape {
    pub warmup: Duration,
    /// The warm-up ends once latency is steady, and `warmup` is its bound.
    pub warms_until_steady: bool,
    pub window: Duration,
    /// Rest after the trial.
    pub pause: Duration,
    /// The clients of a closed loop, or the most connections of an open one.
    pub workers: u32,
    /// Operations a second, in an open loop.
    pub rate: Option<f64>,
    /// The plan's think time applies.
    pub thinks: bool,
    pub burst: Option<Burst>,
    /// The window is recorded in steps of this length, and keeps them if it is cut short.
    pub step: Option<Duration>,
    /// Lasts from the end of the servers' start-up to the end of the trial, be it a loaded one or one that counts.
    pub delay: Option<ServiceDelay>,
    /// Needs a `rate` and a `step`. The trial's timeline tells how it went.
    pub disturbance: Option<Disturbance>,
}

/// Moves a service away. Every service then has a relay, even if the delay is zero.
/// If this one cannot have a relay, the trial fails at its setup.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ServiceDelay {
    /// Its position among the target's services.
    pub service: usize,
    /// What each round trip gains.
    pub round_trip: Duration,
}

/// A stretch of the window in which a service fails. One that cannot be made fails the trial at its setup:
/// `restart` needs a service that Kneepoint started and that is not detached, and the others need a relay.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Disturbance {
    /// Its position among the target's services.
    pub service: usize,
    pub fault: Fault,
    /// What each round trip gains under `slow`.
    pub delay: Duration,
    pub after: Duration,
    /// Under `restart`, how long the service stays down before it is started again.
    pub length: Duration,
}

/// A stretch of an open loop's window with another rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Burst {
    pub after: Duration,
    pub length: Duration,
    pub rate: f64,
}

impl Shape {
    /// The plan's own steady load at a swept value.
    pub fn steady(config: &Config, value: Level) -> Self {
        Self {
            warmup: length(config.warmup_ms),
            warms_until_steady: config.warmup_auto,
            window: length(config.duration_ms),
            pause: length(config.pause_ms),
            workers: config.workers_at(value),
            rate: config.rate_at(value),
            thinks: config.thinks(),
            burst: None,
            step: None,
            delay: None,
            disturbance: None,
        }
    }

    pub fn seconds(&self) -> f64 {
        (self.warmup + self.window + self.pause).as_secs_f64()
    }
}

pub(crate) fn length(ms: f64) -> Duration {
    Duration::from_nanos((ms * 1e6).round() as u64)
}

/// One side of a comparison in pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Build {
    /// What is compared against.
    Base,
    /// What is being judged.
    Candidate,
}

impl ScheduledTrial {
    /// Whether the server is killed and restarted in it, outside the figures.
    pub fn is_crash_check(&self) -> bool {
        self.purpose == Purpose::CrashCheck
    }

    /// Counts the calls of each operation of the first variant. Its seconds are a bound: what it does not need is returned.
    pub(crate) fn counting(config: &Config) -> Self {
        Self::counting_within(config, None)
    }

    /// The same, with no more than `most_rate` operations a second.
    pub(crate) fn counting_within(config: &Config, most_rate: Option<f64>) -> Self {
        let (operations, one) = (config.operations.len().max(1) as f64, Level(1.0));
        let rate = most_rate.map(|rate| rate.max(SLOWEST_COUNTING));
        let usual = (COUNTING_SECONDS / operations).clamp(COUNTING_SECONDS_FOR_ONE[0], COUNTING_SECONDS_FOR_ONE[1]);
        let each = usual.max(rate.map_or(0.0, |rate| FEWEST_COUNTED_REQUESTS as f64 / rate));
        let window = length((each * operations * 10.0).round() * 100.0);
        let shape = Shape {
            warmup: IDLE_BEFORE_COUNTING + window,
            warms_until_steady: false,
            window,
            pause: Duration::ZERO,
            workers: 1,
            rate,
            thinks: false,
            ..Shape::steady(config, one)
        };
        Self { purpose: Purpose::Count, ..Self::new(config, "", one, 1, shape) }
    }

    /// A measurement of the first variant.
    pub(crate) fn new(config: &Config, workload: &str, value: Level, repeat: u32, shape: Shape) -> Self {
        Self {
            workload: workload.to_owned(),
            value,
            repeat,
            seconds: shape.seconds(),
            build: None,
            seed: derive_seed(config.seed, &format!("{workload}/{value}/{repeat}")),
            variant: 0,
            partner: None,
            purpose: Purpose::Measure,
            shape,
            profile: None,
            turns: None,
        }
    }
}

/// A seed for one purpose. It depends on names and not on positions, so shards agree on it.
pub(crate) fn derive_seed(seed: u64, purpose: &str) -> u64 {
    let digest = Sha256::new().chain_update(seed.to_le_bytes()).chain_update(purpose).finalize();
    digest.iter().take(8).fold(0, |seed, &byte| seed << 8 | u64::from(byte))
}

impl Schedule {
    /// Whether it may send more than one request at a time. A budget can leave room for trials that are not yet known.
    pub(crate) fn has_load(&self) -> bool {
        let listed: f64 = self.trials.iter().map(|trial| trial.seconds).sum();
        self.trials.iter().any(|trial| !matches!(trial.purpose, Purpose::Preflight | Purpose::Count))
            || self.sampling.is_some()
            || self.scheduled_seconds > listed + 1e-3
    }

    /// Whether the policy applies to it in full, as to all but a preflight.
    pub(crate) fn is_booked(&self) -> bool {
        self.trials.iter().any(|trial| trial.purpose != Purpose::Preflight)
    }

    pub(crate) fn counts_calls(&self) -> bool {
        self.trials.iter().any(|trial| trial.purpose == Purpose::Count)
    }

    pub(crate) fn of(trials: Vec<ScheduledTrial>) -> Self {
        // Summed in whole microseconds, so that tenths of a second add up to a round figure.
        let scheduled_seconds = trials.iter().fold(0.0, |sum, trial| sum + (trial.seconds * 1e6).round()) / 1e6;
        Self { trials, scheduled_seconds, ..Self::default() }
    }
}
