//! Stands between a server and one of its services, passes every byte on, and counts the calls that it sees.
//!
//! `forwarder` and `link` move the bytes. Only then does a connection's `tap` show them to one of the `protocols`,
//! whose calls a `tracker` times and the `log` sums. Nothing on that second path can hold up or change the first.

mod forwarder;
mod link;
mod log;
mod protocols;
mod shape;
mod socket;
mod statements;
mod tap;
#[cfg(test)]
mod tests;
mod tls;
mod trace;
mod tracker;

pub use crate::record::calls::{ServiceProtocol, StatementTotals, Totals, Unreadable};
pub use shape::shape_of;
pub use socket::Upstream;
pub use trace::{Example, Trace, TracedCall};

use forwarder::Forwarder;
use log::{CallLog, SharedLog};
use socket::Listener;
use std::io;
use std::thread::JoinHandle;
use std::time::Instant;

/// A relay on a thread of its own. Dropping it closes every connection, and waits for the thread.
pub struct Relay {
    port: u16,
    log: SharedLog,
    stop: mio::Waker,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    /// Listens at `listen`, where port 0 takes a free one. The service need not listen yet: until it does, a client's
    /// connection is reset. With no `protocol`, that of each connection is recognised from its first bytes.
    pub fn start(listen: Upstream, upstream: Upstream, protocol: Option<ServiceProtocol>) -> io::Result<Self> {
        let listener = Listener::bind(&listen)?;
        let port = listener.port()?;
        let log = SharedLog::new(CallLog::new(protocol.unwrap_or_default(), Instant::now()));
        let (forwarder, stop) = Forwarder::new(listener, upstream.address()?, protocol, log.clone())?;
        let thread = std::thread::Builder::new().name("relay".into()).spawn(move || forwarder.run())?;
        Ok(Self { port, log, stop, thread: Some(thread) })
    }

    /// Where it listens; 0 for a Unix socket.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// From now on, keeps each call and each new connection, up to the bounds that [`Trace`] states.
    pub fn start_trace(&self) {
        self.log.lock().start_trace();
    }

    /// What was kept since the last take. It holds every call whose reply has reached the server.
    pub fn take_trace(&self) -> Trace {
        self.log.lock().take_trace()
    }

    /// Keeps no more, and forgets what was not taken.
    pub fn stop_trace(&self) {
        self.log.lock().stop_trace();
    }

    /// The sums since the last take, or since the start.
    pub fn take_totals(&self) -> Totals {
        let mut log = self.log.lock();
        log.take_totals(Instant::now())
    }

    /// Whether TLS now passes, because of [`Self::allow_tls`] or because a login failed after the relay said no to it.
    /// A server that this one failure stopped can be started again.
    pub fn allows_tls(&self) -> bool {
        self.log.lock().allows_tls
    }

    /// Never says no to TLS. For a client or a service that is known to insist on it.
    pub fn allow_tls(&self) {
        self.log.lock().allows_tls = true;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if self.stop.wake().is_ok()
            && let Some(thread) = self.thread.take()
        {
            let _ = thread.join();
        }
    }
}
