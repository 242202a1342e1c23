//! Trials under a profiler, after all that is measured.

use super::Strategy;
use crate::analysis::profile::{Focus, Sides};
use crate::record::{Config, Level, Purpose, Run};
use crate::schedule::{Shape, length};
use crate::{Build, Schedule, ScheduledTrial};

/// Times are in milliseconds. A profiler needs a moment to attach, and a command is given whole seconds.
const WINDOW: [f64; 2] = [1_500.0, 5_500.0];
const WINDOW_OF_A_SIDE: f64 = 2_500.0;
/// A server may start its workers after it has first answered.
pub(super) const SHORTEST_WARMUP: f64 = 500.0;
/// Two starts of one build differ too, so each side is started four times, in a balanced order.
const SIDES: [usize; 8] = [0, 1, 1, 0, 0, 1, 1, 0];

/// Adds profiled trials to another strategy, if the plan asks for them.
pub(crate) struct Profiled<S> {
    pub inner: S,
    /// In a comparison, how to tell which two variants differ, and where.
    pub sides: Option<Sides>,
}

impl<S: Strategy> Strategy for Profiled<S> {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let (mut schedule, config) = (self.inner.ahead(runs), &runs[0].config);
        if config.profile.is_none() {
            return schedule;
        }
        // Until the measuring is over, the plan's highest and lowest loads hold the places.
        let is_settled = schedule.trials.is_empty();
        let unknown = |workload: &String, value: Level| Focus::unmeasured(config, workload, value);
        let [lowest, highest] = [0, config.values.len() - 1].map(|at| config.values[at]);
        let trials: Vec<ScheduledTrial> = match self.sides {
            Some(sides) if is_settled => {
                sides.focus(runs).iter().flat_map(|(pair, at)| of_sides(config, *pair, at)).collect()
            }
            Some(_) => {
                let first = config.workloads.keys().take(1);
                first.flat_map(|workload| of_sides(config, [0, runs.len() - 1], &unknown(workload, highest))).collect()
            }
            None if is_settled => Focus::of_run(&runs[0]).iter().map(|focus| alone(config, focus)).collect(),
            None => {
                let loads = if lowest == highest { &[highest][..] } else { &[highest, lowest] };
                let all =
                    config.workloads.keys().flat_map(|workload| loads.iter().map(move |&value| (workload, value)));
                all.map(|(workload, value)| alone(config, &unknown(workload, value))).collect()
            }
        };
        let done = runs.iter().map(|run| run.profiled.len()).sum();
        let rest = Schedule::of(trials.into_iter().skip(done).collect());
        schedule.scheduled_seconds += rest.scheduled_seconds;
        schedule.trials.extend(rest.trials);
        schedule
    }

    fn can_skip(&self, variant: usize) -> bool {
        self.inner.can_skip(variant)
    }
}

fn trial(config: &Config, focus: &Focus, repeat: u32, window_ms: f64) -> ScheduledTrial {
    // The plan's warm-up is what was booked.
    let warmup = length(focus.warmup_ms.min(config.warmup_ms).max(SHORTEST_WARMUP));
    let steady = Shape::steady(config, focus.value);
    let shape =
        Shape { warmup, warms_until_steady: false, window: length(window_ms), workers: focus.workers, ..steady };
    let trial = ScheduledTrial::new(config, &focus.workload, focus.value, repeat, shape);
    ScheduledTrial { purpose: Purpose::Profile, profile: Some(focus.request.clone()), ..trial }
}

fn alone(config: &Config, focus: &Focus) -> ScheduledTrial {
    trial(config, focus, 1, config.duration_ms.clamp(WINDOW[0], WINDOW[1]))
}

pub(super) fn of_sides(config: &Config, variants: [usize; 2], focus: &Focus) -> Vec<ScheduledTrial> {
    let of_side = |(at, side): (u32, usize)| ScheduledTrial {
        variant: variants[side],
        build: Some([Build::Base, Build::Candidate][side]),
        ..trial(config, focus, at / 2 + 1, config.duration_ms.clamp(WINDOW[0], WINDOW_OF_A_SIDE))
    };
    (0..).zip(SIDES).map(of_side).collect()
}
