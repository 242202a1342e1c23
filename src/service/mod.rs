//! What every front end calls: it accepts or refuses a request, runs one at a time, and hands out the results.

mod archive;
mod feed;
mod guard;
mod import;
mod init;
mod job;
mod listing;
mod new_files;
mod plans;
mod progress;
mod queue;
mod root;
mod saving;
pub(crate) mod starters;
mod submission;
pub(crate) mod summary;
#[cfg(test)]
mod tests;

pub(crate) use archive::Archive;
pub(crate) use feed::Notice;
pub(crate) use guard::guard;
pub(crate) use import::{Import, ImportRequest, Imported, Input};
pub(crate) use init::{InitRequest, ProjectPlan};
pub(crate) use job::{About, FinishedJob, Job, JobState, Live, RunStatus, Underway};
pub(crate) use listing::{Entry, RunFilter};
pub(crate) use plans::{PlanEntry, Plans};
pub(crate) use root::Root;
pub(crate) use saving::{Saved, Saving};
pub(crate) use submission::{Scalar, Submission};

use crate::commands::compare::compare_by;
use crate::commands::history::{History, history};
use crate::commands::shared::{command::Work, options::Common, preview};
use crate::commands::{Command, Prepared, Requester};
use crate::report::view::Block;
use crate::report::{Comparison, Report};
use crate::secrets::Literals;
use crate::{Cancel, Error, Event, Result, Runner, humanize};
use clap::ArgMatches;
use progress::JobObserver;
use queue::Queue;
use std::path::Path;
use std::sync::Arc;

/// A request that nothing stands against.
pub(crate) struct Accepted {
    command: &'static Command,
    pub prepared: Prepared,
    saving: Saving,
}

/// The policy and the machine's settings are fixed at the start, so no request can change them.
pub(crate) struct Service {
    runner: Runner,
    allow_debug: bool,
    /// Runs are followed second by second.
    is_watched: bool,
    archive: Option<Arc<Archive>>,
    pub jobs: Queue,
}

impl Service {
    /// It refuses a second request while one is measuring.
    pub fn new(runner: Runner, allow_debug: bool) -> Self {
        Self { runner, allow_debug, is_watched: false, archive: None, jobs: Queue::new(0) }
    }

    pub fn watched(self) -> Self {
        Self { is_watched: true, ..self }
    }

    pub fn with_queue(self, length: usize) -> Self {
        Self { jobs: Queue::new(length), ..self }
    }

    pub fn with_archive(self, archive: Archive) -> Self {
        Self { archive: Some(archive.into()), ..self }
    }

    /// Checks all that can be checked without starting anything, which is also the whole of a dry run.
    /// `typed` is the command line that would make the same request, and `note` takes remarks for the user.
    pub fn accept(
        &self,
        command: &'static Command,
        matches: &ArgMatches,
        typed: &[String],
        folder: &Path,
        note: &dyn Fn(&str),
    ) -> Result<Accepted> {
        let Work::Measure(prepare) = command.work else {
            return Err(Error::Refused(format!("`{}` measures nothing", command.name)));
        };
        // Its reports exist by the time anyone runs it again, and would be refused.
        let requester =
            Requester { runner: &self.runner, folder, command: humanize::without_flag(typed, "--report"), note };
        let common = Common::of(matches)?;
        let mut plan = common.plan(&requester)?;
        plan.overrides.allow_debug |= self.allow_debug;
        let prepared = prepare(matches, plan, &requester)?;
        let saving = Saving::check(&common.output.reports, prepared.history.clone())?;
        if prepared.experiment.config().profile.is_none() {
            saving.refuse_stacks()?;
        }
        for advice in prepared.experiment.variants.last().into_iter().flat_map(|last| last.trials.profile_advice()) {
            note(&advice);
        }
        Ok(Accepted { command, prepared, saving })
    }

    /// The same for a client that may name only what is under `root`.
    pub fn accept_under(&self, root: &Root, submission: &Submission, note: &dyn Fn(&str)) -> Result<Accepted> {
        let (command, words) = (submission.command()?, submission.words(root)?);
        let matches = command.grammar().try_get_matches_from(&words[1..]).map_err(Error::from);
        let accepted = matches.and_then(|matches| self.accept(command, &matches, &words, root.path(), note));
        accepted.map_err(|error| Literals::of(&serde_json::Value::Null, &[], &words).secrets().hide_in(error))
    }

    /// What a run would do, how long it would take and what it would cost.
    pub fn preview(&self, accepted: &Accepted) -> Result<Vec<Block>> {
        let Prepared { experiment, preview, .. } = &accepted.prepared;
        Ok([preview(experiment), preview::cost(experiment, self.runner.units_left()?)].concat())
    }

    /// Measures on another thread once it is its turn, and saves the result where the request asked.
    pub fn start(
        &self,
        accepted: Accepted,
        cancel: Cancel,
        observer: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Result<Job> {
        let Accepted { command, prepared, saving } = accepted;
        self.runner.foresee(&prepared.experiment)?;
        let config = prepared.experiment.config();
        let job = Job::new(
            About::new(
                command.name,
                (&config.target, config.plan_file.as_deref()),
                &crate::experiment::now(),
                &config.command,
            ),
            cancel.clone(),
        );
        let progress = Arc::new(JobObserver::new(job.clone(), &prepared, self.is_watched));
        let runner = self.runner.clone().cancel_with(cancel).watched_by(self.is_watched.then(|| progress.clone() as _));
        let runner = runner.on_event(move |event| {
            observer(event);
            progress.follow(event);
        });
        let (archive, id) = (self.archive.clone(), job.id.clone());
        self.jobs.add(job.clone(), move || {
            let document = (prepared.conclude)(runner.conduct(prepared.experiment)?)?;
            let kept = archive.map(|archive| archive.add(&id, &*document));
            Ok(FinishedJob { saved: saving.save_or_rescue(&*document, kept), document })
        })?;
        Ok(job)
    }

    /// Tries an imported plan's calls on fresh servers, as `check` does.
    pub fn check_import(&self, import: &mut Import, cancel: Cancel) -> Result<()> {
        import.check(&self.runner, cancel)
    }

    /// Writes a plan from the project in the plan's folder.
    pub fn init(&self, plan: &Path, boundary: Option<&Path>, dry_run: bool, cancel: Cancel) -> Result<ProjectPlan> {
        init::write_plan(&self.runner, plan, boundary, dry_run, cancel)
    }

    /// The same for a client that may name only what is under `root`.
    pub fn init_under(&self, root: &Root, request: &InitRequest) -> Result<ProjectPlan> {
        if let Some(busy) = self.jobs.all().iter().find(|job| !job.is_over() && !request.is_dry_run()) {
            let remedy = "wait for it or cancel it";
            return Err(Error::Refused(format!("run {} is measuring, and a check would spoil it; {remedy}", busy.id)));
        }
        request.answer(&self.runner, root)
    }

    /// A run of this process, or else one of the archive.
    pub fn run(&self, id: &str) -> Result<Job> {
        match (self.jobs.find(id), &self.archive) {
            (Err(_), Some(archive)) => archive.open(id),
            (found, _) => found,
        }
    }

    /// The newest first, and what was wrong with the archive's files that were passed over.
    pub fn runs(&self, filter: &RunFilter) -> Result<(Vec<Entry>, Vec<String>)> {
        // In this order, a run that ends meanwhile is seen twice and not never.
        let mut own: Vec<Entry> = self.jobs.all().iter().rev().map(Entry::of).collect();
        let (mut runs, damaged) = self.archive.as_ref().map(|archive| archive.list()).transpose()?.unwrap_or_default();
        let is_deleted = |own: &Entry| own.is_archived && runs.iter().all(|saved| saved.run_id != own.run_id);
        own.retain(|own| !is_deleted(own));
        runs.retain(|saved| own.iter().all(|own| own.run_id != saved.run_id));
        runs.splice(..0, own);
        runs.retain(|entry| filter.admits(entry));
        runs.sort_by(|a, b| b.about.started_at.cmp(&a.about.started_at));
        Ok((runs, damaged))
    }

    /// The capacity report of a run that has ended.
    pub fn report(&self, id: &str) -> Result<Report> {
        let job = self.run(id)?;
        job.result()?.document.downcast().cloned().ok_or_else(|| {
            let command = job.about.command;
            Error::Refused(format!(
                "run {id} was made by `{command}`, and only those of `run` and `find` can be compared"
            ))
        })
    }

    pub fn compare(&self, base: &str, candidate: &str, min_change: Option<f64>) -> Result<Comparison> {
        let mut comparison = compare_by(&self.report(base)?, &self.report(candidate)?, min_change)?;
        (comparison.base.label, comparison.candidate.label) = (base.into(), candidate.into());
        Ok(comparison)
    }

    /// Knee and capacity over the archive's runs.
    pub fn trend(&self, filter: &RunFilter) -> Result<History> {
        let (runs, damaged) =
            self.archive.as_ref().map(|archive| archive.reports(filter)).transpose()?.unwrap_or_default();
        Ok(history(&runs, damaged))
    }
}
