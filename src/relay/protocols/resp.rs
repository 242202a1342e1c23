//! Reads the values of RESP2 and RESP3, of any size and depth, and keeps only their first few words.

use crate::record::calls::Unreadable;
use std::hash::{DefaultHasher, Hasher as _};

const KEPT_WORDS: usize = 12;
const KEPT_OF_A_WORD: usize = 256;
const KEPT_OF_A_LINE: usize = 1024;

/// One whole command or reply.
#[derive(Default)]
pub(super) struct RespValue {
    /// Its first byte.
    pub kind: u8,
    /// Of an array, a set or a map.
    pub length: Option<u64>,
    pub wire_bytes: usize,
    pub word_count: usize,
    /// Only of a command. This hasher gives the same result wherever the bytes are split.
    hasher: DefaultHasher,
    words: [Vec<u8>; KEPT_WORDS],
}

impl RespValue {
    /// The start of a string or a number in it; empty if there is none.
    pub fn word(&self, index: usize) -> &[u8] {
        if index < self.word_count.min(KEPT_WORDS) { &self.words[index] } else { &[] }
    }

    /// The position of the first kept word that is `word`, in any case.
    pub fn position(&self, word: &str) -> Option<usize> {
        (0..KEPT_WORDS).find(|&index| self.word(index).eq_ignore_ascii_case(word.as_bytes()))
    }

    pub fn hash(&self) -> u64 {
        self.hasher.finish()
    }

    fn begin_word(&mut self) {
        if let Some(word) = self.words.get_mut(self.word_count) {
            word.clear();
        }
        self.word_count += 1;
    }

    fn extend_word(&mut self, bytes: &[u8]) {
        if let Some(word) = self.words.get_mut(self.word_count - 1) {
            word.extend_from_slice(&bytes[..bytes.len().min(KEPT_OF_A_WORD - word.len())]);
        }
    }
}

#[derive(Default)]
pub(super) struct RespReader {
    value: RespValue,
    /// The items still to come, at every depth together. With none, the next byte begins a value.
    items_left: u64,
    /// What is left of a string, with the line end after it.
    string_left: u64,
    line: Vec<u8>,
}

impl RespReader {
    pub fn is_mid_value(&self) -> bool {
        self.items_left > 0
    }

    /// Takes the next value off `input`, or all of `input` if the value does not end in it.
    pub fn next(&mut self, input: &mut &[u8], is_command: bool) -> Result<Option<&RespValue>, Unreadable> {
        while let Some(&first) = input.first() {
            if self.items_left == 0 {
                self.items_left = 1;
                let words = std::mem::take(&mut self.value.words);
                self.value = RespValue { kind: first, words, ..RespValue::default() };
            }
            let length = if self.string_left > 0 {
                input.len().min(usize::try_from(self.string_left).unwrap_or(usize::MAX))
            } else {
                memchr::memchr(b'\n', input).map_or(input.len(), |end| end + 1)
            };
            let (piece, rest) = input.split_at(length);
            *input = rest;
            self.value.wire_bytes += length;
            if is_command {
                self.value.hasher.write(piece);
            }
            if self.string_left > 0 {
                self.read_string(piece);
            } else {
                self.line.extend_from_slice(&piece[..length.min(KEPT_OF_A_LINE - self.line.len())]);
                if piece.ends_with(b"\n") {
                    self.read_line(is_command).ok_or(Unreadable::Undecoded)?;
                    self.line.clear();
                }
            }
            if self.items_left == 0 {
                return Ok(Some(&self.value));
            }
        }
        Ok(None)
    }

    fn read_string(&mut self, piece: &[u8]) {
        let text_left = self.string_left.saturating_sub(2).min(piece.len() as u64);
        self.value.extend_word(&piece[..text_left as usize]);
        self.string_left -= piece.len() as u64;
        if self.string_left == 0 {
            self.items_left -= 1;
        }
    }

    fn read_line(&mut self, is_command: bool) -> Option<()> {
        // A command may also be plain words on a line.
        if is_command && self.value.kind != b'*' {
            for word in self.line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
                self.value.begin_word();
                self.value.extend_word(word);
            }
            self.items_left = 0;
            return Some(());
        }
        let (&kind, text) = self.line.trim_ascii_end().split_first()?;
        let is_outermost = self.value.wire_bytes == self.line.len();
        let count = || std::str::from_utf8(text).ok()?.parse::<u32>().ok().map(u64::from);
        match kind {
            b'$' | b'*' if text == b"-1" => self.items_left -= 1,
            b'$' | b'=' | b'!' => {
                self.string_left = count()? + 2;
                self.value.begin_word();
            }
            b'*' | b'~' | b'>' | b'%' => {
                let count = count()?;
                if is_outermost {
                    self.value.length = Some(count);
                }
                self.items_left = self.items_left.checked_add(if kind == b'%' { 2 * count } else { count })? - 1;
            }
            // Attributes come before a value, and are not one themselves.
            b'|' => self.items_left = self.items_left.checked_add(2 * count()?)?,
            b'+' | b'-' | b':' | b'_' | b'#' | b',' | b'(' => {
                self.value.begin_word();
                self.value.extend_word(text);
                self.items_left -= 1;
            }
            _ => return None,
        }
        Some(())
    }
}
