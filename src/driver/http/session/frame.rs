//! The frames of HTTP/2, as RFC 9113 numbers them.

use crate::driver::interface::Failure;
use crate::driver::parsing::not_the_protocol;
use crate::record::Cause;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HEADER_BYTES: usize = 9;
/// What either side may send unless the other allows more, which this client does not.
pub const MOST_PAYLOAD: usize = 1 << 14;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PUSH_PROMISE: u8 = 5;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;

pub const END_STREAM: u8 = 0x1;
pub const ACK: u8 = 0x1;
pub const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

pub const HEADER_TABLE_SIZE: u16 = 1;
pub const ENABLE_PUSH: u16 = 2;
pub const MAX_CONCURRENT_STREAMS: u16 = 3;
pub const INITIAL_WINDOW_SIZE: u16 = 4;
pub const MAX_HEADER_LIST_SIZE: u16 = 6;

pub const NO_ERROR: u32 = 0;
pub const REFUSED_STREAM: u32 = 7;
pub const CANCEL: u32 = 8;
/// HTTP/2 has no code for headers that are too large, so servers use PROTOCOL_ERROR, FRAME_SIZE_ERROR,
/// COMPRESSION_ERROR or ENHANCE_YOUR_CALM.
pub const FOR_LARGE_HEADERS: [u32; 4] = [1, 6, 9, 11];
/// Each at its number.
const ERRORS: [&str; 14] = [
    "NO_ERROR",
    "PROTOCOL_ERROR",
    "INTERNAL_ERROR",
    "FLOW_CONTROL_ERROR",
    "SETTINGS_TIMEOUT",
    "STREAM_CLOSED",
    "FRAME_SIZE_ERROR",
    "REFUSED_STREAM",
    "CANCEL",
    "COMPRESSION_ERROR",
    "CONNECT_ERROR",
    "ENHANCE_YOUR_CALM",
    "INADEQUATE_SECURITY",
    "HTTP_1_1_REQUIRED",
];

/// The highest stream id, and the widest window.
pub const MOST_31_BITS: u32 = u32::MAX >> 1;

pub struct Frame<'a> {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Takes the first frame off the input, if all of it is there.
    pub fn take(input: &mut &'a [u8]) -> Result<Option<Self>, Failure> {
        let Some((&[a, b, c, kind, flags, stream @ ..], rest)) = input.split_first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes([0, a, b, c]) as usize;
        if length > MOST_PAYLOAD {
            return Err(not_the_protocol("an HTTP/2 frame", input));
        }
        let Some((payload, rest)) = rest.split_at_checked(length) else { return Ok(None) };
        *input = rest;
        Ok(Some(Self { kind, flags, stream: u32::from_be_bytes(stream) & MOST_31_BITS, payload }))
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Of DATA and HEADERS: the payload without padding and priority.
    pub fn content(&self) -> Result<&'a [u8], Failure> {
        let padding = if self.has(PADDED) { self.payload.first().copied().unwrap_or(0).into() } else { 0 };
        let start = usize::from(self.has(PADDED)) + if self.kind == HEADERS && self.has(PRIORITY) { 5 } else { 0 };
        let content = self.payload.len().checked_sub(padding).and_then(|end| self.payload.get(start..end));
        content.ok_or_else(|| self.malformed())
    }

    /// The payload's first four bytes are number 0.
    pub fn number(&self, index: usize) -> Result<u32, Failure> {
        let bytes = self.payload.as_chunks().0.get(index).ok_or_else(|| self.malformed())?;
        Ok(u32::from_be_bytes(*bytes))
    }

    #[cold]
    pub fn malformed(&self) -> Failure {
        let Self { kind, stream, .. } = self;
        Failure::protocol(format_args!("a frame of type {kind} on stream {stream} is malformed or out of place"))
    }
}

pub fn cause_of(code: u32) -> Cause {
    // Causes must stay few, and there are four billion codes.
    Cause::Other(format!("http2 {}", ERRORS.get(code as usize).unwrap_or(&"unknown error")))
}

pub fn write(output: &mut Vec<u8>, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
    let ([_, a, b, c], [d, e, f, g]) = ((payload.len() as u32).to_be_bytes(), stream.to_be_bytes());
    output.extend_from_slice(&[a, b, c, kind, flags, d, e, f, g]);
    output.extend_from_slice(payload);
}
