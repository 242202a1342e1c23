//! What the runner and a keeper say to each other: lines of JSON over the keeper's standard input.
//! Commands travel this way, so that no secret shows in a keeper's arguments.

use super::account::Account;
use super::{Finished, ProcessCommand, Stop};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

/// What was seen after cleaning up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cleanup {
    /// No process and no directory is left.
    pub complete: bool,
    /// What is left, or may be. Empty exactly when complete.
    pub problems: Vec<String>,
}

impl Cleanup {
    pub(super) fn with(problems: Vec<String>) -> Self {
        Self { complete: problems.is_empty(), problems }
    }
}

/// The first message, answered with [`KeeperReply::Made`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum KeeperTask {
    GuardRun { parent: PathBuf },
    KeepServer { run: PathBuf, account: Option<Account>, cores: Option<Vec<usize>> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum KeeperRequest {
    Run(ProcessCommand, Duration),
    Spawn(ProcessCommand, Stop),
    Tail,
    Kill,
    Stop,
    /// Ends the `Run` under way. It has no reply of its own.
    Abort,
    /// Ends this grace period and any later one. It has no reply.
    Hurry,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum KeeperReply {
    Made(PathBuf),
    Done,
    Ran(Finished),
    Tail(String),
    Failed(String),
    /// Sent unasked, so that watching a server during the window wakes nobody.
    ServerDied(Finished),
    /// The last message, with whatever could not be cleaned up.
    Closed(Vec<String>),
}

#[derive(Debug)]
pub(super) struct Channel {
    socket: UnixStream,
    unread: Vec<u8>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, unread: Vec::new() }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.socket.write_all(&line)
    }

    /// The next message, or `None` if none is whole after at most `timeout`. End of file is an error.
    pub fn receive<T: DeserializeOwned>(&mut self, timeout: Duration) -> io::Result<Option<T>> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                return Ok(Some(serde_json::from_slice(&line)?));
            }
            if !wait_for_input([self.as_fd()], timeout) {
                return Ok(None);
            }
            let mut chunk = [0; 4096];
            match self.socket.read(&mut chunk)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                length => self.unread.extend_from_slice(&chunk[..length]),
            }
        }
    }

    /// Gives the other side its end of file. Its last words can still be received.
    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Whether a read of one of the sources would return at once. A signal may end the wait early.
pub(super) fn wait_for_input<'a>(sources: impl IntoIterator<Item = BorrowedFd<'a>>, timeout: Duration) -> bool {
    let mut sources: Vec<_> = sources.into_iter().map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
    let timeout = PollTimeout::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX);
    poll(&mut sources, timeout).is_ok_and(|ready| ready > 0)
}
