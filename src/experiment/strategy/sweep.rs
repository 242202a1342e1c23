//! The ladder and the rate sweep: every value of a fixed list, under the stop rule.

use super::Strategy;
use crate::analysis::stop_reason;
use crate::record::{Config, Level, Run};
use crate::schedule::Shape;
use crate::{Schedule, ScheduledTrial};
use std::collections::HashMap;

/// Trials in a fixed order, of which the stop rule may leave some out.
pub(crate) struct Sweep(pub Vec<ScheduledTrial>);

impl Sweep {
    /// Each workload in passes: every value once, in order, then again for the next repeat.
    pub fn new(config: &Config) -> Self {
        let mut trials = Vec::new();
        for (position, workload) in config.workloads.keys().enumerate() {
            for repeat in (1..=config.repeat).filter(|&repeat| config.takes_pass(position, repeat)) {
                let trial = |&value| ScheduledTrial::new(config, workload, value, repeat, Shape::steady(config, value));
                trials.extend(config.values.iter().map(trial));
            }
        }
        Self(trials)
    }
}

impl Strategy for Sweep {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let mut finished: Vec<_> = runs.iter().map(|run| run.trials.iter()).collect();
        // No later trial of a workload goes above the value at which the stop rule fired.
        let mut highest: HashMap<&str, Level> = HashMap::new();
        let mut ahead = Vec::new();
        for next in &self.0 {
            if highest.get(&*next.workload).is_some_and(|&highest| next.value > highest) {
                continue;
            }
            match finished[next.variant].next() {
                None => ahead.push(next.clone()),
                Some(trial) => {
                    highest
                        .extend(stop_reason(&runs[next.variant].config, trial).map(|_| (&*next.workload, next.value)));
                }
            }
        }
        Schedule::of(ahead)
    }
}
