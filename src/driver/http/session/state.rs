//! The rules of an HTTP/2 connection with one stream at a time: bytes in, bytes out, and no socket.

use super::fields::HeaderFields;
use super::frame::{self, ACK, END_HEADERS, END_STREAM, Frame, MOST_31_BITS, MOST_PAYLOAD};
use super::hpack::{self, Encoder, HpackDecoder};
use super::reply::Http2Reply;
use crate::driver::http::headers::MAX_HEAD_BYTES;
use crate::driver::interface::{Effect, Failure};
use crate::driver::limits::OWN_BYTES;
use crate::record::Cause;
use bytes::{Buf as _, Bytes};

/// So wide that flow control never slows a reply, and so never passes for the server's slowness.
const WINDOW_BYTES: u32 = 1 << 30;
/// What both sides start with.
const FIRST_WINDOW_BYTES: u32 = 65_535;
/// Past this many answers that wait to be sent, the server asks without listening.
const MOST_WAITING_ANSWERS: usize = 10_000;
/// Servers take many resets on one connection for the "rapid reset" attack: Netty allows 200, and nghttp2 1,000.
const MOST_RESETS: u32 = 100;

#[derive(Default)]
pub(super) struct Http2State {
    pub output: Vec<u8>,
    pub reply: Http2Reply,
    /// Of the stream, or of the whole connection.
    pub failure: Option<Failure>,
    /// The server's settings have come, and allow a stream.
    pub takes_requests: bool,
    /// No further stream may begin.
    pub is_over: bool,
    /// The error that a GOAWAY gave for a close that is still to come.
    pub complaint: Option<Failure>,
    stream: u32,
    /// The server has not ended the stream, and nobody has reset it.
    is_receiving: bool,
    is_ours_open: bool,
    unsent: Bytes,
    ends_with_body: bool,
    /// What may still be sent on the connection and on the stream.
    windows: [i64; 2],
    first_stream_window: i64,
    /// What each has received since its window was last widened.
    received: [u32; 2],
    waiting_answers: usize,
    resets: u32,
    encoder: Encoder,
    decoder: HpackDecoder,
    encoded: Vec<u8>,
    /// The stream of a block of fields that goes on in the next frame, and whether the block ends that stream.
    continued: Option<(u32, bool)>,
    block: Vec<u8>,
}

impl Http2State {
    pub fn new() -> Self {
        let mut output = frame::PREFACE.to_vec();
        let settings = [
            (frame::ENABLE_PUSH, 0),
            (frame::INITIAL_WINDOW_SIZE, WINDOW_BYTES),
            (frame::MAX_HEADER_LIST_SIZE, MAX_HEAD_BYTES as u32),
        ];
        let settings = settings.map(|(name, value)| [&name.to_be_bytes()[..], &value.to_be_bytes()].concat());
        frame::write(&mut output, frame::SETTINGS, 0, 0, &settings.concat());
        frame::write(&mut output, frame::WINDOW_UPDATE, 0, 0, &(WINDOW_BYTES - FIRST_WINDOW_BYTES).to_be_bytes());
        let window = FIRST_WINDOW_BYTES.into();
        Self { output, windows: [window; 2], first_stream_window: window, ..Self::default() }
    }

    pub fn can_begin(&self) -> bool {
        !self.is_over && self.takes_requests && self.stream < MOST_31_BITS
    }

    pub fn begin(
        &mut self,
        head: &HeaderFields,
        body: Bytes,
        stays_open: bool,
        discards_after: Option<usize>,
    ) -> Result<(), Failure> {
        self.reply.await_next(head.get(":method") == Some(b"HEAD"), discards_after);
        if !self.can_begin() {
            return Err(Cause::Closed
                .rejection("the connection takes no more requests")
                .with_effect(Effect::TurnedAway));
        }
        self.cancel();
        self.stream = (self.stream + 1) | 1;
        (self.failure, self.is_receiving, self.is_ours_open) = (None, true, stays_open || !body.is_empty());
        (self.unsent, self.ends_with_body) = (body, !stays_open);
        (self.windows[1], self.received[1]) = (self.first_stream_window, 0);

        self.encoded.clear();
        self.encoder.encode(head, &mut self.encoded);
        let (mut kind, mut flags) = (frame::HEADERS, if self.is_ours_open { 0 } else { END_STREAM });
        let mut pieces = self.encoded.chunks(MOST_PAYLOAD).peekable();
        while let Some(piece) = pieces.next() {
            flags |= if pieces.peek().is_none() { END_HEADERS } else { 0 };
            frame::write(&mut self.output, kind, flags, self.stream, piece);
            (kind, flags) = (frame::CONTINUATION, 0);
        }
        self.queue_body();
        Ok(())
    }

    pub fn is_sending(&self) -> bool {
        !self.unsent.is_empty() || !self.output.is_empty()
    }

    /// As much as the server's windows allow, and one write takes.
    pub fn queue_body(&mut self) {
        while !self.unsent.is_empty() && self.output.len() < OWN_BYTES {
            let count = self.windows[0].min(self.windows[1]).min(self.unsent.len().min(MOST_PAYLOAD) as i64);
            if count <= 0 {
                return;
            }
            self.windows = self.windows.map(|window| window - count);
            self.is_ours_open = !self.ends_with_body || (count as usize) < self.unsent.len();
            let flags = if self.is_ours_open { 0 } else { END_STREAM };
            frame::write(&mut self.output, frame::DATA, flags, self.stream, &self.unsent[..count as usize]);
            self.unsent.advance(count as usize);
        }
    }

    pub fn cancel(&mut self) {
        if self.is_receiving || self.is_ours_open {
            frame::write(&mut self.output, frame::RST_STREAM, 0, self.stream, &frame::CANCEL.to_be_bytes());
            self.resets += 1;
            self.is_over |= self.resets >= MOST_RESETS;
            self.close_stream();
        }
    }

    fn close_stream(&mut self) {
        (self.is_receiving, self.is_ours_open, self.unsent) = (false, false, Bytes::new());
    }

    /// The connection has ended, or cannot go on.
    #[cold]
    pub fn lose(&mut self, failure: Failure) {
        self.failure = self.failure.take().or(self.complaint.take()).or(Some(failure));
        self.is_over = true;
        self.close_stream();
    }

    /// Acts on every whole frame, and says how many bytes those took.
    pub fn receive(&mut self, input: &[u8]) -> usize {
        let mut rest = input;
        if self.output.is_empty() {
            self.waiting_answers = 0;
        }
        loop {
            match Frame::take(&mut rest).and_then(|frame| frame.map(|frame| self.act_on(&frame)).transpose()) {
                Ok(Some(())) => {}
                Ok(None) => return input.len() - rest.len(),
                Err(failure) => {
                    self.lose(failure);
                    return input.len();
                }
            }
        }
    }

    fn act_on(&mut self, frame: &Frame<'_>) -> Result<(), Failure> {
        let is_current = frame.stream == self.stream && frame.stream > 0;
        match (frame.kind, self.continued) {
            (frame::CONTINUATION, Some((stream, is_last))) if stream == frame.stream => {
                self.take_fields(frame, frame.payload, is_last)?;
            }
            (frame::CONTINUATION | frame::PUSH_PROMISE, _) | (_, Some(_)) => return Err(frame.malformed()),
            (frame::DATA | frame::HEADERS, _) if frame.stream > self.stream || frame.stream.is_multiple_of(2) => {
                return Err(frame.malformed());
            }
            (frame::HEADERS, _) => self.take_fields(frame, frame.content()?, frame.has(END_STREAM))?,
            (frame::DATA, _) => {
                self.count(0, frame);
                if is_current && self.is_receiving {
                    self.count(1, frame);
                    self.reply.take_data(frame.content()?, frame.has(END_STREAM))?;
                    self.is_receiving = !self.reply.is_whole;
                }
            }
            (frame::WINDOW_UPDATE, _) if is_current || frame.stream == 0 => {
                let window = &mut self.windows[usize::from(is_current)];
                *window = window.saturating_add((frame.number(0)? & MOST_31_BITS).into());
                self.queue_body();
            }
            (frame::RST_STREAM, _) if is_current => {
                // This is how a server sheds load, and sending again would hide that.
                let code = frame.number(0)?;
                let effect = if code == frame::REFUSED_STREAM { Effect::None } else { Effect::Unknown };
                self.end_stream(named(code, "reset the stream").with_effect(effect));
            }
            (frame::GOAWAY, _) => self.take_goaway(frame.number(0)? & MOST_31_BITS, frame.number(1)?),
            (frame::SETTINGS, _) if !frame.has(ACK) => self.take_settings(frame)?,
            (frame::PING, _) if !frame.has(ACK) => self.acknowledge(frame, frame.payload)?,
            // The standard has unknown frames ignored.
            _ => {}
        }
        Ok(())
    }

    /// The fields of a stream that was cancelled are decoded too, since they change the table.
    fn take_fields(&mut self, frame: &Frame<'_>, piece: &[u8], is_last: bool) -> Result<(), Failure> {
        let is_in_pieces = self.continued.is_some() || !frame.has(END_HEADERS);
        if is_in_pieces {
            self.block.extend_from_slice(piece);
        }
        self.continued = (!frame.has(END_HEADERS)).then_some((frame.stream, is_last));
        if self.continued.is_some() {
            return if self.block.len() > MAX_HEAD_BYTES { Err(hpack::too_large()) } else { Ok(()) };
        }
        let joined = std::mem::take(&mut self.block);
        let block = if is_in_pieces { &joined } else { piece };
        if frame.stream != self.stream || !self.is_receiving {
            return self.decoder.decode(block, &mut HeaderFields::default());
        }
        self.decoder.decode(block, self.reply.section())?;
        self.reply.take_section(is_last)?;
        self.is_receiving = !self.reply.is_whole;
        Ok(())
    }

    /// Widens the connection's window (0) or the stream's (1) when half of it is used.
    fn count(&mut self, which: usize, frame: &Frame<'_>) {
        self.received[which] += frame.payload.len() as u32;
        if self.received[which] > WINDOW_BYTES / 2 {
            let used = std::mem::take(&mut self.received[which]);
            frame::write(&mut self.output, frame::WINDOW_UPDATE, 0, [0, self.stream][which], &used.to_be_bytes());
        }
    }

    /// A reply that has begun shows that the request had an effect, whatever the server says now.
    fn end_stream(&mut self, failure: Failure) {
        if self.is_receiving {
            let effect = if self.reply.status.is_some() { Effect::Unknown } else { failure.effect };
            self.failure = Some(failure.with_effect(effect));
        }
        self.close_stream();
    }

    /// An idle close is announced like this, so one without it is never taken for idle.
    fn take_goaway(&mut self, last_processed: u32, code: u32) {
        self.is_over = true;
        self.complaint = (code != frame::NO_ERROR).then(|| named(code, "ended the connection"));
        if self.stream > last_processed {
            let orderly =
                Cause::Closed.rejection("the server is closing the connection").with_effect(Effect::TurnedAway);
            self.end_stream(self.complaint.clone().map_or(orderly, |complaint| complaint.with_effect(Effect::None)));
        }
    }

    fn take_settings(&mut self, frame: &Frame<'_>) -> Result<(), Failure> {
        let (settings, []) = frame.payload.as_chunks::<6>() else { return Err(frame.malformed()) };
        // There is no limit on streams until one is given.
        self.takes_requests |= self.stream == 0;
        for &[a, b, value @ ..] in settings {
            let value = u32::from_be_bytes(value);
            match u16::from_be_bytes([a, b]) {
                frame::HEADER_TABLE_SIZE => self.encoder.limit(value as usize),
                frame::MAX_CONCURRENT_STREAMS => self.takes_requests = value > 0,
                frame::INITIAL_WINDOW_SIZE => {
                    self.windows[1] = self.windows[1].saturating_add(i64::from(value) - self.first_stream_window);
                    self.first_stream_window = value.into();
                }
                _ => {}
            }
        }
        self.acknowledge(frame, &[])?;
        self.queue_body();
        Ok(())
    }

    fn acknowledge(&mut self, frame: &Frame<'_>, payload: &[u8]) -> Result<(), Failure> {
        self.waiting_answers += 1;
        if self.waiting_answers > MOST_WAITING_ANSWERS || (frame.kind == frame::PING && payload.len() != 8) {
            return Err(frame.malformed());
        }
        frame::write(&mut self.output, frame.kind, ACK, 0, payload);
        Ok(())
    }
}

#[cold]
fn named(code: u32, what: &str) -> Failure {
    frame::cause_of(code).failure(format_args!("the server {what} with code {code}"))
}
