//! A load second by second, for whoever watches it. The load threads count, and the runner adds them up.

use crate::record::{Histogram, Recorder, Second};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

const SECOND: u64 = 1_000_000_000;
/// A rate over less than this says more about where the edges fell than about the server.
const SHORTEST_FOR_A_RATE: u64 = SECOND / 10;

/// One thread's share of one second.
#[derive(Default)]
struct Share {
    length: u64,
    is_warmup: bool,
    completed: u64,
    errors: u64,
    latency: Recorder,
}

/// The shares that the runner has yet to collect, by the second's number.
#[derive(Default)]
pub(super) struct SecondCounts(Mutex<BTreeMap<u64, Vec<Share>>>);

/// A load thread's count of the current second.
#[derive(Default)]
pub(super) struct Meter {
    /// When it began.
    pub start: u64,
    number: u64,
    share: Share,
}

impl Meter {
    #[inline]
    pub fn record(&mut self, latency: u64, has_failed: bool) {
        self.share.latency.record(latency);
        self.share.errors += u64::from(has_failed);
        self.share.completed += u64::from(!has_failed);
    }

    /// Hands over every second that is over by `now`.
    #[inline]
    pub fn advance(&mut self, now: u64, window_start: u64, shares: &SecondCounts) {
        while now >= self.start + SECOND {
            self.hand_over(SECOND, window_start, shares);
        }
    }

    /// Hands over the rest of a load that ended at `end`.
    pub fn close(&mut self, end: u64, window_start: u64, shares: &SecondCounts) {
        self.advance(end, window_start, shares);
        let length = end.saturating_sub(self.start);
        if length >= SHORTEST_FOR_A_RATE || self.share.completed + self.share.errors > 0 {
            self.hand_over(length, window_start, shares);
        }
    }

    #[cold]
    fn hand_over(&mut self, length: u64, window_start: u64, shares: &SecondCounts) {
        self.start += length;
        let share = Share { length, is_warmup: self.start <= window_start, ..std::mem::take(&mut self.share) };
        shares.lock().entry(self.number).or_default().push(share);
        self.number += 1;
    }
}

impl SecondCounts {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Vec<Share>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The earliest second, if at least so many threads have handed it over.
    pub fn take(&self, threads: usize) -> Option<Second> {
        let shares = self.lock().first_entry().filter(|first| first.get().len() >= threads)?.remove();
        let length = shares.iter().map(|share| share.length).max()?;
        let completed = shares.iter().map(|share| share.completed).sum();
        let latencies: Vec<Histogram> = shares.iter().map(|share| share.latency.snapshot()).collect();
        Some(Second {
            length_ms: length as f64 / 1e6,
            warmup: shares[0].is_warmup,
            completed,
            errors: shares.iter().map(|share| share.errors).sum(),
            throughput: (length >= SHORTEST_FOR_A_RATE).then(|| completed as f64 * 1e9 / length as f64),
            p99_ms: Histogram::merged(&latencies).quantile_ms(0.99),
        })
    }
}
