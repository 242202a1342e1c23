//! The rules of docs/architecture.md that the imports can show.

use crate::support::source;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

/// The folders in which every way to name another file counts: a parent's re-export and an inline path too.
const STRICT_FOLDERS: [&str; 12] =
    ["cli", "console", "driver", "git", "load", "mcp", "policy", "secrets", "service", "store", "timings", "trial"];

/// Each module outside the tests, by its path, with its text.
type Sources = BTreeMap<Vec<String>, String>;
type Edges = BTreeSet<(String, String)>;

fn sources() -> Sources {
    let mut all = Sources::new();
    read_modules(&source("src"), &[], &mut all);
    all
}

fn read_modules(folder: &Path, module: &[String], all: &mut Sources) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = if name == "mod" || name == "lib" {
            module.to_vec()
        } else {
            [module, std::slice::from_ref(&name)].concat()
        };
        if name == "tests" {
            continue;
        }
        if path.is_dir() {
            read_modules(&path, &own, all);
        } else {
            all.insert(own, std::fs::read_to_string(path).unwrap());
        }
    }
}

/// The paths within the crate that a module's `use` lines name.
fn imports(text: &str, module: &[String]) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    for statement in text.split("\nuse ").skip(1).map(|rest| rest.split(';').next().unwrap()) {
        let (mut path, mut groups) = (Vec::new(), Vec::new());
        for token in format!("{statement},").split_inclusive(['{', '}', ',']) {
            let (words, end) = token.split_at(token.len() - 1);
            for word in words.split(" as ").next().unwrap().split("::").map(str::trim).filter(|word| !word.is_empty()) {
                match word {
                    "crate" => path = vec![String::new()],
                    "super" if path.is_empty() => path = [&[String::new()], &module[..module.len() - 1]].concat(),
                    "super" => drop(path.pop()),
                    "self" => {}
                    _ => path.push(word.to_owned()),
                }
            }
            if end == "{" {
                groups.push(path.clone());
                continue;
            }
            found.extend(path.split_first().filter(|(root, _)| root.is_empty()).map(|(_, rest)| rest.to_vec()));
            if end == "}" {
                groups.pop();
            }
            path = groups.last().cloned().unwrap_or_default();
        }
    }
    found
}

/// The two modules of one parent that hold `from` and `to`, if neither of those is inside the other.
fn siblings(all: &Sources, from: &[String], to: &[String]) -> Option<(String, String)> {
    let at = from.iter().zip(to).position(|(a, b)| a != b)?;
    all.contains_key(&to[..=at]).then(|| (from[..=at].join("::"), to[..=at].join("::")))
}

/// Which modules of one parent import which, their own submodules included.
fn between_siblings() -> Edges {
    let (all, mut edges) = (sources(), Edges::new());
    for (from, text) in &all {
        edges.extend(imports(text, from).iter().filter_map(|to| siblings(&all, from, to)));
    }
    edges
}

/// Every path within the crate that a module's code names: in `use` lines, re-exports and expressions.
fn named_paths(all: &Sources, module: &[String]) -> Vec<Vec<String>> {
    static IGNORED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^\s*//.*|pub\([^)]*\)|(?s)^#\[cfg\(test\)\]\nmod tests \{.*").unwrap());
    static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\buse ([^;"]+);|\b\w+(?:::\w+)+"#).unwrap());
    let code = IGNORED.replace_all(&all[module], "");
    let mut lines = String::new();
    for found in PATH.captures_iter(&code) {
        let path = found.get(1).map_or(&found[0], |used| used.as_str());
        // A macro's variable may stand for any child.
        if path.contains('$') {
            continue;
        }
        // The second line is for a path that starts at a child of this module.
        lines += &format!("\nuse {path};\nuse crate::{}::{path};", module.join("::"));
    }
    imports(&lines, module)
}

/// Which files of a folder name which, and the same for the subfolders that hold them.
fn within_folder(all: &Sources, folder: &str) -> Edges {
    let modules = all.keys().filter(|module| module.first().is_some_and(|top| top == folder));
    let named: BTreeMap<&[String], _> = modules.map(|module| (&module[..], named_paths(all, module))).collect();
    let mut edges = Edges::new();
    for (&from, paths) in &named {
        let mut pending: Vec<&Vec<String>> = paths.iter().collect();
        let mut seen = BTreeSet::new();
        while let Some(path) = pending.pop() {
            let Some(length) = (1..=path.len()).rfind(|&length| named.contains_key(&path[..length])) else { continue };
            let (file, item) = path.split_at(length);
            if file == from || !seen.insert(path) {
                continue;
            }
            edges.insert((format!("{}.rs", from.join("/")), format!("{}.rs", file.join("/"))));
            edges.extend(siblings(all, from, file));
            // That file may only pass the item on.
            pending.extend(named[file].iter().filter(|origin| origin.last() == item.first()));
        }
    }
    edges
}

/// What imports nothing, or is imported by nothing, is on no circle.
fn on_circles(mut edges: Edges) -> Edges {
    loop {
        let (importers, imported): (BTreeSet<String>, BTreeSet<String>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| imported.contains(from) && importers.contains(to));
        if edges.len() == before {
            return edges;
        }
    }
}

#[test]
fn no_sibling_modules_import_each_other_in_a_circle() {
    let edges = between_siblings();
    assert!(edges.contains(&("analysis::capacity".into(), "analysis::diagnose".into())), "{edges:?}");
    assert_eq!(on_circles(edges), Edges::new());
}

#[test]
fn no_files_of_a_strict_folder_name_each_other_in_a_circle() {
    let all = sources();
    for folder in STRICT_FOLDERS {
        let edges = within_folder(&all, folder);
        assert!(!edges.is_empty(), "{folder}");
        assert_eq!(on_circles(edges), Edges::new());
    }
}

#[test]
fn a_circle_is_seen_through_a_parent_and_in_an_inline_path() {
    let has_circle = |files: &[(&str, &str)]| {
        let all = files.iter().map(|(path, text)| (path.split('/').map(String::from).collect(), text.to_string()));
        !on_circles(within_folder(&all.collect(), "top")).is_empty()
    };
    let parent = ("top", "pub(crate) use a::A;\npub use b::B;");
    assert!(!has_circle(&[parent, ("top/a", "use super::b::B;"), ("top/b", "// super::A")]));
    assert!(has_circle(&[parent, ("top/a", "use super::B;"), ("top/b", "")]));
    assert!(has_circle(&[parent, ("top/a", "use super::b::B;"), ("top/b", "fn f() { crate::top::a::g() }")]));
    // No file is on this circle, but the folder `a` is.
    let folder = [("top/a", ""), ("top/a/x", "use crate::top::B;"), ("top/a/y", "")];
    assert!(has_circle(&[&folder[..], &[("top", "pub use b::B;"), ("top/b", "use super::a::y::Y;")]].concat()));
}

#[test]
fn verdicts_and_reports_know_nothing_of_how_trials_run() {
    let edges = between_siblings();
    let imports = |from: &str, to: &str| edges.contains(&(from.into(), to.into()));
    assert!(imports("experiment", "trial"));
    for from in ["record", "analysis", "report", "store"] {
        for to in ["experiment", "trial", "load", "driver", "process", "service"] {
            assert!(!imports(from, to), "{from} imports {to}");
        }
    }
    for (from, to) in [("experiment", "report"), ("trial", "analysis"), ("load", "driver"), ("process", "plan")] {
        assert!(!imports(from, to), "{from} imports {to}");
    }
}

#[test]
fn one_word_names_one_type() {
    let definition = Regex::new(r"(?m)^(?:pub(?:\([^)]*\))? )?(?:struct|enum|trait|type) (\w+)").unwrap();
    let mut modules_by_name: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (module, text) in sources() {
        for found in definition.captures_iter(&text) {
            modules_by_name.entry(found[1].to_owned()).or_default().push(module.join("::"));
        }
    }
    // Every command has its own, in the same role.
    assert!(modules_by_name.remove("Options").unwrap().iter().all(|module| module.starts_with("commands::")));
    modules_by_name.retain(|_, modules| modules.len() > 1);
    assert_eq!(modules_by_name, BTreeMap::new());
}
