//! Tells a watcher what a trial is doing, and what each second of its load brought.

use crate::record::{Activity, Run, Second, Trial};
use crate::trial::{deployment::Deployment, probe::Probe};
use crate::{Result, ScheduledTrial};
use std::sync::Arc;

/// Follows a run more closely than its events do. It is called on the runner's threads, and must not wait.
pub(crate) trait Watcher: Send + Sync {
    fn activity(&self, activity: Activity);

    fn second(&self, trial: &ScheduledTrial, second: Second);

    /// Each variant's record so far. No server is up, so work done here disturbs no figure.
    fn recorded(&self, runs: &[Run]);
}

pub(super) struct Live {
    pub watcher: Arc<dyn Watcher>,
    pub trial: ScheduledTrial,
    pub is_loaded: bool,
}

impl Probe for Live {
    fn window_opens(&mut self, _: &Deployment<'_>, _: &[i32]) {
        self.is_loaded = true;
        self.watcher.activity(Activity::Measuring);
    }

    fn sample(&mut self) {
        if !std::mem::replace(&mut self.is_loaded, true) {
            self.watcher.activity(Activity::WarmingUp);
        }
    }

    fn second(&mut self, second: Second) {
        self.watcher.second(&self.trial, second);
    }

    fn window_closes(&mut self, _: &Deployment<'_>) {
        self.watcher.activity(Activity::Verifying);
    }

    fn finish(&mut self, _: &mut Deployment<'_>, _: &mut Trial) -> Result<()> {
        Ok(())
    }
}
