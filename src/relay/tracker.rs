//! One connection's calls from request to reply. A decoder says what it read, and this gives each call its time.
//!
//! Every protocol here answers in order, so a reply belongs to the oldest request that has none.

use super::log::{CallLog, ConnectionUse};
use super::trace::{Example, TracedCall};
use crate::record::calls::Unreadable;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A client that sends more than this without reading a reply is no longer decoded.
pub(super) const LONGEST_PIPELINE: usize = 250_000;
/// A statement that was prepared longer ago was not prepared for the call that follows.
const PREPARATION_GAP: Duration = Duration::from_millis(50);

/// A call as the client sent it.
#[derive(Clone)]
pub(super) struct SentCall {
    pub statement: Arc<str>,
    pub values_hash: u64,
    pub example: Option<Box<Example>>,
    pub blocking: bool,
    pub bytes: u64,
}

impl SentCall {
    pub fn new(statement: Arc<str>, values_hash: u64) -> Self {
        Self { statement, values_hash, example: None, blocking: false, bytes: 0 }
    }
}

/// The reply so far to the oldest call.
#[derive(Default)]
struct ReplySoFar {
    rows: Option<u64>,
    bytes: u64,
    failed: bool,
}

pub(super) struct CallTracker {
    pub connection: u64,
    pub in_transaction: bool,
    /// This round trip prepares a statement.
    pub is_preparing: bool,
    /// The log's chosen call was sent here.
    pub has_chosen_call: bool,
    was_in_transaction: bool,
    pending: VecDeque<SentCall>,
    /// The calls that the log has not been told of.
    newly_sent: usize,
    /// Sent since the last call, and so part of the next.
    bytes_sent: u64,
    reply: ReplySoFar,
    /// The calls that ended in the bytes being read, which have no times yet.
    ended: Vec<TracedCall>,
    round_trip: u64,
    round_trip_is_counted: bool,
    /// The round trip's time up to here has been given to calls.
    charged_until: Instant,
    /// When the last round trip began and ended, if it only prepared a statement.
    preparation: Option<(Instant, Instant)>,
    reported_use: ConnectionUse,
}

impl CallTracker {
    pub fn new(connection: u64, now: Instant) -> Self {
        Self {
            connection,
            in_transaction: false,
            is_preparing: false,
            has_chosen_call: false,
            was_in_transaction: false,
            pending: VecDeque::new(),
            newly_sent: 0,
            bytes_sent: 0,
            reply: ReplySoFar::default(),
            ended: Vec::new(),
            round_trip: 0,
            round_trip_is_counted: false,
            charged_until: now,
            preparation: None,
            reported_use: ConnectionUse::default(),
        }
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Since when the client has waited for the service, unless it only waits for work to arrive.
    pub fn waiting_since(&self, is_mid_exchange: bool) -> Option<Instant> {
        self.pending.front().map_or(is_mid_exchange, |oldest| !oldest.blocking).then_some(self.charged_until)
    }

    /// The call that was sent last, if it has no reply yet.
    pub fn newest(&mut self) -> Option<&mut SentCall> {
        self.pending.back_mut()
    }

    pub fn begin_round_trip(&mut self, now: Instant, log: &mut CallLog) {
        self.round_trip = log.next_round_trip();
        self.round_trip_is_counted = false;
        self.was_in_transaction = self.in_transaction;
        self.charged_until = match self.preparation.take() {
            Some((began, ended)) if now - ended < PREPARATION_GAP => now - (ended - began),
            _ => now,
        };
    }

    /// Bytes of the call that [`Self::send`] is given next.
    pub fn add_sent(&mut self, bytes: usize) {
        self.bytes_sent += bytes as u64;
    }

    /// Bytes that follow a call, such as its body.
    pub fn add_sent_to_newest(&mut self, bytes: usize) {
        if let Some(call) = self.newest() {
            call.bytes += bytes as u64;
        }
    }

    pub fn send(&mut self, mut call: SentCall) -> Result<(), Unreadable> {
        if self.pending.len() >= LONGEST_PIPELINE {
            return Err(Unreadable::Undecoded);
        }
        call.bytes = std::mem::take(&mut self.bytes_sent);
        self.pending.push_back(call);
        self.newly_sent += 1;
        Ok(())
    }

    pub fn log_sent(&mut self, log: &mut CallLog) {
        let count = std::mem::take(&mut self.newly_sent);
        log.step.sent += count as u64;
        if log.chosen_call.is_some() {
            for call in self.pending.iter().rev().take(count) {
                self.has_chosen_call |= log.is_chosen(&call.statement);
            }
        }
    }

    pub fn add_received(&mut self, bytes: usize) {
        self.reply.bytes += bytes as u64;
    }

    pub fn add_rows(&mut self, rows: u64) {
        self.reply.rows = Some(self.reply.rows.unwrap_or(0).saturating_add(rows));
    }

    pub fn mark_failed(&mut self) {
        self.reply.failed = true;
    }

    /// For an error that comes after a call's reply, as one from an implicit commit does.
    pub fn mark_last_ended_failed(&mut self) {
        if let Some(call) = self.ended.last_mut() {
            call.failed = true;
        }
    }

    /// The oldest call's reply is whole.
    pub fn end_call(&mut self) {
        if let Some(sent) = self.pending.pop_front() {
            self.end(sent);
        }
    }

    /// The service never ran the oldest call.
    pub fn skip_call(&mut self) {
        self.pending.pop_front();
    }

    /// A statement could not be prepared, so its call was never sent.
    pub fn fail_unsent(&mut self, statement: Arc<str>) {
        self.mark_failed();
        self.end(SentCall::new(statement, 0));
    }

    pub fn fail_pending(&mut self) {
        while self.has_pending() {
            self.mark_failed();
            self.end_call();
        }
    }

    /// Gives the bytes of the calls that had no reply.
    pub fn forget_pending(&mut self) -> u64 {
        self.reply = ReplySoFar::default();
        self.bytes_sent = 0;
        std::mem::take(&mut self.pending).iter().map(|call| call.bytes).sum()
    }

    fn end(&mut self, sent: SentCall) {
        let reply = std::mem::take(&mut self.reply);
        self.ended.push(TracedCall {
            connection: self.connection,
            statement: sent.statement,
            began: self.charged_until,
            ended: self.charged_until,
            rows: reply.rows,
            bytes_sent: sent.bytes,
            bytes_received: reply.bytes,
            round_trip: self.round_trip,
            in_transaction: self.was_in_transaction || self.in_transaction,
            failed: reply.failed,
            blocking: sent.blocking,
            values_hash: sent.values_hash,
            example: sent.example.map(|example| *example),
        });
        self.was_in_transaction = self.in_transaction;
        self.is_preparing = false;
    }

    /// Moves the calls that ended to the log. A service sends a pipeline's replies together, so the wire does not show
    /// which call took the time. Those that can have taken it get equal shares.
    pub fn log_ended(&mut self, now: Instant, log: &mut CallLog) {
        if self.ended.is_empty() {
            return;
        }
        let any_blocks = self.ended.iter().any(|call| call.blocking);
        let may_be_slow = |call: &TracedCall| if any_blocks { call.blocking } else { !is_immediate(&call.statement) };
        let is_alone = self.ended.len() == 1 && self.pending.is_empty();
        let slow = if is_alone { 0 } else { self.ended.iter().filter(|call| may_be_slow(call)).count() };
        let all_share = slow == 0 && self.pending.is_empty();
        let mut shares = if all_share { self.ended.len() } else { slow } as u32;
        for mut call in self.ended.drain(..) {
            call.began = self.charged_until;
            if all_share || may_be_slow(&call) {
                self.charged_until += (now - self.charged_until) / shares;
                shares -= 1;
            }
            call.ended = self.charged_until;
            log.add_call(call, !self.round_trip_is_counted);
            self.round_trip_is_counted = true;
        }
    }

    /// `is_mid_exchange` is true while the connection is at work on anything, be it a call or not.
    pub fn log_use(&mut self, is_mid_exchange: bool, now: Instant, log: &mut CallLog) {
        let in_flight = match self.pending.front() {
            Some(oldest) if oldest.blocking => 0,
            Some(_) => self.pending.len(),
            None => usize::from(is_mid_exchange),
        };
        if in_flight == 0 && std::mem::take(&mut self.is_preparing) {
            self.preparation = Some((self.charged_until, now));
        }
        let current = ConnectionUse { in_flight, in_transaction: self.in_transaction };
        if current != self.reported_use {
            log.change_use(self.reported_use, current, now);
            self.reported_use = current;
        }
    }
}

/// Drivers send these ahead of a query without waiting, and they must not be given that query's time.
fn is_immediate(statement: &str) -> bool {
    let first_word = statement.split(' ').next().unwrap_or_default();
    let words = ["BEGIN", "START", "SAVEPOINT", "RELEASE", "DEALLOCATE", "MULTI"];
    words.iter().any(|word| first_word.eq_ignore_ascii_case(word)) && !statement.contains(';')
}
