//! The JSON formats that several commands share. Whatever any format says of a result is a field of its JSON.

mod call_budget;
mod cause;
mod comparison;
mod header;
mod point;
mod profile;
mod report;
mod series;
mod sizing;

pub use {call_budget::*, cause::*, comparison::*, header::*, point::*, profile::*, report::*, series::*, sizing::*};
