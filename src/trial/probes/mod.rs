//! The one list of probes.

mod calls;
mod forwarding;
mod live;
mod memory_floors;
pub(super) mod probe;
mod profile;
mod resources;
mod serving_program;
#[cfg(test)]
mod tests;
mod timeline;
mod timings;

use super::runner::Watcher;
use crate::ScheduledTrial;
use crate::record::{Config, Purpose};
use probe::Probe;
use std::sync::Arc;

/// New probes for one trial. Each hook reaches them in this order.
pub(super) fn chosen(
    config: &Config,
    trial: &ScheduledTrial,
    watcher: Option<Arc<dyn Watcher>>,
) -> Vec<Box<dyn Probe>> {
    let all: [Option<Box<dyn Probe>>; _] = [
        // First, since the others leave out what it finds to be a forwarder.
        Some(Box::new(forwarding::ForwardingProbe::default())),
        Some(Box::new(resources::ResourceProbe::default())),
        Some(Box::new(serving_program::ServingProgram)),
        (trial.purpose == Purpose::Observe).then(|| Box::new(calls::CallsProbe::default()) as _),
        config.timings.then(|| Box::new(timings::PhaseTimings::default()) as _),
        trial.profile.clone().map(|request| {
            Box::new(profile::ProfileProbe { request, window: trial.shape.window, recordings: Vec::new() }) as _
        }),
        trial.shape.step.map(|step| Box::new(timeline::TimelineProbe::new(step)) as _),
        (trial.purpose == Purpose::LongLife)
            .then(|| Box::new(memory_floors::MemoryFloors::new(trial.shape.window)) as _),
        watcher.map(|watcher| Box::new(live::WatcherProbe { watcher, trial: trial.clone(), is_loaded: false }) as _),
    ];
    all.into_iter().flatten().collect()
}
