//! Each call of a plan, made once: what was sent, and what came back.

use super::Finding;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What one pass over a plan's calls showed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Preflight {
    /// From the first setup step until the server was ready and seeded.
    pub ready_ms: f64,
    pub calls: Vec<CheckedCall>,
    pub findings: Vec<Finding>,
    pub unknown_routes: Vec<super::UnknownRoute>,
    /// With one request of each operation.
    pub counts: super::CallCounts,
}

/// One call. Its text has secrets hidden, and is otherwise the server's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CheckedCall {
    /// `worker_setup`, `operation`, `counter` or `verify`.
    pub role: String,
    pub name: String,
    pub elapsed_ms: f64,
    /// `None` if nothing was sent.
    pub request: Option<String>,
    pub status: Option<u16>,
    pub reply: String,
    pub selected: Option<String>,
    pub error: Option<String>,
    /// What is odd about the call.
    pub remark: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full: Option<FullCall>,
}

/// A call with nothing cut short.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FullCall {
    pub request: Option<String>,
    /// The reply's, each as a name and a value.
    pub headers: Vec<(String, String)>,
    pub reply: String,
}
