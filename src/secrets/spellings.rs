//! Hides secrets in what servers and messages say: known values in any spelling, and others by their names and shapes.

use super::marker::UNTAGGED;
use super::names::{self, NameKind};
use super::scan::{self, TextOrigin};
use crate::placeholder::escaping::{Escaping, encode_illegal};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::percent_decode_str;

/// Shorter values, such as a worker count, would blot out innocent parts of every message.
const SHORTEST: usize = 3;
const SHORTEST_LITERAL: usize = 4;
/// A shorter word or number may also stand in a text by chance.
const SHORTEST_UNMISTAKABLE: usize = 12;
const SHORTEST_RARE_WORD: usize = 6;
const USUAL_PASSWORDS: [&str; 6] = ["postgres", "password", "secret", "mariadb", "rabbitmq", "django"];

/// Each spelling of each known secret, the longest first, so that a secret which contains another is hidden whole.
#[derive(Clone, Debug, Default)]
pub(crate) struct Secrets(Vec<(Spelling, String)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Spelling {
    text: String,
    /// Whether the base64 digit before the text, and the one after it, hold some bits of the secret too.
    shares_digit: [bool; 2],
    /// It counts only as a whole word, since it may well be a part of others.
    is_word: bool,
}

impl Secrets {
    pub fn add(&mut self, placeholder: &str, value: &str) {
        // Servers trim a header, and show the password of a database's URL by itself.
        let login = value.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
        let password = login.and_then(|(login, _)| login.split_once(':')).map_or("", |(_, password)| password);
        for secret in [value, value.trim(), password, &percent_decode_str(password).decode_utf8_lossy()] {
            if secret.len() >= SHORTEST {
                // Twice, for a filter's result inside Basic authentication or inside a generated value.
                let encoded = encodings(Spelling::exact(secret.to_owned())).into_iter().flat_map(encodings);
                self.insert(encoded, &format!("{{{{{placeholder}}}}}"));
            }
        }
    }

    /// A value that the plan writes out. `readable` is the rest of the plan, which the report shows anyway.
    pub(super) fn add_literal(&mut self, value: &str, shown: &str, readable: &str) {
        // A server may show the password of Basic authentication or of a URL decoded.
        let login = BASE64.decode(value).ok().and_then(|login| String::from_utf8(login).ok()).unwrap_or_default();
        let password = login.split_once(':').map_or("", |(_, password)| password);
        for secret in [value, password, &percent_decode_str(value).decode_utf8_lossy()] {
            let is_all = |test: fn(&u8) -> bool| secret.as_bytes().iter().all(test);
            let is_everyday =
                is_all(|byte| byte.is_ascii_lowercase() || b"-_".contains(byte)) || is_all(u8::is_ascii_digit);
            let is_word = is_everyday && secret.len() < SHORTEST_UNMISTAKABLE;
            if secret.len() < SHORTEST_LITERAL {
                continue;
            }
            let mut spellings = encodings(Spelling { is_word, ..Spelling::exact(secret.to_owned()) });
            if is_word {
                // Where the plan has such a word for another reason, hiding it would only show what the password is.
                let is_usual = secret.len() < SHORTEST_RARE_WORD || USUAL_PASSWORDS.contains(&secret);
                spellings
                    .retain(|spelling| !(spelling.is_word && is_usual && spelling.replace(readable, "") != readable));
                self.insert(spellings, shown);
            } else {
                self.insert(spellings.into_iter().flat_map(encodings), shown);
            }
        }
    }

    /// Hides the token of Basic authentication, even where its password is short or written out in the plan.
    pub fn add_login(&mut self, username: &str, password: &str, shown: &str) {
        if !password.is_empty() {
            self.insert([Spelling::exact(BASE64.encode(format!("{username}:{password}")))], shown);
        }
    }

    fn insert(&mut self, encoded: impl IntoIterator<Item = Spelling>, shown: &str) {
        for Spelling { text, shares_digit, is_word } in encoded {
            self.0.extend(escapings(text).map(|text| (Spelling { text, shares_digit, is_word }, shown.to_owned())));
        }
        self.0.sort_by(|a, b| b.0.text.len().cmp(&a.0.text.len()).then_with(|| a.0.cmp(&b.0)));
        self.0.dedup_by(|a, b| a.0 == b.0);
    }

    pub fn hide(&self, text: &str) -> String {
        self.hide_named(NameKind::Other, text)
    }

    pub fn hide_header(&self, name: &str, value: &str) -> String {
        self.hide_named(names::kind_of(name), value)
    }

    /// As a shell would need it typed. Each word is hidden first, since quoting changes a secret's spelling.
    pub fn command_line(&self, argv: &[String]) -> String {
        let words: Vec<String> = argv.iter().map(|word| self.hide(word)).collect();
        self.hide(&crate::humanize::command_line(&words))
    }

    fn hide_named(&self, kind: NameKind, text: &str) -> String {
        let text = self.hide_known(text);
        let (mut shown, mut done) = (String::new(), 0);
        for secret in scan::secrets_in(kind, &text, TextOrigin::Output) {
            let is_hidden = text[secret.clone()].contains("{{") || text[secret.clone()].contains("(hidden");
            if !is_hidden {
                shown += &text[done..secret.start];
                shown += UNTAGGED;
                done = secret.end;
            }
        }
        shown + &text[done..]
    }

    pub(super) fn hide_known(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (spelling, shown)| {
            if text.contains(&spelling.text) { spelling.replace(&text, shown) } else { text }
        })
    }

    /// Hides before it cuts, because half a secret would no longer be recognised.
    pub fn excerpt(&self, text: &str, most: usize) -> String {
        crate::humanize::cut(&self.hide(text), most)
    }

    pub fn hide_in(&self, error: crate::Error) -> crate::Error {
        match error {
            crate::Error::Refused(message) => crate::Error::Refused(self.hide(&message)),
            crate::Error::Failed(message) => crate::Error::Failed(self.hide(&message)),
            crate::Error::Interrupted => error,
        }
    }
}

impl Spelling {
    fn exact(text: String) -> Self {
        Self { text, shares_digit: [false; 2], is_word: false }
    }

    fn replace(&self, text: &str, shown: &str) -> String {
        if self.is_word {
            return self.replace_words(text, shown);
        }
        let is_digit = |c: char| c.is_ascii_alphanumeric() || c == '+' || c == '/';
        let mut pieces: Vec<&str> = text.split(&self.text).collect();
        for after in 1..pieces.len() {
            if self.shares_digit[0] {
                pieces[after - 1] = pieces[after - 1].strip_suffix(is_digit).unwrap_or(pieces[after - 1]);
            }
            if self.shares_digit[1] {
                pieces[after] = pieces[after].strip_prefix(is_digit).unwrap_or(pieces[after]);
            }
        }
        pieces.join(shown)
    }

    fn replace_words(&self, text: &str, shown: &str) -> String {
        let (mut replaced, mut done) = (String::new(), 0);
        for (start, word) in text.match_indices(&self.text) {
            let (before, after) = (&text[..start], &text[start + word.len()..]);
            let is_in_marker = before.ends_with("(hidden-") || (word == "hidden" && before.ends_with('('));
            if !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric) && !is_in_marker {
                replaced += &text[done..start];
                replaced += shown;
                done = start + word.len();
            }
        }
        replaced + &text[done..]
    }
}

/// The text as it is, in hex, in base64, and inside longer base64 at each of the three alignments.
fn encodings(plain: Spelling) -> Vec<Spelling> {
    let text = plain.text.as_bytes();
    let inside_base64 = |offset: usize| {
        let (encoded, end_bit) = (BASE64.encode([&[0; 2][..offset], text].concat()), (offset + text.len()) * 8);
        let text = encoded[(offset * 8).div_ceil(6)..end_bit / 6].to_owned();
        Spelling { text, shares_digit: [offset > 0, !end_bit.is_multiple_of(6)], is_word: false }
    };
    let whole = [hex::encode(text), BASE64.encode(text)].map(Spelling::exact);
    whole.into_iter().chain([0, 1, 2].map(inside_base64)).chain([plain]).collect()
}

/// The text as it is, and as URLs, forms and JSON spell it.
fn escapings(text: String) -> impl Iterator<Item = String> {
    let escaped = |text: &str, escaping: Escaping| {
        let mut spelling = Vec::new();
        escaping.escape(text.as_bytes(), &mut spelling).expect("any value can be escaped for a URL or for JSON");
        String::from_utf8_lossy(&spelling).into_owned()
    };
    let (url, json, mut path) = (escaped(&text, Escaping::Url), escaped(&text, Escaping::JsonString), Vec::new());
    encode_illegal(text.as_bytes(), &mut path);
    let in_urls = [url.replace("%20", "+"), url, String::from_utf8_lossy(&path).into_owned()];
    let echoed = [ascii_json(&json), json.replace('/', "\\/"), json];
    // A server may echo a JSON body as a string, and a message quotes a reply as JSON.
    let quoted = echoed.clone().map(|json| escaped(&json, Escaping::JsonString));
    let quoted_twice = quoted.clone().map(|json| escaped(&json, Escaping::JsonString));
    [in_urls, echoed, quoted, quoted_twice].into_iter().flatten().chain([text])
}

/// JSON as Python writes it by default.
fn ascii_json(json: &str) -> String {
    let spell = |unit: u16| if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    json.encode_utf16().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_in_every_spelling_and_before_cutting() {
        let mut secrets = Secrets::default();
        secrets.add("env.KEY", "p@ss\"word");
        let text = r#"p@ss"word p%40ss%22word p@ss\"word cEBzcyJ3b3Jk 7040737322776f7264"#;
        assert_eq!(secrets.hide(text), ["{{env.KEY}}"; 5].join(" "));
        secrets.add("env.PW", "hün\"ter");
        assert_eq!(secrets.hide(r#"h\u00fcn\"ter h\\u00fcn\\\"ter hün\\\"ter"#), ["{{env.PW}}"; 3].join(" "));
        assert_eq!(secrets.excerpt("x p@ss\"word", 7), "x {{env…");
    }

    #[test]
    fn a_secret_is_hidden_inside_base64_at_any_alignment() {
        // Two secrets that differ in every byte must leave the same text, or a digit still tells of them.
        for (before, after, length) in (0..27).map(|n| (n % 3, n / 3 % 3, 7 + n / 9)) {
            let hidden = ["hunter2?>~", "ZYXWVU 9ab"].map(|secret| {
                let (secret, mut secrets) = (&secret[..length], Secrets::default());
                secrets.add("env.PW", secret);
                secrets.hide(&BASE64.encode(format!("{}{secret}{}", &"user:"[..3 + before], &"&x=1"[..after + 1])))
            });
            assert_eq!(hidden[0], hidden[1]);
            assert!(hidden[0].starts_with("dXNl") && hidden[0].contains("{{env.PW}}"), "{hidden:?}");
        }
    }

    #[test]
    fn a_secret_is_hidden_in_forms_paths_urls_and_nested_encodings() {
        let mut secrets = Secrets::default();
        secrets.add("env.A", "a b/c?");
        secrets.add("env.URL", "postgres://ann:s%40fe@db/app");
        secrets.add_login("ann", "x", "(hidden)");
        assert_eq!(secrets.hide(r"a+b%2Fc%3F a%20b/c? a b\/c?"), ["{{env.A}}"; 3].join(" "));
        assert_eq!(secrets.hide("s%40fe s@fe Basic YW5uOng="), "{{env.URL}} {{env.URL}} Basic (hidden)");
        assert_eq!(secrets.hide(&BASE64.encode(format!("ann:{}", hex::encode("a b/c?")))), "YW5uO{{env.A}}==");
    }
}
