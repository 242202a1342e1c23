//! Rounds in which every size gets a fresh server and one client, which sends each operation in turn. Then come the
//! trials that explain the growth, or with a delay those that find the limit.

use super::observations::{OperationTrials, budget_ms, fit_sizes, in_rounds, last_round, operations};
use super::sizes::Sizes;
use super::{curve, delay, source};
use crate::experiment::strategy::{Strategy, sampled::spent_ms};
use crate::record::{Level, Purpose, Run};
use crate::schedule::{
    COUNTING_SECONDS_FOR_ONE, IDLE_BEFORE_COUNTING, OperationTurns, ProfileRequest, ServiceDelay, Shape, derive_seed,
    length,
};
use crate::{Schedule, ScheduledTrial};
use rand::SeedableRng as _;
use rand::seq::SliceRandom as _;

/// These may take all of the budget.
pub const FEWEST_ROUNDS: u32 = 3;
/// With fewer, no disturbed round is set aside.
const ROUNDS_TO_SETTLE: u32 = 5;
const MOST_ROUNDS: u32 = 20;
/// The shares of the budget that further rounds leave alone.
const SHARE_FOR_LIMITS: f64 = 0.55;
const MOST_FOR_EXPLAINING: f64 = 0.35;
/// A window lasts at least so many times as long as all operations need for one turn each.
const CYCLES_IN_A_WINDOW: f64 = 1.3;
/// A profiler needs a moment to attach.
const PROFILE_WINDOW_MS: f64 = 2_500.0;
const MOST_PROFILES: usize = 3;
const LIMIT_TRIALS: usize = 3;
const LIMIT_WINDOW_MS: f64 = 1_000.0;

#[derive(Clone)]
pub struct EachSizeInRounds {
    pub sizes: Sizes,
    /// The position of the service that is moved away.
    pub delayed: Option<usize>,
    pub has_services: bool,
}

impl Strategy for EachSizeInRounds {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let budget_ms = budget_ms(&runs[0].config);
        let trials = || runs.iter().flat_map(|run| run.trials.iter().chain(&run.profiled));
        let counting_ms: f64 = runs.iter().filter_map(|run| Some(run.counts.as_ref()?.elapsed_ms)).sum();
        let left_ms = budget_ms - spent_ms(trials()) - counting_ms;
        let fits = |trial: &ScheduledTrial| expected_ms(trial, runs) <= left_ms;
        let has_moved_on =
            trials().any(|trial| trial.purpose != Purpose::Measure) || runs[1..].iter().any(|run| run.counts.is_some());
        let mut next = if has_moved_on { None } else { self.next_in_a_round(runs, left_ms).filter(fits) };
        if next.is_none() && self.delayed.is_some() {
            next = self.next_for_limits(runs).filter(fits);
        } else if next.is_none() {
            next = self.explaining(runs).into_iter().find(fits);
        }
        let scheduled =
            |trial| Schedule { trials: vec![trial], scheduled_seconds: left_ms / 1e3, ..Schedule::default() };
        next.map(scheduled).unwrap_or_default()
    }

    fn counts_later(&self) -> bool {
        true
    }

    fn can_skip(&self, size: usize) -> bool {
        size > 0
    }
}

/// With what starting and stopping the servers has taken at its size.
fn expected_ms(trial: &ScheduledTrial, runs: &[Run]) -> f64 {
    let overheads = in_rounds(&runs[trial.variant]).map(|earlier| earlier.times.overhead_ms);
    trial.seconds * 1e3 + overheads.reduce(f64::min).unwrap_or(0.0)
}

/// The first round goes up, so that an operation is not sent above a size that was too much for it. Of the others, each
/// second one is the one before in reverse, which cancels a steady drift.
fn order(runs: &[Run], round: u32) -> Vec<usize> {
    let mut sizes: Vec<usize> = (0..fit_sizes(runs)).collect();
    if round > 2 {
        let seed = derive_seed(runs[0].config.seed, &format!("order/{}", round.div_ceil(2)));
        sizes.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(seed));
    }
    if round.is_multiple_of(2) {
        sizes.reverse();
    }
    sizes
}

impl EachSizeInRounds {
    fn next_in_a_round(&self, runs: &[Run], left_ms: f64) -> Option<ScheduledTrial> {
        let round = runs.iter().map(last_round).max().unwrap_or(0).max(1);
        if let Some(trial) =
            order(runs, round).into_iter().flat_map(|size| self.rest_of_round(runs, size, round)).next()
        {
            return Some(trial);
        }
        // A flat cost means something only if the operation uses what is varied, so this does not wait for spare time.
        if let Some(count) = self.count_of_all(runs, 0).filter(|count| expected_ms(count, runs) <= left_ms) {
            return Some(count);
        }
        if self.has_enough_rounds(runs) {
            return None;
        }
        let whole: Vec<ScheduledTrial> =
            order(runs, round + 1).into_iter().flat_map(|size| self.rest_of_round(runs, size, round + 1)).collect();
        let kept_ms = if round < FEWEST_ROUNDS { 0.0 } else { self.kept_ms(runs) };
        let needed_ms: f64 = whole.iter().map(|trial| expected_ms(trial, runs)).sum();
        whole.into_iter().next().filter(|_| needed_ms <= left_ms - kept_ms)
    }

    /// No further round would follow, whatever the budget.
    pub fn has_enough_rounds(&self, runs: &[Run]) -> bool {
        let round = runs.iter().map(last_round).max().unwrap_or(0);
        round >= MOST_ROUNDS || (round >= ROUNDS_TO_SETTLE && operations(runs).all(|own| self.is_settled(own)))
    }

    /// The time that further rounds leave for what follows them.
    fn kept_ms(&self, runs: &[Run]) -> f64 {
        let budget_ms = budget_ms(&runs[0].config);
        if self.delayed.is_some() {
            return SHARE_FOR_LIMITS * budget_ms;
        }
        let growing = self.growing(runs);
        let counting_ms: f64 = self.counts(runs, &growing).iter().map(|count| expected_ms(count, runs)).sum();
        let profiles = if runs[0].config.profile.is_some() { growing.len().min(MOST_PROFILES) } else { 0 };
        let profiling = growing.iter().take(profiles).map(|&(own, size)| self.profile(runs, size, own));
        (counting_ms + profiling.map(|trial| expected_ms(&trial, runs)).sum::<f64>())
            .min(MOST_FOR_EXPLAINING * budget_ms)
    }

    fn is_settled(&self, operation: OperationTrials<'_>) -> bool {
        let is_settled = if self.delayed.is_some() { delay::is_settled } else { curve::is_settled };
        is_settled(&self.sizes.values, &operation.rounds()) && operation.first_with_too_few_samples().is_none()
    }

    /// Trials of the operations that a round still lacks at a size. An error or a slow request can cut the others off.
    /// Those that write get a server of their own, since they would add to the data that the others are measured on.
    fn rest_of_round(&self, runs: &[Run], size: usize, round: u32) -> Vec<ScheduledTrial> {
        let config = &runs[0].config;
        if in_rounds(&runs[size]).filter(|trial| trial.repeat == round).count() > 3 * config.operations.len() {
            return Vec::new();
        }
        let lacking =
            operations(runs).filter(|own| own.ms_in_round(size, round).is_none() && size < own.working_sizes());
        let (writes, reads): (Vec<_>, Vec<_>) = lacking.partition(|own| config.operations[own.name].writes);
        let each_ms = config.duration_ms / config.operations.len() as f64;
        let groups = [reads, writes].into_iter().filter(|sent| !sent.is_empty());
        groups.map(|sent| self.alone(runs, size, round, &sent, each_ms * sent.len() as f64)).collect()
    }

    /// One client sends these operations in turn, for a window of at least `window_ms`.
    fn alone(
        &self,
        runs: &[Run],
        size: usize,
        round: u32,
        sent: &[OperationTrials<'_>],
        window_ms: f64,
    ) -> ScheduledTrial {
        let config = &runs[0].config;
        let turn_ms = config.duration_ms / (2 * config.operations.len()) as f64;
        let mut turns: Vec<(&str, f64)> = Vec::new();
        for operation in sent {
            let known = operation.typical_ms(size).or_else(|| operation.typical_ms(size.checked_sub(1)?));
            turns.push((operation.name, known.unwrap_or(0.0).max(turn_ms)));
        }
        // Slow operations go last, so that the others get the same warm-up at every size.
        turns.sort_by(|a, b| a.1.total_cmp(&b.1));
        let cycle_ms: f64 = turns.iter().map(|(_, ms)| ms).sum();
        let window = length(window_ms.max(CYCLES_IN_A_WINDOW * cycle_ms).ceil());
        let shape = Shape { window, ..self.shape(runs, size, Level(1.0)) };
        let workload = if let [only] = sent { only.name } else { "each operation" };
        let turns = OperationTurns {
            operations: turns.into_iter().map(|(name, _)| name.to_owned()).collect(),
            length: length(turn_ms),
            longest_drain: length(sent.iter().map(|operation| operation.longest_ms(size)).fold(0.0, f64::max)),
        };
        ScheduledTrial {
            variant: size,
            turns: Some(turns),
            ..ScheduledTrial::new(config, workload, Level(1.0), round, shape)
        }
    }

    fn shape(&self, runs: &[Run], size: usize, clients: Level) -> Shape {
        let delay = self.delayed.map(|service| ServiceDelay { service, round_trip: length(self.sizes.values[size]) });
        Shape { delay, ..Shape::steady(&runs[0].config, clients) }
    }

    fn count(&self, runs: &[Run], size: usize, sent: &[OperationTrials<'_>]) -> ScheduledTrial {
        let (counting, alone) = (ScheduledTrial::counting(&runs[0].config), self.alone(runs, size, 1, sent, 0.0));
        let window = length(COUNTING_SECONDS_FOR_ONE[0] * 1e3) * sent.len() as u32;
        let shape = Shape { warmup: IDLE_BEFORE_COUNTING + window, window, delay: alone.shape.delay, ..counting.shape };
        ScheduledTrial { purpose: Purpose::Count, seconds: shape.seconds(), shape, ..alone }
    }

    /// Unless that size has been counted, or could not be.
    fn count_of_all(&self, runs: &[Run], size: usize) -> Option<ScheduledTrial> {
        let is_due = self.has_services && runs[size].counts.is_none() && runs[size].build.failure.is_none();
        let working: Vec<_> = operations(runs).filter(|own| is_due && size < own.measured_sizes()).collect();
        (!working.is_empty()).then(|| self.count(runs, size, &working))
    }

    /// The operations that grow, each with the size at which that is explained.
    fn growing<'a>(&self, runs: &'a [Run]) -> Vec<(OperationTrials<'a>, usize)> {
        operations(runs).filter_map(|own| Some((own, source::size_to_explain(own, &self.sizes.values)?))).collect()
    }

    /// Beside the smallest size, an operation that grows is counted at one more, and one with a limit on its calls at all.
    fn counts(&self, runs: &[Run], growing: &[(OperationTrials<'_>, usize)]) -> Vec<ScheduledTrial> {
        let mut counts = Vec::new();
        for (size, run) in runs.iter().enumerate() {
            let is_wanted = |own: &OperationTrials<'_>| {
                let grows = growing.iter().any(|(other, at)| other.name == own.name && size == *at);
                grows || ((size == 0 || own.objective().calls.is_some()) && size < own.measured_sizes())
            };
            let sent: Vec<_> = operations(runs).filter(is_wanted).collect();
            if self.has_services && run.counts.is_none() && run.build.failure.is_none() && !sent.is_empty() {
                counts.push(self.count(runs, size, &sent));
            }
        }
        counts
    }

    fn profile(&self, runs: &[Run], size: usize, operation: OperationTrials<'_>) -> ScheduledTrial {
        let trial = self.alone(runs, size, 1, &[operation], PROFILE_WINDOW_MS);
        ScheduledTrial { purpose: Purpose::Profile, profile: Some(ProfileRequest::default()), ..trial }
    }

    /// Counts of calls, and then profiles of the operations whose own code grows.
    fn explaining(&self, runs: &[Run]) -> Vec<ScheduledTrial> {
        let growing = self.growing(runs);
        let mut trials = self.counts(runs, &growing);
        let profiles: usize = runs.iter().map(|run| run.profiled.len()).sum();
        if runs[0].config.profile.is_none() || profiles >= MOST_PROFILES {
            return trials;
        }
        for (operation, size) in growing {
            let is_profiled = runs[size].profiled.iter().any(|trial| trial.workload == operation.name);
            let is_in_own_code = source::own_code_share(operation, size).is_some_and(source::is_worth_a_profile);
            if !is_profiled && (is_in_own_code || !self.has_services) {
                trials.push(self.profile(runs, size, operation));
            }
        }
        trials
    }

    /// Loads the server at each delay with more and more clients, until they have to queue, and then does so again.
    fn next_for_limits(&self, runs: &[Run]) -> Option<ScheduledTrial> {
        let config = &runs[0].config;
        let workload = delay::loaded_workload(runs)?;
        let in_the_mix = operations(runs).filter(|own| config.workloads[workload].contains_key(own.name));
        let loadable = in_the_mix.map(OperationTrials::measured_sizes).min().unwrap_or(0);
        for pass in 1..=LIMIT_TRIALS {
            // The two ends say most, should the time run out.
            let mut sizes: Vec<usize> = (0..loadable.max(1)).collect();
            sizes[1..].reverse();
            if pass.is_multiple_of(2) {
                sizes.reverse();
            }
            for size in sizes {
                if let Some(count) = self.count_of_all(runs, size) {
                    return Some(count);
                }
                if size < loadable
                    && runs[size].counts.is_some()
                    && config.values.len() > 1
                    && delay::at_the_limit(runs, size).count() < pass
                {
                    let clients = delay::next_clients(runs, size);
                    let window = length((2.0 * config.duration_ms).max(LIMIT_WINDOW_MS));
                    let shape = Shape { window, ..self.shape(runs, size, clients) };
                    let trial = ScheduledTrial::new(config, workload, clients, pass as u32, shape);
                    return Some(ScheduledTrial { variant: size, purpose: Purpose::Observe, ..trial });
                }
            }
        }
        None
    }
}
