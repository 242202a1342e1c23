//! A request that nothing stands against.

use super::saving::Saving;
use crate::experiment::Experiment;
use crate::record::Run;
use crate::report::{Config, Document};

pub(crate) struct Accepted {
    pub experiment: Experiment,
    /// Makes the answer from the variants' records.
    pub(super) conclude: Box<dyn FnOnce(Vec<Run>) -> Document + Send>,
    pub(super) saving: Saving,
}

impl Accepted {
    /// What is measured; of several variants, the first.
    pub fn config(&self) -> &Config {
        self.experiment.variants[0].config()
    }
}
