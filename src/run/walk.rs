//! Walks a schedule, one trial at a time, under the stop rule.

use super::{Event, Runner};
use crate::analysis::reason_name;
use crate::analysis::stop_reason;
use crate::policy::Booking;
use crate::record::{Level, Run, Stage, Trial};
use crate::schedule::total_seconds;
use crate::trial::{TrialContext, TrialRunner};
use crate::{Build, Error, Result, Schedule, ScheduledTrial};
use std::collections::VecDeque;
use std::time::Duration;

impl Runner {
    /// `rigs` and `runs` have one entry for each build, the base first.
    pub(super) fn walk(
        &self,
        schedule: Schedule,
        rigs: &mut [TrialRunner],
        runs: &mut [Run],
        bench: &mut TrialContext<'_>,
        booking: &mut Booking,
    ) -> Result<()> {
        let mut waiting = VecDeque::from(schedule.trials);
        let (mut number, mut overhead_seconds) = (0, 0.0);
        while let Some(mut scheduled) = waiting.pop_front() {
            self.cancel.check()?;
            if scheduled.is_crash_check() {
                scheduled.value = highest_borne(&scheduled, &runs[0].trials);
            }
            let mean_overhead = overhead_seconds / number.max(1) as f64;
            number += 1;
            self.emit(|| Event::TrialStarted {
                number,
                of: number + waiting.len(),
                trial: scheduled.clone(),
                seconds_left: scheduled.seconds + total_seconds(&waiting) + mean_overhead * (waiting.len() + 1) as f64,
            });
            booking.spend(scheduled.seconds)?;
            let side = usize::from(scheduled.build == Some(Build::Candidate));
            let (rig, run) = (&mut rigs[side], &mut runs[side]);
            let outcome = match scheduled.is_crash_check() {
                true => self.crash_check(&scheduled, rig, run, bench),
                false => {
                    self.trial(&scheduled, rig, run, bench, &mut waiting).map(|overhead| overhead_seconds += overhead)
                }
            };
            run.loose_findings.append(&mut bench.loose_findings);
            outcome?;
            // Whatever is left behind would disturb the next trial.
            if !bench.leftovers.is_empty() {
                return Ok(());
            }
            if !waiting.is_empty() && !scheduled.is_crash_check() {
                self.cancel.sleep(Duration::from_secs_f64(run.config.pause_ms / 1e3))?;
            }
        }
        Ok(())
    }

    /// Gives the seconds that the trial spent outside its load.
    fn trial(
        &self,
        scheduled: &ScheduledTrial,
        rig: &mut TrialRunner,
        run: &mut Run,
        bench: &mut TrialContext<'_>,
        waiting: &mut VecDeque<ScheduledTrial>,
    ) -> Result<f64> {
        let trial = rig.measure(scheduled, bench)?;
        self.emit(|| Event::TrialFinished { trial: trial.clone().into() });
        if let Some(reason) = stop_reason(&run.config, &trial)
            && stop_above(scheduled, waiting)
        {
            self.emit(|| Event::PassStopped {
                workload: trial.workload.clone(),
                value: trial.value,
                reason: reason_name(reason).into(),
            });
        }
        let trial = run.trials.push_mut(trial);
        // Setup does not depend on the load, so the next trial's would fail too.
        match trial.failure.as_ref().filter(|failure| failure.stage == Stage::Setup) {
            Some(failure) => Err(Error::Failed(failure.message.clone())),
            None => Ok(trial.overhead_ms / 1e3),
        }
    }

    fn crash_check(
        &self,
        scheduled: &ScheduledTrial,
        rig: &mut TrialRunner,
        run: &mut Run,
        bench: &mut TrialContext<'_>,
    ) -> Result<()> {
        let check = rig.crash_check(scheduled, bench)?;
        self.emit(|| Event::CrashChecked { check: check.clone() });
        run.crash_checks.push(check);
        Ok(())
    }
}

/// Lets no later trial of the workload go above this one's value. False if none was going to.
fn stop_above(last: &ScheduledTrial, waiting: &mut VecDeque<ScheduledTrial>) -> bool {
    let is_above = |trial: &ScheduledTrial| trial.workload == last.workload && trial.value.get() > last.value.get();
    let before = waiting.len();
    waiting.retain(|trial| trial.is_crash_check() || !is_above(trial));
    waiting.len() < before
}

/// The value for a crash check: the highest at which the server took every worker and lived.
fn highest_borne(check: &ScheduledTrial, trials: &[Trial]) -> Level {
    let borne = trials.iter().filter(|trial| trial.workload == check.workload && trial.failure.is_none());
    borne.map(|trial| trial.value).max_by(|a, b| a.get().total_cmp(&b.get())).unwrap_or(check.value)
}

/// Refuses to call a run complete when it has measured nothing, or a check that it was asked for could not be made.
pub(super) fn require_proof(runs: &[Run]) -> Result<()> {
    require_a_success(runs)?;
    let mut checks = runs.iter().flat_map(|run| &run.crash_checks);
    if let Some((workload, why)) = checks.find_map(|check| Some((&check.workload, check.failure.as_ref()?))) {
        return Err(Error::Failed(format!("the crash check of `{workload}` proved nothing: {why}")));
    }
    // A server that the load has broken fails its point anyway, and that is a result.
    let healthy = runs.iter().flat_map(|run| &run.trials).filter(|trial| trial.errors == 0 && trial.ambiguous == 0);
    let unverified = healthy.filter_map(|trial| trial.failure.as_ref()).find(|failure| failure.stage == Stage::Verify);
    unverified.map_or(Ok(()), |failure| Err(Error::Failed(format!("correctness is unproven: {}", failure.message))))
}

fn require_a_success(runs: &[Run]) -> Result<()> {
    let trials = || runs.iter().flat_map(|run| &run.trials);
    let what = match trials().any(|trial| trial.succeeded_total > 0) {
        true if trials().any(|trial| trial.samples > 0) => return Ok(()),
        true => "no operation ran in any window",
        false => "no operation succeeded in the whole run",
    };
    let failure = trials().find_map(|trial| Some(trial.failure.as_ref()?.message.clone()));
    let error = trials().flat_map(|trial| &trial.error_causes).next();
    let why =
        failure.or(error.map(|error| format!("`{}` failed with {}: {}", error.operation, error.cause, error.example)));
    Err(Error::Failed(format!("{what}: {}", why.unwrap_or("none was due; run longer or at a higher rate".into()))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Overrides, Plan};

    #[test]
    fn successes_in_the_warmup_alone_are_no_measurement() {
        let failure = Some(crate::record::TrialFailure { stage: Stage::Load, message: "exit status 9".into() });
        let died = Trial { succeeded_total: 50, ambiguous: 1, failure, ..Trial::default() };
        let proof = |trials| require_proof(&[Run { trials, ..Run::default() }]).map_err(|error| error.to_string());
        assert_eq!(proof(vec![died.clone()]), Err("no operation ran in any window: exit status 9".into()));
        assert_eq!(proof(vec![died.clone(), Trial { samples: 1, ..died }]), Ok(()));
    }

    #[test]
    fn a_stop_caps_the_later_passes_of_its_workload_alone() {
        let mut plan = Plan::reference().unwrap();
        let workloads = Some(vec!["submit".into(), "head".into()]);
        plan.overrides =
            Overrides { levels: Some(vec![1, 2, 4]), workloads, crash_check: true, ..Overrides::default() };
        let mut waiting = VecDeque::from(Schedule::of(&plan.resolve(2).unwrap().config).trials);
        let second = waiting.drain(..2).next_back().unwrap();
        assert!(stop_above(&second, &mut waiting));
        assert!(!stop_above(&second, &mut waiting));
        let left: Vec<_> = waiting.iter().map(|trial| (trial.repeat, trial.value.get() as u32)).collect();
        assert_eq!(left, [(2, 1), (2, 2), (0, 4), (1, 1), (1, 2), (1, 4), (2, 1), (2, 2), (2, 4)]);
    }
}
