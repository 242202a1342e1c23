//! Whose processes stand for each server of a trial.

use super::deployment::{Deployment, ObservedProcesses};
use crate::Result;
use crate::plan::server::TimedCommand;
use crate::process::{ServerProcesses, running};
use crate::record::NotObserved;
use crate::trial::layout::{Address, ServerLayout};
use std::net::SocketAddr;

impl ServerLayout<'_> {
    /// The processes that listen where a server is, unless the plan names them or starts it.
    pub fn owner(&self, position: usize) -> Result<Option<ObservedProcesses>> {
        let server = self.server(position);
        if server.is_spawned() || server.pid.is_some() {
            return Ok(None);
        }
        // Before the run, only the host and the port are right.
        let Address { host, socket } = &self.addresses[position];
        let address = SocketAddr::new(host.parse().unwrap_or(socket.ip()), socket.port());
        Ok(Some(match self.socket(position)? {
            Some(path) => running::owner_of_socket(&path),
            None => running::owner_of_address(address),
        }))
    }
}

impl Deployment<'_> {
    /// Called once all servers are ready.
    pub(super) fn find_processes(&mut self) -> Result<()> {
        let mut all: Vec<ObservedProcesses> = Vec::new();
        // The target first, so that it keeps any processes that a service shares with it.
        for position in (0..self.keepers.len()).rev() {
            let mut observed = self.observe(position)?;
            if let Ok(server) = &observed
                && !server.is_spawned()
            {
                let taken: Vec<_> = all.iter().flatten().flat_map(ServerProcesses::list).collect();
                if server.list().iter().any(|pid| taken.contains(pid)) {
                    observed = Err(NotObserved::CountedElsewhere);
                }
            }
            all.insert(0, observed);
        }
        self.observed = all;
        Ok(())
    }

    /// A server's processes, once the deployment is booted and if they are observed.
    pub fn processes(&self, position: usize) -> Option<&ServerProcesses> {
        self.observed.get(position)?.as_ref().ok()
    }

    /// Whether others have taken over a running server's socket, or have joined those that were found there.
    pub fn has_other_owner(&self, position: usize) -> Result<bool> {
        let Some(before) = self.processes(position) else { return Ok(false) };
        Ok(matches!(self.layout.owner(position)?, Some(Ok(now)) if now != *before))
    }

    fn observe(&self, position: usize) -> Result<ObservedProcesses> {
        let server = self.layout.server(position);
        if !server.is_spawned() && self.lockstep.is_some() {
            return Ok(Err(NotObserved::SharedByPair));
        }
        if let Some(run) = &server.pid {
            return self.named_processes(position, run);
        }
        let spawned = || self.keepers[position].server_processes().ok_or(NotObserved::Detached);
        Ok(self.layout.owner(position)?.unwrap_or_else(spawned))
    }

    fn named_processes(&self, position: usize, run: &TimedCommand) -> Result<ObservedProcesses> {
        let command = self.layout.command(position, run)?;
        let end = self.keepers[position].run(&command, run.timeout, self.abort.cancel)?;
        let mistake =
            |problem: &str| self.layout.error_at(&run.at, format_args!("{problem}{}", self.output_suffix(&end.output)));
        if !end.success {
            return Err(mistake(&format!("ended with {}", end.status)));
        }
        running::named(&process_ids(&end.output)).ok_or_else(|| {
            mistake(
                "printed the id of no running process that can be the server; it must print the id that `ps` shows \
                 where Kneepoint runs, which is never 1 or that of a parent of Kneepoint",
            )
        })
    }
}

/// Those on lines that hold nothing else. Other lines may be warnings.
fn process_ids(output: &str) -> Vec<i32> {
    let ids_of = |line: &str| line.split_whitespace().map(|word| word.parse().ok()).collect::<Option<Vec<i32>>>();
    output.lines().filter_map(ids_of).flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_in_a_warning_is_no_process_id() {
        assert_eq!(super::process_ids("WARN cgroups v 1 is old\r\n12 34\r\n\n56"), [12, 34, 56]);
    }
}
