//! What a running server is: its runtime, its listening socket and the files that it opens.

pub(super) mod contacts;
pub(super) mod listener;
pub(super) mod listening_ports;
pub(super) mod opened_files;
pub(crate) mod runtime;
mod sock_diag;
pub(super) mod waiting_threads;
