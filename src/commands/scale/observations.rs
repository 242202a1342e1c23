//! What the rounds so far show of each operation at each size. The strategy and the answer both read it.

use super::answer::CostAtSize;
use crate::analysis::calls::statements::typical;
use crate::analysis::capacity::assessment::gist;
use crate::analysis::stats::estimate::Estimate;
use crate::humanize::{counted, latency};
use crate::record::{
    Cause, Config, CountedOperation, ErrorCause, Histogram, Level, Objective, OperationRecord, Purpose, Run,
    TimeMeasure, Trial,
};

pub const CONFIDENCE: f64 = 0.95;
/// A histogram's rounding, as a difference of logarithms.
pub const RESOLUTION: f64 = 0.005;
/// The share of the budget that one request may take: at the smallest size, and at the others.
const LONGEST_REQUEST: [f64; 2] = [0.25, 0.025];
/// It may always take so many times its objective, and so many times its cost at the smallest size.
const TIMES_THE_OBJECTIVE: f64 = 2.0;
const TIMES_THE_FIRST_COST: f64 = 4.0;
/// An operation that has also worked at a size is given up there once most of its trials have failed, and this many.
const TRIES_IF_IT_FAILS: usize = 3;
const TRIES_IF_IT_HANGS: usize = 2;

/// One operation's trials, in `runs`, which has a record for each size.
#[derive(Clone, Copy)]
pub struct OperationTrials<'a> {
    pub name: &'a str,
    pub runs: &'a [Run],
}

/// Why an operation is not sent any more at a size, nor at larger ones.
pub struct Breakdown {
    /// How long it was seen to take at least, if time was the trouble.
    pub ms: Option<f64>,
    /// There is none if it was only too slow for the budget.
    pub error: Option<String>,
}

pub fn operations(runs: &[Run]) -> impl Iterator<Item = OperationTrials<'_>> {
    runs[0].config.operations.keys().map(move |name| OperationTrials { name, runs })
}

pub fn budget_ms(config: &Config) -> f64 {
    config.size_rounds().map_or(0.0, |rounds| rounds.budget_ms)
}

pub fn in_rounds(run: &Run) -> impl Iterator<Item = &Trial> {
    run.trials.iter().filter(|trial| trial.purpose == Purpose::Measure)
}

pub fn last_round(run: &Run) -> u32 {
    in_rounds(run).map(|trial| trial.repeat).max().unwrap_or(0)
}

/// The first size whose servers could not be prepared, started or kept alive, with the reason.
pub fn first_unfit(runs: &[Run]) -> Option<(usize, String)> {
    runs.iter().enumerate().find_map(|(size, run)| Some((size, why_unfit(run)?)))
}

/// How many sizes, from the smallest, can be measured.
pub fn fit_sizes(runs: &[Run]) -> usize {
    first_unfit(runs).map_or(runs.len(), |(size, _)| size)
}

fn why_unfit(run: &Run) -> Option<String> {
    let is_lost = |trial: &&Trial| !trial.was_measured() || (trial.died() && trial.counts.error_causes.is_empty());
    let lost: Vec<&Trial> = in_rounds(run).filter(is_lost).collect();
    // One mishap does not take away a size that has worked.
    let is_settled = lost.len() > 1 || lost.len() == in_rounds(run).count();
    let failure = lost.first().and_then(|trial| trial.checks.failure.as_ref()).filter(|_| is_settled);
    // After the rounds, a failure to count stands there too.
    let unprepared = run.build.failure.clone().filter(|_| in_rounds(run).next().is_none());
    unprepared.or_else(|| Some(failure?.message.clone()))
}

/// Of an even number, the lower one: what disturbs a trial only ever slows it.
fn low_median(mut figures: Vec<f64>) -> Option<f64> {
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len().saturating_sub(1) / 2).copied()
}

impl<'a> OperationTrials<'a> {
    pub fn objective(self) -> Objective {
        self.runs[0].config.operations[self.name].objective
    }

    /// A trial ends at its first error, so it has one at most.
    fn error_in(self, trial: &'a Trial) -> Option<&'a ErrorCause> {
        trial.counts.error_causes.iter().find(|error| trial.was_measured() && error.operation == self.name)
    }

    /// What a trial measured of it, unless that was nothing or it failed there.
    fn record_in(self, trial: &'a Trial) -> Option<&'a OperationRecord> {
        trial.operations.get(self.name).filter(|record| record.latency.count() > 0 && self.error_in(trial).is_none())
    }

    fn records(self, size: usize) -> impl Iterator<Item = &'a OperationRecord> {
        in_rounds(&self.runs[size]).filter_map(move |trial| self.record_in(trial))
    }

    pub fn ms_in_round(self, size: usize, round: u32) -> Option<f64> {
        self.quantile_in_round(size, round, 0.5)
    }

    fn quantile_in_round(self, size: usize, round: u32, q: f64) -> Option<f64> {
        let mut trials = in_rounds(&self.runs[size]).filter(|trial| trial.repeat == round);
        trials.find_map(|trial| self.record_in(trial))?.latency.quantile_ms(q).map(|ms| ms.max(1e-6))
    }

    /// A percentile in the median round, which a disturbance moves only if it lasts through most rounds. Rounds that are
    /// too short to show it are pooled instead, without the worst.
    fn percentile_ms(self, size: usize, measure: TimeMeasure, q: f64) -> Option<f64> {
        let mut rounds: Vec<&Histogram> = self.records(size).filter_map(|record| record.histogram(measure)).collect();
        let samples = low_median(rounds.iter().map(|round| round.count() as f64).collect())?;
        if q <= 0.5 || rounds.len() < 3 || q.powf(samples) <= 0.5 {
            return low_median(rounds.iter().filter_map(|round| round.quantile_ms(q)).collect());
        }
        rounds.sort_by(|a, b| a.max_ms().unwrap_or(0.0).total_cmp(&b.max_ms().unwrap_or(0.0)));
        rounds.pop();
        Histogram::merged(rounds).quantile_ms(q)
    }

    pub fn mean_ms(self, size: usize) -> Option<f64> {
        low_median(self.records(size).filter_map(|record| record.latency.mean_ms()).collect())
    }

    /// The first size at which it seems to meet its objective, on fewer requests than that percentile needs; and their number.
    pub fn first_with_too_few_samples(self) -> Option<(usize, u64)> {
        let (measure, q, limit_ms) = self.objective().limits().max_by(|a, b| a.1.total_cmp(&b.1))?;
        (0..self.measured_sizes()).find_map(|size| {
            let samples: u64 = self.records(size).filter_map(|record| Some(record.histogram(measure)?.count())).sum();
            let is_thin = (samples as f64) * (1.0 - q) < 1.0;
            (is_thin && self.percentile_ms(size, measure, q)? <= limit_ms).then_some((size, samples))
        })
    }

    pub fn typical_ms(self, size: usize) -> Option<f64> {
        self.percentile_ms(size, TimeMeasure::Latency, 0.5)
    }

    /// The time after which a request is given up, so that it does not use up the budget.
    pub fn longest_ms(self, size: usize) -> f64 {
        let of_budget = budget_ms(&self.runs[0].config) * LONGEST_REQUEST[size.min(1)];
        let objective = self.objective().loosest_ms(TimeMeasure::Latency).unwrap_or(0.0);
        let first = if size > 0 { self.typical_ms(0).unwrap_or(0.0) } else { 0.0 };
        of_budget.max(TIMES_THE_OBJECTIVE * objective).max(TIMES_THE_FIRST_COST * first)
    }

    pub fn breakdown(self, size: usize) -> Option<Breakdown> {
        let failed: Vec<(&Trial, &ErrorCause)> =
            in_rounds(&self.runs[size]).filter_map(|trial| Some((trial, self.error_in(trial)?))).collect();
        let typical_ms = self.typical_ms(size);
        if let Some(&(trial, error)) = failed.last() {
            let record = trial.operations.get(self.name);
            let has_worked = typical_ms.is_some() || record.is_some_and(|record| record.succeeded_total > 0);
            let is_costly = [Cause::Deadline, Cause::Timeout].iter().any(|cause| error.cause == cause.to_string());
            let tries = if is_costly { TRIES_IF_IT_HANGS } else { TRIES_IF_IT_FAILS };
            if !has_worked || (failed.len() >= tries && failed.len() > self.records(size).count()) {
                let ms = record.and_then(|record| record.latency.max_ms());
                return Some(if error.cause == Cause::Deadline.to_string() {
                    Breakdown { ms, error: None }
                } else if let Some(death) = trial.checks.failure.as_ref().filter(|_| trial.died()) {
                    Breakdown { ms: None, error: Some(gist(&death.message)) }
                } else {
                    let ms = ms.filter(|_| error.cause == Cause::Timeout.to_string());
                    Breakdown { ms, error: Some(error.cause.clone()) }
                });
            }
        }
        typical_ms.filter(|&ms| ms > self.longest_ms(size)).map(|ms| Breakdown { ms: Some(ms), error: None })
    }

    /// The first error that it had, with its size, although it went on to work there.
    pub fn stray_error(self) -> Option<(usize, &'a ErrorCause)> {
        let error_at = |size: usize| in_rounds(&self.runs[size]).find_map(|trial| self.error_in(trial));
        (0..self.working_sizes()).find_map(|size| Some((size, error_at(size)?)))
    }

    /// How many sizes, from the smallest, it is still sent at.
    pub fn working_sizes(self) -> usize {
        (0..fit_sizes(self.runs)).take_while(|&size| self.breakdown(size).is_none()).count()
    }

    /// Of those, how many have given it a cost.
    pub fn measured_sizes(self) -> usize {
        (0..self.working_sizes()).take_while(|&size| self.records(size).next().is_some()).count()
    }

    /// For each round that has them all, its cost at each of the measured sizes.
    pub fn rounds(self) -> Vec<Vec<f64>> {
        self.quantiles_of_rounds(0.5)
    }

    pub fn quantiles_of_rounds(self, q: f64) -> Vec<Vec<f64>> {
        let sizes = self.measured_sizes();
        let whole =
            |round: u32| (0..sizes).map(|size| self.quantile_in_round(size, round, q)).collect::<Option<Vec<f64>>>();
        (1..=last_round(&self.runs[0])).filter_map(whole).filter(|costs| !costs.is_empty()).collect()
    }

    /// Up to the size at which it broke down. `sizes` has the value of each.
    pub fn costs(self, sizes: &[f64]) -> Vec<CostAtSize> {
        let measured = self.measured_sizes();
        let mut costs: Vec<CostAtSize> = (0..measured).map(|size| self.cost(size, Level(sizes[size]))).collect();
        if measured < fit_sizes(self.runs)
            && let Some(Breakdown { ms, error }) = self.breakdown(measured)
        {
            let limit_ms = self.objective().loosest_ms(TimeMeasure::Latency);
            let missed = match (&error, ms.zip(limit_ms)) {
                (Some(error), _) => Some(format!("it fails: {error}")),
                (None, Some((ms, limit_ms))) if ms > limit_ms => {
                    Some(format!("a request takes at least {}", latency(ms)))
                }
                _ => None,
            };
            let size = Level(sizes[measured]);
            costs.push(CostAtSize { size, ms, lower_bound: ms.is_some(), missed, error, ..CostAtSize::default() });
        }
        costs
    }

    fn cost(self, size: usize, level: Level) -> CostAtSize {
        let of_rounds = (1..=last_round(&self.runs[size])).filter_map(|round| self.ms_in_round(size, round));
        let estimate = Estimate::of(of_rounds.map(f64::ln).collect(), RESOLUTION);
        let missed = self.too_slow(size).filter(|_| !self.may_have_been_disturbed(size));
        let highest = self.objective().limits().filter(|(measure, ..)| *measure == TimeMeasure::Latency).last();
        CostAtSize {
            size: level,
            ms: estimate.map(|estimate| estimate.centre.exp()),
            interval: estimate.and_then(|estimate| estimate.interval(CONFIDENCE)).map(|bounds| bounds.map(f64::exp)),
            percentile_ms: highest.and_then(|(measure, q, _)| self.percentile_ms(size, measure, q)),
            samples: self.records(size).map(|record| record.latency.count()).sum(),
            missed: missed.or_else(|| self.too_many_calls(size)),
            ..CostAtSize::default()
        }
    }

    fn too_slow(self, size: usize) -> Option<String> {
        self.objective().limits().find_map(|(measure, q, limit_ms)| {
            let ms = self.percentile_ms(size, measure, q).filter(|&ms| ms > limit_ms)?;
            Some(format!("its {} is {} (over {})", measure.name(q), latency(ms), latency(limit_ms)))
        })
    }

    /// It was too slow in its only trial at this size, and quick enough at a larger one.
    pub fn may_have_been_disturbed(self, size: usize) -> bool {
        self.records(size).count() == 1
            && self.too_slow(size).is_some()
            && (size + 1..self.measured_sizes()).any(|larger| self.too_slow(larger).is_none())
    }

    pub fn counted(self, size: usize) -> Option<&'a CountedOperation> {
        let all = &self.runs[size].counts.as_ref()?.operations;
        all.iter().find(|counted| counted.name == self.name && !counted.requests.is_empty())
    }

    fn too_many_calls(self, size: usize) -> Option<String> {
        let most = self.objective().calls?;
        let calls = typical(self.counted(size)?, |request| request.calls.len() as f64);
        (calls > f64::from(most)).then(|| format!("it makes {} (over {most})", counted(calls.ceil() as u64, "call")))
    }
}
