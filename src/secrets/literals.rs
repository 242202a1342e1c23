//! The secrets that a plan and a command line write out, and both with markers in their places.

use super::names::{self, NameKind};
use super::scan::{self, TextOrigin};
use super::spellings::Secrets;
use super::{marker, syntax};
use indexmap::IndexSet;
use serde_json::{Map, Value};
use std::collections::BTreeSet;

/// A tag takes long to make, so further secrets get a marker without one, and only a name or a shape shows them in a reply.
const MOST_TAGGED: usize = 200;
/// Each known secret makes the hiding of every error slower.
const MOST_ROWS: usize = 16;
/// Beside a placeholder, less than this is a separator or a prefix.
const SHORTEST_PIECE: usize = 4;
/// The keys of these tables are names that the user chose.
const NAMED_TABLES: [&str; 5] = ["targets", "services", "operations", "counters", "data"];
/// These hold names and selectors, never values.
const WITHOUT_VALUES: [&str; 10] =
    ["capture", "select", "select_header", "workloads", "counts", "name", "service", "target", "file", "write"];
/// Kneepoint's flags that take `NAME=VALUE`.
const ASSIGNING_FLAGS: [&str; 4] = ["--var", "--base", "--candidate", "--try"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Literals {
    found: IndexSet<String>,
    /// Placeholders that stand where a secret does, such as `var.p` in `password = "{{var.p}}"`.
    secret_placeholders: BTreeSet<String>,
    /// The plan and the command line with markers, to look up whether a password such as `postgres` is there too.
    readable: String,
    /// Each secret in all its spellings.
    secrets: Secrets,
}

impl Literals {
    /// `plan` has a plan's tables, `vars` what overrides its variables, and `command` Kneepoint's own command line.
    pub fn of(plan: &Value, vars: &[(String, String)], command: &[String]) -> Self {
        let mut literals = Self::default();
        literals.learn(plan, vars, command);
        literals
    }

    pub(super) fn learn(&mut self, plan: &Value, vars: &[(String, String)], command: &[String]) {
        // This pass finds the placeholders, whose values may stand earlier in the plan.
        self.table(plan);
        let shown = (self.table(plan), self.command(command));
        let vars: Vec<String> = vars.iter().map(|(name, value)| self.var(name, value)).collect();
        self.readable = format!("{} {} {}", shown.0, shown.1.join(" "), vars.join(" "));
        self.secrets = Secrets::default();
        for secret in self.found.iter().take(MOST_TAGGED) {
            self.secrets.add_literal(secret, &marker::tagged(secret), &self.readable);
        }
    }

    /// What hides them in the words of a server or of a message.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn var(&mut self, name: &str, value: &str) -> String {
        let kind = self.kind_of_placeholder(&format!("var.{name}"), name);
        self.text(kind, value, TextOrigin::Setting)
    }

    /// Learns the first values of a data file's column, if it holds secrets. They are those that `check` sends.
    pub fn learn_column<'a>(&self, placeholder: &str, values: impl Iterator<Item = &'a str>, secrets: &mut Secrets) {
        let column = placeholder.rsplit('.').next().unwrap_or(placeholder);
        if self.kind_of_placeholder(placeholder, column).is_secret() {
            for value in values.take(MOST_ROWS) {
                secrets.add_literal(value, marker::UNTAGGED, &self.readable);
            }
        }
    }

    /// One line of a plan's file, which may be no valid TOML.
    pub fn line(&mut self, line: &str) -> String {
        let line = self.secrets.hide_known(line);
        self.text(NameKind::Other, &line, TextOrigin::Setting)
    }

    /// Kneepoint's own command line.
    pub fn command(&mut self, words: &[String]) -> Vec<String> {
        let (own, servers) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
        let mut shown = Vec::new();
        for (position, word) in own.iter().enumerate() {
            let previous = position.checked_sub(1).map_or("", |previous| &own[previous]);
            shown.push(match word.split_once('=') {
                Some((flag, value)) if word.starts_with("--") => format!("{flag}={}", self.flag_value(flag, value)),
                _ => self.flag_value(previous, word),
            });
        }
        shown.extend(self.arguments(servers, TextOrigin::Setting));
        shown
    }

    /// The value of one of Kneepoint's flags.
    pub fn flag_value(&mut self, flag: &str, value: &str) -> String {
        let assigns = ASSIGNING_FLAGS.contains(&flag);
        match value.split_once('=') {
            Some((name, list)) if flag == "--try" => {
                let values: Vec<String> = list.split(',').map(|value| self.var(name, value.trim())).collect();
                let is_unchanged = values.iter().eq(list.split(',').map(str::trim));
                if is_unchanged { value.to_owned() } else { format!("{name}={}", values.join(",")) }
            }
            Some((name, value)) if assigns => format!("{name}={}", self.var(name, value)),
            _ => self.text(
                NameKind::Other,
                value,
                if assigns || flag == "--url" { TextOrigin::Request } else { TextOrigin::Output },
            ),
        }
    }

    /// A plan's table of targets.
    pub fn targets(&mut self, targets: &Value) -> Value {
        self.entry("targets", targets, &Map::new())
    }

    /// A table whose keys are those of the plan format, or a list of such tables.
    fn table(&mut self, table: &Value) -> Value {
        match table {
            Value::Object(entries) => {
                entries.iter().map(|(key, value)| (key.clone(), self.entry(key, value, entries))).collect()
            }
            Value::Array(items) => items.iter().map(|item| self.table(item)).collect(),
            other => self.data(NameKind::Other, other, TextOrigin::Request),
        }
    }

    fn entry(&mut self, key: &str, value: &Value, siblings: &Map<String, Value>) -> Value {
        let sibling = |key: &str| siblings.get(key).and_then(Value::as_str).unwrap_or_default();
        if WITHOUT_VALUES.contains(&key) {
            return value.clone();
        }
        match (key, value) {
            (_, Value::Object(named)) if NAMED_TABLES.contains(&key) => {
                named.iter().map(|(name, table)| (name.clone(), self.table(table))).collect()
            }
            ("vars" | "generate", Value::Object(named)) => {
                let prefix = if key == "vars" { "var" } else { "generated" };
                let hidden = named.iter().map(|(name, value)| {
                    let kind = self.kind_of_placeholder(&format!("{prefix}.{name}"), name);
                    (name.clone(), self.data(kind, value, TextOrigin::Setting))
                });
                hidden.collect()
            }
            ("copy_of", _) => self.data(NameKind::Password, value, TextOrigin::Setting),
            ("each", _) => self.data(self.kind_of_placeholder(key, key), value, TextOrigin::Request),
            ("command" | "run", Value::Array(words)) => self.argument_list(words, TextOrigin::Setting),
            ("redis", Value::Array(words)) => self.argument_list(words, TextOrigin::Request),
            ("text", _) => {
                let file = sibling("write").rsplit('/').next().unwrap_or_default();
                let is_secret = names::kind_of(file).is_secret();
                self.data(if is_secret { NameKind::Password } else { NameKind::Other }, value, TextOrigin::Setting)
            }
            // Nothing says which of them the statement takes as the password.
            ("params", _) if sibling("sql").split(|c: char| !c.is_alphanumeric() && c != '_').any(is_secret_name) => {
                self.data(NameKind::Token, value, TextOrigin::Request)
            }
            ("query", Value::Object(_) | Value::Array(_)) => self.data(NameKind::Other, value, TextOrigin::Query),
            ("env" | "headers" | "metadata" | "vars", _) => self.data(NameKind::Other, value, TextOrigin::Setting),
            // Inside these, every key is the user's.
            ("json" | "form" | "query" | "multipart" | "equals" | "send" | "custom" | "params", _) => {
                self.data(NameKind::Other, value, TextOrigin::Request)
            }
            (_, Value::Object(_) | Value::Array(_)) => self.table(value),
            _ => self.data(names::kind_of(key), value, TextOrigin::Request),
        }
    }

    /// A value of the user's own, in which each key may name a secret.
    fn data(&mut self, kind: NameKind, value: &Value, origin: TextOrigin) -> Value {
        match value {
            Value::Object(fields) => {
                // As in `{ name = "token", value = "…" }`, and in a part of a form, `token = { content = "…" }`.
                let named = fields.get("name").or(fields.get("key")).and_then(Value::as_str).map(names::kind_of);
                let hidden = fields.iter().map(|(name, field)| {
                    let is_payload = ["value", "content"].contains(&name.as_str());
                    let outer = if is_payload { named.filter(|kind| kind.is_secret()).unwrap_or(kind) } else { kind };
                    (name.clone(), self.data(outer.of_member(name), field, origin))
                });
                hidden.collect()
            }
            Value::Array(items) => items.iter().map(|item| self.data(kind, item, origin)).collect(),
            Value::String(text) => self.text(kind, text, origin).into(),
            Value::Number(number) if kind.is_secret() || origin == TextOrigin::Query => {
                replaced(value, self.text(kind, &number.to_string(), origin))
            }
            _ => value.clone(),
        }
    }

    fn argument_list(&mut self, words: &[Value], origin: TextOrigin) -> Value {
        if words.iter().any(Value::is_array) {
            let each = words.iter().map(|list| self.argument_list(list.as_array().map_or(&[], Vec::as_slice), origin));
            return each.collect();
        }
        let texts: Vec<String> = words.iter().map(text_of).collect();
        words.iter().zip(self.arguments(&texts, origin)).map(|(word, shown)| replaced(word, shown)).collect()
    }

    /// The words of a program's command line, or with [`Origin::Request`] of a Redis command.
    fn arguments(&mut self, words: &[String], origin: TextOrigin) -> Vec<String> {
        let runs = |program: &str| {
            words.iter().any(|word| word.rsplit('/').next().is_some_and(|name| name.starts_with(program)))
        };
        let (is_redis_client, is_mysql) = (runs("redis-") || runs("valkey-"), runs("mysql") || runs("mariadb"));
        let is_redis = origin == TextOrigin::Request;
        let (mut shown, mut previous, mut logs_in) = (Vec::new(), "", false);
        for word in words {
            let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            let assignment = word.split_once('=').filter(|(name, value)| is_name(name) && !value.starts_with('='));
            let follows_name = (previous.starts_with('-') || is_redis) && !previous.contains('=');
            let (start, kind) = if word.starts_with("--") && assignment.is_none() {
                (0, NameKind::Other)
            } else if logs_in || (is_redis_client && previous == "-a") {
                (0, NameKind::Password)
            } else if is_mysql && word.starts_with("-p") {
                (2, NameKind::Password)
            } else if let ("-u" | "--user", Some(colon)) = (previous, word.find(':')) {
                (colon + 1, NameKind::Token)
            } else if follows_name && names::kind_of(previous) != NameKind::Other && !word.starts_with('-') {
                (0, names::kind_of(previous))
            } else if let Some((name, _)) = assignment {
                (name.len() + 1, names::kind_of(name))
            } else {
                (0, NameKind::Other)
            };
            shown.push(format!("{}{}", &word[..start], self.text(kind, &word[start..], origin)));
            logs_in |= is_redis && word.eq_ignore_ascii_case("auth");
            previous = word;
        }
        shown
    }

    fn kind_of_placeholder(&self, placeholder: &str, name: &str) -> NameKind {
        if self.secret_placeholders.contains(placeholder) { NameKind::Password } else { names::kind_of(name) }
    }

    fn text(&mut self, kind: NameKind, text: &str, origin: TextOrigin) -> String {
        let (mut shown, mut done) = (String::new(), 0);
        for secret in scan::secrets_in(kind, text, origin) {
            shown += &text[done..secret.start];
            done = secret.end;
            shown += &self.secret(&text[secret]);
        }
        // The same secret may stand in another place, where nothing marks it as one.
        self.secrets.hide_known(&(shown + &text[done..]))
    }

    /// Its placeholders stay, since they are no values.
    fn secret(&mut self, secret: &str) -> String {
        let (mut shown, mut rest) = (String::new(), secret);
        while !rest.is_empty() {
            let next = rest.char_indices().find_map(|(at, _)| Some(at..at + syntax::stand_in_length(&rest[at..])?));
            let stand_in = next.unwrap_or(rest.len()..rest.len());
            let literal = &rest[..stand_in.start];
            let is_whole = literal.len() == secret.len();
            if is_whole || literal.chars().filter(|c| c.is_alphanumeric()).count() >= SHORTEST_PIECE {
                let (number, _) = self.found.insert_full(literal.to_owned());
                shown += &if number < MOST_TAGGED { marker::tagged(literal) } else { marker::UNTAGGED.into() };
            } else {
                shown += literal;
            }
            if let Some(inside) = rest[stand_in.clone()].strip_prefix("{{") {
                self.secret_placeholders.extend(inside.split(['|', '}']).next().map(|name| name.trim().to_owned()));
            }
            shown += &rest[stand_in.clone()];
            rest = &rest[stand_in.end..];
        }
        shown
    }
}

fn is_secret_name(name: &str) -> bool {
    names::kind_of(name).is_secret()
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A number stays one unless it was hidden.
fn replaced(value: &Value, shown: String) -> Value {
    if text_of(value) == shown { value.clone() } else { shown.into() }
}
