//! `kneepoint check`: each call's answer, before a long run depends on it.

mod view;

use super::shared::command::{Command, DocumentKind, Measure, Prepared, Requester, Tool, Topic};
use crate::analysis::calls::words;
use crate::humanize::counted;
use crate::record::{CallCounts, CheckedCall, Run};
use crate::report::csv::Rows;
use crate::report::view::Block;
use crate::report::{BudgetVerdict, Document, Header, Outcome, Warning, first_few};
use crate::{Plan, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const SCHEMA: u32 = 2;
const KIND: DocumentKind = DocumentKind::of::<Check, CheckAnswer>("check");

pub const COMMAND: Command = Command {
    name: "check",
    summary: "Make each call once, and show what came back",
    topic: Topic::Plans,
    examples: &[
        ("Try capacity.toml before a long run", "check"),
        ("Try another build of the server", "check plan.toml --var bin=target/release/server"),
    ],
    question: "Does the plan work?",
    tool: Tool { waits: true, ..Tool::new("reliability_check_plan", "check") },
    ..Command::measuring::<Options>(DocumentKind { reader: KIND.reader.with_schema(SCHEMA as u64), ..KIND })
};

#[derive(clap::Args)]
struct Options {
    /// Show each request and reply whole, with the reply's status and headers
    #[arg(long)]
    full: bool,
}

impl Measure for Options {
    fn prepare(self, plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        let mut experiment = requester.runner.admit_preflight(&plan)?;
        experiment.variants[0].trials.counts_calls = true;
        let mut prepared = Prepared::new(experiment, move |mut runs| check(runs.remove(0), self.full));
        prepared.preview = |experiment| {
            let title = Block::Title(format!("Check of {}", experiment.config().target));
            let then =
                if experiment.config().limits_calls() { " Then the calls are counted, for their budgets." } else { "" };
            vec![title, Block::Text(format!("Each call is made once, and the server gets no load.{then}"))]
        };
        Ok(prepared)
    }
}

/// Whether each call of a plan works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Check {
    #[serde(flatten)]
    header: Header,
    /// Every call succeeded, there was no finding, and every budget of calls was met.
    passed: bool,
    target: String,
    plan_file: Option<String>,
    /// From the first setup step until the server was ready and seeded.
    ready_ms: f64,
    calls: Vec<CheckedCall>,
    /// What each operation's one request asked of each service, with cold caches and pools.
    #[serde(default)]
    service_calls: Vec<ServiceCallTotal>,
    /// What the server uses that Kneepoint cannot see into, in plain English.
    #[serde(default)]
    unseen: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct ServiceCallTotal {
    operation: String,
    service: String,
    calls: u64,
}

#[derive(Serialize, JsonSchema)]
struct CheckAnswer<'a> {
    /// Every call succeeded, there was no finding, and every budget of calls was met.
    passed: bool,
    /// The result in plain English.
    sentence: &'a str,
    calls: &'a [CheckedCall],
    service_calls: &'a [ServiceCallTotal],
    /// What the server uses that Kneepoint cannot see into.
    unseen: &'a [String],
    /// The first 20 broken invariants.
    findings: Vec<String>,
}

fn check(mut run: Run, keeps_full_calls: bool) -> Result<Check> {
    let mut preflight = run.take_preflight()?;
    if !keeps_full_calls {
        for call in &mut preflight.calls {
            call.full = None;
        }
    }
    let failed = preflight.calls.iter().filter(|call| call.error.is_some()).count();
    let calls = counted(preflight.calls.len() as u64, "call");
    let sentence = match (failed, preflight.findings.len() as u64) {
        (0, 0) => format!("{calls} succeeded; no findings"),
        (0, findings) => format!("{} in {calls}", counted(findings, "finding")),
        (_, 0) => format!("{failed} of {calls} failed"),
        (_, findings) => format!("{failed} of {calls} failed; {}", counted(findings, "finding")),
    };
    // The usual warnings are about figures, and there are none.
    let mut header = Header {
        schema: SCHEMA,
        sentence,
        warnings: Warning::of_unknown_routes(&preflight.unknown_routes).into_iter().collect(),
        ..Header::of(KIND.reader.kind, &run, preflight.findings)
    };
    header.conclude(if failed == 0 { Outcome::Passed } else { Outcome::CouldNotMeasure });
    let keeps_budgets = header.call_budgets.iter().all(|budget| budget.verdict == BudgetVerdict::Met);
    let (passed, target, plan_file) =
        (failed == 0 && header.gates_passed && keeps_budgets, run.config.target, run.config.plan_file);
    let (service_calls, unseen) =
        (totals(&preflight.counts), preflight.counts.unseen.iter().map(words::unseen).collect());
    Ok(Check {
        header,
        passed,
        target,
        plan_file,
        ready_ms: preflight.ready_ms,
        calls: preflight.calls,
        service_calls,
        unseen,
    })
}

fn totals(counts: &CallCounts) -> Vec<ServiceCallTotal> {
    let mut totals = Vec::new();
    for operation in &counts.operations {
        for service in &counts.services {
            let all = operation.requests.iter().flat_map(|request| &request.calls);
            let calls = all.filter(|call| call.statement.service == *service).count() as u64;
            if calls > 0 {
                totals.push(ServiceCallTotal { operation: operation.name.clone(), service: service.clone(), calls });
            }
        }
    }
    totals
}

impl Check {
    fn findings(&self) -> Vec<String> {
        self.header.findings.iter().map(|finding| format!("{}: {}", finding.invariant, finding.message)).collect()
    }
}

impl Document for Check {
    fn header(&self) -> &Header {
        &self.header
    }

    fn command(&self) -> &'static str {
        COMMAND.name
    }

    fn brief(&self) -> serde_json::Value {
        let (sentence, findings) = (&self.header.sentence, first_few(&self.findings()));
        serde_json::json!(CheckAnswer {
            passed: self.passed,
            sentence,
            calls: &self.calls,
            service_calls: &self.service_calls,
            unseen: &self.unseen,
            findings
        })
    }

    fn advice(&self) -> &'static str {
        if self.passed {
            "The plan works. reliability_find_limit measures how much load the server takes, and \
             reliability_compare_builds with a base_ref whether your change made it slower."
        } else {
            "Read check.sentence, check.findings and each call's error, correct the plan or the server, and check again."
        }
    }

    fn rows(&self) -> Rows {
        Rows::of(view::row(&CheckedCall::default()), self.calls.iter().map(view::row))
    }

    fn subject(&self) -> (&str, Option<&str>) {
        (&self.target, self.plan_file.as_deref())
    }
}
