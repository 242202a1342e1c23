//! Latency that changes through the window, so that no single figure describes it.

use super::interval::tenth;
use super::pool::{HELD, Pool};
use crate::analysis::ratio;
use crate::humanize::{latency, length, significant};
use crate::record::{BLOCKS, Histogram, Trial};
use std::ops::Range;

/// The factor by which a median has to move from the window's start to its end.
const DRIFT: f64 = 1.5;
/// A smaller move is the noise of timers and the scheduler.
const LEAST_MOVE_MS: f64 = 0.1;
/// Samples that a part of the window needs for its median.
const LEAST_SAMPLES: u64 = 100;
/// An operation is slow when it takes this many times the later median.
const SLOW: f64 = 2.0;
/// A tenth of the window is slow when slow operations fill this share of it.
const MOSTLY: f64 = 0.6;

/// How many times latency changed, and the words for it.
pub type Drift = (f64, String);

/// A start that is slow for a while, as while a cache fills or a compiler works.
///
/// It goes by time and not by samples, because a closed loop takes few samples while it is slow.
pub fn slow_start(pool: &Pool<'_>) -> Option<Drift> {
    let part = |tenths: Range<usize>| tenth(pool.trials.iter().flat_map(|trial| trial.operations.values()), tenths);
    let tenth_ms = pool.trials.iter().map(|trial| trial.window_ms).sum::<f64>() / BLOCKS as f64;
    let later = part(BLOCKS * 7 / 10..BLOCKS);
    let steady_ms = later.quantile_ms(0.5).filter(|_| later.count() >= LEAST_SAMPLES / 5)?;
    let slow = |samples: &Histogram| -> Vec<(f64, u64)> {
        samples.buckets_ms().filter(|bucket| bucket.0 > (SLOW * steady_ms).max(steady_ms + LEAST_MOVE_MS)).collect()
    };
    let workers = pool.trials.first()?.workers.len().max(1) as f64;
    let slow_tenths = |tenths: Range<usize>| {
        let (samples, length) = (part(tenths.clone()), tenths.len() as f64);
        let slow = slow(&samples).into_iter();
        match pool.trials[0].due {
            Some(_) => ratio(length * slow.map(|bucket| bucket.1 as f64).sum::<f64>(), samples.count() as f64),
            None => ratio(slow.map(|(ms, count)| ms * count as f64).sum(), workers * tenth_ms),
        }
        .unwrap_or(0.0)
    };
    let whole = (1..BLOCKS * 7 / 10).take_while(|&end| slow_tenths(0..end) >= end as f64 - 1.0 + MOSTLY).last()?;
    let usual_share = slow_tenths(BLOCKS * 7 / 10..BLOCKS) / 3.0;
    let first = part(0..whole);
    let slow_count: u64 = slow(&first).iter().map(|bucket| bucket.1).sum();
    let slow_median_ms = first.quantile_ms(1.0 - ratio(slow_count as f64 / 2.0, first.count() as f64)?)?;
    let factor = ratio(slow_median_ms, steady_ms).filter(|_| usual_share < MOSTLY / 2.0)?;
    let seconds = slow_tenths(0..whole + 1).min(whole as f64 + 1.0) * tenth_ms / pool.trials.len() as f64 / 1e3;
    let seen = format!(
        "about the first {} of the window were {} times slower than its end ({} against {})",
        length(significant_digits(seconds, 2)),
        significant(factor),
        latency(slow_median_ms),
        latency(steady_ms)
    );
    Some((factor, seen))
}

fn significant_digits(number: f64, digits: i32) -> f64 {
    let scale = 10_f64.powi(digits - 1 - number.log10().floor() as i32);
    (number * scale).round() / scale
}

/// An operation's median moving one way through the window's start, middle and end.
pub fn trend(pool: &Pool<'_>) -> Option<Drift> {
    let of_operation = |name: &String| {
        let [start, middle, end] = [0..3, 3..BLOCKS - 3, BLOCKS - 3..BLOCKS].map(|tenths| {
            let part = tenth(pool.trials.iter().filter_map(|trial| trial.operations.get(name)), tenths);
            part.quantile_ms(0.5).filter(|_| part.count() >= LEAST_SAMPLES)
        });
        let (start, middle, end) = (start?, middle?, end?);
        let (low, high) = (start.min(end), start.max(end));
        let factor = ratio(high, low).filter(|&factor| factor >= DRIFT)?;
        let seen = format!("the median of {name} went from {} to {} through the window", latency(start), latency(end));
        ((0.95 * low..=1.05 * high).contains(&middle) && high - low >= LEAST_MOVE_MS).then_some((factor, seen))
    };
    pool.trials.first()?.operations.keys().filter_map(of_operation).max_by(|a, b| a.0.total_cmp(&b.0))
}

/// By how many milliseconds latency rose through a trial, if that shows a queue which grows faster than a held rate
/// allows. With few operations, it tells that long before their count does.
pub fn growing_queue(trial: &Trial) -> Option<f64> {
    let [start, end] = [0..3, BLOCKS - 3..BLOCKS].map(|tenths| tenth(trial.operations.values(), tenths));
    let rise_ms = end.quantile_ms(0.5)? - start.quantile_ms(0.5)?;
    let apart_ms = trial.window_ms * (BLOCKS - 3) as f64 / BLOCKS as f64;
    (end.quantile_ms(0.1)? > start.quantile_ms(0.9)? && rise_ms > (1.0 - HELD) * apart_ms).then_some(rise_ms)
}
