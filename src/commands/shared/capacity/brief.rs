//! A series in short: the report's fields under the report's names, without its bulk.

use crate::report::{
    Assessment, Attribution, Bottleneck, Bracket, Capacity, ErrorCause, Knee, KneeStatus, Level, Point, Reason, Report,
    RequirementResult, Series, Stopped, StreamSummary,
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

const MOST_ERROR_CAUSES: usize = 3;

#[derive(Serialize, JsonSchema)]
pub struct SeriesAnswer {
    workload: String,
    /// What was swept.
    parameter: String,
    /// The result in plain English.
    sentence: String,
    /// Null when no capacity is claimed.
    capacity: Option<Capacity>,
    bracket: Bracket,
    /// In a closed loop, the lowest value that reached 95% of the best throughput.
    saturation: Option<Level>,
    /// In a sweep of max_in_flight, the lowest value that qualified.
    sufficient: Option<Level>,
    knee_status: KneeStatus,
    knee: Option<Knee>,
    stopped: Option<Stopped>,
    /// Whether a required capacity was reached, and if not, the least that it would need.
    #[serde(skip_serializing_if = "Option::is_none")]
    requirement: Option<RequirementResult>,
    points: Vec<PointAnswer>,
}

impl SeriesAnswer {
    pub fn of(report: &Report, series: &Series) -> Self {
        Self {
            workload: series.workload.clone(),
            parameter: series.parameter.to_string(),
            sentence: series.sentence.clone(),
            capacity: series.capacity,
            bracket: series.bracket,
            saturation: series.saturation,
            sufficient: series.sufficient,
            knee_status: series.knee_status,
            knee: series.knee,
            stopped: series.stopped,
            requirement: report.required_of(series).cloned(),
            points: series.points.iter().map(PointAnswer::of).collect(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct PointAnswer {
    value: Level,
    assessment: Assessment,
    reasons: Vec<Reason>,
    attribution: Attribution,
    /// The reasons in words, with advice.
    notes: Vec<String>,
    samples: u64,
    errors: u64,
    /// Failed tries that clients made again. They are no errors.
    retries: u64,
    /// The first three.
    error_causes: Vec<ErrorCause>,
    /// Successes a second.
    throughput: Option<f64>,
    /// In an open loop, whether the asked rate was kept up.
    held_rate: Option<bool>,
    latency_ms: LatencyAnswer,
    /// By operation, for those whose replies are streams.
    #[serde(skip_serializing_if = "IndexMap::is_empty", default)]
    streams: IndexMap<String, StreamSummary>,
    bottleneck: Bottleneck,
}

#[derive(Serialize, JsonSchema)]
struct LatencyAnswer {
    p50: Option<f64>,
    p95: Option<f64>,
    p99: Option<f64>,
    max: Option<f64>,
    /// At 95%. Points whose intervals overlap did not measure differently.
    p99_interval: Option<[f64; 2]>,
    /// Some operations were never sent, so the true figures are at least these.
    lower_bound: bool,
}

impl PointAnswer {
    fn of(point: &Point) -> Self {
        let crate::report::Latency { p50, p95, p99, max, p99_interval, lower_bound, .. } = point.latency_ms;
        Self {
            value: point.value,
            assessment: point.assessment,
            reasons: point.reasons.clone(),
            attribution: point.attribution,
            notes: point.notes.clone(),
            samples: point.samples,
            errors: point.errors,
            retries: point.retries,
            error_causes: point.error_causes.iter().take(MOST_ERROR_CAUSES).cloned().collect(),
            throughput: point.throughput,
            held_rate: point.held_rate,
            latency_ms: LatencyAnswer { p50, p95, p99, max, p99_interval, lower_bound },
            streams: point
                .operations
                .iter()
                .filter_map(|(name, of)| Some((name.clone(), of.stream.clone()?)))
                .collect(),
            bottleneck: point.bottleneck.clone(),
        }
    }
}
