//! One operation as two builds make it, with each statement of one matched to its wording in the other.

use super::outline::StatementOutline;
use crate::analysis::CallChange;
use crate::analysis::calls::statements::{StatementUse, statements};
use crate::analysis::calls::words::short;
use crate::record::{CallChangeKind, CallCounts, CountedOperation, CountedTable, ServiceCall, Statement};
use std::collections::HashSet;

/// A count repeats if no request has less and this share has just that. A poller may add to the others.
const MOST_REQUESTS: f64 = 0.8;
const FEWEST_REQUESTS: usize = 3;

pub(super) struct CountedStatement<'a> {
    pub usage: StatementUse,
    pub outline: StatementOutline,
    /// Request by request.
    pub calls: Vec<Vec<&'a ServiceCall>>,
}

pub(super) fn is_most(count: usize, requests: usize) -> bool {
    requests >= FEWEST_REQUESTS && count as f64 >= MOST_REQUESTS * requests as f64
}

impl CountedStatement<'_> {
    pub fn statement(&self) -> Statement {
        Statement { service: self.usage.service.clone(), text: self.usage.statement.clone() }
    }

    pub fn short(&self) -> String {
        short(&self.usage.statement)
    }

    pub fn count_repeats(&self) -> bool {
        let fewest = self.usage.range[0] as usize;
        fewest > 0 && is_most(self.calls.iter().filter(|calls| calls.len() == fewest).count(), self.calls.len())
    }

    pub fn rows(&self) -> impl Iterator<Item = u64> {
        self.calls.iter().map(|calls| calls.iter().filter_map(|call| call.rows).sum())
    }

    pub fn round_trips(&self) -> impl Iterator<Item = usize> {
        self.calls.iter().map(|calls| calls.iter().map(|call| call.round_trip).collect::<HashSet<_>>().len())
    }
}

/// A statement of the base and what became of it. One of the two may be absent.
#[derive(Clone, Copy)]
pub(super) struct StatementPair<'a> {
    pub base: Option<&'a CountedStatement<'a>>,
    pub candidate: Option<&'a CountedStatement<'a>>,
}

impl<'a> StatementPair<'a> {
    pub fn both(self) -> Option<(&'a CountedStatement<'a>, &'a CountedStatement<'a>)> {
        self.base.zip(self.candidate)
    }

    pub fn per_operation(self) -> [f64; 2] {
        [self.base, self.candidate].map(|side| side.map_or(0.0, |own| own.usage.per_operation))
    }

    /// The fewest and the most calls of a request, in the base and in the candidate.
    pub fn ranges(self) -> [[u64; 2]; 2] {
        [self.base, self.candidate].map(|side| side.map_or([0, 0], |own| own.usage.range))
    }
}

pub(super) struct CountedSide<'a> {
    pub counts: &'a CallCounts,
    pub operation: &'a CountedOperation,
    /// Without those that only keep a connection or a transaction going.
    pub statements: Vec<CountedStatement<'a>>,
    /// How many calls those others make in an operation.
    housekeeping: f64,
}

impl<'a> CountedSide<'a> {
    /// `services` are those whose calls can be read on both sides.
    pub fn new(counts: &'a CallCounts, operation: &'a CountedOperation, services: &[&str]) -> Self {
        let (mut counted, mut housekeeping) = (Vec::new(), 0.0);
        for usage in statements(operation).into_iter().filter(|usage| services.contains(&usage.service.as_str())) {
            if usage.is_housekeeping() {
                housekeeping += usage.per_operation;
                continue;
            }
            let calls = operation.requests.iter();
            let calls =
                calls.map(|request| request.calls.iter().filter(|call| usage.is(&call.statement)).collect()).collect();
            counted.push(CountedStatement { outline: StatementOutline::of(&usage.statement), usage, calls });
        }
        Self { counts, operation, statements: counted, housekeeping }
    }

    pub fn of_service(&self, service: &str) -> impl Iterator<Item = &CountedStatement<'a>> {
        self.statements.iter().filter(move |own| own.usage.service == service)
    }

    pub fn table(&self, service: &str, name: &str) -> Option<&'a CountedTable> {
        self.counts.tables.iter().find(|table| table.service == service && table.name == name)
    }
}

pub(super) struct ComparedOperation<'a> {
    pub name: &'a str,
    /// What sentences call the base.
    pub base_name: &'a str,
    pub base: &'a CountedSide<'a>,
    pub candidate: &'a CountedSide<'a>,
    /// In the candidate's order, and then those that it lacks.
    pub pairs: Vec<StatementPair<'a>>,
}

impl<'a> ComparedOperation<'a> {
    pub fn new(base: &'a CountedSide<'a>, candidate: &'a CountedSide<'a>, base_name: &'a str) -> Self {
        let mut scored = Vec::new();
        for (new, own) in candidate.statements.iter().enumerate() {
            for (old, other) in base.statements.iter().enumerate() {
                scored.extend(likeness(other, own).map(|score| (score, old, new)));
            }
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut pairs: Vec<_> =
            candidate.statements.iter().map(|own| StatementPair { base: None, candidate: Some(own) }).collect();
        let mut unmatched: Vec<_> = base.statements.iter().map(Some).collect();
        for (_, old, new) in scored {
            if pairs[new].base.is_none() {
                pairs[new].base = unmatched[old].take();
            }
        }
        pairs.extend(unmatched.into_iter().flatten().map(|own| StatementPair { base: Some(own), candidate: None }));
        Self { name: &candidate.operation.name, base_name, base, candidate, pairs }
    }

    /// Even in what is too slight to be listed.
    pub fn is_unchanged(&self) -> bool {
        let is_the_same = |pair: &StatementPair<'_>| {
            let [before, now] = pair.per_operation();
            before == now && pair.both().is_some_and(|(old, new)| old.usage.statement == new.usage.statement)
        };
        self.base.housekeeping == self.candidate.housekeeping && self.pairs.iter().all(is_the_same)
    }

    /// One that timing is left to judge.
    pub fn change(&self, pair: StatementPair<'_>, kind: CallChangeKind, sentence: String) -> CallChange {
        let statement = pair.candidate.or(pair.base).map(CountedStatement::statement).unwrap_or_default();
        let [base_per_operation, candidate_per_operation] = pair.per_operation();
        CallChange {
            operation: self.name.into(),
            base_statement: pair.base.map(|base| base.usage.statement.clone()).filter(|text| *text != statement.text),
            service: statement.service,
            statement: Some(statement.text),
            kind,
            base_per_operation,
            candidate_per_operation,
            sentence,
            base_rows: pair.base.and_then(|own| own.usage.rows_per_operation),
            candidate_rows: pair.candidate.and_then(|own| own.usage.rows_per_operation),
            ..CallChange::default()
        }
    }

    pub fn regression(&self, pair: StatementPair<'_>, kind: CallChangeKind, sentence: String) -> CallChange {
        CallChange { regression: true, ..self.change(pair, kind, sentence) }
    }
}

fn likeness(base: &CountedStatement<'_>, candidate: &CountedStatement<'_>) -> Option<f64> {
    if base.usage.service != candidate.usage.service {
        return None;
    } else if base.usage.statement == candidate.usage.statement {
        return Some(f64::INFINITY);
    }
    let is_as_often = base.usage.per_operation == candidate.usage.per_operation;
    // A statement that only a stray request sends must not take the place of one that all do.
    let are_usual = base.usage.per_operation > 0.0 && candidate.usage.per_operation > 0.0;
    Some(base.outline.likeness(&candidate.outline)? + f64::from(is_as_often) + 10.0 * f64::from(are_usual))
}
