//! Stable reads, counters and `verify` commands: recorded after seeding, checked after the drain.

use super::calls::caller::{Caller, ReplyObserver};
use super::calls::scenario::{CallSequence, Scenario};
use super::replies::check::is_gone;
use super::replies::decoded::DecodedReply;
use super::servers::abort::TokioTimer;
use super::servers::deployment::Deployment;
use crate::humanize::{count, list};
use crate::load::{CallError, Measured, Timer as _};
use crate::plan::target::Counter;
use crate::record::{Cause, Finding, Invariant, WRITE_DOUBLED, WRITE_LOST};
use crate::{Error, Result, ScheduledTrial};
use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

/// A server may still be shedding the load that has just ended.
const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];

/// A broken invariant, before it is tied to a trial of the run.
pub(crate) struct Violation {
    pub invariant: Invariant,
    pub message: String,
}

/// The harness's own reads in one phase of a trial.
pub(super) struct InvariantReader<'a> {
    deployment: &'a Deployment<'a>,
    scenario: &'a Scenario,
    timer: &'a TokioTimer,
    role: &'static str,
    callers: HashMap<usize, Caller>,
    hung: HashMap<usize, CallError>,
}

impl<'a> InvariantReader<'a> {
    pub fn new(
        deployment: &'a Deployment<'a>,
        scenario: &'a Scenario,
        timer: &'a TokioTimer,
        role: &'static str,
    ) -> Self {
        Self { deployment, scenario, timer, role, callers: HashMap::new(), hung: HashMap::new() }
    }

    async fn read(
        &mut self,
        server: usize,
        sequence: &CallSequence,
        variant: usize,
        mut on_reply: impl ReplyObserver,
    ) -> Result<(), Box<CallError>> {
        // Otherwise a server that hangs would cost a timeout for every invariant.
        if let Some(error) = self.hung.get(&server) {
            return Err(error.clone().into());
        }
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            match (self.read_once(server, sequence, variant, &mut on_reply).await, pauses.next()) {
                (Err(error), _) if error.cause == Cause::Timeout => {
                    self.hung.insert(server, *error.clone());
                    return Err(error);
                }
                (Err(error), Some(pause)) if error.breaks.is_none() && !is_gone(&error) => {
                    tokio::time::sleep(pause).await
                }
                (outcome, _) => return outcome,
            }
        }
    }

    async fn read_once(
        &mut self,
        server: usize,
        sequence: &CallSequence,
        variant: usize,
        on_reply: impl ReplyObserver,
    ) -> Result<(), Box<CallError>> {
        let caller = match self.callers.entry(server) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut caller = self.deployment.caller(server, &format!("{}{server}", self.role));
                if server == self.deployment.resolved.target.main_position() {
                    caller.log_in(self.scenario, self.timer).await?;
                }
                entry.insert(caller)
            }
        };
        if caller.connection.has_lost_session() {
            caller.log_in(self.scenario, self.timer).await?;
        }
        caller.run(sequence, variant, self.timer.now(), self.timer, on_reply).await.1
    }

    /// The value of one of the target's counters, and a hint if that is 0 only because the reply has none.
    pub async fn counter(&mut self, position: usize) -> Result<(i128, String), Box<CallError>> {
        let (resolved, scenario) = (self.deployment.resolved, self.scenario);
        let (counter, sequence) = (&resolved.target.counters[position], &scenario.counters[position]);
        let (check, secrets) = (&sequence.steps[0].check, &resolved.secrets);
        let (mut value, mut hint) = (0, String::new());
        self.read(counter.server, sequence, 0, |_, connection, checked| {
            let decoded = DecodedReply::new(connection.reply(), secrets);
            match checked.and_then(|()| check.counter(&decoded))? {
                Some(found) => value = found,
                None => {
                    hint =
                        format!(". A missing value counts as 0, so check `select`: {}", decoded.absent(&check.select))
                }
            }
            Ok(())
        })
        .await?;
        Ok((value, hint))
    }
}

impl Deployment<'_> {
    /// Gives the stable reads their baselines, and reads the counters' values, in the target's order.
    pub fn record_invariants(&self, scenario: &Scenario) -> Result<Vec<i128>> {
        let (target, secrets) = (&self.resolved.target, &self.resolved.secrets);
        let unreadable = |at, error: Box<CallError>| {
            self.layout.error_at(at, format_args!("could not be read after seeding: {error}"))
        };
        self.abort.block_on(async |timer| {
            let mut reader = InvariantReader::new(self, scenario, timer, "b");
            for (operation, sequence) in
                target.operations.values().zip(&scenario.operations).filter(|(operation, _)| operation.stable)
            {
                let mut baselines = Vec::new();
                for variant in 0..sequence.variants() {
                    let read = reader.read(target.main_position(), sequence, variant, |step, connection, checked| {
                        checked?;
                        if step + 1 == sequence.steps.len() {
                            baselines.push(sequence.steps[step].check.baseline(connection.reply(), secrets)?);
                        }
                        Ok(())
                    });
                    read.await.map_err(|error| unreadable(&operation.at, error))?;
                }
                sequence.baselines.get_or_init(|| baselines);
            }
            let mut values = Vec::new();
            for (position, counter) in target.counters.iter().enumerate() {
                let read = reader.counter(position).await;
                values.push(read.map_err(|error| unreadable(&counter.call.at, error))?.0);
            }
            Ok(values)
        })
    }

    /// Adds each broken invariant to `violations`. An error means that some could not be checked.
    pub fn verify(
        &self,
        scenario: &Scenario,
        seeded: &[i128],
        measured: &Measured,
        violations: &mut Vec<Violation>,
    ) -> Result<()> {
        let unread = self.verify_reads(scenario, seeded, measured, violations)?;
        self.run_verify_steps(measured, violations)?;
        unread.map_or(Ok(()), |why| Err(Error::Failed(why)))
    }

    /// The counters and the stable reads. Gives why one could not be read, if so.
    pub fn verify_reads(
        &self,
        scenario: &Scenario,
        seeded: &[i128],
        measured: &Measured,
        violations: &mut Vec<Violation>,
    ) -> Result<Option<String>> {
        let target = &self.resolved.target;
        let mut unread = None;
        self.abort.block_on(async |timer| {
            let mut reader = InvariantReader::new(self, scenario, timer, "v");
            let mut errors = Vec::new();
            // Counters first, since one may count the reads of a stable page.
            for (position, (counter, &start)) in target.counters.iter().zip(seeded).enumerate() {
                match reader.counter(position).await {
                    Ok((end, hint)) => violations.extend(
                        counter_mismatch(counter, start, end, measured)
                            .map(|message| Violation { invariant: Invariant::Counter, message: message + &hint }),
                    ),
                    Err(error) => errors.push((format!("the counter `{}`", counter.name), error)),
                }
            }
            for sequence in scenario.operations.iter().filter(|sequence| sequence.baselines.get().is_some()) {
                for variant in 0..sequence.variants() {
                    if let Err(error) =
                        reader.read(target.main_position(), sequence, variant, |_, _, checked| checked).await
                    {
                        errors.push((format!("`{}`", sequence.name), error));
                        break;
                    }
                }
            }
            for (subject, error) in errors {
                match error.breaks {
                    Some(invariant) => violations.push(Violation {
                        invariant,
                        message: format!("{subject}, after the load: {}", error.details),
                    }),
                    None => {
                        unread = unread.take().or(Some(format!("{subject} could not be read after the load: {error}")))
                    }
                }
            }
            Ok(())
        })?;
        Ok(unread)
    }

    pub fn run_verify_steps(&self, measured: &Measured, violations: &mut Vec<Violation>) -> Result<()> {
        for (position, server) in self.resolved.target.servers.iter().enumerate() {
            for run in &server.verify {
                if let Err(message) = self.run(position, run, run.timeout)? {
                    violations
                        .push(Violation { invariant: Invariant::Verify, message: with_retries(message, measured) });
                }
            }
        }
        Ok(())
    }
}

/// The replies under load that broke an invariant, one violation for each operation and kind.
pub(crate) fn broken_under_load(measured: &Measured) -> impl Iterator<Item = Violation> {
    measured.broken.iter().map(|((operation, invariant), seen)| {
        let how_often = if seen.count == 1 { "once".into() } else { format!("{} times, first", count(seen.count)) };
        Violation {
            invariant: *invariant,
            message: format!("`{operation}` gave a wrong reply {how_often}: {}", seen.first),
        }
    })
}

/// Only the plan's author knows whether a command minds a write that was made twice.
fn with_retries(message: String, measured: &Measured) -> String {
    let is_repeated = measured.trial.operations.values().any(|record| record.retries > 0 && record.ambiguous > 0);
    if is_repeated { format!("after retries that may have repeated a write, {message}") } else { message }
}

fn counter_mismatch(counter: &Counter, start: i128, end: i128, measured: &Measured) -> Option<String> {
    let counted_here = || measured.trial.operations.iter().filter(|(name, _)| counter.counts.contains(name));
    let acknowledged: u64 = counted_here().map(|(_, record)| record.succeeded_total).sum();
    let unknown: u64 = counted_here().map(|(name, _)| measured.unknown[name]).sum();
    let lowest = start + i128::from(acknowledged);
    let highest = lowest + i128::from(unknown);
    if (lowest..=highest).contains(&end) {
        return None;
    }
    let gap = if end < lowest { format!("{} too few", lowest - end) } else { format!("{} too many", end - highest) };
    let has_refusals = counted_here().any(|(name, record)| record.errors > measured.unknown[name]);
    let meaning = match (end < lowest, has_refusals) {
        (true, _) => WRITE_LOST.into(),
        (false, false) => WRITE_DOUBLED.into(),
        (false, true) => format!("{WRITE_DOUBLED}, or although it was refused"),
    };
    let (range, slack) = match unknown {
        0 => (lowest.to_string(), String::new()),
        _ => (format!("{lowest} to {highest}"), format!(", and {unknown} of unknown outcome")),
    };
    Some(format!(
        "{meaning}, since the counter `{}` is {end}, which is {gap}: expected {range}, from {start} after seeding and {acknowledged} acknowledged {}{slack}",
        counter.name,
        list(counter.counts.iter().map(|name| format!("`{name}`"))),
    ))
}

pub(crate) fn findings(violations: Vec<Violation>, scheduled: &ScheduledTrial) -> Vec<Finding> {
    let ScheduledTrial { workload, value, repeat, .. } = scheduled;
    let locate = |Violation { invariant, message }| Finding {
        invariant: invariant.to_string(),
        workload: workload.clone(),
        value: *value,
        repeat: *repeat,
        message,
    };
    violations.into_iter().map(locate).collect()
}
