//! The first step of a plan that `init` wrote. It runs with the server's environment, and fails if that is not safe.

use super::init::{environment, listed};
use crate::error::Context as _;
use crate::import::project::{PrivatePlaces, Project};
use crate::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// How many of its last lines show why a framework gave no answer.
const LAST_LINES: usize = 8;

/// `dir` and `ports` are those of the trial's own servers.
pub(crate) fn guard(dir: PathBuf, ports: Vec<u16>) -> Result<()> {
    let (project, private) = (Project::read(Path::new("."), None, &environment())?, PrivatePlaces { dir, ports });
    let mut dangers = project.dangers(&private);
    if dangers.is_empty()
        && let Some(question) = project.question()
    {
        dangers = ask(&question, &private)?;
    }
    if dangers.is_empty() {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "the server could reach your own data, so it is not run. Change this first:{}",
        listed(&dangers)
    )))
}

fn ask(question: &[String], private: &PrivatePlaces) -> Result<Vec<String>> {
    let attempt = "cannot ask the framework which databases it would use";
    let answer = Command::new(&question[0]).args(&question[1..]).stdin(Stdio::null()).output();
    let answer = answer.or_refuse(format_args!("{attempt}: cannot run `{}`", question[0]))?;
    Project::dangers_in_answer(&String::from_utf8_lossy(&answer.stdout), private).ok_or_else(|| {
        let errors = String::from_utf8_lossy(&answer.stderr);
        // Python ends with the cause, and Ruby starts with it.
        let lines: Vec<&str> = errors.lines().filter(|line| !line.trim_start().starts_with("from ")).collect();
        let last = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
        Error::Refused(format!("{attempt}, since its settings do not load:\n{last}"))
    })
}
