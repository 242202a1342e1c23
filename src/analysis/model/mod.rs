//! The JSON formats. Whatever any format says of a result is a field here.

mod bisection;
mod check;
mod comparison;
mod course;
mod header;
mod history;
mod point;
mod profile;
mod report;
mod series;
mod tuning;

pub(crate) use check::Check;
pub(crate) use {bisection::*, course::*, header::*, history::*, tuning::*};
pub use {comparison::*, point::*, profile::*, report::*, series::*};
