//! The JSON format of `soak`.

use crate::analysis::{Header, Outcome};
use crate::commands::shared::long_trial::{record::LongTrialRecord, resource::Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "soak";

/// Whether a server wears out under a steady load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Soak {
    #[serde(flatten)]
    pub header: Header,
    #[serde(flatten)]
    pub answer: SoakAnswer,
    #[serde(flatten)]
    pub record: LongTrialRecord,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SoakAnswer {
    pub verdict: Stability,
    pub trends: Vec<ResourceTrend>,
}

/// In rising order of precedence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stability {
    Stable,
    #[default]
    Inconclusive,
    Degrading,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ResourceTrend {
    pub resource: Resource,
    /// Null for the target.
    pub service: Option<String>,
    /// Its growth for each operation, in its own unit. For what levelled off, the growth late in the run.
    pub per_operation: Option<f64>,
    pub verdict: Stability,
    /// Its low point after the first fifth of the run, and in the last tenth.
    pub start: Option<f64>,
    pub end: Option<f64>,
    /// Its highest figure in any step.
    pub worst: Option<f64>,
    /// From the end of the run until it would reach its limit.
    pub seconds_to_limit: Option<f64>,
    /// The reason for the verdict, as a clause.
    pub note: String,
}

impl From<Stability> for Outcome {
    fn from(verdict: Stability) -> Self {
        match verdict {
            Stability::Stable => Self::Passed,
            Stability::Degrading => Self::FellShort,
            Stability::Inconclusive => Self::Inconclusive,
        }
    }
}
