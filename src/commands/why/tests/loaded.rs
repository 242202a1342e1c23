//! The causes that show under load. Each server has 32 clients, and is watched for 10 seconds.

use super::*;
use crate::analysis::calls::parts::{PartKind, ms_of, total_ms};
use crate::analysis::tests::synthetic::Slot;
use crate::analysis::{BottleneckKind, Outcome};
use crate::record::calls::{ServiceProtocol, StatementTotals};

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
        totals.elapsed_ms = WINDOW_MS;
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
    db.protocol = ServiceProtocol::Postgres;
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
        "orders: Did 200/s with 32 clients. The pool to db ran out: its 10 connections were taken 100% of the time, and orders \
         holds one for 50.0 ms. For 48.0 ms of that it is idle in a transaction, mostly while the server waits for `GET /rates` \
         from rates. End the transaction sooner, or make the pool larger."
    );
    let kinds = [PartKind::PoolWait, PartKind::Statement, PartKind::OwnCode, PartKind::Unexplained];
    assert_eq!(parts(&run, kinds), [109.0, 50.0, 1.0, 0.0]);
}

#[test]
fn a_pool_that_has_room_or_grows_or_waits_for_a_busy_service_is_no_cause() {
    let changes: [fn(&mut Run); 7] = [
        |run| calls_of(run).services["db"].protocol = ServiceProtocol::Other,
        |run| calls_of(run).services["db"].most_open = 12,
        |run| fork_workers(run, 10),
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

fn fork_workers(run: &mut Run, workers: usize) {
    let process = ProcessUsage { name: "gunicorn".into(), cpu_seconds: 0.2, threads: 1 };
    run.trials[0].resources.server.processes = vec![process; workers + 1];
}

fn sentence(run: &Run) -> String {
    diagnose(run).header.sentence
}

/// Makes half of the load an operation `list`, which has the same latency there.
fn mix_with(run: &mut Run, alone: CountedRequest) {
    let list = CountedOperation { name: "list".into(), requests: vec![alone; 5], error: None };
    run.counts.as_mut().unwrap().operations.insert(0, list);
    let operations = &mut run.trials[0].operations;
    let orders = operations.get_mut("orders").unwrap();
    orders.completed /= 2;
    let list = orders.clone();
    operations.insert("list".into(), list);
}

#[test]
fn workers_with_a_connection_each_are_waited_for_as_workers() {
    let mut run = full_pool();
    fork_workers(&mut run, 10);
    assert_eq!(parts(&run, [PartKind::Queue, PartKind::PoolWait]), [109.0, 0.0]);
    assert!(sentence(&run).ends_with("The server has 10 workers, and an operation waited 109 ms for a free one."));
}

#[test]
fn a_slow_call_is_named_however_many_clients_wait_behind_it() {
    let run = observed(request([call(RATES, 40.0, 0)], 1.0), 200.0, 0.2, &[(RATES, 40.0)]);
    let sentence = sentence(&run);
    assert!(sentence.contains("spends 40.0 ms of its 160 ms on `GET /rates`"), "{sentence}");
    assert!(sentence.contains("waits another 119 ms, and Kneepoint cannot tell for what"), "{sentence}");
}

#[test]
fn a_pool_is_found_beside_an_idle_connection_and_on_a_full_machine() {
    let mut run = full_pool();
    calls_of(&mut run).services["db"].most_open = 11;
    run.trials[0].resources.host.as_mut().unwrap().idle_seconds = 0.0;
    run.trials[0].resources.server.run_queue_seconds = Some(10.0);
    assert_eq!(kinds(&run)[0], CauseKind::Pool);
}

#[test]
fn a_pool_is_no_cause_where_the_load_has_made_its_calls_slow() {
    let kinds_with = |alone_ms| {
        let mut run = observed(request([call(CUSTOMER, alone_ms, 1)], 1.0), 200.0, 0.2, &[(CUSTOMER, 50.0)]);
        take_connections(&mut run, 10, 1.0);
        kinds(&run)
    };
    assert_eq!([kinds_with(45.0), kinds_with(5.0)], [[CauseKind::Pool], [CauseKind::SlowCall]]);
}

#[test]
fn in_a_mix_the_pool_is_charged_to_the_operation_that_holds_it() {
    let alone = request([in_transaction(call(CUSTOMER, 1.0, 1)), call(RATES, 96.0, 0), call("COMMIT", 1.0, 0)], 1.0);
    let mut run = observed(alone, 200.0, 0.2, &[(CUSTOMER, 1.0), (RATES, 96.0), ("COMMIT", 1.0), (ORDERS, 2.0)]);
    for statement in calls_of(&mut run).services.values_mut().flat_map(|totals| &mut totals.statements) {
        (statement.calls, statement.ms) = (statement.calls / 2, statement.ms / 2.0);
    }
    take_connections(&mut run, 10, 1.0);
    mix_with(&mut run, request([call(ORDERS, 2.0, 1)], 1.0));
    let sentence = sentence(&run);
    assert!(sentence.contains("orders holds one for 98.0 ms. For 96.0 ms of that it is idle"), "{sentence}");
}

#[test]
fn calls_for_each_row_come_before_the_pool_that_they_fill() {
    let alone = request([vec![call(ORDERS, 2.0, 20)], vec![call(CUSTOMER, 2.4, 1); 20]].concat(), 1.0);
    let mut run = observed(alone, 200.0, 0.2, &[(ORDERS, 2.0), (CUSTOMER, 48.0)]);
    calls_of(&mut run).services["db"].statements[1].calls *= 20;
    take_connections(&mut run, 10, 1.0);
    assert_eq!(kinds(&run), [CauseKind::RepeatedCall, CauseKind::Pool]);
}

#[test]
fn a_statement_keeps_the_cost_that_it_has_in_each_operation() {
    let mut run = observed(request([call(ORDERS, 50.0, 1)], 1.0), 200.0, 0.2, &[(ORDERS, 28.0)]);
    mix_with(&mut run, request([call(ORDERS, 2.0, 1)], 1.0));
    let operations = diagnose(&run).answer.operations;
    let times = Vec::from_iter(operations.iter().map(|operation| ms_of(&operation.time, PartKind::Statement).round()));
    assert_eq!(times, [4.0, 52.0]);
}

#[test]
fn a_query_behind_a_cache_has_its_part() {
    let mut run = observed(request([call(CUSTOMER, 100.0, 1)], 1.0), 200.0, 0.2, &[(CUSTOMER, 100.0)]);
    run.counts.as_mut().unwrap().operations[0].requests[1..].fill(request([], 1.0));
    let query = &mut calls_of(&mut run).services["db"].statements[0];
    (query.calls, query.ms) = (query.calls / 2, query.ms / 2.0);
    assert_eq!((parts(&run, [PartKind::Statement]), kinds(&run)), ([50.0], vec![CauseKind::SlowCall]));
}

#[test]
fn connections_that_are_opened_only_under_load_are_a_cause() {
    let opening = |connections: u64| {
        let mut run = observed(request([call(CUSTOMER, 1.0, 1)], 1.0), 200.0, 0.2, &[(CUSTOMER, 1.0)]);
        let db = &mut calls_of(&mut run).services["db"];
        (db.most_open, db.connections_opened, db.connecting_ms) = (32, connections, 10.0 * connections as f64);
        (parts(&run, [PartKind::Connecting]), kinds(&run).contains(&CauseKind::NewConnections))
    };
    assert_eq!([opening(1_632), opening(32)], [([8.0], true), ([0.0], false)]);
}

#[test]
fn a_server_that_waits_for_a_core_is_short_of_cpu_however_little_it_gets() {
    let mut run = observed(request([call(CUSTOMER, 0.5, 1)], 4.0), 200.0, 0.2, &[(CUSTOMER, 3.0)]);
    run.trials[0].resources.server.run_queue_seconds = Some(8.0);
    assert_eq!((kinds(&run), parts(&run, [PartKind::Unexplained])), (vec![CauseKind::Cpu], [0.0]));
    assert!(sentence(&run).contains("had to wait for CPU: its own code takes 1.00 ms"), "{}", sentence(&run));
}

#[test]
fn a_server_that_is_out_of_cpu_is_not_limited_by_a_call_that_it_overlaps() {
    let run = observed(request([call(RATES, 60.0, 0)], 5.0), 200.0, 1.0, &[(RATES, 60.0)]);
    assert_eq!(kinds(&run), [CauseKind::Cpu, CauseKind::SlowCall]);
}

#[test]
fn time_outside_calls_is_not_called_cpu_time_where_that_was_not_measured() {
    let mut run = observed(request([call(CUSTOMER, 1.0, 1)], 159.0), 200.0, 0.2, &[(CUSTOMER, 1.0)]);
    run.trials[0].resources.server = ServerUsage::default();
    assert_eq!((kinds(&run), parts(&run, [PartKind::Unexplained])), (vec![], [159.0]));
}

#[test]
fn calls_that_take_turns_under_a_lock_are_no_pool_of_one() {
    let alone = request([in_transaction(call(UPDATE, 1.0, 1)), call(RATES, 9.9, 0), call("COMMIT", 0.1, 0)], 1.0);
    let mut run = observed(alone, 100.0, 0.1, &[(UPDATE, 90.0), (RATES, 9.9), ("COMMIT", 0.1)]);
    calls_of(&mut run).locks = vec![LockWait { waiting: statement(UPDATE), holding: None, sessions: 8.9 }];
    let rates = &mut calls_of(&mut run).services["rates"];
    (rates.protocol, rates.most_open, rates.taken_ms) = (ServiceProtocol::Http, 1, 9_900.0);
    rates.taken_ms_by_count = vec![100.0, 9_900.0];
    assert_eq!((kinds(&run), parts(&run, [PartKind::PoolWait])), (vec![CauseKind::Lock], [0.0]));
    take_connections(&mut run, 10, 1.0);
    assert_eq!((kinds(&run), parts(&run, [PartKind::PoolWait])), (vec![CauseKind::Lock], [219.0]));
}
