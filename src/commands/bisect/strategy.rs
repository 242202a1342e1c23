//! Pairs of the two ends of a line of commits, and then of whichever two the bisection needs.

use super::counted::{calls_of_the_ends, newly_over_budget};
use super::narrowing::{Bisector, NextPair};
use crate::analysis::{Criteria, Life, PairedPoint};
use crate::experiment::strategy::pairs::{long_pair, short_pair, within};
use crate::experiment::strategy::pilot::{Calibration, calibrate};
use crate::experiment::strategy::sampled::{schedule, spent_ms};
use crate::experiment::strategy::{Sampled, Strategy, counting_ms};
use crate::record::{Run, Sampling, trials_between};
use crate::{Build, Schedule, ScheduledTrial};

/// The share of the budget that may go on finding out whether the ends differ.
const FOR_THE_ENDS: f64 = 1.0 / 3.0;

/// Each commit is a variant, the oldest first.
pub(crate) struct Bisect {
    pub criteria: Criteria,
    pub commits: usize,
}

impl Bisect {
    fn of_ends(&self, runs: &[Run], terms: Sampling) -> Option<Vec<ScheduledTrial>> {
        let (last, share) = (self.commits - 1, if self.commits == 2 { 1.0 } else { FOR_THE_ENDS });
        let is_under_way = !calls_of_the_ends(runs).decides()
            && newly_over_budget(runs).is_none()
            && runs[1..last].iter().all(|run| run.trials.is_empty() && run.counts.is_none());
        let left_ms = share * terms.budget_ms - spent_ms(runs[0].trials.iter().chain(&runs[last].trials));
        if is_under_way { Sampled { criteria: self.criteria }.next(runs, terms, left_ms, true) } else { None }
    }

    fn of_steps(&self, runs: &[Run], terms: Sampling) -> Option<Vec<ScheduledTrial>> {
        let narrowed = Bisector { runs, criteria: self.criteria }.narrowed();
        if let Some((variant, workload)) = narrowed.count {
            let (config, whole) = (&runs[variant].config, ScheduledTrial::counting(&runs[variant].config));
            let counting = ScheduledTrial { seconds: whole.seconds / config.operations.len() as f64, ..whole };
            return Some(vec![ScheduledTrial { variant, workload, build: Some(Build::Candidate), ..counting }]);
        }
        let NextPair { commits, workload, value, life } = narrowed.need?;
        let Calibration::Done(loads) = calibrate(runs, terms, workload) else { return None };
        let (_, shape) = loads.into_iter().find(|(own, _)| *own == value)?;
        if life == Life::Short {
            return Some(short_pair(runs, commits, (workload, value), shape));
        }
        let ends = trials_between(runs, [0, self.commits - 1]);
        long_pair(
            runs,
            commits,
            &PairedPoint::new(&runs[0].config, runs[0].host.cores, (workload, value), &ends),
            shape,
        )
    }
}

impl Strategy for Bisect {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let terms = runs[0].config.sampling().unwrap_or_default();
        let building_ms: f64 = runs.iter().map(|run| run.build.elapsed_ms).sum();
        let left_ms =
            terms.budget_ms - building_ms - counting_ms(runs) - spent_ms(runs.iter().flat_map(|run| &run.trials));
        let next = self.of_ends(runs, terms).or_else(|| self.of_steps(runs, terms));
        // A commit is built only if there is time for that too, going by the good end's build.
        let unbuilt = next.iter().flatten().filter(|trial| runs[trial.variant].build.is_pending).count();
        let next = next.and_then(|trials| within(left_ms - unbuilt as f64 * runs[0].build.elapsed_ms, trials, runs));
        schedule(next, left_ms, terms)
    }

    fn can_skip(&self, variant: usize) -> bool {
        (1..self.commits - 1).contains(&variant)
    }
}
