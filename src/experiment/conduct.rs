//! The one loop that joins a strategy to an executor. It alone spends units, emits events and honours a cancel.

use super::event::Event;
use super::executor::{Executed, Executor};
use super::proof::require_proof;
use super::strategy::Strategy;
use crate::analysis::{reason_name, stop_reason};
use crate::policy::Booking;
use crate::record::{BuildState, Host, Purpose, Run, Trial};
use crate::{Cancel, Error, Result, ScheduledTrial};

/// Adds each trial to its variant's record in `runs`, which stay whole when it ends in an error.
/// `recorded` sees them between trials.
pub(super) fn conduct(
    strategy: &dyn Strategy,
    executor: &mut dyn Executor,
    runs: &mut [Run],
    booking: &mut Booking,
    cancel: &Cancel,
    emit: &dyn Fn(Event),
    recorded: &dyn Fn(&[Run]),
) -> Result<()> {
    let may_skip = |variant: usize| strategy.can_skip(variant);
    // The last variant gives the others their data, and is the likeliest not to build.
    for variant in (0..runs.len()).rev().filter(|&variant| !may_skip(variant)) {
        build(executor, &mut runs[variant], variant, false, emit)?;
    }
    let (mut schedule, mut number, mut overhead_seconds) = (strategy.ahead(runs), 0, 0.0);
    while let Some(next) = schedule.trials.first() {
        cancel.check()?;
        let (batch, later) = schedule.trials.split_at(1 + usize::from(next.partner.is_some()));
        if let Some(unbuilt) = batch.iter().find(|trial| runs[trial.variant].build.is_pending) {
            build(executor, &mut runs[unbuilt.variant], unbuilt.variant, true, emit)?;
            schedule = strategy.ahead(runs);
            continue;
        }
        let mean_overhead = overhead_seconds / number.max(1) as f64;
        let seconds_left = schedule.scheduled_seconds + mean_overhead * schedule.trials.len() as f64;
        let of = number + schedule.trials.len();
        for trial in batch {
            number += 1;
            emit(Event::TrialStarted { number, of, trial: trial.clone(), seconds_left });
            booking.spend(trial.seconds)?;
        }
        let (mut stop, mut unstarted) = (None, None);
        let executed = match execute(executor, batch, runs, booking, emit) {
            // Counting has no trial in whose record a server's failure to start could stand.
            Err(Error::Failed(why) | Error::Refused(why))
                if next.purpose == Purpose::Count && may_skip(next.variant) =>
            {
                runs[next.variant].build.failure = Some(why.clone());
                unstarted = Some((next.variant, why));
                [None, None]
            }
            executed => executed?,
        };
        for (scheduled, trial) in batch.iter().zip(executed) {
            let (run, Some(trial)) = (&mut runs[scheduled.variant], trial) else { continue };
            if scheduled.purpose == Purpose::Profile {
                emit(Event::TrialFinished {
                    trial: run.profiled.push_mut(as_scheduled(trial, scheduled)).clone().into(),
                });
                continue;
            }
            let trial = run.trials.push_mut(as_scheduled(trial, scheduled));
            emit(Event::TrialFinished { trial: trial.clone().into() });
            if let Some(why) = trial.cut_short() {
                return cancel.check().and(Err(Error::Failed(why.into())));
            }
            (overhead_seconds, stop) =
                (overhead_seconds + trial.times.overhead_ms / 1e3, stop.or(stop_reason(&run.config, trial)));
            unstarted = unstarted.or(trial.setup_failure().map(|why| (scheduled.variant, why.to_owned())));
        }
        // Setup does not depend on the load, so the variant's next trial would fail too.
        match unstarted {
            Some((variant, reason)) if may_skip(variant) => {
                emit(Event::Skipped { name: runs[variant].variant.clone(), reason })
            }
            Some((_, why)) => return Err(Error::Failed(why)),
            None => {}
        }
        let ahead = strategy.ahead(runs);
        if !ahead.trials.is_empty() {
            recorded(runs);
        }
        if let Some(reason) = stop.filter(|_| goes_above(next, later) && !goes_above(next, &ahead.trials)) {
            let reason = reason_name(reason).into();
            emit(Event::PassStopped { workload: next.workload.clone(), value: next.value, reason });
        }
        if !ahead.trials.is_empty() && !executor.rest(batch.iter().map(|trial| trial.shape.pause).sum())? {
            break;
        }
        schedule = ahead;
    }
    require_proof(runs)
}

fn build(
    executor: &mut dyn Executor,
    run: &mut Run,
    variant: usize,
    may_skip: bool,
    emit: &dyn Fn(Event),
) -> Result<()> {
    if !run.build.is_pending {
        return Ok(());
    }
    emit(Event::Building { name: run.variant.clone() });
    let (elapsed, built) = executor.build(variant);
    run.build = BuildState { is_pending: false, elapsed_ms: elapsed.as_secs_f64() * 1e3, failure: None };
    let reason = match built {
        Ok(host) => {
            run.growth = executor.growth(variant);
            run.host = Host { git: run.host.git.take(), ..host };
            return Ok(());
        }
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        Err(error) => run.build.failure.insert(error.to_string()).clone(),
    };
    if !may_skip {
        let whose = if run.variant.is_empty() { String::new() } else { format!(" of {}", run.variant) };
        let work = if run.config.grow.is_some() { "preparation" } else { "build" };
        return Err(Error::Failed(format!("the {work}{whose} failed: {reason}")));
    }
    emit(Event::Skipped { name: run.variant.clone(), reason });
    Ok(())
}

/// Gives what each trial of the batch measured.
fn execute(
    executor: &mut dyn Executor,
    batch: &[ScheduledTrial],
    runs: &mut [Run],
    booking: &mut Booking,
    emit: &dyn Fn(Event),
) -> Result<[Option<Trial>; 2]> {
    if let [first, second] = batch
        && first.purpose == Purpose::Count
    {
        for (trial, counts) in batch.iter().zip(executor.count_pair([first, second])?) {
            // What a side sent before it failed is not known.
            if counts.failure.is_none() {
                booking.refund(trial.seconds - counts.sending_ms / 1e3)?;
            }
            runs[trial.variant].counts = Some(counts);
        }
        return Ok([None, None]);
    }
    let run = &mut runs[batch[0].variant];
    if let [first, second] = batch {
        return executor.execute_pair([first, second], &mut run.loose_findings);
    }
    match executor.execute(&batch[0], &mut run.loose_findings)? {
        Executed::Measured(trial) => Ok([Some(*trial), None]),
        Executed::CrashChecked(check) => {
            emit(Event::CrashChecked { check: run.crash_checks.push_mut(check).clone() });
            Ok([None, None])
        }
        Executed::Counted(counts) => {
            booking.refund(batch[0].seconds - counts.sending_ms / 1e3)?;
            run.counts = Some(counts);
            Ok([None, None])
        }
        Executed::Called(preflight) => {
            run.preflight = Some(preflight);
            Ok([None, None])
        }
    }
}

fn as_scheduled(mut trial: Trial, scheduled: &ScheduledTrial) -> Trial {
    trial.purpose = scheduled.purpose;
    trial.pair.partner = scheduled.partner;
    trial.times.scheduled_ms = Some(scheduled.seconds * 1e3);
    trial.times.warmup_ms = Some(scheduled.shape.warmup.as_secs_f64() * 1e3);
    trial
}

fn goes_above(last: &ScheduledTrial, trials: &[ScheduledTrial]) -> bool {
    trials
        .iter()
        .any(|trial| trial.purpose != Purpose::Profile && trial.workload == last.workload && trial.value > last.value)
}
