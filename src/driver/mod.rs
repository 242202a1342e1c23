//! Protocols: connect, call, read a reply. Timing, timeouts, retries and checking a reply are the harness's.

mod any;
mod built_in;
mod compression;
mod custom;
mod failure;
mod files;
mod forward;
mod framed_template;
pub(crate) mod grpc;
pub(crate) mod html;
pub(crate) mod http;
mod interface;
pub(crate) mod json;
pub(crate) mod json_walk;
mod limits;
pub(crate) mod mysql;
mod parsing;
pub(crate) mod postgres;
pub(crate) mod protocols;
pub(crate) mod redis;
mod sql;
pub(crate) mod store;
pub(crate) mod svn;
#[cfg(test)]
mod tests;
mod transcript;
mod transport;
pub(crate) mod websocket;

pub(crate) use any::{AnyConnection, AnyDriver, AnyRequest};
pub(crate) use built_in::{DriverContext, Message, Reply, Streaming};
pub(crate) use compression::{UNREADABLE, decompress, decompress_start};
pub(crate) use custom::Custom;
pub(crate) use failure::Effect;
pub use interface::{BadValue, Connection, Driver, Endpoint, Failure, Placeholders, Scope, Settings, Template};
pub(crate) use limits::{EXCERPT_BYTES, MemoryReservation};
pub(crate) use parsing::string_value;
pub(crate) use transcript::Transcript;
