//! Maps figures to positions along one side of a chart, and chooses its labels.

use crate::analysis::range;
use crate::humanize;

/// Labels must fit the narrowest plot, that of a phone, in pixels.
const NARROWEST_PLOT: f64 = 270.0;
const CHARACTER_WIDTH: f64 = 6.6;

#[derive(Default)]
pub struct Axis {
    low: f64,
    high: f64,
    log: bool,
    /// The share of the length left free at each end.
    margin: f64,
    pub ticks: Vec<Tick>,
}

pub struct Tick {
    /// From 0 to 1.
    pub at: f64,
    pub label: String,
}

/// No measurement lies outside this, and within it no arithmetic overflows.
pub fn is_drawable(figure: f64) -> bool {
    figure.abs() < 1e18
}

fn extent(figures: impl IntoIterator<Item = f64>) -> Option<[f64; 2]> {
    range(figures.into_iter().filter(|figure| is_drawable(*figure)))
}

impl Axis {
    /// Exactly from `low` to `high`, with no labels yet.
    pub fn spanning(low: f64, high: f64) -> Self {
        Self { low, high, log: false, margin: 0.0, ticks: Vec::new() }
    }

    /// The same on a logarithmic scale.
    pub fn log_spanning(low: f64, high: f64) -> Self {
        Self { log: true, ..Self::spanning(low, high) }
    }

    /// From zero or below to zero or above, ending on round figures.
    pub fn linear(figures: impl IntoIterator<Item = f64>, write: impl Fn(f64) -> String) -> Option<Self> {
        Self::in_steps(5.0, figures, write)
    }

    /// The same with fewer labels, for the horizontal axis of a phone.
    pub fn sparse(figures: impl IntoIterator<Item = f64>, write: impl Fn(f64) -> String) -> Option<Self> {
        Self::in_steps(3.0, figures, write)
    }

    /// Ratios, labelled as changes on both sides of none. Large ones get a logarithmic scale, as no loss passes 100%.
    pub fn of_ratios(ratios: impl IntoIterator<Item = f64>) -> Option<Self> {
        let [low, high] = extent(ratios)?;
        if high <= 2.5 {
            let axis = Self::sparse([low, high].map(|ratio| (ratio - 1.0) * 100.0), signed)?;
            return Some(Self { low: 1.0 + axis.low / 100.0, high: 1.0 + axis.high / 100.0, ..axis });
        }
        let powers = |base: f64| (low.clamp(1e-6, 0.99).log(base).floor() as i32, high.log(base).ceil() as i32);
        let base = [2.0, 4.0, 10.0].into_iter().find(|&base| powers(base).1 - powers(base).0 <= 4).unwrap_or(100.0);
        let (first, last) = powers(base);
        let ticks = (first..=last).map(|power| base.powi(power)).map(|ratio| (ratio, signed((ratio - 1.0) * 100.0)));
        Some(Self { log: true, ..Self::spanning(base.powi(first), base.powi(last)) }.labelled(ticks).thinned())
    }

    fn in_steps(steps: f64, figures: impl IntoIterator<Item = f64>, write: impl Fn(f64) -> String) -> Option<Self> {
        let [low, high] = extent(figures)?;
        let (low, high) = (low.min(0.0), high.max(0.0));
        let (high, rough) = if high - low < 1e-9 { (1.0, 1.0) } else { (high, (high - low) / steps) };
        let power = 10_f64.powf(rough.log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|step| *step >= rough).unwrap_or(10.0 * power);
        let (first, last) = ((low / step).floor() as i32, (high / step).ceil() as i32);
        let axis = Self::spanning(f64::from(first) * step, f64::from(last) * step);
        Some(axis.labelled((first..=last).map(|index| f64::from(index) * step).map(|tick| (tick, write(tick)))))
    }

    /// From zero to exactly `high`, with round labels.
    pub fn up_to(high: f64) -> Option<Self> {
        let round = Self::linear([high], compact).filter(|_| high > 0.0)?;
        let labels = round.ticks.into_iter().map(|tick| (tick.at * round.high, tick.label));
        Some(Self::spanning(0.0, high).labelled(labels.filter(|(figure, _)| *figure <= high * 1.0001)))
    }

    /// Ends on 1, 2 or 5 times a power of ten. Figures of zero are drawn at the bottom.
    pub fn logarithmic(figures: impl IntoIterator<Item = f64>, write: impl Fn(f64) -> String) -> Option<Self> {
        let [low, high] = extent(figures.into_iter().filter(|figure| *figure > 1e-9))?;
        let (low, high) = (low / 1.1, high * 1.1);
        let powers = (low.log10().floor() as i32..=high.log10().ceil() as i32).map(|power| 10_f64.powi(power));
        let round: Vec<(f64, bool)> =
            powers.flat_map(|power| [(power, true), (2.0 * power, false), (5.0 * power, false)]).collect();
        let first = round.iter().rposition(|(tick, _)| *tick <= low).unwrap_or(0);
        let last = round.iter().position(|(tick, _)| *tick >= high)?;
        let round = round.get(first..=last)?;
        let axis = Self { log: true, ..Self::spanning(round.first()?.0, round.last()?.0) };
        let ticks = round.iter().filter(|(_, is_power)| *is_power || round.len() <= 8);
        Some(axis.labelled(ticks.map(|(tick, _)| (*tick, write(*tick)))))
    }

    /// Swept values, logarithmic if that spreads them more evenly, as it does a ladder that doubles.
    pub fn swept(values: &[f64]) -> Option<Self> {
        let [low, high] = extent(values.iter().copied())?;
        let linear = Self { margin: 0.05, ..Self::spanning(low, high) };
        let logarithmic = Self { log: true, margin: 0.05, ..Self::spanning(low, high) };
        let widest_gap =
            |axis: &Self| values.windows(2).map(|pair| axis.at(pair[1]) - axis.at(pair[0])).fold(0.0, f64::max);
        let is_log = low > 0.0 && high >= 8.0 * low && widest_gap(&logarithmic) < 0.8 * widest_gap(&linear);
        let axis = if is_log { logarithmic } else { linear };
        Some(axis.labelled(values.iter().map(|value| (*value, compact(*value)))).thinned())
    }

    pub fn with_margin(self, margin: f64) -> Self {
        Self { margin, ..self }
    }

    pub fn labelled(mut self, labels: impl IntoIterator<Item = (f64, String)>) -> Self {
        self.ticks = labels.into_iter().map(|(figure, label)| Tick { at: self.at(figure), label }).collect();
        self
    }

    /// Drops the labels that would run into their neighbour on a horizontal axis.
    pub fn thinned(mut self) -> Self {
        let half = |tick: &Tick| (tick.label.chars().count() as f64 * CHARACTER_WIDTH + 6.0) / 2.0 / NARROWEST_PLOT;
        self.ticks.dedup_by(|next, kept| next.at - half(next) < kept.at + half(kept));
        self
    }

    pub fn is_logarithmic(&self) -> bool {
        self.log
    }

    /// Where a figure lies, from 0 to 1. What is beyond an end is drawn at that end.
    pub fn at(&self, figure: f64) -> f64 {
        let scaled = |figure: f64| if self.log { figure.max(f64::MIN_POSITIVE).ln() } else { figure };
        let share = (scaled(figure) - scaled(self.low)) / (scaled(self.high) - scaled(self.low));
        let share = if share.is_nan() { 0.5 } else { share };
        (self.margin + share * (1.0 - 2.0 * self.margin)).clamp(0.0, 1.0)
    }
}

/// `1.5`, `200`, `12k`, `1.25M`.
pub fn compact(figure: f64) -> String {
    let (scaled, suffix) = match figure.abs() {
        size if size >= 1e9 => (figure / 1e9, "G"),
        size if size >= 1e6 => (figure / 1e6, "M"),
        size if size >= 1e3 && figure % 10.0 == 0.0 => (figure / 1e3, "k"),
        _ => (figure, ""),
    };
    format!("{}{suffix}", trimmed(&humanize::significant(scaled)))
}

/// A round latency: `200 µs`, `5 ms`.
pub fn round_latency(ms: f64) -> String {
    humanize::latency(ms).split(' ').map(trimmed).collect::<Vec<_>>().join(" ")
}

fn trimmed(figure: &str) -> &str {
    if figure.contains('.') { figure.trim_end_matches('0').trim_end_matches('.') } else { figure }
}

/// A change in percent, for a label.
pub fn signed(percent: f64) -> String {
    format!("{}{}%", if percent > 0.0 { "+" } else { "" }, trimmed(&humanize::significant(percent)).replace('-', "−"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> Vec<&str> {
        axis.ticks.iter().map(|tick| tick.label.as_str()).collect()
    }

    #[test]
    fn axes_end_on_round_figures() {
        assert_eq!(labels(&Axis::linear([92_300.0], compact).unwrap()), ["0", "20k", "40k", "60k", "80k", "100k"]);
        assert_eq!(
            labels(&Axis::logarithmic([0.3, 4.0], round_latency).unwrap()),
            ["200 µs", "500 µs", "1 ms", "2 ms", "5 ms"]
        );
        assert_eq!(
            labels(&Axis::logarithmic([0.03, 1500.0], round_latency).unwrap()),
            ["100 µs", "1 ms", "10 ms", "100 ms", "1 s"]
        );
        assert!(Axis::logarithmic([0.0, f64::INFINITY], compact).is_none());
    }

    #[test]
    fn changes_have_labels_on_both_sides_and_no_impossible_loss() {
        assert_eq!(labels(&Axis::of_ratios([0.94, 1.3]).unwrap()), ["−20%", "0%", "+20%", "+40%"]);
        assert_eq!(labels(&Axis::of_ratios([0.94, 11.0]).unwrap()), ["−75%", "0%", "+300%", "+1,500%"]);
    }

    #[test]
    fn a_doubling_ladder_is_logarithmic_and_even_steps_are_not() {
        assert!(Axis::swept(&[1.0, 2.0, 4.0, 8.0, 16.0]).unwrap().is_logarithmic());
        let steps: Vec<f64> = (1..=100).map(|step| f64::from(step) * 100.0).collect();
        let axis = Axis::swept(&steps).unwrap();
        assert!(!axis.is_logarithmic());
        assert!((5..=12).contains(&axis.ticks.len()), "{:?}", labels(&axis));
        assert_eq!(Axis::swept(&[64.0]).unwrap().at(64.0), 0.5);
    }
}
