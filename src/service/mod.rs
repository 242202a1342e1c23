//! What every front end calls: it accepts or refuses a request, runs one at a time, and hands out the results.

mod ab;
mod accepted;
mod baseline;
mod bisect;
mod builds;
mod capacity;
mod commits;
mod jobs;
mod options;
mod request;
mod saving;
#[cfg(test)]
mod tests;
pub(crate) mod values;

pub(crate) use ab::AbRequest;
pub(crate) use accepted::Accepted;
pub(crate) use baseline::Baseline;
pub(crate) use bisect::BisectRequest;
pub(crate) use capacity::{FindRequest, Output, RunRequest, Terms, check_workloads};
pub(crate) use jobs::{Finished, Job, State};
pub(crate) use options::{DEFAULT_PLAN, Subject};
pub(crate) use request::Request;
pub(crate) use saving::{Reports, Saved, Saving};

pub(crate) use crate::trial::{CheckedCall, Preflight};

use crate::{Cancel, Event, Result, Runner};
use jobs::Jobs;
use options::Caller;

/// The policy and the machine's settings are fixed at the start, so no request can change them.
pub(crate) struct Service {
    runner: Runner,
    allow_debug: bool,
    pub jobs: Jobs,
}

impl Service {
    pub fn new(runner: Runner, allow_debug: bool) -> Self {
        Self { runner, allow_debug, jobs: Jobs::default() }
    }

    /// Checks all that can be checked without starting anything, which is also the whole of a dry run.
    /// `command` is the command line that would make the same request, and `note` takes remarks for the user.
    pub fn accept(&self, request: Request, command: Vec<String>, note: &dyn Fn(&str)) -> Result<Accepted> {
        request.accept(&self.runner, &Caller { allow_debug: self.allow_debug, command, note })
    }

    /// Measures on a thread of its own, and saves the result where the request asked.
    pub fn start(
        &self,
        accepted: Accepted,
        cancel: Cancel,
        observer: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Result<Job> {
        let runner = self.runner.clone().cancel_with(cancel.clone());
        self.jobs.start(cancel, move |progress| {
            let runner = runner.on_event(move |event| {
                observer(event);
                progress.follow(event);
            });
            let document = (accepted.conclude)(runner.conduct(accepted.experiment)?);
            Ok(Finished { saved: accepted.saving.save_or_rescue(&document), document })
        })
    }

    /// Starts the server once and makes each call once.
    pub fn check(&self, subject: Subject, cancel: Cancel, note: &dyn Fn(&str)) -> Result<Preflight> {
        let caller = Caller { allow_debug: self.allow_debug, command: Vec::new(), note };
        self.runner.clone().cancel_with(cancel).check(&subject.plan(&caller)?)
    }
}
