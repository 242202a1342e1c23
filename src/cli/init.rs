//! `kneepoint init`: writes a starter plan that runs as it is.

use crate::plan::DEFAULT_PLAN;
use crate::service::starters::{Files, Kind};
use crate::{Result, humanize};
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// What the plan measures
    kind: Kind,
    /// Where to write it; an existing file is never replaced
    #[arg(default_value = DEFAULT_PLAN)]
    file: PathBuf,
}

/// Gives the text to print.
pub(super) fn run(args: Args) -> Result<String> {
    let starter = Files::of(args.kind, &args.file)?;
    starter.write()?;
    let written: Vec<String> = starter.files.iter().map(|(path, _)| path.display().to_string()).collect();
    let (plan, written, packages) = (humanize::command_line(&written[..1]), written.join(" and "), starter.packages);
    if matches!(args.kind, Kind::Llm) {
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
