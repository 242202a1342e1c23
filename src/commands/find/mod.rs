//! `kneepoint find`: the search for a limit. Its strategy is the engine's, since other commands begin with it.

use super::shared::capacity::{self, Gate};
use super::shared::command::{Command, Measure, Prepared, Requester, Tool, Topic};
use super::shared::options::{PROFILE, TRIALS};
use super::shared::preview;
use crate::experiment::Experiment;
use crate::plan::duration::Length;
use crate::plan::values::{self, Percent, one_of};
use crate::report::Parameter;
use crate::report::view::{Block, run};
use crate::{Find, Plan, Result};

pub const COMMAND: Command = Command {
    name: "find",
    summary: "Search for the highest load within a latency limit",
    topic: Topic::Capacity,
    examples: &[
        (
            "Start a fresh server for each trial, and find the rate that one URL takes",
            "find --p99-ms 50 --url http://127.0.0.1:{{port}}/health -- ./server --port {{port}}",
        ),
        ("Find how many clients a plan's server takes within its objectives", "find plan.toml --by clients"),
        ("Also see which functions take the time at the limit", "find plan.toml --profile --report limit.html"),
        ("Take longer, for a closer answer", "find plan.toml --precision 2% --budget 5m"),
        ("Fail a CI job unless the server takes 2,000 a second", "find plan.toml --require 2000 --history runs"),
    ],
    takes: &[TRIALS, PROFILE],
    helps: &[
        ("max_in_flight", "The most connections that the search may choose [default: 1024]"),
        ("duration", "The window that confirms an end [default: a twentieth of the budget, from 1 to 10]"),
    ],
    question: "How much load does it take?",
    form: &[("p99_ms", "Latency limit in ms"), ("budget", "Time for each workload")],
    tool: Tool { argument: "search", ..Tool::new("reliability_find_limit", "search") },
    ..Command::measuring::<Options>(capacity::KIND)
};

#[derive(clap::Args)]
#[command(next_help_heading = "The search")]
struct Options {
    /// The p99 latency that every operation must meet [default: the plan's objectives]
    #[arg(long, value_name = "MS", value_parser = values::number)]
    p99_ms: Option<f64>,
    /// Search operations a second, or clients that each wait for their reply [default: rate; users if the plan has think time]
    #[arg(long, value_name = "LOAD", value_parser = one_of::<Parameter>(&["rate", "clients", "users"]))]
    by: Option<Parameter>,
    /// The lowest load to try [default: the lowest that the budget has time to measure]
    #[arg(long, value_name = "N", value_parser = values::number)]
    from: Option<f64>,
    /// The highest load to try [default: the policy's ceiling; 1024 clients or 10000 users at most]
    #[arg(long, value_name = "N", value_parser = values::number)]
    to: Option<f64>,
    /// How close the load that fails must come to the one that passes [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, allow_hyphen_values = true)]
    precision: Option<Percent>,
    /// The most time for each workload, such as 90s or 5m [default: 2m, and more if the plan has think time]
    #[arg(long, value_name = "TIME", value_parser = values::length, allow_hyphen_values = true)]
    budget: Option<Length>,
    #[command(flatten)]
    gate: Gate,
}

impl Measure for Options {
    fn prepare(self, mut plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        let Self { p99_ms, by, from, to, precision, budget, gate } = self;
        let (precision, budget) = (precision.map(|share| share.0), budget.map(|length| length.0));
        plan.overrides.find = Some(Find { by, p99_ms, from, to, precision, budget });
        Ok(Prepared { preview, ..gate.prepare_capacity(&plan, requester)? })
    }
}

fn preview(experiment: &Experiment) -> Vec<Block> {
    let config = experiment.config();
    let terms = run::search_terms(config.search().unwrap_or_default(), config);
    let mut blocks = preview::budgeted(format!("Search of {}", config.target), terms, experiment);
    blocks.insert(1, Block::SmallPrint(run::design(config)));
    blocks
}
