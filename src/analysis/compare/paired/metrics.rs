//! The verdict on one metric of a point's short pairs.

use super::criteria::Criteria;
use super::judgement::Judgement;
use super::looks::{Confidence, LOOKS};
use super::point::{Figure, PairedPoint};
use crate::analysis::stats::estimate::{Estimate, FEWEST_PAIRS};
use crate::analysis::{Change, Life, Metric, Verdict};
use crate::humanize::counted;

/// How sure it has to be that the pairs which the typical loss leaves out hide no loss either.
const SURE_OF_THE_MEAN: f64 = 0.8;
/// A handful of pairs says little of its own spread, so no loss is plain by that alone. These are the spreads of a
/// very noisy machine, as logarithms: for a tail of latency, and for any other figure.
const WIDE_SPREAD_OF_A_TAIL: f64 = 0.6;
const WIDE_SPREAD: f64 = 0.2;

impl PairedPoint<'_> {
    /// One metric's figure and verdict, after all that may keep them from being believed.
    pub(super) fn rule(&self, criteria: Criteria, metric: Metric, confidence: Confidence) -> (Change, Judgement) {
        let (figure, is_main) = (Figure::whole(metric), metric == criteria.metric(self.context.config));
        let bar = self.min_change(criteria, metric);
        let (change, loss) = self.by_intervals(figure, bar, is_main, confidence);
        let noted = |verdict, note: String| {
            let judgement = Judgement::new(verdict, format!("for {}, {note}", self.place()));
            (Change { verdict: Some(verdict), note: Some(note), ..change.clone() }, judgement)
        };
        if is_main && let Some(breakage) = self.breakage(Life::Short, confidence.of_the_point) {
            return noted(Verdict::Regression, breakage);
        }
        let used = change.pairs.unwrap_or(0) as usize;
        let errors = if is_main { self.errors(confidence.of_the_point, Verdict::Inconclusive) } else { None };
        let blind_spot = errors.or_else(|| self.blind_spot(metric, used));
        let Some(sized) = self.sized(figure, &change, loss) else {
            let too_few =
                format!("there {} only {}", if used == 1 { "was" } else { "were" }, counted(used as u64, "pair"));
            let pairs_needed = blind_spot.is_none().then_some(10);
            let (change, judgement) = noted(Verdict::Inconclusive, blind_spot.unwrap_or(too_few));
            return (change, Judgement { pairs_needed, ..judgement });
        };
        let has_moved = matches!(sized.verdict, Verdict::Regression | Verdict::Improvement);
        let is_blind = sized.verdict != Verdict::Regression && (!has_moved || used < self.pairs.len());
        if is_blind && let Some(blind_spot) = blind_spot {
            return noted(Verdict::Inconclusive, blind_spot);
        }
        let moved = loss.filter(|_| has_moved).map(|loss| loss.centre);
        // An open result still claims to rule out whatever lies beyond its interval.
        let most = change.worse_by().filter(|_| !has_moved).map_or(bar, |[_, most]| most.max(bar));
        if moved.is_some_and(|loss| self.is_explained_by_work(metric, loss)) {
            // Both sides do the same number of operations in their long lives, which decide this.
            let note = "the side that held more also did that much more work".to_owned();
            let judgement = Judgement::new(Verdict::NoChange, format!("{}, but {note}", sized.clause));
            return (Change { verdict: None, note: Some(note), ..change }, judgement);
        }
        match self.sharing_doubt(metric, moved, most.ln_1p()) {
            Some(doubt) => {
                let size = change.size().unwrap_or_default();
                noted(Verdict::Inconclusive, format!("{} changed by {size}, but {doubt}", metric.name()))
            }
            None => (change, sized),
        }
    }

    /// The typical pair and the mean of all may each prove a loss, and both have to rule one out. Gives the one that
    /// decided. The main metric is `NoChange` only if a gain is ruled out too.
    fn by_intervals(
        &self,
        figure: Figure<'_>,
        bar: f64,
        is_main: bool,
        confidence: Confidence,
    ) -> (Change, Option<Estimate>) {
        let (typical, mean) = (self.loss(figure), self.mean_loss(figure));
        let template = Change { min_change: Some(bar), ..self.change_by(typical, figure, confidence.to_clear) };
        let at = |loss, confidence| template.with_loss(loss, figure, confidence);
        let ruled = |change: Change, verdict, loss| (Change { verdict: Some(verdict), ..change }, loss);
        // Two estimates are two chances of a false alarm.
        let to_prove = 0.5 + confidence.to_prove / 2.0;
        let second = if self.pairs.len() < LOOKS[0] { self.loss_of_a_handful(figure) } else { mean };
        for loss in [typical, second] {
            let change = at(loss, to_prove);
            if change.proven_move() == Some(Verdict::Regression) {
                return ruled(change, Verdict::Regression, loss);
            }
        }
        let proving = at(typical, to_prove);
        let is_better = proving.proven_move() == Some(Verdict::Improvement);
        let is_cleared = if is_main { template.is_within_its_bar() } else { template.rules_out_a_loss() };
        if !is_better && !is_cleared {
            ruled(template.clone(), Verdict::Inconclusive, typical)
        } else if !at(mean, SURE_OF_THE_MEAN).rules_out_a_loss() {
            ruled(at(mean, confidence.to_clear), Verdict::Inconclusive, mean)
        } else if is_better {
            ruled(proving, Verdict::Improvement, typical)
        } else {
            ruled(template.clone(), Verdict::NoChange, typical)
        }
    }

    fn loss_of_a_handful(&self, figure: Figure<'_>) -> Option<Estimate> {
        let is_tail = figure.metric.quantile().is_some_and(|(_, q)| q > 0.5);
        let spread = if is_tail { WIDE_SPREAD_OF_A_TAIL } else { WIDE_SPREAD };
        Estimate::of_few(&self.losses(figure), spread).filter(|loss| loss.count >= FEWEST_PAIRS)
    }

    /// The judgement that gives a change's size. `loss` is the estimate behind it.
    pub(crate) fn sized(&self, figure: Figure<'_>, change: &Change, loss: Option<Estimate>) -> Option<Judgement> {
        let (loss, verdict, confidence) = (loss?, change.verdict?, change.confidence?);
        let mut judgement = Judgement::new(verdict, format!("{} changed by {}", self.name_of(figure), change.size()?));
        if verdict == Verdict::Inconclusive {
            // A large estimate has to be told from zero, and a small one from the bar.
            let (size, bar, so_far) = (loss.centre.abs(), change.min_change?.ln_1p(), self.pairs.len() as u32);
            let (reach, confidence) =
                if size >= bar { (size, confidence.max(0.999)) } else { ((bar - size).max(bar / 3.0), confidence) };
            let needed = loss.count_for(reach, confidence).ceil() as u32;
            judgement.pairs_needed = Some(needed.max(so_far.saturating_add(so_far / 2)));
        }
        Some(judgement)
    }
}
