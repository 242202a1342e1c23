//! `kneepoint outage`: what a server does when one of its services is slow, or gone.

mod analysis;
mod answer;
mod cases;
mod judgement;
mod operations;
mod options;
mod strategy;
#[cfg(test)]
pub(super) mod tests;
mod view;
mod words;

use super::shared::command::{Command, DocumentKind, Tool, Topic};
use super::shared::long_trial::MAX_IN_FLIGHT;
use super::shared::options::TRIALS;
use crate::report::csv::Rows;
use crate::report::{Document, Header};
use answer::{Outage, OutageAnswer};

pub const COMMAND: Command = Command {
    name: "outage",
    summary: "Say what a server does when one of its services is slow, or gone",
    topic: Topic::Holding,
    examples: &[
        ("Try each service with each fault", "outage --report outage.html"),
        ("Kill the database under 100 requests a second", "outage plan.toml --service db --fault restart --rate 100"),
        ("See whether a call times out within 20 s", "outage --service rates --fault stall --fault-secs 20"),
    ],
    takes: &[TRIALS],
    helps: &[
        MAX_IN_FLIGHT,
        ("workloads", "The one workload to run [default: the one with the most operations, or else a mix of all]"),
        ("duration", "How long to watch after each fault [default: 10, and 30 in a second trial if that is too short]"),
    ],
    question: "What if a service fails?",
    form: &[("service", "Services"), ("fault", "Faults"), ("rate", "Requests a second"), ("budget", "Time to spend")],
    tool: Tool::new("reliability_outage", "outage"),
    ..Command::measuring::<options::Options>(DocumentKind::of::<Outage, OutageAnswer>(answer::KIND))
};

impl Document for Outage {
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
        self.answer = Default::default();
        self.trials.clear();
    }

    fn advice(&self) -> &'static str {
        "Report the sentence of each of outage.faults, and outage.not_tried. After a fix, ask again with that one service \
         and fault."
    }

    fn rows(&self) -> Rows {
        view::rows(&self.answer)
    }
}
