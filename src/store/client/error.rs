//! Why a client's call failed, by what it left at the server.

use crate::store::protocol::Refusal;
use std::io;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClientError {
    /// Nothing changed at the server.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing was submitted.
    #[error("cannot use the workspace: {0}")]
    Workspace(io::Error),
    /// A submit may have landed; opening the workspace again tells.
    #[error(transparent)]
    Connection(#[from] io::Error),
}
