//! Cuts a dump into statements where its server's own client would, without holding more than one of them.

use std::io::{self, BufRead, Read as _, Write};
use std::ops::Range;

/// Neither server takes a longer one.
const LONGEST_STATEMENT: u64 = 1 << 30;
/// Only the start of a longer statement is looked at.
const MOST_TOKENS: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DumpDialect {
    Postgres,
    Mysql,
}

#[derive(Default)]
pub(super) struct DumpStatement {
    /// With the comments before it, and its delimiter.
    text: Vec<u8>,
    /// Words, quoted text and single signs. A command of psql is one token, to the end of its line.
    tokens: Vec<Range<usize>>,
    first_line: u64,
    edits: Vec<(Range<usize>, String)>,
}

impl DumpStatement {
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Empty past the end.
    pub fn token(&self, at: usize) -> &[u8] {
        self.tokens.get(at).map_or(&[], |range| &self.text[range.clone()])
    }

    pub fn token_text(&self, at: usize) -> String {
        String::from_utf8_lossy(self.token(at)).into()
    }

    /// A token without its quotes.
    pub fn name(&self, at: usize) -> String {
        self.token_text(at).trim_matches(['"', '`', '\'']).into()
    }

    /// Whether these words stand at this position, in any case.
    pub fn has_at(&self, at: usize, words: &str) -> bool {
        words.split(' ').zip(at..).all(|(word, at)| self.token(at).eq_ignore_ascii_case(word.as_bytes()))
    }

    pub fn has_any_at(&self, at: usize, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.has_at(at, words))
    }

    pub fn find(&self, words: &str) -> Option<usize> {
        (0..self.len()).find(|&at| self.has_at(at, words))
    }

    /// Puts `text` in the place of some tokens, or with an empty range before one.
    pub fn replace(&mut self, tokens: Range<usize>, text: impl Into<String>) {
        let start = self.tokens[tokens.start].start;
        let end = if tokens.is_empty() { start } else { self.tokens[tokens.end - 1].end };
        let breaks = memchr::memchr_iter(b'\n', &self.text[start..end]).count();
        self.edits.push((start..end, text.into() + &"\n".repeat(breaks)));
    }

    /// Leaves only its line breaks.
    pub fn leave_out(&mut self) {
        let breaks = memchr::memchr_iter(b'\n', &self.text).count();
        self.edits = vec![(0..self.text.len(), "\n".repeat(breaks))];
    }

    pub fn write(mut self, output: &mut dyn Write) -> io::Result<()> {
        self.edits.sort_by_key(|(range, _)| range.start);
        let mut done = 0;
        for (range, text) in &self.edits {
            output.write_all(&self.text[done..range.start.max(done)])?;
            output.write_all(text.as_bytes())?;
            done = range.end.max(done);
        }
        output.write_all(&self.text[done..])
    }

    /// An error that names the line of a token.
    pub fn refuse(&self, at: usize, problem: &str) -> io::Error {
        let before = &self.text[..self.tokens.get(at).map_or(0, |token| token.start)];
        let line = self.first_line + memchr::memchr_iter(b'\n', before).count() as u64;
        io::Error::other(format!("line {line} {problem}"))
    }
}

pub(super) struct Statements<R> {
    input: R,
    dialect: DumpDialect,
    /// What has been read and belongs to no statement that was handed out. It ends with a whole line.
    text: Vec<u8>,
    /// The line on which `text` starts.
    line: u64,
    delimiter: Vec<u8>,
    /// A backslash escapes in every quoted text.
    pub has_escapes: bool,
}

impl<R: BufRead> Statements<R> {
    pub fn new(input: R, dialect: DumpDialect) -> Self {
        let has_escapes = dialect == DumpDialect::Mysql;
        Self { input, dialect, text: Vec::new(), line: 1, delimiter: b";".into(), has_escapes }
    }

    pub fn read(&mut self) -> io::Result<Option<DumpStatement>> {
        let (mut tokens, mut at): (Vec<Range<usize>>, usize) = (Vec::new(), 0);
        while at < self.text.len() || self.read_line()? {
            if self.dialect == DumpDialect::Mysql
                && tokens.is_empty()
                && let Some(statement) = self.mysql_client_line(at)
            {
                return Ok(Some(statement));
            }
            if self.text[at..].starts_with(&self.delimiter) {
                at += self.delimiter.len();
                break;
            }
            if let Some(end) = self.end_of_comment(at)? {
                at = end;
                continue;
            }
            if self.dialect == DumpDialect::Postgres && self.text[at] == b'\\' {
                let end = self.end_of_line(at);
                tokens.push(at..at + self.text[at..end].trim_ascii_end().len());
                at = end;
                break;
            }
            let end = self.end_of_token(at)?;
            if tokens.len() < MOST_TOKENS {
                tokens.push(at..end);
            }
            at = end;
        }
        Ok((at > 0).then(|| self.take(at, tokens)))
    }

    /// The rows that follow `COPY … FROM stdin`, with the line that ends them.
    pub fn pass_rows(&mut self, output: &mut dyn Write) -> io::Result<()> {
        let (start, mut is_last, rest) = (self.line, false, self.text.trim_ascii());
        if !rest.is_empty() && (!rest.starts_with(b"--") || rest.contains(&b'\r')) {
            return Err(io::Error::other(format!("line {start} goes on after its COPY; move the rest below the rows")));
        }
        loop {
            output.write_all(&self.text)?;
            self.text.clear();
            self.line += 1;
            if is_last {
                return Ok(());
            }
            if !self.read_line()? {
                return Err(cut_off("rows", start));
            }
            is_last = matches!(self.text.as_slice(), b"\\.\n" | b"\\.\r\n" | b"\\.");
        }
    }

    fn take(&mut self, end: usize, tokens: Vec<Range<usize>>) -> DumpStatement {
        let rest = self.text.split_off(end);
        let (text, first_line) = (std::mem::replace(&mut self.text, rest), self.line);
        self.line += memchr::memchr_iter(b'\n', &text).count() as u64;
        DumpStatement { text, tokens, first_line, edits: Vec::new() }
    }

    /// False at the end of the dump.
    fn read_line(&mut self) -> io::Result<bool> {
        let room = LONGEST_STATEMENT.saturating_sub(self.text.len() as u64);
        let length = (&mut self.input).take(room).read_until(b'\n', &mut self.text)?;
        if length as u64 == room {
            return Err(io::Error::other(format!("the statement at line {} is over 1 GiB; split it", self.line)));
        }
        Ok(length > 0)
    }

    fn end_of_line(&self, at: usize) -> usize {
        memchr::memchr(b'\n', &self.text[at..]).map_or(self.text.len(), |length| at + length)
    }

    /// `DELIMITER`, `USE` and MariaDB's opening line end with their line, and need no delimiter.
    fn mysql_client_line(&mut self, at: usize) -> Option<DumpStatement> {
        let starts = |text: &str| {
            self.text.get(at..at + text.len()).is_some_and(|start| start.eq_ignore_ascii_case(text.as_bytes()))
        };
        let (is_sandbox, is_use) = (starts("/*M!999999\\-") || starts("/*!999999\\-"), starts("use "));
        if !is_sandbox && !is_use && !starts("delimiter ") {
            return None;
        }
        let end = self.end_of_line(at);
        if is_sandbox {
            let mut statement = self.take(end, Vec::new());
            statement.leave_out();
            return Some(statement);
        }
        let line = self.text[at..end].trim_ascii_end();
        let space = line.iter().position(|&byte| byte == b' ')?;
        if is_use && memchr::memmem::find(line, &self.delimiter).is_some() {
            return None;
        }
        let rest = line[space..].trim_ascii_start();
        let start = at + line.len() - rest.len();
        let argument = start..start + rest.iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
        if !is_use {
            self.delimiter = self.text[argument.clone()].into();
        }
        Some(self.take(end, vec![at..at + space, argument]))
    }

    /// The end of the space or comment at `at`, if there is one. What MySQL has in `/*!50013 … */` is code.
    fn end_of_comment(&mut self, at: usize) -> io::Result<Option<usize>> {
        let (rest, is_mysql) = (&self.text[at..], self.dialect == DumpDialect::Mysql);
        Ok(Some(match rest {
            [space, ..] if space.is_ascii_whitespace() => at + 1,
            // For psql a carriage return alone ends it too.
            [b'-', b'-', ..] if !is_mysql => at + memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
            [b'-', b'-', after @ ..] if after.first().is_none_or(u8::is_ascii_whitespace) => self.end_of_line(at),
            [b'#', ..] if is_mysql => self.end_of_line(at),
            [b'/', b'*', b'!', after @ ..] | [b'/', b'*', b'M', b'!', after @ ..] if is_mysql => {
                self.text.len() - after.len() + after.iter().take_while(|byte| byte.is_ascii_digit()).count()
            }
            [b'*', b'/', ..] if is_mysql => at + 2,
            [b'/', b'*', ..] => self.end_of_block_comment(at)?,
            _ => return Ok(None),
        }))
    }

    fn end_of_block_comment(&mut self, start: usize) -> io::Result<usize> {
        let (mut at, mut depth) = (start + 2, 1);
        while depth > 0 {
            self.require(at, "comment", start)?;
            if self.text[at..].starts_with(b"*/") {
                (at, depth) = (at + 2, depth - 1);
            } else if self.dialect == DumpDialect::Postgres && self.text[at..].starts_with(b"/*") {
                (at, depth) = (at + 2, depth + 1);
            } else {
                at += 1;
            }
        }
        Ok(at)
    }

    fn end_of_token(&mut self, at: usize) -> io::Result<usize> {
        let is_postgres = self.dialect == DumpDialect::Postgres;
        let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
        match self.text[at..] {
            [b'e' | b'E', b'\'', ..] if is_postgres => self.end_of_quote(at + 1, true),
            [b'\'', ..] => self.end_of_quote(at, self.has_escapes),
            [b'"', ..] => self.end_of_quote(at, !is_postgres),
            [b'`', ..] if !is_postgres => self.end_of_quote(at, false),
            [b'$', next, ..] if is_postgres && !next.is_ascii_digit() => {
                let end = at + 1 + self.text[at + 1..].iter().take_while(|&&byte| is_letter(byte)).count();
                if self.text.get(end) == Some(&b'$') { self.end_of_dollar_quote(at..end + 1) } else { Ok(at + 1) }
            }
            [first, ..] if is_letter(first) => {
                let goes_on = |&end: &usize| {
                    (is_letter(self.text[end]) || self.text[end] == b'$')
                        && !self.text[end..].starts_with(&self.delimiter)
                };
                Ok(at + 1 + (at + 1..self.text.len()).take_while(goes_on).count())
            }
            _ => Ok(at + 1),
        }
    }

    fn end_of_quote(&mut self, start: usize, has_escapes: bool) -> io::Result<usize> {
        let (quote, mut at) = (self.text[start], start + 1);
        loop {
            self.require(at, "quoted text", start)?;
            let Some(skipped) = memchr::memchr2(quote, b'\\', &self.text[at..]) else {
                at = self.text.len();
                continue;
            };
            at += skipped;
            if self.text[at] == b'\\' {
                at += 1 + usize::from(has_escapes);
            } else if self.text.get(at + 1) == Some(&quote) {
                at += 2;
            } else {
                return Ok(at + 1);
            }
        }
    }

    fn end_of_dollar_quote(&mut self, opening: Range<usize>) -> io::Result<usize> {
        let mut at = opening.end;
        loop {
            self.require(at, "quoted text", opening.start)?;
            match memchr::memmem::find(&self.text[at..], &self.text[opening.clone()]) {
                Some(skipped) => return Ok(at + skipped + opening.len()),
                None => at = self.text.len(),
            }
        }
    }

    /// Reads on until there is a byte at `at`, which is inside the `what` that began at `start`.
    fn require(&mut self, at: usize, what: &str, start: usize) -> io::Result<()> {
        while at >= self.text.len() {
            if !self.read_line()? {
                return Err(cut_off(what, self.line + memchr::memchr_iter(b'\n', &self.text[..start]).count() as u64));
            }
        }
        Ok(())
    }
}

fn cut_off(what: &str, line: u64) -> io::Error {
    io::Error::other(format!("it ends inside the {what} that began on line {line}; make the dump again"))
}
