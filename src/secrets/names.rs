//! What the name of a variable, a flag, a header or a field says about its value.

use crate::word_list::is_among;
use heck::ToSnakeCase as _;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NameKind {
    /// A person chose the value, so it may be any word or number.
    Password,
    /// A program made the value, so a small number or a path is something else.
    Token,
    /// As `api_keys` and `hot_keys`, or `secret_key_base` and `token_window`, so any number is a count.
    TokenOrCount,
    /// A list of cookies.
    Cookies,
    /// One cookie and its attributes.
    SetCookie,
    /// `key` alone, which also names everyday things.
    Key,
    /// A commit or a checksum, which looks random and is no secret.
    Digest,
    Other,
}

/// A name that holds none of these is no secret's.
pub(super) const STEMS: &str =
    "pass|pw|secret|token|key|auth|credential|cookie|sess|sid|jwt|sig|srf|salt|pepper|pin|otp|cvv|cvc|identified by";

const PASSWORD_ENDINGS: &str =
    "password passwords passwordconfirm passwordconfirmation passwd passphrase passcode requirepass masterauth pgpass";
/// Any other word that ends in `pass` or `pwd` names a password, as `dbpass` does.
const OTHER_PASSES: &str = "bypass compass encompass surpass trespass overpass underpass lowpass highpass bandpass \
                            multipass onepass twopass subpass renderpass askpass proxypass oldpwd";
const PASSWORD_WORDS: &str = "pass pwd pw pin otp cvv cvc identified";
const TOKEN_ENDINGS: &str =
    "token secret secrets apikey apikeys accesskey privatekey secretkey authkey credential credentials authorization";
/// These count at the end of a name, however it is split into words.
const TOKEN_NAME_ENDINGS: &str = "session sessionid sessid signature subscriptionkey";
const TOKEN_LAST_WORDS: &str = "auth sid jwt sig csrf xsrf";
/// These also end the names of everyday things, such as `issue_key`.
const DOUBTFUL_LAST_WORDS: &str = "key salt pepper";
const TOKEN_PLURALS: &str = "keys secrets tokens";
/// The members of a secret that hold its value.
const PAYLOADS: &str = "value content default item string";
/// As a last word, these make the name that of a fact about the secret.
const FACTS: &str = "file path dir folder url uri endpoint name type mode method header field length size bytes count \
                     limit max min ttl timeout lifetime expiry age seconds ms rounds cost iterations algorithm hasher \
                     hashers encryption policy enabled required stdin rate cache store budget quota total capacity threshold \
                     interval strength filename";
/// Before the last word, these make it a count, a cursor or a part of a text.
const COUNTING: &str =
    "no skip per page next continuation max num min total n number distinct unique idempotency stop special";
/// Before `key` or `pass`, these make it an everyday thing.
const EVERYDAY: &str =
    "sort partition primary foreign cache routing public websocket range proxy fastcgi uwsgi scgi grpc";
const DIGESTS: &str = "commit sha sha1 sha256 rev revision ref version tag image digest checksum etag";

pub(super) fn kind_of(name: &str) -> NameKind {
    let name = name.to_snake_case();
    // `API_KEY_2` and `password1` are named as the first of their kind is.
    let words: Vec<&str> = name
        .split('_')
        .map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()))
        .filter(|word| !word.is_empty())
        .collect();
    let Some((&last, before)) = words.split_last() else { return NameKind::Other };
    let has_ending = |endings: &str| words.iter().any(|word| endings.split(' ').any(|ending| word.ends_with(ending)));
    let previous = before.last().copied().unwrap_or_default();
    let is_everyday = is_among(previous, COUNTING) || (is_among(previous, EVERYDAY) && is_among(last, "key keys pass"));
    let is_joined_password = (last.ends_with("pass") || last.ends_with("pwd")) && !is_among(last, OTHER_PASSES);
    if is_among(last, FACTS) || words[0] == "no" {
        NameKind::Other
    } else if has_ending(PASSWORD_ENDINGS) {
        NameKind::Password
    } else if is_everyday && last != "secret" {
        NameKind::Other
    } else if is_among(last, PASSWORD_WORDS) || is_joined_password || words[0] == "identified" {
        NameKind::Password
    } else if words == ["set", "cookie"] {
        NameKind::SetCookie
    } else if last.ends_with("cookie") || last == "cookies" {
        NameKind::Cookies
    } else if words == ["key"] || words == ["keys"] {
        NameKind::Key
    } else if is_among(last, TOKEN_PLURALS) {
        NameKind::TokenOrCount
    } else if ends_as_token(&words.concat()) || is_among(last, TOKEN_LAST_WORDS) || is_among(last, DOUBTFUL_LAST_WORDS)
    {
        NameKind::Token
    } else if has_ending(TOKEN_ENDINGS) || name.contains("access_key") {
        NameKind::TokenOrCount
    } else if is_among(last, DIGESTS) {
        NameKind::Digest
    } else {
        NameKind::Other
    }
}

fn ends_as_token(joined_words: &str) -> bool {
    TOKEN_ENDINGS.split(' ').chain(TOKEN_NAME_ENDINGS.split(' ')).any(|ending| joined_words.ends_with(ending))
}

fn last_word(name: &str) -> String {
    name.to_snake_case().rsplit('_').next().unwrap_or_default().to_owned()
}

/// Whether the name leaves no doubt, whatever its value.
pub(crate) fn names_a_secret(name: &str) -> bool {
    let kind = kind_of(name);
    let is_doubtful =
        is_among(&last_word(name), DOUBTFUL_LAST_WORDS) && !ends_as_token(&name.to_snake_case().replace('_', ""));
    kind.is_secret() && kind != NameKind::TokenOrCount && !is_doubtful
}

pub(crate) fn names_a_password(name: &str) -> bool {
    kind_of(name) == NameKind::Password
}

impl NameKind {
    /// The kind of a name under one of this kind. `passwords` holds one for each user, and `auth` holds settings.
    pub fn of_member(self, name: &str) -> Self {
        let own = kind_of(name);
        let holds_secrets = matches!(self, Self::Password | Self::TokenOrCount);
        let is_inherited = is_among(name, PAYLOADS) || (holds_secrets && !is_among(&last_word(name), FACTS));
        if is_inherited && !own.is_secret() { self } else { own }
    }

    pub fn is_secret(self) -> bool {
        matches!(self, Self::Password | Self::Token | Self::TokenOrCount | Self::Cookies | Self::SetCookie)
    }
}
