//! Turns imported text into plan text, with passwords, tokens and cookies as `{{env.NAME}}`.

use super::draft::identifier;
use super::json::ends_with_word;
use crate::placeholder::parser::LITERAL_BRACES;
use crate::secrets::{credentials_in, names_a_password, names_a_secret};
use heck::ToSnakeCase as _;
use indexmap::{IndexMap, IndexSet};
use regex::Regex;
use std::collections::HashMap;
use std::sync::LazyLock;

pub(super) const PASSWORD: &str = "PASSWORD";
/// How many secrets are also looked for where no name gives them away.
const MOST_SOUGHT: usize = 500;
/// Every shell sets these, so a plan that took one would send the wrong value without a word.
const SHELL_VARIABLES: [&str; 10] =
    ["USER", "USERNAME", "LOGNAME", "HOME", "PATH", "PWD", "SHELL", "LANG", "HOSTNAME", "TERM"];
const MARK: &str = "zkneepointmark";

static MARKED: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("{MARK}([0-9]+)z")).expect("it is a regex"));

static BEARER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bBearer ([\w.~+/=-]{12,})").expect("it is a regex"));

/// A named value in XML, GraphQL, JSON or a query. Prose has no quotes around its colons.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"["']?\s*[:=]\s*(?:"((?:[^"\\]|\\.)+)"|'([^']+)')"#;
    let bare = r#"["']\s*:\s*(-?[0-9][0-9.]*)|=([^\s&"'<>;]+)|(?:\s[^<>]*)?>([^<>]+)</"#;
    Regex::new(&format!(r"(?:%5[Bb])?([A-Za-z][\w-]*)(?:\]|%5[Dd])?(?:{quoted}|{bare})")).expect("it is a regex")
});

pub(super) fn escaped(text: &str) -> String {
    text.replace("{{", LITERAL_BRACES)
}

pub(super) fn is_password(name: &str) -> bool {
    // In a request, a `password_field` holds the password, and not the name of a field.
    let snake = name.to_snake_case();
    names_a_password(snake.strip_suffix("_field").unwrap_or(&snake))
        && !ends_with_word(name, &["pin", "otp", "cvv", "cvc"])
}

/// Whether a field, a parameter or a header of this name holds a secret.
pub(super) fn is_secret(name: &str) -> bool {
    is_password(name) || names_a_secret(name)
}

/// Names such as `key` also stand for everyday things, so their value decides.
pub(super) fn holds_secret(name: &str, value: &str) -> bool {
    let may = ends_with_word(name, &["key", "code"]);
    let is_random = value.len() >= 20 && value.contains(|c: char| c.is_ascii_digit()) && !value.contains(' ');
    !value.is_empty() && (is_secret(name) || (may && is_random))
}

pub(super) fn has_token(text: &str) -> bool {
    credentials_in(text).next().is_some() || BEARER.is_match(text)
}

/// The variable for a secret of this name.
pub(super) fn variable(name: &str) -> String {
    let name = identifier(name, |_| false).to_uppercase();
    if is_password(&name) {
        return PASSWORD.into();
    }
    match name.trim_start_matches("X_") {
        "AUTHORIZATION" => "TOKEN".into(),
        name => name.into(),
    }
}

/// The variable for a value that the input names and does not give.
pub(super) fn variable_named(name: &str) -> String {
    let name = identifier(name, |_| false).to_uppercase();
    if SHELL_VARIABLES.contains(&name.as_str()) { format!("API_{name}") } else { name }
}

/// Whether the text holds what [`Redactor::mark`] gave.
pub(super) fn is_marked(text: &str) -> bool {
    text.contains(MARK)
}

pub(super) fn placeholder(variable: &str) -> String {
    format!("{{{{env.{variable}}}}}")
}

/// The variable of each secret that has been met.
#[derive(Default)]
pub(super) struct Redactor {
    variables: IndexMap<String, String>,
    /// How many secrets have each name.
    counts: HashMap<String, usize>,
    /// The plan text of each mark.
    marked: IndexSet<String>,
}

impl Redactor {
    /// A word that stands for plan text within a request. It comes through a URL, a form or JSON unchanged.
    pub fn mark(&mut self, plan_text: &str) -> String {
        format!("{MARK}{}z", self.marked.insert_full(plan_text.into()).0)
    }

    pub fn unmarked(&self, text: &str) -> String {
        let plan_text = |found: &regex::Captures<'_>| {
            let known = found[1].parse().ok().and_then(|number| self.marked.get_index(number));
            known.map_or(&found[0], String::as_str).to_owned()
        };
        MARKED.replace_all(text, plan_text).into_owned()
    }

    pub fn keep(&mut self, name: &str, value: &str) -> String {
        // The input has this secret in a variable already.
        if is_marked(value) {
            return self.text(value);
        }
        self.keep_as(&variable(name), value)
    }

    /// The second secret of a `stem` gets a number after it.
    pub fn keep_as(&mut self, stem: &str, value: &str) -> String {
        if let Some(known) = self.variables.get(value) {
            return placeholder(known);
        }
        // Whoever wrote `$NAME` has chosen the variable.
        let chosen = value.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])).filter(|name| {
            name.starts_with(|c: char| c.is_ascii_uppercase())
                && (name.contains('_') || is_secret(name))
                && name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
        });
        let count = self.counts.entry(chosen.unwrap_or(stem).into()).or_default();
        *count += 1;
        let mut name = match chosen {
            Some(name) => name.to_owned(),
            None if *count == 1 => stem.to_owned(),
            None => format!("{stem}_{count}"),
        };
        while chosen.is_none() && self.marked.contains(&placeholder(&name)) {
            *count += 1;
            name = format!("{stem}_{count}");
        }
        placeholder(self.variables.entry(value.into()).or_insert(name))
    }

    /// The value of a field as plan text.
    pub fn field(&mut self, name: &str, value: &str) -> String {
        if holds_secret(name, value) { self.keep(name, value) } else { self.text(value) }
    }

    /// A form that was typed with no encoding, as plan text. A secret in it ends only at the next `&`.
    pub fn unencoded_form(&mut self, text: &str) -> String {
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-.[]%".contains(c));
        let mut pairs = Vec::new();
        for pair in text.split('&') {
            pairs.push(match pair.split_once('=') {
                Some((name, value)) if is_name(name) && holds_secret(name, value) && !is_marked(value) => {
                    let placeholder = self.keep(name, value);
                    format!("{name}={}", self.mark(&placeholder))
                }
                _ => pair.to_owned(),
            });
        }
        self.text(&pairs.join("&"))
    }

    /// Any text as plan text.
    pub fn text(&mut self, text: &str) -> String {
        let group =
            |found: &regex::Captures<'_>, from: usize| found.iter().skip(from).flatten().next().map(|it| it.range());
        let mut secrets: Vec<_> =
            BEARER.captures_iter(text).filter_map(|found| Some((group(&found, 1)?, "token"))).collect();
        secrets.extend(credentials_in(text).map(|range| (range, "token")));
        secrets.extend(NAMED.captures_iter(text).filter_map(|found| {
            let (name, value) = (found.get(1)?.as_str(), group(&found, 2)?);
            holds_secret(name, text[value.clone()].trim()).then_some((value, name))
        }));
        // A short or plain secret, such as `admin`, also stands in paths and names for other reasons.
        let is_telling =
            |known: &&String| known.len() >= 12 || (known.len() >= 8 && !known.chars().all(|c| c.is_ascii_lowercase()));
        for known in self.variables.keys().take(MOST_SOUGHT).filter(is_telling) {
            secrets.extend(text.match_indices(known).map(|(at, _)| (at..at + known.len(), "token")));
        }
        secrets.retain(|(range, _)| !is_marked(&text[range.clone()]));
        secrets.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        let (mut plan_text, mut done) = (String::new(), 0);
        for (range, name) in secrets {
            if range.start >= done {
                plan_text += &(escaped(&text[done..range.start]) + &self.keep(name, &text[range.clone()]));
            }
            done = done.max(range.end);
        }
        plan_text + &escaped(&text[done..])
    }

    /// Text for a comment or a message.
    pub fn hidden(&mut self, text: &str) -> String {
        let text = self.text(text);
        self.unmarked(&text).replace(LITERAL_BRACES, "{{")
    }
}
