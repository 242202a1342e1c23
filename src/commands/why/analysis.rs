//! The counts, the search and the observed trial, joined into one answer.

use super::answer::{Diagnosis, DiagnosisAnswer, KIND, ObservedLoad, Span, Waterfall};
use super::strategy::{focused, searched};
use super::summary::sentence;
use crate::analysis::calls::diagnosis::{causes, operations};
use crate::analysis::calls::observed::{ObservedTrial, as_a_series};
use crate::analysis::calls::statements::typical_request;
use crate::analysis::calls::words::{short, unseen};
use crate::analysis::{Header, Outcome, Series, WHAT_IT_WAITS_FOR, findings_in_order, profile};
use crate::record::{CallCounts, CountedOperation, Purpose, Run, Trial, Unseen};

pub fn diagnose(whole: &Run) -> Diagnosis {
    let (run, no_counts) = (focused(whole), CallCounts::default());
    let counts = run.counts.as_ref().unwrap_or(&no_counts);
    let trial = run.trials.iter().find(|trial| trial.purpose == Purpose::Observe && trial.counts.completed > 0);
    let loaded = trial.map(|trial| without_advice(as_a_series(&run, trial)));
    let profiles = profile::of_run(&run.profiled, loaded.as_slice());
    let point = loaded.as_ref().and_then(|series| series.points.first());
    let observed = trial.zip(point).map(|(trial, point)| ObservedTrial::new(trial, point, counts));
    let operations = operations(counts, observed.as_ref());
    let mut not_seen = counts.unseen.clone();
    for under_load in observed.iter().flat_map(|observed| &observed.calls.unseen) {
        let is_said = |earlier: &Unseen| matches!((earlier, under_load), (Unseen::NoLogin { service: a, .. }, Unseen::NoLocks { service: b, .. }) if a == b);
        if !not_seen.iter().any(is_said) {
            not_seen.push(under_load.clone());
        }
    }
    let mut not_seen: Vec<String> = not_seen.iter().map(unseen).collect();
    let watched = run.trials.iter().find(|trial| trial.purpose == Purpose::Observe);
    let failure = watched.and_then(failure_of);
    not_seen.extend(failure.clone());
    let answer = DiagnosisAnswer {
        causes: causes(counts, &operations, observed.as_ref(), profiles.first()),
        operations,
        load: observed.as_ref().map(|observed| ObservedLoad {
            workload: observed.trial.workload.clone(),
            clients: observed.trial.counts.due.is_none().then_some(observed.trial.workers.len() as u32),
            throughput: observed.trial.throughput(),
            errors: observed.trial.counts.errors,
            bottleneck: observed.point.bottleneck.clone(),
        }),
        background: counts
            .background
            .iter()
            .map(|statement| format!("{}: {}", statement.service, short(&statement.text)))
            .collect(),
        unseen: not_seen,
    };
    let (search, mut header) =
        (searched(&run).map(without_advice), Header::of(KIND, whole, findings_in_order(whole, &whole.trials)));
    header.sentence = sentence(&answer, search.as_ref(), observed.as_ref(), counts);
    if let Some(line) = failure.as_ref().and_then(|failure| failure.lines().next()) {
        header.sentence =
            format!("{} {}.", header.sentence, line.trim_end_matches(". Its last output:").trim_end_matches('.'));
    }
    let nothing_worked = answer.operations.iter().all(|operation| operation.requests == 0);
    header.lead_with_a_finding();
    header.conclude(if nothing_worked || failure.is_some() { Outcome::CouldNotMeasure } else { Outcome::Passed });
    Diagnosis { header, answer, requests: counts.operations.iter().filter_map(waterfall).collect(), search, profiles }
}

/// What kept the watched trial from showing a server at work.
fn failure_of(trial: &Trial) -> Option<String> {
    let reason = match (&trial.checks.failure, trial.counts.error_causes.first()) {
        (Some(failure), _) => failure.message.clone(),
        _ if trial.counts.completed > 0 => return None,
        (None, Some(error)) => format!("`{}` failed with {}", error.operation, error.cause),
        (None, None) => "no operation ended in its window".into(),
    };
    Some(format!("The trial in which the calls were watched failed: {}.", reason.trim_end_matches('.')))
}

/// The advice for a server that waits is to run this command.
fn without_advice(mut series: Series) -> Series {
    for point in &mut series.points {
        point.bottleneck.evidence = point.bottleneck.evidence.replace(WHAT_IT_WAITS_FOR, "");
    }
    series.sentence = series.sentence.replace(WHAT_IT_WAITS_FOR, "");
    series
}

fn waterfall(counted: &CountedOperation) -> Option<Waterfall> {
    /// Fewer calls of one statement are drawn one by one.
    const FOLDED_FROM: usize = 3;
    let request = typical_request(counted).filter(|request| !request.calls.is_empty())?;
    let mut repeats: std::collections::HashMap<_, (usize, Option<usize>)> = Default::default();
    for call in &request.calls {
        repeats.entry(&call.statement).or_default().0 += 1;
    }
    let mut spans: Vec<Span> = Vec::new();
    for call in &request.calls {
        let (count, drawn_at) = repeats.get_mut(&call.statement)?;
        if *count < FOLDED_FROM || drawn_at.is_none() {
            *drawn_at = Some(spans.len());
            let (service, statement) = (call.statement.service.clone(), call.statement.text.clone());
            spans.push(Span { service, statement, calls: 0, start_ms: call.start_ms, end_ms: 0.0 });
        }
        let span = &mut spans[(*drawn_at)?];
        (span.calls, span.end_ms) = (span.calls + 1, span.end_ms.max(call.start_ms + call.ms));
    }
    Some(Waterfall { operation: counted.name.clone(), latency_ms: request.latency_ms, spans })
}
