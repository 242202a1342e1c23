//! Where each operation's time goes, function by function.

use crate::Build;
use crate::record::{Level, ProfileMode, Profiler, Stacks};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One server at one load, from trials that are outside the figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Profile {
    /// The workload.
    pub workload: String,
    /// The swept value.
    pub value: Level,
    /// In a comparison, which side.
    pub build: Option<Build>,
    /// The service that was profiled, if not the target itself.
    pub service: Option<String>,
    /// What took the samples.
    pub profiler: Profiler,
    /// Whether it shows CPU time or wall-clock time.
    pub mode: ProfileMode,
    /// How many it took.
    pub samples: u64,
    /// The time that the functions share, in microseconds for each successful operation. In wall-clock mode it is that
    /// of all threads, running or waiting, and is no latency.
    pub us_per_op: Option<f64>,
    /// Up to 1,000 functions, the one with the most time of its own first.
    pub functions: Vec<FunctionTime>,
    /// What to know before trusting it, each with its remedy.
    pub notes: Vec<String>,
    /// Why there is no profile, if there is none.
    pub error: Option<String>,
    pub(crate) stacks: Stacks,
}

impl Profile {
    /// A sentence to follow one that names a function, since that may be deep in a library.
    pub(crate) fn caller_of(&self, function: &str) -> String {
        let application = &self.stacks.application;
        let is_of_application = |name: &&str| *name != function && application.contains(*name);
        // Node's own functions have no file, or one of Node's.
        let is_named = |name: &&str| {
            *name != function && (self.profiler != Profiler::V8 || (name.contains(" (") && !name.contains(" (node:")))
        };
        let usual = self.usual_caller(function, is_of_application).or_else(|| self.usual_caller(function, is_named));
        usual.map(|name| format!(" It mostly runs under {}.", crate::humanize::cut(name, 120))).unwrap_or_default()
    }

    /// The nearest caller of some sort, if one has over half of a function's own time.
    fn usual_caller(&self, function: &str, is_meant: impl Fn(&&str) -> bool) -> Option<&str> {
        let (mut callers, mut all) = (IndexMap::<&str, f64>::new(), 0.0);
        for (mut frames, count) in self.stacks.iter() {
            if frames.next_back() == Some(function) {
                all += count as f64;
                if let Some(name) = frames.rfind(&is_meant) {
                    *callers.entry(name).or_default() += count as f64;
                }
            }
        }
        callers.into_iter().find(|(_, count)| *count > all / 2.0).map(|(name, _)| name)
    }
}

/// One function's part of an operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FunctionTime {
    /// Its name, without hashes, addresses, line numbers and folders.
    pub name: String,
    /// Microseconds in its own code.
    pub self_us_per_op: f64,
    /// Microseconds in it and in all that it calls.
    pub total_us_per_op: f64,
}

/// The time of one function, on both sides of a comparison.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProfileChange {
    /// The function.
    pub name: String,
    /// The service that it belongs to, if not the target itself.
    pub service: Option<String>,
    /// Microseconds for each operation in the base.
    pub base_us_per_op: f64,
    /// The same in the candidate.
    pub candidate_us_per_op: f64,
    /// Its time grew, and its share grew by more than sampling noise.
    pub grew: bool,
    /// If it grew, the share of the candidate's slowdown that this explains, from 0 to 1.
    pub explains: Option<f64>,
    /// What its time includes.
    #[serde(default)]
    pub extent: Extent,
}

/// What counts as a function's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Extent {
    /// Its own code.
    #[default]
    OwnCode,
    /// That, and the libraries that it calls, but no other function of the application.
    WithLibraries,
    /// All that it calls.
    WithCalls,
}

impl ProfileChange {
    /// Its name, cut to some length, and what is counted with it.
    pub(crate) fn subject(&self, longest: usize) -> String {
        let with = match self.extent {
            Extent::OwnCode => "",
            Extent::WithLibraries => " with the libraries that it calls",
            Extent::WithCalls => " with all that it calls",
        };
        crate::humanize::cut(&self.name, longest) + with
    }

    pub(crate) fn growth(&self) -> f64 {
        self.candidate_us_per_op - self.base_us_per_op
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_of_node_s_own_is_traced_to_the_user_s() {
        let mut profile = Profile { profiler: Profiler::V8, ..Profile::default() };
        profile.stacks.add(["serve (app.js)", "hash (app.js)", "pbkdf2Sync (node:crypto)", "run"], 9);
        profile.stacks.add(["serve (app.js)", "run"], 8);
        assert_eq!(profile.caller_of("run"), " It mostly runs under hash (app.js).");
        profile.stacks.add(["run"], 1);
        assert_eq!(profile.caller_of("run"), "");
    }
}
