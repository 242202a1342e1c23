//! Ties the calls that the relays see to the one request that is under way.

use crate::record::{CountedRequest, ServiceCall, Statement};
use crate::relay::{Example, ServiceProtocol, TracedCall, Unreadable};
use crate::trial::relayed::ServiceRelay;
use crate::trial::runner::TrialRunner;
use indexmap::IndexMap;
use regex::regex;
use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

/// A request's deferred work is over once no call has come for this long.
const QUIET: Duration = Duration::from_millis(30);
const BETWEEN_LOOKS: Duration = Duration::from_millis(3);
const LONGEST_DEFERRED_WORK: Duration = Duration::from_secs(1);
const MOST_EXAMPLES: usize = 500;

/// What one relay has shown so far.
#[derive(Default)]
pub(super) struct ServiceFacts {
    pub protocol: ServiceProtocol,
    pub unreadable: Option<Unreadable>,
    pub was_connected_to: bool,
    /// A request made more calls than a trace holds.
    pub has_dropped_calls: bool,
    /// One for each statement. They hold real values.
    pub examples: IndexMap<String, Example>,
    /// The statements that an index could serve, whether or not they have an example.
    pub with_filters: HashSet<String>,
    /// The most connections that have stayed open.
    most_kept: u32,
    used_connections: HashSet<u64>,
}

/// Each item begins with the number of its relay.
#[derive(Default)]
pub(super) struct Traffic {
    calls: Vec<(usize, TracedCall)>,
    opened: Vec<(usize, Instant)>,
    in_flight: usize,
    /// The relays with more connections open than ever before.
    grown_pools: Vec<usize>,
}

pub(crate) struct CallTracer<'a> {
    relays: &'a [ServiceRelay],
    runner: &'a TrialRunner,
    /// In the order of `relays`.
    pub(super) facts: Vec<ServiceFacts>,
    /// How often a second each statement came while nothing was sent.
    pub(super) background: IndexMap<Statement, f64>,
    /// Such as a long poll.
    background_in_flight: usize,
    known_statements: HashSet<Statement>,
    /// Those of the calls that were discarded, since it was last cleared.
    pub(super) discarded: HashSet<Statement>,
    /// The services that have had a call other than background since this was last emptied.
    pub(super) called: BTreeSet<String>,
}

impl<'a> CallTracer<'a> {
    pub fn new(relays: &'a [ServiceRelay], runner: &'a TrialRunner) -> Self {
        for relayed in relays {
            relayed.relay.start_trace();
        }
        let facts = relays.iter().map(|_| ServiceFacts::default()).collect();
        let (background, background_in_flight, known_statements, discarded, called) = Default::default();
        Self { relays, runner, facts, background, background_in_flight, known_statements, discarded, called }
    }

    fn statement(&self, relay: usize, call: &TracedCall) -> Statement {
        let text = self.runner.without_values(self.facts[relay].protocol, &call.statement);
        Statement { service: self.relays[relay].service.clone(), text }
    }

    fn collect(&mut self, traffic: &mut Traffic) {
        traffic.in_flight = 0;
        for (number, relayed) in self.relays.iter().enumerate() {
            let trace = relayed.relay.take_trace();
            self.facts[number].has_dropped_calls |= trace.dropped > 0;
            traffic.calls.extend(trace.calls.into_iter().map(|call| (number, call)));
            traffic.opened.extend(trace.opened.into_iter().map(|accepted| (number, accepted)));
            traffic.in_flight += trace.in_flight;
        }
    }

    /// Adds all that has passed until now to `traffic`, and to the facts.
    pub(super) fn finish(&mut self, mut traffic: Traffic) -> Traffic {
        self.collect(&mut traffic);
        for (relay, call) in &traffic.calls {
            let statement = self.statement(*relay, call);
            if !self.background.contains_key(&statement) {
                self.called.insert(statement.service);
            }
        }
        for (number, (relayed, facts)) in self.relays.iter().zip(&mut self.facts).enumerate() {
            let totals = relayed.relay.take_totals();
            facts.protocol = totals.protocol;
            facts.unreadable = facts.unreadable.or(totals.unreadable);
            facts.was_connected_to |= totals.most_open > 0;
            if totals.open_at_end > facts.most_kept {
                facts.most_kept = totals.open_at_end;
                traffic.grown_pools.push(number);
            }
        }
        traffic
    }

    /// Forgets the calls since the last request. True if they show a server that is still warming up: a statement is
    /// new, or a pool has grown.
    pub fn discard(&mut self) -> bool {
        let traffic = self.finish(Traffic::default());
        let mut is_news = !traffic.grown_pools.is_empty();
        for (relay, call) in &traffic.calls {
            let statement = self.statement(*relay, call);
            self.discarded.insert(statement.clone());
            is_news |= self.known_statements.insert(statement);
            self.facts[*relay].used_connections.insert(call.connection);
        }
        is_news
    }

    /// Sends nothing for a time, and takes what comes for background.
    pub async fn listen_while_idle(&mut self, length: Duration) {
        if self.relays.is_empty() {
            return;
        }
        // The last calls of logging in may still be on their way.
        tokio::time::sleep(QUIET).await;
        self.discard();
        tokio::time::sleep(length).await;
        let traffic = self.finish(Traffic::default());
        self.background_in_flight = traffic.in_flight;
        for (relay, call) in &traffic.calls {
            let statement = self.statement(*relay, call);
            *self.background.entry(statement).or_default() += 1.0 / length.as_secs_f64();
        }
    }

    pub fn leave_out_background(&self, requests: &mut [CountedRequest]) {
        leave_out_background(requests, &self.background);
    }

    /// The calls since the last request, once no more of them come. If earlier requests agree on the `usual` number, it
    /// waits only for that many. A further call then counts for the next request, and so shows that the number varies.
    pub(super) async fn until_quiet(&mut self, usual: Option<usize>) -> Traffic {
        let (mut traffic, began) = (Traffic::default(), Instant::now());
        let mut last_work = began;
        self.collect(&mut traffic);
        while !self.relays.is_empty() && last_work.elapsed() < QUIET && began.elapsed() < LONGEST_DEFERRED_WORK {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            let known = traffic.calls.len();
            self.collect(&mut traffic);
            if self.background.is_empty() && traffic.in_flight == 0 && usual == Some(traffic.calls.len()) {
                break;
            }
            let is_work =
                |(relay, call): &(usize, TracedCall)| !self.background.contains_key(&self.statement(*relay, call));
            if traffic.in_flight > self.background_in_flight || traffic.calls[known..].iter().any(is_work) {
                last_work = Instant::now();
            }
        }
        self.finish(traffic)
    }

    /// Waits for the deferred work of a request that has just had its reply, and gives all its calls.
    pub async fn request(&mut self, sent: Instant, latency: Duration, usual_calls: Option<usize>) -> CountedRequest {
        let Traffic { mut calls, opened, grown_pools, .. } = self.until_quiet(usual_calls).await;
        calls.retain(|(_, call)| call.began >= sent);
        calls.sort_by_key(|(_, call)| call.began);
        let mut request = CountedRequest { latency_ms: milliseconds(latency), ..CountedRequest::default() };
        // A connection that stays in a growing pool is opened once, and not for each request.
        for (relay, accepted) in opened.into_iter().filter(|(relay, _)| !grown_pools.contains(relay)) {
            if accepted < sent || accepted > sent + latency {
                continue;
            }
            let used = &mut self.facts[relay].used_connections;
            let first =
                calls.iter().find(|(of, call)| *of == relay && call.began >= accepted && used.insert(call.connection));
            let ms = first.map_or(0.0, |(_, call)| milliseconds(call.began - accepted));
            request.connections.push((self.relays[relay].service.clone(), ms));
        }
        for (relay, call) in calls {
            let (statement, facts) = (self.statement(relay, &call), &mut self.facts[relay]);
            facts.used_connections.insert(call.connection);
            if !call.failed
                && regex!(r"(?is)^\(*(select|update|delete|with)\b.*\b(where|join)\b").is_match(&statement.text)
            {
                facts.with_filters.insert(statement.text.clone());
            }
            if let Some(example) = call.example.filter(|_| !call.failed && facts.examples.len() < MOST_EXAMPLES) {
                facts.examples.entry(statement.text.clone()).or_insert(example);
            }
            request.calls.push(ServiceCall {
                in_transaction: call.in_transaction && !ends_transaction(&statement.text),
                statement,
                start_ms: milliseconds(call.began - sent),
                ms: if call.blocking { 0.0 } else { milliseconds(call.ended - call.began) },
                rows: call.rows,
                bytes_received: call.bytes_received,
                round_trip: call.round_trip,
                values_hash: call.values_hash,
            });
        }
        request
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn ends_transaction(statement: &str) -> bool {
    let last = statement.rsplit(';').next().unwrap_or_default().trim().to_ascii_uppercase();
    let verb = last.split(' ').next().unwrap_or_default();
    matches!(verb, "COMMIT" | "END" | "EXEC" | "DISCARD") || (verb == "ROLLBACK" && !last.contains(" TO "))
}

/// An operation may send what a poller sends too, such as BEGIN. It is charged with such a statement only before its
/// reply, and only if every request has more of them than the background would put there.
fn leave_out_background(requests: &mut [CountedRequest], background: &IndexMap<Statement, f64>) {
    for (statement, per_second) in background {
        let is_own = requests.iter().all(|request| {
            let in_time = |call: &&ServiceCall| call.statement == *statement && call.start_ms < request.latency_ms;
            let expected = per_second * request.latency_ms / 1e3;
            let by_chance = if expected < 0.5 { 0.0 } else { expected.ceil() };
            request.calls.iter().filter(in_time).count() as f64 > by_chance
        });
        for request in requests.iter_mut() {
            let latency_ms = request.latency_ms;
            request.calls.retain(|call| call.statement != *statement || (is_own && call.start_ms < latency_ms));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statement(text: &str) -> Statement {
        Statement { service: "db".into(), text: text.into() }
    }

    fn request(latency_ms: f64, calls: &[(&str, f64)]) -> CountedRequest {
        let call = |&(text, start_ms)| ServiceCall { statement: statement(text), start_ms, ..ServiceCall::default() };
        CountedRequest { latency_ms, calls: calls.iter().map(call).collect(), ..CountedRequest::default() }
    }

    #[test]
    fn a_pollers_calls_are_left_out_and_the_same_statement_of_the_operation_stays() {
        let background = [(statement("BEGIN"), 10.0), (statement("POLL"), 10.0)].into();
        let mut quick = [
            request(5.0, &[("BEGIN", 1.0), ("POLL", 2.0), ("LATER", 9.0)]),
            request(5.0, &[("BEGIN", 1.0), ("BEGIN", 20.0), ("POLL", 21.0)]),
        ];
        leave_out_background(&mut quick, &background);
        assert_eq!(quick, [request(5.0, &[("BEGIN", 1.0), ("LATER", 9.0)]), request(5.0, &[("BEGIN", 1.0)])]);
        let mut slow = [request(200.0, &[("POLL", 50.0), ("POLL", 150.0)])];
        leave_out_background(&mut slow, &background);
        assert_eq!(slow, [request(200.0, &[])]);
    }

    #[test]
    fn going_back_to_a_savepoint_ends_no_transaction() {
        let ends = ["commit", "ROLLBACK", "UPDATE t SET a = ?; COMMIT", "ROLLBACK TO SAVEPOINT ?", "BEGIN"];
        assert_eq!(ends.map(ends_transaction), [true, true, true, false, false]);
    }
}
