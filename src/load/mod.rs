//! The load engine: gate, workers, pacer and window accounting, knowing no protocol.
//!
//! Each load thread has a runtime, its workers and its histograms to itself, and shares only a few
//! control flags with the runner.

mod arrivals;
mod client;
mod clock;
mod control;
mod lockstep;
mod meter;
mod pacer;
mod slice_barrier;
mod spec;
mod steps;
mod streams;
mod tally;
#[cfg(test)]
mod tests;
mod threads;
#[cfg(target_os = "linux")]
mod wake_up_margin;
mod warmup;
mod worker_handle;
mod worker_pool;

pub(crate) use client::{Attempt, CallError, Client, Timer};
pub(crate) use lockstep::Lockstep;
pub(crate) use spec::{OperationSpec, Spec};
pub(crate) use streams::{ModelReply, StreamEvent};
pub(crate) use tally::Measured;
pub(crate) use threads::{Observer, run};
#[cfg(target_os = "linux")]
pub(crate) use wake_up_margin::WakeUpMargin;
