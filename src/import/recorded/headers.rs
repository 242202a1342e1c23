//! A recorded request's headers.

use super::{RecordedRequest, Translator};
use crate::import::secrets::escaped;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use url::{Position, Url};

/// These belong to one connection, and Kneepoint makes its own.
const OF_THE_CONNECTION: [&str; 7] =
    ["connection", "content-length", "transfer-encoding", "keep-alive", "te", "expect", "proxy-connection"];
/// What a client says about itself holds no secret, and nothing that a reply gave it.
const OF_THE_CLIENT: [&str; 6] = ["accept", "user-agent", "cache-control", "pragma", "priority", "x-requested-with"];

pub(in crate::import) fn header<'a>(headers: &'a [(String, String)], wanted: &str) -> Option<&'a str> {
    headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.as_str())
}

/// The user and the password of Basic authentication.
fn login(request: &RecordedRequest) -> Option<(String, String)> {
    let Some(authorization) = header(&request.headers, "authorization") else {
        let plain = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (user, password) = (request.url.username(), request.url.password());
        return (!user.is_empty() || password.is_some()).then(|| (plain(user), plain(password.unwrap_or_default())));
    };
    let (_, token) = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let login = String::from_utf8(BASE64.decode(token.trim()).ok()?).ok()?;
    login.split_once(':').map(|(user, password)| (user.into(), password.into()))
}

pub(in crate::import) fn share_one_login<'a>(requests: impl Iterator<Item = &'a RecordedRequest>) -> bool {
    let mut logins = requests.map(login);
    let first = logins.next().flatten();
    first.is_some() && logins.all(|login| login == first)
}

/// A plan has each header once, so those of one name become a list. The key is the name in lower case.
fn joined(headers: &[(String, String)]) -> IndexMap<String, (&str, String)> {
    let mut joined = IndexMap::<String, (&str, String)>::new();
    for (name, value) in headers {
        let lower = name.to_ascii_lowercase();
        let separator = if lower == "cookie" { "; " } else { ", " };
        match joined.get_mut(&lower) {
            Some((_, earlier)) => *earlier += &format!("{separator}{value}"),
            None => {
                joined.insert(lower, (name, value.clone()));
            }
        }
    }
    joined
}

impl Translator<'_> {
    /// All but `Content-Type`, which goes with the body.
    pub(super) fn headers(&mut self, request: &RecordedRequest) -> Map<String, Value> {
        let mut kept = Map::new();
        let login = login(request);
        for (lower, (name, value)) in joined(&request.headers) {
            let is_own_host = lower == "host" && value == request.url[Position::BeforeHost..Position::AfterPort];
            let is_said_elsewhere = lower == "content-type" || (lower == "authorization" && login.is_some());
            if is_own_host || is_said_elsewhere || name.starts_with(':') || OF_THE_CONNECTION.contains(&lower.as_str())
            {
                continue;
            }
            if http::HeaderName::from_bytes(name.as_bytes()).is_err() {
                self.leave_out("a header", "its name is not one that HTTP allows");
            } else if value.contains(|c: char| c.is_ascii_control() && c != '\t') {
                self.leave_out(&format!("the header {name}"), "it holds a line break or a control character");
            } else if ["if-none-match", "if-modified-since"].contains(&lower.as_str()) {
                self.draft
                    .leave_out(&format!("the header {lower}"), "a worker has no cache, so it gets the whole reply");
            } else if lower == "proxy-authorization" {
                self.draft.leave_out("the header proxy-authorization", "a plan uses no proxy");
            } else {
                let text = self.header_value(&lower, name, &value, &request.url);
                kept.insert(name.into(), text.into());
            }
        }
        if let Some((user, password)) = login {
            self.log_in(&user, &password, &mut kept);
        }
        kept
    }

    fn header_value(&mut self, lower: &str, name: &str, value: &str, url: &Url) -> String {
        if OF_THE_CLIENT.contains(&lower) || lower.starts_with("accept-") || lower.starts_with("sec-") {
            return escaped(value);
        }
        match (lower, value.split_once(' ')) {
            ("origin" | "referer", _) => self.address(value, url),
            ("idempotency-key", _) => {
                self.draft
                    .leave_out("the recorded Idempotency-Key", "each call gets a new one, or only the first would act");
                "{{uuid}}".into()
            }
            ("authorization", Some((scheme, token))) if scheme.chars().all(char::is_alphanumeric) => {
                format!("{scheme} {}", self.value(name, token.trim()))
            }

            _ => self.value(name, value),
        }
    }

    /// An address on the recorded server becomes one on the server under test, which may compare the two.
    fn address(&mut self, value: &str, url: &Url) -> String {
        let Ok(named) = Url::parse(value) else { return self.redactor.text(value) };
        let recorded = named.origin().ascii_serialization();
        let origin = if named.origin() == url.origin() { "{{origin}}".into() } else { escaped(&recorded) };
        let target = &named[Position::BeforePath..];
        if value == recorded {
            origin
        } else if let Some(path) = self.paths.get(named.as_str()) {
            origin + path
        } else if self.redactor.text(target) == escaped(target) {
            origin + &escaped(target)
        } else {
            self.leave_out("the path of the Referer", "it holds a secret");
            origin + "/"
        }
    }

    fn log_in(&mut self, user: &str, password: &str, headers: &mut Map<String, Value>) {
        if !self.shares_login {
            let login = self.redactor.keep_as("USER_AND_PASSWORD", &format!("{user}:{password}"));
            headers.insert("Authorization".into(), format!("Basic {}", login.replace("}}", " | base64}}")).into());
            return;
        }
        // With no password, the name is a key.
        let (user, password) = match password {
            "" => (self.redactor.keep("api_key", user), String::new()),
            _ => (self.redactor.text(user), self.redactor.keep("password", password)),
        };
        self.draft.connection.insert("username".into(), self.redactor.unmarked(&user).into());
        self.draft.connection.insert("password".into(), self.redactor.unmarked(&password).into());
    }
}
