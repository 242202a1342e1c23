//! A spike or a soak: a search for the limit if a rate is lacking, and then one long trial.

use crate::analysis::{Evidence, STEADY_SHARE};
use crate::experiment::strategy::{LimitSearch, Strategy};
use crate::record::{Config, Level, Purpose, Run, Status, SteadyLoad};
use crate::schedule::{Burst, Shape, length};
use crate::{Schedule, ScheduledTrial};

/// A burst is this many times the limit.
const BURST: f64 = 2.0;
const MOST_STEPS: f64 = 240.0;
/// A step is long enough for a median.
const OPERATIONS_A_STEP: f64 = 5.0;
const SHORTEST_STEP_MS: f64 = 50.0;

pub fn step_ms(window_ms: f64, rate: f64) -> f64 {
    let step_ms = (window_ms / MOST_STEPS).max(OPERATIONS_A_STEP * 1e3 / rate).min(window_ms);
    (step_ms / SHORTEST_STEP_MS).ceil() * SHORTEST_STEP_MS
}

pub(crate) struct LongTrial(pub SteadyLoad);

impl Strategy for LongTrial {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let (run, config) = (&runs[0], &runs[0].config);
        if run.trials.last().is_some_and(|trial| matches!(trial.purpose, Purpose::Burst | Purpose::Endurance)) {
            return Schedule::default();
        }
        let search = LimitSearch::LIMIT_ALONE.ahead(runs);
        if !search.trials.is_empty() {
            let own = (config.warmup_ms + self.0.window_ms() + config.pause_ms) / 1e3;
            return Schedule { scheduled_seconds: search.scheduled_seconds + own, ..search };
        }
        Schedule::of(config.workloads.keys().filter_map(|workload| self.trial(run, workload)).collect())
    }
}

impl LongTrial {
    /// `None` if the search found no load that the server takes.
    fn trial(&self, run: &Run, workload: &str) -> Option<ScheduledTrial> {
        let (Self(load), config) = (self, &run.config);
        let evidence = Evidence::of(run, workload, &run.trials);
        let times_the_limit = |factor: f64| {
            let evidence = evidence.as_ref()?;
            let rate = evidence.rounded(factor * evidence.bracket(Status::Complete).lower?.0);
            Some(rate.min(load.most_rate.unwrap_or(f64::MAX)))
        };
        let rate = load.rate.or_else(|| times_the_limit(STEADY_SHARE))?;
        let burst = match load.burst_ms {
            Some(ms) => {
                let peak = load.peak.or_else(|| times_the_limit(BURST)).filter(|&peak| peak > rate)?;
                Some(Burst { after: length(load.steady_ms), length: length(ms), rate: peak })
            }
            None => None,
        };
        let shape = Shape { burst, ..self.shape(config, rate, run) };
        let purpose = if burst.is_some() { Purpose::Burst } else { Purpose::Endurance };
        Some(ScheduledTrial { purpose, ..ScheduledTrial::new(config, workload, Level(rate), 1, shape) })
    }

    fn shape(&self, config: &Config, rate: f64, run: &Run) -> Shape {
        let window_ms = self.0.window_ms();
        // A burst has a fixed place in time, so the warm-up has a fixed length.
        let settled_ms = run.trials.iter().find_map(|trial| Some(trial.times.auto_warmup?.length_ms));
        Shape {
            warmup: length(settled_ms.unwrap_or(config.warmup_ms).min(config.warmup_ms)),
            warms_until_steady: false,
            window: length(window_ms),
            step: Some(length(step_ms(window_ms, rate))),
            ..Shape::steady(config, Level(rate))
        }
    }
}
