//! An operation's calls, beside the most that its objective allows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether an operation keeps to its `objective = { calls = N }`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CallBudget {
    /// The operation's name.
    pub operation: String,
    /// The most calls that it may make, to all services together.
    pub allowed: u32,
    /// The fewest and the most that any counted request made.
    pub range: Option<[u64; 2]>,
    /// What that comes to.
    pub verdict: BudgetVerdict,
    /// Where its most frequent statement goes.
    pub service: Option<String>,
    /// That statement, with `?` for each value.
    pub statement: Option<String>,
    /// The verdict in plain English.
    pub sentence: String,
}

/// How an operation's calls stand to its budget. The worst is last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BudgetVerdict {
    /// Every counted request kept to it.
    Met,
    /// Only some did, or some calls could not be seen.
    #[default]
    Unknown,
    /// Every counted request made more calls.
    Over,
}
