//! One workload's points, and what they say together: capacity, saturation and the knee.

use super::capacity::assessment::{judge, stop_reason};
use super::capacity::bracket::no_claim;
use super::capacity::knee::{self, Outcome, Reading};
use super::diagnose::{bottleneck::diagnose, stations::Stations};
use super::explain::sentence;
use super::stats::pool::{PointContext, Pool, pooled};
use super::stats::{figures, interval::BUCKET_WIDTH};
use super::{
    Assessment, Attribution, BottleneckKind, Bracket, Capacity, Knee, KneeStatus, LimitedBy, Point, Series, Stopped,
};
use crate::record::{Finding, Level, Parameter, Run, Trial};
use serde::{Deserialize as _, Deserializer};
use std::collections::HashMap;

/// The share of the best throughput at which a closed loop counts as saturated.
const SATURATED: f64 = 0.95;

/// `trials` are this workload's, by repeat.
pub fn series(run: &Run, workload: &str, trials: Vec<Trial>, findings: &[Finding]) -> Series {
    let config = &run.config;
    let mut by_value: HashMap<u64, Vec<Trial>> = HashMap::new();
    for trial in trials {
        by_value.entry(trial.value.0.to_bits()).or_default().push(trial);
    }
    let trials: Vec<Vec<Trial>> =
        config.values.iter().map(|value| by_value.remove(&value.0.to_bits()).unwrap_or_default()).collect();
    let (mut points, outcome) = points(run, workload, &trials);
    points.iter_mut().zip(trials).for_each(|(point, trials)| point.trials = trials);

    let sweeps_connections = config.parameter == Parameter::MaxInFlight;
    let no_claim = no_claim(config, &run.shards);
    let claims = no_claim.is_none() && !sweeps_connections;
    let bracket = if claims { Bracket::of_capacity(&points) } else { Bracket::UNCLAIMED };
    let mut series = Series {
        workload: workload.to_owned(),
        parameter: config.parameter.clone(),
        capacity: claims.then(|| Capacity {
            value: bracket.lower,
            ceiling_not_reached: bracket.limited_by == Some(LimitedBy::HighestValue),
        }),
        bracket,
        sufficient: points.iter().find(|point| sweeps_connections && point.passed()).map(|point| point.value),
        knee_status: outcome.status(),
        knee: match outcome {
            Outcome::Found { at, rule, .. } => {
                Some(Knee { value: points[at].value, previous: points[..at].last().map(|point| point.value), rule })
            }
            _ => None,
        },
        stopped: points.iter().find_map(|point| {
            let reason = point.trials.iter().find_map(|trial| stop_reason(config, trial))?;
            Some(Stopped { value: point.value, reason })
        }),
        points,
        ..Series::default()
    };
    summarise(&mut series, outcome != Outcome::NoRule);
    series.saturation = saturation(&series).filter(|_| !config.is_open_loop());
    series.sentence = sentence::sentence(run, &series, outcome, no_claim, findings);
    series
}

fn points(run: &Run, workload: &str, trials: &[Vec<Trial>]) -> (Vec<Point>, Outcome) {
    let config = &run.config;
    let mut points: Vec<Point> = Vec::new();
    let (mut readings, mut grounds) = (Vec::new(), Vec::new());
    let mut lighter_service_ms = None;
    for (&value, trials) in config.values.iter().zip(trials) {
        let context = PointContext { config, workload, value, host_cores: run.host.cores, lighter_service_ms };
        let pool = Pool::new(context, pooled(trials));
        let mut point = figures::figures(&pool, trials);
        point.differs_from_previous = points.last().and_then(|previous| differ(previous, &point));
        let mut judgement = judge(context, trials);
        readings.push(knee::read(&Stations::of(&pool), &point, points.last(), &mut judgement));
        points.push(Point {
            assessment: judgement.assessment,
            reasons: judgement.reasons,
            notes: judgement.notes,
            ..point
        });
        lighter_service_ms = lighter_service_ms.into_iter().chain(pool.service.mean_ms()).reduce(f64::min);
        grounds.push((pool, judgement.interference));
    }
    for (at, (pool, interference)) in grounds.into_iter().enumerate() {
        let turned = matches!(readings[at], Reading::Fired(_));
        (points[at].attribution, points[at].bottleneck) =
            diagnose(&Stations::of(&pool), interference, (&points, at), turned);
    }
    let outcome = knee::walk(config, &points, &readings);
    (points, outcome)
}

fn differ(a: &Point, b: &Point) -> Option<bool> {
    let (a, b) = (a.latency_ms.p99_interval?, b.latency_ms.p99_interval?);
    // Two bounds in one bucket can differ, because neither is ever above its own histogram's maximum.
    Some(a[1] * (1.0 + BUCKET_WIDTH) < b[0] || b[1] * (1.0 + BUCKET_WIDTH) < a[0])
}

/// Fills in what follows from the points and the knee alone.
fn summarise(series: &mut Series, has_knee_rule: bool) {
    let points = &series.points;
    let measured = || points.iter().filter(|point| point.samples > 0);
    let first_failure = measured().find(|point| point.assessment == Assessment::Failed);
    let telling = first_failure.or(measured().next_back()).map(|point| point.value);
    series.bottleneck_at = series.knee.map(|knee| knee.value).or(telling);
    let throughputs = points.iter().rev().filter_map(|point| Some((point.steady_throughput()?, point.value)));
    series.peak = throughputs.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, value)| value);
    let trials = points.iter().flat_map(|point| &point.trials);
    series.verified_trials = trials.filter(|trial| trial.failure.is_none()).count() as u64;
    series.died = sentence::death(&series.parameter, points);
    series.knee_bracket = if has_knee_rule { knee::bracket(series) } else { Bracket::UNCLAIMED };
}

fn saturation(series: &Series) -> Option<Level> {
    let best = series.best_throughput().filter(|&best| best > 0.0)?;
    series.points.iter().find(|point| point.steady_throughput() >= Some(SATURATED * best)).map(|point| point.value)
}

/// Reads a report's series, and works out the fields that reports of the first release lack.
pub fn read_saved<'de, D: Deserializer<'de>>(saved: D) -> Result<Vec<Series>, D::Error> {
    let mut all = Vec::<Series>::deserialize(saved)?;
    for series in all.iter_mut().filter(|series| series.bracket == Bracket::default()) {
        series.bracket = series.capacity.map_or(Bracket::UNCLAIMED, |_| Bracket::of_capacity(&series.points));
        summarise(series, series.parameter == Parameter::Rate || series.knee_status != KneeStatus::Undetermined);
        for point in &mut series.points {
            point.reconnects = super::total(point.trials.iter().map(|trial| trial.reconnects));
            if point.bottleneck.kind == BottleneckKind::Generator {
                point.attribution = Attribution::Generator;
            }
        }
    }
    Ok(all)
}
