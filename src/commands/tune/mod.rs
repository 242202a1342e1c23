//! `kneepoint tune`: a race between settings. The strategy and the report read the same ranking.

mod analysis;
mod answer;
mod config;
mod options;
mod ranking;
mod strategy;
#[cfg(test)]
pub(super) mod tests;
mod view;

use super::shared::command::{Command, DocumentKind, Tool, Topic};
use super::shared::options::{ONE_WORKLOAD, TRIALS};
use crate::report::csv::Rows;
use crate::report::html::Part;
use crate::report::{Document, Header};
use answer::{Tuning, TuningAnswer};

pub const COMMAND: Command = Command {
    name: "tune",
    summary: "Race settings against each other, and say which to use",
    topic: Topic::Capacity,
    examples: &[
        (
            "Choose the plan's {{var.workers}} and {{var.pool}}",
            "tune --try workers=1,2,4,8 --try pool=5,20 --budget 10m",
        ),
        ("Compare three servers' p99 at one rate", "tune --try server=./a,./b,./c --rate 1000"),
    ],
    takes: &[TRIALS],
    helps: &[ONE_WORKLOAD, ("duration", "Each trial's measured window [default: from 1 to 5, as the budget allows]")],
    question: "Which settings are best?",
    form: &[("try", "Values to try"), ("metric", "Rank by"), ("budget", "Time to spend")],
    tool: Tool::new("reliability_tune", "race"),
    ..Command::measuring::<options::Options>(DocumentKind::of::<Tuning, TuningAnswer>(answer::KIND))
};

impl Document for Tuning {
    fn header(&self) -> &Header {
        &self.header
    }

    fn command(&self) -> &'static str {
        COMMAND.name
    }

    fn brief(&self) -> serde_json::Value {
        serde_json::json!(self.answer)
    }

    fn withhold_verdicts(&mut self) {
        self.header.withhold_verdicts();
        (self.answer.verdict, self.answer.recommended) = Default::default();
    }

    fn advice(&self) -> &'static str {
        "Read sentence. If the verdict is confirmed, put tuning.recommended into the server's settings."
    }

    fn rows(&self) -> Rows {
        view::rows(&self.answer)
    }

    fn figures_so_far(&self) -> Vec<Part> {
        vec![view::table(&self.answer).into()]
    }
}
