//! Other people's profilers: how one is run, and how its output is read.

pub(super) mod choice;
mod formats;
mod go_symbols;
mod names;
mod origin;
mod py_spy_log;
mod recording;
#[cfg(test)]
mod tests;

pub(super) use recording::Recording;
