//! Each call of a plan, made once with no load.

use super::Strategy;
use crate::record::{Level, Preflight, Purpose, Run, Status};
use crate::schedule::Shape;
use crate::{Error, Result, Schedule, ScheduledTrial};

pub(crate) struct EachCallOnce;

impl Strategy for EachCallOnce {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let (config, one) = (&runs[0].config, Level(1.0));
        let trial = ScheduledTrial::new(config, "", one, 1, Shape::steady(config, one));
        let trial = ScheduledTrial { purpose: Purpose::Preflight, seconds: 0.0, ..trial };
        if runs[0].preflight.is_some() { Schedule::default() } else { Schedule::of(vec![trial]) }
    }
}

impl Run {
    /// The calls, or why none could be made.
    pub(crate) fn take_preflight(&mut self) -> Result<Preflight> {
        self.preflight.take().ok_or_else(|| match self.status {
            Status::Interrupted => Error::Interrupted,
            _ => Error::Failed(self.error.clone().unwrap_or_default()),
        })
    }
}
