//! The settings to race.

use super::analysis::tuning;
use super::config::RaceTerms;
use super::strategy::Racing;
use crate::analysis::Criteria;
use crate::commands::shared::builds::check_metric;
use crate::commands::shared::command::{Measure, Prepared, Requester};
use crate::commands::shared::preview::budgeted;
use crate::experiment::Experiment;
use crate::plan::duration::Length;
use crate::plan::values::{self, Percent, one_of};
use crate::record::{Config, Purpose, Race};
use crate::report::Metric;
use crate::report::view::{Block, Note, names};
use crate::{Error, Plan, Result, ScheduledTrial, humanize};
use indexmap::IndexMap;
use std::time::Duration;

const DEFAULT_BUDGET: Duration = Duration::from_secs(300);
const MIN_CHANGE: f64 = 0.05;

#[derive(clap::Args)]
#[command(next_help_heading = "The race")]
pub struct Options {
    /// A plan variable and the values to try, as in workers=1,2,4; repeatable
    #[arg(long = "try", required = true, value_name = "NAME=VALUE", value_parser = values::assignment)]
    tries: Vec<(String, String)>,
    /// What to rank by [default: throughput; p99 with --rate]
    #[arg(long, value_parser = one_of::<Metric>(&Metric::NAMES))]
    metric: Option<Metric>,
    /// The smallest difference that counts [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, allow_hyphen_values = true)]
    min_change: Option<Percent>,
    /// The most time for the whole, builds aside [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = values::length, allow_hyphen_values = true)]
    budget: Option<Length>,
    /// Race with this many clients [default: 32, or fewer if no setting meets the objectives with those]
    #[arg(long, value_name = "N", value_parser = values::whole::<u32>, conflicts_with = "rate")]
    clients: Option<u32>,
    /// Race at this many operations a second [default: for a latency, 60% of what the fastest setting takes]
    #[arg(long, value_name = "N", value_parser = values::number)]
    rate: Option<f64>,
}

impl Measure for Options {
    fn prepare(self, mut plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        if self.rate.is_some() && self.metric == Some(Metric::Throughput) {
            let remedy = "leave --rate out, or choose another --metric";
            return Err(Error::Refused(format!(
                "--rate: at a fixed rate every setting has the same throughput; {remedy}"
            )));
        }
        let budget_ms = self.budget.map_or(DEFAULT_BUDGET, |budget| budget.0).as_secs_f64() * 1e3;
        let race = Race { tries: tries(self.tries, &plan.overrides.vars)?, budget_ms, ..Race::default() };
        let needs_a_rate =
            self.metric.is_some_and(|metric| !matches!(metric, Metric::Throughput | Metric::Cpu | Metric::Memory));
        let terms = RaceTerms { race: race.clone(), clients: self.clients, rate: self.rate, needs_a_rate };
        let variant = |number: usize| {
            let mut own = plan.clone();
            own.overrides.vars.extend(race.vars(number));
            let variant = requester.runner.variant(&race.name(number), &own, &|settings| settings.race(&terms))?;
            check_metric(self.metric, &variant)?;
            plan.overrides.seed = Some(variant.config().seed);
            Ok(variant)
        };
        let criteria =
            Criteria { metric: self.metric, min_change: Some(self.min_change.map_or(MIN_CHANGE, |share| share.0)) };
        let variants = (0..race.variants()).map(variant).collect::<Result<_>>()?;
        let mut prepared = Prepared::new(requester.runner.admit(variants, Racing { criteria })?, move |runs| {
            Ok(tuning(&runs, criteria))
        });
        prepared.narration.goal = format!("Racing {}", humanize::counted(race.variants() as u64, "setting"));
        prepared.narration.trial_name = trial_name;
        Ok(Prepared { preview, ..prepared })
    }
}

fn tries(given: Vec<(String, String)>, fixed: &[(String, String)]) -> Result<IndexMap<String, Vec<String>>> {
    let mut tries: IndexMap<String, Vec<String>> = IndexMap::new();
    for (name, list) in given {
        let refuse = |problem: &str| Err(Error::Refused(format!("--try {name}: {problem}")));
        if fixed.iter().any(|(other, _)| *other == name) {
            return refuse("--var sets it too; leave one of them out");
        }
        for value in list.split(',').map(str::trim) {
            let values = tries.entry(name.clone()).or_default();
            if value.is_empty() {
                return refuse("a value is empty; write them as in workers=1,2,4");
            } else if values.iter().any(|other| other == value) {
                return refuse(&format!("`{value}` is listed twice; list it once"));
            }
            values.push(value.into());
        }
    }
    Ok(tries)
}

fn trial_name(trial: &ScheduledTrial, config: &Config) -> String {
    let setting = config.race().map(|race| race.name(trial.variant)).unwrap_or_default();
    let place = format!("{} at {}", trial.workload, names::value(&config.parameter, trial.value));
    match trial.purpose {
        Purpose::Pilot => format!("{setting}, to choose the load"),
        Purpose::Confirm => format!("{place}, {setting}, to confirm"),
        _ => format!("{place}, {setting}, round {}", trial.repeat),
    }
}

fn preview(experiment: &Experiment) -> Vec<Block> {
    let config = experiment.config();
    let race = config.race().cloned().unwrap_or_default();
    let mut notes: Vec<Note> =
        race.tries.iter().map(|(name, values)| Note::plain(name, humanize::list(values))).collect();
    let load = if race.picks_load {
        "chosen from a first round of all settings".into()
    } else {
        names::values(&config.parameter, &config.values)
    };
    let [warmup, window] = [config.warmup_ms, config.duration_ms].map(|ms| humanize::length(ms / 1e3));
    notes.extend([
        Note::plain("Workload", humanize::list(config.workloads.keys())),
        Note::plain("Load", load),
        Note::plain("Each trial", format!("{warmup} of warm-up and a window of {window}")),
    ]);
    budgeted(
        format!("A race of {} of {}", humanize::counted(race.variants() as u64, "setting"), config.target),
        notes,
        experiment,
    )
}
