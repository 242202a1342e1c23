//! Sends each operation alone, many times, and keeps the calls that it causes.

use super::tracer::CallTracer;
use crate::driver::Connection as _;
use crate::load::{CallError, Timer as _};
use crate::process::Contacts;
use crate::record::{CallCounts, CountedOperation, CountedRequest, Unseen};
use crate::relay::ServiceProtocol;
use crate::schedule::{FEWEST_COUNTED_REQUESTS, IDLE_BEFORE_COUNTING};
use crate::trial::calls::caller::Caller;
use crate::trial::calls::scenario::{CallSequence, Scenario};
use crate::trial::relayed::SeenLogin;
use crate::trial::replies::decoded::DecodedReply;
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::trial::servers::abort::TokioTimer;
use crate::trial::servers::deployment::Deployment;
use crate::{Error, Result, ScheduledTrial};
use indexmap::IndexMap;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Where one known change is looked for, a poller cannot mislead. This is enough to see a call that never ends.
const SHORT_IDLE: Duration = Duration::from_millis(100);
/// An operation is warm after this many requests in a row with no new statement and no larger pool.
const STEADY_REQUESTS: usize = 10;
const MOST_WARM_UPS: usize = 250;
const REQUESTS: usize = 15;
/// A comparison of builds needs the counts and not the times, so this many do if they agree.
const AGREEING_REQUESTS: usize = 8;
/// However slow an operation is.
const FEWEST_WARM_UPS: usize = 2;
/// A longer reply is taken to have this size.
const LONGEST_REPLY: usize = 16 << 20;

/// The record, and what the observed trial needs to know.
type Counted = (CallCounts, HashMap<usize, SeenLogin>);

impl TrialRunner {
    /// In a comparison, a `workload` names the one operation to count. `booted` is told when the servers are up.
    pub fn count_calls(
        &mut self,
        scheduled: &ScheduledTrial,
        context: &mut TrialContext<'_>,
        booted: &dyn Fn(),
    ) -> Result<CallCounts> {
        let has_failed = |(counts, ..): &Counted| counts.operations.iter().any(|counted| counted.requests.is_empty());
        let (counts, logins) =
            self.with_relays(context, |deployment| deployment.count_calls(scheduled, booted), has_failed)?;
        self.known_connections.logins = logins;
        Ok(counts)
    }
}

/// One logged-in client, and the calls that it causes.
struct LoneClient<'a> {
    caller: Caller,
    scenario: &'a Scenario,
    tracer: CallTracer<'a>,
    /// For an operation's warm-up, and again for its counting.
    time_each: Duration,
    /// From the start of one to the start of the next, at least.
    between_requests: Duration,
    next_request: Instant,
    stops_once_they_agree: bool,
    /// The next value of `each`, by operation.
    turns: HashMap<&'a str, usize>,
}

struct Answered {
    value: usize,
    sent: Instant,
    latency: Duration,
    reply_bytes: u64,
}

impl Deployment<'_> {
    fn count_calls(&mut self, scheduled: &ScheduledTrial, booted: &dyn Fn()) -> Result<Counted> {
        let (began, shape) = (Instant::now(), &scheduled.shape);
        self.delay = shape.delay;
        let mut scenario = self.boot()?;
        let starting_ms = began.elapsed().as_secs_f64() * 1e3;
        booted();
        std::sync::Arc::get_mut(&mut scenario).expect("nothing shares a new scenario").keep_replies(LONGEST_REPLY);
        let is_chosen = |sequence: &&CallSequence| match &scheduled.turns {
            Some(turns) => turns.operations.contains(&sequence.name),
            None => self.resolved.config.operations.contains_key(&sequence.name),
        };
        let operations: Vec<&CallSequence> = scenario.operations.iter().filter(is_chosen).collect();
        let mut client = LoneClient {
            caller: self.worker_caller(0, &scenario),
            scenario: &scenario,
            tracer: CallTracer::new(&self.relays, self.runner),
            time_each: shape.window / operations.len().max(1) as u32,
            between_requests: shape.rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(1.0 / rate)),
            next_request: Instant::now(),
            stops_once_they_agree: scheduled.build.is_some(),
            turns: HashMap::new(),
        };
        let (mut counted, mut contacts) = (Vec::new(), Contacts::default());
        let mut warm_up_statements = IndexMap::new();
        let only =
            operations.iter().position(|sequence| scheduled.build.is_some() && sequence.name == scheduled.workload);
        let sending_began = Instant::now();
        let mut ever_called = IndexMap::new();
        self.abort.block_on(async |timer| {
            let logged_in = client.caller.log_in(&scenario, timer).await;
            logged_in.map_err(|error| Error::Failed(format!("a worker could not connect or log in: {error}")))?;
            client.tracer.listen_while_idle(if only.is_some() { SHORT_IDLE } else { IDLE_BEFORE_COUNTING }).await;
            // It may need the rows that those before it write, or the cache that they fill.
            for &earlier in &operations[..only.unwrap_or(0)] {
                let _ = client.warm_up(earlier, timer).await;
            }
            for &sequence in only.map_or(&operations[..], |at| &operations[at..=at]) {
                client.tracer.discarded.clear();
                client.tracer.called.clear();
                // Sampling takes CPU, so it is over before any time is taken.
                let sampler = self.sample_contacts(std::mem::take(&mut contacts))?;
                let warmed = client.warm_up(sequence, timer).await;
                contacts = sampler.finish();
                warm_up_statements.insert(sequence.name.clone(), client.tracer.discarded.clone());
                counted.push(match warmed {
                    Ok(()) => client.count(sequence, timer).await,
                    Err(error) => CountedOperation {
                        name: sequence.name.clone(),
                        requests: Vec::new(),
                        error: Some(error.to_string()),
                    },
                });
                ever_called.insert(sequence.name.clone(), client.tracer.called.clone());
            }
            Ok(())
        })?;
        let sending_ms = sending_began.elapsed().as_secs_f64() * 1e3;
        let has_errors = counted.iter().any(|operation| operation.error.is_some());
        if let Some(death) = if has_errors { self.death_behind_errors()? } else { self.death()? } {
            return Err(Error::Failed(format!("while the calls were counted, {death}")));
        }

        let mut counts = CallCounts {
            starting_ms,
            sending_ms,
            ever_called,
            warm_up_statements,
            ..self.call_counts(counted, &mut client.tracer, &contacts)
        };
        let mut logins = HashMap::new();
        for (relayed, facts) in self.relays.iter().zip(&client.tracer.facts) {
            if facts.protocol == ServiceProtocol::Http {
                counts.http_services.push(relayed.service.clone());
            }
            let is_sql = matches!(facts.protocol, ServiceProtocol::Postgres | ServiceProtocol::Mysql);
            if !is_sql || !facts.was_connected_to || (facts.unreadable.is_some() && facts.examples.is_empty()) {
                continue;
            }
            let unnamed = SeenLogin { protocol: facts.protocol, user: None, database: None };
            let seen = facts.examples.first().map_or(unnamed, |(_, example)| SeenLogin::of(facts.protocol, example));
            if scheduled.build.is_some() {
                let tables = self.abort.block_on(async |_| Ok(self.count_tables(relayed, &seen, &counts).await))?;
                counts.tables.extend(tables);
            }
            logins.insert(relayed.position, seen);
            let checked = self.abort.block_on(async |_| Ok(self.check_indexes(relayed, facts).await))?;
            counts.unindexed.extend(checked.unindexed);
            counts.scans.extend(checked.scans);
            let service = relayed.service.clone();
            if let Some(reason) = checked.refusal {
                counts.unseen.push(Unseen::NoLogin { service, reason });
            } else if checked.unexplained > 0 {
                counts.unseen.push(Unseen::NotExplained { service, statements: checked.unexplained });
            }
        }
        counts.elapsed_ms = began.elapsed().as_secs_f64() * 1e3;
        Ok((counts, logins))
    }
}

impl<'a> LoneClient<'a> {
    async fn send(&mut self, sequence: &'a CallSequence, timer: &TokioTimer) -> Result<Answered, Box<CallError>> {
        let turn = self.turns.entry(&sequence.name).or_default();
        let variant = *turn % sequence.variants();
        *turn += 1;
        if self.caller.connection.has_lost_session() {
            self.caller.log_in(self.scenario, timer).await?;
            self.tracer.discard();
        }
        if Instant::now() < self.next_request {
            tokio::time::sleep_until(self.next_request.into()).await;
        }
        let (sent, start, mut reply_bytes) = (Instant::now(), timer.now(), 0);
        self.next_request = sent + self.between_requests;
        let run = self.caller.run(sequence, variant, start, timer, |_, connection, checked| {
            let decoded = DecodedReply::new(connection.reply(), &connection.peer.secrets);
            reply_bytes += decoded.content().map_or(connection.reply().bytes().len(), <[u8]>::len) as u64;
            checked
        });
        let (end, outcome) = run.await;
        outcome.map(|()| Answered { value: variant, sent, latency: Duration::from_nanos(end - start), reply_bytes })
    }

    /// Gives the first error, if no request has succeeded.
    async fn warm_up(&mut self, sequence: &'a CallSequence, timer: &TokioTimer) -> Result<(), Box<CallError>> {
        let (mut began, mut steady) = (Instant::now(), 0);
        let (mut has_succeeded, mut first_error) = (false, None);
        for sent in 1..=MOST_WARM_UPS {
            match self.send(sequence, timer).await {
                Ok(_) => has_succeeded = true,
                Err(error) => first_error = first_error.or(Some(error)),
            }
            steady = if self.tracer.discard() { 0 } else { steady + 1 };
            // The first request finds everything cold, and its statements have the server's code read.
            if sent == 1 {
                began = Instant::now();
            }
            let is_warm = steady >= STEADY_REQUESTS && sent >= sequence.variants();
            if is_warm || (sent >= FEWEST_WARM_UPS && began.elapsed() >= self.time_each) {
                break;
            }
        }
        self.tracer.until_quiet(None).await;
        match first_error {
            Some(error) if !has_succeeded => Err(error),
            _ => Ok(()),
        }
    }

    async fn count(&mut self, sequence: &'a CallSequence, timer: &TokioTimer) -> CountedOperation {
        let mut counted = CountedOperation { name: sequence.name.clone(), ..CountedOperation::default() };
        let began = Instant::now();
        // Twice for each value shows whether its count repeats.
        for sent in 1..=(2 * sequence.variants()).clamp(REQUESTS, MOST_WARM_UPS) {
            match self.send(sequence, timer).await {
                Ok(Answered { value, sent, latency, reply_bytes }) => {
                    let request = self.tracer.request(sent, latency, usual_calls(&counted.requests)).await;
                    counted.requests.push(CountedRequest {
                        value,
                        values: sequence.variants(),
                        reply_bytes,
                        ..request
                    });
                }
                Err(error) => {
                    counted.error.get_or_insert(error.to_string());
                    self.tracer.until_quiet(None).await;
                }
            }
            let do_agree =
                sent >= AGREEING_REQUESTS.max(sequence.variants()) && usual_calls(&counted.requests).is_some();
            let is_late = sent >= FEWEST_COUNTED_REQUESTS && began.elapsed() >= self.time_each;
            if is_late || (do_agree && self.stops_once_they_agree) {
                break;
            }
        }
        self.tracer.until_quiet(None).await;
        self.tracer.leave_out_background(&mut counted.requests);
        counted
    }
}

/// The number of calls that each request has made, once enough of them agree.
fn usual_calls(requests: &[CountedRequest]) -> Option<usize> {
    let calls = requests.get(FEWEST_COUNTED_REQUESTS - 1)?.calls.len();
    requests.iter().all(|request| request.calls.len() == calls).then_some(calls)
}
