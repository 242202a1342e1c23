//! The relay's thread: one loop that accepts connections and serves whichever is ready.
//!
//! It polls the sockets itself, so that all connections share one buffer and a hop costs a read and a write.

use super::link::{Link, LinkState};
use super::log::SharedLog;
use super::socket::{self, LinkSide, Listener};
use super::tap::Tap;
use crate::record::calls::ServiceProtocol;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use socket2::{SockAddr, Socket};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd as _;
use std::time::{Duration, Instant};

const LISTENER: Token = Token(usize::MAX - 1);
const STOP: Token = Token(usize::MAX - 2);
const BUFFER_BYTES: usize = 64 * 1024;
/// No event tells when a file descriptor, or a place in a Unix socket's queue, has come free.
const ACCEPT_RETRY: Duration = Duration::from_millis(1);

pub(super) struct Forwarder {
    poll: Poll,
    listener: Listener,
    service: SockAddr,
    protocol: Option<ServiceProtocol>,
    log: SharedLog,
    /// A link's sockets have the tokens `2 * slot` and `2 * slot + 1`.
    links: Vec<Option<Link>>,
    free_slots: Vec<usize>,
    /// Links that had more to read when their turn ended.
    unfinished: Vec<usize>,
    may_accept: bool,
    /// A client for which the service's queue had no room yet.
    waiting_client: Option<Socket>,
    accepted: u64,
    buffer: Vec<u8>,
}

impl Forwarder {
    /// The waker ends [`Self::run`].
    pub fn new(
        listener: Listener,
        service: SockAddr,
        protocol: Option<ServiceProtocol>,
        log: SharedLog,
    ) -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        poll.registry().register(&mut SourceFd(&listener.socket.as_raw_fd()), LISTENER, Interest::READABLE)?;
        let stop = Waker::new(poll.registry(), STOP)?;
        let forwarder = Self {
            poll,
            listener,
            service,
            protocol,
            log,
            links: Vec::new(),
            free_slots: Vec::new(),
            unfinished: Vec::new(),
            may_accept: false,
            waiting_client: None,
            accepted: 0,
            buffer: vec![0; BUFFER_BYTES],
        };
        Ok((forwarder, stop))
    }

    pub fn run(mut self) {
        let mut events = Events::with_capacity(256);
        let mut due = Vec::new();
        loop {
            let timeout =
                if self.unfinished.is_empty() { self.may_accept.then_some(ACCEPT_RETRY) } else { Some(Duration::ZERO) };
            match self.poll.poll(&mut events, timeout) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(_) => return,
            }
            std::mem::swap(&mut due, &mut self.unfinished);
            for event in &events {
                match event.token() {
                    STOP => return,
                    LISTENER => self.may_accept = true,
                    Token(number) => {
                        let peer = if number % 2 == 0 { LinkSide::Client } else { LinkSide::Service };
                        if let Some(link) = &mut self.links[number / 2] {
                            link.note(peer, event);
                            due.push(number / 2);
                        }
                    }
                }
            }
            for slot in due.drain(..) {
                self.serve(slot);
            }
            // Last, so that no event of a closed link reaches the one that takes its slot.
            if self.may_accept {
                self.accept();
            }
        }
    }

    fn serve(&mut self, slot: usize) {
        let Some(link) = &mut self.links[slot] else { return };
        match link.serve(&mut self.buffer, &self.log, self.poll.registry()) {
            LinkState::Waiting => {}
            LinkState::HasMore => {
                if !self.unfinished.contains(&slot) {
                    self.unfinished.push(slot);
                }
            }
            LinkState::Closed => {
                self.links[slot] = None;
                self.free_slots.push(slot);
            }
        }
    }

    fn accept(&mut self) {
        loop {
            let client = match self.waiting_client.take().map_or_else(|| self.listener.accept(), Ok) {
                Ok(client) => client,
                Err(error) => {
                    self.may_accept = error.kind() != ErrorKind::WouldBlock;
                    return;
                }
            };
            match socket::connect(&self.service) {
                Ok(service) => self.add_link(client, service),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.waiting_client = Some(client);
                    return;
                }
                Err(_) => socket::reset_on_close(&client),
            }
        }
    }

    fn add_link(&mut self, client: Socket, service: Socket) {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.links.push(None);
            self.links.len() - 1
        });
        self.accepted += 1;
        let tap = Tap::new(self.accepted, self.protocol, Instant::now());
        match Link::new([(client, Token(2 * slot)), (service, Token(2 * slot + 1))], tap, self.poll.registry()) {
            Ok(link) => self.links[slot] = Some(link),
            Err(_) => self.free_slots.push(slot),
        }
    }
}
