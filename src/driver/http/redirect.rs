//! The request that a browser makes after a redirect, as the Fetch standard has it.

use super::cookies::CookieHeader;
use super::request::{Headers, RequestParts};
use crate::driver::interface::{Connection, Failure, Template};
use crate::placeholder::escaping::encode_illegal;
use crate::record::Cause;
use http::Method;
use url::{Host, Position, Url};

const OF_THE_BODY: [&str; 4] = ["content-type", "content-encoding", "content-language", "content-location"];

/// A request as it went out, with its placeholders filled.
pub(super) struct Sent<'a> {
    pub method: Method,
    pub path: &'a str,
    pub headers: Vec<(&'a str, &'a [u8])>,
    pub body: Option<&'a [u8]>,
    pub cookies: &'a CookieHeader,
}

/// Where a reply sends its client, if it is a redirect.
pub(super) fn location(reply: &impl Connection) -> Option<(u16, String)> {
    Some((reply.status().filter(|status| matches!(status, 301..=303 | 307 | 308))?, reply.header("location")?))
}

impl Sent<'_> {
    pub fn redirected(self, (status, location): (u16, String), server: &Url) -> Result<RequestParts, Failure> {
        let origin = &self.cookies.origin;
        let from = Url::parse(&format!("{}{}", &origin[..Position::BeforePath], self.path));
        let to = from.and_then(|from| from.join(&location)).ok().filter(|to| is_within(to, origin, server));
        let to = to.ok_or_else(|| {
            let remedy = format!("to stop there, write expect.status = {status}");
            Cause::Redirect.failure(format_args!("it leads out of the target, to `{location}`; {remedy}"))
        })?;
        let becomes_get = match status {
            301 | 302 => self.method == Method::POST,
            303 => self.method != Method::HEAD,
            _ => false,
        };
        let is_among = |name: &str, names: &[&str]| names.iter().any(|listed| listed.eq_ignore_ascii_case(name));
        let is_dropped =
            |name: &str| is_among(name, &["cookie", "content-length"]) || (becomes_get && is_among(name, &OF_THE_BODY));
        let kept = self.headers.into_iter().filter(|(name, _)| !is_dropped(name));
        let planned = self.cookies.planned.clone().map(|cookies| ("Cookie".to_owned(), cookies));
        let mut path = Vec::new();
        encode_illegal(to[Position::BeforePath..Position::AfterQuery].as_bytes(), &mut path);
        Ok(RequestParts {
            method: if becomes_get { Method::GET } else { self.method },
            path: Template::literal(path),
            headers: Headers(
                kept.map(|(name, value)| (name.into(), Template::literal(value))).chain(planned).collect(),
            ),
            body: if becomes_get { None } else { self.body.map(Template::literal) },
        })
    }
}

/// A server may call itself by the `Host` that it was sent or by its own address, with the port of either.
fn is_within(to: &Url, origin: &Url, server: &Url) -> bool {
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let ours = [origin, server];
    to.scheme() == server.scheme()
        && ours.iter().any(|own| own.host() == to.host() || (is_loopback(own) && is_loopback(to)))
        && ours.iter().any(|own| own.port_or_known_default() == to.port_or_known_default())
}
