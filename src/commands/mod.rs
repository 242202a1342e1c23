//! One folder for each command, and the registry that the service and the front ends walk.

mod ab;
mod bisect;
mod check;
pub(crate) mod compare;
#[cfg(test)]
mod example;
mod find;
pub(crate) mod history;
pub(crate) mod merge;
mod outage;
mod run;
mod scale;
pub(crate) mod shared;
mod soak;
mod spike;
#[cfg(test)]
pub(crate) mod tests;
mod tune;
mod why;

use crate::Result;
use crate::report::{Document, load};
pub(crate) use shared::command::{Command, DocumentKind, Narration, Prepared, Requester, Topic};
pub(crate) use shared::query::{Query, SavedRuns};
use std::path::Path;

/// In the order in which they are offered.
pub(crate) static ALL: &[Command] = &[
    find::COMMAND,
    run::COMMAND,
    why::COMMAND,
    ab::COMMAND,
    bisect::COMMAND,
    spike::COMMAND,
    soak::COMMAND,
    outage::COMMAND,
    tune::COMMAND,
    scale::COMMAND,
    check::COMMAND,
    compare::COMMAND,
    history::COMMAND,
    merge::COMMAND,
    #[cfg(test)]
    example::COMMAND,
];

/// The one that a client means if it names none.
pub(crate) const DEFAULT: &str = run::COMMAND.name;

/// Those that start servers, which are the ones that a client can ask for.
pub(crate) fn measuring() -> impl Iterator<Item = &'static Command> {
    ALL.iter().filter(|command| command.measures())
}

pub(crate) fn named(name: &str) -> Option<&'static Command> {
    ALL.iter().find(|command| command.name == name)
}

/// Each kind of document once.
pub(crate) fn kinds() -> Vec<DocumentKind> {
    let by_name: indexmap::IndexMap<_, _> =
        ALL.iter().map(|command| (command.kind.reader.kind, command.kind)).collect();
    by_name.into_values().collect()
}

/// Reads a saved document of any kind.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Document>> {
    load::load(path, &kinds().iter().map(|kind| kind.reader).collect::<Vec<_>>())
}
