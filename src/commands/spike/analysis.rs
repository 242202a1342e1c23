//! Whether a server came back after a burst, how soon, and how it bore the burst.

use super::answer::{BurstOutcome, BurstResponse, KIND, Spike, SpikeAnswer};
use crate::analysis::explain::phrases::per_second;
use crate::analysis::stats::segments::median;
use crate::analysis::{Header, highest, ratio};
use crate::commands::shared::long_trial::record::{LongTrialRecord, MANY_ERRORS, error_share, read, rough_length, sum};
use crate::commands::shared::long_trial::recovery::{Aftermath, FEWEST_STEPS, Recovery, STRAYS, Usual};
use crate::humanize::{capitalised, counted, latency, length, percent, spaced};
use crate::record::{LoadStep, Run};

/// The share of its cores at which the generator is full.
const FULL: f64 = 0.9;

pub(crate) fn spike(run: Run) -> Spike {
    let (mut header, record) = read(KIND, run);
    let mut answer = SpikeAnswer::default();
    let (verdict, clause) = judge(&header, &record, &mut answer);
    answer.verdict = verdict;
    let word = capitalised(spaced(verdict));
    header.sentence = format!("{word}: {clause}{}", answer.burst.as_ref().map(bearing).unwrap_or_default());
    header.lead_with_a_finding();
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
    let (start, end) = (record.step_at(load.steady_ms), record.step_after(burst_end_ms));
    let (before, burst, after) = (&steps[start / 5..start], &steps[start..end], &steps[end..]);
    if let Some(death) = record.death() {
        let ran_ms = record.trial.as_ref().map_or(0.0, |trial| trial.times.window_ms);
        return match ran_ms - load.steady_ms {
            ..0.0 => unsure(format!("{death} before the burst, at {steady}. Lower --rate.")),
            ms => (Recovery::NotRecovered, format!("{death}, {} after the burst began.", rough_length(ms / 1e3))),
        };
    }
    if before.len().min(after.len()) < FEWEST_STEPS {
        return unsure(match record.trial.as_ref().and_then(|trial| trial.cut_short()) {
            Some(_) => "the trial was stopped before the server had had time to recover.".into(),
            None => "the stretches around the burst have too few operations. Raise --duration-secs.".into(),
        });
    }
    let Some(usual) = Usual::of(record, start / 5..start) else {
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
    let at_the_end = format!("{} after {of_burst}", length(record.seconds(after.len()).round()));
    let (seconds, strays, doubt) = match usual.aftermath(burst_end_ms) {
        Aftermath::Calm { seconds, strays, doubt, .. } => (seconds, strays, doubt),
        Aftermath::Down(state) => return (Recovery::NotRecovered, format!("{at_the_end}, {state}.")),
        Aftermath::Unclear(why) => return unsure(format!("{at_the_end}, {why}")),
    };
    answer.recovery_seconds = Some(seconds);
    let when = if seconds == 0.0 {
        format!("within {} of", length(record.seconds(1)))
    } else {
        format!("{} after", rough_length(seconds))
    };
    let stayed = match strays {
        0 => "stayed there".into(),
        strays => format!("stayed there but for {} in all", length(record.seconds(strays))),
    };
    (
        Recovery::Recovered,
        format!("{when} {of_burst}, latency and errors at {steady} were at their earlier level, and {stayed}.{doubt}"),
    )
}

fn generator_shortcoming(
    record: &LongTrialRecord,
    usual: &Usual<'_>,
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

fn outcome(usual: &Usual<'_>, burst: &[LoadStep], rate: f64, is_undelivered: bool) -> Option<BurstOutcome> {
    let (operations, refused) = (sum(burst, |step| step.due), sum(burst, |step| step.refused));
    let (timed_out, given_up) = (sum(burst, |step| step.timed_out), sum(burst, |step| step.given_up));
    let response = if is_undelivered {
        BurstResponse::Unknown
    } else if error_share(burst) > MANY_ERRORS {
        if refused > timed_out.saturating_add(given_up) { BurstResponse::Refused } else { BurstResponse::TimedOut }
    } else if usual.disturbed_share(burst) > usual.strays + STRAYS {
        BurstResponse::Queued
    } else {
        BurstResponse::Absorbed
    };
    let met_objective = ratio(sum(burst, |step| step.in_time) as f64, operations as f64)?;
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
