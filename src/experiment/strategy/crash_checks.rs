//! A crash check for each writing workload, after its last measurement.

use super::Strategy;
use crate::record::{Level, Purpose, Run};
use crate::schedule::Shape;
use crate::{Schedule, ScheduledTrial};
use std::time::Duration;

/// The longest that a crash check's load runs before the kill.
const LONGEST_LOAD: Duration = Duration::from_secs(2);

/// Adds crash checks to another strategy, if the plan asks for them.
pub(crate) struct WithCrashChecks<S>(pub S);

impl<S: Strategy> Strategy for WithCrashChecks<S> {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let (mut trials, run) = (self.0.ahead(runs).trials, &runs[0]);
        let config = &run.config;
        let is_wanted = |&(position, workload): &(usize, &String)| {
            config.crash_check && config.writes(workload) && config.takes_pass(position, 1)
        };
        let mut at = 0;
        for (_, workload) in config.workloads.keys().enumerate().filter(is_wanted).skip(run.crash_checks.len()) {
            at = trials.iter().rposition(|trial| trial.workload == *workload).map_or(at, |last| last + 1);
            trials.splice(at..at, crash_check(run, workload));
            at += 1;
        }
        Schedule::of(trials)
    }
}

/// It runs at the highest value at which the server took every worker and lived.
fn crash_check(run: &Run, workload: &str) -> Option<ScheduledTrial> {
    let borne = run.trials.iter().filter(|trial| trial.workload == workload && trial.checks.failure.is_none());
    let value = borne.map(|trial| trial.value.0).reduce(f64::max).map(Level).or(run.config.values.last().copied())?;
    let steady = Shape::steady(&run.config, value);
    let (none, window) = (Duration::ZERO, steady.window.min(LONGEST_LOAD));
    let shape = Shape { warmup: none, warms_until_steady: false, window, pause: none, ..steady };
    // Saved reports and dry runs show a crash check as repeat 0.
    Some(ScheduledTrial { purpose: Purpose::CrashCheck, ..ScheduledTrial::new(&run.config, workload, value, 0, shape) })
}
