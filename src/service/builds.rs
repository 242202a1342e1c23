//! What `ab` and `bisect` share: how two builds are measured against each other.

use super::options::{Caller, Load, Profiling, Subject};
use super::saving::Reports;
use super::values::{self, one_of};
use crate::analysis::Question;
use crate::plan::PairFlags;
use crate::plan::duration::Length;
use crate::report::{Metric, Pairing};
use crate::{Plan, Result};
use std::time::Duration;

const DEFAULT_PAIRS: u32 = 10;

#[derive(Debug, clap::Args)]
#[command(mut_arg("quick", |quick| quick.help("Four levels and 2 s windows")))]
#[command(mut_arg("levels", |levels| levels.help("Compare at these numbers of clients [default: with a budget, near saturation; else 1,2,4,...,128]")))]
#[command(mut_arg("duration", |window| window.help("Each trial's measured window [default: with a budget, chosen; else 10]")))]
#[command(mut_arg("warmup", |warmup| warmup.help("Unmeasured load before the window, or `auto` [default: with a budget, chosen; else 2]")))]
#[command(next_help_heading = "The comparison")]
pub(super) struct Builds {
    /// What the verdict rests on [default: throughput in a closed loop, p99 in an open one]
    #[arg(long, value_parser = one_of::<Metric>(values::METRICS))]
    metric: Option<Metric>,
    /// The smallest change that counts [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, allow_hyphen_values = true)]
    min_change: Option<f64>,
    /// How the two servers of a pair share the time [default: slices with a budget, else trials]
    #[arg(long, value_parser = one_of::<Pairing>(&["trials", "slices", "together"]))]
    pairing: Option<Pairing>,
    /// Measure until there is a verdict or this time is spent, such as 90s or 5m
    #[arg(long, value_name = "TIME", value_parser = values::length, allow_hyphen_values = true)]
    budget: Option<Length>,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    profiling: Profiling,
    #[command(flatten)]
    reports: Reports,
}

impl Builds {
    /// `budget` applies if none was given.
    pub fn plan(self, budget: Option<Duration>, caller: &Caller<'_>) -> Result<(Plan, Question, Reports)> {
        let mut plan = self.load.apply(self.subject.plan(caller)?);
        plan.overrides.profile = self.profiling.profile;
        let budget = self.budget.map(|budget| budget.0).or(budget);
        plan.overrides.pairs = Some(PairFlags { pairing: self.pairing, budget, comparisons: 1 });
        plan.overrides.repeat = plan.overrides.repeat.or(budget.is_none().then_some(DEFAULT_PAIRS));
        Ok((
            plan,
            Question { metric: self.metric, min_change: self.min_change.unwrap_or(values::MIN_CHANGE) },
            self.reports,
        ))
    }
}
