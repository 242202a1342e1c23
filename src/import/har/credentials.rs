//! The cookies and tokens of a recording, which Chrome leaves out of its usual export.

use super::entry::Exchange;
use crate::humanize::list;
use crate::import::draft::Draft;
use crate::import::json::leaves;
use crate::import::recorded::{RecordedBody, header};
use heck::ToSnakeCase as _;
use indexmap::IndexMap;
use std::collections::HashSet;

const TRACKING_COOKIES: [&str; 8] = ["_ga", "_gid", "_gcl", "_fbp", "__utm", "_hj", "ajs_", "_pk_"];
/// The members that hold a login's token, the likeliest first.
const TOKEN_NAMES: [&str; 6] = ["access_token", "access", "auth_token", "token", "jwt", "id_token"];
/// The headers that Laravel's, Angular's and Django's scripts copy from a cookie.
const COPIED_COOKIES: [(&str, &str); 2] =
    [("x-xsrf-token", "{{cookie.XSRF-TOKEN | url_decode}}"), ("x-csrftoken", "{{cookie.csrftoken}}")];

pub(super) const ADVICE: &str = "the recording has none, so it may be sanitized. If calls fail for lack of a login, \
    save it again with \"Export HAR (with sensitive data)\", which Chrome offers once its DevTools settings allow it";

pub(super) fn are_absent(exchanges: &[Exchange]) -> bool {
    exchanges.iter().all(|exchange| {
        let sends = |name| header(&exchange.request.headers, name).is_some();
        !sends("cookie") && !sends("authorization") && exchange.cookies_set().next().is_none()
    })
}

/// The placeholder for a header whose cookie the recording does not show being set.
pub(super) fn copied_cookie(header: &str) -> Option<String> {
    COPIED_COOKIES.iter().find(|(name, _)| name.eq_ignore_ascii_case(header)).map(|(_, cookie)| cookie.to_string())
}

/// Gives a login's token to the calls that scripts made after it. Says whether there was one.
pub(super) fn restore_token(exchanges: &mut [Exchange], draft: &mut Draft) -> bool {
    let (mut authorization, mut has_restored) = (None::<String>, false);
    for at in 0..exchanges.len() {
        if let Some(value) = &authorization
            && !exchanges[at].is_a_page
        {
            exchanges[at].request.headers.push(("Authorization".into(), value.clone()));
            has_restored = true;
        }
        if let Some((scheme, token)) = token_of(&exchanges[at])
            && !exchanges[at + 1..].iter().any(|later| sends(later, &token))
        {
            authorization = Some(format!("{scheme} {token}"));
        }
    }
    if has_restored {
        draft.leave_out("the recorded `Authorization`", "there is none, so the calls after the login send its token");
    }
    has_restored
}

fn token_of(exchange: &Exchange) -> Option<(&'static str, String)> {
    let path = exchange.request.url.path().to_lowercase();
    let logs_in = exchange.sends_a_password()
        || ["login", "signin", "auth", "token", "session"].iter().any(|word| path.contains(word));
    if !logs_in || path.contains("csrf") {
        return None;
    }
    let reply = exchange.json_reply()?;
    let found = leaves(&reply, 100);
    let named = |name: &&str| found.iter().find(|leaf| leaf.key.to_snake_case() == *name && leaf.text.len() >= 8);
    let token = &TOKEN_NAMES.iter().find_map(named)?.text;
    // Django REST framework's own tokens have this shape, and a scheme of their own.
    let is_djangos = token.len() == 40
        && token.bytes().all(|byte| byte.is_ascii_hexdigit())
        && !found.iter().any(|leaf| leaf.key == "token_type");
    Some((if is_djangos { "Token" } else { "Bearer" }, token.clone()))
}

fn sends(exchange: &Exchange, token: &str) -> bool {
    let request = &exchange.request;
    request.url.as_str().contains(token)
        || request.headers.iter().any(|(_, value)| value.contains(token))
        || matches!(&request.body, RecordedBody::Bytes(body) if memchr::memmem::find(body, token.as_bytes()).is_some())
}

/// Keeps only the cookies that the flow needs and cannot get by itself, the same in every request.
pub(super) fn keep_needed_cookies(exchanges: &mut [Exchange], draft: &mut Draft) {
    let logs_in = exchanges.iter().any(Exchange::sends_a_password);
    let set: HashSet<&str> = exchanges.iter().flat_map(Exchange::cookies_set).map(|(name, _)| name).collect();
    let (mut foreign, mut tracking) = (IndexMap::new(), IndexMap::new());
    let headers = exchanges.iter().flat_map(|exchange| &exchange.request.headers);
    for (_, cookies) in headers.filter(|(name, _)| name.eq_ignore_ascii_case("cookie")) {
        for cookie in cookies.split(';').map(str::trim) {
            let Some((name, _)) = cookie.split_once('=').filter(|(name, _)| !set.contains(name)) else { continue };
            let is_tracking = TRACKING_COOKIES.iter().any(|prefix| name.starts_with(prefix));
            if is_tracking { &mut tracking } else { &mut foreign }.insert(name, cookie);
        }
    }
    if !tracking.is_empty() {
        draft.leave_out(&format!("the cookies {}", list(tracking.keys())), "they belong to trackers");
    }
    let mut needed = None;
    if logs_in && !foreign.is_empty() {
        draft.leave_out(&format!("the cookies {}", list(foreign.keys())), "the browser had them before the login");
    } else if !foreign.is_empty() {
        needed = Some(foreign.into_values().collect::<Vec<_>>().join("; "));
    }
    for Exchange { request, .. } in exchanges {
        request.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("cookie"));
        request.headers.extend(needed.clone().map(|cookies| ("Cookie".into(), cookies)));
    }
}
