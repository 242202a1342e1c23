//! Answers HTTP requests with 503 in the service's place. A request is kept from the service whole, or not at all.

use super::Link;
use crate::relay::interference::RelayInterference;
use crate::relay::log::CallLog;
use crate::relay::socket::LinkSide;
use std::net::Shutdown;
use std::time::Instant;

/// With no body, they also fit a HEAD request.
const UNAVAILABLE: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";
const UNAVAILABLE_AND_CLOSING: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

impl Link {
    /// Whether these bytes from the client belong to a request that the relay answers.
    pub(super) fn keeps_request(&mut self, bytes: &[u8]) -> bool {
        let gives_errors = self.treatment.interference == Some(RelayInterference::Errors);
        if gives_errors || self.is_answering {
            self.is_answering = match self.tap.request_framing(bytes) {
                Some(framing) if framing.is_unfinished => self.is_answering,
                // An answer must not overtake the service's reply to an earlier request.
                Some(_) => gives_errors && !self.tap.has_pending(),
                None => false,
            };
        }
        self.is_answering
    }

    /// A request is answered once its head is whole, since a client that sends `Expect` waits for that.
    pub(super) fn answer(&mut self, bytes: &[u8], now: Instant, log: &mut CallLog) -> Result<(), LinkSide> {
        self.tap.observe(LinkSide::Client, bytes, now, log);
        loop {
            // If the request cannot be read, there is no telling where it ends.
            let framing = self.tap.request_framing(&[]).ok_or(LinkSide::Service)?;
            if !self.tap.has_pending() {
                return Ok(());
            }
            let reply = if framing.ends_connection { UNAVAILABLE_AND_CLOSING } else { UNAVAILABLE };
            self.ends[LinkSide::Client as usize].send(reply).map_err(|_| LinkSide::Client)?;
            self.tap.observe(LinkSide::Service, reply, now, log);
            if framing.ends_connection {
                // The service then closes its side, and that reaches the client behind the reply.
                let _ = self.ends[LinkSide::Service as usize].socket.shutdown(Shutdown::Write);
            }
        }
    }
}
