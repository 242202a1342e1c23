//! The two bootstraps, from histograms alone, with random numbers that a saved report reproduces.

use crate::analysis::{Latency, range};
use crate::record::{BLOCKS, Histogram, Level, OperationRecord};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng as _, SeedableRng as _};
use rand_distr::{Beta, Distribution as _};
use sha2::{Digest as _, Sha256};

/// The most by which a histogram rounds a value up, as a share.
pub const BUCKET_WIDTH: f64 = 1.0 / 128.0;
const RESAMPLES: usize = 1_000;
/// With more repeats than this, resampling them is enough, and their blocks would only cost time.
const MOST_REPEATS_IN_BLOCKS: usize = 50;

/// A generator whose values are fixed across versions and platforms, and quick without optimisation.
pub type Random = Xoshiro256PlusPlus;

/// Each figure has a stream of its own, so no bound depends on what else the run holds.
pub fn random_for(seed: u64, workload: &str, value: Level, operation: &str) -> Random {
    let mut hash = Sha256::new();
    for number in [seed, value.0.to_bits(), workload.len() as u64] {
        hash.update(number.to_le_bytes());
    }
    hash.update(workload);
    hash.update(operation);
    Random::from_seed(hash.finalize().into())
}

/// The figures of one histogram, without intervals.
pub fn plain_latency(histogram: &Histogram) -> Latency {
    Latency {
        p50: histogram.quantile_ms(0.5),
        p95: histogram.quantile_ms(0.95),
        p99: histogram.quantile_ms(0.99),
        max: histogram.max_ms(),
        mean: histogram.mean_ms(),
        ..Latency::default()
    }
}

/// Latency with its intervals. Each repeat is the records of the operations that are taken together.
pub fn latency(repeats: &[Vec<&OperationRecord>], random: &mut Random) -> Latency {
    let wholes: Vec<Histogram> =
        repeats.iter().map(|records| Histogram::merged(records.iter().map(|record| &record.latency))).collect();
    let all = Histogram::merged(&wholes);
    let p99_range = range(wholes.iter().filter_map(|whole| whole.quantile_ms(0.99)));
    let (blocks, each) = if repeats.len() > MOST_REPEATS_IN_BLOCKS {
        (wholes, 1)
    } else {
        let tenths =
            repeats.iter().flat_map(|records| (0..BLOCKS).map(|at| tenth(records.iter().copied(), at..at + 1)));
        (tenths.collect(), BLOCKS)
    };
    let [p50_sample_interval, p99_sample_interval] = [0.5, 0.99].map(|q| sample_interval(&all, q, random));
    let [p50_blocks, p99_blocks] = block_intervals(&blocks, each, random);
    let widened = |sample: Option<[f64; 2]>, blocks: Option<[f64; 2]>| {
        range(sample?.into_iter().chain(blocks.into_iter().flatten()))
    };
    Latency {
        p50_interval: widened(p50_sample_interval, p50_blocks),
        p99_interval: widened(p99_sample_interval, p99_blocks),
        p50_sample_interval,
        p99_sample_interval,
        p99_range,
        lower_bound: repeats.iter().flatten().any(|record| record.unsent > 0),
        ..plain_latency(&all)
    }
}

/// The samples of some tenths of the window.
pub fn tenth<'a>(records: impl Iterator<Item = &'a OperationRecord>, tenths: std::ops::Range<usize>) -> Histogram {
    Histogram::merged(records.filter_map(|record| record.blocks.get(tenths.clone())).flatten())
}

/// The k-th smallest of n draws from a histogram is its quantile at a Beta(k, n-k+1) draw.
pub fn sample_interval(histogram: &Histogram, q: f64, random: &mut Random) -> Option<[f64; 2]> {
    let count = histogram.count();
    let rank = Histogram::rank(q, count);
    let beta = Beta::new(rank as f64, (count.checked_sub(rank)? + 1) as f64).ok()?;
    let [low, high] = middle_95((0..RESAMPLES).map(|_| beta.sample(random)).collect())?;
    Some([histogram.quantile_ms(low)?, histogram.quantile_ms(high)?])
}

/// Intervals of p50 and p99 from resampling repeats, then blocks. A repeat is `each` neighbouring blocks.
fn block_intervals(blocks: &[Histogram], each: usize, random: &mut Random) -> [Option<[f64; 2]>; 2] {
    let all = Histogram::merged(blocks);
    let tables = [0.5, 0.99].map(|q| Cumulative::new(blocks, &all, q));
    let counts: Vec<u64> = blocks.iter().map(Histogram::count).collect();
    let mut below = |bound: usize| ((u64::from(random.next_u32()) * bound as u64) >> 32) as usize;
    let mut estimates = [const { Vec::new() }; 2];
    let mut drawn = vec![0; blocks.len()];
    for _ in 0..RESAMPLES {
        for repeat in drawn.chunks_mut(each) {
            let first = below(blocks.len() / each) * each;
            repeat.fill_with(|| first + below(each));
        }
        let count = sum_at(&counts, &drawn);
        for (table, estimates) in tables.iter().zip(&mut estimates) {
            estimates.extend(table.quantile_ms(&drawn, count));
        }
    }
    estimates.map(middle_95)
}

/// How many samples of each block lie at or under each bucket that a resampled quantile can fall in.
struct Cumulative {
    q: f64,
    rows: Vec<(f64, Vec<u64>)>,
}

impl Cumulative {
    fn new(blocks: &[Histogram], all: &Histogram, q: f64) -> Self {
        // A mixture's quantile lies between the lowest and the highest of its parts' quantiles.
        let [low, high] = range(blocks.iter().filter_map(|block| block.quantile_ms(q))).unwrap_or_default();
        let mut cursors: Vec<_> = blocks.iter().map(|block| block.buckets().iter().peekable()).collect();
        let mut seen = vec![0; blocks.len()];
        let mut rows = Vec::new();
        for (&(upper, _), (upper_ms, _)) in all.buckets().iter().zip(all.buckets_ms()).filter(|row| row.1.0 >= low) {
            for (cursor, seen) in cursors.iter_mut().zip(&mut seen) {
                while let Some(bucket) = cursor.next_if(|bucket| bucket.0 <= upper) {
                    *seen += bucket.1;
                }
            }
            rows.push((upper_ms, seen.clone()));
            if upper_ms >= high {
                break;
            }
        }
        Self { q, rows }
    }

    fn quantile_ms(&self, drawn: &[usize], count: u64) -> Option<f64> {
        let rank = Histogram::rank(self.q, count);
        self.rows.get(self.rows.partition_point(|row| sum_at(&row.1, drawn) < rank)).map(|row| row.0)
    }
}

fn sum_at(counts: &[u64], mut positions: &[usize]) -> u64 {
    // The innermost loop. A slice pattern is several times quicker than an iterator in a debug build.
    let mut sum = 0;
    while let [position, rest @ ..] = positions {
        sum += counts[*position];
        positions = rest;
    }
    sum
}

pub fn middle_95(mut estimates: Vec<f64>) -> Option<[f64; 2]> {
    let last = estimates.len().checked_sub(1)?;
    Some([last / 40, last - last / 40].map(|at| *estimates.select_nth_unstable_by(at, f64::total_cmp).1))
}
