//! Errors that a server makes now and then at any load, told from those that the load causes.

use crate::analysis::{ratio, total};
use crate::record::{Level, Trial};
use statrs::distribution::{Binomial, DiscreteCDF as _};

/// More errors than this share of the attempts fail a trial whatever their cause.
const RARE_SHARE: f64 = 0.02;
/// In a small trial, chance alone takes this many over that share.
const RARE_COUNT: u64 = 2;
/// The load is blamed if errors are this many times as common above some load as up to it,
const MORE_COMMON: f64 = 4.0;
/// and an even rate of errors would leave so few at the lighter loads with at most this chance.
const CHANCE: f64 = 0.01;

/// Whether a few errors keep a trial from qualifying.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RareErrors {
    Fail,
    Excused,
}

#[derive(Clone, Copy)]
pub(crate) struct ErrorCount {
    pub errors: u64,
    pub attempts: u64,
}

impl ErrorCount {
    pub fn of<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> Self {
        let count = |trial: &Trial| Self { errors: trial.counts.errors, attempts: trial.attempts() };
        Self::sum(&Vec::from_iter(trials.into_iter().map(count)))
    }

    fn sum(counts: &[Self]) -> Self {
        let (errors, attempts) = (counts.iter().map(|of| of.errors), counts.iter().map(|of| of.attempts));
        Self { errors: total(errors), attempts: total(attempts) }
    }

    fn rate(self) -> Option<f64> {
        ratio(self.errors as f64, self.attempts as f64)
    }
}

/// Also true of a trial without errors.
pub(super) fn errors_are_rare(trial: &Trial) -> bool {
    let ErrorCount { errors, attempts } = ErrorCount::of([trial]);
    let is_few = errors as f64 <= RARE_SHARE * attempts as f64 || (errors <= RARE_COUNT && 10 * errors <= attempts);
    is_few && !trial.workers.iter().any(|worker| worker.stopped)
}

/// The load above which errors are the load's doing, if the counts show one. `loads` are ascending.
pub(super) fn caused_above(loads: &[(Level, ErrorCount)]) -> Option<Level> {
    let counts: Vec<ErrorCount> = loads.iter().map(|(_, count)| *count).collect();
    let splits = (1..loads.len()).filter_map(|at| Some((at, chance_of_split(&counts[..at], &counts[at..])?)));
    let (at, _) = splits.filter(|(_, chance)| *chance <= CHANCE).min_by(|a, b| a.1.total_cmp(&b.1))?;
    caused_above(&loads[..at]).or(Some(loads[at - 1].0))
}

/// How likely it is that the lighter loads get as few of the errors as they did, if they got far fewer.
fn chance_of_split(lighter: &[ErrorCount], heavier: &[ErrorCount]) -> Option<f64> {
    let (lighter, heavier) = (ErrorCount::sum(lighter), ErrorCount::sum(heavier));
    if heavier.rate()? <= MORE_COMMON * lighter.rate()? {
        return None;
    }
    let all = ErrorCount::sum(&[lighter, heavier]);
    let share = ratio(lighter.attempts as f64, all.attempts as f64)?;
    Some(Binomial::new(share, all.errors).ok()?.cdf(lighter.errors))
}
