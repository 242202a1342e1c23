//! The request that compares two builds.

use super::accepted::Accepted;
use super::options::{Caller, Load, Subject};
use super::saving::{Reports, Saving};
use super::values;
use crate::analysis::{PairTerms, compare_pairs};
use crate::experiment::strategy::Pairs;
use crate::report::{Document, Metric, Report};
use crate::{Plan, Result, Runner};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use schemars::JsonSchema;
use serde::Deserialize;

const DEFAULT_PAIRS: u32 = 10;
/// Stands for `--bin-dir` on one side, where the target is the reference server.
const BIN_DIR: &str = "bin_dir";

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
    pub(super) fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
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
