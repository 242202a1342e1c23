//! A plan's HTTP call, checked and completed with the headers that go without saying.

use super::body::{self, FormPart, FormValues, OneOrMany};
use super::cookies::CookieHeader;
use super::events::StreamKind;
use crate::driver::interface::{Placeholders, Settings, Template};
use crate::placeholder::escaping::Escaping;
use crate::placeholder::text::Text;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::{HeaderName, Method};
use indexmap::IndexMap;
use serde_json::Value;
use url::Url;

/// One HTTP request, with at most one kind of body.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HttpCall {
    /// GET by default, or POST when there is a body. CONNECT is refused.
    pub method: Option<String>,
    /// The path and query; `/` by default.
    pub path: Option<String>,
    /// Added to the path's query, and encoded. A list repeats its name.
    #[serde(default)]
    pub query: FormValues,
    /// Sent after `connection.headers`, and in place of any with the same name. In either, `{{origin}}` is the server's
    /// scheme, host and port.
    #[serde(default)]
    pub headers: IndexMap<String, Text>,
    /// The body as `text/plain`.
    pub body: Option<String>,
    /// The body as `application/octet-stream`, in base64.
    pub body_base64: Option<String>,
    /// The body as JSON.
    pub json: Option<Value>,
    /// The body as an HTML form. A list of values repeats its name, and a list of tables is sent in order.
    pub form: Option<OneOrMany<FormValues>>,
    /// The body as a form that can upload files. A list of tables is sent in order.
    pub multipart: Option<OneOrMany<IndexMap<String, OneOrMany<FormPart>>>>,
    /// A file of up to 64 MiB whose bytes are the body, with no placeholders filled.
    pub body_file: Option<String>,
    /// The reply is a stream of messages, which ends with its body unless `messages` or `until` is given.
    pub stream: Option<StreamKind>,
    /// The stream ends after this many messages.
    pub messages: Option<u64>,
    /// It ends at the message with this text, or at the one that { select, equals, contains, event } describes.
    #[schemars(extend("type" = ["string", "object", "null"]))]
    pub until: Option<Value>,
}

/// What the `connection` table adds to every request.
pub(in crate::driver) struct Defaults {
    pub settings: Settings,
    /// Where the connections go, whatever a `Host` header says.
    pub server: Url,
    authorization: Option<String>,
}

/// A request in neither version's syntax.
pub(in crate::driver) struct RequestParts {
    pub method: Method,
    pub path: Template,
    pub headers: Headers,
    pub body: Option<Template>,
}

/// Headers with their names as the plan spells them, which some HTTP/1.1 servers mind.
pub(in crate::driver) struct Headers(pub Vec<(String, Template)>);

impl HttpCall {
    /// The body and its default content type.
    fn body(&self, placeholders: &Placeholders) -> Result<Option<(Template, String)>, String> {
        let typed = |body: Result<Template, String>, media_type: &str| Ok((body?, media_type.to_owned()));
        let mut given = [
            self.body.as_ref().map(|text| typed(placeholders.text(text), "text/plain; charset=utf-8")),
            self.json.as_ref().map(|json| typed(placeholders.json(json), "application/json")),
            self.form
                .as_ref()
                .map(|form| typed(body::form(form.as_slice(), placeholders), "application/x-www-form-urlencoded")),
            self.multipart.as_ref().map(|parts| body::multipart(parts.as_slice(), placeholders)),
            (self.body_base64.as_ref())
                .map(|text| typed(body::decoded("body_base64", text), "application/octet-stream")),
            (self.body_file.as_ref())
                .map(|file| typed(body::file("body_file", file, placeholders), "application/octet-stream")),
        ]
        .into_iter()
        .flatten();
        match (given.next(), given.next()) {
            (body, None) => body.transpose(),
            _ => Err("a request has one body; keep one of `body`, `json`, `form`, `multipart`, `body_base64` and `body_file`".into()),
        }
    }
}

impl Defaults {
    pub fn new(settings: &Settings) -> Result<Self, String> {
        let authorization = match (&settings.username, &settings.password) {
            (None, None) => None,
            (Some(username), _) if username.contains(':') => {
                return Err("Basic authentication has no room for a colon in `connection.username`; remove it".into());
            }
            (username, password) => {
                let [username, password] = [username, password].map(|part| part.as_deref().unwrap_or(""));
                Some(format!("Basic {}", BASE64.encode(format!("{username}:{password}"))))
            }
        };
        // A name that no URL can hold, such as a scoped IPv6 address, matters only to cookies and redirects.
        let server = site(settings.tls, &settings.authority).or_else(|| site(settings.tls, "localhost"));
        Ok(Self { settings: settings.clone(), server: server.expect("localhost is a host"), authorization })
    }

    /// Takes the plan's cookies out of the headers.
    pub(super) fn cookie_header(&self, headers: &mut Headers) -> CookieHeader {
        let host = headers.get("host").and_then(Template::constant).map(String::from_utf8_lossy);
        let named = host.and_then(|host| site(self.settings.tls, &host));
        CookieHeader { planned: headers.take("cookie"), origin: named.unwrap_or_else(|| self.server.clone()) }
    }

    pub fn parts(&self, call: &HttpCall, placeholders: &Placeholders) -> Result<RequestParts, String> {
        let (body, content_type) = call.body(placeholders)?.unzip();
        let method = match &call.method {
            Some(name) => Method::from_bytes(placeholders.constant(name)?.to_ascii_uppercase().as_bytes())
                .map_err(|_| format!("`{name}` is not an HTTP method; use one word, such as GET or POST"))?,
            None if body.is_some() => Method::POST,
            None => Method::GET,
        };
        if method == Method::CONNECT {
            return Err("CONNECT opens a tunnel, which has no reply to time; use another method".into());
        }
        let mut headers = self.headers(&call.headers, placeholders)?;
        match call.stream {
            None if call.messages.is_some() || call.until.is_some() => {
                return Err(r#"`messages` and `until` end a stream; add stream = "sse" or "lines""#.into());
            }
            Some(StreamKind::Sse | StreamKind::Openai) => headers.set_default("Accept", "text/event-stream"),
            _ => {}
        }
        if let Some(content_type) = content_type {
            headers.set_default("Content-Type", &content_type);
            if call.multipart.is_some()
                && headers.get("content-type").and_then(Template::constant) != Some(content_type.as_bytes())
            {
                return Err(
                    "the `Content-Type` of `multipart` holds a boundary that Kneepoint chooses; remove that header"
                        .into(),
                );
            }
        }
        // Servers answer 411 to these methods when they come with no length.
        let body =
            body.or_else(|| [Method::POST, Method::PUT, Method::PATCH].contains(&method).then(Template::default));
        let mut path = placeholders.request_path(call.path.as_deref().unwrap_or("/"))?;
        let query = body::form(std::slice::from_ref(&call.query), placeholders)?;
        if query.constant() != Some(b"") {
            path.append_query(query);
        }
        Ok(RequestParts { method, path, headers, body })
    }

    /// `Host` first, then the connection's headers, then a call's `own`, each in place of any with its name.
    pub fn headers(&self, own: &IndexMap<String, Text>, placeholders: &Placeholders) -> Result<Headers, String> {
        let mut headers = Headers(Vec::new());
        headers.set_default("Host", &self.settings.authority);
        if let Some(authorization) = &self.authorization {
            headers.set_default("Authorization", authorization);
        }
        let is_replaced = |name: &str| own.keys().any(|own_name| own_name.eq_ignore_ascii_case(name));
        let applies = |(name, value): &(&String, &String)| !is_replaced(name) && !placeholders.awaits_capture(value);
        let shared = self.settings.headers.iter().map(|(name, value)| (name, value)).filter(applies);
        for (name, value) in shared.clone() {
            placeholders.check_shared_header(name, value)?;
        }
        let mut placeholders = placeholders.clone();
        placeholders.fixed.insert("origin".into(), self.server.origin().ascii_serialization());
        let placeholders = &placeholders;
        let lenient = Placeholders { cookies_are_optional: true, ..placeholders.clone() };
        let shared = shared.map(|(name, value)| (name, value, &lenient));
        for (name, value, placeholders) in shared.chain(own.iter().map(|(name, value)| (name, &value.0, placeholders)))
        {
            let parsed = HeaderName::from_bytes(name.as_bytes()).map_err(|_| {
                format!("`{}` is not a header name; use letters, digits and hyphens", name.escape_debug())
            })?;
            if parsed == http::header::CONTENT_LENGTH || parsed == http::header::TRANSFER_ENCODING {
                return Err(format!("the header `{name}` follows from the body; remove it"));
            }
            let value = placeholders
                .escaped(value.trim_matches([' ', '\t']), Escaping::Header)
                .map_err(|cause| format!("header `{name}`: {cause}"))?;
            match headers.position(name) {
                Some(position) => headers.0[position].1 = value,
                None => headers.0.push((name.clone(), value)),
            }
        }
        Ok(headers)
    }
}

fn site(uses_tls: bool, authority: &str) -> Option<Url> {
    Url::parse(&format!("{}://{authority}", if uses_tls { "https" } else { "http" })).ok()
}

impl Headers {
    pub fn set_default(&mut self, name: &str, value: &str) {
        if self.position(name).is_none() {
            self.0.push((name.to_owned(), Template::literal(value)));
        }
    }

    pub fn get(&self, name: &str) -> Option<&Template> {
        self.position(name).map(|position| &self.0[position].1)
    }

    pub fn take(&mut self, name: &str) -> Option<Template> {
        self.position(name).map(|position| self.0.remove(position).1)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|(present, _)| present.eq_ignore_ascii_case(name))
    }
}
