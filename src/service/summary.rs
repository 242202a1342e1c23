//! A run in short: the report's fields under the report's names, without its bulk.

use super::job::{Job, RunStatus, State};
use crate::analysis::{Bisection, Check, Culprit, Header, Outcome, SoakAnswer, SpikeAnswer, Step, TuningAnswer};
use crate::record::{Activity, CheckedCall, Commit};
use crate::report::{
    Assessment, Attribution, Bottleneck, Bracket, Capacity, Change, Comparison, Document, ErrorCause, Finding,
    FunctionTime, Knee, KneeStatus, Level, Paired, Point, Profile, ProfileChange, ProfileMode, Reason, Series, Stopped,
    StreamSummary, Verdict, Warning,
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

/// An answer has to fit in a model's context.
const MOST_FINDINGS: usize = 20;
const MOST_FUNCTIONS: usize = 10;
const MOST_ERROR_CAUSES: usize = 3;

fn first<T: Clone>(all: &[T], most: usize) -> Vec<T> {
    all.iter().take(most).cloned().collect()
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct RunAnswer {
    pub run_id: String,
    pub status: RunStatus,
    /// While it runs.
    progress: Option<Progress>,
    /// Why it failed.
    pub error: Option<String>,
    /// At the end, whether every invariant held. Slowness and errors do not clear this.
    pub gates_passed: Option<bool>,
    /// At the end, whether no process and no directory was left.
    cleanup_complete: Option<bool>,
    /// Of `run` and `find`, one for each workload.
    series: Vec<SeriesAnswer>,
    /// Of `ab`.
    comparison: Option<ComparisonAnswer>,
    /// Of `bisect`.
    bisection: Option<BisectionAnswer>,
    /// Of `spike`, `soak` and `tune`, the answer in plain English.
    sentence: Option<String>,
    spike: Option<SpikeAnswer>,
    soak: Option<SoakAnswer>,
    tuning: Option<TuningAnswer>,
    /// Of `check`.
    check: Option<CheckAnswer>,
    /// With a profile, the ten functions that take most at each profiled load.
    profiles: Vec<ProfileAnswer>,
    /// With a profile of two builds, the ten functions that grew most.
    profile_changes: Vec<ProfileChange>,
    /// The first 20 broken invariants.
    findings: Vec<Finding>,
    finding_count: usize,
    /// Reasons to doubt the figures.
    warnings: Vec<Warning>,
    /// Requested reports that could not be written, and where the results went instead.
    pub report_errors: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Progress {
    trials_finished: usize,
    /// It shrinks when the stop rule ends a pass, and grows with each trial of a search.
    trial_count: usize,
    /// Of the schedule, with the starting and stopping of servers as far as that is known; of a search, at most.
    seconds_left: f64,
    /// Null in a run that nobody can watch.
    phase: Option<Activity>,
}

impl RunAnswer {
    /// While a watched run is under way, it has the figures so far and no verdict.
    pub fn of(job: &Job) -> Self {
        let state = job.state();
        let own = match &state {
            State::Running(now) => {
                let progress = Progress {
                    trials_finished: now.trials_finished,
                    trial_count: now.trials,
                    seconds_left: now.seconds_left(),
                    phase: now.is_watched.then_some(now.activity),
                };
                let mut so_far = now.so_far.as_deref().map(Self::of_document).unwrap_or_default();
                for series in &mut so_far.series {
                    series.points.retain(|point| point.assessment != Assessment::NotRun);
                }
                Self {
                    progress: Some(progress),
                    gates_passed: None,
                    cleanup_complete: None,
                    ..so_far.with(&now.findings)
                }
            }
            State::Ended(finished) => Self {
                report_errors: (finished
                    .saved
                    .places
                    .iter()
                    .filter(|place| place.is_err())
                    .chain(&finished.saved.rescue))
                .map(|place| place.clone().unwrap_or_else(|error| error.to_string()))
                .collect(),
                ..Self::of_document(&finished.document)
            },
            State::Queued | State::Starting | State::Aborted(_) => Self::default(),
        };
        Self { run_id: job.id.clone(), status: state.status(), error: state.error(), ..own }
    }

    fn of_document(document: &Document) -> Self {
        let ended = |cleanup_complete: bool, warnings: &[Warning]| Self {
            cleanup_complete: Some(cleanup_complete),
            warnings: warnings.into(),
            ..Self::default()
        };
        let of_header = |header: &Header| Self {
            sentence: Some(header.sentence.clone()),
            gates_passed: Some(header.gates_passed),
            ..ended(header.cleanup_complete, &header.warnings).with(&header.findings)
        };
        match document {
            Document::Spike(of) => Self { spike: Some(of.answer.clone()), ..of_header(&of.header) },
            Document::Soak(of) => Self { soak: Some(of.answer.clone()), ..of_header(&of.header) },
            Document::Tuning(of) => Self { tuning: Some(of.answer.clone()), ..of_header(&of.header) },
            Document::Capacity(report) => Self {
                gates_passed: Some(report.gates_passed),
                series: report.series.iter().map(SeriesAnswer::of).collect(),
                ..ended(report.cleanup_complete, &report.warnings)
                    .with(&report.findings)
                    .profiled(&report.profiles, &[])
            },
            Document::Comparison(of) => Self {
                gates_passed: Some(of.findings.is_empty()),
                comparison: Some((&**of).into()),
                ..ended(of.paired.as_ref().is_none_or(|paired| paired.cleanup_complete), &of.warnings)
                    .with(&of.findings)
                    .profiled(&of.profiles, &of.profile_changes)
            },
            Document::Bisection(of) => Self {
                bisection: Some((**of).clone().into()),
                ..ended(of.cleanup_complete, &of.warnings).profiled(&of.profiles, &of.profile_changes)
            },
            Document::Check(check) => Self {
                gates_passed: Some(check.preflight.findings.is_empty()),
                check: Some((**check).clone().into()),
                ..ended(check.preflight.cleanup_complete, &[])
            },
            Document::History(_) => Self::default(),
        }
    }

    fn profiled(self, profiles: &[Profile], changes: &[ProfileChange]) -> Self {
        let profiles = profiles.iter().map(ProfileAnswer::of).collect();
        Self { profiles, profile_changes: first(changes, MOST_FUNCTIONS), ..self }
    }

    fn with(self, findings: &[Finding]) -> Self {
        Self { findings: first(findings, MOST_FINDINGS), finding_count: findings.len(), ..self }
    }
}

#[derive(Serialize, JsonSchema)]
struct CheckAnswer {
    /// Every call succeeded, and there was no finding.
    passed: bool,
    /// The result in plain English.
    sentence: String,
    calls: Vec<CheckedCall>,
    /// The first 20 broken invariants.
    findings: Vec<String>,
}

impl From<Check> for CheckAnswer {
    fn from(Check { passed, sentence, preflight, .. }: Check) -> Self {
        Self { passed, sentence, calls: preflight.calls, findings: first(&preflight.findings, MOST_FINDINGS) }
    }
}

#[derive(Serialize, JsonSchema)]
struct SeriesAnswer {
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
    points: Vec<PointAnswer>,
}

impl SeriesAnswer {
    fn of(series: &Series) -> Self {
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
            error_causes: first(&point.error_causes, MOST_ERROR_CAUSES),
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

#[derive(Serialize, JsonSchema)]
pub(crate) struct ComparisonAnswer {
    verdict: Verdict,
    /// The verdict in plain English.
    sentence: String,
    /// The file or the build that was compared against.
    base: String,
    changes: Vec<Change>,
    /// Between builds, each operation of a mix.
    operations: Vec<Change>,
    /// Between builds, how they were measured.
    paired: Option<Paired>,
    /// The first 20 findings that the base does not have.
    findings: Vec<Finding>,
    warnings: Vec<Warning>,
}

impl From<&Comparison> for ComparisonAnswer {
    fn from(comparison: &Comparison) -> Self {
        Self {
            verdict: comparison.verdict,
            sentence: comparison.sentence.clone(),
            base: comparison.base.label.clone(),
            changes: comparison.changes.clone(),
            operations: comparison.operations.clone(),
            paired: comparison.paired.clone(),
            findings: first(&comparison.findings, MOST_FINDINGS),
            warnings: comparison.warnings.clone(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct BisectionAnswer {
    outcome: Outcome,
    /// The answer in plain English.
    sentence: String,
    culprit: Option<Culprit>,
    /// With the outcome range, the first 20 commits that may be the cause.
    suspects: Vec<Commit>,
    steps: Vec<Step>,
}

impl From<Bisection> for BisectionAnswer {
    fn from(Bisection { outcome, sentence, culprit, suspects, steps, .. }: Bisection) -> Self {
        Self { outcome, sentence, culprit, suspects: first(&suspects, MOST_FINDINGS), steps }
    }
}

#[derive(Serialize, JsonSchema)]
struct ProfileAnswer {
    workload: String,
    value: Level,
    build: Option<crate::Build>,
    service: Option<String>,
    mode: ProfileMode,
    us_per_op: Option<f64>,
    functions: Vec<FunctionTime>,
    notes: Vec<String>,
    /// Why there is no profile.
    error: Option<String>,
}

impl ProfileAnswer {
    fn of(profile: &Profile) -> Self {
        let &Profile { value, build, mode, us_per_op, .. } = profile;
        let (workload, service) = (profile.workload.clone(), profile.service.clone());
        let (functions, notes) = (first(&profile.functions, MOST_FUNCTIONS), profile.notes.clone());
        Self { workload, value, build, service, mode, us_per_op, functions, notes, error: profile.error.clone() }
    }
}
