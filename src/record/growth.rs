//! What multiplying a variant's data did, table by table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The data that every trial of a variant started from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DataGrowth {
    /// A table that grew has this many times its rows.
    pub factor: u32,
    /// How long it took to copy the rows, validate them and gather statistics, once.
    pub seconds: f64,
    pub method: GrowthMethod,
    /// Every table of the databases that Kneepoint started.
    pub tables: Vec<GrownTable>,
    /// The plan's databases that got no rows at all, such as one with an `address`.
    #[serde(default)]
    pub passed_over: Vec<String>,
    /// Whole sentences on what a reader of the figures must know.
    pub warnings: Vec<String>,
}

/// When the rows are copied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GrowthMethod {
    /// Before the first trial. Each trial starts from a copy of the result.
    #[default]
    Once,
    /// In every trial, after its seed steps. The server is then started again.
    EveryTrial,
    /// The same, while the server runs, since it would lose something in a restart.
    EveryTrialWithoutRestart,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct GrownTable {
    /// The server that holds it.
    pub service: String,
    /// With its schema or database, where that is needed to tell it from others.
    pub name: String,
    pub rows_before: u64,
    pub rows_after: u64,
    /// `None` if it grew, or would have at a factor above 1.
    pub left_alone: Option<LeftAlone>,
    /// The references that no foreign key declares and that the copies follow, as in `repo_id → repository`.
    pub inferred_references: Vec<String>,
}

/// Why a table did not grow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct LeftAlone {
    pub kind: LeftAloneKind,
    /// A clause that can follow "because", such as "it is empty".
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LeftAloneKind {
    Empty,
    /// It holds migrations, settings or the like, which do not grow in production either.
    Settings,
    /// Its growth breaks the plan's own checks, or may.
    BreaksChecks,
    /// No valid copies of its rows could be made.
    CannotCopy,
}
