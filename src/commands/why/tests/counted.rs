//! The causes that counting shows, and what only looks like them.

use super::*;
use crate::analysis::Outcome;
use crate::analysis::calls::parts::total_ms;

/// Without those that only say where the time goes.
fn faults(request: CountedRequest) -> Vec<CauseKind> {
    kinds(&counted(request)).into_iter().filter(|kind| *kind != CauseKind::SlowCall).collect()
}

#[test]
fn a_call_for_each_row_is_named_with_its_parent() {
    let diagnosis = diagnose(&counted(one_for_each_row()));
    assert_eq!(
        diagnosis.header.sentence,
        "orders sends `SELECT name FROM customers WHERE id = ?` to db 20 times, once for each row of `SELECT id FROM orders \
         LIMIT ?`. Do that work in one call, with a join or a batch."
    );
    assert_eq!(diagnosis.answer.causes.len(), 1);
    let operation = &diagnosis.answer.operations[0];
    let figures =
        operation.calls.iter().map(|call| (call.per_operation, call.rows_per_operation, call.ms_per_operation));
    assert_eq!(figures.collect::<Vec<_>>(), [(1.0, Some(20.0), 0.5), (20.0, Some(20.0), 5.0)]);
    assert_eq!(Vec::from_iter(operation.time_alone.iter().map(|part| part.ms)), [0.5, 5.0, 2.0]);
    assert_eq!(Vec::from_iter(diagnosis.requests[0].spans.iter().map(|span| span.calls)), [1, 20]);
}

#[test]
fn a_pipeline_a_few_calls_and_savepoints_are_no_repeated_call() {
    let mut pipeline = one_for_each_row();
    for call in &mut pipeline.calls[1..] {
        call.round_trip = 1;
    }
    assert_eq!(faults(pipeline), []);
    assert_eq!(faults(request(vec![call(CUSTOMER, 0.25, 1); 3], 2.0)), []);
    assert_eq!(faults(request(vec![call("SAVEPOINT ?", 0.25, 0); 20], 2.0)), []);
    assert_eq!(faults(request(vec![call("SET cart:? ?", 0.25, 0); 20], 2.0)), [CauseKind::RepeatedCall]);
}

#[test]
fn rows_are_too_many_only_if_they_are_a_whole_table_or_cannot_be_in_the_reply() {
    let fetching = |text, rows, reply_bytes| CountedRequest { reply_bytes, ..request([call(text, 1.0, rows)], 2.0) };
    assert_eq!(faults(fetching(CUSTOMER, 5_000, 1_000)), [CauseKind::ManyRows]);
    assert_eq!(faults(fetching("SELECT id FROM orders", 5_000, 250_000)), [CauseKind::ManyRows]);
    assert_eq!(faults(fetching(CUSTOMER, 5_000, 250_000)), []);
    assert_eq!(faults(fetching("SELECT id FROM search(?)", 5_000, 250_000)), []);
    assert_eq!(faults(fetching(ORDERS, 100, 2_000)), []);
    assert_eq!(faults(fetching("SELECT id FROM countries", 40, 100)), []);
    assert_eq!(faults(fetching("UPDATE orders SET seen = ?", 5_000, 100)), []);
}

#[test]
fn a_missing_index_is_a_cause_of_the_operation_that_sends_its_statement() {
    let with_unindexed = |text| {
        let mut run = counted(request([call(CUSTOMER, 0.5, 1)], 2.0));
        let (table, columns) = ("customers".into(), vec!["id".into()]);
        run.counts.as_mut().unwrap().unindexed =
            vec![Unindexed { statement: statement(text), table, table_rows: 40, columns }];
        run
    };
    assert_eq!(kinds(&with_unindexed(CUSTOMER)), [CauseKind::MissingIndex]);
    assert!(diagnose(&with_unindexed(CUSTOMER)).header.sentence.contains("customers, which has 40 rows"));
    assert_eq!(kinds(&with_unindexed(ORDERS)), []);
}

#[test]
fn connections_are_a_cause_only_if_most_requests_open_one() {
    let opening = |times: usize| {
        let mut run = counted(request([call(CUSTOMER, 0.5, 1)], 5.0));
        for request in &mut run.counts.as_mut().unwrap().operations[0].requests[..times] {
            request.connections.push(("db".into(), 3.0));
        }
        kinds(&run)
    };
    assert_eq!((opening(5), opening(2)), (vec![CauseKind::NewConnections], vec![]));
}

#[test]
fn a_call_is_slow_only_if_the_reply_waits_for_it() {
    let waiting = request([call(RATES, 40.0, 0)], 2.0);
    assert_eq!(kinds(&counted(waiting.clone())), [CauseKind::SlowCall]);
    let diagnosis = diagnose(&counted(CountedRequest { latency_ms: 2.0, ..waiting }));
    assert!(diagnosis.answer.causes.is_empty() && diagnosis.answer.operations[0].calls[0].deferred);
}

#[test]
fn calls_that_overlap_share_their_time() {
    let mut parallel = request([call(RATES, 8.0, 0), call(CUSTOMER, 4.0, 1)], 0.0);
    (parallel.calls[1].start_ms, parallel.latency_ms) = (0.0, 10.0);
    let parts = &diagnose(&counted(parallel)).answer.operations[0].time_alone;
    assert_eq!((Vec::from_iter(parts.iter().map(|part| part.ms)), total_ms(parts)), (vec![6.0, 2.0, 2.0], 10.0));
}

#[test]
fn a_server_that_never_answers_gets_no_diagnosis() {
    let mut run = counted(CountedRequest::default());
    let operation = &mut run.counts.as_mut().unwrap().operations[0];
    (operation.requests, operation.error) = (Vec::new(), Some("status 500".into()));
    let header = diagnose(&run).header;
    assert_eq!(header.result, Outcome::CouldNotMeasure);
    assert_eq!(header.sentence, "No operation was counted: orders failed with status 500.");
}

#[test]
fn batches_parallel_calls_and_cursors_are_no_repeated_call() {
    let changed = |change: fn(&mut ServiceCall)| {
        let mut all = request(vec![call(CUSTOMER, 0.25, 1); 40], 2.0);
        all.calls.iter_mut().for_each(change);
        faults(all)
    };
    assert_eq!(changed(|_| {}), [CauseKind::RepeatedCall]);
    assert_eq!(changed(|call| call.round_trip /= 10), []);
    assert_eq!(changed(|call| call.start_ms = 0.0), []);
    assert_eq!(faults(request(vec![call("SELECT id FROM items WHERE id IN (?)", 1.0, 25); 4], 2.0)), []);
    assert_eq!(faults(request(vec![call("FETCH FORWARD ? FROM ?", 0.25, 1); 7], 2.0)), []);
    assert_eq!(faults(request(vec![call("SET TIME ZONE ?", 0.25, 0); 7], 2.0)), []);
    assert_eq!(faults(request(vec![call("SET product_? ?", 0.25, 0); 7], 2.0)), [CauseKind::RepeatedCall]);
}

#[test]
fn a_row_that_is_fetched_again_and_again_is_a_repeated_call() {
    let sentence = |text, times| {
        let mut same = request(vec![call(text, 0.25, 1); times], 20.0);
        for call in &mut same.calls {
            call.values_hash = 0;
        }
        diagnose(&counted(same)).header.sentence
    };
    assert!(
        sentence(CUSTOMER, 41).ends_with("41 times, with the same values. Fetch that once and keep it, or join it.")
    );
    assert!(sentence(CUSTOMER, 5).contains("no cause") && sentence("SELECT nextval(?)", 41).contains("no cause"));
}

#[test]
fn a_connection_that_costs_next_to_nothing_follows_a_slow_call() {
    let mut alone = request([call(RATES, 40.0, 0)], 2.0);
    alone.connections.push(("rates".into(), 0.05));
    let run = counted(alone);
    assert_eq!(kinds(&run), [CauseKind::SlowCall, CauseKind::NewConnections]);
    assert!(diagnose(&run).answer.causes[1].sentence.contains("costs little here, but more over a network"));
}

#[test]
fn an_operation_that_always_fails_is_named_beside_those_that_were_counted() {
    let mut run = counted(request([call(CUSTOMER, 0.5, 1)], 2.0));
    let failing = CountedOperation { name: "pay".into(), requests: Vec::new(), error: Some("status 500".into()) };
    run.counts.as_mut().unwrap().operations.push(failing);
    assert!(diagnose(&run).header.sentence.ends_with("That leaves out pay, of which no request succeeded."));
}

#[test]
fn an_index_that_several_statements_lack_is_listed_once() {
    let texts = ["SELECT a FROM t WHERE b = ?", "DELETE FROM t WHERE b = ?", "SELECT a FROM t WHERE c = ?"];
    let mut run = counted(request(texts.map(|text| call(text, 0.5, 1)), 2.0));
    for (text, column) in texts.into_iter().zip(["b", "b", "c"]) {
        let (table, columns) = ("t".into(), vec![column.into()]);
        run.counts.as_mut().unwrap().unindexed.push(Unindexed {
            statement: statement(text),
            table,
            table_rows: 40,
            columns,
        });
    }
    let causes = diagnose(&run).answer.causes;
    assert_eq!(kinds(&run), [CauseKind::MissingIndex; 2]);
    assert!(causes[0].sentence.ends_with("on b. It would also serve 1 more statement of orders."), "{causes:?}");
}

#[test]
fn routes_whose_words_are_all_hidden_are_no_repeated_call() {
    for nameless in ["GET /?", "GET /api/v1/?"] {
        assert_eq!(faults(request(vec![call(nameless, 0.25, 0); 5], 2.0)), []);
    }
    assert_eq!(faults(request(vec![call("GET /stock/?", 0.25, 0); 5], 2.0)), [CauseKind::RepeatedCall]);
}
