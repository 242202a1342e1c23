//! The runs of one session. Each measures on a thread of its own, and only one at a time.

use crate::error::Context as _;
use crate::report::{Destination, Document, Finding, Report};
use crate::{Cancel, Error, Event, Plan, Result, Runner, humanize};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// Each holds a whole report.
const MOST_KEPT: usize = 32;

#[derive(Clone)]
pub(super) enum State {
    /// It may still be refused.
    Starting,
    Running(Underway),
    /// With what went wrong in writing its reports.
    Ended(Arc<Report>, Vec<String>),
    /// It gave no report, for this reason.
    Aborted(String),
}

#[derive(Clone)]
pub(super) struct Underway {
    pub trials_finished: usize,
    pub trials: usize,
    pub findings: Vec<Finding>,
    /// When it would end if the schedule held from the start of the current trial.
    pub due: Instant,
}

impl State {
    fn is_over(&self) -> bool {
        matches!(self, Self::Ended(..) | Self::Aborted(_))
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

#[derive(Clone)]
pub(super) struct Run {
    pub id: String,
    pub cancel: Cancel,
    state: watch::Receiver<State>,
}

impl Run {
    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Waits only for the checks that come before the first trial.
    pub async fn admitted(&mut self) -> Result<()> {
        let _ = self.state.wait_for(|state| !matches!(state, State::Starting)).await;
        if let State::Aborted(why) = self.state() { Err(Error::Refused(why)) } else { Ok(()) }
    }

    /// The state at the run's end, or after `limit` if that comes first.
    pub async fn wait(&mut self, limit: Duration) -> State {
        let _ = tokio::time::timeout(limit, self.state.wait_for(State::is_over)).await;
        self.state()
    }
}

#[derive(Default)]
pub(super) struct Runs(Mutex<VecDeque<(Run, JoinHandle<()>)>>);

impl Runs {
    fn lock(&self) -> MutexGuard<'_, VecDeque<(Run, JoinHandle<()>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start(&self, runner: Runner, plan: Plan, destinations: Vec<Destination>) -> Result<Run> {
        let mut kept = self.lock();
        if let Some((busy, _)) = kept.back().filter(|(last, _)| !last.state.borrow().is_over()) {
            return Err(Error::Refused(format!(
                "run {} is still measuring, and two at once would spoil both; wait for it or cancel it",
                busy.id
            )));
        }
        let (publisher, state) = watch::channel(State::Starting);
        // Random, so that an id from an earlier session never names another run.
        let run = Run { id: format!("{:08x}", rand::random::<u32>()), cancel: Cancel::new(), state };
        let events = publisher.clone();
        let runner = runner
            .cancel_with(run.cancel.clone())
            .on_event(move |event| events.send_modify(|state| state.follow(event)));
        let thread = std::thread::Builder::new().name("run".into()).spawn(move || {
            // A run that never ended would keep every later one from starting.
            let end = catch_unwind(AssertUnwindSafe(|| measure(&runner, &plan, &destinations)));
            publisher.send_replace(
                end.unwrap_or_else(|_| State::Aborted("Kneepoint panicked; see its standard error".into())),
            );
        });
        // Refused calls must not push results out.
        kept.retain(|(run, _)| !matches!(*run.state.borrow(), State::Aborted(_)));
        kept.push_back((run.clone(), thread.or_fail("cannot start the run")?));
        if kept.len() > MOST_KEPT {
            kept.pop_front();
        }
        Ok(run)
    }

    pub fn find(&self, id: &str) -> Result<Run> {
        self.lock().iter().map(|(run, _)| run).find(|run| run.id == id).cloned().ok_or_else(|| {
            let id = humanize::cut(id, 40);
            Error::Refused(format!(
                "there is no run `{id}`; this server knows only the last {MOST_KEPT} that it started"
            ))
        })
    }

    /// Cancels what is under way, and waits for its cleanup and its reports.
    pub fn end_all(&self) {
        for (run, thread) in self.lock().drain(..) {
            run.cancel.cancel();
            let _ = thread.join();
        }
    }
}

fn measure(runner: &Runner, plan: &Plan, destinations: &[Destination]) -> State {
    let report = match runner.run(plan) {
        Ok(report) => report,
        Err(refusal) => return State::Aborted(refusal.to_string()),
    };
    let document = Document::Capacity(Box::new(report.clone()));
    let failures = destinations.iter().filter_map(|to| to.write(&document).err());
    let mut problems: Vec<String> = failures.map(|error| error.to_string()).collect();
    if !problems.is_empty() {
        problems.push(match crate::report::rescue(&document) {
            Ok(path) => format!("the results are saved in {} instead", path.display()),
            Err(error) => error.to_string(),
        });
    }
    State::Ended(Arc::new(report), problems)
}
