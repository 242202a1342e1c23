//! A command lives in its folder: little code outside names it, and the common flags reach it from one declaration.

use crate::support::json::text;
use crate::support::{Sandbox, WORK, source};
use regex::Regex;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;

const MOST_FILES_OUTSIDE: usize = 3;
/// Names that the code also uses as ordinary words. Only a path or a string of one names the command.
const EVERYDAY_WORDS: [&str; 10] =
    ["ab", "check", "compare", "example", "find", "history", "merge", "run", "scale", "why"];
/// Files in which such a string is a word of another language: a key of a plan or of OpenAPI, or a verb of npm or Docker.
const OTHER_MEANINGS: [(&str, &str); 5] = [
    ("run", "plan/"),
    ("run", "secrets/literals.rs"),
    ("run", "trial/own_code/"),
    ("run", "import/"),
    ("example", "import/openapi/"),
];

/// Each file's text without its tests, by its path under `src`.
fn sources(folder: &Path) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.file_stem().unwrap() == "tests" {
            continue;
        }
        if path.is_dir() {
            all.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            all.insert(path.strip_prefix(source("src")).unwrap().display().to_string(), code.into());
        }
    }
    all
}

fn commands() -> Vec<String> {
    let paths = std::fs::read_dir(source("src/commands")).unwrap().map(|entry| entry.unwrap().path());
    let folders = paths.filter(|path| path.is_dir()).map(|path| path.file_name().unwrap().to_str().unwrap().to_owned());
    let names: Vec<String> = folders.filter(|name| name != "shared" && name != "tests").collect();
    assert!(names.contains(&"soak".into()), "{names:?}");
    names
}

/// A path into a command's folder from one of these `parents`, alone or in braces.
fn path_into(parents: &str, name: &str) -> Regex {
    Regex::new(&format!(r"({parents})::(\{{([^;]*,)?\s*)?{name}\b")).unwrap()
}

fn names(name: &str, file: &str, code: &str) -> bool {
    if !EVERYDAY_WORDS.contains(&name) {
        return code.to_lowercase().contains(name);
    }
    let has_another_meaning = OTHER_MEANINGS.iter().any(|(word, place)| *word == name && file.starts_with(place));
    let has_string = !has_another_meaning && code.contains(&format!("\"{name}\""));
    has_string || (code.contains("commands::") && path_into("commands", name).is_match(code))
}

#[test]
fn few_files_outside_the_commands_name_one() {
    let mut outside = sources(&source("src"));
    outside.retain(|file, _| !file.starts_with("commands/"));
    for name in commands() {
        let naming: Vec<_> =
            outside.iter().filter(|(file, code)| names(&name, file, code)).map(|(file, _)| file).collect();
        assert!(naming.len() <= MOST_FILES_OUTSIDE, "`{name}` is named in {naming:#?}");
    }
}

#[test]
fn a_mention_is_told_from_an_everyday_word() {
    assert!(!names("run", "plan/server.rs", r#"at.key("run")"#));
    let names = |name: &str, code: &str| names(name, "service/mod.rs", code);
    assert!(names("soak", "// Soaking") && names("check", r#"kind == "check""#));
    assert!(names("merge", "use commands::{\n    compare::compare,\n    merge::merge,\n};"));
    assert!(!names("check", "use crate::commands::{self, Command};\nfn f(a: A, check: B) { cancel.check() }"));
}

#[test]
fn only_the_registry_imports_a_commands_folder() {
    let all = sources(&source("src/commands"));
    for name in commands() {
        let import = path_into("commands|super", &name);
        for (file, code) in &all {
            let may_import = file == "commands/mod.rs" || file.starts_with(&format!("commands/{name}/"));
            assert!(may_import || !import.is_match(code), "{file} imports `{name}`; move what they share to `shared`");
        }
    }
}

#[test]
fn every_measuring_command_has_a_dry_run_and_can_log_json() {
    let sandbox = Sandbox::new();
    sandbox.repository(".");
    let plan = sandbox.read("capacity.toml").replace("--port $1", "--port $1 --slots {{var.slots}}");
    sandbox.commit(".", "Add a variable", &[("capacity.toml", &format!("vars.slots = 1\n{plan}"))]);
    let all = [
        "run",
        "find",
        "ab --base-ref HEAD",
        "bisect --good HEAD~1",
        "spike",
        "soak",
        "tune --try slots=1,2",
        "scale --over slots=1,2,4",
        "why",
        "check",
    ];
    for words in all {
        sandbox.kneepoint(&format!("{words} --dry-run")).exits(0).prints("It books");
        let refusal = sandbox.kneepoint(&format!("{words} --log-format json --target absent")).exits(2);
        let line: Value = serde_json::from_str(&refusal.stderr).unwrap();
        assert!(text(&line["fields"]["message"]).contains("absent"), "{refusal}");
    }
    assert_eq!(sandbox.events(), [""; 0]);
}

#[test]
fn a_command_refuses_the_common_flags_that_mean_nothing_to_it() {
    let sandbox = Sandbox::with_plan("", WORK);
    for words in ["check --allow-debug", "import calls --allow-debug", "find --levels 1", "soak --profile"] {
        sandbox.kneepoint(words).refuses("unexpected argument");
    }
}

#[test]
fn a_check_can_be_watched_and_has_the_common_header() {
    let sandbox = Sandbox::with_plan("--fault wrong-body --at 1", WORK);
    let check = sandbox.kneepoint("check --watch --json").exits(3).says("Watch it at").json();
    assert_eq!([&check["result"], &check["config"]["target"]], ["finding", "fixture"]);
    assert!(check["schema"] == 2 && check["findings"][0]["invariant"].is_string(), "{check}");
}
