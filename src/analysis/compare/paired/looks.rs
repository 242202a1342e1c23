//! How sure an interval has to be. Each look at the data is a chance of a false alarm, so the looks are few and fixed.

/// With a budget, a point may be settled after these numbers of pairs, and otherwise only when the time is spent.
pub(crate) const LOOKS: [usize; 10] = [6, 8, 12, 18, 28, 40, 60, 100, 200, 500];
/// The chance of a false alarm at each of those looks, and at the last. With the operations', they add up to under 1%.
const AT_A_LOOK: f64 = 0.0004;
const AT_THE_END: f64 = 0.004;
/// The same for a fixed number of pairs, which has one look.
const FIXED: f64 = 0.05;
/// What the operations of a mix share between them, beside their point's own chance.
const OF_OPERATIONS: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Look {
    Fixed,
    Early,
    Last,
}

impl Look {
    /// All points share the chance between them.
    pub fn confidence(self, points: usize) -> f64 {
        let chance = match self {
            Self::Fixed => FIXED,
            Self::Early => AT_A_LOOK,
            Self::Last => AT_THE_END,
        };
        1.0 - chance / points.max(1) as f64
    }

    /// Clearing a candidate raises no alarm, so it needs less. A loss as large as the smallest that counts is cleared in
    /// about one run in twenty at the most, and more points do not make that likelier.
    pub fn confidence_to_clear(self) -> Option<f64> {
        match self {
            Self::Fixed => None,
            Self::Early => Some(0.99),
            Self::Last => Some(0.96),
        }
    }
}

pub(super) fn for_operations(confidence: f64, operations: usize) -> f64 {
    1.0 - (1.0 - confidence) * OF_OPERATIONS / operations.max(1) as f64
}
