//! One request out and one reply in, at a write and a read each, for protocols that take turns.

use super::stream::{ByteStream, poll_now};
use crate::driver::interface::{Effect, Failure};
use crate::driver::limits::{MAX_REPLY_BYTES, MemoryReservation, OWN_BYTES, reply_too_large};
use crate::humanize;
use crate::record::Cause;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncReadExt as _, AsyncWrite as _};

const FIRST_BUFFER_BYTES: usize = 1024;

/// A stream and what has been read from it.
pub(in crate::driver) struct Wire {
    stream: ByteStream,
    input: Vec<u8>,
    reservation: MemoryReservation,
    /// How much of this reply has come, with what its parser has dropped from `input`.
    received: u64,
    /// How much of `input` the last reply took up.
    used: usize,
    sent: usize,
    sending: Sending,
    in_step: bool,
    ended: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sending {
    UnderWay,
    Done,
    Broken,
}

/// What a connection has done since its last reply.
pub(in crate::driver) enum Idle<'a> {
    Quiet,
    /// The server sent this unasked. The next exchange's parser sees it first.
    Spoke(&'a [u8]),
    Closed,
}

impl Wire {
    pub fn new(stream: ByteStream) -> Self {
        let input = Vec::with_capacity(FIRST_BUFFER_BYTES);
        Self {
            stream,
            input,
            reservation: MemoryReservation::default(),
            received: 0,
            used: 0,
            sent: 0,
            sending: Sending::Done,
            in_step: true,
            ended: false,
        }
    }

    /// The last reply, and anything that came after it.
    pub fn input(&self) -> &[u8] {
        &self.input
    }

    /// Sends both parts of `request`, and gives `parse` all that has arrived each time there is more,
    /// until it finds a whole reply. The wire then counts as closed until it is [settled](Self::settle).
    ///
    /// Reading goes on while a write is blocked or after it failed: a server may answer a large
    /// request, and even hang up, before it has taken all of it.
    pub fn exchange<T>(
        &mut self,
        request: [&[u8]; 2],
        mut parse: impl FnMut(&mut Vec<u8>) -> Result<Option<T>, Failure>,
    ) -> impl Future<Output = Result<T, Failure>> {
        self.input.drain(..self.used);
        self.reservation.give_back_if_short(&mut self.input);
        self.received = self.input.len() as u64;
        (self.used, self.sent, self.sending, self.in_step) = (0, 0, Sending::UnderWay, false);
        let mut has_news = !self.input.is_empty();
        poll_fn(move |cx| {
            let _ = self.poll_send(cx, request);
            loop {
                if std::mem::take(&mut has_news) {
                    if let Some(reply) = parse(&mut self.input)? {
                        return Poll::Ready(Ok(reply));
                    }
                    if self.input.len() > MAX_REPLY_BYTES {
                        return Poll::Ready(Err(reply_too_large()));
                    }
                }
                self.reservation.reserve(&mut self.input, 1)?;
                match ready!(self.poll_fill(cx)) {
                    Ok(1..) => has_news = true,
                    Ok(0) => return Poll::Ready(Err(self.lost(io::ErrorKind::UnexpectedEof.into()))),
                    Err(error) => return Poll::Ready(Err(self.lost(error))),
                }
            }
        })
    }

    /// Goes on with a reply that was handed over before its end, and gives all of the input once there is more.
    /// `None` at an orderly end of the stream.
    pub fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<&mut Vec<u8>>, Failure>> {
        self.reservation.reserve(&mut self.input, 1)?;
        Poll::Ready(match ready!(self.poll_fill(cx)) {
            Ok(1..) => Ok(Some(&mut self.input)),
            Ok(0) if self.ended => Ok(None),
            other => Err(self.lost(other.err().unwrap_or(io::ErrorKind::UnexpectedEof.into()))),
        })
    }

    pub fn input_mut(&mut self) -> &mut Vec<u8> {
        &mut self.input
    }

    /// For a protocol that takes the connection over: the stream, and the input after its first `used` bytes.
    pub fn into_rest(mut self, used: usize) -> (ByteStream, Vec<u8>) {
        (self.stream, self.input.split_off(used))
    }

    pub fn is_sending(&self) -> bool {
        self.sending == Sending::UnderWay
    }

    /// Sends what is left of a request whose reply came early.
    pub fn finish_sending(&mut self, request: [&[u8]; 2]) -> impl Future<Output = ()> {
        poll_fn(move |cx| self.poll_send(cx, request))
    }

    /// Says that the reply took up `used` bytes, and that the protocol allows another request.
    pub fn settle(&mut self, used: usize) {
        self.used = used;
        self.in_step = self.sending == Sending::Done;
    }

    /// Makes the wire count as closed.
    pub fn retire(&mut self) {
        self.in_step = false;
    }

    /// Whether the server ended the stream in good order, as against resetting it or cutting TLS short.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Makes no system call unless the reactor has seen the socket become readable.
    pub fn idle(&mut self) -> Idle<'_> {
        if !self.in_step {
            return Idle::Closed;
        }
        if self.input.len() == self.used && self.stream.may_have_news() {
            if self.reservation.reserve(&mut self.input, 1).is_err() {
                return Idle::Closed;
            }
            match poll_now(|cx| self.poll_fill(cx)) {
                Poll::Pending | Poll::Ready(Ok(1..)) => {}
                Poll::Ready(_) => {
                    self.in_step = false;
                    return Idle::Closed;
                }
            }
        }
        match &self.input[self.used..] {
            [] => Idle::Quiet,
            unasked => Idle::Spoke(unasked),
        }
    }

    /// Sends a last message if that takes no waiting.
    pub fn say_goodbye(&mut self, message: &[u8]) {
        if self.in_step {
            (self.sent, self.sending, self.in_step) = (0, Sending::UnderWay, false);
            let _ = poll_now(|cx| self.poll_send(cx, [message, &[]]));
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>, request: [&[u8]; 2]) -> Poll<()> {
        while self.sending == Sending::UnderWay {
            let [head, body] = request;
            let stream = Pin::new(&mut self.stream);
            let written = match (&head[self.sent.min(head.len())..], &body[self.sent.saturating_sub(head.len())..]) {
                ([], []) => {
                    self.sending = if ready!(stream.poll_flush(cx)).is_ok() { Sending::Done } else { Sending::Broken };
                    break;
                }
                (rest, []) | ([], rest) => stream.poll_write(cx, rest),
                (head, body) => stream.poll_write_vectored(cx, &[IoSlice::new(head), IoSlice::new(body)]),
            };
            match ready!(written) {
                Ok(count @ 1..) => self.sent += count,
                _ => self.sending = Sending::Broken,
            }
        }
        Poll::Ready(())
    }

    /// `input` must have spare capacity, since a read into none would look like the end of the stream.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let count = ready!(pin!(self.stream.read_buf(&mut self.input)).poll(cx))?;
        // Only a read that leaves room tells tokio that the socket is drained, and so saves the next one.
        if self.input.len() < OWN_BYTES {
            self.input.reserve(1);
        }
        self.received += count as u64;
        // A failed write takes the reset for itself, and leaves the read looking like an orderly end.
        self.ended = count == 0 && self.sending != Sending::Broken;
        Poll::Ready(Ok(count))
    }

    /// A closed socket answers unread bytes with a reset, which over loopback is here before the write returns.
    fn took_all_it_was_sent(&self) -> bool {
        let tcp = match &self.stream {
            ByteStream::Plain(socket) => &socket.tcp,
            ByteStream::Tls(tls) => &tls.get_ref().0.tcp,
        };
        matches!(tcp.take_error(), Ok(None)) && tcp.peer_addr().is_ok_and(|peer| peer.ip().is_loopback())
    }

    #[cold]
    fn lost(&self, error: io::Error) -> Failure {
        let mut failure = Failure::from(error);
        if failure.cause != Cause::Closed && failure.cause != Cause::Reset {
            return failure;
        }
        if self.sending == Sending::Broken {
            failure.cause = Cause::Reset;
        }
        if self.input.is_empty() {
            failure.detail = "the server ended the connection without answering".into();
            failure.is_silent_close = true;
            let was_read = failure.cause == Cause::Closed && self.took_all_it_was_sent();
            return if was_read { failure } else { failure.with_effect(Effect::Unanswered) };
        }
        let received = humanize::counted(self.received, "byte");
        failure.detail = format!("the server ended the connection {received} into its reply");
        failure
    }
}
