//! Each request's flags as data, read from their one declaration, for the front ends that are no command line.

use super::request::Request;
use clap::{Arg, ArgAction, CommandFactory as _};
use std::any::TypeId;
use std::sync::LazyLock;

/// `url` would name a server and a command, and the folder of saved runs is chosen at the start.
pub(super) const WITHHELD: [&str; 2] = ["url", "history"];

pub(crate) static COMMANDS: LazyLock<Vec<Command>> = LazyLock::new(|| {
    let offered = |command: &clap::Command| Command {
        name: command.get_name().into(),
        flags: command.get_arguments().filter_map(Flag::of).filter(|flag| !WITHHELD.contains(&&*flag.name)).collect(),
    };
    Request::command().get_subcommands().map(offered).collect()
});

pub(crate) struct Command {
    pub name: String,
    pub flags: Vec<Flag>,
}

pub(crate) struct Flag {
    /// In snake case.
    pub name: String,
    pub aliases: Vec<String>,
    pub help: String,
    pub kind: Kind,
    pub count: Count,
}

#[derive(PartialEq)]
pub(crate) enum Kind {
    Switch,
    Integer,
    Number,
    /// A number, or text such as `5%` or `auto`.
    NumberOrText,
    Text,
    OneOf(Vec<String>),
    /// `NAME=VALUE`.
    Assignment,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Count {
    One,
    /// Given once, with commas between the values.
    List,
    Repeated,
}

impl Command {
    pub fn flag(&self, name: &str) -> Option<&Flag> {
        self.flags.iter().find(|flag| flag.name == name || flag.aliases.iter().any(|alias| alias == name))
    }
}

impl Flag {
    fn of(arg: &Arg) -> Option<Self> {
        let snake = |name: &str| name.replace('-', "_");
        let (parsed, value) = (arg.get_value_parser().type_id(), arg.get_value_names().and_then(<[_]>::first));
        let choices: Vec<String> = arg.get_possible_values().iter().map(|choice| choice.get_name().into()).collect();
        let kind = match value.map(|name| name.as_str()) {
            _ if !arg.get_action().takes_values() => Kind::Switch,
            _ if !choices.is_empty() => Kind::OneOf(choices),
            Some("NAME=VALUE") => Kind::Assignment,
            Some("PERCENT" | "[WORKLOAD=]N") => Kind::NumberOrText,
            _ if parsed == TypeId::of::<crate::plan::duration::Warmup>() => Kind::NumberOrText,
            _ if parsed == TypeId::of::<u32>() || parsed == TypeId::of::<u64>() => Kind::Integer,
            Some("S") => Kind::Number,
            _ if parsed == TypeId::of::<f64>() => Kind::Number,
            _ => Kind::Text,
        };
        let count = match (arg.get_value_delimiter(), arg.get_action()) {
            (Some(_), _) => Count::List,
            (_, ArgAction::Append) => Count::Repeated,
            _ => Count::One,
        };
        let aliases = arg.get_all_aliases().unwrap_or_default().into_iter().map(snake).collect();
        Some(Self { name: snake(arg.get_long()?), aliases, help: arg.get_help()?.to_string(), kind, count })
    }

    /// As it is typed on a command line.
    pub fn typed(&self) -> String {
        format!("--{}", self.name.replace('_', "-"))
    }
}
