//! What a comparison in pairs is asked: which figures decide, and how large a change of each has to be.

use super::blind_spots::BUSY_CORES;
use super::point::{Figure, PairedPoint};
use crate::analysis::Metric;
use crate::record::Config;

/// The smallest changes that count, as shares. A tail moves much more than a mean for no reason in the code.
const USUAL: f64 = 0.05;
const OF_MEMORY: f64 = 0.1;
const OF_P99: f64 = 0.3;
const OF_AN_IDLE_SERVERS_CPU: f64 = 0.25;
/// Less than these is the noise of timers and allocators, whatever share it is.
const LEAST_P50_MS: f64 = 0.05;
const LEAST_P99_MS: f64 = 1.0;
const LEAST_BYTES: f64 = 4.0 * 1024.0 * 1024.0;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Criteria {
    /// The only metric that is to decide.
    pub metric: Option<Metric>,
    /// The smallest change of the main metric that counts, as a share. No other metric counts from less.
    pub min_change: Option<f64>,
}

impl Criteria {
    /// The metric that says most about this kind of load.
    pub fn metric(self, config: &Config) -> Metric {
        // The throughput of users who think is set by their pauses.
        let usual = match (config.is_open_loop(), config.thinks()) {
            (true, _) => Metric::P99,
            (false, true) => Metric::P50,
            (false, false) => Metric::Throughput,
        };
        self.metric.unwrap_or(usual)
    }

    /// Those that decide in the short pairs, the main one first.
    pub fn metrics(self, config: &Config) -> Vec<Metric> {
        let mut metrics = vec![self.metric(config)];
        if self.metric.is_none() {
            // A fixed rate fixes the throughput, so the median stands in for it.
            metrics.push(if config.is_open_loop() { Metric::P50 } else { Metric::P99 });
            // Those of a server that already runs depend on its past, and on whoever else uses it.
            if config.fresh_server {
                metrics.extend([Metric::Cpu, Metric::Memory]);
            }
        }
        metrics
    }

    /// The smallest change of the main metric that counts.
    pub fn min_change(self, config: &Config) -> f64 {
        let usual = if self.metric.is_none() && config.is_open_loop() { OF_P99 } else { USUAL };
        self.min_change.unwrap_or(usual)
    }
}

impl PairedPoint<'_> {
    /// The smallest change of a metric that counts in the short pairs of this point.
    pub(crate) fn min_change(&self, criteria: Criteria, metric: Metric) -> f64 {
        let config = self.context.config;
        let is_chosen = criteria.metric.is_some() || criteria.min_change.is_some();
        if is_chosen && metric == criteria.metric(config) {
            return criteria.min_change(config);
        }
        let as_share = |amount: f64| self.typical_figure(Figure::whole(metric), 0).map_or(0.0, |base| amount / base);
        let suited = match metric {
            Metric::P50 => USUAL.max(as_share(LEAST_P50_MS)),
            Metric::P99 => OF_P99.max(as_share(LEAST_P99_MS)),
            Metric::Memory => OF_MEMORY.max(as_share(LEAST_BYTES)),
            // A server that mostly sleeps pays for waking up, and that cost depends on the machine's other work.
            Metric::Cpu => {
                (USUAL * BUSY_CORES / self.busiest_cores().unwrap_or(BUSY_CORES)).clamp(USUAL, OF_AN_IDLE_SERVERS_CPU)
            }
            _ => USUAL,
        };
        suited.max(criteria.min_change.unwrap_or(0.0))
    }
}
