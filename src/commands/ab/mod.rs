//! `kneepoint ab`: whether one build is slower than another.

mod analysis;
mod counted;
mod options;
mod strategy;
#[cfg(test)]
pub(super) mod tests;

use super::shared::builds::{DURATION, LEVELS, QUICK, WARMUP};
use super::shared::command::{Command, Tool, Topic};
use super::shared::comparison;
use super::shared::options::{LIST_OF_LOADS, PROFILE, TRIALS};

pub const COMMAND: Command = Command {
    name: "ab",
    summary: "Say whether one build is slower than another",
    topic: Topic::Change,
    examples: &[
        ("Compare your working tree with main, in up to two minutes", "ab --base-ref main"),
        ("Also name the function that grew", "ab --base-ref main --profile"),
        (
            "Look for 2% in a pull request, and write its summary",
            "ab --base-ref origin/main --candidate-ref HEAD --min-change 2% --report summary.md",
        ),
        (
            "Compare two builds of a server whose command is {{var.bin}}",
            "ab --base bin=old/server --candidate bin=new/server --budget 1m",
        ),
        (
            "Look for 3% more CPU for each operation of the reference server",
            "ab --base bin_dir=old --candidate bin_dir=new --metric cpu --min-change 3%",
        ),
    ],
    takes: &[TRIALS, LIST_OF_LOADS, PROFILE],
    helps: &[QUICK, LEVELS, DURATION, WARMUP, ("repeat", "The most pairs of short trials at each value")],
    question: "Did my change make it slower?",
    form: &[("base_ref", "Compare with"), ("min_change", "Smallest change that counts"), ("budget", "Time to spend")],
    preset: &[("base_ref", "HEAD")],
    tool: Tool {
        argument: "builds",
        leading: &["base_ref", "candidate_ref", "base", "candidate"],
        ..Tool::new("reliability_compare_builds", "builds")
    },
    ..Command::measuring::<options::Options>(comparison::KIND)
};
