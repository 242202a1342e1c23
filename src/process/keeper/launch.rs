//! Starts one child of the keeper from a clean slate: its own group, default signals, the right user.

use super::output::OutputPipe;
use crate::error::Context;
use crate::process::ProcessCommand;
use crate::process::account::Account;
use crate::{Error, Result};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Gid, Pid, Uid, setgid, setuid};
use std::io::{self, ErrorKind, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

/// Linux's last real-time signal. Other systems refuse the numbers that they lack.
const LAST_SIGNAL: i32 = 64;

pub(super) struct Launcher {
    pub account: Option<Account>,
    pub temp: PathBuf,
}

impl Launcher {
    /// The child gets `if_orphaned` should the keeper itself be killed.
    pub fn launch(&self, command: &ProcessCommand, if_orphaned: Signal) -> Result<(Pid, OutputPipe)> {
        let attempt = format!("cannot run `{}`", command.program());
        if !command.cwd.is_dir() {
            let cwd = command.cwd.display();
            return Err(Error::Failed(format!("{attempt}: there is no folder {cwd}; create it, or correct `cwd`")));
        }
        let executables = command.executables()?;
        let (output, sink) = OutputPipe::new(self.account.as_ref()).or_fail(&attempt)?;
        // As a shell does, pass over what the user may not run: root's PATH often starts inside root's home.
        for executable in &executables {
            // From `cwd` a user can reach a program that the folders above would hide.
            let path = if command.program().contains('/') { Path::new(command.program()) } else { executable };
            match self.start(path, command, &sink, if_orphaned) {
                Ok(pid) => return Ok((pid, output)),
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {}
                Err(cause) if cause.kind() == ErrorKind::NotFound => {
                    let file = executable.display();
                    return Err(Error::Failed(format!(
                        "{attempt}: the interpreter that {file} asks for is missing; check its first line"
                    )));
                }
                Err(cause) => return Err(cause).or_fail(attempt),
            }
        }
        let file = executables[0].display();
        Err(Error::Failed(match &self.account {
            Some(Account { name, .. }) => format!(
                "{attempt}: the user {name:?} may not run {file}; move it where that user can reach it, or change `user`"
            ),
            None => format!("{attempt}: permission denied; check the modes of {file} and of `cwd`"),
        }))
    }

    fn start(&self, path: &Path, command: &ProcessCommand, sink: &PipeWriter, if_orphaned: Signal) -> io::Result<Pid> {
        let mut child = std::process::Command::new(path);
        child.args(&command.argv[1..]).current_dir(&command.cwd).process_group(0);
        child.env("TMPDIR", &self.temp).env("PWD", &command.cwd);
        if let Some(account) = &self.account {
            child.env("USER", &account.name).env("LOGNAME", &account.name);
        }
        child.envs(command.env.iter().cloned());
        child.stdin(Stdio::null()).stdout(sink.try_clone()?).stderr(sink.try_clone()?);
        let account = self.account.clone();
        // SAFETY: the closure makes plain system calls, and allocates and locks nothing.
        #[expect(unsafe_code)]
        unsafe {
            child.pre_exec(move || prepare_child(account.as_ref(), if_orphaned));
        }
        Ok(Pid::from_raw(child.spawn()?.id() as i32))
    }
}

/// Runs after the change of directory, so that the user need not be able to enter `cwd`.
#[expect(unsafe_code)]
fn prepare_child(account: Option<&Account>, if_orphaned: Signal) -> io::Result<()> {
    // An ignored signal survives exec: under `nohup` or `&` a server would be deaf to its stop signal.
    for signal in 1..=LAST_SIGNAL {
        // SAFETY: the default action runs none of our code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    SigSet::empty().thread_set_mask()?;
    if let Some(account) = account {
        // SAFETY: the pointer and the length are those of one live vector.
        nix::errno::Errno::result(unsafe { libc::setgroups(account.groups.len() as _, account.groups.as_ptr()) })?;
        setgid(Gid::from_raw(account.gid))?;
        setuid(Uid::from_raw(account.uid))?;
    }
    // Last, because a change of user clears it.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(if_orphaned)?;
    #[cfg(not(target_os = "linux"))]
    let _ = if_orphaned;
    Ok(())
}
