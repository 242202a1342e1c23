//! The terms of a search: its bounds, and the lengths of trial that its budget allows.

use super::overrides::{Ceilings, Find};
use super::settings::{
    CONNECTIONS, DAY, LONGEST_WARMUP, Origin::Flag, RATE, RunSettings, USUAL_MOST_USERS, WINDOW, arrival_ms,
};
use crate::Result;
use crate::humanize::length;
use crate::record::{Config, KneeRules, Level, Mode, Parameter, Search};

const BUDGET_SECONDS: f64 = 120.0;
const PRECISION: f64 = 0.05;
/// The most clients or connections, unless the user asks for more.
pub(crate) const MOST_WORKERS: u32 = 1024;
/// The usual budget grows by the think time of about as many trials as a search takes.
const USUAL_TRIALS: f64 = 15.0;
const FIRST_CLIENTS: u32 = 16;

impl RunSettings<'_> {
    /// A bound that the user gave stays as it is, for the policy to judge. The others keep under its ceilings.
    pub(crate) fn search(&self, find: &Find) -> Result<Config> {
        self.refuse_sweep_flags()?;
        let ceilings = self.ceilings;
        let as_ladder = self.shared(Parameter::Clients, 0.0)?;
        let by = match find.by.clone() {
            None if !as_ladder.thinks() => Parameter::Rate,
            None | Some(Parameter::Users) => Parameter::Clients,
            Some(by) => by,
        };
        if !matches!(by, Parameter::Rate | Parameter::Clients) {
            return Err(self.refuse(Flag("--by"), format_args!("a search goes by rate or clients, not by {by}")));
        }
        let budget = self.budget(find.budget)?;
        let idle_ms = arrival_ms(&as_ladder) + as_ladder.most_think_ms(|think| think.longest_between_steps_ms);
        let budget = budget.unwrap_or((BUDGET_SECONDS + USUAL_TRIALS * idle_ms / 1e3).ceil().min(DAY));
        let usual_in_flight = ceilings.in_flight.unwrap_or(MOST_WORKERS).clamp(1, MOST_WORKERS);
        let max_in_flight = self.max_in_flight(&by, by == Parameter::Rate)?.unwrap_or(usual_in_flight);
        let mut config = self.shared(by, tenths((budget / 60.0).clamp(0.3, 2.0)))?;
        if config.warmup_auto {
            config.warmup_ms = config.warmup_ms.min(budget * 1e3 / 4.0).max(arrival_ms(&config));
        }
        let asked =
            self.within(Flag("--duration-secs"), self.flags.duration.map(|long| long.as_secs_f64()), &WINDOW)?;
        let long = asked.unwrap_or(tenths((budget / 20.0).clamp(1.0, 10.0)));
        let short = tenths(long / 6.0).max(0.3).min(long);
        let least = short + long + 2.0 * (config.warmup_ms + config.pause_ms) / 1e3;
        if budget < least {
            let problem = format!("{} is less than one short and one long trial take", length(budget));
            let remedy = "raise it, or shorten the trials with --duration-secs and --warmup-secs";
            return Err(self.refuse(Flag("--budget"), format_args!("{problem} ({}); {remedy}", length(least))));
        }
        let precision = find.precision.unwrap_or(PRECISION);
        if !(0.005..1.0).contains(&precision) {
            return Err(self.refuse(Flag("--precision"), "give a share from 0.5% to under 100%"));
        }
        let [from, to] = self.bounds(find, ceilings, &config, budget)?.map(Level);
        let is_bounded = find.to.or(ceilings.rate).is_some() || ceilings.clients == Some(0);
        let (first_clients, first_is_paced) = match config.parameter {
            Parameter::Rate if is_bounded => (FIRST_CLIENTS.min(max_in_flight), true),
            Parameter::Rate => (FIRST_CLIENTS.min(max_in_flight).min(ceilings.clients.unwrap_or(u32::MAX)), false),
            Parameter::Users => (FIRST_CLIENTS.min(to.0 as u32), false),
            _ => (FIRST_CLIENTS.clamp(from.0 as u32, to.0 as u32), false),
        };
        let (budget_ms, short_ms) = (budget * 1e3, short * 1e3);
        Ok(Config {
            values: vec![from, to],
            mode: Mode::Search(Search { from, to, precision, budget_ms, short_ms, first_clients, first_is_paced }),
            longest_warmup_ms: self.chooses_warmup().then_some(tenths(budget / 15.0).min(LONGEST_WARMUP) * 1e3),
            repeat: 1,
            duration_ms: long * 1e3,
            max_in_flight,
            knee: KneeRules { floor_ms: 1.0, ..KneeRules::default() },
            ..config
        })
    }

    fn bounds(&self, find: &Find, ceilings: Ceilings, config: &Config, budget: f64) -> Result<[f64; 2]> {
        let (bounds, usual_from, usual_to) = if config.parameter == Parameter::Rate {
            // Under this rate, a trial that takes a quarter of the budget has too few samples.
            let needed = config.workloads.keys().map(|workload| config.operations_needed(workload)).fold(0.0, f64::max);
            (RATE, (needed * 40.0 / budget).ceil() / 10.0, ceilings.rate.unwrap_or(f64::MAX))
        } else {
            let most = if config.thinks() { USUAL_MOST_USERS } else { MOST_WORKERS };
            (CONNECTIONS, 1.0, ceilings.clients.unwrap_or(most).min(most).into())
        };
        let given = |flag, value: Option<f64>| match self.within(Flag(flag), value, &bounds)? {
            Some(value) if config.parameter != Parameter::Rate && value.fract() != 0.0 => {
                Err(self.refuse(Flag(flag), format_args!("{value} is not a whole number, as clients must be")))
            }
            value => Ok(value),
        };
        let (from, to) = (given("--from", find.from)?, given("--to", find.to)?);
        let to = to.unwrap_or(usual_to.clamp(from.unwrap_or(*bounds.start()), *bounds.end()));
        match from.unwrap_or(usual_from.min(to)) {
            from if from > to => Err(self.refuse(Flag("--from"), format_args!("{from} is above --to {to}; swap them"))),
            from => Ok([from, to]),
        }
    }

    fn refuse_sweep_flags(&self) -> Result<()> {
        let flags = self.flags;
        let given = [
            ("--levels", flags.levels.is_some()),
            ("--rates", flags.rates.is_some()),
            ("--repeat", flags.repeat.is_some()),
            ("--quick", flags.quick),
            ("--shard", flags.shard.is_some()),
            ("--crash-check", flags.crash_check),
            ("--timings", flags.timings),
        ];
        let refusal = |(flag, _)| Err(self.refuse(Flag(flag), "it belongs to a fixed list, and a search has none"));
        given.into_iter().find(|(_, is_given)| *is_given).map_or(Ok(()), refusal)
    }
}

pub(crate) fn tenths(seconds: f64) -> f64 {
    (seconds * 10.0).round() / 10.0
}
