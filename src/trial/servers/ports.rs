//! Refuses a port or a socket on which another process listens.

use crate::{Error, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::unix::net::UnixStream;
use std::path::Path;

/// Whatever answers on a port that was taken before our server started is not our server.
pub(crate) fn require_free(port: u16) -> Result<()> {
    let is_taken =
        |ip: IpAddr| TcpListener::bind((ip, port)).is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse);
    if is_taken(Ipv4Addr::LOCALHOST.into()) || is_taken(Ipv6Addr::LOCALHOST.into()) {
        return Err(Error::Refused(port_taken(port)));
    }
    Ok(())
}

pub(crate) fn require_free_socket(path: &Path) -> Result<()> {
    match UnixStream::connect(path) {
        Ok(_) => Err(Error::Refused(format!(
            "a process that Kneepoint did not start is listening on {}, and would be measured in the server's place; \
             stop it, or put the socket in {{{{dir}}}}",
            path.display()
        ))),
        Err(_) => Ok(()),
    }
}

pub(crate) fn port_taken(port: u16) -> String {
    format!(
        "a process that Kneepoint did not start is listening on port {port}, and would be measured in the server's \
         place; stop it, let the server take a free {{{{port}}}}, or measure it as an `address`"
    )
}
