//! The tools.

use super::Server;
use super::answers::{ComparisonAnswer, DryRun, RunAnswer, Started};
use super::arguments::*;
use crate::report::{Document, Report};
use crate::service::{Accepted, Baseline, FindRequest, Output, Request, RunRequest, Subject, Terms};
use crate::{Cancel, Result};
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::{ContentBlock, IntoContents};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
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

// A tool gets its output schema only if its return type spells out `Json`, with no alias.
#[tool_router]
impl Server {
    /// Check a plan against the policy and say how long it would take. Starts nothing.
    #[tool(annotations(read_only_hint = true))]
    fn reliability_dry_run(&self, Parameters(args): Parameters<DryRunArgs>) -> Result<Json<DryRun>, Refusal> {
        let accepted = match (args.search, args.builds, args.commits) {
            (search, None, None) => self.accept(&args.plan, args.vars, search, None),
            (None, Some(builds), None) => self.accept_words(self.words_of(builds)?, &args.plan, args.vars, None),
            (None, None, Some(commits)) => self.accept_words(commits.words(), &args.plan, args.vars, None),
            _ => return Err("give only one of search, builds and commits".into()),
        };
        Ok(Json(DryRun::of(&accepted?)))
    }

    /// Start measuring a plan's server at rising load, and give the run's id at once. Follow it with
    /// reliability_get_run. One run measures at a time; other work on the machine, such as a build, spoils it.
    #[tool]
    async fn reliability_run_capacity(&self, Parameters(args): Parameters<RunArgs>) -> Result<Json<Started>, Refusal> {
        self.start(self.accept(&args.plan, args.vars, None, args.reports)?).await
    }

    /// Start searching for the highest load that a plan's server takes within a latency limit, with no list of
    /// loads to guess. Follow it with reliability_get_run; the answer is each series' bracket.
    #[tool]
    async fn reliability_find_limit(&self, Parameters(args): Parameters<FindArgs>) -> Result<Json<Started>, Refusal> {
        self.start(self.accept(&args.plan, args.vars, Some(args.search.unwrap_or_default()), args.reports)?).await
    }

    /// Start measuring whether one build is slower than another, such as the working tree than main. It sees changes
    /// of a few percent. Follow it with reliability_get_run; the answer is in comparison.
    #[tool]
    async fn reliability_compare_builds(
        &self,
        Parameters(args): Parameters<BuildsArgs>,
    ) -> Result<Json<Started>, Refusal> {
        self.start(self.accept_words(self.words_of(args.builds)?, &args.plan, args.vars, args.reports)?).await
    }

    /// Start searching for the git commit that made a plan's server slower. Follow it with reliability_get_run; the
    /// answer is in bisection.
    #[tool]
    async fn reliability_bisect(&self, Parameters(args): Parameters<BisectArgs>) -> Result<Json<Started>, Refusal> {
        self.start(self.accept_words(args.commits.words(), &args.plan, args.vars, args.reports)?).await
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
    /// history folder. A fall of two swept values, a search's fall beyond min_change, or a new finding is a regression.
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
        let min_change = args.min_change;
        if min_change.is_some_and(|share| share <= 0.0 || share >= 1.0) {
            return Err("give min_change as a share above 0 and under 1, such as 0.05".into());
        }
        let comparison = match (args.base, args.history, args.branch.as_deref()) {
            (Some(base), None, None) => {
                Baseline::Report(&self.root.file(&base)?).compare(&candidate, label, min_change)
            }
            (None, Some(history), branch) => {
                let (folder, branch) = (&self.root.folder(&history)?, branch.unwrap_or("main"));
                Baseline::History { folder, branch }.compare(&candidate, label, min_change)
            }
            _ => return Err("give either base, or history with an optional branch".into()),
        };
        Ok(Json(comparison?.into()))
    }
}

impl Server {
    fn accept(
        &self,
        plan: &Path,
        vars: Option<Vars>,
        search: Option<Terms>,
        reports: Option<Vec<PathBuf>>,
    ) -> Result<Accepted> {
        let plan = self.root.file(plan)?;
        let vars = assignments(vars);
        let name = if search.is_some() { "find" } else { "run" };
        let mut command = vec!["kneepoint".into(), name.into(), plan.display().to_string()];
        command.extend(vars.iter().map(|(name, value)| format!("--var={name}={value}")));
        command.extend(search.iter().flat_map(Terms::flags));
        let (subject, mut output) = (Subject::of_plan(plan, vars), Output::default());
        output.reports.paths = reports.iter().flatten().map(|path| self.root.locate(path)).collect::<Result<_>>()?;
        let request = match search {
            Some(terms) => Request::Find(FindRequest::new(terms, subject, output)),
            None => Request::Run(RunRequest::new(subject, output)),
        };
        self.service.accept(request, command, &|_| {})
    }

    fn words_of(&self, builds: Builds) -> Result<Vec<String>> {
        builds.words(|folder| self.root.locate(folder.as_ref()))
    }

    /// `words` are a command and its own flags.
    fn accept_words(
        &self,
        words: Vec<String>,
        plan: &Path,
        vars: Option<Vars>,
        reports: Option<Vec<PathBuf>>,
    ) -> Result<Accepted> {
        let mut command: Vec<String> = ["kneepoint".into()].into_iter().chain(words).collect();
        command.push(self.root.file(plan)?.display().to_string());
        command.extend(assignments(vars).iter().map(|(name, value)| format!("--var={name}={value}")));
        let mut whole = command.clone();
        for path in reports.iter().flatten() {
            whole.push(format!("--report={}", self.root.locate(path)?.display()));
        }
        self.service.accept(Request::of_command(&whole)?, command, &|_| {})
    }

    async fn start(&self, accepted: Accepted) -> Result<Json<Started>, Refusal> {
        let mut job = self.service.start(accepted, Cancel::new(), |_| {})?;
        job.admitted().await?;
        Ok(Json(Started { run_id: job.id }))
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
                    under the root folder, usually capacity.toml. Dry-run it to learn its length. Start a search \
                    with reliability_find_limit, or its fixed list of loads with reliability_run_capacity, then \
                    call reliability_get_run with wait_seconds until the status is no longer running. Read each \
                    series' sentence first. To judge a change, call reliability_compare_builds with a base_ref; \
                    to find the commit behind a regression, reliability_bisect."
)]
impl ServerHandler for Server {}
