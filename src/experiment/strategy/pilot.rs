//! The load, warm-up and window of a comparison with a budget, from a few trials of the base.

use crate::ScheduledTrial;
use crate::analysis::is_cpu_bound;
use crate::record::{BLOCKS, Histogram, Level, Pairing, Purpose, Run, Sampling, Trial};
use crate::schedule::{Shape, length};

/// Enough to keep most servers busy, and few enough for a slice to drain at once.
const FIRST_CLIENTS: f64 = 8.0;
/// The factor between two numbers of clients, and the gain in throughput that makes the higher worth having.
const MORE_CLIENTS: f64 = 4.0;
const GAIN: f64 = 1.25;
/// Latency that is this many times its final value shows a server that is still warming up.
const COLD: f64 = 1.1;
/// Times are in milliseconds.
const SHORTEST_WINDOW: f64 = 400.0;
const SHORTEST_WARMUP: f64 = 100.0;
const OPERATIONS_A_WINDOW: f64 = 300.0;
/// A window is cut to leave time for the first number of pairs, and a warm-up for the second.
const PAIRS: [f64; 2] = [20.0, 12.0];

pub(super) enum Tuning {
    Pilot(ScheduledTrial),
    Done(Vec<(Level, Shape)>),
}

/// `run` is the base's record.
pub(super) fn tune(run: &Run, terms: Sampling, workload: &str) -> Tuning {
    let config = &run.config;
    let share_ms = terms.budget_ms / f64::from(terms.comparisons) / config.workloads.len() as f64;
    let is_pilot = |trial: &&Trial| trial.purpose == Purpose::Pilot && trial.workload == workload;
    let pilots: Vec<&Trial> = run.trials.iter().filter(is_pilot).collect();
    let most = config.values.last().map_or(1.0, |most| most.0);
    let first = if terms.picks_load { Level(FIRST_CLIENTS.min(most)) } else { config.values[0] };
    let chosen = chosen(&pilots);
    let wanted = match pilots.last() {
        None => (terms.picks_load || terms.picks_warmup || terms.picks_window)
            .then_some((first, (share_ms / 40.0).clamp(500.0, 2e3))),
        Some(last) if terms.picks_warmup && cold_blocks(last) > BLOCKS * 2 / 3 => {
            Some((last.value, 3.0 * last.window_ms))
        }
        Some(last) => other_load(run, &pilots, most).filter(|_| terms.picks_load).map(|value| (value, last.window_ms)),
    };
    let spent_ms: f64 = pilots.iter().map(|pilot| pilot.elapsed_ms()).sum();
    if let Some((value, window_ms)) = wanted.filter(|(_, window_ms)| spent_ms + window_ms <= share_ms / 5.0) {
        let shape = Shape { warmup: length(0.0), window: length(window_ms), ..Shape::steady(config, value) };
        let trial = ScheduledTrial::new(config, workload, value, pilots.len() as u32 + 1, shape);
        return Tuning::Pilot(ScheduledTrial { purpose: Purpose::Pilot, ..trial });
    }
    let mut values = config.values.clone();
    if terms.picks_load {
        // Near saturation an operation's latency is mostly its wait for the others, so a mix is also run without a queue.
        let alone = (config.workloads[workload].len() > 1).then_some(Level(1.0));
        values = alone.into_iter().chain([chosen.map_or(first, |pilot| pilot.value)]).collect();
        values.dedup();
    }
    let [warmup_ms, window_ms] = lengths(run, terms, chosen, share_ms / values.len() as f64 / 2.0);
    let shape = |value| Shape { warmup: length(warmup_ms), window: length(window_ms), ..Shape::steady(config, value) };
    Tuning::Done(values.into_iter().map(|value| (value, shape(value))).collect())
}

fn is_clean(pilot: &Trial) -> bool {
    pilot.errors == 0 && pilot.failure.is_none()
}

/// The pilot with the fewest clients that get about as much done as any, without errors if there is such a one.
fn chosen<'a>(pilots: &[&'a Trial]) -> Option<&'a Trial> {
    let best = pilots.iter().filter(|pilot| is_clean(pilot)).map(|pilot| pilot.throughput()).reduce(f64::max);
    let is_fit = |pilot: &&Trial| best.is_none_or(|best| is_clean(pilot) && GAIN * pilot.throughput() > best);
    let lightest = pilots.iter().copied().filter(is_fit).map(|pilot| pilot.value.0).reduce(f64::min)?;
    pilots.iter().rev().copied().find(|pilot| pilot.value.0 == lightest)
}

fn other_load(run: &Run, pilots: &[&Trial], most: f64) -> Option<Level> {
    let (last, chosen) = (*pilots.last()?, chosen(pilots)?);
    let value = match is_clean(chosen) {
        false => (chosen.value.0 / MORE_CLIENTS).floor().max(1.0),
        true if chosen.value == last.value && !is_cpu_bound(run, last) => (last.value.0 * MORE_CLIENTS).min(most),
        true => return None,
    };
    pilots.iter().all(|pilot| pilot.value.0 != value).then_some(Level(value))
}

/// The tenths of a pilot's window before its latency came down. A low quantile takes least notice of other work.
fn cold_blocks(pilot: &Trial) -> usize {
    let block = |at: usize| Histogram::merged(pilot.operations.values().filter_map(|record| record.blocks.get(at)));
    let latencies: Vec<Option<f64>> = (0..BLOCKS).map(|at| block(at).quantile_ms(0.25)).collect();
    let warm = latencies[BLOCKS - 2..].iter().flatten().copied().reduce(f64::max);
    warm.map_or(0, |warm| latencies.iter().take_while(|own| own.is_none_or(|own| own > COLD * warm)).count())
}

/// The warm-up and the window, for a point at which each side has `side_ms` in all.
fn lengths(run: &Run, terms: Sampling, pilot: Option<&Trial>, side_ms: f64) -> [f64; 2] {
    let of_pilot = |figure: &dyn Fn(&Trial) -> f64| pilot.map_or(0.0, figure);
    let overhead = of_pilot(&|pilot| pilot.overhead_ms);
    let cold = of_pilot(&|pilot| 1.5 * pilot.window_ms * cold_blocks(pilot) as f64 / BLOCKS as f64);
    let warmup = cold.min(side_ms / PAIRS[1] - SHORTEST_WINDOW).max(SHORTEST_WARMUP);
    let rate = of_pilot(&Trial::throughput).max(1.0);
    // Starting a server is dear, and a window much shorter than that would waste it.
    let wanted = (OPERATIONS_A_WINDOW * 1e3 / rate).max(overhead + warmup);
    let window = wanted.min(side_ms / PAIRS[0] - overhead - warmup).max(SHORTEST_WINDOW);
    // On one core, each side gets half as far in a given time.
    let stretch = if run.config.pairing == Pairing::Together { 2.0 } else { 1.0 };
    let round = |ms: f64| stretch * (ms / 50.0).round() * 50.0;
    [
        if terms.picks_warmup { round(warmup) } else { run.config.warmup_ms },
        if terms.picks_window { round(window) } else { run.config.duration_ms },
    ]
}
