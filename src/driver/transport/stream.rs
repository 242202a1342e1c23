//! A connected socket, with or without TLS.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

pub(in crate::driver) struct Socket {
    pub tcp: TcpStream,
    pub quick_ack: bool,
}

pub(in crate::driver) enum Stream {
    Plain(Socket),
    Tls(Box<TlsStream<Socket>>),
}

impl Stream {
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
impl Drop for Stream {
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

impl AsyncRead for Stream {
    #[inline]
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(socket) => Pin::new(socket).poll_read(cx, buf),
            Self::Tls(tls) => Pin::new(tls).poll_read(cx, buf),
        }
    }
}

/// Implements `AsyncWrite` by passing everything to the writer that `$inner` picks.
macro_rules! forward_writes {
    ($outer:ty, |$this:ident| $inner:expr) => {
        impl $outer {
            #[inline]
            fn writer(self: Pin<&mut Self>) -> Pin<&mut (dyn AsyncWrite + Unpin)> {
                let $this = self.get_mut();
                Pin::new($inner)
            }
        }

        impl AsyncWrite for $outer {
            #[inline]
            fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
                self.writer().poll_write(cx, bytes)
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                slices: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                self.writer().poll_write_vectored(cx, slices)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            #[inline]
            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.writer().poll_flush(cx)
            }

            fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.writer().poll_shutdown(cx)
            }
        }
    };
}

forward_writes!(Socket, |socket| &mut socket.tcp);
forward_writes!(Stream, |stream| match stream {
    Stream::Plain(socket) => &mut socket.tcp as &mut (dyn AsyncWrite + Unpin),
    Stream::Tls(tls) => &mut **tls,
});

/// Polls once, to be woken by nobody. Tokio's cooperative budget is set aside, since a spent one
/// would make a closed socket look quiet.
pub(in crate::driver) fn poll_now<T>(poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    pin!(tokio::task::coop::unconstrained(poll_fn(poll))).poll(&mut Context::from_waker(Waker::noop()))
}
