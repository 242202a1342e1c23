//! The JSON formats. Whatever any format says of a result is a field here.

mod comparison;
mod point;
mod report;
mod series;

pub use {comparison::*, point::*, report::*, series::*};
