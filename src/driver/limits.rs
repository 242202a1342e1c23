//! One limit on the memory that the replies of all connections take together.

use super::Failure;
use crate::humanize;
use crate::record::cause;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
            let draw = |drawn: usize| Some(drawn + lacking).filter(|&total| total <= TOTAL_BYTES);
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
    Failure::unknown(cause::REPLY_TOO_LARGE, detail)
}
