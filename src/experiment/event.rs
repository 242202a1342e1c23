//! What a run tells its observer as it goes.

use crate::record::{CrashCheck, Level, Trial};
use crate::{Schedule, ScheduledTrial};
use std::path::PathBuf;

/// A step of a run's progress.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "a trial has only a few events")]
pub enum Event {
    /// The plan was accepted, and the first trial is next.
    #[non_exhaustive]
    Started {
        /// The run's private directory, which is gone when the run ends.
        directory: PathBuf,
        /// What it will do, unless the stop rule ends passes early.
        schedule: Schedule,
    },
    /// A build's checkout and its `[build]` steps begin.
    #[non_exhaustive]
    Building {
        /// Its ref or its variables; empty if the run has only one build.
        name: String,
    },
    /// A commit or a setting that does not build or start is passed over.
    #[non_exhaustive]
    Skipped {
        /// The commit.
        name: String,
        /// What went wrong.
        reason: String,
    },
    /// A trial or a crash check begins. Two that run side by side begin together, and finish in the same order.
    #[non_exhaustive]
    TrialStarted {
        /// Its number, from 1.
        number: usize,
        /// How many there will be. The stop rule can lower it, and a run with a budget knows only the next.
        of: usize,
        /// What it runs.
        trial: ScheduledTrial,
        /// An estimate of the time to the run's end, this trial included.
        seconds_left: f64,
    },
    /// A trial has ended and been cleaned up.
    #[non_exhaustive]
    TrialFinished {
        /// What it counted.
        trial: Box<Trial>,
    },
    /// A crash check has ended.
    #[non_exhaustive]
    CrashChecked {
        /// What it found.
        check: CrashCheck,
    },
    /// The stop rule fired, so the workload's higher values will not run.
    #[non_exhaustive]
    PassStopped {
        /// The workload.
        workload: String,
        /// The value at which it stopped.
        value: Level,
        /// Why, in a few words.
        reason: String,
    },
}
