//! What the runner tells the load threads, and when a thread gives up what is still under way.

use super::spec::Spec;
use super::{meter, warmup};
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(super) struct Control {
    /// Start nothing new.
    pub halt: AtomicBool,
    /// Drop what is under way.
    pub abort: AtomicBool,
    /// Start nothing new and drop what is under way, but keep what was counted.
    pub cut_short: AtomicBool,
    pub warmup: warmup::WarmupChannel,
    pub seconds: meter::SecondCounts,
}

pub(super) struct Deadline {
    /// When sending ends: at the end of the window or of a slice, unless the load is halted earlier.
    pub sending_ends: Cell<u64>,
    longest_drain: u64,
    control: Arc<Control>,
}

impl Deadline {
    pub fn new(spec: &Spec, control: Arc<Control>) -> Self {
        let longest_drain = spec.longest_drain.map_or(u64::MAX, |length| length.as_nanos() as u64);
        Self { sending_ends: Cell::new(u64::MAX), longest_drain, control }
    }

    pub fn is_halted(&self) -> bool {
        self.control.halt.load(Relaxed)
    }

    /// A signal brings it forward to now.
    #[inline]
    pub fn has_passed(&self, time: u64) -> bool {
        time >= self.sending_ends.get().saturating_add(self.longest_drain)
            || self.control.cut_short.load(Relaxed)
            || self.control.abort.load(Relaxed)
    }
}
