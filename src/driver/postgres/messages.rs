//! The server's side of PostgreSQL's protocol: messages read in place, and errors as failures.

use crate::driver::interface::{Effect, Failure};
use crate::driver::limits::within_limit;
use crate::driver::parsing::{decimal, not_the_protocol};
use crate::record::Cause;

const HEADER_BYTES: usize = 5;

pub(super) struct BackendMessage<'a> {
    pub kind: u8,
    pub body: &'a [u8],
}

impl<'a> BackendMessage<'a> {
    /// The message that `input` starts with, once all of it is there.
    #[inline]
    pub fn first(input: &'a [u8]) -> Result<Option<Self>, Failure> {
        let Some((&[kind, length @ ..], rest)) = input.split_first_chunk::<HEADER_BYTES>() else { return Ok(None) };
        // Another protocol's text reads as a length of 512 MiB or more.
        let length @ 4..0x2000_0000 = u32::from_be_bytes(length) else {
            return Err(not_the_protocol("a PostgreSQL message", input));
        };
        Ok(rest.get(..within_limit(u64::from(length) - 4)?).map(|body| Self { kind, body }))
    }

    /// The whole messages that `input` starts with.
    pub fn all(mut input: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::first(input).ok()?.inspect(|message| input = &input[message.length()..]))
    }

    pub fn length(&self) -> usize {
        HEADER_BYTES + self.body.len()
    }

    /// A notice, a notification or a changed setting: these may come at any time.
    pub fn is_asynchronous(&self) -> bool {
        matches!(self.kind, b'N' | b'A' | b'S')
    }

    pub fn unexpected(&self) -> Failure {
        Failure::protocol(format_args!("the server sent a message of type `{}` out of turn", self.kind.escape_ascii()))
    }

    /// Whether this error is the server's last word on the connection.
    pub fn is_fatal(&self) -> bool {
        matches!(self.field(b'V').or(self.field(b'S')), Some(b"FATAL" | b"PANIC"))
    }

    /// This error as a failure.
    #[cold]
    pub fn failure(&self) -> Failure {
        let code = self.field(b'C').filter(|code| code.len() == 5).unwrap_or(b"XX000");
        let parts = [b'M', b'D', b'H'].map(|field| self.field(field).map(String::from_utf8_lossy));
        let detail = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let effect = match code {
            b"53300" => return Cause::TooManyClients.rejection(detail),
            // An idle session's timeout: the server had not begun to read the request.
            b"57P05" => Effect::TurnedAway,
            // The server itself does not know whether it committed.
            b"40003" => Effect::Unknown,
            // A pooler lost its server, or the system or the server failed, perhaps within the commit.
            [b'0', b'8', ..] | [b'5', b'8', ..] | [b'X', b'X', ..] => Effect::Unknown,
            _ if self.is_fatal() => Effect::Unknown,
            _ => Effect::None,
        };
        Failure::rejected(format!("postgres {}", code.escape_ascii()), detail).with_effect(effect)
    }

    fn field(&self, wanted: u8) -> Option<&'a [u8]> {
        self.body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[wanted]))
    }
}

/// Follows the answer to one batch of requests, up to the server's ReadyForQuery.
#[derive(Default)]
pub(super) struct BatchResult {
    pub read: usize,
    /// From the first row to the end of the last.
    pub row_data: std::ops::Range<usize>,
    pub rows: u64,
    pub error: Option<Box<Failure>>,
    /// An error has spoilt the open transaction, so that every further statement would fail too.
    pub is_aborted: bool,
    pub is_in_transaction: bool,
}

impl BatchResult {
    pub fn advance(&mut self, input: &[u8]) -> Result<Option<()>, Failure> {
        while let Some(message) = BackendMessage::first(&input[self.read..])? {
            let start = self.read;
            self.read += message.length();
            match message.kind {
                b'D' => {
                    self.row_data = if self.rows == 0 { start } else { self.row_data.start }..self.read;
                    self.rows += 1;
                }
                b'C' => self.rows = affected(message.body).unwrap_or(self.rows),
                b'Z' => {
                    self.is_aborted = message.body == b"E";
                    self.is_in_transaction = message.body == b"T";
                    return Ok(Some(()));
                }
                b'1' | b'2' | b't' | b'T' | b'n' | b'I' | b'K' => {}
                b'E' if message.is_fatal() => return Err(message.failure()),
                b'E' => self.error = Some(Box::new(message.failure())),
                b'G' | b'H' | b'W' => {
                    return Err(Failure::protocol("the statement started a COPY; use INSERT or SELECT"));
                }
                _ if message.is_asynchronous() => {}
                _ => return Err(message.unexpected()),
            }
        }
        Ok(None)
    }
}

/// The count that ends a tag such as `INSERT 0 3`.
fn affected(tag: &[u8]) -> Option<u64> {
    decimal(tag.strip_suffix(b"\0")?.rsplit(|&byte| byte == b' ').next()?)
}
