//! What every long trial is read for.

use crate::analysis::capacity::assessment::gist;
use crate::analysis::stats::segments::median;
use crate::analysis::{Header, Series, findings_in_order, ratio, series::series, total};
use crate::humanize::length;
use crate::record::{LoadStep, Purpose, Run, Status, Timeline, Trial};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// More failures than this share are no accident.
pub const MANY_ERRORS: f64 = 0.01;
/// A hypervisor that took more of the machine than this may explain any slowness.
const STOLEN: f64 = 0.1;
/// So may other work that took more than this share of it.
const OTHER_WORK: f64 = 0.2;
/// A server whose threads waited for a core for this share of the time was short of CPU.
const STARVED: f64 = 0.25;
/// A machine's noise adds less than this to the latency of a server that has a core when it wants one.
pub const NOISE_MS: f64 = 100.0;

/// What the verdict on a long trial rests on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct LongTrialRecord {
    pub workload: String,
    /// The steady operations a second; null if no load could be chosen.
    pub rate: Option<f64>,
    /// The search that chose a rate, if there was one.
    pub search: Option<Series>,
    /// The long trial as a whole, and step by step.
    pub trial: Option<Trial>,
    pub timeline: Timeline,
}

pub fn read(kind: &str, mut run: Run) -> (Header, LongTrialRecord) {
    let header = Header::of(kind, &run, findings_in_order(&run, &run.trials));
    let trial = run.trials.pop_if(|trial| matches!(trial.purpose, Purpose::Burst | Purpose::Endurance));
    let searched = Run { status: if trial.is_some() { Status::Complete } else { run.status }, ..run };
    let workload = header.config.workloads.keys().next().cloned().unwrap_or_default();
    let search = searched.config.search().map(|_| series(&searched, &workload, searched.trials.clone(), &[]));
    (header, LongTrialRecord { workload, search, ..trial.map(LongTrialRecord::of).unwrap_or_default() })
}

impl LongTrialRecord {
    pub fn of(mut trial: Trial) -> Self {
        let (workload, timeline) = (trial.workload.clone(), trial.timeline.take().unwrap_or_default());
        Self { workload, rate: Some(trial.value.0), search: None, trial: Some(trial), timeline }
    }

    /// Why there is nothing to judge, as the end of a sentence.
    pub fn why_unmeasured(&self, status: Status) -> Option<String> {
        match (&self.trial, &self.search) {
            (Some(trial), _) if trial.was_measured() => None,
            (Some(trial), _) => Some(format!("{}.", gist(&trial.checks.failure.as_ref()?.message))),
            (None, Some(search)) if status == Status::Complete => {
                Some(format!("the search gave no rates to use; give them yourself. {}", search.sentence))
            }
            (None, _) => Some("the run ended before its long trial.".into()),
        }
    }

    pub fn seconds(&self, steps: usize) -> f64 {
        (steps as f64 * self.timeline.step_ms).round() / 1e3
    }

    /// The step that holds a moment of the window, or the number of steps if none does.
    pub fn step_at(&self, ms: f64) -> usize {
        ((ms / self.timeline.step_ms).floor() as usize).min(self.timeline.steps.len())
    }

    /// The first step that begins at a moment or later.
    pub fn step_after(&self, ms: f64) -> usize {
        ((ms / self.timeline.step_ms).ceil() as usize).min(self.timeline.steps.len())
    }

    /// When the steps of some sort were, as in `between 12 s and 20 s`, and the stretch from the first to the last.
    pub fn when(&self, is_meant: impl Fn(&LoadStep) -> bool) -> Option<(String, &[LoadStep])> {
        let steps = &self.timeline.steps;
        let (first, last) = (steps.iter().position(&is_meant)?, steps.iter().rposition(&is_meant)?);
        let [from, to] = [self.seconds(first).floor(), self.seconds(last + 1).ceil()].map(length);
        Some((format!("between {from} and {to} into the run"), &steps[first..=last]))
    }

    /// How a server ended by itself.
    pub fn death(&self) -> Option<String> {
        Some(gist(&self.trial.as_ref().filter(|trial| trial.died())?.checks.failure.as_ref()?.message))
    }

    pub fn hypervisor_took_much(&self) -> bool {
        let host = self.trial.as_ref().and_then(|trial| trial.resources.host.as_ref());
        host.is_some_and(|host| host.stolen_seconds > STOLEN * host.total_seconds)
    }

    /// Whether other work took much of the machine over some steps, or over the last two seconds of them.
    pub fn was_crowded(&self, steps: Range<usize>) -> bool {
        let shares = self.timeline.other_work.get(steps).unwrap_or_default();
        let last = &shares[shares.len().saturating_sub(self.step_after(2_000.0))..];
        [shares, last].iter().any(|part| part.iter().sum::<f64>() > OTHER_WORK * part.len() as f64)
    }

    /// Whether other work on the machine may explain so much more latency.
    pub fn other_work_may_add(&self, ms: f64) -> bool {
        let Some((trial, host)) = self.trial.as_ref().and_then(|trial| Some((trial, trial.resources.host.as_ref()?)))
        else {
            return false;
        };
        let servers: f64 = trial.servers().filter_map(|server| server.cpu_seconds).sum();
        let own = servers + trial.resources.generator.cpu_seconds.unwrap_or(0.0);
        let other = host.total_seconds - host.idle_seconds - host.io_wait_seconds - host.stolen_seconds - own;
        let waited: f64 = trial.servers().filter_map(|server| server.run_queue_seconds).sum();
        let is_starved = waited * 1e3 > STARVED * trial.times.window_ms;
        other > OTHER_WORK * host.total_seconds && (ms < NOISE_MS || is_starved)
    }
}

pub fn sum(steps: &[LoadStep], count: fn(&LoadStep) -> u64) -> u64 {
    total(steps.iter().map(count))
}

/// To a tenth of a second.
pub fn rough_length(seconds: f64) -> String {
    length((seconds * 10.0).round() / 10.0)
}

/// The share of the operations that failed.
pub fn error_share(steps: &[LoadStep]) -> f64 {
    ratio(sum(steps, LoadStep::errors) as f64, sum(steps, |step| step.due) as f64).unwrap_or(0.0)
}

/// The median of a figure over the steps that have it.
pub fn typical(steps: &[LoadStep], figure: fn(&LoadStep) -> Option<f64>) -> Option<f64> {
    let all: Vec<f64> = steps.iter().filter_map(figure).collect();
    (!all.is_empty()).then(|| median(&all))
}

/// The operations that had fallen due and not ended, after so many steps.
pub fn backlog(steps: &[LoadStep]) -> f64 {
    steps.iter().map(|step| step.due as f64 - step.finished as f64).sum()
}

/// Whether the server kept up with a steady load, without errors.
pub fn keeps_up(steps: &[LoadStep]) -> bool {
    let (due, third) = (sum(steps, |step| step.due) as f64, steps.len() / 3);
    // A stall at one moment is no queue that grows.
    let least_late = (2 * third..=steps.len()).map(|end| backlog(&steps[..end])).fold(f64::INFINITY, f64::min);
    error_share(steps) <= MANY_ERRORS && least_late - backlog(&steps[..third]) <= 0.01 * due + 2.0
}
