//! What all of a relay's connections add up to, until it is taken.

use super::interference::{ChosenCall, WaitLog};
use super::statements::StatementTable;
use super::trace::{BoundedTrace, Trace, TracedCall};
use crate::record::ServiceStep;
use crate::record::calls::{ServiceProtocol, Totals, Unreadable};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How far back in a trace the call is looked for that more of an unreadable reply belongs to.
const RECENT_CALLS: usize = 64;

#[derive(Clone)]
pub(super) struct SharedLog(Arc<Mutex<CallLog>>);

impl SharedLog {
    pub fn new(log: CallLog) -> Self {
        Self(Arc::new(Mutex::new(log)))
    }

    pub fn lock(&self) -> MutexGuard<'_, CallLog> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reads a relay's counts step by step, whoever else takes its totals.
pub(crate) struct StepReader(pub(super) SharedLog);

impl StepReader {
    /// What passed since the last take.
    pub fn take(&self) -> ServiceStep {
        let mut log = self.0.lock();
        ServiceStep { connections: log.open.into(), in_flight: log.in_flight as u64, ..std::mem::take(&mut log.step) }
    }
}

/// What one connection is doing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ConnectionUse {
    pub in_flight: usize,
    pub in_transaction: bool,
}

impl ConnectionUse {
    fn is_busy(self) -> bool {
        self.in_flight > 0
    }

    fn is_taken(self) -> bool {
        self.is_busy() || self.in_transaction
    }
}

pub(super) struct CallLog {
    pub statements: StatementTable,
    pub last_activity: Option<Instant>,
    pub allows_tls: bool,
    pub has_had_fault: bool,
    pub step: ServiceStep,
    pub waits: WaitLog,
    /// Until it has been sent.
    pub chosen_call: Option<ChosenCall>,
    /// The period so far, but for its statements.
    totals: Totals,
    period_began: Instant,
    /// The times in `totals` are summed up to here.
    summed_until: Instant,
    trace: Option<BoundedTrace>,
    round_trips: u64,
    open: u32,
    taken: usize,
    busy: usize,
    in_flight: usize,
}

impl CallLog {
    pub fn new(protocol: ServiceProtocol, now: Instant) -> Self {
        Self {
            statements: StatementTable::default(),
            last_activity: None,
            allows_tls: false,
            has_had_fault: false,
            step: ServiceStep::default(),
            waits: WaitLog::default(),
            chosen_call: None,
            totals: Totals { protocol, ..Totals::default() },
            period_began: now,
            summed_until: now,
            trace: None,
            round_trips: 0,
            open: 0,
            taken: 0,
            busy: 0,
            in_flight: 0,
        }
    }

    pub fn is_tracing(&self) -> bool {
        self.trace.is_some()
    }

    pub fn start_trace(&mut self) {
        self.trace.get_or_insert_default();
    }

    pub fn stop_trace(&mut self) {
        self.trace = None;
    }

    pub fn take_trace(&mut self) -> Trace {
        let kept = self.trace.as_mut().map(std::mem::take).unwrap_or_default();
        Trace { in_flight: self.in_flight, last_activity: self.last_activity, ..kept.trace }
    }

    pub fn take_totals(&mut self, now: Instant) -> Totals {
        self.sum_times(now);
        let next = Totals {
            protocol: self.totals.protocol,
            most_open: self.open,
            holds: self.taken as u64,
            ..Totals::default()
        };
        let mut totals = std::mem::replace(&mut self.totals, next);
        totals.elapsed_ms = milliseconds(now - self.period_began);
        totals.statements = self.statements.take();
        totals.open_at_end = self.open;
        totals.taken_ms = totals.busy_ms + totals.idle_in_transaction_ms;
        self.period_began = now;
        totals
    }

    pub fn protocol(&self) -> ServiceProtocol {
        self.totals.protocol
    }

    /// Whether a call that has just been sent is the chosen one.
    pub fn is_chosen(&mut self, statement: &str) -> bool {
        let Some(chosen) = self.chosen_call.as_mut().filter(|chosen| *chosen.statement == *statement) else {
            return false;
        };
        if chosen.earlier > 0 {
            chosen.earlier -= 1;
            return false;
        }
        self.chosen_call = None;
        true
    }

    pub fn note_protocol(&mut self, protocol: ServiceProtocol) {
        if protocol != ServiceProtocol::Other {
            self.totals.protocol = protocol;
        }
    }

    pub fn note_unreadable(&mut self, reason: Unreadable) {
        // The other reasons have a remedy to tell the user.
        if matches!(self.totals.unreadable, None | Some(Unreadable::Undecoded)) {
            self.totals.unreadable = Some(reason);
        }
    }

    pub fn next_round_trip(&mut self) -> u64 {
        self.round_trips += 1;
        self.round_trips
    }

    pub fn add_call(&mut self, call: TracedCall, begins_round_trip: bool) {
        self.step.failed += u64::from(call.failed);
        self.statements.add(&call, begins_round_trip);
        if let Some(trace) = &mut self.trace {
            trace.add_call(call);
        }
    }

    /// More of an unreadable reply, whose call ended with its first bytes.
    pub fn add_unread_bytes(&mut self, connection: u64, bytes: u64) {
        self.statements.add_unread_bytes(bytes);
        if let Some(kept) = &mut self.trace {
            let mut recent = kept.trace.calls.iter_mut().rev().take(RECENT_CALLS);
            if let Some(call) = recent.find(|call| call.connection == connection) {
                call.bytes_received += bytes;
            }
        }
    }

    pub fn add_connection(&mut self, accepted: Instant, now: Instant) {
        self.open += 1;
        self.totals.connections_opened += 1;
        if self.open > self.totals.most_open {
            self.totals.most_open = self.open;
            self.totals.last_growth_ms = Some(milliseconds(now - self.period_began));
        }
        if let Some(trace) = &mut self.trace {
            trace.add_connection(accepted);
        }
    }

    pub fn add_login(&mut self, time: Duration) {
        self.totals.connecting_ms += milliseconds(time);
    }

    pub fn remove_connection(&mut self) {
        self.open -= 1;
        self.step.connections_closed += 1;
    }

    pub fn change_use(&mut self, before: ConnectionUse, after: ConnectionUse, now: Instant) {
        self.sum_times(now);
        self.in_flight = self.in_flight + after.in_flight - before.in_flight;
        self.busy = self.busy + usize::from(after.is_busy()) - usize::from(before.is_busy());
        self.taken = self.taken + usize::from(after.is_taken()) - usize::from(before.is_taken());
        if after.is_taken() && !before.is_taken() {
            self.totals.holds += 1;
        }
    }

    fn sum_times(&mut self, now: Instant) {
        let ms = milliseconds(now - self.summed_until);
        self.summed_until = now;
        if self.totals.taken_ms_by_count.len() <= self.taken {
            self.totals.taken_ms_by_count.resize(self.taken + 1, 0.0);
        }
        self.totals.taken_ms_by_count[self.taken] += ms;
        self.totals.busy_ms += ms * self.busy as f64;
        self.totals.idle_in_transaction_ms += ms * (self.taken - self.busy) as f64;
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
