//! Two builds measured in alternating trials. The pair is the statistical unit.

use super::comparable::{broken_invariant, new_findings, old_finding, side};
use super::paired_point::{Ruling, paired_points};
use crate::analysis::{Comparison, Kind, Metric, Paired, Reason, Report, SCHEMA, Side, Verdict, Warning, WarningKind};
use crate::humanize::{counted, percent};
use crate::record::{Finding, Status, Units};

const METRICS: [Metric; 5] = [Metric::Throughput, Metric::P50, Metric::P99, Metric::Cpu, Metric::Memory];
/// The chance of a false alarm that all points share between them.
const FALSE_ALARMS: f64 = 0.05;

/// What an `ab` comparison was asked.
#[derive(Clone, Debug)]
pub(crate) struct PairTerms {
    pub base_label: String,
    pub candidate_label: String,
    /// By default throughput in a closed loop and p99 in an open one.
    pub metric: Option<Metric>,
    /// The smallest change that counts, as a share.
    pub min_change: f64,
    pub units: Units,
}

/// Judges the candidate by the ratios within pairs: trials of the same workload, value and repeat.
pub(crate) fn compare_pairs(base: Report, candidate: Report, terms: PairTerms) -> Comparison {
    let usual = if base.config.is_open_loop() { Metric::P99 } else { Metric::Throughput };
    let points = paired_points(&base, &candidate);
    let mut paired = Paired {
        metric: terms.metric.filter(|metric| METRICS.contains(metric)).unwrap_or(usual),
        min_change: terms.min_change,
        pairs: base.config.repeat,
        confidence: 1.0 - FALSE_ALARMS / points.len().max(1) as f64,
        pairs_needed: None,
        units: terms.units,
        cleanup_complete: base.cleanup_complete && candidate.cleanup_complete,
    };
    let mut rulings: Vec<Ruling> = Vec::new();
    if let Some(finding) = new_findings(&base, &candidate).first() {
        rulings.push(Ruling::new(Verdict::Regression, broken_invariant(finding)));
    }
    let status = [base.status, candidate.status].into_iter().find(|&status| status != Status::Complete);
    let sides = [("base", &base), ("candidate", &candidate)];
    let unstarted = sides.iter().find(|(_, report)| failed_to_start(report));
    let cut_short = match (unstarted, status) {
        (Some((name, _)), _) => Some(format!("the {name} did not start")),
        (_, Some(Status::Interrupted)) => Some("the run was interrupted before every pair was measured".into()),
        (_, status) => status.map(|_| "the run failed before every pair was measured".into()),
    };
    rulings.extend(cut_short.map(|clause| Ruling::new(Verdict::Inconclusive, clause)));
    let mut changes = Vec::new();
    for point in &points {
        for metric in METRICS {
            let (mut change, estimate) = point.change(metric, paired.confidence);
            if metric == paired.metric {
                let ruling = point.rule(&mut change, estimate, &paired);
                change.verdict = Some(ruling.verdict);
                rulings.push(ruling);
            }
            changes.push(change);
        }
    }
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
        points.iter().find_map(|point| point.stray_errors(&paired)),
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
        findings: findings.collect(),
        warnings: warnings(&base, &candidate),
        min_change: None,
        paired: Some(paired),
        base: whole_side(terms.base_label, base),
        candidate: whole_side(terms.candidate_label, candidate),
    }
}

fn failed_to_start(report: &Report) -> bool {
    report.points().any(|point| point.reasons.contains(&Reason::Setup))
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
        (_, Some(needed)) => format!(
            "{} About {} (--repeat) should show or rule out a change of {bar}.",
            verdict.because(&clauses),
            counted(needed.into(), "pair")
        ),
        _ => verdict.because(&clauses),
    }
}
