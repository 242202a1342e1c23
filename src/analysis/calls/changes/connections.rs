//! How an operation uses its connections: opening them, holding a transaction on them, and using several at once.

use super::sides::{ComparedOperation, CountedStatement, StatementPair, is_most};
use crate::analysis::CallChange;
use crate::analysis::calls::statements::{calls_within_transactions, typical};
use crate::analysis::calls::words::short;
use crate::humanize::{counted, grouped, list};
use crate::record::{CallChangeKind, CountedOperation, CountedRequest, ServiceCall};

fn opened(request: &CountedRequest, service: &str) -> usize {
    request.connections.iter().filter(|(to, _)| to == service).count()
}

/// Whether that holds for nearly all of its requests.
fn nearly_always(operation: &CountedOperation, holds: impl Fn(&CountedRequest) -> bool) -> bool {
    is_most(operation.requests.iter().filter(|request| holds(request)).count(), operation.requests.len())
}

/// The calls to other services that a transaction on `database` waits for, after the call at `position`.
fn awaited_after<'a>(request: &'a CountedRequest, database: &str, position: usize) -> Vec<&'a ServiceCall> {
    let rest = &request.calls[position..];
    let end = rest.iter().position(|call| call.statement.service == database && !call.in_transaction);
    let end_ms = end.map_or(f64::INFINITY, |end| rest[end].start_ms);
    // One that is sent and forgotten goes on after the commit. The times of two relays are not exact.
    let is_awaited =
        |call: &&ServiceCall| call.statement.service != database && call.start_ms + call.ms / 2.0 <= end_ms;
    rest[..end.unwrap_or(rest.len())].iter().filter(is_awaited).collect()
}

/// The same for all of a request's transactions.
fn awaited<'a>(request: &'a CountedRequest, database: &str) -> Vec<&'a ServiceCall> {
    let (mut all, mut is_open) = (Vec::new(), false);
    for (position, call) in request.calls.iter().enumerate().filter(|(_, call)| call.statement.service == database) {
        if call.in_transaction && !is_open {
            all.extend(awaited_after(request, database, position));
        }
        is_open = call.in_transaction;
    }
    all
}

/// The longest call to another service for which a statement's locks are kept.
fn awaited_under_lock<'a>(own: &CountedStatement<'_>, request: &'a CountedRequest) -> Option<&'a ServiceCall> {
    let position = request.calls.iter().position(|call| own.usage.is(&call.statement))?;
    awaited_after(request, &own.usage.service, position).into_iter().max_by(|a, b| a.ms.total_cmp(&b.ms))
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

    /// Where the base connects for each operation too, and further calls do not account for the further connections.
    pub(super) fn more_connections(&self, service: &str) -> Option<CallChange> {
        let sides = [self.base.operation, self.candidate.operation];
        let [before, now] = sides.map(|side| typical(side, |request| opened(request, service) as f64));
        let calls =
            |request: &CountedRequest| request.calls.iter().filter(|call| call.statement.service == service).count();
        let is_more = now - before >= 1.0 && before >= 1.0;
        let [calls_before, calls_now] = sides.map(|side| typical(side, |request| calls(request) as f64));
        let (name, connections) = (self.name, counted(now as u64, "new connection"));
        (is_more && now / before > calls_now / calls_before.max(1.0)).then(|| CallChange {
            operation: name.into(),
            service: service.into(),
            kind: CallChangeKind::NewConnections,
            base_per_operation: before,
            candidate_per_operation: now,
            sentence: format!(
                "{name} opens {connections} to {service}, where {} opens {}.",
                self.base_name,
                grouped(before)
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
        // Many frameworks put every request in a transaction. One that only reads loses nothing to a new cache.
        let only_reads =
            self.candidate.of_service(database).all(|own| own.outline.reads_rows() && !own.outline.locks_rows);
        let had_one =
            self.base.of_service(database).any(|own| own.calls.iter().flatten().any(|call| call.in_transaction));
        for pair in &self.pairs {
            let Some(own) = pair.candidate else { continue };
            if own.outline.is_of_a_cache && pair.base.is_none() && only_reads && had_one {
                continue;
            }
            let service = &own.usage.service;
            let within = |request: &CountedRequest| {
                awaited(request, database).iter().filter(|call| own.usage.is(&call.statement)).count()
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
        if changes.is_empty() {
            changes.extend(self.pairs.iter().filter_map(|pair| self.longer_lock(*pair, database)));
        }
        changes
    }

    /// A statement that has moved in front of a call for which its transaction always waited.
    fn longer_lock(&self, pair: StatementPair<'_>, database: &str) -> Option<CallChange> {
        let (base, own) = pair.both().filter(|(_, own)| own.outline.locks_rows && own.usage.service == database)?;
        let operation = self.candidate.operation;
        let call = operation.requests.iter().find_map(|request| awaited_under_lock(own, request))?;
        let was_held = self.base.operation.requests.iter().any(|request| awaited_under_lock(base, request).is_some());
        if was_held || !nearly_always(operation, |request| awaited_under_lock(own, request).is_some()) {
            return None;
        }
        let sentence = format!(
            "{} keeps the locks of `{}` while it waits for `{}` from {}, and {} does not.",
            self.name,
            own.short(),
            short(&call.statement.text),
            call.statement.service,
            self.base_name
        );
        Some(self.change(pair, CallChangeKind::OpenTransaction, sentence))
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
