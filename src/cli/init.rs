//! `kneepoint init`: writes a plan for the project in a folder, or a starter plan that runs as it is.

use super::exit::Exit;
use super::import::listing;
use super::machine::Machine;
use super::signals::Interruption;
use super::stdio;
use crate::Result;
use crate::humanize::{command_line, counted, list, printable};
use crate::plan::DEFAULT_PLAN;
use crate::service::ProjectPlan;
use crate::service::starters::{Files, Kind};
use clap::ValueHint;
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub(super) struct InitArgs {
    /// A starter to write; without one, the project in the plan's folder is read
    kind: Option<Kind>,
    /// Where to write the starter
    #[arg(conflicts_with = "output")]
    file: Option<PathBuf>,
    /// Where to write the plan; an existing file is never replaced [default: capacity.toml]
    #[arg(short, long, value_name = "PLAN", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// Print the plan, and neither write nor start anything
    #[arg(long)]
    dry_run: bool,
    /// Print JSON, and nothing else, on standard output
    #[arg(long, conflicts_with = "kind")]
    json: bool,
    #[command(flatten)]
    machine: Machine,
}

pub(super) fn run(InitArgs { kind, file, output, dry_run, json, machine }: InitArgs) -> Result<Exit> {
    let plan = file.or(output).unwrap_or(DEFAULT_PLAN.into());
    if let Some(kind) = kind {
        let text = if dry_run { Files::of(kind, &plan).files.remove(0).1 } else { write_starter(kind, &plan)? };
        return stdio::print(&printable(&text)).map(|()| Exit::Success);
    }
    let service = machine.service(false)?;
    let interruption = Interruption::watch(stdio::note)?;
    let conclude = || {
        if !dry_run && stdio::is_interactive() {
            stdio::note("Reading the project. Its build and its migrations come next, and may take a while.");
        }
        let made = service.init(&plan, None, dry_run, interruption.cancel.clone())?;
        if json {
            stdio::print_json(&made)?;
        } else if dry_run {
            stdio::print(&printable(&made.text))?;
        } else if made.to_change.is_empty() {
            stdio::print(&printable(&summary(&made)))?;
        }
        let Some(error) = &made.error else { return Ok(Exit::Success) };
        stdio::error(error);
        Ok(if made.to_change.is_empty() { Exit::CouldNotMeasure } else { Exit::Refused })
    };
    Ok(interruption.exit(conclude()))
}

fn summary(made: &ProjectPlan) -> String {
    let ProjectPlan { plan, project, operations_from, redirected, .. } = made;
    let mut paragraphs = Vec::new();
    if made.written {
        let operations = counted(made.operations as u64, "operation");
        paragraphs.push(format!("Wrote {plan} for {project}, with {operations} from {operations_from}.\n"));
    }
    let lists = [
        ("What it guessed:", &made.guessed),
        ("What it could not work out:", &made.unknown),
        ("Left out, or commented out:", &made.left_out),
    ];
    for (heading, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        paragraphs.push(listing(heading, lines));
    }
    let own =
        if plan == DEFAULT_PLAN { String::new() } else { format!(" {}", command_line(std::slice::from_ref(plan))) };
    if !made.written {
        let output = if own.is_empty() { String::new() } else { format!(" -o{own}") };
        let plan = command_line(std::slice::from_ref(plan));
        paragraphs
            .push(format!("For the unchecked plan, to edit yourself: kneepoint init{output} --dry-run > {plan}\n"));
        return paragraphs.join("\n");
    }
    let mut last = String::new();
    if !redirected.is_empty() {
        last += &format!("To keep the server away from your own data, the plan sets {}.\n", list(redirected));
    }
    let which = if made.left_out.is_empty() { "in the plan" } else { "that is not commented out" };
    last += &format!("Each call {which} was sent, and worked.\n");
    paragraphs.push(last + &format!("Find the load that it takes: kneepoint find{own}\n"));
    paragraphs.join("\n")
}

/// Gives the text to print.
fn write_starter(kind: Kind, file: &Path) -> Result<String> {
    let starter = Files::of(kind, file);
    starter.write()?;
    let written: Vec<String> = starter.files.iter().map(|(path, _)| path.display().to_string()).collect();
    let (plan, written, packages) = (command_line(&written[..1]), written.join(" and "), starter.packages);
    if matches!(kind, Kind::Llm) {
        return Ok(format!(
            "Wrote {written}. It needs llama.cpp's llama-server and a model file, or the address of your own server.\n\n\
             See what the model answers:     kneepoint check {plan} --var model=PATH\n\
             Find the clients that it takes: kneepoint find {plan} --var model=PATH --by clients --budget 10m\n"
        ));
    }
    Ok(format!(
        "Wrote {written}. It runs as it is, with these Debian packages: {packages}\n\n\
         See what each call answers:  kneepoint check {plan}\n\
         Find the rate that it takes: kneepoint find {plan} --report limit.html\n\
         Measure a ladder of clients: kneepoint run {plan} --report capacity.html\n"
    ))
}
