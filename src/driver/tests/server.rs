//! A real server on loopback, under a keeper that ends it with the test.

use crate::Cancel;
use crate::process::{Keeper, PortOwner, ProcessCommand, RunDirectory, Stop, free_port};
use nix::sys::signal::Signal;
use std::os::unix::fs::PermissionsExt as _;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Longer than anything takes on a busy machine.
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Server {
    keeper: Keeper,
    _run: RunDirectory,
    _parent: tempfile::TempDir,
    pub port: u16,
}

impl Server {
    /// A directory and a port, with nothing started yet.
    pub fn new() -> Self {
        let parent = tempfile::tempdir_in("/tmp").unwrap();
        std::fs::set_permissions(parent.path(), std::fs::Permissions::from_mode(0o755)).unwrap();
        let run = RunDirectory::create(parent.path()).unwrap();
        let keeper = Keeper::start(&run, Some("nobody"), None).unwrap();
        Self { keeper, _run: run, _parent: parent, port: free_port(&[]).unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.keeper.dir().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.keeper.write_file(name.as_ref(), content.as_ref()).unwrap();
    }

    /// Runs a shell script in the directory, and gives its output.
    pub fn run(&self, script: &str) -> String {
        let finished = self.keeper.run(&self.shell(script), TIMEOUT, &Cancel::new()).unwrap();
        assert!(finished.success, "{script}: {}", finished.output);
        finished.output
    }

    /// Makes NAME.crt and NAME.key for `server.test`, signed by itself unless `options` names an issuer.
    pub fn certify(&self, name: &str, options: &str) -> PathBuf {
        self.run(&format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
             -addext subjectAltName=DNS:server.test -keyout {name}.key -out {name}.crt {options}"
        ));
        self.path(&format!("{name}.crt"))
    }

    /// Returns once the command listens on `$PORT`.
    pub fn start(&self, command: &str, signal: Signal) {
        let stop = Stop { signal, grace: TIMEOUT, run: None, detached: false };
        self.keeper.spawn(&self.shell(&format!("exec {command}")), stop).unwrap();
        self.wait_until("it listens", || self.keeper.listener(self.port) == PortOwner::Ours);
    }

    pub fn kill(&self) {
        self.keeper.kill_server().unwrap();
    }

    pub fn wait_until(&self, what: &str, mut has_happened: impl FnMut() -> bool) {
        let began = Instant::now();
        while !has_happened() {
            let can_wait = began.elapsed() < TIMEOUT && self.keeper.exited().unwrap().is_none();
            assert!(can_wait, "waited in vain until {what}: {}", self.keeper.output_tail());
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn shell(&self, script: &str) -> ProcessCommand {
        let path = std::env::var("PATH").unwrap() + ":/usr/sbin";
        let env = vec![("PORT".into(), self.port.to_string()), ("PATH".into(), path), ("HOME".into(), ".".into())];
        ProcessCommand { argv: ["/bin/sh", "-c", script].map(String::from).into(), env, cwd: self.keeper.dir().into() }
    }
}
