//! Whether two sides run one set of installed packages, although they ask for different ones.

use super::lock_files::{is_requirements, served_packages};
use super::variant::{made, no_verdict};
use crate::git::{Made, has_ending, is_named};
use crate::trial::runner::TrialRunner;
use crate::{Result, humanize};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const NODE_LOCKS: &str = "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock";
const PYTHON_LOCKS: &str = "uv.lock poetry.lock pdm.lock Pipfile.lock";
/// The first of these says what a package manager does: `poetry run gunicorn -k sync` installs nothing.
const VERBS: [&str; 5] = ["ci", "i", "install", "run", "sync"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ecosystem {
    Node,
    Python,
}

pub(super) fn require_own(variant: &TrialRunner, other: &TrialRunner) -> Result<()> {
    let (Some(own), Some(other)) = (made(variant), made(other)) else { return Ok(()) };
    let Some(ecosystem) = Ecosystem::of_server(own) else { return Ok(()) };
    if plan_installs(ecosystem, variant)? {
        return Ok(());
    }
    for lock in own.differences(other) {
        if is_the_servers(&lock, ecosystem, own, variant)
            && served_packages(&own.root.join(&lock)) != served_packages(&other.root.join(&lock))
            && installed(own, &lock) == installed(other, &lock)
        {
            let remedy = match ecosystem {
                Ecosystem::Node => "npm ci",
                Ecosystem::Python => "pip install -r requirements.txt",
            };
            return Err(no_verdict(format!(
                "both sides ran the same installed packages, although {} differs between them. Install them in the \
                 plan's [build], as with `{remedy}`",
                humanize::printable(&lock.display().to_string())
            )));
        }
    }
    Ok(())
}

impl Ecosystem {
    fn of_server(made: &Made) -> Option<Self> {
        let program = made.serving_program.get()?;
        if is_named(program, "node nodejs") || has_ending(program, "node") {
            return Some(Self::Node);
        }
        let is_python = program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"))
            || made.site_packages.iter().any(|folder| program.starts_with(folder));
        is_python.then_some(Self::Python)
    }

    /// `line` is a command's words with spaces between them, and may hold a shell's script.
    fn is_installed_by(self, line: &str) -> bool {
        for command in line.split([';', '&', '|', '\n']) {
            let words: Vec<&str> = command.split_whitespace().collect();
            for (at, word) in words.iter().enumerate() {
                let tool = word.rsplit('/').next().unwrap_or_default();
                let tool = tool.trim_end_matches(|part: char| part.is_ascii_digit() || part == '.');
                let rest = &words[at + 1..];
                let verb = rest.iter().copied().find(|word| VERBS.contains(word));
                let installs = match (self, tool) {
                    (Self::Node, "yarn") if rest.iter().all(|word| word.starts_with('-')) => true,
                    (Self::Node, "npm" | "pnpm" | "yarn" | "bun") => matches!(verb, Some("ci" | "i" | "install")),
                    (Self::Python, "uv") => verb.is_some() && !rest.contains(&"--no-sync"),
                    (Self::Python, "pip" | "poetry" | "pdm" | "pipenv") => matches!(verb, Some("install" | "sync")),
                    (Self::Python, "pip-sync") => true,
                    _ => false,
                };
                if installs {
                    return true;
                }
            }
        }
        false
    }
}

fn plan_installs(ecosystem: Ecosystem, variant: &TrialRunner) -> Result<bool> {
    let mut lines = Vec::new();
    for step in &variant.resolved.build {
        lines.push(variant.resolved.build_argv(step)?.join(" "));
    }
    for (command, server) in &variant.commands {
        let line = command.argv.join(" ");
        // Of the commands that start a server, only this one installs first.
        if server.is_none() || line.contains("uv run ") {
            lines.push(line);
        }
    }
    Ok(lines.iter().any(|line| ecosystem.is_installed_by(line)))
}

/// A lock file elsewhere belongs to a tool, or to the pages in the browser.
fn is_the_servers(lock: &Path, ecosystem: Ecosystem, own: &Made, variant: &TrialRunner) -> bool {
    let mut folder = own.root.join(lock).with_file_name("");
    if folder.ends_with("requirements") {
        folder.pop();
    }
    let servers = variant.commands.iter().filter(|(_, server)| server.is_some());
    let mut server_folders = servers.map(|(command, _)| command.cwd.as_path());
    match ecosystem {
        Ecosystem::Python => {
            (is_named(lock, PYTHON_LOCKS) || is_requirements(lock))
                && (folder == own.root || server_folders.any(|cwd| cwd.starts_with(&folder)))
        }
        Ecosystem::Node => {
            let is_nearest = |cwd: &Path| {
                let mut nearer =
                    cwd.ancestors().take_while(|inner| *inner != folder.as_path() && inner.starts_with(&folder));
                (folder == own.root || cwd.starts_with(&folder))
                    && !nearer.any(|inner| NODE_LOCKS.split(' ').any(|name| inner.join(name).exists()))
            };
            is_named(lock, NODE_LOCKS) && folder.join("node_modules").exists() && server_folders.any(is_nearest)
        }
    }
}

/// What the package managers have recorded, which differs if a script has installed each side's own.
fn installed(made: &Made, lock: &Path) -> BTreeSet<String> {
    let node_modules = made.root.join(lock).with_file_name("node_modules");
    let records = [".package-lock.json", ".pnpm/lock.yaml", ".yarn-integrity", ".yarn-state.yml"];
    let mut installed: BTreeSet<String> =
        records.iter().filter_map(|record| fs::read_to_string(node_modules.join(record)).ok()).collect();
    for package in made.site_packages.iter().flat_map(fs::read_dir).flatten().flatten() {
        if has_ending(&package.path(), "dist-info") {
            installed.insert(package.file_name().display().to_string());
        }
    }
    installed
}

#[cfg(test)]
mod tests {
    use super::Ecosystem::{Node, Python};

    #[test]
    fn only_a_package_managers_own_verb_installs() {
        for (line, expected) in [
            ("npm --prefix api ci", Some(Node)),
            ("sh -c yarn --frozen-lockfile && yarn build", Some(Node)),
            ("/usr/bin/python3 -m pip install -r requirements.txt", Some(Python)),
            (".venv/bin/pip3.12 install .", Some(Python)),
            ("uv run serve", Some(Python)),
            ("uv run --no-sync serve", None),
            ("yarn start", None),
            ("npm run ci", None),
            ("poetry run gunicorn -k sync", None),
            ("sh -c pip list; install -D a b", None),
        ] {
            assert_eq!([Node, Python].into_iter().find(|kind| kind.is_installed_by(line)), expected, "{line}");
        }
    }
}
