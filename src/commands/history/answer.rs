//! The JSON format of `history`.

use crate::analysis::{Bracket, Capacity, Header, KneeStatus, Metric};
use crate::record::{Git, Level, Status};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "history";

/// Knee and capacity over the runs saved in a folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct History {
    #[serde(flatten)]
    pub header: Header,
    /// One trend for each workload and set of runs that can be compared with one another.
    pub trends: Vec<Trend>,
}

/// One workload over comparable runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Trend {
    pub target: String,
    /// The plan's variables, which all its runs share.
    #[serde(default)]
    pub vars: IndexMap<String, String>,
    pub workload: String,
    pub parameter: String,
    /// Empty for searches, which try other loads each time.
    pub values: Vec<Level>,
    /// What its searches had to meet.
    pub searched: Option<String>,
    /// The settings in which it differs from another trend of the same target, variables and workload.
    pub set_apart_by: Option<String>,
    /// Oldest first.
    pub runs: Vec<TrendRun>,
    /// The lowest and highest over the complete runs.
    pub knee_range: Option<[f64; 2]>,
    pub capacity_range: Option<[f64; 2]>,
    pub throughput_range: Option<[f64; 2]>,
    /// For each figure, the stretches of runs over which it stayed the same, oldest first.
    #[serde(default)]
    pub levels: Vec<Stretch>,
    /// Where a figure went from one level to another, oldest first.
    #[serde(default)]
    pub shifts: Vec<Shift>,
    /// Set if the newest run is far from its level, which one run cannot tell from a disturbance.
    pub note: Option<String>,
}

/// Runs in a row in which a figure differs only by noise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Stretch {
    pub metric: Metric,
    /// Positions in the trend's `runs`, from 0.
    pub first_run: usize,
    pub last_run: usize,
    /// The median.
    pub level: f64,
    /// The lowest and highest of its runs, but for lone outliers.
    pub band: [f64; 2],
}

/// A change of level between two runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Shift {
    pub metric: Metric,
    /// Positions in the trend's `runs` of the last run at the old level and the first at the new.
    pub before: usize,
    pub after: usize,
    /// The new level over the old.
    pub ratio: f64,
    /// The last commit that was measured at the old level and the first at the new, without uncommitted changes.
    pub from_commit: Option<String>,
    pub to_commit: Option<String>,
    pub sentence: String,
    /// After a loss, the command line that finds the commit.
    pub bisect_command: Option<Vec<String>>,
}

/// One saved run in a trend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TrendRun {
    pub file: String,
    pub started_at: String,
    pub git: Option<Git>,
    pub status: Status,
    pub gates_passed: bool,
    pub knee_status: KneeStatus,
    pub knee: Option<Level>,
    pub capacity: Option<Capacity>,
    pub bracket: Bracket,
    /// The server died under load.
    #[serde(default)]
    pub died: bool,
    /// The best throughput of any point.
    pub throughput: Option<f64>,
}
