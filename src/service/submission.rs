//! A request as plain data. It is put into the words of its command line, so both are judged and refused alike.

use super::root::Root;
use crate::commands::shared::flags::{Count, FIXED_AT_THE_START, Flag, OF_A_SERVER, Takes};
use crate::commands::{self, Command};
use crate::humanize::{self, cut, did_you_mean};
use crate::plan::DEFAULT_PLAN;
use crate::{Error, Result};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub(crate) struct Submission {
    pub command: String,
    /// By default `capacity.toml` if the root has one, and else the reference server.
    pub plan: Option<PathBuf>,
    pub vars: IndexMap<String, Scalar>,
    /// The command's flags, in snake case.
    pub options: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a variable's value is a string, a number or a boolean")]
#[schemars(inline)]
pub(crate) enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Flag(bool),
}

impl Scalar {
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
            Self::Flag(flag) => flag.to_string(),
        }
    }
}

impl Submission {
    /// Each flag is one word with its value, so that no value can pose as a flag.
    pub(super) fn words(&self, root: &Root) -> Result<Vec<String>> {
        let command = self.command()?;
        let flags = command.flags();
        let has_default = root.path().join(DEFAULT_PLAN).symlink_metadata().is_ok();
        let plan = self.plan.clone().or(has_default.then(|| DEFAULT_PLAN.into()));
        let mut words = vec!["kneepoint".to_owned(), command.name.into()];
        words.extend(plan.map(|plan| root.file(&plan)).transpose()?.map(|plan| plan.display().to_string()));
        words.extend(self.vars.iter().map(|(name, value)| format!("--var={name}={}", value.text())));
        for (name, value) in self.options.iter().filter(|(_, value)| !value.is_null()) {
            let flag =
                flags.iter().find(|flag| flag.is_called(name)).ok_or_else(|| unknown_option(command, &flags, name))?;
            match (&flag.takes, value) {
                (Takes::Nothing, Value::Bool(is_set)) => words.extend(is_set.then(|| flag.typed())),
                (Takes::Nothing, _) => return Err(Error::Refused(format!("the option `{name}` takes true or false"))),
                _ => {
                    for text in texts(flag, value)? {
                        words.push(format!("{}={}", flag.typed(), confined(flag, text, root)?));
                    }
                }
            }
        }
        Ok(words)
    }

    pub(super) fn command(&self) -> Result<&'static Command> {
        let names = || commands::measuring().map(|command| command.name);
        commands::measuring().find(|command| command.name == self.command).ok_or_else(|| {
            let (wrong, hint) = (cut(&self.command, 40), did_you_mean(&self.command, names()));
            Error::Refused(format!("there is no command `{wrong}`{hint} (there are {})", humanize::list(names())))
        })
    }
}

fn unknown_option(command: &Command, flags: &[Flag], name: &str) -> Error {
    let names = || flags.iter().map(|flag| flag.name.as_str());
    Error::Refused(if FIXED_AT_THE_START.contains(&name) {
        format!("`{name}` is fixed when Kneepoint starts, and no request can change it; leave it out")
    } else if OF_A_SERVER.contains(&name) {
        format!("`{name}` is not taken here; put the server in a plan under the root folder, and give that plan's path")
    } else {
        let (wrong, hint, known) = (cut(name, 40), did_you_mean(name, names()), humanize::list(names()));
        format!("`{}` has no option `{wrong}`{hint} (it has {known})", command.name)
    })
}

/// The flag's value for each time that it is given.
fn texts(flag: &Flag, value: &Value) -> Result<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        // Some clients write every number with a point.
        Value::Number(number) => {
            Ok(number.as_f64().filter(|_| number.is_f64()).map_or(number.to_string(), |n| n.to_string()))
        }
        Value::Bool(truth) => Ok(truth.to_string()),
        _ => {
            let each = if flag.count == Count::One { "" } else { ", or a list of them" };
            Err(Error::Refused(format!("the option `{}` takes a string or a number{each}", flag.name)))
        }
    };
    match (flag.count, value) {
        (Count::List, Value::Array(items)) => Ok(vec![items.iter().map(text).collect::<Result<Vec<_>>>()?.join(",")]),
        (Count::Repeated, Value::Array(items)) => items.iter().map(text).collect(),
        (Count::Repeated, Value::Object(members)) => {
            members.iter().map(|(name, value)| Ok(format!("{name}={}", text(value)?))).collect()
        }
        _ => Ok(vec![text(value)?]),
    }
}

/// Keeps every file that would be written or run under the root.
fn confined(flag: &Flag, text: String, root: &Root) -> Result<String> {
    let located = |path: &str| root.locate(path.as_ref()).map(|path| path.display().to_string());
    match (&flag.takes, text.strip_prefix("bin_dir=")) {
        (Takes::Path, _) => located(&text),
        (Takes::Assignment, Some(folder)) => Ok(format!("bin_dir={}", located(folder)?)),
        _ => Ok(text),
    }
}
