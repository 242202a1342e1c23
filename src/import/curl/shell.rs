//! Splits text into commands and words as bash does, `$'…'` included. It runs nothing.
//!
//! A variable has the value that the text gives it. Any other becomes a placeholder for the environment's.

use crate::humanize::count;
use crate::import::document::{MAX_BYTES, MAX_VALUES};
use crate::import::secrets::{Redactor, holds_secret, placeholder};
use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

const MAX_COMMANDS: usize = 100_000;

#[derive(Default)]
pub(super) struct ShellCommand {
    /// `$'\xe9'` is a byte, so a word need not be UTF-8.
    pub words: Vec<Vec<u8>>,
    /// A word takes a value that only the shell could work out, such as another command's output.
    pub needs_a_shell: bool,
    /// It follows a lone `&`, which is most often a part of a URL that lacks its quotes.
    follows_ampersand: bool,
}

/// What the next word is, if it is not the command's own.
#[derive(Clone, Copy)]
enum Redirection {
    File,
    HereDocument,
}

struct ShellReader<'a> {
    input: Peekable<Chars<'a>>,
    redactor: &'a mut Redactor,
    is_bash: bool,
    variables: HashMap<String, Vec<u8>>,
    commands: Vec<ShellCommand>,
    command: ShellCommand,
    word: Option<Vec<u8>>,
    redirection: Option<Redirection>,
    /// The line that ends a here-document, which starts on the next line.
    last_line: Option<String>,
    words: usize,
    expanded_bytes: usize,
}

pub(super) fn commands(text: &str, redactor: &mut Redactor) -> Result<Vec<ShellCommand>, String> {
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let is_bash = !text.contains("curl ^\"") && !text.contains("curl.exe ^\"") && !text.contains(" ^\n");
    if !is_bash {
        // In Windows' cmd a caret escapes the next character, which may be the first of the next line.
        text = regex::regex!(r"(?s)\^\n?(.?)").replace_all(&text, "$1").into();
    }
    let mut reader = ShellReader {
        input: text.chars().peekable(),
        redactor,
        is_bash,
        variables: HashMap::new(),
        commands: Vec::new(),
        command: ShellCommand::default(),
        word: None,
        redirection: None,
        last_line: None,
        words: 0,
        expanded_bytes: 0,
    };
    while let Some(character) = reader.input.next() {
        let number = reader.commands.len() + 1;
        let unclosed = || format!("has a quote that is never closed, in command {number}; copy it again, whole");
        reader.read(character).ok_or_else(unclosed)?;
        reader.check_limits()?;
    }
    reader.end_command();
    Ok(reader.commands)
}

impl ShellReader<'_> {
    fn check_limits(&self) -> Result<(), String> {
        let limit = if self.commands.len() > MAX_COMMANDS {
            format!("{} commands", count(MAX_COMMANDS as u64))
        } else if self.words > MAX_VALUES {
            format!("{} words", count(MAX_VALUES as u64))
        } else if self.expanded_bytes > MAX_BYTES {
            format!("{} MiB with its variables written out", MAX_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(format!("is over the limit of {limit}; import a part of it"))
    }

    /// Gives nothing if the text ends within quotes.
    fn read(&mut self, character: char) -> Option<()> {
        match character {
            '#' if self.word.is_none() => while self.input.next_if(|next| *next != '\n').is_some() {},
            '\\' if self.skip_line_end() => {}
            // PowerShell's way to go on in the next line.
            '`' if self.word.is_none() && self.skip_line_end() => {}
            ' ' | '\t' => self.end_word(),
            '\u{a0}' if self.word.is_none() => {}
            ';' | '|' => self.end_command(),
            '\n' => {
                self.end_command();
                self.skip_here_document();
            }
            '&' if self.input.peek() == Some(&'>') => self.end_word(),
            '&' => {
                let is_alone = self.input.next_if_eq(&'&').is_none();
                self.end_command();
                self.command.follows_ampersand = is_alone;
            }
            '<' | '>' => self.redirect(character),
            '\\' => {
                let escaped = self.input.next()?;
                self.push(escaped);
            }
            '\'' if self.is_bash => self.quoted('\'', |reader, inside| {
                reader.push(inside);
                Some(())
            })?,
            '"' => self.quoted('"', Self::in_double_quotes)?,
            '$' if self.is_bash && self.input.next_if_eq(&'\'').is_some() => self.quoted('\'', Self::as_in_c)?,
            other => self.expand(other),
        }
        Some(())
    }

    /// Spaces that an editor left after the backslash change nothing.
    fn skip_line_end(&mut self) -> bool {
        let mut ahead = self.input.clone();
        while ahead.next_if(|next| matches!(next, ' ' | '\t')).is_some() {}
        let ends = ahead.next() == Some('\n');
        if ends {
            self.input = ahead;
        }
        ends
    }

    fn push(&mut self, character: char) {
        self.word.get_or_insert_default().extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }

    fn quoted(&mut self, end: char, inside: impl Fn(&mut Self, char) -> Option<()>) -> Option<()> {
        self.word.get_or_insert_default();
        loop {
            match self.input.next()? {
                last if last == end => return Some(()),
                other => inside(self, other)?,
            }
        }
    }

    fn in_double_quotes(&mut self, character: char) -> Option<()> {
        if character != '\\' {
            self.expand(character);
            return Some(());
        }
        match self.input.next()? {
            '\n' => {}
            special @ ('"' | '\\' | '$' | '`') => self.push(special),
            other => {
                self.push('\\');
                self.push(other);
            }
        }
        Some(())
    }

    fn digits(&mut self, radix: u32, most: usize) -> Option<u32> {
        let digits = std::iter::from_fn(|| self.input.next_if(|digit| digit.is_digit(radix)));
        u32::from_str_radix(&digits.take(most).collect::<String>(), radix).ok()
    }

    fn as_in_c(&mut self, character: char) -> Option<()> {
        if character != '\\' {
            self.push(character);
            return Some(());
        }
        if let Some(byte) = self.digits(8, 3) {
            self.word.get_or_insert_default().push(byte as u8);
            return Some(());
        }
        let kind = self.input.next()?;
        match kind {
            'x' if let Some(byte) = self.digits(16, 2) => self.word.get_or_insert_default().push(byte as u8),
            'u' | 'U' if let Some(code) = self.digits(16, if kind == 'u' { 4 } else { 8 }) => self.push_code(code),
            '\\' | '\'' | '"' | '?' => self.push(kind),
            letter if let Some(at) = "abefnrtv".find(letter) => self.push(b"\x07\x08\x1b\x0c\n\r\t\x0b"[at].into()),
            _ => {
                self.push('\\');
                self.push(kind);
            }
        }
        Some(())
    }

    /// Browsers have written an emoji as its two halves in UTF-16.
    fn push_code(&mut self, mut code: u32) {
        if (0xd800..0xdc00).contains(&code) && self.input.clone().take(2).eq(['\\', 'u']) {
            self.input.nth(1);
            code = 0x10000 + ((code & 0x3ff) << 10) + (self.digits(16, 4).unwrap_or_default() & 0x3ff);
        }
        self.push(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
    }

    fn expand(&mut self, character: char) {
        if !self.is_bash || character != '$' {
            self.command.needs_a_shell |= self.is_bash && character == '`';
            return self.push(character);
        }
        let is_braced = self.input.next_if_eq(&'{').is_some();
        let name: String =
            std::iter::from_fn(|| self.input.next_if(|next| next.is_ascii_alphanumeric() || *next == '_')).collect();
        if is_name(&name) && (!is_braced || self.input.next_if_eq(&'}').is_some()) {
            if !self.variables.contains_key(&name) {
                self.variables.insert(name.clone(), self.redactor.mark(&placeholder(&name)).into());
                self.words += 1;
            }
            self.expanded_bytes += self.variables[&name].len();
            if self.expanded_bytes <= MAX_BYTES {
                self.word.get_or_insert_default().extend_from_slice(&self.variables[&name]);
            }
            return;
        }
        let mut open = usize::from(self.input.next_if_eq(&'(').is_some());
        self.command.needs_a_shell |= is_braced || !name.is_empty() || open > 0;
        self.push('$');
        while open > 0
            && let Some(inside) = self.input.next()
        {
            open = open + usize::from(inside == '(') - usize::from(inside == ')');
        }
    }

    fn redirect(&mut self, direction: char) {
        // In `2>` the number is no word.
        self.word.take_if(|word| matches!(word[..], [b'0'..=b'9']));
        self.end_word();
        let mut length = 1;
        while self.input.next_if(|next| *next == direction || *next == '&').is_some() {
            length += 1;
        }
        let is_here_document = direction == '<' && length == 2;
        if is_here_document {
            self.input.next_if_eq(&'-');
        }
        self.redirection = Some(if is_here_document { Redirection::HereDocument } else { Redirection::File });
    }

    fn skip_here_document(&mut self) {
        let Some(last_line) = self.last_line.take() else { return };
        while self.input.peek().is_some() {
            if self.input.by_ref().take_while(|character| *character != '\n').collect::<String>().trim() == last_line {
                break;
            }
        }
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        self.words += 1;
        match self.redirection.take() {
            Some(Redirection::File) => {}
            Some(Redirection::HereDocument) => self.last_line = Some(String::from_utf8_lossy(&word).into()),
            // A prompt.
            None if word == b"$" && self.command.words.is_empty() => {}
            None => self.command.words.push(word),
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.redirection = None;
        let command = std::mem::take(&mut self.command);
        if !command.words.is_empty() && (command.follows_ampersand || !self.assign(&command)) {
            self.commands.push(command);
        }
    }

    /// Says whether the command only sets a variable.
    fn assign(&mut self, command: &ShellCommand) -> bool {
        let word = match command.words.as_slice() {
            [word] => word,
            [export, word] if export == b"export" => word,
            _ => return false,
        };
        let text = String::from_utf8_lossy(word);
        let Some((name, value)) = text.split_once('=').filter(|(name, _)| is_name(name)) else { return false };
        if command.needs_a_shell || holds_secret(name, value) {
            self.variables.remove(name);
        } else {
            self.variables.insert(name.into(), word[name.len() + 1..].into());
        }
        true
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
