//! The search for a limit. Short trials narrow a range, and long ones confirm both of its ends.
//!
//! A disturbance can fail any trial, and luck can pass one. So a failure is tested again, the lower end has to pass
//! far more often than it fails, and the range opens again when an end does not hold up.

mod curve;
mod lower_end;
mod planner;

use super::Strategy;
use crate::analysis::{Evidence, Requirement, Tried};
use crate::record::{Level, Parameter, Purpose, Run};
use crate::{Schedule, ScheduledTrial};
use planner::TrialPlanner;

/// The share of the estimated throughput that is tried first.
const FIRST_SHARE: f64 = 0.9;
/// The first step away from the first guess. Each later one is as long as all before it.
const FIRST_STEP: f64 = 1.15;
/// A longer step up would overload the server for nothing.
const LONGEST_STEP_UP: f64 = 4.0;
const LONGEST_STEP_DOWN: f64 = 16.0;
/// Ends that are further apart than this factor say little, so narrowing comes before confirming the upper one.
const WIDE: f64 = 1.25;
/// An overloaded trial that got less done than this share of what others have shown was probably disturbed.
const DISTURBED: f64 = 0.85;

/// Each workload in turn, within its own budget.
pub(crate) struct LimitSearch {
    /// A required load that lies between the ends is tried too.
    pub required: Vec<Requirement>,
    /// Whether light loads follow the search.
    pub draws_curve: bool,
}

/// A trial to be run: its load, and whether it is short or long.
type NextTrial = (Level, Purpose);

impl Strategy for LimitSearch {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let (run, workloads) = (&runs[0], &runs[0].config.workloads);
        let current = run.trials.last().and_then(|trial| workloads.get_index_of(&trial.workload)).unwrap_or(0);
        let schedule = |(position, workload): (usize, &String)| {
            let evidence = Evidence::of(run, workload, &run.trials)?;
            let (planner, later) = (TrialPlanner::of(&evidence), (workloads.len() - position - 1) as f64);
            let trials = vec![self.next_trial(&evidence, &planner)?];
            let scheduled_seconds = planner.seconds_left + later * evidence.terms.budget_ms / 1e3;
            Some(Schedule { trials, scheduled_seconds, search: Some(evidence.terms), sampling: None })
        };
        workloads.keys().enumerate().skip(current).find_map(schedule).unwrap_or_default()
    }
}

impl LimitSearch {
    /// For a command that only needs to know where the limit is.
    pub const LIMIT_ALONE: Self = Self { required: Vec::new(), draws_curve: false };

    fn next_trial(&self, evidence: &Evidence<'_>, planner: &TrialPlanner<'_>) -> Option<ScheduledTrial> {
        let ran = evidence.trials().count();
        if ran == 0 && evidence.is_estimated() {
            return Some(planner.estimate());
        }
        // No load mends a server that has never answered.
        let is_hopeless =
            ran > 1 && evidence.trials().all(|trial| trial.counts.succeeded_total == 0 && trial.counts.errors > 0);
        // A load at the very limit passes and fails by turns, where one further up is quickly settled.
        let further_up = || any_upper_end(evidence, planner).filter(|_| !evidence.is_settled_above());
        let step = if is_hopeless {
            None
        } else if !self.draws_curve {
            self.next_step(evidence, planner).or_else(further_up)
        } else if evidence.light.is_empty() {
            let for_the_search = planner.without(curve::reserved_seconds(evidence, planner));
            let searching = self.next_step(evidence, &for_the_search).or_else(further_up);
            searching.or_else(|| curve::next_step(evidence, planner))
        } else {
            curve::next_step(evidence, planner)
        };
        step.map(|step| planner.trial(step))
    }

    /// The most useful trial that leaves enough of the budget to confirm what it finds.
    fn next_step(&self, evidence: &Evidence<'_>, planner: &TrialPlanner<'_>) -> Option<NextTrial> {
        let affordable = |step: &NextTrial| planner.fit(&[&[*step]]);
        let urgent = [
            lower_end::last_chance(evidence, planner),
            lower_end::back_off(evidence),
            lower_end::check_of_errors(evidence),
        ];
        if let Some(step) = urgent.into_iter().flatten().find(affordable) {
            return Some(step);
        }
        if let Some(safe) = evidence.safe_load() {
            // Narrowing would only find a load that passes by luck.
            let for_lower_end = lower_end::under_failures(evidence, planner, safe).filter(affordable);
            return for_lower_end.or_else(|| any_upper_end(evidence, planner));
        }
        let (low, high) = evidence.range(|tried| lower_end::is_given_up(planner, tried));
        let retest = high.and_then(|high| early_retest(evidence, planner, high));
        if let Some(step) = retest.or_else(|| lower_end::step_down(evidence, planner, low).filter(affordable)) {
            return Some(step);
        }
        let narrow = if evidence.short_trials_mislead() { Purpose::Confirm } else { Purpose::Narrow };
        let for_low = low.map(lower_end::needed).unwrap_or_default();
        let for_high = high.map(|high| retests(high, narrow)).unwrap_or_default();
        let load = next_load(evidence, low, high).or_else(|| self.required_between(evidence, low?, high?));

        if let Some(load) = load {
            let (now, long) = ((load, narrow), (load, Purpose::Confirm));
            let is_wide = low.zip(high).is_none_or(|(low, high)| high.value.0 > WIDE * low.value.0);
            let fits = if is_wide {
                planner.fit(&[&[now, long]]) && planner.fit(&[&[now], &for_low])
            } else {
                planner.fit(&[&[now, long], &for_high]) && planner.fit(&[&[now, now, long], &for_low])
            };
            // Until some load is confirmed, there has to be room for a second try well under it.
            let spare = [now, long, (evidence.load_under(load, lower_end::LAST_STEPS_DOWN[0]), Purpose::Confirm)];
            if fits && (low.is_none() || evidence.lower_end().is_some() || planner.fit(&[&spare])) {
                return Some(now);
            }
        }
        // A short retest may open the range again, and so save a long trial.
        let quick =
            for_high.first().filter(|step| step.1 == Purpose::Narrow && planner.fit(&[&for_high, &for_low, &for_low]));
        let confirmations = low.map(|low| lower_end::confirmations(evidence, planner, low)).unwrap_or_default();
        let last_try = Vec::from_iter(load.map(|load| (load, Purpose::Confirm)));
        let mut rest =
            [confirmations, for_high.clone(), last_try].into_iter().filter(|steps| planner.fit(&[steps])).flatten();
        quick.copied().or_else(|| rest.next()).or_else(|| lower_end::further_pass(evidence, planner))
    }

    fn required_between(&self, evidence: &Evidence<'_>, low: &Tried<'_>, high: &Tried<'_>) -> Option<Level> {
        let required = Requirement::of(&self.required, evidence.workload)?;
        let required = if evidence.config.parameter == Parameter::Rate { required } else { Level(required.0.ceil()) };
        (low.value < required && required < high.value).then_some(required)
    }
}

/// A second trial at a load whose first was probably disturbed, which saves narrowing the range under it.
fn early_retest(evidence: &Evidence<'_>, planner: &TrialPlanner<'_>, high: &Tried<'_>) -> Option<NextTrial> {
    let shown = evidence.first_guess().max(evidence.highest_pass().map_or(0.0, Level::get));
    let is_odd = high.achieved_in_overload()? < DISTURBED * shown && high.value.0 <= WIDE * shown;
    let (short, long) = ((high.value, Purpose::Narrow), (high.value, Purpose::Confirm));
    let is_first = high.trials().count() == 1 && high.long_failures() == 0 && !high.is_ruled_out();
    (is_odd && is_first && planner.fit(&[&[short, long, long]])).then_some(short)
}

/// A trial at the load that is closest to being settled as too much.
fn any_upper_end(evidence: &Evidence<'_>, planner: &TrialPlanner<'_>) -> Option<NextTrial> {
    let lower = evidence.lower_end()?;
    let failed = evidence.loads().iter().filter(|tried| tried.value > lower.value && tried.failures() > 0);
    let steps = retests(failed.min_by_key(|tried| tried.failures_missing())?, Purpose::Narrow);
    steps.first().copied().filter(|_| planner.fit(&[&steps]))
}

/// The trials that would settle a load as the upper end, if each failed. The last is long.
fn retests(high: &Tried<'_>, narrow: Purpose) -> Vec<NextTrial> {
    // After a short pass and a long failure, another short pass would tell nothing.
    let first = if high.passed_short() { Purpose::Confirm } else { narrow };
    let purpose = |left: usize| if left == 1 && high.long_failures() == 0 { Purpose::Confirm } else { first };
    (1..=high.failures_missing()).rev().map(|left| (high.value, purpose(left))).collect()
}

/// An untried load that would narrow the range, unless it is narrow enough or at a bound.
fn next_load(evidence: &Evidence<'_>, low: Option<&Tried<'_>>, high: Option<&Tried<'_>>) -> Option<Level> {
    let (terms, is_estimated) = (evidence.terms, evidence.is_estimated());
    let start = evidence.first_guess().clamp(terms.from.0, terms.to.0);
    let step =
        |gone: f64, longest: f64| (FIRST_STEP * gone).clamp(if is_estimated { FIRST_STEP } else { 2.0 }, longest);
    let load = match (low, high) {
        (None, None) if is_estimated && start < terms.to.0 => FIRST_SHARE * start,
        (None, None) => start,
        (Some(low), None) => low.value.0 * step(low.value.0 / start, LONGEST_STEP_UP),
        (None, Some(high)) => high.value.0 / step(start / high.value.0, LONGEST_STEP_DOWN),
        (Some(low), Some(high)) if evidence.are_close(low.value, high.value) => return None,
        (Some(low), Some(high)) => between(low.value.0, high, terms.precision),
    };
    // Among a few users, a small step would be rounded away.
    let load = match (low, high) {
        _ if evidence.config.parameter == Parameter::Rate => load,
        (Some(low), None) => load.max(low.value.0 + 1.0),
        (None, Some(high)) => load.min(high.value.0 - 1.0),
        _ => load,
    };
    let load = Level(evidence.rounded(load).clamp(terms.from.0, terms.to.0));
    (low.is_none_or(|low| low.value < load) && high.is_none_or(|high| load < high.value)).then_some(load)
}

/// An overloaded server shows its limit in what it got done, so a wide range is first cut on both sides of that.
fn between(low: f64, high: &Tried<'_>, precision: f64) -> f64 {
    let around = |achieved: f64| [achieved / (1.0 + 0.6 * precision), achieved * (1.0 + 0.3 * precision)];
    let cuts = high.achieved_in_overload().filter(|_| high.value.0 > WIDE * low).map(around);
    let is_inside = |&cut: &f64| (low * (1.0 + precision / 2.0)..high.value.0 / (1.0 + precision)).contains(&cut);
    cuts.into_iter().flatten().find(is_inside).unwrap_or((low * high.value.0).sqrt())
}
