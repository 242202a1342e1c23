//! The answer of a bisection, with its sentence.

use super::answer::{Bisection, BisectionStep, BisectionVerdict, CommitVerdict, Culprit, KIND};
use super::counted::calls_of_the_ends;
use super::narrowing::{Bisector, Narrowed};
use crate::analysis::regression::LossExplanation;
use crate::analysis::{Change, Criteria, Header, Life, Verdict, WarningKind};
use crate::humanize::{counted, cut, length, list, percent, signed_percent};
use crate::record::{Commit, Pairing, Run, Status};

/// `runs` has a record for each of the `commits`, from the good one to the bad.
pub(crate) fn bisection(
    runs: &[Run],
    commits: &[Commit],
    criteria: Criteria,
    explanation: LossExplanation,
) -> Bisection {
    let (narrowed, first) = (Bisector { runs, criteria }.narrowed(), &runs[0]);
    let steps: Vec<BisectionStep> = (narrowed.steps.iter())
        .filter(|step| step.change.is_some() || step.note.is_some() || step.reading != CommitVerdict::Undecided)
        .map(|step| BisectionStep {
            commit: commits[step.commits[1]].clone(),
            position: step.commits[1],
            against: commits[step.commits[0]].clone(),
            reading: step.reading,
            change: step.change.clone(),
            call_change: step.call_change.clone(),
            note: step.note.clone(),
        })
        .collect();
    let (outcome, [low, high]) = (narrowed.outcome, narrowed.between);
    let last_change = steps.last().and_then(|step| step.change.as_ref());
    let is_in_turn = runs.iter().flat_map(|run| &run.trials).any(|trial| trial.pair.why_in_turn.is_some());
    let calls = calls_of_the_ends(runs);
    let mut bisection = Bisection {
        header: Header::of_variants(KIND, runs),
        outcome,
        call_changes: calls.changes.clone(),
        culprit: (outcome == BisectionVerdict::Found).then(|| Culprit {
            commit: commits[high].clone(),
            ratio: last_change.and_then(|change| change.ratio),
            interval: last_change.and_then(|change| change.interval),
        }),
        suspects: if outcome == BisectionVerdict::Range { commits[low + 1..=high].into() } else { Vec::new() },
        good: commits[0].clone(),
        bad: commits[commits.len() - 1].clone(),
        commits: commits.len() - 1,
        steps,
        causes: explanation.causes,
        profiles: explanation.profiled.profiles,
        profile_changes: explanation.profiled.changes,
        pairing: if is_in_turn { Pairing::Trials } else { first.config.pairing },
    };
    bisection.header.sentence = sentence(&bisection, &narrowed, runs, criteria);
    // A commit that has been found is named with its own change.
    if let Some(changes) = calls.in_words().filter(|_| outcome != BisectionVerdict::Found) {
        bisection.header.sentence += &format!(" In the calls of the two ends, {changes}");
    }
    bisection.header.sentence += &explanation.sentence;
    // Its ends are seldom the two builds that an acceptance was written for.
    let warnings = calls.warnings.into_iter().filter(|warning| warning.kind != WarningKind::UnusedAcceptance);
    bisection.header.warnings.extend(warnings);
    bisection.header.conclude(outcome.into());
    bisection
}

fn named(commit: &Commit) -> String {
    format!("{} ({})", commit.short(), cut(&commit.subject, 80))
}

/// What a step found, as a clause.
fn found(step: &BisectionStep) -> String {
    let sized = |change: &Change| {
        let operation = change.operation.as_ref().map(|name| format!("{name} in ")).unwrap_or_default();
        let life = if change.life == Life::Long { " in a long life" } else { "" };
        Some(format!("{} of {operation}{}{life} changed by {}", change.metric.name(), change.workload, change.size()?))
    };
    step.note.clone().or_else(|| sized(step.change.as_ref()?)).unwrap_or("too few pairs were measured".into())
}

fn sentence(bisection: &Bisection, narrowed: &Narrowed<'_>, runs: &[Run], criteria: Criteria) -> String {
    let ends = format!("from {} to {}", bisection.good.short(), bisection.bad.short());
    let (clause, all) = (&narrowed.ends.clause, counted(bisection.commits as u64, "commit"));
    let cut_short = match bisection.header.status {
        Status::Complete => {
            let building: f64 = runs.iter().map(|run| run.build.elapsed_ms / 1e3).sum();
            let builds =
                if building >= 1.0 { format!(", {} of it on builds", length(building.round())) } else { String::new() };
            format!("The time was spent{builds}; raise --budget.")
        }
        Status::Interrupted => "The run was interrupted.".into(),
        _ => "The run failed before it could tell more.".into(),
    };
    let Some((whole, last)) = bisection.steps.first().zip(bisection.steps.last()) else {
        return format!("Inconclusive: {ends}, {clause}. {cut_short}");
    };
    let is_capped = whole.change.as_ref().is_some_and(|change| change.pairs >= Some(bisection.header.config.repeat));
    match (bisection.outcome, &bisection.suspects[..]) {
        (BisectionVerdict::Inconclusive, _) if whole.note.is_some() => format!("Inconclusive: {ends}, {clause}."),
        (BisectionVerdict::Inconclusive, _) if is_capped => format!("Inconclusive: {ends}, {clause}. Raise --repeat."),
        (BisectionVerdict::Inconclusive, _) => format!("Inconclusive: {ends}, {clause}. {cut_short}"),
        (BisectionVerdict::NoRegression, _) => {
            let bar = whole.change.as_ref().and_then(|change| change.min_change);
            let within = format!("within {} of", percent(bar.unwrap_or(criteria.min_change(&bisection.header.config))));
            let how = if narrowed.ends.verdict == Verdict::Improvement { "better than" } else { &within };
            format!("No regression: --bad is {how} --good. From one to the other, {clause}.")
        }
        (BisectionVerdict::Found, _) if let (None, Some(calls)) = (&last.change, &last.call_change) => {
            let mut found = format!("Found {}: {}", named(&last.commit), calls.sentence);
            if last.position > 1 && last.against == bisection.good {
                found += " Against its parent it is no regression, so the cause may lie in earlier commits.";
            }
            found
        }
        (BisectionVerdict::Found, _) => {
            let calls = last
                .call_change
                .as_ref()
                .filter(|_| bisection.causes.is_empty())
                .map(|calls| format!(" In the calls, {}", calls.sentence));
            let rest = remainder(whole, last).map(|all| format!(" That is only a part of the {all} {ends}."));
            format!(
                "Found {}: against its parent, {}.{}{}",
                named(&last.commit),
                found(last),
                rest.unwrap_or_default(),
                calls.unwrap_or_default()
            )
        }
        (BisectionVerdict::Gradual, _) => format!(
            "The loss was gradual: over {all}, {}, and no one of them has half of that. Where half was reached, at {}, {}.",
            found(whole),
            named(&last.commit),
            found(last)
        ),
        (BisectionVerdict::Range, suspects) => {
            let skipped = bisection
                .steps
                .iter()
                .filter(|step| step.reading == CommitVerdict::Skipped && suspects.contains(&step.commit));
            let skipped: Vec<String> = skipped.map(|step| step.commit.short()).collect();
            let why = if narrowed.need.is_some() || narrowed.count.is_some() {
                cut_short
            } else if skipped.is_empty() || (last.reading == CommitVerdict::Good && last.change.is_some()) {
                format!(
                    "The search led to {}, which was not confirmed to be worse than its parent.",
                    named(&last.commit)
                )
            } else if skipped.len() > 3 {
                format!("{} of them could not be built or measured.", skipped.len())
            } else {
                format!("{} could not be built or measured.", list(skipped))
            };
            let which = match suspects {
                [only] => format!("probably {}, which is not yet confirmed against its parent", named(only)),
                [first, .., last] => format!(
                    "among {}, from {} to {}",
                    counted(suspects.len() as u64, "commit"),
                    named(first),
                    named(last)
                ),
                [] => "unknown".into(),
            };
            let is_counted = whole.change.is_none() && whole.call_change.is_some();
            let loss = if is_counted { String::new() } else { format!(" Over all {all}, {}.", found(whole)) };
            format!("The cause is {which}. {why}{loss}")
        }
    }
}

/// The whole loss, if one commit's is clearly less.
fn remainder(whole: &BisectionStep, own: &BisectionStep) -> Option<String> {
    let (whole, own) = (whole.change.as_ref()?, own.change.as_ref()?);
    let ([all, most_of_all], [_, most]) = (whole.worse_by()?, own.worse_by()?);
    (most < all - (most_of_all - all)).then(|| whole.ratio.map(signed_percent))?
}
