//! The relay's thread: one loop that accepts connections and serves whichever is ready.
//!
//! It polls the sockets itself, so that all connections share one buffer and a hop costs a read and a write.

use super::alarm::RelayAlarm;
use super::interference::Treatment;
use super::link::{Link, LinkState};
use super::log::SharedLog;
use super::socket::{self, LinkSide, Listener};
use super::tap::Tap;
use crate::record::calls::ServiceProtocol;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use socket2::{SockAddr, Socket};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd as _;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

const LISTENER: Token = Token(usize::MAX - 1);
const ERRANDS: Token = Token(usize::MAX - 2);
const ALARM: Token = Token(usize::MAX - 3);
const BUFFER_BYTES: usize = 64 * 1024;
/// No event tells when a file descriptor, or a place in a Unix socket's queue, has come free.
const ACCEPT_RETRY: Duration = Duration::from_millis(1);

/// What another thread has the relay's thread do.
pub(super) type Errand = Box<dyn FnOnce(&mut Forwarder) + Send>;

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
    treatment: Treatment,
    /// When delayed replies are due, with their links' slots. One whose link has closed does no harm.
    due_times: BinaryHeap<Reverse<(Instant, usize)>>,
    alarm: RelayAlarm,
}

impl Forwarder {
    /// The waker makes [`Self::run`] look for errands.
    pub fn new(
        listener: Listener,
        service: SockAddr,
        protocol: Option<ServiceProtocol>,
        log: SharedLog,
    ) -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        poll.registry().register(&mut SourceFd(&listener.socket.as_raw_fd()), LISTENER, Interest::READABLE)?;
        let waker = Waker::new(poll.registry(), ERRANDS)?;
        let alarm = RelayAlarm::new(poll.registry(), ALARM)?;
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
            treatment: Treatment::default(),
            due_times: BinaryHeap::new(),
            alarm,
        };
        Ok((forwarder, waker))
    }

    /// Ends once no one can send an errand any more.
    pub fn run(mut self, errands: &Receiver<Errand>) {
        let mut events = Events::with_capacity(256);
        let mut due = Vec::new();
        loop {
            let timeout = self.set_alarm();
            match self.poll.poll(&mut events, timeout) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(_) => return,
            }
            std::mem::swap(&mut due, &mut self.unfinished);
            let mut has_errands = false;
            for event in &events {
                match event.token() {
                    ERRANDS => has_errands = true,
                    ALARM => {}
                    LISTENER => self.may_accept = self.listener.is_listening,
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
            if !self.due_times.is_empty() {
                self.serve_delayed();
            }
            // Last, so that no event of a closed link reaches the one that takes its slot.
            if self.may_accept {
                self.accept();
            }
            if has_errands && !self.run_errands(errands) {
                return;
            }
        }
    }

    /// Gives whether more can come. One that comes meanwhile waits for a poll, and so for the bytes sent before it.
    fn run_errands(&mut self, errands: &Receiver<Errand>) -> bool {
        let mut waiting = Vec::new();
        let end = loop {
            match errands.try_recv() {
                Ok(errand) => waiting.push(errand),
                Err(end) => break end,
            }
        };
        for errand in waiting {
            errand(self);
        }
        end == TryRecvError::Empty
    }

    /// Gives the timeout for the next poll.
    fn set_alarm(&mut self) -> Option<Duration> {
        let until_due = self.due_times.peek().and_then(|Reverse((due, _))| self.alarm.set(*due));
        if !self.unfinished.is_empty() {
            Some(Duration::ZERO)
        } else if self.may_accept {
            Some(ACCEPT_RETRY)
        } else {
            until_due
        }
    }

    fn serve_delayed(&mut self) {
        self.alarm.wait_out();
        let now = Instant::now();
        while let Some(&Reverse((due, slot))) = self.due_times.peek()
            && due <= now
        {
            self.due_times.pop();
            self.serve(slot);
        }
    }

    pub fn change_treatment(&mut self, change: impl FnOnce(&mut Treatment)) {
        change(&mut self.treatment);
        for slot in 0..self.links.len() {
            if let Some(link) = &mut self.links[slot] {
                link.treat(self.treatment, &self.log);
                self.serve(slot);
            }
        }
    }

    pub fn reset_connections(&mut self) {
        for (slot, link) in self.links.iter_mut().enumerate() {
            if let Some(link) = link.take() {
                link.reset(&self.log);
                self.free_slots.push(slot);
            }
        }
    }

    pub fn refuse_connections(&mut self) -> io::Result<()> {
        self.may_accept = false;
        self.waiting_client = None;
        self.listener.stop_listening()
    }

    pub fn take_connections(&mut self) -> io::Result<()> {
        self.listener.listen_again()?;
        self.poll.registry().register(&mut SourceFd(&self.listener.socket.as_raw_fd()), LISTENER, Interest::READABLE)
    }

    fn serve(&mut self, slot: usize) {
        let Some(link) = &mut self.links[slot] else { return };
        let state = link.serve(&mut self.buffer, &self.log, self.poll.registry());
        if let Some(due) = link.new_due_time() {
            self.due_times.push(Reverse((due, slot)));
        }
        match state {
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
            self.log.lock().step.connections_tried += 1;
        }
    }

    fn add_link(&mut self, client: Socket, service: Socket) {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.links.push(None);
            self.links.len() - 1
        });
        self.accepted += 1;
        let tap = Tap::new(self.accepted, self.protocol, Instant::now());
        let sockets = [(client, Token(2 * slot)), (service, Token(2 * slot + 1))];
        match Link::new(sockets, tap, self.treatment, self.poll.registry()) {
            Ok(link) => self.links[slot] = Some(link),
            Err(_) => self.free_slots.push(slot),
        }
    }
}
