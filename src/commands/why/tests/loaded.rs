//! The causes that show under load. Each server has 32 clients, and is watched for 10 seconds.

use super::*;
use crate::analysis::tests::synthetic::Slot;
use crate::analysis::{BottleneckKind, Outcome};
use crate::commands::why::answer::PartKind;
use crate::commands::why::split::{ms_of, total_ms};
use crate::record::calls::StatementTotals;

const WINDOW_MS: f64 = 10_000.0;
const UPDATE: &str = "UPDATE stock SET n = n - ? WHERE id = ?";

/// `times` are those of each statement under load, and `cores` what the server used.
fn observed(alone: CountedRequest, throughput: f64, cores: f64, times: &[(&str, f64)]) -> Run {
    let mut run = counted(alone);
    let slot = Slot { config: &run.config, workload: "orders", value: 32.0, repeat: 1 };
    let trial = slot.shaped(throughput, |_, _| 32e3 / throughput).using(cores, cores, 0.05);
    let mut under_load = CallsUnderLoad::default();
    for &(text, ms) in times {
        let (Statement { service, text }, calls) = (statement(text), trial.counts.completed);
        let totals = under_load.services.entry(service).or_default();
        (totals.elapsed_ms, totals.holds) = (WINDOW_MS, calls);
        totals.statements.push(StatementTotals { statement: text, calls, ms: ms * calls as f64, ..Default::default() });
    }
    run.trials.push(Trial { purpose: Purpose::Observe, calls: Some(under_load), ..trial });
    run
}

fn calls_of(run: &mut Run) -> &mut CallsUnderLoad {
    run.trials[0].calls.as_mut().unwrap()
}

/// All of its `size` connections to the database are taken for a share of the time, and all but one for the rest.
fn take_connections(run: &mut Run, size: usize, share: f64) {
    let db = &mut calls_of(run).services["db"];
    db.taken_ms_by_count = vec![0.0; size - 1];
    db.taken_ms_by_count.extend([(1.0 - share) * WINDOW_MS, share * WINDOW_MS]);
    (db.most_open, db.taken_ms) = (size as u32, (size as f64 - 1.0 + share) * WINDOW_MS);
    db.idle_in_transaction_ms = db.taken_ms - db.statements.iter().map(|own| own.ms).sum::<f64>();
}

fn in_transaction(call: ServiceCall) -> ServiceCall {
    ServiceCall { in_transaction: true, ..call }
}

/// Ten connections, each held for 50 ms, of which 48 are spent on another service.
pub(super) fn full_pool() -> Run {
    let alone = request([in_transaction(call(CUSTOMER, 1.0, 1)), call(RATES, 48.0, 0), call("COMMIT", 1.0, 0)], 1.0);
    let mut run = observed(alone, 200.0, 0.2, &[(CUSTOMER, 1.0), (RATES, 48.0), ("COMMIT", 1.0)]);
    take_connections(&mut run, 10, 1.0);
    run
}

/// Each kind's time, after a check that the parts add up to the latency.
fn parts<const N: usize>(run: &Run, kinds: [PartKind; N]) -> [f64; N] {
    let time = &diagnose(run).answer.operations[0].time;
    assert!((total_ms(time) - run.trials[0].latency().mean_ms().unwrap()).abs() < 1e-3, "{time:?}");
    kinds.map(|kind| ms_of(time, kind).round())
}

#[test]
fn a_full_pool_is_named_with_what_its_connections_wait_for() {
    let run = full_pool();
    assert_eq!(
        diagnose(&run).header.sentence,
        "orders: Did 200/s with 32 clients. The pool to db ran out: all 10 connections were taken 100% of the time, for 50.0 ms \
         at a time. For 48.0 ms of that a connection was idle in a transaction, mostly while the server waited for `GET /rates` \
         from rates. End the transaction sooner, or make the pool larger."
    );
    let kinds = [PartKind::PoolWait, PartKind::Statement, PartKind::OwnCode, PartKind::Unexplained];
    assert_eq!(parts(&run, kinds), [109.0, 50.0, 1.0, 0.0]);
}

#[test]
fn a_pool_that_has_room_or_grows_or_waits_for_a_busy_service_is_no_cause() {
    let changes: [fn(&mut Run); 4] = [
        |run| take_connections(run, 10, 0.5),
        |run| take_connections(run, 32, 1.0),
        |run| calls_of(run).services["db"].last_growth_ms = Some(9_000.0),
        |run| {
            let busy = run.trials[0].clone().using(1.75, 0.95, 0.05).resources.server;
            run.trials[0].resources.services.insert("db".into(), busy);
        },
    ];
    for (number, change) in changes.iter().enumerate() {
        let mut run = full_pool();
        change(&mut run);
        assert_eq!(kinds(&run), [CauseKind::SlowCall], "change {number}");
        parts(&run, []);
    }
}

#[test]
fn a_lock_that_fills_the_pool_is_the_cause_and_the_pool_is_not() {
    let alone = request([in_transaction(call(UPDATE, 1.0, 1)), call(RATES, 8.0, 0), call("COMMIT", 1.0, 0)], 1.0);
    let mut run = observed(alone, 100.0, 0.1, &[(UPDATE, 91.0), (RATES, 8.0), ("COMMIT", 1.0)]);
    take_connections(&mut run, 10, 1.0);
    calls_of(&mut run).locks =
        vec![LockWait { waiting: statement(UPDATE), holding: Some(UPDATE.into()), sessions: 9.0 }];
    assert_eq!(kinds(&run), [CauseKind::Lock]);
    assert_eq!(parts(&run, [PartKind::LockWait, PartKind::Statement]), [90.0, 10.0]);
    let sentence = diagnose(&run).header.sentence;
    assert!(sentence.contains("waits 90.0 ms for a lock in db") && sentence.contains("`GET /rates`"), "{sentence}");
    calls_of(&mut run).locks[0].sessions = 0.1;
    assert!(!kinds(&run).contains(&CauseKind::Lock));
}

#[test]
fn a_server_that_is_out_of_cpu_blames_neither_its_pool_nor_a_call_that_it_reads_late() {
    let mut run = observed(request([call(CUSTOMER, 0.5, 1)], 5.0), 200.0, 1.0, &[(CUSTOMER, 20.0)]);
    take_connections(&mut run, 4, 1.0);
    assert_eq!(kinds(&run), [CauseKind::Cpu]);
    assert_eq!(parts(&run, [PartKind::Queue, PartKind::OwnCode]), [135.0, 5.0]);
}

#[test]
fn time_that_nothing_explains_is_left_unexplained() {
    let run = observed(request([call(CUSTOMER, 1.0, 1)], 159.0), 200.0, 0.2, &[(CUSTOMER, 1.0)]);
    assert_eq!((kinds(&run), parts(&run, [PartKind::Unexplained])), (vec![], [158.0]));
    let sentence = diagnose(&run).header.sentence;
    assert!(sentence.contains("No call, pool or lock explains") && !sentence.contains("kneepoint why"), "{sentence}");
}

#[test]
fn calls_that_take_longer_than_the_operation_are_cut_to_fit() {
    let run = observed(request([call(CUSTOMER, 1.0, 1)], 1.0), 200.0, 0.2, &[(CUSTOMER, 400.0)]);
    assert_eq!(parts(&run, [PartKind::Statement]), [160.0]);
}

#[test]
fn busy_relays_are_neither_the_generators_limit_nor_other_work() {
    let mut run = full_pool();
    let mut trial = run.trials[0].clone().using(0.2, 0.2, 0.95);
    trial.resources.generator.busiest_thread_cpu_seconds = Some(0.5);
    run.trials = vec![trial];
    let answer = diagnose(&run).answer;
    assert_eq!(answer.load.unwrap().bottleneck.kind, BottleneckKind::Waiting);
    assert_eq!(answer.causes[0].kind, CauseKind::Pool);
}

#[test]
fn a_server_that_dies_while_it_is_watched_is_not_passed() {
    let mut run = full_pool();
    run.trials[0].checks.failure =
        Some(TrialFailure { stage: Stage::Load, message: "the server ended with signal 9".into() });
    let header = diagnose(&run).header;
    assert_eq!(header.result, Outcome::CouldNotMeasure);
    assert!(header.sentence.ends_with("watched failed: the server ended with signal 9."), "{}", header.sentence);
}
