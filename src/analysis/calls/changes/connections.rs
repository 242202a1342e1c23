//! How an operation uses its connections: opening them, holding a transaction on them, and using several at once.

use super::sides::{ComparedOperation, CountedStatement, StatementPair, is_most};
use crate::analysis::CallChange;
use crate::analysis::calls::statements::{calls_within_transactions, typical};
use crate::humanize::{counted, list};
use crate::record::{CallChangeKind, CountedOperation, CountedRequest, ServiceCall};

fn opened(request: &CountedRequest, service: &str) -> usize {
    request.connections.iter().filter(|(to, _)| to == service).count()
}

/// Whether that holds for nearly all of its requests.
fn nearly_always(operation: &CountedOperation, holds: impl Fn(&CountedRequest) -> bool) -> bool {
    is_most(operation.requests.iter().filter(|request| holds(request)).count(), operation.requests.len())
}

impl ComparedOperation<'_> {
    pub(super) fn new_connections(&self, service: &str) -> Option<CallChange> {
        let (base, candidate) = (self.base.operation, self.candidate.operation);
        let always_opens = |operation: &CountedOperation| {
            nearly_always(operation, |request| opened(request, service) > 0)
                && operation.requests.iter().all(|request| opened(request, service) > 0)
        };
        // Where the base connects for every call, one more call is ordinary work.
        let uses_it = nearly_always(base, |request| request.calls.iter().any(|call| call.statement.service == service));
        let is_its_habit = !uses_it && self.base.counts.operations.iter().any(always_opens);
        if !always_opens(candidate) || !nearly_always(base, |request| opened(request, service) == 0) || is_its_habit {
            return None;
        }
        let each = typical(candidate, |request| opened(request, service) as f64);
        let (name, connections) = (self.name, counted(each as u64, "new connection"));
        Some(CallChange {
            operation: name.into(),
            service: service.into(),
            kind: CallChangeKind::NewConnections,
            candidate_per_operation: each,
            regression: true,
            sentence: format!(
                "{name} opens {connections} to {service} every time, where {} opens none.",
                self.base_name
            ),
            ..CallChange::default()
        })
    }

    /// One for each service that is newly called while a transaction on `database` is open.
    pub(super) fn open_transactions(&self, database: &str) -> Vec<CallChange> {
        let mut changes: Vec<CallChange> = Vec::new();
        if !self.candidate.of_service(database).any(|own| own.outline.is_sql) {
            return changes;
        }
        let requests = &self.base.operation.requests;
        let before: Vec<&ServiceCall> =
            requests.iter().flat_map(|request| calls_within_transactions(database, request)).collect();
        for pair in &self.pairs {
            let Some(own) = pair.candidate else { continue };
            let service = &own.usage.service;
            let within = |request: &CountedRequest| {
                calls_within_transactions(database, request).iter().filter(|call| own.usage.is(&call.statement)).count()
            };
            // A look into a cache adds little to a transaction that waits for a service already.
            let is_known = before.iter().any(|call| call.statement.service == *service || own.outline.is_of_a_cache);
            let is_said = changes.iter().any(|change| change.service == *service);
            let operation = self.candidate.operation;
            let is_always = nearly_always(operation, |request| within(request) > 0) && own.usage.range[0] > 0;
            if is_known || is_said || !is_always {
                continue;
            }
            let sentence = format!(
                "{} holds a transaction on {database} open while it waits for `{}` from {service}, and {} does not.",
                self.name,
                own.short(),
                self.base_name
            );
            changes.push(CallChange {
                base_per_operation: 0.0,
                candidate_per_operation: typical(operation, |request| within(request) as f64),
                ..self.regression(*pair, CallChangeKind::OpenTransaction, sentence)
            });
        }
        changes
    }

    pub(super) fn serial_calls(&self) -> Option<CallChange> {
        let mut serial: Vec<(StatementPair<'_>, &CountedStatement<'_>)> = Vec::new();
        for pair in &self.pairs {
            let Some((base, candidate)) = pair.both().filter(|(_, candidate)| candidate.usage.range[0] > 0) else {
                continue;
            };
            let is_alone = !self.candidate.operation.requests.iter().any(|request| overlaps(candidate, request));
            if is_alone && nearly_always(self.base.operation, |request| overlaps(base, request)) {
                serial.push((*pair, candidate));
            }
        }
        let calls: f64 = serial.iter().map(|(_, own)| own.usage.per_operation).sum();
        // The calls beside it may simply be gone.
        if calls < 2.0 && self.pairs.iter().any(|pair| pair.candidate.is_none()) {
            return None;
        }
        let (first, _) = *serial.first()?;
        let statements = list(serial.iter().take(3).map(|(_, own)| format!("`{}`", own.short())));
        let (name, base) = (self.name, self.base_name);
        let sentence = if calls < 2.0 {
            format!("{name} waits for {statements} by itself, where {base} makes it beside other calls.")
        } else {
            let calls = counted(calls as u64, "call");
            format!("{name} makes {calls} one after another that {base} makes at the same time: {statements}.")
        };
        Some(self.change(first, CallChangeKind::SerialCalls, sentence))
    }
}

/// Whether one of a statement's calls was under way beside another call.
fn overlaps(own: &CountedStatement<'_>, request: &CountedRequest) -> bool {
    let mut last_to_end: Option<&ServiceCall> = None;
    let end = |call: &ServiceCall| call.start_ms + call.ms;
    for call in &request.calls {
        if let Some(earlier) = last_to_end.filter(|earlier| call.start_ms < end(earlier))
            && (own.usage.is(&earlier.statement) || own.usage.is(&call.statement))
        {
            return true;
        }
        if last_to_end.is_none_or(|earlier| end(call) > end(earlier)) {
            last_to_end = Some(call);
        }
    }
    false
}
