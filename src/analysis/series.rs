//! One workload's points, and what they say together: capacity, saturation and the knee.

use super::capacity::assessment::{judge_with, stop_reason};
use super::capacity::bracket::no_claim;
use super::capacity::knee::{self, KneeSearch, Reading};
use super::capacity::rare_errors::RareErrors;
use super::capacity::search::Evidence;
use super::capacity::warming::is_superseded;
use super::diagnose::{bottleneck::diagnose, stations::Stations};
use super::explain::{self, sentence};
use super::stats::figures;
use super::stats::pool::{PointContext, Pool, pooled};
use super::{Assessment, Bracket, Capacity, Knee, KneeStatus, LimitedBy, Point, Series, Stopped};
use crate::record::{Config, Finding, Level, Mode, Parameter, Purpose, Run, Status, Trial};

use std::collections::HashMap;

/// The share of the best throughput at which a closed loop counts as saturated.
const SATURATED: f64 = 0.95;

/// `trials` are this workload's, by repeat.
pub fn series(run: &Run, workload: &str, trials: Vec<Trial>, findings: &[Finding]) -> Series {
    match Evidence::of(run, workload, &trials) {
        Some(evidence) => searched(run, &evidence, findings),
        None => swept(run, workload, trials, findings),
    }
}

fn swept(run: &Run, workload: &str, trials: Vec<Trial>, findings: &[Finding]) -> Series {
    let config = &run.config;
    let (long_lives, trials): (Vec<_>, Vec<_>) =
        trials.into_iter().partition(|trial| trial.purpose == Purpose::LongLife);
    let is_lengthened = config.longest_warmup_ms.is_some();
    let is_pilot = |trial: &Trial| trial.purpose == Purpose::Pilot || (is_lengthened && is_superseded(trial, &trials));
    let mut are_pilots = trials.iter().map(is_pilot).collect::<Vec<_>>().into_iter();
    let (pilots, trials): (Vec<_>, Vec<_>) = trials.into_iter().partition(|_| are_pilots.next() == Some(true));
    let mut values = config.values.clone();
    if config.sampling().is_some_and(|sampling| sampling.picks_load) {
        values = trials.iter().map(|trial| trial.value).collect();
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        values.dedup();
    }
    let mut by_value: HashMap<u64, Vec<Trial>> = HashMap::new();
    for trial in trials {
        by_value.entry(trial.value.0.to_bits()).or_default().push(trial);
    }
    let trials: Vec<Vec<Trial>> =
        values.iter().map(|value| by_value.remove(&value.0.to_bits()).unwrap_or_default()).collect();
    let loads = values.iter().zip(&trials).map(|(&value, trials)| (value, trials.iter().collect(), RareErrors::Fail));
    let (mut points, outcome) = points(run, workload, loads, None);
    for (point, trials) in points.iter_mut().zip(trials) {
        point.trials = trials;
    }

    let sweeps_connections = config.parameter == Parameter::MaxInFlight;
    let no_claim = no_claim(config, &run.shards);
    let bracket = (no_claim.is_none() && !sweeps_connections).then(|| Bracket::of_capacity(&points));
    let mut series = Series {
        sufficient: points.iter().find(|point| sweeps_connections && point.passed()).map(|point| point.value),
        knee_status: outcome.status(),
        knee: match outcome {
            KneeSearch::Found { at, rule, .. } => {
                Some(Knee { value: points[at].value, previous: points[..at].last().map(|point| point.value), rule })
            }
            _ => None,
        },
        stopped: points.iter().find_map(|point| {
            let reason = point.trials.iter().find_map(|trial| stop_reason(config, trial))?;
            Some(Stopped { value: point.value, reason })
        }),
        pilots,
        long_lives,
        ..claiming(config, workload, bracket, points)
    };
    summarise(&mut series, outcome != KneeSearch::NoRule);
    if let KneeSearch::Found { fine: Some(fine), .. } = outcome {
        series.knee_bracket = knee::bracket(&series, Some(series.points[fine].value));
    }
    series.saturation = saturation(&series).filter(|_| config.is_flat_out(workload));

    series.sentence = sentence::sentence(run, &series, outcome, no_claim, findings);
    series
}

fn searched(run: &Run, evidence: &Evidence<'_>, findings: &[Finding]) -> Series {
    let (bracket, no_claim) = (evidence.bracket(run.status), no_claim(&run.config, &run.shards));
    let searched = evidence.loads.iter().map(|tried| (tried.value, tried.deciding(), tried.rare_errors));
    let light = evidence.light.iter().map(|&trial| (trial.value, vec![trial], RareErrors::Excused));
    let mut loads: Vec<_> = searched.chain(light).collect();
    loads.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
    let (mut points, _) = points(run, evidence.workload, loads.into_iter(), evidence.service_ms);
    for point in &mut points {
        let is_here = |trial: &&Trial| trial.value == point.value && trial.purpose != Purpose::Estimate;
        point.trials = evidence.trials().filter(is_here).cloned().collect();
        evidence.qualify(point, bracket);
    }
    let mut series = Series {
        estimate: evidence.estimate.cloned(),
        ..claiming(&run.config, evidence.workload, no_claim.is_none().then_some(bracket), points)
    };
    summarise(&mut series, false);
    series.bottleneck_at = evidence.telling_load().or(series.bottleneck_at);
    series.sentence = explain::search::sentence(run, &series, evidence, no_claim, findings);
    series
}

/// A series with its capacity, if it claims one.
fn claiming(config: &Config, workload: &str, bracket: Option<Bracket>, points: Vec<Point>) -> Series {
    let capacity = |bracket: Bracket| Capacity {
        value: bracket.lower,
        ceiling_not_reached: bracket.limited_by == Some(LimitedBy::HighestValue),
    };
    Series {
        workload: workload.to_owned(),
        parameter: config.parameter.clone(),
        capacity: bracket.map(capacity),
        bracket: bracket.unwrap_or(Bracket::UNCLAIMED),
        points,
        ..Series::default()
    }
}

/// `loads` are ascending, each with the trials that its figures come from.
fn points<'a>(
    run: &'a Run,
    workload: &'a str,
    loads: impl Iterator<Item = (Level, Vec<&'a Trial>, RareErrors)>,
    mut lighter_service_ms: Option<f64>,
) -> (Vec<Point>, KneeSearch) {
    let config = &run.config;
    let mut points: Vec<Point> = Vec::new();
    let (mut readings, mut pools, mut interferences) = (Vec::new(), Vec::new(), Vec::new());
    for (value, trials, rare_errors) in loads {
        let context = PointContext { config, workload, value, host_cores: run.host.cores, lighter_service_ms };
        let pool = Pool::new(context, pooled(&trials));
        let mut point = figures::figures(&pool, &trials);
        point.differs_from_previous = points.last().and_then(|previous| previous.differs_from(&point));
        let mut judgement = judge_with(context, &trials, rare_errors);
        readings.push(knee::read(&Stations::of(&pool), &point, points.last(), &mut judgement));
        points.push(Point {
            assessment: judgement.assessment,
            reasons: judgement.reasons,
            notes: judgement.notes,
            ..point
        });
        if config.search().is_none() {
            lighter_service_ms = lighter_service_ms.into_iter().chain(pool.service.mean_ms()).reduce(f64::min);
        }
        pools.push(pool);
        interferences.push(judgement.interference);
    }
    let outcome = knee::find(config, &points, &pools, &readings);
    for (at, (pool, interference)) in pools.iter().zip(interferences).enumerate() {
        let turned = matches!(readings[at], Reading::Fired(_)) || outcome.position() == Some(at);
        (points[at].attribution, points[at].bottleneck) =
            diagnose(&Stations::of(pool), interference, (&points, at), turned);
    }
    (points, outcome)
}

/// Fills in what follows from the points and the knee alone.
pub fn summarise(series: &mut Series, has_knee_rule: bool) {
    let points = &series.points;
    let measured = || points.iter().filter(|point| point.samples > 0);
    let first_failure = measured().find(|point| point.assessment == Assessment::Failed);
    let telling = first_failure.or(measured().next_back()).map(|point| point.value);
    series.bottleneck_at = series.knee.map(|knee| knee.value).or(telling);
    let throughputs = points.iter().rev().filter_map(|point| Some((point.steady_throughput()?, point.value)));
    series.peak = throughputs.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, value)| value);
    series.verified_trials = series.trials().filter(|trial| trial.checks.failure.is_none()).count() as u64;
    series.died = sentence::death(series);
    series.knee_bracket = if has_knee_rule { knee::bracket(series, None) } else { Bracket::UNCLAIMED };
}

fn saturation(series: &Series) -> Option<Level> {
    let best = series.best_throughput().filter(|&best| best > 0.0)?;
    series.points.iter().find(|point| point.steady_throughput() >= Some(SATURATED * best)).map(|point| point.value)
}

impl Series {
    /// Whether every rate of a sweep lay on one side of the knee. More rates mend no error and no limit of the generator.
    pub(crate) fn missed_the_knee(&self, config: &Config, status: Status) -> bool {
        let Some(first) = self.points.first() else { return false };
        let all_under = self.knee.is_none() && self.points.iter().all(Point::passed);
        let all_over =
            (first.failed_under_load() && first.errors == 0 && first.held_rate.is_some() && self.died.is_none())
                || (self.knee_status == KneeStatus::Found && self.knee_bracket.upper == Some(first.value));
        let is_typed_sweep =
            config.parameter == Parameter::Rate && config.mode == Mode::List && !config.command.is_empty();
        is_typed_sweep && (all_under || all_over) && self.capacity.is_some() && status == Status::Complete
    }
}
