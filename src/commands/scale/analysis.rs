//! The rounds, the counts and the profiles, joined into one answer.

use super::answer::{CostAtSize, GrowthClass, KIND, OperationScaling, Scaling, ScalingAnswer, ScalingVerdict};
use super::observations::{OperationTrials, first_unfit, fit_sizes, in_rounds, operations};
use super::sizes::{Dimension, Sizes};
use super::strategy::EachSizeInRounds;
use super::{curve, delay, source, summary};
use crate::analysis::calls::words::unseen;
use crate::analysis::{Bracket, Header, LimitedBy, Outcome, Profile, Warning, profile};
use crate::humanize::list;
use crate::record::{DataGrowth, Level, Run, Unseen};
use indexmap::IndexSet;

/// `runs` has a record for each size.
pub fn scaling(runs: &[Run], terms: &EachSizeInRounds) -> Scaling {
    let (sizes, fit) = (&terms.sizes, fit_sizes(runs));
    let profiles: Vec<Profile> = runs.iter().flat_map(|run| profile::of_run(&run.profiled, &[])).collect();
    let mut all: Vec<OperationScaling> = operations(runs).map(|own| operation(own, terms, &profiles)).collect();
    all.sort_by(|a, b| urgency(b).partial_cmp(&urgency(a)).unwrap_or(std::cmp::Ordering::Equal));
    let rounds =
        operations(runs).filter(|own| own.measured_sizes() > 0).map(|own| own.rounds().len()).min().unwrap_or(0);
    let data = runs[..fit].iter().rev().find_map(|run| run.growth.clone());
    let not_measured = match first_unfit(runs) {
        Some((size, why)) => Some(format!("Nothing could be measured at {}: {}", sizes.name(size), why.trim_end())),
        None => data.as_ref().and_then(nothing_grew).or_else(|| delay_was_bypassed(runs, &sizes.over)),
    };
    let verdict = if all.iter().any(|own| own.bracket.upper.is_some()) {
        ScalingVerdict::Breaks
    } else if not_measured.is_none() && all.iter().all(|own| own.bracket.limited_by == Some(LimitedBy::HighestValue)) {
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
        notes: notes(runs, sizes, &profiles),
    };
    let mut header = Header::of_variants(KIND, runs);
    header.warnings.extend(Warning::of_noise(&runs[0], runs.iter().flat_map(in_rounds).collect()));
    header.sentence = summary::of_all(&answer, data.as_ref(), header.status);
    let could_not_measure = verdict == ScalingVerdict::Inconclusive && answer.not_measured.is_some();
    header.conclude(if could_not_measure { Outcome::CouldNotMeasure } else { verdict.into() });
    Scaling { header, answer, data, profiles }
}

fn operation(trials: OperationTrials<'_>, terms: &EachSizeInRounds, profiles: &[Profile]) -> OperationScaling {
    let (sizes, costs) = (&terms.sizes.values, trials.costs(&terms.sizes.values));
    let is_judged = |size: usize| trials.objective().calls.is_none() || trials.counted(size).is_some();
    let bracket = bracket(&costs, sizes.len(), is_judged);
    let mut own = OperationScaling { name: trials.name.into(), bracket, costs, ..OperationScaling::default() };
    let profile = profiles.iter().find(|profile| profile.workload == trials.name);
    if let Some(service) = terms.sizes.over.delayed_service() {
        own.delay = delay::cost(trials, service, sizes);
        own.curve = delay::curve_of(trials, sizes, own.delay);
    } else {
        own.curve = curve::of_operation(trials, sizes);
        if let Some(size) = source::size_to_explain(trials, sizes) {
            own.statement = source::statement(trials, size, sizes);
            own.own_code_share = source::own_code_share(trials, size, terms.has_services);
            own.function = profile.and_then(|profile| source::function(trials, size, profile));
        }
    }
    // A cost that stayed low and then went beyond measuring has jumped.
    let has_broken_down = own.costs.len() > trials.measured_sizes();
    if has_broken_down && matches!(own.curve.growth, GrowthClass::Flat | GrowthClass::Sublinear) {
        (own.curve.growth, own.curve.exponent, own.curve.interval) = (GrowthClass::Inconclusive, None, None);
    }
    own.sentence = summary::of_operation(&own, &terms.sizes.over, profile);
    own
}

/// `sizes` is how many there are, and `is_judged` says at which of them a limit on calls was checked.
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

fn nothing_grew(data: &DataGrowth) -> Option<String> {
    let remedy = "Fill the database with `load`, `copy_of` or seed steps.";
    grown_tables(data).is_empty().then(|| format!("No table could be grown, so the sizes did not differ. {remedy}"))
}

/// A flat cost says nothing if the server's calls did not pass the relay.
fn delay_was_bypassed(runs: &[Run], over: &Dimension) -> Option<String> {
    let delayed = over.delayed_service()?;
    let is_bypass = |what: &&Unseen| matches!(what, Unseen::NotConnected { service } | Unseen::Bypassed { service } | Unseen::NoRelay { service } if service == delayed);
    let why = unseen(runs[0].counts.as_ref()?.unseen.iter().find(is_bypass)?);
    Some(format!("The delay did not reach the server's calls. {why}"))
}

fn notes(runs: &[Run], sizes: &Sizes, profiles: &[Profile]) -> Vec<String> {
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
        if let Some((size, error)) = operation.stray_error() {
            let (name, size) = (operation.name, sizes.name(size));
            notes.insert(format!("One request of {name} failed at {size} ({}). That trial is left out.", error.cause));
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
