//! The counts, the search and the observed trial, joined into one answer.

use super::answer::{Diagnosis, DiagnosisAnswer, KIND, ObservedLoad, OperationDiagnosis, PartKind, Span, Waterfall};
use super::causes;
use super::split::{self, Observed};
use super::strategy::{focused, searched};
use crate::analysis::calls::causes::{CauseKind, SlownessCause, counted_causes};
use crate::analysis::calls::statements::{statements, typical_request};
use crate::analysis::calls::words::{short, unseen};
use crate::analysis::explain::phrases::per_second;
use crate::analysis::levels::level;
use crate::analysis::series::series;
use crate::analysis::{Header, Outcome, Series, WHAT_IT_WAITS_FOR, findings_in_order, profile, ratio};
use crate::humanize::{counted, list};
use crate::record::{
    CallCounts, CallsUnderLoad, Config, CountedOperation, Mode, Parameter, Purpose, Run, Trial, Unseen,
};

/// A cause that takes less of an operation's time than this is not what stops the server today.
const EXPLAINS_THE_LIMIT: f64 = 0.1;

pub fn diagnose(whole: &Run) -> Diagnosis {
    let (run, no_counts, no_calls) = (focused(whole), CallCounts::default(), CallsUnderLoad::default());
    let counts = run.counts.as_ref().unwrap_or(&no_counts);
    let mut operations: Vec<OperationDiagnosis> =
        counts.operations.iter().map(|counted| alone(counts, counted)).collect();
    let trial = run.trials.iter().find(|trial| trial.purpose == Purpose::Observe && trial.counts.completed > 0);
    let loaded = trial.map(|trial| without_advice(as_a_series(&run, trial)));
    let profiles = profile::of_run(&run.profiled, loaded.as_slice());
    let observed = trial.zip(loaded.as_ref().and_then(|series| series.points.first())).map(|(trial, point)| Observed {
        trial,
        point,
        calls: trial.calls.as_ref().unwrap_or(&no_calls),
        own_ms_alone: mean_over(trial, &operations, |operation| split::ms_of(&operation.time_alone, PartKind::OwnCode)),
    });

    let mut found = Vec::new();
    for (operation, counted) in
        operations.iter_mut().zip(&counts.operations).filter(|(operation, _)| operation.requests > 0)
    {
        found.extend(counted_causes(counts, counted, &operation.calls));
        let Some(observed) = &observed else {
            found.extend(causes::slow_call(None, operation, &operation.time_alone));
            continue;
        };
        operation.time = observed.under_load(counted, &operation.calls, &operation.time_alone).unwrap_or_default();
        found.extend(causes::pool(observed, operation, counted));
        found.extend(causes::lock(observed, operation, counted));
        found.extend(causes::slow_call(Some(observed), operation, &operation.time));
        found.extend(causes::cpu(observed, operation, profiles.first()));
    }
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
        causes: in_order(found, trial),
        operations,
        load: observed.map(|observed| ObservedLoad {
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
    header.sentence = sentence(&answer, search.as_ref(), counts);
    if let Some(line) = failure.as_ref().and_then(|failure| failure.lines().next()) {
        header.sentence =
            format!("{} {}.", header.sentence, line.trim_end_matches(". Its last output:").trim_end_matches('.'));
    }
    let nothing_worked = answer.operations.iter().all(|operation| operation.requests == 0);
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

fn alone(counts: &CallCounts, counted: &CountedOperation) -> OperationDiagnosis {
    let calls = statements(counted);
    let time_alone =
        if counted.requests.is_empty() { Vec::new() } else { split::alone(&counts.services, counted, &calls) };
    OperationDiagnosis {
        name: counted.name.clone(),
        requests: counted.requests.len(),
        error: counted.error.clone(),
        calls,
        time_alone,
        time: Vec::new(),
    }
}

/// The observed trial as a run of its one load, for its resources and its bottleneck.
fn as_a_series(run: &Run, trial: &Trial) -> Series {
    let parameter = if trial.counts.due.is_none() && run.config.is_open_loop() {
        Parameter::Clients
    } else {
        run.config.parameter.clone()
    };
    let config = Config { parameter, values: vec![trial.value], mode: Mode::List, ..run.config.clone() };
    let trials = vec![Trial { purpose: Purpose::Measure, ..trial.clone() }];
    series(&Run { config, trials: trials.clone(), ..run.clone() }, &trial.workload, trials, &[])
}

/// The advice for a server that waits is to run this command.
fn without_advice(mut series: Series) -> Series {
    for point in &mut series.points {
        point.bottleneck.evidence = point.bottleneck.evidence.replace(WHAT_IT_WAITS_FOR, "");
    }
    series.sentence = series.sentence.replace(WHAT_IT_WAITS_FOR, "");
    series
}

/// An operation's share of those that the trial completed.
fn share(trial: &Trial, operation: &str) -> f64 {
    trial
        .operations
        .get(operation)
        .and_then(|own| ratio(own.completed as f64, trial.counts.completed as f64))
        .unwrap_or(0.0)
}

fn mean_over(trial: &Trial, operations: &[OperationDiagnosis], figure: impl Fn(&OperationDiagnosis) -> f64) -> f64 {
    operations.iter().map(|operation| share(trial, &operation.name) * figure(operation)).sum()
}

fn only_locates(kind: CauseKind) -> bool {
    matches!(kind, CauseKind::SlowCall | CauseKind::Cpu)
}

/// Under load, a cause costs as much as its operation's share of the load makes it.
fn in_order(mut found: Vec<SlownessCause>, trial: Option<&Trial>) -> Vec<SlownessCause> {
    let cost =
        |cause: &SlownessCause| trial.map_or(1.0, |trial| share(trial, &cause.operation)) * cause.ms_per_operation;
    found.sort_by(|a, b| {
        let by_cost = cost(b).total_cmp(&cost(a)).then(b.ms_per_operation.total_cmp(&a.ms_per_operation));
        only_locates(a.kind).cmp(&only_locates(b.kind)).then(by_cost)
    });
    let mut kept: Vec<SlownessCause> = Vec::new();
    for cause in found {
        // The pool, the CPU and new connections are the server's, and would be said once for each operation.
        let is_of_the_server = matches!(cause.kind, CauseKind::Pool | CauseKind::Cpu | CauseKind::NewConnections);
        let is_said = |earlier: &SlownessCause| {
            let is_same_call = (&earlier.operation, &earlier.statement) == (&cause.operation, &cause.statement);
            let repeats_it = earlier.kind == cause.kind && earlier.service == cause.service && is_of_the_server;
            repeats_it || (cause.kind == CauseKind::SlowCall && is_same_call)
        };
        if !kept.iter().any(is_said) {
            kept.push(cause);
        }
    }
    kept
}

fn sentence(answer: &DiagnosisAnswer, search: Option<&Series>, counts: &CallCounts) -> String {
    let DiagnosisAnswer { causes, operations, load, .. } = answer;
    if operations.iter().all(|operation| operation.requests == 0) {
        let error = operations
            .iter()
            .find_map(|operation| Some(format!(": {} failed with {}", operation.name, operation.error.as_ref()?)));
        return format!("No operation was counted{}.", error.unwrap_or_default().trim_end_matches('.'));
    }
    let mut sentences = Vec::new();
    match (search, load) {
        (Some(search), _) => sentences.push(match search.bracket.lower {
            Some(lower) if search.bracket.upper.is_some() => {
                format!("{}: Takes {}.", search.workload, level(&search.parameter, lower))
            }
            Some(lower) => format!("{}: Takes at least {}.", search.workload, level(&search.parameter, lower)),
            None => format!("{}: The search gave no limit.", search.workload),
        }),
        (None, Some(load)) => {
            let clients = load.clients.map(|clients| format!(" with {}", counted(clients.into(), "client")));
            sentences.push(format!(
                "{}: Did {}{}.",
                load.workload,
                per_second(load.throughput),
                clients.unwrap_or_default()
            ));
        }
        (None, None) => {}
    }
    let matters_today = |cause: &&SlownessCause| {
        let operation =
            operations.iter().find(|operation| operation.name == cause.operation && !operation.time.is_empty());
        operation.is_some_and(|operation| {
            cause.ms_per_operation >= EXPLAINS_THE_LIMIT * split::total_ms(&operation.time_alone)
        })
    };
    let limiting = causes.iter().find(|cause| load.is_some() && (matters_today(cause) || only_locates(cause.kind)));
    sentences.extend(limiting.map(|cause| cause.sentence.clone()));
    if let (None, Some(load)) = (limiting, load) {
        sentences.push(
            format!("No call, pool or lock explains where it stops. {}", load.bottleneck.evidence).trim_end().into(),
        );
    }
    sentences.extend(causes.first().filter(|first| Some(*first) != limiting).map(|cause| cause.sentence.clone()));
    if sentences.is_empty() && counts.services.is_empty() {
        sentences.push("The server has no service whose calls Kneepoint can count.".into());
    } else if sentences.is_empty() && !answer.unseen.is_empty() {
        sentences.push("The calls that could be read show no cause of slowness, but not everything was seen.".into());
    } else if sentences.is_empty() {
        sentences.push(format!(
            "Counting the calls to {} shows no cause of slowness. A pool or a lock shows only under load.",
            list(&counts.services)
        ));
    }
    sentences.join(" ")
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
