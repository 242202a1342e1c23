//! Finds the parts of a text that may be secrets, by the names beside them and by their shapes.

use super::names::{self, NameKind};
use super::nested;
use super::syntax::{opens_a_block, quote_at_start, quoted, stand_in_length};
use regex::{Regex, regex};
use std::ops::Range;
use std::sync::LazyLock;

/// Where a text comes from. Hiding too much of a plan costs little, and of an error message much.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TextOrigin {
    /// A variable, the environment, a header, a command or a written file. Any random word there may be a key.
    Setting,
    /// The query of a URL, where many APIs take their key as `key`.
    Query,
    /// The rest of a plan, where a random word is more often a record's id.
    Request,
    /// A reply, a log or a message, which is mostly prose.
    Output,
}

const SHORTEST_KEY_IN_A_QUERY: usize = 4;
const SHORTEST_TOKEN: usize = 8;
const SHORTEST_RANDOM: usize = 12;
const SCHEMES: [&str; 6] = ["bearer ", "basic ", "token ", "digest ", "apikey ", "bot "];
/// What a setting with a secret's name holds when it only switches something.
const SWITCHES: &str = "true false yes no on off none null nil undefined 0 1 trust peer md5 scram-sha-256 basic bearer \
                        jwt session cookie token required optional enabled disabled bcrypt scrypt argon2 argon2i \
                        argon2id pbkdf2 pbkdf2_sha256 sha1 sha256 sha512 plain plaintext";
/// The plans of `kneepoint init` have it, so it is public.
const STARTERS_PASSWORD: &str = "example";

static STEM: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i-u){}", names::STEMS)));
/// In this and the next two, the one group that takes part in a match is the secret.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"((?-u:eyJ[\w-]{5,}\.[\w-]{2,}\.[\w-]*))",
        r"((?-u:\b(?:gh[pousr]_|github_pat_|glpat-|[sr]k_(?:live|test)_|whsec_|xox[abprs]-)[\w-]{8,}))",
        r"((?-u:\b(?:sk[_-][\w-]{16,}|(?:hf|npm)_[[:alnum:]]{30,}|AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}\b)))",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\r\n]*([^-]+)",
    ];
    pattern(&shapes.join("|"))
});
/// A password after a flag that only some programs have, in a line for a shell.
static CLIENT_PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    let flags = [
        r"(?:mysql|mariadb)[^;|&\n]*? -p",
        r"(?:redis|valkey)-[^;|&\n]*? -a +",
        r"(?:mongo(?:sh|dump|restore|import|export)[^;|&\n]*?|sshpass) -p +",
    ];
    pattern(&format!(r#"(?:{})(?:'([^'\n]+)'|"([^"\n]+)"|([^ \t\r\n;|&"']+))"#, flags.join("|")))
});
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r#"https?://([^ \t\r\n:/@"'?#,]+)@"#,
        r#":([^ \t\r\n:@"']+)@(?:tcp|unix)\("#,
        r#"(?:^| )(?:-u|--user)[ =]["']?[^ \t\r\n:"']+:([^ \t\r\n"']+)"#,
        r"(?-u:\b)(?:Bearer|Basic) ((?-u:[\w.~+/-]{3,}[A-Z0-9_][\w.~+/-]{2,}=*))",
    ];
    pattern(&shapes.join("|"))
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a valid pattern")
}

/// The secrets of a value that has a name of this kind, in order and without overlaps. They may hold placeholders and markers.
pub(super) fn secrets_in(kind: NameKind, text: &str, origin: TextOrigin) -> Vec<Range<usize>> {
    let mut found = of_named_value(kind, text, 0..text.len(), origin);
    found.extend(by_shape(text));
    found.extend(by_name(text, origin));
    if origin != TextOrigin::Output && STEM.is_match(text) {
        for (kind, value) in nested::values_in(text).into_iter().filter(|(kind, _)| *kind != NameKind::Other) {
            found.extend(of_named_value(kind, text, value, origin));
        }
    }
    if origin == TextOrigin::Setting && kind != NameKind::Digest {
        found.extend(random_words(text));
    }
    if origin != TextOrigin::Output && calls_itself_secret(text) {
        found.push(0..text.len());
    }
    found.sort_by_key(|range| range.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in found {
        match merged.last_mut() {
            Some(last) if range.start < last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

fn groups<'t>(pattern: &'static Regex, text: &'t str) -> impl Iterator<Item = regex::Match<'t>> {
    pattern.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next())
}

/// The tokens, keys and passwords of URLs that show by their shape alone.
pub(crate) fn credentials_in(text: &str) -> impl Iterator<Item = Range<usize>> {
    // As `sk-ii-facial-essence` is.
    let is_slug = |token: &str| {
        token.starts_with("sk")
            && !token.starts_with("sk_live_")
            && !token.starts_with("sk_test_")
            && !token.contains(|c: char| c.is_ascii_uppercase())
            && token.split(['-', '_']).all(|word| word.len() < 16 && !is_random(word))
            && uuid::Uuid::try_parse(&token[3..]).is_err()
    };
    groups(&TOKEN, text)
        .filter(move |token| !is_slug(token.as_str()))
        .map(|token| token.range())
        .chain(url_passwords(text))
}

/// People write a password into a URL without encoding it, so it may hold `/`, `?` and `@`.
fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    let logins = regex!(r#"([A-Za-z]*)://([^ \t\r\n:/@"'\[]*):([^ \t\r\n@"']+(?:@[^ \t\r\n@/"',]*)*)@"#);
    logins.captures_iter(text).filter_map(|login| {
        let is_password = !is_port_and_path(&login[1], &login[2], &login[3]) && !is_reference(&login[3]);
        is_password.then_some(login.get(3)?.range())
    })
}

/// Whether what looks like a user and a password is a host and more, as in `http://host:80/users/ann@shop.test`.
fn is_port_and_path(scheme: &str, host: &str, rest: &str) -> bool {
    let (port, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    if port.starts_with("{{port") {
        return true;
    }
    if port.parse::<u16>().is_err() || path.is_empty() {
        return false;
    }
    let has_parameter = path.split_once('?').is_some_and(|(_, query)| query.contains('='));
    // Only on the web is an `@` usual in a path.
    let is_web = ["http", "https", "ws", "wss"].contains(&scheme);
    let is_host = host.contains(['.', '{']) || host == "localhost";
    has_parameter || (is_web && (is_host || path == "/" || path.matches('/').count() > 1))
}

fn by_shape(text: &str) -> impl Iterator<Item = Range<usize>> {
    groups(&CREDENTIAL, text)
        .chain(groups(&CLIENT_PASSWORD, text))
        .filter(|secret| !is_reference(secret.as_str()))
        .map(|secret| secret.range())
        .chain(credentials_in(text))
}

/// Values after their names, as JSON, forms, headers, XML, SQL, shell commands and configuration files write them.
fn by_name(text: &str, origin: TextOrigin) -> Vec<Range<usize>> {
    let is_outside_name = |c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '-');
    let (mut found, mut done) = (Vec::new(), 0);
    while let Some(stem) = STEM.find_at(text, done) {
        let mut start = done + text[done..stem.start()].trim_end_matches(|c| !is_outside_name(c)).len();
        let end = text[stem.end()..].find(is_outside_name).map_or(text.len(), |length| stem.end() + length);
        if text[..start].ends_with('%') && text[start..stem.start()].to_ascii_uppercase().starts_with("5B") {
            start += 2;
        }
        done = end;
        let kind = names::kind_of(&text[start..end]);
        if (kind.is_secret() || kind == NameKind::Key)
            && let Some(value) = value_after(text, start..end, origin)
        {
            done = value.end;
            let is_in_query = origin != TextOrigin::Output && text[..start].ends_with(['?', '&']);
            let origin = if is_in_query { TextOrigin::Query } else { origin };
            found.extend(of_named_value(kind, text, value, origin));
        }
    }
    found
}

fn value_after(text: &str, name: Range<usize>, origin: TextOrigin) -> Option<Range<usize>> {
    let (mut before, mut rest) = (&text[..name.start], &text[name.end..]);
    let span = |rest: &str, length: usize| Some(text.len() - rest.len()..text.len() - rest.len() + length);
    let until = |rest: &str, ends: &[char]| span(rest, rest.find(ends).unwrap_or(rest.len()));
    if rest.starts_with('>') && before.ends_with(['<', ':']) {
        return until(&rest[1..], &['<', '\n']);
    }
    // In `user[password]`, the name starts before its bracket.
    let outer = ["[", "%5B", "%5b"].iter().find_map(|bracket| before.strip_suffix(bracket));
    let after_bracket = ["]", "%5D", "%5d"].iter().find_map(|bracket| rest.strip_prefix(bracket));
    if let (Some(outer), Some(after_bracket)) = (outer, after_bracket) {
        let before_outer = outer.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_-[]%".contains(c));
        if before_outer.len() < outer.len() {
            (before, rest) = (before_outer, after_bracket);
        }
    }
    let closing_quote = quote_at_start(rest).filter(|quote| before.ends_with(quote));
    rest = &rest[closing_quote.map_or(0, str::len)..];
    if let Some(part) = rest.strip_prefix("\r\n\r\n").or(rest.strip_prefix("\n\n"))
        && before.ends_with("name=\"")
    {
        return until(part, &['\r', '\n']);
    }
    let is_flag = text[name.clone()].starts_with('-');
    let after_spaces = rest.trim_start_matches([' ', '\t']);
    let separator = ["=>", "==", "=", "::", ":", ","].into_iter().find(|sign| after_spaces.starts_with(sign));
    let has_value = match separator {
        Some("==" | "::") => false,
        Some(",") => is_flag && closing_quote.is_some(),
        Some(_) => true,
        None => after_spaces.len() < rest.len() && closing_quote.is_none(),
    };
    let after_separator = &after_spaces[separator.map_or(0, str::len)..];
    let value = after_separator.trim_start_matches([' ', '\t']);
    // In `PASSWORD= ./server`, the value is empty.
    let is_empty = rest.starts_with("= ") && origin != TextOrigin::Setting;
    let is_nested = value.starts_with(['[', '{']) && stand_in_length(value).is_none();
    if !has_value || is_empty || is_nested || opens_a_block(value) {
        return None;
    }
    if let Some(content) = quoted(text, text.len() - value.len()) {
        return Some(content);
    }
    let (word, earlier) = (&value[..word_length(value)], before.trim_end_matches([' ', '\t']));
    let starts_line = earlier.is_empty() || earlier.ends_with('\n');
    let is_line_of_a_file =
        origin == TextOrigin::Setting && starts_line && (!earlier.is_empty() || text.ends_with('\n'));
    let ends_line = value[word.len()..].chars().next().is_none_or(|next| "\r\n;".contains(next));
    let is_prose = origin == TextOrigin::Output && word.bytes().all(|byte| byte.is_ascii_lowercase());
    match separator {
        Some(":") if closing_quote.is_some() && origin == TextOrigin::Output => None,
        Some(":") if closing_quote.is_some() => span(value, word.len()),
        Some(":") if value.len() == after_separator.len() && origin != TextOrigin::Setting => None,
        Some(":") if before.ends_with('/') => None,
        Some(":") if is_prose && !starts_line => None,
        Some(":") => until(value, &['\r', '\n', '"', '\'', '`']),
        Some(_) if is_line_of_a_file => until(value, &['\r', '\n']),
        Some(_) => span(value, word.len()),
        None if is_flag && !word.starts_with('-') && !is_prose => span(value, word.len()),
        None if origin != TextOrigin::Output && starts_line && ends_line => span(value, word.len()),
        None => None,
    }
}

fn word_length(text: &str) -> usize {
    let mut at = 0;
    while let Some(next) = text[at..].chars().next() {
        match stand_in_length(&text[at..]) {
            Some(length) => at += length,
            None if next.is_whitespace() || "&;,\"'<>`\\)]}".contains(next) => break,
            None => at += next.len_utf8(),
        }
    }
    at
}

fn of_named_value(kind: NameKind, text: &str, value: Range<usize>, origin: TextOrigin) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    if matches!(kind, NameKind::Cookies | NameKind::SetCookie) {
        let (mut start, most) = (value.start, if kind == NameKind::SetCookie { 1 } else { usize::MAX });
        for pair in text[value].split(';').take(most) {
            parts.push(start + pair.find('=').map_or(0, |sign| sign + 1)..start + pair.len());
            start += pair.len() + 1;
        }
    } else {
        let starts =
            |scheme: &&str| text[value.clone()].get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme));
        let is_token = matches!(kind, NameKind::Token | NameKind::TokenOrCount);
        let scheme = if is_token { SCHEMES.into_iter().find(starts) } else { None };
        parts.push(value.start + scheme.map_or(0, str::len)..value.end);
    }
    let trimmed = parts.into_iter().map(|part| {
        let start = part.end - text[part.clone()].trim_start().len();
        start..start + text[part].trim().len()
    });
    trimmed.filter(|part| may_be_secret(kind, &text[part.clone()], origin)).collect()
}

fn may_be_secret(kind: NameKind, value: &str, origin: TextOrigin) -> bool {
    let is_switch = SWITCHES.split(' ').any(|switch| switch.eq_ignore_ascii_case(value));
    let is_prose = origin == TextOrigin::Output && value.contains(' ');
    if value.is_empty() || value == STARTERS_PASSWORD || is_switch || is_prose || is_reference(value) {
        return false;
    }
    let is_small_number = value.len() < 6 && value.bytes().all(|byte| byte.is_ascii_digit());
    match kind {
        NameKind::Other | NameKind::Digest => false,
        NameKind::Password => true,
        NameKind::TokenOrCount if value.len() < SHORTEST_RANDOM && value.parse::<f64>().is_ok() => false,
        NameKind::Key if origin == TextOrigin::Setting => {
            value.len() >= SHORTEST_TOKEN && !is_path(value) && !value.bytes().all(|byte| byte.is_ascii_lowercase())
        }
        NameKind::Key if origin == TextOrigin::Query => {
            // One that changes from call to call names a record.
            let changes = value.replace("{{var.", "").contains("{{");
            value.len() >= SHORTEST_KEY_IN_A_QUERY
                && !is_small_number
                && !changes
                && (!is_path(value) || is_random(value))
        }
        NameKind::Key => origin == TextOrigin::Request && is_random(value),
        NameKind::Token | NameKind::TokenOrCount | NameKind::Cookies | NameKind::SetCookie => match origin {
            TextOrigin::Output => value.len() >= SHORTEST_TOKEN && !is_path(value),
            _ => !is_small_number && (!is_path(value) || is_random(value)),
        },
    }
}

/// `$NAME`, `${NAME}`, `$(command)` or `$1`, which a shell or a database fills in.
fn is_reference(value: &str) -> bool {
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    value == "?" || value.strip_prefix('$').is_some_and(|rest| rest.starts_with(['{', '(']) || is_name(rest))
}

fn is_path(word: &str) -> bool {
    let starts = ["/", "./", "../", "~/", "{{dir", "{{plan_dir", "{{source"];
    starts.iter().any(|start| word.starts_with(start)) && !word.starts_with("//")
}

/// As `my-secret-pw` does, and the name of a flag, a variable or a file does not.
fn calls_itself_secret(text: &str) -> bool {
    let is_word = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_!".contains(&byte));
    let is_name = text.starts_with('-') || !text.contains(|c: char| c.is_ascii_lowercase());
    let has_more = |stem: &str| text.len() > stem.len() + 1 && text.to_ascii_lowercase().contains(stem);
    is_word && !is_name && ["secret", "s3cr", "passw0rd"].into_iter().any(has_more)
}

fn random_words(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut start) = (Vec::new(), 0);
    for word in text.split(|c: char| c.is_ascii() && !(c.is_ascii_alphanumeric() || "_+/.~-".contains(c))) {
        let is_harmless = is_path(word) || word.starts_with('-') || text[..start].ends_with("sha256:");
        // Of an address, only the parts that look random go.
        let is_address = word.starts_with("//");
        let mut part_start = start;
        for part in word.split(|c| c == '/' && is_address) {
            if !is_harmless && is_random(part) {
                found.push(part_start..part_start + part.len());
            }
            part_start += part.len() + 1;
        }
        start += word.len() + 1;
    }
    found
}

/// A UUID, or a word with a long run that changes between digits, small letters and capitals more often than names do.
fn is_random(word: &str) -> bool {
    let is_random_run = |run: &str| {
        let changes = run.as_bytes().windows(2).filter(|pair| {
            pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
        });
        run.len() >= SHORTEST_RANDOM
            && run.contains(|c: char| c.is_ascii_digit())
            && changes.count() >= (run.len() / 4).min(6)
    };
    uuid::Uuid::try_parse(word).is_ok() || word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random_run)
}
