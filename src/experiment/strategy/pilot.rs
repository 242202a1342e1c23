//! The load, warm-up and window of a comparison with a budget, from a few trials of the base.

use super::suspicion::is_slower_alone;
use crate::ScheduledTrial;
use crate::analysis::calls::statements::typical;
use crate::analysis::stats::interval::tenth;
use crate::analysis::{LONGEST_WAIT_FOR_THEM_MS, OPERATIONS_TO_WARM, is_cold, is_cpu_bound};
use crate::record::{BLOCKS, Level, Pairing, Purpose, Run, Sampling, Trial};
use crate::schedule::{Shape, length};

/// Enough to keep most servers busy, and few enough for a slice to drain at once.
const FIRST_CLIENTS: f64 = 8.0;
/// The factor between two numbers of clients, and the gain in throughput that makes the higher worth having.
const MORE_CLIENTS: f64 = 4.0;
const GAIN: f64 = 1.25;
/// Fewer clients do as well if the server uses this share of the CPU time.
const AS_BUSY: f64 = 0.9;
/// Latency that is this many times its final value shows a server that is still warming up.
const COLD: f64 = 1.1;
/// Times are in milliseconds.
const SHORTEST_WINDOW: f64 = 400.0;
const WINDOW_AFTER_A_SLOW_START: f64 = 1_200.0;
const SHORTEST_WARMUP: f64 = 100.0;
const OPERATIONS_A_WINDOW: f64 = 300.0;
const OF_EACH_OPERATION: f64 = 7.0;
const LONGEST_FOR_EACH_OPERATION: f64 = 1_000.0;
/// A window is cut to leave time for the first number of pairs, and a warm-up for the second.
const PAIRS: [f64; 2] = [20.0, 12.0];
/// A JVM's warm-up is never cut. It is found by pilots with this window, in up to this share of the time.
const JVM_WINDOW: f64 = 1_000.0;
const FOR_WARMING_A_JVM: f64 = 0.4;

pub(crate) enum Calibration {
    Pilot(Box<ScheduledTrial>),
    Done(Vec<(Level, Shape)>),
}

/// The first of the `runs` is the base's, and the last the candidate's.
pub(crate) fn calibrate(runs: &[Run], terms: Sampling, workload: &str) -> Calibration {
    let (run, config) = (&runs[0], &runs[0].config);
    let share_ms = terms.budget_ms / f64::from(terms.comparisons) / config.workloads.len() as f64;
    let is_pilot = |trial: &&Trial| trial.purpose == Purpose::Pilot && trial.workload == workload;
    let all: Vec<&Trial> = run.trials.iter().filter(is_pilot).collect();
    // Those that warm a JVM come last, and are the only ones with a warm-up.
    let (warming, pilots): (Vec<&Trial>, Vec<&Trial>) = all.iter().partition(|pilot| pilot.times.warmup_ms > Some(0.0));
    let pilot = |value, warmup_ms, window_ms| {
        let shape = Shape { warmup: length(warmup_ms), window: length(window_ms), ..Shape::steady(config, value) };
        let trial = ScheduledTrial::new(config, workload, value, all.len() as u32 + 1, shape);
        Calibration::Pilot(Box::new(ScheduledTrial { purpose: Purpose::Pilot, ..trial }))
    };
    let is_jvm = pilots.iter().any(|pilot| pilot.resources.server.compiler_cpu_seconds.is_some());
    let most = config.values.last().map_or(1.0, |most| most.0);
    let first = if terms.picks_load { Level(FIRST_CLIENTS.min(most)) } else { config.values[0] };
    let chosen = chosen(&pilots);
    let picks_any = terms.picks_load || terms.picks_warmup || terms.picks_window;
    let wanted = match pilots.last() {
        None => picks_any.then_some((first, (share_ms / 60.0).clamp(500.0, 2_000.0))),
        Some(last)
            if terms.picks_load
                && let Some(value) = other_load(run, &pilots, most) =>
        {
            Some((value, last.times.window_ms))
        }
        Some(last) if terms.picks_warmup && !is_jvm => {
            window_to_see_warming(&pilots).map(|window| (last.value, window))
        }
        Some(_) => None,
    };
    let spent_ms: f64 = pilots.iter().map(|pilot| pilot.elapsed_ms()).sum();
    if let Some((value, window_ms)) = wanted.filter(|(_, window_ms)| spent_ms + window_ms <= share_ms / 5.0) {
        return pilot(value, 0.0, window_ms);
    }
    let mut values = config.values.clone();
    if terms.picks_load {
        let alone = also_runs_alone(runs, workload).then_some(Level(1.0));
        values = alone.into_iter().chain([chosen.map_or(first, |pilot| pilot.value)]).collect();
        values.dedup();
    }
    let side_ms = share_ms / values.len() as f64 / 2.0;
    let mut warmup_ms = (1.5 * cold_ms(&pilots)).min(side_ms / PAIRS[1] - SHORTEST_WINDOW).max(SHORTEST_WARMUP);
    if is_jvm
        && terms.picks_warmup
        && let Some(last) = warming.last().copied().or(chosen)
    {
        warmup_ms = warmup_of_a_jvm(last);
        let spent_ms: f64 = all.iter().map(|pilot| pilot.elapsed_ms()).sum();
        if is_cold(last) && spent_ms + warmup_ms + JVM_WINDOW <= FOR_WARMING_A_JVM * share_ms {
            return pilot(last.value, warmup_ms, JVM_WINDOW);
        }
    }
    let [warmup_ms, window_ms] = lengths(run, terms, chosen, warmup_ms, side_ms);
    let shape = |value| {
        let is_alone = terms.picks_window && config.workers_at(value) == 1;
        let window_ms = if is_alone { window_ms.max(window_for_each_operation(run, workload)) } else { window_ms };
        Shape { warmup: length(warmup_ms), window: length(window_ms), ..Shape::steady(config, value) }
    };
    Calibration::Done(values.into_iter().map(|value| (value, shape(value))).collect())
}

/// The most points that [`calibrate`] gives a workload.
pub(crate) fn most_loads(runs: &[Run], terms: Sampling, workload: &str) -> usize {
    if terms.picks_load { 1 + usize::from(also_runs_alone(runs, workload)) } else { runs[0].config.values.len() }
}

/// Near saturation an operation's latency is mostly its wait for the others, which hides that it waits longer for a call.
fn also_runs_alone(runs: &[Run], workload: &str) -> bool {
    runs[0].config.workloads[workload].len() > 1 || is_slower_alone(runs, workload)
}

/// In which one client gets to each operation of a mix often enough to compare it, going by the counted requests.
fn window_for_each_operation(run: &Run, workload: &str) -> f64 {
    let weights = &run.config.workloads[workload];
    let mut cycle_ms = 0.0;
    for (name, &weight) in weights {
        if let Some(counted) = run.counts.as_ref().and_then(|counts| counts.operation(name)) {
            cycle_ms += f64::from(weight) * typical(counted, |request| request.latency_ms);
        }
    }
    let rarest = weights.values().copied().min().unwrap_or(1).max(1);
    (OF_EACH_OPERATION * cycle_ms / f64::from(rarest)).min(LONGEST_FOR_EACH_OPERATION).round()
}

/// After a warm pilot, a little more than it had. After a cold one, the next to try.
fn warmup_of_a_jvm(pilot: &Trial) -> f64 {
    let had_ms = pilot.times.warmup_ms.unwrap_or(0.0);
    if !is_cold(pilot) {
        return 1.2 * had_ms;
    }
    let life_ms = had_ms + pilot.times.window_ms;
    let missing = (1.2 * OPERATIONS_TO_WARM - pilot.counts.succeeded_total as f64).max(0.0);
    let for_operations = (life_ms + missing * 1e3 / pilot.throughput().max(1.0)).min(LONGEST_WAIT_FOR_THEM_MS);
    for_operations.max(1.5 * life_ms)
}

fn is_clean(pilot: &Trial) -> bool {
    pilot.counts.errors == 0 && pilot.checks.failure.is_none()
}

/// The cores that its servers kept busy.
fn cores(pilot: &Trial) -> f64 {
    pilot.servers().filter_map(|usage| usage.cpu_seconds).sum::<f64>() * 1e3 / pilot.times.window_ms
}

/// The pilot with the fewest clients that get about as much done as any, without errors if there is such a one.
fn chosen<'a>(pilots: &[&'a Trial]) -> Option<&'a Trial> {
    let best = |of: fn(&Trial) -> f64| pilots.iter().copied().filter(|pilot| is_clean(pilot)).map(of).reduce(f64::max);
    // The machine's speed can change between two pilots, and the cores that a busy server takes do not.
    let is_as_busy = |pilot: &Trial| best(cores).is_some_and(|most| cores(pilot) >= AS_BUSY * most.max(1.0));
    let is_fit = |pilot: &&Trial| {
        best(Trial::throughput)
            .is_none_or(|best| is_clean(pilot) && (GAIN * pilot.throughput() > best || is_as_busy(pilot)))
    };
    let lightest = pilots.iter().copied().filter(is_fit).map(|pilot| pilot.value.0).reduce(f64::min)?;
    pilots.iter().rev().copied().find(|pilot| pilot.value.0 == lightest)
}

fn other_load(run: &Run, pilots: &[&Trial], most: f64) -> Option<Level> {
    let (last, chosen) = (*pilots.last()?, chosen(pilots)?);
    let value = if !is_clean(chosen) {
        (chosen.value.0 / MORE_CLIENTS).floor().max(1.0)
    } else if chosen.value != last.value {
        return None;
    } else if !is_cpu_bound(run, last) && last.value >= pilots[0].value {
        (last.value.0 * MORE_CLIENTS).min(most)
    } else {
        // A shorter queue drains sooner, which makes for more slices and a more exact pair.
        let few = (2.0 * cores(last)).round() + 1.0;
        // That is not worth a start that takes longer than the pilot itself.
        let starts_quickly = last.times.overhead_ms <= last.times.window_ms;
        (pilots.len() == 1 && starts_quickly && few < last.value.0 - 2.0).then_some(few)?
    };
    pilots.iter().all(|pilot| pilot.value.0 != value).then_some(Level(value))
}

/// The longest pilots, which have seen most of the warming up.
fn longest<'a>(pilots: &[&'a Trial]) -> Vec<&'a Trial> {
    pilots
        .iter()
        .copied()
        .filter(|pilot| pilots.iter().all(|other| other.times.window_ms <= pilot.times.window_ms))
        .collect()
}

/// A cold start shows in every pilot, and a disturbance in one.
fn cold_ms(pilots: &[&Trial]) -> f64 {
    let each =
        longest(pilots).into_iter().map(|pilot| pilot.times.window_ms * cold_blocks(pilot) as f64 / BLOCKS as f64);
    each.reduce(f64::min).unwrap_or(0.0)
}

/// The window of another pilot, if the first seemed slow to warm up, or all have been cold to their end.
fn window_to_see_warming(pilots: &[&Trial]) -> Option<f64> {
    let window_ms = longest(pilots).first()?.times.window_ms;
    match cold_ms(pilots) / window_ms {
        0.15.. if pilots.len() == 1 => Some(window_ms),
        0.65.. => Some(3.0 * window_ms),
        _ => None,
    }
}

/// The tenths of a pilot's window before its latency came down. A low quantile takes least notice of other work.
fn cold_blocks(pilot: &Trial) -> usize {
    let block = |at: usize| tenth(pilot.operations.values(), at..at + 1);
    let latencies: Vec<Option<f64>> = (0..BLOCKS).map(|at| block(at).quantile_ms(0.25)).collect();
    let warm = latencies[BLOCKS - 2..].iter().flatten().copied().reduce(f64::max);
    warm.map_or(0, |warm| latencies.iter().take_while(|own| own.is_none_or(|own| own > COLD * warm)).count())
}

/// The warm-up and the window, for a point at which each side has `side_ms` in all.
fn lengths(run: &Run, terms: Sampling, pilot: Option<&Trial>, warmup: f64, side_ms: f64) -> [f64; 2] {
    let of_pilot = |figure: &dyn Fn(&Trial) -> f64| pilot.map_or(0.0, figure);
    let overhead = of_pilot(&|pilot| pilot.times.overhead_ms);
    let rate = of_pilot(&Trial::throughput).max(1.0);
    // Starting a server is dear, and a window much shorter than that would waste it.
    let wanted = (OPERATIONS_A_WINDOW * 1e3 / rate).max((overhead + warmup) / 2.0);
    // Where the starts take most of the time anyway, a few pairs fewer are a small price for enough operations in each.
    let shortest =
        (OPERATIONS_A_WINDOW * 1e3 / rate).min(overhead / 2.0).clamp(SHORTEST_WINDOW, WINDOW_AFTER_A_SLOW_START);
    let window = wanted.min(side_ms / PAIRS[0] - overhead - warmup).max(shortest).max(warmup / 5.0);
    // On one core, each side gets half as far in a given time.
    let stretch = if run.config.pairing == Pairing::Together { 2.0 } else { 1.0 };
    let round = |ms: f64| stretch * (ms / 50.0).round() * 50.0;
    [
        if terms.picks_warmup { round(warmup) } else { run.config.warmup_ms },
        if terms.picks_window { round(window) } else { run.config.duration_ms },
    ]
}
