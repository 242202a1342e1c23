//! The verdict on one point: on its whole workload, and on each operation of a mix.

use super::errors;
use super::looks::{LOOKS, Look, for_operations};
use super::point::{Figure, PairedPoint};
use crate::analysis::diagnose::{attribution::Symptom, stations::Stations};
use crate::analysis::stats::estimate::{FEWEST_PAIRS, sign_test};
use crate::analysis::stats::pool::{Pool, held_rate};
use crate::analysis::{Change, Metric, Verdict};
use crate::humanize::{counted, signed_percent};
use crate::record::Config;

/// An operation that is worse with this confidence is no proven loss, and keeps its point from being cleared.
const SUSPECTED: f64 = 0.95;

/// What a comparison in pairs is asked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Question {
    /// By default throughput in a closed loop and p99 in an open one.
    pub metric: Option<Metric>,
    /// The smallest change that counts, as a share.
    pub min_change: f64,
}

/// A verdict, and the clause that gives its grounds.
#[derive(Clone)]
pub(crate) struct Ruling {
    pub verdict: Verdict,
    pub clause: String,
    pub pairs_needed: Option<u32>,
}

/// All that is said of one point.
pub(crate) struct Judged {
    pub ruling: Ruling,
    /// The figure that the verdict rests on.
    pub change: Change,
    pub operations: Vec<Change>,
    /// Further pairs would add nothing.
    pub is_settled: bool,
}

impl Question {
    pub fn metric(self, config: &Config) -> Metric {
        // The throughput of users who think is set by their pauses.
        let usual = match (config.is_open_loop(), config.thinks()) {
            (true, _) => Metric::P99,
            (false, true) => Metric::P50,
            (false, false) => Metric::Throughput,
        };
        self.metric.filter(|metric| Metric::OF_TRIALS.contains(metric) || metric.is_of_streams()).unwrap_or(usual)
    }
}

impl Ruling {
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

    /// The ratio with its interval and its pairs, in words.
    pub(crate) fn size(&self) -> Option<String> {
        let ([low, high], pairs) = (self.interval?.map(signed_percent), counted(self.pairs?.into(), "pair"));
        Some(format!("{} ({low} to {high}, {pairs})", signed_percent(self.ratio?)))
    }

    fn by_interval(&self, min_change: f64) -> Option<Verdict> {
        let (ratio, [low, high], [worse_by, _]) = (self.ratio?, self.interval?, self.worse_by()?);
        let (down, up) = (1.0 - min_change, 1.0 + min_change);
        Some(match (ratio <= down && high < 1.0) || (ratio >= up && low > 1.0) {
            true if worse_by > 0.0 => Verdict::Regression,
            true => Verdict::Improvement,
            false if down < low && high < up => Verdict::NoChange,
            false => Verdict::Inconclusive,
        })
    }
}

fn fell_behind(side: &Pool<'_>) -> bool {
    held_rate(side.trials[0]) == Some(false) && Stations::of(side).interference(Symptom::Backlog).is_none()
}

impl PairedPoint<'_> {
    /// The verdict at an early look, if this is one and it settles the point. It is one of so many `points`.
    pub fn settle(&self, question: Question, points: usize) -> Option<Judged> {
        let is_due = self.context.config.sampling.is_some() && LOOKS.contains(&self.pair_count());
        is_due.then(|| self.look(question, Look::Early, points)).filter(|judged| judged.is_settled)
    }

    /// The verdict when no further pair will come.
    pub fn judge(&self, question: Question, points: usize) -> Judged {
        let look = if self.context.config.sampling.is_some() { Look::Last } else { Look::Fixed };
        self.settle(question, points).unwrap_or_else(|| self.look(question, look, points))
    }

    fn look(&self, question: Question, look: Look, points: usize) -> Judged {
        let strict = self.judge_with(question, look.confidence(points));
        let is_open = !strict.is_settled && strict.ruling.verdict != Verdict::Improvement;
        let lenient =
            look.confidence_to_clear().filter(|_| is_open).map(|confidence| self.judge_with(question, confidence));
        lenient.filter(|judged| judged.ruling.verdict == Verdict::NoChange).unwrap_or(strict)
    }

    fn judge_with(&self, question: Question, confidence: f64) -> Judged {
        let (metric, bar) = (question.metric(self.context.config), question.min_change);
        let mut change = self.change(Figure::whole(metric), confidence);
        let whole = self.rule(&mut change, bar, confidence);
        change.verdict = Some(whole.verdict);
        let figures = self.operations(metric);
        let rule = |&figure| self.rule_operation(figure, bar, for_operations(confidence, figures.len()), &change);
        let (operations, rulings): (Vec<Change>, Vec<Option<Ruling>>) = figures.iter().map(rule).unzip();
        let verdict = Verdict::of_all(rulings.iter().flatten().chain([&whole]).map(|ruling| ruling.verdict));
        let size = |change: &Change| change.ratio.map_or(0.0, |ratio| ratio.ln().abs());
        let telling = operations.iter().zip(rulings).filter_map(|(change, ruling)| Some((size(change), ruling?)));
        let most = telling.filter(|(_, ruling)| ruling.verdict == verdict).max_by(|a, b| a.0.total_cmp(&b.0));
        let ruling = match most {
            Some((_, most)) if whole.verdict != verdict => most,
            Some((_, most)) if verdict != Verdict::Inconclusive => {
                Ruling::new(verdict, format!("{}, and of its operations {}", whole.clause, most.clause))
            }
            _ => whole,
        };
        let is_cleared = |change: &Change| change.worse_by().is_none_or(|[_, most]| most < bar);
        let is_settled =
            verdict == Verdict::Regression || (verdict != Verdict::Inconclusive && operations.iter().all(is_cleared));
        Judged { ruling, change, operations, is_settled }
    }

    /// An operation has a say only if it moved or seems to have. One that is merely noisy would block every verdict.
    fn rule_operation(
        &self,
        figure: Figure<'_>,
        bar: f64,
        confidence: f64,
        whole: &Change,
    ) -> (Change, Option<Ruling>) {
        let mut change = self.change(figure, confidence);
        let (loss, is_trusted) = (self.loss(figure), whole.note.is_none());
        let doubt = || self.sharing_doubt(figure.metric, Some(loss?.centre), bar.ln_1p());
        change.verdict = change.by_interval(bar).map(|verdict| match verdict {
            Verdict::Regression | Verdict::Improvement if doubt().is_some() => Verdict::Inconclusive,
            Verdict::Improvement | Verdict::NoChange if !is_trusted => Verdict::Inconclusive,
            verdict => verdict,
        });
        let is_suspected = |[least, _]: [f64; 2]| least > 0.0 && change.worse_by().is_some_and(|[by, _]| by >= bar);
        let counts = |verdict: &Verdict| match verdict {
            Verdict::Inconclusive => loss.and_then(|loss| loss.interval(SUSPECTED)).is_some_and(is_suspected),
            verdict => *verdict != Verdict::NoChange,
        };
        let ruling = change.verdict.filter(counts).and_then(|verdict| self.sized(verdict, figure, &change, bar));
        (change, ruling)
    }

    fn sized(&self, verdict: Verdict, figure: Figure<'_>, change: &Change, bar: f64) -> Option<Ruling> {
        let (loss, confidence, asked) = (self.loss(figure)?, change.confidence?, self.context.config.repeat);
        let so_far = if self.context.config.sampling.is_some() { self.pair_count() as u32 } else { asked };
        let pairs_needed = (verdict == Verdict::Inconclusive).then(|| {
            // A large estimate has to be told from zero, and a small one from the bar.
            let (size, bar) = (loss.centre.abs(), bar.ln_1p());
            let reach = if size >= bar { size } else { (bar - size).max(bar / 3.0) };
            (loss.count_for(reach, confidence).ceil() as u32).max(so_far.saturating_add(so_far / 2))
        });
        Some(Ruling {
            verdict,
            clause: format!("{} changed by {}", self.name_of(figure), change.size()?),
            pairs_needed,
        })
    }

    fn rule(&self, change: &mut Change, bar: f64, confidence: f64) -> Ruling {
        let (figure, used) = (Figure::whole(change.metric), change.pairs.unwrap_or(0) as usize);
        let (by_interval, size) = (change.by_interval(bar), change.size());
        let sized = by_interval.and_then(|verdict| self.sized(verdict, figure, change, bar));
        let mut noted = |verdict, note: String| {
            let clause = format!("for {}, {note}", self.place());
            change.note = Some(note);
            Ruling::new(verdict, clause)
        };
        if let Some(breakage) = self.breakage(confidence) {
            return noted(Verdict::Regression, breakage);
        }
        let blind_spot =
            self.errors(confidence, Verdict::Inconclusive).or_else(|| self.blind_spot(figure.metric, used));
        let Some(sized) = sized else {
            let config = self.context.config;
            let pairs_needed =
                Some(10).filter(|&usual| blind_spot.is_none() && (config.repeat < usual || config.sampling.is_some()));
            let too_few =
                || format!("there {} only {}", if used == 1 { "was" } else { "were" }, counted(used as u64, "pair"));
            return Ruling { pairs_needed, ..noted(Verdict::Inconclusive, blind_spot.unwrap_or_else(too_few)) };
        };
        let has_moved = matches!(sized.verdict, Verdict::Regression | Verdict::Improvement);
        let is_blind = sized.verdict != Verdict::Regression && (!has_moved || used < self.pairs.len());
        if let Some(blind_spot) = blind_spot.filter(|_| is_blind) {
            return noted(Verdict::Inconclusive, blind_spot);
        }
        let (loss, bar) = (self.loss(figure), bar.ln_1p());
        // An open result still claims to rule out whatever lies beyond its interval.
        let ruled_out = loss
            .and_then(|loss| loss.interval(confidence))
            .filter(|_| !has_moved)
            .map_or(bar, |[_, most]| most.max(bar));
        match self.sharing_doubt(figure.metric, loss.filter(|_| has_moved).map(|loss| loss.centre), ruled_out) {
            Some(doubt) => {
                let note = format!("{} changed by {}, but {doubt}", figure.metric.name(), size.unwrap_or_default());
                noted(Verdict::Inconclusive, note)
            }
            None => sized,
        }
    }

    /// How the candidate alone fails, if it does so beyond chance.
    pub fn breakage(&self, confidence: f64) -> Option<String> {
        self.errors(confidence, Verdict::Regression).or_else(|| self.lost_rate(confidence))
    }

    /// The first invariant that only the candidate breaks here.
    pub fn broken_invariant(&self) -> Option<&str> {
        let broken = |side: usize| {
            self.pairs.iter().flat_map(move |pair| &pair[side].trials[0].findings).map(|finding| &*finding.invariant)
        };
        broken(1).find(|own| broken(0).all(|other| other != *own))
    }

    fn lost_rate(&self, confidence: f64) -> Option<String> {
        let beyond_chance = |worse, better| sign_test(worse, better) <= (1.0 - confidence) / 2.0;
        // A short window can lose its rate to one hiccup, so a few such pairs prove nothing.
        let held = |side: &Pool<'_>| held_rate(side.trials[0]) == Some(true);
        let behind = self.count(|[base, candidate]| held(base) && fell_behind(candidate));
        let ahead = self.count(|[base, candidate]| fell_behind(base) && held(candidate));
        (beyond_chance(behind, ahead) || behind == self.pairs.len().max(FEWEST_PAIRS))
            .then(|| format!("the candidate alone did not hold the rate {}", self.in_pairs(behind)))
    }

    /// The clause on the errors, if they point to that verdict.
    fn errors(&self, confidence: f64, verdict: Verdict) -> Option<String> {
        errors::judge(&self.pairs, (1.0 - confidence) / 2.0).filter(|said| said.0 == verdict).map(|said| said.1)
    }

    /// A sentence on errors that decide nothing, which the reader should know of all the same.
    pub fn stray_errors(&self, confidence: f64) -> Option<String> {
        let clause = self.errors(confidence, Verdict::NoChange)?;
        Some(format!("For {}, {clause}, which does not show that the candidate fails more often.", self.place()))
    }
}
