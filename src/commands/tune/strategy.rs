//! A race between settings: rounds in which each variant still in it has one trial, and then new trials of the best.

use super::ranking::Ranking;
use crate::analysis::Criteria;
use crate::experiment::strategy::{Strategy, pairs::within, sampled::spent_ms};
use crate::record::{Level, Purpose, Run, Trial};
use crate::schedule::{Shape, derive_seed};
use crate::{Schedule, ScheduledTrial};
use rand::SeedableRng as _;
use rand::seq::SliceRandom as _;

const MOST_ROUNDS: u32 = 30;
const CONFIRMING_ROUNDS: u32 = 4;

pub(crate) struct Racing {
    pub criteria: Criteria,
}

/// The trials of some variants that share a load and a seed.
#[derive(Clone, Copy, PartialEq)]
struct Round {
    purpose: Purpose,
    value: Level,
    number: u32,
}

impl Round {
    fn of(trial: &Trial) -> Self {
        Self { purpose: trial.purpose, value: trial.value, number: trial.repeat }
    }

    /// Those of its trials that have yet to run, in a seeded order.
    fn trials(self, runs: &[Run], mut variants: Vec<usize>) -> Vec<ScheduledTrial> {
        let (config, race) = (&runs[0].config, runs[0].config.race().cloned().unwrap_or_default());
        let mut shape = Shape::steady(config, self.value);
        if self.purpose == Purpose::Pilot && config.is_open_loop() {
            shape = Shape { workers: race.first_clients, rate: shape.rate.filter(|_| race.first_is_paced), ..shape };
        }
        let seed = derive_seed(config.seed, &format!("order/{}", self.number));
        variants.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(seed));
        variants.retain(|&variant| !runs[variant].trials.iter().any(|trial| Self::of(trial) == self));
        let trial = |workload: &String| ScheduledTrial::new(config, workload, self.value, self.number, shape);
        let of_variant =
            |variant| Some(ScheduledTrial { variant, purpose: self.purpose, ..trial(config.workloads.keys().next()?) });
        variants.into_iter().filter_map(of_variant).collect()
    }
}

impl Racing {
    fn next(&self, runs: &[Run], left_ms: f64) -> Option<Vec<ScheduledTrial>> {
        let last = runs.iter().flat_map(|run| &run.trials).max_by_key(|trial| trial.repeat).map(Round::of);
        // A round is played out among those who began it, so it is judged as it stood before.
        let settings = |round: Round| {
            let ranking = Ranking::before(runs, self.criteria, round.number);
            round.trials(
                runs,
                if round.purpose == Purpose::Confirm { ranking.finalists() } else { ranking.contenders() },
            )
        };
        if let Some(rest) = last.map(settings).filter(|rest| !rest.is_empty()) {
            return within(left_ms, rest.into_iter().take(1).collect(), runs);
        }
        let number = last.map_or(1, |round| round.number + 1);
        let ranking = Ranking::before(runs, self.criteria, number);
        let (purpose, value) = ranking.load()?;
        let [racing, confirming] =
            [purpose, Purpose::Confirm].map(|purpose| settings(Round { purpose, value, number }));
        let (raced, confirmed) = (ranking.rounds(Purpose::Measure), ranking.rounds(Purpose::Confirm));
        let with_confirmation = std::iter::repeat_n(&confirming, CONFIRMING_ROUNDS as usize).chain([&racing]).flatten();
        let has_time = within(left_ms, with_confirmation.cloned().collect(), runs).is_some() || raced < 2;
        match confirmed {
            0 if raced < MOST_ROUNDS && !ranking.is_settled() && has_time => within(left_ms, racing, runs),
            ..CONFIRMING_ROUNDS => within(left_ms, confirming, runs),
            _ => None,
        }
    }
}

impl Strategy for Racing {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let budget_ms = runs[0].config.race().map_or(0.0, |race| race.budget_ms);
        let trials = || runs.iter().flat_map(|run| &run.trials);
        // An automatic warm-up is booked up to its bound, and the units must last too.
        let left_ms = budget_ms - spent_ms(trials()).max(trials().filter_map(|trial| trial.times.scheduled_ms).sum());
        let scheduled = |trials| Schedule { trials, scheduled_seconds: left_ms / 1e3, ..Schedule::default() };
        self.next(runs, left_ms).map(scheduled).unwrap_or_default()
    }

    fn can_skip(&self, _: usize) -> bool {
        true
    }
}
