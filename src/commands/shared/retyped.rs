//! The command line of a report, changed to ask another question of the same server.

use crate::record::Config;
use clap::parser::ValueSource;

/// The options that say what to measure, and not how.
const SUBJECT: [&str; 7] = ["plan", "command", "url", "target", "vars", "workloads", "policy"];

/// Another command for the server that a run measured, unless that is the reference server.
pub fn same_subject(config: &Config, name: &str, added: &[&str]) -> Option<Vec<String>> {
    if config.server.is_some() { None } else { retyped(config, name, |id| SUBJECT.contains(&id), added) }
}

/// The same command with a profile.
pub fn with_profile(config: &Config) -> Option<Vec<String>> {
    if config.fresh_server { retyped(config, config.command.get(1)?, |id| id != "seed", &["--profile"]) } else { None }
}

/// The command `name`, with the options that `keeps` chooses by their ids. A program's report has no command line.
pub fn retyped(config: &Config, name: &str, keeps: impl Fn(&str) -> bool, added: &[&str]) -> Option<Vec<String>> {
    let grammar = crate::commands::named(config.command.get(1)?)?.grammar();
    let matches = grammar.clone().try_get_matches_from(&config.command[1..]).ok()?;
    let (mut words, mut server) = (vec!["kneepoint".to_owned(), name.to_owned()], Vec::new());
    for id in matches.ids().map(clap::Id::as_str).filter(|id| keeps(id)) {
        let Some(arg) = grammar.get_arguments().find(|arg| arg.get_id() == id) else { continue };
        if matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        for values in matches.get_raw_occurrences(id)? {
            let values: Vec<String> = values.map(|value| value.to_string_lossy().into_owned()).collect();
            // Apart from its flag, it would be read as another.
            let is_like_a_flag = values.first().is_some_and(|value| value.starts_with('-'));
            match arg.get_long().map(|long| format!("--{long}")) {
                None if arg.is_last_set() => server.extend(values),
                None => words.extend(values),
                Some(flag) if !arg.get_action().takes_values() => words.push(flag),
                Some(flag) if arg.is_require_equals_set() || is_like_a_flag => {
                    words.push(format!("{flag}={}", values.join(",")))
                }
                Some(flag) => words.extend([flag, values.join(",")]),
            }
        }
    }
    words.extend(added.iter().copied().map(String::from));
    if !server.is_empty() {
        words.push("--".into());
    }
    Some([words, server].concat())
}
