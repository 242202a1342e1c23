//! A command's flags as data, for the front ends that are no command line. Each one's type says what it takes.

use super::command::Command;
use crate::analysis::Requirement;
use crate::plan::Warmup;
use crate::plan::values::Percent;
use clap::{Arg, ArgAction};
use serde_json::{Value, json};
use std::any::TypeId;
use std::path::PathBuf;
use std::time::Duration;

/// They belong to the machine's owner.
pub const FIXED_AT_THE_START: [&str; 4] = ["policy", "temp_dir", "allow_debug", "history"];
/// They would name a server and a command.
pub const OF_A_SERVER: [&str; 2] = ["url", "command"];
const OF_A_TERMINAL: [&str; 3] = ["json", "dry_run", "watch"];

pub(crate) struct Flag {
    /// In snake case.
    pub name: String,
    pub aliases: Vec<String>,
    pub help: String,
    pub takes: Takes,
    pub count: Count,
    pub is_required: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Takes {
    Nothing,
    Integer,
    Number,
    Percent,
    /// A number, or text such as `auto`.
    NumberOrText,
    Text,
    Path,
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
    /// Those that a client may give.
    pub fn flags(&self) -> Vec<Flag> {
        let withheld = [&FIXED_AT_THE_START[..], &OF_A_SERVER, &OF_A_TERMINAL].concat();
        self.grammar().get_arguments().filter_map(Flag::of).filter(|flag| !withheld.contains(&&*flag.name)).collect()
    }
}

impl Flag {
    fn of(arg: &Arg) -> Option<Self> {
        let types = [
            (TypeId::of::<bool>(), Takes::Nothing),
            (TypeId::of::<u32>(), Takes::Integer),
            (TypeId::of::<u64>(), Takes::Integer),
            (TypeId::of::<f64>(), Takes::Number),
            (TypeId::of::<Duration>(), Takes::Number),
            (TypeId::of::<Percent>(), Takes::Percent),
            (TypeId::of::<Warmup>(), Takes::NumberOrText),
            (TypeId::of::<Requirement>(), Takes::NumberOrText),
            (TypeId::of::<PathBuf>(), Takes::Path),
            (TypeId::of::<(String, String)>(), Takes::Assignment),
        ];
        let choices: Vec<String> = arg.get_possible_values().iter().map(|choice| choice.get_name().into()).collect();
        let otherwise = if choices.is_empty() { Takes::Text } else { Takes::OneOf(choices) };
        let takes =
            types.into_iter().find(|(id, _)| arg.get_value_parser().type_id() == *id).map_or(otherwise, |own| own.1);
        let count = match (arg.get_value_delimiter(), arg.get_action()) {
            (Some(_), _) => Count::List,
            (_, ArgAction::Append) => Count::Repeated,
            _ => Count::One,
        };
        let snake = |name: &str| name.replace('-', "_");
        let aliases = arg.get_all_aliases().unwrap_or_default().into_iter().map(snake).collect();
        let (name, help) = (snake(arg.get_long()?), arg.get_help()?.to_string());
        Some(Self { name, aliases, help, takes, count, is_required: arg.is_required_set() })
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.aliases.iter().any(|alias| alias == name)
    }

    /// As it is typed on a command line.
    pub fn typed(&self) -> String {
        format!("--{}", self.name.replace('_', "-"))
    }

    /// The JSON Schema of its value.
    pub fn schema(&self) -> Value {
        let of = |name: &str| json!({ "type": name });
        let one = match &self.takes {
            Takes::Nothing => of("boolean"),
            Takes::Integer => of("integer"),
            Takes::Number => of("number"),
            Takes::Percent | Takes::NumberOrText => json!({ "oneOf": [of("number"), of("string")] }),
            Takes::Text | Takes::Path => of("string"),
            Takes::OneOf(choices) => json!({ "type": "string", "enum": choices }),
            Takes::Assignment => return json!({ "type": "object", "additionalProperties": of("string") }),
        };
        if self.count == Count::One { one } else { json!({ "type": "array", "items": one }) }
    }
}
