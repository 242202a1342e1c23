//! The rounds, the counts and the profiles, joined into one answer.

use super::answer::{
    CostAtSize, CostCurve, GrowthClass, KIND, OperationScaling, Scaling, ScalingAnswer, ScalingVerdict,
};
use super::observations::{OperationTrials, first_unfit, fit_sizes, in_rounds, operations};
use super::sizes::Sizes;
use super::strategy::EachSizeInRounds;
use super::{blind_spots, curve, delay, source, summary};
use crate::analysis::calls::words::unseen;
use crate::analysis::{Bracket, Header, LimitedBy, Outcome, Profile, Warning, profile};
use crate::humanize::{counted, list};
use crate::record::{DataGrowth, Level, Run, Unseen};
use indexmap::IndexSet;

/// `runs` has a record for each size.
pub fn scaling(runs: &[Run], terms: &EachSizeInRounds) -> Scaling {
    let (sizes, fit) = (&terms.sizes, fit_sizes(runs));
    let profiles: Vec<Profile> = runs.iter().flat_map(|run| profile::of_run(&run.profiled, &[])).collect();
    let data = runs[..fit].iter().rev().find_map(|run| run.growth.clone());
    let not_reached = blind_spots::not_reached(runs, &sizes.over, data.as_ref());
    let mut all = Vec::new();
    for trials in operations(runs) {
        let profile = profiles.iter().find(|profile| profile.workload == trials.name);
        let mut own = operation(trials, sizes, profile);
        own.ungrown_tables = data.iter().flat_map(|data| blind_spots::ungrown_tables(trials, data)).collect();
        own.ungrown_databases = data.iter().flat_map(|data| blind_spots::ungrown_databases(trials, data)).collect();
        if own.curve.growth == GrowthClass::Flat && (not_reached.is_some() || own.uses_ungrown_data()) {
            own.curve = CostCurve::default();
        }
        own.sentence = summary::of_operation(&own, &sizes.over, profile);
        all.push(own);
    }
    all.sort_by(|a, b| urgency(b).partial_cmp(&urgency(a)).unwrap_or(std::cmp::Ordering::Equal));
    let rounds =
        operations(runs).filter(|own| own.measured_sizes() > 0).map(|own| own.rounds().len()).min().unwrap_or(0);
    let unfit = first_unfit(runs)
        .map(|(size, why)| format!("Nothing could be measured at {}: {}", sizes.name(size), why.trim_end()));
    let not_measured = unfit.or(not_reached);
    let misses_what_matters = all.iter().all(OperationScaling::uses_ungrown_data)
        || data.iter().any(|data| operations(runs).any(|own| blind_spots::scans_a_stuck_table(own, data)));
    let is_met_throughout = all.iter().all(|own| own.bracket.limited_by == Some(LimitedBy::HighestValue));
    let verdict = if all.iter().any(|own| own.bracket.upper.is_some()) {
        ScalingVerdict::Breaks
    } else if is_met_throughout && not_measured.is_none() && !misses_what_matters {
        ScalingVerdict::Holds
    } else {
        ScalingVerdict::Inconclusive
    };
    let answer = ScalingAnswer {
        verdict,
        over: sizes.over.clone(),
        sizes: sizes.values.iter().copied().map(Level).collect(),
        rounds,
        operations: all,
        limits: (0..fit).filter_map(|size| delay::limit(runs, size, sizes.level(size))).collect(),
        not_measured,
        notes: notes(runs, terms, &profiles),
    };
    let mut header = Header::of_variants(KIND, runs);
    header.warnings.extend(Warning::of_noise(&runs[0], runs.iter().flat_map(in_rounds).collect()));
    header.sentence = summary::of_all(&answer, data.as_ref(), header.status, terms.has_enough_rounds(runs));
    let could_not_measure = verdict == ScalingVerdict::Inconclusive && answer.not_measured.is_some();
    header.lead_with_a_finding();
    header.conclude(if could_not_measure { Outcome::CouldNotMeasure } else { verdict.into() });
    Scaling { header, answer, data, profiles }
}

fn operation(trials: OperationTrials<'_>, all: &Sizes, profile: Option<&Profile>) -> OperationScaling {
    let (sizes, costs) = (&all.values, trials.costs(&all.values));
    let is_judged = |size: usize| {
        (trials.objective().calls.is_none() || trials.counted(size).is_some()) && !trials.may_have_been_disturbed(size)
    };
    let bracket = bracket(&costs, sizes.len(), is_judged);
    let mut own = OperationScaling { name: trials.name.into(), bracket, costs, ..OperationScaling::default() };
    if let Some(service) = all.over.delayed_service() {
        own.delay = delay::cost(trials, service, sizes);
        own.curve = delay::curve_of(trials, sizes, own.delay);
    } else {
        own.curve = curve::of_operation(trials, sizes);
        if let Some(size) = source::size_to_explain(trials, sizes) {
            own.statement = source::statement(trials, size, sizes);
            own.own_code_share = source::own_code_share(trials, size);
            own.function = profile.and_then(|profile| source::function(trials, size, profile));
        }
    }
    // A cost that stayed low and then went beyond measuring has jumped.
    let has_broken_down = own.costs.len() > trials.measured_sizes();
    if has_broken_down && matches!(own.curve.growth, GrowthClass::Flat | GrowthClass::Sublinear) {
        (own.curve.growth, own.curve.exponent, own.curve.interval) = (GrowthClass::Inconclusive, None, None);
    }
    own
}

/// `sizes` is how many there are, and `is_judged` says at which of them all of the objective could be checked.
fn bracket(costs: &[CostAtSize], sizes: usize, is_judged: impl Fn(usize) -> bool) -> Bracket {
    let is_met = |&size: &usize| costs[size].missed.is_none() && costs[size].samples > 0 && is_judged(size);
    let sound = (0..costs.len()).take_while(is_met).count();
    let lower = costs[..sound].last().map(|cost| cost.size);
    let upper = costs.iter().find(|cost| cost.missed.is_some()).map(|cost| cost.size);
    let limited_by = match (lower, upper) {
        (Some(_), Some(_)) => None,
        (None, Some(_)) => Some(LimitedBy::LowestValue),
        _ if sound == sizes => Some(LimitedBy::HighestValue),
        _ => Some(LimitedBy::NotMeasured),
    };
    Bracket { lower, upper, limited_by }
}

/// The sooner it misses its objective, and the more it rises, the higher.
fn urgency(operation: &OperationScaling) -> (Option<f64>, bool, f64, f64) {
    let per_ms = operation.delay.map_or(0.0, |delay| delay.ms_per_ms);
    let is_flat = operation.curve.growth == GrowthClass::Flat;
    let upper = operation.bracket.upper.map(|size| -size.0);
    (upper, !is_flat, if is_flat { 0.0 } else { per_ms }, operation.curve.rise.unwrap_or(0.0))
}

fn grown_tables(data: &DataGrowth) -> IndexSet<&str> {
    data.tables.iter().filter(|table| table.left_alone.is_none()).map(|table| table.name.as_str()).collect()
}

fn notes(runs: &[Run], terms: &EachSizeInRounds, profiles: &[Profile]) -> Vec<String> {
    let sizes = &terms.sizes;
    let mut notes: IndexSet<String> = IndexSet::new();
    let grown: Vec<&DataGrowth> = runs[..fit_sizes(runs)].iter().filter_map(|run| run.growth.as_ref()).collect();
    if let Some(largest) = grown.last() {
        notes.extend(largest.warnings.iter().cloned());
        let at_the_top = grown_tables(largest);
        let below = grown.iter().filter(|data| data.factor > 1).flat_map(|data| grown_tables(data));
        let uneven: IndexSet<&str> = below.filter(|name| !at_the_top.contains(name)).collect();
        if !uneven.is_empty() {
            notes.insert(format!("These tables grew at some sizes and not at the largest: {}.", list(uneven)));
        }
    }
    for operation in operations(runs) {
        let name = operation.name;
        if let Some((size, error)) = operation.stray_error() {
            let (size, cause) = (sizes.name(size), &error.cause);
            notes.insert(format!(
                "A request of {name} failed at {size} ({cause}). Most trials had no error, and only those count."
            ));
        }
        if let Some((size, samples)) = operation.first_with_too_few_samples() {
            let (size, requests) = (sizes.name(size), counted(samples, "request"));
            notes.insert(format!(
                "At {size}, {name} made only {requests}, so a rare slow one may be missed. Raise --budget or \
                 --duration-secs."
            ));
        }
        if let Some(database) = grown.last().and_then(|data| blind_spots::called_only_at_first(operation, data)) {
            notes.insert(format!(
                "Once warm, {name} no longer called {database}. If it answers from a cache, the cost of a miss was not \
                 measured; vary its requests."
            ));
        }
        let needed = source::size_to_explain(operation, &sizes.values).filter(|_| terms.delayed.is_none()).unwrap_or(0);
        if terms.has_services && operation.measured_sizes() > 0 && runs[needed].counts.is_none() {
            let why = runs[needed].build.failure.as_deref().map_or("Raise --budget".into(), |failure| {
                format!("Counting failed: {}", summary::first_line(failure))
            });
            notes.insert(format!(
                "The calls at {} were not counted, so no statement could be checked. {why}.",
                sizes.name(needed)
            ));
        }
    }
    // Only a few operations are counted for their growth, and those need not use every service.
    let not_seen = runs.iter().filter_map(|run| run.counts.as_ref()).flat_map(|counts| &counts.unseen);
    notes.extend(not_seen.filter(|what| !matches!(what, Unseen::NotConnected { .. })).map(unseen));
    for profile in profiles {
        let why = profile.error.as_deref().and_then(|error| error.lines().next());
        notes.extend(
            why.map(|why| format!("There is no profile of {}: {}.", profile.workload, why.trim_end_matches('.'))),
        );
    }
    notes.into_iter().collect()
}
