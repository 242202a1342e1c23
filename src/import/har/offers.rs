//! The values in a reply that a plan can get again.

use super::entry::Exchange;
use crate::driver::html::{ParsedHtml, Selector};
use crate::import::json::leaves;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};

const MOST_OFFERS: usize = 10_000;
/// Under more names than this, a value is too common to tell anything.
const MOST_NAMES: usize = 16;
pub(super) const LONGEST_SELECT: usize = 500;

pub(super) struct Offer {
    pub name: String,
    pub source: Extraction,
}

#[derive(Clone)]
pub(super) enum Extraction {
    Cookie,
    /// A cookie without its percent-encoding, which is how Laravel wants it back.
    DecodedCookie,
    Select(Value),
}

/// By their values.
#[derive(Default)]
pub(super) struct Offers {
    by_value: HashMap<String, Vec<Offer>>,
    /// Why the body could not be read.
    pub unread: Option<String>,
}

fn is_plain(name: &str) -> bool {
    (1..LONGEST_SELECT / 2).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:[]$".contains(c))
}

impl Offers {
    pub fn of(exchange: &Exchange) -> Self {
        let mut offers = Self::default();
        if let Some(document) = exchange.json_reply() {
            for leaf in leaves(&document, MOST_OFFERS) {
                if leaf.path.len() < LONGEST_SELECT && !leaf.path.contains("{{") {
                    offers.add(leaf.key, &leaf.text, Extraction::Select(leaf.path.into()));
                }
            }
        } else if exchange.has_too_much_json() {
            offers.unread = Some("it has too many to look through".into());
        } else if exchange.reply.trim_start().starts_with('<') {
            offers.unread = offers.add_hidden_fields(&exchange.reply).err().map(|failure| failure.detail.to_string());
        }
        for (name, value) in exchange.cookies_set().filter(|(name, _)| is_plain(name)) {
            offers.add(name, value, Extraction::Cookie);
            offers.add(name, &percent_decode_str(value).decode_utf8_lossy(), Extraction::DecodedCookie);
        }
        for (name, value) in &exchange.reply_headers {
            if !is_plain(name) || name.eq_ignore_ascii_case("set-cookie") {
                continue;
            }
            match value.strip_prefix("Bearer ") {
                Some(token) => {
                    offers.add(name, token, Extraction::Select(json!({ "header": name, "regex": "Bearer (.+)" })))
                }
                None => offers.add(name, value, Extraction::Select(json!({ "header": name }))),
            }
        }
        offers
    }

    pub fn with_value(&self, value: &str) -> &[Offer] {
        self.by_value.get(value).map_or(&[], Vec::as_slice)
    }

    /// Of the offers with one name and one value, only the first is ever taken.
    fn add(&mut self, name: &str, value: &str, source: Extraction) {
        let known = self.by_value.entry(value.into()).or_insert_with(|| Vec::with_capacity(1));
        if known.len() < MOST_NAMES && known.iter().all(|offer| offer.name != name) {
            known.push(Offer { name: name.into(), source });
        }
    }

    fn add_hidden_fields(&mut self, page: &str) -> Result<(), crate::driver::Failure> {
        let (page, mut seen) = (ParsedHtml::parse(page)?, HashSet::new());
        let selector = Selector::parse("input[type=hidden i], meta").expect("it is a selector");
        for element in page.select(&selector).take(MOST_OFFERS) {
            let element = element?;
            let (tag, attribute) =
                if element.value().name() == "meta" { ("meta", "content") } else { ("input", "value") };
            let Some((name, value)) = element.attr("name").zip(element.attr(attribute)) else { continue };
            // A selector takes the first of its name.
            if is_plain(name) && seen.insert((tag, name)) {
                self.add(
                    name,
                    value,
                    Extraction::Select(json!({ "css": format!("{tag}[name='{name}']"), "attribute": attribute })),
                );
            }
        }
        Ok(())
    }
}
