//! What the counted calls make of the verdicts on time.

use crate::analysis::calls::changes::CallComparison;
use crate::analysis::compare::paired::point::{Figure, PairedPoint};
use crate::analysis::compare::paired::{judgement::Judgement, verdict::Judged};
use crate::analysis::{Change, Life, Metric, Verdict};
use crate::humanize::{counted, list, signed_percent};

/// With too few pairs for an interval, a smaller loss may be noise.
const PLAIN_LOSS: f64 = 0.3;
const CONFIDENCE_OF_A_SIZE: f64 = 0.95;

/// The few pairs after a verdict from counts can prove a loss, and clear nothing.
pub(super) fn only_show(judged: &mut Judged) {
    for change in judged.changes.iter_mut().chain(&mut judged.operations) {
        if change.verdict != Some(Verdict::Regression) {
            (change.verdict, change.note) = (None, None);
        }
    }
}

/// What those pairs show of the loss.
pub(super) fn size(point: Option<&PairedPoint<'_>>, metric: Metric) -> String {
    let figure = Figure::whole(metric);
    let Some((point, loss)) = point.and_then(|point| Some((point, point.loss(figure)?))) else {
        return "Its cost in time was not measured.".into();
    };
    let (change, pairs) = (point.change(figure, CONFIDENCE_OF_A_SIZE), counted(loss.count as u64, "short pair"));
    let is_proven = loss.interval(CONFIDENCE_OF_A_SIZE).is_some_and(|[least, _]| least > 0.0);
    match (change.size(), change.ratio) {
        (Some(size), _) if is_proven => format!("On this data, {} changed by {size}.", point.name_of(figure)),
        (_, Some(ratio)) if loss.centre > PLAIN_LOSS => {
            format!("On this data, {} changed by roughly {} ({pairs}).", point.name_of(figure), signed_percent(ratio))
        }
        _ => format!("On this data, {pairs} showed no clear loss of time."),
    }
}

/// Takes the verdict from the figures that an accepted change has made worse, and gives a clause on what it costs.
/// Failures, a leak, and another operation that is slower with no queue in front of it still decide.
pub(super) fn excuse(point: &PairedPoint<'_>, judged: &mut Judged, calls: &CallComparison) -> Option<String> {
    let context = point.context;
    let has_accepted =
        context.config.workloads[context.workload].keys().any(|name| calls.accepted_slower.contains(name));
    let has_no_queue = context.config.workers_at(context.value) == 1;
    let is_another_loss = |change: &Change| {
        let is_of_another = change.operation.as_ref().is_some_and(|name| !calls.accepted_slower.contains(name));
        change.verdict == Some(Verdict::Regression)
            && (change.note.is_some() || change.metric == Metric::MemoryGrowth || (is_of_another && has_no_queue))
    };
    let is_open = matches!(judged.judgement.verdict, Verdict::Regression | Verdict::Inconclusive);
    if !has_accepted || !is_open || judged.changes.iter().chain(&judged.operations).any(is_another_loss) {
        return None;
    }
    let main = &judged.changes[0];
    // Errors or too few pairs are no cost of the change, while a doubt about its size is no reason to hold it up.
    let mut trials = point.pairs_of(Life::Short).iter().flatten().flat_map(|side| &side.trials);
    let is_clean = trials.all(|trial| trial.counts.errors == 0 && trial.checks.failure.is_none());
    let size = main.size().filter(|_| is_clean || main.note.is_none())?;
    let clause = match judged.judgement.verdict {
        Verdict::Regression => judged.judgement.clause.clone(),
        _ => format!("{} changed by {size}", point.name_of(Figure::whole(main.metric))),
    };
    for change in judged.changes.iter_mut().chain(&mut judged.operations) {
        change.verdict = None;
    }
    judged.judgement = Judgement::new(Verdict::NoChange, String::new());
    Some(clause)
}

/// The sentences on the calls, where timing has the verdict. `costs` are the clauses of [`excuse`].
pub(super) fn beside_timing(calls: &CallComparison, costs: &[String], verdict: Verdict) -> Option<String> {
    let Some(changes) = calls.in_words() else {
        let are_all_seen = calls.warnings.is_empty() && !calls.operations.is_empty();
        return (are_all_seen && !calls.has_differences)
            .then(|| format!("Both sides make the same calls to {}.", list(&calls.services)));
    };
    let mut words = format!("In the calls, {changes}");
    if !costs.is_empty() {
        words += &format!(" With it, {}.", costs[..costs.len().min(2)].join("; "));
    }
    let unexplained =
        calls.changes.iter().find(|change| change.accepted && !calls.accepted_slower.contains(&change.operation));
    if let Some(change) = unexplained.filter(|_| verdict == Verdict::Regression) {
        words += &format!(" But {} has also lost time outside the accepted calls.", change.operation);
    }
    Some(words)
}
