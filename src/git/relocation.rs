//! Paths into the user's own folders, turned into the same paths in a checkout.

use crate::process::ProcessCommand;
use std::path::{Path, PathBuf};

/// The default changes nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Relocation {
    /// A folder of the user's and its counterpart, the longest first.
    pub(super) moves: Vec<(String, String)>,
    /// What takes the place of inherited variables.
    pub(super) variables: Vec<(String, String)>,
    /// The folder of the `sitecustomize.py` that does the same to Python's editable installs.
    pub(super) python_hook: Option<String>,
}

impl Relocation {
    pub(super) fn add(&mut self, from: &Path, to: &Path) {
        let [from, to] = [from, to].map(|path| path.components().collect::<PathBuf>().display().to_string());
        let at = self.moves.partition_point(|(other, _)| other.len() >= from.len());
        self.moves.insert(at, (from, to));
    }

    pub(super) fn path(&self, path: &Path) -> PathBuf {
        for (from, to) in &self.moves {
            if let Ok(rest) = path.strip_prefix(from) {
                return Path::new(to).components().chain(rest.components()).collect();
            }
        }
        path.into()
    }

    pub fn text(&self, text: &str) -> String {
        let (mut relocated, mut done) = (String::new(), 0);
        for (at, _) in text.match_indices('/') {
            if at < done || !can_start_path(&text[..at]) {
                continue;
            }
            let is_here = |from: &str| text[at..].strip_prefix(from).is_some_and(|rest| !rest.starts_with(is_in_name));
            if let Some((from, to)) = self.moves.iter().find(|(from, _)| is_here(from)) {
                relocated.extend([&text[done..at], to]);
                done = at + from.len();
            }
        }
        relocated + &text[done..]
    }

    pub fn command(&self, command: ProcessCommand) -> ProcessCommand {
        let own = command.env.into_iter().map(|(name, value)| (name, self.text(&value)));
        let mut command = ProcessCommand {
            argv: command.argv.iter().map(|word| self.text(word)).collect(),
            env: self.variables.iter().cloned().chain(own).collect(),
            cwd: self.path(&command.cwd),
        };
        if let Some(hook) = &self.python_hook {
            let value = match command.variable("PYTHONPATH") {
                Some(others) if !others.is_empty() => format!("{hook}:{}", others.display()),
                _ => hook.clone(),
            };
            command.env.push(("PYTHONPATH".into(), value));
        }
        command
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "-_.".contains(character)
}

/// Not in the middle of another path, though right after a flag such as `-I`, or the `:-` of a shell's default.
fn can_start_path(before: &str) -> bool {
    let word = &before[before.trim_end_matches(is_in_name).len()..];
    word.is_empty() || (word.len() <= 2 && word.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_move_and_the_innermost_folder_decides() {
        let mut relocation = Relocation::default();
        relocation.add(Path::new("/app"), Path::new("/run/app"));
        relocation.add(Path::new("/app/env/"), Path::new("/own"));
        for (text, expected) in [
            ("/app", "/run/app"),
            ("/app/src:/usr/lib:/app/env/bin", "/run/app/src:/usr/lib:/own/bin"),
            ("sqlite:////app/db", "sqlite:////run/app/db"),
            ("-I/app/é --at='/app'", "-I/run/app/é --at='/run/app'"),
            ("/app/environs/app", "/run/app/environs/app"),
        ] {
            assert_eq!(relocation.text(text), expected);
        }
        let others = "/app2 /app.old /srv/app ./app http://host/app é/app";
        assert_eq!(relocation.text(others), others);
    }
}
