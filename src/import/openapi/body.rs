//! The body of a route's request.

use super::OpenApiReader;
use super::ids::{Id, name_own_record};
use super::reference::resolved;
use super::sample::{SampleUse, Sampler};
use super::schema::Schema;
use super::styles::{Style, field, flat};
use crate::import::json::{depth, members};
use crate::import::recorded::{FORM, MAX_BODY_BYTES, MAX_BODY_DEPTH};
use crate::import::secrets::escaped;
use serde_json::{Map, Value, json};

/// A part of a media type's name, and the plan's key for such a body. The first that a route takes is used.
const KEYS: [(&str, &str); 5] =
    [("json", "json"), (FORM, "form"), ("multipart/form-data", "multipart"), ("*/*", "json"), ("", "body")];

impl<'a> OpenApiReader<'a> {
    /// The body's key and its value. `id` is that of the `thing` which the path names, if it names one.
    pub(super) fn body(
        &mut self,
        described: &'a Value,
        thing: &str,
        id: Option<&Id>,
        headers: &mut Map<String, Value>,
    ) -> Result<Option<(&'static str, Value)>, String> {
        let content = &resolved(self.document, described)?["content"];
        let offered =
            |(part, key)| members(content).find(|(media_type, _)| media_type.contains(part)).map(|found| (key, found));
        let Some((key, (media_type, media))) = KEYS.into_iter().find_map(offered) else { return Ok(None) };
        let purpose = if key == "multipart" { SampleUse::Upload } else { SampleUse::Request };
        let mut value = Sampler::new(self.document, &mut self.redactor, purpose).of_holder("body", media)?;
        if depth(&value) > MAX_BODY_DEPTH || value.to_string().len() > MAX_BODY_BYTES {
            return Err(format!("its example is over {} KiB or {MAX_BODY_DEPTH} levels", MAX_BODY_BYTES >> 10));
        }
        // Some documents give a JSON example as its text.
        if key == "json"
            && let Some(Ok(document @ Value::Object(_))) = value.as_str().map(serde_json::from_str)
        {
            value = Sampler::new(self.document, &mut self.redactor, purpose).plan_text("body", &document);
        }
        let schema = Schema::of(self.document, &media["schema"], 0);
        let is_required =
            |name: &str| schema.as_ref().is_ok_and(|schema| schema.listed("required").any(|required| required == name));
        name_own_record(&mut value, thing, id, &is_required, key == "json");
        self.refer(&mut value, thing, key == "json");
        let value = match key {
            "json" => value,
            "body" if value.is_string() => value,
            "body" if members(&value).next().is_none() && !media_type.contains("xml") => "{{random.text 1024}}".into(),
            "form" if value.is_object() => form(&value, &media["encoding"]),
            "multipart" if value.is_object() => {
                members(&value).map(|(name, value)| (name.clone(), part(value, &media["encoding"][name]))).collect()
            }
            _ => return Err(format!("no body of the type {media_type} can be made from a schema")),
        };
        if ["json", "body"].contains(&key)
            && media_type != "application/json"
            && !media_type.contains(['*', '\r', '\n'])
        {
            headers.insert("Content-Type".into(), escaped(media_type).into());
        }
        Ok(Some((key, value)))
    }
}

/// An object goes as JSON, unless its `encoding` gives it a style.
fn form(value: &Value, encodings: &Value) -> Value {
    let mut fields = Map::new();
    for (name, value) in members(value) {
        let encoding = &encodings[name];
        if encoding.get("style").or(encoding.get("explode")).is_some() {
            fields.extend(Style::of(encoding).fields(name, value));
        } else {
            fields.insert(name.clone(), field(value));
        }
    }
    fields.into()
}

fn part(value: &Value, encoding: &Value) -> Value {
    let is_upload = |value: &Value| value.get("filename").is_some() && value.get("content").is_some();
    let media_type =
        encoding["contentType"].as_str().and_then(|types| types.split(',').next()).filter(|kind| !kind.contains('*'));
    if is_upload(value) || is_upload(&value[0]) {
        value.clone()
    } else if value.is_object() || media_type.is_some_and(|kind| kind.contains("json")) {
        json!({ "content": flat(value), "filename": false, "content_type": escaped(media_type.unwrap_or("application/json")) })
    } else {
        field(value)
    }
}
