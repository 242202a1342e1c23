//! A decoder for each protocol. Each reads a stream that may be split anywhere, and keeps only the start of a message.

mod framing;
mod http;
pub(super) mod mysql;
mod mysql_values;
pub(super) mod postgres;
mod postgres_values;
mod prepared;
mod redis;
mod resp;

use super::socket::LinkSide;
use super::statements::StatementTable;
use super::tracker::CallTracker;
use crate::record::calls::{ServiceProtocol, Unreadable};

/// Follows one connection. After an error it is not called again.
pub(super) trait Decoder: Send {
    fn read_requests(&mut self, bytes: &[u8], decoding: &mut Decoding) -> Result<(), Unreadable>;

    fn read_replies(&mut self, bytes: &[u8], decoding: &mut Decoding) -> Result<(), Unreadable>;

    /// Whether a request is half sent, or a reply is due to something that may not be a call.
    fn is_mid_exchange(&self) -> bool;

    /// Whether the reply being read is whole when the service closes the connection.
    fn reply_ends_at_close(&self) -> bool {
        false
    }

    /// Only for HTTP. `next` is what the client sends next.
    fn request_framing(&self, _next: &[u8]) -> Option<RequestFraming> {
        None
    }
}

/// What it takes to answer the latest HTTP request in the service's place.
#[derive(Clone, Copy, Default)]
pub(super) struct RequestFraming {
    /// More of it is to come.
    pub is_unfinished: bool,
    pub ends_connection: bool,
}

/// Where a decoder puts what it reads.
pub(super) struct Decoding<'a> {
    pub calls: &'a mut CallTracker,
    pub statements: &'a StatementTable,
    pub login: &'a mut LoginProgress,
    pub wants_examples: bool,
}

/// How far a connection to a database got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LoginProgress {
    /// Also after a refusal that the lack of TLS may have caused.
    Pending,
    /// The database has agreed to go on. A probe of its health hangs up here.
    Authenticating,
    Accepted,
    /// Such as too many connections, or a database that is still starting.
    RefusedForAnotherReason,
    /// It was opened to cancel another connection's query.
    OnlyCancels,
}

pub(super) fn decoder_for(protocol: ServiceProtocol) -> Option<Box<dyn Decoder>> {
    match protocol {
        ServiceProtocol::Postgres => Some(Box::new(postgres::PostgresDecoder::new())),
        ServiceProtocol::Mysql => Some(Box::new(mysql::MysqlDecoder::new())),
        ServiceProtocol::Redis => Some(Box::new(redis::RedisDecoder::default())),
        ServiceProtocol::Http => Some(Box::new(http::HttpDecoder::default())),
        ServiceProtocol::Other => None,
    }
}

pub(super) fn is_tls_handshake(first: &[u8]) -> bool {
    matches!(first, [0x16, 3, ..])
}

/// The protocol of a connection that began with these bytes, or `None` if it takes more of them to tell.
pub(super) fn recognise(from: LinkSide, first: &[u8], given: Option<ServiceProtocol>) -> Option<ServiceProtocol> {
    const ENOUGH: usize = 12;
    if first == [0x16] {
        None
    } else if given.is_some() {
        given
    } else if from == LinkSide::Service && matches!(first, [_, 0, 0, 0, 10, b'0'..=b'9', ..]) {
        Some(ServiceProtocol::Mysql)
    } else if from == LinkSide::Client
        && matches!(first, [0, 0, _, _, 0, 3, 0, _, ..] | [0, 0, _, _, 4, 0xd2, 0x16, _, ..])
    {
        Some(ServiceProtocol::Postgres)
    } else if from == LinkSide::Client && (matches!(first, [b'*', b'1'..=b'9', ..]) || first.starts_with(b"PING\r\n")) {
        Some(ServiceProtocol::Redis)
    } else if from == LinkSide::Client && http::begins_request(first) {
        Some(ServiceProtocol::Http)
    } else if first.len() >= ENOUGH || first.ends_with(b"\r\n") {
        Some(ServiceProtocol::Other)
    } else {
        None
    }
}
