//! A diagnosis in a few sentences.

use super::answer::DiagnosisAnswer;
use crate::analysis::calls::observed::{ObservedTrial, share};
use crate::analysis::calls::order::{only_locates, share_of_time};
use crate::analysis::calls::parts::{OperationDiagnosis, PartKind, ms_of, total_ms};
use crate::analysis::calls::split::unexplained_wait_ms;
use crate::analysis::explain::phrases::per_second;
use crate::analysis::levels::level;
use crate::analysis::{BottleneckKind, CauseKind, Series, SlownessCause};
use crate::humanize::{counted, latency, list};
use crate::record::{CallCounts, Parameter};

/// A cause that takes less of an operation's time than this is not what stops the server today.
const EXPLAINS_THE_LIMIT: f64 = 0.1;
/// With an index the statement would still take time, and on a small table nearly as much.
const AN_INDEX_EXPLAINS_IT: f64 = 0.5;
/// A share of the latency.
const A_LONG_WAIT: f64 = 0.3;
/// An objective can set the limit well under what the server does when it is pushed.
const PAST_THE_LIMIT: f64 = 1.25;

pub fn sentence(
    answer: &DiagnosisAnswer,
    search: Option<&Series>,
    observed: Option<&ObservedTrial<'_>>,
    counts: &CallCounts,
) -> String {
    let DiagnosisAnswer { causes, operations, .. } = answer;
    let failed: Vec<&OperationDiagnosis> = operations.iter().filter(|operation| operation.requests == 0).collect();
    if failed.len() == operations.len() {
        let error = operations
            .iter()
            .find_map(|operation| Some(format!(": {} failed with {}", operation.name, operation.error.as_ref()?)));
        return format!("No operation was counted{}.", error.unwrap_or_default().trim_end_matches('.'));
    }
    let mut sentences: Vec<String> = load(answer, search).into_iter().collect();
    let limiting = observed.and_then(|observed| causes.iter().find(|cause| matters_today(cause, operations, observed)));
    if let Some(observed) = observed {
        let bottleneck = &observed.point.bottleneck;
        let but = if answer.unseen.is_empty() { "" } else { ", but not everything was seen" };
        let none = format!("No call, pool or lock explains its time{but}. {}", bottleneck.evidence);
        sentences.push(limiting.map_or(none.trim_end().into(), |cause| cause.sentence.clone()));
        sentences.extend(other_wait(observed, operations));
        if limiting.is_some() && bottleneck.kind == BottleneckKind::HostCpu {
            sentences.push("Other work kept the machine busy, which made these times longer.".into());
        }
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
    if !failed.is_empty() {
        let names = list(failed.iter().map(|operation| &operation.name));
        sentences.push(format!("That leaves out {names}, of which no request succeeded."));
    }
    sentences.join(" ")
}

fn load(answer: &DiagnosisAnswer, search: Option<&Series>) -> Option<String> {
    let Some(search) = search else {
        let load = answer.load.as_ref()?;
        let clients = load.clients.map(|clients| format!(" with {}", counted(clients.into(), "client")));
        return Some(format!("{}: Did {}{}.", load.workload, per_second(load.throughput), clients.unwrap_or_default()));
    };
    let Some(lower) = search.bracket.lower else {
        return Some(format!("{}: The search gave no limit.", search.workload));
    };
    let at_least = if search.bracket.upper.is_some() { "" } else { "at least " };
    let mut sentence = format!("{}: Takes {at_least}{}.", search.workload, level(&search.parameter, lower));
    if let Some(load) = &answer.load
        && search.parameter == Parameter::Rate
        && load.throughput > PAST_THE_LIMIT * lower.0
    {
        sentence += &format!(" What follows was seen at {}.", per_second(load.throughput));
    }
    Some(sentence)
}

fn matters_today(cause: &SlownessCause, operations: &[OperationDiagnosis], observed: &ObservedTrial<'_>) -> bool {
    let least = if cause.kind == CauseKind::MissingIndex { AN_INDEX_EXPLAINS_IT } else { EXPLAINS_THE_LIMIT };
    share(observed.trial, &cause.operation) > 0.0
        && (only_locates(cause.kind) || share_of_time(cause, operations, Some(observed)) >= least)
}

/// A long wait that is no cause's.
fn other_wait(observed: &ObservedTrial<'_>, operations: &[OperationDiagnosis]) -> Option<String> {
    let long_wait = |figure: &dyn Fn(&OperationDiagnosis) -> f64| {
        let (mut wait_ms, mut latency_ms) = (0.0, 0.0);
        for operation in operations {
            wait_ms += share(observed.trial, &operation.name) * figure(operation);
            latency_ms += share(observed.trial, &operation.name) * total_ms(&operation.time);
        }
        (wait_ms > A_LONG_WAIT * latency_ms).then(|| latency(wait_ms))
    };
    if let Some(workers) = observed.busy_workers().filter(|_| !observed.is_short_of_cpu()) {
        let wait = long_wait(&|operation| ms_of(&operation.time, PartKind::Queue))?;
        let workers = counted(workers as u64, "worker");
        return Some(format!("The server has {workers}, and an operation waited {wait} for a free one."));
    }
    let wait = long_wait(&|operation| unexplained_wait_ms(observed, operation))?;
    Some(format!(
        "Under load an operation waits another {wait}, and Kneepoint cannot tell for what. Look for too few threads, a lock \
         inside the server, or connections that are kept between queries with no transaction."
    ))
}
