//! Finds the messages in a body of server-sent events or of lines, however its bytes are split.

#[cfg(test)]
mod tests;

use crate::driver::built_in::Message;
use crate::driver::interface::Failure;
use crate::driver::limits::{MAX_REPLY_BYTES, MemoryReservation, reply_too_large};
use crate::record::Cause;

/// How a body is cut into messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StreamKind {
    /// Server-sent events.
    #[default]
    Sse,
    /// One message a line, as in NDJSON.
    Lines,
    /// The events of an OpenAI-compatible model server, whose tokens are counted.
    Openai,
}

#[derive(Default)]
pub(super) struct Events {
    kind: StreamKind,
    input: Vec<u8>,
    /// Where the next line starts, and how far it is known to have no end.
    start: usize,
    searched: usize,
    /// The last line ended in a carriage return, so a line feed that follows belongs to it.
    follows_return: bool,
    is_past_first_line: bool,
    /// Each line of data with a line feed after it.
    data: Vec<u8>,
    name: Vec<u8>,
    /// `data` and `name` are those of a whole message, which has been handed out.
    is_whole: bool,
    reservations: [MemoryReservation; 3],
    pub has_ended: bool,
}

impl Events {
    /// `coding` is the reply's `Content-Encoding`, and `body` what has come of it so far.
    pub fn new(kind: StreamKind, coding: Option<String>, body: &[u8], has_ended: bool) -> Result<Box<Self>, Failure> {
        if let Some(name) = coding.filter(|name| name != "identity") {
            return Err(Failure::protocol(format_args!(
                "the stream is compressed with {name}, which hides where its messages end; remove Accept-Encoding"
            )));
        }
        let mut events = Box::new(Self { kind, has_ended, ..Self::default() });
        events.push(body)?;
        Ok(events)
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.input.drain(..self.start);
        (self.start, self.searched) = (0, self.searched - self.start);
        if self.input.len() + self.data.len() > MAX_REPLY_BYTES {
            return Err(reply_too_large());
        }
        self.reservations[0].reserve(&mut self.input, bytes.len())?;
        self.input.extend_from_slice(bytes);
        Ok(())
    }

    /// `None` if more input is needed to tell whether there is another message.
    pub fn advance(&mut self) -> Result<Option<bool>, Failure> {
        if std::mem::take(&mut self.is_whole) {
            self.data.clear();
            self.name.clear();
        }
        while !self.is_whole
            && let Some(line) = self.next_line()
        {
            self.read(line)?;
        }
        if self.is_whole || !self.has_ended {
            return Ok(self.is_whole.then_some(true));
        }
        // A model's chunks show by themselves whether they are whole, and some servers end with no blank line.
        if self.kind == StreamKind::Openai {
            self.is_whole = !self.data.is_empty();
            return Ok(Some(self.is_whole));
        }
        let rest = self.input[self.start..].trim_ascii();
        if !(self.data.is_empty() && (rest.is_empty() || rest.starts_with(b":"))) {
            let detail = "the body ended in the middle of an event; is it an event stream at all?";
            return Err(Cause::StoppedShort.failure(detail));
        }
        Ok(Some(false))
    }

    pub fn message(&self) -> Message<'_> {
        Message { data: self.data.strip_suffix(b"\n").unwrap_or(&self.data).into(), event: &self.name }
    }

    fn next_line(&mut self) -> Option<std::ops::Range<usize>> {
        if self.follows_return
            && let Some(&next) = self.input.get(self.start)
        {
            (self.follows_return, self.start) = (false, self.start + usize::from(next == b'\n'));
        }
        let from = self.searched.max(self.start);
        let found =
            memchr::memchr2(b'\n', if self.kind == StreamKind::Lines { b'\n' } else { b'\r' }, &self.input[from..]);
        self.searched = found.map_or(self.input.len(), |at| from + at + 1);
        // The last of a file's lines often lacks its end.
        let is_last = self.kind != StreamKind::Sse && self.has_ended && self.start < self.input.len();
        let end = found.map(|at| from + at).or(is_last.then_some(self.input.len()))?;
        self.follows_return = self.input.get(end) == Some(&b'\r');
        Some(std::mem::replace(&mut self.start, self.searched)..end)
    }

    fn read(&mut self, line: std::ops::Range<usize>) -> Result<(), Failure> {
        let mut line = &self.input[line];
        if !std::mem::replace(&mut self.is_past_first_line, true) {
            line = crate::input::bytes_without_bom(line);
        }
        let (field, value) = match memchr::memchr(b':', line) {
            Some(colon) => (&line[..colon], line[colon + 1..].strip_prefix(b" ").unwrap_or(&line[colon + 1..])),
            None => (line, &[][..]),
        };
        let [_, data_reservation, name_reservation] = &mut self.reservations;
        let mut add_data = |data: &mut Vec<u8>, value: &[u8]| {
            data_reservation.reserve(data, value.len() + 1)?;
            data.extend_from_slice(value);
            data.push(b'\n');
            Ok::<(), Failure>(())
        };
        match (self.kind, field) {
            (StreamKind::Lines, _) if line.trim_ascii().is_empty() => {}
            (StreamKind::Lines, _) => {
                add_data(&mut self.data, line.strip_suffix(b"\r").unwrap_or(line))?;
                self.is_whole = true;
            }
            (_, b"data") => add_data(&mut self.data, value)?,
            (_, b"event") => {
                name_reservation.cover(value.len())?;
                value.clone_into(&mut self.name);
            }
            // Outside the standard: llama.cpp's own field, and the bare JSON of a server that failed after its headers.
            (StreamKind::Openai, b"error" | b"{\"error\"") => {
                add_data(&mut self.data, if field == b"error" { value } else { line })?;
                (self.name, self.is_whole) = (b"error".into(), true);
            }
            _ if line.is_empty() && self.data.is_empty() => self.name.clear(),
            _ => self.is_whole = line.is_empty(),
        }
        Ok(())
    }
}
