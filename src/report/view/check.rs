//! A check: each call with its request and its reply.

use super::{Block, Note, Summary, Tone, notes, run};
use crate::analysis::Check;
use crate::humanize;
use crate::record::CheckedCall;

/// The rest of an excerpt is in the JSON.
const MOST_REQUEST_LINES: usize = 16;
const MOST_REPLY_LINES: usize = 8;

pub fn summary(check: &Check) -> Summary {
    Summary { opening: vec![Block::Title(title(check))], details: details(check), ..Summary::default() }
}

pub fn title(check: &Check) -> String {
    format!("Check of {}", check.preflight.target)
}

pub fn details(check: &Check) -> Vec<Block> {
    let preflight = &check.preflight;
    let mut blocks = vec![Block::SmallPrint(format!(
        "The server was ready for load after {}. Requests are marked > and replies <.",
        humanize::latency(preflight.ready_ms)
    ))];
    blocks.extend(preflight.calls.iter().flat_map(call));
    blocks.extend(notes(preflight.findings.iter().map(|finding| Note::new(Tone::Bad, "Finding", finding))));
    blocks.push(Block::Notes(vec![run::cleanup(preflight.cleanup_complete), result(check)]));
    blocks
}

pub fn outcome(call: &CheckedCall) -> Note {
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

pub fn result(check: &Check) -> Note {
    Note::new(if check.passed { Tone::Good } else { Tone::Bad }, "Result", &check.sentence)
}
