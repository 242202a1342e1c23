//! Making a plan's calls: compiling them, a caller with its connection, and a caller under load.

pub(super) mod caller;
pub(super) mod connection;
mod retry;
pub(super) mod saved_logins;
pub(super) mod scenario;
pub(super) mod worker;
