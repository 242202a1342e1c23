//! The changes that a plan accepts, and whether they account for the time that an operation has lost.

use crate::analysis::calls::statements::typical;
use crate::analysis::calls::words::{short, without_columns};
use crate::analysis::{CallChange, Warning, WarningKind};
use crate::humanize::{serialised, spaced};
use crate::record::{Acceptance, CallChangeKind, CountedOperation, CountedRequest, ServiceCall};

/// Outside its accepted calls, an operation may take this many times as long as before, and this many milliseconds more.
const LEEWAY: (f64, f64) = (2.0, 5.0);

impl CallChange {
    /// The lines of a plan that accept it.
    pub(crate) fn acceptance(&self) -> String {
        let mut keys = vec![
            ("operation", self.operation.clone()),
            ("kind", serialised(self.kind)),
            ("service", self.service.clone()),
        ];
        keys.extend(self.statement.as_deref().map(|statement| ("statement", without_columns(statement))));
        // A string of JSON is one of TOML too.
        let lines = keys.into_iter().map(|(key, text)| format!("\n{key} = {}", serde_json::Value::from(text)));
        format!("[[accept]]{}", lines.collect::<String>())
    }

    fn is_named_by(&self, acceptance: &Acceptance) -> bool {
        let wording = |statement: &Option<String>| statement.as_deref().map(without_columns);
        (&self.operation, self.kind, &self.service) == (&acceptance.operation, acceptance.kind, &acceptance.service)
            && wording(&self.statement) == wording(&acceptance.statement)
    }
}

/// Each acceptance takes one change at the most. Gives a warning for each that takes none.
pub(super) fn apply(acceptances: &[&Acceptance], changes: &mut [CallChange]) -> Vec<Warning> {
    let mut unused = Vec::new();
    for &acceptance in acceptances {
        let Some(change) = changes.iter_mut().find(|change| !change.accepted && change.is_named_by(acceptance)) else {
            unused.push(acceptance);
            continue;
        };
        (change.accepted, change.regression) = (true, false);
        let reason = acceptance.reason.as_ref().map(|reason| format!(": {}", reason.trim_end_matches('.')));
        change.sentence += &format!(" The plan accepts that{}.", reason.unwrap_or_default());
    }
    unused.into_iter().map(|acceptance| unused_warning(acceptance, changes)).collect()
}

fn unused_warning(acceptance: &Acceptance, changes: &[CallChange]) -> Warning {
    let named = |kind: CallChangeKind, statement: &Option<String>, service: &str| match statement {
        Some(statement) => format!("{} of `{}` to {service}", spaced(kind), short(statement)),
        None => format!("{} to {service}", spaced(kind)),
    };
    let is_near = |change: &&CallChange| {
        change.regression && (change.operation == acceptance.operation || change.kind == acceptance.kind)
    };
    let advice = match changes.iter().find(is_near) {
        Some(near) => format!(
            "If it means the {} in {}, put the lines of the answer in its place.",
            named(near.kind, &near.statement, &near.service),
            near.operation
        ),
        None => "If the base has that change by now, remove its [[accept]].".into(),
    };
    let what = named(acceptance.kind, &acceptance.statement, &acceptance.service);
    let message =
        format!("The plan accepts the {what} in {}, and the two sides do not differ in that.", acceptance.operation);
    Warning { kind: WarningKind::UnusedAcceptance, message, advice }
}

/// Whether the candidate's extra time lies in the accepted calls, as far as requests that are sent alone can show.
pub(super) fn accounts_for_the_time(accepted: &[&CallChange], [base, candidate]: [&CountedOperation; 2]) -> bool {
    // The quickest request has least of the machine's noise.
    let [before, now] = [base, candidate]
        .map(|side| side.requests.iter().map(|request| ms_elsewhere(accepted, request)).fold(f64::INFINITY, f64::min));
    // More rows take longer to turn into a reply.
    let reply_bytes = [base, candidate].map(|side| typical(side, |request| request.reply_bytes as f64));
    let mut work = reply_bytes[1] / reply_bytes[0].max(1.0);
    for change in
        accepted.iter().filter(|change| matches!(change.kind, CallChangeKind::ManyRows | CallChangeKind::MoreRows))
    {
        work = work.max(change.candidate_rows.unwrap_or(0.0) / change.base_rows.unwrap_or(0.0).max(1.0));
    }
    now <= LEEWAY.0 * before * work.max(1.0) + LEEWAY.1
}

/// A request's time outside the stretch from the first accepted call to the last.
fn ms_elsewhere(accepted: &[&CallChange], request: &CountedRequest) -> f64 {
    let is_accepted = |call: &&ServiceCall| {
        let text = Some(&call.statement.text);
        accepted.iter().any(|change| match change.kind {
            CallChangeKind::SerialCalls => true,
            CallChangeKind::NewConnections => change.service == call.statement.service,
            _ => change.statement.as_ref() == text || change.base_statement.as_ref() == text,
        })
    };
    if accepted.iter().any(|change| change.kind == CallChangeKind::NewConnections) {
        // A driver's own work on a connection comes before the relay sees any of it.
        let last = request.calls.iter().filter(is_accepted).map(|call| call.start_ms + call.ms).fold(0.0, f64::max);
        return (request.latency_ms - last).max(0.0);
    }
    let edges = request.calls.iter().filter(is_accepted).flat_map(|call| [call.start_ms, call.start_ms + call.ms]);
    let [first, last] = crate::analysis::range(edges.map(|ms| ms.min(request.latency_ms))).unwrap_or_default();
    request.latency_ms - (last - first)
}
