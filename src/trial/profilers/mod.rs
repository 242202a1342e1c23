//! Other people's profilers: which one suits a server, how it is run, and how its output is read.

mod choice;
mod formats;
mod names;
mod recording;
#[cfg(test)]
mod tests;

pub(super) use choice::{advice, is_profiled, require};
pub(super) use recording::Recording;
