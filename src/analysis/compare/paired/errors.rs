//! Whether the candidate of a comparison in pairs fails more often than the base, beyond chance.

use crate::analysis::diagnose::{attribution::Symptom, stations::Stations};
use crate::analysis::stats::estimate::{more_than_chance, sign_test};
use crate::analysis::stats::pool::Pool;
use crate::analysis::{Verdict, ratio, total};
use crate::humanize::{count, counted};
use crate::record::{Stage, Trial};

/// The base's trial, then the candidate's.
pub type Pair<'a> = [Pool<'a>; 2];

/// The share of a trial's work that failed. A death, or a worker that gave up, costs more than its one error.
pub fn failed_share(side: &Pool<'_>) -> f64 {
    let trial = side.trials[0];
    let stopped = trial.workers.iter().filter(|worker| worker.stopped).count();
    match trial.failed_at() {
        Some(Stage::Setup) => 0.0,
        None if trial.counts.errors == 0 && stopped == 0 => 0.0,
        _ if Stations::of(side).interference(Symptom::Errors).is_some() => 0.0,
        Some(Stage::Connection | Stage::Load) => 1.0,
        _ => side.error_rate().unwrap_or(0.0).max(ratio(stopped as f64, trial.workers.len() as f64).unwrap_or(0.0)),
    }
}

/// The clause on the errors, if they point to that verdict. `NoChange` means that there were some, and too few to count.
pub fn pointing_to(verdict: Verdict, pairs: &[Pair<'_>], confidence: f64) -> Option<String> {
    judge(pairs, (1.0 - confidence) / 2.0).filter(|said| said.0 == verdict).map(|said| said.1)
}

/// `chance` is how often a side may be blamed wrongly.
fn judge(pairs: &[Pair<'_>], chance: f64) -> Option<(Verdict, String)> {
    let in_pairs = |holds: &dyn Fn(&Pair<'_>) -> bool| pairs.iter().filter(|pair| holds(pair)).count();
    let of = |some: usize| format!("in {some} of {}", counted(pairs.len() as u64, "pair"));
    let deaths = [0, 1].map(|side| in_pairs(&|pair| pair[side].trials[0].died()));
    if let [0, deaths @ (1..)] = deaths
        && in_pairs(&|[base, _]| base.trials[0].was_measured()) > 0
    {
        return Some((
            Verdict::Regression,
            format!("the candidate's server died {}, and the base's in none", of(deaths)),
        ));
    }
    let trials = |side: usize| {
        pairs.iter().filter(move |pair| failed_share(&pair[side]) > 0.0).map(move |pair| pair[side].trials[0])
    };
    let causes = |side: usize| trials(side).flat_map(|trial: &Trial| &trial.counts.error_causes);
    let errors = [0, 1].map(|side| total(causes(side).map(|error| error.count)));
    let attempts = [0, 1].map(|side| total(pairs.iter().map(|pair| pair[side].trials[0].counts.samples)));
    let worse = in_pairs(&|[base, candidate]| failed_share(candidate) > failed_share(base));
    let better = in_pairs(&|[base, candidate]| failed_share(candidate) < failed_share(base));
    let is_more = more_than_chance(errors, attempts) <= chance;
    // Errors come in bursts, so many in one trial are a single event.
    let is_constant = worse == pairs.len() && worse > 1 && pairs.iter().all(|[_, side]| failed_share(side) >= 0.5);
    let verdict = match errors {
        _ if sign_test(worse, better) <= chance || is_constant => Verdict::Regression,
        [0, _] if is_more && worse > 1 => Verdict::Regression,
        [base, candidate] if is_more && candidate / 2 >= base => Verdict::Inconclusive,
        [0, 0] => return None,
        _ => Verdict::NoChange,
    };
    let commonest = causes(1).max_by_key(|error| error.count).or(causes(0).max_by_key(|error| error.count));
    let clause = format!(
        "the candidate had {} in {}{}, and the base {} in {}{}",
        counted(errors[1], "error"),
        counted(attempts[1].max(errors[1]), "attempt"),
        if verdict == Verdict::NoChange { String::new() } else { format!(", more than the base {}", of(worse)) },
        if errors[0] == 0 { "none".into() } else { count(errors[0]) },
        count(attempts[0].max(errors[0])),
        commonest.map(|error| format!(" ({}: {})", error.operation, error.cause)).unwrap_or_default(),
    );
    Some((verdict, clause))
}
