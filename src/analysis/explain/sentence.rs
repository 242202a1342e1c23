//! A series' result in plain English. Every clause has to be true whatever the others say.

use super::phrases::{p99, per_second, shortfall, span};
use crate::analysis::capacity::assessment::gist;
use crate::analysis::capacity::knee::{Doubt, KNEE_SAMPLES, KneeSearch, gradual_base};
use crate::analysis::diagnose::thresholds::PART_OF_LATENCY;
use crate::analysis::levels::{level, levels};
use crate::analysis::{
    Assessment, Attribution, BottleneckKind, Death, KneeRule, Point, Reason, Series, highest, ratio,
};
use crate::humanize::{count, counted, cut, latency, length, list, percent};
use crate::record::{Config, Finding, Level, Parameter, Purpose, Run, Stage, Status, Trial};
use indexmap::IndexSet;

pub fn sentence(
    run: &Run,
    series: &Series,
    outcome: KneeSearch,
    no_claim: Option<String>,
    findings: &[Finding],
) -> String {
    let config = &run.config;
    let ended = ending(run.status);
    let findings = findings_clause(series, findings);
    let unclaimed = no_claim.map(|why| format!("No capacity is claimed: {why}."));
    let parts = if !series.points.iter().flat_map(|point| &point.trials).any(Trial::was_measured) {
        let tried = series.points.iter().find(|point| point.was_run());
        let why = tried.map(|point| format!(": {}", shortfall(&series.parameter, point))).unwrap_or_default();
        vec![ended, Some(format!("Nothing was measured{why}.")), unclaimed, findings]
    } else {
        let findings = findings.or_else(|| Some(no_findings(series)));
        if config.parameter == Parameter::MaxInFlight {
            vec![ended, Some(sufficient(config, series)), unclaimed, not_run(series), findings]
        } else {
            let capacity = unclaimed.or_else(|| capacity(series, outcome));
            let retried = super::retries::capacity_clause(series);
            let knee = knee(config, series, outcome);
            let alike = alike(series).filter(|_| outcome != KneeSearch::NoRule);
            if config.is_open_loop() {
                let search =
                    series.missed_the_knee(config, run.status).then(|| "To find the limit, use kneepoint find.".into());
                vec![ended, knee, capacity, retried, alike, rates(series), not_run(series), findings, search]
            } else {
                vec![ended, capacity, retried, saturation(series), knee, alike, not_run(series), findings]
            }
        }
    };
    let died = series.died.as_ref().map(|death| death.sentence.clone());
    died.into_iter()
        .chain(parts.into_iter().flatten())
        .chain(lengthened_warmup(config, series))
        .collect::<Vec<_>>()
        .join(" ")
}

fn lengthened_warmup(config: &Config, series: &Series) -> Option<String> {
    let trials = series.points.iter().flat_map(|point| &point.trials);
    let longest_ms = highest(trials.filter_map(|trial| trial.times.warmup_ms))?;
    let is_lengthened =
        config.longest_warmup_ms.is_some() && !series.pilots.is_empty() && longest_ms > config.warmup_ms;
    is_lengthened.then(|| warmup_clause(longest_ms))
}

pub fn warmup_clause(longest_ms: f64) -> String {
    format!(
        "Latency was still falling after the usual warm-up, so Kneepoint lengthened it, up to {}.",
        length(longest_ms / 1e3)
    )
}

pub fn ending(status: Status) -> Option<String> {
    match status {
        Status::Complete => None,
        Status::Interrupted => Some("The run was interrupted.".into()),
        Status::Failed => Some("The run failed before its end.".into()),
    }
}

/// The death at the lowest value.
pub fn death(series: &Series) -> Option<Death> {
    let trial = series.trials().find(|trial| trial.died())?;
    let at = match trial.purpose {
        Purpose::Estimate => "in the trial that gave the first guess".into(),
        _ => format!("at {}", level(&series.parameter, trial.value)),
    };
    let message = &trial.checks.failure.as_ref()?.message;
    let output = message.split_once('\n').map(|(_, output)| output.to_owned()).or(trial.checks.server_output.clone());
    let what = match gist(message).strip_prefix("the server ") {
        Some(how) => format!("The server died {at}: it {how}."),
        None => format!("The server died {at}: {}.", gist(message)),
    };
    let last_line = output.as_deref().and_then(|output| output.lines().rfind(|line| !line.trim().is_empty()));
    let last_words = last_line.map(|line| format!(" Its last output was \"{}\".", cut(line.trim(), 160)));
    Some(Death { value: trial.value, sentence: what + &last_words.unwrap_or_default(), output })
}

fn capacity(series: &Series, outcome: KneeSearch) -> Option<String> {
    let (parameter, points, bracket) = (&series.parameter, &series.points, series.bracket);
    series.capacity?;
    let reached = series.count_up_to(bracket.lower);
    let why = match points.get(reached) {
        None => ", the highest value tested".into(),
        // The knee's clause or the death has given this point's shortfall already.
        Some(next) if outcome == KneeSearch::FailedFirst(reached) || next.reasons.contains(&Reason::ServerDied) => {
            String::new()
        }
        Some(next) => format!(": {}", shortfall(parameter, next)),
    };
    let values = |points: &[Point], passed: bool| -> Vec<Level> {
        points.iter().filter(|point| point.passed() == passed).map(|point| point.value).collect()
    };
    let aside = match (&values(&points[..reached], false)[..], &values(&points[reached..], true)[..]) {
        (_, above @ [_, ..]) => format!(" It did qualify at {}.", levels(parameter, above)),
        (thin @ [_, ..], _) => {
            format!(" At {} nothing went wrong, but there were too few samples to judge.", levels(parameter, thin))
        }
        _ => String::new(),
    };
    Some(format!("Capacity is {}{why}.{aside}", bracket.describe(|values| levels(parameter, values))))
}

fn saturation(series: &Series) -> Option<String> {
    let (value, best, peak) = (series.saturation?, series.best_throughput()?, series.point(series.peak)?);
    let (at, best) = (level(&series.parameter, value), per_second(best));
    let measured: Vec<&Point> = series.points.iter().filter(|point| point.steady_throughput().is_some()).collect();
    let clause = match measured[..] {
        [_] => format!("Throughput was {best} at {at}"),
        _ if series.parameter != Parameter::Clients => format!("The best throughput was {best}"),
        [.., last] if last.value == value => {
            let has_room = last.errors == 0 && series.died.is_none() && last.bottleneck.kind == BottleneckKind::None;
            format!("Throughput was highest at {at}, {best}{}", if has_room { ", and may rise further" } else { "" })
        }
        _ => format!("Throughput saturates at {at} and peaks at {best}"),
    };
    Some(match peak.attribution {
        Attribution::Generator => {
            format!("{clause}; the generator set that limit, not the server, which can do at least as much.")
        }
        Attribution::Host => format!("{clause}; other work on the machine set that limit, not the server."),
        Attribution::Server => format!("{clause}."),
    })
}

fn knee(config: &Config, series: &Series, outcome: KneeSearch) -> Option<String> {
    let (parameter, points) = (&series.parameter, &series.points);
    let at_level = |at: usize| level(parameter, points[at].value);
    Some(match outcome {
        KneeSearch::Found { at, fine, rule } => {
            let why = match rule {
                KneeRule::Limit => format!("over the limit of {}", latency(config.knee.p99_ms?)),
                KneeRule::Factor => {
                    format!("at least {} times that at {}", config.knee.factor?, at_level(at.checked_sub(1)?))
                }
                KneeRule::Gradual => {
                    let (base, _) = gradual_base(config.knee, points, at)?;
                    let base = format!("{} at {}", latency(base.latency_ms.p99?), level(parameter, base.value));
                    format!("having climbed step by step to at least {} times its {base}", config.knee.factor?)
                }
            };
            let high = p99(&points[at]);
            match fine {
                Some(fine) => {
                    let between = levels(parameter, &[points[fine].value, points[at].value]);
                    format!("The knee lies between {between}: p99 goes from {} to {high}, {why}.", p99(&points[fine]))
                }
                None => format!("The knee is at or below {}: p99 there is {high}, {why}.", at_level(at)),
            }
        }
        KneeSearch::FailedFirst(at) if points[at].reasons.contains(&Reason::ServerDied) => {
            "No knee showed before that.".into()
        }
        KneeSearch::FailedFirst(at) if is_too_thin_to_place(points, at) => {
            format!("There were too few samples to place the knee, and {}.", shortfall(parameter, &points[at]))
        }
        KneeSearch::FailedFirst(at) => {
            format!("The server failed before any knee showed: {}.", shortfall(parameter, &points[at]))
        }
        KneeSearch::NotReached => {
            let top = points.last()?;
            let rise = rise(series, top).unwrap_or_default();
            format!("There is no knee up to {}, where p99 is {}{rise}.", level(parameter, top.value), p99(top))
        }
        KneeSearch::Unclear(at, doubt) => {
            let point = &points[at];
            let why = match doubt {
                Doubt::FewSamples => {
                    let (had, needed) = (counted(point.samples, "sample"), count(KNEE_SAMPLES));
                    format!("at {} there were {had}, and the rules need {needed}", at_level(at))
                }
                Doubt::Interference if !point.is_spoiled() => {
                    format!("at {} the generator's own delay raised p99", at_level(at))
                }
                _ => shortfall(parameter, point),
            };
            format!("The knee is undetermined: {why}.")
        }
        KneeSearch::NoRule if !config.is_open_loop() => return None,
        KneeSearch::NoRule => match &points[..] {
            [only] => {
                format!("p99 is {} at {}; one value cannot show a knee without a p99 limit.", p99(only), at_level(0))
            }
            _ => "No knee rule applies.".into(),
        },
    })
}

/// Whether a server that failed by being slow may have had a knee which the rules could not see.
fn is_too_thin_to_place(points: &[Point], at: usize) -> bool {
    let (point, before) = (&points[at], points[..at].last());
    let is_slow = point.reasons.iter().any(|reason| matches!(reason, Reason::Latency | Reason::RateNotHeld));
    is_slow && before.is_some_and(|before| before.samples.min(point.samples) < KNEE_SAMPLES)
}

/// How far p99 rose from the lowest value to the top, if it did.
fn rise(series: &Series, top: &Point) -> Option<String> {
    let first = series.points.first().filter(|first| first.differs_from(top) == Some(true))?;
    let factor = ratio(top.latency_ms.p99?, first.latency_ms.p99?).filter(|&factor| factor >= 1.05)?;
    let at_least = if top.latency_ms.lower_bound { "at least " } else { "" };
    Some(format!(", {at_least}{factor:.1} times that at {}", level(&series.parameter, first.value)))
}

/// Stretches of neighbours whose intervals overlap. Overlap does not carry over, so longer ones speak of neighbours.
fn alike(series: &Series) -> Option<String> {
    let stretches: Vec<&[Point]> = (series.points.chunk_by(|_, next| next.differs_from_previous == Some(false)))
        .filter(|stretch| stretch.len() > 1)
        .collect();
    let spans = stretches.iter().map(|stretch| span(&series.parameter, stretch)).collect::<Vec<_>>().join("; ");
    match stretches[..] {
        [] => None,
        [[_, _]] => Some(format!("At {spans}, p99 did not measure differently.")),
        _ => Some(format!("Neighbouring values did not measure differently at {spans}.")),
    }
}

fn rates(series: &Series) -> Option<String> {
    let lived = || series.points.iter().filter(|point| !point.reasons.contains(&Reason::ServerDied));
    let unheld: Vec<&Point> = lived().filter(|point| point.held_rate == Some(false)).collect();
    let values: Vec<Level> = unheld.iter().map(|point| point.value).collect();
    if values.is_empty() {
        // A refusal is an answer, so a rate can be kept up while little of it is served.
        if let Some((point, share)) =
            lived().find_map(|point| Some((point, point.error_rate.filter(|&share| share > 0.0)?)))
        {
            return Some(format!(
                "At {}, {} of the operations failed.",
                level(&series.parameter, point.value),
                percent(share)
            ));
        }
        if series.died.is_some() {
            return None;
        }
        let all_ran = series.points.iter().all(|point| point.held_rate.is_some());
        return Some(if all_ran { "Every rate was held." } else { "Every rate that ran was held." }.into());
    }
    let achieved = list(unheld.iter().filter_map(|point| point.throughput).map(per_second));
    let doubt = if may_lack_connections(series) {
        " Every connection was busy, so the limit may be max_in_flight and not the server: add a lower rate to tell."
    } else {
        ""
    };
    Some(format!("The rate was not held at {} (achieved {achieved}).{doubt}", levels(&series.parameter, &values)))
}

/// Only a lighter load tells a slow server with room to spare from a queue inside the server.
fn may_lack_connections(series: &Series) -> bool {
    let (Some(first), Parameter::Rate) = (series.points.first(), &series.parameter) else { return false };
    let waited =
        first.connection_wait_ms.zip(first.latency_ms.p99).is_some_and(|(wait, all)| wait.p99 >= PART_OF_LATENCY * all);
    let is_idle = matches!(first.bottleneck.kind, BottleneckKind::Waiting | BottleneckKind::Unknown);
    first.held_rate == Some(false) && first.failed_under_load() && waited && is_idle && first.errors == 0
}

fn not_run(series: &Series) -> Option<String> {
    let ran = series.points.iter().rposition(|point| point.was_run())?;
    let rest = series.points.get(ran + 1..).filter(|rest| !rest.is_empty() && series.stopped.is_some())?;
    Some(format!("The stop rule left out {}.", span(&series.parameter, rest)))
}

fn sufficient(config: &Config, series: &Series) -> String {
    let (parameter, points) = (&series.parameter, &series.points);
    let rate = config.rate.map_or("the rate".into(), |rate| level(&Parameter::Rate, Level(rate)));
    let Some(at) = points.iter().position(Point::passed) else {
        let top = points.iter().rfind(|point| point.was_run());
        let why = top.map(|top| format!(": {}", shortfall(parameter, top))).unwrap_or_default();
        return format!("No value of max_in_flight qualified at {rate}{why}.");
    };
    let before = points[..at]
        .last()
        .map_or(", and fewer were not tested".into(), |before| format!("; {}", shortfall(parameter, before)));
    let after = points[at..].iter().find(|point| point.assessment == Assessment::Failed);
    let after =
        after.map(|point| format!(" More is not always better: {}.", shortfall(parameter, point))).unwrap_or_default();
    format!("{} is sufficient for {rate}{before}.{after}", level(parameter, points[at].value))
}

pub fn findings_clause(series: &Series, findings: &[Finding]) -> Option<String> {
    let own: Vec<&Finding> = findings.iter().filter(|finding| finding.workload == series.workload).collect();
    let first = level(&series.parameter, own.first()?.value);
    let invariants: IndexSet<&str> =
        own.iter().map(|finding| finding.fate_of_a_write().unwrap_or(&finding.invariant)).collect();
    let place = if own.len() == 1 { "at" } else { "the first at" };
    Some(format!(
        "The run had {} ({}), {place} {first}.",
        counted(own.len() as u64, "correctness finding"),
        list(invariants)
    ))
}

fn no_findings(series: &Series) -> String {
    let is_unverified =
        |trial: &Trial| matches!(trial.failed_at(), Some(Stage::Load | Stage::Verify | Stage::Deadline));
    let unverified = |point: &&Point| point.trials.iter().any(is_unverified);
    let values: Vec<Level> = series.points.iter().filter(unverified).map(|point| point.value).collect();
    match values[..] {
        [] => "There were no findings.".into(),
        _ => format!(
            "There were no findings, but the invariants could not be checked at {}.",
            levels(&series.parameter, &values)
        ),
    }
}
