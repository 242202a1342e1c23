//! The request that makes each call of a plan once.

use super::accepted::{Accepted, Work};
use super::options::{Caller, Subject};
use super::saving::{Reports, Saving};
use crate::{Result, Runner};

#[derive(Debug, clap::Args)]
pub(crate) struct CheckRequest {
    /// Show each request and reply whole, with the reply's status and headers
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    reports: Reports,
}

impl CheckRequest {
    pub(super) fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        let experiment = runner.admit_check(&self.subject.plan(caller)?)?;
        let (work, saving) = (Work::Calls { full: self.full }, Saving::check(&self.reports, None)?);
        Ok(Accepted { command: "check", experiment, work, saving })
    }
}
