//! An operation's latency in parts. Under load single calls cannot be tied to requests, and need not be: a statement's mean
//! time there, times the calls that counting found, is its part.

use super::answer::{PartKind, TimePart};
use crate::analysis::calls::causes::connecting_ms;
use crate::analysis::calls::statements::{StatementUse, typical};
use crate::analysis::{BottleneckKind, Point, ratio};
use crate::record::calls::Totals;
use crate::record::{CallsUnderLoad, CountedOperation, Trial};

/// The share of the time for which all connections have to be taken.
const NEARLY_ALWAYS: f64 = 0.8;
/// A pool that grew after this share of the window may not be at its end.
const STILL_GROWING: f64 = 0.5;
/// Where locks take more than this share of the time that connections are held, they are what fills the pool.
const HELD_BY_LOCKS: f64 = 0.3;
/// What handing a connection to the next in line may take, in milliseconds, beside a share of the server's own time.
const HANDOVER: (f64, f64) = (0.3, 0.75);

/// The trial that had relays.
pub struct Observed<'a> {
    pub trial: &'a Trial,
    pub point: &'a Point,
    pub calls: &'a CallsUnderLoad,
    /// The mean time outside calls of the workload's operations, when each is sent alone.
    pub own_ms_alone: f64,
}

/// All of a server's connections to one service, taken nearly all the time.
pub struct FullPool<'a> {
    pub service: &'a str,
    pub totals: &'a Totals,
    pub size: usize,
    pub full_share: f64,
}

fn part(kind: PartKind, service: Option<&str>, statement: Option<&str>, ms: f64) -> TimePart {
    TimePart { kind, service: service.map(Into::into), statement: statement.map(Into::into), ms }
}

pub fn total_ms(parts: &[TimePart]) -> f64 {
    parts.iter().map(|part| part.ms).sum()
}

pub fn ms_of(parts: &[TimePart], kind: PartKind) -> f64 {
    parts.iter().filter(|part| part.kind == kind).map(|part| part.ms).sum()
}

/// Medians, and means over several operations, can add up to more than the latency that they are parts of.
fn fit_within(parts: &mut [TimePart], latency_ms: f64) {
    let scale = ratio(latency_ms.max(0.0), total_ms(parts)).unwrap_or(1.0).min(1.0);
    for part in parts {
        part.ms *= scale;
    }
}

fn before_the_reply(calls: &[StatementUse]) -> impl Iterator<Item = &StatementUse> {
    calls.iter().filter(|call| !call.deferred && call.per_operation > 0.0)
}

pub fn alone(services: &[String], operation: &CountedOperation, calls: &[StatementUse]) -> Vec<TimePart> {
    let connecting = services
        .iter()
        .map(|service| part(PartKind::Connecting, Some(service), None, connecting_ms(operation, service)));
    let mut parts: Vec<TimePart> = connecting.filter(|part| part.ms > 0.0).collect();
    parts.extend(
        before_the_reply(calls)
            .map(|call| part(PartKind::Statement, Some(&call.service), Some(&call.statement), call.ms_per_operation)),
    );
    let latency_ms = typical(operation, |request| request.latency_ms);
    fit_within(&mut parts, latency_ms);
    parts.push(part(PartKind::OwnCode, None, None, (latency_ms - total_ms(&parts)).max(0.0)));
    parts
}

impl<'a> Observed<'a> {
    pub fn under_load(
        &self,
        operation: &CountedOperation,
        calls: &[StatementUse],
        alone: &[TimePart],
    ) -> Option<Vec<TimePart>> {
        let own_mean_ms = self.trial.operations.get(&operation.name)?.latency.mean_ms()?;
        // Time in Kneepoint's own backlog is no part of the server's.
        let latency_ms =
            own_mean_ms - self.trial.counts.connection_wait.as_ref().and_then(|wait| wait.mean_ms()).unwrap_or(0.0);
        let mut parts: Vec<TimePart> = alone.iter().filter(|part| part.kind == PartKind::Connecting).cloned().collect();
        for call in before_the_reply(calls) {
            let [ms, lock_ms] = self.statement_ms(operation, call).unwrap_or([call.ms_per_operation, 0.0]);
            parts.push(part(PartKind::Statement, Some(&call.service), Some(&call.statement), ms - lock_ms));
            parts.extend(
                (lock_ms > 0.0).then(|| part(PartKind::LockWait, Some(&call.service), Some(&call.statement), lock_ms)),
            );
        }
        fit_within(&mut parts, latency_ms);
        // CPU time is known only for the whole mix. An operation's share follows its time outside calls when alone.
        let own_alone_ms = ms_of(alone, PartKind::OwnCode);
        let cpu_ms = self
            .point
            .resources
            .server
            .cpu_ms_per_operation
            .and_then(|mean| ratio(mean * own_alone_ms, self.own_ms_alone));
        let own_ms = cpu_ms.unwrap_or(own_alone_ms).min((latency_ms - total_ms(&parts)).max(0.0));
        parts.push(part(PartKind::OwnCode, None, None, own_ms));
        let rest_ms = (latency_ms - total_ms(&parts)).max(0.0);
        // What it spends outside calls and off the CPU even when alone is no queue.
        let waiting_ms = (rest_ms - (own_alone_ms - own_ms).max(0.0)).max(0.0);
        let pool = self.full_pool().filter(|pool| calls.iter().any(|call| call.service == pool.service));
        let is_queued = self.is_out_of_cpu(None) || self.point.bottleneck.kind == BottleneckKind::Workers;
        if let Some(pool) = pool {
            parts.insert(0, part(PartKind::PoolWait, Some(pool.service), None, waiting_ms));
        } else if is_queued {
            parts.insert(0, part(PartKind::Queue, None, None, waiting_ms));
        }
        parts.push(part(PartKind::Unexplained, None, None, latency_ms - total_ms(&parts)));
        parts.retain(|part| part.ms > 1e-6);
        Some(parts)
    }

    /// A statement's time in one operation, and how much of that is spent waiting for a lock.
    fn statement_ms(&self, operation: &CountedOperation, call: &StatementUse) -> Option<[f64; 2]> {
        let totals = self.calls.services.get(&call.service)?;
        let loaded = totals.statements.iter().find(|loaded| *loaded.statement == *call.statement)?;
        // Calls that overlap when it is alone do so under load too.
        let summed_ms = typical(operation, |request| {
            request.calls.iter().filter(|own| call.is(&own.statement)).map(|own| own.ms).sum()
        });
        let in_turn = call.per_operation * ratio(call.ms_per_operation, summed_ms).unwrap_or(1.0);
        let sessions: f64 =
            self.calls.locks.iter().filter(|lock| call.is(&lock.waiting)).map(|lock| lock.sessions).sum();
        let locked_ms = (sessions * totals.elapsed_ms).min(loaded.ms);
        Some([ratio(in_turn * loaded.ms, loaded.calls as f64)?, ratio(in_turn * locked_ms, loaded.calls as f64)?])
    }

    /// Of the server, or of one of its services.
    pub fn is_out_of_cpu(&self, service: Option<&str>) -> bool {
        let bottleneck = &self.point.bottleneck;
        let is_cpu = matches!(
            bottleneck.kind,
            BottleneckKind::ServerCpu | BottleneckKind::ServerOneCore | BottleneckKind::CpuQuota
        );
        is_cpu && bottleneck.service.as_deref() == service
    }

    pub fn full_pool(&self) -> Option<FullPool<'a>> {
        let pools = self.calls.services.iter().filter_map(|(service, totals)| self.pool_to(service, totals));
        // A transaction that is held across a call to another service fills both, and is the larger part of it.
        pools.max_by(|a, b| a.totals.taken_ms.total_cmp(&b.totals.taken_ms))
    }

    fn pool_to(&self, service: &'a str, totals: &'a Totals) -> Option<FullPool<'a>> {
        let (size, finished) = (totals.most_open as usize, self.trial.counts.finished as f64);
        let full_share = ratio(*totals.taken_ms_by_count.get(size)?, totals.elapsed_ms)?;
        let in_flight = self.trial.throughput() * self.trial.service_ms()? / 1e3;
        let lock_ms = self
            .calls
            .locks
            .iter()
            .filter(|lock| lock.waiting.service == service)
            .map(|lock| lock.sessions * totals.elapsed_ms);
        // Workers with a connection each leave it free while they do their own work. A pool hands it on at once.
        let free_ms = ratio(size as f64 * totals.elapsed_ms - totals.taken_ms, finished)?;
        let is_full = size > 0
            && full_share >= NEARLY_ALWAYS
            && in_flight > size as f64 + 0.5
            && free_ms <= HANDOVER.0 + HANDOVER.1 * self.own_ms_alone
            && (totals.connections_opened as f64) < finished / 2.0
            && totals.last_growth_ms.is_none_or(|ms| ms <= STILL_GROWING * totals.elapsed_ms)
            && lock_ms.sum::<f64>() <= HELD_BY_LOCKS * totals.taken_ms
            && !self.is_out_of_cpu(Some(service))
            && !self.is_out_of_cpu(None);
        is_full.then_some(FullPool { service, totals, size, full_share })
    }
}
