//! HTTP/1.1 and HTTP/2. Both take the same calls and keep cookies alike.

mod body;
mod cookies;
mod events;
mod framing;
pub(super) mod headers;
mod redirect;
pub(super) mod request;
pub(super) mod session;
#[cfg(test)]
pub(super) mod tests;
pub(super) mod v1;
mod v2;

pub(crate) use request::HttpCall;
pub(crate) use v1::Http1;
pub(crate) use v2::Http2;
