//! What differs between the sides only under load: a pool, a lock, or connections that are not kept.
//!
//! The sides are watched at different moments, so they are compared by counts and shares, and never by times. Every trial
//! of the candidate has to differ from every trial of the base.

use crate::analysis::calls::observed::{ObservedTrial, share};
use crate::analysis::calls::pools::{held_ms, pool_to};
use crate::analysis::calls::split::reopened;
use crate::analysis::calls::statements::typical;
use crate::analysis::calls::timed_causes::{FEWEST_WAITING, OFTEN_REOPENED, who_holds};
use crate::analysis::calls::words::short;
use crate::analysis::{CauseKind, SlownessCause, ratio};
use crate::humanize::{counted, latency, percent};
use crate::record::{CountedOperation, CountedRequest, Statement, Unseen};

/// The share of the time for which all connections of the smaller pool are taken.
const OFTEN_FULL: f64 = 0.5;
/// The share of the time for which the base has more than that many taken.
const OFTEN_MORE: f64 = 0.2;
/// Shares of the time for which connections are taken: the least by which waits for locks grow, and the factor.
const MORE_WAITING: (f64, f64) = (0.25, 2.0);

/// The trials of the base, and those of the candidate.
pub(super) type BothObserved<'a> = [Vec<ObservedTrial<'a>>; 2];

/// The operation of the mix that has most of something.
fn operation_with_most(observed: &ObservedTrial<'_>, figure: impl Fn(&CountedRequest) -> f64) -> Option<String> {
    let weight = |operation: &CountedOperation| share(observed.trial, &operation.name) * typical(operation, &figure);
    let most = observed.counts.operations.iter().max_by(|a, b| weight(a).total_cmp(&weight(b)))?;
    Some(most.name.clone())
}

/// The size of a pool, and the share of the time for which all of it was taken, if that held operations back.
fn exhausted(observed: &ObservedTrial<'_>, service: &str) -> Option<(usize, f64)> {
    let pool = pool_to(service, observed.calls.services.get(service)?)?;
    let full = ratio(*pool.totals.taken_ms_by_count.last()?, pool.totals.elapsed_ms)?;
    let has_a_queue = observed.in_flight() > pool.size as f64 + 0.5;
    (full >= OFTEN_FULL && has_a_queue && observed.forked_workers() != Some(pool.size)).then_some((pool.size, full))
}

/// The most connections that were open, if more than `size` were often taken.
fn open_beyond(observed: &ObservedTrial<'_>, service: &str, size: usize) -> Option<u32> {
    let totals = observed.calls.services.get(service)?;
    let more_ms: f64 = totals.taken_ms_by_count.iter().skip(size + 1).sum();
    (more_ms >= OFTEN_MORE * totals.elapsed_ms).then_some(totals.most_open)
}

pub(super) fn smaller_pool([base, candidate]: &BothObserved<'_>) -> Option<SlownessCause> {
    let last = candidate.last()?;
    let mut services: Vec<_> = last.calls.services.iter().collect();
    // A transaction that is held across a call to another service fills both, and is the larger part of it.
    services.sort_by(|a, b| b.1.taken_ms.total_cmp(&a.1.taken_ms));
    services.into_iter().find_map(|(service, _)| {
        let (size, full) = exhausted(last, service)?;
        if !candidate.iter().all(|own| exhausted(own, service).is_some_and(|(own_size, _)| own_size == size)) {
            return None;
        }
        let open: Option<Vec<u32>> = base.iter().map(|own| open_beyond(own, service, size)).collect();
        let before = counted(open?.into_iter().max()?.into(), "connection");
        let which = if size == 1 { "that one was" } else { "all of them were" };
        let waiting = last.in_flight() - size as f64;
        Some(SlownessCause {
            kind: CauseKind::Pool,
            operation: operation_with_most(last, |request| held_ms(request, service))?,
            service: Some(service.clone()),
            statement: None,
            sentence: format!(
                "The pool to {service} fell from {before} to {size}, going by the most that were open, and {which} taken \
                 {} of the time. If no pool has changed, look for fewer threads or a lock inside the server.",
                percent(full)
            ),
            ms_per_operation: ratio(waiting * 1e3, last.trial.throughput())?,
        })
    })
}

/// Of the time for which connections to a service are taken, the share in which they wait for a lock.
fn share_in_locks(observed: &ObservedTrial<'_>, service: &str) -> Option<f64> {
    let is_unseen = |unseen: &Unseen| matches!(unseen, Unseen::NoLocks { service: own, .. } if own == service);
    let totals = observed.calls.services.get(service).filter(|_| !observed.calls.unseen.iter().any(is_unseen))?;
    let locks = observed.calls.locks.iter().filter(|lock| lock.waiting.service == service);
    ratio(locks.map(|lock| lock.sessions).sum::<f64>() * totals.elapsed_ms, totals.taken_ms)
}

/// The time for which one call of a statement waits for a lock, if it was made.
fn lock_wait_ms(observed: &ObservedTrial<'_>, statement: &Statement) -> Option<f64> {
    let totals = observed.calls.services.get(&statement.service)?;
    let own = totals.statements.iter().find(|own| own.statement == statement.text)?;
    let locks = observed.calls.locks.iter().filter(|lock| lock.waiting == *statement);
    ratio((locks.map(|lock| lock.sessions).sum::<f64>() * totals.elapsed_ms).min(own.ms), own.calls as f64)
}

pub(super) fn longer_lock([base, candidate]: &BothObserved<'_>) -> Option<SlownessCause> {
    let last = candidate.last()?;
    let seen = last.calls.locks.iter().max_by(|a, b| a.sessions.total_cmp(&b.sessions))?;
    let Statement { service, text } = &seen.waiting;
    let shares = |trials: &[ObservedTrial<'_>]| -> Option<Vec<f64>> {
        trials.iter().map(|own| share_in_locks(own, service)).collect()
    };
    let (before, after) =
        (shares(base)?.into_iter().reduce(f64::max)?, shares(candidate)?.into_iter().reduce(f64::min)?);
    if seen.sessions < FEWEST_WAITING || after < (before + MORE_WAITING.0).max(before * MORE_WAITING.1) {
        return None;
    }
    let calls = |request: &CountedRequest| request.calls.iter().filter(|call| call.statement == seen.waiting).count();
    let operation = operation_with_most(last, |request| calls(request) as f64)?;
    let wait_ms = lock_wait_ms(last, &seen.waiting)?;
    let earlier = match lock_wait_ms(base.last()?, &seen.waiting) {
        Some(ms) if ms > 0.0 => format!(", where it waited {}", latency(ms)),
        _ => String::new(),
    };
    let sentence = format!(
        "In {operation}, `{}` now waits {} for a lock in {service}{earlier}.{}",
        short(text),
        latency(wait_ms),
        who_holds(last, seen, wait_ms)
    );
    let (service, statement) = (Some(service.clone()), Some(text.clone()));
    Some(SlownessCause { kind: CauseKind::Lock, operation, service, statement, sentence, ms_per_operation: wait_ms })
}

pub(super) fn reopened_connections([base, candidate]: &BothObserved<'_>) -> Option<SlownessCause> {
    let last = candidate.last().filter(|_| !base.is_empty())?;
    let (service, totals) = last.calls.services.iter().find(|(service, _)| {
        candidate.iter().all(|own| reopened(own, service) >= OFTEN_REOPENED)
            && base.iter().all(|own| reopened(own, service) < OFTEN_REOPENED / 4.0)
    })?;
    Some(SlownessCause {
        kind: CauseKind::NewConnections,
        operation: operation_with_most(last, |request| held_ms(request, service))?,
        service: Some(service.clone()),
        statement: None,
        sentence: format!(
            "Under load, the server now opens {:.1} new connections to {service} for each operation, where it kept them open.",
            reopened(last, service)
        ),
        ms_per_operation: last.per_operation(totals.connecting_ms),
    })
}
