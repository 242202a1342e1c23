//! The walk up a series' values to where latency turns.

use super::assessment::Qualification;
use crate::analysis::diagnose::attribution::{Excess, Symptom, own_delay_ms};
use crate::analysis::diagnose::stations::Stations;
use crate::analysis::stats::pool::Pool;
use crate::analysis::{Assessment, Bracket, KneeRule, KneeStatus, LimitedBy, Point, Reason, Series};
use crate::record::{Config, KneeRules, Level, Parameter};

/// A p99 rests on one sample in a hundred, so the rules ask for this many.
pub const KNEE_SAMPLES: u64 = 1_000;
/// With fewer, down to this many, a rule fires only on a rise so gross that it needs no exact p99.
const FEWEST_SAMPLES: u64 = 100;
/// A jump in p99 that the generator caused is passed over. With this much lateness it also spoils the point.
const GROSS_LATENESS_MS: f64 = 50.0;

/// What the rules make of one point.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Fine,
    Fired(KneeRule),
    Unclear(Doubt),
}

/// Why a point says nothing about the knee.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    NotMeasured,
    FewSamples,
    Interference,
    /// It did not qualify for a reason that says nothing of latency.
    Unqualified,
}

/// Where the walk ended. The numbers are positions among the points.
#[derive(Clone, Copy, PartialEq)]
pub enum KneeSearch {
    /// `fine` is the last point before it that is known to lie under the knee.
    Found {
        at: usize,
        fine: Option<usize>,
        rule: KneeRule,
    },
    FailedFirst(usize),
    NotReached,
    Unclear(usize, Doubt),
    NoRule,
}

impl KneeSearch {
    pub fn position(self) -> Option<usize> {
        if let Self::Found { at, .. } = self { Some(at) } else { None }
    }

    pub fn status(self) -> KneeStatus {
        match self {
            Self::Found { .. } => KneeStatus::Found,
            Self::FailedFirst(_) => KneeStatus::FailedFirst,
            Self::NotReached => KneeStatus::NotReached,
            Self::Unclear(..) | Self::NoRule => KneeStatus::Undetermined,
        }
    }
}

pub fn has_rule(config: &Config) -> bool {
    config.parameter != Parameter::MaxInFlight && (config.knee.p99_ms.is_some() || config.knee.factor.is_some())
}

/// The rule that a point's figures fire, whoever answers for them, the limit first.
fn fired(rules: KneeRules, point: &Point, previous: Option<&Point>) -> Option<(KneeRule, Excess)> {
    let observed_ms = point.latency_ms.p99?;
    let limit = rules.p99_ms.filter(|&limit| observed_ms > limit && is_surely_over(point, limit));
    let over_limit = limit.map(|limit_ms| (KneeRule::Limit, Excess { q: 0.99, observed_ms, limit_ms }));
    over_limit.or_else(|| Some((KneeRule::Factor, growth(rules, previous?, point)?)))
}

/// The excess of a point whose p99 is the factor times that of a lighter one.
fn growth(rules: KneeRules, base: &Point, point: &Point) -> Option<Excess> {
    let (observed_ms, grown) = (point.latency_ms.p99?, base.latency_ms.p99? * rules.factor?);
    let is_sure = if base.samples.min(point.samples) >= KNEE_SAMPLES {
        true
    } else {
        let base_ms = if base.samples >= KNEE_SAMPLES { base.latency_ms.p99? } else { base.latency_ms.max? };
        // A few hundred samples have seen the base's p99, and fewer may not have.
        let is_comparable = base.samples >= KNEE_SAMPLES / 2 && point.samples >= KNEE_SAMPLES;
        let own_ms = if is_comparable { observed_ms } else { point.latency_ms.p95? };
        base.samples.min(point.samples) >= FEWEST_SAMPLES && own_ms >= base_ms * rules.factor?
    };
    let has_grown = observed_ms >= grown && observed_ms > rules.floor_ms && base.differs_from(point)?;
    let limit_ms = grown.max(rules.floor_ms);
    (is_sure && has_grown && base.held_rate != Some(false)).then_some(Excess { q: 0.99, observed_ms, limit_ms })
}

/// With few samples, five times as many as a p99 allows have to be over the limit, and not in one bad moment.
fn is_surely_over(point: &Point, limit_ms: f64) -> bool {
    let figures = &point.latency_ms;
    let is_gross = figures.p95 > Some(limit_ms) && figures.p99_interval.is_some_and(|[low, _]| low > limit_ms);
    point.samples >= KNEE_SAMPLES || (point.samples >= FEWEST_SAMPLES && is_gross)
}

/// The nearest lighter point from which p99 has grown by the factor.
pub fn gradual_base(rules: KneeRules, points: &[Point], at: usize) -> Option<(&Point, Excess)> {
    points[..at].iter().rev().find_map(|base| Some((base, growth(rules, base, &points[at])?)))
}

/// Applies the rules to one point. If the generator or the host fired one, that goes into the judgement.
pub fn read(
    stations: &Stations<'_>,
    point: &Point,
    previous: Option<&Point>,
    judgement: &mut Qualification,
) -> Reading {
    let (pool, config) = (stations.pool, stations.pool.context.config);
    if pool.trials.is_empty() || !has_rule(config) {
        return Reading::Unclear(Doubt::NotMeasured);
    }
    if judgement.interference.is_some() {
        return Reading::Unclear(Doubt::Interference);
    }
    let Some((rule, excess)) = fired(config.knee, point, previous) else {
        return if point.samples < KNEE_SAMPLES { Reading::Unclear(Doubt::FewSamples) } else { Reading::Fine };
    };
    let Some(interference) = stations.interference(Symptom::Latency(excess)) else { return Reading::Fired(rule) };
    let is_jitter = rule == KneeRule::Factor
        && interference.reason == Reason::GeneratorLimited
        && own_delay_ms(pool, 0.99) < GROSS_LATENESS_MS;
    if is_jitter {
        judgement.notes.push(format!("The jump in p99 is not taken for the knee. {}", interference.note()));
    } else {
        judgement.spoil(interference);
    }
    Reading::Unclear(Doubt::Interference)
}

/// In a close list p99 never jumps from one value to the next, so its climb over several counts instead.
pub fn find(config: &Config, points: &[Point], pools: &[Pool<'_>], readings: &[Reading]) -> KneeSearch {
    let outcome = walk(config, points, readings);
    let end = match outcome {
        KneeSearch::Found { .. } | KneeSearch::NoRule => return outcome,
        KneeSearch::FailedFirst(at) => at + 1,
        KneeSearch::NotReached | KneeSearch::Unclear(..) => points.len(),
    };
    let is_fine = |&at: &usize| readings[at] == Reading::Fine;
    let has_climbed = |&at: &usize| {
        let excess = gradual_base(config.knee, points, at).map(|(_, excess)| Symptom::Latency(excess));
        excess.is_some_and(|excess| Stations::of(&pools[at]).interference(excess).is_none())
    };
    let found = |at| KneeSearch::Found { at, fine: (0..at).rfind(is_fine), rule: KneeRule::Gradual };
    (0..end).filter(is_fine).find(has_climbed).map_or(outcome, found)
}

fn walk(config: &Config, points: &[Point], readings: &[Reading]) -> KneeSearch {
    if !has_rule(config) {
        return KneeSearch::NoRule;
    }
    let (mut fine, mut unclear) = (None, None);
    for (at, (point, reading)) in points.iter().zip(readings).enumerate() {
        let doubt = match *reading {
            Reading::Fired(rule) => {
                // A jump shows that the load before it lies under the knee, however few samples it has.
                let base = at.checked_sub(1).filter(|&base| is_base_of_jump(config.knee, &points[base], point));
                return KneeSearch::Found { at, fine: base.or(fine), rule };
            }
            _ if point.failed_under_load() => return KneeSearch::FailedFirst(at),
            Reading::Unclear(Doubt::NotMeasured) => return KneeSearch::Unclear(at, Doubt::NotMeasured),
            Reading::Unclear(doubt) => Some(doubt),
            Reading::Fine => {
                fine = Some(at);
                (point.assessment != Assessment::Passed).then_some(Doubt::Unqualified)
            }
        };
        // Interference says more than a thin point before it.
        if let Some(doubt) = doubt
            && (unclear.is_none() || doubt == Doubt::Interference)
        {
            unclear = Some(KneeSearch::Unclear(at, doubt));
        }
        if doubt == Some(Doubt::Interference)
            && points.get(at + 1).is_some_and(|next| next.assessment == Assessment::NotRun)
        {
            break;
        }
    }
    let applies = points.len() > usize::from(config.knee.p99_ms.is_none());
    unclear.unwrap_or(if applies { KneeSearch::NotReached } else { KneeSearch::NoRule })
}

fn is_base_of_jump(rules: KneeRules, base: &Point, point: &Point) -> bool {
    let is_under_limit = rules.p99_ms.is_none_or(|limit| base.latency_ms.p99 <= Some(limit));
    base.samples < KNEE_SAMPLES && base.passed() && is_under_limit && growth(rules, base, point).is_some()
}

/// Where the knee lies, given how the walk ended. A failure is past the knee too. `fine` is a value that the walk
/// found to be under it.
pub fn bracket(series: &Series, fine: Option<Level>) -> Bracket {
    let points = &series.points;
    let upper = match series.knee_status {
        KneeStatus::Found => series.knee.map(|knee| knee.value),
        KneeStatus::FailedFirst => points.iter().find(|point| point.failed_under_load()).map(|point| point.value),
        _ => None,
    };
    let walked = points.iter().take_while(|point| point.samples > 0 && upper.is_none_or(|upper| point.value < upper));
    let is_known = |point: &&Point| point.passed() && (point.samples >= KNEE_SAMPLES || Some(point.value) == fine);
    let lower = walked.filter(is_known).last().map(|point| point.value);
    let limited_by = match points.get(series.count_up_to(lower)) {
        None => Some(LimitedBy::HighestValue),
        Some(next) if Some(next.value) == upper => lower.is_none().then_some(LimitedBy::LowestValue),
        Some(next) if next.passed() => Some(LimitedBy::TooFewSamples),
        Some(next) => Some(next.obstacle()),
    };
    Bracket { lower, upper, limited_by }
}
