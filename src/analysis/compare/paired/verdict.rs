//! The verdict on one point: on each metric of its short pairs, joined with that on its operations and its long lives.

use super::criteria::Criteria;
use super::errors::{self, Pair};
use super::looks::{LOOKS, Look, TO_NAME};
use super::point::{Figure, PairedPoint};
use crate::analysis::diagnose::{attribution::Symptom, stations::Stations};
use crate::analysis::stats::estimate::{Estimate, FEWEST_PAIRS, sign_test};
use crate::analysis::stats::pool::{Pool, held_rate};
use crate::analysis::{Change, Life, Metric, Verdict};
use crate::humanize::{counted, list, signed_percent};

/// How sure it has to be that the pairs which the typical loss leaves out hide no loss either.
const SURE_OF_THE_MEAN: f64 = 0.8;
/// A handful of pairs says little of its own spread, so no loss is plain by that alone. These are the spreads of a
/// very noisy machine, as logarithms: for a tail of latency, and for any other figure.
const WIDE_SPREAD_OF_A_TAIL: f64 = 0.6;
const WIDE_SPREAD: f64 = 0.2;

/// A verdict, and the clause that gives its grounds.
#[derive(Clone)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub clause: String,
    pub pairs_needed: Option<u32>,
}

/// All that is said of one point.
pub(crate) struct Judged {
    pub judgement: Judgement,
    /// The figures that the verdict rests on, the main one first.
    pub changes: Vec<Change>,
    pub operations: Vec<Change>,
    /// Further short pairs would add nothing.
    pub is_settled: bool,
}

/// How sure the intervals of one look have to be.
#[derive(Clone, Copy)]
pub(crate) struct Confidence {
    /// For all that may raise an alarm at the point, together.
    pub of_the_point: f64,
    to_prove: f64,
    pub to_clear: f64,
}

impl Judgement {
    pub fn new(verdict: Verdict, clause: String) -> Self {
        Self { verdict, clause, pairs_needed: None }
    }
}

impl Judged {
    /// Whether some figure is worse by enough to count, proven or not.
    pub fn suspects_a_loss(&self) -> bool {
        let is_worse =
            |change: &Change| change.worse_by().zip(change.min_change).is_some_and(|([by, _], bar)| by >= bar);
        self.changes.iter().any(is_worse)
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

    fn rules_out_a_loss(&self) -> bool {
        self.worse_by().zip(self.min_change).is_some_and(|([_, most], bar)| most < bar)
    }
}

fn fell_behind(side: &Pool<'_>) -> bool {
    held_rate(side.trials[0]) == Some(false) && Stations::of(side).interference(Symptom::Backlog).is_none()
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

    /// One metric's figure and verdict, after all that may keep them from being believed.
    fn rule(&self, criteria: Criteria, metric: Metric, confidence: Confidence) -> (Change, Judgement) {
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

    /// How the candidate alone fails, if it does so beyond chance.
    pub fn breakage(&self, life: Life, confidence: f64) -> Option<String> {
        let pairs = self.pairs_of(life);
        errors::pointing_to(Verdict::Regression, pairs, confidence).or_else(|| lost_rate(pairs, confidence))
    }

    /// The first invariant that only the candidate breaks in such pairs.
    pub fn broken_invariant(&self, life: Life) -> Option<&str> {
        let broken = |side: usize| {
            let findings = self.pairs_of(life).iter().flat_map(move |pair| &pair[side].trials[0].findings);
            findings.map(|finding| &*finding.invariant)
        };
        broken(1).find(|own| broken(0).all(|other| other != *own))
    }

    fn errors(&self, confidence: f64, verdict: Verdict) -> Option<String> {
        errors::pointing_to(verdict, &self.pairs, confidence)
    }

    /// A sentence on errors that decide nothing, which the reader should know of all the same.
    pub fn stray_errors(&self, points: usize) -> Option<String> {
        let confidence = Look::Last(self.pairs.len()).confidence(points);
        let of_long_lives = || errors::pointing_to(Verdict::NoChange, &self.long_pairs, confidence);
        let clause = self.errors(confidence, Verdict::NoChange).or_else(of_long_lives)?;
        Some(format!("For {}, {clause}, which does not show that the candidate fails more often.", self.place()))
    }
}

fn lost_rate(pairs: &[Pair<'_>], confidence: f64) -> Option<String> {
    // A short window can lose its rate to one hiccup, so a few such pairs prove nothing.
    let held = |side: &Pool<'_>| held_rate(side.trials[0]) == Some(true);
    let behind = pairs.iter().filter(|[base, candidate]| held(base) && fell_behind(candidate)).count();
    let ahead = pairs.iter().filter(|[base, candidate]| fell_behind(base) && held(candidate)).count();
    let is_beyond_chance = sign_test(behind, ahead) <= (1.0 - confidence) / 2.0;
    (is_beyond_chance || behind == pairs.len().max(FEWEST_PAIRS)).then(|| {
        format!("the candidate alone did not hold the rate in {behind} of {}", counted(pairs.len() as u64, "pair"))
    })
}

/// One judgement for all the metrics of a point. It names every one that moved.
fn joined(ruled: &[(Change, Judgement)]) -> Judgement {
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
