//! What the trials at one load of a search add up to.

use super::assessment::{Qualification, judge_with};
use super::rare_errors::{ErrorCount, RareErrors, errors_are_rare};
use crate::analysis::diagnose::{stations::Stations, thresholds::PART_OF_LATENCY};
use crate::analysis::stats::interval::tenth;
use crate::analysis::stats::pool::{PointContext, Pool, held_rate};
use crate::analysis::{Assessment, LimitedBy, Reason};
use crate::record::{BLOCKS, Level, Purpose, Trial};

/// With a tenth of all trials disturbed, three in a row are one in a thousand.
const FAILURES_TO_BELIEVE: usize = 3;
/// Long trials are too dear to wait for a third.
const LONG_FAILURES_TO_BELIEVE: usize = 2;
/// A load is taken only if it has passed this many times for each failure.
const PASSES_FOR_A_FAILURE: usize = 2;
/// A median latency that ends a trial this many times as high as it began shows a queue that grows.
const GROWN_QUEUE: f64 = 3.0;

/// What one trial says of its load.
#[derive(Clone, Copy, PartialEq)]
enum TrialVerdict {
    /// Nothing went wrong, but the trial was too short or too thin to confirm that.
    LooksGood,
    Passed,
    Failed,
    /// A wrong answer or a death, which no disturbance excuses.
    Broke,
    /// Something other than the server kept it from a verdict.
    Spoiled(LimitedBy),
    /// It did not pass, with a warm-up or a number of connections that has since proved too small.
    Outdated,
}

/// One load, with its trials by repeat.
pub(crate) struct Tried<'a> {
    pub value: Level,
    pub(in crate::analysis) rare_errors: RareErrors,
    context: PointContext<'a>,
    /// The warm-up that the search has come to.
    warmup_ms: f64,
    outcomes: Vec<(&'a Trial, TrialVerdict)>,
}

fn outcome(context: PointContext<'_>, trial: &Trial, rare_errors: RareErrors, warmup_ms: f64) -> TrialVerdict {
    if trial.died() || !trial.checks.findings.is_empty() {
        return TrialVerdict::Broke;
    }
    let Qualification { assessment, reasons, .. } = judge_with(context, &[trial], rare_errors);
    if assessment == Assessment::Passed && trial.purpose == Purpose::Confirm {
        TrialVerdict::Passed
    } else if reasons.iter().all(|&reason| reason == Reason::TooFewSamples) {
        TrialVerdict::LooksGood
    } else if !is_warm(trial, warmup_ms) {
        TrialVerdict::Outdated
    } else if assessment == Assessment::Failed && !reasons.contains(&Reason::Setup) {
        TrialVerdict::Failed
    } else {
        TrialVerdict::Spoiled(LimitedBy::of(&reasons))
    }
}

/// Warm-ups are rounded to whole milliseconds.
fn is_warm(trial: &Trial, warmup_ms: f64) -> bool {
    trial.times.warmup_ms.is_none_or(|own_ms| own_ms + 1.0 > warmup_ms)
}

impl<'a> Tried<'a> {
    /// `warmup_ms` is 0 unless the search has lengthened its warm-up.
    pub(super) fn new(
        context: PointContext<'a>,
        trials: &[&'a Trial],
        rare_errors: RareErrors,
        warmup_ms: f64,
    ) -> Self {
        let outcomes = trials.iter().map(|&trial| (trial, outcome(context, trial, rare_errors, warmup_ms))).collect();
        let mut tried = Self { value: context.value, rare_errors, context, warmup_ms, outcomes };
        let enough = tried.passes().map(|trial| trial.workers.len()).min().unwrap_or(0);
        for (trial, outcome) in &mut tried.outcomes {
            if *outcome == TrialVerdict::Failed && (1..=enough / 2).contains(&trial.workers.len()) {
                *outcome = TrialVerdict::Outdated;
            }
        }
        tried
    }

    /// Judges its trials again, now that the load is known to cause their errors.
    pub(super) fn blame_for_errors(&mut self) {
        *self = Self::new(self.context, &Vec::from_iter(self.trials()), RareErrors::Fail, self.warmup_ms);
    }

    pub fn trials(&self) -> impl Iterator<Item = &'a Trial> {
        self.outcomes.iter().map(|&(trial, _)| trial)
    }

    fn with(&self, wanted: impl Fn(TrialVerdict) -> bool) -> impl Iterator<Item = &'a Trial> {
        self.outcomes.iter().filter(move |(_, outcome)| wanted(*outcome)).map(|&(trial, _)| trial)
    }

    fn count(&self, wanted: TrialVerdict) -> usize {
        self.with(|outcome| outcome == wanted).count()
    }

    fn long(&self, wanted: impl Fn(TrialVerdict) -> bool) -> usize {
        self.with(wanted).filter(|trial| trial.purpose == Purpose::Confirm).count()
    }

    pub fn passes(&self) -> impl Iterator<Item = &'a Trial> {
        self.with(|outcome| matches!(outcome, TrialVerdict::Passed | TrialVerdict::LooksGood))
    }

    pub(super) fn broke(&self) -> bool {
        self.count(TrialVerdict::Broke) > 0
    }

    /// The errors of the trials in which nothing else went wrong.
    pub fn excused_errors(&self) -> ErrorCount {
        ErrorCount::of(self.passes())
    }

    pub fn long_passes(&self) -> usize {
        self.count(TrialVerdict::Passed)
    }

    /// Those that had the warm-up which the search has come to.
    pub fn warm_long_passes(&self) -> usize {
        self.with(|outcome| outcome == TrialVerdict::Passed).filter(|trial| is_warm(trial, self.warmup_ms)).count()
    }

    pub fn failures(&self) -> usize {
        self.count(TrialVerdict::Failed)
    }

    pub fn long_failures(&self) -> usize {
        self.long(|outcome| outcome == TrialVerdict::Failed)
    }

    /// Whether all its trials failed on a cold server, so that nothing is known of it.
    pub(super) fn is_unknown(&self) -> bool {
        self.count(TrialVerdict::Outdated) == self.outcomes.len()
    }

    fn is_unreliable(&self) -> bool {
        self.failures() >= FAILURES_TO_BELIEVE || self.long_failures() >= LONG_FAILURES_TO_BELIEVE
    }

    /// Whether no further trial could make it the lower end.
    pub fn is_ruled_out(&self) -> bool {
        self.broke() || self.is_unreliable() || self.obstacle().is_some()
    }

    /// Whether it is known to be under the limit.
    pub fn is_taken(&self) -> bool {
        self.long_passes() > self.long_failures()
            && self.passes().count() >= PASSES_FOR_A_FAILURE * self.failures()
            && !self.is_ruled_out()
    }

    /// Whether it is known to be over the limit.
    pub(super) fn is_too_much(&self) -> bool {
        self.broke() || (self.failures_missing() == 0 && self.obstacle().is_none())
    }

    /// What spoiled it so often that no verdict can be had.
    pub(super) fn obstacle(&self) -> Option<LimitedBy> {
        let obstacle =
            |&(_, outcome): &(_, TrialVerdict)| if let TrialVerdict::Spoiled(by) = outcome { Some(by) } else { None };
        let spoiled: Vec<LimitedBy> = self.outcomes.iter().filter_map(obstacle).collect();
        let is_often =
            spoiled.len() >= FAILURES_TO_BELIEVE || (spoiled.len() > 1 && self.count(TrialVerdict::Failed) > 1);
        spoiled.last().copied().filter(|_| is_often && self.long_passes() == 0 && !self.broke())
    }

    /// Whether it is under the limit as far as its trials go. A long one outweighs a single short one.
    pub(super) fn looks_good(&self, trusts_short_trials: bool) -> bool {
        let is_good = |outcome| matches!(outcome, TrialVerdict::Passed | TrialVerdict::LooksGood);
        let is_opposed = self.long(|outcome| outcome != TrialVerdict::Outdated) > 0;
        let outweighs = self.long_failures() > 0 && self.passes().count() >= PASSES_FOR_A_FAILURE * self.failures();
        let has_passed_short = trusts_short_trials && self.passed_short() && (!is_opposed || outweighs);
        !self.is_ruled_out() && (self.long(is_good) > 0 || has_passed_short)
    }

    pub fn looks_bad(&self) -> bool {
        !self.looks_good(true) && !self.is_unknown()
    }

    pub fn passed_short(&self) -> bool {
        self.passes().any(|trial| trial.purpose == Purpose::Narrow)
    }

    /// Whether a short trial passed where long ones have not.
    pub(super) fn misled(&self) -> bool {
        self.passed_short() && self.looks_bad()
    }

    /// Whether a long trial had too few samples.
    pub(super) fn was_thin(&self) -> bool {
        self.long(|outcome| outcome == TrialVerdict::LooksGood) > 0
    }

    /// How many more short and long trials have to pass before it is taken, with so many passes to spare.
    pub fn passes_missing(&self, spare: usize) -> [usize; 2] {
        // A second long trial makes up for a first that chance left thin, and a third would not.
        let is_thin = self.long(|outcome| outcome == TrialVerdict::LooksGood) >= 2;
        // Spoiled trials add no pass, and must not use up the budget.
        let is_spoiled =
            self.with(|outcome| matches!(outcome, TrialVerdict::Spoiled(_))).count() >= FAILURES_TO_BELIEVE;
        if is_thin || is_spoiled {
            return [0, 0];
        }
        let long = (self.long_failures() + 1).saturating_sub(self.long_passes());
        let all = (PASSES_FOR_A_FAILURE * self.failures() + spare).saturating_sub(self.passes().count());
        [all.saturating_sub(long), long]
    }

    /// How many more trials have to fail before that is believed.
    pub fn failures_missing(&self) -> usize {
        if self.broke() || self.obstacle().is_some() {
            return 0;
        }
        let missing = if self.is_unreliable() { 0 } else { FAILURES_TO_BELIEVE - self.failures() };
        missing.max((self.long_failures() == 0).into())
    }

    /// The best throughput of the trials that fell behind.
    pub fn achieved_in_overload(&self) -> Option<f64> {
        crate::analysis::highest(self.trials().filter(|trial| held_rate(trial) == Some(false)).map(Trial::throughput))
    }

    /// The best throughput of its failed long trials, if each fell behind or had a queue that grew to its end.
    pub fn achieved_in_long_overload(&self) -> Option<f64> {
        let is_overloaded = |trial: &Trial| {
            let median = |at: usize| tenth(trial.operations.values(), at..at + 1).quantile_ms(0.5);
            let has_grown = median(0).zip(median(BLOCKS - 1)).is_some_and(|(first, last)| last >= GROWN_QUEUE * first);
            held_rate(trial) == Some(false)
                || (trial.counts.due.is_some() && has_grown && median(BLOCKS / 2) < median(BLOCKS - 1))
        };
        let long =
            self.with(|outcome| outcome == TrialVerdict::Failed).filter(|trial| trial.purpose == Purpose::Confirm);
        let achieved: Option<Vec<f64>> = long.map(|trial| is_overloaded(trial).then(|| trial.throughput())).collect();
        crate::analysis::highest(achieved?)
    }

    /// Whether its only trial waited for connections while the server had CPU to spare. A server that works
    /// in batches takes more when it is given more at once.
    pub fn may_lack_connections(&self) -> bool {
        let [(trial, TrialVerdict::Failed)] = self.outcomes[..] else { return false };
        let pool = Pool::new(self.context, vec![trial]);
        let stations = Stations::of(&pool);
        pool.latency.quantile_ms(0.99).is_some_and(|p99| stations.connections.saturation >= PART_OF_LATENCY * p99)
            && errors_are_rare(trial)
            && !stations.is_cpu_bound()
    }

    /// The trials that its verdict rests on: those of one outcome, and of these the long and warm ones if any are.
    pub(in crate::analysis) fn deciding(&self) -> Vec<&'a Trial> {
        let is_good = self.looks_good(true);
        let counts = |outcome| {
            if self.broke() {
                outcome == TrialVerdict::Broke
            } else if is_good {
                outcome == if self.long_passes() > 0 { TrialVerdict::Passed } else { TrialVerdict::LooksGood }
            } else if self.is_unknown() {
                true
            } else if self.obstacle().is_some() || self.failures() == 0 {
                matches!(outcome, TrialVerdict::Spoiled(_))
            } else {
                outcome == TrialVerdict::Failed
            }
        };
        let mut trials: Vec<&Trial> = self.with(counts).collect();
        if trials.iter().any(|trial| trial.purpose == Purpose::Confirm) {
            trials.retain(|trial| trial.purpose == Purpose::Confirm);
        }
        if trials.iter().any(|trial| is_warm(trial, self.warmup_ms)) {
            trials.retain(|trial| is_warm(trial, self.warmup_ms));
        }
        trials
    }
}
