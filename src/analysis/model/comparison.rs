//! The JSON formats of `compare`, `ab` and `history`.

use super::report::{Kind, Report, Warning};
use super::series::{Bracket, Capacity, KneeStatus};
use crate::record::{Finding, Git, Level, Status, Units};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether a change moved the result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Comparison {
    /// The format's version.
    pub schema: u32,
    /// Always `comparison`.
    pub kind: Kind,
    /// How the measuring ended; `complete` for saved reports.
    pub status: Status,
    /// Why it failed, if it did.
    pub error: Option<String>,
    /// The answer.
    pub verdict: Verdict,
    /// The answer in plain English.
    pub sentence: String,
    /// What was compared against.
    pub base: Side,
    /// What is being judged.
    pub candidate: Side,
    /// Each figure that was compared.
    pub changes: Vec<Change>,
    /// For `compare`, the candidate's new findings; for `ab`, those of both sides.
    pub findings: Vec<Finding>,
    /// Reasons to doubt the verdict.
    pub warnings: Vec<Warning>,
    /// How an `ab` verdict was reached; `None` for `compare`.
    pub paired: Option<Paired>,
    /// Between two searches, the share by which their brackets have to be apart.
    #[serde(default)]
    pub min_change: Option<f64>,
}

/// One side of a comparison.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Side {
    /// The report's file, or the variables that chose the build.
    pub label: String,
    /// When it was measured.
    pub started_at: String,
    /// The checkout it was measured in.
    pub git: Option<Git>,
    /// For `ab`, this side's trials as a run of their own.
    pub report: Option<Box<Report>>,
}

/// The terms of a comparison in pairs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Paired {
    /// The figure that the verdict rests on.
    pub metric: Metric,
    /// The smallest change that counts, as a share.
    pub min_change: f64,
    /// Pairs asked for at each point.
    pub pairs: u32,
    /// The confidence of each interval, after allowing for the number of points.
    pub confidence: f64,
    /// When inconclusive, about how many pairs would decide.
    pub pairs_needed: Option<u32>,
    /// What both sides cost together.
    pub units: Units,
    /// No process and no directory was left.
    pub cleanup_complete: bool,
}

/// The answer of a comparison.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The candidate is worse.
    Regression,
    /// The candidate is better.
    Improvement,
    /// A change large enough to count is ruled out.
    NoChange,
    /// The measurements cannot say.
    #[default]
    Inconclusive,
}

/// A figure that can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Metric {
    /// Successes a second.
    #[default]
    Throughput,
    /// Median latency, in milliseconds.
    P50,
    /// The 99th percentile of latency, in milliseconds.
    P99,
    /// Server CPU for each operation, in milliseconds.
    Cpu,
    /// The server's peak memory, in bytes.
    Memory,
    /// The swept value at the knee.
    Knee,
    /// The highest swept value that qualified.
    Capacity,
    /// The lowest `max_in_flight` that qualified.
    Sufficient,
}

/// One figure on both sides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    /// The workload.
    pub workload: String,
    /// The swept value; `None` for a figure of the whole series.
    pub value: Option<Level>,
    /// Which figure.
    pub metric: Metric,
    /// Its value in the base.
    pub base: Option<f64>,
    /// Its value in the candidate.
    pub candidate: Option<f64>,
    /// Candidate over base.
    pub ratio: Option<f64>,
    /// The ratio's interval in `ab`; between two searches, the range that their brackets allow.
    pub interval: Option<[f64; 2]>,
    /// In `compare`, how many swept values it moved; negative is worse.
    pub shift: Option<i32>,
    /// In `ab`, the pairs in which both sides gave the figure.
    pub pairs: Option<u32>,
    /// What this figure says; `None` if the verdict does not rest on it.
    pub verdict: Option<Verdict>,
    /// What the numbers alone do not say, such as that one is a lower bound.
    pub note: Option<String>,
}

/// Knee and capacity over the runs saved in a folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct History {
    pub schema: u32,
    pub kind: Kind,
    /// One trend for each workload and set of runs that can be compared with one another.
    pub trends: Vec<Trend>,
    pub warnings: Vec<Warning>,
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
    #[serde(default)]
    pub searched: Option<String>,
    /// Oldest first.
    #[serde(deserialize_with = "crate::analysis::compare::history::read_saved")]
    pub runs: Vec<TrendRun>,
    /// The lowest and highest over the complete runs: the run-to-run spread.
    pub knee_range: Option<[f64; 2]>,
    pub capacity_range: Option<[f64; 2]>,
    pub throughput_range: Option<[f64; 2]>,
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
    #[serde(default)]
    pub bracket: Bracket,
    /// The server died under load.
    #[serde(default)]
    pub died: bool,
    /// The best throughput of any point.
    pub throughput: Option<f64>,
}
