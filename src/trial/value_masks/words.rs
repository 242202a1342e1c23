//! The words of a route or a key.

use regex::regex;

const SEPARATORS: [char; 4] = ['/', ':', '|', '.'];

/// A word of a route or a key, and what stands around it.
#[derive(Clone, Copy)]
pub(super) struct PlacedWord<'a> {
    pub text: &'a str,
    /// A separator, or nothing.
    pub before: &'a str,
    pub after: &'a str,
    /// The word on the other side of `before`, if there is one.
    pub previous: Option<&'a str>,
}

/// With the position of each.
pub(super) fn words(text: &str) -> Vec<(usize, PlacedWord<'_>)> {
    let mut all: Vec<(usize, PlacedWord<'_>)> = Vec::new();
    let separator = |at: usize| text.get(at..=at).filter(|one| one.starts_with(SEPARATORS)).unwrap_or_default();
    for found in regex!("[A-Za-z0-9_-]+").find_iter(text) {
        let before = found.start().checked_sub(1).map_or("", separator);
        let last = all.last().filter(|(at, last)| !before.is_empty() && at + last.text.len() + 1 == found.start());
        let previous = last.map(|(_, last)| last.text);
        all.push((found.start(), PlacedWord { text: found.as_str(), before, after: separator(found.end()), previous }));
    }
    all
}

/// What follows one of these is as likely a name as the first word is.
pub(super) fn is_a_root(word: &str) -> bool {
    word == "api" || regex!("^v[0-9]{1,2}$").is_match(word)
}
