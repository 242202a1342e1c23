//! Which operations call a service, and what its fault did to each of them.

use super::answer::{FaultEffect, OperationImpact, Reliance};
use crate::analysis::{highest, ratio, total};
use crate::commands::shared::long_trial::record::{LongTrialRecord, NOISE_MS, error_share, sum, typical};
use crate::commands::shared::long_trial::recovery::FEW_OPERATIONS;
use crate::record::{CallCounts, CountedRequest, Fault, FaultRecord, LoadStep, ServiceStep, Unseen};
use std::ops::Range;

/// An operation is slowed by this factor, or less if the delay is short beside its own time.
const SLOWED: f64 = 2.0;
/// Of an operation that does not call the service, this share of the fault's requests has to be slow.
const SLOW_SHARE: f64 = 0.1;
/// Its wait also has to be this many times the longest that the machine caused by itself.
const BEYOND_NOISE: f64 = 3.0;
/// Beside other work, only a wait this long for which threads are seen to be blocked on the service is sure.
const BEYOND_OTHER_WORK_MS: f64 = 1_000.0;
/// An operation hung if fewer than this share of its requests ended in the last third of the fault.
const HUNG: f64 = 0.1;
/// The share by which the calls under load may exceed those that the counts foretell.
const MORE_CALLS: f64 = 0.02;
/// The most calls with which a client sets up a new connection.
const CALLS_TO_CONNECT: f64 = 10.0;

/// A trial's steps around its fault.
pub struct FaultSteps<'a> {
    pub record: &'a LongTrialRecord,
    pub fault: &'a FaultRecord,
    pub before: Range<usize>,
    pub during: Range<usize>,
    /// From the fault's start until the server had recovered.
    pub affected: Range<usize>,
    pub delay_ms: f64,
}

impl FaultSteps<'_> {
    pub fn impacts(&self, counts: &CallCounts) -> Vec<OperationImpact> {
        let has_unknown_callers = self.has_unknown_callers(counts);
        let mut impacts = Vec::new();
        for (name, steps) in &self.record.timeline.operations {
            let mut calls_service = counted_reliance(counts, name, &self.fault.service);
            if calls_service == Reliance::Never && self.may_call_through_another(counts, name) {
                calls_service = Reliance::Unknown;
            }
            let (mut impact, hits) = self.impact(name, steps, calls_service);
            let may_have_called = has_unknown_callers && self.calls_in_fault().is_none_or(|calls| hits <= calls);
            if calls_service == Reliance::Never && may_have_called {
                impact.calls_service = Reliance::Unknown;
            }
            impacts.push(impact);
        }
        impacts
    }

    /// A restart also hits the other services that call this one, whose calls pass no relay.
    fn may_call_through_another(&self, counts: &CallCounts, operation: &str) -> bool {
        let (mut hit, mut next) = (vec![&self.fault.service], 0);
        while let Some(&reached) = hit.get(next) {
            for unseen in &counts.unseen {
                if let Unseen::BetweenServices { service, called } = unseen
                    && called.contains(reached)
                    && !hit.contains(&service)
                {
                    hit.push(service);
                }
            }
            next += 1;
        }
        let is_called = |&service: &&String| {
            counts.services.contains(service) && counted_reliance(counts, operation, service) != Reliance::Never
        };
        self.fault.fault == Fault::Restart && hit[1..].iter().any(is_called)
    }

    pub fn service_steps(&self, steps: Range<usize>) -> &[ServiceStep] {
        let all = self.record.timeline.services.get(&self.fault.service);
        all.and_then(|all| all.get(steps.start..steps.end.min(all.len()))).unwrap_or_default()
    }

    pub fn calls(&self, steps: Range<usize>) -> u64 {
        total(self.service_steps(steps).iter().map(|step| step.sent))
    }

    /// Tries to connect count too. `None` where they are refused, and so cannot be seen.
    pub fn calls_in_fault(&self) -> Option<u64> {
        // The last step also has the rush that follows the fault.
        let steps = self.service_steps(self.during.start..self.during.end.saturating_sub(1)).iter();
        let calls = total(steps.map(|step| step.sent.max(step.connections_tried)));
        (!matches!(self.fault.fault, Fault::Drop | Fault::Restart)).then_some(calls)
    }

    /// Whether an operation may call the service although it made no call when it was counted. One that shares a cache
    /// with another finds it filled.
    fn has_unknown_callers(&self, counts: &CallCounts) -> bool {
        let service = &self.fault.service;
        let (mut expected, mut has_a_caller) = (0.0, false);
        for counted in &counts.operations {
            match counted_reliance(counts, &counted.name, service) {
                Reliance::Sometimes => return true,
                reliance => has_a_caller |= reliance == Reliance::Always,
            }
            let most = counted.requests.iter().map(|request| calls_to(request, service)).max().unwrap_or(0);
            let steps = self.record.timeline.operations.get(&counted.name).and_then(|all| all.get(self.before.clone()));
            // One request at each end of the stretch may have its calls inside it.
            let steps = steps.unwrap_or_default();
            expected += most as f64 * (sum(steps, |step| step.due).max(sum(steps, |step| step.finished)) as f64 + 2.0);
        }
        if let [first, .., last] = self.service_steps(self.before.start.saturating_sub(1)..self.before.end) {
            expected += CALLS_TO_CONNECT * last.connections.saturating_sub(first.connections + last.in_flight) as f64;
        }
        let sent = self.calls(self.before.clone()) as f64;
        let is_incomplete = counts.unseen.contains(&Unseen::TooManyCalls { service: service.clone() });
        let has_background = counts.background.iter().any(|statement| statement.service == *service);
        !has_a_caller || is_incomplete || has_background || sent > (1.0 + MORE_CALLS) * expected
    }

    /// Also gives the fewest of its requests that were hit during the fault itself.
    fn impact(&self, name: &str, steps: &[LoadStep], calls_service: Reliance) -> (OperationImpact, u64) {
        let part = |range: &Range<usize>| steps.get(range.clone()).unwrap_or_default();
        let (before, during, affected) = (part(&self.before), part(&self.during), part(&self.affected));
        let failed = sum(affected, failed_at_the_server);
        let failing_ms = affected.iter().map(|step| step.refused_ms.unwrap_or(0.0) * step.refused as f64).sum();
        let mut impact = OperationImpact {
            name: name.into(),
            calls_service,
            effect: FaultEffect::Unknown,
            requests: sum(affected, |step| step.due),
            failed,
            timed_out: sum(affected, |step| step.timed_out),
            retries: sum(affected, |step| step.retries),
            usual_ms: typical(before, |step| step.service_ms),
            worst_ms: highest(affected.iter().filter_map(|step| step.service_ms)),
            failed_after_ms: ratio(failing_ms, failed as f64),
        };
        let Some(usual_ms) = impact.usual_ms.filter(|_| sum(during, |step| step.due) > 0) else { return (impact, 0) };
        let is_caller = matches!(calls_service, Reliance::Always | Reliance::Sometimes);
        let slow_ms = if is_caller && self.fault.fault == Fault::Slow {
            usual_ms + (self.delay_ms / 2.0).min(NOISE_MS)
        } else {
            (SLOWED * usual_ms).max(usual_ms + NOISE_MS)
        };
        impact.effect = self.effect(&impact, [before, during, affected], [usual_ms, slow_ms], is_caller);
        let errors = sum(during, failed_at_the_server).saturating_add(sum(during, |step| step.timed_out));
        // A few long waits raise a step's mean, and only half of its requests can raise its median.
        let mostly_slow: Vec<LoadStep> = during.iter().filter(|step| step.p50_ms > Some(slow_ms)).copied().collect();
        (impact, errors.saturating_add(slow_requests(&mostly_slow, slow_ms) / 2))
    }

    /// Only the time at the server counts, so that a wait for one of Kneepoint's connections is never taken for a hit.
    fn effect(
        &self,
        impact: &OperationImpact,
        [before, during, affected]: [&[LoadStep]; 3],
        [usual_ms, slow_ms]: [f64; 2],
        is_caller: bool,
    ) -> FaultEffect {
        let fewest = if is_caller { 1 } else { FEW_OPERATIONS };
        let is_many = |count: u64, share_before: f64| {
            count >= fewest && count as f64 > BEYOND_NOISE * share_before * impact.requests as f64
        };
        let errors = impact.failed.saturating_add(impact.timed_out);
        let has_errors = is_many(errors, error_share(before));
        let retried_before = ratio(sum(before, |step| step.retries) as f64, sum(before, |step| step.due) as f64);
        let has_retries = is_many(impact.retries, retried_before.unwrap_or(0.0));

        let slow_steps = affected.iter().filter(|step| step.service_ms > Some(slow_ms)).count();
        let (slow, due) = (slow_requests(affected, slow_ms), sum(during, |step| step.due));
        let looks_slow = slow >= fewest && (is_caller || (slow_steps > 1 && slow as f64 >= SLOW_SHARE * due as f64));
        let added_ms = impact.worst_ms.unwrap_or(usual_ms) - usual_ms;
        let is_slow = looks_slow && (is_caller || !self.noise_may_add(added_ms, before, usual_ms));

        if !has_errors && !has_retries && !is_slow {
            let was_held_back = sum(affected, |step| step.given_up.saturating_add(step.unsent)) > 0
                || affected.iter().filter(|step| step.p50_ms > Some(SLOWED * slow_ms)).count() > slow_steps + 1;
            let has_stray_errors = errors > 0 && error_share(before) == 0.0;
            let is_open = looks_slow || was_held_back || has_stray_errors || due < FEW_OPERATIONS;
            return if is_open { FaultEffect::Unknown } else { FaultEffect::Unaffected };
        }
        // The fault's last step also holds the moment at which the service came back.
        let late = during.get(during.len() * 2 / 3..during.len().saturating_sub(1)).unwrap_or_default();
        let (late_due, late_ended) = (sum(late, |step| step.due), sum(late, |step| step.finished));
        let waits_to_retry =
            has_retries && !is_slow && impact.timed_out == 0 && impact.failed_after_ms <= Some(slow_ms);
        let got_no_answer = !waits_to_retry && late_due > 0 && (late_ended as f64) < HUNG * late_due as f64;
        if got_no_answer || (has_errors && impact.timed_out > impact.failed) {
            FaultEffect::Hung
        } else if !has_errors && !is_slow {
            FaultEffect::Retried
        } else if !has_errors {
            FaultEffect::Slowed
        } else if impact.failed_after_ms <= Some(slow_ms) {
            FaultEffect::FailedAtOnce
        } else {
            FaultEffect::Failed
        }
    }

    fn noise_may_add(&self, ms: f64, before: &[LoadStep], usual_ms: f64) -> bool {
        let earlier_ms = highest(before.iter().filter_map(|step| step.service_ms)).unwrap_or(usual_ms) - usual_ms;
        let stall_ms = self.record.trial.as_ref().map_or(0.0, |trial| trial.resources.generator.longest_stall_ms);
        let is_crowded = self.record.other_work_may_add(ms) || self.record.hypervisor_took_much();
        let is_explained = ms >= BEYOND_OTHER_WORK_MS && self.fault.threads.is_some_and(|threads| threads.waiting > 0);
        ms < BEYOND_NOISE * earlier_ms.max(stall_ms) || (is_crowded && !is_explained)
    }
}

/// An operation whose client could not log in fails in no time, and was never sent.
fn failed_at_the_server(step: &LoadStep) -> u64 {
    if step.refused_ms == Some(0.0) { 0 } else { step.refused }
}

fn slow_requests(steps: &[LoadStep], slow_ms: f64) -> u64 {
    let slow = steps.iter().filter(|step| step.service_ms > Some(slow_ms));
    total(slow.map(|step| step.due.saturating_sub(step.errors()).saturating_sub(step.unsent)))
}

fn calls_to(request: &CountedRequest, service: &str) -> usize {
    request.calls.iter().filter(|call| call.statement.service == service).count()
}

fn counted_reliance(counts: &CallCounts, operation: &str, service: &str) -> Reliance {
    let requests = counts.operation(operation).map_or(&[][..], |counted| &counted.requests);
    let calling = requests.iter().filter(|request| calls_to(request, service) > 0).count();
    if calling > 0 && calling == requests.len() {
        Reliance::Always
    } else if calling > 0 || counts.ever_called.get(operation).is_some_and(|called| called.contains(service)) {
        Reliance::Sometimes
    } else if requests.is_empty() || !counts.services.iter().any(|relayed| relayed == service) {
        Reliance::Unknown
    } else {
        Reliance::Never
    }
}
