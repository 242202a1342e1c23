//! Single calls, as they are kept while one request at a time is sent. None of this is ever stored.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

const MOST_EVENTS: usize = 100_000;
const MOST_TEXT_BYTES: usize = 64 << 20;

/// What happened since the last take: at most 100,000 calls, as many connections, and 64 MiB of text.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// In the order in which they ended.
    pub calls: Vec<TracedCall>,
    /// When each new connection was accepted.
    pub opened: Vec<Instant>,
    /// The calls that now wait for a reply. Blocking commands are left out, since they may wait for ever.
    pub in_flight: usize,
    /// When the last byte passed, in either direction.
    pub last_activity: Option<Instant>,
    /// The calls and connections that were past the bounds.
    pub dropped: u64,
}

/// One query, command or request, with its reply.
#[derive(Clone, Debug)]
pub struct TracedCall {
    /// Numbers the relay's connections.
    pub connection: u64,
    /// Its shape, which holds no value.
    pub statement: Arc<str>,
    /// The calls of one connection never overlap: in a pipeline, each begins where the one before it ended, and those
    /// whose replies came together share the time. A round trip that only prepared the statement is added to it.
    pub began: Instant,
    /// When the last of its reply arrived; for traffic that cannot be read, the first.
    pub ended: Instant,
    /// The rows that it returned or changed, or the length of a list from Redis.
    pub rows: Option<u64>,
    /// To the service.
    pub bytes_sent: u64,
    /// From the service.
    pub bytes_received: u64,
    /// The same for calls that were pipelined together, and for no others.
    pub round_trip: u64,
    /// Whether a transaction was open before it or after it.
    pub in_transaction: bool,
    /// It got an error, an HTTP status of 500 or more, or no reply before the connection ended.
    pub failed: bool,
    /// It waits for work to arrive, as `BLPOP` does, so its time says nothing about the service.
    pub blocking: bool,
    /// Of its literals and parameters, to tell the same values from different ones.
    pub values_hash: u64,
    /// For a single `SELECT`, `UPDATE`, `DELETE` or `WITH` whose parameters can all be written as literals.
    pub example: Option<Example>,
}

/// A statement with the real values of one call, ready to follow `EXPLAIN`. It must reach no output.
#[derive(Clone, PartialEq, Eq)]
pub struct Example {
    /// The user that the connection logged in as.
    pub user: Option<String>,
    /// The database that the connection was using.
    pub database: Option<String>,
    /// One statement, without comments.
    pub sql: String,
}

impl Example {
    pub(super) fn boxed(user: &Option<String>, database: &Option<String>, sql: String) -> Box<Self> {
        Box::new(Self { user: user.clone(), database: database.clone(), sql })
    }
}

impl fmt::Debug for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Example").finish_non_exhaustive()
    }
}

/// A trace that is being filled.
#[derive(Default)]
pub(super) struct BoundedTrace {
    pub trace: Trace,
    text_bytes: usize,
}

impl BoundedTrace {
    pub fn add_call(&mut self, call: TracedCall) {
        let text_bytes = call.statement.len() + call.example.as_ref().map_or(0, |example| example.sql.len());
        if self.trace.calls.len() < MOST_EVENTS && self.text_bytes + text_bytes <= MOST_TEXT_BYTES {
            self.text_bytes += text_bytes;
            self.trace.calls.push(call);
        } else {
            self.trace.dropped += 1;
        }
    }

    pub fn add_connection(&mut self, accepted: Instant) {
        if self.trace.opened.len() < MOST_EVENTS {
            self.trace.opened.push(accepted);
        } else {
            self.trace.dropped += 1;
        }
    }
}
