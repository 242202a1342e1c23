//! Which cause comes first, and which only repeats another.

use super::causes::CHEAP_CONNECTIONS;
use super::observed::{ObservedTrial, share};
use super::parts::{OperationDiagnosis, PartKind};
use super::pools::full_pool;
use super::split::served_ms;
use crate::analysis::{CauseKind, SlownessCause, ratio};

pub fn only_locates(kind: CauseKind) -> bool {
    matches!(kind, CauseKind::SlowCall | CauseKind::Cpu)
}

fn is_of_a_statement(kind: CauseKind) -> bool {
    matches!(kind, CauseKind::RepeatedCall | CauseKind::MissingIndex | CauseKind::ManyRows)
}

/// Gives a cause that counting found the time that it takes under load.
pub fn at_its_cost_under_load(cause: SlownessCause, operation: &OperationDiagnosis) -> SlownessCause {
    let kind = if is_of_a_statement(cause.kind) { PartKind::Statement } else { PartKind::Connecting };
    let mut parts = operation.time.iter();
    let part =
        parts.find(|part| part.kind == kind && part.service == cause.service && part.statement == cause.statement);
    SlownessCause { ms_per_operation: part.map_or(cause.ms_per_operation, |part| part.ms), ..cause }
}

/// A cause's share of the time in which its operation is served.
pub fn share_of_time(
    cause: &SlownessCause,
    operations: &[OperationDiagnosis],
    observed: Option<&ObservedTrial<'_>>,
) -> f64 {
    let operation = operations.iter().find(|operation| operation.name == cause.operation);
    operation.and_then(|operation| ratio(cause.ms_per_operation, served_ms(observed, operation))).unwrap_or(0.0)
}

/// Under load, a cause costs as much as its operation's share of the load makes it.
fn cost(cause: &SlownessCause, observed: Option<&ObservedTrial<'_>>) -> f64 {
    let Some(observed) = observed else { return cause.ms_per_operation };
    let holds_up_all = cause.kind == CauseKind::Pool || (cause.kind == CauseKind::Cpu && observed.is_out_of_cpu(None));
    cause.ms_per_operation * if holds_up_all { 1.0 } else { share(observed.trial, &cause.operation) }
}

pub fn in_order(
    mut found: Vec<SlownessCause>,
    operations: &[OperationDiagnosis],
    observed: Option<&ObservedTrial<'_>>,
) -> Vec<SlownessCause> {
    // A fault in a statement grows with the data, however little it costs today. Opening a connection does not.
    let rank = |cause: &SlownessCause| {
        let is_trifle =
            cause.kind == CauseKind::NewConnections && share_of_time(cause, operations, observed) < CHEAP_CONNECTIONS;
        (is_trifle, only_locates(cause.kind))
    };
    found.sort_by(|a, b| {
        let by_cost = cost(b, observed).total_cmp(&cost(a, observed));
        rank(a).cmp(&rank(b)).then(by_cost).then(b.ms_per_operation.total_cmp(&a.ms_per_operation))
    });
    if let Some(observed) = observed {
        put_before_the_pool_what_fills_it(&mut found, observed);
    }
    let mut kept: Vec<SlownessCause> = Vec::new();
    for cause in found {
        let is_said = |earlier: &SlownessCause| match cause.kind {
            // They are the server's, and would be said once for each operation.
            CauseKind::NewConnections => earlier.kind == cause.kind && earlier.service == cause.service,
            CauseKind::SlowCall => (&earlier.operation, &earlier.statement) == (&cause.operation, &cause.statement),
            _ => false,
        };
        if !kept.iter().any(is_said) {
            kept.push(cause);
        }
    }
    kept
}

/// The wait for a pool is as long as the clients make it, and ends with the faults that hold its connections.
fn put_before_the_pool_what_fills_it(causes: &mut [SlownessCause], observed: &ObservedTrial<'_>) {
    let position = causes.iter().position(|cause| cause.kind == CauseKind::Pool);
    let (Some(pool), Some(at)) = (full_pool(observed), position) else { return };
    let fills = |cause: &SlownessCause| is_of_a_statement(cause.kind) && cause.service.as_deref() == Some(pool.service);
    let filling_ms: f64 = causes.iter().filter(|cause| fills(cause)).map(|cause| cost(cause, Some(observed))).sum();
    if let Some(first) = causes.iter().position(fills)
        && first > at
        && filling_ms > observed.per_operation(pool.totals.taken_ms) / 2.0
    {
        causes[at..=first].rotate_right(1);
    }
}
