//! The shape of SQL: values as `?`, lists and rows as their first item, single spaces, and no comments.

use super::tokens::{SqlSyntax, SqlToken, SqlTokens, TokenKind};
use foldhash::quality::FixedState;
use std::borrow::Cow;
use std::hash::{BuildHasher as _, Hasher};
use std::ops::Range;

const LONGEST_SHAPE: usize = 16 * 1024;
/// Drivers send an empty query, or only a comment, to test a connection.
const EMPTY: &str = "(empty query)";

pub(in crate::relay) struct SqlShape<'a> {
    pub text: Cow<'a, str>,
    pub literals_hash: u64,
    pub placeholders: usize,
}

/// Keeps its buffers from one statement to the next.
#[derive(Default)]
pub(in crate::relay) struct SqlShaper {
    text: Vec<u8>,
    brackets: Vec<Parenthesis>,
    /// The statements of the query.
    statements: ItemList,
}

enum Parenthesis {
    Plain,
    /// After `IN` or `ARRAY`.
    List(ItemList),
    /// The first after `VALUES`.
    Row,
}

/// A list in the shape, which leaves out each item that repeats the one before it.
#[derive(Default)]
struct ItemList {
    previous: Option<Range<usize>>,
    current_start: usize,
}

impl ItemList {
    fn end_item(&mut self, text: &mut Vec<u8>) {
        let current = text[self.current_start..].trim_ascii_start();
        match &self.previous {
            Some(previous) if current.is_empty() || text[previous.clone()] == *current => text.truncate(previous.end),
            _ if current.is_empty() => {}
            _ => self.previous = Some(text.len() - current.len()..text.len()),
        }
    }

    fn separate(&mut self, separator: u8, text: &mut Vec<u8>) {
        self.end_item(text);
        if self.previous.is_some() {
            text.push(separator);
        }
        self.current_start = text.len();
    }
}

/// Where a token stands in its statement.
#[derive(Clone, Copy)]
struct TokenPlace<'a> {
    names: NamesAsValues,
    previous: SqlToken<'a>,
    index: usize,
}

impl TokenPlace<'_> {
    const START: Self = Self { names: NamesAsValues::None, previous: SqlToken::NONE, index: 0 };
}

/// Drivers make up the names of savepoints, cursors and prepared statements, and a setting's value needs no quotes.
#[derive(Clone, Copy)]
enum NamesAsValues {
    None,
    AllButKeywords,
    Numbered,
    FirstIfNumbered,
    Assigned,
}

impl NamesAsValues {
    fn after(verb: SqlToken) -> Self {
        if verb.is_one_of(&["SAVEPOINT", "RELEASE", "ROLLBACK", "LISTEN", "UNLISTEN", "NOTIFY"]) {
            Self::AllButKeywords
        } else if verb.is_one_of(&["FETCH", "MOVE", "CLOSE", "DEALLOCATE"]) {
            Self::Numbered
        } else if verb.is_one_of(&["DECLARE", "PREPARE", "EXECUTE"]) {
            Self::FirstIfNumbered
        } else if verb.is_one_of(&["SET"]) {
            Self::Assigned
        } else {
            Self::None
        }
    }
}

impl SqlShaper {
    pub fn shape(&mut self, sql: &[u8], dialect: SqlSyntax) -> SqlShape<'_> {
        self.text.clear();
        self.brackets.clear();
        self.statements = ItemList::default();
        let mut tokens = SqlTokens::new(sql, dialect.shown_by(sql));
        let mut literals = FixedState::default().build_hasher();
        let mut placeholders = 0;
        let mut place = TokenPlace::START;
        let mut follows_space = false;
        while self.text.len() <= LONGEST_SHAPE
            && let Some(token) = tokens.next()
        {
            if token.kind == TokenKind::Space {
                follows_space = true;
                continue;
            }
            if token.is_symbol(b';') {
                self.brackets.clear();
                self.statements.separate(b';', &mut self.text);
                place = TokenPlace::START;
                follows_space = true;
                continue;
            }
            if is_sign(token, place.previous, tokens.rest) {
                literals.write(token.text);
                continue;
            }
            if std::mem::take(&mut follows_space) && self.takes_space_before(token) {
                self.text.push(b' ');
            }
            if is_value(token, place) {
                literals.write(token.text);
                placeholders += usize::from(token.kind == TokenKind::Parameter);
                self.text.push(b'?');
            } else if token.kind != TokenKind::Symbol {
                self.text.extend_from_slice(&token.text[..token.text.len().min(LONGEST_SHAPE)]);
            } else if let Some(Parenthesis::Row) = self.push_symbol(token.text[0], place.previous) {
                placeholders += skip_further_rows(&mut tokens, &mut literals);
            }
            if place.index == 0 {
                place.names = NamesAsValues::after(token);
            }
            place.previous = token;
            place.index += 1;
        }
        literals.write(tokens.rest);
        self.finish();
        let text = match std::str::from_utf8(&self.text) {
            Ok("") => Cow::Borrowed(EMPTY),
            Ok(text) => Cow::Borrowed(text),
            Err(_) => String::from_utf8_lossy(&self.text),
        };
        SqlShape { text, literals_hash: literals.finish(), placeholders }
    }

    fn takes_space_before(&self, token: SqlToken) -> bool {
        !matches!(self.text.last(), None | Some(b'(' | b'[')) && !matches!(token.text, b")" | b"]" | b",")
    }

    /// Gives the bracket that the symbol closed.
    fn push_symbol(&mut self, symbol: u8, previous: SqlToken) -> Option<Parenthesis> {
        let mut closed = None;
        match (symbol, self.brackets.last_mut()) {
            (b'(' | b'[', _) => {
                let bracket = if previous.is_one_of(&["IN", "ARRAY"]) {
                    Parenthesis::List(ItemList { previous: None, current_start: self.text.len() + 1 })
                } else if previous.is_one_of(&["VALUES", "VALUE"]) {
                    Parenthesis::Row
                } else {
                    Parenthesis::Plain
                };
                self.brackets.push(bracket);
            }
            (b',', Some(Parenthesis::List(list))) => {
                list.separate(b',', &mut self.text);
                return None;
            }
            (b')' | b']', innermost) => {
                if let Some(Parenthesis::List(list)) = innermost {
                    list.end_item(&mut self.text);
                }
                closed = self.brackets.pop();
            }
            _ => {}
        }
        self.text.push(symbol);
        closed
    }

    fn finish(&mut self) {
        let mut is_cut_short = self.text.len() > LONGEST_SHAPE;
        self.statements.end_item(&mut self.text);
        // Where in a long list the text was cut must not make another shape.
        for bracket in &self.brackets {
            if let Parenthesis::List(ItemList { previous: Some(previous), .. }) = bracket {
                self.text.truncate(previous.end);
                is_cut_short = true;
                break;
            }
        }
        if is_cut_short {
            self.text.truncate(LONGEST_SHAPE);
            self.text.extend_from_slice(" …".as_bytes());
        }
    }
}

/// Whether this is the minus of a negative number, and not of a subtraction.
fn is_sign(token: SqlToken, previous: SqlToken, rest: &[u8]) -> bool {
    const BEFORE_A_VALUE: &[&str] = &["SELECT", "WHERE", "AND", "OR", "BETWEEN", "WHEN", "THEN", "ELSE", "LIMIT"];
    if !token.is_symbol(b'-') || !rest.first().is_some_and(u8::is_ascii_digit) {
        return false;
    }
    match previous.kind {
        TokenKind::Symbol => !matches!(previous.text, b")" | b"]"),
        _ => previous.is_one_of(BEFORE_A_VALUE),
    }
}

fn is_value(token: SqlToken, place: TokenPlace) -> bool {
    match token.kind {
        TokenKind::Literal | TokenKind::Parameter => true,
        TokenKind::Word if token.is_one_of(&["NULL", "TRUE", "FALSE"]) => !place.previous.is_one_of(&["IS", "NOT"]),
        TokenKind::Word | TokenKind::QuotedName => is_name_a_value(token, place),
        TokenKind::Space | TokenKind::Symbol => false,
    }
}

fn is_name_a_value(name: SqlToken, place: TokenPlace) -> bool {
    const KEYWORDS: &[&str] = &["SAVEPOINT", "TO", "WORK", "TRANSACTION", "AND", "NO", "CHAIN", "RELEASE", "PREPARED"];
    let is_numbered = || name.text.iter().any(u8::is_ascii_digit);
    match place.names {
        NamesAsValues::None => false,
        NamesAsValues::AllButKeywords => !name.is_one_of(KEYWORDS),
        NamesAsValues::Numbered => is_numbered(),
        NamesAsValues::FirstIfNumbered => place.index == 1 && is_numbered(),
        NamesAsValues::Assigned => {
            let is_listed = place.previous.is_symbol(b'=') || place.previous.is_symbol(b',');
            is_listed || place.previous.is_one_of(&["TO", "ROLE", "AUTHORIZATION"])
        }
    }
}

/// Passes over each `, (..)` that follows a row. Gives the number of placeholders in them.
fn skip_further_rows(tokens: &mut SqlTokens, literals: &mut impl Hasher) -> usize {
    let mut placeholders = 0;
    loop {
        let mut ahead = tokens.clone();
        let has_comma = ahead.next_visible().is_some_and(|token| token.is_symbol(b','));
        if !has_comma || ahead.next_visible().is_some_and(|token| !token.is_symbol(b'(')) {
            return placeholders;
        }
        let mut depth = 1;
        while depth > 0
            && let Some(token) = ahead.next_visible()
        {
            literals.write(token.text);
            placeholders += usize::from(token.kind == TokenKind::Parameter);
            depth += i32::from(token.is_symbol(b'(')) - i32::from(token.is_symbol(b')'));
        }
        *tokens = ahead;
    }
}
