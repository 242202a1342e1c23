//! A command's form, drawn from its flags.

use crate::commands::shared::flags::{Count, Flag, Takes};
use crate::commands::{self, Command};
use crate::console::app::FormFields;
use crate::humanize;
use crate::plan::Outline;
use crate::service::{Scalar, Submission};
use clap::parser::ValueSource;
use serde_json::Value;

pub(super) const VARIABLE: &str = "var.";
/// The form has fields of its own for the first two, and a page offers the downloads.
const LEFT_OUT: [&str; 4] = ["var", "target", "report", "log_format"];
const OF_THE_REFERENCE_SERVER: [&str; 3] = ["files", "bin_dir", "timings"];
const WORKLOADS: &str = "mixes";

#[derive(Default)]
pub(super) struct Field {
    pub name: String,
    pub label: String,
    pub hint: String,
    /// Refusals speak of the flag.
    pub flag: String,
    pub value: String,
    pub is_switch: bool,
    pub choices: Vec<String>,
}

/// The fields that are always shown, and the others.
pub(super) fn fields(command: &Command, plan: &Outline, given: &FormFields) -> [Vec<Field>; 2] {
    let field = |name: &str, label: &str, hint: String, flag: String| Field {
        name: name.into(),
        label: label.into(),
        hint,
        flag,
        value: given.get(name).into(),
        ..Field::default()
    };
    let of_flag = |flag: &Flag, label: &str| Field {
        is_switch: flag.takes == Takes::Nothing,
        choices: match &flag.takes {
            Takes::OneOf(choices) if flag.count == Count::One => choices.clone(),
            _ => Vec::new(),
        },
        ..field(&flag.name, label, hint(flag, plan), flag.typed())
    };
    let (flags, mut usual) = (command.flags(), Vec::new());
    if plan.targets.len() > 1 {
        let target = field("target", "Server", "The plan has several.".into(), "--target".into());
        usual.push(Field { choices: plan.targets.clone(), ..target });
    }
    let workloads = (plan.workloads.len() > 1).then_some((WORKLOADS, "Workloads"));
    for (name, label) in command.form.iter().copied().chain(workloads).chain([("profile", "Profiler")]) {
        usual.extend(flags.iter().find(|flag| flag.name == name).map(|flag| of_flag(flag, label)));
    }
    for (name, default) in &plan.vars {
        let hint = default.as_ref().map_or("A variable of the plan, with no default.".into(), |default| {
            format!("A variable of the plan. Empty means {}", humanize::cut(default, 80))
        });
        usual.push(field(&format!("{VARIABLE}{name}"), name, hint, "--var".into()));
    }
    let applies =
        |name: &str| !OF_THE_REFERENCE_SERVER.contains(&name) || plan.targets.iter().any(|target| target == "store");
    let is_other =
        |name: &str| applies(name) && !LEFT_OUT.contains(&name) && usual.iter().all(|field| field.name != name);
    let others = flags.iter().filter(|flag| is_other(&flag.name)).map(|flag| of_flag(flag, "")).collect();
    [usual, others]
}

/// A flag's help, as it reads beside a field.
fn hint(flag: &Flag, plan: &Outline) -> String {
    let (help, default) = flag.help.split_once(" [default").unwrap_or((&flag.help, ""));
    let mut hint = help.replace("; repeatable", "; put spaces between several") + ".";
    if let Some(default) = default.strip_prefix(": ") {
        hint += &format!(" Empty means {}.", default.trim_end_matches(']'));
    }
    if let Takes::OneOf(choices) = &flag.takes
        && flag.count == Count::List
    {
        hint += &format!(" Give any of {}, with commas between them.", humanize::list(choices));
    }
    if flag.name == WORKLOADS {
        hint += &format!(" The plan has {}.", humanize::list(&plan.workloads));
    }
    hint
}

/// What a filled form asks. A field that is not on the form is passed over.
pub(super) fn submission(command: &Command, given: &FormFields) -> Submission {
    let plan = Some(given.get("plan")).filter(|plan| !plan.is_empty()).map(Into::into);
    let (mut submission, flags) =
        (Submission { command: command.name.into(), plan, ..Submission::default() }, command.flags());
    for (name, text) in given.0.iter().filter(|(_, text)| !text.trim().is_empty()) {
        submission.vars.extend(name.strip_prefix(VARIABLE).map(|name| (name.into(), Scalar::Text(text.clone()))));
        let is_offered = name == "target" || !LEFT_OUT.contains(&name.as_str());
        let Some(flag) = flags.iter().find(|flag| is_offered && flag.name == *name) else { continue };
        let value: Value = match (&flag.takes, flag.count) {
            (Takes::Nothing, _) => true.into(),
            (_, Count::List) => text.split(',').map(str::trim).collect(),
            (_, Count::Repeated) => text.split_whitespace().collect(),
            (_, Count::One) => text.trim().into(),
        };
        submission.options.insert(name.clone(), value);
    }
    submission
}

/// The fields that would ask what a command line asked, but for the plan. A new run draws its own seed.
pub(super) fn fields_of(words: &[String]) -> Vec<(String, String)> {
    let Some(command) = words.get(1).and_then(|name| commands::named(name)) else { return Vec::new() };
    let (grammar, flags) = (command.grammar(), command.flags());
    let Ok(matches) = grammar.clone().try_get_matches_from(&words[1..]) else { return Vec::new() };
    let mut fields = Vec::new();
    for arg in grammar.get_arguments() {
        let (id, name) = (arg.get_id().as_str(), arg.get_long().unwrap_or_default().replace('-', "_"));
        let Some(flag) = flags.iter().find(|flag| flag.name == name && name != "seed") else { continue };
        if matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let values: Vec<_> = matches.get_raw(id).into_iter().flatten().map(|value| value.to_string_lossy()).collect();
        if name == "var" {
            let assignments = values.iter().filter_map(|value| value.split_once('='));
            fields.extend(assignments.map(|(name, value)| (format!("{VARIABLE}{name}"), value.to_owned())));
        } else {
            fields.push((name, values.join(if flag.count == Count::List { "," } else { " " })));
        }
    }
    fields
}
