//! Whether a server came back after a burst, how soon, and how it bore the burst.

use super::answer::{BurstOutcome, BurstResponse, KIND, Recovery, Spike, SpikeAnswer};
use crate::analysis::explain::phrases::per_second;
use crate::analysis::stats::segments::median;
use crate::analysis::{Header, highest, ratio, total};
use crate::commands::shared::long_trial::record::{
    LongTrialRecord, MANY_ERRORS, backlog, error_share, keeps_up, read, typical,
};
use crate::humanize::{capitalised, counted, latency, length, percent, spaced};
use crate::record::{LoadStep, Run};

/// The steps that each steady stretch needs.
const FEWEST_STEPS: usize = 8;
/// A median is raised when it is this factor and this many milliseconds over its earlier level; then the same for p90.
const RAISED: [(f64, f64); 2] = [(1.5, 0.5), (3.0, 5.0)];
/// A machine's own speed wanders, so staying slow takes this factor.
const SURELY_SLOW: f64 = 2.5;
/// After recovery, this share of the steps may be disturbed beyond those that were before the burst.
const STRAYS: f64 = 0.15;
/// The share of its cores at which the generator is full.
const FULL: f64 = 0.9;

/// The level of the stretch before the burst.
struct Usual {
    p50_ms: f64,
    service_ms: f64,
    /// The highest median and p90 that are not raised.
    highest_ms: [f64; 2],
    errors: f64,
    /// The share of its own steps that were disturbed.
    strays: f64,
}

impl Usual {
    fn of(before: &[LoadStep]) -> Option<Self> {
        let limit = |figure: fn(&LoadStep) -> Option<f64>, (factor, margin): (f64, f64)| {
            let mut all: Vec<f64> = before.iter().filter_map(figure).collect();
            all.sort_by(f64::total_cmp);
            let (usual, high) = (median(&all), *all.get(all.len() * 4 / 5)?);
            Some((usual * factor).max(usual + margin).max(high * 1.25))
        };
        let usual = Self {
            p50_ms: typical(before, |step| step.p50_ms)?,
            service_ms: typical(before, |step| step.service_ms)?,
            highest_ms: [limit(|step| step.p50_ms, RAISED[0])?, limit(|step| step.p90_ms, RAISED[1])?],
            errors: error_share(before),
            strays: 0.0,
        };
        Some(Self { strays: usual.disturbed_share(before), ..usual })
    }

    fn is_disturbed(&self, step: &LoadStep) -> bool {
        step.errors().saturating_add(step.unsent) as f64 > (2.0 * self.errors + MANY_ERRORS) * step.due as f64
            || step.p50_ms > Some(self.highest_ms[0])
            || step.p90_ms > Some(self.highest_ms[1])
    }

    fn has_more_errors(&self, steps: &[LoadStep]) -> bool {
        error_share(steps) > 2.0 * self.errors + MANY_ERRORS
    }

    fn disturbed_share(&self, steps: &[LoadStep]) -> f64 {
        steps.iter().filter(|step| self.is_disturbed(step)).count() as f64 / steps.len().max(1) as f64
    }

    /// Whether operations were slow only because they waited inside Kneepoint.
    fn blames_the_generator(&self, steps: &[LoadStep]) -> bool {
        let at_the_server = typical(steps, |step| step.service_ms);
        self.disturbed_share(steps) > 0.5
            && steps.iter().all(|step| step.refused == 0 && step.timed_out == 0)
            && at_the_server.is_some_and(|ms| ms <= RAISED[0].0 * self.service_ms + RAISED[0].1)
    }
}

pub(crate) fn spike(run: Run) -> Spike {
    let (mut header, record) = read(KIND, run);
    let mut answer = SpikeAnswer::default();
    let (verdict, clause) = judge(&header, &record, &mut answer);
    answer.verdict = verdict;
    let word = capitalised(spaced(verdict));
    header.sentence = format!("{word}: {clause}{}", answer.burst.as_ref().map(bearing).unwrap_or_default());
    header.conclude(verdict.into());
    Spike { header, answer, record }
}

fn judge(header: &Header, record: &LongTrialRecord, answer: &mut SpikeAnswer) -> (Recovery, String) {
    let unsure = |clause: String| (Recovery::Inconclusive, clause);
    if let Some(why) = record.why_unmeasured(header.status) {
        return unsure(why);
    }
    let (load, timeline) = (header.config.steady_load().unwrap_or_default(), &record.timeline);
    let (steps, steady) = (&timeline.steps, per_second(record.rate.unwrap_or_default()));
    let burst_end_ms = load.steady_ms + load.burst_ms.unwrap_or_default();
    let [start, end] = [(load.steady_ms / timeline.step_ms).floor(), (burst_end_ms / timeline.step_ms).ceil()]
        .map(|step| (step as usize).min(steps.len()));
    let (before, burst, after) = (&steps[start / 5..start], &steps[start..end], &steps[end..]);
    if let Some(death) = record.death() {
        let ran_ms = record.trial.as_ref().map_or(0.0, |trial| trial.times.window_ms);
        return match ran_ms - load.steady_ms {
            ..0.0 => unsure(format!("{death} before the burst, at {steady}. Lower --rate.")),
            ms => (
                Recovery::NotRecovered,
                format!("{death}, {} after the burst began.", length((ms / 100.0).round() / 10.0)),
            ),
        };
    }
    if before.len().min(after.len()) < FEWEST_STEPS {
        return unsure(match record.trial.as_ref().and_then(|trial| trial.cut_short()) {
            Some(_) => "the trial was stopped before the server had had time to recover.".into(),
            None => "the stretches around the burst have too few operations. Raise --duration-secs.".into(),
        });
    }
    let Some(usual) = Usual::of(before).filter(|_| keeps_up(before)) else {
        return unsure(format!("even before the burst, {steady} brought errors or a growing queue. Lower --rate."));
    };
    let shortcoming = generator_shortcoming(record, &usual, burst, start..end);
    answer.burst = outcome(&usual, burst, timeline.peak.unwrap_or_default(), shortcoming.is_some());
    let of_burst = format!(
        "a burst of {} for {}",
        per_second(timeline.peak.unwrap_or_default()),
        length(load.burst_ms.unwrap_or_default() / 1e3)
    );
    if let Some(why) = shortcoming {
        return unsure(format!("the server never got the whole of {of_burst}, because {why}"));
    }
    let Some(calm) = first_calm(&usual, after) else { return unrecovered(record, &usual, after, &of_burst) };
    let seconds = if calm == 0 { 0.0 } else { record.seconds(end + calm) - burst_end_ms / 1e3 };
    answer.recovery_seconds = Some(seconds);
    let when = match calm {
        0 => format!("within {} of", length(record.seconds(1))),
        _ => format!("{} after", length((seconds * 10.0).round() / 10.0)),
    };
    let stayed = match after[calm..].iter().filter(|step| usual.is_disturbed(step)).count() {
        0 => "stayed there".into(),
        strays => format!("stayed there but for {} in all", length(record.seconds(strays))),
    };
    (
        Recovery::Recovered,
        format!("{when} {of_burst}, latency and errors at {steady} were at their earlier level, and {stayed}."),
    )
}

/// The first step from which a good while is undisturbed, and the rest no more than by chance.
fn first_calm(usual: &Usual, after: &[LoadStep]) -> Option<usize> {
    let good_while = (after.len() / 20).max(3);
    (0..=after.len() - 2 * good_while).find(|&at| {
        usual.disturbed_share(&after[at..at + good_while]) == 0.0
            && usual.disturbed_share(&after[at..]) <= usual.strays + STRAYS
            // A machine's noise makes operations slow, but does not make them fail.
            && !usual.has_more_errors(&after[at..])
            && usual.disturbed_share(&after[after.len() - 2 * good_while..]) < 1.0
    })
}

fn generator_shortcoming(
    record: &LongTrialRecord,
    usual: &Usual,
    burst: &[LoadStep],
    steps: std::ops::Range<usize>,
) -> Option<String> {
    let trial = record.trial.as_ref()?;
    let cores = median(record.timeline.generator_cores.get(steps).unwrap_or_default());
    if usual.disturbed_share(burst) > 0.5 && cores >= FULL * f64::from(trial.resources.generator.threads.max(1)) {
        return Some("Kneepoint itself ran out of CPU. Lower --peak, or raise --threads.".into());
    }
    let connections = counted(trial.workers.len() as u64, "connection");
    usual.blames_the_generator(burst).then(|| {
        format!("operations waited inside Kneepoint while the server stayed quick. Its {connections} may be too few: raise --max-in-flight.")
    })
}

fn unrecovered(record: &LongTrialRecord, usual: &Usual, after: &[LoadStep], of_burst: &str) -> (Recovery, String) {
    let (steps, last) = (&record.timeline.steps, &after[after.len() * 2 / 3..]);
    let (earlier, left) = (backlog(&steps[..steps.len() - last.len()]), backlog(steps));
    let (p50_ms, errors) = (typical(last, |step| step.p50_ms), error_share(last));
    let when = format!("{} after {of_burst}", length(record.seconds(after.len()).round()));
    let due = total(last.iter().map(|step| step.due)) as f64;
    let unsure = |why: &str| (Recovery::Inconclusive, format!("{when}, {why}"));
    if earlier - left > 0.05 * due + 2.0 && errors <= MANY_ERRORS {
        return unsure("the server was still working off its queue. Raise --duration-secs to see the end of that.");
    }
    let state = match p50_ms {
        _ if usual.has_more_errors(last) => {
            format!(
                "{} of the operations still failed, over the last {}",
                percent(errors),
                length(record.seconds(last.len()).round())
            )
        }
        None => "no operation was answered any more".into(),
        Some(ms) if ms >= SURELY_SLOW * usual.p50_ms && ms > usual.highest_ms[0] => {
            format!("median latency was still {}, against {} before it", latency(ms), latency(usual.p50_ms))
        }
        Some(_) => {
            return unsure(
                "latency was uneven or a little raised, which the machine's own noise may explain. Run it again.",
            );
        }
    };
    if usual.blames_the_generator(last) {
        unsure("operations still waited inside Kneepoint, while the server was quick. Raise --max-in-flight.")
    } else if record.hypervisor_took_much() {
        unsure(&format!("{state}, but the hypervisor took much of the machine. Run it again."))
    } else {
        (Recovery::NotRecovered, format!("{when}, {state}."))
    }
}

fn outcome(usual: &Usual, burst: &[LoadStep], rate: f64, is_undelivered: bool) -> Option<BurstOutcome> {
    let sum = |count: fn(&LoadStep) -> u64| total(burst.iter().map(count));
    let (operations, refused) = (sum(|step| step.due), sum(|step| step.refused));
    let (timed_out, given_up) = (sum(|step| step.timed_out), sum(|step| step.given_up));
    let response = if is_undelivered {
        BurstResponse::Unknown
    } else if error_share(burst) > MANY_ERRORS {
        if refused > timed_out.saturating_add(given_up) { BurstResponse::Refused } else { BurstResponse::TimedOut }
    } else if usual.disturbed_share(burst) > usual.strays + STRAYS {
        BurstResponse::Queued
    } else {
        BurstResponse::Absorbed
    };
    let met_objective = ratio(sum(|step| step.in_time) as f64, operations as f64)?;
    let worst_p50_ms = highest(burst.iter().filter_map(|step| step.p50_ms));
    Some(BurstOutcome { rate, operations, response, met_objective, refused, timed_out, given_up, worst_p50_ms })
}

fn bearing(burst: &BurstOutcome) -> String {
    let share = |count: u64| percent(count as f64 / burst.operations as f64);
    let late = burst.timed_out.saturating_add(burst.given_up);
    let how = match burst.response {
        BurstResponse::Unknown => return String::new(),
        BurstResponse::Absorbed => "The server took the burst without a queue".into(),
        BurstResponse::Queued => {
            let worst = burst.worst_p50_ms.map(|ms| format!(", up to a median latency of {}", latency(ms)));
            format!("The burst was queued{}", worst.unwrap_or_default())
        }
        BurstResponse::Refused if late == 0 => {
            format!("The server refused or failed {} of the burst", share(burst.refused))
        }
        BurstResponse::TimedOut if burst.refused == 0 => format!("Of the burst, {} timed out", share(late)),
        BurstResponse::Refused | BurstResponse::TimedOut => {
            format!("Of the burst, {} was refused or failed and {} timed out", share(burst.refused), share(late))
        }
    };
    format!(" {how}, and {} of its operations met the latency objective.", percent(burst.met_objective))
}
