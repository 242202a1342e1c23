//! Conversations with known answers, played to a tap on an injected clock, and real sockets for the forwarding.

mod conversations;
mod decoding;
mod forwarding;
mod interfering;
mod properties;
mod shapes;
mod timing;

use super::log::CallLog;
use super::socket::LinkSide;
use super::tap::Tap;
use super::{ServiceProtocol, Totals, TracedCall};
use std::time::{Duration, Instant};

/// Who sent what, in order.
type Conversation = Vec<(LinkSide, Vec<u8>)>;

/// One connection and its log, with no guard against panics.
struct Playback {
    tap: Tap,
    log: CallLog,
    now: Instant,
}

impl Playback {
    fn new(protocol: Option<ServiceProtocol>) -> Self {
        let now = Instant::now();
        let mut log = CallLog::new(protocol.unwrap_or_default(), now);
        log.start_trace();
        Self { tap: Tap::new(1, protocol, now), log, now }
    }

    fn of(conversation: &Conversation) -> Self {
        let mut playback = Self::new(None);
        for (from, bytes) in conversation {
            playback.after(1, *from, bytes);
        }
        playback
    }

    fn after(&mut self, ms: u64, from: LinkSide, bytes: &[u8]) {
        self.now += Duration::from_millis(ms);
        self.tap.read(from, bytes, self.now, &mut self.log);
    }

    fn close(&mut self) {
        self.tap.read_end(LinkSide::Service, self.now, &mut self.log);
    }

    fn calls(&mut self) -> Vec<TracedCall> {
        self.log.take_trace().calls
    }

    fn totals(&mut self) -> Totals {
        self.log.take_totals(self.now)
    }
}

/// Each call in a line: its statement, and whatever is special about it.
fn described(calls: &[TracedCall]) -> Vec<String> {
    let describe = |call: &TracedCall| {
        let mut line = call.statement.to_string();
        if let Some(rows) = call.rows {
            line += &format!(" | {rows} rows");
        }
        for (is_so, word) in [(call.in_transaction, "held"), (call.failed, "failed"), (call.blocking, "blocking")] {
            if is_so {
                line += &format!(" | {word}");
            }
        }
        line
    };
    calls.iter().map(describe).collect()
}
