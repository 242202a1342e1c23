//! The kernel's sockets, through sock_diag(7). Unlike the tables under /proc it leaves out closed connections, of which
//! there may be thousands, and it names a Unix socket's peer.

use std::net::{IpAddr, SocketAddr};

const LISTENING: u8 = 10;
/// Sets of TCP's states, with a bit for each. The second has ESTABLISHED, SYN_SENT and CLOSE_WAIT too.
pub(super) const LISTENERS: u32 = 1 << LISTENING;
pub(super) const IN_USE: u32 = LISTENERS | 1 << 1 | 1 << 2 | 1 << 8;

pub(super) struct TcpSocket {
    pub inode: u64,
    pub uid: u32,
    pub local: SocketAddr,
    /// `None` for one that listens.
    pub remote: Option<SocketAddr>,
}

/// A stream socket.
pub(super) struct UnixSocket {
    pub inode: u64,
    pub is_listening: bool,
    /// A listener's, which the sockets that it accepts have too. An abstract name begins with `@`.
    pub path: Option<String>,
    pub peer_inode: Option<u64>,
}

fn bytes<const N: usize>(message: &[u8], at: usize) -> Option<[u8; N]> {
    message.get(at..)?.first_chunk().copied()
}

fn word(message: &[u8], at: usize) -> Option<u32> {
    bytes(message, at).map(u32::from_ne_bytes)
}

/// `None` if the kernel does not say.
pub(super) fn tcp_sockets(states: u32) -> Option<Vec<TcpSocket>> {
    let mut found = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        // An inet_diag_req_v2, which is answered with inet_diag_msgs.
        let mut request = [0; 56];
        request[..2].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8]);
        request[4..8].copy_from_slice(&states.to_ne_bytes());
        for message in dump(&request)? {
            let address = |ip_at: usize, port_at: usize| {
                let ip = if family == libc::AF_INET {
                    IpAddr::from(bytes::<4>(&message, ip_at)?)
                } else {
                    IpAddr::from(bytes::<16>(&message, ip_at)?).to_canonical()
                };
                Some(SocketAddr::new(ip, u16::from_be_bytes(bytes(&message, port_at)?)))
            };
            found.push(TcpSocket {
                inode: word(&message, 68)?.into(),
                uid: word(&message, 64)?,
                local: address(8, 4)?,
                remote: (message[1] != LISTENING).then_some(address(24, 6)?),
            });
        }
    }
    Some(found)
}

pub(super) fn unix_sockets() -> Option<Vec<UnixSocket>> {
    const SHOW_NAME_AND_PEER: u32 = 1 | 4;
    const NAME: u16 = 0;
    const PEER: u16 = 2;
    // A unix_diag_req. Each unix_diag_msg of the answer is followed by its attributes.
    let mut request = [0; 24];
    request[0] = libc::AF_UNIX as u8;
    request[4..8].copy_from_slice(&IN_USE.to_ne_bytes());
    request[12..16].copy_from_slice(&SHOW_NAME_AND_PEER.to_ne_bytes());
    let mut found = Vec::new();
    for message in dump(&request)? {
        let [_, kind, state] = bytes(&message, 0)?;
        let inode = word(&message, 4)?.into();
        let mut socket = UnixSocket { inode, is_listening: state == LISTENING, path: None, peer_inode: None };
        let mut attributes = message.get(16..)?;
        while let Some(length) = bytes(attributes, 0).map(u16::from_ne_bytes) {
            let value = attributes.get(4..length.into())?;
            match u16::from_ne_bytes(bytes(attributes, 2)?) {
                NAME => socket.path = Some(String::from_utf8_lossy(value).trim_end_matches('\0').replace('\0', "@")),
                PEER => socket.peer_inode = word(value, 0).filter(|&inode| inode > 0).map(u64::from),
                _ => {}
            }
            attributes = attributes.get(usize::from(length).next_multiple_of(4)..).unwrap_or_default();
        }
        if i32::from(kind) == libc::SOCK_STREAM {
            found.push(socket);
        }
    }
    Some(found)
}

/// The messages that answer a request, without their headers.
#[cfg(target_os = "linux")]
fn dump(request: &[u8]) -> Option<Vec<Vec<u8>>> {
    use socket2::{Domain, Protocol, Socket, Type};
    use std::io::Read;
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const HEADER_BYTES: usize = 16;

    let diagnostics = Some(Protocol::from(libc::NETLINK_SOCK_DIAG));
    let mut kernel = Socket::new(Domain::from(libc::AF_NETLINK), Type::DGRAM, diagnostics).ok()?;
    let mut header = [0; HEADER_BYTES];
    header[..4].copy_from_slice(&((HEADER_BYTES + request.len()) as u32).to_ne_bytes());
    header[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    header[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    kernel.send(&[&header[..], request].concat()).ok()?;
    let (mut messages, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
    loop {
        let length = kernel.read(&mut buffer).ok().filter(|length| *length > 0)?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let length = word(rest, 0)? as usize;
            let message = rest.get(HEADER_BYTES..length)?;
            match u16::from_ne_bytes(bytes(rest, 4)?) {
                SOCK_DIAG_BY_FAMILY => messages.push(message.to_vec()),
                kind if i32::from(kind) == libc::NLMSG_DONE && word(message, 0)? == 0 => return Some(messages),
                _ => return None,
            }
            rest = rest.get(length.next_multiple_of(4)..)?;
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn dump(_: &[u8]) -> Option<Vec<Vec<u8>>> {
    None
}
