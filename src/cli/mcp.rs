//! `kneepoint mcp`.

use super::exit::Exit;
use super::machine::Machine;
use super::signals::Interruption;
use super::stdio;
use crate::{Result, mcp};
use std::io::IsTerminal as _;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(super) struct McpArgs {
    /// The folder that every plan and report must be under
    #[arg(long, value_name = "DIR", default_value = ".", value_hint = clap::ValueHint::DirPath)]
    root: PathBuf,
    #[command(flatten)]
    machine: Machine,
    /// Let a debug build measure, claiming no capacity
    #[arg(long)]
    allow_debug: bool,
}

pub(super) fn run(args: McpArgs) -> Result<Exit> {
    let server = mcp::McpServer::new(&args.root, args.machine.service(args.allow_debug)?)?;
    if std::io::stdin().is_terminal() {
        stdio::note("Waiting for an MCP client on standard input; an agent starts this for itself. Ctrl-D ends it.");
    }
    let interruption = Interruption::watch(stdio::note)?;
    Ok(interruption.exit(server.serve_stdio(&interruption.cancel).map(|()| Exit::Success)))
}
