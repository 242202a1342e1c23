//! The JSON format of `scale`.

use super::sizes::Dimension;
use crate::analysis::{Bottleneck, Bracket, Header, Outcome, Profile};
use crate::record::{DataGrowth, Level};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "scaling";

/// How the cost of each operation grows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Scaling {
    #[serde(flatten)]
    pub header: Header,
    #[serde(flatten)]
    pub answer: ScalingAnswer,
    /// Under `--grow`, each table at the largest size that was measured.
    pub data: Option<DataGrowth>,
    /// Of operations whose growth is in the server's own code. Each has its operation's name as its `workload`.
    pub profiles: Vec<Profile>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ScalingAnswer {
    pub verdict: ScalingVerdict,
    pub over: Dimension,
    /// Ascending: factors of the data, values of the variable, or milliseconds of delay.
    pub sizes: Vec<Level>,
    /// How often each size was measured, on a fresh server each time.
    pub rounds: usize,
    /// Those that miss their objective come first, and flat ones last.
    pub operations: Vec<OperationScaling>,
    /// For each delay, the most that the server took.
    pub limits: Vec<LimitAtDelay>,
    /// Why the larger sizes say nothing, if they do not.
    pub not_measured: Option<String>,
    /// What else a reader of the figures must know, in plain English.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ScalingVerdict {
    /// Every operation meets its objective at every size.
    Holds,
    /// An operation misses its objective, fails or times out at some size.
    Breaks,
    #[default]
    Inconclusive,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct OperationScaling {
    pub name: String,
    #[serde(flatten)]
    pub curve: CostCurve,
    /// The sizes between which it comes to miss its objective.
    pub bracket: Bracket,
    /// The call to a service that grows most.
    pub statement: Option<GrowingStatement>,
    /// The function of the server that grows most.
    pub function: Option<String>,
    /// The share of the growth that is outside calls to services, if all of those were counted.
    pub own_code_share: Option<f64>,
    /// The tables that it reads, and whose rows could not be multiplied. An empty one counts if the operation filters it
    /// with no index, or reads none that grew.
    #[serde(default)]
    pub ungrown_tables: Vec<String>,
    /// The databases that it calls, and that got no rows at all.
    #[serde(default)]
    pub ungrown_databases: Vec<String>,
    /// Only with a delay.
    pub delay: Option<DelayCost>,
    /// Up to the first size at which it failed or was too slow to go on with.
    pub costs: Vec<CostAtSize>,
    pub sentence: String,
}

/// The shape of a cost over the sizes at which it was measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CostCurve {
    pub growth: GrowthClass,
    /// The b of cost = c + a × size^b, which is 0 for a logarithm. For a flat cost it is the slope on log axes.
    /// A jump has none.
    pub exponent: Option<f64>,
    /// The exponent's 95% interval.
    pub interval: Option<[f64; 2]>,
    /// The cost at the largest size over that at the smallest, if it clearly rose.
    pub rise: Option<f64>,
    pub jump: Option<Jump>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GrowthClass {
    /// It does not grow. It may fall.
    Flat,
    Sublinear,
    Linear,
    Superlinear,
    /// The figures are too noisy or too few, or they jump.
    #[default]
    Inconclusive,
}

/// A rise between two neighbouring sizes that the others do not lead up to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Jump {
    pub from: Level,
    pub to: Level,
    pub factor: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CostAtSize {
    pub size: Level,
    /// The median latency of one request at a time, and its 95% interval over the rounds.
    pub ms: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// It was given up here, and `ms` is how long it had taken by then.
    pub lower_bound: bool,
    /// The highest percentile of latency that its objective limits, in the median round.
    pub percentile_ms: Option<f64>,
    pub samples: u64,
    /// How it missed its objective, if it did.
    pub missed: Option<String>,
    /// Why it failed, if it did.
    pub error: Option<String>,
}

/// Each pair of figures is for one operation, at the two `sizes`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct GrowingStatement {
    pub service: String,
    /// Its shape, with `?` for each value.
    pub text: String,
    pub sizes: [Level; 2],
    pub calls: [f64; 2],
    pub rows: [f64; 2],
    pub ms: [f64; 2],
    /// Its part of the operation's growth.
    pub share: f64,
    /// No index can serve its filter.
    pub lacks_index: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DelayCost {
    /// The latency that each millisecond of delay adds, and its 95% interval.
    pub ms_per_ms: f64,
    pub interval: Option<[f64; 2]>,
    /// Those to the service that follow one another before the reply, as they were counted.
    pub round_trips: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct LimitAtDelay {
    pub size: Level,
    pub workload: String,
    /// Successes a second from clients that never pause, whatever the latency: the median of `trials`.
    pub throughput: f64,
    pub trials: usize,
    pub clients: usize,
    /// More clients might have got more done.
    pub lower_bound: bool,
    pub errors: u64,
    /// The pool that ran out.
    pub pool: Option<ExhaustedPool>,
    /// The number of worker processes, if all were busy or waiting for a call.
    pub busy_workers: Option<usize>,
    pub bottleneck: Bottleneck,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ExhaustedPool {
    pub service: String,
    pub connections: usize,
    /// The time for which an operation holds one.
    pub held_ms: f64,
}

impl From<ScalingVerdict> for Outcome {
    fn from(verdict: ScalingVerdict) -> Self {
        match verdict {
            ScalingVerdict::Holds => Self::Passed,
            ScalingVerdict::Breaks => Self::FellShort,
            ScalingVerdict::Inconclusive => Self::Inconclusive,
        }
    }
}

impl OperationScaling {
    /// If so, a flat cost says nothing of it.
    pub fn uses_ungrown_data(&self) -> bool {
        !self.ungrown_tables.is_empty() || !self.ungrown_databases.is_empty()
    }
}
