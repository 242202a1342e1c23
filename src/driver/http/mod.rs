//! HTTP/1.1 and HTTP/2. Both take the same calls and keep cookies alike.

mod body;
mod cookies;
mod events;
mod framing;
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

/// The largest status line and headers of a reply.
const MAX_HEAD_BYTES: usize = 256 << 10;

/// Every value of a repeated header as one, or `None` if there is none.
pub(super) fn joined<'a>(values: impl Iterator<Item = &'a [u8]>) -> Option<String> {
    let unfolded = |value| String::from_utf8_lossy(value).lines().map(str::trim).collect::<Vec<_>>().join(" ");
    values.map(unfolded).reduce(|all, next| format!("{all}, {next}"))
}

fn header_text(name: &str, value: &[u8]) -> (String, String) {
    (name.to_owned(), String::from_utf8_lossy(value).into_owned())
}

/// A request for a person to read.
fn with_body(head: String, body: &str) -> String {
    if body.is_empty() { head } else { format!("{head}\n\n{body}") }
}
