//! How a warm-up that Kneepoint chose grows, when trials show a server that was still getting faster.

use crate::analysis::stats::drift::cold_ms;
use crate::analysis::stats::pool::{PointContext, Pool};
use crate::record::{Config, Purpose, Trial};

/// A search's warm-up grows by this factor at a time.
const SEARCH_GROWTH: f64 = 3.0;

/// For how much of its window a trial was cold. One that broke is a result, and is never made again.
fn cold_part_ms(config: &Config, trial: &Trial) -> Option<f64> {
    if trial.checks.failure.is_some() || !trial.checks.findings.is_empty() {
        return None;
    }
    let (workload, value) = (trial.workload.as_str(), trial.value);
    let context = PointContext { config, workload, value, host_cores: 0, lighter_service_ms: None };
    cold_ms(&Pool::new(context, vec![trial]))
}

/// The warm-up with which a trial of a fixed list is to be made again, if it was cold and may have a longer one.
pub(crate) fn longer_warmup_ms(config: &Config, trial: &Trial) -> Option<f64> {
    let (given_ms, longest_ms) = (trial.times.warmup_ms?, config.longest_warmup_ms?);
    if given_ms >= longest_ms || trial.counts.errors > 0 {
        return None;
    }
    let needed_ms = given_ms + (1.5 * cold_part_ms(config, trial)?).min(trial.times.window_ms);
    Some(((needed_ms.max(2.0 * given_ms) / 500.0).ceil() * 500.0).min(longest_ms))
}

/// Whether a trial of a fixed list was made again with a longer warm-up.
pub(in crate::analysis) fn is_superseded(trial: &Trial, all: &[Trial]) -> bool {
    let is_same = |other: &&Trial| (other.value, other.repeat) == (trial.value, trial.repeat);
    trial.purpose == Purpose::Measure
        && all.iter().filter(is_same).any(|other| other.times.warmup_ms > trial.times.warmup_ms)
}

/// The warm-up that a search's trials call for. A cold start shows in most of them, and a disturbance in one.
pub(super) fn search_warmup_ms(config: &Config, trials: &[&Trial]) -> f64 {
    let mut warmup_ms = config.warmup_ms;
    while let Some(longest_ms) = config.longest_warmup_ms.filter(|&longest_ms| warmup_ms < longest_ms) {
        let next_ms = (SEARCH_GROWTH * warmup_ms).min(longest_ms).ceil();
        let had_it =
            |trial: &Trial| trial.times.warmup_ms.is_some_and(|ms| ms + 1.0 > warmup_ms && ms + 1.0 <= next_ms);
        // A long window shows a slow change that a short one cannot.
        let mostly_cold = |is_long: bool| {
            let can_tell = |trial: &Trial| (trial.purpose == Purpose::Confirm) == is_long && trial.counts.unsent == 0;
            let telling: Vec<&Trial> =
                trials.iter().copied().filter(|trial| had_it(trial) && can_tell(trial)).collect();
            let cold = telling.iter().filter(|trial| cold_part_ms(config, trial).is_some()).count();
            cold >= 2 && 2 * cold >= telling.len()
        };
        if next_ms <= warmup_ms || !(mostly_cold(true) || mostly_cold(false)) {
            break;
        }
        warmup_ms = next_ms;
    }
    warmup_ms
}
