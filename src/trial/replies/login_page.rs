//! A call that is redirected to a login page gets status 200 and has done none of its work.

use super::decoded::DecodedReply;
use crate::driver::Reply;
use crate::load::CallError;
use crate::plan::call::Call;
use crate::plan::secrets::Secrets;
use crate::record::Cause;
use regex::{Regex, bytes};
use std::sync::LazyLock;

/// Matches the end of a path, as in `/accounts/login/`, `/users/sign_in` and `/wp-login.php`.
static LOGIN_PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(^|[/_-])((log|sign)[_-]?(in|on)|sessions?/new)(\.[a-z]+)?/?$"));
static LOGOUT_PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(log|sign)[_-]?(out|off)"));
/// Signing up and resetting a password often end on the login page when they have worked.
static ACCOUNT_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let signs_up = "sign[_-]?up|register|registration";
    let resets = "(forgot|reset|recover|lost)[_-]?password|password[_/-]?(reset|recovery|forgot)|users/password";
    pattern(&format!(r"(?i)(^|/)({signs_up}|{resets})([/.]|$)|^(/accounts?|/auth)?/reset/"))
});
/// As in `/events/7/register`, which makes no account.
static FOR_A_RECORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(/[0-9]+|\}\})/(sign|regist)"));
static PASSWORD_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)passw(or)?d|passphrase|pwd|\b(pass|pw)\b"));
/// A login page is told where to send its visitor afterwards.
static WAY_BACK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)[?&](next|continue|destination|(return|redirect|back|callback)_?(to|ur[il])?)="));
static PASSWORD_FIELD: LazyLock<bytes::Regex> =
    LazyLock::new(|| bytes::Regex::new(r#"(?i-u)<input[^<>]*\stype=["']?password"#).expect("it is a valid pattern"));
const BODY_KEYS: [&str; 5] = ["body", "json", "form", "multipart", "body_file"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a valid pattern")
}

fn is_login_path(address: &str) -> bool {
    LOGIN_PATH.is_match(address.split(['?', '#', ';']).next().unwrap_or(address))
}

fn makes_or_recovers_an_account(address: &str) -> bool {
    let path = address.split('?').next().unwrap_or(address);
    ACCOUNT_PATH.is_match(path) && !FOR_A_RECORD.is_match(path)
}

fn submits_password(call: &Call) -> bool {
    BODY_KEYS.iter().any(|key| PASSWORD_NAME.is_match(&call.request[key].to_string()))
}

/// Whether the plan shows that a call may end there: it says what the page holds, asks for it, logs out, signs up,
/// resets a password, or goes on to log in.
pub(crate) fn is_meant(call: &Call, later: &[Call]) -> bool {
    let path = |call: &Call| call.request["path"].as_str().unwrap_or_default().to_owned();
    let expect = &call.expect;
    let reads_page = expect.equals.is_some() || expect.contains.is_some() || expect.present == Some(true);
    let submits = BODY_KEYS.iter().any(|key| !call.request[key].is_null());
    reads_page
        // A capture alone shows nothing, since a login page has a CSRF field as every other form does.
        || (!call.captures.is_empty() && later.iter().any(submits_password))
        || makes_or_recovers_an_account(&path(call))
        || (is_login_path(&path(call)) && !submits)
        || LOGOUT_PATH.is_match(&path(call))
        || later.iter().any(|call| is_login_path(&path(call)))
}

/// `location` is that of the last redirect, and `reply` the page that it led to.
#[cold]
pub(crate) fn refuse(location: &str, reply: &impl Reply, secrets: &Secrets) -> Result<(), Box<CallError>> {
    let asks_for_password =
        || DecodedReply::new(reply, secrets).content().is_ok_and(|page| PASSWORD_FIELD.is_match(page));
    if !(is_login_path(location) || (WAY_BACK.is_match(location) && asks_for_password())) {
        return Ok(());
    }
    let details = format!(
        "it ended on the login page `{}`, so the login failed or is missing; log in first, as in worker_setup, or if \
         that page is meant, give the call an expect.contains",
        secrets.excerpt(location, 100)
    );
    Err(Box::new(CallError { cause: Cause::Redirect, details, may_have_acted: true, breaks: None }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_up_and_resetting_a_password_may_end_on_the_login_page() {
        for path in ["/register", "/v1/sign-up/", "/password/reset", "/forgot-password?a=1", "/reset/MQ/set-password/"]
        {
            assert!(makes_or_recovers_an_account(path), "{path}");
        }
        for path in ["/cash-register", "/events/7/register", "/login?next=/register", "/admin/reset/all", "/orders"] {
            assert!(!makes_or_recovers_an_account(path), "{path}");
        }
    }

    #[test]
    fn the_login_pages_of_common_frameworks_are_known_by_their_address() {
        for address in [
            "/accounts/login/?next=/a",
            "/users/sign_in",
            "http://127.0.0.1:1/Account/Login?ReturnUrl=%2F",
            "/wp-login.php?redirect_to=a",
            "/session/new",
            "/login;jsessionid=1",
            "/api/auth/signin",
            "login",
        ] {
            assert!(is_login_path(address), "{address}");
        }
        for address in ["/", "/login/done", "/home?from=/login", "/plugin", "/logins", "/designin", "/orders/new"] {
            assert!(!is_login_path(address), "{address}");
        }
    }
}
