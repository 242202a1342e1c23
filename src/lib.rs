//! Kneepoint finds how much load a server takes before it degrades, why, and whether a change moved that point.
//!
//! A [`Runner`] takes a [`Plan`] through its [`Schedule`] of trials, each on a fresh server, and gives a
//! [`Report`](report::Report). [`compare`] judges two reports, and a [`Driver`](driver::Driver) adds a protocol.
//! Call [`run_keeper_if_asked`] first in `main`.

// What to run.
mod import;
mod placeholder;
mod plan;
mod policy;
mod schedule;
mod secrets;

// Running it.
pub mod driver;
mod experiment;
mod load;
mod process;
#[doc(hidden)]
pub mod relay;
mod trial;

// What was seen.
mod record;

// What it means.
mod analysis;
pub mod report;

// The reference server, and its spans.
mod stand_in;
mod store;
mod timings;

// The commands, and the front ends that offer them.
mod cli;
mod commands;
mod console;
mod mcp;
mod service;

// Used throughout.
mod cancel;
mod error;
mod git;
mod humanize;
mod input;
mod word_list;

pub use cancel::Cancel;
#[doc(hidden)]
pub use cli::run_command_line;
pub use commands::{compare::compare, merge::merge};
pub use error::{Error, Result};
pub use experiment::{Event, Runner};
pub use plan::{Find, Overrides, Plan, Warmup};
pub use policy::Policy;
pub use process::run_keeper_if_asked;
pub use schedule::{Build, Schedule, ScheduledTrial};

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryGuide;

/// Property tests draw the same cases every time, so that a failure is never a fluke.
/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` turn them into a fuzzer.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
