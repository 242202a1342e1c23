//! An operation whose client tries a failed call again. Only a load's workers do: the harness makes each call once.

use super::caller::{Caller, ReplyObserver};
use super::scenario::{CallSequence, Resend, Scenario};
use crate::driver::grpc;
use crate::load::{CallError, Timer};
use crate::record::{Cause, Invariant, RetryRule};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt as _, SeedableRng as _};
use std::time::SystemTime;

/// One worker's retries.
pub(crate) struct Retrier {
    /// The tries of the last operation that failed and were made again.
    pub failed_tries: Vec<CallError>,
    /// The time for which that operation waited to try again.
    pub waited: u64,
    /// What the placeholders of each step drew on at its first try.
    first_values: Vec<(Xoshiro256PlusPlus, SystemTime)>,
    /// Apart from the placeholders' generator, which is wound back for each retry.
    backoffs: Xoshiro256PlusPlus,
}

/// What the tries of one run of a sequence have left behind.
#[derive(Default)]
struct EarlierTries {
    /// The last step that may have written twice.
    repeated_write: Option<usize>,
    has_messages: bool,
}

impl EarlierTries {
    fn explain(&self, caller: &mut Caller, error: &mut CallError, sequence: &CallSequence, position: usize) {
        // Wrong content, in this step or any later one, may come from the second write.
        if self.repeated_write.is_some() {
            excuse(error);
        }
        caller.explain(error, sequence, position);
        // That has made a finding of what is missing. It stands in a later step: a write made twice is still there.
        if self.repeated_write >= Some(position) {
            excuse(error);
        }
    }
}

fn is_retried(rule: &RetryRule, cause: &Cause) -> bool {
    match cause {
        Cause::Timeout | Cause::Refused | Cause::Reset | Cause::Closed => true,
        Cause::Status(status) => rule.statuses.contains(status),
        Cause::Other(name) => grpc::is_unavailable(name),
        _ => false,
    }
}

/// The step to go on from. A new connection lacks what earlier steps left in the last, such as an open transaction.
fn resumes_at(sequence: &CallSequence, failed: usize, cause: &Cause) -> usize {
    match sequence.first_session_step {
        Some(first) if !matches!(cause, Cause::Status(_)) => first.min(failed),
        _ => failed,
    }
}

fn may_write(sequence: &CallSequence, position: usize) -> bool {
    match sequence.resend {
        Resend::Always => false,
        Resend::Never if sequence.steps.len() == 1 => true,
        Resend::Never | Resend::IfSafe => !sequence.steps[position].request.is_safe(),
    }
}

/// A reply that may show the client's own second write is an error, and no finding against the server.
fn excuse(error: &mut CallError) {
    if error.breaks.take_if(|broken| *broken == Invariant::Shape).is_some() {
        error.details += " (after a retry of a write that may have been made already)";
    }
}

impl Retrier {
    pub fn new(seed: u64) -> Self {
        Self {
            failed_tries: Vec::new(),
            waited: 0,
            first_values: Vec::new(),
            backoffs: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    pub fn begin_operation(&mut self) {
        self.failed_tries.clear();
        self.waited = 0;
    }

    /// As [`Caller::run`], with the retries that the sequence's rule allows.
    pub async fn run(
        &mut self,
        caller: &mut Caller,
        (scenario, sequence): (&Scenario, &CallSequence),
        variant: usize,
        start: u64,
        timer: &impl Timer,
        mut on_reply: impl ReplyObserver,
    ) -> (u64, Result<(), Box<CallError>>) {
        self.first_values.clear();
        let (mut end, mut outcome) = (start, caller.begin(sequence, variant));
        let mut next_unique = caller.scope.unique_count + 1;
        let mut earlier = EarlierTries::default();
        let (mut position, mut step_start, mut is_retry) = (0, start, false);
        while outcome.is_ok() && position < sequence.steps.len() {
            if position > 0 && !is_retry {
                step_start = caller.think_after(sequence, position - 1, end, timer).await;
            }
            caller.connection.has_had_message = false;
            if is_retry && caller.connection.has_lost_session() {
                outcome = log_in_again(caller, scenario, &mut next_unique, timer).await;
                end = timer.now();
            }
            if outcome.is_ok() {
                self.fix_values(caller, position);
                (end, outcome) = caller.run_step(sequence, position, start, timer.now(), timer, &mut on_reply).await;
            }
            if let Err(error) = &mut outcome {
                if let Some(from) = self.retries_step(caller, sequence, position, error, &mut earlier, timer).await {
                    if from < position {
                        step_start = timer.now();
                    }
                    (position, is_retry, outcome) = (from, true, Ok(()));
                    continue;
                }
                earlier.explain(caller, error, sequence, position);
            }
            earlier.has_messages |= caller.connection.has_had_message;
            if !sequence.step_names.is_empty() {
                caller.step_lengths.push(end - step_start);
            }
            (position, is_retry) = (position + 1, false);
        }
        (caller.scope.seq, caller.scope.unique_count) = (caller.scope.seq + 1, next_unique);
        caller.scope.fixed_time = None;
        (end, outcome)
    }

    /// Waits to retry after a step has failed, and gives the step to go on from. `None` if there is to be no retry.
    async fn retries_step(
        &mut self,
        caller: &mut Caller,
        sequence: &CallSequence,
        failed: usize,
        error: &CallError,
        earlier: &mut EarlierTries,
        timer: &impl Timer,
    ) -> Option<usize> {
        let from = resumes_at(sequence, failed, &error.cause);
        // Messages that a client has been given cannot be taken back.
        if caller.connection.has_had_message || (from < failed && earlier.has_messages) {
            return None;
        }
        let may_have_acted = error.may_have_acted || from < failed || !caller.connection.redirects.is_empty();
        if !self.backs_off(caller, sequence, CallError { may_have_acted, ..error.clone() }, timer).await {
            return None;
        }
        if may_have_acted && (from..=failed).any(|step| may_write(sequence, step)) {
            earlier.repeated_write = earlier.repeated_write.max(Some(failed));
        }
        caller.step_lengths.truncate(from);
        Some(from)
    }

    /// Makes a step's placeholders give what they gave at its first try.
    fn fix_values(&mut self, caller: &mut Caller, position: usize) {
        if position == self.first_values.len() {
            self.first_values.push((caller.scope.random.clone(), SystemTime::now()));
        }
        let (random, time) = self.first_values[position].clone();
        (caller.scope.random, caller.scope.fixed_time) = (random, Some(time));
    }

    /// Waits before a retry, and counts the try that failed. False if there is to be none.
    pub async fn backs_off(
        &mut self,
        caller: &mut Caller,
        sequence: &CallSequence,
        error: CallError,
        timer: &impl Timer,
    ) -> bool {
        let Some(rule) = &sequence.retry else { return false };
        if self.failed_tries.len() >= rule.times as usize || !is_retried(rule, &error.cause) {
            return false;
        }
        let [shortest, longest] = rule.backoff_ms.map(|ms| (ms * 1e6) as u64);
        let began = timer.now();
        let until = began + self.backoffs.random_range(shortest..=longest);
        if !timer.allows_retry_at(until) {
            return false;
        }
        caller.connection.think_until(until, timer).await;
        let is_allowed = timer.allows_retry_at(until);
        if is_allowed {
            timer.note_retry();
            self.failed_tries.push(error);
            self.waited += timer.now() - began;
        }
        is_allowed
    }
}

/// Logs in on a new connection in the middle of an operation, and leaves that operation's values as they were.
async fn log_in_again(
    caller: &mut Caller,
    scenario: &Scenario,
    next_unique: &mut u64,
    timer: &impl Timer,
) -> Result<(), Box<CallError>> {
    let (each, rows, thought) = (caller.scope.each, caller.scope.rows.clone(), caller.thought);
    let step_lengths = std::mem::take(&mut caller.step_lengths);
    let unique = std::mem::replace(&mut caller.scope.unique_count, *next_unique);
    caller.scope.fixed_time = None;
    let outcome = Box::pin(caller.log_in(scenario, timer)).await;
    *next_unique = std::mem::replace(&mut caller.scope.unique_count, unique);
    (caller.scope.each, caller.scope.rows, caller.thought, caller.step_lengths) = (each, rows, thought, step_lengths);
    outcome.map_err(|error| CallError { may_have_acted: false, ..*error }.into())
}
