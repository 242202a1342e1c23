//! The keeper: this binary re-executed as a small single-threaded process in a session of its own.
//!
//! The runner holds its standard input. End of file there means clean up, which makes one path of
//! success, error, panic and SIGKILL. Its standard output is the run's liveness pipe, which carries nothing.

mod distinct_lines;
mod launch;
mod output;
mod shared_memory;
mod supervisor;
#[cfg(test)]
mod tests;

use super::account::{Account, give};
use super::channel::{Channel, KeeperReply, KeeperTask};
use super::{files, pin_this_thread};
use nix::sys::signal::{SigSet, Signal};
use std::fs::{self, File, Permissions};
use std::io::{self, Write as _};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
pub(super) use supervisor::DETACHED_STOP_LIMIT;
use supervisor::Supervisor;

pub(super) const ARGUMENT: &str = "--kneepoint-keeper";

/// Set by the call below. Without that call a copy of this program would start a run of its own, and so on without end.
pub(super) static MAIN_HANDS_OVER: AtomicBool = AtomicBool::new(false);

/// Call this first in the `main` of any program that runs plans.
///
/// Kneepoint starts each server under a keeper, a copy of the running program that cleans up even after
/// the program is killed. In such a copy this function does that job and exits. Otherwise it returns at once.
pub fn run_keeper_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == ARGUMENT) {
        #[expect(clippy::exit, reason = "this is the keeper's `main`")]
        std::process::exit(i32::from(keep().is_err()));
    }
    if std::env::args_os().nth(1).is_some_and(|argument| argument == crate::stand_in::ARGUMENT) {
        if let Err(cause) = crate::stand_in::serve() {
            let _ = writeln!(io::stderr(), "{cause}");
        }
        #[expect(clippy::exit, reason = "this is the stand-in's `main`")]
        std::process::exit(1);
    }
    MAIN_HANDS_OVER.store(true, Ordering::Relaxed);
}

/// The directories of one keeper. The names are short because socket paths must fit in about 100 bytes.
#[derive(Debug)]
pub(super) struct Directories {
    pub root: PathBuf,
    pub server: PathBuf,
    pub temp: PathBuf,
    pub harness: PathBuf,
}

impl Directories {
    pub fn at(root: PathBuf) -> Self {
        Self { server: root.join("dir"), temp: root.join("tmp"), harness: root.join("harness"), root }
    }

    fn create(&self, account: Option<&Account>) -> io::Result<()> {
        for (directory, owner) in [(&self.server, account), (&self.temp, account), (&self.harness, None)] {
            fs::create_dir(directory)?;
            fs::set_permissions(directory, Permissions::from_mode(0o700))?;
            give(directory, owner)?;
        }
        Ok(())
    }
}

fn keep() -> io::Result<()> {
    // Only the runner ends a keeper: a signal meant for both must not cut the cleanup short.
    let mut deaf = SigSet::all();
    deaf.remove(Signal::SIGCHLD);
    deaf.thread_set_mask()?;
    nix::unistd::setsid()?;
    #[cfg(target_os = "linux")]
    {
        nix::sys::prctl::set_name(c"keeper")?;
        nix::sys::prctl::set_child_subreaper(true)?;
    }
    let mut channel = Channel::new(io::stdin().as_fd().try_clone_to_owned()?.into());
    let job = loop {
        if let Some(job) = channel.receive(Duration::MAX)? {
            break job;
        }
    };
    // The keeper makes its directory itself, so that there is no moment at which nobody would remove it.
    let made = match &job {
        KeeperTask::GuardRun { parent } => make_private(parent, "kneepoint-"),
        KeeperTask::KeepServer { run, .. } => make_private(run, ""),
    };
    let root = match made {
        Ok(root) => root,
        Err(cause) => return channel.send(&KeeperReply::Failed(cause.kind().to_string())),
    };
    let outcome = match job {
        KeeperTask::GuardRun { .. } => guard_run(&mut channel, &root),
        KeeperTask::KeepServer { account, cores, .. } => keep_server(&mut channel, &root, account, cores),
    };
    // The runner looks for the directory itself, and reports it if it is still there.
    let _ = files::remove_tree(&root);
    channel.send(&outcome.map_or_else(|cause| KeeperReply::Failed(cause.to_string()), KeeperReply::Closed))
}

fn make_private(parent: &Path, prefix: &str) -> io::Result<PathBuf> {
    let directory =
        tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
    if nix::unistd::geteuid().is_root() {
        // A server's user passes through to its own directory, and can list nothing on the way.
        fs::set_permissions(&directory, Permissions::from_mode(0o711))?;
    }
    Ok(directory.keep())
}

/// Returns once the runner and every keeper inside the run's directory have let go of the liveness pipe.
fn guard_run(channel: &mut Channel, root: &Path) -> io::Result<Vec<String>> {
    // Other filesystems refuse the hint, and do not need it.
    #[cfg(target_os = "linux")]
    let _ = files::spread_children(root);
    channel.send(&KeeperReply::Made(root.into()))?;
    io::copy(&mut File::from(io::stdout().as_fd().try_clone_to_owned()?), &mut io::sink())?;
    Ok(Vec::new())
}

fn keep_server(
    channel: &mut Channel,
    root: &Path,
    account: Option<Account>,
    cores: Option<Vec<usize>>,
) -> io::Result<Vec<String>> {
    let directories = Directories::at(root.into());
    directories
        .create(account.as_ref())
        .map_err(|cause| io::Error::other(format!("cannot make directories in {}: {cause}", root.display())))?;
    if let Some(cores) = cores {
        pin_this_thread(&cores).map_err(io::Error::other)?;
    }
    let mut supervisor = Supervisor::new(channel, launch::Launcher { account, temp: directories.temp })?;
    supervisor.reply(&KeeperReply::Made(directories.root));
    Ok(supervisor.serve())
}
