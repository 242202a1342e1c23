//! One workload's points, and what they say together: capacity, saturation and the knee.

use super::assessment::{judge, stop_reason};
use super::knee::{self, Outcome, Reading};
use crate::analysis::stats::interval::BUCKET_WIDTH;
use crate::analysis::stats::pool::{Pool, Setting, pooled};
use crate::analysis::{Bracket, Capacity, Knee, LimitedBy, Point, Reason, Series, Stopped, highest, total};
use crate::analysis::{diagnose::bottleneck, explain::sentence, stats::figures};
use crate::record::{Config, Finding, Level, MergedShard, Parameter, Run, Trial};
use serde::{Deserialize as _, Deserializer};
use std::collections::{BTreeSet, HashMap};

/// Why a run claims no capacity, if it does not, as the end of a sentence.
pub fn no_claim(config: &Config, shards: &[MergedShard]) -> Option<String> {
    if config.debug_build {
        Some("a debug build took part".into())
    } else if config.timings {
        Some("phase timings were on, which changes the work".into())
    } else {
        partial_shards(config, shards).map(|(held, count)| format!("this is only {held} of {count} shards"))
    }
}

/// How many shards a run holds and of how many, unless it holds them all.
pub fn partial_shards(config: &Config, shards: &[MergedShard]) -> Option<(usize, u32)> {
    let held = shards.iter().map(|shard| shard.index).collect::<BTreeSet<_>>().len().max(1);
    let count = config.shard.map(|shard| shard.count).or(shards.first().map(|shard| shard.count))?;
    (held < count as usize).then_some((held, count))
}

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
        sentence: String::new(),
        capacity: claims.then(|| Capacity {
            value: bracket.lower,
            ceiling_not_reached: bracket.limited_by == Some(LimitedBy::HighestValue),
        }),
        bracket,
        died: sentence::death(&config.parameter, &points),
        saturation: saturation(&points).filter(|_| !config.is_open_loop()),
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
    };
    series.sentence = sentence::sentence(run, &series, outcome, no_claim, findings);
    series
}

fn points(run: &Run, workload: &str, trials: &[Vec<Trial>]) -> (Vec<Point>, Outcome) {
    let config = &run.config;
    let mut points: Vec<Point> = Vec::new();
    let (mut readings, mut grounds) = (Vec::new(), Vec::new());
    let mut lighter_service_ms = None;
    for (&value, trials) in config.values.iter().zip(trials) {
        let setting = Setting { config, workload, value, host_cores: run.host.cores, lighter_service_ms };
        let pool = Pool::new(setting, pooled(trials));
        let mut point = figures::figures(&pool, trials);
        point.differs_from_previous = points.last().and_then(|previous| differ(previous, &point));
        let mut judgement = judge(setting, trials);
        readings.push(knee::read(&pool, &point, points.last(), &mut judgement));
        points.push(Point {
            assessment: judgement.assessment,
            reasons: judgement.reasons,
            notes: judgement.notes,
            ..point
        });
        lighter_service_ms = lighter_service_ms.into_iter().chain(pool.service.mean_ms()).reduce(f64::min);
        grounds.push((pool, judgement.excuse));
    }
    for (at, (pool, excuse)) in grounds.iter().enumerate() {
        let turned = matches!(readings[at], Reading::Fired(_));
        points[at].bottleneck = bottleneck::diagnose(pool, excuse.as_ref(), &points, at, turned);
    }
    let outcome = knee::walk(config, &points, &readings);
    (points, outcome)
}

fn differ(a: &Point, b: &Point) -> Option<bool> {
    let (a, b) = (a.latency_ms.p99_interval?, b.latency_ms.p99_interval?);
    // Two bounds in one bucket can differ, because neither is ever above its own histogram's maximum.
    Some(a[1] * (1.0 + BUCKET_WIDTH) < b[0] || b[1] * (1.0 + BUCKET_WIDTH) < a[0])
}

/// Reads a report's series, and works out the fields that reports of the first release lack.
pub fn read_saved<'de, D: Deserializer<'de>>(saved: D) -> Result<Vec<Series>, D::Error> {
    let mut all = Vec::<Series>::deserialize(saved)?;
    for series in all.iter_mut().filter(|series| series.bracket == Bracket::default()) {
        series.bracket = series.capacity.map_or(Bracket::UNCLAIMED, |_| Bracket::of_capacity(&series.points));
        series.died = sentence::death(&series.parameter, &series.points);
        for point in &mut series.points {
            point.reconnects = total(point.trials.iter().map(|trial| trial.reconnects));
        }
    }
    Ok(all)
}

/// A window in which the server died is partly empty, so its throughput is no figure of the server's.
pub fn steady_throughput(point: &Point) -> Option<f64> {
    point.throughput.filter(|_| !point.reasons.contains(&Reason::ServerDied))
}

pub fn best_throughput(points: &[Point]) -> Option<f64> {
    highest(points.iter().filter_map(steady_throughput))
}

fn saturation(points: &[Point]) -> Option<Level> {
    let best = best_throughput(points).filter(|&best| best > 0.0)?;
    points.iter().find(|point| steady_throughput(point) >= Some(0.95 * best)).map(|point| point.value)
}
