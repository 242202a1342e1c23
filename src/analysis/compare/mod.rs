//! The verdicts between runs: saved runs, trials in pairs, and histories.

pub mod comparable;
pub mod history;
pub mod merge;
pub mod paired_errors;
pub mod paired_point;
pub mod pairs;
pub mod position;
pub mod runs;
mod searches;
