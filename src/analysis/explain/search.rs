//! A search's answer in plain English.

use super::phrases::{objectives, shortfall};
use super::sentence::{ending, findings_clause, warmup_clause};
use crate::analysis::levels::{level, level_range};
use crate::analysis::{BottleneckKind, Bracket, Evidence, LimitedBy, Point, Reason, Series};
use crate::humanize::{counted, grouped, latency, length, list, percent};
use crate::record::{Config, Finding, Run, Search, Stage, Trial};
use std::ops::RangeInclusive;

/// Errors at up to this share of the lower end show that a lighter load is no cure.
const FAR_LIGHTER: f64 = 0.65;
const MUCH_OF_THE_TIME: f64 = 0.25;
const ABOUT_HALF: RangeInclusive<f64> = 0.4..=0.6;

pub fn sentence(
    run: &Run,
    series: &Series,
    evidence: &Evidence<'_>,
    no_claim: Option<String>,
    findings: &[Finding],
) -> String {
    let never_started = series.trials().all(|trial| trial.failed_at() == Some(Stage::Setup));
    let answer = match (series.trials().count() as u64, no_claim) {
        (0, _) => vec![Some("Nothing was measured.".into())],
        _ if never_started => vec![Some("Nothing was measured: the server could not be set up.".into())],
        (trials, no_claim) => {
            let seconds = series.trials().map(Trial::elapsed_ms).sum::<f64>() / 1e3;
            let cost = format!("{}, {}.", counted(trials, "trial"), length(seconds.round().max(1.0)));
            let limit = no_claim.map_or_else(|| limit(run, series), |why| format!("No capacity is claimed: {why}."));
            let gap = run.config.search().and_then(|terms| gap(series, terms));
            let warmup_ms = evidence.warmup_ms;
            let was_used = series.trials().any(|trial| trial.times.warmup_ms >= Some(warmup_ms));
            let warmup = (warmup_ms > run.config.warmup_ms && was_used).then(|| warmup_clause(warmup_ms));
            vec![
                Some(limit),
                super::retries::capacity_clause(series),
                rare_errors(series),
                cause(series),
                erratic(series, evidence),
                gap,
                at_half(&run.config, series),
                spending(series),
                warmup,
                findings_clause(series, findings),
                Some(cost),
            ]
        }
    };
    let died = series.died.as_ref().map(|death| death.sentence.clone());
    [died, ending(run.status)].into_iter().chain(answer).flatten().collect::<Vec<_>>().join(" ")
}

fn limit(run: &Run, series: &Series) -> String {
    let Bracket { lower, upper, limited_by } = series.bracket;
    let [lower, upper] = [lower, upper].map(|end| end.map(|end| level(&series.parameter, end)));
    let terms = objectives(&run.config, &series.workload);
    let error_rate = series.point(series.bracket.lower).and_then(|point| point.error_rate).filter(|&rate| rate > 0.0);
    let errors = error_rate.map(|rate| format!(", with 1 operation in {} failing", grouped(1.0 / rate)));
    let errors = errors.unwrap_or_default();
    match (lower, upper) {
        (Some(lower), Some(upper)) => format!("Takes {lower} and not {upper} {terms}{errors}."),
        (Some(lower), None) => format!("Takes at least {lower} {terms}{errors}."),
        (None, Some(upper)) if limited_by == Some(LimitedBy::LowestValue) => {
            let but = if run.config.fresh_server { "started, but " } else { "" };
            format!("The server {but}does not take even {upper} {terms}.")
        }
        (None, Some(upper)) => format!("Does not take {upper} {terms}, and no lower load was confirmed."),
        (None, None) => format!("Kneepoint cannot tell what the server takes {terms}."),
    }
}

/// What latency is with room to spare.
fn at_half(config: &Config, series: &Series) -> Option<String> {
    let limit = series.bracket.lower?;
    let share = |point: &Point| point.value.0 / limit.0;
    let near = series.points.iter().filter(|point| ABOUT_HALF.contains(&share(point)));
    let point = near.min_by(|a, b| (share(a) - 0.5).abs().total_cmp(&(share(b) - 0.5).abs()))?;
    if point.is_spoiled() || point.latency_ms.lower_bound {
        return None;
    }
    let (at, median) = (level(&series.parameter, point.value), latency(point.latency_ms.p50?));
    let is_on_p95 =
        config.shared_objective(&series.workload).is_some_and(|of| of.p95_ms.is_some() && of.p99_ms.is_none());
    let (name, ms, samples_needed) =
        if is_on_p95 { ("p95", point.latency_ms.p95, 20) } else { ("p99", point.latency_ms.p99, 100) };
    let tail = match ms {
        Some(ms) if point.samples >= samples_needed => format!(" and {name} was {}", latency(ms)),
        _ => String::new(),
    };
    Some(format!("At {at}, about half of what it takes, the median latency was {median}{tail}."))
}

/// The errors at the lower end, and what is known of lighter loads.
fn rare_errors(series: &Series) -> Option<String> {
    let point = series.point(series.bracket.lower).filter(|point| point.errors > 0)?;
    let commonest = point.error_causes.first()?;
    let mostly = if point.error_causes.len() > 1 { "mostly " } else { "" };
    let (at, errors) = (level(&series.parameter, point.value), counted(point.errors, "error"));
    let seen = format!("At {at} it made {errors} ({mostly}{}: {})", commonest.operation, commonest.cause);
    let is_far_lighter = |lighter: &&Point| lighter.value.0 <= FAR_LIGHTER * point.value.0;
    let has_errors = |lighter: &&Point| lighter.trials.iter().any(|trial| trial.counts.errors > 0);
    Some(match series.points.iter().filter(is_far_lighter).find(has_errors) {
        Some(lighter) => format!("{seen}, and it made errors at {} too.", level(&series.parameter, lighter.value)),
        None => format!("{seen}; Kneepoint cannot tell whether a lighter load would avoid that."),
    })
}

/// The range over which an erratic server's trials passed and failed by turns.
fn erratic(series: &Series, evidence: &Evidence<'_>) -> Option<String> {
    evidence.safe_load()?;
    let between = level_range(&series.parameter, [evidence.mixed().next()?.value, evidence.highest_pass()?]);
    let has_margin = series.bracket.limited_by == Some(LimitedBy::Erratic);
    let so = if has_margin { ", so the answer keeps a margin" } else { "" };
    Some(format!("From {between}, some trials passed and some failed{so}."))
}

/// Where the time went, if the budget ran out or logins took much of it.
fn spending(series: &Series) -> Option<String> {
    let seconds = |ms: fn(&Trial) -> f64| series.trials().map(ms).sum::<f64>() / 1e3;
    let (all, logins) = (seconds(Trial::elapsed_ms), seconds(|trial| trial.logins.map_or(0.0, |of| of.elapsed_ms)));
    if series.bracket.limited_by != Some(LimitedBy::Budget) && logins < MUCH_OF_THE_TIME * all {
        return None;
    }
    let (overhead, drain) = (seconds(|trial| trial.times.overhead_ms), seconds(|trial| trial.times.drain_ms));
    let mut parts = [
        (all - overhead - drain, "the load"),
        (logins, "logging in"),
        (overhead - logins, "setting up and stopping servers"),
        (drain, "waiting for the last replies"),
    ];
    parts.sort_by(|a, b| b.0.total_cmp(&a.0));
    let notable = parts.iter().filter(|(seconds, _)| *seconds >= (all / 20.0).max(0.5));
    let parts: Vec<String> = notable.map(|(seconds, what)| format!("{what} ({})", length(seconds.round()))).collect();
    (!parts.is_empty()).then(|| format!("The time went to {}.", list(parts)))
}

/// What went wrong at the upper end.
fn cause(series: &Series) -> Option<String> {
    let point = series.point(series.bracket.upper).filter(|point| !point.reasons.contains(&Reason::ServerDied))?;
    let is_slow = |reason: &Reason| matches!(reason, Reason::Latency | Reason::RateNotHeld | Reason::TooFewSamples);
    let how = (!point.reasons.iter().all(is_slow)).then(|| as_sentence(series, point));
    let whose = point.bottleneck.service.as_ref().map(|name| format!(" in the service {name}")).unwrap_or_default();
    let what = match point.bottleneck.kind {
        BottleneckKind::ServerOneCore => format!("One core ran out{whose}."),
        BottleneckKind::ServerCpu => format!("The CPU ran out{whose}."),
        BottleneckKind::CpuQuota => format!("The CPU quota ran out{whose}."),
        BottleneckKind::Disk => format!("The disk was the limit{whose}."),
        BottleneckKind::Workers => format!(
            "The server's workers ran out, with most of the CPU time{}.",
            if whose.is_empty() { " their own" } else { &whose }
        ),
        BottleneckKind::HostCpu => "The machine's cores ran out.".into(),
        BottleneckKind::Waiting => "Operations waited while nothing was busy.".into(),
        _ => return how.or(Some("Kneepoint cannot tell what ran out.".into())),
    };
    Some(how.map_or(what.clone(), |how| format!("{how} {what}")))
}

/// Why the ends are not both known, or not as close as was asked.
fn gap(series: &Series, terms: Search) -> Option<String> {
    let Bracket { lower, upper, limited_by } = series.bracket;
    Some(match limited_by? {
        LimitedBy::HighestValue => "That is the highest load that the search may try (--to).".into(),
        LimitedBy::LowestValue => "That is the lowest load that the search may try (--from).".into(),
        LimitedBy::Budget => {
            let before = match (lower, upper) {
                (Some(_), Some(_)) => format!("the two were within {} of each other", percent(terms.precision)),
                (Some(_), None) => "a higher load was confirmed to fail".into(),
                (None, _) => "any load had passed reliably".into(),
            };
            format!("The budget ran out before {before}; raise --budget.")
        }
        LimitedBy::TooFewSamples => {
            "The long trials had too few samples; raise --budget, or lower --min-samples.".into()
        }
        LimitedBy::NotClaimed | LimitedBy::Erratic => return None,
        _ => as_sentence(series, series.bottleneck_point().filter(|point| !point.passed() && upper.is_none())?),
    })
}

fn as_sentence(series: &Series, point: &Point) -> String {
    format!("{}.", shortfall(&series.parameter, point).replacen("at ", "At ", 1))
}
