//! What a relay can be told to do to a service's replies, and what it notes of the server's patience meanwhile.

use crate::record::ServerWaits;
use std::sync::Arc;
use std::time::Duration;

/// The median is taken over the first so many.
const MOST_TIMEOUTS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RelayInterference {
    /// Replies come this much later.
    Slow(Duration),
    /// Calls reach the service, and all that comes back is held.
    Stall,
    /// The relay itself answers each HTTP request with 503.
    Errors,
    /// The chosen call reaches the service. When its reply comes, the connection is reset instead.
    CutReply,
    /// The same, but the connection stalls.
    HoldReply,
}

/// How a relay treats every connection.
#[derive(Clone, Copy, Default)]
pub(super) struct Treatment {
    /// What each round trip gains, beside any interference.
    pub delay: Duration,
    pub interference: Option<RelayInterference>,
}

impl Treatment {
    pub fn whole_delay(self) -> Duration {
        match self.interference {
            Some(RelayInterference::Slow(more)) => self.delay + more,
            _ => self.delay,
        }
    }
}

/// One call among those to come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ChosenCall {
    pub statement: Arc<str>,
    /// How many with that statement come before it.
    pub earlier: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Awaited {
    Reply,
    Login,
}

/// What the server's connections waited for during an interference.
#[derive(Default)]
pub(crate) struct WaitLog([WaitTally; 2]);

#[derive(Default)]
struct WaitTally {
    given_up: u64,
    timeouts: Vec<Duration>,
    longest: Duration,
}

impl WaitLog {
    pub(super) fn add_wait(&mut self, awaited: Awaited, length: Duration) {
        let tally = &mut self.0[awaited as usize];
        tally.longest = tally.longest.max(length);
    }

    pub(super) fn add_timeout(&mut self, awaited: Awaited, length: Duration) {
        self.add_wait(awaited, length);
        let tally = &mut self.0[awaited as usize];
        tally.given_up += 1;
        if tally.timeouts.len() < MOST_TIMEOUTS {
            tally.timeouts.push(length);
        }
    }

    pub fn given_up(&self) -> u64 {
        self.0.iter().map(|tally| tally.given_up).sum()
    }

    /// For replies to calls, and for logins.
    pub fn summaries(self) -> [ServerWaits; 2] {
        let milliseconds = |time: &Duration| time.as_secs_f64() * 1e3;
        self.0.map(|WaitTally { given_up, mut timeouts, longest }| {
            timeouts.sort();
            let timeout_ms = timeouts.get(timeouts.len() / 2).map(milliseconds);
            ServerWaits { given_up, timeout_ms, longest_ms: milliseconds(&longest) }
        })
    }
}
