//! What one trial says about one fault.

use super::answer::FaultAnswer;
use super::cases::FaultCase;
use super::operations::FaultSteps;
use super::words;
use crate::analysis::capacity::assessment::gist;
use crate::analysis::explain::phrases::per_second;
use crate::analysis::{Outcome, total};
use crate::commands::shared::long_trial::record::{LongTrialRecord, rough_length, sum, typical};
use crate::commands::shared::long_trial::recovery::{Aftermath, FEWEST_STEPS, MULTIPLIED, Recovery, Usual};
use crate::humanize::{counted, length};
use crate::record::{CallCounts, Fault, FaultRecord, FaultTerms, Stage, Status, Trial};
use std::ops::Range;

/// A recovery that took more than this share of the time after the fault has not been seen to last.
const LATE: f64 = 2.0 / 3.0;
/// Refused calls cannot be seen, so a fault has to be long enough for this many of the usual ones.
const FEWEST_LIKELY_CALLS: u64 = 2;
/// A recovery within a longer step than this may have taken a while.
const AT_ONCE_MS: f64 = 1_000.0;

pub struct Judge<'a> {
    pub case: &'a FaultCase,
    pub terms: &'a FaultTerms,
    pub counts: Option<&'a CallCounts>,
    pub client_timeout_ms: f64,
    pub logs_in_once: bool,
}

pub struct JudgedFault {
    pub answer: FaultAnswer,
    pub record: LongTrialRecord,
    /// A longer trial would add nothing.
    pub is_settled: bool,
    /// How long the server was watched after the fault.
    pub watched_seconds: f64,
}

impl Judge<'_> {
    pub fn judge(&self, trial: &Trial) -> JudgedFault {
        let record = LongTrialRecord::of(trial.clone());
        let answer = FaultAnswer { service: self.case.service.clone(), fault: self.case.fault, ..Default::default() };
        let mut judged = JudgedFault { answer, record: Default::default(), is_settled: false, watched_seconds: 0.0 };
        let mut sentences = match self.read(&record, trial, &mut judged) {
            Ok(sentences) => sentences,
            Err(why) => vec![format!("Inconclusive: {why}")],
        };
        if self.logs_in_once && trial.counts.renewals > 0 {
            let logins = counted(trial.counts.renewals, "new login");
            sentences.push(format!("The server turned away workers that had logged in, so Kneepoint made {logins}."));
        }
        let answer = &mut judged.answer;
        answer.result = answer.verdict.into();
        if answer.operations.iter().any(|operation| operation.may_hide_spread()) {
            answer.result = answer.result.max(Outcome::Inconclusive);
        }
        if !answer.spread_to.is_empty() {
            answer.result = Outcome::FellShort;
        }
        let unverified = trial.checks.failure.as_ref().filter(|failure| failure.stage == Stage::Verify);
        let unchecked = record.timeline.fault.as_ref().and_then(|fault| fault.unchecked.as_ref());
        if let Some(why) = unchecked.or(unverified.map(|failure| &failure.message)).filter(|_| !trial.died()) {
            sentences.push(format!("Correctness is unproven: {}.", gist(why)));
            answer.result = answer.result.max(Outcome::Inconclusive);
        }
        answer.sentence = sentences.join(" ");
        JudgedFault { record, ..judged }
    }

    /// Gives the sentences, or else why there is nothing to judge.
    fn read(&self, record: &LongTrialRecord, trial: &Trial, judged: &mut JudgedFault) -> Result<Vec<String>, String> {
        let (service, steady) = (&self.case.service, per_second(trial.value.0));
        if let Some(why) = record.why_unmeasured(Status::Complete) {
            judged.is_settled = true;
            return Err(why);
        }
        let fault = record.timeline.fault.as_ref();
        if let Some(why) = fault.and_then(|fault| fault.not_restarted.as_ref()) {
            judged.is_settled = true;
            return Err(format!("{service} did not start again, which says nothing about the server: {}.", gist(why)));
        }
        if let Some(death) = record.death() {
            judged.is_settled = true;
            let fault = fault.ok_or_else(|| format!("{death} before the fault, at {steady}. Lower --rate."))?;
            judged.answer.verdict = Recovery::NotRecovered;
            let when = match (trial.times.window_ms - fault.began_ms) / 1e3 {
                ..0.1 => "as soon as".into(),
                seconds => format!("{} after", rough_length(seconds)),
            };
            return Ok(vec![format!("Not recovered: {death}, {when} the fault began.")]);
        }
        let stopped = "the trial was stopped before the server had had time to recover.";
        let (None, Some(fault)) = (trial.cut_short(), fault) else { return Err(stopped.into()) };
        let Some(ended_ms) = fault.ended_ms else {
            return Err(format!("{service} was not back when the load ended. Raise --duration-secs."));
        };
        let during = record.step_at(fault.began_ms)..record.step_after(ended_ms);
        let (before, steps) = (steps_before(record, during.start), record.timeline.steps.len());
        if before.len().min(steps - during.end) < FEWEST_STEPS {
            return Err("the stretches around the fault have too few operations. Raise --duration-secs.".into());
        }
        let Some(mut usual) = Usual::of(record, before.clone()) else {
            let is_crowded = record.hypervisor_took_much() || record.other_work_may_add(0.0);
            let remedy = if is_crowded { "Stop the machine's other work, or lower --rate" } else { "Lower --rate" };
            return Err(format!("even before the fault, {steady} brought errors or a growing queue. {remedy}."));
        };
        usual.counts = self.counts;
        let aftermath = usual.aftermath(ended_ms);
        let affected = match aftermath {
            Aftermath::Calm { from, .. } => during.start..from,
            Aftermath::Down(_) => during.start..steps,
            Aftermath::Unclear(_) => during.clone(),
        };
        let around = FaultSteps { record, fault, before, during, affected, delay_ms: self.terms.delay_ms };
        let operations = around.impacts(self.counts.unwrap_or(&CallCounts::default()));
        let is_hit = operations.iter().any(|operation| operation.effect.is_hit());
        if !is_hit && let Some(why) = why_untested(&around) {
            judged.is_settled = true;
            return Err(why);
        }

        judged.watched_seconds = record.seconds(steps) - ended_ms / 1e3;
        let answer = &mut judged.answer;
        answer.spread_to = operations.iter().filter(|of| of.shows_spread()).map(|of| of.name.clone()).collect();
        answer.operations = operations;
        let mut sentences = words::operations(&answer.operations, fault);
        if has_used_every_connection(trial) && answer.operations.iter().any(|of| of.may_hide_spread()) {
            let all = counted(trial.workers.len() as u64, "connection");
            sentences.push(format!("Kneepoint had used all its {all}; raise --max-in-flight."));
        }
        if matches!(fault.fault, Fault::Slow | Fault::Stall) {
            answer.timeout_seconds = self.timeout_ms(fault).map(|ms| ms / 1e3);
            sentences.extend(words::timeout(answer, fault));
        }
        sentences.extend(self.more_calls(&usual, &around, answer));
        let later = format!("{} later", length(judged.watched_seconds.round()));
        let calls_have_stopped = around.calls(around.before.clone()) > 0 && around.calls(around.during.end..steps) == 0;
        match aftermath {
            // A fallback hides a client that never connects again.
            Aftermath::Calm { .. } if calls_have_stopped => sentences.push(format!(
                "Inconclusive: {later}, the server answered as before, but had sent {service} no call since the fault.{} \
                 Raise --duration-secs to see whether it uses {service} again.",
                reconnection(&around)
            )),
            Aftermath::Calm { seconds, doubt, .. } => {
                (answer.verdict, answer.recovery_seconds) = (Recovery::Recovered, Some(seconds));
                judged.is_settled = seconds <= LATE * judged.watched_seconds;
                sentences.push(recovered(&around, seconds) + doubt);
            }
            Aftermath::Down(state) => {
                answer.verdict = Recovery::NotRecovered;
                sentences.insert(0, format!("Not recovered: {later}, {state}.{}", reconnection(&around)));
            }
            Aftermath::Unclear(why) => sentences.push(format!("Inconclusive: {later}, {why}")),
        }
        Ok(sentences)
    }

    /// A server that drops a call when its own client hangs up shows Kneepoint's timeout, and none of its own. Only
    /// its longest wait may show that, since a call that had to queue for a connection has less of the time left.
    fn timeout_ms(&self, fault: &FaultRecord) -> Option<f64> {
        let waits = [fault.calls, fault.logins].into_iter().find(|waits| waits.given_up > 0)?;
        let is_kneepoints = |ms: f64| (0.9..1.1).contains(&(ms / self.client_timeout_ms));
        waits.timeout_ms.filter(|&ms| !is_kneepoints(ms) && !is_kneepoints(waits.longest_ms))
    }

    /// To the failing service as the server retries, and to the others as it falls back on them.
    fn more_calls(&self, usual: &Usual<'_>, around: &FaultSteps<'_>, answer: &mut FaultAnswer) -> Vec<String> {
        // The first and the last step lie partly outside the fault.
        let inside = around.during.start + 1..around.during.end.saturating_sub(1);
        let mut sentences = Vec::new();
        for service in around.record.timeline.services.keys() {
            let mut factor = usual.call_factor(service, inside.clone());
            if *service == self.case.service {
                factor = around.calls_in_fault().and(factor);
                answer.call_factor = factor;
            }
            if let Some(factor) = factor.filter(|&factor| factor >= MULTIPLIED) {
                sentences
                    .push(format!("During the fault, the server sent {service} {factor:.1} times its usual calls."));
            }
        }
        sentences
    }
}

/// Without the first fifth, and without the steps whose operations may still have been under way at the fault.
fn steps_before(record: &LongTrialRecord, start: usize) -> Range<usize> {
    let slowest_ms = typical(&record.timeline.steps[..start], |step| step.p99_ms).unwrap_or(0.0);
    let under_way = record.step_after(2.0 * slowest_ms).clamp(1, (start / 3).max(1));
    start / 5..start.saturating_sub(under_way)
}

/// For a fault that hit no operation: why it may never have reached the server.
fn why_untested(around: &FaultSteps<'_>) -> Option<String> {
    let (service, remedy) = (&around.fault.service, "Raise --fault-secs or --rate.");
    let likely_calls = around.calls(around.before.clone()) * around.during.len() as u64 / around.before.len() as u64;
    let failed = total(around.service_steps(around.during.clone()).iter().map(|step| step.failed));
    match around.calls_in_fault() {
        Some(0) => Some(format!("no call to {service} met the fault, so nothing was tested. {remedy}")),
        Some(_) if around.fault.fault == Fault::Errors && failed == 0 => Some(format!(
            "no call to {service} got a 503, so nothing was tested. Only plain HTTP/1.1 can get one; use --fault drop."
        )),
        None if likely_calls < FEWEST_LIKELY_CALLS => {
            Some(format!("the server calls {service} so rarely that no call may have met the fault. {remedy}"))
        }
        _ => None,
    }
}

fn has_used_every_connection(trial: &Trial) -> bool {
    trial.counts.connections.is_some_and(|used| used as usize >= trial.workers.len())
}

fn recovered(around: &FaultSteps<'_>, seconds: f64) -> String {
    let when = match seconds {
        ..0.05 if around.record.timeline.step_ms > AT_ONCE_MS => format!("within {}", length(around.record.seconds(1))),
        ..0.05 => "at once".into(),
        _ => format!("{} after {} did", rough_length(seconds), around.fault.service),
    };
    let steps = &around.record.timeline.steps;
    let has_usual_errors = sum(&steps[around.before.clone()], |step| step.errors()) > 0;
    match sum(&steps[around.during.end..], |step| step.refused.saturating_add(step.timed_out)) {
        failed if failed == 0 || has_usual_errors => format!("Recovered {when}."),
        failed => format!("Recovered {when}, and {} failed after the fault.", counted(failed, "request")),
    }
}

/// As a further sentence, if the server had lost its connections and did not even try for others.
fn reconnection(around: &FaultSteps<'_>) -> String {
    let since = |step: usize| around.service_steps(step..usize::MAX).iter();
    // A service's step is read a moment after it has ended, so the one before may hold the fault's start.
    let has_lost_some = since(around.during.start.saturating_sub(1)).any(|step| step.connections_closed > 0);
    // The fault's last step also holds the first moments after it.
    let mut later = since(around.during.end.saturating_sub(1));
    if has_lost_some && later.all(|step| step.connections_tried == 0 && step.connections_opened == 0) {
        format!(" No new connection to {} was opened.", around.fault.service)
    } else {
        String::new()
    }
}
