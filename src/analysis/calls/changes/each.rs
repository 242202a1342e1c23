//! The calls that only some values of an operation's `each` have gained, which the median of all its requests hides.

use super::sides::{ComparedOperation, CountedSide};
use crate::analysis::CallChange;
use crate::record::{CallChangeKind, CountedOperation};

fn of_value(operation: &CountedOperation, value: usize) -> CountedOperation {
    let requests = operation.requests.iter().filter(|request| request.value == value).cloned().collect();
    CountedOperation { name: operation.name.clone(), requests, error: None }
}

impl ComparedOperation<'_> {
    /// `changes` are those of all its requests together.
    pub(super) fn add_those_of_single_values(&self, services: &[&str], changes: &mut Vec<CallChange>) {
        let values = self.candidate.operation.requests[0].values;
        if values < 2 {
            return;
        }
        for value in 0..values {
            let [before, now] = [self.base, self.candidate].map(|side| of_value(side.operation, value));
            let Some(most) = before.requests.iter().map(|request| request.calls.len()).max() else { continue };
            if now.requests.len() < 2 || now.requests.iter().any(|request| request.calls.len() <= most) {
                continue;
            }
            let old = CountedSide::new(self.base.counts, &before, services);
            let new = CountedSide::new(self.candidate.counts, &now, services);
            let alone = ComparedOperation::new(&old, &new, self.base_name);
            for &pair in &alone.pairs {
                let is_more = |change: &CallChange| change.kind <= CallChangeKind::MoreCalls;
                let found = alone.new_repeat(pair).or_else(|| alone.ordinary_change(pair).filter(is_more));
                let Some(mut change) = found else { continue };
                let is_of_it =
                    |other: &CallChange| other.service == change.service && other.statement == change.statement;
                if changes.iter().any(|other| is_of_it(other) && (other.regression || !change.regression)) {
                    continue;
                }
                changes.retain(|other| !is_of_it(other));
                change.sentence += &format!(" That is with value {} of its `each`.", value + 1);
                changes.push(change);
            }
        }
    }
}
