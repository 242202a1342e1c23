//! What the commands that hold a steady load share: the long trial, its charts and the rule of recovery.

pub mod charts;
pub mod record;
pub mod recovery;
pub mod resource;
pub mod strategy;
#[cfg(test)]
pub mod tests;
pub mod view;

use super::command::{Prepared, Requester};
use super::preview::budgeted;
use crate::experiment::Experiment;
use crate::plan::duration::Length;
use crate::plan::search::MOST_WORKERS;
use crate::plan::settings::{DAY, Origin::Flag, RATE, RunSettings};
use crate::plan::values;
use crate::record::{Config, Level, Mode, Parameter, Run, SteadyLoad, StopRule};
use crate::report::Document;
use crate::report::view::{Block, Note, figures};
use crate::{Find, Plan, Result, humanize};
use std::time::Duration;

/// The search only has to be roughly right.
const SEARCH_BUDGET: Duration = Duration::from_secs(60);
const SEARCH_PRECISION: f64 = 0.1;

pub const MAX_IN_FLIGHT: (&str, &str) = ("max_in_flight", "The most connections [default: 1024]");

#[derive(clap::Args)]
#[command(next_help_heading = "The steady load")]
pub struct Steady {
    /// Operations a second [default: 60% of the server's limit]
    #[arg(long, value_name = "N", value_parser = values::number)]
    rate: Option<f64>,
    /// The p99 latency that every operation must meet [default: the plan's objectives]
    #[arg(long, value_name = "MS", value_parser = values::number)]
    p99_ms: Option<f64>,
    /// The most time to search for the limit, if a rate is not given [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = values::length, allow_hyphen_values = true)]
    budget: Option<Length>,
}

impl Steady {
    /// `usual` is the load before these options and `--duration-secs`.
    pub fn prepare_trial<D: Document>(
        self,
        usual: SteadyLoad,
        mut plan: Plan,
        requester: &Requester<'_>,
        conclude: fn(Run) -> D,
    ) -> Result<Prepared> {
        let steady_ms = plan.overrides.duration.take().map_or(usual.steady_ms, |length| length.as_secs_f64() * 1e3);
        let find = Find {
            by: Some(Parameter::Rate),
            p99_ms: self.p99_ms,
            budget: Some(self.budget.map_or(SEARCH_BUDGET, |budget| budget.0)),
            precision: Some(SEARCH_PRECISION),
            ..Find::default()
        };
        plan.overrides.find = Some(find.clone());
        let asked = SteadyLoad { rate: self.rate, steady_ms, ..usual };
        let variant = requester.runner.variant("", &plan, &|settings| settings.long_trial(asked, &find))?;
        let strategy = strategy::LongTrial(variant.config().steady_load().unwrap_or(asked));
        let mut prepared = Prepared::new(requester.runner.admit(vec![variant], strategy)?, move |mut runs| {
            Ok(conclude(runs.remove(0)))
        });
        prepared.narration.goal += &format!(", and then a {}", trial_noun(asked));
        Ok(Prepared { preview, ..prepared })
    }
}

impl RunSettings<'_> {
    /// `find` gives the objective, and the search for whichever rate was not given.
    pub fn long_trial(&self, asked: SteadyLoad, find: &Find) -> Result<Config> {
        let (rate, peak) =
            (self.within(Flag("--rate"), asked.rate, &RATE)?, self.within(Flag("--peak"), asked.peak, &RATE)?);
        self.within(Flag("--duration-secs"), Some(asked.steady_ms / 1e3), &(1.0..=DAY))?;
        self.within(Flag("--spike-secs"), asked.burst_ms.map(|ms| ms / 1e3), &(0.1..=3_600.0))?;
        if let Some((rate, peak)) = rate.zip(peak).filter(|(rate, peak)| peak <= rate) {
            return Err(self.refuse(Flag("--peak"), format_args!("{peak} is no burst; give more than --rate {rate}")));
        }
        let config = match rate.filter(|_| peak.is_some() || asked.burst_ms.is_none()) {
            None => self.search(find)?,
            Some(rate) => {
                let usual = self.ceilings.in_flight.unwrap_or(MOST_WORKERS).clamp(1, MOST_WORKERS);
                Config {
                    values: vec![Level(rate)],
                    repeat: 1,
                    duration_ms: asked.window_ms(),
                    max_in_flight: self.max_in_flight(&Parameter::Rate, true)?.unwrap_or(usual),
                    stop: Some(StopRule { error_rate: 1.0 }),
                    ..self.shared(Parameter::Rate, (asked.steady_ms / 1e4).min(2.0))?
                }
            }
        };
        let mode = Mode::LongTrial(SteadyLoad { most_rate: self.ceilings.rate, ..asked }, config.search());
        self.with_one_workload(Config { mode, ..config })
    }
}

fn trial_noun(load: SteadyLoad) -> &'static str {
    if load.burst_ms.is_some() { "spike" } else { "soak" }
}

fn preview(experiment: &Experiment) -> Vec<Block> {
    let config = experiment.config();
    let load = config.steady_load().unwrap_or_default();
    let stretch = |rate: Option<f64>, otherwise: &str, ms: f64| {
        format!(
            "{} for {}",
            rate.map_or(otherwise.into(), |rate| format!("{}/s", figures::level(Level(rate)))),
            humanize::length(ms / 1e3)
        )
    };
    let steady = stretch(load.rate, "60% of the limit", load.steady_ms);
    let mut notes = vec![Note::plain("Workload", humanize::list(config.workloads.keys()))];
    notes.extend(config.search().map(|search| {
        Note::plain("First", format!("a search for the limit, for up to {}", humanize::length(search.budget_ms / 1e3)))
    }));
    notes.push(Note::plain(
        "Load",
        match load.burst_ms {
            Some(ms) => format!("{steady}, then {}, and then {steady}", stretch(load.peak, "twice the limit", ms)),
            None => steady,
        },
    ));
    budgeted(format!("A {} of {}", trial_noun(load), config.target), notes, experiment)
}
