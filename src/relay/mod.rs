//! Stands between a server and one of its services, passes every byte on, and counts the calls that it sees.
//!
//! `forwarder` and `link` move the bytes. Only then does a connection's `tap` show them to one of the `protocols`,
//! whose calls a `tracker` times and the `log` sums. Nothing on that second path can hold up or change the first.
//! Only a delay or an `interference` that was asked for does.

mod alarm;
mod delay_line;
mod forwarder;
mod interference;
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
pub(crate) use interference::{ChosenCall, RelayInterference, WaitLog};
pub(crate) use log::StepReader;
pub use shape::shape_of;
pub use socket::Upstream;
pub use trace::{Example, Trace, TracedCall};

use forwarder::{Errand, Forwarder};
use log::{CallLog, SharedLog};
use socket::Listener;
use std::io;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A relay on a thread of its own. Dropping it closes every connection, and waits for the thread.
pub struct Relay {
    /// Where it listens, and where the service does.
    pub(crate) front: Upstream,
    pub(crate) upstream: Upstream,
    log: SharedLog,
    waker: mio::Waker,
    thread: Option<(mpsc::Sender<Errand>, JoinHandle<()>)>,
}

impl Relay {
    /// Listens at `listen`, where port 0 takes a free one. The service need not listen yet: until it does, a client's
    /// connection is reset. With no `protocol`, that of each connection is recognised from its first bytes.
    pub fn start(listen: Upstream, upstream: Upstream, protocol: Option<ServiceProtocol>) -> io::Result<Self> {
        let listener = Listener::bind(&listen)?;
        let mut front = listen;
        if let Upstream::Tcp(address) = &mut front {
            address.set_port(listener.port()?);
        }
        let log = SharedLog::new(CallLog::new(protocol.unwrap_or_default(), Instant::now()));
        let (forwarder, waker) = Forwarder::new(listener, upstream.address()?, protocol, log.clone())?;
        let (sender, errands) = mpsc::channel();
        let thread = std::thread::Builder::new().name("relay".into()).spawn(move || forwarder.run(&errands))?;
        Ok(Self { front, upstream, log, waker, thread: Some((sender, thread)) })
    }

    /// Where it listens; 0 for a Unix socket.
    pub fn port(&self) -> u16 {
        match &self.front {
            Upstream::Tcp(address) => address.port(),
            Upstream::Unix(_) => 0,
        }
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

    /// Makes each round trip this much longer. All that the service sends leaves this long after it arrived.
    pub fn set_delay(&self, delay: Duration) -> io::Result<()> {
        self.on_its_thread(move |forwarder| forwarder.change_treatment(|treatment| treatment.delay = delay))
    }

    pub(crate) fn interfere(&self, interference: RelayInterference) -> io::Result<()> {
        self.log.lock().has_had_fault = true;
        self.on_its_thread(move |forwarder| {
            forwarder.change_treatment(|treatment| treatment.interference = Some(interference))
        })
    }

    /// Lets whatever was held pass.
    pub(crate) fn stop_interfering(&self) -> io::Result<WaitLog> {
        self.on_its_thread(|forwarder| forwarder.change_treatment(|treatment| treatment.interference = None))?;
        Ok(std::mem::take(&mut self.log.lock().waits))
    }

    /// For an interference that has begun. Gives the call that was chosen before, if it never came.
    pub(crate) fn choose_call(&self, call: Option<ChosenCall>) -> Option<ChosenCall> {
        std::mem::replace(&mut self.log.lock().chosen_call, call)
    }

    pub(crate) fn reset_connections(&self) -> io::Result<()> {
        self.on_its_thread(Forwarder::reset_connections)
    }

    /// New connections are refused until [`Self::take_connections`].
    pub(crate) fn refuse_connections(&self) -> io::Result<()> {
        self.log.lock().has_had_fault = true;
        self.on_its_thread(Forwarder::refuse_connections)?
    }

    pub(crate) fn take_connections(&self) -> io::Result<()> {
        self.on_its_thread(Forwarder::take_connections)?
    }

    /// As it was given, or as it was recognised.
    pub(crate) fn protocol(&self) -> ServiceProtocol {
        self.log.lock().protocol()
    }

    pub(crate) fn step_reader(&self) -> StepReader {
        StepReader(self.log.clone())
    }

    /// Returns once the work is done.
    fn on_its_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Forwarder) -> T + Send + 'static,
    ) -> io::Result<T> {
        let (done, outcome) = mpsc::channel();
        if let Some((errands, _)) = &self.thread {
            let _ = errands.send(Box::new(move |forwarder: &mut Forwarder| drop(done.send(work(forwarder)))));
        }
        self.waker.wake()?;
        outcome.recv().map_err(|_| io::Error::other("the relay has ended"))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let Some((errands, thread)) = self.thread.take() else { return };
        drop(errands);
        if self.waker.wake().is_ok() {
            let _ = thread.join();
        }
    }
}
