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

/// A long name may break between the words that it is made of, and so need not break in the middle of one.
pub(crate) fn name(text: impl AsRef<str>) -> Safe<String> {
    let mut markup = String::new();
    for word in text.as_ref().split_inclusive(' ') {
        let mut start = 0;
        for (at, pair) in (1..).zip(word.as_bytes().windows(2)).filter(|_| word.len() > LONGEST_WHOLE_WORD) {
            if b"_/.=:".contains(&pair[0]) || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()) {
                markup += &(escaped(&word[start..at]) + "<wbr>");
                start = at;
            }
        }
        markup += &escaped(&word[start..]);
    }
    Safe(markup)
}

fn escaped(text: &str) -> String {
    let Ok(markup) = escape(text, Html);
    markup.to_string()
}
