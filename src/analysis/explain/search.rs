//! A search's answer in plain English.

use super::phrases::{objectives, shortfall};
use super::sentence::{ending, findings_clause};
use crate::analysis::levels::level;
use crate::analysis::{BottleneckKind, Bracket, LimitedBy, Point, Reason, Series};
use crate::humanize::{counted, length, percent};
use crate::record::{Finding, Run, Search, Stage, Trial};

pub fn sentence(run: &Run, series: &Series, no_claim: Option<String>, findings: &[Finding]) -> String {
    let never_started = series.trials().all(|trial| trial.failure.as_ref().is_some_and(|of| of.stage == Stage::Setup));
    let answer = match (series.trials().count() as u64, no_claim) {
        (0, _) => vec![Some("Nothing was measured.".into())],
        _ if never_started => vec![Some("Nothing was measured: the server could not be set up.".into())],
        (trials, no_claim) => {
            let seconds = series.trials().map(Trial::elapsed_ms).sum::<f64>() / 1e3;
            let cost = format!("{}, {}.", counted(trials, "trial"), length(seconds.round().max(1.0)));
            let limit = no_claim.map_or_else(|| limit(run, series), |why| format!("No capacity is claimed: {why}."));
            let gap = run.config.search.and_then(|terms| gap(series, terms));
            vec![Some(limit), cause(series), close_call(series), gap, findings_clause(series, findings), Some(cost)]
        }
    };
    let died = series.died.as_ref().map(|death| death.sentence.clone());
    [died, ending(run.status)].into_iter().chain(answer).flatten().collect::<Vec<_>>().join(" ")
}

fn limit(run: &Run, series: &Series) -> String {
    let Bracket { lower, upper, limited_by } = series.bracket;
    let [lower, upper] = [lower, upper].map(|end| end.map(|end| level(&series.parameter, end)));
    let terms = objectives(&run.config, &series.workload);
    match (lower, upper) {
        (Some(lower), Some(upper)) => format!("Takes {lower} and not {upper} {terms}."),
        (Some(lower), None) => format!("Takes at least {lower} {terms}."),
        (None, Some(upper)) if limited_by == Some(LimitedBy::LowestValue) => {
            let but = if run.config.fresh_server { "started, but " } else { "" };
            format!("The server {but}does not take even {upper} {terms}.")
        }
        (None, Some(upper)) => format!("Does not take {upper} {terms}, and no lower load was confirmed."),
        (None, None) => format!("Kneepoint cannot tell what the server takes {terms}."),
    }
}

/// One long pass settles a load, so the reader has to hear when as many trials failed there.
fn close_call(series: &Series) -> Option<String> {
    let point = series.point(series.bracket.lower).filter(|point| 2 * point.outvoted as usize >= point.trials.len())?;
    let (at, all) = (level(&series.parameter, point.value), counted(point.trials.len() as u64, "trial"));
    Some(format!("At {at}, {} of {all} did not pass, so leave a margin under it.", point.outvoted))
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
                (None, _) => "a long trial passed".into(),
            };
            format!("The budget ran out before {before}; raise --budget.")
        }
        LimitedBy::TooFewSamples => {
            "The long trials had too few samples; raise --budget, or lower --min-samples.".into()
        }
        LimitedBy::NotClaimed => return None,
        _ => as_sentence(series, series.bottleneck_point().filter(|point| !point.passed() && upper.is_none())?),
    })
}

fn as_sentence(series: &Series, point: &Point) -> String {
    format!("{}.", shortfall(&series.parameter, point).replacen("at ", "At ", 1))
}
