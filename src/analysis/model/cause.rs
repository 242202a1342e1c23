//! What makes an operation slow, or slower than it was.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What an operation's time goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CauseKind {
    /// One statement runs many times, as in an N+1.
    RepeatedCall,
    /// No index can serve a statement's filter.
    MissingIndex,
    /// A statement returns more rows than are needed.
    ManyRows,
    /// All connections to a service are taken.
    Pool,
    /// A statement waits for a lock.
    Lock,
    /// Connections are opened, and not kept.
    NewConnections,
    /// A call takes the time.
    SlowCall,
    /// The server's own code does, or that of a service.
    Cpu,
}

/// One cause, and what it costs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Cause")]
#[non_exhaustive]
pub struct SlownessCause {
    /// What sort it is.
    pub kind: CauseKind,
    /// The operation in which it shows most.
    pub operation: String,
    /// The service, unless it is in the server's own code.
    pub service: Option<String>,
    /// The call's shape, if it is of one statement.
    pub statement: Option<String>,
    /// What was seen, in plain English.
    pub sentence: String,
    /// The time that it takes of one such operation. In a comparison, the time that it adds.
    pub ms_per_operation: f64,
}
