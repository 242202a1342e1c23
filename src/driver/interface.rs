//! What every driver implements and is given, a library user's too.

pub use super::failure::Failure;
pub(crate) use super::failure::{Effect, without_effect};
pub use crate::placeholder::escaping::BadValue;
pub use crate::placeholder::parser::Placeholders;
pub use crate::placeholder::scope::Scope;
pub use crate::placeholder::template::Template;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

/// A protocol. Its futures run on a single-threaded tokio runtime and must never block it.
pub trait Driver: Send + Sync + 'static {
    /// A call as the plan writes it.
    type Call: DeserializeOwned;
    /// A call with everything done that can be done before the load starts.
    type Request: Send + Sync + 'static;
    /// One worker's connection.
    type Connection: Connection<Request = Self::Request>;

    /// Turns a call into a request: once to check the plan, and again in every trial.
    /// The error says what is wrong with the call; Kneepoint adds the file and line.
    fn compile(&self, call: Self::Call, placeholders: &Placeholders) -> Result<Self::Request, String>;

    /// The call that shows a server to be ready, where the plan names none.
    /// Without one, a connection that opens is taken as readiness.
    fn ping(&self) -> Option<Self::Call> {
        None
    }

    /// Opens a connection and logs in.
    fn connect(&self, endpoint: &Endpoint) -> impl Future<Output = Result<Self::Connection, Failure>>;
}

/// One connection, carrying one call at a time.
pub trait Connection: 'static {
    /// What its driver compiles.
    type Request;

    /// Readies the server for a request that this connection is going to carry, such as by
    /// preparing a statement. It is called for every request before its first call.
    fn prepare(&mut self, _request: &Self::Request) -> impl Future<Output = Result<(), Failure>> {
        async { Ok(()) }
    }

    /// Sends a request and reads the whole reply, keeping it for [`bytes`](Self::bytes).
    /// The clock stops when this returns, so decoding belongs in [`value`](Self::value).
    /// On a timeout the future is dropped, and the connection with it.
    fn call(&mut self, request: &Self::Request, scope: &mut Scope) -> impl Future<Output = Result<(), Failure>>;

    /// The content of the last reply. Replies with equal bytes must have equal values.
    fn bytes(&self) -> &[u8];

    /// The last reply as data, for `select`, `expect`, captures and counters.
    /// `None` says that [`bytes`](Self::bytes) is text, which `select` reads as JSON.
    fn value(&self) -> Option<Result<Value, String>> {
        None
    }

    /// The last reply's HTTP status. Outside 2xx it is an error unless the plan expects it.
    fn status(&self) -> Option<u16> {
        None
    }

    /// A header of the last reply, for `select.header`. The name is in lower case.
    fn header(&self, _name: &str) -> Option<String> {
        None
    }

    /// The rows that the last call returned or affected, for `expect.rows`.
    fn rows(&self) -> Option<u64> {
        None
    }

    /// False once the server has announced a close or closed while idle; the harness then
    /// reconnects without counting an error. It is asked before every call, so it must be cheap.
    fn is_open(&mut self) -> bool {
        true
    }
}

/// Where and as whom a connection is made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Endpoint {
    /// The server's address.
    pub address: SocketAddr,
    /// The server's name or address as the plan gives it, without the port.
    pub host: String,
    /// The plan's `connection` table, placeholders filled.
    pub settings: Arc<Settings>,
    /// A path inside the trial's directory, not yet created, that is this worker's alone and
    /// stays the same when it reconnects.
    pub scratch_dir: PathBuf,
    /// A load worker's connection, as against one for readiness, seeding or verification.
    pub(crate) measured: bool,
}

/// The parts of a plan's `connection` table that drivers read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The user to log in as.
    pub username: Option<String>,
    /// Their password.
    pub password: Option<String>,
    /// The database to select.
    pub database: Option<String>,
    /// `reuse = false`: the harness opens a connection for every call.
    pub(crate) single_use: bool,
    pub(crate) quick_ack: bool,
    pub(crate) tls: bool,
    pub(crate) ca: Option<PathBuf>,
    pub(crate) http2: bool,
    pub(crate) cookies: Option<bool>,
    pub(crate) follow_redirects: bool,
    /// The Unix socket that takes the place of the address.
    pub(crate) socket: Option<PathBuf>,
    /// Values still hold their placeholders, which may differ by worker and by call.
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) protos: Vec<PathBuf>,
    pub(crate) repository: Option<String>,
    /// `HOST:PORT`, for requests that are built before any connection exists.
    pub(crate) authority: String,
}
