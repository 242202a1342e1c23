//! The shape of a figure over a long run, going by its low points. A collector's sawtooth and a passing stall raise a
//! figure for a while, and a leak raises its floor.

use crate::analysis::stats::segments::median;

/// The run's first fifth is left to caches and compilers, and the rest is cut into this many parts.
const PARTS: usize = 8;
pub const FEWEST_STEPS: usize = 20;
/// Growth is not levelling off while its later half is at least this share of its earlier one.
const UNABATED: f64 = 0.7;

pub struct Growth {
    /// Each part's low point: the operations completed by then, and the figure.
    floors: Vec<(f64, f64)>,
    /// How far the highest figure of the last three parts is over any before them.
    new_peak: f64,
}

impl Growth {
    /// Each step is the operations so far, and the figure.
    pub fn of(steps: &[(f64, f64)]) -> Option<Self> {
        let (skipped, count) = (steps.len() / 5, steps.len() - steps.len() / 5);
        let edge = |part: usize| skipped + count * part / PARTS;
        let floor = |part| steps[edge(part)..edge(part + 1)].iter().copied().min_by(|a, b| a.1.total_cmp(&b.1));
        let peak = |steps: &[(f64, f64)]| steps.iter().map(|step| step.1).fold(f64::MIN, f64::max);
        let (earlier, late) = steps.split_at(edge(PARTS - 3));
        let floors = (0..PARTS).map(floor).collect::<Option<_>>().filter(|_| steps.len() >= FEWEST_STEPS)?;
        Some(Self { floors, new_peak: peak(late) - peak(earlier) })
    }

    pub fn start(&self) -> f64 {
        self.floors[0].1
    }

    pub fn end(&self) -> f64 {
        self.floors[PARTS - 1].1
    }

    pub fn amount(&self) -> f64 {
        self.end() - self.start()
    }

    /// From how many parts to the next it rose.
    pub fn rises(&self) -> usize {
        self.floors.array_windows().filter(|[a, b]| b.1 > a.1).count()
    }

    /// The median slope between any two low points, which one jump does not move.
    fn slope_of(floors: &[(f64, f64)]) -> f64 {
        let pairs = floors.iter().enumerate().flat_map(|(at, a)| floors[at + 1..].iter().map(move |b| (a, b)));
        median(&pairs.filter(|(a, b)| b.0 > a.0).map(|(a, b)| (b.1 - a.1) / (b.0 - a.0)).collect::<Vec<_>>())
    }

    /// For each operation.
    pub fn slope(&self) -> f64 {
        Self::slope_of(&self.floors)
    }

    pub fn late_slope(&self) -> f64 {
        Self::slope_of(&self.floors[PARTS / 2..])
    }

    /// Whether it rose in nearly every part, to the very end, and by more than `least` with any jumps left out.
    pub fn is_steady(&self, least: f64) -> bool {
        let [first, .., before_last, last] = self.floors[..] else { return false };
        self.rises() >= PARTS - 2
            && self.slope() * (last.0 - first.0) > least
            && self.late_slope() >= UNABATED * Self::slope_of(&self.floors[..PARTS / 2])
            && Self::slope_of(&[before_last, last]) >= UNABATED / 2.0 * self.late_slope()
    }

    /// Whether its floor or its peak moved by no more than `least` late in the run.
    pub fn has_levelled_off(&self, least: f64) -> bool {
        (self.end() - self.floors[PARTS - 3].1).min(self.new_peak) <= least / 2.0 || self.amount() <= least
    }
}
