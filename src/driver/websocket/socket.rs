//! One open WebSocket. It is driven by the call that waits on it, and between calls by a look now and then.

use crate::driver::http::v1::Http1Connection;
use crate::driver::parsing::reply_too_large;
use crate::driver::transport::{Stream, poll_now};
use crate::driver::{BadValue, Connection as _, Failure, MAX_REPLY_BYTES, Scope};
use crate::record::cause;
use bytes::Bytes;
use futures_util::{SinkExt as _, StreamExt as _};
use std::collections::VecDeque;
use std::task::{Context, Poll, ready};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

/// Thousands of sockets may be open at once.
const READ_BYTES: usize = 2048;
/// Of what comes between two calls, the latest messages are kept up to this size, for a call that only receives.
const MOST_UNREAD_BYTES: usize = 16 << 10;
/// A look between calls takes in no more messages than this, so that a flood cannot hold the thread.
const MOST_IN_A_LOOK: usize = 4096;

pub(super) struct Socket {
    pub request_line: Vec<u8>,
    stream: WebSocketStream<Stream>,
    unread: VecDeque<Bytes>,
    unread_bytes: usize,
    pub last: Bytes,
}

impl Socket {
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
            return Err(Failure::rejected(
                format!("status {status}"),
                format!("the server did not open a WebSocket. {body}").trim(),
            ));
        }
        if http.header("sec-websocket-accept") != Some(derive_accept_key(key.as_bytes())) {
            return Err(Failure::rejected(cause::PROTOCOL, "the handshake's Sec-WebSocket-Accept is wrong"));
        }
        let (stream, rest) = http.into_switched();
        let limit = Some(MAX_REPLY_BYTES);
        let config =
            WebSocketConfig::default().read_buffer_size(READ_BYTES).max_message_size(limit).max_frame_size(limit);
        let stream = WebSocketStream::from_partially_read(stream, rest, Role::Client, Some(config)).await;
        Ok(Self { request_line, stream, unread: VecDeque::new(), unread_bytes: 0, last: Bytes::new() })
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
    pub fn tend(&mut self) -> bool {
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
            match ready!(self.stream.poll_next_unpin(cx)).unwrap_or(Err(Error::ConnectionClosed)).map_err(failure)? {
                message @ (Message::Text(_) | Message::Binary(_)) => return Poll::Ready(Ok(message.into_data())),
                Message::Close(why) => {
                    let why = why.map(|why| format!(" with code {} {}", why.code, why.reason)).unwrap_or_default();
                    return Poll::Ready(Err(Failure::unknown(
                        cause::CLOSED,
                        format!("the server closed the WebSocket{why}").trim(),
                    )));
                }
                _ => {}
            }
        }
    }
}

/// Servers log a socket that ends without this as an error.
impl Drop for Socket {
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
            Failure::unknown(cause::CLOSED, "the server ended the connection")
        }
        other => Failure::protocol(other),
    }
}
