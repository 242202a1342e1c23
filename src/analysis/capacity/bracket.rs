//! The one form of a limit: a value known to be under it, one known to be over it, and why either is missing.

use super::knee::failed_under_load;
use crate::analysis::{Assessment, Bracket, LimitedBy, Point, Reason};
use crate::record::Level;

impl Bracket {
    pub(crate) const UNCLAIMED: Self = Self { lower: None, upper: None, limited_by: Some(LimitedBy::NotClaimed) };

    /// The capacity. A failed or missing value is never stepped over; one that only lacked samples is.
    pub(crate) fn of_capacity(points: &[Point]) -> Self {
        let sound = points.iter().take_while(|point| point.passed() || point.reasons == [Reason::TooFewSamples]);
        let reached = sound.enumerate().filter(|(_, point)| point.passed()).last().map_or(0, |(at, _)| at + 1);
        let lower = points[..reached].last().map(|point| point.value);
        let upper = points.iter().find(|point| failed_under_load(point)).map(|point| point.value);
        let limited_by = match points.get(reached) {
            None => Some(LimitedBy::HighestValue),
            Some(next) if failed_under_load(next) => lower.is_none().then_some(LimitedBy::LowestValue),
            Some(next) => Some(next.obstacle()),
        };
        Self { lower, upper, limited_by }
    }

    /// The limit in a few words, never more exact than is known. `write` gives one value or two with their unit.
    pub(crate) fn describe(self, write: impl Fn(&[Level]) -> String) -> String {
        match (self.lower, self.upper, self.limited_by) {
            (Some(lower), Some(_), None) => write(&[lower]),
            (Some(lower), Some(upper), _) => format!("between {}", write(&[lower, upper])),
            (Some(lower), None, _) => format!("at least {}", write(&[lower])),
            (None, Some(upper), _) => format!("under {}", write(&[upper])),
            (None, None, Some(LimitedBy::NotClaimed)) => "not claimed".into(),
            (None, None, _) => "unknown".into(),
        }
    }
}

impl Point {
    pub(crate) fn passed(&self) -> bool {
        self.assessment == Assessment::Passed
    }

    /// What kept a point that neither passed nor failed from a verdict.
    fn obstacle(&self) -> LimitedBy {
        let named = [
            (Reason::GeneratorLimited, LimitedBy::Generator),
            (Reason::InFlightLimited, LimitedBy::MaxInFlight),
            (Reason::TooFewSamples, LimitedBy::TooFewSamples),
        ];
        named.iter().find(|(reason, _)| self.reasons.contains(reason)).map_or(LimitedBy::NotMeasured, |named| named.1)
    }
}
