//! Two sides whose difference is known. Each has six measured pairs with 16 clients, and was counted and watched.

use super::*;
use crate::analysis::tests::assert_says;
use crate::analysis::tests::synthetic::{Slot, ladder, run};
use crate::record::calls::{ServiceProtocol, StatementTotals, Totals};
use crate::record::*;

const CLIENTS: f64 = 16.0;
const WINDOW_MS: f64 = 10_000.0;
const VENUES: &str = "SELECT id FROM venues ORDER BY name";
const JOINED: &str = "SELECT id FROM venues JOIN reviews ON venue_id = id ORDER BY name";
const EMAIL: &str = "SELECT email FROM customers WHERE id = ?";
const UPDATE: &str = "UPDATE stock SET n = n - ? WHERE id = ?";

/// A build, and what it does under the load.
#[derive(Clone)]
struct Planted {
    /// Each statement with its start and its time, when the operation is sent alone.
    calls: Vec<(&'static str, f64, f64)>,
    /// The time outside calls, which all goes to the CPU unless `sleep_ms` says otherwise.
    own_ms: f64,
    sleep_ms: f64,
    throughput: f64,
    /// Those to the database that are always taken.
    connections: usize,
    waiting_sessions: f64,
}

fn statement(text: &str) -> Statement {
    let service = match text {
        "GET menu" => "cache",
        _ if text.starts_with("GET /") => "partner",
        _ => "db",
    };
    Statement { service: service.into(), text: text.into() }
}

fn usual() -> Planted {
    let calls = vec![(VENUES, 0.0, 0.5), (UPDATE, 0.5, 0.5)];
    Planted { calls, own_ms: 2.0, sleep_ms: 0.0, throughput: 500.0, connections: 8, waiting_sessions: 0.0 }
}

impl Planted {
    fn counts(&self) -> CallCounts {
        let mut request = CountedRequest::default();
        for (round_trip, &(text, start_ms, ms)) in (0..).zip(&self.calls) {
            request.calls.push(ServiceCall {
                statement: statement(text),
                start_ms,
                ms,
                round_trip,
                ..Default::default()
            });
            request.latency_ms = request.latency_ms.max(start_ms + ms);
        }
        request.latency_ms += self.own_ms;
        let operations = vec![CountedOperation { name: "page".into(), requests: vec![request; 9], error: None }];
        CallCounts { services: ["db", "cache", "partner"].map(Into::into).into(), operations, ..CallCounts::default() }
    }

    fn under_load(&self) -> CallsUnderLoad {
        let calls = (self.throughput * WINDOW_MS / 1e3) as u64;
        let of_statement = |&(text, _, ms): &(&str, f64, f64)| {
            let locked_ms = if text == UPDATE { self.waiting_sessions * WINDOW_MS } else { 0.0 };
            StatementTotals { statement: text.into(), calls, ms: ms * calls as f64 + locked_ms, ..Default::default() }
        };
        let db = Totals {
            protocol: ServiceProtocol::Postgres,
            elapsed_ms: WINDOW_MS,
            statements: self.calls.iter().map(of_statement).collect(),
            most_open: self.connections as u32,
            taken_ms_by_count: [vec![0.0; self.connections], vec![WINDOW_MS]].concat(),
            taken_ms: self.connections as f64 * WINDOW_MS,
            ..Totals::default()
        };
        let locks = vec![LockWait { waiting: statement(UPDATE), holding: None, sessions: self.waiting_sessions }];
        CallsUnderLoad { services: [("db".into(), db)].into(), locks, unseen: Vec::new() }
    }

    fn record(&self, partner: usize) -> Run {
        let config = ladder(&["page"], &[CLIENTS]);
        let trial = |repeat: u32| {
            let throughput = self.throughput * (1.0 + 0.01 * f64::from((repeat + partner as u32) % 3));
            let slot = Slot { config: &config, workload: "page", value: CLIENTS, repeat };
            let cores = throughput * (self.own_ms - self.sleep_ms) / 1e3;
            slot.shaped(throughput, |_, _| CLIENTS * 1e3 / throughput).using(cores, cores, 0.05)
        };
        let mut trials: Vec<Trial> = (1..=6).map(trial).collect();
        for measured in &mut trials {
            measured.pair.partner = Some(partner);
        }
        trials.push(Trial { purpose: Purpose::Observe, calls: Some(self.under_load()), ..trial(1) });
        Run { counts: Some(self.counts()), ..run(config.clone(), trials) }
    }
}

const SEARCH: CauseSearch = CauseSearch {
    sides: Sides { criteria: Criteria { metric: None, min_change: None }, choose: |_, _| Some([0, 1]) },
    loss: |_, _| {
        Some(ProvenLoss { variants: [0, 1], base_name: "main".into(), workload: "page".into(), value: Level(CLIENTS) })
    },
};

fn explained(base: &Planted, candidate: &Planted) -> (Vec<CauseKind>, String) {
    let mut runs = [base.record(1), candidate.record(0)];
    let LossExplanation { causes, sentence, .. } = SEARCH.explain(&mut runs);
    assert!(runs.iter().flat_map(|run| &run.trials).all(|trial| trial.purpose == Purpose::Measure));
    (causes.iter().map(|cause| cause.kind).collect(), sentence)
}

fn with_one_more_query(mut planted: Planted) -> Planted {
    planted.calls.push((EMAIL, 1.0, 0.2));
    planted
}

#[test]
fn a_pool_that_shrank_is_named_and_a_cheap_query_beside_it_is_not() {
    let candidate = with_one_more_query(Planted { connections: 2, throughput: 150.0, ..usual() });
    let (kinds, sentence) = explained(&usual(), &candidate);
    assert_eq!(kinds, [CauseKind::Pool]);
    assert_says(&sentence, "The pool to db fell from 8 connections to 2");
}

#[test]
fn a_new_wait_for_a_lock_is_named_and_an_old_one_is_not() {
    let locked = Planted { waiting_sessions: 6.0, throughput: 100.0, ..usual() };
    let (kinds, sentence) = explained(&usual(), &locked);
    assert_eq!(kinds, [CauseKind::Lock]);
    assert_says(&sentence, &format!("In page, `{UPDATE}` now waits 60.0 ms for a lock in db."));
    assert_eq!(explained(&Planted { waiting_sessions: 5.0, ..usual() }, &locked).0, []);
}

#[test]
fn a_statement_that_grew_a_join_or_only_got_slower_has_both_its_times() {
    for (text, said) in [
        (JOINED, "takes 4.00 ms, where the statement that it replaces took 500 µs"),
        (VENUES, "now takes 4.00 ms in db, where it took 500 µs"),
    ] {
        let candidate = Planted { calls: vec![(text, 0.0, 4.0), (UPDATE, 4.0, 0.5)], throughput: 250.0, ..usual() };
        let (kinds, sentence) = explained(&usual(), &candidate);
        assert_eq!(kinds, [CauseKind::SlowCall]);
        assert_says(&sentence, said);
    }
}

#[test]
fn calls_made_in_turn_and_a_bypassed_cache_are_named_with_what_they_add() {
    let together = Planted { calls: vec![("GET /a", 0.0, 20.0), ("GET /b", 0.0, 20.0)], ..usual() };
    let in_turn = Planted { calls: vec![("GET /a", 0.0, 20.0), ("GET /b", 20.0, 20.0)], throughput: 270.0, ..usual() };
    let (kinds, sentence) = explained(&together, &in_turn);
    assert_eq!(kinds, [CauseKind::SlowCall]);
    assert_says(&sentence, "one after another");
    assert_says(&sentence, "That adds 20.0 ms.");

    // The server spends more on reading the rows than the database does on finding them.
    let cached = Planted { calls: vec![("GET menu", 0.0, 0.2)], ..usual() };
    let bypassed = Planted { calls: vec![(JOINED, 0.0, 1.5)], own_ms: 4.0, throughput: 250.0, ..usual() };
    let (kinds, sentence) = explained(&cached, &bypassed);
    assert_eq!(kinds, [CauseKind::SlowCall, CauseKind::Cpu]);
    assert_says(&sentence, "`GET menu` from cache. That adds 1.50 ms.");
}

#[test]
fn code_that_grew_is_named_and_neither_a_cheap_query_nor_the_lock_that_it_lengthens_is() {
    let candidate = with_one_more_query(Planted { own_ms: 5.0, throughput: 200.0, waiting_sessions: 6.0, ..usual() });
    let (kinds, sentence) = explained(&usual(), &candidate);
    assert_eq!(kinds, [CauseKind::Cpu]);
    assert_says(
        &sentence,
        "The server's own code takes 5.00 ms of CPU time for each operation, where it took 2.00 ms.",
    );
}

#[test]
fn a_new_query_does_not_hide_code_that_grew_by_more() {
    let mut candidate = Planted { own_ms: 9.5, throughput: 105.0, ..usual() };
    candidate.calls.push((EMAIL, 1.0, 2.5));
    assert_eq!(explained(&usual(), &candidate).0, [CauseKind::Cpu, CauseKind::SlowCall]);
}

#[test]
fn locks_that_could_not_be_seen_are_not_said_to_be_the_same() {
    let mut runs = [usual().record(1), Planted { waiting_sessions: 6.0, throughput: 100.0, ..usual() }.record(0)];
    let watched = runs[0].trials.last_mut().unwrap().calls.as_mut().unwrap();
    watched.unseen.push(Unseen::NoLocks { service: "db".into(), reason: "no login".into() });
    assert_says(&SEARCH.explain(&mut runs).sentence, "could not see all of the calls and locks");
}

#[test]
fn a_wait_inside_the_server_gets_no_cause() {
    let asleep = with_one_more_query(Planted { own_ms: 12.0, sleep_ms: 9.8, throughput: 150.0, ..usual() });
    let (kinds, sentence) = explained(&usual(), &asleep);
    assert_eq!(kinds, []);
    assert_says(&sentence, "Kneepoint cannot tell why");
}

#[test]
fn a_call_that_was_slow_only_while_it_was_counted_is_no_cause() {
    let mut runs = [usual().record(1), Planted { throughput: 250.0, ..usual() }.record(0)];
    runs[1].counts = Some(Planted { calls: vec![(VENUES, 0.0, 4.0), (UPDATE, 4.0, 0.5)], ..usual() }.counts());
    assert_eq!(SEARCH.explain(&mut runs).causes, []);
}

#[test]
fn a_lock_is_watched_twice_and_a_pool_once() {
    let wanted = |candidate: Planted| SEARCH.evidence(&[usual().record(1), candidate.record(0)]).unwrap().wanted();
    assert_eq!(wanted(Planted { waiting_sessions: 6.0, throughput: 100.0, ..usual() }), Some(Wanted::Observation));
    assert_eq!(wanted(Planted { connections: 2, throughput: 150.0, ..usual() }), None);
    assert_eq!(wanted(Planted { own_ms: 5.0, throughput: 200.0, ..usual() }), Some(Wanted::Profiles));
}
