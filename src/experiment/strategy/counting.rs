//! Holds every strategy's counting to the policy's rate, and counts for one that does not, if the plan limits calls.

use super::Strategy;
use crate::record::{Purpose, Run};
use crate::schedule::Shape;
use crate::{Schedule, ScheduledTrial};

pub(crate) struct WithCounting<S> {
    pub inner: S,
    /// The policy's ceiling.
    pub most_rate: Option<f64>,
    /// Each variant is counted before any gets a load.
    pub counts_first: bool,
}

impl<S: Strategy> WithCounting<S> {
    /// `blank` has each variant's record before its first trial.
    pub fn new(inner: S, blank: &[Run], most_rate: Option<f64>) -> Self {
        let counts_first =
            blank[0].config.limits_calls() && !inner.counts_later() && !inner.ahead(blank).counts_calls();
        Self { inner, most_rate, counts_first }
    }
}

impl<S: Strategy> Strategy for WithCounting<S> {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let mut schedule = self.inner.ahead(runs);
        let paced = |variant: usize| ScheduledTrial {
            variant,
            ..ScheduledTrial::counting_within(&runs[variant].config, self.most_rate)
        };
        if schedule.counts_calls() {
            for trial in schedule.trials.iter_mut().filter(|trial| trial.purpose == Purpose::Count) {
                // A strategy may count only some operations, so its own times are stretched.
                let (usual, slowed) = (ScheduledTrial::counting(&runs[trial.variant].config), paced(trial.variant));
                let added = (slowed.shape.window - usual.shape.window)
                    .mul_f64(trial.shape.window.div_duration_f64(usual.shape.window));
                let Shape { warmup, window, .. } = trial.shape;
                trial.shape =
                    Shape { warmup: warmup + added, window: window + added, rate: slowed.shape.rate, ..trial.shape };
                trial.seconds += 2.0 * added.as_secs_f64();
            }
            // Counting comes out of a budget, unless that is too small for it.
            let listed = Schedule::of(schedule.trials.clone()).scheduled_seconds;
            schedule.scheduled_seconds = schedule.scheduled_seconds.max(listed);
        }
        if self.counts_first {
            let is_due = |&variant: &usize| runs[variant].counts.is_none() && runs[variant].build.failure.is_none();
            let added = Schedule::of((0..runs.len()).filter(is_due).map(paced).collect());
            // A preflight shows best why a plan does not work.
            let at = schedule.trials.iter().take_while(|trial| trial.purpose == Purpose::Preflight).count();
            schedule.trials.splice(at..at, added.trials);
            schedule.scheduled_seconds += added.scheduled_seconds;
        }
        schedule
    }

    fn can_skip(&self, variant: usize) -> bool {
        self.inner.can_skip(variant)
    }
}
