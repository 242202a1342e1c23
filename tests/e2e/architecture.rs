//! The rules of docs/architecture.md that the imports can show.

use crate::support::source;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Each module outside the tests, by its path, with the paths that its `use` lines name.
type Imports = BTreeMap<Vec<String>, Vec<Vec<String>>>;

fn read_modules(folder: &Path, module: &[String], all: &mut Imports) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = if name == "mod" || name == "lib" {
            module.to_vec()
        } else {
            [module, std::slice::from_ref(&name)].concat()
        };
        match name.as_str() {
            "tests" => {}
            _ if path.is_dir() => read_modules(&path, &own, all),
            _ => drop(all.insert(own.clone(), imports(&std::fs::read_to_string(path).unwrap(), &own))),
        }
    }
}

fn imports(text: &str, module: &[String]) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    for statement in text.split("\nuse ").skip(1).map(|rest| rest.split(';').next().unwrap()) {
        let (mut path, mut groups) = (Vec::new(), Vec::new());
        for token in format!("{statement},").split_inclusive(['{', '}', ',']) {
            let (words, end) = token.split_at(token.len() - 1);
            for word in words.split("::").map(str::trim).filter(|word| !word.is_empty()) {
                match word {
                    "crate" => path = vec![String::new()],
                    "super" if path.is_empty() => path = [&[String::new()], &module[..module.len() - 1]].concat(),
                    "super" => drop(path.pop()),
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

/// Which modules of one parent import which, their own submodules included.
fn between_siblings() -> BTreeSet<(String, String)> {
    let mut all = Imports::new();
    read_modules(&source("src"), &[], &mut all);
    let mut edges = BTreeSet::new();
    for (from, to) in all.iter().flat_map(|(from, paths)| paths.iter().map(move |to| (from, to))) {
        let parted = from.iter().zip(to).position(|(a, b)| a != b).filter(|&at| all.contains_key(&to[..=at]));
        edges.extend(parted.map(|at| (from[..=at].join("::"), to[..=at].join("::"))));
    }
    edges
}

#[test]
fn no_sibling_modules_import_each_other_in_a_circle() {
    let mut edges = between_siblings();
    assert!(edges.contains(&("analysis::capacity".into(), "analysis::diagnose".into())), "{edges:?}");
    // What imports nothing, or is imported by nothing, is on no circle.
    for _ in 0..edges.len() {
        let (importers, imported): (BTreeSet<String>, BTreeSet<String>) = edges.iter().cloned().unzip();
        edges.retain(|(from, to)| imported.contains(from) && importers.contains(to));
    }
    assert_eq!(edges, BTreeSet::new());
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
