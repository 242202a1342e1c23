//! How a project's server is built, prepared and started. Its strings are plan text.

use super::data::redirects::Services;
use super::data::store::StoreKind;
use super::data::variables::Variables;
use super::tree::SourceTree;
use crate::import::secrets::{escaped, has_token, is_secret};
use crate::process::{ProcessCommand, find_program};
use indexmap::IndexMap;
use regex::regex;

/// Long enough for every framework's check of a signing key.
pub(super) const MADE_UP_SECRET: &str = "made-up-for-measuring-and-of-no-use-elsewhere-0123456789abcdefgh";

/// What has been learnt of a project by the time that its commands are chosen.
pub(super) struct Facts<'a> {
    pub tree: &'a SourceTree,
    pub variables: &'a Variables,
    pub services: &'a Services,
    pub main: Option<StoreKind>,
    /// The text of its lists of dependencies, in small letters.
    pub dependencies: &'a str,
}

/// Steps run in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SetupPhase {
    Migrate,
    Build,
    MigrateAfterBuild,
    Seed,
}

#[derive(Clone, Default)]
pub(super) struct Startup {
    pub command: Vec<String>,
    /// Where the command comes from, to end the words "The command is".
    pub command_origin: String,
    pub why_no_command: Option<String>,
    /// The port of a server that cannot be told which to use.
    pub port: Option<u16>,
    pub env: IndexMap<String, String>,
    /// To write into `{{dir}}`, each with its text.
    pub files: Vec<(String, String)>,
    pub steps: Vec<(SetupPhase, Vec<String>)>,
    /// A file of SQL for the main database to start from.
    pub load: Vec<String>,
    /// The project's own folders of programs.
    pub program_folders: Vec<String>,
    /// The project's lines for a shell that the commands come from or lead to, each with its place.
    pub shell_lines: Vec<(String, String)>,
    /// It redirects to HTTPS unless a request says that a proxy has ended TLS.
    pub is_behind_tls: bool,
    pub guessed: Vec<String>,
    pub unknown: Vec<String>,
}

pub(super) fn words(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}

/// People leave real keys in their examples, under any name.
pub(super) fn may_be_secret(name: &str, value: &str) -> bool {
    let is_random = regex!(r"[A-Za-z0-9+_=-]{16,}")
        .find_iter(value)
        .any(|word| word.as_str().contains(|c: char| c.is_ascii_digit()));
    let has_login = regex!(r"://[^/]*@").is_match(value);
    is_secret(name) || regex!(r"(KEY|SALT|PEPPER)$").is_match(name) || has_token(value) || is_random || has_login
}

impl Facts<'_> {
    pub fn depends_on(&self, package: &str) -> bool {
        depends_on(self.dependencies, package)
    }
}

pub(super) fn depends_on(dependencies: &str, package: &str) -> bool {
    dependencies.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).any(|word| word == package)
}

impl Startup {
    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    /// The project's own copy of a program, if it has one.
    pub fn program(&self, tree: &SourceTree, name: &str) -> String {
        let own = self.program_folders.iter().map(|folder| format!("{folder}/{name}")).find(|path| tree.has(path));
        match own {
            Some(path) => escaped(&path),
            None if name == "python" => "python3".into(),
            None => name.into(),
        }
    }

    /// A program and the words that follow it.
    pub fn line(&self, tree: &SourceTree, program: &str, arguments: &str) -> Vec<String> {
        [vec![self.program(tree, program)], words(arguments)].concat()
    }

    pub fn can_run(&self, tree: &SourceTree, program: &str) -> bool {
        let command =
            ProcessCommand { argv: vec![self.program(tree, program)], env: Vec::new(), cwd: tree.folder.clone() };
        find_program(&command).is_ok()
    }

    pub fn step(&mut self, stage: SetupPhase, tree: &SourceTree, program: &str, arguments: &str) {
        self.steps.push((stage, self.line(tree, program, arguments)));
    }

    pub fn has_step(&self, wanted: &[SetupPhase]) -> bool {
        self.steps.iter().any(|(stage, _)| wanted.contains(stage))
    }

    pub fn migrates(&self) -> bool {
        self.has_step(&[SetupPhase::Migrate, SetupPhase::MigrateAfterBuild])
    }
}
