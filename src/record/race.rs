//! What `tune` was asked.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
