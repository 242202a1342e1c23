//! One HTTP/2 stream at a time on a connection, for HTTP and for gRPC.
//!
//! A general client keeps a table of streams behind a lock and a map of headers for each, which costs more
//! CPU than the server under test may. The call that waits on the connection also drives it: a task of its
//! own would add two hand-overs to every latency.

mod fields;
pub(super) mod frame;
mod head;
mod hpack;
mod reply;
mod state;

pub(in crate::driver) use {fields::HeaderFields, head::Head, head::describe, reply::Http2Reply};

use crate::driver::interface::{Effect, Endpoint, Failure, Scope, without_effect};
use crate::driver::limits::OWN_BYTES;
use crate::driver::transport::{ByteStream, Dialer, poll_now};
use crate::humanize;
use crate::record::Cause;
use bytes::Bytes;
use state::Http2State;
use std::fmt::Display;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncReadExt as _, AsyncWrite as _};

pub(in crate::driver) const ALPN: &str = "h2";

/// Common servers refuse no request whose headers are smaller.
const LARGE_HEAD_BYTES: usize = 4 << 10;
const MOST_IDLE_READS: usize = 16;
const FIRST_BUFFER_BYTES: usize = 1024;

pub(in crate::driver) struct Http2Session {
    stream: ByteStream,
    input: Vec<u8>,
    /// How much of the state's output the socket has taken.
    written: usize,
    needs_flush: bool,
    /// Reading goes on after a failed write, since the server may have said why it hung up.
    is_broken: bool,
    /// The request to send next, and afterwards the one that was sent.
    pub head: HeaderFields,
    state: Http2State,
}

impl Http2Session {
    /// Returns once the server's settings have come, which shows that it speaks HTTP/2.
    pub async fn open(dialer: &Dialer, endpoint: &Endpoint) -> Result<Box<Self>, Failure> {
        let not_spoken = |why: &dyn Display| {
            let detail =
                format_args!("the server does not speak HTTP/2 here ({why}); check `http2`, `tls` and the port");
            Cause::Protocol.rejection(detail)
        };
        let stream = dialer.open(endpoint).await?;
        if stream.declined(ALPN) {
            return Err(not_spoken(&"TLS did not settle on h2"));
        }
        let (input, head, state) = (Vec::with_capacity(FIRST_BUFFER_BYTES), HeaderFields::default(), Http2State::new());
        let mut session =
            Box::new(Self { stream, input, written: 0, needs_flush: false, is_broken: false, head, state });
        poll_fn(|cx| session.poll_until(cx, |state| state.takes_requests)).await;
        match session.state.failure.take().or(session.state.complaint.take()) {
            None => Ok(session),
            Some(failure) if failure.cause == Cause::Protocol => Err(not_spoken(&failure.detail)),
            Some(failure) => Err(without_effect(Failure {
                detail: format!("in the HTTP/2 handshake, {}", failure.detail),
                ..failure
            })),
        }
    }

    pub fn reply(&self) -> &Http2Reply {
        &self.state.reply
    }

    /// For a reader of a stream to take away what it has read.
    pub fn body(&mut self) -> &mut Vec<u8> {
        &mut self.state.reply.body
    }

    /// Queues the [`head`](Self::head) and a body. `stays_open` leaves our side of the stream open after them.
    pub fn send(&mut self, body: Bytes, stays_open: bool, discards_after: Option<usize>) -> Result<(), Failure> {
        self.state.begin(&self.head, body, stays_open, discards_after)
    }

    /// Reads on until the [`reply`](Self::reply) is enough, or to its end. True at the end.
    pub async fn read_until(&mut self, is_enough: impl Fn(&Http2Reply) -> bool) -> Result<bool, Failure> {
        let is_done = |state: &Http2State| state.reply.is_whole || is_enough(&state.reply);
        poll_fn(|cx| self.poll_until(cx, is_done)).await;
        match &self.state.failure {
            Some(failure) if !is_done(&self.state) => Err(self.explained(failure.clone())),
            _ => Ok(self.state.reply.is_whole),
        }
    }

    /// Sends the [`head`](Self::head) and a body, and reads the whole [`reply`](Self::reply).
    pub async fn exchange(
        &mut self,
        body: Bytes,
        discards_after: Option<usize>,
        scope: &mut Scope,
    ) -> Result<(), Failure> {
        self.send(body, false, discards_after)?;
        self.read_until(|_| false).await?;
        // A server may accept before it has read the body. One that refuses does not want the rest.
        let is_sending = self.state.is_sending() || self.needs_flush;
        if is_sending && self.reply().status >= Some(300) {
            self.state.is_over = true;
        } else if is_sending {
            poll_fn(|cx| {
                ready!(self.poll_until(cx, |state| !state.is_sending()));
                if self.state.failure.is_some() { Poll::Ready(()) } else { self.poll_write(cx) }
            })
            .await;
        }
        self.keep_cookies(scope);
        Ok(())
    }

    pub fn keep_cookies(&self, scope: &mut Scope) {
        if let Some(jar) = &mut scope.cookies {
            for value in self.reply().headers.all("set-cookie") {
                jar.keep(self.head.request_target(), value);
            }
        }
    }

    /// Tells the server that the rest of the reply is not wanted.
    pub fn cancel(&mut self) {
        self.state.cancel();
        let _ = poll_now(|cx| self.poll_write(cx));
    }

    /// False after a GOAWAY or many resets, and when stream ids have run out.
    pub fn is_open(&mut self) -> bool {
        // A close may stand behind other frames, and a flood of them must hold nobody up.
        for _ in 0..MOST_IDLE_READS {
            if !self.state.can_begin() || !self.stream.may_have_news() || poll_now(|cx| self.poll_read(cx)).is_pending()
            {
                break;
            }
        }
        if self.state.can_begin() && !self.state.output.is_empty() {
            let _ = poll_now(|cx| self.poll_write(cx));
        }
        self.state.can_begin() && !self.is_broken
    }

    /// Ready too once the stream or the connection has failed.
    fn poll_until(&mut self, cx: &mut Context<'_>, is_done: impl Fn(&Http2State) -> bool) -> Poll<()> {
        loop {
            let _ = self.poll_write(cx);
            if is_done(&self.state) || self.state.failure.is_some() {
                return Poll::Ready(());
            }
            ready!(self.poll_read(cx));
        }
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.state.output.is_empty() && !self.is_broken {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.state.output[self.written..])) {
                Ok(count @ 1..) => (self.written, self.needs_flush) = (self.written + count, true),
                _ => self.is_broken = true,
            }
            if self.written == self.state.output.len() {
                self.written = 0;
                self.state.output.clear();
                self.state.queue_body();
            }
        }
        if self.needs_flush {
            self.is_broken |= ready!(Pin::new(&mut self.stream).poll_flush(cx)).is_err();
            self.needs_flush = false;
        }
        Poll::Ready(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match ready!(pin!(self.stream.read_buf(&mut self.input)).poll(cx)) {
            Ok(1..) => {
                // Only a read that leaves room tells tokio that the socket is drained, and so saves the next one.
                if self.input.len() < OWN_BYTES {
                    self.input.reserve(1);
                }
                let used = self.state.receive(&self.input);
                self.input.drain(..used);
            }
            Ok(0) if self.is_broken => self.state.lose(io::Error::from(io::ErrorKind::ConnectionReset).into()),
            Ok(0) => self.state.lose(Cause::Closed.failure("the server ended the connection")),
            Err(error) => self.state.lose(error.into()),
        }
        Poll::Ready(())
    }

    #[cold]
    fn explained(&mut self, mut failure: Failure) -> Failure {
        self.state.is_over |= failure.effect != Effect::None;
        if self.head.size() > LARGE_HEAD_BYTES && frame::FOR_LARGE_HEADERS.map(frame::cause_of).contains(&failure.cause)
        {
            failure.detail = format!(
                "the request's path and headers take {}, which may be over the server's limit; shorten them, or raise \
                 that limit ({})",
                humanize::bytes(self.head.size() as f64),
                failure.detail
            );
        }
        failure
    }
}
