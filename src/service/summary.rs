//! A run in short: the report's fields under the report's names, without its bulk.

use super::job::{Job, JobState, RunStatus};
use crate::commands::{self, DocumentKind};
use crate::record::Activity;
use crate::report::{
    Document, Finding, FunctionTime, Level, Outcome, Profile, ProfileChange, ProfileMode, Warning, first_few,
};
use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::Value;
use std::sync::LazyLock;

/// An answer has to fit in a model's context.
const MOST_FUNCTIONS: usize = 10;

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
    /// At the end, what it comes to. On the command line this decides the exit code.
    result: Option<Outcome>,
    /// At the end, whether every invariant held. Slowness and errors do not clear this.
    pub gates_passed: Option<bool>,
    /// At the end, whether no process and no directory was left.
    cleanup_complete: Option<bool>,
    /// At the end, the answer in plain English; of several workloads, the first one's.
    sentence: Option<String>,
    #[serde(flatten)]
    briefs: Briefs,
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
            JobState::Running(now) => {
                let progress = Progress {
                    trials_finished: now.trials_finished,
                    trial_count: now.trials,
                    seconds_left: now.seconds_left(),
                    phase: now.is_watched.then_some(now.activity),
                };
                let so_far = now.so_far.as_deref().map(Self::of_document).unwrap_or_default();
                Self {
                    progress: Some(progress),
                    result: None,
                    sentence: None,
                    gates_passed: None,
                    cleanup_complete: None,
                    ..so_far.with(&now.findings)
                }
            }
            JobState::Ended(finished) => {
                Self { report_errors: finished.saved.troubles(), ..Self::of_document(&*finished.document) }
            }
            JobState::Queued | JobState::Starting | JobState::Aborted(_) => Self::default(),
        };
        Self { run_id: job.id.clone(), status: state.status(), error: state.error(), ..own }
    }

    fn of_document(document: &dyn Document) -> Self {
        let (header, mut briefs) = (document.header(), Briefs::default());
        for kind in briefed_kinds().filter(|kind| kind.reader.kind == header.kind) {
            briefs.0.insert(kind.brief_key, document.brief());
        }
        Self {
            result: Some(header.result),
            gates_passed: Some(header.gates_passed),
            cleanup_complete: Some(header.cleanup_complete),
            sentence: Some(header.sentence.clone()),
            briefs,
            profiles: document.profiles().iter().map(ProfileAnswer::of).collect(),
            profile_changes: first(document.profile_changes(), MOST_FUNCTIONS),
            warnings: header.warnings.clone(),
            ..Self::default().with(&header.findings)
        }
    }

    fn with(self, findings: &[Finding]) -> Self {
        Self { findings: first_few(findings), finding_count: findings.len(), ..self }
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

/// One field for each kind of document. All but the run's own are null, or empty if they are lists.
#[derive(Clone, Serialize)]
struct Briefs(IndexMap<&'static str, Value>);

fn briefed_kinds() -> impl Iterator<Item = DocumentKind> {
    commands::measuring().map(|command| command.kind)
}

impl Default for Briefs {
    fn default() -> Self {
        static BLANK: LazyLock<Briefs> = LazyLock::new(|| {
            let is_list =
                |kind: DocumentKind| (kind.brief_schema)(&mut SchemaGenerator::default()).as_value()["type"] == "array";
            let blank = |kind: DocumentKind| {
                (kind.brief_key, if is_list(kind) { Value::Array(Vec::new()) } else { Value::Null })
            };
            Briefs(briefed_kinds().map(blank).collect())
        });
        BLANK.clone()
    }
}

impl JsonSchema for Briefs {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Briefs".into()
    }

    fn json_schema(types: &mut SchemaGenerator) -> Schema {
        let properties: IndexMap<_, _> =
            briefed_kinds().map(|kind| (kind.brief_key, (kind.brief_schema)(types))).collect();
        schemars::json_schema!({ "type": "object", "properties": properties })
    }
}
