//! Which operation comes next, and when it is due: pure functions of a count and a seed.

use super::spec::Spec;
use crate::record::Arrivals;
use crate::schedule::Burst;
use rand::SeedableRng as _;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution as _, Exp1};

/// An operation on its way to a worker.
#[derive(Clone, Copy, Debug)]
pub(super) struct Due {
    pub operation: usize,
    pub time: u64,
    /// How long it waited for a free connection. The rest of its delay is the generator's own.
    pub waited: u64,
}

/// The positions of the operations in one turn of a weighted cycle, spread as evenly as they go.
pub(super) fn cycle(weights: &[u32]) -> Vec<usize> {
    let slots = weights.iter().enumerate().flat_map(|(operation, &weight)| {
        (0..weight).map(move |nth| ((f64::from(nth) + 0.5) / f64::from(weight), operation))
    });
    let mut slots: Vec<(f64, usize)> = slots.collect();
    slots.sort_by(|a, b| a.0.total_cmp(&b.0));
    slots.into_iter().map(|(_, operation)| operation).collect()
}

/// Where in a cycle the `nth` of `count` takers starts, so that together they cover it evenly.
pub(super) fn starting_position(nth: u32, count: u32, cycle_length: usize) -> usize {
    if count as usize >= cycle_length {
        nth as usize % cycle_length
    } else {
        nth as usize * cycle_length / count as usize
    }
}

/// One load thread's share of an open loop's due times, in nanoseconds after the gate.
pub(super) struct DueTimes {
    /// The mean gap between this thread's operations.
    gap: f64,
    first: f64,
    count: u64,
    poisson: Option<(ChaCha8Rng, f64)>,
    /// When a burst starts, how long it lasts, and by what factor it raises the rate.
    burst: Option<[f64; 3]>,
}

impl DueTimes {
    pub fn new(rate: f64, arrivals: Arrivals, seed: u64, thread: u32, threads: u32) -> Self {
        let poisson = (arrivals == Arrivals::Poisson).then(|| {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            random.set_stream(thread.into());
            (random, 0.0)
        });
        Self {
            gap: 1e9 * f64::from(threads) / rate,
            first: 1e9 * f64::from(thread) / rate,
            count: 0,
            poisson,
            burst: None,
        }
    }

    pub fn with_burst(self, spec: &Spec) -> Self {
        let timing = |(burst, rate): (Burst, f64)| {
            [(spec.warmup + burst.after).as_nanos() as f64, burst.length.as_nanos() as f64, burst.rate / rate]
        };
        Self { burst: spec.burst.zip(spec.rate).map(timing), ..self }
    }

    pub fn advance(&mut self) -> u64 {
        let time = match &mut self.poisson {
            Some((random, last)) => {
                let gaps: f64 = Exp1.sample(random);
                *last += gaps * self.gap;
                *last
            }
            // Multiplied, not summed, so that rounding never adds up to a drift.
            None => self.first + self.count as f64 * self.gap,
        };
        self.count += 1;
        // A burst runs through the steady schedule faster.
        let gained = self
            .burst
            .map_or(0.0, |[start, length, factor]| ((time - start) / factor).clamp(0.0, length) * (factor - 1.0));
        (time - gained).round() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(rate: f64, arrivals: Arrivals, thread: u32, threads: u32, count: usize) -> Vec<u64> {
        let mut times = DueTimes::new(rate, arrivals, 7, thread, threads);
        (0..count).map(|_| times.advance()).collect()
    }

    #[test]
    fn a_cycle_keeps_its_weights_and_interleaves() {
        assert_eq!(cycle(&[4, 4, 2]), [0, 1, 2, 0, 1, 0, 1, 2, 0, 1]);
        assert_eq!([0, 1].map(|nth| starting_position(nth, 2, 10)), [0, 5]);
        assert_eq!([0, 1, 11].map(|nth| starting_position(nth, 64, 10)), [0, 1, 1]);
    }

    #[test]
    fn uniform_times_interleave_across_threads_without_drift() {
        assert_eq!(times(0.5, Arrivals::Uniform, 0, 1, 2), [0, 2_000_000_000]);
        assert_eq!(times(1000.0, Arrivals::Uniform, 1, 2, 2), [1_000_000, 3_000_000]);
        assert_eq!(times(30_000.0, Arrivals::Uniform, 0, 1, 300_001)[300_000], 10_000_000_000);
    }

    #[test]
    fn poisson_gaps_are_exponential_and_fixed_by_the_seed() {
        let due = times(1000.0, Arrivals::Poisson, 0, 1, 20_000);
        assert!((19.6e9..20.4e9).contains(&(due[19_999] as f64)));
        let over_the_mean = due.array_windows().filter(|[a, b]| b - a > 1_000_000).count() as f64 / 20_000.0;
        assert!((over_the_mean - (-1.0_f64).exp()).abs() < 0.01, "{over_the_mean}");
        assert_ne!(due[..3], times(2000.0, Arrivals::Poisson, 1, 2, 3));
        // rand_distr changes its values between versions, and a seed must keep its meaning.
        assert_eq!(due[..3], [158_321, 632_677, 2_781_346]);
    }
}
