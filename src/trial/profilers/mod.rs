//! Other people's profilers: how one is run, and how its output is read.

mod formats;
mod names;
mod recording;
#[cfg(test)]
mod tests;

pub(super) use recording::Recording;
