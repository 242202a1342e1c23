//! The last reply, as its parts arrive.

use super::fields::HeaderFields;
use crate::driver::http::headers::{header_text, joined};
use crate::driver::interface::Failure;
use crate::driver::limits::{MAX_REPLY_BYTES, MemoryReservation, reply_too_large};
use crate::driver::parsing::decimal;

#[derive(Default)]
pub(in crate::driver) struct Http2Reply {
    pub status: Option<u16>,
    pub headers: HeaderFields,
    pub body: Vec<u8>,
    /// The body's length, with what was not kept.
    pub length: u64,
    pub trailers: HeaderFields,
    pub(super) is_whole: bool,
    answers_head: bool,
    discards_after: Option<usize>,
    reservation: MemoryReservation,
}

impl Http2Reply {
    pub fn header(&self, name: &str) -> Option<String> {
        joined(self.headers.all(name).chain(self.trailers.all(name)))
    }

    pub fn all_headers(&self) -> Vec<(String, String)> {
        self.headers.regular().chain(self.trailers.regular()).map(|(name, value)| header_text(name, value)).collect()
    }

    pub(super) fn await_next(&mut self, answers_head: bool, discards_after: Option<usize>) {
        (self.status, self.length, self.is_whole) = (None, 0, false);
        (self.answers_head, self.discards_after) = (answers_head, discards_after);
        self.headers.clear();
        self.trailers.clear();
        self.body.clear();
        self.reservation.give_back_if_short(&mut self.body);
    }

    /// Where the next block of fields belongs.
    pub(super) fn section(&mut self) -> &mut HeaderFields {
        if self.status.is_none() { &mut self.headers } else { &mut self.trailers }
    }

    /// After that [`section`](Self::section) was filled.
    pub(super) fn take_section(&mut self, is_last: bool) -> Result<(), Failure> {
        if !self.section().are_well_formed() {
            return Err(Failure::protocol(
                "the reply has a header that HTTP/2 forbids; see what the server sends with `curl -v`",
            ));
        }
        match (self.status, self.headers.get(":status").and_then(decimal)) {
            (None, Some(100..200)) if !is_last => {}
            (None, Some(status @ 200..1000)) => self.status = Some(status as u16),
            (Some(_), _) if is_last => {}
            _ => return Err(Failure::protocol("the reply has no valid status, or headers in the middle of its body")),
        }
        if is_last { self.end() } else { Ok(()) }
    }

    pub(super) fn take_data(&mut self, data: &[u8], is_last: bool) -> Result<(), Failure> {
        if self.status.is_none() {
            return Err(Failure::protocol("the reply's body came before its headers"));
        }
        self.length += data.len() as u64;
        let kept = self.discards_after.map_or(data, |most| &data[..data.len().min(most - self.body.len())]);
        if self.body.len() + kept.len() > MAX_REPLY_BYTES {
            return Err(reply_too_large());
        }
        self.reservation.reserve(&mut self.body, kept.len())?;
        self.body.extend_from_slice(kept);
        if is_last { self.end() } else { Ok(()) }
    }

    fn end(&mut self) -> Result<(), Failure> {
        let has_body = !self.answers_head && !matches!(self.status, Some(204 | 304));
        if let Some(announced) =
            self.headers.all("content-length").find(|text| has_body && decimal(text) != Some(self.length))
        {
            let (announced, length) = (announced.escape_ascii(), self.length);
            return Err(Failure::protocol(format_args!("the reply announced {announced} bytes, and had {length}")));
        }
        self.is_whole = true;
        Ok(())
    }
}
