//! The calls that take longer when an operation is sent alone, and so explain the time that it lost.

use super::measured::MeasuredLoss;
use super::under_load::BothObserved;
use crate::analysis::calls::observed::ObservedTrial;
use crate::analysis::calls::statements::{StatementUse, fast_quartile, statements, typical};
use crate::analysis::calls::words::short;
use crate::analysis::{CallChange, CauseKind, SlownessCause};
use crate::humanize::latency;
use crate::record::{CallChangeKind, CallCounts, CountedOperation, CountedRequest, ServiceCall};

/// The share of the lost time that changed calls have to take. The server spends more on making and reading them.
const OF_A_CHANGED_CALL: f64 = 0.2;
/// A call that has not changed may only have met other work on the machine. It has to take this share of the lost time,
/// and this many times as long both alone and under load.
const OF_THE_SAME_CALL: (f64, f64) = (0.5, 1.5);
const MOST_CAUSES: usize = 3;

/// The costliest first. `changes` are the differences between the `counts`.
pub(super) fn slower_calls(
    counts: [&CallCounts; 2],
    changes: &[CallChange],
    observed: &BothObserved<'_>,
    measured: &MeasuredLoss<'_>,
) -> Vec<SlownessCause> {
    let mut causes = Vec::new();
    for name in measured.operations() {
        let [Some(base), Some(candidate)] = counts.map(|side| side.operation(name)) else { continue };
        let Some(lost_ms) = measured.lost_ms(name, typical(base, |request| request.latency_ms)) else { continue };
        let changes: Vec<&CallChange> = changes.iter().filter(|change| change.operation == name).collect();
        causes.extend(changed_calls([base, candidate], &changes, OF_A_CHANGED_CALL * lost_ms));
        for call in statements(candidate) {
            if changes.iter().all(|change| change.statement.as_ref() != Some(&call.statement)) {
                causes.extend(same_call([base, candidate], &call, observed, OF_THE_SAME_CALL.0 * lost_ms));
            }
        }
    }
    causes.sort_by(|a, b| b.ms_per_operation.total_cmp(&a.ms_per_operation));
    causes.truncate(MOST_CAUSES);
    causes
}

/// The time before the reply in which at least one of some calls was under way.
fn waited_ms(request: &CountedRequest, is_meant: impl Fn(&ServiceCall) -> bool) -> f64 {
    let (mut waited, mut until) = (0.0, 0.0_f64);
    for call in request.calls.iter().filter(|call| is_meant(call)) {
        let end = (call.start_ms + call.ms).min(request.latency_ms).max(until);
        waited += (end - call.start_ms.max(until)).max(0.0);
        until = end;
    }
    waited
}

/// The time by which an operation would be faster without a statement.
fn added_ms(operation: &CountedOperation, service: &str, text: &str) -> f64 {
    let is_another = |call: &ServiceCall| call.statement.service != service || call.statement.text != text;
    fast_quartile(operation, |request| waited_ms(request, |_| true) - waited_ms(request, is_another))
}

/// The time that an operation saves by having calls under way together.
fn saved_ms(operation: &CountedOperation) -> f64 {
    fast_quartile(operation, |request| {
        request.calls.iter().map(|call| call.ms).sum::<f64>() - waited_ms(request, |_| true)
    })
}

fn changed_calls(
    [base, candidate]: [&CountedOperation; 2],
    changes: &[&CallChange],
    least_ms: f64,
) -> Vec<SlownessCause> {
    let (mut causes, mut net_ms) = (Vec::new(), 0.0);
    // A lock that is kept for longer costs nothing until others wait for it.
    for change in changes.iter().filter(|change| !change.accepted && change.kind != CallChangeKind::OpenTransaction) {
        let Some(text) = &change.statement else { continue };
        let (before, now) = if change.kind == CallChangeKind::SerialCalls {
            (0.0, saved_ms(base) - saved_ms(candidate))
        } else {
            let base_text = change.base_statement.as_ref().unwrap_or(text);
            (added_ms(base, &change.service, base_text), added_ms(candidate, &change.service, text))
        };
        net_ms += now - before;
        if now - before < least_ms {
            continue;
        }
        let [before_words, now_words] = [before, now].map(latency);
        let sentence = match change.kind {
            CallChangeKind::Reworded => format!(
                "In {}, `{}` takes {now_words}, where the statement that it replaces took {before_words}.",
                change.operation,
                short(text)
            ),
            _ if before > 0.0 => format!("{} That takes {now_words}, where it took {before_words}.", change.sentence),
            _ => format!("{} That adds {now_words}.", change.sentence),
        };
        causes.push(SlownessCause {
            kind: match change.kind {
                CallChangeKind::MissingIndex => CauseKind::MissingIndex,
                CallChangeKind::MoreRows => CauseKind::ManyRows,
                _ => CauseKind::SlowCall,
            },
            operation: change.operation.clone(),
            service: Some(change.service.clone()),
            statement: Some(text.clone()),
            sentence,
            ms_per_operation: now - before,
        });
    }
    // A new statement may only have taken the place of one that was as slow.
    if net_ms < least_ms { Vec::new() } else { causes }
}

fn same_call(
    [base, candidate]: [&CountedOperation; 2],
    call: &StatementUse,
    [base_observed, candidate_observed]: &BothObserved<'_>,
    least_ms: f64,
) -> Option<SlownessCause> {
    let ms = |request: &CountedRequest| waited_ms(request, |own| call.is(&own.statement));
    let (before, now) = (typical(base, ms), fast_quartile(candidate, ms));
    let under_load = |observed: &ObservedTrial<'_>| {
        let statements = observed.calls.services.get(&call.service).into_iter().flat_map(|totals| &totals.statements);
        observed.per_operation(statements.filter(|own| own.statement == call.statement).map(|own| own.ms).sum())
    };
    let loaded_before = base_observed.iter().map(under_load).reduce(f64::max)?;
    let loaded_now = candidate_observed.iter().map(under_load).reduce(f64::min)?;
    if now - before < least_ms || now < OF_THE_SAME_CALL.1 * before || loaded_now <= OF_THE_SAME_CALL.1 * loaded_before
    {
        return None;
    }
    let (name, statement, service) = (&candidate.name, short(&call.statement), &call.service);
    let earlier = if before > 0.0 { format!(", where it took {}", latency(before)) } else { String::new() };
    let sentence = format!("In {name}, `{statement}` now takes {} in {service}{earlier}.", latency(now));
    Some(SlownessCause { ms_per_operation: now - before, ..call.cause(CauseKind::SlowCall, name, sentence) })
}
