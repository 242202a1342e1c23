//! The way back from the service while replies are delayed, held or cut off. The tap sees them only as they leave.

use super::Link;
use crate::relay::delay_line::DelayedPiece;
use crate::relay::interference::RelayInterference;
use crate::relay::log::SharedLog;
use crate::relay::socket::{self, LinkSide};
use std::io::{ErrorKind, Read as _};
use std::time::{Duration, Instant};

/// A client that closes its half sooner after a request is still waiting for the reply.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(20);
/// A client that has given up cannot be told from one that has closed its half, so the link stays. Past this many it
/// does not, or a long stall would take the file descriptors of the load.
const MOST_ABANDONED: u64 = 256;

impl Link {
    pub(super) fn delays_replies(&self) -> bool {
        !self.treatment.whole_delay().is_zero() || !self.line.is_empty() || self.is_stalled() || self.cuts_reply()
    }

    fn is_stalled(&self) -> bool {
        match self.treatment.interference {
            Some(RelayInterference::Stall) => true,
            Some(RelayInterference::HoldReply) => self.tap.has_chosen_call(),
            _ => false,
        }
    }

    fn cuts_reply(&self) -> bool {
        self.treatment.interference == Some(RelayInterference::CutReply) && self.tap.has_chosen_call()
    }

    /// When to serve it again, unless that has been said already or an event will tell.
    pub fn new_due_time(&mut self) -> Option<Instant> {
        let is_blocked = || self.is_stalled() || !self.ends[LinkSide::Client as usize].unsent.is_empty();
        let due = self.line.next_due().filter(|_| !is_blocked());
        if std::mem::replace(&mut self.announced_due, due) == due { None } else { due }
    }

    /// Gives whether there is more to read, or the peer whose socket failed.
    pub(super) fn pass_on_late(&mut self, buffer: &mut [u8], log: &SharedLog) -> Result<bool, LinkSide> {
        self.ends[LinkSide::Client as usize].flush().map_err(|_| LinkSide::Client)?;
        if self.is_stalled() {
            // The kernel keeps what comes, and holds the service back once its buffers are full.
            return Ok(false);
        }
        if self.may_read_late() && self.read_into_line(buffer) && self.cuts_reply() {
            let service = &mut self.ends[LinkSide::Service as usize];
            service.is_read_to_end = true;
            socket::reset_on_close(&service.socket);
            return Err(LinkSide::Service);
        }
        while self.ends[LinkSide::Client as usize].unsent.is_empty()
            && let Some(piece) = self.line.take_due(Instant::now())
        {
            self.note_wait(log);
            match piece {
                DelayedPiece::Bytes(mut bytes) => self.forward(LinkSide::Service, &mut bytes, log)?,
                DelayedPiece::EndOfStream => self.pass_on_end(LinkSide::Service, log),
            }
        }
        Ok(self.may_read_late())
    }

    fn may_read_late(&self) -> bool {
        let service = &self.ends[LinkSide::Service as usize];
        (service.may_read || self.broken.is_some()) && !service.is_read_to_end && self.line.takes_more()
    }

    /// Gives whether anything came. A reset ends the stream, and is passed on once that end is due.
    fn read_into_line(&mut self, buffer: &mut [u8]) -> bool {
        let service = &mut self.ends[LinkSide::Service as usize];
        let due = Instant::now() + self.treatment.whole_delay();
        let piece = match service.socket.read(buffer) {
            Ok(0) => DelayedPiece::EndOfStream,
            Ok(length) => {
                service.may_read = length == buffer.len() || service.has_hung_up;
                DelayedPiece::Bytes(buffer[..length].to_vec())
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => return false,
            Err(error) if error.kind() == ErrorKind::WouldBlock && self.broken.is_none() => {
                service.may_read = false;
                return false;
            }
            Err(_) => {
                self.broken = Some(LinkSide::Service);
                DelayedPiece::EndOfStream
            }
        };
        self.line.add(piece, due);
        true
    }

    /// How long the client has waited so far, during an interference.
    pub(super) fn note_wait(&self, log: &SharedLog) {
        if self.treatment.interference.is_none() {
            return;
        }
        let mut log = log.lock();
        if let Some((awaited, since)) = self.tap.awaited(&log) {
            log.waits.add_wait(awaited, since.elapsed());
        }
    }

    /// For a client that has closed the connection or its half of it.
    pub(super) fn note_giving_up(&mut self, log: &SharedLog) {
        if self.treatment.interference.is_none() {
            return;
        }
        let (mut log, now) = (log.lock(), Instant::now());
        let Some((awaited, since)) = self.tap.awaited(&log) else { return };
        if now - since < SHORTEST_TIMEOUT {
            return;
        }
        log.waits.add_timeout(awaited, now - since);
        self.tap.observe_end(LinkSide::Service, now, &mut log);
        if log.waits.given_up() > MOST_ABANDONED {
            self.broken = Some(LinkSide::Client);
        }
    }
}
