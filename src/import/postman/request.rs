//! The request that Postman makes of an item.

use super::PostmanItem;
use super::variables::{enabled, text_of};
use crate::import::json::{items, text};
use crate::import::recorded::multipart::{Content, RecordedPart};
use crate::import::recorded::{FORM, RecordedBody, RecordedRequest, header, http_url};
use crate::import::secrets::is_marked;
use crate::placeholder::escaping::in_url;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use regex::regex;
use serde_json::Value;

/// Puts the value of each `{{variable}}` into a text.
pub(super) type Fill<'a> = &'a mut dyn FnMut(&str) -> Result<String, String>;
/// Keeps a named secret out of the plan, and gives what stands for it.
pub(super) type Hide<'a> = &'a mut dyn FnMut(&str, &str) -> String;

/// A URL with its variables still in it.
pub(super) struct WrittenUrl {
    pub origin: String,
    /// Each with a `/` before it. A `:name` has its value.
    pub segments: Vec<Segment>,
    query: Vec<String>,
}

pub(super) struct Segment {
    pub text: String,
    /// The name of the `:name` that it was.
    pub parameter: Option<String>,
}

fn joined(value: &Value, separator: &str) -> String {
    match value {
        Value::Array(pieces) => {
            pieces.iter().map(|piece| text_of(piece.get("value").unwrap_or(piece))).collect::<Vec<_>>().join(separator)
        }
        other => text_of(other),
    }
}

impl WrittenUrl {
    /// Postman goes by a URL's parts, and keeps `raw` only to show it.
    pub fn of(url: &Value) -> Self {
        let (origin, path, query) = if url.get("host").or(url.get("path")).is_some() {
            let scheme = url["protocol"].as_str().map(|scheme| format!("{scheme}://")).unwrap_or_default();
            let port = if url["port"].is_null() { String::new() } else { format!(":{}", text_of(&url["port"])) };
            let pair = |entry: &Value| match &entry["value"] {
                Value::Null => text_of(&entry["key"]),
                value => format!("{}={}", text_of(&entry["key"]), text_of(value)),
            };
            let path = joined(&url["path"], "/");
            let path = if path.is_empty() || url["path"].as_str().is_some_and(|path| path.starts_with('/')) {
                path
            } else {
                format!("/{path}")
            };
            (format!("{scheme}{}{port}", joined(&url["host"], ".")), path, enabled(&url["query"]).map(pair).collect())
        } else {
            let raw = text(url.get("raw").unwrap_or(url)).trim();
            let raw = raw.split('#').next().unwrap_or(raw);
            let (raw, query) = raw
                .split_once('?')
                .map_or((raw, Vec::new()), |(raw, query)| (raw, query.split('&').map(str::to_owned).collect()));
            let host_start = raw.find("://").map_or(0, |at| at + 3);
            let (origin, path) = raw.split_at(raw[host_start..].find('/').map_or(raw.len(), |at| host_start + at));
            (origin.into(), path.into(), query)
        };
        let segment = |text: &str| {
            let name = text.strip_prefix(':').filter(|name| !name.is_empty());
            let given = name.and_then(|name| {
                items(&url["variable"]).iter().take(100).find(|entry| entry["key"] == name || entry["id"] == name)
            });
            let value = given
                .map(|entry| text_of(&entry["value"]))
                .filter(|value| !value.is_empty() && !value.starts_with('<'));
            let text = name.map_or(text.into(), |name| value.unwrap_or_else(|| format!("{{{{{name}}}}}")));
            Segment { text, parameter: name.map(str::to_owned) }
        };
        Self { origin, segments: path.splitn(100, '/').skip(1).map(segment).collect(), query }
    }

    fn filled(&self, fill: Fill<'_>) -> Result<url::Url, String> {
        let mut text = fill(self.origin.trim())?;
        for segment in &self.segments {
            text += &format!("/{}", fill(&segment.text)?);
        }
        for pair in &self.query {
            text.push(if text.contains('?') { '&' } else { '?' });
            text += &fill(pair)?.replace('&', "%26").replace('#', "%23");
        }
        http_url(&text).ok_or_else(|| "it has no HTTP address".into())
    }
}

pub(super) fn build(item: &PostmanItem<'_>, url: &WrittenUrl, fill: Fill<'_>) -> Result<RecordedRequest, String> {
    let method = item.request["method"].as_str().unwrap_or("GET").trim().to_ascii_uppercase();
    let mut request = RecordedRequest { method, url: url.filled(fill)?, headers: Vec::new(), body: RecordedBody::None };
    let written: Vec<(String, String)> = match &item.request["header"] {
        Value::String(lines) => lines
            .lines()
            .filter_map(|line| line.split_once(':'))
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        list => enabled(list).map(|entry| (text_of(&entry["key"]), text_of(&entry["value"]))).collect(),
    };
    for (name, value) in written.iter().filter(|(name, _)| !name.trim().is_empty()) {
        let (name, value) = (fill(name.trim())?, fill(value)?.trim().to_owned());
        // A login has no token yet.
        let is_only_a_scheme = name.eq_ignore_ascii_case("authorization")
            && ["", "bearer", "token"].contains(&value.to_lowercase().as_str());
        if !is_only_a_scheme {
            request.headers.push((name, value));
        }
    }
    let mut implied = vec![("Accept", "*/*")];
    let has_body =
        item.keeps_any_body || !["GET", "HEAD", "COPY", "PURGE", "UNLOCK"].contains(&request.method.as_str());
    if has_body && item.request["body"]["disabled"] != true {
        let media_type;
        (request.body, media_type) = body(&item.request["body"], fill)?;
        implied.extend(media_type.map(|media_type| ("Content-Type", media_type)));
    }
    for (name, value) in implied {
        if header(&request.headers, name).is_none() {
            request.headers.push((name.into(), value.into()));
        }
    }
    Ok(request)
}

/// With the media type that goes with it.
fn body(written: &Value, fill: Fill<'_>) -> Result<(RecordedBody, Option<&'static str>), String> {
    Ok(match text(&written["mode"]) {
        "raw" if !text(&written["raw"]).is_empty() => {
            let (raw, language) = (text(&written["raw"]), text(&written["options"]["raw"]["language"]));
            let string_or_comment = regex!(r#"("(?:[^"\\]|\\.)*")|//.*|/\*(?s:.*?)\*/"#);
            let filled = if language == "json" { fill(&string_or_comment.replace_all(raw, "$1"))? } else { fill(raw)? };
            let media_type = match language {
                "json" => "application/json",
                "xml" => "application/xml",
                "html" => "text/html",
                "javascript" => "application/javascript",
                _ => "text/plain",
            };
            (RecordedBody::Bytes(filled.into()), Some(media_type))
        }
        "urlencoded" if enabled(&written["urlencoded"]).next().is_some() => {
            let mut pairs = Vec::new();
            for field in enabled(&written["urlencoded"]) {
                pairs.push(format!(
                    "{}={}",
                    in_url(&fill(&text_of(&field["key"]))?),
                    in_url(&fill(&text_of(&field["value"]))?)
                ));
            }
            (RecordedBody::Bytes(pairs.join("&").into()), Some(FORM))
        }
        "formdata" if enabled(&written["formdata"]).next().is_some() => {
            (RecordedBody::Parts(parts(&written["formdata"], fill)?), None)
        }
        "file" => match written["file"]["src"].as_str().filter(|path| !path.is_empty()) {
            Some(path) => (RecordedBody::File(fill(path)?), mime_guess::from_path(path).first_raw()),
            None => return Err("its body is a file that the collection does not name".into()),
        },
        "graphql" => {
            let (query, variables) =
                (fill(text(&written["graphql"]["query"]))?, fill(&text_of(&written["graphql"]["variables"]))?);
            let variables =
                if variables.trim().is_empty() { String::new() } else { format!(r#","variables":{variables}"#) };
            (
                RecordedBody::Bytes(format!(r#"{{"query":{}{variables}}}"#, Value::from(query)).into()),
                Some("application/json"),
            )
        }
        _ => (RecordedBody::None, None),
    })
}

fn parts(fields: &Value, fill: Fill<'_>) -> Result<Vec<RecordedPart>, String> {
    let mut parts = Vec::new();
    for field in enabled(fields) {
        let (name, media_type) =
            (fill(&text_of(&field["key"]))?, field["contentType"].as_str().filter(|kind| !kind.is_empty()));
        if field["type"] != "file" {
            parts.push(RecordedPart::recorded(&name, fill(&text_of(&field["value"]))?.as_bytes(), None, media_type));
            continue;
        }
        // They are on its author's machine, and seldom come with a collection.
        let files =
            if items(&field["src"]).is_empty() { std::slice::from_ref(&field["src"]) } else { items(&field["src"]) };
        for file in files.iter().take(100) {
            let filename =
                text(file).rsplit(['/', '\\']).next().filter(|name| !name.is_empty()).unwrap_or("upload.txt");
            let content_type = media_type.map(str::to_owned);
            parts.push(RecordedPart {
                filename: Some(filename.into()),
                content_type,
                ..RecordedPart::new(&name, Content::Unrecorded)
            });
        }
    }
    Ok(parts)
}

/// The settings of a way to log in, by their names. Version 2.1 has them in a list, and 2.0 in an object.
pub(super) fn auth_settings(auth: &Value, fill: Fill<'_>) -> Result<[String; 3], String> {
    let kind = text(&auth["type"]);
    let names = match kind {
        "" | "noauth" => return Ok(Default::default()),
        "bearer" => ["token", "", ""],
        "oauth2" => ["accessToken", "headerPrefix", "addTokenTo"],
        "basic" => ["username", "password", ""],
        "apikey" => ["key", "value", "in"],
        _ => return Err(format!("it logs in or signs its request with {kind}, which a plan cannot")),
    };
    let mut setting = |name: &str| {
        let listed = items(&auth[kind]).iter().find(|entry| entry["key"] == name).map(|entry| &entry["value"]);
        fill(&text_of(listed.unwrap_or(&auth[kind][name])))
    };
    Ok([setting(names[0])?, setting(names[1])?, setting(names[2])?])
}

pub(super) fn authorize(request: &mut RecordedRequest, auth: &Value, settings: [String; 3], hide: Hide<'_>) {
    let [first, second, third] = settings;
    let mut secret = |name: &str, value: &str| if is_marked(value) { value.to_owned() } else { hide(name, value) };
    let (name, value, is_in_query) = match text(&auth["type"]) {
        "bearer" if !first.is_empty() => ("Authorization", format!("Bearer {}", secret("token", &first)), false),
        "oauth2" if third == "queryParams" => ("access_token", secret("token", &first), true),
        "oauth2" => {
            let scheme = if second.trim().is_empty() { "Bearer" } else { second.trim() };
            ("Authorization", format!("{scheme} {}", secret("token", &first)), false)
        }
        "basic" => ("Authorization", format!("Basic {}", BASE64.encode(format!("{first}:{second}"))), false),
        "apikey" if !first.is_empty() && !second.is_empty() => {
            (first.as_str(), secret(&first, &second), third == "query")
        }
        _ => return,
    };
    if is_in_query {
        request.url.query_pairs_mut().append_pair(name, &value);
    } else {
        request.headers.retain(|(own, _)| !own.eq_ignore_ascii_case(name));
        request.headers.push((name.into(), value));
    }
}
