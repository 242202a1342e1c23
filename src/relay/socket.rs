//! TCP and Unix sockets behind one type, none of which ever blocks.

use socket2::{SockAddr, Socket, Type};
use std::fs::Permissions;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

/// The kernel lowers it to its own limit. The relay must not refuse a burst that the service would take.
const BACKLOG: i32 = 65_535;

/// Where a service or a relay listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Upstream {
    /// An address and a port.
    Tcp(SocketAddr),
    /// A Unix socket. Whoever can enter the directory of a relay's socket can connect to it.
    Unix(PathBuf),
}

impl Upstream {
    pub(super) fn address(&self) -> io::Result<SockAddr> {
        match self {
            Self::Tcp(address) => Ok(SockAddr::from(*address)),
            Self::Unix(path) => SockAddr::unix(path),
        }
    }
}

/// One of a relayed connection's two peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LinkSide {
    /// The server under test, which is the service's client.
    Client,
    Service,
}

impl LinkSide {
    pub fn other(self) -> Self {
        match self {
            Self::Client => Self::Service,
            Self::Service => Self::Client,
        }
    }
}

pub(super) struct Listener {
    pub socket: Socket,
    /// A Unix socket's file, which is removed with it.
    file: Option<PathBuf>,
    pub is_listening: bool,
}

impl Listener {
    pub fn bind(place: &Upstream) -> io::Result<Self> {
        let mut listener = Self { socket: bound_to(&place.address()?)?, file: None, is_listening: false };
        if let Upstream::Unix(path) = place {
            listener.file = Some(path.clone());
            open_to_all(path)?;
        }
        listener.listen()?;
        Ok(listener)
    }

    fn listen(&mut self) -> io::Result<()> {
        self.socket.listen(BACKLOG)?;
        self.is_listening = true;
        self.socket.set_nonblocking(true)
    }

    /// Makes the kernel refuse connections. A port stays ours, and a Unix socket's file stays as a dead server's does.
    pub fn stop_listening(&mut self) -> io::Result<()> {
        let address = self.socket.local_addr()?;
        // Closing is not enough while a child that is being started holds a copy of the socket.
        let _ = self.socket.shutdown(Shutdown::Both);
        self.is_listening = false;
        self.socket = Socket::new(address.domain(), Type::STREAM, None)?;
        if self.file.is_none() {
            self.socket = bound_to(&address)?;
        }
        Ok(())
    }

    /// A Unix socket takes the place of whatever is at its path, in one step.
    pub fn listen_again(&mut self) -> io::Result<()> {
        let Some(file) = self.file.clone() else { return self.listen() };
        let aside = file.with_file_name(".relay");
        self.socket = bound_to(&SockAddr::unix(&aside)?)?;
        open_to_all(&aside)?;
        self.listen()?;
        std::fs::rename(aside, file)
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.socket.local_addr()?.as_socket().map_or(0, |address| address.port()))
    }

    pub fn accept(&self) -> io::Result<Socket> {
        let (socket, _) = self.socket.accept()?;
        socket.set_nonblocking(true)?;
        if self.file.is_none() {
            socket.set_tcp_nodelay(true)?;
        }
        Ok(socket)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(file) = &self.file {
            let _ = std::fs::remove_file(file);
        }
    }
}

fn bound_to(address: &SockAddr) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    if !address.is_unix() {
        socket.set_reuse_address(true)?;
    }
    socket.bind(address)?;
    Ok(socket)
}

/// The server may run as another user.
fn open_to_all(socket: &Path) -> io::Result<()> {
    std::fs::set_permissions(socket, Permissions::from_mode(0o666))
}

/// Begins to connect. `WouldBlock` means that a Unix socket's queue is full.
pub(super) fn connect(address: &SockAddr) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    if !address.is_unix() {
        socket.set_tcp_nodelay(true)?;
    }
    match socket.connect(address) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}

/// Makes closing the socket send a reset.
pub(super) fn reset_on_close(socket: &Socket) {
    let _ = socket.set_linger(Some(std::time::Duration::ZERO));
}
