//! Moves one connection's bytes both ways, and keeps its half-closes, its resets and its back-pressure.

mod late;
mod unavailable;

use super::delay_line::DelayLine;
use super::interference::Treatment;
use super::log::SharedLog;
use super::socket::{self, LinkSide};
use super::tap::Tap;
use super::tls;
use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use socket2::Socket;
use std::io::{self, ErrorKind, Read as _};
use std::net::Shutdown;
use std::os::fd::AsRawFd as _;
use std::time::Instant;

/// A large result must not keep the other connections waiting.
const READS_PER_TURN: usize = 4;

pub(super) enum LinkState {
    Waiting,
    HasMore,
    Closed,
}

pub(super) struct Link {
    /// The client's, then the service's.
    ends: [LinkEnd; 2],
    is_connected: bool,
    broken: Option<LinkSide>,
    declined_tls: bool,
    tap: Tap,
    treatment: Treatment,
    line: DelayLine,
    /// The due time that the forwarder knows of.
    announced_due: Option<Instant>,
    /// The relay answers the current request itself.
    is_answering: bool,
}

struct LinkEnd {
    socket: Socket,
    token: Token,
    interest: Interest,
    may_read: bool,
    /// The end of its stream has arrived, perhaps behind bytes that are still unread.
    has_hung_up: bool,
    is_read_to_end: bool,
    /// What it would not take yet. Until that has gone, nothing more is read from the other end.
    unsent: Vec<u8>,
}

impl Link {
    pub fn new(sockets: [(Socket, Token); 2], tap: Tap, treatment: Treatment, registry: &Registry) -> io::Result<Self> {
        // The first event that says "writable" tells that the service has accepted.
        let interest = Interest::READABLE | Interest::WRITABLE;
        for (socket, token) in &sockets {
            registry.register(&mut SourceFd(&socket.as_raw_fd()), *token, interest)?;
        }
        let ends = sockets.map(|(socket, token)| LinkEnd {
            socket,
            token,
            interest,
            may_read: false,
            has_hung_up: false,
            is_read_to_end: false,
            unsent: Vec::new(),
        });
        Ok(Self {
            ends,
            is_connected: false,
            broken: None,
            declined_tls: false,
            tap,
            treatment,
            line: DelayLine::default(),
            announced_due: None,
            is_answering: false,
        })
    }

    /// It must be served afterwards, since no event tells of what was held.
    pub fn treat(&mut self, treatment: Treatment, log: &SharedLog) {
        self.note_wait(log);
        self.tap.forget_chosen_call();
        self.treatment = treatment;
    }

    pub fn reset(mut self, log: &SharedLog) {
        for end in &self.ends {
            socket::reset_on_close(&end.socket);
        }
        self.note_end_of_stream(LinkSide::Service, log);
    }

    pub fn note(&mut self, peer: LinkSide, event: &Event) {
        let end = &mut self.ends[peer as usize];
        end.has_hung_up |= event.is_read_closed();
        end.may_read |= event.is_readable() || end.has_hung_up;
        self.is_connected |= peer == LinkSide::Service;
        if event.is_error() {
            self.broken = Some(peer);
        }
    }

    pub fn serve(&mut self, buffer: &mut [u8], log: &SharedLog, registry: &Registry) -> LinkState {
        if !self.is_connected && self.broken.is_none() {
            return LinkState::Waiting;
        }
        let mut has_more = false;
        for from in [LinkSide::Client, LinkSide::Service] {
            let has_work = self.ends[from as usize].may_read || !self.ends[from.other() as usize].unsent.is_empty();
            let passed = if from == LinkSide::Service && self.broken != Some(LinkSide::Client) && self.delays_replies()
            {
                self.pass_on_late(buffer, log)
            } else if has_work && self.broken.is_none() {
                self.pass_on(from, buffer, log)
            } else {
                continue;
            };
            match passed {
                Ok(more) => has_more |= more,
                Err(peer) => self.broken = Some(peer),
            }
        }
        for peer in [LinkSide::Client, LinkSide::Service] {
            if self.ends[peer as usize].update_interest(registry).is_err() {
                self.broken.get_or_insert(peer);
            }
        }
        if let Some(peer) = self.broken
            && !self.delays_reset()
        {
            self.pass_on_reset(peer, buffer, log);
        } else if !self.ends.iter().all(|end| end.is_read_to_end) {
            return if has_more { LinkState::HasMore } else { LinkState::Waiting };
        }
        self.note_end_of_stream(LinkSide::Service, log);
        LinkState::Closed
    }

    /// The service's reset takes as long as its replies do.
    fn delays_reset(&self) -> bool {
        self.broken == Some(LinkSide::Service)
            && self.delays_replies()
            && !self.ends[LinkSide::Service as usize].is_read_to_end
    }

    /// What a peer sent before its reset, such as an error message, goes first.
    fn pass_on_reset(&mut self, from: LinkSide, buffer: &mut [u8], log: &SharedLog) {
        if from == LinkSide::Client {
            self.note_giving_up(log);
        }
        let end = &mut self.ends[from as usize];
        end.may_read = true;
        end.has_hung_up = true;
        while self.pass_on(from, buffer, log) == Ok(true) {}
        socket::reset_on_close(&self.ends[from.other() as usize].socket);
    }

    /// Gives whether there is more to read, or the peer whose socket failed.
    fn pass_on(&mut self, from: LinkSide, buffer: &mut [u8], log: &SharedLog) -> Result<bool, LinkSide> {
        let to = from.other();
        self.ends[to as usize].flush().map_err(|_| to)?;
        for _ in 0..READS_PER_TURN {
            let mut is_held_back = !self.ends[to as usize].unsent.is_empty();
            if self.is_answering && from == LinkSide::Client {
                // The relay's own answers must not pile up before a client that does not read.
                self.ends[from as usize].flush().map_err(|_| from)?;
                is_held_back |= !self.ends[from as usize].unsent.is_empty();
            }
            let source = &mut self.ends[from as usize];
            if is_held_back || !source.may_read || source.is_read_to_end {
                return Ok(false);
            }
            match source.socket.read(buffer) {
                Ok(0) => self.pass_on_end(from, log),
                Ok(length) => {
                    // A short read has emptied the socket, which spares the read that would say so.
                    source.may_read = length == buffer.len() || source.has_hung_up;
                    self.forward(from, &mut buffer[..length], log)?;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => source.may_read = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => return Err(from),
            }
        }
        Ok(true)
    }

    fn pass_on_end(&mut self, from: LinkSide, log: &SharedLog) {
        self.ends[from as usize].is_read_to_end = true;
        if from == LinkSide::Client {
            self.note_giving_up(log);
        }
        self.note_end_of_stream(from, log);
        // Once a write has reported a reset, a read reports only an end.
        if self.broken.is_none() {
            let _ = self.ends[from.other() as usize].socket.shutdown(Shutdown::Write);
        }
    }

    fn forward(&mut self, from: LinkSide, bytes: &mut [u8], log: &SharedLog) -> Result<(), LinkSide> {
        // Locked before the write, so that whoever has seen a reply finds its call in the log.
        let mut log = log.lock();
        let now = Instant::now();
        if self.tap.has_seen_nothing() && !log.allows_tls {
            if from == LinkSide::Client && tls::is_postgres_request(self.tap.protocol(), bytes) {
                self.declined_tls = true;
                return self.ends[from as usize].send(tls::POSTGRES_REFUSAL).map_err(|_| from);
            }
            if from == LinkSide::Service {
                self.declined_tls |= tls::withdraw_mysql_offer(self.tap.protocol(), bytes);
            }
        }
        if from == LinkSide::Client && self.keeps_request(bytes) {
            return self.answer(bytes, now, &mut log);
        }
        let sent = self.ends[from.other() as usize].send(bytes);
        self.tap.observe(from, bytes, now, &mut log);
        sent.map_err(|_| from.other())
    }

    fn note_end_of_stream(&mut self, from: LinkSide, log: &SharedLog) {
        let mut log = log.lock();
        // A login that a fault has ended says nothing about TLS.
        if self.declined_tls && !self.tap.works_without_tls() && !log.has_had_fault {
            log.allows_tls = true;
        }
        self.tap.observe_end(from, Instant::now(), &mut log);
    }
}

impl LinkEnd {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let sent = self.write(bytes)?;
        self.unsent.extend_from_slice(&bytes[sent..]);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.unsent.is_empty() {
            let sent = self.write(&self.unsent)?;
            self.unsent.drain(..sent);
            if self.unsent.is_empty() {
                self.unsent = Vec::new();
            }
        }
        Ok(())
    }

    /// Writes as much as the socket takes.
    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut sent = 0;
        while sent < bytes.len() {
            match self.socket.send_with_flags(&bytes[sent..], libc::MSG_NOSIGNAL) {
                Ok(length) => sent += length,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(sent)
    }

    /// A Unix socket says "writable" after each read of its peer, so that is asked for only when it matters.
    fn update_interest(&mut self, registry: &Registry) -> io::Result<()> {
        let wanted = if self.unsent.is_empty() { Interest::READABLE } else { Interest::READABLE | Interest::WRITABLE };
        if wanted != self.interest {
            self.interest = wanted;
            registry.reregister(&mut SourceFd(&self.socket.as_raw_fd()), self.token, wanted)?;
        }
        Ok(())
    }
}
