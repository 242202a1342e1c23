//! The arguments of the tools that are no command's. An unknown one is an error, so that none is thought to have had effect.

use crate::service::starters::Kind;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NoArgs {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StarterArgs {
    /// What the plan measures; http by default.
    pub kind: Option<Kind>,
    /// A new file under the root folder to write it to, such as capacity.toml. Without it, nothing is written.
    pub write_to: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PlanSchemaArgs {
    /// Only this definition, such as Target, Operation or Capacity, for a shorter answer.
    pub definition: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetArgs {
    pub run_id: String,
    /// Wait up to this long for the run to end before answering.
    #[schemars(range(min = 0, max = 50))]
    pub wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CancelArgs {
    pub run_id: String,
}
