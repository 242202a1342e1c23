//! The one list of probes.

mod resources;
#[cfg(test)]
mod tests;
mod timings;

use super::probe::Probe;
use crate::record::Config;

/// New probes for one trial. Each hook reaches them in this order.
pub(super) fn chosen(config: &Config) -> Vec<Box<dyn Probe>> {
    let all: [(bool, Box<dyn Probe>); _] = [
        (true, Box::new(resources::Resources::default())),
        (config.timings, Box::new(timings::PhaseTimings::default())),
    ];
    all.into_iter().filter_map(|(is_wanted, probe)| is_wanted.then_some(probe)).collect()
}
