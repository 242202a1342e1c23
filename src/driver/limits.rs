//! Limits on what replies may take: the size of one, the memory of all together, and the CPU time of decoding.

use super::interface::Failure;
use crate::humanize;
use crate::record::Cause;
use nix::time::ClockId;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The largest reply that a built-in driver keeps.
pub(crate) const MAX_REPLY_BYTES: usize = 64 << 20;
/// How much of a body a message can quote from, and so how much is kept of one that nothing reads.
pub(crate) const EXCERPT_BYTES: usize = 16 << 10;
/// What each connection may hold without drawing on the total, so that ordinary replies share nothing.
pub(super) const OWN_BYTES: usize = 64 << 10;
const TOTAL_BYTES: usize = 512 << 20;

static DRAWN: AtomicUsize = AtomicUsize::new(0);

/// What one buffer has drawn from the total. It goes back when this is dropped.
#[derive(Default)]
pub(crate) struct MemoryReservation(usize);

impl MemoryReservation {
    /// Draws what is lacking for a buffer of this size.
    pub fn cover(&mut self, bytes: usize) -> Result<(), Failure> {
        let lacking = bytes.saturating_sub(OWN_BYTES + self.0);
        if lacking > 0 {
            let draw = |drawn: usize| (drawn + lacking <= TOTAL_BYTES).then_some(drawn + lacking);
            DRAWN.try_update(Relaxed, Relaxed, draw).map_err(|_| exhausted())?;
            self.0 += lacking;
        }
        Ok(())
    }

    /// Makes room for `more` bytes. A large buffer grows by a quarter, so that little of the total lies unused.
    #[inline]
    pub(super) fn reserve(&mut self, buffer: &mut Vec<u8>, more: usize) -> Result<(), Failure> {
        let (needed, capacity) = (buffer.len() + more, buffer.capacity());
        if needed > capacity {
            let wanted = needed.max((2 * capacity).min(OWN_BYTES)).max(capacity + capacity / 4);
            self.cover(wanted)?;
            buffer.reserve_exact(wanted - buffer.len());
        }
        Ok(())
    }

    /// Between two replies. Growing again takes time, so a buffer is given back only once memory is short.
    #[inline]
    pub(super) fn give_back_if_short(&mut self, buffer: &mut Vec<u8>) {
        if self.0 > 0 && buffer.len() < OWN_BYTES && DRAWN.load(Relaxed) > TOTAL_BYTES / 2 {
            buffer.shrink_to(OWN_BYTES);
            *self = Self(0);
        }
    }
}

impl Drop for MemoryReservation {
    fn drop(&mut self) {
        if self.0 > 0 {
            DRAWN.fetch_sub(self.0, Relaxed);
        }
    }
}

#[cold]
fn exhausted() -> Failure {
    let limit = humanize::bytes(TOTAL_BYTES as f64);
    let detail = format_args!(
        "the replies that Kneepoint holds at one time are over its limit of {limit}; ask for less, or use fewer clients"
    );
    Cause::ReplyTooLarge.failure(detail)
}

/// A length that a reply announces, refused before any of it is waited for.
pub(super) fn within_limit(length: u64) -> Result<usize, Failure> {
    usize::try_from(length).ok().filter(|&length| length <= MAX_REPLY_BYTES).ok_or_else(reply_too_large)
}

#[cold]
pub(super) fn reply_too_large() -> Failure {
    let limit = humanize::bytes(MAX_REPLY_BYTES as f64);
    Cause::ReplyTooLarge.failure(format_args!("the reply is over the limit of {limit}; ask for less"))
}

/// Unoptimised code takes ten times as long.
const LONGEST_DECODING: Duration = Duration::from_secs(if cfg!(debug_assertions) { 20 } else { 2 });

/// Bounds the CPU time of decoding one reply, which nothing can interrupt. Limits on size do not: each parser has
/// inputs that cost it far more than their length suggests.
/// It counts from its first check, so a small reply never reads the clock.
pub(super) struct CpuLimit {
    longest: Duration,
    began: Option<Duration>,
}

impl Default for CpuLimit {
    fn default() -> Self {
        Self::of(LONGEST_DECODING)
    }
}

impl CpuLimit {
    pub fn of(longest: Duration) -> Self {
        Self { longest, began: None }
    }

    /// `work` names what is being done, as in "parsing the page".
    pub fn check(&mut self, work: &str) -> Result<(), Failure> {
        let now = Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().expect("every thread has a clock"));
        if now - *self.began.get_or_insert(now) < self.longest {
            return Ok(());
        }
        let limit = humanize::length(self.longest.as_secs_f64());
        let detail = format_args!("{work} takes over the limit of {limit} of CPU time; ask for less");
        Err(Cause::ReplyTooLarge.failure(detail))
    }
}
