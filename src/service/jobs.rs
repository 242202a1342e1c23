//! Requests that were started. Each measures on a thread of its own, and only one at a time.

use super::saving::Saved;
use crate::error::Context as _;
use crate::report::{Document, Finding};
use crate::{Cancel, Error, Event, Result, humanize};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// Each holds a whole report.
const MOST_KEPT: usize = 32;

#[derive(Clone)]
pub(crate) enum State {
    /// It may still be refused.
    Starting,
    Running(Underway),
    Ended(Arc<Finished>),
    /// It gave no report.
    Aborted(Error),
}

pub(crate) struct Finished {
    pub document: Document,
    pub saved: Saved,
}

#[derive(Clone)]
pub(crate) struct Underway {
    pub trials_finished: usize,
    pub trials: usize,
    pub findings: Vec<Finding>,
    /// When it would end if the schedule held from the start of the current trial.
    pub due: Instant,
}

impl State {
    fn is_over(&self) -> bool {
        matches!(self, Self::Ended(_) | Self::Aborted(_))
    }

    fn follow(&mut self, event: &Event) {
        let after = |seconds: f64| Instant::now() + Duration::try_from_secs_f64(seconds).unwrap_or_default();
        match (event, &mut *self) {
            (Event::Started { schedule, .. }, _) => {
                let (trials, due) = (schedule.trials.len(), after(schedule.scheduled_seconds));
                *self = Self::Running(Underway { trials_finished: 0, trials, findings: Vec::new(), due });
            }
            (Event::TrialStarted { of, seconds_left, .. }, Self::Running(now)) => {
                (now.trials, now.due) = (*of, after(*seconds_left));
            }
            (Event::TrialFinished { trial }, Self::Running(now)) => {
                now.trials_finished += 1;
                now.findings.extend_from_slice(&trial.findings);
            }
            _ => {}
        }
    }
}

/// Where a job's work reports its events.
pub(super) struct Progress(watch::Sender<State>);

impl Progress {
    pub fn follow(&self, event: &Event) {
        self.0.send_modify(|state| state.follow(event));
    }
}

#[derive(Clone)]
pub(crate) struct Job {
    pub id: String,
    pub cancel: Cancel,
    state: watch::Receiver<State>,
}

impl Job {
    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub fn result(&self) -> Result<Arc<Finished>> {
        match self.state() {
            State::Ended(finished) => Ok(finished),
            State::Aborted(error) => Err(error),
            _ => Err(Error::Refused(format!("run {} is still measuring; wait for it to end", self.id))),
        }
    }

    /// Waits only for the checks that come before the first trial.
    pub async fn admitted(&mut self) -> Result<()> {
        let _ = self.state.wait_for(|state| !matches!(state, State::Starting)).await;
        if let State::Aborted(why) = self.state() { Err(why) } else { Ok(()) }
    }

    /// The state at the run's end, or after `limit` if that comes first.
    pub async fn wait(&mut self, limit: Duration) -> State {
        let _ = tokio::time::timeout(limit, self.state.wait_for(State::is_over)).await;
        self.state()
    }
}

#[derive(Default)]
pub(crate) struct Jobs(Mutex<VecDeque<(Job, JoinHandle<()>)>>);

impl Jobs {
    fn lock(&self) -> MutexGuard<'_, VecDeque<(Job, JoinHandle<()>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn start(
        &self,
        cancel: Cancel,
        work: impl FnOnce(Progress) -> Result<Finished> + Send + 'static,
    ) -> Result<Job> {
        let mut kept = self.lock();
        if let Some((busy, _)) = kept.back().filter(|(last, _)| !last.state.borrow().is_over()) {
            return Err(Error::Refused(format!(
                "run {} is still measuring, and two at once would spoil both; wait for it or cancel it",
                busy.id
            )));
        }
        let (publisher, state) = watch::channel(State::Starting);
        // Random, so that an id from an earlier session never names another run.
        let job = Job { id: format!("{:08x}", rand::random::<u32>()), cancel, state };
        let thread = std::thread::Builder::new().name("run".into()).spawn(move || {
            // A job that never ended would keep every later one from starting.
            let end = catch_unwind(AssertUnwindSafe(|| work(Progress(publisher.clone()))))
                .unwrap_or_else(|_| Err(Error::Failed("Kneepoint panicked; see its standard error".into())));
            publisher.send_replace(end.map_or_else(State::Aborted, |finished| State::Ended(finished.into())));
        });
        // Refused requests must not push results out.
        kept.retain(|(job, _)| !matches!(*job.state.borrow(), State::Aborted(_)));
        kept.push_back((job.clone(), thread.or_fail("cannot start the run")?));
        if kept.len() > MOST_KEPT {
            kept.pop_front();
        }
        Ok(job)
    }

    pub fn find(&self, id: &str) -> Result<Job> {
        self.lock().iter().map(|(job, _)| job).find(|job| job.id == id).cloned().ok_or_else(|| {
            let id = humanize::cut(id, 40);
            Error::Refused(format!(
                "there is no run `{id}`; this server knows only the last {MOST_KEPT} that it started"
            ))
        })
    }

    pub fn cancel_all(&self) {
        self.lock().iter().for_each(|(job, _)| job.cancel.cancel());
    }

    /// Waits for what is under way, with its cleanup and its reports, and forgets every job.
    pub fn join_all(&self) {
        for (_, thread) in self.lock().drain(..) {
            let _ = thread.join();
        }
    }
}
