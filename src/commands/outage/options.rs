//! The faults to try, the load to try them under, and the time to do it in.

use super::analysis::outage;
use super::cases::{self, FAULTS};
use super::strategy::{FaultTrials, SHARE_OF_THROUGHPUT};
use super::words;
use crate::commands::shared::command::{Measure, Prepared, Requester};
use crate::commands::shared::preview::budgeted;
use crate::experiment::Experiment;
use crate::plan::duration::Length;
use crate::plan::search::MOST_WORKERS;
use crate::plan::settings::{DAY, Origin::Flag, RATE, RunSettings};
use crate::plan::target::Target;
use crate::plan::values;
use crate::record::{Config, Fault, FaultTerms, Level, Mode, Parameter, StopRule};
use crate::report::view::{Block, Note, names, progress};
use crate::{Error, Plan, Result, ScheduledTrial, humanize};
use std::time::Duration;

const USUAL_BUDGET_SECONDS: f64 = 600.0;
const FAULT_SECONDS: f64 = 5.0;
const DELAY_MS: f64 = 200.0;
const WARMUP_SECONDS: f64 = 2.0;
/// The operations of a whole fault may hang, and should then take no more than this share of Kneepoint's connections.
const SHARE_OF_CONNECTIONS: f64 = 0.75;
/// In operations a second. Less would show too little of a fault, however few the connections are.
const LOWEST_BOUND: f64 = 20.0;
/// The name of the workload that Kneepoint makes if the plan has no mix.
const EVEN_MIX: &str = "all operations";

#[derive(Default, clap::Args)]
#[command(next_help_heading = "The faults")]
pub struct Options {
    /// The services to disturb, one at a time [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) service: Vec<String>,
    /// The faults to try [default: all that apply]
    #[arg(long, value_name = "FAULT", value_delimiter = ',', value_parser = values::one_of::<Fault>(&["slow", "stall", "drop", "restart", "errors"]))]
    pub(super) fault: Vec<Fault>,
    /// How long each fault lasts [default: 5]
    #[arg(long, value_name = "S", value_parser = values::seconds)]
    pub(super) fault_secs: Option<Duration>,
    /// What each call gains under `slow` [default: 200]
    #[arg(long, value_name = "MS", value_parser = values::number)]
    pub(super) delay_ms: Option<f64>,
    /// The steady operations a second [default: 30% of what the server takes, and at most about 150]
    #[arg(long, value_name = "N", value_parser = values::number)]
    pub(super) rate: Option<f64>,
    /// About the most time for the whole, builds and steps marked `once` aside [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = values::length, allow_hyphen_values = true)]
    pub(super) budget: Option<Length>,
}

impl Measure for Options {
    fn prepare(self, plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        let variant = requester.runner.variant("", &plan, &|settings| self.config(settings))?;
        let strategy = self.strategy(&variant.trials.resolved.target, variant.config())?;
        let (judge, goal) = (strategy.clone(), format!("Disturbing the services of {}", variant.config().target));
        let experiment = requester.runner.admit(vec![variant], strategy)?;
        let mut prepared = Prepared::new(experiment, move |runs| Ok(outage(&judge, &runs[0])));
        prepared.narration.goal = goal;
        prepared.narration.trial_name = trial_name;
        Ok(Prepared { preview, ..prepared })
    }
}

impl Options {
    pub(super) fn config(&self, settings: &RunSettings<'_>) -> Result<Config> {
        let seconds = |length: Option<Duration>| length.map(|length| length.as_secs_f64());
        let fault = settings.within(Flag("--fault-secs"), seconds(self.fault_secs), &(0.5..=3_600.0))?;
        let after = settings.within(Flag("--duration-secs"), seconds(settings.flags.duration), &(1.0..=DAY))?;
        let delay_ms = settings.within(Flag("--delay-ms"), self.delay_ms, &(1.0..=3_600_000.0))?;
        let rate = settings.within(Flag("--rate"), self.rate, &RATE)?;
        let budget = settings.budget(self.budget.map(|budget| budget.0))?;
        let fault = fault.unwrap_or(FAULT_SECONDS);

        let usual_in_flight = settings.ceilings.in_flight.unwrap_or(MOST_WORKERS).clamp(1, MOST_WORKERS);
        let max_in_flight = settings.max_in_flight(&Parameter::Rate, true)?.unwrap_or(usual_in_flight);
        let highest_steady = (SHARE_OF_CONNECTIONS * f64::from(max_in_flight) / fault.max(FAULT_SECONDS)).floor();
        let highest_guess = (highest_steady.max(LOWEST_BOUND) / SHARE_OF_THROUGHPUT).floor();
        let terms = FaultTerms {
            services: settings.target.services().iter().map(|service| service.name.clone()).collect(),
            picks_rate: rate.is_none(),
            fault_ms: fault * 1e3,
            delay_ms: delay_ms.unwrap_or(DELAY_MS),
            after_ms: after.map(|seconds| seconds * 1e3),
            // Whoever asks for long trials wants them to be run.
            budget_ms: budget.unwrap_or(USUAL_BUDGET_SECONDS.max(2.0 * (fault + after.unwrap_or(0.0)))) * 1e3,
        };
        let mut config = Config {
            values: vec![Level(rate.unwrap_or(highest_guess.min(settings.ceilings.rate.unwrap_or(f64::MAX))))],
            mode: Mode::Faults(terms),
            repeat: 1,
            max_in_flight,
            stop: Some(StopRule { error_rate: 1.0 }),
            ..settings.shared(Parameter::Rate, WARMUP_SECONDS)?
        };
        // A fault can spread only to an operation that runs beside the others.
        let has_no_mix = config.workloads.len() > 1 && config.workloads.values().all(|weights| weights.len() == 1);
        if has_no_mix && settings.flags.workloads.is_none() {
            let weights = config.operations.keys().map(|name| (name.clone(), 1)).collect();
            config.workloads = [(EVEN_MIX.to_owned(), weights)].into();
        }
        settings.with_one_workload(config)
    }

    pub(super) fn strategy(&self, target: &Target, config: &Config) -> Result<FaultTrials> {
        let services = target.services();
        let counts = |operation: &String| target.counters.iter().any(|counter| counter.counts.contains(operation));
        let writes = config.operations.iter().filter(|(_, operation)| operation.writes).map(|(name, _)| name);
        let strategy = FaultTrials {
            terms: terms(config).cloned().unwrap_or_default(),
            cases: cases::chosen(services, &self.service, &self.fault)?,
            client_timeout_ms: target.main().call_timeout.as_secs_f64() * 1e3,
            logs_in_once: target.renewal.is_none(),
            uncounted_writes: writes.filter(|name| !counts(name)).cloned().collect(),
        };
        let least = strategy.least_seconds(config);
        if strategy.terms.budget_ms / 1e3 < least {
            let [budget, least] = [strategy.terms.budget_ms / 1e3, least.ceil()].map(humanize::length);
            let remedy = "raise it, or shorten the trials with --duration-secs and --fault-secs";
            return Err(Error::Refused(format!("--budget: {budget} is less than one fault takes ({least}); {remedy}")));
        }
        Ok(strategy)
    }
}

fn terms(config: &Config) -> Option<&FaultTerms> {
    if let Mode::Faults(terms) = &config.mode { Some(terms) } else { None }
}

fn trial_name(trial: &ScheduledTrial, config: &Config) -> String {
    let Some((disturbance, terms)) = trial.shape.disturbance.zip(terms(config)) else {
        return progress::trial_name(trial, config);
    };
    let what = words::title(&terms.services[disturbance.service], disturbance.fault, terms);
    format!("{} at {}, while {what}", trial.workload, names::value(&config.parameter, trial.value))
}

fn preview(experiment: &Experiment) -> Vec<Block> {
    let (config, no_terms) = (experiment.config(), FaultTerms::default());
    let terms = terms(config).unwrap_or(&no_terms);
    let rate = names::values(&config.parameter, &config.values);
    let mut notes = vec![
        Note::plain(
            "First",
            format!("the calls of {}, one request at a time", humanize::list(config.operations.keys())),
        ),
        Note::plain(
            "Load",
            if terms.picks_rate { format!("30% of what the server takes in a short trial at {rate}") } else { rate },
        ),
    ];
    let planned: Vec<_> = experiment.schedule.trials.iter().filter_map(|trial| trial.shape.disturbance).collect();
    for (position, service) in terms.services.iter().enumerate() {
        let is_planned = |fault: &Fault| planned.iter().any(|of| of.service == position && of.fault == *fault);
        let faults = humanize::list(FAULTS.into_iter().filter(is_planned).map(humanize::serialised));
        if !faults.is_empty() {
            let length = humanize::length(terms.fault_ms / 1e3);
            notes.push(Note::plain(format!("Faults of {service}"), format!("{faults}, for {length} on fresh servers")));
        }
    }
    notes.push(Note::plain(
        "Then",
        "a longer trial of each fault that is not settled, and any other, as the budget allows",
    ));
    budgeted(format!("Outages around {}", config.target), notes, experiment)
}
