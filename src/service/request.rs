//! Requests as plain data, and how each becomes an experiment with a conclusion.

use super::options::{Caller, Load, Subject};
use super::saving::{Reports, Saving};
use super::values;
use crate::analysis::{PairTerms, Requirement, compare_pairs};
use crate::experiment::Experiment;
use crate::experiment::strategy::Pairs;
use crate::humanize::did_you_mean;
use crate::report::{Config, Document, Metric, Parameter, Report, Shard};
use crate::{Error, Plan, Result, Runner, humanize};
use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;

const DEFAULT_PAIRS: u32 = 10;
/// Stands for `--bin-dir` on one side, where the target is the reference server.
const BIN_DIR: &str = "bin_dir";

/// A question that takes a measurement to answer.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "snake_case")]
pub(crate) enum Request {
    Run(RunRequest),
    Ab(AbRequest),
}

/// A request that nothing stands against.
pub(crate) struct Accepted {
    pub experiment: Experiment,
    /// Makes the answer from the variants' reports.
    pub(super) conclude: Box<dyn FnOnce(Vec<Report>) -> Document + Send>,
    pub(super) saving: Saving,
}

impl Accepted {
    /// What is measured; of several variants, the first.
    pub fn config(&self) -> &Config {
        self.experiment.variants[0].config()
    }
}

impl Request {
    pub(super) fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        match self {
            Self::Run(request) => request.accept(runner, caller),
            Self::Ab(request) => request.accept(runner, caller),
        }
    }
}

#[derive(Debug, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunRequest {
    #[command(flatten)]
    pub subject: Subject,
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
    #[arg(long, value_name = "I/N", help_heading = "Other kinds of run")]
    shard: Option<Shard>,
    #[command(flatten)]
    pub reports: Reports,
    /// Also add the run to a folder, for `history` and `compare`
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    history: Option<PathBuf>,
    /// The form of progress and messages on standard error [default: text]
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    pub log_format: Option<String>,
}

impl RunRequest {
    fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        let mut plan = self.load.apply(self.subject.plan(caller)?);
        let overrides = &mut plan.overrides;
        (overrides.crash_check, overrides.timings) = (self.crash_check, self.timings);
        (overrides.shard, overrides.log_format) = (self.shard, self.log_format);
        let experiment = runner.sweep(&plan)?;
        check_claims(&self.require, self.history.is_some(), experiment.variants[0].config(), caller)?;
        let conclude = move |mut reports: Vec<Report>| {
            reports[0].require(&self.require);
            Document::Capacity(reports.remove(0).into())
        };
        Ok(Accepted { experiment, conclude: Box::new(conclude), saving: Saving::check(&self.reports, self.history)? })
    }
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

#[derive(Debug, clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[command(mut_arg("repeat", |repeat| repeat.help("Pairs of trials at each value [default: 10]")))]
#[command(mut_arg("quick", |quick| quick.help("Four levels and 2 s windows")))]
#[command(next_help_heading = "The comparison")]
pub(crate) struct AbRequest {
    /// A plan variable that chooses the base, or bin_dir=DIR for the reference server; repeatable
    #[arg(long, value_name = "NAME=VALUE", required = true, value_parser = values::assignment)]
    base: Vec<(String, String)>,
    /// The same for the build that is judged
    #[arg(long, value_name = "NAME=VALUE", required = true, value_parser = values::assignment)]
    candidate: Vec<(String, String)>,
    /// What the verdict rests on [default: throughput in a closed loop, p99 in an open one]
    #[arg(long, value_parser = trial_metric())]
    metric: Option<Metric>,
    /// The smallest change that counts
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = values::percent, allow_hyphen_values = true)]
    min_change: f64,
    #[command(flatten)]
    #[serde(default)]
    subject: Subject,
    #[command(flatten)]
    #[serde(default)]
    load: Load,
    #[command(flatten)]
    #[serde(default)]
    reports: Reports,
}

/// The metrics that a single trial has.
fn trial_metric() -> impl TypedValueParser<Value = Metric> {
    let names = PossibleValuesParser::new(["throughput", "p50", "p99", "cpu", "memory"]);
    names.try_map(|name| serde_json::from_value(name.into()))
}

impl AbRequest {
    fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        let mut plan = self.load.apply(self.subject.plan(caller)?);
        plan.overrides.repeat.get_or_insert(DEFAULT_PAIRS);
        let base = runner.variant(&label(&self.base), &side(&plan, &self.base)?)?;
        plan.overrides.seed = Some(base.config().seed);
        let mut candidate = runner.variant(&label(&self.candidate), &side(&plan, &self.candidate)?)?;
        candidate.trials.resolved.config.command.clone_from(&base.config().command);
        let (base_label, candidate_label) = (base.name.clone(), candidate.name.clone());
        let strategy = Pairs::new(base.config());
        let experiment = runner.admit(vec![base, candidate], strategy)?;
        let (metric, min_change) = (self.metric, self.min_change);
        let conclude = move |mut reports: Vec<Report>| {
            let (base, candidate) = (reports.remove(0), reports.remove(0));
            let terms = PairTerms { base_label, candidate_label, metric, min_change, units: base.units };
            Document::Comparison(compare_pairs(base, candidate, terms).into())
        };
        Ok(Accepted { experiment, conclude: Box::new(conclude), saving: Saving::check(&self.reports, None)? })
    }
}

fn side(shared: &Plan, settings: &[(String, String)]) -> Result<Plan> {
    let mut plan = shared.clone();
    for (name, value) in settings {
        if name == BIN_DIR && shared.is_of_reference_server()? {
            plan.overrides.bin_dir = Some(value.into());
        } else {
            plan.overrides.vars.push((name.clone(), value.clone()));
        }
    }
    Ok(plan)
}

fn label(settings: &[(String, String)]) -> String {
    settings.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}
