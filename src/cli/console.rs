//! `kneepoint console`.

use super::exit::Exit;
use super::machine::Machine;
use super::signals::Interruption;
use super::stdio;
use crate::Result;
use crate::console::{Access, ConsoleServer};
use crate::service::{Archive, Root};
use clap::ValueHint;
use std::path::PathBuf;
use std::sync::Arc;

const DEFAULT_HISTORY: &str = ".kneepoint/history";
const MOST_WAITING: usize = 16;

#[derive(Debug, clap::Args)]
pub(super) struct ConsoleArgs {
    /// The folder that every plan must be under
    #[arg(long, value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    root: PathBuf,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Where finished runs are kept [default: .kneepoint/history under the root]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    history: Option<PathBuf>,
    #[command(flatten)]
    machine: Machine,
    /// Let a debug build measure, claiming no capacity
    #[arg(long)]
    allow_debug: bool,
}

pub(super) fn run(args: ConsoleArgs) -> Result<Exit> {
    let root = Root::open(&args.root)?;
    let history = args.history.clone().unwrap_or_else(|| root.path().join(DEFAULT_HISTORY));
    let archive = Archive::new(history.clone(), args.history.is_none())?;
    let service =
        Arc::new(args.machine.service(args.allow_debug)?.watched().with_queue(MOST_WAITING).with_archive(archive));
    let interruption = Interruption::watch(stdio::note)?;
    let server = ConsoleServer::start(service.clone(), Access::Plans(root), args.port.unwrap_or(0))?;
    stdio::print(&format!("{}\n", server.address()))?;
    stdio::note(&format!("Open that address in a browser. Runs are kept in {}. Ctrl-C ends it.", history.display()));
    interruption.wait();
    service.jobs.close();
    Ok(interruption.exit(Ok(Exit::Success)))
}
