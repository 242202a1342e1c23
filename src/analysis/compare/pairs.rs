//! Two builds measured in pairs: the verdicts on their points, joined into one.

use super::comparable::{broken_invariant, new_findings, old_finding, side};
use super::paired::point::{Figure, paired_points};
use super::paired::ruling::{Judged, Question, Ruling};
use crate::analysis::{
    Change, Comparison, Kind, Metric, Paired, Reason, Report, SCHEMA, Series, Side, Verdict, Warning, WarningKind,
    highest,
};
use crate::humanize::{counted, length, percent};
use crate::record::{Finding, Pairing, Status, Trial};

/// What an `ab` comparison was asked.
#[derive(Clone, Debug)]
pub(crate) struct PairTerms {
    pub base_label: String,
    pub candidate_label: String,
    pub question: Question,
}

/// Judges the candidate by the ratios within pairs: trials of the same workload, value and repeat.
pub(crate) fn compare_pairs(base: Report, candidate: Report, terms: PairTerms) -> Comparison {
    let trials = [&base, &candidate].map(|report| report.series.iter().flat_map(Series::trials).collect::<Vec<_>>());
    let (config, points) = (&base.config, paired_points(&base.config, base.host.cores, &trials));
    let judged: Vec<Judged> = points.iter().map(|point| point.judge(terms.question, points.len())).collect();
    let confidence = |judged: &Judged| judged.change.confidence.unwrap_or_default();
    let apart = config.apart.clone().or_else(|| trials.iter().flatten().find_map(|trial| trial.apart.clone()));
    let most_pairs = || points.iter().map(|point| point.pair_count() as u32).max().unwrap_or(0);
    let mut paired = Paired {
        metric: terms.question.metric(config),
        min_change: terms.question.min_change,
        pairs: if config.sampling.is_some() { most_pairs() } else { config.repeat },
        confidence: judged.iter().map(confidence).reduce(f64::min).unwrap_or(0.95),
        pairs_needed: None,
        pairing: if apart.is_some() { Pairing::Trials } else { config.pairing },
        apart,
        budget_ms: config.sampling.map(|sampling| sampling.budget_ms),
        measured_ms: Some(trials.iter().flatten().copied().map(Trial::elapsed_ms).sum()),
        ruled_out: ruled_out(judged.iter().map(|judged| &judged.change)),
        units: base.units,
        cleanup_complete: base.cleanup_complete && candidate.cleanup_complete,
    };
    let mut rulings: Vec<Ruling> = Vec::new();
    if let Some(finding) = new_findings(&base, &candidate).first() {
        rulings.push(Ruling::new(Verdict::Regression, broken_invariant(finding)));
    }
    let status = [base.status, candidate.status].into_iter().find(|&status| status != Status::Complete);
    let sides = [("base", &base), ("candidate", &candidate)];
    let unstarted = sides.iter().find(|(_, report)| failed_to_start(report));
    let unfinished = if config.sampling.is_some() { "it had a verdict" } else { "every pair was measured" };
    let cut_short = match (unstarted, status) {
        (Some((name, _)), _) => Some(format!("the {name} did not start")),
        (_, Some(Status::Interrupted)) => Some(format!("the run was interrupted before {unfinished}")),
        (_, status) => status.map(|_| format!("the run failed before {unfinished}")),
    };
    rulings.extend(cut_short.map(|clause| Ruling::new(Verdict::Inconclusive, clause)));
    if points.is_empty() && rulings.is_empty() && config.sampling.is_some() {
        rulings.push(Ruling::new(Verdict::Inconclusive, "there was no time for a pair; raise --budget".into()));
    }
    rulings.extend(judged.iter().map(|judged| judged.ruling.clone()));
    let changes = points.iter().zip(&judged).flat_map(|(point, judged)| {
        let deciding = judged.change.metric;
        let metrics: indexmap::IndexSet<Metric> =
            Metric::OF_TRIALS.into_iter().chain([deciding]).chain(Metric::OF_STREAMS).collect();
        let changes = metrics.into_iter().map(move |metric| match metric == deciding {
            true => judged.change.clone(),
            false => point.change(Figure::whole(metric), confidence(judged)),
        });
        changes
            .filter(move |change| !change.metric.is_of_streams() || change.metric == deciding || change.ratio.is_some())
    });
    let changes = changes.collect();
    let operations: Vec<Change> = judged.iter().flat_map(|judged| judged.operations.clone()).collect();
    let verdict = Verdict::of_all(rulings.iter().map(|ruling| ruling.verdict));
    rulings.retain(|ruling| ruling.verdict == verdict);
    if verdict == Verdict::Inconclusive && unstarted.is_some() {
        rulings.truncate(1);
    }
    // More pairs are worth asking for only if they would settle every open point.
    let needs: Option<Vec<u32>> = rulings.iter().map(|ruling| ruling.pairs_needed).collect();
    paired.pairs_needed = needs.and_then(|needs| needs.into_iter().max());
    let sentences = [
        Some(sentence(verdict, rulings, &paired)),
        unsettled_operation(&operations, &paired).filter(|_| verdict == Verdict::NoChange),
        points.iter().zip(&judged).find_map(|(point, judged)| point.stray_errors(confidence(judged))),
        paired.apart.as_ref().map(|why| format!("The sides were measured one after the other, because {why}.")),
        old_finding(&base, &candidate),
    ];
    let findings = sides.iter().flat_map(|(name, report)| {
        let of_side =
            move |own: &Finding| Finding { message: format!("In the {name}: {}", own.message), ..own.clone() };
        report.findings.iter().map(of_side)
    });
    Comparison {
        schema: SCHEMA,
        kind: Kind::Comparison,
        status: status.unwrap_or_default(),
        error: base.error.clone().or(candidate.error.clone()),
        verdict,
        sentence: sentences.into_iter().flatten().collect::<Vec<_>>().join(" "),
        changes,
        operations,
        findings: findings.collect(),
        warnings: warnings(&base, &candidate),
        min_change: None,
        profiles: Vec::new(),
        profile_changes: Vec::new(),
        paired: Some(paired),
        base: whole_side(terms.base_label, base),
        candidate: whole_side(terms.candidate_label, candidate),
    }
}

fn failed_to_start(report: &Report) -> bool {
    report.points().any(|point| point.reasons.contains(&Reason::Setup))
        || report.series.iter().flat_map(|series| &series.pilots).any(|pilot| pilot.setup_failure().is_some())
}

/// The least loss that every one of some figures rules out. A note says that its interval cannot be relied on.
fn ruled_out<'a>(changes: impl Iterator<Item = &'a Change>) -> Option<f64> {
    let most = changes.map(|change| change.worse_by().filter(|_| change.note.is_none()).map(|[_, most]| most.max(0.0)));
    highest(most.collect::<Option<Vec<f64>>>()?).filter(|&most| most < 1.0)
}

/// A workload can be cleared as a whole while one of its operations is too noisy to be.
fn unsettled_operation(operations: &[Change], paired: &Paired) -> Option<String> {
    // Each operation is judged at the point that says most about it.
    let most = |own: &Change| {
        let same =
            operations.iter().filter(|other| (&other.workload, &other.operation) == (&own.workload, &own.operation));
        same.filter_map(Change::worse_by).map(|[_, most]| most).fold(f64::INFINITY, f64::min)
    };
    let worst =
        operations.iter().max_by(|a, b| most(a).total_cmp(&most(b))).filter(|own| most(own) >= paired.min_change)?;
    let (name, workload) = (worst.operation.as_ref()?, &worst.workload);
    Some(match most(worst) {
        most @ ..1.0 => {
            format!("For {name} in {workload} by itself, only a loss of over {} is ruled out.", percent(most))
        }
        _ => format!("There were too few samples to judge {name} in {workload} by itself."),
    })
}

fn whole_side(label: String, report: Report) -> Side {
    let side = side(label, &report);
    Side { report: Some(Box::new(report)), ..side }
}

/// The intervals already allow for thin trials and for repeats that differ.
fn warnings(base: &Report, candidate: &Report) -> Vec<Warning> {
    let of_candidate = candidate.warnings.iter().filter(|own| base.warnings.iter().all(|other| other.kind != own.kind));
    let all = base.warnings.iter().chain(of_candidate);
    all.filter(|warning| !matches!(warning.kind, WarningKind::TooFewSamples | WarningKind::RepeatsDisagree))
        .cloned()
        .collect()
}

fn sentence(verdict: Verdict, rulings: Vec<Ruling>, paired: &Paired) -> String {
    let bar = percent(paired.min_change);
    let clauses: Vec<String> = rulings.into_iter().map(|ruling| ruling.clause).collect();
    match (verdict, paired.pairs_needed) {
        (Verdict::NoChange, _) if clauses.len() > 1 => {
            let (metric, points) = (paired.metric.name(), clauses.len());
            verdict.because(&[format!("a change of {bar} in {metric} is ruled out at all {points} points")])
        }
        (Verdict::NoChange, _) => format!("{} That rules out a change of {bar}.", verdict.because(&clauses)),
        (Verdict::Inconclusive, needed) => {
            let known = paired.ruled_out.filter(|_| needed.is_some()).map(|most| match most {
                0.0 => format!(" A loss in {} is ruled out.", paired.metric.name()),
                _ => format!(" A loss of more than {} in {} is ruled out.", percent(most), paired.metric.name()),
            });
            let advice =
                needed.map(|needed| format!(" {} should show or rule out a change of {bar}.", more(needed, paired)));
            [Some(verdict.because(&clauses)), known, advice].into_iter().flatten().collect()
        }
        _ => verdict.because(&clauses),
    }
}

/// What would give so many pairs.
fn more(needed: u32, paired: &Paired) -> String {
    let pairs = counted(needed.into(), "pair");
    match paired.budget_ms.zip(paired.measured_ms).filter(|_| paired.pairs > 0) {
        Some((budget, measured)) if measured > budget / 2.0 => {
            let seconds = budget / 1e3 * f64::from(needed) / f64::from(paired.pairs);
            format!("About {pairs}, with a --budget of {},", length((seconds / 10.0).ceil() * 10.0))
        }
        None if paired.budget_ms.is_some() => format!("About {pairs} (raise --budget)"),
        _ => format!("About {pairs} (--repeat)"),
    }
}
