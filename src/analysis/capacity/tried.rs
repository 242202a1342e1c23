//! What the trials at one load of a search add up to.

use super::assessment::judge;
use crate::analysis::diagnose::{stations::Stations, thresholds::PART_OF_LATENCY};
use crate::analysis::stats::pool::{PointContext, Pool, held_rate};
use crate::analysis::{Assessment, LimitedBy, Reason};
use crate::record::{Level, Purpose, Trial};

/// With a tenth of all trials disturbed, three in a row are one in a thousand.
const FAILURES_TO_BELIEVE: usize = 3;

/// What one trial says of its load.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    /// Nothing went wrong, but the trial was too short or too thin to confirm that.
    LooksGood,
    Passed,
    Failed,
    /// A wrong answer or a death, which no disturbance excuses.
    Broke,
    /// Something other than the server kept it from a verdict.
    Spoiled(LimitedBy),
}

/// One load, with its trials by repeat.
pub(crate) struct Tried<'a> {
    pub value: Level,
    context: PointContext<'a>,
    outcomes: Vec<(&'a Trial, Outcome)>,
}

fn outcome(context: PointContext<'_>, trial: &Trial) -> Outcome {
    let judgement = judge(context, &[trial]);
    match judgement.assessment {
        _ if trial.died() || !trial.findings.is_empty() => Outcome::Broke,
        Assessment::Passed if trial.purpose == Purpose::Confirm => Outcome::Passed,
        Assessment::Failed if !judgement.reasons.contains(&Reason::Setup) => Outcome::Failed,
        _ if judgement.reasons.iter().all(|&reason| reason == Reason::TooFewSamples) => Outcome::LooksGood,
        _ => Outcome::Spoiled(LimitedBy::of(&judgement.reasons)),
    }
}

impl<'a> Tried<'a> {
    pub(super) fn new(context: PointContext<'a>, trials: &[&'a Trial]) -> Self {
        let outcomes = trials.iter().map(|&trial| (trial, outcome(context, trial))).collect();
        Self { value: context.value, context, outcomes }
    }

    pub fn trials(&self) -> impl Iterator<Item = &'a Trial> {
        self.outcomes.iter().map(|&(trial, _)| trial)
    }

    fn with(&self, wanted: impl Fn(Outcome) -> bool) -> impl Iterator<Item = &'a Trial> {
        self.outcomes.iter().filter(move |(_, outcome)| wanted(*outcome)).map(|&(trial, _)| trial)
    }

    fn count(&self, wanted: Outcome) -> usize {
        self.with(|outcome| outcome == wanted).count()
    }

    fn long(&self, wanted: impl Fn(Outcome) -> bool) -> usize {
        self.with(wanted).filter(|trial| trial.purpose == Purpose::Confirm).count()
    }

    pub(super) fn passes(&self) -> impl Iterator<Item = &'a Trial> {
        self.with(|outcome| matches!(outcome, Outcome::Passed | Outcome::LooksGood))
    }

    pub(super) fn broke(&self) -> bool {
        self.count(Outcome::Broke) > 0
    }

    /// Whether it is known to be under the limit.
    pub(super) fn is_taken(&self) -> bool {
        self.count(Outcome::Passed) > 0 && !self.broke()
    }

    /// Whether it is known to be over the limit.
    pub(super) fn is_too_much(&self) -> bool {
        self.broke() || (self.failures_missing() == 0 && !self.is_taken() && self.obstacle().is_none())
    }

    /// What spoiled it so often that no verdict can be had.
    pub(super) fn obstacle(&self) -> Option<LimitedBy> {
        let obstacle = |&(_, outcome): &(_, Outcome)| if let Outcome::Spoiled(by) = outcome { Some(by) } else { None };
        let spoiled: Vec<LimitedBy> = self.outcomes.iter().filter_map(obstacle).collect();
        let is_often = spoiled.len() >= FAILURES_TO_BELIEVE || (spoiled.len() > 1 && self.count(Outcome::Failed) > 1);
        spoiled.last().copied().filter(|_| is_often && !self.is_taken() && !self.broke())
    }

    /// Whether it is under the limit as far as its trials go. A long one outweighs a short one.
    pub(super) fn looks_good(&self, trusts_short_trials: bool) -> bool {
        let is_good = |outcome| outcome == Outcome::LooksGood;
        let is_unopposed = trusts_short_trials && self.passed_short() && self.long(|_| true) == 0;
        !self.broke() && (self.is_taken() || self.long(is_good) > 0 || is_unopposed)
    }

    pub(super) fn looks_bad(&self) -> bool {
        !self.looks_good(true)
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
        self.long(|outcome| outcome == Outcome::LooksGood) > 0
    }

    /// A second long trial makes up for a first that chance left thin, and a third would not.
    pub fn needs_a_long_pass(&self) -> bool {
        !self.is_taken() && self.long(|outcome| outcome == Outcome::LooksGood) < 2
    }

    pub fn lacks_a_long_failure(&self) -> bool {
        self.long(|outcome| outcome == Outcome::Failed) == 0
    }

    /// How many more trials have to fail before that is believed.
    pub fn failures_missing(&self) -> usize {
        if self.broke() || self.obstacle().is_some() {
            return 0;
        }
        FAILURES_TO_BELIEVE.saturating_sub(self.count(Outcome::Failed)).max(self.lacks_a_long_failure().into())
    }

    /// The best throughput of the trials that fell behind.
    pub fn achieved_in_overload(&self) -> Option<f64> {
        crate::analysis::highest(self.trials().filter(|trial| held_rate(trial) == Some(false)).map(Trial::throughput))
    }

    /// Whether its only trial waited for connections while the server had CPU to spare. A server that works
    /// in batches takes more when it is given more at once.
    pub fn may_lack_connections(&self) -> bool {
        let [(trial, Outcome::Failed)] = self.outcomes[..] else { return false };
        let pool = Pool::new(self.context, vec![trial]);
        let stations = Stations::of(&pool);
        pool.latency.quantile_ms(0.99).is_some_and(|p99| stations.connections.saturation >= PART_OF_LATENCY * p99)
            && trial.errors == 0
            && !stations.servers.iter().any(|server| server.is_cpu_bound())
    }

    /// The trials that its verdict rests on: those of one outcome, and of these the long ones if there are any.
    pub(in crate::analysis) fn deciding(&self) -> Vec<&'a Trial> {
        let is_spoiled = |outcome| matches!(outcome, Outcome::Spoiled(_));
        let counts = |outcome| match outcome {
            _ if self.broke() => outcome == Outcome::Broke,
            _ if self.is_taken() => outcome == Outcome::Passed,
            _ if self.looks_good(true) => outcome == Outcome::LooksGood,
            _ if self.obstacle().is_some() || self.count(Outcome::Failed) == 0 => is_spoiled(outcome),
            _ => outcome == Outcome::Failed,
        };
        let has_long = self.long(counts) > 0;
        self.with(counts).filter(|trial| !has_long || trial.purpose == Purpose::Confirm).collect()
    }
}
