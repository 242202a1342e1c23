//! Loopback ports that stay free until a server binds them.

use crate::{Error, Result};
use socket2::{Domain, Socket, Type};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;

/// Below this are the ports that well-known servers expect to find free.
const LOWEST: u16 = 12_000;
const ATTEMPTS: usize = 2_000;

/// A free TCP port that is not among `taken`.
pub(crate) fn free_port(taken: &[u16]) -> Result<u16> {
    // Asking the kernel for port 0 gives one that any outgoing connection may take a moment later.
    let range = range_outside(ephemeral_ports());
    let mut last_cause = String::new();
    for _ in 0..ATTEMPTS {
        let port = rand::random_range(range.clone());
        if taken.contains(&port) {
            continue;
        }
        match try_bind(port) {
            Ok(()) if claim(port) => return Ok(port),
            Ok(()) => {}
            Err(cause) => last_cause = cause.to_string(),
        }
    }
    Err(Error::Failed(format!("no free port was found from {} to {}: {last_cause}", range.start(), range.end())))
}

fn ephemeral_ports() -> RangeInclusive<u16> {
    let text = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    match text.split_whitespace().map(str::parse).collect::<Vec<_>>()[..] {
        [Ok(low), Ok(high)] => low..=high,
        _ => 32_768..=u16::MAX,
    }
}

/// The wider side of the ephemeral range, or all ports where that range leaves too few.
fn range_outside(ephemeral: RangeInclusive<u16>) -> RangeInclusive<u16> {
    let below = LOWEST..=ephemeral.start().saturating_sub(1);
    let above = ephemeral.end().saturating_add(1).max(LOWEST)..=u16::MAX;
    let wider = if below.len() >= above.len() { below } else { above };
    if wider.len() >= 500 { wider } else { LOWEST..=u16::MAX }
}

/// Binds as the strictest server would, to every address and without `SO_REUSEADDR`, and never listens.
fn try_bind(port: u16) -> std::io::Result<()> {
    let bind =
        |address: SocketAddr| Socket::new(Domain::for_address(address), Type::STREAM, None)?.bind(&address.into());
    bind((Ipv4Addr::UNSPECIFIED, port).into())?;
    match bind((Ipv6Addr::UNSPECIFIED, port).into()) {
        Err(cause) if cause.kind() == std::io::ErrorKind::AddrInUse => Err(cause),
        // A machine may have no IPv6.
        _ => Ok(()),
    }
}

/// Tells other Kneepoints that the port is spoken for, by holding an abstract socket named after it.
/// Such a name is no file, and goes with the process.
#[cfg(target_os = "linux")]
fn claim(port: u16) -> bool {
    use std::collections::VecDeque;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};
    use std::sync::{Mutex, PoisonError};
    /// By the time this many more were handed out, a port's server has bound it.
    const HELD: usize = 32;
    static CLAIMS: Mutex<VecDeque<UnixDatagram>> = Mutex::new(VecDeque::new());

    match SocketAddr::from_abstract_name(format!("kneepoint-port-{port}"))
        .and_then(|name| UnixDatagram::bind_addr(&name))
    {
        Ok(claim) => {
            let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
            claims.push_front(claim);
            claims.truncate(HELD);
            true
        }
        Err(cause) => cause.kind() != std::io::ErrorKind::AddrInUse,
    }
}

#[cfg(not(target_os = "linux"))]
fn claim(_: u16) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_come_from_outside_the_ephemeral_range() {
        assert_eq!(range_outside(32_768..=60_999), 12_000..=32_767);
        assert_eq!(range_outside(1_024..=50_000), 50_001..=65_535);
        assert_eq!(range_outside(1_024..=65_535), 12_000..=65_535);
    }

    #[test]
    fn a_port_is_neither_taken_nor_bound_nor_handed_out_twice() {
        let even: Vec<u16> = (0..=u16::MAX).step_by(2).collect();
        assert!((0..8).all(|_| free_port(&even).unwrap() % 2 == 1));
        let port = free_port(&[]).unwrap();
        assert_eq!(claim(port), !cfg!(target_os = "linux"));
        let _server = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        assert!(try_bind(port).is_err());
        let on_ipv6 = std::net::TcpListener::bind("[::1]:0").unwrap();
        assert!(try_bind(on_ipv6.local_addr().unwrap().port()).is_err());
    }
}
