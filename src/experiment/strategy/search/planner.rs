//! How long a search's trials last, how many connections they get, and whether the budget has room for them.

use super::NextTrial;
use crate::ScheduledTrial;
use crate::analysis::Evidence;
use crate::record::{Level, Purpose, Trial};
use crate::schedule::{Shape, length};
use std::time::Duration;

/// A short trial needs this many operations to show a backlog.
const SHORT_SAMPLES: f64 = 30.0;
/// A light one would like this many, for a p99.
const LIGHT_SAMPLES: f64 = 200.0;
/// A long trial should have this many samples beyond its highest quantile.
const TAIL_SAMPLES: f64 = 5.0;
/// Enough for the bursts of most servers, and under the connection limit of most databases.
const FEWEST_CONNECTIONS: f64 = 64.0;
/// Where each has to log in, and that takes long.
const FEWEST_SLOW_LOGINS: f64 = 16.0;
/// A further pass of the lower end is this many times as long, since trouble can take time to build up.
const FURTHER_PASS: f64 = 2.0;
/// A trial gets this many times the connections that its rate keeps busy without a queue.
const SPARE_CONNECTIONS: f64 = 3.0;
/// A retest gets this many times as many, if they may be what was lacking.
const MORE_CONNECTIONS: u32 = 4;
/// The window must not open before the first replies have come.
const WARMUP_IN_SERVICE_TIMES: f64 = 1.5;

const LONGEST_WARMUP_UNTHINKING: Duration = Duration::from_secs(2);

pub(super) struct TrialPlanner<'a> {
    evidence: &'a Evidence<'a>,
    /// Of this workload's budget.
    pub seconds_left: f64,
    /// What a trial takes beyond its shape: starting, draining and stopping.
    overhead_seconds: f64,
    /// What one worker's login adds to that.
    login_seconds: f64,
    /// How many workers need none, since theirs has been kept.
    saved_logins: u32,
}

impl<'a> TrialPlanner<'a> {
    pub fn of(evidence: &'a Evidence<'a>) -> Self {
        let seconds = |ms: fn(&Trial) -> f64| evidence.trials().map(ms).sum::<f64>() / 1e3;
        // An automatic warm-up is booked up to its bound, and the units must last too.
        let spent = seconds(Trial::elapsed_ms).max(seconds(|trial| trial.times.scheduled_ms.unwrap_or(0.0)));
        // The median, since the first trial also runs the steps marked `once`, and an overload has a long drain.
        let login_ms = |trial: &Trial| trial.logins.map_or(0.0, |logins| logins.elapsed_ms);
        let mut overheads: Vec<f64> =
            evidence.trials().map(|trial| trial.times.overhead_ms - login_ms(trial) + trial.times.drain_ms).collect();
        overheads.sort_by(f64::total_cmp);
        let overhead_ms = match overheads[..] {
            [] => 0.0,
            // Those steps may be nearly all of it, and must not end the search before a second trial has shown that.
            [first] => first.min(evidence.config.duration_ms),
            [least, _] => least,
            _ => overheads[overheads.len() / 2],
        };
        let logins = || evidence.trials().filter_map(|trial| trial.logins);
        // The least, since a trial before which logins were kept also paid for extra starts of the server.
        let each_ms =
            logins().filter(|logins| logins.made > 0).map(|logins| logins.elapsed_ms / f64::from(logins.made));
        Self {
            evidence,
            seconds_left: evidence.terms.budget_ms / 1e3 - spent,
            overhead_seconds: overhead_ms / 1e3,
            login_seconds: each_ms.reduce(f64::min).unwrap_or(0.0) / 1e3,
            saved_logins: logins().map(|logins| logins.saved).max().unwrap_or(0),
        }
    }

    pub fn without(&self, seconds: f64) -> Self {
        Self { seconds_left: self.seconds_left - seconds, ..*self }
    }

    /// Whether all these trials can still be run.
    pub fn fit(&self, steps: &[&[NextTrial]]) -> bool {
        self.seconds(steps) <= self.seconds_left
    }

    pub fn seconds(&self, steps: &[&[NextTrial]]) -> f64 {
        let (mut seconds, mut saved) = (0.0, self.saved_logins);
        for &step in steps.iter().copied().flatten() {
            let shape = self.shape(step);
            let logins = shape.workers.saturating_sub(saved);
            seconds += shape.seconds() + self.overhead_seconds + f64::from(logins) * self.login_seconds;
            if saved > 0 {
                saved += logins;
            }
        }
        seconds
    }

    /// A few clients that send as fast as the server answers, or as the highest rate allows.
    pub fn estimate(&self) -> ScheduledTrial {
        let Evidence { config, terms, workload, .. } = *self.evidence;
        let (workers, rate) = (terms.first_clients, terms.first_is_paced.then_some(terms.to.0));
        let steady = Shape::steady(config, terms.to);
        // Nobody thinks in it, so it need not wait for users to arrive.
        let warmup = if config.thinks() { steady.warmup.min(LONGEST_WARMUP_UNTHINKING) } else { steady.warmup };
        let shape = Shape { warmup, window: length(terms.short_ms), workers, rate, thinks: false, ..steady };
        let value = Level(rate.unwrap_or(workers.into()));
        ScheduledTrial { purpose: Purpose::Estimate, ..ScheduledTrial::new(config, workload, value, 1, shape) }
    }

    pub fn trial(&self, (value, purpose): NextTrial) -> ScheduledTrial {
        let Evidence { config, workload, .. } = *self.evidence;
        let repeat = self.evidence.at(value).map_or(0, |tried| tried.trials().count()) as u32 + 1;
        ScheduledTrial { purpose, ..ScheduledTrial::new(config, workload, value, repeat, self.shape((value, purpose))) }
    }

    fn shape(&self, (value, purpose): NextTrial) -> Shape {
        let (evidence, steady) = (self.evidence, Shape::steady(self.evidence.config, value));
        // Every server of a search is the same program, so the first shows how long all must warm up.
        let is_like_the_rest = |trial: &&Trial| !steady.thinks || trial.purpose != Purpose::Estimate;
        let settled_ms =
            evidence.trials().filter(is_like_the_rest).find_map(|trial| Some(trial.times.auto_warmup?.length_ms));
        let least_ms = WARMUP_IN_SERVICE_TIMES * steady.rate.and(evidence.unqueued_service_ms()).unwrap_or(0.0);
        Shape {
            warmup: length(settled_ms.unwrap_or(evidence.warmup_ms).max(least_ms).ceil()),
            warms_until_steady: steady.warms_until_steady && settled_ms.is_none(),
            window: length((self.window_ms(value, purpose) / 10.0).ceil() * 10.0),
            workers: steady.rate.map_or(steady.workers, |_| self.connections(value)),
            ..steady
        }
    }

    fn window_ms(&self, value: Level, purpose: Purpose) -> f64 {
        let Evidence { config, terms, workload, .. } = *self.evidence;
        let throughput = config.rate_at(value).or_else(|| self.evidence.throughput_near(value));
        // The time for so many operations, up to a share of the budget.
        let time = |operations: f64, share: f64| {
            (operations * 1e3 / throughput.unwrap_or(f64::MAX)).min(share * terms.budget_ms)
        };
        // Every client of a closed loop has to complete something.
        let rounds = time(if config.is_flat_out(workload) { 2.0 * value.0 } else { 0.0 }, 1.0 / 8.0);
        if purpose == Purpose::Narrow {
            return terms.short_ms.max(time(SHORT_SAMPLES, 1.0 / 12.0)).max(rounds);
        }
        if purpose == Purpose::Light {
            return (terms.short_ms / 2.0).max(time(LIGHT_SAMPLES, 1.0 / 40.0)).max(rounds);
        }
        let weights = config.weights_at(workload, value);
        let limits = weights.keys().filter_map(|name| config.operations.get(name)).flat_map(|of| of.objective.limits());
        let tail = TAIL_SAMPLES / (1.0 - limits.map(|(_, q, _)| q).fold(0.5, f64::max));
        // A closed loop's throughput is known only roughly.
        let needed = config.operations_needed(workload) * if config.is_open_loop() { 1.0 } else { 1.25 };
        let is_further = self.evidence.at(value).is_some_and(|tried| tried.is_taken());
        let least = if is_further { FURTHER_PASS * config.duration_ms } else { config.duration_ms };
        least.max(time(tail, 1.0 / 10.0)).max(time(needed, 1.0 / 4.0)).max(rounds)
    }

    fn connections(&self, rate: Level) -> u32 {
        let (evidence, config) = (self.evidence, self.evidence.config);
        // Little's law. Think time does not grow with the load, so it needs less to spare.
        let thinking_ms = config.think_time(evidence.workload, rate).mean_between_steps_ms;
        let is_dear = FEWEST_CONNECTIONS * self.login_seconds > config.duration_ms / 1e3 / 4.0;
        // The first guess queues on purpose, so it overstates the connections that a rate needs.
        let service_ms = if is_dear { evidence.unqueued_service_ms() } else { evidence.service_ms };
        let busy = rate.0 * (service_ms.unwrap_or(0.0) + thinking_ms / 2.0) / 1e3;
        let fewest = if is_dear { FEWEST_SLOW_LOGINS } else { FEWEST_CONNECTIONS };
        let usual = ((SPARE_CONNECTIONS * busy).max(fewest) as u32).max(evidence.connections_that_passed());
        let may_lack = evidence.at(rate).is_some_and(|tried| tried.may_lack_connections());
        let wanted = if may_lack { usual.saturating_mul(MORE_CONNECTIONS) } else { usual };
        wanted.min(config.max_in_flight).next_multiple_of(config.threads.max(1)).min(config.max_in_flight)
    }
}
