//! An operation's latency in parts. Under load single calls cannot be tied to requests, and need not be: a statement's mean
//! time there, times the calls that counting found, is its part.

use super::causes::connecting_ms;
use super::observed::{ObservedTrial, mean};
use super::parts::{OperationDiagnosis, PartKind, TimePart, fit_within, ms_of, part, total_ms};
use super::pools::pool_waited_for;
use super::statements::{StatementUse, typical};
use crate::analysis::{BottleneckKind, ratio};
use crate::record::{CountedOperation, CountedRequest};

pub fn under_load(
    observed: &ObservedTrial<'_>,
    counted: &CountedOperation,
    operation: &OperationDiagnosis,
) -> Option<Vec<TimePart>> {
    let trial = observed.trial;
    let own_mean_ms = trial.operations.get(&counted.name)?.latency.mean_ms()?;
    // Time in Kneepoint's own backlog is no part of the server's.
    let latency_ms = own_mean_ms - trial.counts.connection_wait.as_ref().and_then(|wait| wait.mean_ms()).unwrap_or(0.0);
    let uses = |service: &str| operation.calls.iter().any(|call| call.service == service);
    let mut parts = Vec::new();
    for service in observed.counts.services.iter().filter(|service| uses(service)) {
        let ms = login_ms(observed, counted, service).unwrap_or_else(|| connecting_ms(counted, service));
        parts.push(part(PartKind::Connecting, Some(service), None, ms));
    }
    for call in operation.calls.iter().filter(|call| !call.deferred) {
        let [ms, lock_ms] = statement_ms(observed, counted, call).unwrap_or([call.ms_per_operation, 0.0]);
        parts.push(part(PartKind::Statement, Some(&call.service), Some(&call.statement), ms - lock_ms));
        parts.push(part(PartKind::LockWait, Some(&call.service), Some(&call.statement), lock_ms));
    }
    fit_within(&mut parts, latency_ms);
    // CPU time is known only for the whole mix. An operation's share follows its time outside calls when alone.
    let weight = ratio(ms_of(&operation.time_alone, PartKind::OwnCode), observed.own_ms_alone).unwrap_or(1.0);
    let own_ms = (weight * observed.cpu_ms().unwrap_or(0.0)).min((latency_ms - total_ms(&parts)).max(0.0));
    parts.push(part(PartKind::OwnCode, None, None, own_ms));
    let waiting_ms = (latency_ms - total_ms(&parts) - off_cpu_ms(observed, operation, own_ms)).max(0.0);
    let is_queued = observed.is_short_of_cpu()
        || observed.point.bottleneck.kind == BottleneckKind::Workers
        || observed.busy_workers().is_some();
    if let Some(pool) = pool_waited_for(observed).filter(|pool| uses(pool.service)) {
        parts.insert(0, part(PartKind::PoolWait, Some(pool.service), None, waiting_ms));
    } else if is_queued {
        parts.insert(0, part(PartKind::Queue, None, None, waiting_ms));
    }
    parts.push(part(PartKind::Unexplained, None, None, latency_ms - total_ms(&parts)));
    parts.retain(|part| part.ms > 1e-6);
    Some(parts)
}

/// What an operation spends outside calls and off the CPU even when alone, which is no queue.
fn off_cpu_ms(observed: &ObservedTrial<'_>, operation: &OperationDiagnosis, own_ms: f64) -> f64 {
    (ms_of(&operation.time_alone, PartKind::OwnCode) - own_ms - observed.core_wait_ms()).max(0.0)
}

/// The unexplained time that an operation has only under load.
pub fn unexplained_wait_ms(observed: &ObservedTrial<'_>, operation: &OperationDiagnosis) -> f64 {
    let own_ms = ms_of(&operation.time, PartKind::OwnCode);
    (ms_of(&operation.time, PartKind::Unexplained) - off_cpu_ms(observed, operation, own_ms)).max(0.0)
}

/// The time in which something is done for an operation, or it holds up a transaction. The rest grows with the clients.
pub fn served_ms(observed: Option<&ObservedTrial<'_>>, operation: &OperationDiagnosis) -> f64 {
    let parts = &operation.time;
    let Some(observed) = observed.filter(|_| !parts.is_empty()) else { return total_ms(&operation.time_alone) };
    let waits_ms = ms_of(parts, PartKind::Queue) + ms_of(parts, PartKind::PoolWait);
    total_ms(parts) - waits_ms - unexplained_wait_ms(observed, operation)
}

fn opened(operation: &CountedOperation, service: &str) -> f64 {
    typical(operation, |request| request.connections.iter().filter(|(to, _)| to == service).count() as f64)
}

/// The connections to a service that an operation opens only under load, as where a pool keeps few idle ones.
pub fn reopened(observed: &ObservedTrial<'_>, service: &str) -> f64 {
    let Some(totals) = observed.calls.services.get(service) else { return 0.0 };
    let replaced = totals.connections_opened.saturating_sub(totals.most_open.into());
    (observed.per_operation(replaced as f64) - observed.over_the_mix(|operation| opened(operation, service))).max(0.0)
}

/// Only a database has a login that a relay can time.
fn login_ms(observed: &ObservedTrial<'_>, operation: &CountedOperation, service: &str) -> Option<f64> {
    let totals = observed.calls.services.get(service).filter(|totals| totals.connecting_ms > 0.0)?;
    let each_ms = ratio(totals.connecting_ms, totals.connections_opened as f64)?;
    Some(each_ms * (opened(operation, service) + reopened(observed, service)))
}

/// A statement's time in one operation, and how much of that is spent waiting for a lock.
fn statement_ms(observed: &ObservedTrial<'_>, operation: &CountedOperation, call: &StatementUse) -> Option<[f64; 2]> {
    let totals = observed.calls.services.get(&call.service)?;
    let loaded = totals.statements.iter().find(|loaded| *loaded.statement == *call.statement)?;
    let count = |request: &CountedRequest| request.calls.iter().filter(|own| call.is(&own.statement)).count() as f64;
    let summed_ms = |request: &CountedRequest| -> f64 {
        request.calls.iter().filter(|own| call.is(&own.statement)).map(|own| own.ms).sum()
    };
    let mix_calls = observed.over_the_mix(|operation| mean(operation, count));
    let mut calls = mean(operation, count);
    // A cache may miss more or less often under load.
    if call.range[0] != call.range[1] {
        calls *= ratio(observed.per_operation(loaded.calls as f64), mix_calls)?;
    }
    // One shape may be cheap in one operation and dear in another. What the load adds to it, it adds to all.
    let alone_ms = ratio(mean(operation, summed_ms), mean(operation, count))?;
    let mix_alone_ms = ratio(observed.over_the_mix(|operation| mean(operation, summed_ms)), mix_calls)?;
    let loaded_ms = ratio(loaded.ms, loaded.calls as f64)?;
    let each_ms = if loaded_ms >= mix_alone_ms {
        alone_ms + loaded_ms - mix_alone_ms
    } else {
        alone_ms * loaded_ms / mix_alone_ms
    };
    // Calls that overlap when it is alone do so under load too.
    let in_turn = calls * ratio(call.ms_per_operation, typical(operation, summed_ms)).unwrap_or(1.0);
    let locks = observed.calls.locks.iter().filter(|lock| call.is(&lock.waiting));
    let locked_ms = locks.map(|lock| lock.sessions).sum::<f64>() * totals.elapsed_ms / loaded.calls as f64;
    Some([in_turn * each_ms, in_turn * locked_ms.min(each_ms)])
}
