//! Reads messages that begin with their length, and the fields in them.

use crate::record::calls::Unreadable;

/// Of a message that holds SQL or parameters. The rest of a longer one is only counted.
pub(super) const KEPT_OF_A_REQUEST: usize = 1 << 20;
/// A buffer that one large message has grown past this is given back.
const IDLE_BUFFER_BYTES: usize = 16 * 1024;

/// What a header says of the body behind it.
#[derive(Clone, Copy)]
pub(super) struct BodySize {
    pub length: usize,
    /// The most of it that the decoder needs.
    pub keep: usize,
}

pub(super) struct WireMessage<'a> {
    pub header: &'a [u8],
    /// As much as was to be kept.
    pub body: &'a [u8],
    pub body_length: usize,
}

impl WireMessage<'_> {
    pub fn wire_bytes(&self) -> usize {
        self.header.len() + self.body_length
    }
}

#[derive(Default)]
pub(super) struct MessageReader {
    /// The start of a message that came in pieces.
    kept: Vec<u8>,
    /// How much of that message has come.
    seen: usize,
}

impl MessageReader {
    pub fn is_mid_message(&self) -> bool {
        self.seen > 0
    }

    /// Takes the next message off `input`, or all of `input` if the message does not end in it.
    pub fn next<'a, 'input: 'a>(
        &'a mut self,
        input: &mut &'input [u8],
        header_length: usize,
        size_of: impl Fn(&[u8]) -> Result<BodySize, Unreadable>,
    ) -> Result<Option<WireMessage<'a>>, Unreadable> {
        if self.seen == 0 {
            self.kept.clear();
            if self.kept.capacity() > IDLE_BUFFER_BYTES {
                self.kept = Vec::new();
            }
            if let Some((header, rest)) = input.split_at_checked(header_length) {
                let size = size_of(header)?;
                if let Some((body, rest)) = rest.split_at_checked(size.length) {
                    *input = rest;
                    let body = &body[..size.length.min(size.keep)];
                    return Ok(Some(WireMessage { header, body, body_length: size.length }));
                }
            }
        }
        if self.seen < header_length {
            self.take(input, header_length, header_length);
            if self.seen < header_length {
                return Ok(None);
            }
        }
        let size = size_of(&self.kept[..header_length])?;
        self.take(input, header_length + size.length, header_length + size.keep);
        if self.seen < header_length + size.length {
            return Ok(None);
        }
        self.seen = 0;
        let (header, body) = self.kept.split_at(header_length);
        Ok(Some(WireMessage { header, body, body_length: size.length }))
    }

    fn take(&mut self, input: &mut &[u8], until: usize, keep_until: usize) {
        let (taken, rest) = input.split_at(input.len().min(until - self.seen));
        let room = keep_until.saturating_sub(self.kept.len());
        self.kept.extend_from_slice(&taken[..taken.len().min(room)]);
        self.seen += taken.len();
        *input = rest;
    }
}

/// The unread part of a message. Each method gives `None` if it is too short.
pub(super) struct WireFields<'a>(pub &'a [u8]);

impl<'a> WireFields<'a> {
    pub fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// Up to a zero byte, or all that is left.
    pub fn until_zero(&mut self) -> &'a [u8] {
        let length = memchr::memchr(0, self.0).unwrap_or(self.0.len());
        let text = &self.0[..length];
        self.0 = self.0.get(length + 1..).unwrap_or_default();
        text
    }

    pub fn big_u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn big_u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// An unsigned number of up to 8 bytes, the lowest first.
    pub fn little(&mut self, length: usize) -> Option<u64> {
        Some(self.bytes(length)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// MySQL's length-encoded integer.
    pub fn packed_number(&mut self) -> Option<u64> {
        match self.byte()? {
            small @ 0..=0xfa => Some(small.into()),
            0xfc => self.little(2),
            0xfd => self.little(3),
            0xfe => self.little(8),
            _ => None,
        }
    }

    /// MySQL's length-encoded string.
    pub fn packed_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.packed_number()?;
        self.bytes(usize::try_from(length).ok()?)
    }
}
