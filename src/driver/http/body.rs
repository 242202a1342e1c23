//! Forms, uploads and files as a request's body.

use crate::driver::files::{awaits_setup, read_file};
use crate::driver::interface::{Placeholders, Template};
use crate::placeholder::escaping::Escaping;
use crate::placeholder::text::Text;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::path::Path;

pub(crate) type FormValues = IndexMap<String, OneOrMany<Text>>;

/// A value, or a list of values that are each sent under the same name.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub(crate) enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

/// A field's text, or an upload.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Part")]
pub(crate) enum FormPart {
    Field(Text),
    Upload(Upload),
}

/// A part of a multipart body, with one of `file`, `content` and `content_base64`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Upload {
    /// A file whose bytes are sent.
    file: Option<String>,
    /// Text to send, such as "{{random.text 65536}}".
    content: Option<Text>,
    /// Bytes to send, in base64.
    content_base64: Option<String>,
    /// The name that the server is told; by default the file's own, or the field's. false makes the part a plain field.
    #[schemars(extend("type" = ["string", "boolean", "null"]))]
    filename: Option<Value>,
    /// By default it follows from the file name's extension.
    content_type: Option<String>,
}

// A derived reader would only say that no variant matched.
impl<'de, T: DeserializeOwned> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            list @ Value::Array(_) => Vec::deserialize(list).map(Self::Many),
            one => T::deserialize(one).map(Self::One),
        }
        .map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for FormPart {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            table @ Value::Object(_) => Upload::deserialize(table).map(Self::Upload),
            text => Text::deserialize(text).map(Self::Field),
        }
        .map_err(D::Error::custom)
    }
}

impl<T> OneOrMany<T> {
    pub(super) fn as_slice(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}

fn pairs<T>(tables: &[IndexMap<String, OneOrMany<T>>]) -> impl Iterator<Item = (&str, &T)> {
    tables.iter().flatten().flat_map(|(name, values)| values.as_slice().iter().map(move |value| (name.as_str(), value)))
}

/// `key` is the one that holds the text.
pub(super) fn decoded(key: &str, base64: &str) -> Result<Template, String> {
    BASE64.decode(base64).map(Template::literal).map_err(|error| format!("`{key}` is not base64: {error}"))
}

pub(super) fn form(fields: &[FormValues], placeholders: &Placeholders) -> Result<Template, String> {
    let mut form = Template::default();
    for (position, (name, value)) in pairs(fields).enumerate() {
        form.push_literal(if position == 0 { "" } else { "&" });
        form.append(placeholders.escaped(name, Escaping::Url)?);
        form.push_literal("=");
        form.append(placeholders.escaped(&value.0, Escaping::Url)?);
    }
    Ok(form)
}

/// `key` is the one that names the file.
pub(super) fn file(key: &str, path: &str, placeholders: &Placeholders) -> Result<Template, String> {
    let path = placeholders.path(path)?;
    Ok(Template::literal(if awaits_setup(&path, placeholders) { Vec::new() } else { read_file(key, &path)? }))
}

/// The body and its content type.
pub(super) fn multipart(
    parts: &[IndexMap<String, OneOrMany<FormPart>>],
    placeholders: &Placeholders,
) -> Result<(Template, String), String> {
    // Not from the seed, so that no file and no captured reply can hold it.
    let (boundary, mut body) = (format!("kneepoint{:024x}", rand::random::<u128>() >> 32), Template::default());
    for (name, part) in pairs(parts) {
        body.push_literal(format!("--{boundary}\r\nContent-Disposition: form-data; name=\""));
        body.append(placeholders.escaped(name, Escaping::FieldName)?);
        let rest = match part {
            FormPart::Field(text) => placeholders.text(&text.0).map(|text| vec![Template::literal("\"\r\n\r\n"), text]),
            FormPart::Upload(upload) => upload.after_name(name, placeholders),
        };
        for piece in rest.map_err(|problem| format!("multipart `{name}`: {problem}"))? {
            body.append(piece);
        }
        body.push_literal("\r\n");
    }
    body.push_literal(format!("--{boundary}--\r\n"));
    Ok((body, format!("multipart/form-data; boundary={boundary}")))
}

impl Upload {
    fn after_name(&self, field: &str, placeholders: &Placeholders) -> Result<Vec<Template>, String> {
        let (content, own_name) = match (&self.file, &self.content, &self.content_base64) {
            (Some(path), None, None) => {
                (file("file", path, placeholders)?, Path::new(path).file_name().and_then(|name| name.to_str()))
            }
            (None, Some(text), None) => (placeholders.text(&text.0)?, None),
            (None, None, Some(base64)) => (decoded("content_base64", base64)?, None),
            _ => return Err(r#"write { file = "PATH" } or { content = "TEXT", filename = "NAME" }"#.into()),
        };
        let filename = match &self.filename {
            None => Some(own_name.unwrap_or(field)),
            Some(Value::String(name)) => Some(name.as_str()),
            Some(Value::Bool(false)) => None,
            Some(_) => return Err("`filename` is a name in quotes, or false for a part that is no upload".into()),
        };
        let mut pieces = Vec::new();
        if let Some(filename) = filename {
            pieces.push(Template::literal("\"; filename=\""));
            pieces.push(placeholders.escaped(filename, Escaping::FieldName)?);
        }
        pieces.push(Template::literal("\""));
        let guessed =
            filename.map(|name| mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream"));
        if let Some(content_type) = self.content_type.as_deref().or(guessed) {
            pieces.push(Template::literal("\r\nContent-Type: "));
            pieces.push(placeholders.escaped(content_type, Escaping::Header)?);
        }
        pieces.extend([Template::literal("\r\n\r\n"), content]);
        Ok(pieces)
    }
}
