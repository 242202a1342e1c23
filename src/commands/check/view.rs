//! A check: each call with its request and its reply.

use super::Check;
use crate::humanize;
use crate::record::CheckedCall;
use crate::report::csv::{Record, number, plain, text};
use crate::report::html::{Headline, Page, Part};
use crate::report::junit::{TestSuite, noted, suite};
use crate::report::view::{Block, Cell, Note, Summary, Tone, figures, notes, run};
use crate::report::{BudgetVerdict, Layout};

/// The rest of an excerpt is in the JSON.
const MOST_REQUEST_LINES: usize = 16;
const MOST_REPLY_LINES: usize = 8;

impl Layout for Check {
    fn summary(&self) -> Summary {
        Summary { opening: vec![Block::Title(title(self))], details: details(self), ..Summary::default() }
    }

    fn page(&self) -> Page {
        let verdict = Cell::toned(result(self).tone, if self.passed { "passed" } else { "failed" });
        let sentence = format!("{}.", self.header.sentence.trim_end_matches('.'));
        let headline = Headline { name: "Result".into(), section: None, figures: vec![("", verdict)], sentence };
        let parts = vec![Part::Answers(vec![headline]), Part::Blocks(details(self))];
        Page { title: title(self), byline: vec![figures::time(&self.header.started_at)], parts }
    }

    fn test_suites(&self) -> Vec<TestSuite> {
        let calls = self.calls.iter().map(outcome).map(|note| noted(&note.label, &note));
        let findings = self.findings().into_iter().map(|text| noted("correctness", &Note::new(Tone::Bad, "", text)));
        let cleanup = noted("cleanup", &run::cleanup(self.header.cleanup_complete));
        vec![suite("check", &self.header.sentence, calls.chain(findings).chain([cleanup]))]
    }
}

fn title(check: &Check) -> String {
    format!("Check of {}", check.target)
}

fn details(check: &Check) -> Vec<Block> {
    let mut blocks = vec![Block::SmallPrint(format!(
        "The server was ready for load after {}. Requests are marked > and replies <.",
        humanize::latency(check.ready_ms)
    ))];
    blocks.extend(check.calls.iter().flat_map(call));
    let unseen = check.unseen.iter().map(|sentence| Note::new(Tone::Doubt, "Not seen", sentence));
    blocks.extend(notes(service_calls(check).into_iter().chain(unseen)));
    let met = check.header.call_budgets.iter().filter(|budget| budget.verdict == BudgetVerdict::Met);
    blocks.extend(notes(met.map(run::call_budget)));
    blocks.extend(notes(check.findings().iter().map(|finding| Note::new(Tone::Bad, "Finding", finding))));
    blocks.extend(run::warnings(&check.header.warnings));
    blocks.push(Block::Notes(vec![run::cleanup(check.header.cleanup_complete), result(check)]));
    blocks
}

fn service_calls(check: &Check) -> Option<Note> {
    let mut parts = Vec::new();
    for totals in check.service_calls.chunk_by(|a, b| a.operation == b.operation) {
        let each =
            totals.iter().map(|total| format!("{} to {}", humanize::counted(total.calls, "call"), total.service));
        parts.push(format!("{} made {}", totals[0].operation, humanize::list(each)));
    }
    let text =
        format!("On a cold server, {}. `kneepoint why --calls` lists the calls of a warm one.", parts.join("; "));
    (!parts.is_empty()).then(|| Note::plain("Services", text))
}

fn outcome(call: &CheckedCall) -> Note {
    let label = format!("{} {}", call.role.replace('_', " "), call.name);
    let status = call.status.map(|status| format!(", status {status}")).unwrap_or_default();
    let elapsed = humanize::latency(call.elapsed_ms);
    match (&call.error, call.selected.as_ref().filter(|selected| **selected != call.reply)) {
        (Some(error), _) => Note::new(Tone::Bad, label, format!("failed after {elapsed}: {error}")),
        (None, Some(selected)) => Note::new(Tone::Good, label, format!("ok in {elapsed}{status}, selected {selected}")),
        (None, None) => Note::new(Tone::Good, label, format!("ok in {elapsed}{status}")),
    }
}

fn call(call: &CheckedCall) -> Vec<Block> {
    let (request, reply) = match &call.full {
        None => (
            first_lines(call.request.as_deref().unwrap_or(""), MOST_REQUEST_LINES),
            first_lines(&call.reply, MOST_REPLY_LINES),
        ),
        Some(full) => {
            let status = call.status.map(|status| format!("status {status}\n"));
            let headers = full.headers.iter().map(|(name, value)| format!("{name}: {value}\n"));
            let head: String = status.into_iter().chain(headers).collect();
            let gap = if head.is_empty() || full.reply.is_empty() { "" } else { "\n" };
            (full.request.clone().unwrap_or_default(), format!("{head}{gap}{}", full.reply))
        }
    };
    let sent = request.lines().map(|line| format!("> {line}\n"));
    let dialogue = sent.chain(reply.lines().map(|line| format!("< {line}\n"))).collect();
    let remark = call.remark.iter().map(|remark| Note::new(Tone::Doubt, "Note", remark));
    vec![Block::Notes([outcome(call)].into_iter().chain(remark).collect()), Block::Verbatim(dialogue)]
}

fn first_lines(text: &str, most: usize) -> String {
    let mut lines: Vec<&str> = text.lines().collect();
    if lines.len() > most {
        lines.splice(most - 1.., ["…"]);
    }
    lines.join("\n")
}

fn result(check: &Check) -> Note {
    Note::new(if check.passed { Tone::Good } else { Tone::Bad }, "Result", &check.header.sentence)
}

pub fn row(call: &CheckedCall) -> Record {
    vec![
        ("role", text(&call.role)),
        ("name", text(&call.name)),
        ("elapsed_ms", number(Some(call.elapsed_ms))),
        ("status", plain(call.status)),
        ("selected", text(call.selected.as_deref().unwrap_or_default())),
        ("error", text(call.error.as_deref().unwrap_or_default())),
    ]
}
