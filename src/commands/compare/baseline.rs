//! Finds the saved run that a new one is judged against.

use super::analysis::compare_by;
use crate::analysis::compare::comparable::{difference, unfit};
use crate::analysis::compare::plans::plan_difference;
use crate::humanize::counted;
use crate::report::history_folder::{self, SavedRun, oldest_first};
use crate::report::{Comparison, Report, Status};
use crate::{Error, Result};
use std::path::Path;

pub(super) enum BaseChoice<'a> {
    Report(&'a Path),
    /// The branch's last comparable run in the folder.
    History {
        folder: &'a Path,
        branch: &'a str,
    },
}

impl BaseChoice<'_> {
    pub fn compare(&self, candidate: &Report, candidate_label: String, min_change: Option<f64>) -> Result<Comparison> {
        let (path, damaged) = match *self {
            Self::Report(path) => (path.to_owned(), Vec::new()),
            Self::History { folder, branch } => {
                let (runs, damaged) = history_folder::read(folder)?;
                // The run that is missed may be in a damaged file.
                let (file, _) = pick_base(&runs, branch, candidate).map_err(|refusal| {
                    let lines =
                        [refusal.to_string()].into_iter().chain(damaged.iter().map(|file| file.message.clone()));
                    Error::Refused(lines.collect::<Vec<_>>().join("\n"))
                })?;
                (folder.join(file), damaged)
            }
        };
        // A folder is read without its trials, so the chosen file is read again in full.
        let mut comparison = compare_by(&Report::load(&path)?, candidate, min_change)?;
        comparison.base.label = path.display().to_string();
        comparison.candidate.label = candidate_label;
        comparison.warnings.extend(damaged);
        Ok(comparison)
    }
}

/// The branch's last complete run of the candidate's plan that can be compared with it, and is not the candidate.
pub(super) fn pick_base<'a>(runs: &'a [SavedRun], branch: &str, candidate: &Report) -> Result<&'a SavedRun> {
    if let Some(why) = unfit(candidate) {
        return Err(Error::Refused(format!("cannot compare: the candidate {why}")));
    }
    let identity = |report: &Report| (report.started_at.clone(), report.elapsed_ms.to_bits(), report.config.seed);
    let objection = |report: &Report| {
        if identity(report) == identity(candidate) {
            Some("is the candidate itself".into())
        } else if report.status != Status::Complete || !report.measured_something() {
            Some("is not a complete run".into())
        } else if report.config.target != candidate.config.target {
            Some(format!("measured the target `{}`", report.config.target))
        } else {
            let of_plans = || Some(plan_difference(&report.config, &candidate.config)?.clause());
            let differs = || difference(&report.config, &candidate.config).or_else(of_plans);
            unfit(report).or_else(|| Some(format!("does not match: {}", differs()?)))
        }
    };
    let mut of_branch = oldest_first(runs);
    of_branch.retain(|(_, report)| report.host.git.as_ref().and_then(|git| git.branch.as_deref()) == Some(branch));
    // A variable may be what names the build, so a run with other values is the base when there is no better one.
    let fit = of_branch.iter().copied().filter(|(_, report)| objection(report).is_none());
    // So is one with changes that were not committed, though it does not show the branch as it is.
    let is_clean = |report: &Report| report.host.git.as_ref().is_some_and(|git| !git.dirty);
    fit.max_by_key(|(_, report)| (report.config.vars == candidate.config.vars, is_clean(report))).ok_or_else(|| {
        let last = of_branch.last().and_then(|(file, report)| Some(format!("the last, {file}, {}", objection(report)?)));
        let why = last.unwrap_or_else(|| format!("it holds {}, none of that branch", counted(runs.len() as u64, "run")));
        Error::Refused(format!(
            "the history has no run of branch `{branch}` to compare with: {why}. Add one with --history DIR on that branch"
        ))
    })
}
