//! A request that was started, as those who follow it see it.

pub(crate) use super::feed::RunStatus;
use super::feed::{Feed, Notice};
use super::saving::Saved;
use crate::record::Activity;
use crate::report::view::progress::LiveSecond;
use crate::report::{Document, Finding, Status, unique_name};
use crate::{Cancel, Error, Result};
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// What a run was asked.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub(crate) struct About {
    pub command: &'static str,
    /// Null for a run with no plan file.
    pub plan: Option<String>,
    pub target: String,
    /// In RFC 3339 and UTC. For a run of this process, when it was accepted.
    pub started_at: String,
    /// The command line that would ask the same, with secrets hidden.
    #[serde(skip)]
    pub words: Vec<String>,
}

impl About {
    pub(super) fn new(
        command: &'static str,
        (target, plan): (&str, Option<&str>),
        started_at: &str,
        words: &[String],
    ) -> Self {
        Self {
            command,
            plan: plan.map(Into::into),
            target: target.into(),
            started_at: started_at.into(),
            words: words.into(),
        }
    }
}

#[derive(Clone)]
pub(crate) enum JobState {
    Queued,
    /// It may still be refused.
    Starting,
    Running(Underway),
    Ended(Arc<FinishedJob>),
    /// It gave no report.
    Aborted(Error),
}

pub(crate) struct FinishedJob {
    pub document: Box<dyn Document>,
    pub saved: Saved,
}

#[derive(Clone)]
pub(crate) struct Underway {
    pub trials_finished: usize,
    pub trials: usize,
    /// It knows its budget, and not how many trials it will take.
    pub has_budget: bool,
    pub findings: Vec<Finding>,
    pub began: Instant,
    /// When it would end if the schedule held from the start of the current trial.
    pub due: Instant,
    pub activity: Activity,
    /// The trial or the build that it is at, in words.
    pub subject: String,
    /// Only then does `activity` follow a trial, and only then are there readings and figures so far.
    pub is_watched: bool,
    /// The last seconds of load.
    pub readings: VecDeque<LiveSecond>,
    pub so_far: Option<Arc<dyn Document>>,
}

impl Underway {
    pub fn seconds_left(&self) -> f64 {
        self.due.saturating_duration_since(Instant::now()).as_secs_f64().ceil()
    }
}

impl JobState {
    pub fn is_over(&self) -> bool {
        matches!(self, Self::Ended(_) | Self::Aborted(_))
    }

    pub fn status(&self) -> RunStatus {
        match self {
            Self::Queued => RunStatus::Queued,
            Self::Starting | Self::Running(_) => RunStatus::Running,
            Self::Ended(finished) => match finished.document.header().status {
                Status::Complete => RunStatus::Complete,
                Status::Interrupted => RunStatus::Interrupted,
                Status::Failed => RunStatus::Failed,
            },
            Self::Aborted(Error::Interrupted) => RunStatus::Interrupted,
            Self::Aborted(_) => RunStatus::Failed,
        }
    }

    /// Why it failed, if it did.
    pub fn error(&self) -> Option<String> {
        match self {
            Self::Ended(finished) => finished.document.header().error.clone(),
            Self::Aborted(Error::Refused(why) | Error::Failed(why)) => Some(why.clone()),
            _ => None,
        }
    }
}

/// A reader copies what it needs and lets go, so none can hold the run up.
pub(crate) struct Live {
    pub state: JobState,
    pub feed: Feed,
}

#[derive(Clone)]
pub(crate) struct Job {
    /// Also the name of its file in an archive.
    pub id: String,
    pub about: About,
    pub(super) cancel: Cancel,
    pub(super) live: watch::Sender<Live>,
}

impl Job {
    pub(super) fn new(about: About, cancel: Cancel) -> Self {
        let id = unique_name(&about.started_at).trim_end_matches(".json").to_owned();
        Self { id, about, cancel, live: watch::Sender::new(Live { state: JobState::Starting, feed: Feed::default() }) }
    }

    pub(super) fn end(&self, outcome: Result<FinishedJob>) {
        let state = outcome.map_or_else(JobState::Aborted, |finished| JobState::Ended(finished.into()));
        self.live.send_modify(|live| {
            live.feed.push(&Notice::Ended { status: state.status(), error: state.error() });
            live.state = state;
        });
    }

    pub fn follow(&self) -> watch::Receiver<Live> {
        self.live.subscribe()
    }

    pub fn state(&self) -> JobState {
        self.live.borrow().state.clone()
    }

    pub fn is_over(&self) -> bool {
        self.live.borrow().state.is_over()
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    pub fn result(&self) -> Result<Arc<FinishedJob>> {
        match self.state() {
            JobState::Ended(finished) => Ok(finished),
            JobState::Aborted(error) => Err(error),
            _ => Err(Error::Refused(format!("run {} is still measuring; wait for it to end", self.id))),
        }
    }

    /// The state at the run's end, or after `limit` if that comes first.
    pub async fn wait(&self, limit: Duration) -> JobState {
        let _ = tokio::time::timeout(limit, self.follow().wait_for(|live| live.state.is_over())).await;
        self.state()
    }
}
