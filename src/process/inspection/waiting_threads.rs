//! Which of a server's threads are blocked on a connection to one service, by the system call that each is in.

use super::sock_diag::{IN_USE, tcp_sockets, unix_sockets};
use crate::process::procfs::{self, Thread};
use crate::record::WaitingThreads;
use nix::unistd::Pid;
use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt as _;
use std::path::Path;

/// A thread that polls more descriptors than this is an event loop, which is free for other work.
const MOST_POLLED: u64 = 2;

#[derive(Clone, Copy)]
pub(crate) enum ListeningPlace<'a> {
    Port(u16),
    Path(&'a Path),
}

/// `None` if the system does not let us see.
pub(crate) fn waiting_threads(processes: &[Pid], service: ListeningPlace<'_>) -> Option<WaitingThreads> {
    let connections = connections_to(service)?;
    let mut counted = WaitingThreads::default();
    for thread in processes.iter().flat_map(|&process| procfs::threads(process)) {
        // It may have ended meanwhile.
        let Some(call) = procfs::read(thread.process, &format!("task/{}/syscall", thread.id)) else { continue };
        let is_connection = |descriptor: u64| {
            let path = format!("/proc/{}/fd/{descriptor}", thread.process);
            let target = procfs::as_owner(thread.process, || std::fs::read_link(&path));
            target.is_ok_and(|target| procfs::socket_inode(&target).is_some_and(|inode| connections.contains(&inode)))
        };
        counted.all += 1;
        counted.waiting += u64::from(awaited(thread, &call).unwrap_or_default().into_iter().any(is_connection));
    }
    (counted.all > 0).then_some(counted)
}

/// The inodes of the clients' sockets.
fn connections_to(service: ListeningPlace<'_>) -> Option<HashSet<u64>> {
    Some(match service {
        ListeningPlace::Port(port) => {
            let all = tcp_sockets(IN_USE)?.into_iter();
            let is_client = |remote: std::net::SocketAddr| remote.port() == port && remote.ip().is_loopback();
            all.filter(|socket| socket.remote.is_some_and(is_client)).map(|socket| socket.inode).collect()
        }
        ListeningPlace::Path(path) => {
            let accepted = unix_sockets()?.into_iter().filter(|socket| socket.path.as_deref() == path.to_str());
            accepted.filter_map(|socket| socket.peer_inode).collect()
        }
    })
}

/// The descriptors that a thread waits for. `call` is a system call's number, and then its arguments in hexadecimal.
fn awaited(thread: Thread, call: &str) -> Option<Vec<u64>> {
    let mut words = call.split(' ');
    let number: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (first, second) = (argument()?, argument()?);
    if READS.contains(&number) {
        return Some(vec![first]);
    }
    if !POLLS.contains(&number) || second > MOST_POLLED {
        return None;
    }
    // Each `pollfd` has eight bytes, and begins with its descriptor.
    let mut list = vec![0; 8 * second as usize];
    let memory = procfs::as_owner(thread.process, || File::open(format!("/proc/{}/mem", thread.process))).ok()?;
    memory.read_exact_at(&mut list, first).ok()?;
    Some(list.chunks(8).filter_map(|entry| Some(u32::from_ne_bytes(*entry.first_chunk()?).into())).collect())
}

#[cfg(target_os = "linux")]
const READS: &[libc::c_long] = &[libc::SYS_read, libc::SYS_readv, libc::SYS_recvfrom, libc::SYS_recvmsg];
#[cfg(target_os = "linux")]
const POLLS: &[libc::c_long] = &[
    libc::SYS_ppoll,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_poll,
];
#[cfg(not(target_os = "linux"))]
const READS: &[libc::c_long] = &[];
#[cfg(not(target_os = "linux"))]
const POLLS: &[libc::c_long] = &[];

#[cfg(target_os = "linux")]
#[cfg(test)]
mod tests {
    use super::*;
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    use std::io::Read as _;
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsFd as _;
    use std::time::{Duration, Instant};

    #[test]
    fn threads_that_read_or_poll_the_services_connections_wait_and_others_do_not() {
        let [service, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let connect = |listener: &TcpListener| TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (polled, _idle) = (connect(&service), connect(&service));
        for mut stream in [connect(&service), connect(&other)] {
            std::thread::spawn(move || stream.read(&mut [0]));
        }
        std::thread::spawn(move || poll(&mut [PollFd::new(polled.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE));
        let place = ListeningPlace::Port(service.local_addr().unwrap().port());
        let (began, look) = (Instant::now(), || waiting_threads(&[Pid::this()], place).unwrap());
        while look().waiting < 2 && began.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(5));
        }
        assert_eq!(look().waiting, 2);
        assert!(look().all >= 4);
    }
}
