//! One server's keeper as the runner sees it: a private directory and the processes started in it.

use super::keeper_process::{KeeperProcess, unexpected};
use crate::error::Context;
use crate::process::account::Account;
use crate::process::channel::{KeeperReply, KeeperRequest, KeeperTask};
use crate::process::keeper::{DETACHED_STOP_LIMIT, Directories};
use crate::process::tree::{self, Identity};
use crate::process::{
    Cleanup, Finished, PortOwner, ProcessCommand, RunDirectory, ServerProcesses, Stop, copy, files, host::limits,
};
use crate::{Cancel, Error, Result};
use nix::unistd::Pid;
use std::io::PipeWriter;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Dropping it stops every process that it started and removes its directories.
#[derive(Debug)]
pub(crate) struct Keeper {
    directories: Directories,
    account: Option<Account>,
    cores: usize,
    state: Mutex<HandleState>,
    /// `None` once closed.
    liveness_pipe: Option<Arc<PipeWriter>>,
}

#[derive(Debug)]
struct HandleState {
    process: KeeperProcess,
    stop: Option<Stop>,
    /// The tree as last seen. If the keeper is killed, nothing else leads to a daemon.
    known: Vec<Identity>,
}

impl Keeper {
    /// `user` applies only when run as root. `cores` pins everything that the keeper starts.
    pub fn start(run: &RunDirectory, user: Option<&str>, cores: Option<&[usize]>) -> Result<Self> {
        let account = Account::to_switch_to(user)?;
        if let Some(account) = &account
            && let Some(folder) = account.barrier(run.path())
        {
            return Err(Error::Refused(format!(
                "the user {:?} may not enter {}, so the server could not reach its directory; give --temp-dir a \
                 folder that every user can enter, such as /var/tmp",
                account.name,
                folder.display()
            )));
        }
        let liveness_pipe = run.liveness_pipe()?;
        let job =
            KeeperTask::KeepServer { run: run.path().into(), account: account.clone(), cores: cores.map(Vec::from) };
        let (process, root) =
            KeeperProcess::start(&job, liveness_pipe.try_clone().or_fail("cannot start a keeper process")?.into())?;
        Ok(Self {
            directories: Directories::at(root),
            account,
            cores: cores.map_or(usize::MAX, <[usize]>::len).min(limits::usable_cores()),
            state: Mutex::new(HandleState { process, stop: None, known: Vec::new() }),
            liveness_pipe: Some(liveness_pipe),
        })
    }

    /// The server's directory. It starts empty.
    pub fn dir(&self) -> &Path {
        &self.directories.server
    }

    /// A directory for the generator's own files.
    pub fn harness_dir(&self) -> &Path {
        &self.directories.harness
    }

    /// Writes a file inside [`dir`](Self::dir), with the folders on the way to it.
    pub fn write_file(&self, relative: &Path, bytes: &[u8]) -> Result<()> {
        files::write_inside(self.dir(), relative, bytes, self.account.as_ref())
            .or_fail(format_args!("cannot write {}", relative.display()))
    }

    /// Makes [`dir`](Self::dir) a copy of a prepared tree, whatever it holds now.
    pub fn copy_from(&self, source: &Path, cancel: &Cancel) -> Result<()> {
        copy::copy_tree(source, self.dir(), self.account.as_ref(), cancel)
    }

    /// Runs a command to its end, or kills it after `timeout`. One that cannot be started is an error.
    pub fn run(&self, command: &ProcessCommand, timeout: Duration, cancel: &Cancel) -> Result<Finished> {
        cancel.check()?;
        let reply = self.state().process.ask(&KeeperRequest::Run(command.anchored(), timeout), timeout, Some(cancel));
        cancel.check()?;
        match reply? {
            KeeperReply::Ran(finished) => Ok(finished),
            other => Err(unexpected(other)),
        }
    }

    /// Starts the server. It may be called again once the server has been stopped or killed.
    pub fn spawn(&self, command: &ProcessCommand, stop: Stop) -> Result<()> {
        let stop = Stop { run: stop.run.as_ref().map(ProcessCommand::anchored), ..stop };
        let mut state = self.state();
        let earlier_death = state.process.death.take();
        match state.process.ask(&KeeperRequest::Spawn(command.anchored(), stop.clone()), Duration::ZERO, None) {
            Ok(_) => state.stop = Some(stop),
            Err(error) => {
                state.process.death = state.process.death.take().or(earlier_death);
                return Err(error);
            }
        }
        Ok(())
    }

    /// How the server ended, if it has. A launcher that exits 0 and leaves a daemon has not. One system call.
    pub fn exited(&self) -> Result<Option<Finished>> {
        let process = &mut self.state().process;
        process.receive(Duration::ZERO)?;
        Ok(process.death.clone())
    }

    /// The last lines that the server wrote.
    pub fn output_tail(&self) -> String {
        match self.state().process.ask(&KeeperRequest::Tail, Duration::ZERO, None) {
            Ok(KeeperReply::Tail(text)) => text,
            _ => String::new(),
        }
    }

    /// Who listens on a TCP port. For a detached server that cannot be known.
    pub fn listener(&self, port: u16) -> PortOwner {
        let Some(keeper) = self.observable_root() else { return PortOwner::Unknown };
        let listener = PortOwner::on(port, keeper);
        if listener != PortOwner::Nobody {
            self.note_processes();
        }
        listener
    }

    /// Remembers the server's processes, so that they can be found if their keeper dies.
    pub fn note_processes(&self) {
        let known = self.processes().into_iter().filter_map(Identity::of).collect();
        self.state().known = known;
    }

    /// The processes that run under the keeper now, parents first. A detached server has none.
    pub fn processes(&self) -> Vec<Pid> {
        self.observable_root().map(tree::descendants).unwrap_or_default()
    }

    /// Kills the whole tree at once, as a crash would. The directory stays.
    pub fn kill_server(&self) -> Result<()> {
        self.state().process.ask(&KeeperRequest::Kill, Duration::ZERO, None).map(drop)
    }

    /// Stops the server as its [`Stop`] says, and returns when no process is left. The directory stays.
    pub fn stop_server(&self) -> Result<()> {
        let mut state = self.state();
        let grace = state.stop.as_ref().map_or(Duration::ZERO, |stop| stop.grace);
        state
            .process
            .ask(&KeeperRequest::Stop, grace.saturating_mul(2).saturating_add(DETACHED_STOP_LIMIT), None)
            .map(drop)
    }

    pub fn close(mut self) -> Cleanup {
        Cleanup::with(self.clean_up())
    }

    fn clean_up(&mut self) -> Vec<String> {
        let Some(_liveness_pipe) = self.liveness_pipe.take() else { return Vec::new() };
        // Asked for ahead of the end of file, after which the keeper could not be told to hurry.
        // Its last message repeats whatever goes wrong here.
        let _ = self.stop_server();
        let mut state = self.state();
        let mut problems = state.process.close().unwrap_or_else(|lost| {
            let killed = tree::kill_orphans(state.process.pid(), &state.known);
            vec![format!("{lost}; {killed} of its processes were found and killed, and others may still be running")]
        });
        state.process.reap();
        problems.extend(files::remove_tree(&self.directories.root).err());
        problems
    }

    /// The process under which the server runs, unless the server is detached.
    pub(in crate::process) fn observable_root(&self) -> Option<Pid> {
        let state = self.state();
        (!state.stop.as_ref().is_some_and(|stop| stop.detached)).then(|| state.process.pid())
    }

    /// All under the keeper, once it has started a server that is not detached.
    pub fn server_processes(&self) -> Option<ServerProcesses> {
        let has_started = self.state().stop.is_some();
        let folders = [self.directories.server.clone(), self.directories.temp.clone()];
        let keeper = self.observable_root()?;
        has_started.then(|| ServerProcesses::spawned(keeper, self.cores, folders))
    }

    fn state(&self) -> MutexGuard<'_, HandleState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.clean_up();
    }
}
