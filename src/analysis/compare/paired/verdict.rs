//! The verdict on one point: on each metric of its short pairs, joined with that on its operations and its long lives.

use super::criteria::Criteria;
use super::judgement::{Judgement, joined};
use super::looks::{Confidence, LOOKS, Look, TO_NAME};
use super::point::{Figure, PairedPoint};
use crate::analysis::{Change, Life, Verdict};

const FAR_WORSE: f64 = 0.25;

/// All that is said of one point.
pub(crate) struct Judged {
    pub judgement: Judgement,
    /// The figures that the verdict rests on, the main one first.
    pub changes: Vec<Change>,
    pub operations: Vec<Change>,
    /// Further short pairs would add nothing.
    pub is_settled: bool,
}

impl Judged {
    /// Whether some figure is worse by enough to count, proven or not.
    pub fn suspects_a_loss(&self) -> bool {
        let is_worse =
            |change: &Change| change.worse_by().zip(change.min_change).is_some_and(|([by, _], bar)| by >= bar);
        // One of many operations often looks a little worse.
        let is_far_worse = |change: &Change| change.worse_by().is_some_and(|[by, _]| by >= FAR_WORSE);
        self.changes.iter().any(is_worse) || self.operations.iter().any(is_far_worse)
    }
}

impl PairedPoint<'_> {
    /// What the short pairs say at an early look, if this is one. It is one of so many `points`.
    pub fn early_look(&self, criteria: Criteria, points: usize) -> Option<Judged> {
        let pairs = self.pair_count(Life::Short);
        LOOKS.contains(&pairs).then(|| self.look(criteria, Look::Early(pairs), points))
    }

    /// What the short pairs say when no further one will come.
    pub fn last_look(&self, criteria: Criteria, points: usize) -> Judged {
        let settled = self.early_look(criteria, points).filter(|judged| judged.is_settled);
        settled.unwrap_or_else(|| self.look(criteria, Look::Last(self.pair_count(Life::Short)), points))
    }

    /// The verdict of the short and the long pairs together.
    pub fn judge(&self, criteria: Criteria, points: usize) -> Judged {
        let mut judged = self.last_look(criteria, points);
        if !self.needs_long_life {
            return judged;
        }
        let long = self.judge_long_lives(criteria);
        judged.changes.extend(long.changes);
        let (short, long) = (&judged.judgement, long.judgement);
        let verdict = Verdict::of_all([short.verdict, long.verdict]);
        if short.verdict != verdict {
            judged.judgement = long;
        } else if long.verdict == verdict && verdict != Verdict::NoChange && !self.long_pairs.is_empty() {
            judged.judgement.clause = format!("{}; {}", short.clause, long.clause);
        }
        judged
    }

    fn look(&self, criteria: Criteria, look: Look, points: usize) -> Judged {
        let mut metrics = criteria.metrics(self.context.config);
        let main = metrics[0];
        // The CPU and memory of a server that is not observed are unknown, and decide nothing.
        metrics.retain(|&metric| metric == main || !self.losses(Figure::whole(metric)).is_empty());
        let confidence = Confidence {
            of_the_point: look.confidence(points),
            to_prove: look.confidence(points * metrics.len()),
            to_clear: look.confidence_to_clear(),
        };
        let mut ruled: Vec<(Change, Judgement)> =
            metrics.iter().map(|&metric| self.rule(criteria, metric, confidence)).collect();
        if ruled.iter().any(|(_, judgement)| judgement.verdict == Verdict::Regression) {
            for own in ruled.iter_mut().filter(|(_, judgement)| judgement.verdict == Verdict::Inconclusive) {
                let named = self.rule(criteria, own.0.metric, Confidence { to_prove: TO_NAME, ..confidence });
                if named.1.verdict == Verdict::Regression {
                    *own = named;
                }
            }
        }
        let whole = joined(&ruled);
        let changes: Vec<Change> = ruled.into_iter().map(|(change, _)| change).collect();
        let (operations, judgements): (Vec<_>, Vec<_>) =
            self.rule_operations(&changes[0], confidence).into_iter().unzip();
        let verdict = Verdict::of_all(judgements.iter().flatten().chain([&whole]).map(|judgement| judgement.verdict));
        let size = |change: &Change| change.ratio.map_or(0.0, |ratio| ratio.ln().abs());
        let telling =
            operations.iter().zip(judgements).filter_map(|(change, judgement)| Some((size(change), judgement?)));
        let most = telling.filter(|(_, judgement)| judgement.verdict == verdict).max_by(|a, b| a.0.total_cmp(&b.0));
        let judgement = match most {
            Some((_, most)) if whole.verdict != verdict => most,
            Some((_, most)) if verdict != Verdict::Inconclusive => {
                Judgement::new(verdict, format!("{}, and of its operations {}", whole.clause, most.clause))
            }
            _ => whole,
        };
        let is_cleared = verdict != Verdict::Inconclusive
            && look.may_clear()
            && operations.iter().all(|change| change.interval.is_none() || change.rules_out_a_loss());
        Judged { judgement, changes, operations, is_settled: verdict == Verdict::Regression || is_cleared }
    }
}
