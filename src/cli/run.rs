//! `kneepoint run`.

use super::exit::Exit;
use super::flags::{Load, Machine, Subject, resolve};
use super::output::{Judgement, OutputArgs};
use super::{console, dry_run, progress, values};
use crate::analysis::Requirement;
use crate::plan::did_you_mean;
use crate::report::{Config, Document, Parameter, Report, Shard};
use crate::{Error, Result, humanize};
use clap::ValueHint;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    load: Load,
    /// Exit with 1 unless the capacity reaches N; repeatable
    #[arg(long, value_name = "[WORKLOAD=]N", value_parser = values::requirement, allow_negative_numbers = true)]
    require: Vec<Requirement>,
    #[command(flatten)]
    output: OutputArgs,
    /// Also add the run to a folder, for `history` and `compare`
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    history: Option<PathBuf>,
    /// The form of progress and messages on standard error [default: text]
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
    #[command(flatten)]
    mode: Mode,
    #[command(flatten)]
    machine: Machine,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Other kinds of run")]
struct Mode {
    /// Show the schedule and its length, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Also kill the server under each writing workload, and look for lost writes
    #[arg(long)]
    crash_check: bool,
    /// Show where the reference server's calls spend their time, claiming no capacity
    #[arg(long)]
    timings: bool,
    /// Run part I of N of the schedule, for `merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

pub(super) fn run(args: Args) -> Result<Exit> {
    if args.log_format.as_deref() == Some("json") {
        console::use_json_messages();
    }
    let mut plan = args.load.apply(args.subject.plan(&args.machine)?);
    plan.overrides.crash_check = args.mode.crash_check;
    plan.overrides.timings = args.mode.timings;
    plan.overrides.shard = args.mode.shard;
    let (config, is_reference) =
        resolve(&plan).map(|resolved| (resolved.config, resolved.reference_server.is_some()))?;
    plan.overrides.log_format = args.log_format.filter(|_| is_reference);
    check_workloads(&args.require, &config)?;
    check_claims(&args.require, args.history.is_some(), &config)?;
    let output = args.output.check(args.history)?;
    let runner = args.machine.runner()?;
    if args.mode.dry_run {
        return dry_run::show(&runner.schedule(&plan)?, &config, output.json);
    }
    let conclude = |mut report: Report| {
        let judgement = Judgement::of(&mut report, &args.require);
        output.deliver_measured(&Document::Capacity(Box::new(report))).max(judgement.pronounce())
    };
    progress::follow(runner, &config, |runner| runner.run(&plan), conclude)
}

/// Says before the run what would otherwise disappoint after it.
fn check_claims(requirements: &[Requirement], keeps_history: bool, config: &Config) -> Result<()> {
    let highest = requirements.iter().map(|requirement| requirement.value).reduce(f64::max);
    if config.shard.is_some_and(|shard| shard.count > 1) && (highest.is_some() || keeps_history) {
        let remedy = "give --require and --history to `kneepoint merge`";
        return Err(Error::Refused(format!("--shard: one shard claims no capacity; {remedy}")));
    }
    if highest.is_some() && config.parameter == Parameter::MaxInFlight {
        return Err(Error::Refused("--require: a sweep of max_in_flight has no capacity; sweep the rate".into()));
    }
    if let Some((required, top)) = highest.zip(config.values.last()).filter(|(required, top)| *required > top.get()) {
        console::note(&format!("--require {required} cannot be met: the highest value of this run is {top}."));
    }
    Ok(())
}

/// A misspelt name should not take a whole run to show.
pub(super) fn check_workloads(requirements: &[Requirement], config: &Config) -> Result<()> {
    let known = || config.workloads.keys().map(String::as_str);
    let mut named = requirements.iter().filter_map(|requirement| requirement.workload.as_deref());
    match named.find(|name| !config.workloads.contains_key(*name)) {
        Some(name) => Err(Error::Refused(format!(
            "--require: `{name}` is not among this run's workloads ({}){}",
            humanize::list(known()),
            did_you_mean(name, known())
        ))),
        None => Ok(()),
    }
}
