//! The reference server and its client: a small, durable version store that knows nothing of the harness.

mod client;
mod config;
mod frame;
mod protocol;
mod server;
pub(crate) mod spans;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use client::{ClientError, StoreClient};
pub(crate) use config::ServerConfig;
pub(crate) use protocol::{MAX_SUBMIT_BYTES, MAX_SUBMIT_FILES, StoreAnswer};
pub(crate) use server::StoreServer;
