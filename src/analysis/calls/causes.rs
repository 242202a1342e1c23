//! The causes of slowness that counting shows, at any size of data and with no load.

use super::statements::{StatementUse, typical, typical_request};
use super::words::short;
use crate::analysis::{CauseKind, SlownessCause};
use crate::humanize::{bytes, counted, grouped, latency, list};
use crate::record::{CallCounts, CountedOperation};
use indexmap::IndexSet;

/// Fewer round trips of one statement may well be written out by hand.
pub(super) const REPEATS: f64 = 4.0;
/// With the same values, it takes this many to show a loop.
const SAME_REPEATS: f64 = 10.0;
/// A call with a list of values and this many rows is a batch.
const BATCH_ROWS: f64 = 10.0;
const MANY_ROWS: f64 = 100.0;
/// A reply with fewer bytes for each row cannot hold them all.
const FEWEST_BYTES_OF_A_ROW: f64 = 8.0;
/// New connections that take less of an operation's time than this cost next to nothing on this machine.
pub const CHEAP_CONNECTIONS: f64 = 0.02;
/// These come with each transaction, connection or cursor.
const HOUSEKEEPING: &str =
    "BEGIN START COMMIT ROLLBACK SAVEPOINT RELEASE DEALLOCATE FETCH CLOSE MULTI EXEC PING AUTH CLIENT";
/// One of these is in SQL's SET, unless it has an equals sign.
const SETTINGS: &str = "TO ZONE TRANSACTION NAMES SESSION LOCAL ROLE CONSTRAINTS CHARACTER SCHEMA";

impl StatementUse {
    /// Whether it has one of some words, which are in capitals and have spaces between them.
    fn has_one_of(&self, words: &str) -> bool {
        let mut own = self.statement.split([' ', '(', ')']);
        own.any(|own| words.split(' ').any(|word| word.eq_ignore_ascii_case(own)))
    }

    fn begins_with_one_of(&self, verbs: &str) -> bool {
        let own = self.statement.split(' ').next().unwrap_or_default();
        verbs.split(' ').any(|verb| verb.eq_ignore_ascii_case(own))
    }

    /// A route or a key whose words are all hidden may stand for several that have nothing in common.
    fn has_no_name(&self) -> bool {
        regex::regex!(r"^\S+ ([?/:|]|api|v[0-9]+)*$").is_match(&self.statement)
    }

    /// SET is also Redis's write.
    pub fn is_housekeeping(&self) -> bool {
        let is_setting = self.begins_with_one_of("SET") && (self.statement.contains('=') || self.has_one_of(SETTINGS));
        is_setting || self.begins_with_one_of(HOUSEKEEPING)
    }

    pub fn cause(&self, kind: CauseKind, operation: &str, sentence: String) -> SlownessCause {
        let (service, statement) = (Some(self.service.clone()), Some(self.statement.clone()));
        SlownessCause {
            kind,
            operation: operation.into(),
            service,
            statement,
            sentence,
            ms_per_operation: self.ms_per_operation,
        }
    }
}

pub fn counted_causes(counts: &CallCounts, operation: &CountedOperation, calls: &[StatementUse]) -> Vec<SlownessCause> {
    let mut causes = Vec::new();
    for call in calls.iter().filter(|call| call.per_operation >= 1.0 && !call.is_housekeeping()) {
        let found = [
            (CauseKind::RepeatedCall, repeated_call(operation, call)),
            (CauseKind::MissingIndex, missing_index(counts, &operation.name, call)),
            (CauseKind::ManyRows, many_rows(operation, call)),
        ];
        causes.extend(
            found.into_iter().filter_map(|(kind, sentence)| Some(call.cause(kind, &operation.name, sentence?))),
        );
    }
    let services: IndexSet<&String> =
        operation.requests.iter().flat_map(|request| &request.connections).map(|(service, _)| service).collect();
    causes.extend(services.into_iter().filter_map(|service| new_connections(operation, service)));
    causes
}

/// How many of a statement's calls begin after all earlier ones have ended.
fn one_after_another(operation: &CountedOperation, call: &StatementUse) -> f64 {
    let (mut count, mut busy_until) = (0.0, 0.0_f64);
    for own in typical_request(operation).iter().flat_map(|request| &request.calls) {
        if call.is(&own.statement) {
            count += f64::from(own.start_ms >= busy_until);
            busy_until = busy_until.max(own.start_ms + own.ms);
        }
    }
    count
}

pub(super) fn repeated_call(operation: &CountedOperation, call: &StatementUse) -> Option<String> {
    let are_pipelined = call.round_trips_per_operation < call.per_operation / 2.0;
    if call.round_trips_per_operation < REPEATS || are_pipelined {
        return None;
    }
    let rows_each = call.rows_per_operation.unwrap_or(0.0) / call.per_operation;
    let are_batches = call.has_one_of("IN ANY VALUES") && rows_each >= BATCH_ROWS;
    let in_one_call = "Do that work in one call, with a join or a batch";
    // In development data, every row may well point at the same one.
    let (why, remedy) = if let Some(parent) = &call.for_each_row_of {
        (format!("once for each row of `{}`", short(parent)), in_one_call)
    } else if are_batches || call.has_no_name() || one_after_another(operation, call) < REPEATS {
        return None;
    } else if call.different_values > 1.0 {
        ("with different values".into(), in_one_call)
    } else if call.per_operation >= SAME_REPEATS && call.begins_with_one_of("SELECT") && call.has_one_of("WHERE") {
        ("with the same values".into(), "Fetch that once and keep it, or join it")
    } else {
        return None;
    };
    let (name, statement, times) = (&operation.name, short(&call.statement), grouped(call.per_operation));
    Some(format!("{name} sends `{statement}` to {} {times} times, {why}. {remedy}.", call.service))
}

fn missing_index(counts: &CallCounts, name: &str, call: &StatementUse) -> Option<String> {
    let found = counts.unindexed.iter().find(|found| call.is(&found.statement))?;
    let columns = if found.columns.is_empty() { "what it filters by".into() } else { list(&found.columns) };
    Some(format!(
        "No index can serve the filter of `{}`, which {name} sends. It reads through the table {}, which has {} today, and \
         will slow down as that grows. Add an index on {columns}.",
        short(&call.statement),
        found.table,
        counted(found.table_rows, "row"),
    ))
}

fn many_rows(operation: &CountedOperation, call: &StatementUse) -> Option<String> {
    let rows = call.rows_per_operation?;
    if rows / call.per_operation < MANY_ROWS || !call.begins_with_one_of("SELECT WITH") {
        return None;
    }
    let reply_bytes = typical(operation, |request| request.reply_bytes as f64);
    let is_whole_table = !call.statement.contains(['?', '…']) && !call.has_one_of("WHERE LIMIT GROUP FETCH DISTINCT");
    let why = if reply_bytes < FEWEST_BYTES_OF_A_ROW * rows {
        format!("for a reply of only {}", bytes(reply_bytes))
    } else if is_whole_table {
        "which has no filter and no limit".into()
    } else {
        return None;
    };
    let (name, statement, rows) = (&operation.name, short(&call.statement), grouped(rows));
    Some(format!("{name} fetches {rows} rows with `{statement}`, {why}. Filter, count or limit them in the query."))
}

/// The time that a request spends on opening connections to a service.
pub fn connecting_ms(operation: &CountedOperation, service: &str) -> f64 {
    typical(operation, |request| request.connections.iter().filter(|(to, _)| to == service).map(|(_, ms)| ms).sum())
}

fn new_connections(operation: &CountedOperation, service: &str) -> Option<SlownessCause> {
    let opened =
        typical(operation, |request| request.connections.iter().filter(|(to, _)| to == service).count() as f64);
    let ms_per_operation = connecting_ms(operation, service);
    let cost = if ms_per_operation < CHEAP_CONNECTIONS * typical(operation, |request| request.latency_ms) {
        "costs little here, but more over a network or with TLS".into()
    } else {
        format!("takes {}", latency(ms_per_operation))
    };
    // The first request may always have to connect.
    (opened >= 1.0 && operation.requests.len() > 1).then(|| SlownessCause {
        kind: CauseKind::NewConnections,
        operation: operation.name.clone(),
        service: Some(service.into()),
        statement: None,
        sentence: format!(
            "{} opens {} to {service} every time, which {cost}. Keep connections open, in a pool or as persistent ones.",
            operation.name,
            counted(opened as u64, "new connection"),
        ),
        ms_per_operation,
    })
}
