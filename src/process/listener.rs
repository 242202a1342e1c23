//! Proof that the socket about to be measured is the spawned server's, and not another process's on the same port.

use super::{procfs, tree};
use nix::unistd::Pid;

/// Who listens on a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Listener {
    /// Every listening socket is held by the keeper's descendants.
    Ours,
    Nobody,
    /// At least one is not.
    OtherProcess,
    /// The system does not let us see.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Socket {
    inode: u64,
    uid: u32,
}

const LISTENING: u8 = 10;

impl Listener {
    pub(super) fn on(port: u16, keeper: Pid) -> Self {
        // A server that is forking away can slip through one walk of the tree, but not through several.
        let mut samples = (0..4).map(|_| Self::sample(port, keeper));
        samples.find(|seen| matches!(seen, Self::Ours | Self::Nobody)).unwrap_or_else(|| Self::sample(port, keeper))
    }

    fn sample(port: u16, keeper: Pid) -> Self {
        let Some(mut unclaimed) = ask_kernel(port).or_else(|| read_tables(port)) else { return Self::Unknown };
        if unclaimed.is_empty() {
            return Self::Nobody;
        }
        let mut hidden_users = Vec::new();
        for process in tree::descendants(keeper) {
            match procfs::sockets(process) {
                Some(held) => unclaimed.retain(|socket| !held.contains(&socket.inode)),
                None => hidden_users.extend(procfs::user_id(process)),
            }
            if unclaimed.is_empty() {
                return Self::Ours;
            }
        }
        // A process that hides its descriptors may hold a socket of its user's, or one opened before it left root.
        let own_uid = nix::unistd::geteuid().as_raw();
        let may_be_ours = |socket: &Socket| hidden_users.iter().any(|uid| [*uid, own_uid].contains(&socket.uid));
        if unclaimed.iter().all(may_be_ours) { Self::Unknown } else { Self::OtherProcess }
    }
}

/// Asks through sock_diag(7) for listeners alone, so that thousands of closed connections cost nothing.
#[cfg(target_os = "linux")]
fn ask_kernel(port: u16) -> Option<Vec<Socket>> {
    use socket2::{Domain, Protocol, Type};
    use std::io::Read;
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const REQUEST_BYTES: usize = 72;

    let diagnostics = Some(Protocol::from(libc::NETLINK_SOCK_DIAG));
    let mut kernel = socket2::Socket::new(Domain::from(libc::AF_NETLINK), Type::DGRAM, diagnostics).ok()?;
    let mut found = Vec::new();
    let mut buffer = vec![0; 32 << 10];
    for family in [libc::AF_INET, libc::AF_INET6] {
        // A 16-byte nlmsghdr, then an inet_diag_req_v2.
        let mut request = [0; REQUEST_BYTES];
        request[..4].copy_from_slice(&(REQUEST_BYTES as u32).to_ne_bytes());
        request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
        request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
        request[16..18].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8]);
        request[20..24].copy_from_slice(&(1_u32 << LISTENING).to_ne_bytes());
        request[24..26].copy_from_slice(&port.to_be_bytes());
        kernel.send(&request).ok()?;
        'dump: loop {
            let length = kernel.read(&mut buffer).ok().filter(|length| *length > 0)?;
            let mut rest = &buffer[..length];
            while !rest.is_empty() {
                let word = |at: usize| Some(u32::from_ne_bytes(*rest.get(at..)?.first_chunk()?));
                match u16::from_ne_bytes(*rest.get(4..)?.first_chunk()?) {
                    // An inet_diag_msg follows the header.
                    SOCK_DIAG_BY_FAMILY if rest.get(20..22)? != port.to_be_bytes() => {}
                    SOCK_DIAG_BY_FAMILY => found.push(Socket { uid: word(80)?, inode: word(84)?.into() }),
                    kind if i32::from(kind) == libc::NLMSG_DONE && word(16)? == 0 => break 'dump,
                    _ => return None,
                }
                rest = rest.get((word(0)? as usize).max(16).next_multiple_of(4)..)?;
            }
        }
    }
    Some(found)
}

#[cfg(not(target_os = "linux"))]
fn ask_kernel(_: u16) -> Option<Vec<Socket>> {
    None
}

/// The slow way, for kernels built without sock_diag.
fn read_tables(port: u16) -> Option<Vec<Socket>> {
    use std::io::{BufRead, BufReader};
    let lines = |path: &str| Some(BufReader::new(std::fs::File::open(path).ok()?).lines().map_while(Result::ok));
    let (address_end, listening) = (format!(":{port:04X}"), format!("{LISTENING:02X}"));
    let socket = |line: String| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, address, _, state, _, _, _, uid, _, inode, ..] if address.ends_with(&address_end) && state == listening => {
            Some(Socket { inode: inode.parse().ok()?, uid: uid.parse().ok()? })
        }
        _ => None,
    };
    Some(lines("/proc/net/tcp")?.chain(lines("/proc/net/tcp6").into_iter().flatten()).filter_map(socket).collect())
}

#[cfg(target_os = "linux")]
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sources_name_the_listening_socket_and_not_its_connections() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let _connection = std::net::TcpStream::connect(address).unwrap();
        let inode = nix::sys::stat::fstat(&listener).unwrap().st_ino;
        let expected = Some(vec![Socket { inode, uid: nix::unistd::geteuid().as_raw() }]);
        assert_eq!(ask_kernel(address.port()), expected);
        // The table is read in pieces while other tests change it, so a row can be missed or repeated.
        assert!((0..20).any(|_| read_tables(address.port()) == expected));
    }
}
