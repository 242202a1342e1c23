//! After a requirement was missed, watches the calls to the services, to size their pools. No capacity has a relay.

use super::Strategy;
use crate::analysis::series::series;
use crate::analysis::sizing::can_size;
use crate::analysis::{Reason, Requirement};
use crate::record::{Config, Level, Purpose, Run, Trial};
use crate::schedule::{Shape, length};
use crate::{Schedule, ScheduledTrial};

/// In milliseconds. Samples of a database's locks need a moment.
const WINDOW: [f64; 2] = [1_500.0, 3_000.0];

pub(crate) struct WithSizing<S> {
    pub inner: S,
    /// Empty if the target has no services.
    pub required: Vec<Requirement>,
    /// The policy's ceiling, which decides how long counting takes.
    pub most_rate: Option<f64>,
}

impl<S: Strategy> Strategy for WithSizing<S> {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let (run, config) = (&runs[0], &runs[0].config);
        let observed = || run.trials.iter().filter(|trial| trial.purpose == Purpose::Observe);
        let mut schedule = if observed().next().is_some() { Schedule::default() } else { self.inner.ahead(runs) };
        let is_settled = schedule.trials.is_empty();
        let mut added = Vec::new();
        for workload in config.workloads.keys() {
            let Some(required) = Requirement::of(&self.required, workload) else { continue };
            if !is_settled {
                // Until the measuring is over, the lowest load holds the place.
                added.push(observing(config, workload, config.values[0], config.workers_at(config.values[0])));
            } else if observed().all(|trial| trial.workload != *workload) {
                added.extend(at_the_limit(run, workload, required));
            }
        }
        if !added.is_empty() && run.counts.is_none() {
            let counting = ScheduledTrial::counting_within(config, self.most_rate);
            if is_settled {
                added.insert(0, counting);
            } else {
                // Only its time is booked, since a listed one would pass for the counting that objectives need first.
                added[0].seconds += counting.seconds;
            }
        }
        let added = Schedule::of(added);
        schedule.scheduled_seconds += added.scheduled_seconds;
        schedule.trials.extend(added.trials);
        schedule
    }

    fn can_skip(&self, variant: usize) -> bool {
        self.inner.can_skip(variant)
    }
}

fn observing(config: &Config, workload: &str, value: Level, workers: u32) -> ScheduledTrial {
    let window = length(config.duration_ms.clamp(WINDOW[0], WINDOW[1]));
    let shape = Shape { warms_until_steady: false, window, workers, ..Shape::steady(config, value) };
    ScheduledTrial { purpose: Purpose::Observe, ..ScheduledTrial::new(config, workload, value, 1, shape) }
}

/// The load at which something ran out, if the workload fell short.
fn at_the_limit(run: &Run, workload: &str, required: Level) -> Option<ScheduledTrial> {
    let is_measured = |trial: &&Trial| trial.workload == workload && trial.purpose != Purpose::Observe;
    let measured = series(run, workload, run.trials.iter().filter(is_measured).cloned().collect(), &[]);
    if !can_size(&run.config, &measured, required) {
        return None;
    }
    let up_to_the_limit = measured.points.iter().filter(|point| Some(point.value) <= measured.bottleneck_at);
    let lived = up_to_the_limit.filter(|point| !point.reasons.contains(&Reason::ServerDied));
    let trial = lived.flat_map(|point| &point.trials).rfind(|trial| trial.counts.completed > 0)?;
    // A search chooses its connections trial by trial.
    Some(observing(&run.config, workload, trial.value, trial.workers.len() as u32))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::analyse;
    use crate::analysis::tests::single_sweep;
    use crate::experiment::strategy::Sweep;
    use crate::experiment::tests::simulated::{Queue, simulate};

    #[test]
    fn calls_are_watched_only_after_a_missed_requirement_and_within_what_was_booked() {
        let config = Config { duration_ms: 2_000.0, ..single_sweep(&[100.0, 800.0]) };
        let conducted = |value: f64| {
            let required = vec![Requirement { workload: None, value }];
            let strategy = WithSizing { inner: Sweep::new(&config), required, most_rate: None };
            simulate(&config, &strategy, &[Queue::new(400.0, 10.0)]).runs.remove(0)
        };
        let loads = |run: &Run| Vec::from_iter(run.trials.iter().map(|trial| (trial.purpose, trial.value.0)));
        let measured = [(Purpose::Measure, 100.0), (Purpose::Measure, 800.0)];

        let met = conducted(100.0);
        assert_eq!((loads(&met), met.counts.is_some()), (measured.to_vec(), false));

        let missed = conducted(600.0);
        assert_eq!(loads(&missed), [&measured[..], &[(Purpose::Observe, 800.0)]].concat());
        assert!(missed.counts.is_some() && missed.units.used <= missed.units.reserved, "{:?}", missed.units);
        assert_eq!(analyse(missed).series[0].trials().count(), 2, "it is outside the figures");
    }
}
