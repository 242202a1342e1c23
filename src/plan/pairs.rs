//! The terms of a comparison of builds: how its pairs share the time, and what a budget leaves it to choose.

use super::overrides::PairFlags;
use super::search::Ceilings;
use super::server::{Launch, Server};
use super::sweep::{DAY, Origin::Flag, Sweep};
use crate::Result;
use crate::humanize::length;
use crate::record::{Config, Level, Pairing, Parameter, Sampling};

const MOST_PAIRS: u32 = 1_000;
const MOST_CLIENTS: u32 = 128;
/// The plan's own settings are for `run`, and count only if they leave time for this many pairs a point.
const ENOUGH_PAIRS: f64 = 20.0;
/// The least that is chosen for a window and for a warm-up.
const SHORTEST_MS: [f64; 2] = [400.0, 100.0];

impl Sweep<'_> {
    pub(super) fn pairs(&self, asked: PairFlags, ceilings: Ceilings) -> Result<Config> {
        let mut config = self.config()?;
        let wanted = asked.pairing.unwrap_or(if asked.budget.is_some() { Pairing::Slices } else { Pairing::Trials });
        config.apart = self.target.servers.iter().find_map(why_apart).filter(|_| wanted != Pairing::Trials);
        config.pairing = if config.apart.is_some() { Pairing::Trials } else { wanted };
        match asked.budget.map(|budget| budget.as_secs_f64()) {
            Some(budget) => self.sampled(config, budget, asked.comparisons, ceilings),
            None if config.warmup_auto && config.pairing != Pairing::Trials => Err(self.refuse(
                Flag("--pairing"),
                "both sides need one length of warm-up; give --warmup-secs a number, or add --budget",
            )),
            None => Ok(config),
        }
    }

    fn sampled(&self, mut config: Config, budget: f64, comparisons: u32, ceilings: Ceilings) -> Result<Config> {
        let (flags, table) = (self.flags, self.table);
        if budget > DAY {
            return Err(self.refuse(Flag("--budget"), format_args!("{} is over the limit of a day", length(budget))));
        }
        let has_load = flags.levels.is_some() || config.parameter != Parameter::Clients;
        let has_warmup = flags.warmup.is_some() && !flags.warmup_auto;
        let mut terms = Sampling {
            budget_ms: budget * 1e3,
            comparisons,
            picks_load: !has_load && table.values.is_none(),
            picks_window: flags.duration.is_none() && table.point_duration.is_none(),
            picks_warmup: config.warmup_auto || (!has_warmup && table.warmup.is_none()),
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
        if budget < round(terms) {
            let problem = format!("{} is less than one pair at every point takes", length(budget));
            let remedy = "raise it, or choose fewer points or shorter trials";
            return Err(self.refuse(Flag("--budget"), format_args!("{problem} ({}); {remedy}", length(round(terms)))));
        }
        if terms.picks_load {
            let planned = table.values.as_ref().and(config.values.last()).map(|most| most.0 as u32);
            let most = planned.unwrap_or(MOST_CLIENTS).min(ceilings.clients.unwrap_or(u32::MAX)).max(1);
            config.values = vec![Level(1.0), Level(most.into())];
        }
        let repeat = flags.repeat.unwrap_or(MOST_PAIRS);
        Ok(Config { sampling: Some(terms), repeat, warmup_auto: false, ..config })
    }
}

/// What shows in the plan of two such servers getting in each other's way.
fn why_apart(server: &Server) -> Option<String> {
    let problem = match &server.launch {
        Launch::Spawn { port: Some(port), .. } => format!("has the fixed port {port}"),
        Launch::Spawn { .. } => server.is_detached().then_some("is detached, so two may clash")?.into(),
        Launch::Address(_) => "already runs, so work that it puts off cannot be seen".into(),
    };
    Some(format!("`{}` {problem}", server.name))
}
