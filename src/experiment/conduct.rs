//! The one loop that joins a strategy to an executor. It alone spends units, emits events and honours a cancel.

use super::event::Event;
use super::executor::{Executor, Outcome};
use super::proof::require_proof;
use super::strategy::Strategy;
use crate::analysis::{reason_name, stop_reason};
use crate::policy::Booking;
use crate::record::{Run, Stage, Trial};
use crate::{Cancel, Error, Result, ScheduledTrial};

/// Adds each trial to its variant's record in `runs`, which stay whole when it ends in an error.
pub(super) fn conduct(
    strategy: &dyn Strategy,
    executor: &mut dyn Executor,
    runs: &mut [Run],
    booking: &mut Booking,
    cancel: &Cancel,
    emit: &dyn Fn(Event),
) -> Result<()> {
    let (mut schedule, mut number, mut overhead_seconds) = (strategy.ahead(runs), 0, 0.0);
    while let Some((next, later)) = schedule.trials.split_first() {
        cancel.check()?;
        let mean_overhead = overhead_seconds / number.max(1) as f64;
        let seconds_left = schedule.scheduled_seconds + mean_overhead * schedule.trials.len() as f64;
        number += 1;
        emit(Event::TrialStarted { number, of: number + later.len(), trial: next.clone(), seconds_left });
        booking.spend(next.seconds)?;
        let (run, mut stop) = (&mut runs[next.variant], None);
        match executor.execute(next, &mut run.loose_findings)? {
            Outcome::CrashChecked(check) => {
                emit(Event::CrashChecked { check: run.crash_checks.push_mut(check).clone() })
            }
            Outcome::Measured(mut trial) => {
                (trial.purpose, trial.scheduled_ms) = (next.purpose, Some(next.seconds * 1e3));
                trial.warmup_ms = Some(next.shape.warmup.as_secs_f64() * 1e3);
                emit(Event::TrialFinished { trial: trial.clone() });
                (overhead_seconds, stop) =
                    (overhead_seconds + trial.overhead_ms / 1e3, stop_reason(&run.config, &trial));
                require_setup(run.trials.push_mut(*trial))?;
            }
        }
        let ahead = strategy.ahead(runs);
        if let Some(reason) = stop.filter(|_| goes_above(next, later) && !goes_above(next, &ahead.trials)) {
            let reason = reason_name(reason).into();
            emit(Event::PassStopped { workload: next.workload.clone(), value: next.value, reason });
        }
        if !ahead.trials.is_empty() && !executor.rest(next.shape.pause)? {
            break;
        }
        schedule = ahead;
    }
    require_proof(runs)
}

/// Setup does not depend on the load, so the next trial's would fail too.
fn require_setup(trial: &Trial) -> Result<()> {
    let failure = trial.failure.as_ref().filter(|failure| failure.stage == Stage::Setup);
    failure.map_or(Ok(()), |failure| Err(Error::Failed(failure.message.clone())))
}

fn goes_above(last: &ScheduledTrial, trials: &[ScheduledTrial]) -> bool {
    trials.iter().any(|trial| trial.workload == last.workload && trial.value > last.value)
}
