pub(crate) mod counting;
pub(crate) mod flaws;
mod new_strategy;
pub(crate) mod profiling;
mod quirks;
mod rules;
pub(crate) mod searching;
pub(crate) mod simulated;
mod strategies;
mod timeline;
mod unsteady;
mod warming;

use crate::commands::shared::builds::PairTerms;
use crate::plan::{Ceilings, Configure};
use crate::record::{Config, Pairing};
use crate::{Overrides, Plan};
use std::time::Duration;

/// A plan with one GET of Python's file server.
pub(crate) fn file_server() -> Plan {
    let command = ["python3", "-m", "http.server", "--bind", "127.0.0.1", "{{port}}"].map(String::from);
    let mut plan = Plan::url("http://127.0.0.1:{{port}}/", &command).unwrap();
    plan.overrides = Overrides { allow_debug: true, seed: Some(1), ..Overrides::default() };
    plan
}

/// As a release build would resolve it.
pub(crate) fn configured(mut plan: Plan, change: impl FnOnce(&mut Overrides), configure: Configure<'_>) -> Config {
    plan.overrides.seed = Some(1);
    change(&mut plan.overrides);
    Config { debug_build: false, ..plan.resolve_within(2, Ceilings::default(), configure).unwrap().config }
}

fn config(plan: Plan, change: impl FnOnce(&mut Overrides)) -> Config {
    configured(plan, change, &|settings| settings.list_or_search())
}

/// A comparison of builds with a budget in seconds.
pub(crate) fn budgeted(budget: u64, pairing: Pairing, change: impl FnOnce(&mut Overrides)) -> Config {
    let terms = PairTerms { pairing: Some(pairing), budget: Some(Duration::from_secs(budget)), comparisons: 1 };
    configured(file_server(), change, &|settings| settings.pairs(terms))
}
