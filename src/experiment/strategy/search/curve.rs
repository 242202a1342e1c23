//! Light loads after a search, so that its chart shows the whole bend. They never move the limit.

use super::NextTrial;
use super::planner::TrialPlanner;
use crate::analysis::Evidence;
use crate::record::{Level, Purpose};

/// Shares of the limit, the most telling first.
const SHARES: [f64; 4] = [0.5, 0.1, 0.75, 0.3];
/// A load that was tried stands for those within this factor of it.
const NEAR: f64 = 1.1;
/// The search leaves time for this many of them, if that is a small share of the budget.
const RESERVED: usize = 2;
const MOST_RESERVED: f64 = 0.1;

/// The light trials that are still to be made.
fn missing(evidence: &Evidence<'_>) -> Vec<NextTrial> {
    let Some(limit) = evidence.lower_end().map(|tried| tried.value) else { return Vec::new() };
    let measured = evidence.trials().filter(|trial| trial.purpose != Purpose::Estimate);
    let mut known: Vec<Level> = measured.map(|trial| trial.value).collect();
    let mut steps = Vec::new();
    for share in SHARES {
        let load = Level(evidence.rounded(share * limit.0));
        let is_known = known.iter().any(|other| (load.0 / NEAR..=load.0 * NEAR).contains(&other.0));
        if evidence.terms.from <= load && load < limit && !is_known {
            known.push(load);
            steps.push((load, Purpose::Light));
        }
    }
    steps
}

/// The answer comes first, so nothing is set aside until a confirmed load is close to one that failed.
pub(super) fn reserved_seconds(evidence: &Evidence<'_>, planner: &TrialPlanner<'_>) -> f64 {
    let ends = evidence.lower_end().zip(evidence.range(|_| false).1);
    if ends.is_none_or(|(low, high)| high.value.0 > NEAR * low.value.0) {
        return 0.0;
    }
    let (steps, most) = (missing(evidence), MOST_RESERVED * evidence.terms.budget_ms / 1e3);
    let costs = (1..=steps.len().min(RESERVED)).map(|count| planner.seconds(&[&steps[..count]]));
    costs.filter(|&seconds| seconds <= most).fold(0.0, f64::max)
}

pub(super) fn next_step(evidence: &Evidence<'_>, planner: &TrialPlanner<'_>) -> Option<NextTrial> {
    missing(evidence).into_iter().find(|&step| planner.fit(&[&[step]]))
}
