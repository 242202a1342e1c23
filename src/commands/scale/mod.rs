//! `kneepoint scale`: how each operation's cost grows with the data, with a variable, or with a service's distance.

mod analysis;
mod answer;
mod blind_spots;
mod charts;
mod curve;
mod delay;
mod observations;
mod options;
mod sizes;
mod source;
mod strategy;
mod summary;
#[cfg(test)]
pub(super) mod tests;
mod view;

use super::shared::command::{Command, DocumentKind, Tool, Topic};
use crate::report::csv::Rows;
use crate::report::html::Part;
use crate::report::{Document, Header, Profile};
use answer::{Scaling, ScalingAnswer};

pub const COMMAND: Command = Command {
    name: "scale",
    summary: "Say what gets slow with more data, or with a database further away",
    topic: Topic::Capacity,
    examples: &[
        ("Multiply the rows of the plan's database", "scale --grow 1,10,100,1000"),
        ("Raise the plan's {{var.page_size}}", "scale --over page_size=10,100,1000"),
        ("Move the service db away", "scale --over delay.db=0ms,0.5ms,2ms"),
    ],
    takes: &[&[
        "workloads",
        "duration",
        "warmup",
        "pause",
        "threads",
        "pin",
        "read_p95_ms",
        "write_p95_ms",
        "allow_debug",
    ]],
    helps: &[
        ("workloads", "The workloads whose operations are measured [default: the plan's choice, or all]"),
        (
            "duration",
            "Each trial's window, which slow operations lengthen [default: from 0.3 to 5, as the budget allows]",
        ),
        ("warmup", "Unmeasured requests before the window [default: the plan's setting, or as long as the window]"),
    ],
    question: "Will it still be fast in production?",
    form: &[("grow", "Times today's data"), ("over", "Or a variable or a delay"), ("budget", "Time to spend")],
    tool: Tool::new("reliability_scale", "scale"),
    ..Command::measuring::<options::Options>(DocumentKind::of::<Scaling, ScalingAnswer>(answer::KIND))
};

impl Document for Scaling {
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
        self.answer.verdict = Default::default();
        for operation in &mut self.answer.operations {
            let (name, costs) = (std::mem::take(&mut operation.name), std::mem::take(&mut operation.costs));
            *operation = answer::OperationScaling { name, costs, ..Default::default() };
        }
    }

    fn advice(&self) -> &'static str {
        "Read scaling.operations, the worst first. Mend the statement or the function that grows, and ask again. Nothing is \
         known past the largest size."
    }

    fn rows(&self) -> Rows {
        view::rows(&self.answer)
    }

    fn figures_so_far(&self) -> Vec<Part> {
        vec![view::costs(&self.answer).into()]
    }

    fn profiles(&self) -> &[Profile] {
        &self.profiles
    }
}
