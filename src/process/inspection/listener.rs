//! Proof that the socket about to be measured is the spawned server's, and not another process's on the same port.

use super::sock_diag::{LISTENERS, tcp_sockets};
use crate::process::{procfs, tree};
use nix::unistd::Pid;
use procfs_core::FromReadSI as _;
use procfs_core::net::{TcpNetEntries, TcpState};
use procfs_core::process::Status;
use std::net::IpAddr;

/// Who listens on a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PortOwner {
    /// Every listening socket is held by the keeper's descendants.
    Ours,
    Nobody,
    /// At least one is not.
    OtherProcess,
    /// The system does not let us see.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::process) struct ListeningSocket {
    pub inode: u64,
    pub uid: u32,
    /// The address that it is bound to.
    pub ip: IpAddr,
}

/// The sockets that listen on a TCP port, unless the system does not let us see.
pub(in crate::process) fn sockets_on(port: u16) -> Option<Vec<ListeningSocket>> {
    ask_kernel(port).or_else(|| read_tables(port))
}

impl PortOwner {
    pub(in crate::process) fn on(port: u16, keeper: Pid) -> Self {
        // A server that is forking away can slip through one walk of the tree, but not through several.
        let mut samples = (0..4).map(|_| Self::sample(port, keeper));
        samples.find(|seen| matches!(seen, Self::Ours | Self::Nobody)).unwrap_or_else(|| Self::sample(port, keeper))
    }

    fn sample(port: u16, keeper: Pid) -> Self {
        let Some(mut unclaimed) = sockets_on(port) else { return Self::Unknown };
        if unclaimed.is_empty() {
            return Self::Nobody;
        }
        let mut hidden_users = Vec::new();
        for process in tree::descendants(keeper) {
            match procfs::sockets(process) {
                Some(held) => unclaimed.retain(|socket| !held.contains(&socket.inode)),
                None => hidden_users.extend(procfs::parsed::<Status>(process, "status").map(|status| status.ruid)),
            }
            if unclaimed.is_empty() {
                return Self::Ours;
            }
        }
        // A process that hides its descriptors may hold a socket of its user's, or one opened before it left root.
        let own_uid = nix::unistd::geteuid().as_raw();
        let may_be_ours =
            |socket: &ListeningSocket| hidden_users.iter().any(|uid| [*uid, own_uid].contains(&socket.uid));
        if unclaimed.iter().all(may_be_ours) { Self::Unknown } else { Self::OtherProcess }
    }
}

fn ask_kernel(port: u16) -> Option<Vec<ListeningSocket>> {
    let listeners = tcp_sockets(LISTENERS)?.into_iter().filter(|socket| socket.local.port() == port);
    Some(
        listeners
            .map(|socket| ListeningSocket { inode: socket.inode, uid: socket.uid, ip: socket.local.ip() })
            .collect(),
    )
}

/// The slow way, for kernels built without sock_diag.
fn read_tables(port: u16) -> Option<Vec<ListeningSocket>> {
    let read = |path| TcpNetEntries::from_file(path, &procfs::SYSTEM).ok().map(|table| listening(table, port));
    Some([read("/proc/net/tcp")?, read("/proc/net/tcp6").unwrap_or_default()].concat())
}

fn listening(table: TcpNetEntries, port: u16) -> Vec<ListeningSocket> {
    let rows = table.0.iter().filter(|row| row.state == TcpState::Listen && row.local_address.port() == port);
    rows.map(|row| ListeningSocket { inode: row.inode, uid: row.uid, ip: row.local_address.ip().to_canonical() })
        .collect()
}

#[cfg(target_os = "linux")]
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_names_the_listening_socket_and_not_its_connections() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let _connection = std::net::TcpStream::connect(address).unwrap();
        let inode = nix::sys::stat::fstat(&listener).unwrap().st_ino;
        let expected = Some(vec![ListeningSocket { inode, uid: nix::unistd::geteuid().as_raw(), ip: address.ip() }]);
        assert_eq!(ask_kernel(address.port()), expected);
    }

    #[test]
    fn a_table_gives_only_the_listener_of_that_port() {
        let table = "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid timeout inode
            0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000 1000 0 11
            1: 0100007F:1F91 00000000:0000 0A 00000000:00000000 00:00000000 00000000 1000 0 12
            2: 0100007F:1F90 0100007F:C000 01 00000000:00000000 00:00000000 00000000 1000 0 13";
        let table = TcpNetEntries::from_read(table.as_bytes(), &procfs::SYSTEM).unwrap();
        assert_eq!(listening(table, 8080), [ListeningSocket { inode: 11, uid: 1000, ip: [127, 0, 0, 1].into() }]);
    }
}
