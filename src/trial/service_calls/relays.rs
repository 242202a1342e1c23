//! Puts a relay before each service of a trial, for the target alone.

use crate::error::Context as _;
use crate::plan::server::Server;
use crate::process::{self, PortOwner};
use crate::relay::{Relay, ServiceProtocol, Upstream};
use crate::trial::layout::RelayPlace;
use crate::trial::relayed::ServiceRelay;
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::trial::servers::deployment::Deployment;
use crate::{Error, Result};

use std::path::{Path, PathBuf};

impl TrialRunner {
    /// Gives `work` a deployment that will have relays. If it fails, it is done again: with TLS where a client has turned
    /// out to insist on that, and at last with no relay, since a plan may depend on a service's real port.
    pub(crate) fn with_relays<T>(
        &mut self,
        context: &mut TrialContext<'_>,
        work: impl Fn(&mut Deployment<'_>) -> Result<T>,
        has_failed: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let (seed, is_settled) = (self.resolved.config.seed, |outcome: &Result<(T, bool)>| match outcome {
            Ok((done, _)) => !has_failed(done),
            Err(error) => matches!(error, Error::Interrupted),
        });
        loop {
            let (mut needs_tls, mut had_relays) = (self.known_connections.needs_tls.clone(), false);
            let mut outcome = self.with_deployment(context, seed, |deployment| {
                deployment.wants_relays = true;
                let outcome = work(deployment);
                had_relays = !deployment.relays.is_empty();
                let was_said_no = |relayed: &&ServiceRelay| !deployment.layout.server(relayed.position).connection.tls;
                let relays = deployment.relays.iter().filter(was_said_no);
                needs_tls.extend(relays.filter(|relayed| relayed.relay.allows_tls()).map(|relayed| relayed.position));
                outcome
            });
            let is_news = needs_tls != self.known_connections.needs_tls;
            self.known_connections.needs_tls = needs_tls;
            if had_relays && !is_settled(&outcome) {
                if is_news {
                    continue;
                }
                // A server that already runs was not given the relays' ports.
                if !self.resolved.target.main().is_spawned() {
                    return outcome.map(|(done, _)| done);
                }
                self.known_connections.fails_with_relays = true;
                let direct = self.with_deployment(context, seed, |deployment| work(deployment));
                self.known_connections.fails_with_relays = is_settled(&direct);
                if is_settled(&direct) {
                    outcome = direct;
                }
            }
            return outcome.map(|(done, _)| done);
        }
    }
}

fn protocol_of(service: &Server) -> Option<ServiceProtocol> {
    match service.protocol?.key {
        "postgres" => Some(ServiceProtocol::Postgres),
        "mysql" => Some(ServiceProtocol::Mysql),
        "redis" => Some(ServiceProtocol::Redis),
        // The plan's own HTTP call may only be a check of health, so the relay looks for itself.
        _ => None,
    }
}

impl Deployment<'_> {
    /// For a server that is ready and seeded. Some services cannot have a relay, and are then reached directly.
    pub fn add_relay(&mut self, position: usize) -> Result<()> {
        if !self.wants_relays
            || self.runner.known_connections.fails_with_relays
            || position == self.resolved.target.main_position()
        {
            return Ok(());
        }
        let started = match self.socket_for_others(position)? {
            Some(socket) => self.relay_socket(position, &socket)?,
            None => self.relay_port(position)?,
        };
        let Some((relay, place)) = started else { return Ok(()) };
        let service = self.layout.server(position);
        if service.connection.tls || self.runner.known_connections.needs_tls.contains(&position) {
            relay.allow_tls();
        }
        self.layout.relay_places[position] = Some(place);
        // Its socket may have moved.
        self.peers[position] =
            self.layout.peer(position, &self.driver_context, self.keepers[position].harness_dir().into())?;
        self.relays.push(ServiceRelay { position, service: service.name.clone(), relay });
        Ok(())
    }

    fn is_mentioned(&self, part: &str, service: &Server) -> bool {
        self.resolved.target.mentions.contains(&format!("{part}.{}", service.name))
    }

    /// PostgreSQL's clients make a socket's name from a directory and the port, which therefore has to stay as it is.
    fn socket_for_others(&self, position: usize) -> Result<Option<PathBuf>> {
        let declared = self.layout.socket(position)?;
        if declared.is_some() || !self.is_mentioned("dir", self.layout.server(position)) {
            return Ok(declared);
        }
        let name = format!(".s.PGSQL.{}", self.layout.addresses[position].socket.port());
        let paths = process::listening_paths(&self.keepers[position].processes());
        Ok(paths.into_iter().map(PathBuf::from).find(|path| path.ends_with(&name)))
    }

    /// No placeholder stands for a socket's path, so the service's socket moves aside and the relay takes its name.
    fn relay_socket(&self, position: usize, socket: &Path) -> Result<Option<(Relay, RelayPlace)>> {
        let (service, target) = (self.layout.server(position), self.resolved.target.main_position());
        let moved = socket.with_file_name(format!(".moved-{position}"));
        let folder = socket.parent().and_then(|folder| folder.canonicalize().ok());
        let own_folder = self.keepers[position].dir().canonicalize().or_fail("cannot find a service's directory")?;
        let is_private = service.is_spawned() && folder.is_some_and(|folder| folder.starts_with(own_folder));
        // A database may know its client by the user of the process, and would see Kneepoint's.
        let may_lose_login =
            self.layout.server(target).user.is_some() && protocol_of(service) != Some(ServiceProtocol::Redis);
        let fits = std::os::unix::net::SocketAddr::from_pathname(&moved).is_ok();
        if !is_private || may_lose_login || !fits || !socket.exists() {
            return Ok(None);
        }
        let attempt = format!("cannot put a relay at {}", socket.display());
        std::fs::rename(socket, &moved).or_fail(&attempt)?;
        let relay = Relay::start(Upstream::Unix(socket.into()), Upstream::Unix(moved.clone()), protocol_of(service));
        Ok(Some((relay.or_fail(attempt)?, RelayPlace::Socket { moved })))
    }

    fn relay_port(&self, position: usize) -> Result<Option<(Relay, RelayPlace)>> {
        let (service, real) = (self.layout.server(position), &self.layout.addresses[position]);
        let mut address = real.clone();
        // A container may come in by another of the machine's addresses, and a relay listens on loopback alone.
        let may_come_from_outside = self.layout.server(self.resolved.target.main_position()).is_detached()
            && process::listens_beyond_loopback(real.socket.port());
        // To another machine, saying no to TLS would send the login and the rows in the clear.
        let is_remote = !real.socket.ip().to_canonical().is_loopback();
        if is_remote || may_come_from_outside || !self.takes_connections(position) {
            return Ok(None);
        }
        address.socket.set_port(0);
        let relay = Relay::start(Upstream::Tcp(address.socket), Upstream::Tcp(real.socket), protocol_of(service));
        let relay = relay.or_fail(format!("cannot start a relay for the service `{}`", service.name))?;
        address.socket.set_port(relay.port());
        Ok(Some((relay, RelayPlace::Port(address))))
    }

    /// Not so a worker of a queue, or a service that takes only UDP.
    pub(super) fn takes_connections(&self, position: usize) -> bool {
        let (service, port) = (self.layout.server(position), self.layout.addresses[position].socket.port());
        !service.is_spawned() || service.socket.is_some() || self.keepers[position].listener(port) != PortOwner::Nobody
    }
}
