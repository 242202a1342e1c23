//! Whether a pool of connections is what holds a server back. Much else keeps all of its connections taken too.

use super::observed::ObservedTrial;
use crate::analysis::ratio;
use crate::record::CountedRequest;
use crate::record::calls::{ServiceProtocol, Totals};

/// The share of the time for which the connections have to be taken.
const NEARLY_ALWAYS: f64 = 0.8;
/// A pool that grew after this share of the window may not be at its end.
const STILL_GROWING: f64 = 0.5;
/// Where locks take more than this share of the time that connections are held, they are what fills the pool.
const HELD_BY_LOCKS: f64 = 0.3;
/// What handing a connection to the next in line may take, in milliseconds, beside a share of the server's own time.
const HANDOVER: (f64, f64) = (0.3, 0.75);
/// Where connections are held this many times as long as with no load, whatever slows them down is the limit.
const SLOWED_DOWN: f64 = 2.0;
/// With less of its time idle than this, a machine has no CPU to give to a larger pool.
const FULL_MACHINE: f64 = 0.1;

/// All of a server's connections to one service, taken nearly all the time.
pub struct FullPool<'a> {
    pub service: &'a str,
    pub totals: &'a Totals,
    pub size: usize,
    pub utilisation: f64,
}

/// The time for which a request has a transaction open on a service, and no call to it.
pub fn idle_ms(request: &CountedRequest, service: &str) -> f64 {
    let (mut idle_ms, mut open_since) = (0.0, None::<f64>);
    for call in request.calls.iter().filter(|call| call.statement.service == service) {
        idle_ms += open_since.map_or(0.0, |since| (call.start_ms - since).max(0.0));
        open_since = call.in_transaction.then_some(call.start_ms + call.ms);
    }
    idle_ms
}

pub fn held_ms(request: &CountedRequest, service: &str) -> f64 {
    let calls = request.calls.iter().filter(|call| call.statement.service == service);
    calls.map(|call| call.ms).sum::<f64>() + idle_ms(request, service)
}

/// The pool that is itself the limit.
pub fn full_pool<'a>(observed: &ObservedTrial<'a>) -> Option<FullPool<'a>> {
    pool_waited_for(observed).filter(|pool| !is_held_by_locks(observed, pool))
}

/// That pool, or one that is full of sessions which wait for a lock.
pub fn pool_waited_for<'a>(observed: &ObservedTrial<'a>) -> Option<FullPool<'a>> {
    let all = observed.calls.services.iter().filter_map(|(service, totals)| pool_to(service, totals));
    let full = all.filter(|pool| {
        is_full(observed, pool) && (is_held_by_locks(observed, pool) || !is_filled_by_something_else(observed, pool))
    });
    // A transaction that is held across a call to another service fills both, and is the larger part of it.
    full.max_by(|a, b| a.totals.taken_ms.total_cmp(&b.totals.taken_ms))
}

pub fn pool_to<'a>(service: &'a str, totals: &'a Totals) -> Option<FullPool<'a>> {
    let size = totals.taken_ms_by_count.len().checked_sub(1)?;
    // One connection that carries the calls of all operations at once is no pool.
    let may_be_shared =
        totals.protocol == ServiceProtocol::Other || (totals.protocol == ServiceProtocol::Redis && size == 1);
    // One more may be open for something else, such as LISTEN.
    if may_be_shared || totals.most_open as usize > size + 1 {
        return None;
    }
    Some(FullPool { service, totals, size, utilisation: ratio(totals.taken_ms, size as f64 * totals.elapsed_ms)? })
}

fn is_full(observed: &ObservedTrial<'_>, pool: &FullPool<'_>) -> bool {
    let (totals, size) = (pool.totals, pool.size as f64);
    // Workers with a connection each leave it free while they do their own work. A pool hands it on at once.
    let free_ms = observed.per_operation(size * totals.elapsed_ms - totals.taken_ms);
    pool.utilisation >= NEARLY_ALWAYS
        && observed.in_flight() > size + 0.5
        && free_ms <= HANDOVER.0 + HANDOVER.1 * observed.own_ms_alone + observed.core_wait_ms()
        && observed.forked_workers() != Some(pool.size)
        && observed.per_operation(totals.connections_opened as f64) < 0.5
        && totals.last_growth_ms.is_none_or(|ms| ms <= STILL_GROWING * totals.elapsed_ms)
}

fn is_held_by_locks(observed: &ObservedTrial<'_>, pool: &FullPool<'_>) -> bool {
    let locks = observed.calls.locks.iter().filter(|lock| lock.waiting.service == pool.service);
    locks.map(|lock| lock.sessions).sum::<f64>() * pool.totals.elapsed_ms > HELD_BY_LOCKS * pool.totals.taken_ms
}

fn is_filled_by_something_else(observed: &ObservedTrial<'_>, pool: &FullPool<'_>) -> bool {
    let (service, totals, resources) = (pool.service, pool.totals, &observed.point.resources);
    let locks = observed.calls.locks.iter().filter(|lock| lock.waiting.service != service);
    // Calls that are made under a lock elsewhere take turns, so one connection serves them all.
    let takes_turns = locks.map(|lock| lock.sessions).sum::<f64>() >= 1.0;
    let held_alone_ms = observed.typical_over_the_mix(|request| held_ms(request, service));
    let service_cpu_ms = resources.services.get(service).and_then(|own| own.cpu_ms_per_operation);
    let cpu_ms = observed.cpu_ms().unwrap_or(0.0) + service_cpu_ms.unwrap_or(0.0);
    let lacks_cpu = observed.is_short_of_cpu() || resources.host_idle.is_some_and(|idle| idle < FULL_MACHINE);
    takes_turns
        || observed.is_out_of_cpu(Some(service))
        || observed.per_operation(totals.taken_ms) > SLOWED_DOWN * held_alone_ms
        // A connection that is held for much longer than anything computes is not held for lack of CPU.
        || (lacks_cpu && cpu_ms > held_alone_ms / 2.0)
}
