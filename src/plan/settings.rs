//! Flags over `[capacity]` over defaults, with the bounds of every value.

use super::Overrides;
use super::duration::Length;
use super::file::CapacityTable;
use super::overrides::Ceilings;
use super::source::{At, Source};
use super::target::{MAX_WEIGHT, Target};
use crate::humanize::did_you_mean;
use crate::record::{Config, KneeRules, Level, Objective, OperationConfig, Parameter, StopRule};
use crate::{Error, Result, humanize};
use indexmap::IndexMap;
use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) const DAY: f64 = 86_400.0;
pub(crate) const CONNECTIONS: RangeInclusive<f64> = 1.0..=20_000.0;
pub(crate) const RATE: RangeInclusive<f64> = 0.01..=10_000_000.0;
const MILLISECONDS: RangeInclusive<f64> = 0.001..=3_600_000.0;
pub(crate) const WINDOW: RangeInclusive<f64> = 0.01..=DAY;
/// In seconds, of any warm-up whose length Kneepoint finds.
pub(crate) const LONGEST_WARMUP: f64 = 30.0;
pub(crate) const USUAL_MOST_USERS: u32 = 10_000;
const FIRST_TOKEN_MS: f64 = 2_000.0;
const MAX_VALUES: usize = 100;
const MAX_TRIALS: usize = 20_000;

#[derive(Clone, Copy)]
pub(crate) struct RunSettings<'a> {
    pub ceilings: Ceilings,
    pub source: &'a Source,
    pub table: &'a CapacityTable,
    pub flags: &'a Overrides,
    pub target: &'a Target,
    /// False leaves the plan's think time out.
    pub thinks: bool,
}

/// Where a value was given, which is where a complaint must point.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Flag(&'static str),
    Key(&'static str),
}

use Origin::{Flag, Key};

fn seconds(flag: Option<Duration>, key: Option<Length>) -> [Option<f64>; 2] {
    [flag, key.map(|key| key.0)].map(|length| Some(length?.as_secs_f64()))
}

/// Until the first flows have reached their last step, and every user has arrived, the server has less than the load.
pub(crate) fn arrival_ms(config: &Config) -> f64 {
    let spread = if config.is_open_loop() { 0.0 } else { config.most_think_ms(|think| think.mean_ms) };
    config.most_think_ms(|think| think.longest_between_steps_ms).max(spread).ceil()
}

/// Users make few operations each, so their ladder starts where a window has enough samples.
fn usual_ladder(config: &Config, seconds: f64, is_quick: bool) -> Vec<Level> {
    let needed =
        |workload: &String| config.operations_needed(workload) * config.think_time(workload, Level(1.0)).mean_ms;
    let least = config.workloads.keys().map(needed).fold(0.0, f64::max) / 1e3 / seconds;
    let (first, steps) = ((least.ceil() as u32).min(4096).next_power_of_two(), if is_quick { 7 } else { 8 });
    let values = (0..steps).step_by(if is_quick { 2 } else { 1 }).map(|step| f64::from(first << step));
    values.filter(|value| *value <= USUAL_MOST_USERS.into()).map(Level).collect()
}

impl RunSettings<'_> {
    /// What the plan and its overrides describe by themselves.
    pub fn list_or_search(&self) -> Result<Config> {
        if let Some(find) = &self.flags.find {
            return self.search(find);
        }
        let config = self.list()?;
        let trials = config.workloads.len() * config.values.len() * config.repeat as usize;
        if trials > MAX_TRIALS {
            return Err(Error::Refused(format!(
                "{trials} trials are over the limit of {MAX_TRIALS}; use fewer workloads, values or repeats"
            )));
        }
        // A longer warm-up takes time that was not booked, which a policy may forbid.
        let may_lengthen = self.chooses_warmup() && !self.ceilings.limits_time;
        Ok(Config { longest_warmup_ms: may_lengthen.then_some(LONGEST_WARMUP * 1e3), ..config })
    }

    /// Unless the user names one, it is the first that has the most operations.
    pub fn with_one_workload(&self, mut config: Config) -> Result<Config> {
        if self.flags.workloads.as_ref().is_some_and(|named| named.len() > 1) {
            return Err(self.refuse(Flag("--workloads"), "this command takes one workload; run it once for each"));
        }
        config.workloads.sort_by(|_, a, _, b| b.len().cmp(&a.len()));
        config.workloads.truncate(1);
        config.operations.retain(|name, _| config.workloads[0].contains_key(name));
        Ok(config)
    }

    /// In seconds.
    pub fn budget(&self, given: Option<Duration>) -> Result<Option<f64>> {
        let seconds = given.map(|budget| budget.as_secs_f64());
        if let Some(seconds) = seconds.filter(|&seconds| seconds > DAY) {
            return Err(
                self.refuse(Flag("--budget"), format_args!("{} is over the limit of a day", humanize::length(seconds)))
            );
        }
        Ok(seconds)
    }

    /// Whether neither a flag nor the plan gives the warm-up.
    pub(crate) fn chooses_warmup(&self) -> bool {
        matches!(self.warmup(), Ok((None, false)))
    }

    pub fn list(&self) -> Result<Config> {
        let (table, flags) = (self.table, self.flags);
        let (parameter, given) = self.values()?;
        let rate = self.rate(&parameter)?;
        let open_loop = rate.is_some() || parameter == Parameter::Rate;
        self.refuse_idle_keys(&parameter, open_loop)?;
        let max_in_flight = self.max_in_flight(&parameter, open_loop)?.unwrap_or(128);
        let (usual_duration, usual_warmup, usual_repeat) = if flags.quick { (2.0, 0.5, 1.0) } else { (10.0, 2.0, 2.0) };
        let shared = self.shared(parameter, usual_warmup)?;
        let duration = seconds(flags.duration, table.point_duration);
        let duration = self.pace("--duration-secs", "point_duration", duration, WINDOW)?;
        let duration = duration.unwrap_or(usual_duration);
        let values = given.unwrap_or_else(|| usual_ladder(&shared, duration, flags.quick));
        let repeat = [flags.repeat, table.repeat].map(|count| count.map(f64::from));
        let repeat = self.pace("--repeat", "repeat", repeat, 1.0..=1000.0)?;
        let repeat = repeat.unwrap_or(usual_repeat) as u32;
        let error_rate =
            self.within(Key("stop.error_rate"), table.stop.and_then(|stop| stop.error_rate), &(0.0..=1.0))?;
        // Thinking users, like a rate, leave a server idle up to its limit, and then latency shoots up.
        let is_paced = open_loop || shared.thinks();
        let stops = is_paced || table.stop.is_some() || !self.target.main().is_spawned();
        Ok(Config {
            values,
            repeat,
            duration_ms: duration * 1e3,
            rate,
            max_in_flight,
            knee: self.knee(is_paced)?,
            stop: stops.then_some(StopRule { error_rate: error_rate.unwrap_or(0.05) }),
            ..shared
        })
    }

    /// The settings that a sweep and a search read alike.
    pub(crate) fn shared(&self, parameter: Parameter, usual_warmup: f64) -> Result<Config> {
        let (table, flags, workloads) = (self.table, self.flags, self.workloads(&parameter)?);
        let (warmup, warmup_auto) = self.warmup()?;
        let pause = self.pace("--pause-secs", "pause", seconds(flags.pause, table.pause), 0.0..=DAY)?;
        let samples = 1.0..=1e9;
        let asked = self.within(Flag("--min-samples"), flags.min_samples.map(|n| n as f64), &samples)?;
        let planned = self.within(Key("min_samples"), table.min_samples.map(|n| n as f64), &samples)?;
        let mut config = Config {
            operations: self.operations(&workloads)?,
            parameter,
            workloads,
            warmup_ms: warmup.unwrap_or(usual_warmup) * 1e3,
            warmup_auto,
            pause_ms: pause.unwrap_or(0.0) * 1e3,
            clients: self.within(Key("clients"), table.clients.map(f64::from), &CONNECTIONS)?.unwrap_or(16.0) as u32,
            arrivals: table.arrivals.unwrap_or_default(),
            min_samples: asked.or(planned).unwrap_or(100.0) as u64,
            seed: self.seed()?,
            ..Config::default()
        };
        if config.parameter == Parameter::Clients && config.thinks() {
            config.parameter = Parameter::Users;
        }
        config.warmup_ms = config.warmup_ms.max(arrival_ms(&config));
        Ok(config)
    }

    /// The warm-up's seconds, and whether they are only a bound.
    fn warmup(&self) -> Result<(Option<f64>, bool)> {
        let asked = self.flags.warmup;
        let seconds = [asked, self.table.warmup]
            .map(|warmup| Some(warmup?.length.map_or(LONGEST_WARMUP, |length| length.as_secs_f64())));
        let chosen = asked.or(self.table.warmup.filter(|_| !self.flags.quick));
        Ok((self.pace("--warmup-secs", "warmup", seconds, 0.0..=DAY)?, chosen.is_some_and(|warmup| warmup.auto)))
    }

    /// A setting of the run's length: the flag's value, else the plan's, which `--quick` sets aside.
    fn pace(
        &self,
        flag: &'static str,
        key: &'static str,
        [asked, planned]: [Option<f64>; 2],
        bounds: RangeInclusive<f64>,
    ) -> Result<Option<f64>> {
        let planned = self.within(Key(key), planned.filter(|_| !self.flags.quick), &bounds)?;
        Ok(self.within(Flag(flag), asked, &bounds)?.or(planned))
    }

    pub(crate) fn refuse(&self, origin: Origin, problem: impl std::fmt::Display) -> Error {
        match origin {
            Flag(flag) => Error::Refused(format!("{flag}: {problem}")),
            Key(keys) => self
                .source
                .refuse(keys.split('.').fold(At::default().key("capacity"), |at, key| at.key(key)).mistake(problem)),
        }
    }

    pub(crate) fn within(
        &self,
        origin: Origin,
        value: Option<f64>,
        bounds: &RangeInclusive<f64>,
    ) -> Result<Option<f64>> {
        match value {
            Some(value) if !bounds.contains(&value) => {
                let unit = if matches!(origin, Key("point_duration" | "warmup" | "pause")) { " s" } else { "" };
                Err(self.refuse(
                    origin,
                    format_args!(
                        "{value}{unit} is out of bounds; give a value from {} to {}{unit}",
                        bounds.start(),
                        bounds.end()
                    ),
                ))
            }
            _ => Ok(value),
        }
    }

    /// A ladder may come without values. Whether its workers are users is settled later.
    fn values(&self) -> Result<(Parameter, Option<Vec<Level>>)> {
        let planned = self.table.parameter.clone().filter(|planned| *planned != Parameter::Users).unwrap_or_default();
        let (origin, parameter, values) = match (&self.flags.levels, &self.flags.rates, &self.table.values) {
            (Some(_), Some(_), _) => {
                return Err(self.refuse(Flag("--rates"), "a run sweeps one thing; use --levels or --rates"));
            }
            (Some(levels), None, _) => {
                (Flag("--levels"), Parameter::Clients, levels.iter().copied().map(f64::from).collect())
            }
            (None, Some(rates), _) => (Flag("--rates"), Parameter::Rate, rates.clone()),
            (None, None, Some(values)) => (Key("values"), planned, values.clone()),
            _ if planned != Parameter::Clients => {
                return Err(self.refuse(Key("parameter"), format_args!("sweeping {planned} needs values = [...]")));
            }
            _ => return Ok((planned, None)),
        };
        if !(1..=MAX_VALUES).contains(&values.len()) {
            return Err(self.refuse(origin, format_args!("give from 1 to {MAX_VALUES} values, not {}", values.len())));
        }
        let bounds = match parameter {
            Parameter::Rate => RATE,
            Parameter::Weight(_) => 0.0..=f64::from(MAX_WEIGHT),
            Parameter::Clients | Parameter::Users | Parameter::MaxInFlight => CONNECTIONS,
        };
        for &value in &values {
            self.within(origin, Some(value), &bounds)?;
            if parameter != Parameter::Rate && value.fract() != 0.0 {
                return Err(self.refuse(origin, format_args!("{value} is not a whole number, as {parameter} must be")));
            }
        }
        if let Some([first, second]) = values.array_windows().find(|[first, second]| first >= second) {
            return Err(self.refuse(
                origin,
                format_args!("{second} comes after {first}; list each value once, from lowest to highest"),
            ));
        }
        Ok((parameter, Some(values.into_iter().map(Level).collect())))
    }

    /// A key with no effect would have its author believe in a load that never ran.
    fn refuse_idle_keys(&self, parameter: &Parameter, open_loop: bool) -> Result<()> {
        let table = self.table;
        let (key, problem) = match parameter {
            _ if self.flags.levels.is_some() || self.flags.rates.is_some() => return Ok(()),
            Parameter::Clients if table.clients.is_some() => {
                ("clients", "is what this plan sweeps; list the numbers in `values`")
            }
            Parameter::MaxInFlight if table.max_in_flight.is_some() => {
                ("max_in_flight", "is what this plan sweeps; list the numbers in `values`")
            }
            Parameter::Rate if table.rate.is_some() => ("rate", "is what this plan sweeps; list the rates in `values`"),
            _ if open_loop && table.clients.is_some() => {
                ("clients", "has no effect in an open loop; use `max_in_flight`")
            }
            _ => return Ok(()),
        };
        Err(self.refuse(Key(key), problem))
    }

    pub(crate) fn max_in_flight(&self, parameter: &Parameter, open_loop: bool) -> Result<Option<u32>> {
        let flag = Flag("--max-in-flight");
        let planned = self.within(Key("max_in_flight"), self.table.max_in_flight.map(f64::from), &CONNECTIONS)?;
        match self.within(flag, self.flags.max_in_flight.map(f64::from), &CONNECTIONS)? {
            Some(_) if !open_loop => {
                let remedy = if self.flags.find.is_some() { "bound them with --to" } else { "add --rates" };
                Err(self.refuse(flag, format_args!("a closed loop has clients instead; {remedy}")))
            }
            Some(_) if *parameter == Parameter::MaxInFlight => {
                Err(self.refuse(flag, "the plan sweeps it; list the numbers in `values`"))
            }
            asked => Ok(asked.or(planned).map(|most| most as u32)),
        }
    }

    /// The rate that is held while something else is swept.
    fn rate(&self, parameter: &Parameter) -> Result<Option<f64>> {
        match (parameter, self.within(Key("rate"), self.table.rate, &RATE)?) {
            (Parameter::Rate, _) => Ok(None),
            (Parameter::Clients, Some(_)) if self.flags.levels.is_some() => Ok(None),
            (Parameter::Clients, Some(_)) => Err(self.refuse(
                Key("rate"),
                r#"a rate makes the loop open, and an open loop has no clients to sweep; set parameter = "rate" or "max_in_flight" with its values"#,
            )),
            (Parameter::MaxInFlight, None) => Err(self.refuse(Key("parameter"), "sweeping max_in_flight needs a fixed rate; add rate = N")),
            (_, rate) => Ok(rate),
        }
    }

    fn workloads(&self, parameter: &Parameter) -> Result<IndexMap<String, IndexMap<String, u32>>> {
        let known = &self.target.workloads;
        let can_sweep = |weights: &IndexMap<String, u32>| match parameter {
            Parameter::Weight(swept) => {
                weights.contains_key(swept) && weights.iter().any(|(name, &weight)| name != swept && weight > 0)
            }
            _ => true,
        };
        let (origin, names) = match (&self.flags.workloads, &self.table.workloads) {
            (Some(names), _) => (Flag("--mixes"), names.clone()),
            (None, Some(names)) => (Key("workloads"), names.clone()),
            (None, None) => (
                Key("parameter"),
                known.iter().filter(|(_, weights)| can_sweep(weights)).map(|(name, _)| name.clone()).collect(),
            ),
        };
        let mut chosen = IndexMap::new();
        for name in &names {
            let problem = match known.get(name) {
                None => format!(
                    "is not a workload{} (the target has {})",
                    did_you_mean(name, known.keys().map(String::as_str)),
                    humanize::list(known.keys())
                ),
                Some(weights) if !can_sweep(weights) => {
                    format!("does not mix the operation of {parameter} with another; choose a workload that does")
                }
                Some(weights) if chosen.insert(name.clone(), weights.clone()).is_some() => {
                    "is listed twice; list it once".into()
                }
                Some(_) => continue,
            };
            return Err(self.refuse(origin, format_args!("`{name}` {problem}")));
        }
        match (chosen.is_empty(), parameter) {
            (true, Parameter::Weight(swept)) => Err(self.refuse(
                origin,
                format_args!("no workload mixes `{swept}` with another operation; add one to the target's workloads"),
            )),
            (true, _) => Err(self.refuse(origin, "name at least one workload")),
            (false, _) => Ok(chosen),
        }
    }

    fn operations(
        &self,
        workloads: &IndexMap<String, IndexMap<String, u32>>,
    ) -> Result<IndexMap<String, OperationConfig>> {
        let read_p95 = self.within(Flag("--read-p95-ms"), self.flags.read_p95_ms, &MILLISECONDS)?;
        let write_p95 = self.within(Flag("--submit-p95-ms"), self.flags.write_p95_ms, &MILLISECONDS)?;
        let p99 =
            self.within(Flag("--p99-ms"), self.flags.find.as_ref().and_then(|find| find.p99_ms), &MILLISECONDS)?;
        let used = self
            .target
            .operations
            .iter()
            .filter(|(name, _)| workloads.values().any(|weights| weights.contains_key(*name)));
        let configs = used.map(|(name, operation)| {
            let (flag, default) = if operation.writes { (write_p95, 1000.0) } else { (read_p95, 100.0) };
            let on_time = operation.objective.filter(|objective| objective.limits().next().is_some());
            let set = p99.map(|_| Objective { p99_ms: p99, ..Objective::default() }).or(on_time);
            let calls = operation.objective.and_then(|objective| objective.calls);
            // A stream may take as long as it has things to say.
            let usual = match operation.calls.iter().map(|call| &call.stream).find(|stream| stream.is_declared) {
                Some(stream) if stream.is_of_a_model => {
                    Objective { first_message_p95_ms: Some(FIRST_TOKEN_MS), ..Objective::default() }
                }
                Some(_) => Objective { first_message_p95_ms: Some(default), ..Objective::default() },
                None => Objective { p95_ms: Some(default), ..Objective::default() },
            };
            let planned = set.unwrap_or(usual);
            let config = OperationConfig {
                writes: operation.writes,
                stable: operation.stable,
                objective: Objective { p95_ms: flag.or(planned.p95_ms), calls, ..planned },
                objective_set: flag.is_some() || set.is_some(),
                think: operation.think_time().filter(|_| self.thinks),
                retry: operation.retry.clone(),
            };
            (name.clone(), config)
        });
        Ok(configs.collect())
    }

    fn knee(&self, is_paced: bool) -> Result<KneeRules> {
        let knee = self.table.knee.unwrap_or_default();
        Ok(KneeRules {
            p99_ms: self.within(Key("knee.p99_ms"), knee.p99_ms, &MILLISECONDS)?,
            factor: self.within(Key("knee.factor"), knee.factor, &(1.01..=1000.0))?.or(is_paced.then_some(2.0)),
            floor_ms: self.within(Key("knee.floor_ms"), knee.floor_ms, &(0.0..=*MILLISECONDS.end()))?.unwrap_or(1.0),
        })
    }

    fn seed(&self) -> Result<u64> {
        let planned = self.table.seed.as_ref().map(|seed| seed.0.parse());
        let planned =
            planned.transpose().map_err(|_| self.refuse(Key("seed"), "expected a whole number from 0 to 2^64 - 1"))?;
        // Shards must agree on a seed without talking to one another.
        Ok(self.flags.seed.or(planned).unwrap_or_else(|| if self.flags.shard.is_some() { 0 } else { rand::random() }))
    }
}
