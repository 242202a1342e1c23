//! A request short of its body.

use super::fields::HeaderFields;
use crate::driver::http::cookies::{self, CookieHeader};
use crate::driver::http::headers::with_body;
use crate::driver::http::request::{Defaults, Headers};
use crate::driver::interface::{BadValue, Scope, Template};

pub(in crate::driver) struct Head {
    /// In the order that they are sent, with their names in lower case.
    fields: Vec<(String, Template)>,
    pub(in crate::driver::http) cookies: CookieHeader,
}

impl Head {
    pub fn new(
        defaults: &Defaults,
        method: http::Method,
        path: Template,
        mut headers: Headers,
    ) -> Result<Self, String> {
        let (cookies, host) = (defaults.cookie_header(&mut headers), headers.take("host").unwrap_or_default());
        if let Some(Err(error)) = host.constant().map(http::uri::Authority::try_from) {
            return Err(format!("the host does not fit in a URL: {error}"));
        }
        let scheme = Template::literal(if defaults.settings.tls { "https" } else { "http" });
        let first = [
            (":method", Template::literal(method.as_str())),
            (":scheme", scheme),
            (":authority", host),
            (":path", path),
        ];
        let mut fields = Vec::from(first.map(|(name, value)| (name.to_owned(), value)));
        for (name, value) in headers.0 {
            let name = name.to_ascii_lowercase();
            if matches!(name.as_str(), "connection" | "keep-alive" | "proxy-connection" | "upgrade")
                || (name == "te" && value.constant() != Some(b"trailers"))
            {
                return Err(format!("HTTP/2 has no `{name}` header of this kind; remove it"));
            }
            fields.push((name, value));
        }
        Ok(Self { fields, cookies })
    }

    pub fn render(&self, scope: &mut Scope, scratch: &mut Vec<u8>, head: &mut HeaderFields) -> Result<(), BadValue> {
        head.clear();
        for (name, value) in &self.fields {
            scratch.clear();
            value.render(scope, scratch)?;
            // HTTP/2 makes white space at either end an error, where HTTP/1.1 ignores it.
            head.push(name.as_bytes(), scratch.trim_ascii());
        }
        if self.cookies.planned.is_some() || cookies::are_kept(scope) {
            self.cookies.write(head.request_target(), scope, scratch)?;
            if !scratch.is_empty() {
                head.push(b"cookie", scratch);
            }
        }
        Ok(())
    }
}

/// A request for a person to read.
pub(in crate::driver) fn describe(head: &HeaderFields, body: &str) -> String {
    let [method, scheme, host, path] = [":method", ":scheme", ":authority", ":path"]
        .map(|name| String::from_utf8_lossy(head.get(name).unwrap_or_default()));
    let headers: String =
        head.regular().map(|(name, value)| format!("\n{name}: {}", String::from_utf8_lossy(value))).collect();
    with_body(format!("{method} {scheme}://{host}{path} HTTP/2{headers}"), body)
}
