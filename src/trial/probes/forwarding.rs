//! Whether the process at a running server's port passes its load on, in which case its figures are not the server's.

use super::probe::Probe;
use crate::Result;
use crate::process::{Contacts, ServerProcesses, running};
use crate::record::Trial;
use crate::trial::servers::deployment::Deployment;

/// Half a second of looks, since a forwarder under load nearly always has a connection open.
const LOOKS: u32 = 25;
/// Each process that is looked at takes CPU from the load, so a server with many gets fewer looks.
const MOST_PROCESS_READS: usize = 60;

#[derive(Default)]
pub(super) struct ForwardingProbe {
    /// The target's, if they were found by its port.
    processes: Option<ServerProcesses>,
    contacts: Contacts,
    looks: u32,
    process_reads: usize,
}

impl Probe for ForwardingProbe {
    fn window_opens(&mut self, deployment: &Deployment<'_>, _: &[i32]) {
        let target = deployment.resolved.target.main();
        if !target.is_spawned() && target.pid.is_none() {
            self.processes = deployment.observed.last().and_then(|observed| observed.clone().ok());
        }
    }

    fn sample(&mut self) {
        if self.looks < LOOKS
            && self.process_reads < MOST_PROCESS_READS
            && let Some(processes) = &self.processes
        {
            let processes = processes.list();
            self.contacts.sample(&processes);
            self.looks += 1;
            self.process_reads += processes.len();
        }
    }

    fn finish(&mut self, deployment: &mut Deployment<'_>, _: &mut Trial) -> Result<()> {
        let Some(processes) = &self.processes else { return Ok(()) };
        let is_planned = |port: u16| deployment.layout.addresses.iter().any(|address| address.socket.port() == port);
        let mut unplanned = self.contacts.addresses.iter().filter(|address| !is_planned(address.port()));
        let reason = unplanned.find_map(|&address| running::forwarding(processes, address));
        if let Some((why, observed)) = reason.zip(deployment.observed.last_mut()) {
            *observed = Err(why);
        }
        Ok(())
    }
}
