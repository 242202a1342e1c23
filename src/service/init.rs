//! The request that makes a plan from a project's own files, and checks it.

use super::new_files::{refuse_existing, write_new_files};
use super::root::Root;
use crate::error::Context as _;
use crate::import::Checker;
use crate::import::project::Project;
use crate::plan::DEFAULT_PLAN;
use crate::{Cancel, Error, Plan, Result, Runner};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const REMEDY: &str = "move it away, or choose another name for the plan";

/// What a client may ask for.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct InitRequest {
    /// The new plan's path from the root folder; capacity.toml by default. Its folder is the project that is read.
    pub plan: Option<PathBuf>,
    /// Only give the plan's text, and neither start nor write anything.
    pub dry_run: Option<bool>,
}

/// A plan that was made from a project.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ProjectPlan {
    /// What the project is, such as `a Django project`.
    pub project: String,
    /// The plan's path.
    pub plan: String,
    /// The plan.
    pub text: String,
    /// Whether it was written. It is only after a check that worked.
    pub written: bool,
    /// How many operations it has that are not commented out.
    pub operations: usize,
    /// Where they are from.
    pub operations_from: String,
    /// What was guessed, in sentences.
    pub guessed: Vec<String>,
    /// What could not be worked out, in sentences.
    pub unknown: Vec<String>,
    /// The variables that name a database, a cache or a broker, and that the plan points away from your own.
    pub redirected: Vec<String>,
    /// What to change in which file, so that the server cannot reach your own data. Until then nothing is run.
    pub to_change: Vec<String>,
    /// The calls that are commented out or left out, each with the reason.
    pub left_out: Vec<String>,
    /// Whether each call that is not commented out has been made, and has worked.
    pub checked: bool,
    /// The writes that the check sent to its private server.
    pub sent_writes: Vec<String>,
    /// Why there is no plan that is known to work.
    pub error: Option<String>,
}

/// The environment that a server would inherit.
pub(super) fn environment() -> Vec<(String, String)> {
    let text = |word: std::ffi::OsString| word.to_string_lossy().into_owned();
    std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
}

pub(super) fn listed(sentences: &[String]) -> String {
    sentences.iter().map(|sentence| format!("\n  {sentence}")).collect()
}

/// Reads the project in the plan's folder, but no file outside `boundary`.
pub(super) fn write_plan(
    runner: &Runner,
    plan: &Path,
    boundary: Option<&Path>,
    dry_run: bool,
    cancel: Cancel,
) -> Result<ProjectPlan> {
    if !dry_run {
        refuse_existing(plan, REMEDY)?;
    }
    let folder = plan.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut project = Project::read(folder, boundary, &environment())?;
    project.require_a_command()?;
    let folder = project.folder().to_owned();
    let compile = |text: &str| Runner::new().admit_preflight(&Plan::parse(text, &folder)?).map(drop);
    let mut operations = project.unchecked_operations(&compile);
    let (mut error, mut sent_writes) = (None, Vec::new());
    if !project.obstacles.is_empty() {
        error = Some(format!(
            "the server could reach your own data, so nothing was run and no plan is written. Change this first:{}",
            listed(&project.obstacles)
        ));
    } else if !dry_run {
        let runner = runner.clone().cancel_with(cancel).keeping_prepared_data()?;
        let check =
            |text: &str| runner.conduct(runner.admit_preflight(&Plan::parse(text, &folder)?)?)?[0].take_preflight();
        let checker = Checker { to: &project.destination(plan), check: &check, sent_writes: Default::default() };
        match project.find_operations(&checker, &compile) {
            Ok(found) => operations = found,
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(cause) => error = Some(format!("the check failed, so no plan is written: {cause}")),
        }
        sent_writes = checker.sent_writes.take().into_iter().collect();
    }
    let checked = !dry_run && error.is_none();
    let mut files = operations.draft.files(&project.destination(plan));
    if !checked {
        files[0].1.insert_str(0, "# None of this has been tried. `kneepoint check` shows which calls work.\n");
    }
    Plan::parse(&files[0].1, &folder).or_refuse("the project gives no plan that Kneepoint accepts")?;
    if checked {
        write_new_files(&files, REMEDY)?;
    }
    Ok(ProjectPlan {
        project: project.described().into(),
        plan: plan.display().to_string(),
        text: files[0].1.clone(),
        written: checked,
        operations: operations.draft.operation_count(),
        operations_from: operations.source,
        guessed: project.guessed().to_vec(),
        unknown: project.unknown().to_vec(),
        redirected: project.redirected(),
        left_out: operations.draft.omissions(),
        to_change: project.obstacles,
        checked,
        sent_writes,
        error,
    })
}

impl InitRequest {
    pub(super) fn answer(&self, runner: &Runner, root: &Root) -> Result<ProjectPlan> {
        let plan = root.locate(self.plan.as_deref().unwrap_or(DEFAULT_PLAN.as_ref()))?;
        if plan.is_dir() {
            return Err(Error::Refused(format!("`plan` is a folder; give a file in it, such as {DEFAULT_PLAN}")));
        }
        let made = write_plan(runner, &plan, Some(root.path()), self.is_dry_run(), Cancel::new())?;
        Ok(ProjectPlan { plan: root.shortened(&made.plan), ..made })
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.dry_run.unwrap_or(false)
    }
}
