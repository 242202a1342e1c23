//! Which of a curl command's words are options, and which are their values.

use crate::word_list::is_among;

/// The letters that stand for the options which are translated.
const LETTERS: [(u8, &str); 16] = [
    (b'A', "user-agent"),
    (b'b', "cookie"),
    (b'd', "data"),
    (b'e', "referer"),
    (b'F', "form"),
    (b'g', "globoff"),
    (b'G', "get"),
    (b'H', "header"),
    (b'I', "head"),
    (b'K', "config"),
    (b'L', "location"),
    (b'r', "range"),
    (b'T', "upload-file"),
    (b'u', "user"),
    (b'X', "request"),
    (b':', "next"),
];
const LETTERS_WITH_VALUE: &[u8] = b"AbcCdDeEFHKmoPQrtTuUwxXyYz";
const WITH_VALUE: &str = "request header cookie user url json form form-string upload-file oauth2-bearer data data-raw \
    data-binary data-ascii data-urlencode url-query user-agent referer range config request-target aws-sigv4 proxy \
    proxy-user cacert cert key resolve connect-to unix-socket";
/// These change nothing that the server gets.
const HARMLESS: &str = "s S v i k f o O w m N D c J R q 4 6 # silent show-error verbose include insecure fail \
    fail-with-body no-buffer progress-bar no-progress-meter http1.1 basic remote-name create-dirs ipv4 ipv6 disable";
const HARMLESS_WITH_VALUE: &str = "output output-dir write-out max-time connect-timeout dump-header cookie-jar retry \
    retry-delay retry-max-time max-redirs noproxy stderr trace trace-ascii";

pub(super) struct Given<'a> {
    /// Without its hyphens. A word that is no option is a `url`.
    pub name: String,
    pub value: &'a [u8],
}

/// Those that may change what the server gets.
pub(super) fn options(words: &[Vec<u8>]) -> Vec<Given<'_>> {
    let (mut words, mut options) = (words.iter().map(Vec::as_slice), Vec::new());
    let mut add = |name: &str, value| {
        if !is_among(name, HARMLESS) && !is_among(name, HARMLESS_WITH_VALUE) {
            options.push(Given { name: name.into(), value });
        }
    };
    while let Some(word) = words.next() {
        match word {
            b"--" => {}
            [b'-', b'-', long @ ..] => {
                let name_length = long.iter().position(|byte| *byte == b'=').unwrap_or(long.len());
                let name = String::from_utf8_lossy(&long[..name_length]);
                let takes_value = is_among(&name, WITH_VALUE) || is_among(&name, HARMLESS_WITH_VALUE);
                match long.get(name_length + 1..) {
                    None if takes_value => add(&name, words.next().unwrap_or_default()),
                    joined => add(&name, joined.unwrap_or_default()),
                }
            }
            [b'-', letters @ ..] => {
                // A word of more letters than curl has is no list of them.
                for (at, letter) in letters.iter().enumerate().take(64) {
                    let long = LETTERS.iter().find(|(known, _)| known == letter);
                    let name = long.map_or(char::from(*letter).to_string(), |(_, name)| name.to_string());
                    if !LETTERS_WITH_VALUE.contains(letter) {
                        add(&name, &[]);
                        continue;
                    }
                    let joined = &letters[at + 1..];
                    add(&name, if joined.is_empty() { words.next().unwrap_or_default() } else { joined });
                    break;
                }
            }
            _ => add("url", word),
        }
    }
    options
}
