//! Reads `{{...}}` in plan text, and knows which names mean something at each place in a plan.

use super::column::DataColumn;
use super::escaping::Escaping;
use super::filter::Filter;
use super::scope::Scope;
use super::template::{Slot, SlotSource, Template, TimeFormat};
use super::value::{Type, Typed};
use indexmap::IndexMap;
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

const MAX_RANDOM_TEXT: usize = 16 << 20;
pub(crate) const LITERAL_BRACES: &str = r#"{{"{{"}}"#;

/// The placeholders that have a meaning at one place in a plan.
#[derive(Clone, Debug, Default)]
pub struct Placeholders {
    /// Values known before the gate, by full name: `dir`, `port.peer`, `var.bin`, `env.TOKEN`, `captured.seeded`.
    pub(crate) fixed: IndexMap<String, String>,
    /// The types of those that seeding has captured.
    pub(crate) types: IndexMap<String, Type>,
    /// A worker's own values: the slot of each full name.
    pub(crate) locals: IndexMap<String, usize>,
    /// Data columns by full name, each with its file's number.
    pub(crate) data: IndexMap<String, (usize, Arc<DataColumn>)>,
    pub(crate) each: Option<Arc<[String]>>,
    /// Every name that seeding or a worker's setup captures, whether or not it has yet.
    pub(crate) captured_before_gate: BTreeSet<String>,
    pub(crate) keeps_cookies: bool,
    /// The text is sent with every call, the first one too.
    pub(crate) cookies_are_optional: bool,
    pub(crate) plan_dir: PathBuf,
    /// The plan is being checked: no trial exists, so ports, directories and captures are stand-ins.
    pub(crate) checking: bool,
}

/// A stretch of plan text.
#[derive(Debug, PartialEq, Eq)]
enum Piece<'a> {
    Literal(&'a str),
    /// What stands between the braces, trimmed.
    Placeholder(&'a str),
}

fn split(mut text: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some(start) = text.find("{{") {
        // In `{{{x}}}` the outer braces are text, as a JSON body needs.
        let start = start + text[start + 2..].bytes().take_while(|&byte| byte == b'{').count();
        let (before, rest) = text.split_at(start);
        pieces.push(Piece::Literal(before));
        if let Some(after) = rest.strip_prefix(LITERAL_BRACES) {
            pieces.push(Piece::Literal("{{"));
            text = after;
            continue;
        }
        let (inside, after) = rest[2..]
            .split_once("}}")
            .ok_or_else(|| format!("`{{{{` is never closed; write {LITERAL_BRACES} for two literal braces"))?;
        pieces.push(Piece::Placeholder(inside.trim()));
        text = after;
    }
    pieces.push(Piece::Literal(text));
    pieces.retain(|piece| *piece != Piece::Literal(""));
    Ok(pieces)
}

impl Placeholders {
    /// Reads plan text. Values are put in as they are, so the protocol must frame or escape them.
    /// The error says what is wrong; Kneepoint adds the file and line.
    pub fn text(&self, text: &str) -> Result<Template, String> {
        self.read(text, Escaping::Raw, Escaping::Raw)
    }

    /// Reads a TOML value as a JSON document, in which every value is escaped.
    pub fn json(&self, value: &Value) -> Result<Template, String> {
        let mut template = Template::default();
        self.push_json(value, &mut template)?;
        Ok(template)
    }

    /// Reads plan text that is data from end to end, so all of it is escaped as `escaping` says.
    pub(crate) fn escaped(&self, text: &str, escaping: Escaping) -> Result<Template, String> {
        self.read(text, escaping, escaping)
    }

    /// Reads plan text, with one escaping for what is written out and one for the values put in.
    fn read(&self, text: &str, literals: Escaping, values: Escaping) -> Result<Template, String> {
        let mut template = Template::default();
        for piece in split(text)? {
            match piece {
                Piece::Literal(text) => {
                    let mut escaped = Vec::new();
                    literals.escape(text.as_bytes(), &mut escaped).map_err(|e| e.0)?;
                    template.push_literal(escaped);
                }
                Piece::Placeholder(inside) => self.push_placeholder(inside, values, &mut template)?,
            }
        }
        Ok(template)
    }

    /// Reads an HTTP path. A value inside it is data; a value that is all of it is a path with its query.
    pub(crate) fn request_path(&self, text: &str) -> Result<Template, String> {
        if text.starts_with('/') {
            return Ok(self.read(text, Escaping::Raw, Escaping::Url)?.with_legal_literals());
        }
        let [Piece::Placeholder(inside)] = split(text)?[..] else {
            return Err(format!(
                "the path `{text}` must start with `/`, or be one placeholder and nothing else; the host and \
                 port come from the target"
            ));
        };
        // What seeding will capture is not known yet, and `each` may hold it.
        let is_seeded = |name: &str| name.starts_with("captured.") && self.fixed.contains_key(name);
        let stands_in =
            self.checking && (is_seeded(inside) || (inside == "each" && self.fixed.keys().any(|name| is_seeded(name))));
        match self.source(name_of(inside)) {
            Ok(source) if source.is_plain() => Err(format!("`{text}` is never a path; write `/{text}`")),
            Ok(_) if stands_in => self.text("/"),
            _ => self.read(text, Escaping::Raw, Escaping::Path),
        }
    }

    /// Refuses a header of `connection.headers` whose value only some calls have.
    pub(crate) fn check_shared_header(&self, header: &str, text: &str) -> Result<(), String> {
        let of_an_operation =
            |name: &String| ["each", "generated.", "captured."].iter().any(|kind| name.starts_with(kind));
        let mut names = mentioned(&text.into()).into_iter().filter(of_an_operation);
        match names.find_map(|name| Some((self.source(&name).err()?, name))) {
            Some((cause, name)) => Err(format!(
                "header `{header}`: `{{{{{name}}}}}` {cause} (`connection.headers` go with every call, readiness and \
                 seeding included, so a value of one operation belongs in that call's own `headers`)"
            )),
            None => Ok(()),
        }
    }

    /// Fills in text that must be the same for every call.
    pub(crate) fn constant(&self, text: &str) -> Result<String, String> {
        let template = self.text(text)?;
        if template.constant().is_none() {
            return Err(
                "a placeholder that changes from call to call cannot be used here; use dir, plan_dir, port, var or env"
                    .into(),
            );
        }
        template.render_string(&mut Scope::blank()).map_err(|e| e.0)
    }

    /// A path from the plan. A relative one counts from the plan's folder.
    pub(crate) fn path(&self, text: &str) -> Result<PathBuf, String> {
        Ok(self.plan_dir.join(self.constant(text)?))
    }

    /// The slot of a worker's own value. A name that is given again keeps its slot.
    pub(crate) fn add_local(&mut self, name: &str) -> usize {
        let next = self.locals.len();
        *self.locals.entry(name.to_owned()).or_insert(next)
    }

    /// Whether the text needs a value that a later step captures, as a token's header does during the login.
    pub(crate) fn awaits_capture(&self, text: &str) -> bool {
        let is_known = |name: &String| self.fixed.contains_key(name) || self.locals.contains_key(name);
        mentioned(&text.into()).iter().any(|name| self.captured_before_gate.contains(name) && !is_known(name))
    }

    fn push_json(&self, value: &Value, template: &mut Template) -> Result<(), String> {
        let separator = |position: usize| if position == 0 { "" } else { "," };
        match value {
            Value::String(text) => match split(text)?.as_slice() {
                // TOML has no way to write it.
                [Piece::Placeholder("null")] => template.push_literal("null"),
                [Piece::Placeholder(inside)]
                    if matches!(Filter::chain(inside)?[..], [.., Filter::Number | Filter::Json]) =>
                {
                    self.push_placeholder(inside, Escaping::Raw, template)?
                }
                _ => self.push_json_string(text, template)?,
            },
            Value::Array(items) => {
                template.push_literal("[");
                for (position, item) in items.iter().enumerate() {
                    template.push_literal(separator(position));
                    self.push_json(item, template)?;
                }
                template.push_literal("]");
            }
            Value::Object(members) => {
                template.push_literal("{");
                for (position, (key, member)) in members.iter().enumerate() {
                    template.push_literal(separator(position));
                    self.push_json_string(key, template)?;
                    template.push_literal(":");
                    self.push_json(member, template)?;
                }
                template.push_literal("}");
            }
            _ => template.push_literal(value.to_string()),
        }
        Ok(())
    }

    fn push_json_string(&self, text: &str, template: &mut Template) -> Result<(), String> {
        template.push_literal("\"");
        template.append(self.escaped(text, Escaping::JsonString)?);
        template.push_literal("\"");
        Ok(())
    }

    fn push_placeholder(&self, inside: &str, escaping: Escaping, template: &mut Template) -> Result<(), String> {
        let filters = Filter::chain(inside)?;
        let escaping = if filters.contains(&Filter::Raw) { escaping.relaxed() } else { escaping };
        let source = self.source(name_of(inside)).map_err(|cause| format!("`{{{{{inside}}}}}` {cause}"))?;
        let slot = Slot { source, filters, escaping };
        // A trial tries `each` again, now with what seeding has captured.
        let checked =
            if self.checking || matches!(slot.source, SlotSource::Each(_)) { slot.check_values() } else { Ok(()) };
        checked.and_then(|()| template.push_slot(slot)).map_err(|e| format!("`{{{{{inside}}}}}`: {e}"))
    }

    fn source(&self, name: &str) -> Result<SlotSource, String> {
        if let Some(&slot) = self.locals.get(name) {
            return Ok(SlotSource::Local(slot));
        }
        if let Some(text) = self.fixed.get(name).cloned() {
            return Ok(SlotSource::Fixed(Typed { text, of: self.types.get(name).copied().unwrap_or_default() }));
        }
        if let Some(name) = name.strip_prefix("cookie.") {
            if !self.keeps_cookies {
                return Err("needs cookies; remove `cookies = false` from `connection`".into());
            }
            return Ok(SlotSource::Cookie { name: name.into(), is_optional: self.cookies_are_optional });
        }
        if let Some((file, column)) = self.data.get(name) {
            return Ok(SlotSource::Data { file: *file, column: column.clone() });
        }
        match name.split_whitespace().collect::<Vec<_>>().as_slice() {
            ["worker"] => Ok(SlotSource::Worker),
            ["seq"] => Ok(SlotSource::Seq),
            ["unique"] => Ok(SlotSource::Unique),
            ["uuid"] => Ok(SlotSource::Uuid),
            ["now"] => Ok(SlotSource::Now(TimeFormat::Rfc3339)),
            ["now.seconds"] => Ok(SlotSource::Now(TimeFormat::Seconds)),
            ["now.ms"] => Ok(SlotSource::Now(TimeFormat::Milliseconds)),
            ["null"] => Err("must be a whole string inside `json` or `equals`".into()),
            ["each"] => {
                self.each.clone().map(SlotSource::Each).ok_or_else(|| "needs an `each` list on its operation".into())
            }
            ["random.text", length] if let Ok(length @ 1..=MAX_RANDOM_TEXT) = length.parse() => {
                Ok(SlotSource::RandomText(length))
            }
            ["random.text", ..] => {
                Err(format!("needs one length from 1 to {MAX_RANDOM_TEXT}, as in `{{{{random.text 64}}}}`"))
            }
            ["random.int", low, high]
                if let (Ok(low), Ok(high)) = (low.parse(), high.parse())
                    && low <= high =>
            {
                Ok(SlotSource::RandomInt(low, high))
            }
            ["random.int", ..] => Err("needs two integers, the lower first, as in `{{random.int 1 100}}`".into()),
            _ => Err(self.why_unknown(name)),
        }
    }

    fn why_unknown(&self, name: &str) -> String {
        let built_in =
            ["worker", "seq", "unique", "uuid", "now", "now.seconds", "now.ms", "each", "random.text", "random.int"];
        let known =
            self.fixed.keys().chain(self.locals.keys()).chain(self.data.keys()).map(String::as_str).chain(built_in);
        let hint = crate::humanize::did_you_mean(name.split_whitespace().next().unwrap_or(name), known);
        match name.split_once('.') {
            Some(("var", var)) => format!("has no value; add `{var}` to [vars] or pass --var {var}=VALUE{hint}"),
            Some(("env", variable)) => format!("has no value; set {variable} in the environment"),
            Some(("captured", _)) => format!("is not captured by any step before this one{hint}"),
            Some(("generated", _)) => format!("is not in this operation's `generate` table{hint}"),
            Some(("url" | "user" | "password" | "database", _)) => {
                format!("names no service whose `use` gives it one{hint}")
            }
            Some(("data", _)) => format!("names no column of a data file{hint}"),
            _ => format!("is not a placeholder here{hint}"),
        }
    }
}

fn name_of(inside: &str) -> &str {
    inside.split_once('|').map_or(inside, |(name, _)| name.trim())
}

/// What stands between the braces of each placeholder.
fn insides(text: &str) -> impl Iterator<Item = &str> {
    split(text).unwrap_or_default().into_iter().filter_map(|piece| match piece {
        Piece::Placeholder(inside) => Some(inside),
        Piece::Literal(_) => None,
    })
}

/// The names of the placeholders in a text that have no filter.
pub(crate) fn unfiltered(text: &str) -> impl Iterator<Item = &str> {
    insides(text).filter(|inside| !inside.contains('|'))
}

/// The name of every placeholder in a part of a plan. Malformed text is left for its own check.
pub(crate) fn mentioned(written: &Value) -> BTreeSet<String> {
    let in_text = |text: &str| -> BTreeSet<String> { insides(text).map(|inside| name_of(inside).to_owned()).collect() };
    match written {
        Value::String(text) => in_text(text),
        Value::Array(items) => items.iter().flat_map(mentioned).collect(),
        Value::Object(members) => {
            members.iter().flat_map(|(key, member)| mentioned(member).into_iter().chain(in_text(key))).collect()
        }
        _ => BTreeSet::new(),
    }
}

#[cfg(test)]
mod tests;
