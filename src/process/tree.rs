//! Finds the processes under another, and kills them.

use super::procfs;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::collections::HashSet;
use std::sync::LazyLock;

/// A process told apart from any later one with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub pid: Pid,
    pub started: u64,
}

impl Identity {
    pub fn of(pid: Pid) -> Option<Self> {
        procfs::stat(pid).map(|stat| Self { pid, started: stat.starttime })
    }
}

/// Where a process's children are looked up.
enum ProcessTable {
    /// The kernel lists each thread's children, so the size of the machine does not matter.
    Listed,
    /// Every process of the machine, with its parent.
    Scanned(Vec<(Pid, Pid)>),
}

impl ProcessTable {
    fn now() -> Self {
        static LISTED: LazyLock<bool> = LazyLock::new(|| std::path::Path::new("/proc/thread-self/children").exists());
        if *LISTED { Self::Listed } else { Self::Scanned(parents()) }
    }

    fn children(&self, parent: Pid) -> Vec<Pid> {
        match self {
            Self::Listed => procfs::children(parent),
            Self::Scanned(all) => all.iter().filter(|pair| pair.1 == parent).map(|pair| pair.0).collect(),
        }
    }

    fn descendants(&self, root: Pid) -> Vec<Pid> {
        let mut seen = HashSet::from([root]);
        let mut found = vec![root];
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            found.extend(self.children(parent).into_iter().filter(|child| seen.insert(*child)));
            next += 1;
        }
        found.split_off(1)
    }
}

#[cfg(target_os = "linux")]
fn parents() -> Vec<(Pid, Pid)> {
    procfs::processes().into_iter().filter_map(|pid| Some((pid, Pid::from_raw(procfs::stat(pid)?.ppid)))).collect()
}

#[cfg(not(target_os = "linux"))]
fn parents() -> Vec<(Pid, Pid)> {
    use sysinfo::{ProcessRefreshKind, RefreshKind, System};
    let wanted = RefreshKind::nothing().with_processes(ProcessRefreshKind::nothing());
    let Ok(system) = System::new_with_specifics(wanted) else { return Vec::new() };
    let id = |pid: sysinfo::Pid| Pid::from_raw(pid.as_u32() as i32);
    system.processes().iter().filter_map(|(pid, process)| Some((id(*pid), id(process.parent()?)))).collect()
}

pub(super) fn children(parent: Pid) -> Vec<Pid> {
    ProcessTable::now().children(parent)
}

/// Parents come before their children.
pub(super) fn descendants(root: Pid) -> Vec<Pid> {
    ProcessTable::now().descendants(root)
}

/// The nearest comes first.
pub(super) fn ancestors(pid: Pid) -> Vec<Pid> {
    let parent = |child: &Pid| procfs::stat(*child).filter(|stat| stat.ppid > 0).map(|stat| Pid::from_raw(stat.ppid));
    std::iter::successors(parent(&pid), parent).collect()
}

/// Kneepoint, and all under it.
pub(super) fn own_processes() -> Vec<Pid> {
    [vec![Pid::this()], descendants(Pid::this())].concat()
}

/// Freezes all before killing any, so that none sees another die and tidies up or forks again.
pub(super) fn kill_together(processes: &[Pid]) {
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for process in processes {
            let _ = kill(*process, signal);
        }
    }
}

/// Kills what is provably a lost keeper's: its session, processes once seen under it, and their descendants.
/// The keeper must not have been reaped, or its id could name another's session. Returns how many there were.
pub(super) fn kill_orphans(keeper: Pid, known: &[Identity]) -> usize {
    let is_ours = |pid: &Pid| {
        procfs::stat(*pid).is_some_and(|stat| {
            stat.session == keeper.as_raw() || known.contains(&Identity { pid: *pid, started: stat.starttime })
        })
    };
    let roots: Vec<Pid> = procfs::processes().into_iter().filter(is_ours).collect();
    let mut seen = HashSet::from([keeper]);
    let found = roots.iter().flat_map(|root| [vec![*root], descendants(*root)].concat());
    let orphans: Vec<Pid> = found.filter(|pid| seen.insert(*pid)).collect();
    kill_together(&orphans);
    orphans.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_of_the_machine_finds_a_child_too() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let found = ProcessTable::Scanned(parents()).descendants(Pid::this());
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(found.contains(&Pid::from_raw(child.id() as i32)));
        assert!(!found.contains(&Pid::this()) && !found.contains(&Pid::parent()));
    }
}
