//! What was done to a service in the middle of a trial, and what the server did about it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A way in which a service fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fault {
    /// Its replies come late.
    #[default]
    Slow,
    /// It sends no replies.
    Stall,
    /// Its connections are reset, and new ones are refused.
    Drop,
    /// Its processes are killed, and started again on its data.
    Restart,
    /// It answers every HTTP request with 503.
    Errors,
}

/// A fault as it really went. Its moments count from the start of the window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FaultRecord {
    pub service: String,
    pub fault: Fault,
    pub began_ms: f64,
    /// A restart ends when the service is ready again. Null if the fault outlasted the load.
    pub ended_ms: Option<f64>,
    /// Why the service did not start again. That is the service's failure, and says nothing about the server.
    pub not_restarted: Option<String>,
    /// The replies that were lost on purpose after the load, each for a write that was sent alone.
    pub lost_replies: u64,
    /// How long the server waited for replies while the fault lasted.
    pub calls: ServerWaits,
    /// The same for logging in on a new connection to a database.
    pub logins: ServerWaits,
    /// The server's threads, at the moment of the fault when most of them waited. Null if they could not be seen.
    pub threads: Option<WaitingThreads>,
    /// Why the plan's counters, stable reads or `verify` steps prove nothing about this trial, if so.
    pub unchecked: Option<String>,
}

/// How a server waited for a service that did not answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ServerWaits {
    /// How often it gave up, by closing the connection.
    pub given_up: u64,
    /// The median time after which it did.
    pub timeout_ms: Option<f64>,
    /// The longest that it waited, whether or not it gave up.
    pub longest_ms: f64,
}

/// The threads of all of a server's processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct WaitingThreads {
    pub all: u64,
    /// Those that were blocked on a connection to the service. An event loop never is.
    pub waiting: u64,
}

/// What passed between the server and one service in one step of a timeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ServiceStep {
    /// The calls that the server sent.
    pub sent: u64,
    /// The calls that ended with an error, an HTTP status of 500 or more, or the end of their connection.
    pub failed: u64,
    /// The server's tries to connect. Those that are refused, under `drop` and `restart`, cannot be seen.
    pub connections_tried: u64,
    /// The new connections on which the service said something.
    pub connections_opened: u64,
    pub connections_closed: u64,
    /// At the end of the step: the open connections, and the calls that waited for a reply.
    pub connections: u64,
    pub in_flight: u64,
}
