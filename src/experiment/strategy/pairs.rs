//! The next two trials of two variants, and whether there is time for them.

use crate::analysis::PairedPoint;
use crate::record::{Level, Pairing, Purpose, Run, trials_between};
use crate::schedule::{Shape, derive_seed, length};
use crate::{Build, ScheduledTrial};
use rand::SeedableRng as _;
use rand::seq::SliceRandom as _;
use std::time::Duration;

/// Of a long life, this share at least goes by before its window.
const WARMING_UP: f64 = 0.2;

pub(crate) fn short_pair(runs: &[Run], variants: [usize; 2], at: (&str, Level), shape: Shape) -> Vec<ScheduledTrial> {
    next_pair(runs, variants, at, shape, Purpose::Measure)
}

/// `point` has the short pairs that give the rate, and `short` is their shape. There is none if they did nothing.
pub(crate) fn long_pair(
    runs: &[Run],
    variants: [usize; 2],
    point: &PairedPoint<'_>,
    short: Shape,
) -> Option<Vec<ScheduledTrial>> {
    let window_ms = runs[0].config.sampling()?.long_window_ms.max(short.window.as_secs_f64() * 1e3);
    let mut shape = Shape { window: length(window_ms), ..short };
    // Users who think are a steady load as they are.
    if !short.thinks {
        let (rate, share) = point.steady_rate()?;
        // As many operations as warmed the server at full speed.
        (shape.rate, shape.warmup) = (Some(rate), short.warmup.div_f64(share));
    }
    shape.warmup = Duration::from_secs_f64(shape.warmup.as_secs_f64().max(WARMING_UP * window_ms / 1e3).ceil());
    Some(next_pair(runs, variants, (point.context.workload, point.context.value), shape, Purpose::LongLife))
}

/// A trial for the base and one for the candidate, with the same seed. Of each two pairs at a point, each side goes
/// first in one, so that neither drift nor going second favours it.
fn next_pair(
    runs: &[Run],
    variants @ [base, candidate]: [usize; 2],
    at: (&str, Level),
    shape: Shape,
    purpose: Purpose,
) -> Vec<ScheduledTrial> {
    let (config, earlier) = (&runs[0].config, trials_between(runs, variants));
    let here =
        earlier.iter().flatten().filter(|trial| trial.purpose == purpose && (&*trial.workload, trial.value) == at);
    let repeat = here.map(|trial| trial.repeat).max().unwrap_or(0) + 1;
    let mut trial = ScheduledTrial { purpose, ..ScheduledTrial::new(config, at.0, at.1, repeat, shape) };
    if config.pairing.for_purpose(purpose) == Pairing::Together
        && runs[0].trials.iter().all(|of| of.pair.why_in_turn.is_none())
    {
        trial.seconds -= (shape.warmup + shape.window).as_secs_f64() / 2.0;
    }
    let block = format!("order/{}/{}/{}", at.0, at.1, repeat.div_ceil(2));
    let mut order = [(base, candidate, Build::Base), (candidate, base, Build::Candidate)];
    order.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(derive_seed(config.seed, &block)));
    order.rotate_left(repeat as usize % 2);
    let side =
        |(variant, other, build)| ScheduledTrial { variant, partner: Some(other), build: Some(build), ..trial.clone() };
    order.map(side).into()
}

/// The trials, if there is time for them with what starting and stopping a server has taken so far.
pub(crate) fn within(left_ms: f64, trials: Vec<ScheduledTrial>, runs: &[Run]) -> Option<Vec<ScheduledTrial>> {
    let extras: Vec<f64> =
        runs.iter().flat_map(|run| &run.trials).map(|trial| trial.times.overhead_ms + trial.times.drain_ms).collect();
    let extra_ms = extras.iter().sum::<f64>() / extras.len().max(1) as f64;
    (trials.iter().map(|trial| trial.seconds * 1e3 + extra_ms).sum::<f64>() <= left_ms).then_some(trials)
}
