//! The server: one thread for all connections, and one that commits.

mod committer;
mod database;
mod disk;
mod index;
mod session;

use super::config::ServerConfig;
use crate::error::Context as _;
use crate::{Error, Result};
use committer::{Committer, Counters};
use database::Database;
use session::ServerState;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs as _};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Notify;
use tracing::Dispatch;

/// Workers all connect at once, and a connection that overflows the backlog waits a second to try again.
const BACKLOG: u32 = 16_384;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

pub(crate) struct StoreServer {
    address: SocketAddr,
    stop: Arc<Notify>,
    network: JoinHandle<()>,
    committer: JoinHandle<Result<Counters>>,
}

impl StoreServer {
    /// Returns once the store is open and the port listens. Spans go to `trace`.
    pub fn start(config: &ServerConfig, trace: Option<Dispatch>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().or_fail("cannot start")?;
        let (listener, address) = {
            let _inside = runtime.enter();
            listen(&config.listen).map_err(|cause| {
                Error::Refused(format!("cannot listen on {:?}: {cause}; give a free HOST:PORT", config.listen))
            })?
        };
        let database = Arc::new(Database::open(config)?);
        let stop = Arc::new(Notify::new());
        let (committer, queue) = Committer::new(database.clone(), config.group_size, stop.clone());
        let shared = Arc::new(ServerState { database, queue, trace });
        let stopped = stop.clone();
        let committer = spawn("committer", move || committer.run())?;
        let network = spawn("network", move || {
            runtime.spawn(accept(listener, shared));
            runtime.block_on(stopped.notified());
        })?;
        Ok(Self { address, stop, network, committer })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Calling it closes every connection. Submits that were already queued still commit.
    pub fn stopper(&self) -> impl Fn() + Send + use<> {
        let stop = self.stop.clone();
        move || stop.notify_one()
    }

    /// Waits until the server was stopped, or its storage failed, and the store is closed.
    pub fn wait(self) -> Result<Counters> {
        match (self.network.join(), self.committer.join()) {
            (Ok(()), Ok(outcome)) => outcome,
            _ => Err(Error::Failed("the server panicked".into())),
        }
    }
}

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    std::thread::Builder::new().name(name.into()).spawn(work).or_fail("cannot start a thread")
}

fn listen(address: &str) -> io::Result<(TcpListener, SocketAddr)> {
    let address = address.to_socket_addrs()?.next().ok_or_else(|| io::Error::other("the name has no address"))?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // A restart must not wait for the last run's connections to time out.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

async fn accept(listener: TcpListener, shared: Arc<ServerState>) {
    // A random start keeps the sessions of one run apart from those that an earlier run left in the store.
    let mut session: u64 = rand::random();
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                session = session.wrapping_add(1);
                tokio::spawn(session::serve(stream, peer, session, shared.clone()));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}
