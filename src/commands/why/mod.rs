//! `kneepoint why`: the query, the pool or the lock behind a server's limit.

mod analysis;
mod answer;
mod charts;
mod options;
mod strategy;
mod summary;
#[cfg(test)]
pub(super) mod tests;
mod view;

use super::shared::command::{Command, DocumentKind, Tool, Topic};
use super::shared::options::TRIALS;
use crate::report::csv::Rows;
use crate::report::html::{Part, live};
use crate::report::{Document, Header, Profile};
use answer::{Diagnosis, DiagnosisAnswer};

pub const COMMAND: Command = Command {
    name: "why",
    summary: "Name the query, the pool or the lock behind the limit",
    topic: Topic::Cause,
    examples: &[
        ("List what each operation asks of the database, in seconds", "why --calls"),
        ("Find the limit, and split an operation's time there", "why --report why.html"),
        ("Split the time at a load of your own", "why plan.toml --mixes checkout --rate 200"),
    ],
    takes: &[TRIALS],
    helps: &[
        ("workloads", "The one workload to load [default: the one with the most operations, and of those the slowest]"),
        ("duration", "The window in which the calls are watched [default: a tenth of the budget, from 2 to 10]"),
        ("max_in_flight", "The most connections [default: 1024]"),
    ],
    question: "Why does it stop there?",
    form: &[("calls", "Only count the calls"), ("rate", "Requests a second"), ("budget", "Time to spend")],
    tool: Tool::new("reliability_why", "why"),
    ..Command::measuring::<options::Options>(DocumentKind::of::<Diagnosis, DiagnosisAnswer>(answer::KIND))
};

impl Document for Diagnosis {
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
        self.answer.causes.clear();
    }

    fn advice(&self) -> &'static str {
        "Read diagnosis.causes, the costliest first, and diagnosis.unseen. Mend the first cause, and call reliability_compare_builds \
         with a base_ref to see what that gained."
    }

    fn rows(&self) -> Rows {
        view::rows(self)
    }

    fn figures_so_far(&self) -> Vec<Part> {
        self.search.iter().flat_map(live::workload).collect()
    }

    fn profiles(&self) -> &[Profile] {
        &self.profiles
    }
}
