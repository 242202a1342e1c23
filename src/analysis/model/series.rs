//! One workload of a report.

use super::point::{Point, Reason};
use super::sizing::ServiceUse;
use crate::record::{Level, Parameter, Trial};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One workload over the swept values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Series {
    /// The workload's name.
    pub workload: String,
    /// What was swept.
    #[schemars(with = "String")]
    pub parameter: Parameter,
    /// The result in plain English.
    pub sentence: String,
    /// `None` when no capacity is claimed.
    pub capacity: Option<Capacity>,
    /// What is known of the capacity: a value that the server takes, and one that it does not.
    #[serde(default)]
    pub bracket: Bracket,
    /// The lowest value at which the server died, if it did.
    pub died: Option<Death>,
    /// In a closed loop, the lowest value that reached 95% of the best throughput.
    pub saturation: Option<Level>,
    /// In a sweep of `max_in_flight`, the lowest value that qualified.
    pub sufficient: Option<Level>,
    /// Whether there is a knee, or why not.
    pub knee_status: KneeStatus,
    /// The knee, when one was found.
    pub knee: Option<Knee>,
    /// What is known of the knee: a value under it, and one at or past it.
    #[serde(default)]
    pub knee_bracket: Bracket,
    /// The value with the best throughput.
    pub peak: Option<Level>,
    /// The value whose bottleneck says what ran out: the knee or upper end, else the first failure, else the highest load.
    pub bottleneck_at: Option<Level>,
    /// The trials whose invariants were checked to the end.
    #[serde(default)]
    pub verified_trials: u64,
    /// Where the stop rule ended the sweep.
    pub stopped: Option<Stopped>,
    /// For a sweep of rates that missed the knee, the command line that searches for the limit.
    pub next_command: Option<Vec<String>>,
    /// In a search by rate, the trial that gave the first guess. It is outside the figures.
    pub estimate: Option<Trial>,
    /// In a comparison with a budget, the base's trials that chose the load, warm-up and window. In a fixed list, the
    /// trials that were made again with a longer warm-up. They are outside the figures.
    #[serde(default)]
    pub pilots: Vec<Trial>,
    /// In a comparison, the trials in which this side was watched for long. They are outside the points' figures.
    #[serde(default)]
    pub long_lives: Vec<Trial>,
    /// After a missed requirement, what a further trial showed of each service that had a relay.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub service_use: IndexMap<String, ServiceUse>,
    /// One point a swept value, run or not; in a search, one for each load that was tried.
    pub points: Vec<Point>,
}

impl Series {
    pub(crate) fn trials(&self) -> impl Iterator<Item = &Trial> {
        let outside = self.estimate.iter().chain(&self.pilots).chain(&self.long_lives);
        self.points.iter().flat_map(|point| &point.trials).chain(outside)
    }

    pub(crate) fn was_run(&self) -> bool {
        self.points.iter().any(Point::was_run)
    }

    pub(crate) fn point(&self, value: Option<Level>) -> Option<&Point> {
        self.points.iter().find(|point| Some(point.value) == value)
    }

    pub(crate) fn bottleneck_point(&self) -> Option<&Point> {
        self.point(self.bottleneck_at)
    }

    pub(crate) fn best_throughput(&self) -> Option<f64> {
        self.point(self.peak)?.throughput
    }

    /// How many points are at or under a value.
    pub(crate) fn count_up_to(&self, value: Option<Level>) -> usize {
        self.points.iter().take_while(|point| Some(point.value) <= value).count()
    }
}

/// The two values that a limit lies between. An unknown side is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Bracket {
    /// The highest value that is known to be under the limit.
    pub lower: Option<Level>,
    /// The lowest value that is known to be over it.
    pub upper: Option<Level>,
    /// Why a side is unknown, or the two are further apart than they might be.
    pub limited_by: Option<LimitedBy>,
}

/// What kept a [`Bracket`] from being closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LimitedBy {
    /// The highest value tested passed.
    HighestValue,
    /// The lowest value tested failed.
    LowestValue,
    /// The generator could not deliver the next load.
    Generator,
    /// The next load needed more connections than `max_in_flight`.
    MaxInFlight,
    /// The next value had too few samples.
    TooFewSamples,
    /// The next value was not measured to the end.
    NotMeasured,
    /// The run claims no such limit.
    NotClaimed,
    /// Other work or the hypervisor spoiled the next value.
    Host,
    /// A search ran out of time.
    Budget,
    /// A search's trials passed and failed by turns over a wide range, and its lower end keeps a margin under that.
    Erratic,
}

/// A server or a service that ended by itself under load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Death {
    /// The swept value.
    pub value: Level,
    /// What happened, in plain English.
    pub sentence: String,
    /// The end of what it printed.
    pub output: Option<String>,
}

/// The highest value up to which every value qualified in every repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Capacity {
    /// `None` if the lowest value did not qualify.
    pub value: Option<Level>,
    /// The top value qualified, so this is a lower bound.
    pub ceiling_not_reached: bool,
}

/// Whether a series has a knee. Only `NotReached` is good news.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KneeStatus {
    /// A rule fired.
    Found,
    /// Every value was measured and was fine.
    NotReached,
    /// Errors, an objective or an unheld rate came before either rule fired.
    FailedFirst,
    /// Too few samples, a limit of the generator, or no rule that applies.
    #[default]
    Undetermined,
}

/// Where latency turned.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Knee {
    /// The value at which the rule fired.
    pub value: Level,
    /// The value before it, if any.
    pub previous: Option<Level>,
    /// The rule that fired.
    pub rule: KneeRule,
}

/// A way to recognise a knee.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KneeRule {
    /// p99 went over the limit.
    Limit,
    /// p99 grew by the factor from one value to the next.
    Factor,
    /// p99 grew by the factor over several values.
    Gradual,
}

/// Where and why the stop rule ended a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Stopped {
    /// The lowest value at which a pass ended.
    pub value: Level,
    /// What ended it.
    pub reason: Reason,
}
