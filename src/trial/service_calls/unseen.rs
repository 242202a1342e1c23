//! The work of a server that no relay can read.

use super::tracer::{CallTracer, Traffic};
use crate::Result;
use crate::error::Context as _;
use crate::process::{self, Contacts, ServerProcesses};
use crate::record::{CallCounts, CountedOperation, Unseen};
use crate::relay::{ServiceProtocol, Unreadable};
use crate::trial::layout::RelayPlace;
use crate::trial::servers::deployment::Deployment;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A connection to another process of the machine may be over in a millisecond or two.
const BETWEEN_SAMPLES: Duration = Duration::from_micros(500);
const RESTS_IN_A_COMPARISON: u32 = 8;
/// Every program may use these, to look up names or to log.
const SYSTEM_SOCKETS: [&str; 6] = ["/systemd/", "/nscd/", "/sss/", "/dbus", "/avahi-daemon/", "/dev/log"];
const MOST_OF_A_KIND: usize = 8;

/// Samples the server's processes on a thread of its own, until it is finished or dropped.
pub(crate) struct ContactSampler {
    keep_going: Sender<()>,
    thread: JoinHandle<Contacts>,
}

impl ContactSampler {
    pub fn finish(self) -> Contacts {
        drop(self.keep_going);
        self.thread.join().unwrap_or_default()
    }
}

impl Deployment<'_> {
    /// Adds to the contacts that are known already.
    pub fn sample_contacts(&self, mut contacts: Contacts) -> Result<ContactSampler> {
        // Two sides are counted at once, and two samplers would take a whole core from them.
        let rests = if self.resolved.config.sampling().is_some() { RESTS_IN_A_COMPARISON } else { 1 };
        let server = self.processes(self.resolved.target.main_position()).cloned();
        let list_processes = move || server.as_ref().map(ServerProcesses::list).unwrap_or_default();
        let (keep_going, stop) = channel();
        let thread = std::thread::Builder::new().name("contacts".into()).spawn(move || {
            loop {
                let began = Instant::now();
                contacts.sample(&list_processes());
                if stop.recv_timeout(rests * began.elapsed().max(BETWEEN_SAMPLES)) != Err(RecvTimeoutError::Timeout) {
                    contacts.sample(&list_processes());
                    return contacts;
                }
            }
        });
        Ok(ContactSampler { keep_going, thread: thread.or_fail("cannot start a thread")? })
    }

    /// The record of the operations' calls, with what is missing from it.
    pub fn call_counts(
        &self,
        operations: Vec<CountedOperation>,
        tracer: &mut CallTracer<'_>,
        contacts: &Contacts,
    ) -> CallCounts {
        tracer.finish(Traffic::default());
        let services = 0..self.resolved.target.main_position();
        let mut unseen: Vec<Unseen> =
            services.filter_map(|position| self.unseen_of(position, tracer, contacts)).collect();
        for service in self.resolved.target.services().iter().filter(|service| !service.uses.is_empty()) {
            unseen.push(Unseen::BetweenServices { service: service.name.clone(), called: service.uses.clone() });
        }
        let files = contacts.sqlite_files.iter().filter_map(|path| path.file_name()).take(MOST_OF_A_KIND);
        unseen.extend(files.map(|name| Unseen::Sqlite { file: self.resolved.secrets.hide(&name.to_string_lossy()) }));
        let outside = self.outside_addresses(contacts).into_iter().take(MOST_OF_A_KIND);
        unseen.extend(outside.map(|address| Unseen::OutsideAddress { address: self.resolved.secrets.hide(&address) }));
        CallCounts {
            services: self.relays.iter().map(|relayed| relayed.service.clone()).collect(),
            operations,
            background: tracer.background.keys().cloned().collect(),
            unseen,
            ..CallCounts::default()
        }
    }

    fn unseen_of(&self, position: usize, tracer: &CallTracer<'_>, contacts: &Contacts) -> Option<Unseen> {
        let service = self.layout.server(position).name.clone();
        let Some(number) = self.relays.iter().position(|relayed| relayed.position == position) else {
            let was_tried = self.wants_relays || self.runner.known_connections.fails_with_relays;
            let why = if was_tried { Unseen::NoRelay { service } } else { Unseen::NotTried { service } };
            return self.takes_connections(position).then_some(why);
        };
        let facts = &tracer.facts[number];
        let has_own_port = matches!(self.layout.relay_places[position], Some(RelayPlace::Port(_)));
        if has_own_port && contacts.addresses.contains(&self.layout.addresses[position].socket) {
            Some(Unseen::Bypassed { service })
        } else if facts.has_dropped_calls {
            Some(Unseen::TooManyCalls { service })
        } else if !facts.was_connected_to {
            Some(Unseen::NotConnected { service })
        } else if facts.unreadable == Some(Unreadable::Tls) {
            Some(Unseen::Encrypted { service })
        } else if facts.unreadable.is_some() || facts.protocol == ServiceProtocol::Other {
            Some(Unseen::Undecoded { service })
        } else {
            None
        }
    }

    fn outside_addresses(&self, contacts: &Contacts) -> Vec<String> {
        let processes: Vec<_> = self.observed.iter().flatten().flat_map(ServerProcesses::list).collect();
        let mut outside: Vec<SocketAddr> = contacts.addresses.iter().copied().collect();
        let relays = self.layout.relay_places.iter().filter_map(|place| match place {
            Some(RelayPlace::Port(address)) => Some(address),
            _ => None,
        });
        for named in self.layout.addresses.iter().chain(relays).map(|address| address.socket) {
            let is_same_host = |other: &SocketAddr| {
                other.ip() == named.ip().to_canonical() || (other.ip().is_loopback() && named.ip().is_loopback())
            };
            outside.retain(|other| other.port() != named.port() || !is_same_host(other));
        }
        if !outside.is_empty() {
            let fixed = &self.layout.shared.fixed;
            let further =
                fixed.iter().filter(|(name, _)| name.starts_with("port.")).filter_map(|(_, port)| port.parse().ok());
            let mut own_ports = process::listening_ports(&processes);
            own_ports.extend(further.collect::<Vec<u16>>());
            outside.retain(|other| !other.ip().is_loopback() || !own_ports.contains(&other.port()));
        }

        let own_paths = process::listening_paths(&processes);
        let declared: Vec<_> =
            (0..self.keepers.len()).filter_map(|position| self.layout.socket(position).ok()?).collect();
        let is_expected = |path: &String| {
            own_paths.contains(path)
                || declared.iter().any(|socket| socket == Path::new(path))
                || Path::new(path).starts_with(self.directory.path())
                || SYSTEM_SOCKETS.iter().any(|part| path.contains(part))
        };
        let paths = contacts.socket_paths.iter().filter(|path| !is_expected(path)).cloned();
        outside.iter().map(SocketAddr::to_string).chain(paths).collect()
    }
}
