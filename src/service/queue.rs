//! The jobs of this process. One measures at a time, on a thread of its own, and the others wait in order.

use super::feed::Notice;
use super::job::{FinishedJob, Job, JobState};
use crate::error::Context as _;
use crate::{Error, Result, humanize};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// Each holds a whole report.
const MOST_KEPT: usize = 32;

type QueuedWork = Box<dyn FnOnce() -> Result<FinishedJob> + Send>;

pub(crate) struct Queue {
    most_waiting: usize,
    shared: Arc<QueueState>,
}

#[derive(Default)]
struct QueueState {
    jobs: Mutex<Jobs>,
    idle: Condvar,
}

#[derive(Default)]
struct Jobs {
    /// The oldest first.
    known: VecDeque<Job>,
    waiting: VecDeque<(Job, QueuedWork)>,
    is_busy: bool,
    is_closed: bool,
}

impl QueueState {
    fn lock(&self) -> MutexGuard<'_, Jobs> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does this job, and then those that wait.
    fn work_through(&self, first: (Job, QueuedWork)) {
        let mut next = Some(first);
        while let Some((job, work)) = next {
            // A job that never ended would keep every later one from starting.
            let outcome = catch_unwind(AssertUnwindSafe(work))
                .unwrap_or_else(|_| Err(Error::Failed("Kneepoint panicked; see its standard error".into())));
            // Under the lock, so that whoever sees this job end finds the queue ready for another.
            let mut jobs = self.lock();
            job.end(outcome);
            next = jobs.waiting.pop_front();
            if let Some((job, _)) = &next {
                job.live.send_modify(|live| live.state = JobState::Starting);
            }
            jobs.is_busy = next.is_some();
        }
        self.idle.notify_all();
    }
}

impl Queue {
    pub(super) fn new(most_waiting: usize) -> Self {
        Self { most_waiting, shared: Arc::default() }
    }

    /// Why no job can be added now, if none can.
    pub fn obstacle(&self) -> Option<Error> {
        self.obstacle_in(&self.shared.lock())
    }

    fn obstacle_in(&self, jobs: &Jobs) -> Option<Error> {
        if jobs.is_closed {
            return Some(Error::Refused("Kneepoint is shutting down; start it again".into()));
        }
        let busy = jobs.known.iter().find(|job| !job.is_over()).filter(|_| jobs.waiting.len() >= self.most_waiting)?;
        Some(Error::Refused(match self.most_waiting {
            0 => format!(
                "run {} is still measuring, and two at once would spoil both; wait for it or cancel it",
                busy.id
            ),
            most => format!("{most} runs are waiting already, which is the limit; wait for one to end, or cancel one"),
        }))
    }

    pub(super) fn add(&self, job: Job, work: impl FnOnce() -> Result<FinishedJob> + Send + 'static) -> Result<()> {
        let mut jobs = self.shared.lock();
        self.obstacle_in(&jobs).map_or(Ok(()), Err)?;
        let entry: (Job, QueuedWork) = (job.clone(), Box::new(work));
        if jobs.is_busy {
            job.live.send_modify(|live| {
                live.feed.push(&Notice::Queued);
                live.state = JobState::Queued;
            });
            jobs.waiting.push_back(entry);
        } else {
            let (shared, thread) = (self.shared.clone(), std::thread::Builder::new().name("measuring".into()));
            thread.spawn(move || shared.work_through(entry)).or_fail("cannot start the run")?;
            jobs.is_busy = true;
        }
        jobs.known.push_back(job);
        while jobs.known.len() > MOST_KEPT
            && let Some(oldest) = jobs.known.iter().position(Job::is_over)
        {
            jobs.known.remove(oldest);
        }
        Ok(())
    }

    /// Waits for the checks that come before the first trial, unless the job is queued. One that they refuse is forgotten.
    pub async fn admitted(&self, job: &Job) -> Result<()> {
        let _ = job.follow().wait_for(|live| !matches!(live.state, JobState::Starting)).await;
        let JobState::Aborted(refusal @ Error::Refused(_)) = job.state() else { return Ok(()) };
        self.shared.lock().known.retain(|known| known.id != job.id);
        Err(refusal)
    }

    pub fn find(&self, id: &str) -> Result<Job> {
        self.shared.lock().known.iter().find(|job| job.id == id).cloned().ok_or_else(|| {
            let id = humanize::cut(id, 40);
            Error::Refused(format!(
                "there is no run `{id}`; this server knows only the last {MOST_KEPT} that it started"
            ))
        })
    }

    /// The oldest first.
    pub fn all(&self) -> Vec<Job> {
        self.shared.lock().known.iter().cloned().collect()
    }

    /// A job that waits ends at once, and one that measures once it has cleaned up.
    pub fn cancel(&self, job: &Job) {
        job.cancel.cancel();
        let mut jobs = self.shared.lock();
        match jobs.waiting.iter().position(|(waiting, _)| waiting.id == job.id) {
            Some(position) => {
                jobs.waiting.remove(position);
                job.end(Err(Error::Interrupted));
            }
            None => job.live.send_modify(|_| {}),
        }
    }

    /// Takes no more jobs, cancels all, and waits for their cleanup and their reports.
    pub fn close(&self) {
        self.shared.lock().is_closed = true;
        for job in self.all().iter().rev() {
            self.cancel(job);
        }
        self.await_idle();
    }

    pub fn await_idle(&self) {
        drop(self.shared.idle.wait_while(self.shared.lock(), |jobs| jobs.is_busy));
    }
}
