//! Verdicts on simulated runs whose right answer is known.

mod assessment;
mod diagnosis;
mod explaining;
mod intervals;
mod knees;
mod profiles;
mod saved;
mod services;
mod sizing;
pub(crate) mod synthetic;

use super::stats::interval;
use super::*;
use crate::record::*;
use synthetic::*;

/// A ladder of `head` with windows of 1 s.
pub(crate) fn short_ladder(levels: &[f64]) -> Config {
    Config { duration_ms: 1_000.0, ..ladder(&["head"], levels) }
}

/// A sweep with one repeat.
pub(crate) fn single_sweep(rates: &[f64]) -> Config {
    Config { repeat: 1, ..sweep(rates) }
}

fn series_of(config: Config, make: impl FnMut(Slot<'_>) -> Trial) -> Series {
    analyse(scheduled(config, make)).series.remove(0)
}

pub(crate) fn failed_at(slot: Slot<'_>, stage: Stage) -> Trial {
    let measured = matches!(stage, Stage::Load | Stage::Verify);
    let mut trial = if measured { slot.steady(1_000.0, 1.0) } else { slot.blank() };
    trial.checks.failure = Some(TrialFailure { stage, message: "it went wrong\nand said more".into() });
    trial
}

#[track_caller]
pub(crate) fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
