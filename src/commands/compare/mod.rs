//! `kneepoint compare`: whether the limit moved between two saved runs.

mod analysis;
mod baseline;
mod options;
mod position;
mod searches;
mod sweeps;
#[cfg(test)]
mod tests;

use super::shared::command::{Command, Tool, Topic};
use super::shared::comparison::{self, ComparisonAnswer};
use super::shared::query::Query;
pub use analysis::compare;
pub(crate) use analysis::compare_by;
use options::Options;

pub const COMMAND: Command = Command {
    name: "compare",
    summary: "Say whether the limit moved between two saved runs",
    topic: Topic::Change,
    examples: &[
        ("Compare two saved runs", "compare main.json new.json"),
        ("Count two searches as different only when they are 10% apart", "compare main.json new.json --min-change 10%"),
        ("Compare with the last comparable run of main", "compare --history runs --branch main new.json"),
    ],
    tool: Tool::new("reliability_compare_run", ""),
    query: Some(Query::of::<Options, ComparisonAnswer>(
        "Say whether a run's knee or capacity moved from that of a saved report, or of main's last run in a history \
         folder. A fall of two swept values, a search's fall beyond min_change, or a new finding is a regression.",
    )),
    ..Command::reading::<Options>(comparison::KIND)
};
