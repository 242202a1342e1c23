//! `kneepoint run`: every value of a list of loads. Its strategy is the engine's, since the library offers it too.

use super::shared::capacity::{self, Gate};
use super::shared::command::{Command, Measure, Prepared, Requester, Tool, Topic};
use super::shared::options::{LIST_OF_LOADS, OTHER_KINDS_OF_RUN, PROFILE, TRIALS};
use crate::{Plan, Result};

pub const COMMAND: Command = Command {
    name: "run",
    summary: "Measure a list of loads, and show where latency turns up",
    topic: Topic::Capacity,
    examples: &[
        ("Take a first look, and keep a page with charts", "run --quick --report quick.html"),
        (
            "Start a fresh server for each trial, and GET one URL",
            "run --quick --url http://127.0.0.1:{{port}}/health -- ./server --port {{port}}",
        ),
        ("Find the arrival rate at which latency turns", "run plan.toml --rates 500,1000,2000,4000"),
        ("Follow a run in a browser", "run plan.toml --watch"),
        ("See how long a plan would take", "run plan.toml --dry-run"),
        ("Fail a CI job unless 16 clients qualify", "run plan.toml --require 16 --report junit.xml"),
    ],
    takes: &[TRIALS, LIST_OF_LOADS, PROFILE, OTHER_KINDS_OF_RUN],
    question: "How does latency climb with the load?",
    form: &[
        ("rates", "Requests a second"),
        ("levels", "Or numbers of clients"),
        ("duration_secs", "Seconds at each load"),
        ("repeat", "Trials at each load"),
    ],
    tool: Tool::new("reliability_run_capacity", "run"),
    ..Command::measuring::<Gate>(capacity::KIND)
};

impl Measure for Gate {
    fn prepare(self, plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        self.prepare_capacity(&plan, requester)
    }
}
