//! Finds the processes of a server that Kneepoint did not start. It only reads /proc.

mod nginx;
mod programs;

use super::inspection::listener::{self, ListeningSocket};
use super::{ServerProcesses, procfs, tree};
use crate::record::NotObserved;
use indexmap::IndexSet;
use nix::unistd::{Pid, Uid, User, geteuid};
use procfs_core::FromRead as _;
use procfs_core::net::{UnixNetEntries, UnixState};
use procfs_core::process::Status;
use programs::{Program, ProgramRole};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

/// The server that listens at a TCP address.
pub(crate) fn owner_of_address(address: SocketAddr) -> Result<ServerProcesses, NotObserved> {
    // Servers print such a URL, and Linux connects it to loopback.
    let ip = match address.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => IpAddr::V4(Ipv4Addr::LOCALHOST),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => IpAddr::V6(Ipv6Addr::LOCALHOST),
        other => other,
    };
    if !ip.is_loopback() {
        return Err(NotObserved::Remote);
    }
    let sockets = reached(listener::sockets_on(address.port()).unwrap_or_default(), ip);
    owner_of(&sockets.iter().map(|socket| (socket.inode, socket.uid)).collect::<Vec<_>>())
}

/// The server that listens at a Unix socket, if it bound it by an absolute path.
pub(crate) fn owner_of_socket(path: &Path) -> Result<ServerProcesses, NotObserved> {
    let (Ok(real_path), Ok(file)) = (path.canonicalize(), path.metadata()) else { return Err(NotObserved::NoOwner) };
    let mut sockets = Vec::new();
    for row in UnixNetEntries::from_file("/proc/net/unix").map(|table| table.0).unwrap_or_default() {
        let Some(bound) = row.path.filter(|bound| bound.is_absolute()) else { continue };
        if row.state == UnixState::UNCONNECTED && bound.canonicalize().is_ok_and(|bound| bound == real_path) {
            sockets.push((row.inode, file.uid()));
        }
    }
    owner_of(&sockets)
}

/// The server whose root processes the user has named. `None` if none of them runs.
pub(crate) fn named(ids: &[i32]) -> Option<Result<ServerProcesses, NotObserved>> {
    let is_process = |pid: &Pid| procfs::parsed::<Status>(*pid, "status").is_some_and(|of| of.tgid == pid.as_raw());
    let mut pids: IndexSet<Pid> = ids.iter().map(|id| Pid::from_raw(*id)).collect();
    // A container's pid file holds 1, and `pgrep -f` also finds the shell that started Kneepoint.
    let too_wide = [vec![Pid::this(), Pid::from_raw(1)], tree::ancestors(Pid::this())].concat();
    pids.retain(|pid| !too_wide.contains(pid) && is_process(pid) && !procfs::has_ended(*pid));
    if pids.is_empty() {
        return None;
    }
    let server = ServerProcesses::running(&outermost(&pids));
    let mut programs: Vec<Program> = server.list().into_iter().map(Program::of).collect();
    programs.retain(|program| program.role != ProgramRole::Supervisor);
    if programs.iter().all(|program| program.role == ProgramRole::Forwarder)
        && let Some(forwarder) = programs.pop()
    {
        return Some(Err(NotObserved::Forwarder { program: forwarder.name }));
    }
    Some(Ok(server))
}

/// Why a server that has connected to `address` may be only a forwarder. Nothing from outside tells one from an app
/// that calls a local API, so only a data store there clears it.
pub(crate) fn forwarding(server: &ServerProcesses, address: SocketAddr) -> Option<NotObserved> {
    let own = server.list();
    let is_harmless = |pid: &Pid| own.contains(pid) || programs::is_a_data_store(*pid);
    if !address.ip().to_canonical().is_loopback() || programs::DATA_STORE_PORTS.contains(&address.port()) {
        return None;
    }
    match owner_of_address(address) {
        Ok(other) if other.list().iter().any(is_harmless) => None,
        _ => Some(NotObserved::MayForward { program: Program::of(*own.first()?).name, port: address.port() }),
    }
}

/// Those of a port's sockets that get a connection to `ip`: the kernel prefers the most specific.
fn reached(mut sockets: Vec<ListeningSocket>, ip: IpAddr) -> Vec<ListeningSocket> {
    let any_ipv4 = ip.is_ipv4().then_some(Ipv4Addr::UNSPECIFIED.into());
    let mut candidates = [Some(ip), any_ipv4, Some(Ipv6Addr::UNSPECIFIED.into())].into_iter().flatten();
    let best = candidates.find(|candidate| sockets.iter().any(|socket| socket.ip == *candidate));
    sockets.retain(|socket| Some(socket.ip) == best);
    sockets
}

/// Takes each listening socket's inode and user.
fn owner_of(sockets: &[(u64, u32)]) -> Result<ServerProcesses, NotObserved> {
    let holders = without_bystanders(holders_of(sockets)?)?;
    let roots = outermost(&holders.iter().copied().map(first_of_its_forks).collect());
    let mut names = IndexSet::new();
    for &root in &roots {
        let Program { name, role } = Program::of(root);
        match role {
            ProgramRole::Forwarder => return Err(NotObserved::Forwarder { program: name }),
            ProgramRole::Proxy if !nginx::serves_by_itself(root) => return Err(NotObserved::Proxy { program: name }),
            _ => names.insert(name),
        };
    }
    if names.len() > 1 {
        return Err(NotObserved::SeveralPrograms { programs: names.into_iter().collect() });
    }
    Ok(ServerProcesses::running(&roots))
}

/// Every socket must have one, or a part of the server would be missing.
fn holders_of(sockets: &[(u64, u32)]) -> Result<Vec<Pid>, NotObserved> {
    if sockets.is_empty() {
        return Err(NotObserved::NoOwner);
    }
    let (mut holders, mut unclaimed) = (Vec::new(), sockets.to_vec());
    for pid in procfs::processes() {
        let held = procfs::sockets(pid).unwrap_or_default();
        if sockets.iter().any(|(inode, _)| held.contains(inode)) {
            holders.push(pid);
            unclaimed.retain(|(inode, _)| !held.contains(inode));
        }
    }
    let Some(uid) = unclaimed.first().map(|(_, uid)| Uid::from_raw(*uid)) else { return Ok(holders) };
    if uid == geteuid() || geteuid().is_root() {
        return Err(NotObserved::NoOwner);
    }
    Err(NotObserved::OtherUser { user: User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name) })
}

/// Leaves out those that have opened or inherited the socket only to hand it on.
fn without_bystanders(mut holders: Vec<Pid>) -> Result<Vec<Pid>, NotObserved> {
    let (own, own_ancestors) = (tree::own_processes(), tree::ancestors(Pid::this()));
    let is_in_own_process = holders.iter().any(|pid| own.contains(pid));
    holders.retain(|pid| !own.contains(pid));
    let (supervisors, mut others): (Vec<Pid>, Vec<Pid>) =
        holders.into_iter().partition(|pid| Program::of(*pid).role == ProgramRole::Supervisor);
    // A script that has started both the server and Kneepoint.
    if others.iter().any(|pid| !own_ancestors.contains(pid)) {
        others.retain(|pid| !own_ancestors.contains(pid));
    }
    match supervisors.first() {
        _ if !others.is_empty() => Ok(others),
        Some(supervisor) => Err(NotObserved::Supervisor { program: Program::of(*supervisor).name }),
        None => Err(if is_in_own_process { NotObserved::OwnProcess } else { NotObserved::NoOwner }),
    }
}

/// Workers that each open a socket of their own have a parent that holds none, and that has their command line.
fn first_of_its_forks(pid: Pid) -> Pid {
    let command_line = procfs::read(pid, "cmdline").filter(|line| !line.is_empty());
    let is_alike = |parent: &Pid| command_line.is_some() && procfs::read(*parent, "cmdline") == command_line;
    tree::ancestors(pid).into_iter().take_while(is_alike).last().unwrap_or(pid)
}

fn outermost(pids: &IndexSet<Pid>) -> Vec<Pid> {
    let is_root = |pid: &Pid| !tree::ancestors(*pid).iter().any(|ancestor| pids.contains(ancestor));
    // One that has ended has no ancestors to tell by.
    pids.iter().copied().filter(|pid| is_root(pid) && !procfs::has_ended(*pid)).collect()
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;

    #[test]
    fn a_connection_goes_to_the_most_specific_socket() {
        let reached_of = |bound: &[&str], ip: &str| {
            let socket = |(inode, ip): (u64, &&str)| ListeningSocket { inode, uid: 0, ip: ip.parse().unwrap() };
            let sockets = reached((0..).zip(bound).map(socket).collect(), ip.parse().unwrap());
            sockets.iter().map(|socket| socket.inode).collect::<Vec<_>>()
        };
        assert_eq!(reached_of(&["::", "127.0.0.1", "0.0.0.0", "127.0.0.1"], "127.0.0.1"), [1, 3]);
        assert_eq!(reached_of(&["::", "127.0.0.2", "0.0.0.0"], "127.0.0.1"), [2]);
        assert_eq!(reached_of(&["0.0.0.0", "::"], "::1"), [1]);
        assert_eq!(reached_of(&["::1", "127.0.0.2"], "127.0.0.1"), [0_u64; 0]);
    }

    #[test]
    fn a_socket_of_this_process_is_no_servers() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        assert_eq!(owner_of_address(listener.local_addr().unwrap()), Err(NotObserved::OwnProcess));
        let unspecified = (Ipv4Addr::UNSPECIFIED, listener.local_addr().unwrap().port());
        assert_eq!(owner_of_address(unspecified.into()), Err(NotObserved::OwnProcess));
        assert_eq!(named(&[0, 1, Pid::parent().as_raw(), Pid::this().as_raw(), i32::MAX]), None);
    }
}
