//! Verdicts on pairs whose difference is known.

mod counted;
mod following;
mod gating;
mod pairs;
mod sampling;
mod sharing;

use super::analysis::compare_pairs;
use crate::analysis::tests::synthetic::*;
use crate::analysis::tests::{assert_says, failed_at, short_ladder};
use crate::analysis::*;
use crate::record::*;

pub(crate) fn judge_pairs(base: Report, candidate: Report, criteria: Criteria) -> Comparison {
    compare_pairs(base, candidate, ["a".into(), "b".into()], criteria, Default::default(), Default::default())
}

/// Compares two sides by their short pairs: their long lives are alike.
fn compare_short_pairs(sides: [Run; 2], criteria: Criteria) -> Comparison {
    let [base, candidate] = sides.map(|mut run| {
        let value = run.config.values.last().unwrap().0;
        let steady = Slot { config: &run.config, workload: "head", value, repeat: 1 }.steady(100.0, 1.0);
        run.trials.push(Trial { purpose: Purpose::LongLife, ..steady });
        analyse(run)
    });
    judge_pairs(base, candidate, criteria)
}
