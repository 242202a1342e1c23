//! The ways in which a run chooses its loads, each with its terms.

use super::Level;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "ModeKeys", into = "ModeKeys")]
pub(crate) enum Mode {
    /// Every value of a fixed list.
    #[default]
    List,
    Search(Search),
    /// Pairs of two builds, until there is a verdict.
    Pairs(Sampling),
    /// Rounds of several settings, from which the losers drop out.
    Race(Race),
    /// Rounds in which each of several sizes has a trial.
    Rounds(SizeRounds),
    /// One long trial, after a search if a rate was not given.
    LongTrial(SteadyLoad, Option<Search>),
    /// A long trial for each fault of each service.
    Faults(FaultTerms),
}

/// A mode as the JSON spells it.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct ModeKeys {
    /// The terms of a search, in which each trial's load follows from the trials before it.
    search: Option<Search>,
    /// The terms of a comparison of builds. `repeat` is then the most pairs.
    sampling: Option<Sampling>,
    /// The terms of one long trial.
    #[serde(rename = "course", skip_serializing_if = "Option::is_none")]
    steady_load: Option<SteadyLoad>,
    /// The terms of a race between settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    race: Option<Race>,
    /// The terms of trials in which a service fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    faults: Option<FaultTerms>,
    /// The terms of rounds over several sizes.
    #[serde(skip_serializing_if = "Option::is_none")]
    size_rounds: Option<SizeRounds>,
}

impl From<ModeKeys> for Mode {
    fn from(keys: ModeKeys) -> Self {
        let long_trial = keys.steady_load.map(|load| Self::LongTrial(load, keys.search));
        let others = [
            keys.search.map(Self::Search),
            keys.sampling.map(Self::Pairs),
            keys.race.map(Self::Race),
            keys.size_rounds.map(Self::Rounds),
        ];
        long_trial.or(keys.faults.map(Self::Faults)).or(others.into_iter().flatten().next()).unwrap_or(Self::List)
    }
}

impl From<Mode> for ModeKeys {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::List => Self::default(),
            Mode::Search(search) => Self { search: Some(search), ..Self::default() },
            Mode::Pairs(sampling) => Self { sampling: Some(sampling), ..Self::default() },
            Mode::Race(race) => Self { race: Some(race), ..Self::default() },
            Mode::Faults(terms) => Self { faults: Some(terms), ..Self::default() },
            Mode::Rounds(rounds) => Self { size_rounds: Some(rounds), ..Self::default() },
            Mode::LongTrial(load, search) => Self { steady_load: Some(load), search, ..Self::default() },
        }
    }
}

/// How far a search may go, and when it has its answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Search {
    /// The lowest load that it may try.
    pub from: Level,
    /// The highest.
    pub to: Level,
    /// It is done when the upper end is within this share of the lower.
    pub precision: f64,
    /// The time for each workload, with the starting and stopping of its servers.
    pub budget_ms: f64,
    /// The shortest window of a trial that narrows the range.
    pub short_ms: f64,
    /// The clients of the trial that gives the first guess; in a search by clients, the first value tried.
    pub first_clients: u32,
    /// That trial goes no faster than `to`, because a flag or the policy set it.
    pub first_is_paced: bool,
}

/// The terms of a comparison that samples until it has a verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sampling {
    /// The time for all of it, with the starting and stopping of servers.
    pub budget_ms: f64,
    /// How many comparisons are expected to share that time: 1, unless a line of commits is searched.
    pub comparisons: u32,
    /// The window of a long life.
    #[serde(default)]
    pub long_window_ms: f64,
    /// The plan has think time, which is left out since it would only hide a change.
    #[serde(default)]
    pub drops_think_time: bool,
    /// It chooses the clients itself, and the run's `values` are their bounds.
    pub picks_load: bool,
    /// It chooses the window itself.
    pub picks_window: bool,
    /// It chooses the warm-up itself.
    pub picks_warmup: bool,
}

/// The load of one long trial, which a burst may interrupt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SteadyLoad {
    /// The steady operations a second, unless they follow from a search.
    pub rate: Option<f64>,
    /// Its length; with a burst, that of the stretch on each side of it.
    pub steady_ms: f64,
    /// The burst's length, if there is one.
    pub burst_ms: Option<f64>,
    /// The burst's operations a second, unless they follow from a search.
    pub peak: Option<f64>,
    /// The policy's ceiling, which a rate that follows from a search keeps under.
    pub most_rate: Option<f64>,
}

impl SteadyLoad {
    pub fn window_ms(self) -> f64 {
        self.burst_ms.map_or(self.steady_ms, |burst_ms| 2.0 * self.steady_ms + burst_ms)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FaultTerms {
    /// All the target's services, in its order.
    pub services: Vec<String>,
    /// A first trial chooses the rate, and goes no faster than the run's one value.
    pub picks_rate: bool,
    /// How long each fault lasts.
    pub fault_ms: f64,
    /// What each round trip gains under `slow`.
    pub delay_ms: f64,
    /// How long the server is watched after each fault, unless Kneepoint chooses that.
    pub after_ms: Option<f64>,
    /// The time for all of it, with the starting and stopping of servers.
    pub budget_ms: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SizeRounds {
    /// The name of each variant, the smallest first.
    pub sizes: Vec<String>,
    /// The time for all of it, with the starting and stopping of servers.
    pub budget_ms: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Race {
    /// The values of each plan variable. Every combination is a variant.
    pub tries: IndexMap<String, Vec<String>>,
    /// The time for all of it, with the starting and stopping of servers.
    pub budget_ms: f64,
    /// A first round chooses the load, and the run's `values` are its bounds.
    pub picks_load: bool,
    /// The clients of that round.
    pub first_clients: u32,
    /// That round goes no faster than the highest of `values`, because the policy sets it.
    pub first_is_paced: bool,
}

impl Race {
    pub fn variants(&self) -> usize {
        self.tries.values().fold(1, |count, values| count.saturating_mul(values.len()))
    }

    pub fn name(&self, variant: usize) -> String {
        self.vars(variant).iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    /// The last variable changes fastest.
    pub fn vars(&self, variant: usize) -> IndexMap<String, String> {
        let mut span = self.variants();
        let chosen = |(name, values): (&String, &Vec<String>)| {
            span /= values.len();
            (name.clone(), values[variant / span % values.len()].clone())
        };
        self.tries.iter().map(chosen).collect()
    }
}
