//! Counts the calls of both sides of a comparison. No time is judged, so the second starts as soon as the first is up.

use super::pair::Pairs;
use crate::record::{CallCounts, Pairing};
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::{Error, Result, ScheduledTrial, process};
use std::sync::mpsc::channel;
use std::time::Instant;

impl Pairs {
    /// A side that cannot be counted has the reason in its record, since timing may still work.
    pub fn count(
        &self,
        [first, second]: [(&mut TrialRunner, &ScheduledTrial); 2],
        context: &mut TrialContext<'_>,
    ) -> Result<[CallCounts; 2]> {
        let (began, free_before) = (Instant::now(), process::available_memory());
        let may_overlap = first.0.resolved.config.pairing != Pairing::Trials;
        let mut beside = TrialContext::new(context.directory, context.cancel);
        let (of_first, of_second) = std::thread::scope(|scope| {
            let (booted, first_is_up) = channel();
            let counting = scope.spawn(|| {
                let first_is_up = first_is_up;
                first_is_up.recv().ok()?;
                let has_room = self.lack_of_memory(free_before, process::available_memory()).is_none();
                (may_overlap && has_room).then(|| second.0.count_calls(second.1, &mut beside, &|| {}))
            });
            let of_first = first.0.count_calls(first.1, context, &|| booted.send(()).unwrap_or_default());
            drop(booted);
            (of_first, counting.join().unwrap_or_else(|_| Some(Err(Error::Failed("counting panicked".into())))))
        });
        context.leftovers.append(&mut beside.leftovers);
        let of_first = unless_failed(of_first)?;
        // Two servers may be in each other's way.
        let of_second = match of_second {
            Some(Err(Error::Interrupted)) => return Err(Error::Interrupted),
            Some(Ok(counts)) => counts,
            _ => unless_failed(second.0.count_calls(second.1, context, &|| {}))?,
        };
        let elapsed_ms = began.elapsed().as_secs_f64() * 1e3;
        Ok([of_first, of_second].map(|counts| CallCounts { elapsed_ms, ..counts }))
    }
}

fn unless_failed(counted: Result<CallCounts>) -> Result<CallCounts> {
    match counted {
        Err(Error::Interrupted) => Err(Error::Interrupted),
        Err(error) => Ok(CallCounts { failure: Some(error.to_string()), ..CallCounts::default() }),
        counted => counted,
    }
}
