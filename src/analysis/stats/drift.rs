//! Latency that changes through the window, so that no single figure describes it.

use super::interval::tenth;
use super::pool::{HELD, Pool};
use crate::analysis::{ratio, with_digits};
use crate::humanize::{latency, length, significant};
use crate::record::{BLOCKS, Histogram, Trial};
use std::ops::Range;

/// The factor by which a median has to move from the window's start to its end.
const DRIFT: f64 = 1.5;
/// A smaller move is the noise of timers and the scheduler.
const LEAST_MOVE_MS: f64 = 0.1;
/// The same for a server that idles between operations, where the time to wake a core wanders too.
const LEAST_PACED_MOVE_MS: f64 = 0.5;
/// Of all pairs of tenths, the share that has to lie in a trend's order.
const IN_ORDER: f64 = 0.93;
/// A start is slow only with this many slow operations, since fewer are chance or one stall.
const LEAST_SLOW: u64 = 10;
/// Samples that a part of the window needs for its median.
const LEAST_SAMPLES: u64 = 100;
/// An operation is slow when it takes this many times the later median.
const SLOW: f64 = 2.0;
/// A tenth of the window is slow when slow operations fill this share of it.
const MOSTLY: f64 = 0.6;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Falling,
    Rising,
}

/// A change of latency through the window.
pub struct Drift {
    pub direction: Direction,
    /// How many times it changed.
    pub factor: f64,
    /// The share of the window that it went on for.
    pub share: f64,
    pub words: String,
}

/// The drift that each of a pool's trials shows. The server's own is in all of them, and noise is not.
pub fn drift(pool: &Pool<'_>) -> Option<Drift> {
    let any = |pool: &Pool<'_>| slow_start(pool).or_else(|| trend(pool));
    // Unsent operations count only their wait so far, which makes the last tenths read low.
    if pool.total(|trial| trial.counts.unsent) > 0 {
        return None;
    }
    let whole = any(pool)?;
    let agrees = |trial| any(&Pool::new(pool.context, vec![trial])).is_some_and(|own| own.direction == whole.direction);
    (pool.trials.len() == 1 || pool.trials.iter().copied().all(agrees)).then_some(whole)
}

/// For how long into the window latency was still coming down, if it was.
pub fn cold_ms(pool: &Pool<'_>) -> Option<f64> {
    let falling = drift(pool).filter(|drift| drift.direction == Direction::Falling)?;
    Some(falling.share * pool.trials.first()?.times.window_ms)
}

fn least_move_ms(pool: &Pool<'_>) -> f64 {
    let is_paced = pool.trials.iter().any(|trial| trial.counts.due.is_some()) || pool.context.config.thinks();
    if is_paced { LEAST_PACED_MOVE_MS } else { LEAST_MOVE_MS }
}

/// A start that is slow for a while, as while a cache fills or a compiler works.
///
/// It goes by time and not by samples, because a closed loop takes few samples while it is slow.
pub fn slow_start(pool: &Pool<'_>) -> Option<Drift> {
    let part = |tenths: Range<usize>| tenth(pool.trials.iter().flat_map(|trial| trial.operations.values()), tenths);
    let tenth_ms = pool.trials.iter().map(|trial| trial.times.window_ms).sum::<f64>() / BLOCKS as f64;
    let later = part(BLOCKS * 7 / 10..BLOCKS);
    let steady_ms = later.quantile_ms(0.5).filter(|_| later.count() >= LEAST_SAMPLES / 5)?;
    let slow_ms = (SLOW * steady_ms).max(steady_ms + least_move_ms(pool));
    let slow = |samples: &Histogram| Vec::from_iter(samples.buckets_ms().filter(|bucket| bucket.0 > slow_ms));
    let workers = pool.trials.first()?.workers.len().max(1) as f64;
    let slow_tenths = |tenths: Range<usize>| {
        let (samples, length) = (part(tenths.clone()), tenths.len() as f64);
        let slow = slow(&samples).into_iter();
        match pool.trials[0].counts.due {
            Some(_) => ratio(length * slow.map(|bucket| bucket.1 as f64).sum::<f64>(), samples.count() as f64),
            None => ratio(slow.map(|(ms, count)| ms * count as f64).sum(), workers * tenth_ms),
        }
        .unwrap_or(0.0)
    };
    let whole = (1..BLOCKS * 7 / 10).take_while(|&end| slow_tenths(0..end) >= end as f64 - 1.0 + MOSTLY).last()?;
    let usual_share = slow_tenths(BLOCKS * 7 / 10..BLOCKS) / 3.0;
    let first = part(0..whole);
    let slow_count: u64 = slow(&first).iter().map(|bucket| bucket.1).sum();
    // A server that is as slow again later has spells, and no slow start.
    let comes_back = (whole + 1..BLOCKS).any(|at| slow_tenths(at..at + 1) >= MOSTLY);
    let one_stall =
        if pool.trials[0].counts.due.is_some() { 0 } else { pool.total(|trial| trial.workers.len() as u64) };
    if comes_back || slow_count < LEAST_SLOW.max(2 * one_stall) {
        return None;
    }
    let slow_median_ms = first.quantile_ms(1.0 - ratio(slow_count as f64 / 2.0, first.count() as f64)?)?;
    let factor = ratio(slow_median_ms, steady_ms).filter(|_| usual_share < MOSTLY / 2.0)?;
    let tenths = slow_tenths(0..whole + 1).min(whole as f64 + 1.0);
    let seconds = tenths * tenth_ms / pool.trials.len() as f64 / 1e3;
    let words = format!(
        "about the first {} of the window were {} times slower than its end ({} against {})",
        length(with_digits(seconds, 2)),
        significant(factor),
        latency(slow_median_ms),
        latency(steady_ms)
    );
    Some(Drift { direction: Direction::Falling, factor, share: tenths / BLOCKS as f64, words })
}

/// An operation's median moving one way through the whole window.
fn trend(pool: &Pool<'_>) -> Option<Drift> {
    let of_operation = |name: &String| {
        let part = |tenths| tenth(pool.trials.iter().filter_map(|trial| trial.operations.get(name)), tenths);
        let [start, end] = [0..3, BLOCKS - 3..BLOCKS].map(part);
        if start.count().min(end.count()) < LEAST_SAMPLES {
            return None;
        }
        let (start, end) = (start.quantile_ms(0.5)?, end.quantile_ms(0.5)?);
        let (low, high) = (start.min(end), start.max(end));
        let factor = ratio(high, low).filter(|&factor| factor >= DRIFT && high - low >= least_move_ms(pool))?;
        let direction = if end < start { Direction::Falling } else { Direction::Rising };
        let mut medians: Vec<f64> = (0..BLOCKS).filter_map(|at| part(at..at + 1).quantile_ms(0.5)).collect();
        if direction == Direction::Falling {
            medians.reverse();
        }
        let words = format!("the median of {name} went from {} to {} through the window", latency(start), latency(end));
        // A server gets faster in steps, as a compiler ends its work, but one step up is the machine's doing.
        let is_gradual = medians.array_windows().all(|[before, after]| after / before < factor.powf(0.75));
        let is_trend = is_ascending(&medians) && (is_gradual || direction == Direction::Falling);
        is_trend.then_some(Drift { direction, factor, share: 1.0, words })
    };
    pool.trials.first()?.operations.keys().filter_map(of_operation).max_by(|a, b| a.factor.total_cmp(&b.factor))
}

/// Whether nearly every figure is at least as high as those before it, give or take a twentieth.
fn is_ascending(figures: &[f64]) -> bool {
    let (mut pairs, mut in_order) = (0.0, 0.0);
    for (at, later) in figures.iter().enumerate() {
        pairs += at as f64;
        in_order += figures[..at].iter().filter(|&&earlier| *later >= 0.95 * earlier).count() as f64;
    }
    in_order >= IN_ORDER * pairs
}

/// By how many milliseconds latency rose through a trial, if that shows a queue which grows faster than a held rate
/// allows. With few operations, it tells that long before their count does.
pub fn growing_queue(trial: &Trial) -> Option<f64> {
    let [start, end] = [0..3, BLOCKS - 3..BLOCKS].map(|tenths| tenth(trial.operations.values(), tenths));
    let rise_ms = end.quantile_ms(0.5)? - start.quantile_ms(0.5)?;
    let apart_ms = trial.times.window_ms * (BLOCKS - 3) as f64 / BLOCKS as f64;
    (end.quantile_ms(0.1)? > start.quantile_ms(0.9)? && rise_ms > (1.0 - HELD) * apart_ms).then_some(rise_ms)
}
