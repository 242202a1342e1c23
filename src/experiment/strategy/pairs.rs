//! Two variants in alternating trials.

use super::Strategy;
use super::sweep::Sweep;
use crate::record::{Config, Run};
use crate::schedule::derive_seed;
use crate::{Build, Schedule, ScheduledTrial};
use rand::SeedableRng as _;
use rand::seq::SliceRandom as _;

/// A sweep with every trial twice, for the base and the candidate, with the same seed.
pub(crate) struct Pairs(Sweep);

impl Pairs {
    /// Of each two pairs at a point, each side goes first in one, so that neither drift nor going second favours it.
    pub fn new(config: &Config) -> Self {
        let pairs = Sweep::new(config).0.into_iter().flat_map(|trial| {
            let block = format!("order/{}/{}/{}", trial.workload, trial.value, trial.repeat.div_ceil(2));
            let mut order = [(0, Build::Base), (1, Build::Candidate)];
            order.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(derive_seed(config.seed, &block)));
            order.rotate_left(trial.repeat as usize % 2);
            order.map(|(variant, build)| ScheduledTrial { variant, build: Some(build), ..trial.clone() })
        });
        Self(Sweep(pairs.collect()))
    }
}

impl Strategy for Pairs {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        self.0.ahead(runs)
    }
}
