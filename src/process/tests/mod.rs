//! Real processes under real keepers. The fixtures are shell and Perl one-liners.

mod commands;
mod directories;
mod resources;
mod runner_ends;
mod stopping;

use super::tree::Identity;
use super::*;
use crate::{Cancel, Error};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

/// Longer than any test waits, so a test that sits through it fails.
const FOREVER: Duration = Duration::from_secs(600);

struct Sandbox {
    keeper: Keeper,
    run: RunDirectory,
    parent: tempfile::TempDir,
}

impl Sandbox {
    fn new() -> Self {
        Self::with(None, None)
    }

    fn with(user: Option<&str>, cores: Option<&[usize]>) -> Self {
        let parent = open_folder();
        let run = RunDirectory::create(parent.path()).unwrap();
        Self { keeper: Keeper::start(&run, user, cores).unwrap(), run, parent }
    }

    fn shell(&self, script: &str) -> ProcessCommand {
        command(&["sh", "-c", script], self.keeper.dir())
    }

    fn perl(&self, script: &str) -> ProcessCommand {
        command(&["perl", "-e", &format!("$| = 1; {script}")], self.keeper.dir())
    }

    fn run(&self, command: &ProcessCommand) -> Finished {
        self.keeper.run(command, FOREVER, &Cancel::new()).unwrap()
    }

    /// Starts a server that prints `ready` and then the ids of its processes.
    fn serve(&self, command: &ProcessCommand, stop: Stop) -> Vec<Identity> {
        self.keeper.spawn(command, stop).unwrap();
        let ids =
            eventually("the server is ready", || Some(self.keeper.output_tail().split_once("ready")?.1.to_owned()));
        ids.split_whitespace().map(|id| Identity::of(Pid::from_raw(id.parse().unwrap())).unwrap()).collect()
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.keeper.dir().join(file)).unwrap_or_default()
    }

    fn death(&self) -> Finished {
        eventually("the server dies", || self.keeper.exited().unwrap())
    }

    fn close_leaving_nothing(self, processes: &[Identity]) {
        let began = Instant::now();
        assert_eq!(self.keeper.close(), Cleanup::with(vec![]));
        assert!(began.elapsed() < FOREVER / 2, "the whole grace period passed");
        assert!(!processes.iter().any(is_alive));
        assert!(is_empty(self.run.path()));
        assert_eq!(self.run.close(), Cleanup::with(vec![]));
        assert!(is_empty(self.parent.path()));
    }
}

fn open_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    set_mode(folder.path(), 0o755);
    folder
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn command(argv: &[&str], cwd: &Path) -> ProcessCommand {
    ProcessCommand { argv: argv.iter().map(|word| (*word).to_owned()).collect(), env: vec![], cwd: cwd.into() }
}

fn term(grace: Duration) -> Stop {
    Stop { signal: Signal::SIGTERM, grace, run: None, detached: false }
}

fn is_alive(process: &Identity) -> bool {
    Identity::of(process.pid) == Some(*process) && !procfs::has_ended(process.pid)
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

fn eventually<T>(what: &str, mut sample: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = sample() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
