//! Who may ask. A plan runs commands, so a request is trusted no sooner than a shell's user would be.

use super::app::FormFields;
use super::problem::Problem;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse as _, Response};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::header::{self, HeaderName, HeaderValue};
use http::{Method, StatusCode, Uri};
use std::sync::Arc;
use subtle::ConstantTimeEq as _;

pub(super) const API: &str = "/api/v1";
/// Asks a browser for the token as a password, which it then sends with every request to this host and port.
/// A cookie would go to every other port too, where the servers under test listen.
pub(super) const SIGN_IN: &str = "/sign-in";
const FILES_OF_A_PAGE: [&str; 2] = ["/console.css", "/console.js"];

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

    fn is_token(&self, offered: &str) -> bool {
        offered.as_bytes().ct_eq(self.token.as_bytes()).into()
    }

    fn is_in_query(&self, address: &Uri) -> bool {
        self.is_token(FormFields::of_query(address).get("token"))
    }

    fn is_own(&self, authority: &str) -> bool {
        let (host, port) = authority.rsplit_once(':').unwrap_or((authority, "80"));
        port == self.port.to_string() && ["127.0.0.1", "localhost"].iter().any(|own| own.eq_ignore_ascii_case(host))
    }

    fn admit(&self, request: &Request) -> Result<(), Problem> {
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
        // A browser that has signed in adds the token to a request for this port, whichever page makes it.
        if !all(header::ORIGIN).all(|origin| origin.strip_prefix("http://").is_some_and(|rest| self.is_own(rest))) {
            return forbidden("comes from a page with another Origin");
        }
        let is_page = request.method() == Method::GET && !request.uri().path().starts_with(API);
        if is_page && self.is_in_query(request.uri()) {
            return Ok(());
        }
        if !all(HeaderName::from_static("sec-fetch-site")).all(|site| ["same-origin", "none"].contains(&site)) {
            return forbidden("comes from a page with another Origin");
        }
        // The first page needs these before it has signed in. Its address goes to no other origin as a `Referer`.
        let is_of_first_page = FILES_OF_A_PAGE.contains(&request.uri().path())
            && all(header::REFERER).filter_map(|page| page.parse().ok()).any(|page| self.is_in_query(&page));
        if is_of_first_page || all(header::AUTHORIZATION).filter_map(offered_token).any(|token| self.is_token(&token)) {
            return Ok(());
        }
        Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "the token is missing or wrong, and each start of Kneepoint makes a new one; open the whole address that it \
             printed, or send the token as `Authorization: Bearer TOKEN`",
        ))
    }
}

/// A bearer token, or the password of Basic authentication.
fn offered_token(authorization: &str) -> Option<String> {
    let (scheme, value) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.trim().into());
    }
    let login = String::from_utf8(BASE64.decode(value.trim()).ok()?).ok()?;
    login.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic")).map(|(_, password)| password.into())
}

pub(super) async fn protect(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    // Anywhere else, a page that has outlived its console would open the browser's password dialog.
    let challenge = if request.uri().path() == SIGN_IN { r#"Basic realm="Kneepoint""# } else { "Bearer" };
    let mut response = match guard.admit(&request) {
        Ok(()) => next.run(request).await,
        // The styles need the token too, so a person gets plain text.
        Err(Problem { status, error }) if !request.uri().path().starts_with(API) => {
            (status, format!("Kneepoint refused this request: {error}.\n")).into_response()
        }
        Err(problem) => problem.into_response(),
    };
    let (status, headers) = (response.status(), response.headers_mut());
    for (name, value) in ON_EVERY_RESPONSE {
        headers.entry(HeaderName::from_static(name)).or_insert(HeaderValue::from_static(value));
    }
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
    }
    response
}
