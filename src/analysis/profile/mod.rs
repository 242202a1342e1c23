//! Profiles: which loads deserve one, each function's time, and which function grew.
//!
//! A profiler slows a server, and the machine's speed drifts. So a profile gives only the shares, and the time that
//! they divide comes from the measured trials.

mod changes;
mod focus;
mod functions;
mod slowdown;

pub(crate) use changes::Compared;
pub(crate) use focus::{Focus, Sides};
pub(crate) use functions::of_run;
pub(crate) use slowdown::MeasuredPairs;
