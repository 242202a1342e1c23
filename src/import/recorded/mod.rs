//! A request that was really made, as a plan's call. What the call cannot repeat is listed as left out.

mod body;
pub(super) mod graphql;
mod headers;
pub(super) mod multipart;

pub(super) use body::{FORM, MAX_BODY_BYTES, MAX_BODY_DEPTH, plan_json};
pub(super) use headers::{header, share_one_login};

use super::draft::{Draft, DraftStep};
use super::secrets::{Redactor, escaped, is_marked};
use crate::humanize::cut;
use crate::placeholder::escaping::in_url;
use indexmap::IndexMap;
use multipart::RecordedPart;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use url::Url;

const LONGEST_LABEL: usize = 100;
/// Of a URL and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;

pub(super) struct RecordedRequest {
    pub method: String,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: RecordedBody,
}

#[derive(Default)]
pub(super) enum RecordedBody {
    #[default]
    None,
    Bytes(Vec<u8>),
    File(String),
    Parts(Vec<RecordedPart>),
}

/// Gives the placeholder for a value that an earlier reply gave, from its name and its text.
pub(super) type Lookup<'a> = &'a dyn Fn(&str, &str) -> Option<String>;

/// A URL as people type it, with or without its scheme. A port in a variable is of no use to a plan.
pub(super) fn http_url(text: &str) -> Option<Url> {
    let (scheme, rest) = match text.split_once("://") {
        Some((scheme, rest)) if !scheme.contains(['/', '?']) => (if is_marked(scheme) { "http" } else { scheme }, rest),
        _ => ("http", text),
    };
    let (authority, target) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let authority = match authority.rsplit_once(':') {
        Some((host, port)) if is_marked(port) && !port.contains('@') => host,
        _ => authority,
    };
    // The parser would take a backslash for a slash, as only browsers do.
    let url = Url::parse(&format!("{scheme}://{authority}{}", target.replace('\\', "%5C"))).ok()?;
    (["http", "https"].contains(&url.scheme()) && !authority.is_empty()).then_some(url)
}

/// Of the URLs whose origin is the commonest, the first.
pub(super) fn of_commonest_origin<'a>(urls: impl Iterator<Item = &'a Url>) -> Option<Url> {
    let mut counts = IndexMap::new();
    for url in urls {
        counts.entry(url.origin()).or_insert((0, url)).0 += 1;
    }
    counts.values().rev().max_by_key(|(count, _)| *count).map(|(_, url)| (*url).clone())
}

impl RecordedRequest {
    pub fn label(&self, redactor: &mut Redactor) -> String {
        cut(&redactor.hidden(&cut(&format!("{} {}", self.method, self.url.path()), MAX_HEAD_BYTES)), LONGEST_LABEL)
    }
}

pub(super) struct Translator<'a> {
    pub redactor: &'a mut Redactor,
    pub draft: &'a mut Draft,
    lookup: Lookup<'a>,
    /// Every request has the same Basic login, so the plan can say it once.
    shares_login: bool,
    /// The plan text for the path of each URL so far, for a `Referer` that names it.
    paths: HashMap<String, String>,
    /// Of the request that is being translated.
    label: String,
}

impl<'a> Translator<'a> {
    pub fn new(redactor: &'a mut Redactor, draft: &'a mut Draft, lookup: Lookup<'a>, shares_login: bool) -> Self {
        Self { redactor, draft, lookup, shares_login, paths: HashMap::new(), label: String::new() }
    }

    pub fn step(&mut self, request: &RecordedRequest) -> Result<DraftStep, String> {
        http::Method::from_bytes(request.method.as_bytes()).map_err(|_| "it has no HTTP method")?;
        let header_bytes: usize = request.headers.iter().map(|(name, value)| name.len() + value.len() + 1).sum();
        if request.url.as_str().len() + header_bytes > MAX_HEAD_BYTES {
            return Err(format!("its URL and headers are over the limit of {} KiB", MAX_HEAD_BYTES >> 10));
        }
        let path = self.path(&request.url);
        // Not from the URL, which may hold a token that has become a capture.
        let route = self.redactor.unmarked(path.split('?').next().unwrap_or(&path)).replace("{{captured.", "{{");
        self.label = cut(&format!("{} {route}", request.method), LONGEST_LABEL);
        let mut headers = self.headers(request);
        let body = self.body(request, &mut headers)?;
        self.paths.insert(request.url.as_str().into(), path.clone());
        let mut http = Map::new();
        if request.method != "GET" || body.is_some() {
            http.insert("method".into(), request.method.as_str().into());
        }
        http.insert("path".into(), path.into());
        if !headers.is_empty() {
            http.insert("headers".into(), headers.into());
        }
        http.extend(body.map(|(key, body)| (key.into(), body)));
        let mut step = DraftStep::new(self.label.clone(), self.unmarked(http.into()));
        if let Some(call) = graphql::GraphqlCall::of(request) {
            step.keys["select"] = call.first_error().into();
            step.keys["expect"] = json!({ "present": false });
            step.only_reads = call.is_query;
        }
        Ok(step)
    }

    fn unmarked(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.redactor.unmarked(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.unmarked(item)).collect(),
            Value::Object(members) => members
                .into_iter()
                .map(|(name, member)| (self.redactor.unmarked(&name), self.unmarked(member)))
                .collect(),
            other => other,
        }
    }

    /// Lists a part of the request that the call lacks.
    fn leave_out(&mut self, part: &str, why: &str) {
        let part = self.redactor.hidden(part);
        self.draft.leave_out(&format!("{part} of {}", self.label), why);
    }

    fn value(&mut self, name: &str, text: &str) -> String {
        (self.lookup)(name, text).unwrap_or_else(|| self.redactor.field(name, text))
    }

    /// A piece of a URL or a form keeps its spelling, unless it gets a placeholder.
    fn encoded(&mut self, name: &str, spelt: &str, plain: &str) -> String {
        let text = self.value(name, plain);
        if text == escaped(plain) {
            return escaped(spelt);
        }
        let mut encoded = String::new();
        for piece in text.split_inclusive("}}") {
            let (literal, placeholder) = piece.split_at(piece.find("{{").unwrap_or(piece.len()));
            encoded += &(in_url(literal) + placeholder);
        }
        encoded
    }

    fn encoded_pairs(&mut self, text: &str) -> String {
        let mut pairs = Vec::new();
        for pair in text.split('&') {
            pairs.push(match (pair.split_once('='), form_urlencoded::parse(pair.as_bytes()).next()) {
                (Some((spelt_name, spelt)), Some((name, plain))) => {
                    format!("{}={}", escaped(spelt_name), self.encoded(&name, spelt, &plain))
                }
                _ => self.encoded("", pair, pair),
            });
        }
        pairs.join("&")
    }

    fn path(&mut self, url: &Url) -> String {
        let segments =
            url.path().split('/').map(|spelt| self.encoded("", spelt, &percent_decode_str(spelt).decode_utf8_lossy()));
        let path = segments.collect::<Vec<_>>().join("/");
        match url.query() {
            Some(query) => format!("{path}?{}", self.encoded_pairs(query)),
            None => path,
        }
    }
}
