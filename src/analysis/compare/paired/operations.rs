//! The operations of a mix, each by itself: a slower handler that is one call in ten hardly moves the total.

use super::judgement::Judgement;
use super::looks::{Confidence, for_operations};
use super::point::{Figure, PairedPoint};
use crate::analysis::stats::pool::PointContext;
use crate::analysis::{Change, Metric, Verdict};

/// An operation that is worse with this confidence is no proven loss, and keeps its point from being cleared.
const SUSPECTED: f64 = 0.95;

impl<'a> PairedPoint<'a> {
    /// The latency of each operation of a mix. CPU and memory cannot be told apart by operation.
    pub fn operations(&self, main: Metric) -> Vec<Figure<'a>> {
        let PointContext { config, workload, value, .. } = self.context;
        let weights = config.weights_at(workload, value);
        if weights.len() < 2 || matches!(main, Metric::Cpu | Metric::Memory) || main.is_of_streams() {
            return Vec::new();
        }
        let metric = if main == Metric::P99 { main } else { Metric::P50 };
        let names = config.operations.keys().filter(|name| weights.contains_key(*name));
        names.map(|name| Figure { operation: Some(name), ..Figure::whole(metric) }).collect()
    }

    /// `whole` is the main figure of the mix. An operation has a judgement only if it moved or seems to have, since
    /// one that is merely noisy would block every verdict.
    pub(crate) fn rule_operations(&self, whole: &Change, confidence: Confidence) -> Vec<(Change, Option<Judgement>)> {
        let (figures, bar) = (self.operations(whole.metric), whole.min_change.unwrap_or_default());
        let to_prove = for_operations(confidence.of_the_point, figures.len());
        let mut ruled = Vec::new();
        for figure in figures {
            let loss = self.loss(figure);
            let mut change = Change { min_change: Some(bar), ..self.change_by(loss, figure, to_prove) };
            let is_doubted =
                || loss.is_some_and(|loss| self.sharing_doubt(figure.metric, Some(loss.centre), bar.ln_1p()).is_some());
            change.verdict = match change.proven_move() {
                Some(_) if is_doubted() => Some(Verdict::Inconclusive),
                Some(Verdict::Regression) => Some(Verdict::Regression),
                _ if whole.note.is_some() => change.interval.map(|_| Verdict::Inconclusive),
                Some(verdict) => Some(verdict),
                None => {
                    let cleared = change.with_loss(loss, figure, confidence.to_clear);
                    if cleared.is_within_its_bar() {
                        change = cleared;
                        Some(Verdict::NoChange)
                    } else {
                        change.interval.map(|_| Verdict::Inconclusive)
                    }
                }
            };
            let is_suspected = loss.and_then(|loss| loss.interval(SUSPECTED)).is_some_and(|[least, _]| least > 0.0)
                && change.worse_by().is_some_and(|[by, _]| by >= bar);
            let has_a_say = match change.verdict {
                Some(Verdict::Regression | Verdict::Improvement) => true,
                Some(Verdict::Inconclusive) => is_suspected,
                _ => false,
            };
            let judgement = if has_a_say { self.sized(figure, &change, loss) } else { None };
            ruled.push((change, judgement));
        }
        ruled
    }
}
