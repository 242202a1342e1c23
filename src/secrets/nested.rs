//! The values in a configuration file that do not simply follow their names: those on later lines, in lists and in elements.
//!
//! A plan's files hold placeholders and may be of any dialect, so no strict parser would take them.

use super::names::{self, NameKind};
use super::syntax::{opens_a_block, quoted, stand_in_length};
use regex::{Match, regex};
use std::ops::Range;

/// A value, with the kind of the name that it stands under.
type NamedValue = (NameKind, Range<usize>);

pub(super) fn values_in(text: &str) -> Vec<NamedValue> {
    [indented(text), bracketed(text), in_elements(text), in_pairs(text)].concat()
}

/// A key of YAML or INI, to which the more deeply indented lines after it belong.
struct OpenKey {
    column: usize,
    kind: NameKind,
    /// Those lines are its text, whatever they look like.
    holds_text: bool,
}

fn indented(text: &str) -> Vec<NamedValue> {
    let (mut found, mut open) = (Vec::new(), Vec::<OpenKey>::new());
    if !text.contains('\n') {
        return found;
    }
    let lines = regex!(r#"(?mR)^([ \t]*(?:-[ \t]+)*)((?:["']?([A-Za-z0-9_.-]+)["']?[ \t]*(:$|:[ \t]|=)[ \t]*)?(.*))"#);
    for line in lines.captures_iter(text) {
        let (Some(content), Some(value)) = (line.get(2), line.get(5)) else { continue };
        let (column, is_assignment) = (line[1].len(), line.get(4).is_some_and(|sign| sign.as_str() == "="));
        let is_in_text = open.last().is_some_and(|key| key.holds_text && key.column < column);
        if content.is_empty() || (content.as_str().starts_with('#') && !is_in_text) {
            continue;
        }
        open.retain(|key| key.column < column);
        let outer = open.last().map_or(NameKind::Other, |key| key.kind);
        // The `=` that ends base64 assigns nothing.
        let has_key = line.get(3).is_some() && !(is_assignment && outer.is_secret());
        let opens_bracket = value.as_str().starts_with(['[', '{']) && stand_in_length(value.as_str()).is_none();
        if is_in_text {
            found.push((outer, content.range()));
        } else if !has_key {
            found.push((outer, scalar(text, content)));
        } else if !opens_bracket {
            let (kind, is_block) = (outer.of_member(&line[3]), opens_a_block(value.as_str()));
            open.push(OpenKey { column, kind, holds_text: kind != NameKind::Other && (is_block || is_assignment) });
            if !is_block && !is_assignment && !value.as_str().starts_with('#') {
                found.push((kind, scalar(text, value)));
            }
        }
    }
    found.retain(|(_, value)| text[value.clone()].contains(char::is_alphanumeric));
    found
}

fn scalar(text: &str, line: Match<'_>) -> Range<usize> {
    let bare = line.start()..line.start() + line.as_str().trim_end_matches([',', ' ']).len();
    quoted(&text[..line.end()], line.start()).unwrap_or(bare)
}

/// The lists and objects of JSON, TOML and YAML, and strings that start or go on in a later line.
fn bracketed(text: &str) -> Vec<NamedValue> {
    let tokens = regex!(
        r#"(?sx)
        (?: """(.*?)""" | '''(.*?)''' | "((?:[^"\\\n]|\\.)*)" | '([^'\n]*)'
          | (?<bare>(?:\{\{[^{}]*\}\}|[^\x00-\x20,:=\[\]{}"'])+) )
        (?<sign>[\x20\t]*(?:=>|[:=]))?
        | [\[\]{}]"#
    );
    let mut found = Vec::new();
    // For each open bracket, the kind of its name and whether it is a list.
    let mut open: Vec<(NameKind, bool)> = Vec::new();
    let (mut key, mut done) = (None, 0);
    for token in tokens.captures_iter(text) {
        let whole = token.get_match();
        // What starts a line after `password =` is the next setting or section.
        if open.is_empty() && text[done..whole.start()].contains('\n') {
            key = None;
        }
        done = whole.end();
        let (outer, is_list) = open.last().copied().unwrap_or((NameKind::Other, false));
        let kind = key.take().unwrap_or(if is_list { outer } else { NameKind::Other });
        let Some(word) = token.iter().skip(1).flatten().next() else {
            if ["[", "{"].contains(&whole.as_str()) {
                open.push((kind, whole.as_str() == "["));
            } else {
                open.pop();
            }
            continue;
        };
        if token.name("sign").is_some() && !is_list {
            key = Some(outer.of_member(word.as_str()));
        } else if token.name("bare").is_none() || outer.is_secret() {
            found.push((kind, word.range()));
        }
    }
    found
}

fn in_elements(text: &str) -> Vec<NamedValue> {
    let nodes =
        regex!(r"(?s)<!\[CDATA\[(?<data>.*?)\]\]>|<(?<end>/)?(?<tag>[A-Za-z0-9_.:-]+)(?<rest>[^<>]*)>|(?<text>[^<]+)");
    let attributes = regex!(r#"[ \t\n](name|key|value) *= *(?:"([^"]*)"|'([^']*)')"#);
    let (mut found, mut open) = (Vec::new(), Vec::new());
    for node in nodes.captures_iter(text) {
        let outer = open.last().copied().unwrap_or(NameKind::Other);
        let closed_text = node.name("text").filter(|content| text[content.end()..].starts_with("</"));
        if let Some(content) = node.name("data").or(closed_text) {
            found.push((outer, content.range()));
        } else if node.name("end").is_some() {
            open.pop();
        } else if let Some(rest) = node.name("rest") {
            let (mut kind, mut value) = (outer.of_member(&node["tag"]), None);
            for attribute in attributes.captures_iter(rest.as_str()) {
                let Some(content) = attribute.get(2).or(attribute.get(3)) else { continue };
                if &attribute[1] == "value" {
                    value = Some(rest.start() + content.start()..rest.start() + content.end());
                } else if names::kind_of(content.as_str()).is_secret() {
                    kind = names::kind_of(content.as_str());
                }
            }
            found.extend(value.map(|value| (kind, value)));
            if !rest.as_str().ends_with('/') {
                open.push(kind);
            }
        }
    }
    found
}

/// A `name` and then a `value`, as Kubernetes and Hadoop write a setting.
fn in_pairs(text: &str) -> Vec<NamedValue> {
    let pairs = regex!(
        r#"(?x)
        (?:name|key) (?:["']?\x20*[:=]\x20*["']?|>) ([A-Za-z0-9_.-]+) (?:["']|</[a-z]+>)? [\x00-\x20,]*
        ["'<]? value (?:["']?\x20*[:=]\x20*|>) (?: "((?:[^"\\]|\\.)*)" | '([^']*)' | ([^\r\n<]+) )"#
    );
    let mut found = Vec::new();
    for pair in pairs.captures_iter(text) {
        found.extend(pair.iter().skip(2).flatten().map(|value| (names::kind_of(&pair[1]), value.range())));
    }
    found
}
