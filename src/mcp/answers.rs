//! What the tools give back: the report's fields under the report's names, without its bulk.

use crate::Result;
use crate::analysis::{Bisection, Culprit, Outcome, Step};
use crate::record::Commit;
use crate::report::{
    Assessment, Attribution, Bottleneck, Bracket, Capacity, Change, Comparison, Document, ErrorCause, Finding, Knee,
    KneeStatus, Level, Paired, Point, Reason, Sampling, Search, Series, Status, Stopped, Verdict, Warning,
};
use crate::service::{Accepted, Finished, State};
use schemars::JsonSchema;
use serde::Serialize;
use std::time::Instant;

/// An answer has to fit in a model's context.
const MOST_FINDINGS: usize = 20;
const MOST_ERROR_CAUSES: usize = 3;

fn first<T: Clone>(all: &[T], most: usize) -> Vec<T> {
    all.iter().take(most).cloned().collect()
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Started {
    /// Names the run in the other tools.
    pub run_id: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct DryRun {
    target: String,
    /// What is swept.
    parameter: String,
    values: Vec<Level>,
    workloads: Vec<String>,
    repeat: u32,
    /// A run with a budget knows only its first.
    trial_count: usize,
    /// Warm-up, window and pause, summed over the trials; or else the whole budget.
    scheduled_seconds: f64,
    /// The bounds of a search.
    search: Option<Search>,
    /// The terms of a comparison of builds or of a bisection.
    sampling: Option<Sampling>,
}

impl DryRun {
    pub fn of(accepted: &Accepted) -> Self {
        let (config, schedule) = (accepted.config().clone(), &accepted.experiment.schedule);
        Self {
            target: config.target,
            parameter: config.parameter.to_string(),
            values: config.values,
            workloads: config.workloads.into_keys().collect(),
            repeat: config.repeat,
            trial_count: schedule.trials.len(),
            scheduled_seconds: schedule.scheduled_seconds,
            search: schedule.search,
            sampling: schedule.sampling,
        }
    }
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum RunStatus {
    #[default]
    Running,
    Complete,
    Interrupted,
    Failed,
}

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct RunAnswer {
    run_id: String,
    status: RunStatus,
    /// While it runs.
    progress: Option<Progress>,
    /// Why it failed.
    error: Option<String>,
    /// At the end, whether every invariant held. Slowness and errors do not clear this.
    gates_passed: Option<bool>,
    /// At the end, whether no process and no directory was left.
    cleanup_complete: Option<bool>,
    /// At the end, one for each workload.
    series: Vec<SeriesAnswer>,
    /// At the end of reliability_compare_builds.
    comparison: Option<ComparisonAnswer>,
    /// At the end of reliability_bisect.
    bisection: Option<BisectionAnswer>,
    /// The first 20 broken invariants.
    findings: Vec<Finding>,
    finding_count: usize,
    /// Reasons to doubt the figures.
    warnings: Vec<Warning>,
    /// Requested reports that could not be written, and where the results went instead.
    report_errors: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Progress {
    trials_finished: usize,
    /// It shrinks when the stop rule ends a pass, and grows with each trial of a search.
    trial_count: usize,
    /// Of the schedule, with the starting and stopping of servers as far as that is known; of a search, at most.
    seconds_left: f64,
}

impl RunAnswer {
    pub fn of(run_id: String, state: State) -> Result<Self> {
        let with = |findings: &[Finding]| Self {
            run_id,
            findings: first(findings, MOST_FINDINGS),
            finding_count: findings.len(),
            ..Self::default()
        };
        Ok(match &state {
            State::Aborted(why) => return Err(why.clone()),
            State::Running(now) => {
                let seconds_left = now.due.saturating_duration_since(Instant::now()).as_secs_f64().ceil();
                let progress = Progress { trials_finished: now.trials_finished, trial_count: now.trials, seconds_left };
                Self { progress: Some(progress), ..with(&now.findings) }
            }
            State::Starting => with(&[]),
            State::Ended(finished) => {
                let Finished { document, saved } = &**finished;
                let own = match document {
                    Document::Capacity(report) => Self {
                        gates_passed: Some(report.gates_passed),
                        series: report.series.iter().map(SeriesAnswer::of).collect(),
                        ..with(&report.findings).ended(report.status, report.cleanup_complete, &report.warnings)
                    },
                    Document::Comparison(of) => {
                        let is_clean = of.paired.as_ref().is_none_or(|paired| paired.cleanup_complete);
                        Self {
                            gates_passed: Some(of.findings.is_empty()),
                            comparison: Some((**of).clone().into()),
                            ..with(&of.findings).ended(of.status, is_clean, &of.warnings)
                        }
                    }
                    Document::Bisection(of) => Self {
                        bisection: Some((**of).clone().into()),
                        ..with(&[]).ended(of.status, of.cleanup_complete, &of.warnings)
                    },
                    Document::History(_) => with(&[]),
                };
                Self {
                    error: document.error().map(str::to_owned),
                    report_errors: (saved.places.iter().filter(|place| place.is_err()).chain(&saved.rescue))
                        .map(|place| place.clone().unwrap_or_else(|error| error.to_string()))
                        .collect(),
                    ..own
                }
            }
        })
    }

    fn ended(self, status: Status, cleanup_complete: bool, warnings: &[Warning]) -> Self {
        let status = match status {
            Status::Complete => RunStatus::Complete,
            Status::Interrupted => RunStatus::Interrupted,
            Status::Failed => RunStatus::Failed,
        };
        Self { status, cleanup_complete: Some(cleanup_complete), warnings: warnings.into(), ..self }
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
            bottleneck: point.bottleneck.clone(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ComparisonAnswer {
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

impl From<Comparison> for ComparisonAnswer {
    fn from(comparison: Comparison) -> Self {
        let Comparison { verdict, sentence, base, changes, operations, paired, findings, warnings, .. } = comparison;
        let findings = first(&findings, MOST_FINDINGS);
        Self { verdict, sentence, base: base.label, changes, operations, paired, findings, warnings }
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
