//! The one `Cookie` header that a request may have: the plan's cookies, then the worker's.

use crate::driver::{BadValue, Scope, Template};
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

impl CookieHeader {
    /// Makes `out` the header's value, which may be empty.
    pub fn write(&self, path: &str, scope: &mut Scope, out: &mut Vec<u8>) -> Result<(), BadValue> {
        out.clear();
        if let Some(planned) = &self.planned {
            planned.render(scope, out)?;
        }
        if let Some(jar) = &mut scope.cookies {
            jar.send(&self.origin, path, out);
        }
        Ok(())
    }
}
