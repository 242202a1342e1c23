//! The processes whose work counts as one server's. Nothing here or in its users signals them.

use super::host::limits::affinity;
use super::procfs;
use super::tree::{self, Identity};
use nix::unistd::Pid;
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ServerProcesses(ProcessOrigin);

#[derive(Clone, Debug, PartialEq, Eq)]
enum ProcessOrigin {
    /// All under a keeper.
    Spawned { keeper: Pid, cores: usize, folders: [PathBuf; 2] },
    /// Processes that Kneepoint did not start, and all under them.
    Running { roots: Vec<Identity> },
}

impl ServerProcesses {
    pub(super) fn spawned(keeper: Pid, cores: usize, folders: [PathBuf; 2]) -> Self {
        Self(ProcessOrigin::Spawned { keeper, cores, folders })
    }

    /// No root may be under another.
    pub(super) fn running(roots: &[Pid]) -> Self {
        let mut roots: Vec<Identity> = roots.iter().copied().filter_map(Identity::of).collect();
        roots.sort_by_key(|root| (root.started, root.pid));
        Self(ProcessOrigin::Running { roots })
    }

    /// Those that exist now, parents first.
    pub fn list(&self) -> Vec<Pid> {
        let roots = match &self.0 {
            ProcessOrigin::Spawned { keeper, .. } => return tree::descendants(*keeper),
            ProcessOrigin::Running { roots } => roots,
        };
        let mut all = Vec::new();
        for root in roots.iter().filter(|root| is_alive(root)) {
            all.push(root.pid);
            all.extend(tree::descendants(root.pid));
        }
        // A test suite may serve from its own process, and start Kneepoint.
        if all.contains(&Pid::this()) {
            let own = tree::own_processes();
            all.retain(|pid| !own.contains(pid));
        }
        all
    }

    pub fn is_spawned(&self) -> bool {
        self.keeper().is_some()
    }

    /// Whether a root has ended. Its CPU time went to a parent that is no part of the server.
    pub(super) fn has_lost_a_root(&self) -> bool {
        matches!(&self.0, ProcessOrigin::Running { roots } if !roots.iter().all(is_alive))
    }

    /// It gets the counters of the orphans that end.
    pub(super) fn keeper(&self) -> Option<Pid> {
        match self.0 {
            ProcessOrigin::Spawned { keeper, .. } => Some(keeper),
            ProcessOrigin::Running { .. } => None,
        }
    }

    /// All that the server is given to write in, if that is known.
    pub(super) fn folders(&self) -> Option<&[PathBuf; 2]> {
        match &self.0 {
            ProcessOrigin::Spawned { folders, .. } => Some(folders),
            ProcessOrigin::Running { .. } => None,
        }
    }

    /// How many it may run on.
    pub(super) fn cores(&self) -> Option<u32> {
        if let ProcessOrigin::Spawned { cores, .. } = self.0 {
            return Some(cores as u32);
        }
        // Each thread may be pinned to a core of its own.
        let threads = self.list().into_iter().flat_map(procfs::threads);
        let cores: BTreeSet<usize> = threads.filter_map(|thread| affinity(thread.id)).flatten().collect();
        (!cores.is_empty()).then_some(cores.len() as u32)
    }
}

fn is_alive(process: &Identity) -> bool {
    Identity::of(process.pid) == Some(*process) && !procfs::has_ended(process.pid)
}
