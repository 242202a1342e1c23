//! HTTP/1.1. A call is a request, and its statement is the method with the route.

use super::{Decoder, Decoding, RequestFraming};
use crate::record::calls::Unreadable;
use crate::relay::shape::push_route;
use crate::relay::tracker::SentCall;
use httparse::{EMPTY_HEADER, Header, Status};
use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hasher as _};

const LONGEST_HEAD: usize = 128 * 1024;
const MOST_HEADERS: usize = 256;
const KEPT_OF_A_LINE: usize = 64;

/// Whether these bytes look like the start of a request.
pub(super) fn begins_request(bytes: &[u8]) -> bool {
    let method = bytes.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    let target = &bytes[method..];
    method >= 3 && (target.starts_with(b" /") || target.starts_with(b" http") || bytes.starts_with(b"CONNECT "))
}

#[derive(Default)]
pub(super) struct HttpDecoder {
    request: HttpStream,
    response: HttpStream,
    /// One for each call in flight.
    due: VecDeque<MethodKind>,
    /// Of the target and the body of the request being sent.
    values: DefaultHasher,
    continuation: Continuation,
    /// The latest request is the last of its connection.
    ends_connection: bool,
    statement: String,
}

/// The methods that change how a response is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MethodKind {
    Head,
    Connect,
    Other,
}

/// Where a request with `Expect: 100-continue` stands.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Continuation {
    #[default]
    NotAsked,
    Asked,
    /// The final response came first. The client may send the body all the same, or its next request.
    Refused,
}

impl Decoder for HttpDecoder {
    fn read_requests(&mut self, mut bytes: &[u8], decoding: &mut Decoding) -> Result<(), Unreadable> {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.continuation) == Continuation::Refused && begins_request(bytes) {
                self.request.part = HttpPart::Head;
            }
            if self.request.part == HttpPart::Head {
                self.read_request_head(&mut bytes, decoding)?;
            } else {
                let before = bytes.len();
                self.values.write(self.request.take_body(&mut bytes)?);
                decoding.calls.add_sent_to_newest(before - bytes.len());
                if let Some(call) = decoding.calls.newest() {
                    call.values_hash = self.values.finish();
                }
            }
        }
        Ok(())
    }

    fn read_replies(&mut self, mut bytes: &[u8], decoding: &mut Decoding) -> Result<(), Unreadable> {
        while !bytes.is_empty() {
            if self.response.part == HttpPart::Head {
                self.read_response_head(&mut bytes, decoding)?;
            } else {
                let before = bytes.len();
                self.response.take_body(&mut bytes)?;
                decoding.calls.add_received(before - bytes.len());
                if self.response.part == HttpPart::Head {
                    decoding.calls.end_call();
                }
            }
        }
        Ok(())
    }

    fn is_mid_exchange(&self) -> bool {
        !self.request.kept.is_empty()
    }

    fn reply_ends_at_close(&self) -> bool {
        self.response.part == HttpPart::UntilClose
    }

    fn request_framing(&self, next: &[u8]) -> Option<RequestFraming> {
        let skips_body = self.continuation == Continuation::Refused && begins_request(next);
        let is_unfinished = self.is_mid_exchange() || (self.request.part != HttpPart::Head && !skips_body);
        Some(RequestFraming { is_unfinished, ends_connection: self.ends_connection })
    }
}

impl HttpDecoder {
    fn read_request_head(&mut self, bytes: &mut &[u8], decoding: &mut Decoding) -> Result<(), Unreadable> {
        if !self.request.take_head(bytes)? {
            return Ok(());
        }
        let mut headers = [EMPTY_HEADER; MOST_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let (Ok(Status::Complete(length)), Some(method), Some(target)) =
            (head.parse(&self.request.kept), head.method, head.path)
        else {
            return Err(Unreadable::Undecoded);
        };
        self.statement.clear();
        self.statement.push_str(method.get(..16).unwrap_or(method));
        self.statement.push(' ');
        push_route(target, &mut self.statement);
        self.values = DefaultHasher::new();
        self.values.write(target.as_bytes());
        decoding.calls.add_sent(length);
        decoding.calls.send(SentCall::new(decoding.statements.shared(&self.statement), self.values.finish()))?;
        self.due.push_back(match method {
            "HEAD" => MethodKind::Head,
            "CONNECT" => MethodKind::Connect,
            _ => MethodKind::Other,
        });
        self.ends_connection = head.version == Some(0)
            || header(head.headers, "connection").is_some_and(|value| value.eq_ignore_ascii_case(b"close"));
        let body = stated_body(head.headers)?.unwrap_or(HttpPart::Head);
        if body != HttpPart::Head && header(head.headers, "expect").is_some() {
            self.continuation = Continuation::Asked;
        }
        self.request.begin_body(body);
        Ok(())
    }

    fn read_response_head(&mut self, bytes: &mut &[u8], decoding: &mut Decoding) -> Result<(), Unreadable> {
        if !self.response.take_head(bytes)? {
            return Ok(());
        }
        let mut headers = [EMPTY_HEADER; MOST_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        let (Ok(Status::Complete(length)), Some(status)) = (head.parse(&self.response.kept), head.code) else {
            return Err(Unreadable::Undecoded);
        };
        decoding.calls.add_received(length);
        if status < 200 && status != 101 {
            self.response.begin_body(HttpPart::Head);
            return Ok(());
        }
        // A server may send a 408 to no request, before it closes an idle connection.
        let method = self.due.pop_front().unwrap_or(MethodKind::Other);
        if status == 101 || (method == MethodKind::Connect && status < 300) {
            decoding.calls.end_call();
            return Err(Unreadable::Undecoded);
        }
        if status >= 500 {
            decoding.calls.mark_failed();
        }
        if self.continuation == Continuation::Asked && self.due.is_empty() {
            self.continuation = Continuation::Refused;
        }
        let body = if method == MethodKind::Head || status == 204 || status == 304 {
            HttpPart::Head
        } else {
            stated_body(head.headers)?.unwrap_or(HttpPart::UntilClose)
        };
        if body == HttpPart::Head {
            decoding.calls.end_call();
        }
        self.response.begin_body(body);
        Ok(())
    }
}

fn header<'a>(headers: &[Header<'a>], name: &str) -> Option<&'a [u8]> {
    headers.iter().rfind(|header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value.trim_ascii())
}

/// What follows a head, if its headers say.
fn stated_body(headers: &[Header]) -> Result<Option<HttpPart>, Unreadable> {
    if let Some(codings) = header(headers, "transfer-encoding") {
        let last = codings.rsplit(|&byte| byte == b',').next().unwrap_or_default().trim_ascii();
        return Ok(Some(if last.eq_ignore_ascii_case(b"chunked") {
            HttpPart::ChunkSize
        } else {
            HttpPart::UntilClose
        }));
    }
    let Some(length) = header(headers, "content-length") else { return Ok(None) };
    match std::str::from_utf8(length).ok().and_then(|length| length.parse().ok()) {
        Some(0) => Ok(Some(HttpPart::Head)),
        Some(length) => Ok(Some(HttpPart::Body(length))),
        None => Err(Unreadable::Undecoded),
    }
}

/// What comes next in one direction. The numbers are the bytes that are left.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum HttpPart {
    #[default]
    Head,
    Body(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailer,
}

#[derive(Default)]
struct HttpStream {
    part: HttpPart,
    /// The head so far, or the start of a line between chunks.
    kept: Vec<u8>,
}

impl HttpStream {
    /// Gives whether the head is now whole in `kept`.
    fn take_head(&mut self, input: &mut &[u8]) -> Result<bool, Unreadable> {
        while !input.is_empty() {
            self.kept.extend_from_slice(take_line(input));
            if self.kept == b"\r\n" || self.kept == b"\n" {
                self.kept.clear();
            } else if self.kept.len() > LONGEST_HEAD || !(self.kept[0].is_ascii_uppercase() || self.kept == b"\r") {
                return Err(Unreadable::Undecoded);
            } else if self.kept.ends_with(b"\n\r\n") || self.kept.ends_with(b"\n\n") {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn begin_body(&mut self, part: HttpPart) {
        self.kept.clear();
        self.part = part;
    }

    /// Takes one piece of a body off `input`, and gives the content in it.
    fn take_body<'a>(&mut self, input: &mut &'a [u8]) -> Result<&'a [u8], Unreadable> {
        let left = match self.part {
            HttpPart::Body(left) | HttpPart::Chunk(left) => left,
            HttpPart::UntilClose => u64::MAX,
            _ => {
                self.take_chunk_line(input)?;
                return Ok(&[]);
            }
        };
        let (content, rest) = input.split_at(left.min(input.len() as u64) as usize);
        *input = rest;
        self.part = match (self.part, left - content.len() as u64) {
            (HttpPart::Body(_), 0) => HttpPart::Head,
            (HttpPart::Body(_), left) => HttpPart::Body(left),
            (HttpPart::Chunk(_), 0) => HttpPart::ChunkEnd,
            (HttpPart::Chunk(_), left) => HttpPart::Chunk(left),
            (part, _) => part,
        };
        Ok(content)
    }

    fn take_chunk_line(&mut self, input: &mut &[u8]) -> Result<(), Unreadable> {
        let piece = take_line(input);
        self.kept.extend_from_slice(&piece[..piece.len().min(KEPT_OF_A_LINE - self.kept.len())]);
        if !piece.ends_with(b"\n") {
            return Ok(());
        }
        let line = self.kept.trim_ascii();
        self.part = match self.part {
            HttpPart::ChunkSize => {
                let digits = line.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii();
                match std::str::from_utf8(digits).ok().and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
                    Some(0) => HttpPart::Trailer,
                    Some(size) => HttpPart::Chunk(size),
                    None => return Err(Unreadable::Undecoded),
                }
            }
            HttpPart::ChunkEnd if line.is_empty() => HttpPart::ChunkSize,
            HttpPart::Trailer if line.is_empty() => HttpPart::Head,
            HttpPart::Trailer => HttpPart::Trailer,
            _ => return Err(Unreadable::Undecoded),
        };
        self.kept.clear();
        Ok(())
    }
}

/// Up to and with the next line feed, or all of `input`.
fn take_line<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let (line, rest) = input.split_at(memchr::memchr(b'\n', input).map_or(input.len(), |end| end + 1));
    *input = rest;
    line
}
