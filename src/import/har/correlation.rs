//! Finds the reply that gave a value which a later request used.

use super::entry::Exchange;
use super::offers::{Extraction, LONGEST_SELECT, Offer, Offers};
use crate::import::draft::identifier;
use crate::import::json::is_an_id;
use crate::import::recorded::header;
use crate::import::secrets::{has_token, is_password, is_secret};
use regex::Regex;
use serde_json::{Value, json};
use std::collections::HashSet;

/// Each value that no reply offers is looked for in the text of them all, until this much has been read.
const MOST_SEARCHED_BYTES: usize = 1 << 30;
const MOST_CAPTURES: usize = 1_000;

#[derive(Default)]
pub(super) struct Replies<'a> {
    replies: Vec<(&'a Exchange, &'a Offers)>,
    /// Of the request whose values are being looked up.
    pub path: &'a str,
    /// What was sent before any reply held it is the user's own, however often it is echoed.
    typed: HashSet<String>,
    /// Each capture's step, name and selector.
    captures: Vec<(usize, String, Value)>,
    searched_bytes: usize,
}

/// The hidden field by which Django, Spring, Rails, Laravel or ASP.NET knows its own forms.
fn guards_a_form(name: &str) -> bool {
    ["csrfmiddlewaretoken", "_csrf", "csrf_token", "authenticity_token", "_token", "__RequestVerificationToken"]
        .contains(&name)
}

/// Unlikely to stand in two places by chance.
fn is_distinctive(value: &str) -> bool {
    let (has_digit, is_one_word) = (value.contains(|c: char| c.is_ascii_digit()), !value.contains([' ', '/']));
    value.len() >= 20 && !value.contains(' ') && !value.contains("://") && !value.starts_with('/')
        || (value.len() >= 6 && has_digit && is_one_word)
}

impl<'a> Replies<'a> {
    pub fn add(&mut self, exchange: &'a Exchange, offers: &'a Offers) {
        self.replies.push((exchange, offers));
    }

    pub fn captures(self) -> Vec<(usize, String, Value)> {
        self.captures
    }

    /// Whether it has stopped looking.
    pub fn is_exhausted(&self) -> bool {
        self.searched_bytes > MOST_SEARCHED_BYTES || self.captures.len() == MOST_CAPTURES
    }

    /// `name` is empty for a segment of the path.
    pub fn placeholder(&mut self, name: &str, value: &str) -> Option<String> {
        if value.is_empty() || is_password(name) {
            return None;
        }
        let found = self.offered(name, value).or_else(|| self.searched(name, value));
        match found {
            Some((_, cookie, Extraction::Cookie)) => Some(format!("{{{{cookie.{cookie}}}}}")),
            Some((_, cookie, Extraction::DecodedCookie)) => Some(format!("{{{{cookie.{cookie} | url_decode}}}}")),
            Some((step, name, Extraction::Select(select))) if self.captures.len() < MOST_CAPTURES => {
                Some(format!("{{{{captured.{}}}}}", self.capture(step, &name, select)))
            }
            _ => {
                self.typed.insert(value.into());
                None
            }
        }
    }

    /// The step of the newest reply that offers the value, its name there, and how to get it.
    fn offered(&self, name: &str, value: &str) -> Option<(usize, String, Extraction)> {
        let (is_own, is_number) = (self.typed.contains(value), value.bytes().all(|byte| byte.is_ascii_digit()));
        let (names_a_secret, names_an_id) = (is_secret(name), name.is_empty() || is_an_id(name));
        let fits = |offer: &&Offer| {
            if names_a_secret || is_secret(&offer.name) {
                !is_own && (value.len() > 2 || offer.name == name)
            } else {
                (is_distinctive(value) && !is_own) || (names_an_id && is_an_id(&offer.name) && (is_number || !is_own))
            }
        };
        self.replies.iter().enumerate().rev().find_map(|(step, (_, offers))| {
            let offer = offers.with_value(value).iter().find(fits)?;
            // Whether a new cookie will need decoding does not show in one that happens to have no `%`.
            let is_laravels = matches!(offer.source, Extraction::Cookie) && offer.name == "XSRF-TOKEN";
            Some((
                step,
                offer.name.clone(),
                if is_laravels && !value.contains('%') { Extraction::DecodedCookie } else { offer.source.clone() },
            ))
        })
    }

    fn searched(&mut self, name: &str, value: &str) -> Option<(usize, String, Extraction)> {
        let is_in_a_link =
            name.is_empty() && (value.bytes().all(|byte| byte.is_ascii_digit()) || is_distinctive(value));
        let is_a_token = is_secret(name) || (value.len() >= 16 && is_distinctive(value));
        if self.typed.contains(value) || !(is_in_a_link || is_a_token || guards_a_form(name)) {
            return None;
        }
        for (step, (exchange, _)) in self.replies.iter().enumerate().rev() {
            let location = header(&exchange.reply_headers, "location").unwrap_or_default();
            let select = if guards_a_form(name) && exchange.is_a_lost_page() {
                Some(json!({ "css": format!("input[name='{name}']"), "attribute": "value" }))
            } else if self.is_exhausted() {
                None
            } else {
                self.searched_bytes += exchange.reply.len();
                if !exchange.reply.contains(value) && !location.contains(value) {
                    continue;
                }
                // About what making a regex costs.
                self.searched_bytes += 256 << 10;
                if is_in_a_link { in_a_link(exchange, value, self.path) } else { in_the_text(exchange, value) }
            };
            if let Some(select) = select {
                return Some((step, if name.is_empty() { "id" } else { name }.into(), Extraction::Select(select)));
            }
        }
        None
    }

    fn capture(&mut self, step: usize, name: &str, select: Value) -> String {
        if let Some((_, name, _)) = self.captures.iter().find(|(at, _, known)| (*at, known) == (step, &select)) {
            return name.clone();
        }
        let taken: HashSet<&str> = self.captures.iter().map(|(_, name, _)| name.as_str()).collect();
        let name = identifier(name, |name| taken.contains(name));
        self.captures.push((step, name.clone(), select));
        name
    }
}

/// A segment of a path that a reply redirected or linked to. Any id in such a link will do.
fn in_a_link(exchange: &Exchange, value: &str, path: &str) -> Option<Value> {
    let at = path.split('/').position(|segment| segment == value)?;
    let any = if value.bytes().all(|byte| byte.is_ascii_digit()) { r"\d+" } else { r"[\w.~-]+" };
    let before = path.split('/').take(at).map(|segment| {
        if segment.contains(|c: char| c.is_ascii_digit()) {
            r"[\w.~-]+".into()
        } else {
            regex::escape(segment).replace(r"\-", "-")
        }
    });
    let pattern = format!("{}/({any})", before.collect::<Vec<_>>().join("/"));
    if at <= 1 || pattern.len() >= LONGEST_SELECT {
        return None;
    }
    let regex = Regex::new(&pattern).ok()?;
    let first_in = |text: &str| regex.captures(text).map(|found| found[1].to_owned());
    match header(&exchange.reply_headers, "location").and_then(first_in) {
        Some(found) if found == value => Some(json!({ "header": "Location", "regex": pattern })),
        _ => (regex.captures_iter(&exchange.reply).any(|found| &found[1] == value) && any == r"\d+"
            || first_in(&exchange.reply).as_deref() == Some(value))
        .then(|| json!({ "regex": pattern })),
    }
}

/// A token anywhere in a page or a redirect, known by the name that stands before it.
fn in_the_text(exchange: &Exchange, value: &str) -> Option<Value> {
    let pattern_in = |text: &str| {
        let before = &text[..text.find(value)?];
        let name_end = before.trim_end_matches(|c: char| !c.is_ascii_alphabetic()).len();
        let lead =
            &before[before[..name_end].trim_end_matches(|c: char| c.is_ascii_alphabetic() || "_-".contains(c)).len()..];
        if value.len() < 6 || lead.len() >= 60 || has_token(lead) {
            return None;
        }
        let pattern = format!(r"{}([\w.~+/=:-]+)", regex::escape(lead));
        let finds_it = Regex::new(&pattern).ok()?.captures(text).is_some_and(|found| &found[1] == value);
        finds_it.then_some(pattern)
    };
    let redirect = header(&exchange.reply_headers, "location").and_then(pattern_in);
    redirect
        .map(|pattern| json!({ "header": "Location", "regex": pattern }))
        .or_else(|| Some(json!({ "regex": pattern_in(&exchange.reply)? })))
}
