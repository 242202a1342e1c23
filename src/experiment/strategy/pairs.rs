//! Two variants in alternating trials.

use super::Strategy;
use super::sweep::Sweep;
use crate::record::{Config, Pairing, Run};
use crate::schedule::derive_seed;
use crate::{Build, Schedule, ScheduledTrial};
use rand::SeedableRng as _;
use rand::seq::SliceRandom as _;

/// A sweep with every trial twice, for the base and the candidate, with the same seed.
pub(crate) struct Pairs(Sweep);

impl Pairs {
    pub fn new(config: &Config) -> Self {
        let pairs = Sweep::new(config).0.into_iter().flat_map(|trial| pair(config, trial, [0, 1]));
        // Trials that share nothing are run one by one, so that a stop takes effect at once.
        let is_shared = config.pairing != Pairing::Trials;
        Self(Sweep(
            pairs.map(|trial| ScheduledTrial { partner: trial.partner.filter(|_| is_shared), ..trial }).collect(),
        ))
    }
}

/// A trial for the base and one for the candidate. Of each two pairs at a point, each side goes first in one, so that
/// neither drift nor going second favours it.
pub(super) fn pair(config: &Config, trial: ScheduledTrial, [base, candidate]: [usize; 2]) -> [ScheduledTrial; 2] {
    let block = format!("order/{}/{}/{}", trial.workload, trial.value, trial.repeat.div_ceil(2));
    let mut order = [(base, candidate, Build::Base), (candidate, base, Build::Candidate)];
    order.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(derive_seed(config.seed, &block)));
    order.rotate_left(trial.repeat as usize % 2);
    order.map(|(variant, other, build)| ScheduledTrial {
        variant,
        partner: Some(other),
        build: Some(build),
        ..trial.clone()
    })
}

impl Strategy for Pairs {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        self.0.ahead(runs)
    }
}
