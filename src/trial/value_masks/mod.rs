//! No syntax marks the values in a route or a Redis key, so a relay takes a plain word such as `alice` for a name.
//! Such a word is shown only if the server's code has it as part of a route or a key. So it makes no difference where
//! the server has a value from, and the same code gives the same statement with any data.

mod code_files;
mod compiled;
mod literals;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use code_files::ServerCode;

use crate::word_list::is_among;
use compiled::CompiledNames;
use literals::SourceNames;
use std::sync::OnceLock;
use words::{PlacedWord, is_a_root, words};

/// Libraries put these into routes and keys, and their code is not read.
const COMMON_NAMES: &str = "api graphql health oauth _search _doc _bulk bull cache celery lock queue queues rq sess \
                            session sessions sidekiq views json xml html php txt csv js";

#[derive(Clone, Default)]
pub(crate) struct ValueMasks {
    code: ServerCode,
    /// Most servers call only databases, and their code is never read.
    names: OnceLock<(SourceNames, CompiledNames)>,
}

impl ValueMasks {
    pub fn new(code: ServerCode) -> Self {
        Self { code, names: OnceLock::new() }
    }

    /// `statement` is a method with its route, or a command with its key's pattern.
    pub fn apply(&self, statement: &str) -> String {
        let Some((verb, subject)) = statement.split_once(' ') else { return statement.into() };
        let (mut masked, mut copied) = (format!("{verb} "), 0);
        let mut shows_previous = false;
        for (at, word) in words(subject) {
            let word = PlacedWord { previous: word.previous.filter(|_| shows_previous), ..word };
            // A relay keeps no word in capitals but a subcommand, as in CLIENT SETNAME.
            shows_previous = !word.text.contains(char::is_lowercase) || self.is_a_name(verb, word);
            if !shows_previous {
                masked.push_str(&subject[copied..at]);
                copied = at + word.text.len();
                // The `alice_` of `alice_?` goes into the mark that follows it.
                if !subject[copied..].starts_with('?') {
                    masked.push('?');
                }
            }
        }
        masked + &subject[copied..]
    }

    fn is_a_name(&self, verb: &str, word: PlacedWord<'_>) -> bool {
        if is_a_root(word.text) {
            return true;
        }
        let (source, compiled) = self.names.get_or_init(|| self.read_code());
        !source.has_a_value_in_place_of(word)
            && (is_among(word.text, COMMON_NAMES) || source.has(verb, word) || compiled.has(word))
    }

    fn read_code(&self) -> (SourceNames, CompiledNames) {
        let (mut source, mut compiled) = (SourceNames::default(), CompiledNames::default());
        for route in &self.code.routes {
            source.add_route(route);
        }
        let has_compiled_language = self.code.read_sources(|text| source.add_source(text));
        // A program does not show where its strings end, so its source is the better evidence.
        if !has_compiled_language {
            self.code.read_programs(|bytes| compiled.add(bytes));
        }
        (source, compiled)
    }
}
