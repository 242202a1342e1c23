//! Tells a watcher what a trial is doing, and what each second of its load brought.

use super::probe::Probe;
use crate::ScheduledTrial;
use crate::record::{Activity, Second};
use crate::trial::runner::Watcher;
use crate::trial::servers::deployment::Deployment;
use std::sync::Arc;

pub(super) struct WatcherProbe {
    pub watcher: Arc<dyn Watcher>,
    pub trial: ScheduledTrial,
    pub is_loaded: bool,
}

impl Probe for WatcherProbe {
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
}
