//! How a candidate alone can fail: by its errors, a rate that it loses, or an invariant that it breaks.

use super::errors::{self, Pair};
use super::looks::Look;
use super::point::PairedPoint;
use crate::analysis::diagnose::{attribution::Symptom, stations::Stations};
use crate::analysis::stats::estimate::{FEWEST_PAIRS, sign_test};
use crate::analysis::stats::pool::{Pool, held_rate};
use crate::analysis::{Life, Verdict};
use crate::humanize::counted;

impl PairedPoint<'_> {
    /// How the candidate alone fails, if it does so beyond chance.
    pub fn breakage(&self, life: Life, confidence: f64) -> Option<String> {
        let pairs = self.pairs_of(life);
        errors::pointing_to(Verdict::Regression, pairs, confidence).or_else(|| lost_rate(pairs, confidence))
    }

    /// The first invariant that only the candidate breaks in such pairs.
    pub fn broken_invariant(&self, life: Life) -> Option<&str> {
        let broken = |side: usize| {
            let findings = self.pairs_of(life).iter().flat_map(move |pair| &pair[side].trials[0].checks.findings);
            findings.map(|finding| &*finding.invariant)
        };
        broken(1).find(|own| broken(0).all(|other| other != *own))
    }

    pub(super) fn errors(&self, confidence: f64, verdict: Verdict) -> Option<String> {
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

fn fell_behind(side: &Pool<'_>) -> bool {
    held_rate(side.trials[0]) == Some(false) && Stations::of(side).interference(Symptom::Backlog).is_none()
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
