//! A test's own folders, and the commands that run in them.

use super::{KNEEPOINT, Outcome, Running, leftovers};
use serde_json::Value;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Lies beside every run's directory, and must outlive every run.
const NEIGHBOUR: &str = "kneepoint-neighbour";
/// What a measuring command gets unless the test gives the flag itself.
const SHORT_RUN: [(&str, &str); 4] =
    [("--duration-secs", "0.3"), ("--warmup-secs", "0"), ("--repeat", "1"), ("--min-samples", "1")];

pub struct Sandbox {
    root: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        let parent = std::env::temp_dir().canonicalize().unwrap();
        let sandbox = Self { root: tempfile::Builder::new().prefix("e2e-").tempdir_in(parent).unwrap() };
        for folder in ["", "work", "runs", "tmp"].map(|name| sandbox.root.path().join(name)) {
            fs::create_dir_all(&folder).unwrap();
            // As root, servers run as `nobody`, who has to pass through.
            fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
        }
        fs::write(sandbox.runs().join(NEIGHBOUR), "untouched").unwrap();
        sandbox
    }

    /// A path in the folder that commands run in.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    /// The `--temp-dir` of every run.
    pub fn runs(&self) -> PathBuf {
        self.root.path().join("runs")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Makes a folder that a server can write to as any user.
    pub fn open_folder(&self, name: &str) {
        fs::create_dir(self.path(name)).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o777)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    #[track_caller]
    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).expect(name)
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        names_in(&self.path(folder))
    }

    /// Any program, in this sandbox.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.path("")).env("TMPDIR", self.root.path().join("tmp")).env("HOME", self.root.path());
        command.env("GIT_CEILING_DIRECTORIES", self.root.path());
        for name in ["KNEEPOINT_POLICY", "NO_COLOR", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(name);
        }
        command
    }

    /// `kneepoint` with exactly these words.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.program(KNEEPOINT);
        command.args(words.split_whitespace());
        command
    }

    /// `kneepoint run`, `find` or `ab`, kept short and inside the sandbox.
    pub fn measuring(&self, words: &str) -> Command {
        let mut command = self.command(words);
        command.arg("--allow-debug").arg("--temp-dir").arg(self.runs());
        let applies = |flag: &str| {
            flag != "--repeat"
                || !["find", "spike", "soak", "outage", "tune", "why"].iter().any(|name| words.starts_with(name))
        };
        for (flag, value) in SHORT_RUN.into_iter().filter(|(flag, _)| !words.contains(flag) && applies(flag)) {
            command.args([flag, value]);
        }
        command
    }

    /// Runs a command to its end, which must leave nothing behind.
    #[track_caller]
    pub fn finish(&self, command: &mut Command) -> Outcome {
        let outcome = Running::start(command).wait();
        assert_eq!(self.leftovers(), [""; 0], "left behind by {outcome}");
        outcome
    }

    #[track_caller]
    pub fn kneepoint(&self, words: &str) -> Outcome {
        self.finish(&mut self.command(words))
    }

    /// A short run with its JSON on standard output.
    #[track_caller]
    pub fn measure(&self, words: &str) -> Outcome {
        self.finish(self.measuring(words).arg("--json"))
    }

    /// The same, left running.
    pub fn start(&self, words: &str) -> Running {
        Running::start(self.measuring(words).arg("--json"))
    }

    /// The lines that servers and steps have appended to the file `events`.
    pub fn events(&self) -> Vec<String> {
        fs::read_to_string(self.path("events")).unwrap_or_default().lines().map(String::from).collect()
    }

    #[track_caller]
    pub fn await_event(&self, run: &mut Running, event: &str, times: usize) {
        run.await_that(event, || self.events().iter().filter(|line| *line == event).count() >= times);
    }

    /// The processes and temporary files that exist now, and any harm done to the neighbour.
    pub fn leftovers(&self) -> Vec<String> {
        let mut found = leftovers::processes_in(self.root.path());
        found.extend(names_in(&self.runs()).into_iter().filter(|name| name != NEIGHBOUR));
        found.extend(names_in(&self.root.path().join("tmp")));
        if fs::read_to_string(self.runs().join(NEIGHBOUR)).ok().as_deref() != Some("untouched") {
            found.push("the neighbouring file was changed".into());
        }
        found
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!(self.leftovers(), [""; 0]);
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
