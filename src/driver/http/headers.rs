//! Headers as text, in either version of HTTP.

/// The largest status line and headers of a reply.
pub(super) const MAX_HEAD_BYTES: usize = 256 << 10;

/// Every value of a repeated header as one, or `None` if there is none.
pub(in crate::driver) fn joined<'a>(values: impl Iterator<Item = &'a [u8]>) -> Option<String> {
    let unfolded = |value| String::from_utf8_lossy(value).lines().map(str::trim).collect::<Vec<_>>().join(" ");
    values.map(unfolded).reduce(|all, next| format!("{all}, {next}"))
}

pub(super) fn header_text(name: &str, value: &[u8]) -> (String, String) {
    (name.to_owned(), String::from_utf8_lossy(value).into_owned())
}

/// A request for a person to read.
pub(super) fn with_body(head: String, body: &str) -> String {
    if body.is_empty() { head } else { format!("{head}\n\n{body}") }
}
