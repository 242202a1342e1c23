//! The smallest command, which only the tests have: one trial, and whether its server was quick.

mod tests;

use super::shared::command::{Command, DocumentKind, Measure, Prepared, Requester, Tool, Topic};
use super::shared::options::TRIALS;
use crate::experiment::strategy::Sweep;
use crate::plan::values;
use crate::record::Run;
use crate::report::overview::{Overview, View, verdict_cell};
use crate::report::view::{Block, Cell, Column, Table};
use crate::report::{Document, Header, Outcome};
use crate::{Plan, Result};

pub const COMMAND: Command = Command {
    name: "example",
    summary: "Say whether one client gets enough answers",
    topic: Topic::Capacity,
    examples: &[("Ask for five", "example --least 5")],
    takes: &[TRIALS],
    question: "Does it answer enough?",
    form: &[("least", "Answers needed")],
    tool: Tool::new("reliability_example", "example"),
    ..Command::measuring::<Options>(DocumentKind::of::<Answers, u64>("answers"))
};

#[derive(clap::Args)]
struct Options {
    /// The fewest answers that pass [default: 1]
    #[arg(long, value_name = "N", value_parser = values::whole::<u64>)]
    least: Option<u64>,
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Answers {
    #[serde(flatten)]
    header: Header,
    count: u64,
}

impl Measure for Options {
    fn prepare(self, mut plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        (plan.overrides.levels, plan.overrides.repeat) = (Some(vec![1]), Some(1));
        let variant = requester.runner.variant("", &plan, &|settings| settings.list())?;
        let strategy = Sweep::new(variant.config());
        Ok(Prepared::new(requester.runner.admit(vec![variant], strategy)?, move |runs| Ok(self.analyse(&runs[0]))))
    }
}

impl Options {
    fn analyse(&self, run: &Run) -> Answers {
        let count = run.trials.iter().map(|trial| trial.counts.completed).sum();
        let is_enough = count >= self.least.unwrap_or(1);
        let mut header = Header::of("answers", run, Vec::new());
        header.sentence = if is_enough { "Enough answers came." } else { "Too few answers came." }.into();
        header.conclude(if is_enough { Outcome::Passed } else { Outcome::FellShort });
        Answers { header, count }
    }
}

impl Document for Answers {
    fn header(&self) -> &Header {
        &self.header
    }

    fn command(&self) -> &'static str {
        COMMAND.name
    }

    fn brief(&self) -> serde_json::Value {
        self.count.into()
    }
}

impl View for Answers {
    fn overview(&self) -> Overview<'_> {
        let table = Table::new([Column::figure("answers")], [vec![Cell::from(self.count.to_string())]]);
        Overview {
            details: vec![Block::Table(table)],
            ..Overview::new(&self.header, "Answers".into(), verdict_cell(self.header.result))
        }
    }
}
