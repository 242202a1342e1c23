//! A warm-up that ends once latency is steady. The load threads gather latencies, and the runner decides for all.

use statrs::statistics::{Data, Median as _};
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

/// The shortest stretch that gives one sample of latency.
const SLICE: u64 = 250_000_000;
const FEWEST_SLICES: usize = 20;
const PARTS: usize = 4;
const FEWEST_IN_A_PART: usize = 4;
/// As a difference of logarithms: 10%.
const TOLERANCE: f64 = 0.095;
/// The window opens this long after the decision, so that every load thread has heard of it by then.
const NOTICE: u64 = 50_000_000;

/// Latencies as logarithms: their mean is hardly moved by an outlier, and does not jump in a mix as a median does.
#[derive(Clone, Copy, Default)]
pub(super) struct Slice {
    log_sum: f64,
    count: u64,
}

impl Slice {
    pub fn add(&mut self, latency: u64) {
        self.log_sum += (latency.max(1) as f64).ln();
        self.count += 1;
    }
}

/// What the load threads and the runner tell each other.
#[derive(Default)]
pub(super) struct WarmupChannel {
    slice: Mutex<Slice>,
    end: OnceLock<u64>,
}

impl WarmupChannel {
    pub fn add(&self, more: Slice) {
        let mut slice = self.slice.lock().unwrap_or_else(PoisonError::into_inner);
        slice.log_sum += more.log_sum;
        slice.count += more.count;
    }

    /// When the window opens, if latency was found steady.
    pub fn end(&self) -> Option<u64> {
        self.end.get().copied()
    }
}

/// The runner's samples so far.
#[derive(Default)]
pub(super) struct WarmupDetector {
    levels: Vec<f64>,
    last_sample: u64,
}

impl WarmupDetector {
    /// Called every few milliseconds. `bounds` reaches from the gate to the warm-up's latest end.
    pub fn sample(&mut self, shared: &WarmupChannel, now: u64, bounds: Range<u64>) {
        if now < self.last_sample.max(bounds.start) + SLICE || now + NOTICE > bounds.end || shared.end().is_some() {
            return;
        }
        let slice = std::mem::take(&mut *shared.slice.lock().unwrap_or_else(PoisonError::into_inner));
        if slice.count > 0 {
            self.levels.push(slice.log_sum / slice.count as f64);
            self.last_sample = now;
            if is_steady(&self.levels) {
                shared.end.get_or_init(|| now + NOTICE);
            }
        }
    }
}

/// Whether the quarters of the later half of these logarithms agree, within the tolerance or their own noise.
/// The longer latency has been changing, the longer it must therefore stand still.
fn is_steady(levels: &[f64]) -> bool {
    if levels.len() < FEWEST_SLICES {
        return false;
    }
    let in_a_part = levels.len().div_ceil(2 * PARTS).max(FEWEST_IN_A_PART);
    let recent = &levels[levels.len() - PARTS * in_a_part..];
    let parts = || recent.chunks(in_a_part).map(|part| Data::new(part.to_vec()).median());
    let range = parts().fold(f64::MIN, f64::max) - parts().fold(f64::MAX, f64::min);
    // Neighbours differ by the noise, whatever the trend. This is about the range that noise alone gives the parts.
    let noise = Data::new(Vec::from_iter(recent.array_windows().map(|[a, b]| (a - b).abs()))).median();
    range <= TOLERANCE.max(2.5 * noise / (in_a_part as f64).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt as _, SeedableRng as _};

    /// When a warm-up of at most a minute ends, for a latency in milliseconds at each time in seconds.
    fn seconds_until_steady(mut latency: impl FnMut(f64) -> Option<f64>) -> Option<f64> {
        let (shared, mut warmup) = (WarmupChannel::default(), WarmupDetector::default());
        for now in (0..70_000_000_000).step_by(SLICE as usize) {
            let mut slice = Slice::default();
            latency(now as f64 / 1e9).into_iter().for_each(|ms| slice.add((ms * 1e6) as u64));
            shared.add(slice);
            warmup.sample(&shared, now, 0..60_000_000_000);
        }
        shared.end().map(|end| end as f64 / 1e9)
    }

    #[test]
    fn a_steady_server_gets_the_minimum_even_with_pauses() {
        assert_eq!(seconds_until_steady(|_| Some(1.0)), Some(5.05));
        assert_eq!(seconds_until_steady(|time| Some(if time % 1.5 == 0.0 { 40.0 } else { 1.0 })), Some(5.05));
    }

    #[test]
    fn a_plateau_is_not_taken_for_the_end() {
        let cold_start = seconds_until_steady(|time| Some(if time < 4.0 { 20.0 } else { 1.0 }));
        assert!((7.0..9.0).contains(&cold_start.unwrap()), "{cold_start:?}");
        // Falls for 12 s, rests for 6 s, and falls once more.
        let tiers = seconds_until_steady(|time| Some(if time < 18.0 { (20.0 - 1.5 * time).max(2.0) } else { 1.0 }));
        assert!((28.0..37.0).contains(&tiers.unwrap()), "{tiers:?}");
    }

    #[test]
    fn noise_neither_prolongs_it_nor_hides_a_fall() {
        for seed in 0..50 {
            let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
            let flat = seconds_until_steady(|_| Some(random.random_range(0.7..1.3)));
            assert!(flat.unwrap() < 15.0, "{flat:?}");
            let falling =
                seconds_until_steady(|time| Some(random.random_range(0.8..1.2) * (1.0 + 20.0 * (-time / 3.0).exp())));
            assert!(falling.unwrap() > 15.0, "{falling:?}");
        }
    }

    #[test]
    fn a_growing_queue_or_no_success_is_never_steady() {
        assert_eq!(seconds_until_steady(|time| Some(1.0 + 100.0 * time)), None);
        assert_eq!(seconds_until_steady(|_| None), None);
    }
}
