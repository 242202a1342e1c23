//! What the readers of all protocols need: numbers, and words for bytes that make no sense.

use super::interface::Failure;
use serde_json::Value;
use std::fmt::Display;

/// How deep the lists of a reply may nest.
pub(super) const MAX_NESTING: usize = 64;

/// Digits and nothing else: no sign, no space.
pub(super) fn decimal(digits: &[u8]) -> Option<u64> {
    let append = |number: u64, &byte: &u8| number.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into());
    if digits.is_empty() { None } else { digits.iter().try_fold(0, append) }
}

/// Bytes that are not UTF-8 are escaped and not replaced, so that a change in them is still seen.
pub(crate) fn string_value(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string().into(), Value::from)
}

#[cold]
pub(super) fn nested_too_deep() -> Failure {
    Failure::protocol(format_args!("the reply nests deeper than the limit of {MAX_NESTING}"))
}

#[cold]
pub(super) fn not_the_protocol(expected: impl Display, found: &[u8]) -> Failure {
    Failure::protocol(format_args!("expected {expected}, got \"{}\"", found[..found.len().min(60)].escape_ascii()))
}
