//! A plan's HTTP call, checked and completed with the headers that go without saying.

use crate::driver::settings::{awaits_setup, read_file};
use crate::driver::{Placeholders, Settings, Template};
use crate::placeholder::template::Escaping;
use crate::placeholder::text::Text;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::{HeaderName, Method};
use indexmap::IndexMap;
use serde_json::Value;

/// One HTTP request, with at most one kind of body.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HttpCall {
    /// GET by default, or POST when there is a body.
    pub method: Option<String>,
    /// The path and query; `/` by default.
    pub path: Option<String>,
    /// Sent after `connection.headers`, and in place of any with the same name.
    #[serde(default)]
    pub headers: IndexMap<String, Text>,
    /// The body as text.
    pub body: Option<String>,
    /// The body as JSON.
    pub json: Option<Value>,
    /// The body as an HTML form.
    pub form: Option<IndexMap<String, Text>>,
    /// A file whose bytes are the body, with no placeholders filled.
    pub body_file: Option<String>,
}

/// What the `connection` table adds to every request.
pub(in crate::driver) struct Defaults {
    authority: String,
    authorization: Option<String>,
    headers: Vec<(String, String)>,
}

/// A request in neither version's syntax.
pub(in crate::driver) struct Blueprint {
    pub method: Method,
    pub path: Template,
    pub headers: Headers,
    pub body: Option<Template>,
}

/// Headers with their names as the plan spells them, which some HTTP/1.1 servers mind.
pub(in crate::driver) struct Headers(pub Vec<(String, Template)>);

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
        Ok(Self { authority: settings.authority.clone(), authorization, headers: settings.headers.clone() })
    }

    pub fn blueprint(&self, call: &HttpCall, placeholders: &Placeholders) -> Result<Blueprint, String> {
        let (body, content_type) = body(call, placeholders)?.unzip();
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
        if let Some(content_type) = content_type {
            headers.set_default("Content-Type", content_type);
        }
        // Servers answer 411 to these methods when they come with no length.
        let body =
            body.or_else(|| [Method::POST, Method::PUT, Method::PATCH].contains(&method).then(Template::default));
        Ok(Blueprint { method, path: placeholders.request_path(call.path.as_deref().unwrap_or("/"))?, headers, body })
    }

    /// `Host` first, then the connection's headers, then a call's `own`, each in place of any with its name.
    pub fn headers(&self, own: &IndexMap<String, Text>, placeholders: &Placeholders) -> Result<Headers, String> {
        let mut headers = Headers(Vec::new());
        headers.set_default("Host", &self.authority);
        if let Some(authorization) = &self.authorization {
            headers.set_default("Authorization", authorization);
        }
        let is_replaced = |name: &str| own.keys().any(|own_name| own_name.eq_ignore_ascii_case(name));
        let applies = |(name, value): &(&String, &String)| !is_replaced(name) && !placeholders.awaits_capture(value);
        let shared = self.headers.iter().map(|(name, value)| (name, value)).filter(applies);
        for (name, value) in shared.clone() {
            placeholders.check_shared_header(name, value)?;
        }
        for (name, value) in shared.chain(own.iter().map(|(name, value)| (name, &value.0))) {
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

impl Headers {
    pub fn set_default(&mut self, name: &str, value: &str) {
        if self.position(name).is_none() {
            self.0.push((name.to_owned(), literal(value)));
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

pub(in crate::driver) fn literal(bytes: impl AsRef<[u8]>) -> Template {
    let mut template = Template::default();
    template.push_literal(bytes);
    template
}

/// The body and its default content type.
fn body(call: &HttpCall, placeholders: &Placeholders) -> Result<Option<(Template, &'static str)>, String> {
    Ok(Some(match (&call.body, &call.json, &call.form, &call.body_file) {
        (None, None, None, None) => return Ok(None),
        (Some(text), None, None, None) => (placeholders.text(text)?, "text/plain; charset=utf-8"),
        (None, Some(json), None, None) => (placeholders.json(json)?, "application/json"),
        (None, None, Some(fields), None) => (form(fields, placeholders)?, "application/x-www-form-urlencoded"),
        (None, None, None, Some(file)) => {
            let path = placeholders.path(file)?;
            let bytes = if awaits_setup(&path, placeholders) { Vec::new() } else { read_file("body_file", &path)? };
            (literal(bytes), "application/octet-stream")
        }
        _ => return Err("a request has one body; keep one of `body`, `json`, `form` and `body_file`".into()),
    }))
}

fn form(fields: &IndexMap<String, Text>, placeholders: &Placeholders) -> Result<Template, String> {
    let mut form = Template::default();
    for (position, (name, value)) in fields.iter().enumerate() {
        form.push_literal(if position == 0 { "" } else { "&" });
        form.append(placeholders.escaped(name, Escaping::Url)?);
        form.push_literal("=");
        form.append(placeholders.escaped(&value.0, Escaping::Url)?);
    }
    Ok(form)
}
