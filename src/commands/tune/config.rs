//! The terms of a race between settings: its load, and the lengths of trial that its budget allows.

use crate::Result;
use crate::humanize::{counted, length};
use crate::plan::search::tenths;
use crate::plan::settings::{CONNECTIONS, DAY, Origin::Flag, RATE, RunSettings, WINDOW};
use crate::record::{Config, Level, Mode, Parameter, Race};

const MOST_VARIANTS: usize = 64;
const FIRST_CLIENTS: u32 = 32;
const USUAL_IN_FLIGHT: u32 = 128;
/// A window is as long as leaves time for the first number of rounds, and a budget must allow the second.
const ROUNDS: [f64; 2] = [20.0, 3.0];

pub struct RaceTerms {
    /// With its values and its budget.
    pub race: Race,
    pub clients: Option<u32>,
    pub rate: Option<f64>,
    /// What it ranks by means something only at a fixed rate.
    pub needs_a_rate: bool,
}

impl RunSettings<'_> {
    pub fn race(&self, asked: &RaceTerms) -> Result<Config> {
        let (mut race, budget, ceilings) = (asked.race.clone(), asked.race.budget_ms / 1e3, self.ceilings);
        self.within(Flag("--budget"), Some(budget), &(0.0..=DAY))?;
        let variants = race.variants();
        if !(2..=MOST_VARIANTS).contains(&variants) {
            let problem = format_args!(
                "the values make {}; give from 2 to {MOST_VARIANTS}",
                counted(variants as u64, "combination")
            );
            return Err(self.refuse(Flag("--try"), problem));
        }
        let window =
            self.within(Flag("--duration-secs"), self.flags.duration.map(|length| length.as_secs_f64()), &WINDOW)?;
        let window = window.unwrap_or(tenths((budget / variants as f64 / ROUNDS[0]).clamp(1.0, 5.0)));
        let rate = self.within(Flag("--rate"), asked.rate, &RATE)?;
        let clients = self.within(Flag("--clients"), asked.clients.map(f64::from), &CONNECTIONS)?;
        let is_open = rate.is_some() || (asked.needs_a_rate && clients.is_none());
        let parameter = if is_open { Parameter::Rate } else { Parameter::Clients };
        let usual_in_flight = USUAL_IN_FLIGHT.min(ceilings.in_flight.unwrap_or(u32::MAX)).max(1);
        let max_in_flight = self.max_in_flight(&parameter, is_open)?.unwrap_or(usual_in_flight);
        // Users who mostly think would hide every difference.
        let config =
            RunSettings { thinks: false, ..*self }.shared(parameter, tenths((window / 2.0).clamp(1.0, 2.0)))?;
        let least = ROUNDS[1] * variants as f64 * (window + (config.warmup_ms + config.pause_ms) / 1e3);
        if budget < least {
            let problem =
                format!("{} is less than three trials of each combination take ({})", length(budget), length(least));
            return Err(self.refuse(Flag("--budget"), format_args!("{problem}; raise it, or try fewer values")));
        }
        race.first_clients = FIRST_CLIENTS.min(ceilings.clients.unwrap_or(u32::MAX)).min(max_in_flight).max(1);
        race.first_is_paced = is_open && (ceilings.rate.is_some() || ceilings.clients == Some(0));
        race.picks_load = rate.or(clients).is_none();
        let values = match rate.or(clients) {
            Some(load) => vec![load],
            None if is_open => vec![*RATE.start(), ceilings.rate.unwrap_or(f64::MAX).clamp(*RATE.start(), *RATE.end())],
            None => vec![1.0, race.first_clients.into()],
        };
        let values = values.into_iter().map(Level).collect();
        self.with_one_workload(Config {
            values,
            repeat: 1,
            duration_ms: window * 1e3,
            max_in_flight,
            mode: Mode::Race(race),
            ..config
        })
    }
}
