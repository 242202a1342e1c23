//! The service does the work, and its reply never arrives. Each write is sent alone, once for each of its calls, and
//! the reply to that call is lost. Nothing else is under way, so the counters show exactly what became of the write.

use super::making::CANNOT_DISTURB;
use crate::error::Context as _;
use crate::record::{Invariant, Trial, WRITE_DOUBLED, WRITE_LOST};
use crate::relay::{ChosenCall, Relay, RelayInterference, TracedCall};
use crate::trial::calls::caller::Caller;
use crate::trial::calls::scenario::{CallSequence, Scenario};
use crate::trial::invariants::{InvariantReader, Violation};
use crate::trial::servers::abort::TokioTimer;
use crate::trial::servers::deployment::Deployment;
use crate::{Result, humanize};
use std::time::{Duration, Instant};

/// For one operation, and for all of them. The likeliest call of each comes first, and is tried however long that takes.
const MOST_CALLS: usize = 8;
const LONGEST: Duration = Duration::from_secs(10);
/// An operation's deferred work is over once no call has come for this long, or after so many such waits.
const QUIET: Duration = Duration::from_millis(50);
const MOST_QUIET_WAITS: usize = 6;
/// A server may acknowledge a write first and make it later, with retries.
const LATE_WRITE: Duration = Duration::from_secs(3);
/// A pool may hand out its broken connection once more.
const PLAIN_TRIES: usize = 3;
const STATEMENT_EXCERPT: usize = 60;

#[derive(Default)]
pub(super) struct LostReplies {
    pub count: u64,
    /// An operation that had worked failed afterwards.
    pub leaves_server_failing: bool,
    /// Why a write could not be tried with each of its replies lost.
    pub obstacle: Option<String>,
}

/// One operation, sent alone.
struct LoneWriter<'a> {
    scenario: &'a Scenario,
    timer: &'a TokioTimer,
    relay: &'a Relay,
    /// How long the reply is held for a server that times out. Otherwise the connection is reset.
    hold: Option<Duration>,
    caller: Caller,
    reader: InvariantReader<'a>,
    outcome: LostReplies,
}

struct CountedWrite<'a> {
    sequence: &'a CallSequence,
    /// The positions of the counters that count it.
    counters: Vec<usize>,
    /// The calls whose replies are yet to be lost, the next one last.
    calls: Vec<ChosenCall>,
}

/// A counter that did not rise by one.
#[derive(Clone, Copy)]
struct Miscount {
    counter: usize,
    rise: i128,
}

impl Deployment<'_> {
    pub(super) fn lose_replies(
        &self,
        scenario: &Scenario,
        service: usize,
        hold: Option<Duration>,
        trial: &Trial,
        violations: &mut Vec<Violation>,
    ) -> Result<LostReplies> {
        let (target, relay) = (&self.resolved.target, self.required_relay(service)?);
        let has_verify_steps = target.servers.iter().any(|server| !server.verify.is_empty());
        let mut writes = Vec::new();
        for sequence in scenario.operations.iter().filter(|sequence| trial.operations.contains_key(&sequence.name)) {
            let counts_it = |at: &usize| target.counters[*at].counts.contains(&sequence.name);
            let counters: Vec<usize> = (0..target.counters.len()).filter(counts_it).collect();
            if !counters.is_empty() || (has_verify_steps && target.operations[&sequence.name].writes) {
                writes.push(CountedWrite { sequence, counters, calls: Vec::new() });
            }
        }
        if writes.is_empty() {
            return Ok(LostReplies::default());
        }
        let mut caller = self.caller(target.main_position(), "l");
        // No `{{seq}}` and no row of a data file that the load has used.
        caller.scope.seq = trial.counts.succeeded_total + trial.counts.errors + trial.counts.warmup_errors;
        relay.start_trace();
        let outcome = self.abort.block_on(async |timer| {
            if let Err(error) = caller.log_in(scenario, timer).await {
                let obstacle = Some(format!("no write could be sent alone after the load: {error}"));
                return Ok(LostReplies { obstacle, ..LostReplies::default() });
            }
            let reader = InvariantReader::new(self, scenario, timer, "m");
            let mut writer =
                LoneWriter { scenario, timer, relay, hold, caller, reader, outcome: LostReplies::default() };
            for (write, call, miscount) in writer.lose_each(&mut writes).await? {
                violations.push(self.describe(service, write, &call, miscount));
            }
            Ok(writer.outcome)
        });
        relay.stop_trace();
        outcome
    }

    fn describe(&self, service: usize, operation: &str, call: &ChosenCall, miscount: Miscount) -> Violation {
        let protocol = self.relay_of(service).map(Relay::protocol).unwrap_or_default();
        let statement = humanize::cut(&self.runner.without_values(protocol, &call.statement), STATEMENT_EXCERPT);
        let when = format!("when the reply of `{}` to `{statement}` did not arrive", self.layout.server(service).name);
        let counter = &self.resolved.target.counters[miscount.counter].name;
        let message = match miscount.rise {
            0 => format!(
                "{WRITE_LOST} {when}: the server acknowledged `{operation}`, and the counter `{counter}` did not rise \
                 within {}",
                humanize::length(LATE_WRITE.as_secs_f64())
            ),
            rise => format!(
                "{WRITE_DOUBLED} {when}: one `{operation}` raised the counter `{counter}` by {rise}. Retry only a write \
                 that is safe to repeat, such as one with a unique key"
            ),
        };
        Violation { invariant: Invariant::Counter, message }
    }
}

impl<'a> LoneWriter<'a> {
    /// Gives the first miscount of each operation that has one.
    async fn lose_each<'w>(&mut self, writes: &mut [CountedWrite<'w>]) -> Result<Vec<(&'w str, ChosenCall, Miscount)>> {
        let (began, mut found) = (Instant::now(), Vec::new());
        for round in 0..MOST_CALLS {
            for write in writes.iter_mut() {
                if (round > 0 && began.elapsed() > LONGEST) || self.outcome.leaves_server_failing {
                    return Ok(found);
                }
                if round == 0 {
                    write.calls = calls_to_lose(&self.send_plainly(write).await.unwrap_or_default());
                }
                let Some(call) = write.calls.pop() else { continue };
                // Work that the load left in the server may also move a counter, but not the same way twice.
                if let Some(first) = self.lose_and_mend(write, &call).await?
                    && self
                        .lose_and_mend(write, &call)
                        .await?
                        .is_some_and(|again| again.rise.min(1) == first.rise.min(1))
                {
                    let sequence: &'w CallSequence = write.sequence;
                    found.push((sequence.name.as_str(), call, first));
                    write.calls.clear();
                }
            }
        }
        Ok(found)
    }

    /// A miscount is given only if the operation counts exactly once again afterwards.
    async fn lose_and_mend(&mut self, write: &CountedWrite<'_>, call: &ChosenCall) -> Result<Option<Miscount>> {
        let miscount = self.lose_reply(write, call).await?;
        self.outcome.leaves_server_failing = self.send_plainly(write).await.is_none();
        Ok(miscount.filter(|_| !self.outcome.leaves_server_failing))
    }

    /// Gives its calls, if it succeeds and raises each of its counters by one.
    async fn send_plainly(&mut self, write: &CountedWrite<'_>) -> Option<Vec<TracedCall>> {
        for _ in 0..PLAIN_TRIES {
            let Some(before) = self.read_counters(write).await else { break };
            self.relay.take_trace();
            let is_acknowledged = self.send(write.sequence).await;
            let calls = until_quiet(self.relay).await;
            let rises = self.rises(write, &before, is_acknowledged).await;
            if is_acknowledged && rises.is_some_and(|rises| rises.iter().all(|&rise| rise == 1)) {
                return Some(calls);
            }
        }
        let name = &write.sequence.name;
        self.outcome.obstacle.get_or_insert(format!(
            "`{name}` failed or did not count once when it was sent alone after the load, so a lost reply could not be \
             judged"
        ));
        None
    }

    async fn lose_reply(&mut self, write: &CountedWrite<'_>, call: &ChosenCall) -> Result<Option<Miscount>> {
        let Some(before) = self.read_counters(write).await else { return Ok(None) };
        let (relay, hold) = (self.relay, self.hold);
        let interference = if hold.is_some() { RelayInterference::HoldReply } else { RelayInterference::CutReply };
        relay.interfere(interference).or_fail(CANNOT_DISTURB)?;
        relay.choose_call(Some(call.clone()));
        let (is_acknowledged, is_lost) = {
            let mut sending = std::pin::pin!(self.send(write.sequence));
            let in_time = tokio::time::timeout(hold.unwrap_or(LONGEST), sending.as_mut()).await.ok();
            until_quiet(relay).await;
            let was_sent = relay.choose_call(None).is_none();
            let has_given_up = relay.stop_interfering().or_fail(CANNOT_DISTURB)?.given_up() > 0;
            match in_time {
                Some(is_acknowledged) => (is_acknowledged, was_sent),
                // A server that has given up may still be waiting to try again.
                None => (sending.await, was_sent && (hold.is_none() || has_given_up)),
            }
        };
        self.outcome.count += u64::from(is_lost);
        let rises = self.rises(write, &before, is_acknowledged).await.unwrap_or_default();
        let mut miscounts = write.counters.iter().zip(rises).map(|(&counter, rise)| Miscount { counter, rise });
        Ok(miscounts.find(|miscount| is_lost && (miscount.rise > 1 || (miscount.rise == 0 && is_acknowledged))))
    }

    /// Gives whether the server acknowledged it. A client's own retries are left out.
    async fn send(&mut self, sequence: &CallSequence) -> bool {
        if self.caller.connection.has_lost_session() && self.caller.log_in(self.scenario, self.timer).await.is_err() {
            return false;
        }
        self.caller.dealt = Some(self.caller.scope.seq as usize);
        self.caller.run_now(sequence, self.timer).await.is_ok()
    }

    async fn read_counters(&mut self, write: &CountedWrite<'_>) -> Option<Vec<i128>> {
        let mut values = Vec::new();
        for &position in &write.counters {
            values.push(self.reader.counter(position).await.ok()?.0);
        }
        Some(values)
    }

    async fn rises(&mut self, write: &CountedWrite<'_>, before: &[i128], is_acknowledged: bool) -> Option<Vec<i128>> {
        let began = Instant::now();
        loop {
            let after = self.read_counters(write).await?;
            let rises: Vec<i128> = after.iter().zip(before).map(|(after, before)| after - before).collect();
            if !is_acknowledged || rises.iter().all(|&rise| rise > 0) || began.elapsed() > LATE_WRITE {
                return Some(rises);
            }
            tokio::time::sleep(2 * QUIET).await;
        }
    }
}

/// The calls since the last take, once no more of them come.
async fn until_quiet(relay: &Relay) -> Vec<TracedCall> {
    let mut calls = relay.take_trace().calls;
    for _ in 0..MOST_QUIET_WAITS {
        tokio::time::sleep(QUIET).await;
        let trace = relay.take_trace();
        if trace.calls.is_empty() && trace.in_flight == 0 {
            break;
        }
        calls.extend(trace.calls);
    }
    calls
}

/// The likeliest to have made a write lasting comes last: a later call before an earlier one, and any before a read.
fn calls_to_lose(calls: &[TracedCall]) -> Vec<ChosenCall> {
    let mut chosen: Vec<ChosenCall> = Vec::new();
    let mut seen = std::collections::HashMap::new();
    for call in calls.iter().filter(|call| !call.blocking) {
        let count: &mut usize = seen.entry(&call.statement).or_default();
        chosen.push(ChosenCall { statement: call.statement.clone(), earlier: *count });
        *count += 1;
    }
    chosen.sort_by_key(|call| {
        let verb = call.statement.split(' ').next().unwrap_or_default();
        !["SELECT", "SHOW", "BEGIN", "GET", "HEAD", "PING"].iter().any(|read| verb.eq_ignore_ascii_case(read))
    });
    chosen
}
