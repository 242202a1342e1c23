//! A plan from a description of requests that the user already has.

mod acceptance;
mod access_log;
mod curl;
mod distinct;
mod document;
mod draft;
mod effect;
mod har;
mod json;
mod openapi;
mod postman;
pub(crate) mod project;
mod recorded;
mod secrets;
#[cfg(test)]
mod tests;
mod trying;
mod writer;
pub(crate) mod yaml;

pub(crate) use draft::{Draft, InputKind};
pub(crate) use postman::Environment;
pub(crate) use trying::Checker;
pub(crate) use writer::PlanDestination;

use crate::error::Context as _;
use crate::input::{bytes_without_bom, first_bytes, into_text, read_all};
use crate::{Error, Result};
use document::MAX_BYTES;
use serde_json::Value;
use std::io::{BufReader, Read};

/// How much is looked at to tell a log from the rest.
const OPENING_BYTES: u64 = 256 << 10;
const KINDS: &str = "an OpenAPI or Swagger document, a Postman collection, a HAR file, curl commands or an access log";

/// `environment` gives a Postman collection its variables.
pub(crate) fn read(name: &str, mut input: impl Read, environment: Option<&Environment>) -> Result<Draft> {
    let refusal = |problem: String| Error::Refused(format!("{name} {problem}"));
    let opening = opening(name, &mut input)?;
    let draft = if is_a_log(&opening) {
        access_log::read(BufReader::new(opening.chain(input)))
    } else {
        of_text(whole_text(name, opening.chain(input))?, environment)
    };
    let draft = draft.map_err(refusal)?;
    if environment.is_some() && draft.kind != InputKind::Postman {
        let kind = draft.kind.described();
        return Err(refusal(format!("holds {kind}, and only a Postman collection has an environment; leave that out")));
    }
    draft.require_an_operation().map_err(refusal)?;
    Ok(draft)
}

/// Reads what Postman exports as an environment.
pub(crate) fn read_environment(name: &str, mut input: impl Read) -> Result<Environment> {
    let text = whole_text(name, opening(name, &mut input)?.chain(input))?;
    let environment = document::parse_json(&text).and_then(|document| Environment::of(&document));
    environment.map_err(|problem| Error::Refused(format!("{name} {problem}")))
}

/// The first bytes, without a byte-order mark.
fn opening(name: &str, input: &mut impl Read) -> Result<Vec<u8>> {
    let bytes = first_bytes(input, OPENING_BYTES).or_refuse(format_args!("cannot read {name}"))?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        return Err(Error::Refused(format!("{name} is compressed; give it as `zcat FILE | kneepoint import -`")));
    }
    Ok(bytes_without_bom(&bytes).to_vec())
}

fn whole_text(name: &str, input: impl Read) -> Result<String> {
    read_all(input, MAX_BYTES as u64).and_then(into_text).or_refuse(format_args!("cannot read {name}"))
}

/// The other kinds of file may quote a line of a log.
fn is_a_log(opening: &[u8]) -> bool {
    let text = String::from_utf8_lossy(opening);
    !is_openapi_in_yaml(&text) && !curl::is_in(&text) && access_log::opens(opening)
}

fn is_openapi_in_yaml(text: &str) -> bool {
    let mut keys = text.split(['\n', '\r']).filter_map(|line| Some(line.split_once(':')?.0));
    keys.any(|key| ["openapi", "swagger"].contains(&key.trim_end().trim_matches(['"', '\''])))
}

fn of_text(text: String, environment: Option<&Environment>) -> Result<Draft, String> {
    let start = text.trim_start();
    let first_line = start.split(['\n', '\r']).next().unwrap_or(start);
    let document = if start.starts_with('{') {
        let has_more_records = start[first_line.len()..].trim_start().starts_with('{');
        if has_more_records && first_line.trim_end().ends_with('}') {
            return Err("is in JSON lines, and none is a request with a `method`, a `path` and a `status`".into());
        }
        document::parse_json(&text)?
    } else if is_openapi_in_yaml(&text) {
        yaml::parse(&text)?
    } else if curl::is_in(&text) {
        return curl::read(&text);
    } else if start.is_empty() {
        return Err(format!("is empty; give {KINDS}"));
    } else if start.strip_prefix('[').is_some_and(|list| list.trim_start().starts_with('{')) {
        return Err("is a JSON list; if it is a log, give it as `jq -c '.[]' FILE | kneepoint import -`".into());
    } else if text.lines().any(|line| line.trim_end() == "{") {
        return Err("has other text before its JSON; keep only the JSON".into());
    } else {
        Value::Null
    };
    drop(text);
    // Postman's API puts a collection into an envelope.
    let collection = document.get("collection").unwrap_or(&document);
    if document.get("openapi").is_some() {
        openapi::read(&document)
    } else if document.get("swagger").is_some() {
        openapi::read_swagger(document)
    } else if document["log"].get("entries").is_some() {
        har::read(&document["log"])
    } else if collection["item"].is_array() {
        postman::read(collection, environment)
    } else if collection["requests"].is_array() {
        Err("is a Postman collection of version 1; export it again as version 2.1".into())
    } else if Environment::of(&document).is_ok() {
        Err("is a Postman environment; import its collection, and give this file as the environment".into())
    } else {
        Err(format!("is of no kind that can be imported; give {KINDS}"))
    }
}
