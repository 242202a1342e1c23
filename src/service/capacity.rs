//! The requests that ask how much a server takes: over a fixed list, or by a search.

use super::accepted::{Accepted, Work};
use super::options::{Caller, Load, Profiling, Subject, Trials};
use super::saving::{Reports, Saving};
use super::values;
use crate::analysis::{Requirement, analyse};
use crate::humanize::did_you_mean;
use crate::plan::duration::Length;
use crate::record::Run;
use crate::report::{Config, Document, Parameter, Shard};
use crate::{Error, Find, Plan, Result, Runner, humanize};
use clap::ValueHint;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(crate) struct RunRequest {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    load: Load,
    /// Exit with 1 unless the capacity reaches N; repeatable
    #[arg(long, value_name = "[WORKLOAD=]N", value_parser = values::requirement, allow_negative_numbers = true)]
    require: Vec<Requirement>,
    /// Also kill the server under each writing workload, and look for lost writes
    #[arg(long, help_heading = "Other kinds of run")]
    crash_check: bool,
    /// Show where the reference server's calls spend their time, claiming no capacity
    #[arg(long, help_heading = "Other kinds of run")]
    timings: bool,
    /// Run part I of N of the schedule, for `merge`
    #[arg(long, value_name = "I/N", conflicts_with = "profile", help_heading = "Other kinds of run")]
    shard: Option<Shard>,
    #[command(flatten)]
    profiling: Profiling,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("max_in_flight", |most| most.help("The most connections that the search may choose [default: 1024]")))]
#[command(mut_arg("duration", |long| long.help("The window that confirms an end [default: a twentieth of the budget, from 1 to 10]")))]
pub(crate) struct FindRequest {
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    trials: Trials,
    /// Exit with 1 unless the server is confirmed to take N; repeatable
    #[arg(long, value_name = "[WORKLOAD=]N", value_parser = values::requirement, allow_negative_numbers = true)]
    require: Vec<Requirement>,
    #[command(flatten)]
    profiling: Profiling,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The search")]
struct Terms {
    /// The p99 latency that every operation must meet [default: the plan's objectives]
    #[arg(long, value_name = "MS", value_parser = values::number, allow_negative_numbers = true)]
    p99_ms: Option<f64>,
    /// Search operations a second, or clients that each wait for their reply [default: rate; users if the plan has think time]
    #[arg(long, value_name = "LOAD")]
    by: Option<By>,
    /// The lowest load to try [default: the lowest that the budget has time to measure]
    #[arg(long, value_name = "N", value_parser = values::number, allow_negative_numbers = true)]
    from: Option<f64>,
    /// The highest load to try [default: the policy's ceiling; 1024 clients or 10000 users at most]
    #[arg(long, value_name = "N", value_parser = values::number, allow_negative_numbers = true)]
    to: Option<f64>,
    /// How close the load that fails must come to the one that passes [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, allow_hyphen_values = true)]
    precision: Option<f64>,
    /// The most time for each workload, such as 90s or 5m [default: 2m, and more if the plan has think time]
    #[arg(long, value_name = "TIME", value_parser = values::length, allow_hyphen_values = true)]
    budget: Option<Length>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum By {
    Rate,
    Clients,
    Users,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Output {
    #[command(flatten)]
    reports: Reports,
    /// Also add the run to a folder, for `history` and `compare`
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    history: Option<PathBuf>,
    /// The form of progress and messages on standard error [default: text]
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    pub log_format: Option<String>,
}

impl RunRequest {
    pub(super) fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        let mut plan = self.load.apply(self.subject.plan(caller)?);
        let overrides = &mut plan.overrides;
        (overrides.crash_check, overrides.timings, overrides.shard) = (self.crash_check, self.timings, self.shard);
        plan.overrides.profile = self.profiling.profile;
        accept(plan, self.require, self.output, runner, caller)
    }
}

impl FindRequest {
    pub(super) fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        let mut plan = self.trials.apply(self.subject.plan(caller)?);
        let Terms { p99_ms, by, from, to, precision, budget } = self.terms;
        let by = by.map(|by| if by == By::Rate { Parameter::Rate } else { Parameter::Clients });
        plan.overrides.find = Some(Find { by, p99_ms, from, to, precision, budget: budget.map(|budget| budget.0) });
        plan.overrides.profile = self.profiling.profile;
        accept(plan, self.require, self.output, runner, caller)
    }
}

fn accept(
    mut plan: Plan,
    required: Vec<Requirement>,
    output: Output,
    runner: &Runner,
    caller: &Caller<'_>,
) -> Result<Accepted> {
    let command = if plan.overrides.find.is_some() { "find" } else { "run" };
    plan.overrides.log_format = output.log_format;
    let experiment = runner.experiment(&plan, &required)?;
    check_claims(&required, output.history.is_some(), experiment.variants[0].config(), caller)?;
    let conclude = move |mut runs: Vec<Run>| {
        let mut report = analyse(runs.remove(0));
        report.require(&required);
        Document::Capacity(report.into())
    };
    Ok(Accepted {
        command,
        experiment,
        work: Work::trials(conclude),
        saving: Saving::check(&output.reports, output.history)?,
    })
}

/// Says before the run what would otherwise disappoint after it.
fn check_claims(requirements: &[Requirement], keeps_history: bool, config: &Config, caller: &Caller<'_>) -> Result<()> {
    check_workloads(requirements, config)?;
    let highest = requirements.iter().map(|requirement| requirement.value).reduce(f64::max);
    if config.shard.is_some_and(|shard| shard.count > 1) && (highest.is_some() || keeps_history) {
        let remedy = "give --require and --history to `kneepoint merge`";
        return Err(Error::Refused(format!("--shard: one shard claims no capacity; {remedy}")));
    }
    if highest.is_some() && config.parameter == Parameter::MaxInFlight {
        return Err(Error::Refused("--require: a sweep of max_in_flight has no capacity; sweep the rate".into()));
    }
    if let Some((required, top)) = highest.zip(config.values.last()).filter(|(required, top)| *required > top.get()) {
        (caller.note)(&format!("--require {required} cannot be met: the highest value of this run is {top}."));
    }
    Ok(())
}

/// A misspelt name should not take a whole run to show.
pub(crate) fn check_workloads(requirements: &[Requirement], config: &Config) -> Result<()> {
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
