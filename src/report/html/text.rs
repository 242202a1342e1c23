//! Text as a page shows it.

use crate::report::view::code_spans;
use askama::filters::{Html, Safe, escape};

/// A longer word may not fit a phone.
const LONGEST_WHOLE_WORD: usize = 16;

/// A message, with what it has put in backticks set as code.
pub(crate) fn prose(text: impl AsRef<str>) -> Safe<String> {
    let piece = |(text, is_code)| if is_code { format!("<code>{}</code>", escaped(text)) } else { escaped(text) };
    Safe(code_spans(text.as_ref()).into_iter().map(piece).collect())
}

/// A long name may break after its own separators, and so need not break in the middle of a word.
pub(crate) fn name(text: impl AsRef<str>) -> Safe<String> {
    let word = |word: &str| match word.len() > LONGEST_WHOLE_WORD {
        true => word.split_inclusive(['_', '/', '.', '=']).map(escaped).collect::<Vec<_>>().join("<wbr>"),
        false => escaped(word),
    };
    Safe(text.as_ref().split_inclusive(' ').map(word).collect())
}

fn escaped(text: &str) -> String {
    let Ok(markup) = escape(text, Html);
    markup.to_string()
}
