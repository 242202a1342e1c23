//! What the built-in drivers tell of a reply, beyond what every driver must.

use super::{AnyConnection, Connection};
use serde_json::Value;

pub(crate) trait Reply: Connection {
    /// How [`bytes`](Connection::bytes) was compressed, in the words of `Content-Encoding`.
    fn codings(&self) -> Option<String> {
        None
    }

    /// [`value`](Connection::value), given the bytes once they are decompressed.
    fn value_of(&self, _content: &[u8]) -> Option<Result<Value, String>> {
        self.value()
    }

    /// The value with each string's length in bytes in its place, in a protocol whose strings are bytes.
    fn byte_lengths(&self) -> Option<Value> {
        None
    }

    /// The server said that there is no such value, and did not call it an error.
    fn is_nil(&self) -> bool {
        false
    }

    /// Every header, in order.
    fn headers(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}

impl Reply for AnyConnection {
    fn codings(&self) -> Option<String> {
        match self {
            Self::Http1(connection) => connection.codings(),
            Self::Http2(connection) => connection.codings(),
            Self::Grpc(connection) => connection.codings(),
            _ => None,
        }
    }

    fn value_of(&self, content: &[u8]) -> Option<Result<Value, String>> {
        if let Self::Grpc(connection) = self { connection.value_of(content) } else { self.value() }
    }

    fn byte_lengths(&self) -> Option<Value> {
        if let Self::Redis(connection) = self { connection.byte_lengths() } else { None }
    }

    #[inline]
    fn is_nil(&self) -> bool {
        matches!(self, Self::Redis(connection) if connection.is_nil())
    }

    fn headers(&self) -> Vec<(String, String)> {
        match self {
            Self::Http1(connection) => connection.headers(),
            Self::Http2(connection) => connection.headers(),
            Self::Grpc(connection) => connection.headers(),
            _ => Vec::new(),
        }
    }
}
