//! The names in a command's entry are text, so the compiler cannot check them.

use crate::analysis::Requirement;
use crate::commands::shared::capacity::requirement;
use crate::commands::{ALL, measuring};
use std::collections::HashSet;

#[test]
fn every_name_in_a_commands_entry_is_one_of_its_flags() {
    for command in measuring() {
        assert!(command.question.ends_with('?'), "{} has no question", command.name);
        let (flags, grammar) = (command.flags(), command.grammar());
        let of_the_form = command.form.iter().chain(command.preset).map(|field| field.0);
        for name in of_the_form.chain(command.tool.leading.iter().copied()) {
            assert!(flags.iter().any(|flag| flag.name == name), "{} has no flag {name}", command.name);
        }
        for id in command.helps.iter().map(|help| help.0).chain(command.takes.concat()) {
            assert!(grammar.get_arguments().any(|arg| arg.get_id() == id), "{} has no option {id}", command.name);
        }
    }
}

#[test]
fn no_two_commands_share_a_name() {
    let mut names = HashSet::new();
    for name in ALL.iter().map(|command| command.name).chain(measuring().map(|command| command.tool.name)) {
        assert!(!name.is_empty() && names.insert(name), "`{name}`");
    }
    let dry_runs: HashSet<_> = measuring().map(|command| command.tool.dry_run_argument).collect();
    assert_eq!(dry_runs.len(), measuring().count());
}

#[test]
fn a_requirement_is_a_number_after_the_last_equals_sign() {
    assert_eq!(requirement("a=b=16"), Ok(Requirement { workload: Some("a=b".into()), value: 16.0 }));
    for (text, cause) in
        [("NaN", "not a number"), ("", "not a number"), ("2s", "not a number"), ("-1", "negative"), ("1e300", "large")]
    {
        assert!(requirement(text).unwrap_err().contains(cause), "{text}");
    }
}
