//! The patterns of Redis keys and HTTP paths. No syntax marks their values, so whatever may be one becomes `?`.

const MOST_SEGMENTS: usize = 12;
const LONGEST_NAME: usize = 32;
const LONGEST_WORD: usize = 15;
/// What follows one of these is a value, however much it looks like a word.
const BEFORE_A_VALUE: [&str; 24] = [
    "account", "author", "code", "customer", "email", "id", "invite", "key", "login", "member", "name", "org", "otp",
    "owner", "password", "profile", "reset", "secret", "sess", "session", "slug", "tenant", "token", "user",
];
const EXTENSIONS: [&str; 7] = [".json", ".xml", ".html", ".php", ".txt", ".csv", ".js"];

/// `user:42:cart` gives `user:?:cart`.
pub(in crate::relay) fn push_key_pattern(key: &[u8], pattern: &mut String) {
    let is_separator = |byte: &u8| matches!(byte, b':' | b'/' | b'|');
    let mut pieces = key.split_inclusive(is_separator).take(MOST_SEGMENTS).map(|piece| match piece.split_last() {
        Some((last, segment)) if is_separator(last) => (segment, Some(char::from(*last))),
        _ => (piece, None),
    });
    let mut previous_name = None;
    let mut current = pieces.next();
    while let Some((segment, separator)) = current {
        current = pieces.next();
        let precedes_value = current.is_some_and(|(next, _)| name_in(next).is_none());
        // Of two words in a row, the second may be the first one's value, unless it has a value of its own.
        let may_be_name = previous_name.is_none_or(|previous| precedes_value && !introduces_value(previous));
        previous_name = if may_be_name { name_in(segment) } else { None };
        if let Some(name) = previous_name {
            pattern.push_str(name);
        } else if !segment.is_empty() {
            if may_be_name {
                pattern.push_str(prefix_of_number(segment));
            }
            pattern.push('?');
        }
        pattern.extend(separator);
    }
}

/// `/users/42/orders?page=2` gives `/users/?/orders`.
pub(in crate::relay) fn push_route(target: &str, route: &mut String) {
    let mut path = target.split(['?', '#']).next().unwrap_or_default();
    if !path.starts_with('/') {
        let Some((_, address)) = path.split_once("://") else { return route.push('?') };
        path = address.find('/').map_or("/", |start| &address[start..]);
    }
    let mut values_ahead = 0;
    for segment in path.split('/').skip(1).take(MOST_SEGMENTS) {
        route.push('/');
        let stem = EXTENSIONS.iter().find_map(|extension| segment.strip_suffix(extension)).unwrap_or(segment);
        match name_in(stem.as_bytes()) {
            Some(name) if values_ahead == 0 || is_version(name) => {
                route.push_str(name);
                values_ahead = values_after(name);
            }
            _ if stem.is_empty() => {}
            _ => {
                route.push('?');
                values_ahead = values_ahead.saturating_sub(1);
            }
        }
        route.push_str(&segment[stem.len()..]);
    }
}

/// In a path, a plural names a collection, and what follows picks one of it. A repository has an owner and a name.
fn values_after(name: &str) -> usize {
    if name == "repos" {
        return 2;
    }
    let is_plural = name.ends_with('s') && !name.ends_with("ss") && !name.ends_with("us");
    usize::from(is_plural || introduces_value(name))
}

fn introduces_value(name: &str) -> bool {
    let last_word = name.rsplit(['_', '-']).next().unwrap_or(name);
    let singular = last_word.strip_suffix('s').unwrap_or(last_word);
    BEFORE_A_VALUE.iter().any(|word| last_word.eq_ignore_ascii_case(word) || singular.eq_ignore_ascii_case(word))
        || singular.ends_with("username")
}

/// The segment, if a programmer may have written it: a version, or a few words with no digit.
fn name_in(segment: &[u8]) -> Option<&str> {
    let text = std::str::from_utf8(segment).ok()?;
    let words = text.trim_start_matches('_');
    let is_words = text.len() <= LONGEST_NAME && words.split(['_', '-']).take(4).count() < 4;
    (is_version(text) || (is_words && words.split(['_', '-']).all(is_word))).then_some(text)
}

fn is_version(text: &str) -> bool {
    matches!(text.as_bytes(), [b'v', b'0'..=b'9'] | [b'v', b'0'..=b'9', b'0'..=b'9'])
}

/// Lower case or camel case, and pronounceable, as few tokens of random letters are.
fn is_word(word: &str) -> bool {
    let bytes = word.as_bytes();
    let is_vowel = |byte: &u8| b"aeiouy".contains(&byte.to_ascii_lowercase());
    let capitals_begin_words = (0..bytes.len()).all(|at| {
        let is_followed_by_word =
            || bytes.get(at + 1..at + 3).is_some_and(|next| next.iter().all(u8::is_ascii_lowercase));
        bytes[at].is_ascii_lowercase() || (bytes[at].is_ascii_uppercase() && is_followed_by_word())
    });
    let is_hexadecimal = bytes.len() >= 6 && bytes.iter().all(u8::is_ascii_hexdigit);
    (1..=LONGEST_WORD).contains(&bytes.len())
        && capitals_begin_words
        && !is_hexadecimal
        && bytes.split(is_vowel).all(|consonants| consonants.len() <= 5)
}

/// The `product_` of `product_42`.
fn prefix_of_number(segment: &[u8]) -> &str {
    let text = std::str::from_utf8(segment).unwrap_or_default();
    let prefix = text.trim_end_matches(|letter: char| letter.is_ascii_digit());
    match prefix.strip_suffix(['_', '-', '.']) {
        Some(name) if name_in(name.as_bytes()).is_some() => prefix,
        _ => "",
    }
}
