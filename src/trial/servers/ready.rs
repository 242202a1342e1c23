//! Waiting for a server: until it answers a real call, on a socket that is its own.

use super::abort::TokioTimer;
use super::deployment::Deployment;
use super::ports::port_taken;
use crate::plan::server::{Action, Server};
use crate::process::{self, PortOwner};
use crate::trial::calls::scenario::CallSequence;
use crate::trial::layout::Address;
use crate::{Error, Result, humanize};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use tokio::net::TcpStream;

/// A look reads the kernel's whole table of connections.
const BETWEEN_LOOKS_ELSEWHERE: Duration = Duration::from_millis(200);

/// A server that has used less CPU than this in so long is no longer starting.
const IDLE_CPU_SECONDS: f64 = 0.05;
const IDLE_FOR: Duration = Duration::from_secs(3);

impl Deployment<'_> {
    /// Gives `None` once the server is ready, or another address at which to wait for it.
    pub fn wait_until_ready(&self, position: usize, began: Instant) -> Result<Option<Address>> {
        let (server, peer) = (self.layout.server(position), self.peers[position].as_ref());
        let sequence = peer.map(|peer| CallSequence::readiness(position, peer, &self.layout)).transpose()?;
        self.abort.block_on(async |timer| {
            let mut obstacle = "it did not answer".to_owned();
            let (mut next_look, mut last_work) = (BETWEEN_LOOKS_ELSEWHERE, (Instant::now(), 0.0));
            while let Some(left) = server.ready_timeout.checked_sub(began.elapsed()) {
                match tokio::time::timeout(left, self.try_ready(position, sequence.as_ref(), left, timer)).await {
                    Ok(tried) => match tried? {
                        // A command's success does not show where the server listens.
                        Ok(()) if matches!(server.ready, Some(Action::Run(_))) => {
                            return Ok(self.only_on_ipv6(position).await);
                        }
                        Ok(()) => return Ok(None),
                        Err(_) if let Some(address) = self.only_on_ipv6(position).await => return Ok(Some(address)),
                        Err(latest) => obstacle = latest,
                    },
                    // The last try may have been given next to no time.
                    Err(_) if left > server.ready_timeout / 4 => obstacle = "it did not answer".into(),
                    Err(_) => {}
                }
                self.require_alive(position)?;
                if began.elapsed() >= next_look {
                    next_look = began.elapsed() + BETWEEN_LOOKS_ELSEWHERE;
                    self.refuse_other_port(position, &mut last_work)?;
                }
                // Often at first, since a quick server's start is most of a trial's overhead.
                tokio::time::sleep((began.elapsed() / 10).min(Duration::from_millis(50))).await;
            }
            if let Some(ports) = self.other_ports(position) {
                obstacle += &format!(", but it listens on {ports}");
            }
            Err(Error::Failed(format!(
                "{} was not ready within {}: {obstacle}; {}{}",
                self.name(position),
                humanize::length(server.ready_timeout.as_secs_f64()),
                remedy(server),
                self.output_suffix(&self.keepers[position].output_tail())
            )))
        })
    }

    /// Fails if a server that is starting has ended, or any other has.
    pub fn require_alive(&self, position: usize) -> Result<()> {
        let own = self.keepers[position].exited()?.map(|end| (position, end));
        match self.dead()?.or(own) {
            Some((dead, end)) => {
                let death = self.describe_death(dead, &end);
                Err(Error::Failed(format!("before {} was ready, {death}", self.subject(position))))
            }
            None => Ok(()),
        }
    }

    /// Ends the wait for a server that will not come to its port. `last_work` is when it was last seen to work, with
    /// its CPU seconds then.
    fn refuse_other_port(&self, position: usize, last_work: &mut (Instant, f64)) -> Result<()> {
        let server = self.layout.server(position);
        // One that was given its port may open another first, as for a debugger, and so is waited for while it works.
        if server.can_know_port {
            let used = process::cpu_seconds(&self.keepers[position].processes());
            if (used - last_work.1).abs() >= IDLE_CPU_SECONDS {
                *last_work = (Instant::now(), used);
            }
            if server.has_ready_timeout || last_work.0.elapsed() < IDLE_FOR {
                return Ok(());
            }
        }
        let Some(ports) = self.other_ports(position) else { return Ok(()) };
        let (name, port) = (self.name(position), self.layout.addresses[position].socket.port());
        let fixed = "or if its port is fixed, name it with the key `port`";
        Err(Error::Failed(if server.can_know_port {
            format!(
                "{name} listens on {ports} and not on {port}, and has been idle for 3 s; make it read the {{{{port}}}} \
                 that it is given, {fixed}. If it only needs longer, set `ready_timeout`"
            )
        } else {
            format!(
                "{name} listens on {ports}, and the plan never gives it {{{{port}}}}; pass that in `command` or as \
                 env = {{ PORT = \"{{{{port}}}}\" }}, {fixed}"
            )
        }))
    }

    /// Names the ports on which a server listens, if it is to be called on one that is not among them.
    fn other_ports(&self, position: usize) -> Option<String> {
        let server = self.layout.server(position);
        if server.protocol.is_none() || server.socket.is_some() {
            return None;
        }
        let ports = process::listening_ports(&self.keepers[position].processes());
        if ports.is_empty() || ports.contains(&self.layout.addresses[position].socket.port()) {
            return None;
        }
        Some(format!("{} {}", if ports.len() == 1 { "port" } else { "ports" }, humanize::list(ports)))
    }

    /// The server's address at `::1`, if it listens there and not at 127.0.0.1, as some do when told `localhost`.
    async fn only_on_ipv6(&self, position: usize) -> Option<Address> {
        let (server, current) = (self.layout.server(position), &self.layout.addresses[position]);
        let other = current.on_ipv6();
        let connect =
            |address: &Address| tokio::time::timeout(server.connect_timeout, TcpStream::connect(address.socket));
        // `::1` first, so that a server on 127.0.0.1 alone sees no connection from this.
        let has_moved = server.is_spawned()
            && server.protocol.is_some()
            && server.socket.is_none()
            && current.socket.is_ipv4()
            && matches!(connect(&other).await, Ok(Ok(_)))
            && matches!(connect(current).await, Ok(Err(_)));
        has_moved.then_some(other)
    }

    fn subject(&self, position: usize) -> String {
        if self.keepers.len() == 1 { "it".into() } else { self.name(position) }
    }

    /// One try. The inner error says what is still in the way.
    async fn try_ready(
        &self,
        position: usize,
        sequence: Option<&CallSequence>,
        left: Duration,
        timer: &TokioTimer,
    ) -> Result<Result<(), String>> {
        let (server, port) = (self.layout.server(position), self.layout.addresses[position].socket.port());
        match (server.is_spawned() && server.socket.is_none()).then(|| self.keepers[position].listener(port)) {
            Some(PortOwner::OtherProcess) => return Err(Error::Refused(port_taken(port))),
            // A service that is never called need not listen at all.
            Some(PortOwner::Nobody) if sequence.is_some() => return Ok(Err(format!("nothing listens on port {port}"))),
            _ => {}
        }
        if let Some(Action::Run(run)) = &server.ready {
            self.keeps_connections.store(false, Ordering::Relaxed);
            return self.run(position, run, left);
        }
        let mut caller = self.caller(position, "r");
        let outcome = match sequence.filter(|sequence| !sequence.steps.is_empty()) {
            Some(sequence) => caller.run_now(sequence, timer).await.map_err(|error| error.to_string()),
            None => caller.connection.get_ready(None, timer).await.map_err(|failure| failure.to_string()),
        };
        if server.socket.is_some() && outcome.is_ok() {
            self.keepers[position].note_processes();
        }
        self.keeps_connections.store(caller.connection.is_connected(), Ordering::Relaxed);
        Ok(outcome)
    }
}

fn remedy(server: &Server) -> &'static str {
    if server.socket.is_some() {
        return "make it listen on its `socket`, or change `ready` or `ready_timeout`";
    }
    match (server.is_spawned(), server.url_host.is_some()) {
        (true, true) => "make it answer the URL with a status under 500, or use a plan with a longer `ready_timeout`",
        (true, false) => {
            "make it listen on 127.0.0.1 or ::1 at {{port}}, which you can pass in `command` or as \
             env = { PORT = \"{{port}}\" }, or change `ready` or `ready_timeout`"
        }
        (false, true) => "it must be running, and answer the URL with a status under 500",
        (false, false) => "start it, or correct the address",
    }
}
