//! The JSON format of `why`.

use crate::analysis::calls::parts::OperationDiagnosis;
use crate::analysis::{Bottleneck, Header, Profile, Series, SlownessCause};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "diagnosis";

/// Where a server's time goes, and what stops it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    #[serde(flatten)]
    pub header: Header,
    #[serde(flatten)]
    pub answer: DiagnosisAnswer,
    /// One request of each operation, call by call.
    pub requests: Vec<Waterfall>,
    /// The search for the limit, if there was one. It had no relay.
    pub search: Option<Series>,
    pub profiles: Vec<Profile>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiagnosisAnswer {
    /// The costliest first. `slow_call` and `cpu` say only where the time goes, so they follow the others.
    pub causes: Vec<SlownessCause>,
    pub operations: Vec<OperationDiagnosis>,
    /// The load under which the time was split; null with `--calls`.
    pub load: Option<ObservedLoad>,
    /// Statements that came while nothing was sent, each after its service. No operation is charged with them.
    pub background: Vec<String>,
    /// What Kneepoint could not see, in plain English.
    pub unseen: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObservedLoad {
    pub workload: String,
    /// Of a closed loop.
    pub clients: Option<u32>,
    /// Successes a second.
    pub throughput: f64,
    pub errors: u64,
    pub bottleneck: Bottleneck,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waterfall {
    pub operation: String,
    pub latency_ms: f64,
    pub spans: Vec<Span>,
}

/// A call, or all the calls of a statement that repeats.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Span {
    pub service: String,
    pub statement: String,
    pub calls: u32,
    /// From the start of the request until the first began, and until the last ended.
    pub start_ms: f64,
    pub end_ms: f64,
}
