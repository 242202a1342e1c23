//! Where a placeholder, a string or the header of a block starts and ends.

use super::marker;
use regex::regex;
use std::ops::Range;

/// The length of the placeholder or the marker that the text starts with.
pub(super) fn stand_in_length(text: &str) -> Option<usize> {
    const LONGEST_PLACEHOLDER: usize = 300;
    if !text.starts_with("{{") {
        return marker::length_at_start(text);
    }
    text.as_bytes().windows(2).take(LONGEST_PLACEHOLDER).position(|pair| pair == b"}}").map(|end| end + 2)
}

/// With the backslashes that it has inside another string.
pub(super) fn quote_at_start(text: &str) -> Option<&str> {
    let backslashes = text.len() - text.trim_start_matches('\\').len();
    text[backslashes..].starts_with(['"', '\'']).then(|| &text[..=backslashes])
}

/// The inside of the string that opens at `start`. One that was mistyped or cut short ends with its line.
pub(super) fn quoted(text: &str, start: usize) -> Option<Range<usize>> {
    let quote = quote_at_start(&text[start..])?;
    let start = start + quote.len();
    let mut characters = text[start..].char_indices();
    while let Some((at, character)) = characters.next() {
        if character == '\n' || text[start + at..].starts_with(quote) {
            return Some(start..start + at);
        } else if character == '\\' {
            characters.next();
        }
    }
    Some(start..text.len())
}

/// Whether this is YAML's `|` or `>`, which is no value itself.
pub(super) fn opens_a_block(value: &str) -> bool {
    regex!(r"^(?:[!&][!-~]* +)*[|>][-+0-9]*[ \t]*(?:[#\r\n]|$)").is_match(value)
}
