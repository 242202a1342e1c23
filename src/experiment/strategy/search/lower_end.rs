//! The trials that make a lower end reliable, and those that find another when one has let the search down.

use super::{NextTrial, TrialPlanner};
use crate::analysis::{Evidence, Tried};
use crate::record::{Level, Purpose};

/// The passes that the lower end gets if the budget allows, beside those that outweigh its failures. A load that
/// fails every other trial gets that far in one search of eight, and short trials make most of them cheap.
const PASSES_WANTED: usize = 5;
/// A load with two failures is given up, unless it has passed this often.
const PASSES_TO_GO_ON: usize = 3;
/// Trials that are not strictly needed leave room for this many long ones, in case the load fails them.
const LONG_TRIALS_IN_RESERVE: usize = 3;
const LONGEST_STEP_DOWN: f64 = 2.0;
/// This many long trials can fail right at a steady limit. Each further one multiplies the step down by this factor.
const LONG_FAILURES_AT_A_LIMIT: i32 = 3;
const BACK_OFF: f64 = 1.3;
/// How far under a failed long trial the next is run, if the budget has room for only one, two or three more.
pub(super) const LAST_STEPS_DOWN: [f64; 3] = [1.5, 1.3, 1.15];
/// On an erratic server, a load this close under the highest safe one is as good as that.
const NEAR: f64 = 1.15;
/// With fewer errors than this at the lower end, their absence at half the load would prove nothing.
const ERRORS_TO_CHECK: u64 = 3;

/// The trials that would settle a load as the lower end, if each passed.
pub(super) fn needed(tried: &Tried<'_>) -> Vec<NextTrial> {
    with_spare_passes(tried, 0)
}

/// The short ones come first, since they rule a load out for less.
fn with_spare_passes(tried: &Tried<'_>, spare: usize) -> Vec<NextTrial> {
    let [short, long] = tried.passes_missing(spare);
    [vec![(tried.value, Purpose::Narrow); short], vec![(tried.value, Purpose::Confirm); long]].concat()
}

fn fit_with_reserve(planner: &TrialPlanner<'_>, steps: &[NextTrial], value: Level) -> bool {
    planner.fit(&[steps, &[(Level(0.95 * value.0), Purpose::Confirm); LONG_TRIALS_IN_RESERVE]])
}

/// Whether a load that has failed is no longer worth the trials that could yet make it the lower end.
pub(super) fn is_given_up(planner: &TrialPlanner<'_>, tried: &Tried<'_>) -> bool {
    let is_unlikely = tried.failures() >= 2 && tried.passes().count() < PASSES_TO_GO_ON;
    is_unlikely || (tried.failures() > 0 && !planner.fit(&[&needed(tried)]))
}

/// The trials for the highest load that looks good, as many as the budget allows.
pub(super) fn confirmations(evidence: &Evidence<'_>, planner: &TrialPlanner<'_>, low: &Tried<'_>) -> Vec<NextTrial> {
    let wanted = with_spare_passes(low, PASSES_WANTED);
    if fit_with_reserve(planner, &wanted, low.value) {
        return wanted;
    }
    let steps = needed(low);
    let has_failed = evidence.has_long_trial_up_to(f64::MAX) && evidence.lower_end().is_none();
    if steps.len() != 1 || !has_failed || low.long_passes() > 0 || planner.fit(&[&steps, &steps]) {
        return steps;
    }
    // After a failed long trial, the last that the budget allows is run a little lower, where it is surer to pass.
    vec![(evidence.load_under(low.value, 1.0 + evidence.terms.precision.min(0.05)), Purpose::Confirm)]
}

/// A load under those that seemed good and were not. Each step is as long as all before it.
pub(super) fn step_down(
    evidence: &Evidence<'_>,
    planner: &TrialPlanner<'_>,
    low: Option<&Tried<'_>>,
) -> Option<NextTrial> {
    let rejected: Vec<&Tried<'_>> =
        evidence.mixed().filter(|tried| tried.looks_bad() || is_given_up(planner, tried)).collect();
    let (lowest, highest) = (rejected.first()?, rejected.last()?);
    if evidence.lower_end().is_some() || (lowest.failures() == 1 && lowest.long_failures() == 0) {
        return None;
    }
    let precision = evidence.terms.precision.min(0.05);
    let factor = (highest.value.0 / lowest.value.0).clamp(1.0 + 0.9 * precision, LONGEST_STEP_DOWN);
    let load = evidence.load_under(lowest.value, factor);
    let will_do = |low: &Tried<'_>| {
        let is_under_way = low.long_passes() > 0 || low.passes().count() > 1;
        is_under_way || (load.0..=load.0 * (1.0 + precision)).contains(&low.value.0)
    };
    if evidence.at(load).is_some() || low.is_some_and(will_do) {
        return None;
    }
    let (short, long) = ((load, Purpose::Narrow), (load, Purpose::Confirm));
    Some(if planner.fit(&[&[short, long, long]]) { short } else { long })
}

/// A long trial that is likely to pass, once one has failed and few more fit. A low answer is better than none.
pub(super) fn last_chance(evidence: &Evidence<'_>, planner: &TrialPlanner<'_>) -> Option<NextTrial> {
    let failed = evidence.loads().iter().find(|tried| tried.long_failures() > 0)?;
    if evidence.loads().iter().any(|tried| tried.long_passes() > 0) {
        return None;
    }
    let under = |factor: f64| (evidence.load_under(failed.value, factor), Purpose::Confirm);
    let room = (1..=LAST_STEPS_DOWN.len() + 1).take_while(|&more| planner.fit(&[&vec![under(NEAR); more]])).count();
    let blind_step = *LAST_STEPS_DOWN.get(room.saturating_sub(1))?;
    // An overloaded server shows its limit in what it got done, unless that has already proved too much once.
    let failures: usize = evidence.loads().iter().map(Tried::long_failures).sum();
    let mut factor = match failed.achieved_in_long_overload() {
        Some(achieved) if failures == 1 => 1.05 * (failed.value.0 / achieved).max(1.0),
        Some(achieved) => blind_step * (failed.value.0 / achieved).max(1.0),
        None => blind_step,
    };
    factor = factor.min(LONGEST_STEP_DOWN * LONGEST_STEP_DOWN);
    // A lighter trial takes longer to get its samples.
    while factor > NEAR && !planner.fit(&[&[under(factor)]]) {
        factor /= 1.05;
    }
    let step = under(factor);
    (!evidence.has_long_trial_up_to(step.0.0)).then_some(step)
}

/// While every long trial fails, one well under them all. Short trials would not show what makes them fail.
pub(super) fn back_off(evidence: &Evidence<'_>) -> Option<NextTrial> {
    let long: Vec<&Tried<'_>> = evidence.loads().iter().filter(|tried| tried.long_failures() > 0).collect();
    let failures: usize = long.iter().map(|tried| tried.long_failures()).sum();
    if failures < 2 || evidence.loads().iter().any(|tried| tried.long_passes() > 0) {
        return None;
    }
    let lowest = long[0].value;
    // If they were all overloaded, the most that any got done is the limit.
    let achieved: Option<Vec<f64>> = long.iter().map(|tried| tried.achieved_in_long_overload()).collect();
    let shortfall = achieved.map_or(1.0, |all| lowest.0 / all.into_iter().fold(0.0, f64::max));
    let factor = BACK_OFF.powi(failures as i32 - LONG_FAILURES_AT_A_LIMIT).max(1.05 * shortfall);
    let load = evidence.load_under(lowest, factor.min(LONGEST_STEP_DOWN * LONGEST_STEP_DOWN));
    (factor >= BACK_OFF && !evidence.has_long_trial_up_to(load.0)).then_some((load, Purpose::Confirm))
}

/// On an erratic server, the next trial for a lower end at or just under the highest safe load.
pub(super) fn under_failures(evidence: &Evidence<'_>, planner: &TrialPlanner<'_>, safe: Level) -> Option<NextTrial> {
    let may_do = |tried: &&Tried<'_>| {
        let is_near = (safe.0 / NEAR..=safe.0).contains(&tried.value.0);
        is_near && tried.failures() < 2 && !tried.is_ruled_out() && planner.fit(&[&needed(tried)])
    };
    if let Some(tried) = evidence.loads().iter().rfind(may_do) {
        let wanted = with_spare_passes(tried, PASSES_WANTED);
        let spare = wanted.first().filter(|_| fit_with_reserve(planner, &wanted, tried.value));
        return needed(tried).last().or(spare).copied();
    }
    let mut load = safe;
    while evidence.at(load).is_some() && load > evidence.terms.from {
        load = evidence.load_under(load, NEAR);
    }
    let has_one = evidence.lower_end().is_some_and(|lower| (load.0..=safe.0).contains(&lower.value.0));
    (evidence.at(load).is_none() && !has_one).then_some((load, Purpose::Confirm))
}

/// A long trial at half the lower end, which shows whether the errors there go away with the load.
pub(super) fn check_of_errors(evidence: &Evidence<'_>) -> Option<NextTrial> {
    let lower = evidence.lower_end().filter(|lower| lower.excused_errors().errors >= ERRORS_TO_CHECK)?;
    let half = evidence.load_under(lower.value, 2.0);
    // Any load near enough to half will do, or each rise of the lower end would bring another check.
    (!evidence.has_long_trial_up_to(NEAR * half.0)).then_some((half, Purpose::Confirm))
}

/// A second long trial at the lower end, or its first with a warm-up that has since grown.
pub(super) fn further_pass(evidence: &Evidence<'_>, planner: &TrialPlanner<'_>) -> Option<NextTrial> {
    let lower = evidence.lower_end()?;
    // Trials that something else spoils tell nothing, and must not use up the budget.
    let has_tries_left = lower.trials().filter(|trial| trial.purpose == Purpose::Confirm).count() < 4;
    let (step, fallback) = ((lower.value, Purpose::Confirm), (Level(0.95 * lower.value.0), Purpose::Confirm));
    let is_wanted = if lower.warm_long_passes() == 0 {
        fit_with_reserve(planner, &[step], lower.value)
    } else {
        // If it fails, this load has to be redeemed or another settled, which takes more than the usual reserve.
        lower.long_passes() < 2 && fit_with_reserve(planner, &[step, fallback, fallback], lower.value)
    };
    (is_wanted && has_tries_left).then_some(step)
}
