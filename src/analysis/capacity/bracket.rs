//! The one form of a limit: a value known to be under it, one known to be over it, and why either is missing.

use crate::analysis::{Assessment, Bracket, LimitedBy, Point, Reason};
use crate::record::{Config, Level, MergedShard, Pairing};
use std::collections::BTreeSet;

impl Bracket {
    pub(crate) const UNCLAIMED: Self = Self { lower: None, upper: None, limited_by: Some(LimitedBy::NotClaimed) };

    /// The capacity. A failed or missing value is never stepped over; one that only lacked samples is.
    pub(crate) fn of_capacity(points: &[Point]) -> Self {
        let sound = points.iter().take_while(|point| point.passed() || point.reasons == [Reason::TooFewSamples]);
        let reached = sound.enumerate().filter(|(_, point)| point.passed()).last().map_or(0, |(at, _)| at + 1);
        let lower = points[..reached].last().map(|point| point.value);
        let upper = points.iter().find(|point| point.failed_under_load()).map(|point| point.value);
        let limited_by = match points.get(reached) {
            None => Some(LimitedBy::HighestValue),
            Some(next) if next.failed_under_load() => lower.is_none().then_some(LimitedBy::LowestValue),
            Some(next) => Some(next.obstacle()),
        };
        Self { lower, upper, limited_by }
    }

    /// A capacity in a few words, never more exact than is known. `write` gives one value or two with their unit.
    pub(crate) fn describe(self, write: impl Fn(&[Level]) -> String) -> String {
        self.lower.filter(|_| self.limited_by.is_none()).map_or_else(|| self.span(&write), |lower| write(&[lower]))
    }

    /// Both ends, as far as they are known.
    pub(crate) fn span(self, write: impl Fn(&[Level]) -> String) -> String {
        match (self.lower, self.upper, self.limited_by) {
            (Some(lower), Some(upper), _) => format!("between {}", write(&[lower, upper])),
            (Some(lower), None, _) => format!("at least {}", write(&[lower])),
            (None, Some(upper), _) => format!("under {}", write(&[upper])),
            (None, None, Some(LimitedBy::NotClaimed)) => "not claimed".into(),
            (None, None, _) => "unknown".into(),
        }
    }
}

impl Point {
    pub(crate) fn was_run(&self) -> bool {
        self.assessment != Assessment::NotRun
    }

    pub(crate) fn passed(&self) -> bool {
        self.assessment == Assessment::Passed
    }

    /// Whether the server fell short under this load. One that never started says nothing about load.
    pub(crate) fn failed_under_load(&self) -> bool {
        let is_about_load =
            |reason: &Reason| !matches!(reason, Reason::Setup | Reason::MissingRepeat | Reason::TooFewSamples);
        self.assessment == Assessment::Failed && self.reasons.iter().any(is_about_load)
    }

    /// Whether the generator or the host took its verdict away.
    pub(crate) fn is_spoiled(&self) -> bool {
        matches!(self.obstacle(), LimitedBy::Generator | LimitedBy::MaxInFlight | LimitedBy::Host)
    }

    /// What kept a point that neither passed nor failed from a verdict.
    pub(super) fn obstacle(&self) -> LimitedBy {
        LimitedBy::of(&self.reasons)
    }
}

impl LimitedBy {
    /// The first of these reasons that is an obstacle to a verdict.
    pub(super) fn of(reasons: &[Reason]) -> Self {
        let named = [
            (Reason::GeneratorLimited, Self::Generator),
            (Reason::InFlightLimited, Self::MaxInFlight),
            (Reason::HostLimited, Self::Host),
            (Reason::TooFewSamples, Self::TooFewSamples),
        ];
        named.iter().find(|(reason, _)| reasons.contains(reason)).map_or(Self::NotMeasured, |named| named.1)
    }
}

/// Why a run claims no capacity, if it does not, as the end of a sentence.
pub fn no_claim(config: &Config, shards: &[MergedShard]) -> Option<String> {
    if config.debug_build {
        Some("a debug build took part".into())
    } else if config.timings {
        Some("phase timings were on, which changes the work".into())
    } else if config.pairing == Pairing::Together {
        Some("the server shared its core with another build".into())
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
