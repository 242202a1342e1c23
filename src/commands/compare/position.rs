//! Where a series' knee, capacity or sufficient value lies among its swept values.

use crate::analysis::explain::phrases::shortfall;
use crate::analysis::levels::{level, levels};
use crate::analysis::{Bracket, KneeStatus, LimitedBy, Point, Series};
use crate::record::Level;

/// Where a figure lies among the swept values. Higher is better.
#[derive(Default)]
pub struct Position {
    /// The lowest and highest position that the measurements allow.
    pub bounds: [i32; 2],
    pub value: Option<Level>,
    /// The two loads between which the true figure lies, if both are known.
    pub between: Option<[f64; 2]>,
    pub words: String,
    /// Why `value` is not simply the figure.
    pub note: Option<String>,
    /// Nothing qualified, so how bad it is cannot be told.
    pub is_off_scale: bool,
    pub is_lower_bound: bool,
}

fn bounds(series: &Series, bracket: Bracket) -> [i32; 2] {
    let under_upper =
        bracket.upper.map_or(series.points.len(), |_| series.count_up_to(bracket.upper).saturating_sub(1));
    [series.count_up_to(bracket.lower) as i32, under_upper as i32]
}

fn ends(bracket: Bracket) -> Option<[f64; 2]> {
    Some([bracket.lower?.get(), bracket.upper?.get()])
}

pub fn knee(series: &Series) -> Position {
    let bracket = series.knee_bracket;
    let [lower, upper] = [bracket.lower, bracket.upper].map(|end| end.map(|end| level(&series.parameter, end)));
    let (upper, beyond) =
        (upper.unwrap_or_default(), lower.map_or("undetermined".into(), |end| format!("beyond {end}")));
    let (value, words, note) = match series.knee_status {
        KneeStatus::Found => (bracket.upper, upper, None),
        KneeStatus::FailedFirst => {
            (bracket.upper, format!("a failure at {upper}"), Some("it failed there before any knee showed"))
        }
        KneeStatus::NotReached => (bracket.lower, beyond, Some("not reached, so this is a lower bound")),
        KneeStatus::Undetermined => (None, beyond, Some("it is undetermined")),
    };
    let (bounds, is_lower_bound) = (bounds(series, bracket), series.knee_status == KneeStatus::NotReached);
    Position {
        bounds,
        value,
        between: ends(bracket),
        words,
        note: note.map(String::from),
        is_off_scale: false,
        is_lower_bound,
    }
}

pub fn capacity(series: &Series) -> Position {
    let (parameter, bracket) = (&series.parameter, series.bracket);
    let is_off_scale = bracket.limited_by == Some(LimitedBy::LowestValue);
    let note = bracket.limited_by.map(|_| match series.points.get(series.count_up_to(bracket.lower)) {
        _ if is_off_scale => "no value qualified".into(),
        Some(next) => shortfall(parameter, next),
        None => "the top value qualified, so this is a lower bound".into(),
    });
    let (words, is_lower_bound) =
        (bracket.describe(|values| levels(parameter, values)), note.is_some() && !is_off_scale);
    Position {
        bounds: bounds(series, bracket),
        value: bracket.lower,
        between: ends(bracket),
        words,
        note,
        is_off_scale,
        is_lower_bound,
    }
}

/// Fewer connections are better, so positions count down from the top.
pub fn sufficient(series: &Series) -> Position {
    let (points, value) = (&series.points, series.sufficient);
    let enough = points.iter().position(Point::passed).unwrap_or(points.len());
    let too_few = points.iter().take_while(|point| point.failed_under_load()).count();
    let note = match points.get(too_few) {
        None => Some("no value qualified".into()),
        Some(next) => (too_few < enough).then(|| shortfall(&series.parameter, next)),
    };
    let bounds = [enough, too_few].map(|at| (points.len() - at) as i32);
    let words = value.map_or("none".into(), |value| level(&series.parameter, value));
    let between = points[..too_few].last().zip(value).map(|(short, enough)| [short.value.get(), enough.get()]);
    Position { bounds, value, between, words, note, is_off_scale: too_few == points.len(), is_lower_bound: false }
}
