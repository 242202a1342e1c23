//! Splits SQL just finely enough to tell values from the rest.
//!
//! It allocates nothing, and takes any bytes: a query may hold binary strings, or be cut short.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::relay) struct SqlSyntax {
    pub is_mysql: bool,
    /// In a plain string. A session can change this in both databases.
    pub backslash_escapes: bool,
    /// Double quotes stand around names, and not around strings.
    pub ansi_quotes: bool,
}

impl SqlSyntax {
    pub const POSTGRES: Self = Self { is_mysql: false, backslash_escapes: false, ansi_quotes: true };
    pub const MYSQL: Self = Self { is_mysql: true, backslash_escapes: true, ansi_quotes: false };

    /// MySQL does not tell of a session's ANSI_QUOTES. A statement does, by double quotes where no string can stand.
    pub(super) fn shown_by(self, sql: &[u8]) -> Self {
        if self.ansi_quotes || memchr::memchr(b'"', sql).is_none() {
            return self;
        }
        let mut tokens = SqlTokens::new(sql, self);
        let verbs = ["SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH"];
        let Some(mut previous) = tokens.next_visible().filter(|verb| verb.is_one_of(&verbs)) else { return self };
        let mut depth = 0;
        while let Some(token) = tokens.next_visible().filter(|token| !token.is_symbol(b';')) {
            // Within parentheses, FROM may be that of TRIM or EXTRACT.
            let is_a_table = depth == 0 && previous.is_one_of(&["FROM", "JOIN", "INTO", "UPDATE"]);
            if token.text[0] == b'"' && (is_a_table || previous.is_symbol(b'.')) {
                return Self { ansi_quotes: true, ..self };
            }
            depth += i32::from(token.is_symbol(b'(')) - i32::from(token.is_symbol(b')'));
            previous = token;
        }
        self
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TokenKind {
    /// White space or a comment.
    Space,
    Word,
    QuotedName,
    Literal,
    Parameter,
    Symbol,
}

#[derive(Clone, Copy)]
pub(super) struct SqlToken<'a> {
    pub kind: TokenKind,
    pub text: &'a [u8],
}

impl SqlToken<'_> {
    pub const NONE: Self = Self { kind: TokenKind::Space, text: b"" };

    pub fn is_symbol(self, symbol: u8) -> bool {
        self.kind == TokenKind::Symbol && self.text[0] == symbol
    }

    pub fn is_one_of(self, words: &[&str]) -> bool {
        self.kind == TokenKind::Word && words.iter().any(|word| self.text.eq_ignore_ascii_case(word.as_bytes()))
    }
}

#[derive(Clone)]
pub(super) struct SqlTokens<'a> {
    pub rest: &'a [u8],
    dialect: SqlSyntax,
}

impl<'a> SqlTokens<'a> {
    pub fn new(sql: &'a [u8], dialect: SqlSyntax) -> Self {
        Self { rest: sql, dialect }
    }

    pub fn next_visible(&mut self) -> Option<SqlToken<'a>> {
        self.find(|token| token.kind != TokenKind::Space)
    }

    fn measure(&self, first: u8) -> (TokenKind, usize) {
        let SqlSyntax { is_mysql, backslash_escapes, ansi_quotes } = self.dialect;
        let text = self.rest;
        let second = text.get(1).copied().unwrap_or(b' ');
        match first {
            b' ' | b'\t'..=b'\r' => (TokenKind::Space, 1),
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.. => self.measure_word(),
            b'0'..=b'9' => (TokenKind::Literal, number_length(text)),
            b'.' if second.is_ascii_digit() => (TokenKind::Literal, number_length(text)),
            b'\'' => (TokenKind::Literal, quoted_length(text, backslash_escapes)),
            b'"' if !ansi_quotes => (TokenKind::Literal, quoted_length(text, backslash_escapes)),
            b'"' => (TokenKind::QuotedName, quoted_length(text, false)),
            b'`' if is_mysql => (TokenKind::QuotedName, quoted_length(text, false)),
            b'?' if is_mysql => (TokenKind::Parameter, 1),
            b'$' if !is_mysql => measure_dollar(text),
            b'#' if is_mysql => (TokenKind::Space, self.line_length()),
            b'-' if second == b'-' && (!is_mysql || text.get(2).is_none_or(|&third| third <= b' ')) => {
                (TokenKind::Space, self.line_length())
            }
            b'/' if second == b'*' => (TokenKind::Space, comment_length(text, !is_mysql)),
            _ => (TokenKind::Symbol, 1),
        }
    }

    /// A word may turn out to be the prefix of a string, as in `E'..'`, `x'..'` and `_binary'..'`.
    fn measure_word(&self) -> (TokenKind, usize) {
        let length = span(self.rest, |byte| is_in_name(byte) || byte == b'$');
        let (word, after) = self.rest.split_at(length);
        let mut escapes = self.dialect.backslash_escapes;
        let prefix = match (word, after) {
            ([b'e' | b'E'], [b'\'', ..]) if !self.dialect.is_mysql => {
                escapes = true;
                length
            }
            ([b'b' | b'B' | b'n' | b'N' | b'x' | b'X'], [b'\'', ..]) => length,
            ([b'_', ..], [b'\'', ..]) if self.dialect.is_mysql => length,
            ([b'u' | b'U'], [b'&', b'\'', ..]) if !self.dialect.is_mysql => length + 1,
            _ => return (TokenKind::Word, length),
        };
        (TokenKind::Literal, prefix + quoted_length(&self.rest[prefix..], escapes))
    }

    fn line_length(&self) -> usize {
        span(self.rest, |byte| byte != b'\n' && (self.dialect.is_mysql || byte != b'\r'))
    }
}

impl<'a> Iterator for SqlTokens<'a> {
    type Item = SqlToken<'a>;

    fn next(&mut self) -> Option<SqlToken<'a>> {
        let (kind, length) = self.measure(*self.rest.first()?);
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest;
        Some(SqlToken { kind, text })
    }
}

fn span(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    text.iter().position(|&byte| !belongs(byte)).unwrap_or(text.len())
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

/// Takes letters too, for `0x1f` and `1e-5`.
fn number_length(text: &[u8]) -> usize {
    let is_in_number = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'.' || byte == b'_';
    let length = span(text, is_in_number);
    match text[length - 1..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => length + 1 + span(&text[length + 1..], is_in_number),
        _ => length,
    }
}

/// From an opening quote to its closing one, or to the end.
fn quoted_length(text: &[u8], backslash_escapes: bool) -> usize {
    let quote = text[0];
    let escape = if backslash_escapes { b'\\' } else { quote };
    let mut position = 1;
    while let Some(found) = text.get(position..).and_then(|rest| memchr::memchr2(quote, escape, rest)) {
        position += found;
        if text[position] == quote && text.get(position + 1) != Some(&quote) {
            return position + 1;
        }
        position += 2;
    }
    text.len()
}

/// `$1`, or a string between two `$tag$`.
fn measure_dollar(text: &[u8]) -> (TokenKind, usize) {
    let digits = span(&text[1..], |byte| byte.is_ascii_digit());
    if digits > 0 {
        return (TokenKind::Parameter, 1 + digits);
    }
    let tag_end = 1 + span(&text[1..], is_in_name);
    if text.get(tag_end) != Some(&b'$') {
        return (TokenKind::Symbol, 1);
    }
    let (tag, body) = text.split_at(tag_end + 1);
    (TokenKind::Literal, memchr::memmem::find(body, tag).map_or(text.len(), |length| length + 2 * tag.len()))
}

fn comment_length(text: &[u8], nests: bool) -> usize {
    let mut depth = 1;
    let mut position = 2;
    while depth > 0 && position < text.len() {
        match text[position..] {
            [b'*', b'/', ..] => {
                depth -= 1;
                position += 2;
            }
            [b'/', b'*', ..] if nests => {
                depth += 1;
                position += 2;
            }
            _ => position += 1,
        }
    }
    position
}
