//! Pairs until timing has a verdict. Where the counts have given one, only a few, for the size of the loss.

use crate::analysis::calls::changes::CallComparison;
use crate::analysis::{Criteria, LOOKS};
use crate::experiment::strategy::pairs::short_pair;
use crate::experiment::strategy::sampled::{schedule, spent_ms};
use crate::experiment::strategy::{Sampled, Strategy};
use crate::record::{Run, Sampling};
use crate::schedule::{Shape, length};
use crate::{Schedule, ScheduledTrial};

/// The pairs get at most the first of these, and none begins that would end later than the second after the counting began.
const FOR_THE_SIZE_MS: f64 = 6_000.0;
const FOR_THE_WHOLE_MS: f64 = 13_000.0;
const WARMUP_MS: f64 = 200.0;
const WINDOW_MS: f64 = 400.0;

pub(crate) struct UntilAVerdict {
    pub criteria: Criteria,
}

impl Strategy for UntilAVerdict {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let calls = CallComparison::between([&runs[0], &runs[1]], "");
        let Some(regression) = calls.changes.iter().find(|change| change.regression) else {
            return Sampled { criteria: self.criteria }.ahead(runs);
        };
        let terms = runs[0].config.sampling().unwrap_or_default();
        let counting_ms = runs.iter().flat_map(|run| &run.counts).map(|counts| counts.elapsed_ms).fold(0.0, f64::max);
        let allowed_ms = FOR_THE_SIZE_MS.min(FOR_THE_WHOLE_MS.min(terms.budget_ms) - counting_ms);
        let left_ms = allowed_ms - spent_ms(runs.iter().flat_map(|run| &run.trials));
        schedule(pair_for_the_size(runs, terms, &regression.operation, left_ms), left_ms, terms)
    }
}

/// At the lightest load of the workload that has most of the operation.
fn pair_for_the_size(runs: &[Run], terms: Sampling, operation: &str, left_ms: f64) -> Option<Vec<ScheduledTrial>> {
    let (config, pairs) = (&runs[0].config, runs[0].trials.len());
    let workloads = config.workloads.iter().filter(|(_, weights)| weights.contains_key(operation));
    let (workload, _) = workloads.min_by_key(|(_, weights)| weights.len())?;
    let mut shape = Shape::steady(config, config.values[0]);
    if terms.picks_warmup {
        shape.warmup = length(WARMUP_MS);
    }
    if terms.picks_window {
        shape.window = length(WINDOW_MS);
    }
    let pair_ms = if pairs == 0 {
        2e3 * shape.seconds() + runs.iter().flat_map(|run| &run.counts).map(|counts| counts.starting_ms).sum::<f64>()
    } else {
        spent_ms(runs.iter().flat_map(|run| &run.trials)) / pairs as f64
    };
    let is_wanted = pairs < LOOKS[0].min(config.repeat as usize) && pair_ms <= left_ms;
    is_wanted.then(|| short_pair(runs, [0, 1], (workload, config.values[0]), shape))
}
