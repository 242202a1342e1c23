//! What sizing keeps of a trial that had relays.

use crate::analysis::ServiceUse;
use crate::analysis::calls::observed::{ObservedTrial, as_a_series};
use crate::analysis::calls::pools::{full_pool, held_ms};
use crate::record::calls::ServiceProtocol;
use crate::record::{Run, Trial};
use indexmap::IndexMap;

/// With fewer sessions waiting on average, a lock is not what holds the server back.
const FEWEST_WAITING: f64 = 1.0;

pub fn service_use(run: &Run, trial: &Trial) -> IndexMap<String, ServiceUse> {
    let mut all = IndexMap::new();
    let series = as_a_series(run, trial);
    let (Some(counts), Some(point), 1..) = (&run.counts, series.points.first(), trial.counts.completed) else {
        return all;
    };
    let observed = ObservedTrial::new(trial, point, counts);
    let pool = full_pool(&observed);
    for (service, totals) in &observed.calls.services {
        // Under load a connection is also held while its service queues, and alone while caches and cores wake up.
        let loaded_ms = observed.per_operation(totals.taken_ms);
        let alone_ms = observed.typical_over_the_mix(|request| held_ms(request, service));
        let least_ms = if alone_ms > 0.0 { alone_ms.min(loaded_ms) } else { loaded_ms };
        // One connection to Redis can carry the calls of all operations at once.
        let is_shared = totals.protocol == ServiceProtocol::Redis && totals.most_open <= 1;
        let is_known = totals.protocol != ServiceProtocol::Other && totals.unreadable.is_none() && !is_shared;
        let locks = observed.calls.locks.iter().filter(|lock| lock.waiting.service == *service);
        let is_contended = locks.clone().map(|lock| lock.sessions).sum::<f64>() >= FEWEST_WAITING;
        let worst_lock = locks.max_by(|a, b| a.sessions.total_cmp(&b.sessions)).filter(|_| is_contended);
        let own = ServiceUse {
            held_ms_per_operation: (is_known && least_ms > 0.0).then_some(least_ms),
            full_pool: pool.as_ref().filter(|pool| pool.service == service).map(|pool| pool.size as u32),
            waits_for_lock: worst_lock.map(|lock| lock.waiting.text.clone()),
        };
        all.insert(service.clone(), own);
    }
    all
}
