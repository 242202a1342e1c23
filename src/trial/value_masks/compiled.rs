//! The words of routes and keys in a compiled program, whose strings may run into each other.

use super::words::{PlacedWord, is_a_root};
use std::collections::BTreeSet;

const LONGEST_TEXT: usize = 64;
const MOST_TEXTS: usize = 400_000;
/// Less than this is part of a longer word by chance, as `/tim` is of `/time`.
const SHORTEST_PART: usize = 6;

#[derive(Clone, Default)]
pub(super) struct CompiledNames {
    /// Each begins with a slash or a colon.
    following: BTreeSet<Vec<u8>>,
    /// Each ends with a colon, and is reversed.
    preceding: BTreeSet<Vec<u8>>,
}

fn text_of<'a>(bytes: impl Iterator<Item = &'a u8>) -> Option<Vec<u8>> {
    let is_text = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-/:".contains(byte);
    let text: Vec<u8> = bytes.take(LONGEST_TEXT).take_while(is_text).copied().collect();
    (text.len() > 3).then_some(text)
}

fn has_start(texts: &BTreeSet<Vec<u8>>, start: Vec<u8>) -> bool {
    let next = texts.range(start.clone()..).next();
    next.is_some_and(|text| *text == start || (start.len() >= SHORTEST_PART && text.starts_with(&start)))
}

impl CompiledNames {
    pub fn add(&mut self, program: &[u8]) {
        for at in memchr::memchr2_iter(b'/', b':', program) {
            if self.following.len() + self.preceding.len() >= MOST_TEXTS {
                return;
            }
            // A program holds the paths that it was built in.
            if !program[..at].ends_with(b"/home") && !program[..at].ends_with(b"/Users") {
                self.following.extend(text_of(program[at..].iter()));
            }
            if program[at] == b':' {
                self.preceding.extend(text_of(program[..=at].iter().rev()));
            }
        }
    }

    /// A large program has many words, so one that follows a name must follow it there too.
    pub fn has(&self, word: PlacedWord<'_>) -> bool {
        let PlacedWord { text, before, after, previous } = word;
        let with_previous =
            previous.filter(|previous| !is_a_root(previous)).map(|name| format!("{name}{before}{text}"));
        let own = with_previous.as_deref().unwrap_or(text);
        if after == ":" {
            return has_start(&self.preceding, format!("{own}:").bytes().rev().collect());
        }
        !before.is_empty() && has_start(&self.following, format!("{before}{own}").into_bytes())
    }
}
