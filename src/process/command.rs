//! A program to run, how to stop it, how it ended, and where it is found.

use crate::{Error, Result};
use nix::sys::signal::Signal;
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Debian keeps servers such as nginx here, off an ordinary user's `PATH`.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/sbin", "/sbin"];

/// A program and its arguments, never passed through a shell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProcessCommand {
    pub argv: Vec<String>,
    /// Added to the runner's own environment.
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
}

/// How to stop a server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stop {
    #[serde(with = "signal_number")]
    pub signal: Signal,
    /// How long the server has between the signal and SIGKILL.
    pub grace: Duration,
    /// Runs before the signal is sent.
    pub run: Option<ProcessCommand>,
    /// The server lives outside the spawned tree, so only `run` can stop it.
    pub detached: bool,
}

/// How a command or a server ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Finished {
    pub success: bool,
    /// `exit status 1`, `signal KILL` or `timed out after 5 s`.
    pub status: String,
    /// The last lines of its standard output and error, as it wrote them.
    pub output: String,
}

impl ProcessCommand {
    pub(super) fn program(&self) -> &str {
        self.argv.first().map_or("", String::as_str)
    }

    /// The same command for a process with another working directory, as a keeper is.
    pub(super) fn anchored(&self) -> Self {
        Self { cwd: self.absolute_cwd(), ..self.clone() }
    }

    /// A variable of the environment that it will run in.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        self.env.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.into()).or_else(|| std::env::var_os(name))
    }

    fn absolute_cwd(&self) -> PathBuf {
        std::path::absolute(Path::new(".").join(&self.cwd)).unwrap_or_else(|_| self.cwd.clone())
    }

    fn places_to_look(&self) -> Vec<PathBuf> {
        let cwd = self.absolute_cwd();
        if self.program().contains('/') {
            return vec![cwd.join(self.program()).components().collect()];
        }
        let path = self.variable("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let folders = std::env::split_paths(&path).chain(SYSTEM_FOLDERS.map(PathBuf::from));
        folders.map(|folder| cwd.join(folder).join(self.program())).collect()
    }

    /// Every executable file that the program's name can mean, best first, and at least one.
    pub(super) fn executables(&self) -> Result<Vec<PathBuf>> {
        let program = self.program();
        if program.is_empty() {
            return Err(Error::Refused("a command is empty; its first word must name a program".into()));
        }
        let places = self.places_to_look();
        let can_run = |path: &&PathBuf| path.is_file() && access(*path, AccessFlags::X_OK).is_ok();
        let found: Vec<PathBuf> = places.iter().filter(can_run).cloned().collect();
        if !found.is_empty() {
            return Ok(found);
        }
        let cause = if let Some(file) = places.iter().find(|path| path.is_file()) {
            format!("{} is not executable; run chmod +x on it", file.display())
        } else if program.contains(' ') {
            "no program has that name; no shell reads a command, so give each argument as its own string".into()
        } else if program.contains('=') {
            "no shell reads a command, so to set a variable start it with `env`, or give `env` in the plan".into()
        } else if let [path] = places.as_slice() {
            format!("there is no file {}; build it, or correct the path", path.display())
        } else {
            "it was not found on PATH; install it, or give its full path".into()
        };
        Err(Error::Refused(format!("cannot run `{program}`: {cause}")))
    }
}

/// The absolute path of a command's program. Links stay unresolved, since many programs go by their name.
pub(crate) fn find_program(command: &ProcessCommand) -> Result<PathBuf> {
    Ok(command.executables()?.swap_remove(0))
}

mod signal_number {
    use nix::sys::signal::Signal;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(signal: &Signal, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i32(*signal as i32)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Signal, D::Error> {
        Signal::try_from(i32::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
