//! The tools and their arguments. An unknown argument is an error, so that none is thought to have had effect.

use super::Server;
use super::answers::{ComparisonAnswer, DryRun, RunAnswer, Started};
use crate::report::{Document, Report};
use crate::service::{Accepted, Baseline, Request, RunRequest, Subject};
use crate::{Cancel, Result};
use indexmap::IndexMap;
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::{ContentBlock, IntoContents};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Clients commonly give up on a call after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(50);

/// A refusal is a tool's error, which the model reads, and not the protocol's.
struct Refusal(String);

impl<T: std::fmt::Display> From<T> for Refusal {
    fn from(cause: T) -> Self {
        Self(cause.to_string())
    }
}

impl IntoContents for Refusal {
    fn into_contents(self) -> Vec<ContentBlock> {
        self.0.into_contents()
    }
}

type Vars = IndexMap<String, Scalar>;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a variable's value is a string, a number or a boolean")]
#[schemars(inline)]
enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Flag(bool),
}

impl Scalar {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => number.to_string(),
            Self::Flag(flag) => flag.to_string(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DryRunArgs {
    /// The path of a plan file, relative to the server's root folder.
    plan: PathBuf,
    /// Values for the plan's {{var.NAME}} placeholders.
    vars: Option<Vars>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunArgs {
    /// The path of a plan file, relative to the server's root folder.
    plan: PathBuf,
    /// Values for the plan's {{var.NAME}} placeholders.
    vars: Option<Vars>,
    /// New files under the root folder to write at the end: .json (to compare with later), .html, .md, .xml or .csv.
    reports: Option<Vec<PathBuf>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetArgs {
    run_id: String,
    /// Wait up to this long for the run to end before answering.
    #[schemars(range(min = 0, max = 50))]
    wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CancelArgs {
    run_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CompareArgs {
    /// The finished run to judge.
    run_id: Option<String>,
    /// Instead of run_id, a saved JSON report to judge.
    candidate: Option<PathBuf>,
    /// The saved JSON report to compare with.
    base: Option<PathBuf>,
    /// Instead of base, a folder of saved runs, whose last comparable run of the branch is the base.
    history: Option<PathBuf>,
    /// With history, that branch; main by default.
    branch: Option<String>,
}

// A tool gets its output schema only if its return type spells out `Json`, with no alias.
#[tool_router]
impl Server {
    /// Check a plan against the policy and say how long it would take. Starts nothing.
    #[tool(annotations(read_only_hint = true))]
    fn reliability_dry_run(&self, Parameters(args): Parameters<DryRunArgs>) -> Result<Json<DryRun>, Refusal> {
        Ok(Json(DryRun::of(&self.accept(&args.plan, args.vars, None)?)))
    }

    /// Start measuring a plan's server at rising load, and give the run's id at once. Follow it with
    /// reliability_get_run. One run measures at a time; other work on the machine, such as a build, spoils it.
    #[tool]
    async fn reliability_run_capacity(&self, Parameters(args): Parameters<RunArgs>) -> Result<Json<Started>, Refusal> {
        let accepted = self.accept(&args.plan, args.vars, args.reports)?;
        let mut job = self.service.start(accepted, Cancel::new(), |_| {})?;
        job.admitted().await?;
        Ok(Json(Started { run_id: job.id }))
    }

    /// Give a run's progress, and once it has ended each workload's sentence, capacity, knee and points,
    /// with the correctness findings.
    #[tool(annotations(read_only_hint = true))]
    async fn reliability_get_run(&self, Parameters(args): Parameters<GetArgs>) -> Result<Json<RunAnswer>, Refusal> {
        let wait =
            Duration::try_from_secs_f64(args.wait_seconds.unwrap_or(0.0)).ok().filter(|wait| *wait <= LONGEST_WAIT);
        let wait =
            wait.ok_or_else(|| format!("give wait_seconds from 0 to {}, and call again", LONGEST_WAIT.as_secs()))?;
        let state = self.service.jobs.find(&args.run_id)?.wait(wait).await;
        Ok(Json(RunAnswer::of(args.run_id, state)?))
    }

    /// Stop a run, wait for its cleanup, and give the results of the trials that finished.
    #[tool(annotations(destructive_hint = false, idempotent_hint = true))]
    async fn reliability_cancel_run(
        &self,
        Parameters(args): Parameters<CancelArgs>,
    ) -> Result<Json<RunAnswer>, Refusal> {
        let mut run = self.service.jobs.find(&args.run_id)?;
        run.cancel.cancel();
        Ok(Json(RunAnswer::of(args.run_id, run.wait(LONGEST_WAIT).await)?))
    }

    /// Say whether a run's knee or capacity moved from that of a saved report, or of main's last run in a
    /// history folder. A fall of two swept values or a new finding is a regression.
    #[tool(annotations(read_only_hint = true))]
    fn reliability_compare_run(
        &self,
        Parameters(args): Parameters<CompareArgs>,
    ) -> Result<Json<ComparisonAnswer>, Refusal> {
        let (candidate, label) = match (args.run_id, args.candidate) {
            (Some(id), None) => (self.finished(&id)?, id),
            (None, Some(path)) => (Report::load(self.root.file(&path)?)?, path.display().to_string()),
            _ => return Err("give either run_id or candidate".into()),
        };
        let comparison = match (args.base, args.history, args.branch.as_deref()) {
            (Some(base), None, None) => Baseline::Report(&self.root.file(&base)?).compare(&candidate, label),
            (None, Some(history), branch) => {
                let (folder, branch) = (&self.root.folder(&history)?, branch.unwrap_or("main"));
                Baseline::History { folder, branch }.compare(&candidate, label)
            }
            _ => return Err("give either base, or history with an optional branch".into()),
        };
        Ok(Json(comparison?.into()))
    }
}

impl Server {
    fn accept(&self, plan: &Path, vars: Option<Vars>, reports: Option<Vec<PathBuf>>) -> Result<Accepted> {
        let plan = self.root.file(plan)?;
        let vars: Vec<_> = vars.into_iter().flatten().map(|(name, value)| (name, value.into_text())).collect();
        let mut command = vec!["kneepoint".into(), "run".into(), plan.display().to_string()];
        command.extend(vars.iter().map(|(name, value)| format!("--var={name}={value}")));
        let mut request = RunRequest::default();
        request.subject = Subject::of_plan(plan, vars);
        request.reports.paths = reports.iter().flatten().map(|path| self.root.locate(path)).collect::<Result<_>>()?;
        self.service.accept(Request::Run(request), command, &|_| {})
    }

    fn finished(&self, id: &str) -> Result<Report, Refusal> {
        match &self.service.jobs.find(id)?.result()?.document {
            Document::Capacity(report) => Ok((**report).clone()),
            _ => Err(format!("run {id} is a comparison already").into()),
        }
    }
}

#[tool_handler(
    name = "kneepoint",
    instructions = "Kneepoint measures how much load a server takes before it degrades. A plan is a TOML file \
                    under the root folder, usually capacity.toml. Dry-run it to learn its length, start it, then \
                    call reliability_get_run with wait_seconds until the status is no longer running. Read each \
                    series' sentence first. To judge a change, keep a .json report from before it and compare."
)]
impl ServerHandler for Server {}
