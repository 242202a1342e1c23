//! The ways in which two builds' calls can differ, and a difference that a plan declares to be deliberate.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How an operation's calls differ from the base's. The first five can be a regression by themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallChangeKind {
    /// A statement starts to repeat, as in an N+1.
    RepeatedCall,
    /// No index can serve a statement. That is a regression if one could before.
    MissingIndex,
    /// A statement returns many times the rows, or has lost its limit.
    ManyRows,
    /// Each operation opens a connection.
    NewConnections,
    /// A transaction stays open across a call to another service.
    OpenTransaction,
    /// A call is made every time that a cache used to spare.
    CacheBypassed,
    /// Calls that were under way together are made one after another.
    SerialCalls,
    /// A statement is new.
    #[default]
    NewCall,
    /// It is sent more often.
    MoreCalls,
    /// It returns more rows.
    MoreRows,
    /// Only its text differs.
    Reworded,
    /// It is sent less often.
    FewerCalls,
    /// It is no longer sent.
    RemovedCall,
}

/// One deliberate change of an operation's calls. The regression's message prints it.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Acceptance {
    /// The operation whose calls changed.
    pub operation: String,
    /// How they changed. The first five can be a regression by themselves.
    pub kind: CallChangeKind,
    /// The service that gets them.
    pub service: String,
    /// Whole, or with … for its columns. Only `new_connections` has none.
    pub statement: Option<String>,
    /// Why it is deliberate. Reports show it.
    pub reason: Option<String>,
}
