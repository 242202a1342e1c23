//! Kills one service under load, and starts it again on its data. Its relay refuses connections while it does not listen.

use super::making::CANNOT_DISTURB;
use crate::error::Context as _;
use crate::record::FaultRecord;
use crate::relay::{Relay, Upstream};
use crate::trial::servers::deployment::Deployment;
use crate::{Error, Result};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

/// Short, since a server may reach a new Unix socket directly until the relay has taken its place.
const BETWEEN_LOOKS: Duration = Duration::from_millis(1);

impl Deployment<'_> {
    pub(super) fn kill_service(&self, position: usize) -> Result<()> {
        *self.killed_service() = Some(position);
        if let Some(relay) = self.relay_of(position) {
            relay.refuse_connections().or_fail(CANNOT_DISTURB)?;
        }
        self.keepers[position].kill_server()
    }

    /// Gives whether it got ready.
    pub(super) fn start_again(&self, position: usize, record: &mut FaultRecord) -> bool {
        let Err(error) = self.spawn_and_wait(position) else {
            *self.killed_service() = None;
            return true;
        };
        // A signal, a full disk or another server's death also ends the wait.
        if self.abort.check().is_ok() && matches!(self.dead(), Ok(None)) {
            record.not_restarted = Some(self.resolved.secrets.hide(&error.to_string()));
        }
        false
    }

    fn spawn_and_wait(&self, position: usize) -> Result<()> {
        let began = Instant::now();
        self.spawn(position)?;
        if let Some(relay) = self.relay_of(position) {
            // Before it is ready, so that the server meets the errors of a database that is still recovering.
            while began.elapsed() < self.layout.server(position).ready_timeout {
                if service_listens(relay)? {
                    relay.take_connections().or_fail(CANNOT_DISTURB)?;
                    break;
                }
                self.abort.check()?;
                self.require_alive(position)?;
                std::thread::sleep(BETWEEN_LOOKS);
            }
        }
        match self.wait_until_ready(position, began)? {
            None => Ok(()),
            Some(_) => Err(Error::Failed(format!("{} came back at another address", self.name(position)))),
        }
    }
}

/// The service makes a Unix socket at the relay's path. That socket is then given the name that the relay connects to.
fn service_listens(relay: &Relay) -> Result<bool> {
    match (&relay.front, &relay.upstream) {
        (Upstream::Unix(own), Upstream::Unix(moved)) if UnixStream::connect(own).is_ok() => {
            std::fs::remove_file(moved).and_then(|()| std::fs::hard_link(own, moved)).or_fail(CANNOT_DISTURB)?;
            Ok(true)
        }
        (_, Upstream::Unix(_)) => Ok(false),
        (_, Upstream::Tcp(address)) => Ok(TcpStream::connect_timeout(address, Duration::from_secs(1)).is_ok()),
    }
}
