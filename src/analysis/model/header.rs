//! What the reports of `spike`, `soak` and `tune` start with.

use super::report::{Kind, Warning};
use crate::record::{Config, Finding, Host, Status, Units};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Header {
    pub schema: u32,
    pub kind: Kind,
    /// How the measuring ended, and why if it failed.
    pub status: Status,
    pub error: Option<String>,
    /// The answer in plain English.
    pub sentence: String,
    pub workload: String,
    pub started_at: String,
    pub elapsed_ms: f64,
    /// No invariant was broken.
    pub gates_passed: bool,
    pub cleanup_complete: bool,
    pub findings: Vec<Finding>,
    pub warnings: Vec<Warning>,
    pub units: Units,
    pub config: Config,
    pub host: Host,
}
