//! The JSON formats. Whatever any format says of a result is a field here.

mod bisection;
mod check;
mod comparison;
mod history;
mod point;
mod profile;
mod report;
mod series;

pub(crate) use check::Check;
pub(crate) use {bisection::*, history::*};
pub use {comparison::*, point::*, profile::*, report::*, series::*};
