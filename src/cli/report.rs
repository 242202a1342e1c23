//! `kneepoint report`: a saved result, in any format.

use super::exit::Exit;
use super::output::{deliver_derived, judge};
use super::stdio;
use crate::analysis::Requirement;
use crate::commands::shared::capacity::{check_workloads, requirement};
use crate::commands::shared::options::Output;
use crate::report::{Report, export};
use crate::{Result, commands};
use clap::ValueHint;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(super) struct ReportArgs {
    /// The JSON that any command wrote
    #[arg(value_name = "IN.json", value_hint = ValueHint::FilePath)]
    input: PathBuf,
    /// Judge a run as `run --require` would have; repeatable
    #[arg(long, value_name = "[WORKLOAD=]N", value_parser = requirement, allow_negative_numbers = true)]
    require: Vec<Requirement>,
    #[command(flatten)]
    output: Output,
    /// Print a run's figures for a benchmark tracker instead
    #[arg(long, value_name = "FORMAT", conflicts_with_all = ["json", "reports", "require"])]
    export: Option<Tracker>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Tracker {
    /// Bencher's `json` adapter
    Bencher,
    /// github-action-benchmark's customBiggerIsBetter: capacity, knee, throughput
    GithubBigger,
    /// github-action-benchmark's customSmallerIsBetter: p50, p99
    GithubSmaller,
}

pub(super) fn run(args: ReportArgs) -> Result<Exit> {
    if let Some(tracker) = args.export {
        let figures = export::figures(&Report::load(&args.input)?)?;
        stdio::print_json(&match tracker {
            Tracker::Bencher => export::bencher(&figures),
            Tracker::GithubBigger => export::github_action(&figures, export::Better::Bigger),
            Tracker::GithubSmaller => export::github_action(&figures, export::Better::Smaller),
        })?;
        return Ok(Exit::Success);
    }
    // Showing a bad result is no failure, unless a judgement was asked for.
    if args.require.is_empty() {
        return deliver_derived(&*commands::open(&args.input)?, &args.output, None);
    }
    let mut report = Report::load(&args.input)?;
    check_workloads(&args.require, &report.config)?;
    report.require(&args.require);
    Ok(deliver_derived(&report, &args.output, None)?.max(judge(&report)))
}
