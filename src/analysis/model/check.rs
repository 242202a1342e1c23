//! The JSON format of `check`.

use super::report::Kind;
use crate::record::Preflight;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether each call of a plan works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Check {
    /// The format's version.
    pub schema: u32,
    /// Always `check`.
    pub kind: Kind,
    /// Every call succeeded, and there was no finding.
    pub passed: bool,
    /// The result in plain English.
    pub sentence: String,
    #[serde(flatten)]
    pub preflight: Preflight,
}
