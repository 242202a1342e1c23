//! Where a comparison should look first. A server that starts slowly leaves time to prove a loss at only one of many
//! points. Nothing here decides a verdict, whose intervals allow for every point.

use crate::analysis::calls::statements::{fast_quartile, typical_request};
use crate::analysis::compare::paired::point::Figure;
use crate::analysis::{Criteria, Metric, PairedPoint, highest, ratio};
use crate::record::{CountedOperation, Run, Statement};
use std::collections::HashSet;

/// These are logarithms of a loss. Changed calls weigh as much as the first, and a transaction, in which a pool or a lock
/// would show, as the second.
const OF_CHANGED_CALLS: f64 = 0.5;
const OF_A_TRANSACTION: f64 = 0.25;
/// What noise may well add to one pair: to a figure of the whole workload, to a tail or an operation of a mix, and to
/// such an operation where it waits behind the others.
const NOISE: [f64; 3] = [0.15, 0.3, 0.8];

/// Of the first and the last variant.
fn counted<'a>(runs: &'a [Run], operation: &str) -> Option<[&'a CountedOperation; 2]> {
    Some([runs[0].counts.as_ref()?.operation(operation)?, runs.last()?.counts.as_ref()?.operation(operation)?])
}

/// The logarithm of the factor by which an operation was slower when it was counted, less what noise may have added.
fn loss_alone(sides: [&CountedOperation; 2]) -> f64 {
    let [base_ms, candidate_ms] = sides.map(|side| fast_quartile(side, |request| request.latency_ms));
    ratio(candidate_ms, base_ms).map_or(0.0, |factor| (factor.ln() - NOISE[0]).max(0.0))
}

/// Whether one of a workload's operations was clearly slower when it was counted.
pub(super) fn is_slower_alone(runs: &[Run], workload: &str) -> bool {
    let mut operations = runs[0].config.workloads[workload].keys().filter_map(|name| counted(runs, name));
    operations.any(|sides| loss_alone(sides) >= NOISE[0])
}

fn suspicion_of(sides: [&CountedOperation; 2]) -> Option<f64> {
    let (before, after) = (&typical_request(sides[0])?.calls, &typical_request(sides[1])?.calls);
    // Calls that are made at the same time come in any order. In a transaction, the order says how long a lock is held.
    let [all_before, all_after] =
        [before, after].map(|calls| calls.iter().map(|call| &call.statement).collect::<HashSet<&Statement>>());
    let [held_before, held_after] =
        [before, after].map(|calls| calls.iter().filter(|call| call.in_transaction).map(|call| &call.statement));
    let mut suspicion = loss_alone(sides);
    if all_before != all_after || !held_before.eq(held_after) {
        suspicion += OF_CHANGED_CALLS;
    }
    if after.iter().any(|call| call.in_transaction) {
        suspicion += OF_A_TRANSACTION;
    }
    Some(suspicion)
}

/// Each with the logarithm of the loss that its counted operations suggest, the largest first.
pub(super) fn workloads_by_suspicion(runs: &[Run]) -> Vec<(&str, f64)> {
    let mut workloads = Vec::new();
    for (workload, weights) in &runs[0].config.workloads {
        let (mut weighted, mut all) = (0.0, 0.0);
        for (name, &weight) in weights {
            weighted += f64::from(weight) * counted(runs, name).and_then(suspicion_of).unwrap_or(0.0);
            all += f64::from(weight);
        }
        workloads.push((workload.as_str(), ratio(weighted, all).unwrap_or(0.0)));
    }
    workloads.sort_by(|a, b| b.1.total_cmp(&a.1));
    workloads
}

/// The logarithm of the largest loss that a point's pairs show, less what noise may have added.
pub(super) fn suspected_loss(point: &PairedPoint<'_>, criteria: Criteria) -> f64 {
    let config = point.context.config;
    let (main, has_a_queue) = (criteria.metric(config), config.workers_at(point.context.value) > 1);
    let whole = criteria.metrics(config).into_iter().filter(|&metric| metric == main || metric != Metric::P99);
    let beyond_noise = |figure: Figure<'_>| {
        let loss = point.loss(figure)?;
        let noise = match figure.operation {
            Some(_) if has_a_queue => NOISE[2],
            None if figure.metric != Metric::P99 => NOISE[0],
            _ => NOISE[1],
        };
        Some(loss.centre - noise.max(loss.spread()) / (loss.count as f64).sqrt())
    };
    let figures = whole.map(Figure::whole).chain(point.operations(main));
    highest(figures.filter_map(beyond_noise)).unwrap_or(0.0)
}
