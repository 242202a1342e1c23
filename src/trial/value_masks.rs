//! No syntax marks the values in a route or a Redis key, so a relay takes a plain word such as `alice` for a name.
//! This finds such words among the plan's values, and by how they vary from call to call.

use crate::record::{CountedOperation, Statement};
use indexmap::{IndexMap, IndexSet};
use std::collections::HashSet;

const SEPARATORS: [char; 5] = [' ', '/', ':', '|', '.'];
/// An operation may well call a few routes that differ in one name.
const MANY_SIBLINGS: usize = 4;

/// A word of a statement, with its separator. `None` stands for a word that is a value.
type SeparatedWord = (Option<String>, String);
type Pieces = Vec<SeparatedWord>;

/// The statements that were found to hold values, each with its service.
#[derive(Clone, Debug, Default)]
pub(crate) struct ValueMasks(IndexSet<(String, Pieces)>);

fn pieces(text: &str) -> Pieces {
    let split = |piece: &str| {
        let word = piece.trim_end_matches(SEPARATORS);
        (Some(word.to_owned()), piece[word.len()..].to_owned())
    };
    text.split_inclusive(SEPARATORS).map(split).collect()
}

/// The positions of the words that the relay has kept, after the method or command.
fn kept_words(pieces: &Pieces) -> Vec<(usize, String)> {
    let words = pieces.iter().enumerate().skip(1).filter_map(|(at, (word, _))| Some((at, word.as_ref()?)));
    let words = words.map(|(at, word)| (at, word.trim_end_matches(['?', '_', '-']).to_lowercase()));
    words.filter(|(_, word)| !word.is_empty()).collect()
}

impl ValueMasks {
    /// `services` are those that speak HTTP or Redis, and `values` all that the plan can send.
    pub fn learn<'a>(
        operations: &[CountedOperation],
        services: &[&str],
        values: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut masks = Self::default();
        let calls = operations.iter().flat_map(|operation| &operation.requests).flat_map(|request| &request.calls);
        let statements: IndexSet<&Statement> =
            calls.map(|call| &call.statement).filter(|own| services.contains(&own.service.as_str())).collect();
        if statements.is_empty() {
            return masks;
        }
        let mut names: HashSet<String> =
            statements.iter().flat_map(|own| kept_words(&pieces(&own.text))).map(|(_, word)| word).collect();
        for word in values.flat_map(|value| value.split(SEPARATORS)) {
            let word = word.trim_end_matches(|letter: char| letter.is_ascii_digit() || "_-".contains(letter));
            names.remove(&word.to_lowercase());
        }
        for statement in &statements {
            let mut masked = pieces(&statement.text);
            for (at, _) in kept_words(&masked).into_iter().filter(|(_, word)| !names.contains(word)) {
                masked[at].0 = None;
            }
            if masked.iter().any(|(word, _)| word.is_none()) {
                masks.0.insert((statement.service.clone(), masked));
            }
        }
        for operation in operations {
            masks.add_varying(operation, services);
        }
        masks
    }

    fn add_varying(&mut self, operation: &CountedOperation, services: &[&str]) {
        let mut requests_with: IndexMap<&Statement, HashSet<usize>> = IndexMap::new();
        for (number, request) in operation.requests.iter().enumerate() {
            for call in request.calls.iter().filter(|call| services.contains(&call.statement.service.as_str())) {
                requests_with.entry(&call.statement).or_default().insert(number);
            }
        }
        // For each sibling, whether every request has it.
        let mut siblings: IndexMap<(String, Pieces), Vec<bool>> = IndexMap::new();
        for (statement, requests) in requests_with {
            let whole = pieces(&statement.text);
            for (number, (at, _)) in kept_words(&whole).into_iter().enumerate() {
                let is_constant = requests.len() == operation.requests.len();
                // A first word that comes every time is a name, however many like it there are.
                if number > 0 || !is_constant {
                    let mut masked = whole.clone();
                    masked[at].0 = None;
                    siblings.entry((statement.service.clone(), masked)).or_default().push(is_constant);
                }
            }
        }
        for (mask, are_constant) in siblings {
            if are_constant.len() >= MANY_SIBLINGS || (are_constant.len() > 1 && !are_constant.contains(&true)) {
                self.0.insert(mask);
            }
        }
    }

    pub fn apply(&self, service: &str, text: &mut String) {
        for (_, mask) in self.0.iter().filter(|(of, _)| of == service) {
            let own = pieces(text);
            let fits = |((word, separator), (masked, expected)): (&SeparatedWord, &SeparatedWord)| {
                separator == expected && (masked.is_none() || masked == word || word.as_deref() == Some("?"))
            };
            if own.len() == mask.len() && own.iter().zip(mask).all(fits) {
                text.clear();
                for ((word, separator), (masked, _)) in own.iter().zip(mask) {
                    text.push_str(if masked.is_some() { word.as_deref().unwrap_or("?") } else { "?" });
                    text.push_str(separator);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{CountedRequest, ServiceCall};

    /// The statements of the first request, masked.
    fn masked(requests: &[&[&str]], values: &[&str]) -> Vec<String> {
        let call = |text: &&str| ServiceCall {
            statement: Statement { service: "api".into(), text: text.to_string() },
            ..ServiceCall::default()
        };
        let request =
            |texts: &&[&str]| CountedRequest { calls: texts.iter().map(call).collect(), ..Default::default() };
        let operation = CountedOperation { requests: requests.iter().map(request).collect(), ..Default::default() };
        let masks = ValueMasks::learn(&[operation], &["api"], values.iter().copied());
        let mut texts: Vec<String> = requests[0].iter().map(|text| text.to_string()).collect();
        for text in &mut texts {
            masks.apply("api", text);
        }
        texts
    }

    #[test]
    fn a_word_is_a_value_if_the_plan_has_it_or_it_varies() {
        assert_eq!(masked(&[&["GET /greet/Alice", "GET alice_?"]], &["alice_42"]), ["GET /greet/?", "GET ?"]);
        assert_eq!(masked(&[&["GET cart:ann:?"], &["GET cart:bob:?"]], &[]), ["GET cart:?:?"]);
        let each_row: &[&str] = &["GET /u/ann", "GET /u/bob", "GET /u/cy", "GET /u/di"];
        assert_eq!(masked(&[each_row, each_row], &[]), ["GET /u/?"; 4]);
        let names: &[&str] = &["GET /rates", "GET /stock", "GET /tax", "GET /shop/open", "GET /shop/size", "GET /fee"];
        assert_eq!(masked(&[names, names], &["bob"]), names);
    }
}
