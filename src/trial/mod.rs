//! One trial: start, seed, warm, measure, drain, verify, stop. It records and gives no verdict.

mod calls;
mod dumps;
mod grown;
mod growth;
mod invariants;
mod layout;
mod measure;
mod own_code;
mod preflight;
mod prepared;
mod presets;
mod probes;
mod profilers;
mod relayed;
mod replies;
mod runner;
mod servers;
mod service_calls;
mod value_masks;

pub(crate) use measure::pair::Pairs;
pub(crate) use own_code::OwnCodeCheck;
pub(crate) use preflight::machine::DEBUG_MARK;
pub(crate) use prepared::PreparedStore;
pub(crate) use runner::{TrialContext, TrialRunner, Watcher};
