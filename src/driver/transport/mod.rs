//! The byte stream under every network driver: TCP or a Unix socket, with TLS on request.

mod stream;
pub(super) mod tls;
mod wire;

pub(super) use stream::{ByteStream, poll_now};
pub(super) use wire::{Idle, Wire};

use super::interface::{Endpoint, Failure, Placeholders, Settings, without_effect};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;
use stream::Socket;
use tls::Tls;
use tokio::net::{TcpStream, UnixStream};

/// Opens connections as the plan's settings say.
pub(super) struct Dialer {
    tls: Option<Tls>,
}

impl Dialer {
    /// `alpn` names the protocol to the server in a TLS handshake.
    pub fn new(settings: &Settings, placeholders: &Placeholders, alpn: Option<&str>) -> Result<Self, String> {
        if settings.ca.is_some() && !settings.tls {
            return Err("`connection.ca` has no effect without TLS; add `tls = true` or remove it".into());
        }
        if settings.quick_ack && !cfg!(target_os = "linux") {
            return Err("`connection.quick_ack` needs Linux; remove it".into());
        }
        if settings.quick_ack && settings.socket.is_some() {
            return Err("`connection.quick_ack` belongs to TCP, and a `socket` has no use for it; remove it".into());
        }
        Ok(Self { tls: settings.tls.then(|| Tls::new(settings, placeholders, alpn)).transpose()? })
    }

    pub async fn open(&self, endpoint: &Endpoint) -> Result<ByteStream, Failure> {
        self.secure(self.open_socket(endpoint).await?, endpoint).await
    }

    /// The first half of [`open`](Self::open), for a protocol that asks for TLS in the clear.
    pub async fn open_socket(&self, endpoint: &Endpoint) -> Result<Socket, Failure> {
        if let Some(path) = &endpoint.settings.socket {
            return Ok(Socket { tcp: Box::pin(open_unix(path)).await.map_err(without_effect)?, quick_ack: false });
        }
        let tcp = TcpStream::connect(endpoint.address).await.map_err(without_effect)?;
        tcp.set_nodelay(true).map_err(without_effect)?;
        if endpoint.settings.single_use {
            // An orderly close holds its port in TIME_WAIT, and a connection a call soon uses them all.
            tcp.set_zero_linger().map_err(without_effect)?;
        }
        Ok(Socket { tcp, quick_ack: endpoint.settings.quick_ack })
    }

    pub async fn secure(&self, socket: Socket, endpoint: &Endpoint) -> Result<ByteStream, Failure> {
        match &self.tls {
            // Boxed, or every worker's future would have room for a handshake.
            Some(tls) => Ok(ByteStream::Tls(Box::new(Box::pin(tls.handshake(socket, &endpoint.host)).await?))),
            None => Ok(ByteStream::Plain(socket)),
        }
    }
}

/// Reads and writes are the same system calls on both kinds of socket, so one type serves, and no call has to ask which.
async fn open_unix(path: &Path) -> io::Result<TcpStream> {
    loop {
        match UnixStream::connect(path).await {
            Ok(stream) => return TcpStream::from_std(OwnedFd::from(stream.into_std()?).into()),
            // The listen queue is full. TCP would wait for room too.
            Err(error) if error.kind() == ErrorKind::WouldBlock => tokio::time::sleep(Duration::from_millis(1)).await,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(io::Error::new(ErrorKind::ConnectionRefused, format!("{} does not exist", path.display())));
            }
            Err(error) => return Err(error),
        }
    }
}
