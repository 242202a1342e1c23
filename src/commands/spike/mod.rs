//! `kneepoint spike`: whether a server comes back after a burst.

mod analysis;
mod answer;
#[cfg(test)]
pub(super) mod tests;
mod view;

use super::shared::command::{Command, DocumentKind, Measure, Prepared, Requester, Tool, Topic};
use super::shared::long_trial::{self, MAX_IN_FLIGHT, Steady};
use super::shared::options::{ONE_WORKLOAD, TRIALS};
use crate::plan::values;
use crate::record::SteadyLoad;
use crate::report::csv::Rows;
use crate::report::html::{Part, live};
use crate::report::view::names;
use crate::report::{Document, Header};
use crate::{Plan, Result};
use answer::{Spike, SpikeAnswer};

const BURST_MS: f64 = 5_000.0;
const AROUND_THE_BURST_MS: f64 = 30_000.0;

pub const COMMAND: Command = Command {
    name: "spike",
    summary: "Say whether a server comes back after a burst, and how soon",
    topic: Topic::Holding,
    examples: &[
        ("Find the limit, send twice that for 5 s, and time the recovery", "spike --report spike.html"),
        ("Choose the rates yourself", "spike plan.toml --rate 500 --peak 3000 --spike-secs 10 --duration-secs 60"),
    ],
    takes: &[TRIALS],
    helps: &[
        MAX_IN_FLIGHT,
        ONE_WORKLOAD,
        ("duration", "The length of the steady load before the burst, and again after it [default: 30]"),
    ],
    question: "Does it come back after a burst?",
    form: &[
        ("rate", "Requests a second"),
        ("peak", "Requests a second in the burst"),
        ("spike_secs", "Seconds of burst"),
        ("duration_secs", "Seconds before and after it"),
    ],
    tool: Tool::new("reliability_spike", "spike"),
    ..Command::measuring::<Options>(DocumentKind::of::<Spike, SpikeAnswer>(answer::KIND))
};

#[derive(clap::Args)]
#[command(next_help_heading = "The burst")]
struct Options {
    /// The burst's operations a second [default: twice the server's limit]
    #[arg(long, value_name = "N", value_parser = values::number)]
    peak: Option<f64>,
    /// The burst's length [default: 5]
    #[arg(long, value_name = "S", value_parser = values::seconds)]
    spike_secs: Option<std::time::Duration>,
    #[command(flatten)]
    steady: Steady,
}

impl Measure for Options {
    fn prepare(self, plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        let burst_ms = Some(self.spike_secs.map_or(BURST_MS, |length| length.as_secs_f64() * 1e3));
        let usual = SteadyLoad { steady_ms: AROUND_THE_BURST_MS, burst_ms, peak: self.peak, ..SteadyLoad::default() };
        self.steady.prepare_trial(usual, plan, requester, analysis::spike)
    }
}

impl Document for Spike {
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
