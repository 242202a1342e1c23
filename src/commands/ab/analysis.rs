//! Two builds measured in pairs: the verdicts on their points, joined into one.

use super::counted;
use crate::analysis::calls::changes::CallComparison;
use crate::analysis::calls::words::short;
use crate::analysis::compare::comparable::{broken_invariant, new_findings, old_finding, side};
use crate::analysis::compare::paired::criteria::Criteria;
use crate::analysis::compare::paired::long_life::LARGE_GROWTH;
use crate::analysis::compare::paired::point::{Figure, PairedPoint, eligible_points, paired_points};
use crate::analysis::compare::paired::{judgement::Judgement, verdict::Judged};
use crate::analysis::regression::{LossExplanation, ProvenLoss};
use crate::analysis::{
    CallChange, Change, Comparison, Header, Life, Metric, Paired, Reason, Report, Series, Side, Verdict, Warning,
    WarningKind, highest, min_changes,
};
use crate::humanize::{self, bytes, length, list, percent, significant};
use crate::record::{Finding, Pairing, Run, Status, Trial, trials_between};

/// Judges the candidate by its calls, and by the ratios within pairs: trials of the same workload, value and repeat.
pub(crate) fn compare_pairs(
    base: Report,
    candidate: Report,
    labels: [String; 2],
    criteria: Criteria,
    calls: CallComparison,
    explanation: LossExplanation,
) -> Comparison {
    let trials = [&base, &candidate].map(|report| report.series.iter().flat_map(Series::trials).collect::<Vec<_>>());
    let (config, points) = (&base.config, paired_points(&base.config, base.host.cores, &trials));
    let mut judged: Vec<Judged> =
        points.iter().map(|point| point.judge(criteria, eligible_points(&base.config, &points))).collect();
    let mut accepted_costs = Vec::new();
    for (point, judged) in points.iter().zip(&mut judged) {
        if calls.decides() {
            counted::only_show(judged);
        } else {
            accepted_costs.extend(counted::excuse(point, judged, &calls));
        }
    }
    let confidence = |judged: &Judged| judged.changes[0].confidence.unwrap_or_default();
    let why_in_turn =
        config.why_in_turn.clone().or_else(|| trials.iter().flatten().find_map(|trial| trial.pair.why_in_turn.clone()));
    let mut paired = Paired {
        metric: criteria.metric(config),
        min_change: highest(judged.iter().filter_map(|judged| judged.changes[0].min_change))
            .unwrap_or(criteria.min_change(config)),
        pairs: points.iter().map(|point| point.pair_count(Life::Short) as u32).max().unwrap_or(0),
        long_life_ms: points.iter().filter_map(|point| Some(point.long_life()?.0)).reduce(f64::min),
        confidence: judged.iter().map(confidence).reduce(f64::min).unwrap_or(0.95),
        pairs_needed: None,
        pairing: if why_in_turn.is_some() { Pairing::Trials } else { config.pairing },
        why_in_turn,
        budget_ms: config.sampling().map(|sampling| sampling.budget_ms),
        measured_ms: Some(trials.iter().flatten().copied().map(Trial::elapsed_ms).sum()),
        ruled_out: ruled_out(judged.iter().map(|judged| &judged.changes[0])).filter(|_| !calls.decides()),
        units: base.units,
        cleanup_complete: base.cleanup_complete && candidate.cleanup_complete,
    };
    let mut judgements: Vec<Judgement> = Vec::new();
    if let Some(finding) = new_findings(&base, &candidate).first() {
        judgements.push(Judgement::new(Verdict::Regression, broken_invariant(finding)));
    }
    let status = [base.status, candidate.status].into_iter().find(|&status| status != Status::Complete);
    let sides = [("base", &base), ("candidate", &candidate)];
    let unstarted = sides.iter().find(|(_, report)| failed_to_start(report));
    let cut_short = match (unstarted, status) {
        (Some((name, _)), _) => Some(format!("the {name} did not start")),
        (_, Some(Status::Interrupted)) => Some("the run was interrupted before it had a verdict".into()),
        (_, status) => status.map(|_| "the run failed before it had a verdict".into()),
    };
    judgements.extend(cut_short.map(|clause| Judgement::new(Verdict::Inconclusive, clause)));
    if points.is_empty() && judgements.is_empty() {
        judgements.push(Judgement::new(Verdict::Inconclusive, "there was no time for a pair; raise --budget".into()));
    }
    let is_unmeasured = |name: &&String| points.iter().all(|point| point.context.workload != name.as_str());
    let unmeasured: Vec<&String> = config.workloads.keys().filter(is_unmeasured).collect();
    if !unmeasured.is_empty() && judgements.is_empty() {
        let clause = format!("there was no time for {}; raise --budget", list(&unmeasured));
        judgements.push(Judgement::new(Verdict::Inconclusive, clause));
    }
    // A point with too few pairs for an interval has least to say.
    let (sized, thin): (Vec<&Judged>, Vec<&Judged>) =
        judged.iter().partition(|judged| judged.changes[0].interval.is_some());
    judgements.extend(sized.into_iter().chain(thin).map(|judged| judged.judgement.clone()));
    let changes: Vec<Change> = points.iter().zip(&judged).flat_map(|(point, judged)| figures(point, judged)).collect();
    let operations: Vec<Change> = judged.iter().flat_map(|judged| judged.operations.clone()).collect();
    let of_counts = calls.decides().then_some(Verdict::Regression);
    let verdict = Verdict::of_all(judgements.iter().map(|judgement| judgement.verdict).chain(of_counts));
    judgements.retain(|judgement| judgement.verdict == verdict);
    if verdict == Verdict::Inconclusive && unstarted.is_some() {
        judgements.truncate(1);
    }
    // More pairs are worth asking for only if they would settle every open point.
    let needs: Option<Vec<u32>> = judgements.iter().map(|judgement| judgement.pairs_needed).collect();
    paired.pairs_needed = needs.and_then(|needs| needs.into_iter().max());
    let (is_whole, is_excused) =
        (accepted_costs.is_empty(), verdict == Verdict::NoChange && !accepted_costs.is_empty());
    // A cause may have named the changed call already, and a table has the others.
    let is_named =
        |change: &CallChange| change.statement.as_ref().is_some_and(|own| explanation.sentence.contains(&short(own)));
    let is_explained = !explanation.causes.is_empty()
        && (calls.changes.is_empty() || calls.changes.iter().any(is_named))
        && calls.changes.iter().all(|change| !change.accepted);
    let (opening, of_calls) = if let Some(regressions) = calls.in_words().filter(|_| calls.decides()) {
        let size = match judgements.first() {
            Some(timed) => format!("On this data, {}.", timed.clause),
            None => counted::size(points.first(), paired.metric),
        };
        (format!("Regression: {regressions}"), Some(size))
    } else if is_excused {
        ("No change but what the plan accepts.".into(), counted::beside_timing(&calls, &accepted_costs, verdict))
    } else {
        (
            sentence(verdict, judgements, &paired, config.repeat),
            counted::beside_timing(&calls, &accepted_costs, verdict).filter(|_| !is_explained),
        )
    };
    let sentences = [
        Some(opening),
        of_calls,
        explanation.sentence.strip_prefix(' ').map(Into::into),
        (verdict == Verdict::Regression && !calls.decides() && !unmeasured.is_empty())
            .then(|| format!("No time was spent on {}.", list(&unmeasured))),
        cleared(&changes).filter(|_| is_whole && verdict == Verdict::NoChange),
        watched(&points, &changes).filter(|_| is_whole && matches!(verdict, Verdict::NoChange | Verdict::Improvement)),
        unsettled_operation(&operations, &paired).filter(|_| is_whole && verdict == Verdict::NoChange),
        points.iter().find_map(|point| point.stray_errors(points.len())),
        paired.why_in_turn.as_ref().map(|why| format!("The sides were measured one after the other, because {why}.")),
        old_finding(&base, &candidate),
    ];
    let findings = sides.iter().flat_map(|(name, report)| {
        let of_side =
            move |own: &Finding| Finding { message: format!("In the {name}: {}", own.message), ..own.clone() };
        report.findings.iter().map(of_side)
    });
    let mut header = Header {
        kind: Comparison::KIND.into(),
        status: status.unwrap_or_default(),
        error: base.error.clone().or(candidate.error.clone()),
        sentence: sentences.into_iter().flatten().collect::<Vec<_>>().join(" "),
        gates_passed: base.gates_passed && candidate.gates_passed,
        cleanup_complete: paired.cleanup_complete,
        findings: findings.collect(),
        warnings: [calls.warnings, warnings(&base, &candidate)].concat(),
        ..candidate.header.clone()
    };
    header.compare_call_budgets(&base.call_budgets, "the base");
    header.conclude(verdict.into());
    let [base_label, candidate_label] = labels;
    Comparison {
        header,
        verdict,
        call_changes: calls.changes,
        causes: explanation.causes,
        profiles: explanation.profiled.profiles,
        profile_changes: explanation.profiled.changes,
        counted_operations: calls.operations,
        changes,
        operations,
        paired: Some(paired),
        base: whole_side(base_label, base),
        candidate: whole_side(candidate_label, candidate),
        ..Comparison::default()
    }
}

/// The largest loss of time that makes the verdict a regression, unless the counts do.
pub(crate) fn proven_loss(runs: &[Run], criteria: Criteria) -> Option<ProvenLoss> {
    let (base, trials) = (&runs[0], trials_between(runs, [0, 1]));
    let (calls, points) =
        (CallComparison::between([base, &runs[1]], ""), paired_points(&base.config, base.host.cores, &trials));
    let mut losses = Vec::new();
    for point in points.iter().filter(|_| !calls.decides()) {
        let mut judged = point.judge(criteria, eligible_points(&base.config, &points));
        counted::excuse(point, &mut judged, &calls);
        let changes = judged.changes.iter().chain(&judged.operations);
        for change in changes.filter(|change| change.verdict == Some(Verdict::Regression)) {
            losses.extend(change.ratio.map(|ratio| ratio.ln().abs()).zip(ProvenLoss::of(
                [0, 1],
                &base.variant,
                change,
            )));
        }
    }
    losses.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, loss)| loss)
}

/// The figures that decide, among those that are only shown, and then those of the long lives.
fn figures(point: &PairedPoint<'_>, judged: &Judged) -> Vec<Change> {
    let (short, long): (Vec<_>, Vec<_>) = judged.changes.iter().cloned().partition(|change| change.life == Life::Short);
    let main = &short[0];
    let metrics: indexmap::IndexSet<Metric> =
        Metric::OF_TRIALS.into_iter().chain([main.metric]).chain(Metric::OF_STREAMS).collect();
    let mut changes = Vec::new();
    for metric in metrics {
        match short.iter().find(|change| change.metric == metric) {
            // What spoils every figure is said once.
            Some(deciding) if metric != main.metric && deciding.note.is_some() && deciding.note == main.note => {
                changes.push(Change { note: None, ..deciding.clone() });
            }
            Some(deciding) => changes.push(deciding.clone()),
            None => {
                let shown = point.change(Figure::whole(metric), main.confidence.unwrap_or_default());
                changes.extend((!metric.is_of_streams() || shown.ratio.is_some()).then_some(shown));
            }
        }
    }
    changes.extend(long);
    changes
}

/// The losses that the short pairs rule out at every point.
fn cleared(changes: &[Change]) -> Option<String> {
    let bars = min_changes(changes, Life::Short);
    bars.first()?;
    let each = bars.into_iter().map(|(metric, bar)| format!("{} in {}", percent(bar), metric.name()));
    Some(format!("That rules out a loss of {}.", list(each)))
}

/// For how long both sides were watched, and for what.
fn watched(points: &[PairedPoint<'_>], changes: &[Change]) -> Option<String> {
    let lives: Vec<_> = points.iter().filter_map(PairedPoint::long_life).collect();
    let shortest = length((lives.iter().map(|life| life.0).reduce(f64::min)? / 1e3).round());
    let load = match lives[..] {
        [(_, Some(rate))] => format!("at a steady {}/s", significant(rate)),
        _ => "under a steady load".into(),
    };
    let long = changes.iter().filter(|change| change.life == Life::Long);
    let names: indexmap::IndexSet<String> = long.clone().map(|change| change.metric.name()).collect();
    let mut said =
        format!("Both sides were also watched for {shortest} {load}, with no large loss in {}.", list(names));
    let growth_bars =
        long.filter(|change| change.metric == Metric::MemoryGrowth).filter_map(|change| change.min_change);
    if let Some(unseen) = highest(growth_bars).filter(|&bar| bar > 2.0 * LARGE_GROWTH) {
        said += &format!(" A leak of under {} an operation would not have shown in that time.", bytes(unseen));
    }
    Some(said)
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
    let left_out = [WarningKind::TooFewSamples, WarningKind::RepeatsDisagree, WarningKind::Retried];
    let mut warnings: Vec<Warning> = all.filter(|warning| !left_out.contains(&warning.kind)).cloned().collect();
    for (name, report) in [("base", base), ("candidate", candidate)] {
        for warning in report.warnings.iter().filter(|warning| warning.kind == WarningKind::Retried) {
            warnings.push(Warning { message: format!("In the {name}: {}", warning.message), ..warning.clone() });
        }
    }
    warnings
}

/// `most_pairs` is what `--repeat` allows.
fn sentence(verdict: Verdict, judgements: Vec<Judgement>, paired: &Paired, most_pairs: u32) -> String {
    let clauses: Vec<String> = judgements.into_iter().map(|judgement| judgement.clause).collect();
    if verdict == Verdict::NoChange && clauses.len() > 1 {
        let (metric, bar, points) = (paired.metric.name(), percent(paired.min_change), clauses.len());
        return verdict.because(&[format!("{metric} moved by less than {bar} at all {points} points")]);
    }
    let mut sentence = verdict.because(&clauses);
    if let Some(needed) = paired.pairs_needed.filter(|_| verdict == Verdict::Inconclusive) {
        sentence += &match paired.ruled_out {
            Some(0.0) => format!(" A loss in {} is ruled out.", paired.metric.name()),
            Some(most) => format!(" A loss of more than {} in {} is ruled out.", percent(most), paired.metric.name()),
            None => String::new(),
        };
        sentence += &format!(" {} should decide.", more(needed, paired, most_pairs));
    }
    sentence
}

/// What would give so many pairs.
fn more(needed: u32, paired: &Paired, most_pairs: u32) -> String {
    let pairs = humanize::counted(needed.into(), "pair");
    if paired.pairs >= most_pairs {
        return format!("About {pairs} (--repeat)");
    }
    match paired.budget_ms {
        Some(budget) if paired.pairs > 0 => {
            let seconds = budget / 1e3 * f64::from(needed) / f64::from(paired.pairs);
            format!("About {pairs}, with a --budget of {},", length((seconds / 10.0).ceil() * 10.0))
        }
        _ => format!("About {pairs} (raise --budget)"),
    }
}
