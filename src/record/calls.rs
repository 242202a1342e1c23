//! What a server asked of one of its services, as a relay between them counted it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a service speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServiceProtocol {
    /// PostgreSQL.
    Postgres,
    /// MySQL or MariaDB.
    Mysql,
    /// Redis, in RESP2 or RESP3.
    Redis,
    /// HTTP/1.0 or HTTP/1.1.
    Http,
    /// Anything else. It is counted in round trips and bytes.
    #[default]
    Other,
}

/// Why some of a service's traffic was counted only in round trips and bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unreadable {
    /// It was encrypted.
    Tls,
    /// It was compressed.
    Compressed,
    /// It left the part of the protocol that Kneepoint reads, as a WebSocket or a replication stream does.
    Undecoded,
}

/// The sums of the calls to one service over a period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// As it was given, or as it was recognised.
    pub protocol: ServiceProtocol,
    /// The length of the period.
    pub elapsed_ms: f64,
    /// The calls that ended in the period, the costliest statement first.
    pub statements: Vec<StatementTotals>,
    /// New connections. One that carries nothing, or only cancels a query, is not counted here or below.
    pub connections_opened: u64,
    /// The time that new connections to a database took to log in.
    pub connecting_ms: f64,
    /// The most connections that were open at once.
    pub most_open: u32,
    /// The connections that were open when the period ended.
    pub open_at_end: u32,
    /// How far into the period `most_open` last rose, if it did.
    pub last_growth_ms: Option<f64>,
    /// Item `n` is the time during which exactly `n` connections were taken. A connection is taken while it has a call
    /// in flight or an open transaction. A blocking command, which waits for work to arrive, does not take it.
    pub taken_ms_by_count: Vec<f64>,
    /// The stretches for which a connection was taken, with those that were under way when the period began.
    pub holds: u64,
    /// The time that connections were taken: the sum of `busy_ms` and `idle_in_transaction_ms`.
    pub taken_ms: f64,
    /// The time that connections had an open transaction and no call in flight.
    pub idle_in_transaction_ms: f64,
    /// The time that connections had a call in flight, counted once for a pipeline.
    pub busy_ms: f64,
    /// Set if any traffic of the period could not be read.
    pub unreadable: Option<Unreadable>,
}

/// The sums of the calls that have one shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StatementTotals {
    /// The shape, which holds no value.
    pub statement: String,
    /// How many there were, with those that failed.
    pub calls: u64,
    /// The rows that they returned or changed.
    pub rows: u64,
    /// Sent and received.
    pub bytes: u64,
    /// Their time. The calls of a pipeline share its time, and a blocking command has none.
    pub ms: f64,
    /// The round trips that began with this statement.
    pub round_trips: u64,
    /// Those that got an error, an HTTP status of 500 or more, or no reply before the connection ended.
    pub failed: u64,
}

impl StatementTotals {
    /// Stands for the statements past the most that are told apart, and for one whose text is not known.
    pub const OTHER: &str = "other";
    /// Stands for the round trips of traffic that cannot be read.
    pub const UNREAD: &str = "(not decoded)";
}
