//! The sizes to measure, and the time to do it in.

use super::analysis::scaling;
use super::sizes::{Dimension, Sizes};
use super::strategy::{EachSizeInRounds, FEWEST_ROUNDS};
use crate::commands::shared::command::{Measure, Prepared, Requester};
use crate::commands::shared::preview::budgeted;
use crate::experiment::Experiment;
use crate::plan::duration::Length;
use crate::plan::search::{MOST_WORKERS, tenths};
use crate::plan::settings::{Origin::Flag, RunSettings, WINDOW};
use crate::plan::target::Target;
use crate::plan::values;
use crate::record::{Config, Level, Mode, Parameter, Profiler, Purpose, SizeRounds};
use crate::report::view::{Block, Note};
use crate::{Error, Plan, Result, ScheduledTrial, humanize};
use std::time::Duration;

const USUAL_FACTORS: [u32; 4] = [1, 10, 100, 1000];
const USUAL_BUDGET_SECONDS: f64 = 180.0;
/// A window is short enough for the budget to hold this many at each size, with none of the time between them.
const WINDOWS_IN_A_BUDGET: f64 = 30.0;
/// In seconds: an operation's part of a window where the budget allows, and the bounds of the whole.
const WINDOW_FOR_EACH: f64 = 0.25;
const USUAL_WINDOW: [f64; 2] = [0.3, 5.0];

#[derive(clap::Args)]
#[command(next_help_heading = "The sizes")]
pub struct Options {
    /// Multiply the rows of the plan's PostgreSQL or MySQL by each of these [default: 1,10,100,1000]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = values::whole::<u32>, allow_hyphen_values = true)]
    grow: Option<Vec<u32>>,
    /// Instead, set a plan variable, as in rows=100,1000,10000; or move a service away, as in delay.db=0ms,0.5ms,2ms
    #[arg(long, value_name = "NAME=A,B,C", value_parser = name_and_values)]
    over: Vec<(String, String)>,
    /// About the most time for the whole, apart from builds, steps marked `once` and copying rows [default: 3m]
    #[arg(long, value_name = "TIME", value_parser = values::length, allow_hyphen_values = true)]
    budget: Option<Length>,
}

impl Measure for Options {
    fn prepare(self, mut plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        let sizes = self.sizes(&plan)?;
        let is_delay = sizes.over.delayed_service().is_some();
        plan.overrides.profile = (!is_delay).then_some(Profiler::Auto);
        let mut variants = Vec::new();
        for (size, &value) in sizes.values.iter().enumerate() {
            let mut own = plan.clone();
            match &sizes.over {
                Dimension::Data => own.overrides.grow = Some(value as u32),
                Dimension::Variable { name, unit } => own.overrides.vars.push((name.clone(), format!("{value}{unit}"))),
                Dimension::Delay { .. } => {}
            }
            let mut variant = requester.runner.variant(&sizes.name(size), &own, &|settings| {
                self.require_something_to_vary(settings.target)?;
                config(settings, &sizes, self.budget.map(|budget| budget.0))
            })?;
            if !is_delay {
                variant.trials.drop_profile_if_impossible()?;
            }
            plan.overrides.seed = Some(variant.config().seed);
            variants.push(variant);
        }
        let target = &variants[0].trials.resolved.target;
        let strategy = EachSizeInRounds {
            delayed: sizes.over.delayed_service().map(|service| position_of(service, target)).transpose()?,
            has_services: target.servers.len() > 1,
            sizes,
        };
        let goal = format!("Measuring each operation at {} sizes of {}", variants.len(), strategy.sizes.over.subject());
        let experiment = requester.runner.admit(variants, strategy.clone())?;
        let mut prepared = Prepared::new(experiment, move |runs| Ok(scaling(&runs, &strategy)));
        prepared.narration.goal = goal;
        prepared.narration.trial_name = trial_name;
        Ok(Prepared { preview, ..prepared })
    }
}

impl Options {
    fn sizes(&self, plan: &Plan) -> Result<Sizes> {
        let sizes = match (&self.grow, &self.over[..]) {
            (None, []) => Sizes::of_factors(&USUAL_FACTORS)?,
            (Some(factors), []) => Sizes::of_factors(factors)?,
            (None, [(name, list)]) => Sizes::of_values(name, list)?,
            _ => return Err(Error::Refused("a run varies one thing; give either --grow or one --over".into())),
        };
        if let Dimension::Variable { name, .. } = &sizes.over
            && plan.overrides.vars.iter().any(|(other, _)| other == name)
        {
            return Err(Error::Refused(format!("--over {name}: --var sets it too; leave one of them out")));
        }
        Ok(sizes)
    }

    fn require_something_to_vary(&self, target: &Target) -> Result<()> {
        if self.grow.is_some() || !self.over.is_empty() || target.servers.iter().any(|server| server.may_grow()) {
            return Ok(());
        }
        let variable = target.mentions.iter().find_map(|mention| mention.strip_prefix("var.")).unwrap_or("NAME");
        let service = services(target).next().map_or("SERVICE", |(_, name)| name);
        Err(Error::Refused(format!(
            "the plan has no PostgreSQL or MySQL that Kneepoint starts, so there are no rows to multiply. Say what to vary: \
             --over {variable}=10,100,1000 sets the plan's {{{{var.{variable}}}}}, and --over delay.{service}=0ms,0.5ms,2ms \
             moves a service away"
        )))
    }
}

fn name_and_values(text: &str) -> Result<(String, String), String> {
    let examples = "rows=100,1000,10000 for the plan's {{var.rows}}, or delay.db=0ms,0.5ms,2ms";
    values::assignment(text).map_err(|_| format!("expected a name and its values, such as {examples}"))
}

fn services(target: &Target) -> impl Iterator<Item = (usize, &str)> {
    let all = target.servers.iter().map(|server| server.name.as_str()).enumerate();
    all.filter(|(position, _)| *position != target.main_position())
}

fn position_of(service: &str, target: &Target) -> Result<usize> {
    if let Some((position, _)) = services(target).find(|(_, name)| *name == service) {
        return Ok(position);
    }
    let names: Vec<&str> = services(target).map(|(_, name)| name).collect();
    let remedy = if names.is_empty() {
        "; add it under the target's `services`".into()
    } else {
        format!(" (it has {}){}", humanize::list(&names), humanize::did_you_mean(service, names.iter().copied()))
    };
    Err(Error::Refused(format!("--over delay.{service}: the target has no service `{service}`{remedy}")))
}

pub(super) fn config(settings: &RunSettings<'_>, sizes: &Sizes, budget: Option<Duration>) -> Result<Config> {
    // Think time is no part of an operation's cost.
    let settings = RunSettings { thinks: false, ..*settings };
    let (budget, count) = (settings.budget(budget)?.unwrap_or(USUAL_BUDGET_SECONDS), sizes.values.len() as f64);
    let operations = settings.shared(Parameter::Clients, 0.0)?.operations.len() as f64;
    let affordable = budget / count / WINDOWS_IN_A_BUDGET;
    let usual = tenths((WINDOW_FOR_EACH * operations).max(1.0).min(affordable).clamp(USUAL_WINDOW[0], USUAL_WINDOW[1]));
    let asked = settings.flags.duration.map(|window| window.as_secs_f64());
    let window = settings.within(Flag("--duration-secs"), asked, &WINDOW)?.unwrap_or(usual);
    let mut config = settings.shared(Parameter::Clients, window)?;
    // Operations that take turns have no one latency that could become steady.
    if std::mem::take(&mut config.warmup_auto) {
        config.warmup_ms = config.warmup_ms.min(tenths(4.0 * affordable) * 1e3);
    }
    let least = FEWEST_ROUNDS as f64 * count * (window + (config.warmup_ms + config.pause_ms) / 1e3);
    if budget < least {
        let [budget, least] = [budget, least].map(humanize::length);
        let remedy = "raise it, or shorten the trials with --duration-secs and --warmup-secs";
        let problem = format_args!("{budget} is less than three trials at each size take ({least}); {remedy}");
        return Err(settings.refuse(Flag("--budget"), problem));
    }
    let mut values = vec![Level(1.0)];
    let most_clients = settings.ceilings.clients.unwrap_or(MOST_WORKERS).min(MOST_WORKERS);
    if sizes.over.delayed_service().is_some() && most_clients > 1 {
        values.push(Level(most_clients.into()));
    }
    let names = (0..sizes.values.len()).map(|size| sizes.name(size)).collect();
    let mode = Mode::Rounds(SizeRounds { sizes: names, budget_ms: budget * 1e3 });
    Ok(Config { values, repeat: 1, duration_ms: window * 1e3, max_in_flight: 1, mode, ..config })
}

fn trial_name(trial: &ScheduledTrial, config: &Config) -> String {
    let size = config.size_rounds().and_then(|rounds| rounds.sizes.get(trial.variant)).map_or("", String::as_str);
    match trial.purpose {
        Purpose::Count => format!("Counting the calls at {size}"),
        Purpose::Profile => format!("{} at {size}, under the profiler", trial.workload),
        Purpose::Observe => {
            format!("{} from {} at {size}", trial.workload, humanize::counted(trial.shape.workers.into(), "client"))
        }
        _ => format!("{size}, round {}", trial.repeat),
    }
}

fn preview(experiment: &Experiment) -> Vec<Block> {
    let config = experiment.config();
    let sizes: Vec<&str> = experiment.variants.iter().map(|variant| variant.name.as_str()).collect();
    let [warmup, window] = [config.warmup_ms, config.duration_ms].map(|ms| humanize::length(ms / 1e3));
    let last = match config.values[..] {
        [_, most] => format!("the most that the server takes at each delay, from up to {most} clients"),
        _ => "the statement or the function behind each operation that grows".into(),
    };
    let notes = vec![
        Note::plain("Sizes", sizes.join("; ")),
        Note::plain("Operations", humanize::list(config.operations.keys())),
        Note::plain(
            "Each trial",
            format!("one request at a time, for {warmup} of warm-up and a window of {window} or more"),
        ),
        Note::plain("Last", last),
    ];
    budgeted(format!("Scaling of {}", config.target), notes, experiment)
}
