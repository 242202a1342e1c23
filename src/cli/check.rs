//! `kneepoint check`: each call's answer, before a long run depends on it.

use super::console;
use super::exit::Exit;
use super::machine::Machine;
use super::signals::Interruption;
use crate::report::view::{self, Block, Note, Tone};
use crate::service::{CheckedCall, Preflight, Subject};
use crate::{Result, humanize};

/// The rest of an excerpt is in the JSON.
const MOST_REQUEST_LINES: usize = 16;
const MOST_REPLY_LINES: usize = 8;

#[derive(Debug, clap::Args)]
// A check measures nothing, so any build may make one.
#[command(mut_arg("allow_debug", |flag| flag.hide(true)))]
pub(super) struct Args {
    /// Print JSON, and nothing else, on standard output
    #[arg(long)]
    json: bool,
    /// Show each request and reply whole, with the reply's status and headers
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    machine: Machine,
}

pub(super) fn run(args: Args) -> Result<Exit> {
    let service = args.machine.service()?;
    let interruption = Interruption::watch(console::note)?;
    let checked = service.check(args.subject, interruption.cancel.clone(), &console::note).and_then(|mut preflight| {
        if !args.full {
            preflight.calls.iter_mut().for_each(|call| call.full = None);
        }
        if args.json { console::print_json(&preflight) } else { console::print_blocks(&blocks(&preflight)) }?;
        let failed = failed_calls(&preflight) > 0 || !preflight.cleanup_complete;
        Ok(Exit::Finding.when(!preflight.findings.is_empty()).max(Exit::CouldNotMeasure.when(failed)))
    });
    Ok(interruption.exit(checked))
}

fn failed_calls(preflight: &Preflight) -> u64 {
    preflight.calls.iter().filter(|call| call.error.is_some()).count() as u64
}

fn blocks(preflight: &Preflight) -> Vec<Block> {
    let mut blocks = vec![
        Block::Title(format!("Check of {}", preflight.target)),
        Block::SmallPrint(format!(
            "The server was ready for load after {}. Requests are marked > and replies <.",
            humanize::latency(preflight.ready_ms)
        )),
    ];
    blocks.extend(preflight.calls.iter().flat_map(call));
    blocks.extend(view::notes(preflight.findings.iter().map(|finding| Note::new(Tone::Bad, "Finding", finding))));
    blocks.push(Block::Notes(vec![result(preflight), view::run::cleanup(preflight.cleanup_complete)]));
    blocks
}

fn call(call: &CheckedCall) -> Vec<Block> {
    let label = format!("{} {}", call.role.replace('_', " "), call.name);
    let status = call.status.map(|status| format!(", status {status}")).unwrap_or_default();
    let elapsed = humanize::latency(call.elapsed_ms);
    let outcome = match (&call.error, call.selected.as_ref().filter(|selected| **selected != call.reply)) {
        (Some(error), _) => Note::new(Tone::Bad, label, format!("failed after {elapsed}: {error}")),
        (None, Some(selected)) => Note::new(Tone::Good, label, format!("ok in {elapsed}{status}, selected {selected}")),
        (None, None) => Note::new(Tone::Good, label, format!("ok in {elapsed}{status}")),
    };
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
    vec![Block::Notes([outcome].into_iter().chain(remark).collect()), Block::Verbatim(dialogue)]
}

fn first_lines(text: &str, most: usize) -> String {
    let mut lines: Vec<&str> = text.lines().collect();
    if lines.len() > most {
        lines.splice(most - 1.., ["…"]);
    }
    lines.join("\n")
}

fn result(preflight: &Preflight) -> Note {
    let calls = humanize::counted(preflight.calls.len() as u64, "call");
    match (failed_calls(preflight), humanize::counted(preflight.findings.len() as u64, "finding")) {
        (0, _) if preflight.findings.is_empty() => {
            Note::new(Tone::Good, "Result", format!("{calls} succeeded; no findings"))
        }
        (0, findings) => Note::new(Tone::Bad, "Result", format!("{findings} in {calls}")),
        (failed, _) if preflight.findings.is_empty() => {
            Note::new(Tone::Bad, "Result", format!("{failed} of {calls} failed"))
        }
        (failed, findings) => Note::new(Tone::Bad, "Result", format!("{failed} of {calls} failed; {findings}")),
    }
}
