//! Requests as plain data. Each becomes an experiment with a conclusion.

use super::ab::AbRequest;
use super::accepted::Accepted;
use super::capacity::{FindRequest, RunRequest};
use super::options::Caller;
use crate::{Result, Runner};
use schemars::JsonSchema;
use serde::Deserialize;

/// A question that takes a measurement to answer.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "snake_case")]
pub(crate) enum Request {
    Run(RunRequest),
    Find(FindRequest),
    Ab(AbRequest),
}

impl Request {
    pub(super) fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        match self {
            Self::Run(request) => request.accept(runner, caller),
            Self::Find(request) => request.accept(runner, caller),
            Self::Ab(request) => request.accept(runner, caller),
        }
    }
}
