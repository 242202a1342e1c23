//! The words of routes and keys in the string literals of source code, in any language.

use super::words::{PlacedWord, is_a_root, words};
use regex::regex;
use std::collections::HashSet;

const QUOTES: [char; 3] = ['"', '\'', '`'];
const COMMENT_STARTS: [&str; 5] = ["#", "//", "/*", "*", "--"];
const LONGEST_LITERAL: usize = 300;
/// A method and its command agree in this many letters, as `incr` and INCRBY do.
const LETTERS_OF_A_VERB: usize = 3;

#[derive(Clone, Default)]
pub(super) struct SourceNames {
    /// Words with a separator on one side, such as `/rates` and `product:`.
    separated: HashSet<String>,
    /// Words that need none: `product_`, and the `visits` of `KEY = "visits"`.
    alone: HashSet<String>,
    /// The start of a method's name and its first argument, as in `cache.incr("visits")`.
    arguments: HashSet<(String, String)>,
    /// Words with a separator after which the code fills something in, such as the `greet/` of `/greet/{name}`.
    before_values: HashSet<String>,
}

fn start_of(verb: &str) -> String {
    verb.chars().take(LETTERS_OF_A_VERB).collect::<String>().to_lowercase()
}

impl SourceNames {
    pub fn has(&self, verb: &str, word: PlacedWord<'_>) -> bool {
        let PlacedWord { text, before, after, .. } = word;
        self.separated.contains(&format!("{before}{text}"))
            || self.separated.contains(&format!("{text}{after}"))
            || self.alone.contains(text)
            || self.arguments.contains(&(start_of(verb), text.into()))
    }

    /// Then the word is a value even if the code has it, as where one file both seeds and serves.
    pub fn has_a_value_in_place_of(&self, word: PlacedWord<'_>) -> bool {
        word.previous.is_some_and(|previous| self.before_values.contains(&format!("{previous}{}", word.before)))
    }

    pub fn add_route(&mut self, route: &str) {
        self.add_literal(route, false);
    }

    pub fn add_source(&mut self, source: &str) {
        for line in source.lines().map(str::trim_start) {
            if !COMMENT_STARTS.iter().any(|start| line.starts_with(start)) {
                self.add_line(line);
            }
        }
    }

    /// Whatever stands between two quotes is taken for a literal, since languages differ in how quotes nest.
    fn add_line(&mut self, line: &str) {
        let pieces: Vec<&str> = line.split(QUOTES).collect();
        for around in pieces.windows(3) {
            let [before, piece, after] = *around else { continue };
            // A sentence may quote a route. Only a method or a command may stand before one.
            let rest = match piece.split_once(' ') {
                Some((verb, rest)) if verb.len() > 2 && verb.bytes().all(|byte| byte.is_ascii_uppercase()) => rest,
                _ => piece,
            };
            let rest = if rest.contains('{') { regex!("[{][^{}]*[}]").replace_all(rest, "{}") } else { rest.into() };
            let literal = rest.split([' ', '?']).next().unwrap_or_default();
            if literal.is_empty() || literal.len() > LONGEST_LITERAL || literal.starts_with('.') {
                continue;
            }
            if literal.contains(['/', ':', '|', '.', '_', '-']) {
                let is_continued = literal.len() == rest.len() && after.trim_start().starts_with(['+', '.']);
                self.add_literal(literal, is_continued);
            }
            if literal == piece && !literal.contains(['/', ':']) {
                self.add_whole_name(before, literal);
            }
        }
    }

    fn add_literal(&mut self, literal: &str, is_continued: bool) {
        for (at, PlacedWord { text, before, after, previous }) in words(literal) {
            if matches!(previous, Some("home" | "Users")) {
                continue;
            }
            if !before.is_empty() {
                self.separated.insert(format!("{before}{text}"));
            }
            if text.ends_with(['_', '-']) {
                self.alone.insert(text.into());
            }
            if after.is_empty() {
                continue;
            }
            self.separated.insert(format!("{text}{after}"));
            let rest = &literal[at + text.len() + after.len()..];
            let is_filled_in = rest.starts_with(['{', '$', '%', '#']) || (rest.is_empty() && is_continued);
            if is_filled_in && !is_a_root(text) {
                self.before_values.insert(format!("{text}{after}"));
            }
        }
    }

    /// A word by itself may well be data. It is a name only where the code `before` it says so.
    fn add_whole_name(&mut self, before: &str, literal: &str) {
        let before = before.trim_end_matches([' ', 'b']);
        let names_a_secret = regex!(
            r"(?i-u)((api|access|private|auth|signing|encryption|license|master)_?key|secret|passw|token)\w*\s*(\(|:?=)$"
        );
        if !before.ends_with(['(', '=', ',']) || names_a_secret.is_match(before) {
            return;
        }
        if regex!(r"(?i-u)(key|prefix|namespace|channel|queue|endpoint)(_?name)?\s*(\(|\s:?=)$").is_match(before) {
            self.alone.insert(literal.into());
        } else if let Some(call) = regex!(r"(?-u)(\w+)\((ctx,)?$").captures(before) {
            self.arguments.insert((start_of(&call[1]), literal.into()));
        }
    }
}
