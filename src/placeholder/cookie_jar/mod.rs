//! A worker's cookies.

mod by_name;
#[cfg(test)]
mod tests;

use cookie_store::CookieStore;
use std::cmp::Reverse;
use url::Url;

/// Past this the oldest is dropped, as a browser would.
const MAX_COOKIES: usize = 180;

#[derive(Clone, Debug)]
pub(crate) enum CookieJar {
    ByName(Vec<(String, String)>),
    /// As RFC 6265 has it, with the address of the last request.
    Standard(Box<(CookieStore, Option<Url>)>),
}

impl CookieJar {
    pub fn new(is_standard: bool) -> Self {
        if is_standard { Self::Standard(Box::default()) } else { Self::ByName(Vec::new()) }
    }

    /// Whether a request can leave without being shown to it.
    #[inline]
    pub fn is_idle(&self) -> bool {
        matches!(self, Self::ByName(cookies) if cookies.is_empty())
    }

    /// Adds the cookies for a request to the value of its `Cookie` header.
    pub fn send(&mut self, origin: &Url, path: &str, out: &mut Vec<u8>) {
        let mut add = |name: &str, value: &str| {
            let separator = if out.is_empty() { "" } else { "; " };
            [separator, name, "=", value].iter().for_each(|piece| out.extend_from_slice(piece.as_bytes()));
        };
        match self {
            Self::ByName(cookies) => cookies.iter().for_each(|(name, value)| add(name, value)),
            Self::Standard(jar) => {
                let (store, visited) = &mut **jar;
                let visited = visited.insert(origin.clone());
                visited.set_path(path.split('?').next().unwrap_or(path));
                let mut matching = store.matches(visited);
                matching.sort_by_key(|cookie| Reverse(cookie.path.len()));
                matching.iter().for_each(|cookie| add(cookie.name(), cookie.value()));
            }
        }
    }

    /// Acts on a `Set-Cookie` header of the last request's reply. One that makes no sense is ignored.
    pub fn keep(&mut self, header: &[u8]) {
        let is_legal = |header: &&str| !header.split(';').next().unwrap_or(header).trim().contains(char::is_control);
        let Some(header) = str::from_utf8(header).ok().filter(is_legal) else { return };
        match self {
            Self::ByName(cookies) => by_name::keep(cookies, header),
            Self::Standard(jar) => {
                let (store, Some(visited)) = &mut **jar else { return };
                // The library does not read a date such as `1 Jan 1970`, which servers delete cookies with.
                let has_expired = header.split_once(';').is_some_and(|(_, rest)| by_name::has_expired(rest));
                let header = if has_expired { &format!("{header}; Max-Age=0") } else { header };
                if store.parse(header, visited).is_ok() && store.iter_any().count() > MAX_COOKIES {
                    let first = store.iter_any().min_by_key(|cookie| !cookie.is_expired()).cloned();
                    first.map(|first| store.remove(&String::from(&first.domain), &first.path, first.name()));
                }
            }
        }
    }

    /// Of several with that name, the one that the last request would be sent first.
    pub fn value(&self, name: &str) -> Option<&str> {
        match self {
            Self::ByName(cookies) => cookies.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str()),
            Self::Standard(jar) => {
                let (store, visited) = &**jar;
                let named = store.iter_unexpired().filter(|cookie| cookie.name() == name);
                let applies =
                    |cookie: &cookie_store::Cookie<'_>| visited.as_ref().is_some_and(|url| cookie.matches(url));
                named.max_by_key(|cookie| (applies(cookie), cookie.path.len())).map(|cookie| cookie.value())
            }
        }
    }
}
