//! One private database in one trial, with its placeholders filled in.

use super::programs::Installation;
use crate::Result;
use crate::plan::preset::Engine;
use crate::process::ProcessCommand;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::path::PathBuf;

const ENCODED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The user's and the database's names hold only letters, digits, `_` and `-`.
#[derive(Clone, Debug)]
pub(crate) struct DatabaseLogin {
    pub user: String,
    /// Empty for none.
    pub password: String,
    pub database: String,
}

impl DatabaseLogin {
    pub fn url(&self, engine: Engine, authority: &str) -> String {
        let Self { user, password, database } = self;
        let password = utf8_percent_encode(password, ENCODED_IN_URLS).to_string();
        let login = if password.is_empty() { String::new() } else { format!("{user}:{password}@") };
        format!("{}://{login}{authority}/{database}", engine.key())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Instance {
    pub engine: Engine,
    pub installation: Installation,
    pub dir: PathBuf,
    pub port: u16,
    pub login: DatabaseLogin,
    pub settings: Vec<(String, String)>,
    /// The service's own `env`.
    pub env: Vec<(String, String)>,
    /// It runs for the steps marked `once`, whose result is used only after a clean stop, so it need not be durable.
    pub is_preparing: bool,
}

/// Files to write in the server's directory, then commands to run there.
#[derive(Debug, Default)]
pub(crate) struct Recipe {
    pub files: Vec<(&'static str, String)>,
    pub commands: Vec<ProcessCommand>,
}

impl Instance {
    /// A program that comes with the server, by the first of its names that is there.
    pub fn tool(&self, names: &[&str], arguments: &[&str]) -> Result<ProcessCommand> {
        let program = self.installation.tool(names)?.display().to_string();
        Ok(self.command(&[&[program.as_str()], arguments].concat()))
    }

    pub fn command(&self, argv: &[&str]) -> ProcessCommand {
        ProcessCommand {
            argv: argv.iter().map(|word| word.to_string()).collect(),
            env: self.env.clone(),
            cwd: self.dir.clone(),
        }
    }

    pub fn data_dir(&self) -> String {
        self.dir.join("data").display().to_string()
    }
}

/// The same command, with a file as its standard input.
pub(super) fn reading(file: &str, mut command: ProcessCommand) -> ProcessCommand {
    command.argv.splice(..0, ["/bin/sh", "-c", r#"exec "$@" <"$0""#, file].map(String::from));
    command
}

/// A password goes in the environment, since every user of the machine can read a command's arguments.
pub(super) fn with_password(variable: &str, password: &str, mut command: ProcessCommand) -> ProcessCommand {
    if !password.is_empty() {
        command.env.push((variable.into(), password.into()));
    }
    command
}
