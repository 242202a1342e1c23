//! The one rule that says whether a server came back, after a burst or after a service's fault.

use super::record::{LongTrialRecord, MANY_ERRORS, NOISE_MS, backlog, error_share, keeps_up, sum, typical};
use crate::analysis::stats::segments::median;
use crate::analysis::{Outcome, ratio};
use crate::humanize::{latency, length, list, percent};
use crate::record::{CallCounts, LoadStep};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The steps that each steady stretch needs.
pub const FEWEST_STEPS: usize = 8;
/// After recovery, this share of the steps may be disturbed beyond those that were before.
pub const STRAYS: f64 = 0.15;
/// Fewer operations than this may have failed or been slow by accident.
pub const FEW_OPERATIONS: u64 = 3;
/// This many times the usual requests or calls are no accident.
pub const MULTIPLIED: f64 = 1.5;
/// A median is raised when it is this factor and this many milliseconds over its earlier level; then the same for p90.
const RAISED: [(f64, f64); 2] = [(1.5, 0.5), (3.0, 5.0)];
/// A machine's own speed wanders, so staying slow takes this factor.
const SURELY_SLOW: f64 = 2.5;
/// A server works on requests that have timed out if it uses this many times its usual CPU, and more cores than an idle one.
const WORKS_HARDER: f64 = 1.1;
const IDLE_CORES: f64 = 0.05;
/// One operation of a mix has few requests, so a larger share of them has to fail.
const MANY_ERRORS_OF_ONE: f64 = 0.05;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Recovery {
    Recovered,
    NotRecovered,
    #[default]
    Inconclusive,
}

impl From<Recovery> for Outcome {
    fn from(verdict: Recovery) -> Self {
        match verdict {
            Recovery::Recovered => Self::Passed,
            Recovery::NotRecovered => Self::FellShort,
            Recovery::Inconclusive => Self::Inconclusive,
        }
    }
}

/// What followed a burst or a fault. A text ends a sentence that begins with when the watching ended.
pub enum Aftermath {
    /// `from` is the first step at the earlier level, and `strays` counts the later ones that were not.
    Calm {
        seconds: f64,
        from: usize,
        strays: usize,
        /// A further sentence, or nothing.
        doubt: &'static str,
    },
    /// The text has no full stop.
    Down(String),
    Unclear(String),
}

/// The level of a sound stretch before a burst or a fault.
pub struct Usual<'a> {
    record: &'a LongTrialRecord,
    before: Range<usize>,
    p50_ms: f64,
    service_ms: f64,
    /// The highest median and p90 that are not raised.
    highest_ms: [f64; 2],
    /// The share of the operations whose first try failed.
    errors: f64,
    /// The share of its own steps that were disturbed.
    pub strays: f64,
    /// Each operation's usual calls, if they were counted.
    pub counts: Option<&'a CallCounts>,
}

/// One operation of a mix that is not as it was.
enum Trouble {
    /// This share of its requests.
    Fails(f64),
    /// This share of its first tries, which retries make up for.
    FailsAtFirst(f64),
    /// Its latency now, and before.
    IsSlow([f64; 2]),
}

impl<'a> Usual<'a> {
    /// `None` if the server had errors or a growing queue in those steps.
    pub fn of(record: &'a LongTrialRecord, before: Range<usize>) -> Option<Self> {
        let steps = record.timeline.steps.get(before.clone()).filter(|steps| keeps_up(steps))?;
        let limit = |figure: fn(&LoadStep) -> Option<f64>, (factor, margin): (f64, f64)| {
            let mut all: Vec<f64> = steps.iter().filter_map(figure).collect();
            all.sort_by(f64::total_cmp);
            let (usual, high) = (median(&all), *all.get(all.len() * 4 / 5)?);
            Some((usual * factor).max(usual + margin).max(high * 1.25))
        };
        let usual = Self {
            record,
            before,
            p50_ms: typical(steps, |step| step.p50_ms)?,
            service_ms: typical(steps, |step| step.service_ms)?,
            highest_ms: [limit(|step| step.p50_ms, RAISED[0])?, limit(|step| step.p90_ms, RAISED[1])?],
            errors: first_error_share(steps),
            strays: 0.0,
            counts: None,
        };
        Some(Self { strays: usual.disturbed_share(steps), ..usual })
    }

    fn is_disturbed(&self, step: &LoadStep) -> bool {
        first_errors(step).saturating_add(step.unsent) as f64 > (2.0 * self.errors + MANY_ERRORS) * step.due as f64
            || step.p50_ms > Some(self.highest_ms[0])
            || step.p90_ms > Some(self.highest_ms[1])
    }

    fn has_more_errors(&self, steps: &[LoadStep]) -> bool {
        first_error_share(steps) > 2.0 * self.errors + MANY_ERRORS
    }

    pub fn disturbed_share(&self, steps: &[LoadStep]) -> f64 {
        steps.iter().filter(|step| self.is_disturbed(step)).count() as f64 / steps.len().max(1) as f64
    }

    /// Whether operations were slow only because they waited inside Kneepoint.
    pub fn blames_the_generator(&self, steps: &[LoadStep]) -> bool {
        let at_the_server = typical(steps, |step| step.service_ms);
        self.disturbed_share(steps) > 0.5
            && steps.iter().all(|step| step.refused == 0 && step.timed_out == 0 && step.retried_successes == 0)
            && at_the_server.is_some_and(|ms| ms <= RAISED[0].0 * self.service_ms + RAISED[0].1)
    }

    /// The burst or the fault was over at `ended_ms`. At least `FEWEST_STEPS` whole steps must follow.
    pub fn aftermath(&self, ended_ms: f64) -> Aftermath {
        let (record, steps) = (self.record, &self.record.timeline.steps);
        let end = record.step_after(ended_ms);
        let drained = self.first_without_backlog(end);
        let Some(from) = drained.and_then(|drained| self.first_calm(end, drained)) else {
            return self.unrecovered(end, drained.is_some());
        };
        if let Some(aftermath) = self.last_seen_failing(end, from) {
            return aftermath;
        }
        let seconds = if from == end { 0.0 } else { record.seconds(from) - ended_ms / 1e3 };
        let strays = steps[from..].iter().filter(|step| self.is_disturbed(step)).count();
        let doubt = if record.was_crowded(end..from) {
            " Other work kept the machine busy meanwhile, so on a quiet one it may recover sooner."
        } else {
            ""
        };
        Aftermath::Calm { seconds, from, strays, doubt }
    }

    /// A server that takes the newest operations first is quick for them while older ones still wait.
    /// One that never gets its answer is an error, and no part of this backlog.
    fn first_without_backlog(&self, end: usize) -> Option<usize> {
        let timeline = &self.record.timeline;
        let mut waiting = vec![0.0];
        for step in &timeline.steps {
            let answered = step.due as f64 - step.errors() as f64;
            waiting.push(waiting[waiting.len() - 1] + answered - step.completed as f64);
        }
        let due = sum(&timeline.steps[self.before.clone()], |step| step.due) as f64 / self.before.len() as f64;
        let mut earlier = waiting[self.before.clone()].to_vec();
        earlier.sort_by(f64::total_cmp);
        // A latency that does not count as raised may still keep a few more under way.
        let most = earlier[earlier.len() * 4 / 5] + due * (self.highest_ms[0] - self.p50_ms) / timeline.step_ms + 2.0;
        (end..timeline.steps.len()).find(|&at| waiting[at] <= most)
    }

    /// The first step from which a good while is undisturbed, and the rest no more than by chance.
    fn first_calm(&self, end: usize, earliest: usize) -> Option<usize> {
        let steps = &self.record.timeline.steps;
        let good_while = ((steps.len() - end) / 20).max(3);
        let latest = steps.len() - 2 * good_while;
        (earliest..=latest).find(|&at| {
            self.disturbed_share(&steps[at..at + good_while]) == 0.0
                && self.disturbed_share(&steps[at..]) <= self.strays + STRAYS
                // A machine's noise makes operations slow, but does not make them fail.
                && !self.has_more_errors(&steps[at..])
                && self.disturbed_share(&steps[latest..]) < 1.0
                && self.troubles(at).is_empty()
                && self.troubles(at.max(self.last_third(end))).is_empty()
        })
    }

    /// The time between two requests of a rare operation looks calm, although both fail.
    fn last_seen_failing(&self, end: usize, calm_from: usize) -> Option<Aftermath> {
        let failed = |step: &LoadStep| step.refused.saturating_add(step.timed_out);
        let has_worked = |steps: &[LoadStep]| steps.iter().any(|step| step.p50_ms.is_some());
        let (mut down, mut unproven) = (Vec::new(), Vec::new());
        for (name, steps) in &self.record.timeline.operations {
            let Some((before, after)) = steps.get(self.before.clone()).zip(steps.get(end..)) else { continue };
            let Some(last) = steps.iter().rposition(|step| failed(step) > 0) else { continue };
            if last < self.before.end || sum(before, failed) > 0 || has_worked(&steps[calm_from.min(last + 1)..]) {
                continue;
            }
            if sum(after, failed) >= FEW_OPERATIONS && !has_worked(after) && last >= self.last_third(end) {
                down.push(name);
            } else {
                unproven.push(name);
            }
        }
        if !down.is_empty() {
            return Some(Aftermath::Down(format!("every request of {} since the fault had failed", list(down))));
        }
        (!unproven.is_empty()).then(|| {
            Aftermath::Unclear(format!(
                "there had been too few requests to see {} work again. Raise --duration-secs or --rate.",
                list(unproven)
            ))
        })
    }

    fn last_third(&self, end: usize) -> usize {
        end + (self.record.timeline.steps.len() - end) * 2 / 3
    }

    /// From a step on. A rare operation does not show in the figures of the whole mix.
    fn troubles(&self, from: usize) -> Vec<(&'a str, Trouble)> {
        let mut found = Vec::new();
        for (name, steps) in &self.record.timeline.operations {
            let Some((before, rest)) = steps.get(self.before.clone()).zip(steps.get(from..)) else { continue };
            // What Kneepoint never sent says nothing of one operation.
            let failed = sum(rest, |step| step.refused.saturating_add(step.timed_out));
            let sent = sum(rest, |step| step.due.saturating_sub(step.given_up).saturating_sub(step.unsent));
            let failed_at_first = failed.saturating_add(sum(rest, |step| step.retried_successes));
            let [share, first_share] =
                [failed, failed_at_first].map(|count| ratio(count as f64, sent as f64).unwrap_or(0.0));
            if failed >= FEW_OPERATIONS && share > 2.0 * error_share(before) + MANY_ERRORS_OF_ONE {
                found.push((name.as_str(), Trouble::Fails(share)));
            } else if failed_at_first >= FEW_OPERATIONS
                && first_share > 2.0 * first_error_share(before) + MANY_ERRORS_OF_ONE
            {
                found.push((name.as_str(), Trouble::FailsAtFirst(first_share)));
            } else if let [Some(now), Some(earlier)] = [rest, before].map(|of| typical(of, |step| step.service_ms))
                && sent >= FEW_OPERATIONS
                && now > (SURELY_SLOW * earlier).max(earlier + NOISE_MS)
            {
                found.push((name.as_str(), Trouble::IsSlow([now, earlier])));
            }
        }
        found
    }

    fn unrecovered(&self, end: usize, has_drained: bool) -> Aftermath {
        let (record, steps, from) = (self.record, &self.record.timeline.steps, self.last_third(end));
        let (last, troubles) = (&steps[from..], self.troubles(from));
        let unclear = |why: &str| Aftermath::Unclear(why.into());
        let working_off = "the server was still working off its queue. Raise --duration-secs to see the end of that.";
        let (p50_ms, errors) = (typical(last, |step| step.p50_ms), error_share(last));
        let worked_off = backlog(&steps[..from]) - backlog(steps);
        if worked_off > 0.05 * sum(last, |step| step.due) as f64 + 2.0 && errors <= MANY_ERRORS {
            return unclear(working_off);
        }
        let lately = format!("over the last {}", length(record.seconds(last.len()).round()));
        let failing = failing_operations(&troubles);
        let slow = troubles.iter().find_map(|(name, trouble)| match trouble {
            Trouble::IsSlow(ms) => Some((name, *ms)),
            _ => None,
        });
        let retried = troubles.iter().find_map(|(name, trouble)| match trouble {
            Trouble::FailsAtFirst(share) => Some((name, *share)),
            _ => None,
        });
        let mut added_ms = None;
        let state = if !failing.is_empty() {
            format!("{failing} still failed, {lately}")
        } else if self.has_more_errors(last) && errors > MANY_ERRORS {
            format!("{} of the operations still failed, {lately}", percent(errors))
        } else if let Some((name, share)) = retried {
            format!("{} of the first tries of {name} still failed, {lately}", percent(share))
        } else if self.has_more_errors(last) {
            format!("{} of the first tries still failed, {lately}", percent(first_error_share(last)))
        } else if let Some(ms) = p50_ms.filter(|&ms| ms >= SURELY_SLOW * self.p50_ms && ms > self.highest_ms[0]) {
            added_ms = Some(ms - self.p50_ms);
            format!("median latency was still {}, against {} before it", latency(ms), latency(self.p50_ms))
        } else if let Some((name, [now, earlier])) = slow {
            added_ms = Some(now - earlier);
            format!("{name} still took {}, against {} before it", latency(now), latency(earlier))
        } else if p50_ms.is_none() {
            "no operation was answered any more".into()
        } else if has_drained {
            return unclear(
                "latency was uneven or a little raised, which the machine's own noise may explain. Run it again.",
            );
        } else {
            return unclear(working_off);
        };
        if self.blames_the_generator(last) {
            unclear("operations still waited inside Kneepoint, while the server was quick. Raise --max-in-flight.")
        } else if record.hypervisor_took_much() {
            unclear(&format!("{state}, but the hypervisor took much of the machine. Run it again."))
        } else if added_ms.is_some_and(|ms| record.other_work_may_add(ms)) {
            unclear(&format!("{state}, but other work took much of the machine. Run it again."))
        } else {
            Aftermath::Down(state + &self.retries(from, added_ms.is_none()))
        }
    }

    /// The retries that kept the load high from a step on, as further sentences with no last full stop.
    fn retries(&self, from: usize, has_failures: bool) -> String {
        let (timeline, mut text) = (&self.record.timeline, String::new());
        let last = &timeline.steps[from..];
        let tries =
            ratio(sum(last, |step| step.retries) as f64, sum(last, |step| step.due) as f64).unwrap_or(0.0) + 1.0;
        if tries >= MULTIPLIED && self.is_overloaded(from, tries) {
            text +=
                &format!(". The server stays down under its clients' retries, which make {tries:.1} times the load");
        } else if tries >= MULTIPLIED {
            text += &format!(". Its clients' retries make {tries:.1} times the load");
        }
        let mut multiplied = Vec::new();
        for service in timeline.services.keys() {
            let factor = self.call_factor(service, from..timeline.steps.len());
            multiplied.extend(factor.filter(|&factor| factor >= MULTIPLIED).map(|factor| (service, factor)));
        }
        for &(service, factor) in &multiplied {
            // A server that falls back on another service, or fills a cache again, also sends more calls.
            let had_the_fault = timeline.fault.as_ref().is_some_and(|fault| fault.service == *service);
            let are_retries = has_failures && had_the_fault && multiplied.len() == 1;
            let subject = if are_retries { "The server stays down under its own retries: it" } else { "The server" };
            text += &format!(". {subject} still sent {service} {factor:.1} times its usual calls");
        }
        text
    }

    /// Whether it is seen to work on a queue from a step on. Clients also retry against a broken or deadlocked server.
    fn is_overloaded(&self, from: usize, tries: f64) -> bool {
        let timeline = &self.record.timeline;
        let last = &timeline.steps[from..];
        let each_try_ms = typical(last, |step| step.service_ms).map(|ms| ms / tries);
        let works_harder = timeline.servers.iter().any(|server| {
            let cores = |steps: Range<usize>| {
                let all: Vec<f64> = server.steps.get(steps)?.iter().map(|step| step.cores).collect();
                (!all.is_empty()).then(|| median(&all))
            };
            let both = cores(self.before.clone()).zip(cores(from..server.steps.len()));
            both.is_some_and(|(earlier, now)| now > (WORKS_HARDER * earlier).max(IDLE_CORES))
        });
        each_try_ms > Some(SURELY_SLOW * self.service_ms) || (works_harder && sum(last, |step| step.timed_out) > 0)
    }

    /// How many times its usual calls a service got in some steps, for each request that the server got.
    pub fn call_factor(&self, service: &str, steps: Range<usize>) -> Option<f64> {
        let timeline = &self.record.timeline;
        let calls = |steps: &Range<usize>| -> Option<f64> {
            Some(timeline.services.get(service)?.get(steps.clone())?.iter().map(|step| step.sent as f64).sum())
        };
        let callers = self.callers(service);
        let requests = |steps: &Range<usize>| {
            let mut weighed = 0.0;
            for (load, weight) in &callers {
                let load = load.get(steps.clone())?;
                // A server that works off a queue sends more calls too.
                let operations = sum(load, |step| step.due).max(sum(load, |step| step.finished));
                weighed += weight * operations.saturating_add(sum(load, |step| step.retries)) as f64;
            }
            Some(weighed)
        };
        let usual_calls = calls(&self.before).filter(|&calls| calls >= FEWEST_STEPS as f64)?;
        ratio(calls(&steps)? / requests(&steps)?, usual_calls / requests(&self.before)?)
    }

    /// The steps of each operation that calls a service, with its calls a request. Clients retry only what fails, so
    /// the whole mix can stand in for them only if no client did.
    fn callers(&self, service: &str) -> Vec<(&'a [LoadStep], f64)> {
        let (timeline, mut callers) = (&self.record.timeline, Vec::new());
        for counted in self.counts.iter().flat_map(|counts| &counts.operations) {
            let calls = counted.requests.iter().flat_map(|request| &request.calls);
            let calls = calls.filter(|call| call.statement.service == service).count();
            if let Some(steps) = timeline.operations.get(&counted.name)
                && calls > 0
            {
                callers.push((&steps[..], calls as f64 / counted.requests.len() as f64));
            }
        }
        if callers.is_empty() && sum(&timeline.steps, |step| step.retries) == 0 {
            callers.push((&timeline.steps[..], 1.0));
        }
        callers
    }
}

/// A retry hides an error from its user, but the server has made it all the same.
fn first_errors(step: &LoadStep) -> u64 {
    step.errors().saturating_add(step.retried_successes)
}

fn first_error_share(steps: &[LoadStep]) -> f64 {
    ratio(sum(steps, first_errors) as f64, sum(steps, |step| step.due) as f64).unwrap_or(0.0)
}

/// As in `every request of order and checkout, and 40% of search`.
fn failing_operations(troubles: &[(&str, Trouble)]) -> String {
    let (mut always, mut parts) = (Vec::new(), Vec::new());
    for (name, trouble) in troubles {
        match trouble {
            Trouble::Fails(share) if *share >= 1.0 => always.push(name),
            Trouble::Fails(share) => parts.push(format!("{} of {name}", percent(share.min(0.99)))),
            Trouble::FailsAtFirst(_) | Trouble::IsSlow(_) => {}
        }
    }
    if !always.is_empty() {
        parts.insert(0, format!("every request of {}", list(always)));
    }
    list(parts)
}
