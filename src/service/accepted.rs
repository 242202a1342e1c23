//! A request that nothing stands against.

use super::job::About;
use super::saving::Saving;
use crate::analysis::judge_calls;
use crate::experiment::{Experiment, now};
use crate::record::Run;
use crate::report::{Config, Document};
use crate::{Result, Runner};
use std::sync::Arc;

/// Makes the answer from the variants' records.
pub(super) type Conclusion = Arc<dyn Fn(Vec<Run>) -> Document + Send + Sync>;

pub(crate) struct Accepted {
    pub(super) command: &'static str,
    pub experiment: Experiment,
    pub(super) work: Work,
    pub(super) saving: Saving,
}

pub(super) enum Work {
    Trials(Conclusion),
    /// Each call once. `full` keeps the requests and the replies whole.
    Calls {
        full: bool,
    },
}

impl Work {
    pub fn trials(conclude: impl Fn(Vec<Run>) -> Document + Send + Sync + 'static) -> Self {
        Self::Trials(Arc::new(conclude))
    }
}

impl Accepted {
    /// What is measured; of several variants, the first.
    pub fn config(&self) -> &Config {
        self.experiment.variants[0].config()
    }

    pub(super) fn about(&self) -> About {
        About::of(self.command, self.config(), &now())
    }

    pub(super) fn carry_out(self, runner: &Runner) -> Result<(Document, Saving)> {
        let document = match self.work {
            Work::Trials(conclude) => conclude(runner.conduct(self.experiment)?),
            Work::Calls { full } => {
                let mut preflight = runner.check(self.experiment)?;
                preflight.calls.iter_mut().filter(|_| !full).for_each(|call| call.full = None);
                Document::Check(judge_calls(preflight).into())
            }
        };
        Ok((document, self.saving))
    }
}
