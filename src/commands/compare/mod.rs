//! `kneepoint compare`: whether the limit moved between two saved runs.

mod analysis;
pub(crate) mod baseline;
mod position;
mod searches;
mod sweeps;
#[cfg(test)]
mod tests;

use super::shared::command::{Command, Derived, Read, Topic};
use super::shared::comparison;
use crate::plan::values::{self, Percent};
use crate::report::Report;
use crate::{Error, Result};
pub use analysis::compare;
pub(crate) use analysis::compare_by;
use baseline::BaseChoice;
use clap::ValueHint;
use std::path::PathBuf;

pub const COMMAND: Command = Command {
    name: "compare",
    summary: "Say whether the limit moved between two saved runs",
    topic: Topic::Change,
    examples: &[
        ("Compare two saved runs", "compare main.json new.json"),
        ("Count two searches as different only when they are 10% apart", "compare main.json new.json --min-change 10%"),
        ("Compare with the last comparable run of main", "compare --history runs --branch main new.json"),
    ],
    ..Command::reading::<Options>(comparison::KIND)
};

#[derive(clap::Args)]
#[command(override_usage = "kneepoint compare [OPTIONS] <BASE.json> <NEW.json>
       kneepoint compare [OPTIONS] --history <DIR> <NEW.json>")]
struct Options {
    /// The base, unless --history finds it, and then the run to judge
    #[arg(value_name = "RUN.json", required = true, value_hint = ValueHint::FilePath)]
    runs: Vec<PathBuf>,
    /// Take the base from this folder: the branch's last complete run of the same plan and settings
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    history: Option<PathBuf>,
    /// That branch
    #[arg(long, value_name = "NAME", default_value = "main", requires = "history")]
    branch: String,
    /// The smallest change that counts [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, allow_hyphen_values = true)]
    min_change: Option<Percent>,
}

impl Read for Options {
    fn read(self) -> Result<Derived> {
        let (baseline, new) = match (self.runs.as_slice(), &self.history) {
            ([base, new], None) => (BaseChoice::Report(base), new),
            ([new], Some(folder)) => (BaseChoice::History { folder, branch: &self.branch }, new),
            _ => {
                return Err(Error::Refused(
                    "give two runs, BASE.json and NEW.json, or --history DIR and NEW.json alone".into(),
                ));
            }
        };
        let min_change = self.min_change.map(|share| share.0);
        Ok((Box::new(baseline.compare(&Report::load(new)?, new.display().to_string(), min_change)?), None))
    }
}
