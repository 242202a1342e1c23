//! Swept values with their units.

use crate::humanize::{grouped, list};
use crate::record::{Level, Parameter};

/// Exactly as it was asked for.
pub fn number(value: Level) -> String {
    if value.0.fract() == 0.0 { grouped(value.0) } else { value.to_string() }
}

/// `1 client`, `500/s`, `8 in flight`.
pub fn level(parameter: &Parameter, value: Level) -> String {
    levels(parameter, &[value])
}

/// `1, 2 and 4 clients`.
pub fn levels(parameter: &Parameter, values: &[Level]) -> String {
    let numbers = list(values.iter().copied().map(number));
    match parameter {
        Parameter::Clients if values == [Level(1.0)] => "1 client".into(),
        Parameter::Clients => format!("{numbers} clients"),
        Parameter::Users if values == [Level(1.0)] => "1 user".into(),
        Parameter::Users => format!("{numbers} users"),
        Parameter::Rate => format!("{numbers}/s"),
        Parameter::MaxInFlight => format!("{numbers} in flight"),
        Parameter::Weight(operation) => format!("{operation} weight {numbers}"),
    }
}

/// `100 to 300/s`.
pub fn level_range(parameter: &Parameter, ends: [Level; 2]) -> String {
    levels(parameter, &ends).replacen(" and ", " to ", 1)
}
