//! What a command is, and what several of them have in common.

pub mod builds;
pub mod capacity;
pub mod command;
pub mod comparison;
pub mod flags;
pub mod long_trial;
pub mod options;
pub mod preview;
pub mod query;
pub mod retyped;
