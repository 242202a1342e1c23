//! What a server asked of its services: request by request, and in sum under load. No value of a call is kept.

use super::calls::Totals;
use indexmap::IndexMap;
use std::collections::BTreeSet;
use std::collections::HashSet;

/// Each operation, sent alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CallCounts {
    /// The services that had a relay.
    pub services: Vec<String>,
    /// Those of them that turned out to speak HTTP.
    pub http_services: Vec<String>,
    pub operations: Vec<CountedOperation>,
    /// The services that each operation was ever seen to call, in its warm-up too, when caches were still cold.
    pub ever_called: IndexMap<String, BTreeSet<String>>,
    /// Statements that came while nothing was sent, such as pings and pollers.
    pub background: Vec<Statement>,
    /// For each operation, the statements of its warm-up.
    pub warm_up_statements: IndexMap<String, HashSet<Statement>>,
    pub unindexed: Vec<Unindexed>,
    /// For each statement that a database gave a plan for, the tables that it reads with no index, whatever their size.
    pub scans: IndexMap<Statement, Vec<TableScan>>,
    /// In a comparison of builds, the tables of its databases.
    pub tables: Vec<CountedTable>,
    /// In a comparison of builds, why nothing was counted.
    pub failure: Option<String>,
    /// The time that the servers took to start.
    pub starting_ms: f64,
    pub unseen: Vec<Unseen>,
    /// With the start of the servers.
    pub elapsed_ms: f64,
    /// The part of that in which requests were sent or waited for, which is what it is charged.
    pub sending_ms: f64,
}

impl CallCounts {
    /// Unless none of its requests succeeded.
    pub fn operation(&self, name: &str) -> Option<&CountedOperation> {
        self.operations.iter().find(|operation| operation.name == name && !operation.requests.is_empty())
    }
}

/// The shape of a call, and where it went.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Statement {
    pub service: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CountedOperation {
    pub name: String,
    /// Those that succeeded, after a warm-up.
    pub requests: Vec<CountedRequest>,
    /// Why the first that failed did.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CountedRequest {
    /// Its position among the values of the operation's `each`, and how many there are.
    pub value: usize,
    pub values: usize,
    pub latency_ms: f64,
    /// After decompression; of a flow, all its steps'.
    pub reply_bytes: u64,
    /// In the order in which they began.
    pub calls: Vec<ServiceCall>,
    /// For each connection that was opened for it, its service and the time until its first call.
    pub connections: Vec<(String, f64)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ServiceCall {
    pub statement: Statement,
    /// From the start of the request. A call that ends after the reply is deferred work.
    pub start_ms: f64,
    pub ms: f64,
    pub rows: Option<u64>,
    pub bytes_received: u64,
    /// Equal for the calls to one service that were sent together.
    pub round_trip: u64,
    /// A transaction was open on its connection when it had ended.
    pub in_transaction: bool,
    /// Equal for calls with the same values.
    pub values_hash: u64,
}

/// A statement that picks a few rows of a table by a filter which no index can serve.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Unindexed {
    pub statement: Statement,
    pub table: String,
    pub table_rows: u64,
    /// Those of the filter, as far as the database says.
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TableScan {
    pub table: String,
    pub has_filter: bool,
}

/// A table, once the operations had been counted. Its names are in lower case.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CountedTable {
    pub service: String,
    pub name: String,
    pub rows: Option<u64>,
    /// The first column of each of its indexes.
    pub indexed_columns: Vec<String>,
    pub is_in_mysql: bool,
}

/// Work of the server that no relay could read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Unseen {
    Encrypted {
        service: String,
    },
    /// Compressed, or in a protocol that the relay does not know.
    Undecoded {
        service: String,
    },
    /// Its relay got no connection.
    NotConnected {
        service: String,
    },
    /// The server connected to its real port.
    Bypassed {
        service: String,
    },
    /// More than a trace holds.
    TooManyCalls {
        service: String,
    },
    /// It is reached in a way that a relay could break.
    NoRelay {
        service: String,
    },
    /// A check that writes to data that stays has no relays.
    NotTried {
        service: String,
    },
    /// One service is given the address of others, as a queue's worker is. Only the server's calls pass a relay.
    BetweenServices {
        service: String,
        called: Vec<String>,
    },
    /// Kneepoint could not connect to a database itself.
    NoLogin {
        service: String,
        reason: String,
    },
    /// Kneepoint got no plan from a database for some statements.
    NotExplained {
        service: String,
        statements: u64,
    },
    /// A database did not show its locks under load.
    NoLocks {
        service: String,
        reason: String,
    },
    Sqlite {
        file: String,
    },
    /// A host and port, or a socket's path, that the plan does not name.
    OutsideAddress {
        address: String,
    },
}

/// What the relays and the databases showed during a trial's window.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CallsUnderLoad {
    pub services: IndexMap<String, Totals>,
    pub locks: Vec<LockWait>,
    pub unseen: Vec<Unseen>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LockWait {
    pub waiting: Statement,
    /// What the transaction that held the lock was running or had last run, most of the time, if the database says.
    pub holding: Option<String>,
    /// How many sessions waited in it, on average.
    pub sessions: f64,
}
