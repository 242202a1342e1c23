//! A worker's cookies, kept as RFC 6265 has it.

#[cfg(test)]
mod tests;

use chrono::NaiveDateTime;
use cookie_store::{Cookie, CookieError, CookieStore};
use std::cmp::Reverse;
use std::time::UNIX_EPOCH;
use url::Url;

/// Past this the oldest is dropped, as a browser would.
const MAX_COOKIES: usize = 180;

#[derive(Clone, Debug)]
pub(crate) struct CookieJar {
    /// The connection uses TLS or stays on this machine, so it may carry `Secure` cookies whatever the `Host`.
    peer_is_secure: bool,
    /// Made by the first `Set-Cookie`, so that a server which sets none costs nothing.
    contents: Option<Box<JarContents>>,
}

#[derive(Clone, Debug)]
struct JarContents {
    store: CookieStore,
    /// The `Host` of the last request.
    host: String,
    /// That request's address. Its scheme is always `https`, which leaves `Secure` for the jar to judge.
    visited: Url,
    /// The name of the last cookie whose `Domain` did not cover the `Host`.
    foreign: Option<String>,
}

/// Where a request goes, as its head says.
#[derive(Clone, Copy)]
pub(crate) struct RequestTarget<'a> {
    pub host: &'a str,
    /// With its query.
    pub path: &'a str,
}

impl CookieJar {
    pub fn new(peer_is_secure: bool) -> Self {
        Self { peer_is_secure, contents: None }
    }

    /// Whether a request can leave without being shown to it.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.contents.is_none()
    }

    /// Adds a request's cookies to its `Cookie` header. A name that the plan has put there keeps the plan's value.
    pub fn send(&mut self, target: RequestTarget<'_>, out: &mut Vec<u8>) {
        let Some(contents) = &mut self.contents else { return };
        contents.visit(target);
        let mut matching = contents.store.matches(&contents.visited);
        matching.sort_by_key(|cookie| Reverse(cookie.path.len()));
        let planned = out.len();
        for cookie in matching {
            let is_withheld = cookie.secure() == Some(true) && !self.peer_is_secure;
            if is_withheld || has_cookie(&out[..planned], cookie.name()) {
                continue;
            }
            let separator = if out.is_empty() { "" } else { "; " };
            for piece in [separator, cookie.name(), "=", cookie.value()] {
                out.extend_from_slice(piece.as_bytes());
            }
        }
    }

    /// Acts on a `Set-Cookie` header of a request's reply. One that makes no sense is ignored.
    pub fn keep(&mut self, target: RequestTarget<'_>, header: &[u8]) {
        let Ok(header) = str::from_utf8(header) else { return };
        let (pair, attributes) = header.split_once(';').unwrap_or((header, ""));
        if pair.trim().contains(char::is_control) {
            return;
        }
        let contents = self.contents.get_or_insert_with(|| Box::new(JarContents::new(target.host)));
        contents.visit(target);
        // A `Max-Age` of its own comes later, and so counts.
        let header = if has_past_date(attributes) { &format!("{pair}; Max-Age=0;{attributes}") } else { header };
        match contents.store.parse(header, &contents.visited) {
            Ok(_) => contents.drop_excess(),
            Err(CookieError::DomainMismatch) => {
                contents.foreign = pair.split('=').next().map(|name| name.trim().into())
            }
            Err(_) => {}
        }
    }

    /// Of several with that name, the one that the last request would be sent first.
    pub fn value(&self, name: &str) -> Option<&str> {
        let JarContents { store, visited, .. } = &**self.contents.as_ref()?;
        let named = store.iter_unexpired().filter(|cookie| cookie.name() == name);
        named.max_by_key(|cookie| (cookie.matches(visited), cookie.path.len())).map(|cookie| cookie.value())
    }

    /// The name of a cookie that was set for another domain, and so not kept, since this was last asked.
    pub fn take_foreign(&mut self) -> Option<String> {
        self.contents.as_mut()?.foreign.take()
    }
}

impl JarContents {
    fn new(host: &str) -> Self {
        Self { store: CookieStore::default(), host: host.into(), visited: site(host), foreign: None }
    }

    fn visit(&mut self, RequestTarget { host, path }: RequestTarget<'_>) {
        if host != self.host {
            (self.host, self.visited) = (host.into(), site(host));
        }
        self.visited.set_path(path.split('?').next().unwrap_or(path));
    }

    fn drop_excess(&mut self) {
        if self.store.iter_any().count() <= MAX_COOKIES {
            return;
        }
        let first: Option<Cookie<'_>> = self.store.iter_any().min_by_key(|cookie| !cookie.is_expired()).cloned();
        if let Some(first) = first {
            self.store.remove(&String::from(&first.domain), &first.path, first.name());
        }
    }
}

/// The store reads only the strictest dates, and servers also delete a cookie with `Thu, 1 Jan 1970 00:00:00 UTC`.
fn has_past_date(attributes: &str) -> bool {
    let mut pairs = attributes.rsplit(';').filter_map(|attribute| attribute.split_once('='));
    let Some((_, date)) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case("expires")) else { return false };
    let date = date.trim_start_matches(|c: char| !c.is_ascii_digit()).replace('-', " ");
    let read = |format| NaiveDateTime::parse_and_remainder(&date, format).map(|(end, _zone)| end.and_utc().timestamp());
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
    read("%d %b %y %T").or_else(|_| read("%d %b %Y %T")).is_ok_and(|end| end <= now)
}

/// A name that no URL can hold, such as a scoped IPv6 address, counts as `localhost`.
fn site(host: &str) -> Url {
    Url::parse(&format!("https://{host}")).or_else(|_| Url::parse("https://localhost")).expect("localhost is a host")
}

fn has_cookie(header: &[u8], name: &str) -> bool {
    let mut pairs = header.split(|&byte| byte == b';');
    pairs.any(|pair| pair.trim_ascii().strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"=")))
}
