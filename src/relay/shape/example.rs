//! Writes one call's parameters into its SQL, so that the database can be asked how it would run it.

use super::tokens::{SqlSyntax, SqlTokens, TokenKind};

const LONGEST_EXAMPLE: usize = 256 * 1024;

/// Whether it is worth keeping this text for [`with_literals`].
pub(in crate::relay) fn may_explain(sql: &[u8], dialect: SqlSyntax) -> bool {
    // Another connection would see the strings end elsewhere.
    let has_usual_strings = dialect.backslash_escapes == dialect.is_mysql;
    let first = SqlTokens::new(sql, dialect).find(|token| token.kind != TokenKind::Space && !token.is_symbol(b'('));
    has_usual_strings
        && sql.len() <= LONGEST_EXAMPLE
        && first.is_some_and(|word| word.is_one_of(&["SELECT", "UPDATE", "DELETE", "WITH"]))
}

/// The SQL with each placeholder replaced by its literal. Several statements give `None`, since `EXPLAIN` would cover
/// only the first, and the rest would run.
pub(in crate::relay) fn with_literals(sql: &[u8], dialect: SqlSyntax, literals: &[String]) -> Option<String> {
    if !may_explain(sql, dialect) {
        return None;
    }
    let mut text = String::new();
    let mut in_order = literals.iter();
    let mut tokens = SqlTokens::new(sql, dialect.shown_by(sql));
    while let Some(token) = tokens.next() {
        let source = std::str::from_utf8(token.text);
        match token.kind {
            TokenKind::Space => text.push(' '),
            TokenKind::Parameter => {
                let literal = match source.ok()?.strip_prefix('$') {
                    Some(number) => literals.get(number.parse::<usize>().ok()?.checked_sub(1)?)?,
                    None => in_order.next()?,
                };
                // The spaces keep it from joining a word or a string beside it.
                if !text.ends_with([' ', '(', ',', '=']) {
                    text.push(' ');
                }
                text.push_str(literal);
                if !matches!(tokens.rest.first(), None | Some(b' ' | b')' | b',' | b':')) {
                    text.push(' ');
                }
            }
            TokenKind::Symbol if token.is_symbol(b';') => {
                if tokens.next_visible().is_some() {
                    return None;
                }
            }
            // Another connection may not have this one's ANSI_QUOTES.
            TokenKind::QuotedName if dialect.is_mysql && token.text[0] == b'"' => {
                let name = source.ok()?.strip_prefix('"')?.strip_suffix('"')?;
                text.push_str(&format!("`{}`", name.replace("\"\"", "\"").replace('`', "``")));
            }
            TokenKind::Literal if dialect.is_mysql && source.is_err() => text.push_str(&as_hexadecimal(token.text)?),
            _ => text.push_str(source.ok()?),
        }
        if text.len() > LONGEST_EXAMPLE {
            return None;
        }
    }
    Some(text.trim().to_owned())
}

/// MySQL's clients write binary values, such as a UUID, into a string as they are, but for a few escapes.
fn as_hexadecimal(literal: &[u8]) -> Option<String> {
    let quoted = literal.strip_prefix(b"_binary").unwrap_or(literal);
    let mut bytes = quoted.strip_prefix(b"'")?.strip_suffix(b"'")?.iter().copied();
    let mut value = Vec::new();
    while let Some(byte) = bytes.next() {
        value.push(match byte {
            b'\\' | b'\'' => match bytes.next()? {
                b'0' => 0,
                b'n' => b'\n',
                b'r' => b'\r',
                b'Z' => 0x1a,
                escaped @ (b'\\' | b'\'' | b'"') => escaped,
                _ => return None,
            },
            _ => byte,
        });
    }
    Some(format!(" x'{}'", hex::encode(value)))
}
