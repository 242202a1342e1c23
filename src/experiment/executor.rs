//! Executors run one trial of one variant. This one uses real servers; the tests have a simulated queue.

use crate::record::{CrashCheck, Finding, Purpose, Trial};
use crate::trial::{TrialContext, TrialRunner};
use crate::{Result, ScheduledTrial};
use std::time::Duration;

pub(crate) trait Executor {
    /// What goes wrong with the server is in the outcome, and an error is the harness's.
    /// A trial that ends in an error leaves what it had found in `findings`.
    fn execute(&mut self, trial: &ScheduledTrial, findings: &mut Vec<Finding>) -> Result<Outcome>;

    /// Waits between two trials. False if the machine is unfit for another.
    fn rest(&mut self, pause: Duration) -> Result<bool>;
}

pub(crate) enum Outcome {
    Measured(Box<Trial>),
    CrashChecked(CrashCheck),
}

/// Starts fresh servers for each trial.
pub(super) struct RealServers<'a> {
    pub variants: Vec<TrialRunner>,
    pub context: TrialContext<'a>,
}

impl Executor for RealServers<'_> {
    fn execute(&mut self, trial: &ScheduledTrial, findings: &mut Vec<Finding>) -> Result<Outcome> {
        let (variant, context) = (&mut self.variants[trial.variant], &mut self.context);
        let outcome = match trial.purpose {
            Purpose::CrashCheck => variant.crash_check(trial, context).map(Outcome::CrashChecked),
            _ => variant.measure(trial, context).map(|trial| Outcome::Measured(trial.into())),
        };
        findings.append(&mut context.loose_findings);
        outcome
    }

    fn rest(&mut self, pause: Duration) -> Result<bool> {
        // Whatever was left behind would disturb the next trial.
        if self.context.leftovers.is_empty() { self.context.cancel.sleep(pause).map(|()| true) } else { Ok(false) }
    }
}
