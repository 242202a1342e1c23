//! One open WebSocket. It is driven by the call that waits on it, and between calls by a look now and then.

use super::metered_stream::MeteredStream;
use crate::driver::http::v1::Http1Connection;
use crate::driver::interface::{BadValue, Connection as _, Failure, Scope};
use crate::driver::limits::{MAX_REPLY_BYTES, reply_too_large};
use crate::driver::transport::poll_now;
use crate::record::Cause;
use bytes::Bytes;
use futures_util::{SinkExt as _, StreamExt as _};
use std::collections::VecDeque;
use std::task::{Context, Poll, ready};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

/// Thousands of sockets may be open at once.
const READ_BYTES: usize = 2048;
/// Of what comes between two calls, the latest messages are kept up to this size, for a call that only receives.
const MOST_UNREAD_BYTES: usize = 16 << 10;
/// A look between calls takes no more messages or system calls than this, so that a flood cannot hold the thread.
const MOST_IN_A_LOOK: usize = 4096;
/// Past this many answers that wait to be sent, the server pings without listening.
const MOST_WAITING_ANSWERS: usize = 500;
/// Socket.IO runs on Engine.IO, whose pings are text messages.
const ENGINE_IO_PING: &str = "2";
const ENGINE_IO_PONG: &str = "3";

pub(super) struct OpenSocket {
    pub request_line: Vec<u8>,
    stream: WebSocketStream<MeteredStream>,
    is_engine_io: bool,
    /// An Engine.IO ping has had no answer yet.
    owes_pong: bool,
    needs_flush: bool,
    waiting_answers: usize,
    unread: VecDeque<Bytes>,
    unread_bytes: usize,
    pub last: Bytes,
}

impl OpenSocket {
    /// `head` is a whole request, short of its key.
    pub async fn open(
        mut http: Http1Connection,
        head: &[u8],
        request_line: Vec<u8>,
        scope: &mut Scope,
    ) -> Result<Self, Failure> {
        let key = generate_key();
        let ending = format!("Sec-WebSocket-Key: {key}\r\n\r\n");
        http.ask_to_switch([head.strip_suffix(b"\r\n").unwrap_or(head), ending.as_bytes()], scope).await?;
        if let Some(status) = http.status().filter(|&status| status != 101) {
            let body = String::from_utf8_lossy(http.bytes());
            return Err(Cause::Status(status).rejection(format!("the server did not open a WebSocket. {body}").trim()));
        }
        if http.header("sec-websocket-accept") != Some(derive_accept_key(key.as_bytes())) {
            return Err(Cause::Protocol.rejection("the handshake's Sec-WebSocket-Accept is wrong"));
        }
        let (stream, rest) = http.into_switched();
        let limit = Some(MAX_REPLY_BYTES);
        let config =
            WebSocketConfig::default().read_buffer_size(READ_BYTES).max_message_size(limit).max_frame_size(limit);
        let stream =
            WebSocketStream::from_partially_read(MeteredStream::new(stream), rest, Role::Client, Some(config)).await;
        let is_engine_io = request_line.split(|byte| b"?& ".contains(byte)).any(|parameter| parameter == b"EIO=4");
        Ok(Self {
            request_line,
            stream,
            is_engine_io,
            owes_pong: false,
            needs_flush: false,
            waiting_answers: 0,
            unread: VecDeque::new(),
            unread_bytes: 0,
            last: Bytes::new(),
        })
    }

    /// What came before a message is no reply to it.
    pub async fn send(&mut self, message: &[u8], is_binary: bool) -> Result<(), Failure> {
        self.unread.clear();
        self.unread_bytes = 0;
        let text =
            || str::from_utf8(message).map_err(|_| BadValue("a text message must be UTF-8; add binary = true".into()));
        let message = if is_binary { Message::binary(message.to_vec()) } else { Message::text(text()?) };
        self.stream.send(message).await.map_err(failure)
    }

    pub async fn receive(&mut self) -> Result<(), Failure> {
        self.last = match self.take_unread() {
            Some(message) => message,
            None => std::future::poll_fn(|cx| self.poll_data(cx)).await?,
        };
        Ok(())
    }

    /// Answers pings and takes in what has come. False once it is closed.
    pub fn answer_pings(&mut self) -> bool {
        self.stream.get_mut().calls_left = Some(MOST_IN_A_LOOK);
        let is_open = self.take_in();
        self.stream.get_mut().calls_left = None;
        is_open
    }

    fn take_in(&mut self) -> bool {
        for _ in 0..MOST_IN_A_LOOK {
            match poll_now(|cx| self.poll_data(cx)) {
                Poll::Pending => break,
                Poll::Ready(Err(_)) => return false,
                Poll::Ready(Ok(message)) => {
                    self.unread_bytes += size_of::<Bytes>() + message.len();
                    self.unread.push_back(message);
                    while self.unread_bytes > MOST_UNREAD_BYTES && self.unread.len() > 1 {
                        self.take_unread();
                    }
                }
            }
        }
        true
    }

    fn take_unread(&mut self) -> Option<Bytes> {
        self.unread.pop_front().inspect(|message| self.unread_bytes -= size_of::<Bytes>() + message.len())
    }

    /// Reading on after a ping is what sends its answer.
    fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, Failure>> {
        loop {
            if let Poll::Ready(Err(error)) = self.poll_pong(cx) {
                return Poll::Ready(Err(failure(error)));
            }
            let next = ready!(self.stream.poll_next_unpin(cx)).unwrap_or(Err(Error::ConnectionClosed));
            let metered = self.stream.get_mut();
            match next.map_err(|error| metered.refusal.take().unwrap_or_else(|| failure(error)))? {
                Message::Text(text) if self.is_engine_io && text == ENGINE_IO_PING => {
                    metered.buffered = 0;
                    self.owes_pong = true;
                    self.count_answer()?;
                }
                message @ (Message::Text(_) | Message::Binary(_)) => {
                    metered.buffered = 0;
                    return Poll::Ready(Ok(message.into_data()));
                }
                Message::Close(why) => {
                    let why = why.map(|why| format!(" with code {} {}", why.code, why.reason)).unwrap_or_default();
                    let detail = format!("the server closed the WebSocket{why}");
                    return Poll::Ready(Err(Cause::Closed.failure(detail.trim())));
                }
                // A control frame may come between the parts of a message, and has a head of two bytes.
                control => {
                    metered.buffered = metered.buffered.saturating_sub(2 + control.len());
                    if control.is_ping() {
                        self.count_answer()?;
                    }
                }
            }
        }
    }

    fn poll_pong(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.owes_pong {
            ready!(self.stream.poll_ready_unpin(cx))?;
            self.stream.start_send_unpin(Message::text(ENGINE_IO_PONG))?;
            (self.owes_pong, self.needs_flush) = (false, true);
        }
        if self.needs_flush {
            ready!(self.stream.poll_flush_unpin(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    fn count_answer(&mut self) -> Result<(), Failure> {
        self.waiting_answers = if self.stream.get_ref().is_write_blocked { self.waiting_answers + 1 } else { 0 };
        if self.waiting_answers > MOST_WAITING_ANSWERS {
            return Err(Failure::protocol("the server keeps sending pings, and does not read the answers"));
        }
        Ok(())
    }
}

/// Servers log a socket that ends without this as an error.
impl Drop for OpenSocket {
    fn drop(&mut self) {
        let _ = poll_now(|cx| self.stream.poll_close_unpin(cx));
    }
}

#[cold]
fn failure(error: Error) -> Failure {
    match error {
        Error::Io(error) => error.into(),
        Error::Capacity(_) => reply_too_large(),
        Error::ConnectionClosed
        | Error::AlreadyClosed
        | Error::Protocol(ProtocolError::ResetWithoutClosingHandshake) => {
            Cause::Closed.failure("the server ended the connection")
        }
        other => Failure::protocol(other),
    }
}
