use super::*;
use crate::analysis::stats::interval::{Random, latency, middle_95, random_for, sample_interval};
use rand::RngExt as _;

fn random(seed: u64) -> Random {
    random_for(seed, "workload", Level(1.0), "operation")
}

fn exponential(random: &mut Random) -> f64 {
    -(1.0 - random.random::<f64>()).ln()
}

#[test]
fn the_random_values_never_change() {
    let mut random = random(1);
    let blocks =
        (0..BLOCKS).map(|block| Histogram::of_ms((1..=100).map(|step| f64::from(step) * (1.0 + block as f64 / 10.0))));
    let figures = latency(&[vec![&operation(blocks.collect())]], &mut random);
    let bounds = [figures.p50_sample_interval, figures.p50_interval, figures.p99_sample_interval, figures.p99_interval];
    assert_eq!(
        format!("{:?} {}", bounds.map(Option::unwrap), random.random::<u64>()),
        "[[66.060287, 74.973183], [61.341695, 81.264639], [169.869311, 181.403647], [152.043519, 184.549375]] 1920373936978916006"
    );
}

#[test]
fn the_sample_interval_agrees_with_resampling_the_samples() {
    let mut random = random(2);
    let mut samples: Vec<f64> = (0..2_000).map(|_| 1.0 + exponential(&mut random)).collect();
    samples.sort_by(f64::total_cmp);
    let mut estimates = [Vec::new(), Vec::new()];
    for _ in 0..1_000 {
        let mut times_drawn = vec![0; samples.len()];
        (0..samples.len()).for_each(|_| times_drawn[random.random::<u32>() as usize % 2_000] += 1);
        for (rank, estimates) in [1_000, 1_980].into_iter().zip(&mut estimates) {
            let mut seen = 0;
            let reaches_rank = |times: &i32| {
                seen += times;
                seen >= rank
            };
            estimates.push(samples[times_drawn.iter().position(reaches_rank).unwrap()]);
        }
    }
    let histogram = Histogram::of_ms(samples);
    for (q, estimates) in [0.5, 0.99].into_iter().zip(estimates) {
        let (plain, ours) = (middle_95(estimates).unwrap(), sample_interval(&histogram, q, &mut random).unwrap());
        assert!(plain[1] > 1.04 * plain[0]);
        assert!((0..2).all(|end| (ours[end] / plain[end] - 1.0).abs() < 0.015), "{ours:?} against {plain:?}");
    }
}

#[test]
fn the_interval_covers_the_true_p99_of_a_queue() {
    const RUNS: u64 = 100;
    const UTILISATION: f64 = 0.6;
    // Time in an M/M/1 queue is exponential, with the rate of service less that of arrival.
    let truth = 100_f64.ln() / (1.0 - UTILISATION);
    let (mut covered, mut covered_by_samples) = (0, 0);
    for seed in 0..RUNS {
        let mut random = random(seed);
        let mut repeat = || {
            let mut time = exponential(&mut random) / (1.0 - UTILISATION);
            let mut next = |_| {
                time = (time - exponential(&mut random) / UTILISATION).max(0.0) + exponential(&mut random);
                time
            };
            operation((0..BLOCKS).map(|_| Histogram::of_ms((0..1_000).map(&mut next))).collect())
        };
        let repeats = [repeat(), repeat(), repeat()];
        let figures = latency(&repeats.each_ref().map(|record| vec![record]), &mut random);
        let covers =
            |interval: Option<[f64; 2]>| u64::from(interval.is_some_and(|[low, high]| (low..=high).contains(&truth)));
        covered += covers(figures.p99_interval);
        covered_by_samples += covers(figures.p99_sample_interval);
    }
    assert!(covered >= 88 && covered_by_samples < 60, "{covered} and {covered_by_samples} of {RUNS}");
}

#[test]
fn repeats_that_differ_widen_the_interval_however_many_there_are() {
    let [quick, slow] = [1.0, 9.0].map(|ms| operation(vec![Histogram::of_ms([ms; 20]); BLOCKS]));
    for each in [1, 30] {
        let figures =
            latency(&[vec![vec![&quick]; each + 1 + each / 10], vec![vec![&slow]; each]].concat(), &mut random(3));
        let ([low, high], [_, sample_high]) = (figures.p50_interval.unwrap(), figures.p50_sample_interval.unwrap());
        assert!(low < 1.01 && high == 9.0 && sample_high < 1.01, "{figures:?}");
        assert_eq!(figures.p99_range, Some([1.0, 9.0]));
    }
}
