//! Where a comparison should look first. A server that starts slowly leaves time to prove a loss at only one of many
//! points. Nothing here decides a verdict, whose intervals allow for every point.

use crate::analysis::calls::statements::{fast_quartile, typical_request};
use crate::analysis::compare::paired::point::Figure;
use crate::analysis::{Criteria, Metric, PairedPoint, highest, ratio};
use crate::record::{CountedOperation, Run};

/// These are logarithms of a loss. Changed calls weigh as much as the first, and a transaction, in which a pool or a lock
/// would show, as the second.
const OF_CHANGED_CALLS: f64 = 0.5;
const OF_A_TRANSACTION: f64 = 0.2;
/// What noise may well add to one pair: to a figure of the whole workload, and to a tail or one of several operations.
const NOISE: [f64; 2] = [0.15, 0.3];

/// Those whose operations changed most when they were counted come first.
pub(super) fn workloads_in_order<'a>(base: &'a Run, candidate: &Run) -> Vec<&'a str> {
    let of_operation = |name: &String| {
        let [before, after] = [base, candidate].map(|run| run.counts.as_ref()?.operation(name));
        change_alone(before?, after?)
    };
    let mut workloads = Vec::new();
    for (name, weights) in &base.config.workloads {
        workloads.push((name.as_str(), highest(weights.keys().filter_map(of_operation)).unwrap_or(0.0)));
    }
    workloads.sort_by(|a, b| b.1.total_cmp(&a.1));
    workloads.into_iter().map(|(name, _)| name).collect()
}

fn change_alone(base: &CountedOperation, candidate: &CountedOperation) -> Option<f64> {
    let (before, after) = (&typical_request(base)?.calls, &typical_request(candidate)?.calls);
    let [base_ms, candidate_ms] = [base, candidate].map(|side| fast_quartile(side, |request| request.latency_ms));
    let mut change = ratio(candidate_ms, base_ms)?.ln();
    if !before.iter().map(|call| &call.statement).eq(after.iter().map(|call| &call.statement)) {
        change += OF_CHANGED_CALLS;
    }
    if after.iter().any(|call| call.in_transaction) {
        change += OF_A_TRANSACTION;
    }
    Some(change)
}

/// The logarithm of the largest loss that a point's pairs show, less what noise may have added.
pub(super) fn suspected_loss(point: &PairedPoint<'_>, criteria: Criteria) -> f64 {
    let config = point.context.config;
    let main = criteria.metric(config);
    let whole = criteria.metrics(config).into_iter().filter(|&metric| metric == main || metric != Metric::P99);
    let beyond_noise = |figure: Figure<'_>| {
        let loss = point.loss(figure)?;
        let is_noisy = figure.operation.is_some() || figure.metric == Metric::P99;
        Some(loss.centre - NOISE[usize::from(is_noisy)] / (loss.count as f64).sqrt())
    };
    let figures = whole.map(Figure::whole).chain(point.operations(main));
    highest(figures.filter_map(beyond_noise)).unwrap_or(0.0)
}
