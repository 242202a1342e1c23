//! A connected socket, with or without TLS.

use crate::driver::forward::forward;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

type Written = Poll<io::Result<usize>>;

pub(in crate::driver) struct Socket {
    pub tcp: TcpStream,
    pub quick_ack: bool,
}

pub(in crate::driver) enum ByteStream {
    Plain(Socket),
    Tls(Box<TlsStream<Socket>>),
}

impl ByteStream {
    /// False only if a read would have to wait. It makes no system call.
    #[inline]
    pub fn may_have_news(&self) -> bool {
        let (socket, has_unread) = match self {
            Self::Plain(socket) => (socket, false),
            Self::Tls(tls) => (tls.get_ref().0, !tls.get_ref().1.wants_read()),
        };
        has_unread || socket.tcp.try_io(tokio::io::Interest::READABLE, || Ok(())).is_ok()
    }

    /// Whether there was a TLS handshake that did not settle on this protocol.
    pub fn declined(&self, alpn: &str) -> bool {
        matches!(self, Self::Tls(tls) if tls.get_ref().1.alpn_protocol() != Some(alpn.as_bytes()))
    }
}

/// Without TLS's closure alert, servers take the end of a connection for an error, and log it.
impl Drop for ByteStream {
    fn drop(&mut self) {
        if let Self::Tls(tls) = self {
            tls.get_mut().1.send_close_notify();
            let _ = poll_now(|cx| Pin::new(&mut **tls).poll_flush(cx));
        }
    }
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        #[cfg(target_os = "linux")]
        if self.quick_ack {
            // The kernel forgets the option as it goes, so it is set anew for each read that will happen.
            std::task::ready!(self.tcp.poll_read_ready(cx))?;
            self.tcp.set_quickack(true)?;
        }
        Pin::new(&mut self.tcp).poll_read(cx, buf)
    }
}

macro_rules! to_tcp {
    ($socket:expr, $method:ident $arguments:tt) => { Pin::new(&mut $socket.get_mut().tcp).$method $arguments };
}

macro_rules! to_variant {
    ($stream:expr, $method:ident $arguments:tt) => {
        match $stream.get_mut() {
            ByteStream::Plain(socket) => Pin::new(socket).$method $arguments,
            ByteStream::Tls(tls) => Pin::new(tls).$method $arguments,
        }
    };
}

macro_rules! forward_writes {
    ($outer:ty, $through:ident) => {
        impl AsyncWrite for $outer {
            forward!($through {
                fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Written;
                fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Written;
                fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>>;
                fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>>;
            });

            fn is_write_vectored(&self) -> bool {
                true
            }
        }
    };
}
forward_writes!(Socket, to_tcp);
forward_writes!(ByteStream, to_variant);

impl AsyncRead for ByteStream {
    forward!(to_variant {
        fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>>;
    });
}

/// Polls once, to be woken by nobody. Tokio's cooperative budget is set aside, since a spent one
/// would make a closed socket look quiet.
pub(in crate::driver) fn poll_now<T>(poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    pin!(tokio::task::coop::unconstrained(poll_fn(poll))).poll(&mut Context::from_waker(Waker::noop()))
}
