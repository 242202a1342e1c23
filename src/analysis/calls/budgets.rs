//! `objective = { calls = N }`: whether each operation keeps to the calls that it is allowed.

use super::statements::statements;
use super::words::{short, unseen};
use crate::analysis::{BudgetVerdict, CallBudget, Header};
use crate::humanize::{counted, grouped};
use crate::record::{CallCounts, CountedOperation, CountedRequest, Run, Unseen, calls::StatementTotals};
use std::collections::HashSet;

/// One for each operation that has a budget.
pub fn call_budgets(run: &Run) -> Vec<CallBudget> {
    let mut all = Vec::new();
    for (name, operation) in &run.config.operations {
        if let Some(allowed) = operation.objective.calls {
            all.push(judge(name, allowed, run.counts.as_ref()));
        }
    }
    all
}

/// Each operation is judged with the last variant that counted it, beside the first.
pub fn of_variants(runs: &[Run]) -> Vec<CallBudget> {
    let first = call_budgets(&runs[0]);
    let mut all = first.clone();
    for budget in &mut all {
        let has_it = |run: &&Run| {
            run.counts.iter().flat_map(|counts| &counts.operations).any(|own| own.name == budget.operation)
        };
        if let Some(last) = runs[1..].iter().rfind(has_it) {
            *budget = judge(&budget.operation, budget.allowed, last.counts.as_ref());
            budget.compare(&first, &runs[0].variant);
        }
    }
    all
}

fn judge(name: &str, allowed: u32, counts: Option<&CallCounts>) -> CallBudget {
    let mut budget = CallBudget { operation: name.into(), allowed, ..CallBudget::default() };
    let terms = format!("its budget of {}", counted(allowed.into(), "call"));
    let doubt = |why: &str| format!("Kneepoint cannot tell whether {name} keeps to {terms}. {why}");
    let operation = counts.and_then(|counts| counts.operations.iter().find(|operation| operation.name == name));
    let Some((counts, operation)) = counts.zip(operation) else {
        let failure = counts.and_then(|counts| counts.failure.as_deref()?.lines().next());
        let cause =
            failure.map(|line| format!(": {}", line.trim_end_matches(" Its last output:").trim_end_matches('.')));
        return CallBudget {
            sentence: doubt(&format!("Its calls were not counted{}.", cause.unwrap_or_default())),
            ..budget
        };
    };
    let totals = || operation.requests.iter().map(calls_of);
    let Some((fewest, most)) = totals().min().zip(totals().max()) else {
        let error = operation.error.as_deref().and_then(|error| error.lines().next()).unwrap_or("no reply came");
        return CallBudget {
            sentence: doubt(&format!("It never succeeded: {}.", error.trim_end_matches('.'))),
            ..budget
        };
    };
    let made = if fewest == most { counted(most, "call") } else { format!("{fewest} to {most} calls") };
    let frequent = most_frequent(operation, &mut budget).unwrap_or_default();
    budget.range = Some([fewest, most]);
    let counted_values: HashSet<usize> = operation.requests.iter().map(|request| request.value).collect();
    let uncounted_values = operation.requests[0].values.saturating_sub(counted_values.len());
    // What could not be seen can only add to a count.
    (budget.verdict, budget.sentence) = if fewest > allowed.into() || is_over_for_a_value(operation, allowed) {
        (
            BudgetVerdict::Over,
            format!("Over budget: {name} makes {made}, and its objective allows {allowed}.{frequent}"),
        )
    } else if most > allowed.into() {
        let why = format!("It made {made}, and a count that does not repeat decides nothing.{frequent}");
        (BudgetVerdict::Unknown, doubt(&why))
    } else if uncounted_values > 0 {
        let missed = counted(uncounted_values as u64, "value");
        (BudgetVerdict::Unknown, doubt(&format!("It made {made}, but {missed} of its `each` went uncounted.")))
    } else if let Some(why) = blind_spot(counts) {
        (BudgetVerdict::Unknown, doubt(&why))
    } else {
        (BudgetVerdict::Met, format!("{name} makes {made}, within {terms}."))
    };
    budget
}

/// Whether one value of `each` was sent more than once, and made too many calls every time.
fn is_over_for_a_value(operation: &CountedOperation, allowed: u32) -> bool {
    operation.requests.iter().any(|request| {
        let alike: Vec<_> = operation.requests.iter().filter(|other| other.value == request.value).collect();
        alike.len() > 1 && alike.into_iter().all(|other| calls_of(other) > allowed.into())
    })
}

/// A round trip that could not be read may be no call, as in a handshake.
fn calls_of(request: &CountedRequest) -> u64 {
    request.calls.iter().filter(|call| call.statement.text != StatementTotals::UNREAD).count() as u64
}

/// Puts the statement into `budget`, and gives a sentence on it.
fn most_frequent(operation: &CountedOperation, budget: &mut CallBudget) -> Option<String> {
    let read = statements(operation).into_iter().filter(|call| call.statement != StatementTotals::UNREAD);
    let call =
        read.rev().max_by(|a, b| a.per_operation.total_cmp(&b.per_operation).then(a.range[1].cmp(&b.range[1])))?;
    let sentence = match call.range {
        [_, ..=1] => " No statement is sent more than once.".into(),
        [fewest, most] => {
            let times = if fewest == most { grouped(most as f64) } else { format!("{fewest} to {most}") };
            format!(" The most frequent is `{}`, sent to {} {times} times.", short(&call.statement), call.service)
        }
    };
    (budget.service, budget.statement) = (Some(call.service), Some(call.statement));
    Some(sentence)
}

/// Why the server may make more calls than were counted.
fn blind_spot(counts: &CallCounts) -> Option<String> {
    let hides_calls = |what: &&Unseen| {
        matches!(
            what,
            Unseen::Encrypted { .. }
                | Unseen::Undecoded { .. }
                | Unseen::Bypassed { .. }
                | Unseen::TooManyCalls { .. }
                | Unseen::NoRelay { .. }
                | Unseen::Sqlite { .. }
                | Unseen::OutsideAddress { .. }
        )
    };
    if let Some(what) = counts.unseen.iter().find(hides_calls) {
        return Some(unseen(what));
    }
    if counts.services.is_empty() {
        return Some("The plan has no service whose calls could be counted.".into());
    }
    // A server need not use every service. One that seems to use none has more likely gone past the relays.
    let unused: Vec<_> = counts.unseen.iter().filter(|what| matches!(what, Unseen::NotConnected { .. })).collect();
    (unused.len() == counts.services.len()).then(|| unseen(unused[0]))
}

impl CallBudget {
    /// If it is broken, adds whether an `earlier` variant with this name broke it too.
    fn compare(&mut self, earlier: &[CallBudget], name: &str) {
        let before = earlier.iter().find(|before| before.operation == self.operation);
        match (before.map(|before| before.verdict), self.verdict) {
            (Some(BudgetVerdict::Over), BudgetVerdict::Over) => {
                self.sentence += &format!(" It is over that budget with {name} too.")
            }
            (Some(BudgetVerdict::Met), BudgetVerdict::Over) => {
                self.sentence += &format!(" With {name} it keeps to that budget.")
            }
            _ => {}
        }
    }
}

impl Header {
    pub(crate) fn compare_call_budgets(&mut self, earlier: &[CallBudget], name: &str) {
        for budget in &mut self.call_budgets {
            budget.compare(earlier, name);
        }
    }
}
