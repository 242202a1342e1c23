//! The crash check: kill the servers under load, start them again on the same directories, and verify.

use crate::load::Spec;
use crate::record::{CrashCheck, Invariant};
use crate::schedule::{ScheduledTrial, derive_seed};
use crate::trial::invariants::{Violation, broken_under_load, findings};
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::trial::servers::deployment::{Deployment, unless_interrupted};
use crate::{Error, Result};
use std::time::{Duration, Instant};

/// The load would go on this much longer, so that a late kill still finds it running.
const OVERRUN: Duration = Duration::from_secs(10);

impl TrialRunner {
    pub fn crash_check(&mut self, scheduled: &ScheduledTrial, context: &mut TrialContext<'_>) -> Result<CrashCheck> {
        let mut check =
            CrashCheck { workload: scheduled.workload.clone(), value: scheduled.value, ..CrashCheck::default() };
        let mut violations = Vec::new();
        let outcome = self.with_deployment(context, scheduled.seed, |deployment| {
            deployment.crash(scheduled, &mut check, &mut violations)
        });
        check.findings = findings(violations, scheduled);
        check.failure = unless_interrupted(outcome, self)
            .inspect_err(|_| context.loose_findings.extend(check.findings.clone()))?
            .err();
        Ok(check)
    }
}

impl Deployment<'_> {
    fn crash(
        &mut self,
        scheduled: &ScheduledTrial,
        check: &mut CrashCheck,
        violations: &mut Vec<Violation>,
    ) -> Result<()> {
        let scenario = self.boot()?;
        let connect_policy = self.connect_policy(&scenario, &self.spec(scheduled));
        let seeded = self.record_invariants(&scenario)?;
        // Somewhere in the second half, so that repeated checks do not all hit one phase of a periodic flush.
        let share = 0.5 + derive_seed(scheduled.seed, "kill") as f64 / u64::MAX as f64 / 2.0;
        let kill_at = Duration::from_secs_f64(scheduled.seconds * share);
        let spec = Spec { window: kill_at + OVERRUN, stops_on_error: false, ..self.spec(scheduled) };
        let loaded = self.load(&scenario, &spec, connect_policy, &mut [], Some(kill_at), None)?;
        let loaded = loaded.map_err(|error| Error::Failed(format!("a worker could not connect or log in: {error}")))?;
        violations.extend(broken_under_load(&loaded.measured));
        let (operations, trial) = (&self.resolved.target.operations, &loaded.measured.trial);
        let writes = trial.operations.iter().filter(|(name, _)| operations[*name].writes);
        check.acknowledged = writes.map(|(_, record)| record.succeeded_total).sum();
        check.ambiguous = trial.counts.ambiguous;
        if !loaded.killed {
            let ending = self.death()?.unwrap_or("the load ended".into());
            return Err(Error::Failed(format!("before it could be killed, {ending}")));
        }
        if check.acknowledged == 0 {
            return Err(Error::Failed("no write was acknowledged before the kill, so none could be lost".into()));
        }
        let restarted = Instant::now();
        for position in 0..self.keepers.len() {
            if let Err(why) = unless_interrupted(self.start(position), self.runner)? {
                let message = format!("it did not come back after the kill: {why}");
                violations.push(Violation { invariant: Invariant::Recovery, message });
                return Ok(());
            }
        }
        check.recovery_ms = Some(restarted.elapsed().as_secs_f64() * 1e3);
        let mut lost = Vec::new();
        let verified = self.verify(&scenario, &seeded, &loaded.measured, &mut lost);
        violations.extend(lost.into_iter().map(|violation| Violation {
            message: format!("after a kill and a restart, {}", violation.message),
            ..violation
        }));
        verified
    }
}
