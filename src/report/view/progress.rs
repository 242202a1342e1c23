//! A run that is under way, in words.

use super::{figures, names};
use crate::record::{Activity, Config, Purpose, Second, Trial};
use crate::{Build, ScheduledTrial, humanize};
use schemars::JsonSchema;
use serde::Serialize;

/// A second of load, and where it belongs in its run.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct LiveSecond {
    /// From the run's start to this second's end.
    pub at_seconds: f64,
    /// The number of its trial, from 1.
    pub trial: usize,
    /// In a comparison of two builds, which one.
    pub build: Option<Build>,
    #[serde(flatten)]
    pub second: Second,
}

pub fn activity(activity: Activity) -> &'static str {
    match activity {
        Activity::Building => "Preparing the server",
        Activity::Starting => "Starting a fresh server",
        Activity::WarmingUp => "Warming up",
        Activity::Measuring => "Measuring",
        Activity::Verifying => "Checking the answers",
        Activity::Resting => "Between two trials",
        Activity::CrashCheck => "Checking a crash",
        Activity::Checking => "Making each call once",
    }
}

pub fn time_left(seconds: f64, has_budget: bool) -> String {
    format!("{}{} left", if has_budget { "up to " } else { "" }, humanize::length(seconds.ceil()))
}

pub fn trial_name(trial: &ScheduledTrial, config: &Config) -> String {
    let which = match (trial.purpose, trial.build) {
        (Purpose::Estimate, _) => return format!("{}, for a first guess", trial.workload),
        (Purpose::Burst, _) => "with a burst".into(),
        (Purpose::Endurance, _) => format!("for {}", humanize::length(trial.shape.window.as_secs_f64())),
        (Purpose::Profile, None) => "under the profiler".into(),
        (Purpose::Profile, Some(build)) => format!("the {} under the profiler", build_name(build)),
        (Purpose::Observe, None) => "with its calls watched".into(),
        (Purpose::Pilot, _) => "to choose the load".into(),
        (Purpose::LongLife, _) if let Some(rate) = trial.shape.rate => {
            return format!("{} at a steady {}, long life {}", trial.workload, figures::rate(rate), trial.repeat);
        }
        (Purpose::LongLife, _) => format!("long life {}", trial.repeat),
        (_, Some(_)) => format!("pair {}", trial.repeat),
        (Purpose::Preflight, _) => return "Each call once".into(),
        (Purpose::Count, _) => return "Counting the calls".into(),
        (Purpose::CrashCheck, _) => "crash check".into(),
        (Purpose::Light, _) => "for the curve".into(),
        (Purpose::Narrow | Purpose::Confirm, _) => format!("{} trial", names::purpose(trial.purpose)),
        (_, None) => format!("repeat {}", trial.repeat),
    };
    format!("{} at {}, {which}", trial.workload, names::value(&config.parameter, trial.value))
}

pub fn build_name(build: Build) -> &'static str {
    match build {
        Build::Base => "base",
        Build::Candidate => "candidate",
    }
}

pub fn outcome(trial: &Trial) -> String {
    let latency = trial.latency();
    let mut parts = Vec::new();
    parts.extend((latency.count() > 0).then(|| figures::rate(trial.throughput())));
    // The estimate is meant to queue, so its latency and its backlog say nothing.
    let is_judged = trial.purpose != Purpose::Estimate;
    if let Some(p99) = latency.quantile_ms(0.99)
        && is_judged
    {
        let at_least = if trial.counts.unsent > 0 { "≥" } else { "" };
        parts.push(format!("p99 {at_least}{}", humanize::latency(p99)));
    }
    let counts = [
        (trial.counts.errors, "error"),
        (trial.counts.warmup_errors, "warm-up error"),
        (if is_judged { trial.counts.unsent } else { 0 }, "unsent operation"),
        (trial.checks.findings.len() as u64, "finding"),
    ];
    parts.extend(counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| humanize::counted(*count, noun)));
    parts.extend((trial.counts.retries > 0).then(|| crate::analysis::explain::retries::retries(trial.counts.retries)));
    parts.extend(trial.checks.failure.as_ref().map(|failure| names::stage(failure.stage).to_lowercase()));
    if parts.is_empty() { "no samples".into() } else { parts.join(", ") }
}
