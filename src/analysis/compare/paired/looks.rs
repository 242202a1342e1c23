//! How sure an interval has to be. Each look at the data is a chance of a false alarm, so the looks are few and fixed.
//!
//! The chances add up to under 1%: 0.6% for the short pairs, a fifth of that again for the operations of a mix, and
//! 0.24% for the long lives. Points and metrics divide each of these among them.

/// A point may be settled after these numbers of short pairs, and otherwise only when no further pair will come.
pub(crate) const LOOKS: [usize; 10] = [6, 8, 12, 18, 28, 40, 60, 100, 200, 500];
/// With fewer pairs, a slowdown that strikes one start in six would often go unseen.
const FEWEST_TO_CLEAR_EARLY: usize = 18;
/// The numbers of long pairs from which they can prove a change, and after which no more are run.
pub(crate) const LONG_PAIRS: [usize; 2] = [2, 4];
const ALL_LOOKS: f64 = 0.006;
const AT_A_LOOK: f64 = 0.0004;
const AT_A_LONG_PAIR: f64 = 0.0008;
const OF_OPERATIONS: f64 = 0.2;
/// Once a regression is proven, naming a further figure raises no further alarm.
pub(crate) const TO_NAME: f64 = 0.99;

/// A look after so many pairs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Look {
    Early(usize),
    Last(usize),
}

/// How sure the intervals of one look have to be.
#[derive(Clone, Copy)]
pub(crate) struct Confidence {
    /// For all that may raise an alarm at the point, together.
    pub of_the_point: f64,
    pub to_prove: f64,
    pub to_clear: f64,
}

impl Look {
    /// What it takes to call one of so many figures a change. The last look has all that the early ones left.
    pub fn confidence(self, figures: usize) -> f64 {
        let chance = match self {
            Self::Early(_) => AT_A_LOOK,
            Self::Last(pairs) => ALL_LOOKS - AT_A_LOOK * LOOKS.iter().filter(|&&look| look <= pairs).count() as f64,
        };
        1.0 - chance / figures.max(1) as f64
    }

    /// Clearing a candidate raises no alarm, so it needs less. A loss as large as the smallest that counts is cleared in
    /// about one run in twenty at the most, and more figures do not make that likelier.
    pub fn confidence_to_clear(self) -> f64 {
        match self {
            Self::Early(_) => 0.99,
            Self::Last(_) => 0.96,
        }
    }

    pub fn may_clear(self) -> bool {
        !matches!(self, Self::Early(pairs) if pairs < FEWEST_TO_CLEAR_EARLY)
    }
}

pub(crate) fn for_operations(confidence: f64, operations: usize) -> f64 {
    1.0 - (1.0 - confidence) * OF_OPERATIONS / operations.max(1) as f64
}

pub(crate) fn for_long_lives(figures: usize) -> f64 {
    1.0 - AT_A_LONG_PAIR / figures.max(1) as f64
}
