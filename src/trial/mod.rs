//! One trial: start, seed, warm, measure, drain, verify, stop. It records and gives no verdict.

mod abort;
mod caller;
mod connection;
mod crash;
mod decoded_reply;
mod deployment;
mod invariants;
mod layout;
mod once_steps;
mod preflight;
mod ready;
mod reply_check;
mod runner;
mod scenario;
mod seed;
mod under_load;

pub(crate) use preflight::{CheckedCall, Preflight};
pub(crate) use runner::{DEBUG_MARK, TrialRunner};

use crate::load::Measured;
use crate::plan::builtin::TIMINGS_DIR;
use crate::process::RunDirectory;
use crate::record::{ErrorCause, Finding, Stage, Trial, TrialFailure};
use crate::schedule::ScheduledTrial;
use crate::timings::Capture;
use crate::{Cancel, Result, humanize};
use deployment::{Deployment, unless_interrupted};
use invariants::{Violation, broken_under_load};
use std::time::{Duration, Instant};

/// Where trials run, and what they hand back even when they end in an error.
pub(crate) struct TrialContext<'a> {
    pub directory: &'a RunDirectory,
    pub cancel: &'a Cancel,
    /// What could not be cleaned up.
    pub leftovers: Vec<String>,
    /// The findings of a trial that did not get to its end.
    pub loose_findings: Vec<Finding>,
}

impl TrialRunner {
    /// Gives `work` a deployment that is not yet booted, and cleans up after it. Also tells whether that succeeded.
    fn with_deployment<T>(
        &mut self,
        context: &mut TrialContext<'_>,
        seed: u64,
        work: impl FnOnce(&mut Deployment<'_>) -> Result<T>,
    ) -> Result<(T, bool)> {
        let outcome = self.prepare(context.directory, context.cancel, &mut context.leftovers).and_then(|()| {
            let mut deployment = Deployment::open(self, context.directory, seed, context.cancel)?;
            let outcome = work(&mut deployment);
            let is_clean = deployment.close(&mut context.leftovers);
            Ok((outcome?, is_clean))
        });
        outcome.map_err(|error| self.resolved.secrets.hide_in(error))
    }

    /// Runs a trial. What goes wrong with the server is in the trial's `failure`; an error is the harness's.
    pub fn measure(&mut self, scheduled: &ScheduledTrial, context: &mut TrialContext<'_>) -> Result<Trial> {
        let (began, mut violations) = (Instant::now(), Vec::new());
        let outcome =
            self.with_deployment(context, scheduled.seed, |deployment| deployment.measure(scheduled, &mut violations));
        let findings = findings(violations, scheduled);
        let ((trial, loaded_ms), cleanup_complete) =
            outcome.inspect_err(|_| context.loose_findings.extend(findings.clone()))?;
        Ok(Trial {
            workload: scheduled.workload.clone(),
            value: scheduled.value,
            repeat: scheduled.repeat,
            findings,
            overhead_ms: (began.elapsed().as_secs_f64() * 1e3 - loaded_ms).max(0.0),
            cleanup_complete,
            ..trial
        })
    }
}

impl Deployment<'_> {
    /// Also gives the milliseconds from the gate to the end of the drain.
    fn measure(&mut self, scheduled: &ScheduledTrial, violations: &mut Vec<Violation>) -> Result<(Trial, f64)> {
        let logs = self.keepers[self.runner.resolved.target.main_position()].dir().join(TIMINGS_DIR);
        let capture = self.runner.resolved.config.timings.then(|| Capture::start(&logs)).transpose()?;
        self.driver_context.trace = capture.as_ref().map(Capture::dispatch);
        let mut measured = self.boot_load_and_verify(scheduled, violations)?;
        self.add_death_and_output(&mut measured.trial, !violations.is_empty())?;
        if let Some(capture) = capture.filter(|_| !measured.length.is_zero()) {
            self.stop()?;
            let timings = capture.finish(self.abort.cancel);
            self.abort.cancel.check()?;
            measured.trial.timing_capture_complete = Some(timings.incomplete.is_empty());
            measured.trial.timings = Some(timings);
        }
        Ok((measured.trial, measured.length.as_secs_f64() * 1e3))
    }

    fn boot_load_and_verify(
        &mut self,
        scheduled: &ScheduledTrial,
        violations: &mut Vec<Violation>,
    ) -> Result<Measured> {
        let booted = self.boot().and_then(|scenario| {
            let spec = self.spec(scheduled);
            Ok((self.connect_policy(&scenario, &spec)?, self.record_invariants(&scenario)?, scenario, spec))
        });
        let (connect_policy, seeded, scenario, spec) = match unless_interrupted(booted, self.runner)? {
            Ok(booted) => booted,
            Err(message) => return Ok(unmeasured(Stage::Setup, message)),
        };
        let mut measured = match self.load(&scenario, &spec, connect_policy, None)? {
            Ok(loaded) => loaded.measured,
            Err(error) => {
                let is_repeated = error.cause == "status 409" && !scenario.worker_setup.steps.is_empty();
                let hint = if is_repeated {
                    "; Kneepoint's own reads log in as worker 0 too, so worker_setup must bear repeating"
                } else {
                    ""
                };
                let mut measured =
                    unmeasured(Stage::Connection, format!("a worker could not connect or log in: {error}{hint}"));
                measured.trial.error_causes.push(ErrorCause {
                    operation: "connect".into(),
                    cause: error.cause.into(),
                    count: 1,
                    example: error.details,
                });
                return Ok(measured);
            }
        };
        violations.extend(broken_under_load(&measured));
        let death = if has_errors(&measured.trial) { self.death_behind_errors()? } else { self.death()? };
        if death.is_none() {
            let unverified =
                unless_interrupted(self.verify(&scenario, &seeded, &measured, violations), self.runner)?.err();
            measured.trial.failure = match spec.longest_drain.filter(|_| measured.given_up > 0) {
                Some(drain) => Some(past_deadline(measured.given_up, drain, unverified)),
                None => unverified.map(|message| TrialFailure { stage: Stage::Verify, message }),
            };
        }
        Ok(measured)
    }

    /// Puts a death in the place of whatever it caused, and adds the server's output to a trial that went wrong.
    fn add_death_and_output(&self, trial: &mut Trial, has_findings: bool) -> Result<()> {
        if trial.failure.is_some() {
            self.death_behind_errors()?;
        }
        if let Some((position, end)) = self.dead()?.filter(|(position, _)| *position < self.ready) {
            let when = if trial.workers.is_empty() { " before the load began" } else { "" };
            let output = self.output_suffix(&end.output);
            let message = format!("{} ended with {}{when}{output}", self.name(position), end.status);
            trial.failure = Some(TrialFailure { stage: Stage::Load, message });
            trial.server_output = self.excerpt(&end.output);
        } else if self.ready == self.keepers.len() && (has_findings || has_errors(trial) || trial.failure.is_some()) {
            // The message about a server that never got ready has its output already.
            trial.server_output = self.excerpt(&self.keepers[self.ready - 1].output_tail());
        }
        Ok(())
    }
}

fn has_errors(trial: &Trial) -> bool {
    trial.errors + trial.warmup_errors > 0
}

fn past_deadline(given_up: u64, drain: Duration, unverified: Option<String>) -> TrialFailure {
    let message = format!(
        "Kneepoint gave up {} still under way {} after the window had ended, which is `connect_timeout` plus \
         `timeout`; raise `connection.timeout` if an operation may take that long{}",
        humanize::counted(given_up, "operation"),
        humanize::length(drain.as_secs_f64()),
        unverified.map_or(String::new(), |why| format!(". Correctness is unproven: {why}")),
    );
    TrialFailure { stage: Stage::Deadline, message }
}

fn unmeasured(stage: Stage, message: String) -> Measured {
    let trial = Trial { failure: Some(TrialFailure { stage, message }), ..Trial::default() };
    Measured { trial, ..Measured::default() }
}

fn findings(violations: Vec<Violation>, scheduled: &ScheduledTrial) -> Vec<Finding> {
    let ScheduledTrial { workload, value, repeat, .. } = scheduled;
    let locate = |Violation { invariant, message }| Finding {
        invariant: invariant.into(),
        workload: workload.clone(),
        value: *value,
        repeat: *repeat,
        message,
    };
    violations.into_iter().map(locate).collect()
}
