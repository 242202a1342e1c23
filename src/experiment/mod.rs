//! Every measuring command is an experiment: a strategy chooses trials of some variants, and an executor runs them.

mod conduct;
mod event;
mod executor;
mod proof;
mod runner;
pub(crate) mod strategy;
#[cfg(test)]
pub(crate) mod tests;

pub use event::Event;
pub use runner::Runner;
pub(crate) use runner::now;
pub(crate) use runner::{CommitSource, Experiment, Variant};
