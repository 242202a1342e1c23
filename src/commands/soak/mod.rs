//! `kneepoint soak`: whether a server leaks or slows down under a long, steady load.

mod analysis;
mod answer;
mod growth;
#[cfg(test)]
pub(super) mod tests;
mod view;

use super::shared::command::{Command, DocumentKind, Measure, Prepared, Requester, Tool, Topic};
use super::shared::long_trial::{self, MAX_IN_FLIGHT, Steady};
use super::shared::options::{ONE_WORKLOAD, TRIALS};
use crate::record::SteadyLoad;
use crate::report::csv::Rows;
use crate::report::html::{Part, live};
use crate::report::view::names;
use crate::report::{Document, Header};
use crate::{Plan, Result};
use answer::{Soak, SoakAnswer};

const LENGTH_MS: f64 = 600_000.0;

pub const COMMAND: Command = Command {
    name: "soak",
    summary: "Say whether a server leaks or slows down under a steady load",
    topic: Topic::Holding,
    examples: &[
        ("Hold 60% of the limit for ten minutes", "soak --report soak.html"),
        ("Hold 200 a second overnight", "soak plan.toml --rate 200 --duration-secs 28800"),
    ],
    takes: &[TRIALS],
    helps: &[MAX_IN_FLIGHT, ONE_WORKLOAD, ("duration", "The soak's length, up to a day [default: 600]")],
    question: "Does it wear out?",
    form: &[("rate", "Requests a second"), ("duration_secs", "Seconds")],
    tool: Tool::new("reliability_soak", "soak"),
    ..Command::measuring::<Steady>(DocumentKind::of::<Soak, SoakAnswer>(answer::KIND))
};

impl Measure for Steady {
    fn prepare(self, plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        self.prepare_trial(
            SteadyLoad { steady_ms: LENGTH_MS, ..SteadyLoad::default() },
            plan,
            requester,
            analysis::soak,
        )
    }
}

impl Document for Soak {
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
    }

    fn rows(&self) -> Rows {
        long_trial::view::rows(&self.record.timeline, &names::serialised(self.answer.verdict))
    }

    fn figures_so_far(&self) -> Vec<Part> {
        self.record.search.iter().flat_map(live::workload).collect()
    }
}
