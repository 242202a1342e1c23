//! Finds where an HTTP/1.1 response ends, by section 6 of RFC 9112, however its bytes are split.

#[cfg(test)]
mod tests;

use super::headers::{MAX_HEAD_BYTES, header_text};
use crate::driver::interface::Failure;
use crate::driver::limits::within_limit;
use crate::driver::parsing::{decimal, not_the_protocol};
use crate::humanize;
use httparse::{Header, Status};
use std::mem::MaybeUninit;
use std::ops::Range;

const MAX_HEADERS: usize = 256;
const MOST_REMEMBERED_BYTES: usize = 512;
const MAX_CHUNK_LINE_BYTES: usize = 16 << 10;

/// A response as far as it has been read. Its ranges point into the input.
#[derive(Debug, Default)]
pub(super) struct Response {
    pub status: u16,
    pub keep_alive: bool,
    pub sets_cookies: bool,
    /// It names a content coding, or a transfer coding besides `chunked`.
    pub is_coded: bool,
    head_start: usize,
    /// Chunks are moved together here as they arrive.
    pub body: Range<usize>,
    /// Everything before this has been understood.
    pub read: usize,
    answers_head: bool,
    /// How much of the body is kept, if not all.
    discards_after: Option<usize>,
    awaiting: Awaiting,
    /// Heads mostly repeat until their date changes, and comparing one costs far less than parsing it.
    last_head: Vec<u8>,
    last_fields: HeadSummary,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Awaiting {
    #[default]
    Head,
    Body(u64),
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    Close,
}

impl Response {
    pub fn await_next(&mut self, answers_head: bool, discards_after: Option<usize>) {
        let (last_head, last_fields) = (std::mem::take(&mut self.last_head), self.last_fields);
        *self = Self { answers_head, discards_after, last_head, last_fields, ..Self::default() };
    }

    /// Reads on in `input`, and drops from it what is of no more use. True once the response is whole.
    pub fn advance(&mut self, input: &mut Vec<u8>) -> Result<bool, Failure> {
        let is_whole = self.read_on(input)?;
        if !is_whole {
            input.drain(self.body.end..self.read);
            self.read = self.body.end;
        }
        Ok(is_whole)
    }

    fn read_on(&mut self, input: &mut [u8]) -> Result<bool, Failure> {
        loop {
            let rest = &input[self.read..];
            match self.awaiting {
                Awaiting::Head => {
                    if !self.read_head(rest)? {
                        return Ok(false);
                    }
                }
                Awaiting::Body(length) => {
                    let left = self.take_body(input, length);
                    self.awaiting = Awaiting::Body(left);
                    return Ok(left == 0);
                }
                Awaiting::ChunkSize => {
                    let Some((line, size)) = chunk_size(rest)? else { return Ok(false) };
                    self.read += line;
                    self.awaiting = if size == 0 { Awaiting::Trailers } else { Awaiting::Chunk(self.admit(size)?) };
                }
                Awaiting::Chunk(0) => self.awaiting = Awaiting::ChunkEnd,
                Awaiting::Chunk(_) if rest.is_empty() => return Ok(false),
                Awaiting::Chunk(length) => self.awaiting = Awaiting::Chunk(self.take_body(input, length)),
                Awaiting::ChunkEnd => match rest.first_chunk() {
                    None => return Ok(false),
                    Some(b"\r\n") => (self.read, self.awaiting) = (self.read + 2, Awaiting::ChunkSize),
                    Some(_) => return Err(Failure::protocol("a chunk is longer than its stated size")),
                },
                Awaiting::Trailers => {
                    let Some(length) = trailers_length(rest)? else { return Ok(false) };
                    self.read += length;
                    return Ok(true);
                }
                Awaiting::Close => {
                    self.take_body(input, u64::MAX);
                    return Ok(false);
                }
            }
        }
    }

    /// Takes what has come of the body's next `length` bytes, and gives how many are still to come.
    fn take_body(&mut self, input: &mut [u8], length: u64) -> u64 {
        let taken = length.min((input.len() - self.read) as u64) as usize;
        let kept = self.discards_after.map_or(taken, |most| taken.min(most - self.body.len()));
        if self.read != self.body.end {
            input.copy_within(self.read..self.read + kept, self.body.end);
        }
        self.body.end += kept;
        self.read += taken;
        length - taken as u64
    }

    /// A body that is not kept may have any length.
    fn admit(&self, length: u64) -> Result<u64, Failure> {
        if self.discards_after.is_some() { Ok(length) } else { within_limit(length).map(|_| length) }
    }

    pub fn has_head(&self) -> bool {
        self.awaiting != Awaiting::Head
    }

    /// Drops the body so far from the input.
    pub fn forget_body(&mut self, input: &mut Vec<u8>) {
        input.drain(self.body.clone());
        (self.read, self.body.end) = (self.read - self.body.len(), self.body.start);
    }

    /// Whether an orderly end of the stream completes the response.
    pub fn ends_at_close(&self) -> bool {
        self.awaiting == Awaiting::Close
    }

    /// Passes the values of one header to `visit`. The head is parsed again, so that no call pays for keeping them.
    pub fn with_header<T>(
        &self,
        input: &[u8],
        name: &str,
        visit: impl FnOnce(&mut dyn Iterator<Item = &[u8]>) -> T,
    ) -> T {
        self.with_headers(input, |headers| {
            let named = headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
            visit(&mut named.map(|header| header.value))
        })
    }

    pub fn headers(&self, input: &[u8]) -> Vec<(String, String)> {
        self.with_headers(input, |headers| {
            headers.iter().map(|header| header_text(header.name, header.value)).collect()
        })
    }

    fn with_headers<T>(&self, input: &[u8], visit: impl FnOnce(&[Header<'_>]) -> T) -> T {
        let mut room = [MaybeUninit::uninit(); MAX_HEADERS];
        let head = parse_head(input.get(self.head_start..self.body.start).unwrap_or(&[]), &mut room);
        visit(head.ok().flatten().map_or(&[], |(_, head)| head.headers))
    }

    /// The length of the head that `rest` starts with, and what it says.
    fn head_at(&mut self, rest: &[u8]) -> Result<Option<(usize, HeadSummary)>, Failure> {
        if !self.last_head.is_empty() && rest.starts_with(&self.last_head) {
            return Ok(Some((self.last_head.len(), self.last_fields)));
        }
        let mut room = [MaybeUninit::uninit(); MAX_HEADERS];
        let Some((length, head)) = parse_head(rest, &mut room)? else { return Ok(None) };
        self.last_fields = HeadSummary::of(&head);
        self.last_head.clear();
        if length <= MOST_REMEMBERED_BYTES {
            self.last_head.extend_from_slice(&rest[..length]);
        }
        Ok(Some((length, self.last_fields)))
    }

    fn read_head(&mut self, rest: &[u8]) -> Result<bool, Failure> {
        let Some((length, fields)) = self.head_at(rest)? else { return Ok(false) };
        self.head_start = self.read;
        self.read += length;
        self.body = self.read..self.read;
        self.status = match fields.code {
            Some(100 | 102..200) => return Ok(true),
            Some(status @ 101..) => status,
            _ => return Err(Failure::protocol("the status is under 100")),
        };
        let is_1_1 = fields.is_1_1;
        self.sets_cookies = fields.sets_cookies;
        self.is_coded = fields.is_coded;
        self.keep_alive = !fields.close && (is_1_1 || fields.keep_alive) && self.status != 101;
        if self.answers_head || matches!(self.status, 101 | 204 | 304) {
            self.awaiting = Awaiting::Body(0);
            return Ok(true);
        }
        self.awaiting = match (fields.chunked, fields.length) {
            (Some(_), _) if !is_1_1 => return Err(Failure::protocol("an HTTP/1.0 reply has a Transfer-Encoding")),
            (Some(true), length) => {
                // With both, the two ends may disagree on where the next response starts.
                self.keep_alive &= length == ContentLength::Absent;
                Awaiting::ChunkSize
            }
            (Some(false), _) | (None, ContentLength::Absent) => {
                self.keep_alive = false;
                Awaiting::Close
            }
            (None, ContentLength::Stated(length)) => Awaiting::Body(self.admit(length)?),
            (None, ContentLength::Invalid) => return Err(Failure::protocol("Content-Length is not one whole number")),
        };
        Ok(true)
    }
}

/// What a head says about framing and about the connection.
#[derive(Clone, Copy, Debug, Default)]
struct HeadSummary {
    code: Option<u16>,
    is_1_1: bool,
    length: ContentLength,
    /// Whether the last transfer coding is `chunked`, if there is any.
    chunked: Option<bool>,
    close: bool,
    keep_alive: bool,
    sets_cookies: bool,
    is_coded: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum ContentLength {
    #[default]
    Absent,
    Stated(u64),
    Invalid,
}

impl HeadSummary {
    fn of(head: &httparse::Response<'_, '_>) -> Self {
        let mut fields = Self { code: head.code, is_1_1: head.version == Some(1), ..Self::default() };
        for header in &*head.headers {
            let is = |name: &str| header.name.eq_ignore_ascii_case(name);
            let items = || header.value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            if is("content-length") {
                for item in items() {
                    fields.length = match (fields.length, decimal(item)) {
                        (ContentLength::Absent, Some(length)) => ContentLength::Stated(length),
                        (ContentLength::Stated(earlier), Some(length)) if earlier == length => continue,
                        _ => ContentLength::Invalid,
                    };
                }
            } else if is("connection") {
                for item in items() {
                    fields.close |= item.eq_ignore_ascii_case(b"close");
                    fields.keep_alive |= item.eq_ignore_ascii_case(b"keep-alive");
                }
            } else if is("transfer-encoding") {
                let last = items().rfind(|coding| !coding.is_empty());
                fields.chunked = last.map(|coding| coding.eq_ignore_ascii_case(b"chunked")).or(fields.chunked);
                fields.is_coded |= !header.value.eq_ignore_ascii_case(b"chunked");
            } else if is("content-encoding") {
                fields.is_coded = true;
            } else if is("set-cookie") {
                fields.sets_cookies = true;
            }
        }
        fields
    }
}

fn parse_head<'room, 'input>(
    input: &'input [u8],
    room: &'room mut [MaybeUninit<Header<'input>>],
) -> Result<Option<(usize, httparse::Response<'room, 'input>)>, Failure> {
    let mut head = httparse::Response::new(&mut []);
    let parsed = httparse::ParserConfig::default()
        .allow_obsolete_multiline_headers_in_responses(true)
        .parse_response_with_uninit_headers(&mut head, &input[..input.len().min(MAX_HEAD_BYTES)], room);
    match parsed {
        Ok(Status::Complete(length)) => Ok(Some((length, head))),
        Ok(Status::Partial) => still_within(input, MAX_HEAD_BYTES, "the reply's headers"),
        Err(httparse::Error::TooManyHeaders) => {
            Err(Failure::protocol(format_args!("the reply has more than {MAX_HEADERS} headers")))
        }
        Err(error) => Err(not_the_protocol(format_args!("HTTP/1.1 ({error})"), input)),
    }
}

/// The length of the line, and the size that it states.
fn chunk_size(rest: &[u8]) -> Result<Option<(usize, u64)>, Failure> {
    match httparse::parse_chunk_size(&rest[..rest.len().min(MAX_CHUNK_LINE_BYTES)]) {
        Ok(Status::Partial) => still_within(rest, MAX_CHUNK_LINE_BYTES, "a chunk's extensions"),
        // httparse reads a line with no digit as zero, which would end the body early.
        Ok(Status::Complete((line, size))) if rest[0].is_ascii_hexdigit() => Ok(Some((line, size))),
        _ => Err(not_the_protocol("a chunk's size", rest)),
    }
}

fn trailers_length(rest: &[u8]) -> Result<Option<usize>, Failure> {
    if rest.starts_with(b"\r\n") {
        return Ok(Some(2));
    }
    match httparse::parse_headers(&rest[..rest.len().min(MAX_HEAD_BYTES)], &mut [httparse::EMPTY_HEADER; MAX_HEADERS]) {
        Ok(Status::Complete((length, _))) => Ok(Some(length)),
        Ok(Status::Partial) => still_within(rest, MAX_HEAD_BYTES, "the reply's trailers"),
        Err(error) => Err(Failure::protocol(format_args!("the reply's trailers are malformed: {error}"))),
    }
}

fn still_within<T>(partial: &[u8], limit: usize, what: &str) -> Result<Option<T>, Failure> {
    if partial.len() < limit {
        return Ok(None);
    }
    Err(Failure::protocol(format_args!("{what} are over the limit of {}", humanize::bytes(limit as f64))))
}
