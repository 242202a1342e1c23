//! The terms of a comparison of builds: how its pairs share the time, and what a budget leaves it to choose.

use crate::Result;
use crate::humanize::length;
use crate::placeholder::parser::mentioned;
use crate::plan::server::{Launch, Server};
use crate::plan::settings::{DAY, Origin::Flag, RunSettings};
use crate::record::{Config, Level, Mode, Pairing, Parameter, Sampling};
use std::time::Duration;

const MOST_PAIRS: u32 = 1_000;
const MOST_CLIENTS: u32 = 128;
/// The plan's own settings are for `run`, and count only if they leave time for this many pairs a point.
const ENOUGH_PAIRS: f64 = 20.0;
/// The least that is chosen for a window and for a warm-up.
const SHORTEST_MS: [f64; 2] = [400.0, 100.0];
/// Seconds. With no budget, it also leaves time for `--repeat` pairs as the flags shape them, or else for ten.
const USUAL_BUDGET: f64 = 120.0;
const USUAL_PAIRS: u32 = 10;
/// The window of a long life takes this share of the budget, or this many of the windows that a flag asks for.
const LONG_LIFE_OF_THE_BUDGET: f64 = 1.0 / 8.0;
const LONG_LIFE_IN_WINDOWS: f64 = 40.0;
/// Its bounds, in seconds.
const LONG_WINDOW: [f64; 2] = [8.0, 60.0];

#[derive(Clone, Copy)]
pub struct PairTerms {
    pub pairing: Option<Pairing>,
    pub budget: Option<Duration>,
    /// How many comparisons are expected to share the budget.
    pub comparisons: u32,
}

impl RunSettings<'_> {
    pub fn pairs(&self, asked: PairTerms) -> Result<Config> {
        // Users who mostly think hide a change, so a comparison that is free to choose its load has none.
        let has_load = self.flags.levels.is_some() || self.flags.rates.is_some() || self.flags.quick;
        let is_ladder = self.table.parameter.as_ref().is_none_or(Parameter::counts_workers_of_a_closed_loop);
        let thinks = has_load || !is_ladder;
        let mut config = RunSettings { thinks, ..*self }.list()?;
        let dropped =
            !thinks && config.operations.keys().any(|name| self.target.operations[name].think_time().is_some());
        let thinking = config.thinks().then(|| "its users think for longer than a slice lasts".to_owned());
        let wanted = asked.pairing.unwrap_or(Pairing::Slices);
        // A slice ends with its last operation, so one client's backoff would keep all the others idle.
        let backs_off = config.operations.values().flat_map(|of| &of.retry).any(|rule| rule.backoff_ms[1] > 0.0);
        let retrying = (backs_off && wanted == Pairing::Slices)
            .then(|| "its clients wait before a retry, which would hold up a whole slice".to_owned());
        let of_load = thinking.or(retrying);
        config.why_in_turn =
            self.target.servers.iter().find_map(why_in_turn).or(of_load).filter(|_| wanted != Pairing::Trials);
        config.pairing = if config.why_in_turn.is_some() { Pairing::Trials } else { wanted };
        self.sampled(config, asked, dropped)
    }

    fn sampled(&self, mut config: Config, asked: PairTerms, drops_think_time: bool) -> Result<Config> {
        let mut budget = self.budget(asked.budget)?.unwrap_or(USUAL_BUDGET);
        let (flags, table, comparisons) = (self.flags, self.table, asked.comparisons);
        let has_load = flags.levels.is_some() || config.parameter != Parameter::Clients;
        let has_warmup = flags.warmup.is_some_and(|warmup| !warmup.auto);
        let mut terms = Sampling {
            comparisons,
            drops_think_time,
            picks_load: drops_think_time || (!has_load && table.values.is_none()),
            picks_window: flags.duration.is_none() && table.point_duration.is_none(),
            picks_warmup: config.warmup_auto || (!has_warmup && table.warmup.is_none()),
            ..Sampling::default()
        };
        if flags.quick {
            terms = Sampling { picks_load: false, picks_window: false, picks_warmup: config.warmup_auto, ..terms };
        }
        // The seconds of one pair at every point.
        let round = |terms: Sampling| {
            let window = if terms.picks_window { SHORTEST_MS[0] } else { config.duration_ms };
            let warmup = if terms.picks_warmup { SHORTEST_MS[1] } else { config.warmup_ms };
            let points = config.workloads.len() * if terms.picks_load { 1 } else { config.values.len() };
            2.0 * points as f64 * (window + warmup + config.pause_ms) / 1e3
        };
        let is_tight = |terms| !flags.quick && ENOUGH_PAIRS * round(terms) * f64::from(comparisons) > budget;
        terms.picks_window |= is_tight(terms) && flags.duration.is_none();
        terms.picks_load |= is_tight(terms) && !has_load && config.values.len() > 1;
        terms.picks_warmup |= is_tight(terms) && !has_warmup;
        // A pilot knows nothing of the time that users need to arrive.
        if config.thinks() {
            terms = Sampling { picks_window: false, picks_warmup: false, ..terms };
        }
        if asked.budget.is_none() {
            // Half as much again is for starting and stopping the servers.
            let short_pairs = 1.5 * f64::from(flags.repeat.unwrap_or(USUAL_PAIRS)) * round(terms);
            budget = budget.max((short_pairs + USUAL_BUDGET / 2.0).ceil()).min(DAY);
        }
        terms.budget_ms = budget * 1e3;
        terms.long_window_ms = 1e3 * self.long_window(&config, budget, comparisons);
        if budget < round(terms) {
            let problem = format!("{} is less than one pair at every point takes", length(budget));
            let remedy = "raise it, or choose fewer points or shorter trials";
            return Err(self.refuse(Flag("--budget"), format_args!("{problem} ({}); {remedy}", length(round(terms)))));
        }
        if terms.picks_load {
            let planned =
                table.values.as_ref().and(config.values.last()).filter(|_| !drops_think_time).map(|most| most.0 as u32);
            let most = planned.unwrap_or(MOST_CLIENTS).min(self.ceilings.clients.unwrap_or(u32::MAX)).max(1);
            config.values = vec![Level(1.0), Level(most.into())];
        }
        let repeat = flags.repeat.unwrap_or(MOST_PAIRS);
        Ok(Config { mode: Mode::Pairs(terms), repeat, warmup_auto: false, ..config })
    }

    /// In seconds. Each step of a bisection may need long lives too, so they are no longer than in a usual `ab`.
    fn long_window(&self, config: &Config, budget: f64, comparisons: u32) -> f64 {
        let lives = config.workloads.keys().filter(|workload| config.gets_long_life(workload)).count().max(1);
        let budget = (budget / f64::from(comparisons)).max(budget.min(USUAL_BUDGET));
        let mut seconds = LONG_LIFE_OF_THE_BUDGET * budget / lives as f64;
        if self.flags.duration.is_some() {
            seconds = seconds.min(LONG_LIFE_IN_WINDOWS * config.duration_ms / 1e3);
        }
        seconds.clamp(LONG_WINDOW[0], LONG_WINDOW[1]).round()
    }
}

/// What shows in the plan of two such servers getting in each other's way.
fn why_in_turn(server: &Server) -> Option<String> {
    let is_of_the_trial = |path: &String| {
        mentioned(&path.as_str().into()).iter().any(|name| name.starts_with("dir") || name.starts_with("port"))
    };
    let problem = match &server.launch {
        Launch::Spawn { port: Some(port), .. } => format!("has the fixed port {port}"),
        Launch::Spawn { .. } if server.socket.as_ref().is_some_and(|path| !is_of_the_trial(path)) => {
            "has its socket outside {{dir}}".into()
        }
        Launch::Spawn { .. } => server.is_detached().then_some("is detached, so two may clash")?.into(),
        Launch::Address(_) => "already runs, so work that it puts off cannot be seen".into(),
    };
    Some(format!("`{}` {problem}", server.name))
}
