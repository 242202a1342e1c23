//! Where a series' knee, capacity or sufficient value lies among its swept values.

use crate::analysis::capacity::knee::{KNEE_SAMPLES, failed_under_load};
use crate::analysis::explain::phrases::{fate, level};
use crate::analysis::{KneeStatus, Point, Series};
use crate::record::Level;

/// Where a figure lies among the swept values. Higher is better.
pub struct Place {
    /// The lowest and highest position that the measurements allow.
    pub bounds: [i32; 2],
    pub value: Option<Level>,
    pub words: String,
    /// Why `value` is not simply the figure.
    pub note: Option<String>,
    /// Nothing qualified, so how bad it is cannot be told.
    pub is_off_scale: bool,
    pub is_lower_bound: bool,
}

impl Place {
    fn at(series: &Series, bounds: [usize; 2], value: Option<Level>) -> Self {
        let words = value.map_or("none".into(), |value| level(&series.parameter, value));
        Self {
            bounds: bounds.map(|at| at as i32),
            value,
            words,
            note: None,
            is_off_scale: false,
            is_lower_bound: false,
        }
    }

    fn or_higher(self) -> Self {
        Self { is_lower_bound: true, ..self }
    }

    fn qualified(self, words: impl Fn(&str) -> String, note: impl Into<String>) -> Self {
        Self { words: words(&self.words), note: Some(note.into()), ..self }
    }
}

fn first_failure(points: &[Point]) -> usize {
    points.iter().position(failed_under_load).unwrap_or(points.len())
}

pub fn knee(series: &Series) -> Place {
    let points = &series.points;
    let value = |at: usize| points.get(at).map(|point| point.value);
    let after_fine = |at: usize| {
        points[..at]
            .iter()
            .rposition(|point| point.passed() && point.samples >= KNEE_SAMPLES)
            .map_or(0, |fine| fine + 1)
    };
    let found = series.knee.and_then(|knee| points.iter().position(|point| point.value == knee.value));
    match (series.knee_status, found) {
        (KneeStatus::Found, Some(at)) => Place::at(series, [after_fine(at), at], value(at)),
        (KneeStatus::FailedFirst, _) => {
            let at = first_failure(points);
            Place::at(series, [after_fine(at), at], value(at))
                .qualified(|words| format!("a failure at {words}"), "it failed there before any knee showed")
        }
        (KneeStatus::NotReached, _) => Place::at(series, [points.len(); 2], points.last().map(|top| top.value))
            .qualified(|words| format!("beyond {words}"), "not reached, so this is a lower bound")
            .or_higher(),
        _ => {
            // The walk for the knee ends at the first point without figures, and found none before it.
            let lowest = after_fine(points.iter().take_while(|point| point.samples > 0).count());
            let fine = points[..lowest].last().map(|fine| format!("beyond {}", level(&series.parameter, fine.value)));
            let words = fine.unwrap_or("undetermined".into());
            Place::at(series, [lowest, points.len()], None).qualified(|_| words.clone(), "it is undetermined")
        }
    }
}

pub fn capacity(series: &Series) -> Place {
    let points = &series.points;
    let reached = points.iter().position(|point| Some(point.value) == series.bracket.lower).map_or(0, |at| at + 1);
    let place = Place::at(series, [reached, first_failure(points)], points[..reached].last().map(|point| point.value));
    let at_least = |words: &str| if reached > 0 { format!("at least {words}") } else { "unknown".into() };
    match points.get(reached) {
        None => place.qualified(at_least, "the top value qualified, so this is a lower bound").or_higher(),
        Some(next) if !failed_under_load(next) => place.qualified(at_least, fate(&series.parameter, next)).or_higher(),
        Some(_) if reached == 0 => Place { is_off_scale: true, ..place.qualified(str::to_owned, "no value qualified") },
        Some(_) => place,
    }
}

/// Fewer connections are better, so positions count down from the top.
pub fn sufficient(series: &Series) -> Place {
    let points = &series.points;
    let enough = points.iter().position(Point::passed).unwrap_or(points.len());
    let too_few = points.iter().take_while(|point| failed_under_load(point)).count();
    let place = Place::at(series, [points.len() - enough, points.len() - too_few], series.sufficient);
    match points.get(too_few) {
        None => Place { is_off_scale: true, ..place.qualified(str::to_owned, "no value qualified") },
        Some(next) if too_few < enough => place.qualified(str::to_owned, fate(&series.parameter, next)),
        Some(_) => place,
    }
}
