//! An operation's calls, and the parts of its time.

use super::statements::StatementUse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperationDiagnosis {
    pub name: String,
    /// The requests that were counted, one at a time.
    pub requests: usize,
    /// Why one of them failed.
    pub error: Option<String>,
    pub calls: Vec<StatementUse>,
    /// The parts of its median latency when it is sent alone.
    pub time_alone: Vec<TimePart>,
    /// The parts of its mean latency under `load`; empty if it was no part of that.
    pub time: Vec<TimePart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimePart {
    pub kind: PartKind,
    pub service: Option<String>,
    pub statement: Option<String>,
    pub ms: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartKind {
    /// Under load, the server's CPU time. Alone, all the time outside calls.
    OwnCode,
    Statement,
    Connecting,
    PoolWait,
    LockWait,
    /// Waiting for the server's CPU or for one of its workers.
    Queue,
    Unexplained,
}
