//! The shape of a cost over the sizes, from rounds that each measured every size.
//!
//! The model is cost = c + a × (size^b - 1) / b, after Box and Cox. A fixed cost goes into c and leaves b alone, and as b
//! goes to 0 the model becomes a logarithm. The interval holds every b that fits nearly as well as the best.

use super::answer::{CostCurve, GrowthClass, Jump};
use super::observations::{CONFIDENCE, OperationTrials, RESOLUTION};
use super::sizes::FEWEST_SIZES;
use crate::analysis::stats::estimate::{Estimate, TRIM};
use crate::record::Level;
use statrs::distribution::{ContinuousCDF as _, StudentsT};

/// The rounds are looked at again and again, so a rise has to be surer than an interval is.
const SURE: f64 = 0.99;
/// The least rise that counts: as it is measured, as it is known for sure, and in milliseconds.
const LEAST_RISE: f64 = 1.25;
const LEAST_SURE_RISE: f64 = 1.1;
const LEAST_RISE_MS: f64 = 0.1;
/// On top of a large fixed cost, a smaller share counts if it comes to so many milliseconds.
const LARGE_RISE_MS: f64 = 5.0;
const LEAST_SURE_LARGE_RISE: f64 = 1.05;
/// A flat cost is known to have no steeper slope than this on log axes, and not to have tripled.
const STEEPEST_FLAT: f64 = 0.15;
const MOST_FLAT_RISE: f64 = 3.0;
/// A larger rise is not called flat, even if the noise could explain it.
const MOST_RISE_BY_CHANCE: f64 = 1.5;
/// No real cost follows a curve more closely than this, as a share.
const LEAST_ERROR: f64 = 0.01;
/// A cost that is further than this share from the best curve is on no curve.
const WORST_FIT: f64 = 0.3;
/// Exponents are tried in hundredths, up to this.
const HIGHEST_EXPONENT: u32 = 400;
/// What is called linear. It has room for n log n.
const LINEAR: [f64; 2] = [0.75, 1.25];
const LEAST_JUMP: f64 = 2.0;
/// On log axes, a jump is steeper by this than any other step.
const STEEPER: f64 = 0.25;
/// A last step that needs a higher exponent, after nothing had risen, is a jump.
const STEEPEST_CURVE: f64 = 2.6;
/// Waiting for a core can move a median by up to this factor, and hardly moves the quantile of the quickest requests.
const WAITING_FOR_A_CORE: f64 = 2.5;
const QUICKEST: f64 = 0.1;
/// More rounds add little once the exponent's interval is this narrow.
const NARROW: f64 = 0.2;

/// The logarithm of the cost at each size, without what each round had in common.
struct LogCosts<'a> {
    sizes: &'a [f64],
    levels: Vec<f64>,
    /// The standard error of one level.
    error: f64,
    /// Student's t for `CONFIDENCE`, and for `SURE`.
    t: [f64; 2],
}

struct ExponentFit {
    exponent: f64,
    interval: [f64; 2],
    /// How far the worst cost is from the curve, as a difference of logarithms.
    worst: f64,
}

/// The curve of the median. Where that moves only a little, the quickest requests have to agree that it grows.
pub fn of_operation(operation: OperationTrials<'_>, sizes: &[f64]) -> CostCurve {
    let of_median = curve(sizes, &operation.rounds());
    let most_ms = WAITING_FOR_A_CORE * operation.typical_ms(0).unwrap_or(0.0);
    let is_large = |size: usize| operation.typical_ms(size).is_some_and(|ms| ms > most_ms);
    if of_median.growth == GrowthClass::Flat || (0..operation.measured_sizes()).any(is_large) {
        return of_median;
    }
    let of_quickest = curve(sizes, &operation.quantiles_of_rounds(QUICKEST));
    if of_quickest.growth != GrowthClass::Flat {
        of_median
    } else if of_median.rise.is_none() && of_median.jump.is_none() {
        of_quickest
    } else {
        CostCurve::default()
    }
}

/// Each round has a cost for the same first few of `sizes`.
pub fn curve(sizes: &[f64], rounds: &[Vec<f64>]) -> CostCurve {
    LogCosts::of(sizes, rounds).map(|costs| costs.curve()).unwrap_or_default()
}

/// Whether more rounds would say little more.
pub fn is_settled(sizes: &[f64], rounds: &[Vec<f64>]) -> bool {
    let Some(costs) = LogCosts::of(sizes, rounds) else { return rounds.first().is_none_or(|round| round.len() < 2) };
    let (curve, reach) = (costs.curve(), costs.reach());
    match (curve.growth, curve.interval) {
        _ if curve.jump.is_some() || reach < 4.0 * LEAST_ERROR => true,
        (GrowthClass::Flat, _) => reach < LEAST_RISE.ln(),
        (_, Some([low, high])) => high - low <= NARROW,
        _ => false,
    }
}

impl<'a> LogCosts<'a> {
    fn of(sizes: &'a [f64], rounds: &[Vec<f64>]) -> Option<Self> {
        let count = rounds.first()?.len();
        if count < 2 || rounds.len() < 2 {
            return None;
        }
        let means: Vec<f64> =
            rounds.iter().map(|round| round.iter().map(|ms| ms.ln()).sum::<f64>() / count as f64).collect();
        let overall = Estimate::of(means.clone(), 0.0)?.centre;
        let (mut levels, mut variance) = (Vec::new(), 0.0);
        for size in 0..count {
            let relative = rounds.iter().zip(&means).map(|(round, mean)| round[size].ln() - mean);
            let estimate = Estimate::of(relative.collect(), RESOLUTION)?;
            levels.push(overall + estimate.centre);
            // Taking out each round's mean has taken one size's worth of the variance.
            variance += estimate.spread().powi(2) / (rounds.len() * (count - 1)) as f64;
        }
        let kept = rounds.len() - 2 * (rounds.len() / TRIM);
        let student = StudentsT::new(0.0, 1.0, ((kept - 1) * (count - 1)) as f64).ok()?;
        let t = [CONFIDENCE, SURE].map(|confidence| student.inverse_cdf(0.5 + confidence / 2.0));
        Some(Self { sizes: &sizes[..count], levels, error: variance.sqrt().max(LEAST_ERROR), t })
    }

    fn last(&self) -> usize {
        self.levels.len() - 1
    }

    /// Half the interval of a difference between two levels.
    fn reach(&self) -> f64 {
        self.t[0] * self.error * std::f64::consts::SQRT_2
    }

    fn added_ms(&self, from: usize, to: usize) -> f64 {
        self.levels[to].exp() - self.levels[from].exp()
    }

    fn has_risen(&self, from: usize, to: usize) -> bool {
        let rise = self.levels[to] - self.levels[from];
        let least = rise - self.reach() * self.t[1] / self.t[0];
        let added_ms = self.added_ms(from, to);
        (rise >= LEAST_RISE.ln() && least >= LEAST_SURE_RISE.ln() && added_ms >= LEAST_RISE_MS)
            || (least >= LEAST_SURE_LARGE_RISE.ln() && added_ms >= LARGE_RISE_MS)
    }

    /// The length of the size's log axis between two sizes. It is infinite from a size of zero.
    fn span(&self, from: usize, to: usize) -> f64 {
        (self.sizes[to] / self.sizes[from]).ln()
    }

    fn is_flat(&self) -> bool {
        let (last, reach) = (self.last(), self.reach());
        let rise = self.levels[last] - self.levels[0];
        let is_tiny = (self.levels[last] + reach).exp() - self.levels[0].exp() < LEAST_RISE_MS;
        let is_level = rise < LEAST_RISE.ln() || rise < reach.min(MOST_RISE_BY_CHANCE.ln());
        let most = (STEEPEST_FLAT * self.span(0, last)).clamp(LEAST_RISE.ln(), MOST_FLAT_RISE.ln());
        (is_tiny || (is_level && rise + reach < most)) && !(1..last).any(|size| self.has_risen(0, size))
    }

    /// The plain slope on log axes, from the first size above zero to the last.
    fn slope(&self, growth: GrowthClass) -> CostCurve {
        let first = usize::from(self.sizes[0] == 0.0);
        let (rise, span) = (self.levels[self.last()] - self.levels[first], self.span(first, self.last()));
        let [exponent, low, high] =
            [rise, rise - self.reach(), rise + self.reach()].map(|rise| hundredths(rise / span));
        let is_known = span > 0.0;
        CostCurve {
            growth,
            exponent: is_known.then_some(exponent),
            interval: is_known.then_some([low, high]),
            ..CostCurve::default()
        }
    }

    fn curve(&self) -> CostCurve {
        let last = self.last();
        if !self.has_risen(0, last) {
            let growth = if self.is_flat() { GrowthClass::Flat } else { GrowthClass::Inconclusive };
            let jump = self.steepest_step().filter(|_| growth != GrowthClass::Flat);
            return if jump.is_some() { CostCurve { jump, ..CostCurve::default() } } else { self.slope(growth) };
        }
        let unshaped = CostCurve { rise: Some((self.levels[last] - self.levels[0]).exp()), ..CostCurve::default() };
        if self.levels.len() < FEWEST_SIZES {
            // A fixed cost could only make the true exponent higher than this slope.
            let is_steep = self.slope(GrowthClass::Inconclusive).interval.is_some_and(|[low, _]| low > LINEAR[1]);
            return if is_steep {
                CostCurve { rise: unshaped.rise, ..self.slope(GrowthClass::Superlinear) }
            } else {
                unshaped
            };
        }
        let ExponentFit { exponent, interval: interval @ [low, high], worst } = self.fit();
        let is_off_the_curve = worst > WORST_FIT.max(self.t[1] * self.error);
        let is_unannounced = exponent > STEEPEST_CURVE || !self.steepens_before_the_end();
        let is_sudden = is_unannounced && low > LINEAR[1] && !self.has_risen(0, last - 1);
        let jump = self.steepest_step().filter(|_| is_off_the_curve || is_sudden);
        if jump.is_some() || is_off_the_curve {
            return CostCurve { jump, ..unshaped };
        }
        let growth = if exponent < LINEAR[0] && high < 1.0 {
            GrowthClass::Sublinear
        } else if exponent > LINEAR[1] && low > 1.1 {
            GrowthClass::Superlinear
        } else if (LINEAR[0]..=LINEAR[1]).contains(&exponent) && low > 0.5 && high < 1.6 {
            GrowthClass::Linear
        } else {
            GrowthClass::Inconclusive
        };
        // Where a logarithm fits too, the fit hangs on small differences, and the plain slope is the steadier figure.
        let steadier = self.slope(growth).exponent.filter(|_| growth == GrowthClass::Sublinear && low == 0.0);
        let exponent = exponent.min(steadier.unwrap_or(exponent).max(0.0));
        CostCurve { growth, exponent: Some(exponent), interval: Some(interval), ..unshaped }
    }

    /// A lookup by an index creeps up at every step, and that does not lead up to a steep last one as a power does.
    fn steepens_before_the_end(&self) -> bool {
        let rise = |step: usize| self.levels[step + 1] - self.levels[step];
        let step = self.last() - 2;
        let creep = step.checked_sub(1).map_or(0.0, |earlier| rise(earlier).max(0.0));
        rise(step) - creep > self.reach()
    }

    /// The step between two neighbours that stands out from the others, if one does.
    fn steepest_step(&self) -> Option<Jump> {
        let rise = |step: usize| self.levels[step + 1] - self.levels[step];
        let slope = |step: usize| rise(step) / self.span(step, step + 1);
        let steepest = (0..self.last()).max_by(|&a, &b| slope(a).total_cmp(&slope(b)))?;
        let stands_out = (0..self.last()).all(|step| step == steepest || slope(step) + STEEPER < slope(steepest));
        let (from, to, factor) = (Level(self.sizes[steepest]), Level(self.sizes[steepest + 1]), rise(steepest).exp());
        (stands_out && factor >= LEAST_JUMP && self.has_risen(steepest, steepest + 1)).then_some(Jump {
            from,
            to,
            factor,
        })
    }

    fn fit(&self) -> ExponentFit {
        let exponent = |hundredths: usize| hundredths as f64 / 100.0;
        let squares: Vec<f64> = (0..=HIGHEST_EXPONENT as usize)
            .map(|at| self.misses(exponent(at)).iter().map(|miss| miss * miss).sum())
            .collect();
        let best = (0..squares.len()).min_by(|&a, &b| squares[a].total_cmp(&squares[b])).unwrap_or(0);
        // Where the costs keep further from the curve than the rounds explain, that is the error.
        let variance = self.error.powi(2).max(squares[best] / (self.levels.len() - 2) as f64);
        let fits = |sum: &f64| *sum <= squares[best] + self.t[0].powi(2) * variance;
        let ends = [squares.iter().position(fits), squares.iter().rposition(fits)];
        ExponentFit {
            exponent: exponent(best),
            interval: ends.map(|end| exponent(end.unwrap_or(best))),
            worst: self.misses(exponent(best)).into_iter().map(f64::abs).fold(0.0, f64::max),
        }
    }

    /// How far each level is from the best curve with this exponent. That curve is a blend of its two ends, which least
    /// squares give, with each cost weighted so that its relative error counts.
    fn misses(&self, exponent: f64) -> Vec<f64> {
        let power = |size: f64| (size / self.sizes[self.last()]).powf(exponent.max(1e-4));
        let first = power(self.sizes[0]);
        let weights = |(size, level): (&f64, &f64)| {
            let far = (power(*size) - first) / (1.0 - first);
            [(1.0 - far) / level.exp(), far / level.exp()]
        };
        let points: Vec<[f64; 2]> = self.sizes.iter().zip(&self.levels).map(weights).collect();
        let (mut near_near, mut near_far, mut far_far, mut near_sum, mut far_sum) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for [near, far] in &points {
            near_near += near * near;
            near_far += near * far;
            far_far += far * far;
            near_sum += near;
            far_sum += far;
        }
        let determinant: f64 = near_near * far_far - near_far * near_far;
        let smallest = (near_sum * far_far - far_sum * near_far) / determinant;
        let largest = (far_sum * near_near - near_sum * near_far) / determinant;
        points.iter().map(|[near, far]| f64::max(smallest * near + largest * far, 1e-9).ln()).collect()
    }
}

fn hundredths(figure: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (figure * 100.0).round() / 100.0 + 0.0
}
