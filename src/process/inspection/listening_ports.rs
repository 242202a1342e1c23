//! Where a server listens, when that is not where it was expected, and whether it is still at work.

use crate::process::procfs;
use nix::unistd::Pid;
use procfs_core::FromReadSI as _;
use procfs_core::net::{TcpNetEntries, TcpState};
use std::collections::{BTreeSet, HashSet};

/// The TCP ports on which any of the processes listens, as far as the system shows them.
pub(crate) fn listening_ports(processes: &[Pid]) -> BTreeSet<u16> {
    let held: HashSet<u64> = processes.iter().filter_map(|process| procfs::sockets(*process)).flatten().collect();
    let mut ports = BTreeSet::new();
    if held.is_empty() {
        return ports;
    }
    for path in ["/proc/net/tcp", "/proc/net/tcp6"] {
        for row in TcpNetEntries::from_file(path, &procfs::SYSTEM).map(|table| table.0).unwrap_or_default() {
            if row.state == TcpState::Listen && held.contains(&row.inode) {
                ports.insert(row.local_address.port());
            }
        }
    }
    ports
}

/// The CPU seconds that the processes, and the children that they have waited for, have used so far.
pub(crate) fn cpu_seconds(processes: &[Pid]) -> f64 {
    let stats = processes.iter().filter_map(|process| procfs::stat(*process));
    procfs::seconds(stats.map(|stat| stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64).sum())
}
