//! After timing has proven a loss, the trials that tell why, as far as the budget allows.

use super::Strategy;
use super::ends_counted::{counting_ms, counting_pair};
use super::pairs::within;
use super::pilot::{Calibration, calibrate};
use super::profiled::{SHORTEST_WARMUP, of_sides};
use super::sampled::{has_few_pairs, schedule, spent_ms};
use crate::analysis::profile::Focus;
use crate::analysis::regression::{CauseSearch, LossEvidence, ProvenLoss, Wanted};
use crate::record::{Purpose, Run, Sampling};
use crate::schedule::{ProfileRequest, Shape, length};
use crate::{Build, Schedule, ScheduledTrial};

/// In milliseconds. A database is asked for its locks about ten times a second.
const WINDOW: [f64; 2] = [1_500.0, 5_000.0];
/// With fewer profiles than three of each side, no function can be told from noise.
const FEWEST_PROFILES: usize = 6;

pub(crate) struct WithCause<S> {
    pub inner: S,
    pub search: CauseSearch,
    pub budget_includes_builds: bool,
}

impl<S: Strategy> Strategy for WithCause<S> {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let measuring = self.inner.ahead(runs);
        // The profiles that a flag asks for come last of all.
        let is_over = runs[0].config.profile.is_some() && runs.iter().any(|run| !run.profiled.is_empty());
        if !measuring.trials.is_empty() || is_over {
            return measuring;
        }
        let terms = runs[0].config.sampling().unwrap_or_default();
        let trials = runs.iter().flat_map(|run| run.trials.iter().chain(&run.profiled));
        let mut left_ms = terms.budget_ms - counting_ms(runs) - spent_ms(trials);
        if self.budget_includes_builds {
            left_ms -= runs.iter().map(|run| run.build.elapsed_ms).sum::<f64>();
        }
        let next = self.search.evidence(runs).and_then(|evidence| match evidence.wanted()? {
            Wanted::Counts => within(left_ms, counting_pair(runs, evidence.loss.variants).into(), runs),
            Wanted::Observation => within(left_ms, observed_trials(runs, terms, &evidence)?, runs),
            Wanted::Profiles => profiled_trials(runs, terms, &evidence.loss, left_ms),
        });
        schedule(next, left_ms, terms)
    }

    fn can_skip(&self, variant: usize) -> bool {
        self.inner.can_skip(variant)
    }
}

/// That of the pairs which showed the loss.
fn measured_shape(runs: &[Run], terms: Sampling, loss: &ProvenLoss) -> Option<Shape> {
    let Calibration::Done(loads) = calibrate(runs, terms, &loss.workload) else { return None };
    loads.into_iter().find(|(value, _)| *value == loss.value).map(|(_, shape)| shape)
}

/// What is left of a round, which has a trial of each side. The sides take turns to go first.
fn observed_trials(runs: &[Run], terms: Sampling, evidence: &LossEvidence<'_>) -> Option<Vec<ScheduledTrial>> {
    let (loss, done) = (&evidence.loss, [0, 1].map(|side| evidence.times_observed(side)));
    let mut shape = measured_shape(runs, terms, loss)?;
    shape.warmup = shape.warmup.max(length(SHORTEST_WARMUP));
    shape.window = shape.window.clamp(length(WINDOW[0]), length(WINDOW[1]));
    let round = done[0].min(done[1]);
    let trial = ScheduledTrial::new(&runs[0].config, &loss.workload, loss.value, round as u32 + 1, shape);
    let of_side = |side: usize| ScheduledTrial {
        purpose: Purpose::Observe,
        variant: loss.variants[side],
        build: Some([Build::Base, Build::Candidate][side]),
        ..trial.clone()
    };
    Some([round % 2, 1 - round % 2].into_iter().filter(|&side| done[side] == round).map(of_side).collect())
}

/// None follows one that gave no profile, as where no profiler is installed.
fn profiled_trials(runs: &[Run], terms: Sampling, loss: &ProvenLoss, left_ms: f64) -> Option<Vec<ScheduledTrial>> {
    let config = &runs[0].config;
    let done: Vec<_> = runs.iter().flat_map(|run| &run.profiled).collect();
    let has_failed = done.first().is_some_and(|first| first.captures.iter().all(|capture| capture.failure.is_some()));
    // Nothing is attached unasked to a server that Kneepoint has not started.
    if config.profile.is_some() || !config.fresh_server || has_few_pairs(config) || has_failed {
        return None;
    }
    let shape = measured_shape(runs, terms, loss)?;
    let focus = Focus {
        workload: loss.workload.clone(),
        value: loss.value,
        workers: shape.workers,
        warmup_ms: shape.warmup.as_secs_f64() * 1e3,
        request: ProfileRequest::default(),
    };
    let mut trials = of_sides(config, loss.variants, &focus);
    if done.len() < FEWEST_PROFILES {
        trials.truncate(FEWEST_PROFILES);
    }
    let rest: Vec<ScheduledTrial> = trials.into_iter().skip(done.len()).collect();
    within(left_ms, rest, runs).filter(|rest| !rest.is_empty())
}
