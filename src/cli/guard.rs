//! `kneepoint guard`: the first step of a plan that `init` wrote.

use crate::{Result, service};
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(super) struct GuardArgs {
    /// The folder in which a database's files are private
    dir: PathBuf,
    /// The ports on this machine at which a server is private
    ports: Vec<u16>,
}

pub(super) fn run(args: GuardArgs) -> Result<()> {
    service::guard(args.dir, args.ports)
}
