//! The walk up a series' values to where latency turns.

use super::assessment::Judgement;
use crate::analysis::diagnose::attribution::Excess;
use crate::analysis::stats::pool::Pool;
use crate::analysis::{Assessment, KneeRule, KneeStatus, Point, Reason};
use crate::record::{Config, KneeRules, Parameter};

/// A p99 rests on one sample in a hundred, so the rules ask for this many.
pub const KNEE_SAMPLES: u64 = 1_000;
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
    Generator,
    /// It did not qualify for a reason that says nothing of latency.
    Unqualified,
}

/// Where the walk ended. The numbers are positions among the points.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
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

impl Outcome {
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

/// Whether the server fell short under this load. One that never started says nothing about load.
pub fn failed_under_load(point: &Point) -> bool {
    let is_about_load =
        |reason: &Reason| !matches!(reason, Reason::Setup | Reason::MissingRepeat | Reason::TooFewSamples);
    point.assessment == Assessment::Failed && point.reasons.iter().any(is_about_load)
}

/// The rules that a point's figures fire, whoever is to blame, the limit first.
fn fired(rules: KneeRules, point: &Point, previous: Option<&Point>) -> Vec<(KneeRule, Excess)> {
    let Some(p99) = point.latency_ms.p99 else { return Vec::new() };
    let base = previous.filter(|base| base.samples >= KNEE_SAMPLES && base.held_rate != Some(false));
    let grown = base.and_then(|base| Some(base.latency_ms.p99? * rules.factor?));
    let factor =
        grown.filter(|&grown| p99 >= grown && p99 > rules.floor_ms && point.differs_from_previous == Some(true));
    let limits = [
        (KneeRule::Limit, rules.p99_ms.filter(|&limit| p99 > limit)),
        (KneeRule::Factor, factor.map(|grown| grown.max(rules.floor_ms))),
    ];
    let excess = |limit_ms| Excess { q: 0.99, observed_ms: p99, limit_ms };
    limits.into_iter().filter_map(|(rule, limit)| Some((rule, excess(limit?)))).collect()
}

/// Applies the rules to one point. If the generator fired one, that goes into the judgement.
pub fn read(pool: &Pool<'_>, point: &Point, previous: Option<&Point>, judgement: &mut Judgement) -> Reading {
    let config = pool.setting.config;
    if pool.trials.is_empty() || !has_rule(config) {
        return Reading::Unclear(Doubt::NotMeasured);
    }
    if judgement.excuse.is_some() {
        return Reading::Unclear(Doubt::Generator);
    }
    if point.samples < KNEE_SAMPLES {
        return Reading::Unclear(Doubt::FewSamples);
    }
    let Some(&(rule, excess)) = fired(config.knee, point, previous).first() else { return Reading::Fine };
    let Some(excuse) = pool.excuse_for_latency(excess) else { return Reading::Fired(rule) };
    let is_jitter = rule == KneeRule::Factor
        && excuse.reason == Reason::GeneratorLimited
        && pool.own_delay_ms(0.99) < GROSS_LATENESS_MS;
    if is_jitter {
        judgement.notes.push(format!("The jump in p99 is not taken for the knee. {}", excuse.note()));
    } else {
        judgement.spoil(excuse);
    }
    Reading::Unclear(Doubt::Generator)
}

pub fn walk(config: &Config, points: &[Point], readings: &[Reading]) -> Outcome {
    if !has_rule(config) {
        return Outcome::NoRule;
    }
    let (mut fine, mut unclear) = (None, None);
    for (at, (point, reading)) in points.iter().zip(readings).enumerate() {
        let doubt = match *reading {
            Reading::Fired(rule) => return Outcome::Found { at, fine, rule },
            _ if failed_under_load(point) => return Outcome::FailedFirst(at),
            Reading::Unclear(Doubt::NotMeasured) => return Outcome::Unclear(at, Doubt::NotMeasured),
            Reading::Unclear(doubt) => Some(doubt),
            Reading::Fine => {
                fine = Some(at);
                (point.assessment != Assessment::Passed).then_some(Doubt::Unqualified)
            }
        };
        // A limit of the generator says more than a thin point before it.
        if let Some(doubt) = doubt
            && (unclear.is_none() || doubt == Doubt::Generator)
        {
            unclear = Some(Outcome::Unclear(at, doubt));
        }
        if doubt == Some(Doubt::Generator)
            && points.get(at + 1).is_some_and(|next| next.assessment == Assessment::NotRun)
        {
            break;
        }
    }
    let applies = points.len() > usize::from(config.knee.p99_ms.is_none());
    unclear.unwrap_or(if applies { Outcome::NotReached } else { Outcome::NoRule })
}

/// Whether a limit of the generator left the point inconclusive.
pub fn is_spoiled(point: &Point) -> bool {
    point.reasons.iter().any(|reason| matches!(reason, Reason::GeneratorLimited | Reason::InFlightLimited))
}
