//! The commands that a project declares in a Procfile, a Dockerfile or package.json, as commands of a plan.

use super::app::{MADE_UP_SECRET, SetupPhase, Startup, may_be_secret, words};
use super::tree::{SourceTree, file_name, without_comments};
use crate::humanize::command_line;
use crate::import::secrets::{Redactor, is_secret};
use crate::word_list::is_among;
use regex::{Captures, regex};
use serde_json::Value;

/// How far one script of package.json is followed into others.
const DEEPEST_SCRIPT: usize = 6;
/// Each server's flags that say where it listens or that restart it, and the words to put in their place.
const SERVERS: [(&str, &str, &str); 9] = [
    ("gunicorn", "-b --bind -p --pid -e --env", "--bind 127.0.0.1:{{port}}"),
    ("hypercorn", "-b --bind", "--bind 127.0.0.1:{{port}}"),
    ("uvicorn", "--host --port --uds", "--host 127.0.0.1 --port {{port}}"),
    ("granian", "--host --port", "--host 127.0.0.1 --port {{port}}"),
    ("fastapi", "--host --port", "--host 127.0.0.1 --port {{port}}"),
    ("daphne", "-b --bind -p --port", "--bind 127.0.0.1 --port {{port}}"),
    ("waitress-serve", "--listen --host --port", "--listen=127.0.0.1:{{port}}"),
    (
        "puma",
        "-b --bind -p --port -e --environment --pidfile",
        "--bind tcp://127.0.0.1:{{port}} --pidfile {{dir}}/puma.pid",
    ),
    ("next", "-H --hostname -p --port", "--hostname 127.0.0.1 --port {{port}}"),
];

/// A line for a shell, and where it stands.
#[derive(Clone)]
pub(super) struct ShellLine {
    pub place: String,
    pub text: String,
}

pub(super) fn in_procfile(tree: &SourceTree, process: &str) -> Option<ShellLine> {
    let text = tree.text("Procfile").lines().find_map(|line| {
        let (name, command) = line.split_once(':')?;
        (name.trim() == process).then(|| command.trim())
    })?;
    Some(ShellLine { place: format!("`{process}` in Procfile"), text: text.into() })
}

fn dockerfile(tree: &SourceTree) -> (&'static str, String) {
    let name = if tree.files.contains_key("Containerfile") { "Containerfile" } else { "Dockerfile" };
    (name, without_comments(tree.text(name)).replace("\\\n", " "))
}

pub(super) fn in_dockerfile(tree: &SourceTree) -> Option<ShellLine> {
    let (name, text) = dockerfile(tree);
    let last = |instruction: &str| {
        let all = regex!(r"(?m)^\s*(\w+)\s+(.*)").captures_iter(&text);
        let found = all.filter(|found| found[1].eq_ignore_ascii_case(instruction)).last()?;
        Some(match serde_json::from_str::<Vec<String>>(&found[2]) {
            Ok(words) if words.len() == 3 && words[1] == "-c" && words[0].ends_with("sh") => words[2].clone(),
            Ok(words) => command_line(&words),
            Err(_) => found[2].trim().to_owned(),
        })
    };
    // A script as the entry point prepares the container, and then runs the command.
    let entry = last("ENTRYPOINT").filter(|entry| !regex!(r"entrypoint|\.sh\b|tini|dumb-init").is_match(entry));
    let parts: Vec<String> = entry.into_iter().chain(last("CMD")).collect();
    (!parts.is_empty()).then(|| ShellLine { place: format!("`CMD` in {name}"), text: parts.join(" ") })
}

pub(super) fn exposed_port(tree: &SourceTree) -> Option<u16> {
    regex!(r"(?im)^\s*EXPOSE\s+(\d+)").captures(&dockerfile(tree).1)?[1].parse().ok()
}

pub(super) fn package(tree: &SourceTree) -> Value {
    serde_json::from_str(tree.text("package.json")).unwrap_or_default()
}

pub(super) fn script(tree: &SourceTree, name: &str) -> Option<ShellLine> {
    let text = package(tree)["scripts"][name].as_str()?.to_owned();
    Some(ShellLine { place: format!("the script `{name}` in package.json"), text })
}

/// The line as plan text, with the plan's port, and with each secret left to the environment.
fn plan_text(line: &str) -> String {
    let mut redactor = Redactor::default();
    let text = redactor.text(line);
    let secret_variable = regex!(r#"\b([A-Z][A-Z0-9_]*)=["']?\{\{env\.\w+\}\}["']?"#);
    let text = secret_variable.replace_all(&text, |found: &Captures<'_>| format!("{}={MADE_UP_SECRET}", &found[1]));
    let text = regex!(r"--([\w-]+) +([^\s$-]\S*)").replace_all(&text, |found: &Captures<'_>| {
        if is_secret(&found[1]) {
            format!("--{} {}", &found[1], redactor.keep(&found[1], &found[2]))
        } else {
            found[0].to_owned()
        }
    });
    let text = regex!(r"\$PORT\b|\$\{PORT(:?-\d+)?\}").replace_all(&text, "{{port}}");
    // As in `--workers ${WEB_CONCURRENCY:-2}`.
    regex!(r"\$\{\w+:?-(\w+)\}").replace_all(&text, "$1").replace("0.0.0.0", "127.0.0.1")
}

/// The position of a server that the words start, and its row.
fn known_server(command: &[String]) -> Option<(usize, &'static str, &'static str)> {
    command.iter().enumerate().take(3).find_map(|(at, word)| {
        let (_, flags, own) = SERVERS.iter().find(|(server, ..)| *server == file_name(word))?;
        Some((at, *flags, *own))
    })
}

pub(super) fn starts_a_known_server(command: &[String]) -> bool {
    known_server(command).is_some()
}

/// Makes a known server listen at the plan's port, without a reloader.
pub(super) fn bound(command: Vec<String>) -> Vec<String> {
    let Some((server, flags, own)) = known_server(&command) else { return command };
    let (mut kept, mut rest) = (command[..=server].to_vec(), command[server + 1..].iter());
    // These take a subcommand first, and waitress takes no flag after the app.
    let verbs = [("fastapi", "run"), ("next", "start")];
    if let Some((_, verb)) = verbs.into_iter().find(|(name, _)| *name == file_name(&command[server])) {
        rest.next();
        kept.push(verb.into());
    }
    kept.extend(words(own));
    while let Some(word) = rest.next() {
        if is_among(word, flags) {
            rest.next();
        } else if !is_among(word.split('=').next().unwrap_or(word), flags) && !is_among(word, "--reload --daemon -D") {
            kept.push(word.clone());
        }
    }
    kept
}

impl Startup {
    /// Keeps a line for the audit, with the scripts of package.json that it leads to.
    pub fn note_line(&mut self, tree: &SourceTree, line: &ShellLine) {
        if self.shell_lines.iter().any(|(place, _)| *place == line.place) {
            return;
        }
        self.shell_lines.push((line.place.clone(), line.text.clone()));
        for found in regex!(r"\b(?:npm|yarn|pnpm|bun|run-s|npm-run-all) +([^&|;]+)").captures_iter(&line.text) {
            for name in found[1].split_whitespace() {
                for other in ["pre", "", "post"].iter().filter_map(|hook| script(tree, &format!("{hook}{name}"))) {
                    self.note_line(tree, &other);
                }
            }
        }
    }

    /// The commands that a line runs in turn. Its assignments go into `env`.
    pub fn commands_of(&mut self, tree: &SourceTree, line: &ShellLine) -> Vec<Vec<String>> {
        self.note_line(tree, line);
        self.split(tree, &line.text, 0)
    }

    fn split(&mut self, tree: &SourceTree, line: &str, depth: usize) -> Vec<Vec<String>> {
        let text = plan_text(line);
        let needs_a_shell = regex!(r#"[|;<>$`*]|(^|[^&])&([^&]|$)|(^|&&)\s*(cd|source|export|if|\.)\s|\{\{""#);
        let parts: Option<Vec<Vec<String>>> = text.split("&&").map(shlex::split).collect();
        let Some(parts) = parts.filter(|_| !needs_a_shell.is_match(&text)) else {
            let folders = self.program_folders.iter().map(|folder| format!("{folder}:"));
            let folders: String = folders.collect();
            let path = if folders.is_empty() { String::new() } else { format!("PATH={folders}$PATH; ") };
            return vec![vec!["sh".into(), "-c".into(), format!("{path}{text}")]];
        };
        let mut commands = Vec::new();
        for part in parts {
            let command = self.without_prefixes(&part);
            let named: Vec<&str> = command.iter().map(String::as_str).collect();
            match named.as_slice() {
                [] => {}
                ["npm" | "yarn" | "pnpm", name] | ["npm" | "yarn" | "pnpm", "run", name]
                    if depth < DEEPEST_SCRIPT && script(tree, name).is_some() =>
                {
                    for script in ["pre", ""].iter().filter_map(|hook| script(tree, &format!("{hook}{name}"))) {
                        commands.extend(self.split(tree, &script.text, depth + 1));
                    }
                }
                // These restart the server, or hand it to a daemon that outlives the run.
                [manager @ ("nodemon" | "pm2" | "pm2-runtime" | "forever"), rest @ ..] => {
                    let is_a_script =
                        |word: &&&str| regex!(r"\.[cm]?[jt]s$|bin/www$").is_match(word) && !word.contains("config.");
                    let Some(file) = rest.iter().rfind(is_a_script) else {
                        self.why_no_command =
                            Some(format!("Its command uses {manager}; add a Procfile with `web: node FILE`."));
                        return Vec::new();
                    };
                    let runner = match (file.ends_with("ts"), rest.contains(&"tsx")) {
                        (false, _) => "node",
                        (true, true) => "tsx",
                        (true, false) => "ts-node",
                    };
                    commands.push(vec![self.program(tree, runner), (*file).to_owned()]);
                }
                [program, ..] => commands.push([vec![self.program(tree, program)], command[1..].to_vec()].concat()),
            }
        }
        commands
    }

    /// Drops the programs that only choose an environment for the next one.
    fn without_prefixes<'a>(&mut self, mut command: &'a [String]) -> &'a [String] {
        while let [first, rest @ ..] = command {
            if let Some(found) = regex!(r"^([A-Z_][A-Z0-9_]*)=(.*)$").captures(first) {
                self.set(&found[1], if may_be_secret(&found[1], &found[2]) { MADE_UP_SECRET } else { &found[2] });
                command = rest;
            } else if is_among(first, "exec env cross-env npx")
                && rest.first().is_some_and(|next| !next.starts_with('-'))
            {
                command = rest;
            } else if is_among(first, "poetry pipenv uv pdm") && rest.first().is_some_and(|next| next == "run") {
                command = &rest[1..];
            } else {
                break;
            }
        }
        command
    }

    /// Takes the line's last command as the server, and those before it as its preparation.
    pub fn start_with(&mut self, tree: &SourceTree, line: &ShellLine) {
        let mut commands = self.commands_of(tree, line);
        self.command = bound(commands.pop().unwrap_or_default());
        self.command_origin = format!("from {}", line.place);
        for command in commands {
            let migrates = command.iter().any(|word| word.contains("migrat"));
            self.steps.push((if migrates { SetupPhase::MigrateAfterBuild } else { SetupPhase::Build }, command));
        }
    }

    pub fn prepare_with(&mut self, stage: SetupPhase, tree: &SourceTree, line: &ShellLine) {
        for command in self.commands_of(tree, line) {
            if !self.steps.iter().any(|(_, other)| *other == command) {
                self.steps.push((stage, command));
            }
        }
    }
}
