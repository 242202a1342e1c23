//! An operation whose client tries a failed call again. Only a load's workers do: the harness makes each call once.

use super::caller::{Caller, ReplyObserver};
use super::scenario::{CallSequence, Resend, Scenario};
use crate::load::{CallError, Timer};
use crate::record::{Cause, Invariant, RetryRule};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt as _, SeedableRng as _};
use std::time::SystemTime;

/// What gRPC says in place of a 503.
const GRPC_UNAVAILABLE: &str = "grpc UNAVAILABLE";

/// One worker's retries.
pub(crate) struct Retrier {
    /// The tries of the last operation that failed and were made again.
    pub failed_tries: Vec<CallError>,
    /// What the placeholders of each step drew on at its first try.
    first_values: Vec<(Xoshiro256PlusPlus, SystemTime)>,
    /// Apart from the placeholders' generator, which is wound back for each retry.
    backoffs: Xoshiro256PlusPlus,
}

fn is_retried(rule: &RetryRule, cause: &Cause) -> bool {
    match cause {
        Cause::Timeout | Cause::Refused | Cause::Reset | Cause::Closed => true,
        Cause::Status(status) => rule.statuses.contains(status),
        Cause::Other(name) => name == GRPC_UNAVAILABLE,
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
        Self { failed_tries: Vec::new(), first_values: Vec::new(), backoffs: Xoshiro256PlusPlus::seed_from_u64(seed) }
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
        // The last step that may have written twice.
        let mut repeated_write = None;
        let (mut has_messages, mut is_retry) = (false, false);
        let (mut position, mut first_try, mut this_try) = (0, start, start);
        while outcome.is_ok() {
            caller.connection.has_had_message = false;
            if std::mem::take(&mut is_retry) && caller.connection.has_lost_session() {
                outcome = log_in_again(caller, scenario, &mut next_unique, timer).await;
                (end, this_try) = (timer.now(), timer.now());
            }
            if outcome.is_ok() {
                self.fix_values(caller, position);
                (end, outcome) = caller.run_step(sequence, position, start, this_try, timer, &mut on_reply).await;
            }
            has_messages |= caller.connection.has_had_message;

            if let Err(error) = &mut outcome {
                let from = resumes_at(sequence, position, &error.cause);
                // Messages that a client has been given cannot be taken back.
                let was_seen = if from < position { has_messages } else { caller.connection.has_had_message };
                if !was_seen && self.backs_off(caller, sequence, &error.cause, timer).await {
                    error.may_have_acted |= from < position || !caller.connection.redirects.is_empty();
                    if error.may_have_acted && (from..=position).any(|step| may_write(sequence, step)) {
                        repeated_write = repeated_write.max(Some(position));
                    }
                    self.failed_tries.push((**error).clone());
                    caller.step_lengths.truncate(from);
                    this_try = timer.now();
                    if from < position {
                        (position, first_try) = (from, this_try);
                    }
                    (outcome, is_retry) = (Ok(()), true);
                    continue;
                }
                if repeated_write.is_some() {
                    excuse(error);
                }
                caller.explain(error, sequence, position);
                // That a later step does not find the write is still a loss, however often it was made.
                if repeated_write >= Some(position) {
                    excuse(error);
                }
            }
            if !sequence.step_names.is_empty() {
                caller.step_lengths.push(end - first_try);
            }
            position += 1;
            if outcome.is_err() || position == sequence.steps.len() {
                break;
            }
            first_try = caller.think_after(sequence, position - 1, end, timer).await;
            this_try = first_try;
        }
        (caller.scope.seq, caller.scope.unique_count) = (caller.scope.seq + 1, next_unique);
        caller.scope.fixed_time = None;
        (end, outcome)
    }

    /// Makes a step's placeholders give what they gave at its first try.
    fn fix_values(&mut self, caller: &mut Caller, position: usize) {
        if position == self.first_values.len() {
            self.first_values.push((caller.scope.random.clone(), SystemTime::now()));
        }
        let (random, time) = self.first_values[position].clone();
        (caller.scope.random, caller.scope.fixed_time) = (random, Some(time));
    }

    /// Waits before a retry. False if there is to be none.
    async fn backs_off(
        &mut self,
        caller: &mut Caller,
        sequence: &CallSequence,
        cause: &Cause,
        timer: &impl Timer,
    ) -> bool {
        let Some(rule) = &sequence.retry else { return false };
        if self.failed_tries.len() >= rule.times as usize || !is_retried(rule, cause) {
            return false;
        }
        let [shortest, longest] = rule.backoff_ms.map(|ms| (ms * 1e6) as u64);
        let until = timer.now() + self.backoffs.random_range(shortest..=longest);
        if !timer.allows_retry_at(until) {
            return false;
        }
        caller.connection.think_until(until, timer).await;
        let is_allowed = timer.allows_retry_at(until);
        if is_allowed {
            timer.note_retry();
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
