//! What a server's processes connect to, and the SQLite files that they open, as far as samples show.

use super::sock_diag::{IN_USE, tcp_sockets, unix_sockets};
use crate::process::procfs;
use nix::unistd::Pid;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::Read as _;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

/// A socket may be seen before it has connected. One that is still unplaced after this many looks is of another kind.
const MOST_LOOKS: u32 = 3;
const SQLITE_HEADER: [u8; 16] = *b"SQLite format 3\0";

#[derive(Debug, Default)]
pub(crate) struct Contacts {
    pub addresses: BTreeSet<SocketAddr>,
    pub socket_paths: BTreeSet<String>,
    pub sqlite_files: BTreeSet<PathBuf>,
    /// By a socket's inode.
    looks: HashMap<u64, u32>,
    seen_files: HashSet<PathBuf>,
}

impl Contacts {
    /// Adds what the processes have open now.
    pub fn sample(&mut self, processes: &[Pid]) {
        let mut held = HashSet::new();
        for target in processes.iter().filter_map(|&process| procfs::descriptor_targets(process)).flatten() {
            if let Some(inode) = procfs::socket_inode(&target) {
                held.insert(inode);
            } else if !self.seen_files.contains(&target)
                && let Some(is_sqlite) = is_sqlite(&target)
            {
                self.sqlite_files.extend(is_sqlite.then(|| target.clone()));
                self.seen_files.insert(target);
            }
        }
        if self.has_unplaced(&held) {
            self.add_addresses(&held);
        }
        if self.has_unplaced(&held) {
            self.add_socket_paths(&held);
        }
        for inode in held {
            *self.looks.entry(inode).or_default() += 1;
        }
    }

    fn has_unplaced(&self, held: &HashSet<u64>) -> bool {
        held.iter().any(|inode| self.looks.get(inode).is_none_or(|&looks| looks < MOST_LOOKS))
    }

    fn add_addresses(&mut self, held: &HashSet<u64>) {
        let all = tcp_sockets(IN_USE).unwrap_or_default();
        let listening: HashSet<u16> =
            all.iter().filter(|socket| socket.remote.is_none()).map(|socket| socket.local.port()).collect();
        for socket in all.iter().filter(|socket| held.contains(&socket.inode)) {
            self.looks.insert(socket.inode, MOST_LOOKS);
            let was_accepted = listening.contains(&socket.local.port());
            if !was_accepted {
                self.addresses.extend(socket.remote);
            }
        }
    }

    fn add_socket_paths(&mut self, held: &HashSet<u64>) {
        let all: HashMap<u64, _> =
            unix_sockets().unwrap_or_default().into_iter().map(|socket| (socket.inode, socket)).collect();
        for socket in held.iter().filter_map(|inode| all.get(inode)) {
            let Some(peer) = socket.peer_inode.and_then(|inode| all.get(&inode)) else { continue };
            self.looks.insert(socket.inode, MOST_LOOKS);
            if socket.path.is_none() && !held.contains(&peer.inode) {
                self.socket_paths.extend(peer.path.clone());
            }
        }
    }
}

/// `None` while the file is too short to tell, as a new database is.
fn is_sqlite(path: &Path) -> Option<bool> {
    // Reading one of the kernel's files may block, or take something from the server.
    let is_ordinary = path.is_absolute() && !path.starts_with("/proc") && !path.starts_with("/sys") && path.is_file();
    let Some(Ok(mut file)) = is_ordinary.then(|| File::open(path)) else { return Some(false) };
    let mut header = [0; SQLITE_HEADER.len()];
    file.read_exact(&mut header).ok().map(|()| header == SQLITE_HEADER)
}

/// The Unix sockets on which any of the processes listens.
pub(crate) fn listening_paths(processes: &[Pid]) -> Vec<String> {
    let held: HashSet<u64> = processes.iter().filter_map(|&process| procfs::sockets(process)).flatten().collect();
    let all = unix_sockets().unwrap_or_default().into_iter();
    all.filter(|socket| socket.is_listening && held.contains(&socket.inode)).filter_map(|socket| socket.path).collect()
}

/// Whether a port can be reached from a container's own network, or from another machine.
pub(crate) fn listens_beyond_loopback(port: u16) -> bool {
    super::listener::sockets_on(port).unwrap_or_default().iter().any(|socket| !socket.ip.is_loopback())
}
