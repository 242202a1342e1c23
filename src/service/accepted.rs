//! A request that nothing stands against.

use super::job::About;
use super::saving::Saving;
use crate::analysis::judge_calls;
use crate::experiment::{Experiment, Variant, now};
use crate::record::Run;
use crate::report::{Config, Document, Metric};
use crate::{Error, Result, Runner};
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

/// A metric that no trial would have should not take a whole run to show.
pub(super) fn check_metric(metric: Option<Metric>, variant: &Variant) -> Result<()> {
    let (resolved, Some(metric)) = (&variant.trials.resolved, metric.filter(|metric| metric.is_of_streams())) else {
        return Ok(());
    };
    let mut calls = resolved.config.operations.keys().flat_map(|name| &resolved.target.operations[name].calls);
    match calls.any(|call| call.stream.is_declared || call.protocol.is_always_http2) {
        true => Ok(()),
        false => Err(Error::Refused(format!(
            "--metric: no operation's reply is a stream, so none has a {}; choose another",
            metric.name()
        ))),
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
