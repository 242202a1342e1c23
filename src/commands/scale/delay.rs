//! What a service's distance costs each operation, and what it leaves of the server's limit.

use super::answer::{CostCurve, DelayCost, ExhaustedPool, GrowthClass, LimitAtDelay};
use super::curve::curve;
use super::observations::{CONFIDENCE, OperationTrials, operations};
use crate::analysis::calls::observed::{ObservedTrial, as_a_series, share};
use crate::analysis::calls::pools::full_pool;
use crate::analysis::calls::statements::typical;
use crate::analysis::capacity::assessment::error_rate;
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::{Bottleneck, WHAT_IT_WAITS_FOR};
use crate::record::{Config, CountedRequest, Level, Purpose, Run, Trial};

/// In milliseconds for each one of delay. One round trip costs 1.
const LEAST_COST: f64 = 0.25;
const MOST_FLAT_COST: f64 = 0.5;
/// More rounds add little once the cost is known to within this share.
const PRECISION: f64 = 0.05;
const FIRST_CLIENTS: f64 = 16.0;
const MORE_CLIENTS: f64 = 4.0;
/// Clients queue if an operation takes them so many times as long as it does alone.
const QUEUING: f64 = 2.0;
/// A server that refuses this share of its operations needs no more clients either.
const OVERLOAD_ERRORS: f64 = 0.05;

/// The slope of each round's straight line.
fn slope(delays: &[f64], rounds: &[Vec<f64>]) -> Option<Estimate> {
    let delays = delays.get(..rounds.first()?.len()).filter(|delays| delays.len() > 1)?;
    let mean = delays.iter().sum::<f64>() / delays.len() as f64;
    let squares: f64 = delays.iter().map(|delay| (delay - mean).powi(2)).sum();
    let of_round =
        |costs: &Vec<f64>| delays.iter().zip(costs).map(|(delay, ms)| (delay - mean) * ms).sum::<f64>() / squares;
    Estimate::of(rounds.iter().map(of_round).collect(), 0.01)
}

pub fn is_settled(delays: &[f64], rounds: &[Vec<f64>]) -> bool {
    slope(delays, rounds).is_none_or(|slope| {
        let reach = slope.interval(CONFIDENCE).map(|[_, high]| high - slope.centre);
        reach.is_some_and(|reach| reach <= LEAST_COST.max(PRECISION * slope.centre))
    })
}

pub fn cost(operation: OperationTrials<'_>, service: &str, delays: &[f64]) -> Option<DelayCost> {
    let slope = slope(delays, &operation.rounds())?;
    // The longer the delay, the less can calls that are sent together seem to follow one another.
    let counted = operation.runs.iter().rev().find_map(|run| {
        let counts = run.counts.as_ref().filter(|counts| counts.services.iter().any(|own| own == service))?;
        counts.operations.iter().find(|counted| counted.name == operation.name && !counted.requests.is_empty())
    });
    let round_trips = counted.map(|counted| typical(counted, |request| round_trips_in_a_row(request, service)));
    Some(DelayCost { ms_per_ms: slope.centre, interval: slope.interval(CONFIDENCE), round_trips })
}

/// Even one round trip in a long operation is growth, so the slope decides and not the share that it adds.
pub fn curve_of(operation: OperationTrials<'_>, delays: &[f64], cost: Option<DelayCost>) -> CostCurve {
    let Some(DelayCost { interval: Some([low, high]), round_trips, .. }) = cost else { return CostCurve::default() };
    let fitted = curve(delays, &operation.rounds());
    // A round trip that was counted pays the delay, even where noise hides that.
    let is_counted = round_trips.is_some_and(|trips| trips > 0.0 && trips <= high);
    if low <= LEAST_COST && !is_counted {
        let is_flat = high < MOST_FLAT_COST || round_trips == Some(0.0);
        let growth = if is_flat { GrowthClass::Flat } else { GrowthClass::Inconclusive };
        return CostCurve { growth, rise: None, jump: None, ..fitted };
    }
    match fitted.growth {
        GrowthClass::Linear | GrowthClass::Superlinear => fitted,
        _ if fitted.jump.is_some() => fitted,
        _ => CostCurve { growth: GrowthClass::Linear, rise: fitted.rise, ..CostCurve::default() },
    }
}

/// The longest chain of round trips to a service, each of which began after the one before had ended.
pub fn round_trips_in_a_row(request: &CountedRequest, service: &str) -> f64 {
    let mut trips: indexmap::IndexMap<u64, [f64; 2]> = Default::default();
    for call in request.calls.iter().filter(|call| call.statement.service == service) {
        let trip = trips.entry(call.round_trip).or_insert([call.start_ms; 2]);
        trip[1] = trip[1].max(call.start_ms + call.ms);
    }
    trips.sort_by(|_, a, _, b| a[1].total_cmp(&b[1]));
    let (mut count, mut free_at) = (0.0, f64::MIN);
    for [start, end] in trips.into_values() {
        if start >= free_at && end <= request.latency_ms {
            (count, free_at) = (count + 1.0, end);
        }
    }
    count
}

/// The one with the most operations, and of those the one that the delay slows most.
pub fn loaded_workload(runs: &[Run]) -> Option<&str> {
    let added_ms = |name: &String| {
        let own = OperationTrials { name, runs };
        let ends = own.typical_ms(0).zip(own.typical_ms(own.measured_sizes().saturating_sub(1)));
        ends.map_or(0.0, |(near, far)| far - near)
    };
    let ranked = runs[0]
        .config
        .workloads
        .iter()
        .map(|(name, weights)| (name.as_str(), weights.len(), weights.keys().map(added_ms).sum::<f64>()));
    ranked.max_by(|a, b| a.1.cmp(&b.1).then(a.2.total_cmp(&b.2))).map(|(name, ..)| name)
}

fn loaded(run: &Run) -> impl Iterator<Item = &Trial> {
    run.trials.iter().filter(|trial| trial.purpose == Purpose::Observe)
}

fn most_clients(config: &Config) -> Level {
    config.values[config.values.len() - 1]
}

/// Whether the server held the trial back, and not the number of its clients.
fn had_a_queue(runs: &[Run], size: usize, trial: &Trial) -> bool {
    let alone_ms: f64 = operations(runs).map(|own| share(trial, own.name) * own.mean_ms(size).unwrap_or(0.0)).sum();
    error_rate(trial).is_some_and(|rate| rate > OVERLOAD_ERRORS)
        || trial.service_ms().is_none_or(|ms| ms >= QUEUING * alone_ms)
}

/// The trials to which more clients could not, or may not, be added.
pub fn at_the_limit(runs: &[Run], size: usize) -> impl Iterator<Item = &Trial> {
    let most = most_clients(&runs[0].config);
    loaded(&runs[size]).filter(move |trial| trial.value >= most || had_a_queue(runs, size, trial))
}

pub fn next_clients(runs: &[Run], size: usize) -> Level {
    let clients = match loaded(&runs[size]).last() {
        Some(last) if had_a_queue(runs, size, last) => last.value.0,
        Some(last) => MORE_CLIENTS * last.value.0,
        None => FIRST_CLIENTS,
    };
    Level(clients.min(most_clients(&runs[0].config).0))
}

pub fn limit(runs: &[Run], size: usize, delay: Level) -> Option<LimitAtDelay> {
    let run = &runs[size];
    let mut trials: Vec<&Trial> = at_the_limit(runs, size).collect();
    if trials.is_empty() {
        trials.extend(loaded(run).last());
    }
    trials.retain(|trial| trial.was_measured() && trial.times.window_ms > 0.0);
    trials.sort_by(|a, b| a.throughput().total_cmp(&b.throughput()));
    let trial = *trials.get(trials.len() / 2)?;
    let series = as_a_series(run, trial);
    let point = series.points.first()?;
    let observed = ObservedTrial::new(trial, point, run.counts.as_ref()?);
    let pool = full_pool(&observed).map(|pool| ExhaustedPool {
        service: pool.service.into(),
        connections: pool.size,
        held_ms: observed.per_operation(pool.totals.taken_ms),
    });
    let evidence = point.bottleneck.evidence.replace(WHAT_IT_WAITS_FOR, "");
    Some(LimitAtDelay {
        size: delay,
        workload: trial.workload.clone(),
        throughput: trial.throughput(),
        trials: trials.len(),
        clients: trial.workers.len(),
        lower_bound: !had_a_queue(runs, size, trial),
        errors: trial.counts.errors,
        pool,
        busy_workers: observed.busy_workers(),
        bottleneck: Bottleneck { evidence, ..point.bottleneck.clone() },
    })
}
