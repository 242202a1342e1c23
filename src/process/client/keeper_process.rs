//! The runner's end of one keeper process: starting it, asking it, and seeing it out.

use crate::error::Context;
use crate::process::channel::{Channel, KeeperReply, KeeperRequest, KeeperTask};
use crate::process::{Finished, keeper};
use crate::{Cancel, Error, Result};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::Pid;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How long past its own deadlines a keeper may stay silent before it counts as lost.
const SLACK: Duration = Duration::from_secs(60);
/// Removing millions of files takes minutes.
const REMOVAL: Duration = Duration::from_secs(600);

static HURRIED: AtomicBool = AtomicBool::new(false);

/// Makes every keeper of this process skip its grace period, now and from now on.
pub(crate) fn hurry() {
    HURRIED.store(true, Ordering::Relaxed);
}

#[derive(Debug)]
pub(super) struct KeeperProcess {
    child: Child,
    channel: Channel,
    told_to_hurry: bool,
    lost: bool,
    /// How the server ended, once the keeper has said so.
    pub death: Option<Finished>,
}

impl KeeperProcess {
    /// Starts a keeper that holds `liveness_pipe` until it exits. Gives the directory that it made.
    pub fn start(job: &KeeperTask, liveness_pipe: OwnedFd) -> Result<(Self, PathBuf)> {
        if !keeper::MAIN_HANDS_OVER.load(Ordering::Relaxed) {
            return Err(Error::Refused(
                "this program cannot start servers: add `kneepoint::run_keeper_if_asked();` as the first line of `main`"
                    .into(),
            ));
        }
        let (ours, theirs) = UnixStream::pair().or_fail("cannot start a keeper process")?;
        let child = re_execute(theirs, liveness_pipe).or_fail("cannot start a keeper process")?;
        let mut process = Self { child, channel: Channel::new(ours), told_to_hurry: false, lost: false, death: None };
        let sent = process.channel.send(job).or_fail("cannot reach the keeper process");
        match sent.and_then(|()| process.reply(Duration::ZERO, None)) {
            Ok(KeeperReply::Made(directory)) => Ok((process, directory)),
            other => {
                process.channel.hang_up();
                process.reap();
                Err(other.map_or_else(|error| error, unexpected))
            }
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// Sends a request that takes the keeper up to `expected`, and waits for the reply.
    pub fn ask(&mut self, request: &KeeperRequest, expected: Duration, cancel: Option<&Cancel>) -> Result<KeeperReply> {
        self.pass_on_hurry();
        match self.channel.send(request) {
            Ok(()) => self.reply(expected, cancel),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(error).or_fail("cannot pass on a command"),
            Err(_) => Err(self.give_up()),
        }
    }

    fn reply(&mut self, expected: Duration, mut cancel: Option<&Cancel>) -> Result<KeeperReply> {
        // Counted in waits and not read from the clock, so that a suspended runner does not give up on its keeper.
        let mut timeout = expected.saturating_add(SLACK);
        while !timeout.is_zero() {
            let began = Instant::now();
            match self.receive(Cancel::POLL)? {
                Some(KeeperReply::Failed(cause)) => return Err(Error::Failed(cause)),
                Some(reply) => return Ok(reply),
                None => timeout = timeout.saturating_sub(began.elapsed().min(Cancel::POLL)),
            }
            self.pass_on_hurry();
            if cancel.take_if(|cancel| cancel.is_cancelled()).is_some() {
                let _ = self.channel.send(&KeeperRequest::Abort);
            }
        }
        Err(self.give_up())
    }

    /// The next reply, if one comes in time. News of the server's death is put aside.
    pub fn receive(&mut self, timeout: Duration) -> Result<Option<KeeperReply>> {
        while !self.lost {
            match self.channel.receive(timeout) {
                Ok(Some(KeeperReply::ServerDied(death))) => self.death = Some(death),
                Ok(reply) => return Ok(reply),
                Err(_) => break,
            }
        }
        Err(self.give_up())
    }

    fn pass_on_hurry(&mut self) {
        if !self.told_to_hurry && HURRIED.load(Ordering::Relaxed) {
            self.told_to_hurry = true;
            let _ = self.channel.send(&KeeperRequest::Hurry);
        }
    }

    fn give_up(&mut self) -> Error {
        self.lost = true;
        Error::Failed(format!("the keeper process ({}) was killed or stopped answering", self.pid()))
    }

    /// Gives the keeper its end of file, and returns what it could not clean up.
    pub fn close(&mut self) -> Result<Vec<String>> {
        self.channel.hang_up();
        match self.reply(REMOVAL, None)? {
            KeeperReply::Closed(problems) => Ok(problems),
            other => Err(unexpected(other)),
        }
    }

    /// Until this is called the keeper's id cannot pass to another process.
    pub fn reap(&mut self) {
        if self.lost {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}

pub(super) fn unexpected(reply: KeeperReply) -> Error {
    Error::Failed(format!("the keeper process answered out of turn: {reply:?}"))
}

fn re_execute(channel: UnixStream, liveness_pipe: OwnedFd) -> io::Result<Child> {
    // The link in /proc names the running image even after a rebuild has replaced the file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = std::process::Command::new(program);
    command.arg0("kneepoint").arg(keeper::ARGUMENT).current_dir("/");
    command.stdin(OwnedFd::from(channel)).stdout(liveness_pipe).stderr(Stdio::null());
    // The keeper inherits the mask, so a Ctrl-C cannot end it before it has left the terminal's session.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let started = command.spawn();
    mask.thread_set_mask()?;
    started
}
