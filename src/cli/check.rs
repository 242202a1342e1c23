//! `kneepoint check`: each call's answer, before a long run depends on it.

use super::exit::Exit;
use super::machine::Machine;
use super::signals::Interruption;
use super::{output, stdio};
use crate::Result;
use crate::service::{CheckRequest, Request};

#[derive(Debug, clap::Args)]
// A check measures nothing, so any build may make one.
#[command(mut_arg("allow_debug", |flag| flag.hide(true)))]
pub(super) struct Args {
    #[command(flatten)]
    request: CheckRequest,
    /// Print JSON, and nothing else, on standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    machine: Machine,
}

pub(super) fn run(args: Args) -> Result<Exit> {
    let service = args.machine.service()?;
    let accepted = service.accept(Request::Check(args.request), Vec::new(), &stdio::note)?;
    let interruption = Interruption::watch(stdio::note)?;
    let job = service.start(accepted, interruption.cancel.clone(), |_| {})?;
    service.jobs.await_idle();
    Ok(interruption.exit(job.result().map(|finished| output::deliver_measured(&finished, args.json))))
}
