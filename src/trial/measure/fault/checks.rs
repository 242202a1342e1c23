//! The plan's invariants in a trial with a fault, in which a failed operation is expected and proves nothing.

use crate::Result;
use crate::load::Measured;
use crate::plan::preset::Engine;
use crate::plan::server::Server;
use crate::record::{Cause, Fault, FaultRecord, Invariant, LoadStep, Timeline, WRITE_DOUBLED, WRITE_LOST};
use crate::schedule::{Disturbance, length};
use crate::trial::calls::scenario::Scenario;
use crate::trial::invariants::Violation;
use crate::trial::servers::deployment::Deployment;
use std::time::Duration;

/// A server that fails more than this share of its last operations has not come back.
const MANY_ERRORS: f64 = 0.01;
/// A reply is held for twice the server's timeout and this much more.
const HOLDING_MARGIN: Duration = Duration::from_millis(500);

impl Measured {
    /// Reads the load's failures as those of a server whose service has failed.
    pub fn allow_for_fault(&mut self) {
        let Some(Timeline { fault: Some(fault), operations, step_ms, .. }) = &self.trial.timeline else { return };
        // A fallback page, or a 404 for what cannot be looked up, is an error. It is a finding only if it came before.
        let steps_before = ((fault.began_ms / step_ms) as usize).saturating_sub(1);
        self.broken.retain(|(name, _), _| {
            operations[name].iter().take(steps_before).any(|step| step.finished > step.completed)
        });
        // No refusal can be trusted: a server whose retry meets its own first write may answer 409.
        for (name, record) in &self.trial.operations {
            let (mut refused, mut never_sent) = (0, 0);
            for error in self.trial.counts.error_causes.iter().filter(|error| error.operation == *name) {
                match error.cause.parse() {
                    Ok(Cause::Status(400..500)) => refused += error.count,
                    Ok(Cause::GivenUp | Cause::Refused) => never_sent += error.count,
                    _ => {}
                }
            }
            for error in self.trial.counts.retry_causes.iter().filter(|error| error.operation == *name) {
                if matches!(error.cause.parse(), Ok(Cause::Status(400..500))) {
                    refused += error.count;
                }
            }
            let unknown = &mut self.unknown[name];
            *unknown = (*unknown + refused).max(record.errors.saturating_sub(never_sent));
        }
    }
}

impl Deployment<'_> {
    /// What cannot be checked is said in the fault's record, and is no failure of the trial.
    pub fn verify_after_fault(
        &self,
        scenario: &Scenario,
        seeded: &[i128],
        (disturbance, fault): (Disturbance, &mut FaultRecord),
        measured: &Measured,
        violations: &mut Vec<Violation>,
    ) -> Result<()> {
        let steps = measured.trial.timeline.as_ref().map_or(&[][..], |timeline| &timeline.steps);
        let mut is_failing = fault.ended_ms.is_none() || still_fails(steps);
        let mut found = Vec::new();
        fault.unchecked = self.verify_reads(scenario, seeded, measured, &mut found)?;
        self.keep_findings(found, is_failing, disturbance, fault, violations);

        // Among many operations of unknown outcome, the counters' bounds would hide a few that were applied twice.
        let hold = fault.calls.timeout_ms.map(|ms| 2 * length(ms) + HOLDING_MARGIN);
        let loses_replies = fault.fault == Fault::Drop || (fault.fault == Fault::Stall && hold.is_some());
        if loses_replies && !is_failing && fault.unchecked.is_none() {
            let lost = self.lose_replies(scenario, disturbance.service, hold, &measured.trial, violations)?;
            fault.lost_replies = lost.count;
            fault.unchecked = lost.obstacle;
            is_failing = lost.leaves_server_failing;
        }

        let mut found = Vec::new();
        self.run_verify_steps(measured, &mut found)?;
        self.keep_findings(found, is_failing, disturbance, fault, violations);
        Ok(())
    }

    /// A server that still fails may answer a read with a fallback, such as 0, so what it says is no finding.
    fn keep_findings(
        &self,
        found: Vec<Violation>,
        is_failing: bool,
        disturbance: Disturbance,
        fault: &mut FaultRecord,
        violations: &mut Vec<Violation>,
    ) {
        let target = &self.resolved.target;
        let counts_at_services = target.counters.iter().all(|counter| counter.server != target.main_position());
        for mut violation in found {
            let is_doubled = violation.message.starts_with(WRITE_DOUBLED);
            let is_sure = is_doubled || (violation.invariant == Invariant::Counter && counts_at_services);
            if is_failing && !is_sure {
                let name = match violation.invariant {
                    Invariant::Counter => "a counter",
                    Invariant::Verify => "a `verify` step",
                    _ => "a stable read",
                };
                fault.unchecked.get_or_insert(format!("{name} did not hold, but the server had not come back"));
                continue;
            }
            if disturbance.fault == Fault::Restart && !is_doubled {
                violation.message = with_kill(&violation.message, self.layout.server(disturbance.service));
            }
            violations.push(violation);
        }
    }
}

fn still_fails(steps: &[LoadStep]) -> bool {
    let last = &steps[steps.len().saturating_sub((steps.len() / 20).max(3))..];
    let sum = |count: fn(&LoadStep) -> u64| last.iter().map(count).sum::<u64>() as f64;
    sum(LoadStep::errors) > MANY_ERRORS * sum(|step| step.due)
}

/// Adds what the killed service may have to do with a finding. The kernel's cache outlasts a kill, so `fsync` has no part.
fn with_kill(message: &str, service: &Server) -> String {
    let name = &service.name;
    let unsafe_setting = service.database().and_then(|database| {
        let is_set = |key: &str, values: &[&str]| {
            let mut own = database.settings.iter().filter(|(name, _)| name.replace('-', "_").eq_ignore_ascii_case(key));
            own.any(|(_, value)| values.iter().any(|known| value.eq_ignore_ascii_case(known)))
        };
        match database.engine {
            Engine::Redis => (!is_set("appendonly", &["yes", "true"])).then_some("without `appendonly`"),
            Engine::Postgres => {
                is_set("synchronous_commit", &["off", "false", "0"]).then_some("with `synchronous_commit` off")
            }
            Engine::Mysql => {
                is_set("innodb_flush_log_at_trx_commit", &["0"]).then_some("with `innodb_flush_log_at_trx_commit` at 0")
            }
        }
    });
    let Some(setting) = unsafe_setting else {
        return format!(
            "{message}. Either `{name}` does not keep what it has acknowledged when it is killed, or the server \
             acknowledged what never reached it"
        );
    };
    // It comes early, since a summary shows only the start.
    let cause = format!("`{name}` {setting} loses its latest writes when it is killed");
    match message.strip_prefix(WRITE_LOST).and_then(|rest| rest.strip_prefix(", since ")) {
        Some(evidence) => format!("{WRITE_LOST}, and {cause}: {evidence}"),
        None => format!("{cause}, and {message}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{ErrorCause, OperationRecord};

    /// `pay` fails only in the fault, which begins in the sixth step, and `home` from the start.
    fn disturbed_load(errors_of_pay: &[(&str, u64)], unknown: u64) -> Measured {
        let failing_from = |first: usize| {
            (0..10).map(move |at| LoadStep {
                finished: 5,
                completed: if at < first { 5 } else { 0 },
                ..LoadStep::default()
            })
        };
        let mut measured = Measured::default();
        measured.trial.timeline = Some(Timeline {
            step_ms: 100.0,
            fault: Some(FaultRecord { began_ms: 500.1, ..FaultRecord::default() }),
            operations: [("pay".into(), failing_from(5).collect()), ("home".into(), failing_from(0).collect())].into(),
            ..Timeline::default()
        });
        for name in ["pay", "home"] {
            measured.broken.insert((name.into(), Invariant::Shape), Default::default());
        }
        let cause = |&(cause, count): &(&str, u64)| ErrorCause {
            operation: "pay".into(),
            cause: cause.into(),
            count,
            example: String::new(),
        };
        measured.trial.counts.error_causes = errors_of_pay.iter().map(cause).collect();
        let errors = errors_of_pay.iter().map(|(_, count)| count).sum();
        measured.trial.operations.insert("pay".into(), OperationRecord { errors, ..OperationRecord::default() });
        measured.unknown.insert("pay".into(), unknown);
        measured.allow_for_fault();
        measured
    }

    #[test]
    fn a_wrong_reply_is_a_finding_only_before_the_fault() {
        let broken = disturbed_load(&[], 0).broken;
        assert_eq!(broken.keys().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), ["home"]);
    }

    #[test]
    fn every_failed_write_that_reached_the_server_may_have_been_applied() {
        let unknown = |errors: &[(&str, u64)], known| disturbed_load(errors, known).unknown["pay"];
        assert_eq!(unknown(&[("status 500", 7), ("status 409", 2), ("given up", 50), ("refused", 9)], 7), 9);
        assert_eq!(unknown(&[("postgres 08006", 4)], 0), 4);
    }
}
