//! The load to explain, and the time to do it in.

use super::analysis::diagnose;
use super::strategy::{Diagnose, PROFILE_WINDOW_MS};
use crate::commands::shared::command::{Measure, Prepared, Requester};
use crate::commands::shared::preview::budgeted;
use crate::experiment::Experiment;
use crate::plan::duration::Length;
use crate::plan::search::{MOST_WORKERS, tenths};
use crate::plan::settings::{CONNECTIONS, Origin::Flag, RATE, RunSettings, WINDOW};
use crate::plan::values;
use crate::record::{Config, Level, Parameter, Profiler, Purpose};
use crate::report::view::{Block, Note, names, progress};
use crate::{Error, Find, Plan, Result, ScheduledTrial, humanize};
use std::cell::Cell;
use std::time::Duration;

const USUAL_BUDGET_SECONDS: f64 = 90.0;
/// For counting, and for starting servers.
const SHARE_FOR_THE_REST: f64 = 0.15;
/// The search only has to be roughly right.
const SEARCH_PRECISION: f64 = 0.1;

#[derive(Default, clap::Args)]
#[command(next_help_heading = "The diagnosis")]
pub struct Options {
    /// Only list each operation's calls, with no load
    #[arg(long, conflicts_with_all = ["rate", "clients", "budget", "p99_ms"])]
    pub(super) calls: bool,
    /// Split the time at this many operations a second [default: at the limit, which it searches for]
    #[arg(long, value_name = "N", value_parser = values::number, conflicts_with = "clients")]
    pub(super) rate: Option<f64>,
    /// Split it with this many clients instead
    #[arg(long, value_name = "N", value_parser = values::whole::<u32>)]
    clients: Option<u32>,
    /// The p99 latency that every operation must meet at the limit [default: the plan's objectives]
    #[arg(long, value_name = "MS", value_parser = values::number, conflicts_with_all = ["rate", "clients"])]
    p99_ms: Option<f64>,
    /// About the most time for the whole, builds and steps marked `once` aside [default: 90s]
    #[arg(long, value_name = "TIME", value_parser = values::length, allow_hyphen_values = true)]
    budget: Option<Length>,
}

impl Measure for Options {
    fn prepare(self, mut plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        if !self.calls && plan.overrides.workloads.as_ref().is_some_and(|named| named.len() > 1) {
            return Err(Error::Refused("--workloads: this command loads one workload; run it once for each".into()));
        }
        let budget = self.budget.map_or(USUAL_BUDGET_SECONDS, |budget| budget.0.as_secs_f64());
        let asked_window = plan.overrides.duration.take().map(|window| window.as_secs_f64());
        let window = asked_window.unwrap_or(tenths((budget / 10.0).clamp(2.0, 10.0)));
        plan.overrides.find = Some(Find { p99_ms: self.p99_ms, precision: Some(SEARCH_PRECISION), ..Find::default() });
        plan.overrides.profile = (!self.calls).then_some(Profiler::Auto);
        let most_clients = Cell::new(0);
        let mut variant = requester.runner.variant("", &plan, &|settings| {
            most_clients.set(settings.ceilings.clients.unwrap_or(u32::MAX).max(1));
            self.config(settings, window, budget)
        })?;
        variant.trials.drop_profile_if_impossible()?;
        let strategy = self.strategy(variant.config(), window, budget, most_clients.get());
        let mut prepared =
            Prepared::new(requester.runner.admit(vec![variant], strategy)?, |runs| Ok(diagnose(&runs[0])));
        prepared.narration.goal += ", and then for its cause";
        prepared.narration.trial_name = trial_name;
        Ok(Prepared { preview, ..prepared })
    }
}

impl Options {
    pub(super) fn strategy(&self, config: &Config, window: f64, budget: f64, most_clients: u32) -> Diagnose {
        let searching = config.search().map_or(0.0, |search| search.budget_ms / 1e3);
        let budget_seconds =
            budget.min(ScheduledTrial::counting(config).seconds + searching + watching_seconds(config, window));
        Diagnose { window_ms: (!self.calls).then_some(window * 1e3), budget_seconds, most_clients }
    }

    /// `window` and `budget` are in seconds.
    pub(super) fn config(&self, settings: &RunSettings<'_>, window: f64, budget: f64) -> Result<Config> {
        settings.budget(self.budget.map(|budget| budget.0))?;
        settings.within(Flag("--duration-secs"), Some(window), &WINDOW)?;
        let rate = settings.within(Flag("--rate"), self.rate, &RATE)?;
        let clients = settings.within(Flag("--clients"), self.clients.map(f64::from), &CONNECTIONS)?;
        let parameter = if rate.is_some() { Parameter::Rate } else { Parameter::Clients };
        let given = settings.shared(parameter.clone(), 1.0)?;
        let watching = watching_seconds(&given, window);
        if !self.calls && budget < watching {
            let problem = format!(
                "{} is less than watching the calls takes ({})",
                humanize::length(budget),
                humanize::length(watching)
            );
            return Err(settings.refuse(Flag("--budget"), format_args!("{problem}; raise it")));
        }
        let Some(value) = rate.or(clients).or(self.calls.then_some(1.0)) else {
            let searching = Duration::from_secs_f64(((1.0 - SHARE_FOR_THE_REST) * budget - watching).max(0.0).floor());
            let find = settings.flags.find.clone().unwrap_or_default();
            return settings.search(&Find { budget: Some(searching), ..find }).map_err(|error| {
                // The search's own refusal would name its share of the budget, which nobody has typed.
                if !error.to_string().contains("--budget") {
                    return error;
                }
                let problem = format!("{} leaves no time to search for the limit", humanize::length(budget));
                settings.refuse(Flag("--budget"), format_args!("{problem}; raise it, or give --rate or --clients"))
            });
        };
        let usual_in_flight = settings.ceilings.in_flight.unwrap_or(MOST_WORKERS).clamp(1, MOST_WORKERS);
        let max_in_flight = settings.max_in_flight(&parameter, rate.is_some())?.unwrap_or(usual_in_flight);
        Ok(Config { values: vec![Level(value)], repeat: 1, duration_ms: window * 1e3, max_in_flight, ..given })
    }
}

/// The observed trial and the profiled one.
fn watching_seconds(config: &Config, window: f64) -> f64 {
    window + (PROFILE_WINDOW_MS + 2.0 * (config.warmup_ms + config.pause_ms)) / 1e3
}

fn trial_name(trial: &ScheduledTrial, config: &Config) -> String {
    let load = match trial.shape.rate {
        None if !config.thinks() => humanize::counted(trial.shape.workers.into(), "client"),
        _ => names::value(&config.parameter, trial.value),
    };
    match trial.purpose {
        Purpose::Observe => format!("{} at {load}, with its calls watched", trial.workload),
        Purpose::Profile => format!("{} at {load}, under the profiler", trial.workload),
        _ => progress::trial_name(trial, config),
    }
}

fn preview(experiment: &Experiment) -> Vec<Block> {
    let config = experiment.config();
    let (title, operations) = (format!("Diagnosis of {}", config.target), humanize::list(config.operations.keys()));
    let mut notes = vec![Note::plain("First", format!("the calls of {operations}, one request at a time"))];
    if !experiment.schedule.has_load() {
        return vec![Block::Title(title), Block::Notes(notes), Block::Text("The server gets no load.".into())];
    }
    let load = match config.search() {
        Some(search) => format!(
            "a search for the limit, for up to {}, and one trial at that limit",
            humanize::length(search.budget_ms / 1e3)
        ),
        None => format!("one trial at {}", names::values(&config.parameter, &config.values)),
    };
    notes.push(Note::plain("Then", format!("{load}, with the calls watched")));
    notes.extend(config.profile.map(|_| Note::plain("Last", "a profile, if the server's own code is busy")));
    budgeted(title, notes, experiment)
}
