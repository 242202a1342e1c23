//! The JSON format of `compare` and `ab`.

use super::cause::SlownessCause;
use super::header::{Header, Outcome};
use super::profile::{Profile, ProfileChange};
use super::report::Report;
use crate::record::{CallChangeKind, Git, Level, Pairing, Purpose, TimeMeasure, Units};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether a change moved the result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Comparison {
    /// What every result has. Its fields can be read as this one's own.
    #[serde(flatten)]
    pub header: Header,
    /// The answer.
    pub verdict: Verdict,
    /// In `ab`, how the calls to the services differ, the regressions first.
    #[serde(default)]
    pub call_changes: Vec<CallChange>,
    /// After a regression that timing found, what explains it, the likeliest first.
    #[serde(default)]
    pub causes: Vec<SlownessCause>,
    /// The operations whose calls were compared.
    #[serde(default)]
    pub counted_operations: Vec<String>,

    /// What was compared against.
    pub base: Side,
    /// What is being judged.
    pub candidate: Side,
    /// Each figure that was compared.
    pub changes: Vec<Change>,
    /// In `ab`, the latency of each operation of a mix.
    #[serde(default)]
    pub operations: Vec<Change>,
    /// Under `--profile`, or if the server's own code grew, each side's profile at the load that shows the change best.
    #[serde(default)]
    pub profiles: Vec<Profile>,
    /// Each function in those profiles, the largest growth first.
    #[serde(default)]
    pub profile_changes: Vec<ProfileChange>,
    /// How an `ab` verdict was reached; `None` for `compare`.
    pub paired: Option<Paired>,
    /// Between two searches, the share by which their brackets have to be apart.
    pub min_change: Option<f64>,
}

impl Comparison {
    pub(crate) const KIND: &str = "comparison";
}

impl std::ops::Deref for Comparison {
    type Target = Header;

    fn deref(&self) -> &Header {
        &self.header
    }
}

impl std::ops::DerefMut for Comparison {
    fn deref_mut(&mut self) -> &mut Header {
        &mut self.header
    }
}

/// One difference between the calls that an operation makes in two builds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CallChange {
    /// The operation.
    pub operation: String,
    /// The service that is called.
    pub service: String,
    /// The call's shape, with `?` for each value. New connections have none.
    pub statement: Option<String>,
    /// How it differs.
    pub kind: CallChangeKind,
    /// The median number of such calls, or connections, in one operation of the base.
    pub base_per_operation: f64,
    /// The same for the candidate.
    pub candidate_per_operation: f64,
    /// It makes the verdict a regression, whatever timing says.
    pub regression: bool,
    /// The plan accepts it, so it is no regression.
    pub accepted: bool,
    /// The change in plain English.
    pub sentence: String,
    /// The base's text of the statement, if that is another.
    pub base_statement: Option<String>,
    /// The rows that those calls return in the base.
    pub base_rows: Option<f64>,
    /// The same for the candidate.
    pub candidate_rows: Option<f64>,
}

/// One side of a comparison.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Side {
    /// The report's file, or the ref or the variables that chose the build.
    pub label: String,
    /// When it was measured.
    pub started_at: String,
    /// The commit that was measured, if that is known.
    pub git: Option<Git>,
    /// For `ab`, this side's trials as a run of their own.
    pub report: Option<Box<Report>>,
}

/// The terms of a comparison in pairs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Paired {
    /// The main figure. Every one of `changes` that has a verdict decides too.
    pub metric: Metric,
    /// Its smallest change that counts, as a share.
    pub min_change: f64,
    /// The most short pairs that a point got.
    pub pairs: u32,
    /// How long each side was under load in a long life, if they had one.
    pub long_life_ms: Option<f64>,
    /// The lowest confidence of an interval, after allowing for the number of points and of looks.
    pub confidence: f64,
    /// When inconclusive, about how many pairs would decide.
    pub pairs_needed: Option<u32>,
    /// How the two sides of a pair shared the time.
    #[serde(default)]
    pub pairing: Pairing,
    /// Why that is `trials` although another way was wanted.
    #[serde(rename = "apart")]
    pub why_in_turn: Option<String>,
    /// The time that it was allowed, if it had a budget.
    pub budget_ms: Option<f64>,
    /// The time that its trials took, with the starting and stopping of servers.
    pub measured_ms: Option<f64>,
    /// A loss of more than this share of the main figure is ruled out at every point.
    pub ruled_out: Option<f64>,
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

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Regression => Self::FellShort,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Improvement | Verdict::NoChange => Self::Passed,
        }
    }
}

/// A figure that can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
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
    /// The median of the time to a stream's first message, in milliseconds.
    FirstMessageP50,
    /// The 95th percentile of the time to a stream's first message, in milliseconds.
    FirstMessageP95,
    /// The 99th percentile of the time to a stream's first message, in milliseconds.
    FirstMessageP99,
    /// The median of the gaps between a stream's messages, in milliseconds.
    GapP50,
    /// The 95th percentile of the gaps between a stream's messages, in milliseconds.
    GapP95,
    /// The 99th percentile of the gaps between a stream's messages, in milliseconds.
    GapP99,
    /// The median of a model's time for each output token, in milliseconds.
    TimePerTokenP50,
    /// The 95th percentile of a model's time for each output token, in milliseconds.
    TimePerTokenP95,
    /// The 99th percentile of a model's time for each output token, in milliseconds.
    TimePerTokenP99,
    /// The bytes that each operation adds to the server's memory in a long life.
    MemoryGrowth,
}

/// Which of a comparison's pairs a figure comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Life {
    /// The many whose servers live just long enough to be measured.
    #[default]
    Short,
    /// The few whose servers are watched for long under a steady load.
    Long,
}

impl Life {
    pub(crate) fn purpose(self) -> Purpose {
        match self {
            Self::Short => Purpose::Measure,
            Self::Long => Purpose::LongLife,
        }
    }
}

impl Metric {
    /// Those that `--metric` can name.
    pub(crate) const NAMES: [&str; 14] = [
        "throughput",
        "p50",
        "p99",
        "cpu",
        "memory",
        "first_message_p50",
        "first_message_p95",
        "first_message_p99",
        "gap_p50",
        "gap_p95",
        "gap_p99",
        "time_per_token_p50",
        "time_per_token_p95",
        "time_per_token_p99",
    ];
    /// Those that a single trial has.
    pub(crate) const OF_TRIALS: [Self; 5] = [Self::Throughput, Self::P50, Self::P99, Self::Cpu, Self::Memory];
    /// Those that are shown beside them for a stream.
    pub(crate) const OF_STREAMS: [Self; 3] = [Self::FirstMessageP95, Self::GapP99, Self::TimePerTokenP50];

    /// What it is a quantile of, and which.
    pub(crate) fn quantile(self) -> Option<(TimeMeasure, f64)> {
        Some(match self {
            Self::P50 => (TimeMeasure::Latency, 0.5),
            Self::P99 => (TimeMeasure::Latency, 0.99),
            Self::FirstMessageP50 => (TimeMeasure::FirstMessage, 0.5),
            Self::FirstMessageP95 => (TimeMeasure::FirstMessage, 0.95),
            Self::FirstMessageP99 => (TimeMeasure::FirstMessage, 0.99),
            Self::GapP50 => (TimeMeasure::Gap, 0.5),
            Self::GapP95 => (TimeMeasure::Gap, 0.95),
            Self::GapP99 => (TimeMeasure::Gap, 0.99),
            Self::TimePerTokenP50 => (TimeMeasure::TimePerToken, 0.5),
            Self::TimePerTokenP95 => (TimeMeasure::TimePerToken, 0.95),
            Self::TimePerTokenP99 => (TimeMeasure::TimePerToken, 0.99),
            _ => return None,
        })
    }

    pub(crate) fn is_of_streams(self) -> bool {
        self.quantile().is_some_and(|(measure, _)| measure != TimeMeasure::Latency)
    }
}

/// One figure on both sides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    /// The workload.
    pub workload: String,
    /// The swept value; `None` for a figure of the whole series.
    pub value: Option<Level>,
    /// The operation of a mix; `None` for a figure of the whole workload.
    pub operation: Option<String>,
    /// Which figure.
    pub metric: Metric,
    /// In `ab`, the pairs that it comes from.
    #[serde(default)]
    pub life: Life,
    /// Its value in the base.
    pub base: Option<f64>,
    /// Its value in the candidate.
    pub candidate: Option<f64>,
    /// Candidate over base.
    pub ratio: Option<f64>,
    /// The ratio's interval in `ab`; between two searches, the range that their brackets allow.
    pub interval: Option<[f64; 2]>,
    /// For `memory_growth`, which has no ratio: the candidate less the base.
    pub difference: Option<f64>,
    /// The interval of that difference.
    pub difference_interval: Option<[f64; 2]>,
    /// In `ab`, the smallest change that counts: a share, or for `memory_growth` bytes.
    pub min_change: Option<f64>,
    /// In `ab`, the confidence of the interval.
    pub confidence: Option<f64>,
    /// In `compare`, how many swept values it moved; negative is worse.
    pub shift: Option<i32>,
    /// In `ab`, the pairs in which both sides gave the figure.
    pub pairs: Option<u32>,
    /// What this figure says; `None` if the verdict does not rest on it.
    pub verdict: Option<Verdict>,
    /// What the numbers alone do not say, such as that one is a lower bound.
    pub note: Option<String>,
}

/// For each metric that decides in short or in long lives, the change that counts at every point.
pub(crate) fn min_changes(changes: &[Change], life: Life) -> IndexMap<Metric, f64> {
    let mut highest = IndexMap::<Metric, f64>::new();
    for change in changes.iter().filter(|change| change.life == life && change.verdict.is_some()) {
        let Some(own) = change.min_change else { continue };
        let so_far = highest.entry(change.metric).or_default();
        *so_far = so_far.max(own);
    }
    highest
}
