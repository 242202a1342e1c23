//! One trial under load, from empty directories to its record.

use crate::load::{Measured, Spec};
use crate::record::{Cause, ErrorCause, Stage, Trial, TrialChecks, TrialFailure, TrialTimes};
use crate::schedule::ScheduledTrial;
use crate::trial::invariants::{Violation, broken_under_load, findings};
use crate::trial::probes;
use crate::trial::probes::probe::Probe;
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::trial::servers::deployment::{Deployment, unless_interrupted};
use crate::{Result, humanize};
use std::time::{Duration, Instant};

impl TrialRunner {
    /// Runs a trial. What goes wrong with the server is in the trial's `failure`; an error is the harness's.
    pub fn measure(&mut self, scheduled: &ScheduledTrial, context: &mut TrialContext<'_>) -> Result<Trial> {
        // Timed with a trial, the steps marked `once` would pass for what every trial of a search costs.
        let prepared = self.prepare(context.directory, context.cancel, &mut context.leftovers);
        prepared.map_err(|error| self.resolved.secrets.hide_in(error))?;
        let mut before = self.save_logins(scheduled.shape.workers, context)?;
        loop {
            let began = Instant::now();
            let mut probes = probes::chosen(&self.resolved.config, scheduled, context.watcher.clone());
            let mut trial = self.measure_with(&mut probes, scheduled, context)?;
            if !self.logins.have_lapsed {
                trial.logins = trial.logins.map(|own| self.logins.account(own, before));
                trial.times.overhead_ms += before.elapsed_ms;
                return Ok(trial);
            }
            self.logins.give_up();
            before.elapsed_ms += began.elapsed().as_secs_f64() * 1e3;
        }
    }

    pub(crate) fn measure_with(
        &mut self,
        probes: &mut [Box<dyn Probe>],
        scheduled: &ScheduledTrial,
        context: &mut TrialContext<'_>,
    ) -> Result<Trial> {
        let (began, mut violations, by_second) = (Instant::now(), Vec::new(), context.watcher.is_some());
        let mut have_lapsed = false;
        let outcome = self.with_deployment(context, scheduled.seed, |deployment| {
            deployment.delay = scheduled.shape.delay;
            deployment.wants_relays = scheduled.shape.delay.is_some() || scheduled.shape.disturbance.is_some();
            for probe in probes.iter_mut() {
                probe.start(deployment)?;
            }
            let mut measured = deployment.boot_load_and_verify(scheduled, by_second, probes, &mut violations)?;
            deployment.add_death_and_output(&mut measured.trial, !violations.is_empty())?;
            measured.trial.unknown_routes = deployment.unknown_routes();
            have_lapsed = deployment.logins_have_lapsed(&measured.trial)?;
            // Closing the deployment reports a server that could not be stopped.
            let _ = deployment.stop_for_good();
            for probe in probes.iter_mut() {
                probe.finish(deployment, &mut measured.trial)?;
            }
            Ok(measured)
        });
        self.logins.have_lapsed = have_lapsed;
        let findings = findings(violations, scheduled);
        let (Measured { trial, length, .. }, cleanup_complete) =
            outcome.inspect_err(|_| context.loose_findings.extend(findings.clone()))?;
        Ok(Trial {
            workload: scheduled.workload.clone(),
            value: scheduled.value,
            repeat: scheduled.repeat,
            checks: TrialChecks { findings, cleanup_complete, ..trial.checks },
            times: TrialTimes {
                overhead_ms: began.elapsed().saturating_sub(length).as_secs_f64() * 1e3,
                ..trial.times
            },
            ..trial
        })
    }
}

impl Deployment<'_> {
    fn boot_load_and_verify(
        &mut self,
        scheduled: &ScheduledTrial,
        by_second: bool,
        probes: &mut [Box<dyn Probe>],
        violations: &mut Vec<Violation>,
    ) -> Result<Measured> {
        let disturbance = scheduled.shape.disturbance;
        let booted = self.boot().and_then(|scenario| {
            if let Some(disturbance) = disturbance {
                self.require_possible(disturbance)?;
            }
            let spec = Spec { by_second, ..self.spec(scheduled) };
            Ok((self.connect_policy(&scenario, &spec), self.record_invariants(&scenario)?, scenario, spec))
        });
        let (connect_policy, seeded, scenario, spec) = match unless_interrupted(booted, self.runner)? {
            Ok(booted) => booted,
            Err(message) => return Ok(unmeasured(Stage::Setup, self.runner.explain(&message))),
        };
        if !self.await_partner()? {
            return Ok(Measured::default());
        }
        let mut measured = match self.load(&scenario, &spec, connect_policy, probes, None, disturbance)? {
            Ok(loaded) => loaded.measured,
            Err(error) => {
                let mut message = format!("a worker could not connect or log in: {error}");
                if error.cause == Cause::Status(409) && !scenario.worker_setup.steps.is_empty() {
                    message += "; Kneepoint's own reads log in as worker 0 too, so worker_setup must bear repeating";
                }
                let mut measured = unmeasured(Stage::Connection, message);
                measured.trial.counts.error_causes.push(ErrorCause {
                    operation: "connect".into(),
                    cause: error.cause.to_string(),
                    count: 1,
                    example: error.details,
                });
                return Ok(measured);
            }
        };
        violations.extend(broken_under_load(&measured));
        if let Some(why) = &measured.cut_short {
            measured.trial.checks.failure = Some(TrialFailure { stage: Stage::CutShort, message: why.to_string() });
            return Ok(measured);
        }
        let death = if has_errors(&measured.trial) { self.death_behind_errors()? } else { self.death()? };
        if death.is_none() {
            let mut fault = measured.trial.timeline.as_mut().and_then(|timeline| timeline.fault.take());
            let verified = match disturbance.zip(fault.as_mut()) {
                Some(fault) => self.verify_after_fault(&scenario, &seeded, fault, &measured, violations),
                None => self.verify(&scenario, &seeded, &measured, violations),
            };
            if let Some(timeline) = &mut measured.trial.timeline {
                timeline.fault = fault;
            }
            let unverified = unless_interrupted(verified, self.runner)?.err();
            measured.trial.checks.failure = match spec.longest_drain {
                Some(drain) if measured.given_up > 0 => Some(past_deadline(measured.given_up, drain, unverified)),
                _ => unverified.map(|message| TrialFailure { stage: Stage::Verify, message }),
            };
        }
        Ok(measured)
    }

    /// Puts a death in the place of whatever it caused, and adds the server's output to a trial that went wrong.
    fn add_death_and_output(&self, trial: &mut Trial, has_findings: bool) -> Result<()> {
        if trial.checks.failure.as_ref().is_some_and(|failure| failure.stage != Stage::CutShort) {
            self.death_behind_errors()?;
        }
        if let Some((position, end)) = self.dead()?.filter(|(position, _)| *position < self.ready) {
            let when = if trial.workers.is_empty() { " before the load began" } else { "" };
            let output = self.output_suffix(&end.output);
            let message = format!("{} ended with {}{when}{output}", self.name(position), end.status);
            trial.checks.failure = Some(TrialFailure { stage: Stage::Load, message });
            trial.checks.server_output = self.excerpt(&end.output);
        } else if self.ready == self.keepers.len()
            && (has_findings || has_errors(trial) || trial.checks.failure.is_some())
        {
            // The message about a server that never got ready has its output already.
            trial.checks.server_output = self.excerpt(&self.keepers[self.ready - 1].output_tail());
        }
        Ok(())
    }
}

fn has_errors(trial: &Trial) -> bool {
    trial.counts.errors + trial.counts.warmup_errors > 0
}

fn past_deadline(given_up: u64, drain: Duration, unverified: Option<String>) -> TrialFailure {
    let message = format!(
        "Kneepoint gave up {} still under way {} after the window had ended, which is `connect_timeout` plus \
         `timeout` and any think time; raise `connection.timeout` if an operation may take that long{}",
        humanize::counted(given_up, "operation"),
        humanize::length(drain.as_secs_f64()),
        unverified.map_or(String::new(), |why| format!(". Correctness is unproven: {why}")),
    );
    TrialFailure { stage: Stage::Deadline, message }
}

fn unmeasured(stage: Stage, message: String) -> Measured {
    let mut measured = Measured::default();
    measured.trial.checks.failure = Some(TrialFailure { stage, message });
    measured
}
