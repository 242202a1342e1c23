//! The stream under a WebSocket. The library keeps its buffers to itself, so they are measured here.

use crate::driver::interface::Failure;
use crate::driver::limits::MemoryReservation;
use crate::driver::transport::ByteStream;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(super) struct MeteredStream {
    stream: ByteStream,
    /// What has been read of the message under way.
    pub buffered: usize,
    /// For the largest message so far, since the library's buffer does not shrink.
    reservation: MemoryReservation,
    /// Why the last read failed, if that was no fault of the socket's.
    pub refusal: Option<Failure>,
    /// The server took nothing of the last write.
    pub is_write_blocked: bool,
    /// While it is polled with no task to wake: how many more reads and writes may be made before reads pend.
    pub calls_left: Option<usize>,
}

impl MeteredStream {
    pub fn new(stream: ByteStream) -> Self {
        let reservation = MemoryReservation::default();
        Self { stream, buffered: 0, reservation, refusal: None, is_write_blocked: false, calls_left: None }
    }

    fn count_call(&mut self) {
        self.calls_left = self.calls_left.map(|left| left.saturating_sub(1));
    }
}

impl AsyncRead for MeteredStream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.calls_left == Some(0) {
            return Poll::Pending;
        }
        this.count_call();
        let before = buffer.filled().len();
        ready!(Pin::new(&mut this.stream).poll_read(cx, buffer))?;
        this.buffered += buffer.filled().len() - before;
        this.refusal = this.reservation.cover(this.buffered).err();
        Poll::Ready(if this.refusal.is_some() { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok(()) })
    }
}

impl AsyncWrite for MeteredStream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.count_call();
        let outcome = Pin::new(&mut self.stream).poll_write(cx, bytes);
        // A task that has used up its turn is told to wait too, which says nothing about the server.
        self.is_write_blocked =
            outcome.is_pending() && (self.is_write_blocked || tokio::task::coop::has_budget_remaining());
        outcome
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
