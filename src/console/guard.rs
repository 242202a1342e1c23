//! Who may ask. A plan runs commands, so a request is trusted no sooner than a shell's user would be.

use super::app::Fields;
use super::problem::Problem;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse as _, Response};
use http::header::{self, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use std::sync::Arc;
use subtle::ConstantTimeEq as _;

pub(super) const API: &str = "/api/v1";

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; \
                      connect-src 'self'; img-src 'self' data:; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const ON_EVERY_RESPONSE: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a browser would send our own forms with the origin `null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) struct Guard {
    pub port: u16,
    pub token: String,
}

impl Guard {
    pub fn new(port: u16) -> Self {
        Self { port, token: hex::encode(rand::random::<[u8; 24]>()) }
    }

    /// Cookies know no ports, so two consoles need two names.
    pub fn cookie_name(&self) -> String {
        format!("kneepoint_{}", self.port)
    }

    fn is_token(&self, offered: &str) -> bool {
        offered.as_bytes().ct_eq(self.token.as_bytes()).into()
    }

    fn is_own(&self, authority: &str) -> bool {
        let (host, port) = authority.rsplit_once(':').unwrap_or((authority, "80"));
        port == self.port.to_string() && ["127.0.0.1", "localhost"].iter().any(|own| own.eq_ignore_ascii_case(host))
    }

    /// True for a first visit, which brings the token in its address.
    fn admit(&self, request: &Request) -> Result<bool, Problem> {
        let all = |name| request.headers().get_all(name).iter().map(|value| value.to_str().unwrap_or_default());
        let forbidden = |what: &str| {
            let remedy = format!("use http://127.0.0.1:{}, the address that Kneepoint printed", self.port);
            Err(Problem::new(StatusCode::FORBIDDEN, format!("the request {what}; {remedy}")))
        };
        // Another name may be one that an attacker has pointed at this machine.
        let mut hosts = all(header::HOST).chain(request.uri().authority().map(|authority| authority.as_str()));
        if all(header::HOST).count() != 1 || !hosts.all(|host| self.is_own(host)) {
            return forbidden("has another Host than this server");
        }
        // A page on another port of this machine is of the same site, and so is sent with the cookie.
        if !all(header::ORIGIN).all(|origin| origin.strip_prefix("http://").is_some_and(|rest| self.is_own(rest))) {
            return forbidden("comes from a page with another Origin");
        }
        let is_page = request.method() == Method::GET && !request.uri().path().starts_with(API);
        if is_page && self.is_token(Fields::of_query(request.uri()).get("token")) {
            return Ok(true);
        }
        let bearers = all(header::AUTHORIZATION).filter_map(|value| value.split_once(' '));
        let bearers = bearers.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        // Another program's cookie for this host may hold any bytes.
        let jars: Vec<_> = request
            .headers()
            .get_all(header::COOKIE)
            .iter()
            .map(|jar| String::from_utf8_lossy(jar.as_bytes()))
            .collect();
        let cookies = jars.iter().flat_map(|jar| jar.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
        let cookies = cookies.filter(|(name, _)| *name == self.cookie_name());
        if bearers.chain(cookies).any(|(_, offered)| self.is_token(offered.trim())) {
            return Ok(false);
        }
        Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "the token is missing or wrong, and each start of Kneepoint makes a new one; open the whole address that it \
             printed, or send the token as `Authorization: Bearer TOKEN`",
        ))
    }
}

pub(super) async fn protect(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let (mut response, is_first_visit) = match guard.admit(&request) {
        Ok(is_first_visit) => (next.run(request).await, is_first_visit),
        // The styles need the token too, so a person gets plain text.
        Err(Problem { status, error }) if !request.uri().path().starts_with(API) => {
            ((status, format!("Kneepoint refused this request: {error}.\n")).into_response(), false)
        }
        Err(problem) => (problem.into_response(), false),
    };
    let (status, headers) = (response.status(), response.headers_mut());
    for (name, value) in ON_EVERY_RESPONSE {
        headers.entry(HeaderName::from_static(name)).or_insert(HeaderValue::from_static(value));
    }
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if is_first_visit {
        let cookie = format!("{}={}; Path=/; HttpOnly; SameSite=Strict", guard.cookie_name(), guard.token);
        headers.extend(HeaderValue::try_from(cookie).map(|cookie| (header::SET_COOKIE, cookie)));
    }
    response
}
