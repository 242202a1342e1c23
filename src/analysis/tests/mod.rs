//! Verdicts on simulated runs whose right answer is known.

mod assessment;
mod comparing;
mod diagnosis;
mod explaining;
mod intervals;
mod knees;
mod levels;
mod pairs;
mod profiles;
mod saved;
mod services;
mod sharing;
pub(crate) mod synthetic;

use super::stats::interval;
use super::*;
use crate::record::*;
use synthetic::*;

/// A ladder of `head` with windows of 1 s.
fn short_ladder(levels: &[f64]) -> Config {
    Config { duration_ms: 1_000.0, ..ladder(&["head"], levels) }
}

/// A sweep with one repeat.
fn single_sweep(rates: &[f64]) -> Config {
    Config { repeat: 1, ..sweep(rates) }
}

fn series_of(config: Config, make: impl FnMut(Slot<'_>) -> Trial) -> Series {
    analyse(scheduled(config, make)).series.remove(0)
}

fn failed_at(slot: Slot<'_>, stage: Stage) -> Trial {
    let measured = matches!(stage, Stage::Load | Stage::Verify);
    let trial = if measured { slot.steady(1_000.0, 1.0) } else { slot.blank() };
    Trial { failure: Some(TrialFailure { stage, message: "it went wrong\nand said more".into() }), ..trial }
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}

/// Compares two sides by their short pairs: their long lives are alike.
fn compare_short_pairs(sides: [Run; 2], criteria: Criteria) -> Comparison {
    let [base, candidate] = sides.map(|mut run| {
        let value = run.config.values.last().unwrap().0;
        let steady = Slot { config: &run.config, workload: "head", value, repeat: 1 }.steady(100.0, 1.0);
        run.trials.push(Trial { purpose: Purpose::LongLife, ..steady });
        analyse(run)
    });
    compare_pairs(base, candidate, PairTerms { criteria, ..pair_terms() })
}

pub(crate) fn pair_terms() -> PairTerms {
    PairTerms { base_label: "a".into(), candidate_label: "b".into(), criteria: Criteria::default() }
}
