//! Strategies: pure functions from the trials so far to the trials ahead. These serve several commands.

mod counting;
mod crash_checks;
mod ends_counted;
pub(crate) mod pairs;
pub(crate) mod pilot;
mod preflight;
mod profiled;
pub(crate) mod sampled;
mod search;
mod sizing;
mod suspicion;
mod sweep;
mod with_cause;

pub(crate) use counting::WithCounting;
pub(crate) use crash_checks::WithCrashChecks;
pub(crate) use ends_counted::{EndsCounted, counting_ms};
pub(crate) use preflight::EachCallOnce;
pub(crate) use profiled::Profiled;
pub(crate) use sampled::Sampled;
pub(crate) use search::LimitSearch;
pub(crate) use sizing::WithSizing;
pub(crate) use sweep::Sweep;
pub(crate) use with_cause::WithCause;

use crate::Schedule;
use crate::record::Run;

pub(crate) trait Strategy: Send {
    /// The trials that are foreseen after those in `runs`, which has one record for each variant, and the most
    /// seconds that the rest may take. The first trial is run next, and none ends the experiment.
    ///
    /// The answer for empty records is what the policy judges, the ledger books and `--dry-run` shows.
    fn ahead(&self, runs: &[Run]) -> Schedule;

    /// Whether it sees to the plan's limits on calls itself, after trials that come first.
    fn counts_later(&self) -> bool {
        false
    }

    /// Whether it can do without a variant that does not build or start. Such a one is built only when it is needed.
    fn can_skip(&self, _variant: usize) -> bool {
        false
    }
}
