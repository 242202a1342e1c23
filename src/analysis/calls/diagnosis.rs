//! The counts and an observed trial, joined into each operation's parts and the causes of slowness.

use super::causes::counted_causes;
use super::observed::ObservedTrial;
use super::order::{at_its_cost_under_load, in_order};
use super::parts::{self, OperationDiagnosis};
use super::statements::statements;
use super::{split, timed_causes};
use crate::analysis::{CauseKind, Profile, SlownessCause};
use crate::humanize::{counted, list};
use crate::record::{CallCounts, CountedOperation, Statement};
use indexmap::IndexSet;
use std::collections::BTreeSet;

/// One for each operation of `counts`, in the same order.
pub fn operations(counts: &CallCounts, observed: Option<&ObservedTrial<'_>>) -> Vec<OperationDiagnosis> {
    let mut operations = Vec::new();
    for counted in &counts.operations {
        let mut operation = alone(counts, counted);
        if let Some(observed) = observed.filter(|_| operation.requests > 0) {
            operation.time = split::under_load(observed, counted, &operation).unwrap_or_default();
        }
        operations.push(operation);
    }
    operations
}

/// The costliest first.
pub fn causes(
    counts: &CallCounts,
    operations: &[OperationDiagnosis],
    observed: Option<&ObservedTrial<'_>>,
    profile: Option<&Profile>,
) -> Vec<SlownessCause> {
    let mut found = Vec::new();
    for (operation, counted) in operations.iter().zip(&counts.operations).filter(|(own, _)| own.requests > 0) {
        let from_counts = counted_causes(counts, counted, &operation.calls);
        found.extend(from_counts.into_iter().map(|cause| at_its_cost_under_load(cause, operation)));
        found.extend(timed_causes::slow_call(observed, operation));
        if let Some(observed) = observed {
            found.extend(timed_causes::lock(observed, operation));
            found.extend(timed_causes::reopened_connections(observed, operation));
        }
    }
    if let Some(observed) = observed {
        found.extend(timed_causes::pool(observed, operations));
        found.extend(timed_causes::cpu(observed, operations, profile));
    }
    with_each_index_once(in_order(found, operations, observed), counts)
}

/// Of the statements that lack the same index, the costliest stands for all.
fn with_each_index_once(causes: Vec<SlownessCause>, counts: &CallCounts) -> Vec<SlownessCause> {
    let index_of = |cause: &SlownessCause| {
        let own = Statement { service: cause.service.clone()?, text: cause.statement.clone()? };
        let found =
            counts.unindexed.iter().find(|found| cause.kind == CauseKind::MissingIndex && found.statement == own)?;
        let columns: BTreeSet<&String> = found.columns.iter().collect();
        Some((own.service, &found.table, found.columns.is_empty().then_some(own.text), columns))
    };
    let indexes: Vec<_> = causes.iter().map(index_of).collect();
    let mut kept = Vec::new();
    for (at, (cause, index)) in causes.iter().zip(&indexes).enumerate() {
        if index.is_some() && indexes[..at].contains(index) {
            continue;
        }
        let later = causes.iter().zip(&indexes).skip(at + 1).filter(|(_, other)| index.is_some() && *other == index);
        let others: Vec<&String> = later.map(|(other, _)| &other.operation).collect();
        let mut cause = cause.clone();
        if !others.is_empty() {
            let names = list(others.iter().collect::<IndexSet<_>>());
            cause.sentence +=
                &format!(" It would also serve {} of {names}.", counted(others.len() as u64, "more statement"));
        }
        kept.push(cause);
    }
    kept
}

fn alone(counts: &CallCounts, counted: &CountedOperation) -> OperationDiagnosis {
    let calls = statements(counted);
    let time_alone =
        if counted.requests.is_empty() { Vec::new() } else { parts::alone(&counts.services, counted, &calls) };
    OperationDiagnosis {
        name: counted.name.clone(),
        requests: counted.requests.len(),
        error: counted.error.clone(),
        calls,
        time_alone,
        time: Vec::new(),
    }
}
