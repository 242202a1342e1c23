//! The causes of slowness that counting shows, at any size of data and with no load.

use super::statements::{StatementUse, typical};
use super::words::short;
use crate::humanize::{bytes, counted, grouped, latency, list};
use crate::record::{CallCounts, CountedOperation};
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Fewer round trips of one statement may well be written out by hand.
const REPEATS: f64 = 4.0;
const MANY_ROWS: f64 = 100.0;
/// Rows that take this many times the reply's bytes cannot all be in it.
const FAR_MORE_THAN_THE_REPLY: f64 = 8.0;
/// These fetch nothing, and come with each transaction or connection.
const HOUSEKEEPING: [&str; 13] = [
    "BEGIN",
    "START",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT",
    "RELEASE",
    "SET",
    "DEALLOCATE",
    "MULTI",
    "EXEC",
    "PING",
    "AUTH",
    "CLIENT",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CauseKind {
    RepeatedCall,
    MissingIndex,
    ManyRows,
    Pool,
    Lock,
    NewConnections,
    SlowCall,
    Cpu,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Cause")]
pub(crate) struct SlownessCause {
    pub kind: CauseKind,
    pub operation: String,
    pub service: Option<String>,
    pub statement: Option<String>,
    /// What was seen, and what to try.
    pub sentence: String,
    /// The time that it takes of one such operation.
    pub ms_per_operation: f64,
}

impl StatementUse {
    /// SET is Redis's write, and there it has a key.
    pub fn is_housekeeping(&self) -> bool {
        let verb = self.statement.split(' ').next().unwrap_or_default().to_ascii_uppercase();
        let is_redis_write = verb == "SET"
            && !self.statement.contains('=')
            && !self.statement.to_ascii_uppercase().contains("TRANSACTION")
            && self.statement.contains(':');
        HOUSEKEEPING.contains(&&*verb) && !is_redis_write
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
            (CauseKind::RepeatedCall, repeated_call(&operation.name, call)),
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

fn repeated_call(name: &str, call: &StatementUse) -> Option<String> {
    // In development data, every row may well point at the same one.
    let varies = call.different_values > 1.0 || call.for_each_row_of.is_some();
    if call.round_trips_per_operation < REPEATS || !varies {
        return None;
    }
    let why = match &call.for_each_row_of {
        Some(parent) => format!("once for each row of `{}`", short(parent)),
        None => "with different values".into(),
    };
    let (statement, times) = (short(&call.statement), grouped(call.per_operation));
    Some(format!(
        "{name} sends `{statement}` to {} {times} times, {why}. Do that work in one call, with a join or a batch.",
        call.service
    ))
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
    let upper = call.statement.to_ascii_uppercase();
    if rows / call.per_operation < MANY_ROWS || !(upper.starts_with("SELECT") || upper.starts_with("WITH")) {
        return None;
    }
    let reply_bytes = typical(operation, |request| request.reply_bytes as f64);
    let is_whole_table =
        ![" WHERE ", " LIMIT ", " GROUP BY ", " FETCH ", " DISTINCT "].iter().any(|clause| upper.contains(clause));
    let why = if call.bytes_per_operation >= FAR_MORE_THAN_THE_REPLY * reply_bytes {
        format!("{} for a reply of {}", bytes(call.bytes_per_operation), bytes(reply_bytes))
    } else if is_whole_table {
        "the whole table".into()
    } else {
        return None;
    };
    let (name, statement, rows) = (&operation.name, short(&call.statement), grouped(rows));
    Some(format!(
        "{name} fetches {rows} rows with `{statement}`, which is {why}. Filter, count or limit them in the query."
    ))
}

/// The time that a request spends on opening connections to a service.
pub fn connecting_ms(operation: &CountedOperation, service: &str) -> f64 {
    typical(operation, |request| request.connections.iter().filter(|(to, _)| to == service).map(|(_, ms)| ms).sum())
}

fn new_connections(operation: &CountedOperation, service: &str) -> Option<SlownessCause> {
    let opened =
        typical(operation, |request| request.connections.iter().filter(|(to, _)| to == service).count() as f64);
    let ms_per_operation = connecting_ms(operation, service);
    // The first request may always have to connect.
    (opened >= 1.0 && operation.requests.len() > 1).then(|| SlownessCause {
        kind: CauseKind::NewConnections,
        operation: operation.name.clone(),
        service: Some(service.into()),
        statement: None,
        sentence: format!(
            "{} opens {} to {service} every time, which takes {}. Keep connections open, in a pool or as persistent ones.",
            operation.name,
            counted(opened as u64, "new connection"),
            latency(ms_per_operation),
        ),
        ms_per_operation,
    })
}
