//! Counts the calls of the first and the last variant, before any time is taken.

use super::Strategy;
use crate::record::Run;
use crate::{Build, Schedule, ScheduledTrial};

pub(crate) struct EndsCounted<S> {
    pub inner: S,
    /// Without services there is nothing to count, and no time goes on it.
    pub has_services: bool,
}

/// The part of a budget that has gone on counting.
pub(crate) fn counting_ms(runs: &[Run]) -> f64 {
    runs.iter().flat_map(|run| &run.counts).map(|counts| counts.sending_ms).sum()
}

pub(super) fn counting_pair(runs: &[Run], [base, candidate]: [usize; 2]) -> [ScheduledTrial; 2] {
    let side = |(variant, other, build): (usize, usize, Build)| ScheduledTrial {
        variant,
        partner: Some(other),
        build: Some(build),
        ..ScheduledTrial::counting(&runs[variant].config)
    };
    [(base, candidate, Build::Base), (candidate, base, Build::Candidate)].map(side)
}

impl<S: Strategy> Strategy for EndsCounted<S> {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let (mut schedule, last) = (self.inner.ahead(runs), runs.len() - 1);
        if (self.has_services || runs[0].config.limits_calls()) && runs[0].counts.is_none() {
            schedule.trials.splice(..0, counting_pair(runs, [0, last]));
        }
        schedule
    }

    fn can_skip(&self, variant: usize) -> bool {
        self.inner.can_skip(variant)
    }
}
