//! The JSON format of `tune`.

use crate::analysis::{Header, Metric, Outcome};
use crate::record::Level;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "tuning";

/// Which settings serve best.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Tuning {
    #[serde(flatten)]
    pub header: Header,
    pub workload: String,
    #[serde(flatten)]
    pub answer: TuningAnswer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TuningAnswer {
    pub verdict: Choice,
    /// The variables of the cheapest variant that did not measure differently from the best.
    pub recommended: Option<IndexMap<String, String>>,
    pub metric: Metric,
    /// The smallest difference that counts, as a share.
    pub min_change: f64,
    /// The clients, or the operations a second, at which the variants raced.
    pub load: Option<Level>,
    /// Every variant, the best first. Those that cannot win come last.
    pub ranking: Vec<Ranked>,
    /// The best variant's figure in new trials alone, which luck in the race does not flatter.
    pub confirmed_figure: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Choice {
    /// The best held its place in new trials.
    Confirmed,
    /// No variant started, kept the invariants and met the objectives.
    NoneQualified,
    #[default]
    Inconclusive,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Ranked {
    pub vars: IndexMap<String, String>,
    #[serde(rename = "standing")]
    pub place: Place,
    /// Why it cannot win.
    pub reason: Option<String>,
    /// The metric's typical value, and its 95% interval.
    pub figure: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// Its figure over the best's, in the rounds that both ran, and that ratio's 95% interval.
    pub ratio: Option<f64>,
    pub ratio_interval: Option<[f64; 2]>,
    pub throughput: Option<f64>,
    pub p99_ms: Option<f64>,
    /// These two count the services with the server.
    pub cpu_ms_per_operation: Option<f64>,
    pub memory_bytes: Option<f64>,
    pub trials: usize,
}

/// In the order of the ranking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Place {
    Best,
    /// It did not measure differently from the best.
    Tied,
    /// It seems worse, and the trials are too few to be sure.
    Unsure,
    Worse,
    #[default]
    NotMeasured,
    MissedObjectives,
    /// It did not start, died or broke an invariant.
    Failed,
}

impl From<Choice> for Outcome {
    fn from(verdict: Choice) -> Self {
        match verdict {
            Choice::Confirmed => Self::Passed,
            Choice::NoneQualified => Self::FellShort,
            Choice::Inconclusive => Self::Inconclusive,
        }
    }
}
