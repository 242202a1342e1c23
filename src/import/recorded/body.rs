//! A recorded request's body. It becomes a table only where that sends the same, and otherwise stays text or bytes.

use super::multipart::{self, Content, RecordedPart};
use super::{RecordedBody, RecordedRequest, Translator, header};
use crate::import::json::depth;
use crate::import::secrets::{escaped, is_secret};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::percent_decode_str;
use regex::regex;
use serde_json::{Map, Value, json};

pub(in crate::import) const MAX_BODY_BYTES: usize = 64 << 10;
/// A plan has 32 levels, and needs some for its own tables.
pub(in crate::import) const MAX_BODY_DEPTH: usize = 24;
pub(in crate::import) const FORM: &str = "application/x-www-form-urlencoded";
const UNKNOWN_TYPE: &str = "application/octet-stream";
/// The most text that a placeholder makes.
const MAX_GENERATED_BYTES: usize = 16 << 20;

fn too_large() -> String {
    format!("its body is over {} KiB; save that, and name it as `body_file`", MAX_BODY_BYTES >> 10)
}

impl Translator<'_> {
    /// The body's key and its value. Adds `Content-Type` to `headers`, unless that key implies it.
    pub(super) fn body(
        &mut self,
        request: &RecordedRequest,
        headers: &mut Map<String, Value>,
    ) -> Result<Option<(&'static str, Value)>, String> {
        let recorded_type = header(&request.headers, "content-type");
        let media_type = recorded_type.unwrap_or(UNKNOWN_TYPE);
        let body = match &request.body {
            RecordedBody::None => None,
            RecordedBody::File(path) => Some(("body_file", escaped(path).into())),
            RecordedBody::Parts(parts) => return Ok(Some(("multipart", self.parts(parts)?))),
            RecordedBody::Bytes(bytes) if multipart::is_form(media_type) => {
                return Ok(Some(("multipart", self.parts(&multipart::parse(bytes, media_type)?)?)));
            }
            RecordedBody::Bytes(bytes) if bytes.len() > MAX_BODY_BYTES => return Err(too_large()),
            RecordedBody::Bytes(bytes) => Some(match str::from_utf8(bytes) {
                // A signature is of the very bytes.
                Ok(text) if headers.keys().any(|name| name.to_ascii_lowercase().contains("signature")) => {
                    ("body", self.redactor.text(text).into())
                }
                Ok(text) => self.text_body(text, media_type),
                Err(_) => ("body_base64", self.base64(bytes)?),
            }),
        };
        let is_implied = match &body {
            None => recorded_type.is_none(),
            Some(("json", _)) => media_type == "application/json",
            Some(("form", _)) => media_type == FORM,
            Some(("body", _)) => false,
            Some(_) => media_type == UNKNOWN_TYPE,
        };
        if !is_implied {
            headers.insert("Content-Type".into(), self.redactor.text(media_type).into());
        }
        Ok(body)
    }

    fn text_body(&mut self, text: &str, media_type: &str) -> (&'static str, Value) {
        if let Some(document) = exact_json(text)
            && (media_type.contains("json") || serde_json::to_string(&document).is_ok_and(|again| again == text))
        {
            return ("json", plan_json("", &document, &mut |name, text| self.value(name, text)));
        }
        if !media_type.to_ascii_lowercase().starts_with(FORM) {
            return ("body", self.redactor.text(text).into());
        }
        // Only characters that an encoder of forms may leave as they are.
        let encoded = regex!(r"^(?:[A-Za-z0-9*._~+=&@:/,!'()$\[\]-]|%[0-9A-Fa-f]{2})+$");
        if !encoded.is_match(text) {
            return ("body", self.redactor.unencoded_form(text).into());
        }
        if text.split('&').all(|pair| pair.contains('=')) && percent_decode_str(text).decode_utf8().is_ok() {
            let fields = form_urlencoded::parse(text.as_bytes());
            let fields = fields.map(|(name, value)| (name.to_string(), self.value(&name, &value).into())).collect();
            return ("form", in_order(fields));
        }
        ("body", self.encoded_pairs(text).replace("}}", " | url_encode}}").into())
    }

    /// No placeholder can stand within bytes.
    fn base64(&mut self, bytes: &[u8]) -> Result<Value, String> {
        let text = String::from_utf8_lossy(bytes);
        if self.redactor.text(&text) != escaped(&text) || self.redactor.unmarked(&text) != text {
            return Err(
                "its body is not UTF-8, and holds a secret or a variable; save it, and name it as `body_file`".into()
            );
        }
        Ok(BASE64.encode(bytes).into())
    }

    fn parts(&mut self, parts: &[RecordedPart]) -> Result<Value, String> {
        let (mut fields, mut room) = (Vec::new(), MAX_BODY_BYTES);
        for part in parts {
            room = room.checked_sub(part.name.len() + 1).ok_or_else(too_large)?;
            let upload = format!("the content of the upload {}", part.filename.as_deref().unwrap_or(&part.name));
            let (key, content): (&str, Value) = match &part.content {
                Content::File(path) => ("file", escaped(path).into()),
                Content::Unrecorded => {
                    self.leave_out(&upload, "it is not recorded, so 1 KiB of text takes its place");
                    ("content", "{{random.text 1024}}".into())
                }
                Content::Bytes(bytes) if bytes.len() > room && part.filename.is_some() => {
                    self.leave_out(&upload, "it is too large for a plan, so text takes its place");
                    ("content", format!("{{{{random.text {}}}}}", bytes.len().min(MAX_GENERATED_BYTES)).into())
                }
                Content::Bytes(bytes) => {
                    room = room.checked_sub(bytes.len()).ok_or_else(too_large)?;
                    match str::from_utf8(bytes) {
                        Ok(text) => ("content", self.value(&part.name, text).into()),
                        Err(_) if is_secret(&part.name) => {
                            ("content", self.value(&part.name, &BASE64.encode(bytes)).into())
                        }
                        Err(_) => ("content_base64", self.base64(bytes)?),
                    }
                }
            };
            if key == "content" && part.filename.is_none() && part.content_type.is_none() {
                fields.push((part.name.clone(), content));
                continue;
            }
            let mut table = json!({ key: content });
            table["filename"] = part.filename.as_deref().map_or(false.into(), |name| escaped(name).into());
            if let Some(content_type) = &part.content_type {
                table["content_type"] = escaped(content_type).into();
            }
            fields.push((part.name.clone(), table));
        }
        Ok(in_order(fields))
    }
}

/// One table, in which a name that follows itself makes a list. A name that comes back later starts another table.
fn in_order(fields: Vec<(String, Value)>) -> Value {
    let (mut tables, mut table, mut previous) = (Vec::<Value>::new(), Map::new(), None);
    for (name, value) in fields {
        let name = escaped(&name);
        if table.contains_key(&name) && previous.as_ref() != Some(&name) {
            tables.push(std::mem::take(&mut table).into());
        }
        match table.get_mut(&name) {
            Some(Value::Array(earlier)) => earlier.push(value),
            Some(earlier) => *earlier = json!([earlier.take(), value]),
            None => {
                table.insert(name.clone(), value);
            }
        }
        previous = Some(name);
    }
    if tables.is_empty() {
        return table.into();
    }
    tables.push(table.into());
    tables.into()
}

/// A document as a plan's `json`. `text` gives the plan text for a member's name and value.
pub(in crate::import) fn plan_json(name: &str, value: &Value, text: &mut impl FnMut(&str, &str) -> String) -> Value {
    match value {
        Value::Null => "{{null}}".into(),
        Value::String(string) => text(name, string).into(),
        Value::Number(number) => match text(name, &number.to_string()).strip_suffix("}}") {
            Some(placeholder) => format!("{placeholder} | number}}}}").into(),
            None => value.clone(),
        },
        Value::Array(items) => items.iter().map(|item| plan_json(name, item, text)).collect(),
        Value::Object(members) => {
            let member = |(key, member): (&String, &Value)| {
                // In `"password": {"value": …}` the outer name tells.
                (escaped(key), plan_json(if key == "value" && is_secret(name) { name } else { key }, member, text))
            };
            members.iter().map(member).collect()
        }
        Value::Bool(_) => value.clone(),
    }
}

/// An object or a list that a plan sends again with every member and every digit.
fn exact_json(text: &str) -> Option<Value> {
    let document: Value = serde_json::from_str(text).ok()?;
    let string_or_space = regex!(r#""(?:[^"\\]|\\.)*"|\s+"#);
    let outline = |text: &str| string_or_space.replace_all(text, "").into_owned();
    let is_exact = (1..=MAX_BODY_DEPTH).contains(&depth(&document))
        && fits_toml(&document)
        && outline(text) == outline(&document.to_string());
    is_exact.then_some(document)
}

fn fits_toml(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_i64() || number.is_f64(),
        Value::Array(items) => items.iter().all(fits_toml),
        Value::Object(members) => members.values().all(fits_toml),
        _ => true,
    }
}
