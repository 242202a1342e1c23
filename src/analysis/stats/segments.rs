//! Where a series of figures changes its level, by binary segmentation.

use std::ops::Range;

/// Figures are logarithms, so these are about shares: the least noise that is assumed, and the least change of level.
const LEAST_NOISE: f64 = 0.02;
const LEAST_CHANGE: f64 = 0.05;
/// The median difference between neighbours, in standard deviations of one figure.
const NEIGHBOURS: f64 = 0.954;
/// One figure alone cannot be told from a disturbance.
const SHORTEST: usize = 2;

pub fn median(figures: &[f64]) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    let at = |position: usize| sorted.get(position).copied().unwrap_or_default();
    (at(sorted.len().saturating_sub(1) / 2) + at(sorted.len() / 2)) / 2.0
}

/// The standard deviation within a level. Differences between neighbours hardly notice a change of level.
pub fn noise(figures: &[f64], at_least: f64) -> f64 {
    let steps: Vec<f64> = figures.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    (median(&steps) / NEIGHBOURS).max(LEAST_NOISE).max(at_least)
}

/// How many standard deviations a difference needs. A short series knows its noise less well.
pub fn threshold(count: usize) -> f64 {
    4.0 + 12.0 / count as f64
}

pub fn segments(figures: &[f64], noise: f64) -> Vec<Range<usize>> {
    // The median of three takes out a lone outlier, and leaves a step where it is.
    let around = |at: usize| at.saturating_sub(1).min(figures.len().saturating_sub(3));
    let smooth: Vec<f64> =
        (0..figures.len()).map(|at| median(&figures[around(at)..figures.len().min(around(at) + 3)])).collect();
    let mut found: Vec<Range<usize>> = Vec::new();
    let mut open = Vec::from_iter((!figures.is_empty()).then_some(0..figures.len()));
    let least = noise * threshold(figures.len());
    while let Some(range) = open.pop() {
        if let Some((at, _)) = best_split(&smooth[range.clone()]).filter(|(_, contrast)| *contrast >= least) {
            open.extend([range.start + at..range.end, range.start..range.start + at]);
            continue;
        }
        let level = |range: &Range<usize>| median(&figures[range.clone()]);
        match found.last_mut().filter(|last| (level(last) - level(&range)).abs() < LEAST_CHANGE) {
            Some(last) => last.end = range.end,
            None => found.push(range),
        }
    }
    found
}

/// The position that parts the means best, and their difference weighted by how well it is known.
fn best_split(figures: &[f64]) -> Option<(usize, f64)> {
    let (count, total) = (figures.len(), figures.iter().sum::<f64>());
    let sums = figures.iter().scan(0.0, |sum, figure| Some(std::mem::replace(sum, *sum + figure)));
    let contrast = |(at, sum): (usize, f64)| {
        let (left, right) = (at as f64, (count - at) as f64);
        (at, (sum / left - (total - sum) / right).abs() / (1.0 / left + 1.0 / right).sqrt())
    };
    let splits = sums.enumerate().filter(|(at, _)| *at >= SHORTEST && count - at >= SHORTEST);
    splits.map(contrast).max_by(|a, b| a.1.total_cmp(&b.1))
}
