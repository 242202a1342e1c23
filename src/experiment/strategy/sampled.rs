//! Pairs until every point has a verdict, or the time is spent.

use super::Strategy;
use super::pairs::pair;
use super::pilot::{Tuning, tune};
use crate::analysis::{LOOKS, PairedPoint, Question, Verdict};
use crate::record::{Level, Pairing, Run, Sampling, Trial, trials_between};
use crate::schedule::Shape;
use crate::{Schedule, ScheduledTrial};

/// Compares the first variant with the last.
pub(crate) struct Sampled {
    pub question: Question,
}

pub(super) fn spent_ms<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> f64 {
    trials.into_iter().map(Trial::elapsed_ms).sum()
}

/// The next pair of two variants at a point.
pub(super) fn next_pair(runs: &[Run], variants: [usize; 2], at: (&str, Level), shape: Shape) -> Vec<ScheduledTrial> {
    let (config, earlier) = (&runs[0].config, trials_between(runs, variants));
    let here = earlier.iter().flatten().filter(|trial| (&*trial.workload, trial.value) == at);
    let trial = ScheduledTrial::new(config, at.0, at.1, here.map(|trial| trial.repeat).max().unwrap_or(0) + 1, shape);
    let at_once = config.pairing == Pairing::Together && runs[0].trials.iter().all(|trial| trial.apart.is_none());
    let seconds = trial.seconds - if at_once { (shape.warmup + shape.window).as_secs_f64() / 2.0 } else { 0.0 };
    pair(config, ScheduledTrial { seconds, ..trial }, variants).into()
}

/// The trials, if there is time for them with what starting and stopping a server has taken so far.
pub(super) fn within(left_ms: f64, trials: Vec<ScheduledTrial>, runs: &[Run]) -> Option<Vec<ScheduledTrial>> {
    let extras: Vec<f64> =
        runs.iter().flat_map(|run| &run.trials).map(|trial| trial.overhead_ms + trial.drain_ms).collect();
    let extra_ms = extras.iter().sum::<f64>() / extras.len().max(1) as f64;
    (trials.iter().map(|trial| trial.seconds * 1e3 + extra_ms).sum::<f64>() <= left_ms).then_some(trials)
}

pub(super) fn schedule(trials: Option<Vec<ScheduledTrial>>, left_ms: f64, terms: Sampling) -> Schedule {
    let scheduled = |trials| Schedule { trials, scheduled_seconds: left_ms / 1e3, search: None, sampling: Some(terms) };
    trials.map(scheduled).unwrap_or_default()
}

impl Sampled {
    /// A pilot, or a pair at the open point that has fewest. `is_enough` says which verdict of one point ends it all.
    pub(super) fn next(
        &self,
        runs: &[Run],
        terms: Sampling,
        is_enough: impl Fn(Verdict) -> bool,
    ) -> Option<Vec<ScheduledTrial>> {
        let (base, variants) = (&runs[0], [0, runs.len() - 1]);
        let mut points = Vec::new();
        for workload in base.config.workloads.keys() {
            match tune(base, terms, workload) {
                Tuning::Pilot(pilot) => return Some(vec![*pilot]),
                Tuning::Done(loads) => {
                    points.extend(loads.into_iter().map(|(value, shape)| ((&**workload, value), shape)))
                }
            }
        }
        let (trials, mut open) = (trials_between(runs, variants), Vec::new());
        for &(at, shape) in &points {
            let here = |side: usize| trials[side].iter().filter(move |trial| (&*trial.workload, trial.value) == at);
            let pairs = here(0).count();
            let judged =
                || PairedPoint::new(&base.config, base.host.cores, at, &trials).settle(self.question, points.len());
            let is_dead = pairs >= 2 && here(0).chain(here(1)).all(|trial| trial.succeeded_total == 0);
            match LOOKS.contains(&pairs).then(judged).flatten() {
                Some(settled) if is_enough(settled.ruling.verdict) => return None,
                None if pairs < base.config.repeat as usize && !is_dead => open.push((pairs, at, shape)),
                _ => {}
            }
        }
        let (_, at, shape) = open.into_iter().min_by_key(|(pairs, ..)| *pairs)?;
        Some(next_pair(runs, variants, at, shape))
    }
}

impl Strategy for Sampled {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let terms = runs[0].config.sampling.unwrap_or_default();
        let left_ms = terms.budget_ms - spent_ms(runs.iter().flat_map(|run| &run.trials));
        schedule(self.next(runs, terms, |_| false).and_then(|trials| within(left_ms, trials, runs)), left_ms, terms)
    }
}
