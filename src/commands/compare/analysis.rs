//! Two saved runs: did the knee or the capacity move?

use super::{searches, sweeps};
use crate::analysis::compare::comparable::{
    broken_invariant, difference, new_findings, old_finding, shared_finding, side, unfit,
};
use crate::analysis::compare::plans::{has_secret, plan_difference};
use crate::analysis::explain::warnings::host_differences;
use crate::analysis::levels::level;
use crate::analysis::{Change, Comparison, Header, Metric, Report, Series, Verdict, Warning, WarningKind};
use crate::commands::shared::retyped::same_subject;
use crate::humanize::{assignments, command_line};
use crate::record::{Status, short_id};
use crate::{Error, Result};
use std::collections::HashMap;

/// The smallest change that counts, unless the user sets another.
const MIN_CHANGE: f64 = 0.05;

/// Judges whether the candidate's knee or capacity has moved from the base's. Two searches differ when their
/// brackets are more than 5% apart.
///
/// # Errors
///
/// [`Error::Refused`] for debug runs, timing runs and single shards, and for runs whose values,
/// workloads, windows or rules differ.
pub fn compare(base: &Report, candidate: &Report) -> Result<Comparison> {
    compare_by(base, candidate, None)
}

pub(crate) fn compare_by(base: &Report, candidate: &Report, min_change: Option<f64>) -> Result<Comparison> {
    let sides = [("base", base), ("candidate", candidate)];
    if let Some((name, why)) = sides.iter().find_map(|(name, report)| Some((name, unfit(report)?))) {
        return Err(Error::Refused(format!("cannot compare: the {name} {why}")));
    }
    if let Some(difference) = difference(&base.config, &candidate.config) {
        return Err(Error::Refused(format!(
            "cannot compare these runs: {difference}; measure both with the same settings"
        )));
    }
    let (min_change, are_searches) = (min_change.unwrap_or(MIN_CHANGE), base.config.search().is_some());
    let findings = new_findings(base, candidate);
    let unfinished = sides.iter().find(|(_, report)| report.status != Status::Complete);
    let mut grounds: Vec<(Verdict, String)> = Vec::new();
    // A base that was cut short may never have got to where it breaks the same invariant.
    if let Some(finding) = findings.first()
        && base.status == Status::Complete
    {
        grounds.push((Verdict::Regression, broken_invariant(finding)));
    }
    let candidates: HashMap<&String, &Series> =
        candidate.series.iter().map(|series| (&series.workload, series)).collect();
    let mut changes = Vec::new();
    for before in &base.series {
        let Some(after) = candidates.get(&before.workload) else {
            grounds.push((Verdict::Inconclusive, format!("the candidate has no results for {}", before.workload)));
            continue;
        };
        if let Some(death) = &after.died
            && before.died.is_none()
            && base.status == Status::Complete
        {
            // A base that failed lower down was never put to that load.
            let base_lived = before.points.iter().any(|point| point.value >= death.value && point.samples > 0);
            let at = level(&after.parameter, death.value);
            let clause = format!("the candidate's server died in {} at {at}, and the base's did not", after.workload);
            grounds.splice(..0, base_lived.then_some((Verdict::Regression, clause)));
        }
        let judged = if are_searches {
            vec![searches::change(before, after, min_change)]
        } else {
            sweeps::changes([base, candidate], [before, after], min_change)
        };
        for (mut change, clause) in judged {
            if unfinished.is_some() {
                (change.verdict, change.shift) = (None, None);
            }
            grounds.extend(change.verdict.map(|verdict| (verdict, clause)));
            changes.push(change);
        }
    }
    if let Some((name, report)) = unfinished {
        let how = if report.status == Status::Interrupted { "was interrupted" } else { "failed" };
        grounds.push((Verdict::Inconclusive, format!("the {name} run {how}, so its figures are incomplete")));
    }
    let verdict = Verdict::of_all(grounds.iter().map(|ground| ground.0));
    let mut sentences = vec![sentence(verdict, grounds, &changes, are_searches)];
    if verdict == Verdict::Inconclusive && changes.iter().any(|change| change.verdict == Some(verdict)) {
        sentences
            .push(format!("To decide, measure both builds in turns with `{}`.", deciding_command(base, candidate)));
    }
    sentences.extend(old_finding(base, candidate));
    let header = Header {
        // The runs had their own exit codes. Between them, a new finding is a regression.
        result: verdict.into(),
        sentence: sentences.join(" "),
        gates_passed: findings.is_empty(),
        findings: findings.into_iter().cloned().collect(),
        warnings: warnings(base, candidate),
        ..Header::new(Comparison::KIND)
    };
    Ok(Comparison {
        header,
        verdict,
        base: side("base".into(), base),
        candidate: side("candidate".into(), candidate),
        changes,
        min_change: are_searches.then_some(min_change),
        ..Comparison::default()
    })
}

/// The `ab` of the two builds, as far as their reports say which they were.
fn deciding_command(base: &Report, candidate: &Report) -> String {
    let mut flags: Vec<String> = Vec::new();
    for (name, after) in &candidate.config.vars {
        let Some(before) = base.config.vars.get(name) else { continue };
        if before != after && !has_secret(before) && !has_secret(after) {
            flags.extend([
                "--base".into(),
                format!("{name}={before}"),
                "--candidate".into(),
                format!("{name}={after}"),
            ]);
        }
    }
    match (&base.host.git, &candidate.host.git) {
        (Some(before), Some(after)) if before.commit != after.commit && !after.dirty => {
            flags.extend([
                "--base-ref".into(),
                short_id(&before.commit),
                "--candidate-ref".into(),
                short_id(&after.commit),
            ]);
        }
        (Some(before), _) if flags.is_empty() => flags.extend(["--base-ref".into(), short_id(&before.commit)]),
        _ if flags.is_empty() => flags.extend(["--base-ref".into(), "REF".into()]),
        _ => {}
    }
    let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
    same_subject(&candidate.config, "ab", &flags).map_or("kneepoint ab".into(), |command| command_line(&command))
}

fn warnings(base: &Report, candidate: &Report) -> Vec<Warning> {
    let shared = shared_finding(base, candidate).map(|finding| {
        let message = format!("The {} invariant is broken in {} in both runs.", finding.invariant, finding.workload);
        Warning::new(WarningKind::SharedFinding, message, "Mend it first: wrong answers can be quick ones.")
    });
    let [before, after] = [base, candidate].map(|of| format!("{} ({})", of.config.target, of.config.protocol));
    let unlike = if before != after {
        Some(format!("The base measured {before}, and the candidate {after}."))
    } else {
        let difference = plan_difference(&base.config, &candidate.config);
        difference.map(|difference| format!("Both runs measured {before}, but {}.", difference.clause()))
    };
    let targets = unlike
        .map(|message| Warning::new(WarningKind::UnlikeTargets, message, "Check that these are the runs you meant."));
    let vars = (base.config.vars != candidate.config.vars).then(|| {
        let [before, after] = [base, candidate].map(|of| assignments(&of.config.vars));
        let message = format!("The base ran with {before}, and the candidate with {after}.");
        Warning::new(WarningKind::UnlikeVariables, message, "Check that this is the change you meant to judge.")
    });
    let hosts = host_differences(&base.host, &candidate.host).map(|differences| {
        let message = format!("The runs come from unlike machines: {differences}.");
        Warning::new(WarningKind::UnlikeHosts, message, "Measure both on one machine, best with `kneepoint ab`.")
    });
    let noisy = [("base", base), ("candidate", candidate)].into_iter().flat_map(|(name, report)| {
        let own = report.warnings.iter().filter(|of| matches!(of.kind, WarningKind::NoisyHost | WarningKind::Retried));
        own.map(move |warning| Warning { message: format!("In the {name}: {}", warning.message), ..warning.clone() })
    });
    [shared, targets, vars, hosts].into_iter().flatten().chain(noisy).collect()
}

fn sentence(verdict: Verdict, grounds: Vec<(Verdict, String)>, changes: &[Change], are_searches: bool) -> String {
    let mut clauses: Vec<String> = grounds
        .into_iter()
        .filter(|ground| ground.0 == verdict && !ground.1.is_empty())
        .map(|ground| ground.1)
        .collect();
    if verdict != Verdict::NoChange || !clauses.is_empty() || are_searches {
        return verdict.because(&clauses);
    }
    let compared = [Metric::Knee, Metric::Capacity, Metric::Sufficient].into_iter().filter(|&metric| {
        changes.iter().any(|change| change.metric == metric && change.verdict == Some(Verdict::NoChange))
    });
    clauses.push(format!(
        "{} did not move",
        crate::humanize::list(compared.map(|metric| format!("the {}", metric.name())))
    ));
    let beyond = changes.iter().any(|change| change.verdict.is_some() && change.note.is_some());
    let caveat = if beyond { "beyond the values tested" } else { "between two neighbouring values" };
    format!("{} A change {caveat} would not show.", verdict.because(&clauses))
}
