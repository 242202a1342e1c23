//! The one `Cookie` header that a request may have: the plan's cookies, then the worker's.

use crate::driver::interface::{BadValue, Scope, Template};
use crate::placeholder::cookie_jar::RequestTarget;
use url::Url;

#[derive(Clone)]
pub(super) struct CookieHeader {
    pub planned: Option<Template>,
    /// The site that the request is for.
    pub origin: Url,
}

#[inline]
pub(super) fn are_kept(scope: &Scope) -> bool {
    scope.cookies.as_ref().is_some_and(|jar| !jar.is_idle())
}

/// From an HTTP/1.1 request's first bytes.
pub(super) fn target_of_head(head: &[u8]) -> RequestTarget<'_> {
    let mut lines = head.split(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok());
    let path = lines.next().and_then(|line| line.split(' ').nth(1));
    let host = lines.filter_map(|line| line.split_once(':')).find(|(name, _)| name.eq_ignore_ascii_case("host"));
    RequestTarget { host: host.map_or("", |(_, value)| value.trim()), path: path.unwrap_or("/") }
}

impl CookieHeader {
    /// Makes `out` the header's value, which may be empty.
    pub fn write(&self, target: RequestTarget<'_>, scope: &mut Scope, out: &mut Vec<u8>) -> Result<(), BadValue> {
        out.clear();
        if let Some(planned) = &self.planned {
            planned.render(scope, out)?;
        }
        if let Some(jar) = &mut scope.cookies {
            jar.send(target, out);
        }
        Ok(())
    }
}
