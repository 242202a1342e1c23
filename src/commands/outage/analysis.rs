//! The trials of all faults, joined into one answer.

use super::answer::{FaultAnswer, KIND, Outage, OutageAnswer, UntriedFault, UntriedReason};
use super::judgement::JudgedFault;
use super::strategy::FaultTrials;
use super::words::title;
use crate::analysis::capacity::assessment::gist;
use crate::analysis::explain::phrases::per_second;
use crate::analysis::{Header, Outcome};
use crate::commands::shared::long_trial::recovery::Recovery;
use crate::humanize::{counted, length, list};
use crate::record::{Fault, Finding, Purpose, Run, Status, Unseen};

pub fn outage(strategy: &FaultTrials, run: &Run) -> Outage {
    let mut answer = OutageAnswer { rate: strategy.rate(run), ..OutageAnswer::default() };
    let (mut trials, mut findings) = (Vec::new(), Vec::new());
    let undisturbed = run.trials.iter().filter(|trial| trial.purpose != Purpose::Fault);
    findings.extend(undisturbed.flat_map(|trial| &trial.checks.findings).chain(&run.loose_findings).cloned());
    let mut by_service: Vec<usize> = (0..strategy.cases.len()).collect();
    by_service.sort_by_key(|&case| strategy.cases[case].position);
    for number in by_service {
        let case = &strategy.cases[number];
        let Some(mut judged) = last_word(strategy, run, number) else {
            let (reason, sentence) = strategy.obstacle(run, number).unwrap_or_else(|| why_not_reached(strategy, run));
            answer.not_tried.push(UntriedFault { service: case.service.clone(), fault: case.fault, reason, sentence });
            continue;
        };
        let (title, known) = (title(&case.service, case.fault, &strategy.terms), findings.len());
        for (repeat, trial) in (1..).zip(strategy.trials_of(run, number)) {
            for finding in &trial.checks.findings {
                if findings.len() == known {
                    judged.answer.sentence += &format!(" An invariant broke: {}.", gist(&finding.message));
                    judged.answer.result = Outcome::Finding;
                }
                findings.push(Finding {
                    repeat,
                    message: format!("When {title}: {}", finding.message),
                    ..finding.clone()
                });
            }
        }
        answer.faults.push(judged.answer);
        trials.push(judged.record);
    }
    answer.unseen = unseen(strategy, run);

    let has_gaps = answer.not_tried.iter().any(|untried| untried.reason != UntriedReason::DoesNotApply);
    let has = |verdict: Recovery| answer.faults.iter().any(|fault| fault.verdict == verdict);
    answer.verdict = if has(Recovery::NotRecovered) {
        Recovery::NotRecovered
    } else if has(Recovery::Inconclusive) || has_gaps || answer.faults.is_empty() {
        Recovery::Inconclusive
    } else {
        Recovery::Recovered
    };
    let worst = answer.faults.iter().map(|fault| fault.result).max().unwrap_or(Outcome::CouldNotMeasure);
    let mut header = Header::of(KIND, run, findings);
    header.sentence = sentence(strategy, &answer);
    header.lead_with_a_finding();
    header.conclude(worst.max(answer.verdict.into()));
    Outage { header, answer, trials }
}

fn unseen(strategy: &FaultTrials, run: &Run) -> Vec<String> {
    let mut all = Vec::new();
    if !strategy.uncounted_writes.is_empty() {
        let writes = list(&strategy.uncounted_writes);
        all.push(format!("No counter counts {writes}, so a lost or doubled write may not show. Add one to the plan."));
    }
    for what in run.counts.iter().flat_map(|counts| &counts.unseen) {
        match what {
            Unseen::OutsideAddress { address } => all.push(format!(
                "The server connects to {address}, which the plan does not name, so no fault of it was tried. Make it one \
                 of the plan's services."
            )),
            Unseen::Encrypted { service }
                if strategy.cases.iter().any(|case| case.service == *service && case.fault == Fault::Errors) =>
            {
                all.push(format!(
                    "The calls to {service} that use TLS could not be answered with 503. If it speaks HTTP, turn TLS off \
                     for the test."
                ))
            }
            _ => {}
        }
    }
    all
}

/// The second trial's answer, if there was one. It does not clear a server that failed the first.
fn last_word(strategy: &FaultTrials, run: &Run, case: usize) -> Option<JudgedFault> {
    let trials = strategy.trials_of(run, case);
    let first = strategy.judge(run, case, trials.first()?);
    let Some(second) = trials.get(1).filter(|trial| trial.cut_short().is_none()) else { return Some(first) };
    let mut second = strategy.judge(run, case, second);
    let came_back_sooner = second.answer.recovery_seconds.is_some_and(|seconds| seconds < first.watched_seconds / 2.0);
    let answer = &mut second.answer;
    if first.answer.verdict == Recovery::NotRecovered && came_back_sooner {
        let watched = length(first.watched_seconds.round());
        answer.sentence += &format!(" But in an earlier trial it was still down after {watched}. Run it again.");
        (answer.verdict, answer.recovery_seconds) = (Recovery::Inconclusive, None);
        answer.result = answer.result.max(Outcome::Inconclusive);
    } else if answer.spread_to.is_empty() && !first.answer.spread_to.is_empty() {
        answer.sentence += &format!(" In an earlier trial it spread to {}.", list(&first.answer.spread_to));
        answer.result = answer.result.max(Outcome::Inconclusive);
    }
    Some(second)
}

fn why_not_reached(strategy: &FaultTrials, run: &Run) -> (UntriedReason, String) {
    let counted = run.counts.iter().flat_map(|counts| &counts.operations);
    let sentence = if run.status != Status::Complete || run.counts.is_none() {
        "The run ended before that.".into()
    } else if counted.clone().all(|operation| operation.requests.is_empty()) {
        let error = counted.filter_map(|operation| operation.error.as_deref()).next().unwrap_or_default();
        format!("No operation worked, even with no fault: {}.", gist(error))
    } else if strategy.rate(run).is_none() {
        "The first trial got nothing done, so there was no load to choose. Give --rate.".into()
    } else {
        let budget = length(strategy.terms.budget_ms / 1e3);
        return (UntriedReason::Budget, format!("The budget of {budget} was too small. Raise --budget."));
    };
    (UntriedReason::RunEnded, sentence)
}

fn sentence(strategy: &FaultTrials, answer: &OutageAnswer) -> String {
    let missed = answer.not_tried.iter().filter(|untried| untried.reason != UntriedReason::DoesNotApply);
    let mut text = match &answer.faults[..] {
        [] => {
            let why = missed.chain(&answer.not_tried).next().map_or("", |untried| untried.sentence.as_str());
            return format!("Nothing was tested. {why}");
        }
        [only] => format!("{}: {}", title(&only.service, only.fault, &strategy.terms), only.sentence),
        all => summary(all, answer.rate.unwrap_or_default()),
    };
    match missed.count() as u64 {
        0 => {}
        1 => text += " One more fault was not tried.",
        more => text += &format!(" {more} more faults were not tried."),
    }
    text
}

fn summary(all: &[FaultAnswer], rate: f64) -> String {
    let count = |is_meant: fn(&FaultAnswer) -> bool| all.iter().filter(|fault| is_meant(fault)).count();
    let (faults, rate) = (counted(all.len() as u64, "fault"), per_second(rate));
    if count(|fault| fault.result == Outcome::Passed) == all.len() {
        return format!("The server recovered from each of {faults} at {rate}, and none spread.");
    }
    let others = [
        (count(|fault| fault.verdict == Recovery::NotRecovered), "left it down"),
        (count(|fault| !fault.spread_to.is_empty()), "spread to an operation that does not use the service"),
        (count(|fault| fault.result == Outcome::Finding), "broke an invariant"),
        (count(|fault| fault.result == Outcome::Inconclusive), "left a question open"),
    ];
    let others =
        list(others.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    let recovered = count(|fault| fault.verdict == Recovery::Recovered);
    format!("The server recovered from {recovered} of {faults} at {rate}; {others}.")
}
