//! The statistics of paired trials: a trimmed mean of log ratios, and a sign test.
//!
//! A pair shares the machine's mood, so its ratio is free of slow drift. Trimming keeps a few
//! disturbed trials from widening the interval or moving the estimate.

use statrs::distribution::{Binomial, ContinuousCDF as _, DiscreteCDF as _, Normal, StudentsT};

/// Fewer pairs give no interval.
pub const FEWEST_PAIRS: usize = 3;
/// One pair in this many is set aside at each end.
pub const TRIM: usize = 5;

/// A trimmed mean with its uncertainty, after Tukey and McLaughlin.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub centre: f64,
    /// The standard error, from the winsorised variance.
    error: f64,
    count: usize,
    kept: usize,
}

impl Estimate {
    /// `resolution` is the rounding of one sample: figures that tie through rounding are not exact.
    pub fn of(mut samples: Vec<f64>, resolution: f64) -> Option<Self> {
        samples.sort_by(f64::total_cmp);
        let count = samples.len();
        let middle = &samples[count / TRIM..count - count / TRIM];
        let (low, high, kept) = (*middle.first()?, *middle.last()?, middle.len());
        let winsorised = || samples.iter().map(|sample| sample.max(low).min(high));
        let mean = winsorised().sum::<f64>() / count as f64;
        let squares: f64 = winsorised().map(|sample| (sample - mean).powi(2)).sum();
        let error = (squares / (kept * (kept - 1).max(1)) as f64).sqrt().max(resolution / (count as f64).sqrt());
        Some(Self { centre: middle.iter().sum::<f64>() / kept as f64, error, count, kept })
    }

    pub fn interval(self, confidence: f64) -> Option<[f64; 2]> {
        let t = StudentsT::new(0.0, 1.0, (self.kept - 1) as f64).ok().filter(|_| self.count >= FEWEST_PAIRS)?;
        let reach = t.inverse_cdf(0.5 + confidence / 2.0) * self.error;
        Some([self.centre - reach, self.centre + reach])
    }

    /// About how many samples would make the interval reach no further than `reach` from the centre.
    pub fn count_for(self, reach: f64, confidence: f64) -> f64 {
        let z = Normal::standard().inverse_cdf(0.5 + confidence / 2.0);
        // The last term makes up for Student's wider tails.
        self.count as f64 * (z * self.error / reach).powi(2) + z * z
    }
}

/// The chance that a fair coin gives at least `worse` heads in `worse + better` throws.
pub fn sign_test(worse: usize, better: usize) -> f64 {
    let throws = Binomial::new(0.5, (worse + better) as u64).ok();
    throws.zip(worse.checked_sub(1)).map_or(1.0, |(throws, fewer)| throws.sf(fewer as u64))
}

/// The chance that at least so many of all the errors fall to the second side, if both fail at one rate.
pub fn more_than_chance(errors: [u64; 2], attempts: [u64; 2]) -> f64 {
    let [first, second] = [0, 1].map(|side| attempts[side].max(errors[side]).max(1) as f64);
    // Past a million the answer is plain, and the sum gets slow.
    let scale = (errors[0].max(errors[1]) / 1_000_000).max(1);
    let draws = Binomial::new(second / (first + second), errors[0] / scale + errors[1] / scale).ok();
    draws.zip((errors[1] / scale).checked_sub(1)).map_or(1.0, |(draws, fewer)| draws.sf(fewer))
}
