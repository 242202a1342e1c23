//! What is said of one figure, and the one judgement for all the metrics of a point.

use crate::analysis::{Change, Metric, Verdict};
use crate::humanize::{counted, list, signed_percent};

/// A verdict, and the clause that gives its grounds.
#[derive(Clone)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub clause: String,
    pub pairs_needed: Option<u32>,
}

impl Judgement {
    pub fn new(verdict: Verdict, clause: String) -> Self {
        Self { verdict, clause, pairs_needed: None }
    }
}

impl Change {
    /// The share by which the candidate is worse, and the most that its interval allows.
    pub(crate) fn worse_by(&self) -> Option<[f64; 2]> {
        let (ratio, [low, high]) = self.ratio.zip(self.interval)?;
        Some(if self.metric == Metric::Throughput { [1.0 - ratio, 1.0 - low] } else { [ratio - 1.0, high - 1.0] })
    }

    /// The change with its interval and its pairs, in words.
    pub(crate) fn size(&self) -> Option<String> {
        let pairs = counted(self.pairs?.into(), "pair");
        let [by, low, high] = match self.difference.zip(self.difference_interval) {
            Some((difference, [low, high])) => [difference, low, high].map(|amount| self.metric.signed_amount(amount)),
            None => [self.ratio?, self.interval?[0], self.interval?[1]].map(signed_percent),
        };
        Some(format!("{by} ({low} to {high}, {pairs})"))
    }

    /// The verdict, if the change is large enough to count and its interval excludes zero.
    pub(crate) fn proven_move(&self) -> Option<Verdict> {
        let (ratio, [low, high], bar) = (self.ratio?, self.interval?, self.min_change?);
        let has_moved = (ratio <= 1.0 - bar && high < 1.0) || (ratio >= 1.0 + bar && low > 1.0);
        has_moved.then_some(if self.worse_by()?[0] > 0.0 { Verdict::Regression } else { Verdict::Improvement })
    }

    pub(crate) fn is_within_its_bar(&self) -> bool {
        self.interval.zip(self.min_change).is_some_and(|([low, high], bar)| 1.0 - bar < low && high < 1.0 + bar)
    }

    pub(super) fn rules_out_a_loss(&self) -> bool {
        self.worse_by().zip(self.min_change).is_some_and(|([_, most], bar)| most < bar)
    }
}

/// One judgement for all the metrics of a point. It names every one that moved.
pub(super) fn joined(ruled: &[(Change, Judgement)]) -> Judgement {
    let verdict = Verdict::of_all(ruled.iter().map(|(_, judgement)| judgement.verdict));
    let agreeing: Vec<_> = ruled.iter().filter(|(_, judgement)| judgement.verdict == verdict).collect();
    let (first, mut judgement) = agreeing[0].clone();
    match verdict {
        Verdict::Inconclusive => {
            // More pairs are worth asking for only if they would settle every open figure.
            let needs: Option<Vec<u32>> = agreeing.iter().map(|(_, judgement)| judgement.pairs_needed).collect();
            judgement.pairs_needed = needs.and_then(|needs| needs.into_iter().max());
        }
        Verdict::Regression | Verdict::Improvement if first.note.is_none() && agreeing.len() > 1 => {
            let sizes = agreeing[1..].iter().filter_map(|(change, _)| Some((change.metric.name(), change.size()?)));
            let others = sizes.map(|(name, size)| format!("{name} by {size}"));
            judgement.clause = list([judgement.clause.clone()].into_iter().chain(others));
        }
        _ => {}
    }
    judgement
}
