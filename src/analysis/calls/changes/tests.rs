//! Counts of two builds whose difference is known.

use super::CallComparison;
use crate::record::CallChangeKind::{self, *};
use crate::record::*;

const ORDERS: &str = "SELECT id, customer_id FROM orders ORDER BY id LIMIT ?";
const CUSTOMER: &str = "SELECT name FROM customer WHERE id = ?";
const BY_NOTE: &str = "SELECT id FROM orders WHERE note = ?";
const SELL: &str = "UPDATE stock SET sold = sold + ? WHERE id = ?";
const RATES: &str = "GET /rates";
const MENU: &str = "GET menu";

fn statement(text: &str) -> Statement {
    let service = match text.split_once(' ') {
        Some(("GET", path)) if path.starts_with('/') => "api",
        Some(("GET", _)) => "cache",
        _ => "db",
    };
    Statement { service: service.into(), text: text.into() }
}

/// Each statement with its calls and the rows of each. All follow one another, and take a millisecond.
fn request(calls: &[(&str, usize, u64)]) -> CountedRequest {
    let mut request = CountedRequest { latency_ms: 1.0, reply_bytes: 1_000, ..CountedRequest::default() };
    for &(text, times, rows) in calls {
        for _ in 0..times {
            let number = request.calls.len() as u64;
            request.calls.push(ServiceCall {
                statement: statement(text),
                start_ms: number as f64,
                ms: 1.0,
                rows: Some(rows),
                round_trip: number,
                values_hash: number,
                ..ServiceCall::default()
            });
            request.latency_ms += 1.0;
        }
    }
    request
}

fn of_requests(requests: Vec<CountedRequest>) -> CallCounts {
    CallCounts {
        services: ["db", "cache", "api"].map(String::from).into(),
        operations: vec![CountedOperation { name: "list".into(), requests, error: None }],
        ..CallCounts::default()
    }
}

/// The operation `list`, counted ten times.
pub(crate) fn counts(calls: &[(&str, usize, u64)]) -> CallCounts {
    of_requests(vec![request(calls); 10])
}

pub(crate) fn sound() -> CallCounts {
    counts(&[(ORDERS, 1, 20)])
}

pub(crate) fn one_for_each_row() -> CallCounts {
    counts(&[(ORDERS, 1, 20), (CUSTOMER, 20, 1)])
}

pub(crate) fn one_more_query() -> CallCounts {
    counts(&[(ORDERS, 1, 20), (CUSTOMER, 1, 1)])
}

impl CallCounts {
    pub(crate) fn with_requests(mut self, change: impl Fn(&mut CountedRequest)) -> Self {
        for request in &mut self.operations[0].requests {
            change(request);
        }
        self
    }

    fn with_table(mut self, name: &str, rows: u64, indexed: &str) -> Self {
        let indexed_columns = indexed.split(' ').map(String::from).collect();
        self.tables.push(CountedTable {
            service: "db".into(),
            name: name.into(),
            rows: Some(rows),
            indexed_columns,
            is_in_mysql: false,
        });
        self
    }

    fn with_scans(mut self, text: &str, tables: &[&str]) -> Self {
        let scans = tables.iter().map(|table| TableScan { table: table.to_string(), has_filter: true });
        self.scans.insert(statement(text), scans.collect());
        self
    }

    /// On a table that is large enough for the index to be missed.
    fn with_unindexed(mut self, text: &str, table: &str) -> Self {
        let columns = vec!["note".into()];
        self.unindexed.push(Unindexed { statement: statement(text), table: table.into(), table_rows: 40, columns });
        self.with_scans(text, &[table])
    }

    fn with_unseen(mut self, unseen: Unseen) -> Self {
        self.unseen.push(unseen);
        self
    }
}

fn compare(base: &CallCounts, candidate: &CallCounts) -> CallComparison {
    CallComparison::of([base, candidate], &[], "main")
}

fn kinds(base: &CallCounts, candidate: &CallCounts, regression: bool) -> Vec<CallChangeKind> {
    let changes = compare(base, candidate).changes.into_iter();
    changes.filter(|change| change.regression == regression).map(|change| change.kind).collect()
}

#[track_caller]
fn assert_regression(base: &CallCounts, candidate: &CallCounts, kind: CallChangeKind) {
    assert_eq!(kinds(base, candidate, true), [kind]);
}

#[track_caller]
fn assert_listed(base: &CallCounts, candidate: &CallCounts, listed: &[CallChangeKind]) {
    assert_eq!((kinds(base, candidate, true), kinds(base, candidate, false)), (vec![], listed.to_vec()));
}

#[test]
fn a_new_call_for_each_row_is_named_with_its_parent() {
    let calls = compare(&sound(), &one_for_each_row());
    assert_eq!(
        calls.in_words().unwrap(),
        "list makes 21 queries, where main makes 1. New, once for each row of `SELECT id, customer_id FROM orders ORDER BY \
         id LIMIT ?`: `SELECT name FROM customer WHERE id = ?`."
    );
    let change = &calls.changes[0];
    assert_eq!((change.kind, change.base_per_operation, change.candidate_per_operation), (RepeatedCall, 0.0, 20.0));
    assert_listed(&one_for_each_row(), &one_for_each_row(), &[]);
    assert_listed(&one_for_each_row(), &sound(), &[RemovedCall]);
}

#[test]
fn a_repeat_counts_from_three_rows_and_when_a_few_calls_become_one_for_each_row() {
    let listing = |rows: u64, calls| counts(&[(ORDERS, 1, rows), (CUSTOMER, calls, 1)]);
    for (rows, before, now) in [(3, 0, 3), (3, 1, 3), (3, 1, 4), (20, 3, 20), (20, 5, 20), (20, 20, 40), (20, 0, 12)] {
        assert_regression(&listing(rows, before), &listing(rows, now), RepeatedCall);
    }
    for (rows, before, now) in [(2, 1, 2), (20, 1, 2), (20, 3, 4), (3, 2, 3), (20, 20, 21), (20, 18, 20)] {
        assert_listed(&listing(rows, before), &listing(rows, now), &[MoreCalls]);
    }
}

#[test]
fn a_loop_over_more_seed_rows_is_no_new_loop() {
    let listing =
        |rows: u64, calls| counts(&[(ORDERS, 1, rows), (CUSTOMER, calls, 1)]).with_table("orders", rows, "id");
    for (before, now) in [((1, 1), (20, 20)), ((3, 3), (20, 20)), ((0, 0), (20, 20)), ((4, 2), (40, 20))] {
        assert_eq!(kinds(&listing(before.0, before.1), &listing(now.0, now.1), true), [], "{before:?}");
    }
    let with_no_customers = sound().with_table("customer", 0, "id");
    assert_listed(&with_no_customers, &one_for_each_row().with_table("customer", 20, "id"), &[NewCall]);
    assert_regression(&listing(5, 0), &listing(20, 20), RepeatedCall);
}

#[test]
fn a_pipeline_or_a_batch_is_no_repeat_until_it_is_taken_apart() {
    let pipeline = one_for_each_row().with_requests(|request| {
        for call in &mut request.calls[1..] {
            call.round_trip = 1;
        }
    });
    let batch = counts(&[(ORDERS, 1, 20), ("SELECT name FROM customer WHERE id IN (?)", 1, 20)]);
    for together in [pipeline, batch] {
        assert_listed(&sound(), &together, &[NewCall]);
        assert_regression(&together, &one_for_each_row(), RepeatedCall);
        assert_eq!(kinds(&one_for_each_row(), &together, true), []);
    }
}

#[test]
fn a_count_that_varies_decides_nothing_unless_it_follows_the_rows() {
    let varying = |rows: fn(usize) -> u64| {
        of_requests((5..15).map(|calls| request(&[(ORDERS, 1, rows(calls)), (CUSTOMER, calls, 1)])).collect())
    };
    assert_listed(&sound(), &varying(|_| 20), &[NewCall]);
    assert_regression(&sound(), &varying(|calls| calls as u64), RepeatedCall);
    let mut cached = sound();
    cached.operations[0].requests[4] = one_for_each_row().operations[0].requests.remove(0);
    assert_listed(&cached, &one_for_each_row(), &[CacheBypassed]);
    assert_listed(&sound(), &cached, &[]);
}

#[test]
fn calls_that_many_requests_have_gained_are_listed_though_others_have_not() {
    let sending =
        |calls: [usize; 8]| of_requests(calls.map(|calls| request(&[(ORDERS, 1, 99), (CUSTOMER, calls, 1)])).into());
    assert_listed(&sending([1; 8]), &sending([1, 9, 20, 14, 1, 12, 7, 30]), &[MoreCalls]);
    assert_listed(&sending([0; 8]), &sending([0, 9, 0, 14, 0, 0, 7, 0]), &[NewCall]);
    assert_listed(&sending([0, 9, 0, 14, 0, 0, 7, 0]), &sending([3, 0, 0, 15, 0, 8, 0, 0]), &[]);
}

#[test]
fn a_loop_for_one_value_of_each_is_found() {
    let with_a_loop = |values: usize, rounds: usize, looping: usize| {
        let of_turn = |turn: usize| {
            let calls = if turn % values == looping { 20 } else { 0 };
            CountedRequest { value: turn % values, values, ..request(&[(ORDERS, 1, 20), (CUSTOMER, calls, 1)]) }
        };
        of_requests((0..values * rounds).map(of_turn).collect())
    };
    let (base, candidate) = (with_a_loop(5, 2, 99), with_a_loop(5, 3, 1));
    assert_regression(&base, &candidate, RepeatedCall);
    assert!(compare(&base, &candidate).in_words().unwrap().ends_with("That is with value 2 of its `each`."));
    assert_listed(&candidate, &candidate, &[]);
    assert_listed(&with_a_loop(12, 1, 99), &with_a_loop(12, 2, 1), &[NewCall]);
}

#[test]
fn a_loop_of_inserts_is_not_excused_by_the_table_that_it_fills() {
    let logging = counts(&[(ORDERS, 1, 20), ("INSERT INTO views (order_id) VALUES (?)", 20, 1)]);
    assert_regression(&sound().with_table("views", 0, "id"), &logging.with_table("views", 400, "id"), RepeatedCall);
}

#[test]
fn a_fault_of_the_base_is_not_new_when_it_is_reworded() {
    for reworded in [
        "SELECT name, email FROM customer WHERE id = ?",
        r#"SELECT "c"."name" AS "c_name" FROM "public"."customer" AS "c" WHERE "c"."id" = ? LIMIT ?"#,
        "select c.name, a.city from customer c left join address a on a.id = c.address_id where c.id = ?",
        "SELECT name FROM customer WHERE deleted_at IS NULL AND id = ?",
        "SELECT name FROM crm_clients WHERE id = ?",
    ] {
        let candidate = counts(&[(ORDERS, 1, 20), (reworded, 20, 1)]).with_unindexed(reworded, "customer");
        assert_eq!(kinds(&one_for_each_row().with_unindexed(CUSTOMER, "customer"), &candidate, true), [], "{reworded}");
    }
    let wider = counts(&[(ORDERS, 1, 20), ("SELECT name, email FROM customer WHERE id = ?", 20, 1)]);
    assert_listed(&one_for_each_row(), &wider, &[Reworded]);
    let from_a_cache = counts(&[(ORDERS, 1, 20), ("GET customer:?", 20, 1)]);
    assert_eq!(kinds(&one_for_each_row(), &from_a_cache, true), []);
}

#[test]
fn mending_one_loop_does_not_excuse_another() {
    let joined = "SELECT o.id, c.name FROM orders o JOIN customer c ON c.id = o.customer_id ORDER BY o.id LIMIT ?";
    let candidate = counts(&[(joined, 1, 20), ("SELECT name FROM product WHERE id = ?", 20, 1)]);
    assert_regression(&one_for_each_row(), &candidate, RepeatedCall);
}

#[test]
fn an_index_is_lost_only_if_the_plan_of_the_base_had_one() {
    let sending = |text: &str| counts(&[(text, 1, 1)]);
    let (indexed, unindexed) =
        (sending(BY_NOTE).with_scans(BY_NOTE, &[]), sending(BY_NOTE).with_unindexed(BY_NOTE, "orders"));
    let on_a_tiny_table = sending(BY_NOTE).with_scans(BY_NOTE, &["orders"]);
    assert_regression(&indexed, &unindexed, MissingIndex);
    assert_regression(&indexed, &on_a_tiny_table, MissingIndex);
    let upper = "SELECT id, note FROM orders WHERE UPPER(note) = UPPER(?)";
    assert_regression(&indexed, &sending(upper).with_unindexed(upper, "orders"), MissingIndex);
    for base in [&unindexed, &on_a_tiny_table, &sending(BY_NOTE)] {
        assert_listed(base, &unindexed, &[]);
    }
    let added = counts(&[(ORDERS, 1, 20), (BY_NOTE, 1, 1)]).with_unindexed(BY_NOTE, "orders");
    assert_listed(&sound().with_scans(ORDERS, &[]), &added, &[MissingIndex]);
}

const WITH_ITEMS: &str = "SELECT o.id, i.name FROM orders o JOIN items i ON i.order_id = o.id WHERE o.note = ?";

#[test]
fn a_join_has_lost_no_index_if_the_base_scanned_too_or_had_no_row_to_plan_for() {
    let joining = |rows, indexed| counts(&[(WITH_ITEMS, 1, rows)]).with_table("items", 40, indexed);
    let scanning = joining(3, "id").with_unindexed(WITH_ITEMS, "items");
    let items = "SELECT name FROM items WHERE order_id IN (?)";
    let in_two = counts(&[(BY_NOTE, 1, 1), (items, 1, 3)]).with_scans(BY_NOTE, &[]).with_unindexed(items, "items");
    assert_eq!(kinds(&in_two, &scanning, true), []);
    assert_listed(&joining(0, "id").with_scans(WITH_ITEMS, &[]), &scanning, &[]);

    let indexed = joining(0, "id order_id").with_scans(WITH_ITEMS, &[]);
    assert_regression(&indexed, &scanning, MissingIndex);
    assert_regression(&indexed, &joining(3, "id").with_scans(WITH_ITEMS, &["items"]), MissingIndex);
    assert_listed(&indexed, &joining(3, "id order_id").with_scans(WITH_ITEMS, &["items"]), &[]);
}

#[test]
fn an_index_is_missed_by_a_statement_that_only_some_requests_send() {
    let on_a_miss = || of_requests((0..10).map(|turn| request(&[(MENU, 1, 1), (BY_NOTE, turn % 2, 1)])).collect());
    assert_regression(
        &on_a_miss().with_scans(BY_NOTE, &[]),
        &on_a_miss().with_unindexed(BY_NOTE, "orders"),
        MissingIndex,
    );
    let refused = on_a_miss().with_unseen(Unseen::NoLogin { service: "db".into(), reason: "denied".into() });
    let calls = compare(&on_a_miss(), &refused);
    assert_eq!([MissingIndex, RepeatedCall].map(|kind| calls.has_compared("list", "db", kind)), [false, true]);
}

#[test]
fn only_the_limit_of_a_list_can_be_lost() {
    let fetching = |text: &str, rows| counts(&[(text, 1, rows)]).with_table("orders", 40, "id");
    let one = format!("{BY_NOTE} LIMIT ?");
    let with_a_value = "SELECT id, (SELECT day FROM payments WHERE order_id = orders.id LIMIT ?) FROM orders";
    for (before, rows, now) in [
        (one.as_str(), 1, WITH_ITEMS),
        (one.as_str(), 1, "SELECT id FROM orders WHERE note IN (?)"),
        (with_a_value, 8, "SELECT id FROM orders"),
        (ORDERS, 8, "SELECT o.id FROM (SELECT id FROM orders ORDER BY id LIMIT ?) o"),
    ] {
        assert_listed(&fetching(before, rows), &fetching(now, 8), &[Reworded]);
    }
    assert_regression(&fetching(&one, 1), &fetching(BY_NOTE, 8), ManyRows);
    assert_regression(&fetching(&format!("{with_a_value} LIMIT ?"), 20), &fetching(with_a_value, 40), ManyRows);
}

#[test]
fn an_index_that_served_the_order_of_a_page_is_missed_too() {
    let newest = |indexed| {
        counts(&[("SELECT id FROM orders ORDER BY day DESC LIMIT ?", 1, 20)]).with_table("orders", 40, indexed)
    };
    assert_regression(&newest("id day"), &newest("id"), MissingIndex);
    assert_listed(&newest("id note"), &newest("id"), &[]);
}

#[test]
fn a_lost_limit_counts_at_any_size_and_more_data_does_not() {
    let fetching = |text: &str, rows, table| counts(&[(text, 1, rows)]).with_table("orders", table, "id");
    let all = "SELECT id, customer_id, note FROM orders ORDER BY id";
    assert_regression(&fetching(ORDERS, 20, 40), &fetching(all, 40, 40), ManyRows);
    assert_regression(&fetching(ORDERS, 8, 8), &fetching(all, 8, 8), ManyRows);
    assert_regression(&fetching("SELECT count(*) FROM orders", 1, 40), &fetching(all, 40, 40), ManyRows);
    assert_listed(&fetching(all, 40, 40), &fetching(all, 400, 400), &[MoreRows]);
    assert_listed(&fetching(BY_NOTE, 4, 400), &fetching(BY_NOTE, 100, 400), &[MoreRows]);
    assert_listed(&fetching(&format!("{BY_NOTE} LIMIT ?"), 1, 40), &fetching(BY_NOTE, 1, 40), &[Reworded]);

    let other_values = |counts: CallCounts| counts.with_requests(|request| request.calls[0].values_hash = 7);
    assert_regression(&fetching(ORDERS, 20, 500), &other_values(fetching(ORDERS, 500, 500)), ManyRows);
    assert_listed(&fetching(ORDERS, 20, 500), &other_values(fetching(ORDERS, 50, 500)), &[MoreRows]);
    assert_listed(&fetching(ORDERS, 20, 20), &other_values(fetching(ORDERS, 500, 500)), &[MoreRows]);
}

#[test]
fn a_join_multiplies_rows_unless_it_takes_the_place_of_a_query() {
    let joined = "SELECT o.id, i.name FROM orders o JOIN items i ON i.order_id = o.id WHERE o.note = ?";
    let with_orders = |calls: &[(&str, usize, u64)]| counts(calls).with_table("orders", 100, "id");
    assert_regression(&with_orders(&[(BY_NOTE, 1, 20)]), &with_orders(&[(joined, 1, 200)]), ManyRows);
    let in_two = with_orders(&[(BY_NOTE, 1, 20), ("SELECT name FROM items WHERE order_id IN (?)", 1, 200)]);
    assert_eq!(kinds(&in_two, &with_orders(&[(joined, 1, 200)]), true), []);
    assert_listed(&with_orders(&[(BY_NOTE, 1, 1)]), &with_orders(&[(joined, 1, 8)]), &[Reworded]);
}

fn connecting(counts: CallCounts) -> CallCounts {
    counts.with_requests(|request| request.connections.push(("db".into(), 2.0)))
}

#[test]
fn a_connection_for_each_operation_is_new_only_if_the_base_keeps_its_own() {
    assert_regression(&sound(), &connecting(sound()), NewConnections);
    assert_listed(&connecting(sound()), &connecting(connecting(one_more_query())), &[NewCall]);
    assert_listed(&connecting(one_more_query()), &connecting(connecting(one_more_query())), &[NewConnections]);
    let mut now_and_then = sound();
    now_and_then.operations[0].requests[3].connections.push(("db".into(), 2.0));
    assert_listed(&sound(), &now_and_then, &[]);
    let mut never_pooled = counts(&[]);
    never_pooled.operations.push(CountedOperation { name: "other".into(), ..connecting(sound()).operations.remove(0) });
    assert_listed(&never_pooled, &connecting(sound()), &[NewCall]);
}

fn in_a_transaction(calls: &[(&str, usize, u64)]) -> CallCounts {
    counts(calls).with_requests(|request| {
        for call in &mut request.calls {
            call.in_transaction = call.statement.service == "db" && call.statement.text != "COMMIT";
        }
    })
}

#[test]
fn a_transaction_waits_neither_for_a_forgotten_call_nor_for_a_cache_while_it_only_reads() {
    let between = |first, second| in_a_transaction(&[(first, 1, 1), (second, 1, 1), ("COMMIT", 1, 0)]);
    let forgotten = between(CUSTOMER, RATES).with_requests(|request| request.calls[1].ms = 20.0);
    assert_listed(&in_a_transaction(&[(CUSTOMER, 1, 1), ("COMMIT", 1, 0)]), &forgotten, &[NewCall]);
    assert_listed(&between(CUSTOMER, ORDERS), &between(CUSTOMER, MENU), &[NewCall, RemovedCall]);
    for locking in [SELL, "SELECT name FROM customer WHERE id = ? FOR UPDATE"] {
        assert_regression(&between(locking, ORDERS), &between(locking, MENU), OpenTransaction);
    }
}

#[test]
fn a_lock_that_is_now_kept_across_a_call_is_listed() {
    let in_order =
        |first, second| in_a_transaction(&[("BEGIN", 1, 0), (first, 1, 1), (second, 1, 1), ("COMMIT", 1, 0)]);
    let (late, early) = (in_order(RATES, SELL), in_order(SELL, RATES));
    assert_listed(&late, &early, &[OpenTransaction]);
    assert_eq!(
        compare(&late, &early).in_words().unwrap(),
        format!("list keeps the locks of `{SELL}` while it waits for `GET /rates` from api, and main does not.")
    );
    assert_listed(&early, &early, &[]);
    assert_listed(&early, &late, &[]);
}

#[test]
fn a_transaction_that_now_waits_for_another_service_is_a_regression() {
    let paying = in_a_transaction;
    let before = paying(&[(RATES, 1, 0), ("BEGIN", 1, 0), (CUSTOMER, 1, 1), ("COMMIT", 1, 0)]);
    let within = paying(&[("BEGIN", 1, 0), (CUSTOMER, 1, 1), (RATES, 1, 0), ("COMMIT", 1, 0)]);
    assert_regression(&before, &within, OpenTransaction);
    assert_listed(&within, &within, &[]);
    assert_listed(&counts(&[(RATES, 1, 0), (CUSTOMER, 1, 1)]), &before, &[]);
}

#[test]
fn a_bypassed_cache_and_calls_in_turn_are_listed_as_such() {
    assert_listed(&counts(&[(MENU, 1, 1)]), &sound(), &[CacheBypassed, RemovedCall]);
    let mut in_memory = counts(&[]);
    assert_listed(&in_memory, &sound(), &[NewCall]);
    in_memory.warm_up_statements.insert("list".into(), [statement(ORDERS)].into());
    assert_listed(&in_memory, &sound(), &[CacheBypassed]);

    let in_turn = counts(&[(RATES, 1, 0), ("GET /stock/?", 4, 0)]);
    let at_once = in_turn.clone().with_requests(|request| {
        for call in &mut request.calls {
            call.start_ms = 0.0;
        }
    });
    assert_listed(&at_once, &in_turn, &[SerialCalls]);
    assert_listed(&in_turn, &at_once, &[]);
}

#[test]
fn what_one_side_hides_is_not_taken_for_no_calls() {
    let service = || "db".to_owned();
    let failing = CountedOperation { name: "list".into(), requests: Vec::new(), error: Some("status 500".into()) };
    let outside = Unseen::OutsideAddress { address: "127.0.0.1:5432".into() };
    for (blind, said) in [
        (counts(&[]).with_unseen(Unseen::Encrypted { service: service() }), "use TLS"),
        (counts(&[]).with_unseen(Unseen::Bypassed { service: service() }), "its real port"),
        (counts(&[]).with_unseen(Unseen::NoRelay { service: service() }), "are not seen"),
        (
            counts(&[]).with_unseen(Unseen::NotConnected { service: service() }).with_unseen(outside),
            "No connection to db",
        ),
        (CallCounts { operations: vec![failing], ..counts(&[]) }, "status 500"),
        (CallCounts { failure: Some("it died".into()), ..CallCounts::default() }, "could not be counted: it died."),
    ] {
        for calls in [compare(&blind, &one_for_each_row()), compare(&one_for_each_row(), &blind)] {
            assert!(calls.changes.is_empty() && calls.warnings[0].message.contains(said), "{calls:?}");
        }
    }
    let encrypted = || counts(&[]).with_unseen(Unseen::Encrypted { service: service() });
    assert_regression(&encrypted(), &connecting(encrypted()), NewConnections);
}

/// As a plan reads the lines that a regression prints.
pub(crate) fn pasted(lines: &str) -> Vec<Acceptance> {
    toml::from_str::<crate::plan::file::PlanFile>(lines).unwrap().accept
}

#[test]
fn the_printed_lines_accept_that_change_and_no_other() {
    let quoted = r#"SELECT "customer"."id", "customer"."name" FROM "customer" WHERE "customer"."id" = ? AND x ~ \"#;
    let candidate = counts(&[(ORDERS, 1, 20), (quoted, 20, 1)]);
    let acceptances = pasted(&compare(&sound(), &candidate).changes[0].acceptance());
    let accepting =
        |base: &CallCounts, candidate: &CallCounts| CallComparison::of([base, candidate], &acceptances, "main");
    let accepted = accepting(&sound(), &candidate);
    assert!(!accepted.decides() && accepted.changes[0].accepted && accepted.warnings.is_empty());
    assert_eq!(accepted.accepted_slower, ["list"]);

    let with_another = counts(&[(ORDERS, 1, 20), (quoted, 20, 1), ("SELECT name FROM product WHERE id = ?", 20, 1)]);
    assert!(accepting(&sound(), &with_another).decides());
    let also_sleeping = candidate.clone().with_requests(|request| request.latency_ms += 30.0);
    assert!(accepting(&sound(), &also_sleeping).accepted_slower.is_empty());

    let misspelt = accepting(&sound(), &one_for_each_row());
    assert!(misspelt.decides() && misspelt.warnings[0].advice.contains("If it means the repeated call of"));
    assert!(accepting(&candidate, &candidate).warnings[0].advice.contains("remove its [[accept]]"));
}
