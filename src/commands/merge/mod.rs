//! `kneepoint merge`: the shards of one run, joined.

mod analysis;
#[cfg(test)]
mod tests;

use super::shared::capacity::{self, Gate};
use super::shared::command::{Command, Derived, Read};
use crate::Result;
use crate::report::Report;
pub use analysis::merge;
use std::path::PathBuf;

pub const COMMAND: Command = Command {
    name: "merge",
    summary: "Join the shards of one run",
    examples: &[
        ("Run one half of the schedule on each of two machines", "run --shard 1/2 --report 1.json"),
        ("Join the halves", "merge 1.json 2.json --report whole.html"),
    ],
    ..Command::reading::<Options>(capacity::KIND)
};

#[derive(clap::Args)]
struct Options {
    /// The reports of `run --shard I/N`
    #[arg(value_name = "SHARD.json", required = true, value_hint = clap::ValueHint::FilePath)]
    shards: Vec<PathBuf>,
    #[command(flatten)]
    gate: Gate,
}

impl Read for Options {
    fn read(self) -> Result<Derived> {
        let mut report = merge(self.shards.iter().map(Report::load).collect::<Result<_>>()?)?;
        capacity::check_workloads(&self.gate.require, &report.config)?;
        report.require(&self.gate.require);
        Ok((Box::new(report), self.gate.history))
    }
}
