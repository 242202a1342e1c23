//! What the load engine and the code that makes calls know of each other.

use super::streams::StreamEvent;
use crate::record::{Cause, Invariant};
use std::pin::Pin;
use std::time::Duration;

/// What a worker does, one operation at a time.
pub(crate) trait Client: 'static {
    /// Logs in, and opens whatever is opened ahead of an operation.
    async fn set_up(&mut self, timer: &impl Timer) -> Result<(), CallError>;

    /// In an open loop: it has to [`set_up`](Self::set_up) before it can take an operation.
    fn lacks_session(&mut self) -> bool;

    /// Also closes a connection that the server is done with.
    fn is_connected(&mut self) -> bool;

    /// Looks at its connection while it thinks. True if that has to be done again.
    fn answer_pings(&mut self) -> bool {
        false
    }

    /// Connections replaced without an error, since the gate.
    fn reconnects(&self) -> u32;

    /// Performs the operation at a position in the load's operations, starting at the time `start`.
    async fn perform(&mut self, operation: usize, start: u64, timer: &impl Timer) -> Attempt<'_>;

    /// The same for an operation whose [`set_up`](Self::set_up) has just failed. Only a client that retries goes on.
    async fn perform_after(
        &mut self,
        error: Box<CallError>,
        _operation: usize,
        start: u64,
        _: &impl Timer,
    ) -> Attempt<'_> {
        Attempt { end: start, error: Some(error), ..Attempt::default() }
    }
}

/// How one operation went.
#[derive(Debug, Default)]
pub(crate) struct Attempt<'a> {
    /// Taken before the reply was judged.
    pub end: u64,
    /// Boxed, so that the usual attempt is small.
    pub error: Option<Box<CallError>>,
    pub step_lengths: &'a [u64],
    /// It was a read, and found nothing.
    pub is_nil: bool,
    /// Time before `end` that is no latency, such as thinking between steps.
    pub unmeasured: u64,
    /// How long a closed loop's worker thinks before its next operation.
    pub think: u64,
    /// It logged in again for this operation.
    pub renewed: bool,
    /// A first try was given up after steps that may have had an effect.
    pub is_repeated: bool,
    /// The tries that failed and were made again.
    pub failed_tries: &'a [CallError],
    /// The part of its latency in which it waited to try again, and so was not at the server.
    pub retry_wait: u64,
}

/// Why an attempt is no success.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause} ({details})")]
pub(crate) struct CallError {
    pub cause: Cause,
    pub details: String,
    pub may_have_acted: bool,
    /// The invariant that the reply broke.
    pub breaks: Option<Invariant>,
}

/// How often a worker that thinks looks up, where it has reason to, in nanoseconds.
const LOOK_AGAIN: u64 = 250_000_000;

/// Reads the time and limits waits, for whatever makes calls.
pub(crate) trait Timer {
    fn now(&self) -> u64;

    /// `None` if `limit` passed first, counting from `start`.
    async fn within<T>(&self, start: u64, limit: Duration, work: Pin<&mut impl Future<Output = T>>) -> Option<T>;

    /// A user's pause. Only a load has any, and a halt cuts it short.
    async fn think_until(&self, _time: u64) {}

    /// Thinks until a time that may move meanwhile. `look` is called now and then, for as long as it gives true.
    async fn pause(&self, until: impl Fn() -> u64, mut look: impl FnMut() -> bool) {
        while self.now() < until() {
            let next = if look() { until().min(self.now() + LOOK_AGAIN) } else { until() };
            self.think_until(next).await;
            // Only a halt ends it early.
            if self.now() < next {
                return;
            }
        }
    }

    /// For work that never has to wait, and so meets no timeout. If true, it must end with one.
    fn is_past_deadline(&self, _now: u64) -> bool {
        false
    }

    /// Only a load has retries. They go on through its drain, but not after a halt or past its deadline.
    fn allows_retry_at(&self, _time: u64) -> bool {
        false
    }

    /// A retry is about to be sent.
    fn note_retry(&self) {}

    /// A stream's messages are counted as they come, since it may have no end. Only a load counts them.
    fn note(&self, _event: StreamEvent, _at: u64) {}
}
