//! One entry of a HAR file. Tools differ in what they leave out, so nothing but the URL is required.

use super::posted;
use crate::driver::json::count_values;
use crate::import::json::{items, number, text};
use crate::import::recorded::{MAX_BODY_BYTES, RecordedBody, RecordedRequest, graphql, header};
use crate::import::secrets::is_password;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;
use url::Url;

/// A reply with more is only searched as text.
const MOST_REPLY_VALUES: usize = 200_000;
const STATIC_KINDS: [&str; 6] = ["image", "stylesheet", "script", "font", "media", "manifest"];
const STATIC_TYPES: [&str; 8] = ["image/", "font", "audio/", "video/", "text/css", "javascript", "ecmascript", "/wasm"];
const STATIC_ENDINGS: &str =
    "js mjs css map png jpg jpeg gif svg ico webp avif woff woff2 ttf otf eot mp4 webm webmanifest";

pub(super) struct Exchange {
    pub request: RecordedRequest,
    /// How its body may differ from the one that was sent.
    pub body_doubt: Option<String>,
    /// Why its body is not known.
    lost_body: Option<String>,
    pub start_ms: f64,
    pub length_ms: f64,
    pub is_static: bool,
    /// The browser asked for it, and not a script.
    pub is_a_page: bool,
    pub status: i64,
    pub reply_headers: Vec<(String, String)>,
    pub reply: String,
}

fn pairs(list: &Value) -> Vec<(String, String)> {
    items(list).iter().map(|pair| (text(&pair["name"]).into(), text(&pair["value"]).into())).collect()
}

/// Of a request or a reply. Some tools list cookies only beside the headers.
fn headers(message: &Value, cookie_header: &str) -> Vec<(String, String)> {
    let mut headers = pairs(&message["headers"]);
    if header(&headers, cookie_header).is_none() {
        for (name, value) in pairs(&message["cookies"]) {
            headers.push((cookie_header.into(), format!("{name}={value}")));
        }
    }
    headers
}

impl Exchange {
    pub fn of(entry: &Value) -> Option<Self> {
        let (request, content) = (&entry["request"], &entry["response"]["content"]);
        let url = Url::parse(text(&request["url"])).ok().filter(|url| url.scheme().starts_with("http"))?;
        let method = text(&request["method"]).to_ascii_uppercase();
        let ending = url.path().rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase());
        let is_static = method == "GET"
            && (STATIC_KINDS.contains(&text(&entry["_resourceType"]))
                || STATIC_TYPES.iter().any(|kind| text(&content["mimeType"]).contains(kind))
                || STATIC_ENDINGS.split(' ').any(|known| Some(known) == ending.as_deref()));
        let mut sent_headers = headers(request, "Cookie");
        let media_type = text(&request["postData"]["mimeType"]);
        if !media_type.is_empty() && header(&sent_headers, "content-type").is_none() {
            sent_headers.push(("Content-Type".into(), media_type.into()));
        }
        let (body, body_doubt, lost_body) = match posted::read(request, &sent_headers) {
            Ok(posted) => (posted.body, posted.doubt, None),
            Err(why) => (RecordedBody::None, None, Some(why)),
        };
        let reply = if is_static {
            String::new()
        } else if content["encoding"] == "base64" {
            String::from_utf8_lossy(&BASE64.decode(text(&content["text"])).unwrap_or_default()).into()
        } else {
            text(&content["text"]).into()
        };
        let started = chrono::DateTime::parse_from_rfc3339(text(&entry["startedDateTime"]));
        Some(Self {
            is_a_page: entry["_resourceType"] == "document"
                || header(&sent_headers, "accept").is_some_and(|accept| accept.starts_with("text/html")),
            request: RecordedRequest { method, url, headers: sent_headers, body },
            body_doubt,
            lost_body,
            start_ms: started.map_or(0.0, |time| time.timestamp_millis() as f64),
            length_ms: number(&entry["time"]).unwrap_or(0.0).max(0.0),
            is_static,
            status: number(&entry["response"]["status"]).map_or(200, |status| status as i64),
            reply_headers: headers(&entry["response"], "Set-Cookie"),
            reply,
        })
    }

    /// Why a plan cannot repeat it.
    pub fn obstacle(&self) -> Option<String> {
        let is_stream = header(&self.reply_headers, "content-type").is_some_and(|kind| kind.contains("event-stream"));
        if self.request.method == "OPTIONS" {
            Some("it is the browser's own question".into())
        } else if self.status <= 0 {
            Some("it got no reply".into())
        } else if self.status < 200 || is_stream {
            Some("it opens a stream".into())
        } else if self.status >= 400 {
            Some(format!("it failed as recorded, with status {}", self.status))
        } else if graphql::GraphqlCall::of(&self.request).is_some()
            && self.json_reply().as_ref().is_some_and(graphql::has_errors)
        {
            Some("it failed as recorded, with GraphQL's `errors`".into())
        } else {
            self.lost_body.clone()
        }
    }

    pub fn has_too_much_json(&self) -> bool {
        count_values(self.reply.as_bytes()) > MOST_REPLY_VALUES
    }

    pub fn json_reply(&self) -> Option<Value> {
        if self.has_too_much_json() { None } else { serde_json::from_str(&self.reply).ok() }
    }

    /// A browser forgets the pages that it has left, and saves them with no content.
    pub fn is_a_lost_page(&self) -> bool {
        let is_html = header(&self.reply_headers, "content-type").is_some_and(|kind| kind.starts_with("text/html"));
        is_html && self.status == 200 && self.reply.is_empty()
    }

    pub fn cookies_set(&self) -> impl Iterator<Item = (&str, &str)> {
        let headers = self.reply_headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("set-cookie"));
        headers
            .flat_map(|(_, value)| value.lines())
            .filter_map(|cookie| cookie.split(';').next()?.trim().split_once('='))
    }

    pub fn sends_a_password(&self) -> bool {
        match &self.request.body {
            RecordedBody::Bytes(body) if body.len() <= MAX_BODY_BYTES => {
                String::from_utf8_lossy(body).split(['&', '=', '"']).any(is_password)
            }
            RecordedBody::Parts(parts) => parts.iter().any(|part| is_password(&part.name)),
            _ => false,
        }
    }
}
