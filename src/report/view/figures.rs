//! Figures that may be unknown, or come with an interval.

use super::Cell;
pub use crate::analysis::explain::phrases::per_second as rate;
pub use crate::analysis::levels::number as level;
use crate::humanize;

pub const UNKNOWN: &str = "–";

/// What is not finite is saved as `null`, and must read the same before it is saved.
pub fn known(number: Option<f64>) -> Option<f64> {
    number.filter(|number| number.is_finite())
}

pub fn shown(number: Option<f64>, write: impl Fn(f64) -> String) -> String {
    known(number).map_or_else(|| UNKNOWN.to_owned(), write)
}

pub fn figure(number: Option<f64>, write: impl Fn(f64) -> String) -> Cell {
    shown(number, write).into()
}

/// A latency, which is a lower bound if operations were left unsent. Its interval is in the same unit.
pub fn latency(ms: Option<f64>, interval: Option<[f64; 2]>, lower_bound: bool) -> Cell {
    let Some(ms) = known(ms) else { return UNKNOWN.into() };
    let text = humanize::latency(ms);
    let scale = match text.rsplit(' ').next() {
        Some("µs") => 1e3,
        Some("s") => 1e-3,
        _ => 1.0,
    };
    // The upper end of a lower bound's interval bounds nothing.
    let interval = interval.filter(|_| !lower_bound);
    let aside = interval.map(|bounds| bounds.map(|bound| humanize::significant(bound * scale)).join("–"));
    Cell::from(if lower_bound { format!("≥{text}") } else { text }).with_aside(aside.unwrap_or_default())
}

/// `low to high`, or one figure if they read the same.
pub fn range(bounds: [f64; 2], write: impl Fn(f64) -> String) -> String {
    let [low, high] = bounds.map(write);
    if low == high { low } else { format!("{low} to {high}") }
}

/// A ratio as a signed percentage.
pub fn change(ratio: f64) -> String {
    let percent = (ratio - 1.0) * 100.0;
    let sign = if percent < 0.0 { "−" } else { "+" };
    match percent.abs() {
        size if size < 0.05 => "0.0%".into(),
        size if size < 99.95 => format!("{sign}{size:.1}%"),
        size => format!("{sign}{}%", humanize::grouped(size)),
    }
}

/// A ratio with its interval.
pub fn change_cell(ratio: Option<f64>, interval: Option<[f64; 2]>) -> Cell {
    figure(ratio, change).with_aside(interval.map(|bounds| range(bounds, change)).unwrap_or_default())
}

/// An RFC 3339 time to the minute. Anything else is shown as it is.
pub fn time(rfc3339: &str) -> String {
    match (rfc3339.get(..10), rfc3339.get(11..16)) {
        (Some(day), Some(minute)) if humantime::parse_rfc3339(rfc3339).is_ok() => format!("{day} {minute} UTC"),
        _ => rfc3339.to_owned(),
    }
}
