//! Makes docs/reference.md from the flags' help and the schemas' descriptions, and fails when that page is stale.

use crate::driver::protocols::PROTOCOLS;
use crate::{Plan, Policy, commands, humanize};
use indexmap::IndexMap;
use serde_json::Value;
use std::path::Path;

/// The example command, and the kind of its report.
const ONLY_IN_TESTS: [&str; 2] = ["example", "answers"];
const OPENING: &str = "# Reference

This page lists every [command](#commands), the [flags that they share](#shared-flags), and every key of a
[plan](#plan-keys) and of a [policy](#policy-keys). It is [generated from the code](contributing.md#the-manual).
`kneepoint COMMAND --help` adds examples.
";

#[test]
fn the_reference_page_is_up_to_date() {
    let page = format!(
        "{OPENING}{}\n## Plan keys\n{}\n## Policy keys\n{}",
        flags(),
        keys(Plan::schema().as_value()),
        keys(Policy::schema().as_value())
    );
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    std::fs::create_dir_all(root.join("target")).unwrap();
    std::fs::write(root.join("target/reference.md"), &page).unwrap();
    assert!(!page.contains("needs a doc comment"), "target/reference.md says what needs a doc comment");
    let saved = std::fs::read_to_string(root.join("docs/reference.md")).unwrap();
    assert!(saved == page, "docs/reference.md is stale; run `cp target/reference.md docs/`");
}

fn flags() -> String {
    let grammar = super::grammar();
    let mut offered: Vec<_> =
        grammar.get_subcommands().filter(|command| !ONLY_IN_TESTS.contains(&command.get_name())).collect();
    offered.sort_by_key(|command| command.get_name().to_owned());
    let mut commands_of_flag: IndexMap<String, Vec<&str>> = IndexMap::new();
    for command in &offered {
        for arg in command.get_arguments() {
            commands_of_flag.entry(flag_line(arg)).or_default().push(command.get_name());
        }
    }
    let mut flags_of_commands: IndexMap<Vec<&str>, String> = IndexMap::new();
    for (line, names) in commands_of_flag {
        flags_of_commands.entry(names).or_default().push_str(&line);
    }

    let mut text = String::from("\n## Commands\n\nMost commands also take [shared flags](#shared-flags).\n");
    for command in offered {
        text += &format!("\n### `{}`\n\n{}.\n", command.get_name(), command.get_about().unwrap());
        if let Some(lines) = flags_of_commands.shift_remove(&vec![command.get_name()]) {
            text += &format!("\n{lines}");
        }
    }

    text += &format!("\n## Shared flags\n\nThe measuring commands are {}.\n", quoted(&measuring_commands()));
    text += "A flag whose meaning or default differs between commands is listed once for each meaning.\n";
    let mut groups: Vec<_> = flags_of_commands.into_iter().collect();
    groups.sort_by_key(|(names, _)| std::cmp::Reverse(names.len()));
    for (names, lines) in groups {
        text += &format!("\n**For {}:**\n\n{lines}", group_name(&names));
    }
    text
}

fn flag_line(arg: &clap::Arg) -> String {
    let mut choices: Vec<String> = arg.get_possible_values().iter().map(|choice| choice.get_name().into()).collect();
    choices.retain(|choice| !ONLY_IN_TESTS.contains(&choice.as_str()));
    let value = match arg.get_value_names() {
        _ if !choices.is_empty() => choices.join("|"),
        Some([name, ..]) => name.to_string(),
        _ => arg.get_id().as_str().to_uppercase(),
    };
    let mut typed = match arg.get_long() {
        Some(long) if !arg.get_action().takes_values() => format!("`--{long}`"),
        Some(long) if arg.is_require_equals_set() => format!("`--{long}[={value}]`"),
        Some(long) => format!("`--{long} {value}`"),
        None if arg.is_last_set() => format!("`-- {value}...`"),
        None => format!("`{value}`"),
    };
    for alias in arg.get_visible_aliases().unwrap_or_default() {
        typed += &format!(" or `--{alias}`");
    }
    if let Some(short) = arg.get_short() {
        typed += &format!(" or `-{short}`");
    }
    let default = match arg.get_default_values() {
        [default] if arg.get_action().takes_values() => format!(" [default: {}]", default.to_string_lossy()),
        _ => String::new(),
    };
    format!("- {typed}: {}{default}\n", arg.get_help().unwrap())
}

fn measuring_commands() -> Vec<&'static str> {
    let measuring = commands::ALL.iter().filter(|command| command.measures());
    measuring.map(|command| command.name).filter(|name| !ONLY_IN_TESTS.contains(name)).collect()
}

/// Names most of the measuring commands by those that are missing.
fn group_name(names: &[&str]) -> String {
    let measuring = measuring_commands();
    let missing: Vec<&str> = measuring.iter().copied().filter(|name| !names.contains(name)).collect();
    if missing.len() * 2 > measuring.len() {
        return quoted(names);
    }
    let mut name = String::from("the measuring commands");
    if !missing.is_empty() {
        name += &format!(" except {}", quoted(&missing));
    }
    let others: Vec<&str> = names.iter().copied().filter(|name| !measuring.contains(name)).collect();
    if !others.is_empty() {
        name += &format!(", and for {}", quoted(&others));
    }
    name
}

fn quoted(names: &[&str]) -> String {
    humanize::list(names.iter().map(|name| format!("`{name}`")))
}

/// A section for each kind of table, headed by the places where it may stand.
fn keys(schema: &Value) -> String {
    let mut places = IndexMap::new();
    find_tables_in(schema, schema, "", &mut places);
    let mut text = format!("\n{}", key_lines(schema, schema, |_| true));
    let mut call_keys = String::new();
    let mut call_tables = String::new();
    for (reference, paths) in &places {
        let table = definition(schema, reference);
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        let lines = key_lines(schema, table, |key| !is_call_key(table, key));
        let section = format!("\n### {}\n\n{}\n\n{lines}", quoted(&paths), description(table));
        if paths[0].starts_with("CALL.") {
            call_tables += &section;
        } else {
            text += &section;
        }
        if holds_a_call(table) {
            call_keys = key_lines(schema, table, |key| is_call_key(table, key));
        }
    }
    if !call_keys.is_empty() {
        let about =
            "A table above that is a call also takes these keys, and the tables below. It has one protocol's key.";
        text += &format!("\n### `CALL`\n\n{about}\n\n{call_keys}{call_tables}");
    }
    text
}

fn holds_a_call(table: &Value) -> bool {
    table["properties"].get("expect").is_some()
}

fn is_call_key(table: &Value, key: &str) -> bool {
    let reads_the_reply = ["select", "select_header", "expect"].contains(&key);
    holds_a_call(table) && (reads_the_reply || PROTOCOLS.iter().any(|protocol| protocol.key == key))
}

fn definition<'a>(schema: &'a Value, reference: &str) -> &'a Value {
    schema.pointer(reference.trim_start_matches('#')).unwrap()
}

fn description(node: &Value) -> String {
    node["description"].as_str().unwrap_or_default().replace('\n', " ")
}

fn find_tables_in(schema: &Value, table: &Value, prefix: &str, places: &mut IndexMap<String, Vec<String>>) {
    for (key, node) in table["properties"].as_object().unwrap() {
        let prefix = if is_call_key(table, key) { "CALL." } else { prefix };
        find_tables_at(schema, node, &format!("{prefix}{key}"), places);
    }
}

fn find_tables_at(schema: &Value, node: &Value, path: &str, places: &mut IndexMap<String, Vec<String>>) {
    if let Some(reference) = node["$ref"].as_str() {
        let table = definition(schema, reference);
        if table.get("properties").is_none() {
            return find_tables_at(schema, table, path, places);
        }
        let is_new = !places.contains_key(reference);
        let paths = places.entry(reference.to_owned()).or_default();
        if !paths.iter().any(|known| known == path) {
            paths.push(path.to_owned());
        }
        if is_new {
            find_tables_in(schema, table, &format!("{path}."), places);
        }
    }
    for alternative in node["anyOf"].as_array().into_iter().flatten() {
        find_tables_at(schema, alternative, path, places);
    }
    if let Some(item) = node.get("items") {
        find_tables_at(schema, item, path, places);
    }
    if let Some(entry) = node.get("additionalProperties") {
        find_tables_at(schema, entry, &format!("{path}.NAME"), places);
    }
}

/// Leaves out a key that is only a table, since that has a section of its own.
fn key_lines(schema: &Value, table: &Value, is_wanted: impl Fn(&str) -> bool) -> String {
    let mut lines = String::new();
    for (key, node) in table["properties"].as_object().unwrap().iter().filter(|(key, _)| is_wanted(key)) {
        let reference = node["$ref"].as_str().or(node["anyOf"][0]["$ref"].as_str());
        let kind = reference.map_or(node, |reference| definition(schema, reference));
        let description = description(node);
        if description.is_empty() {
            if kind.get("properties").is_none() {
                lines += &format!("- `{key}` needs a doc comment\n");
            }
        } else {
            lines += &format!("- `{key}`: {description}\n{}", choice_lines(kind));
        }
    }
    lines
}

fn choice_lines(kind: &Value) -> String {
    let mut lines = String::new();
    for choice in kind["oneOf"].as_array().into_iter().flatten() {
        match choice.get("const") {
            Some(value) => lines += &format!("  - `{value}`: {}\n", description(choice)),
            None => lines += &format!("  - {choice} needs a doc comment\n"),
        }
    }
    lines
}
