//! How the calls of two builds differ. Counts have no noise, so some differences are a regression by themselves.

mod acceptance;
mod connections;
mod each;
mod indexes;
mod ordinary;
mod outline;
mod repeats;
mod rows;
mod sides;
#[cfg(test)]
pub(crate) mod tests;
mod visibility;

use crate::analysis::{CallChange, Warning};
use crate::humanize::{counted, cut};
use crate::record::{Acceptance, CallChangeKind, CallCounts, CountedOperation, Run, Unseen};
use outline::StatementOutline;
use sides::{ComparedOperation, CountedSide};
use std::collections::HashSet;
use visibility::not_compared;

/// A sentence names this many changes, and counts the rest.
const MOST_IN_A_SENTENCE: usize = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct CallComparison {
    /// The regressions first.
    pub changes: Vec<CallChange>,
    /// Those that worked on both sides.
    pub operations: Vec<String>,
    /// The services whose calls could be read on both sides.
    pub services: Vec<String>,
    /// Those whose connections could be seen.
    relayed: Vec<String>,
    /// The databases that gave no plans to one of the sides.
    without_plans: Vec<String>,
    /// Something differs, though perhaps too little to be listed.
    pub has_differences: bool,
    /// The operations whose loss of time is what their accepted changes cost.
    pub accepted_slower: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl CallComparison {
    /// It is empty unless both have been counted. `base_name` is what its sentences call the base.
    pub fn between([base, candidate]: [&Run; 2], base_name: &str) -> Self {
        match (&base.counts, &candidate.counts) {
            (Some(before), Some(now)) => Self::of([before, now], &candidate.config.acceptances, &cut(base_name, 60)),
            _ => Self::default(),
        }
    }

    fn of(sides @ [base, candidate]: [&CallCounts; 2], acceptances: &[Acceptance], base_name: &str) -> Self {
        let mut all = Self::default();
        for (name, side) in [("base", base), ("candidate", candidate)] {
            if let Some(why) = &side.failure {
                let gist =
                    why.lines().next().unwrap_or_default().trim_end_matches(" Its last output:").trim_end_matches('.');
                all.warnings.push(not_compared(format!("The calls of the {name} could not be counted: {gist}.")));
                return all;
            }
        }
        let (relayed, readable) = (visibility::relayed(sides), visibility::readable(sides));
        all.warnings = visibility::warnings(sides);
        [all.services, all.relayed] =
            [&readable, &relayed].map(|names| names.iter().map(|name| name.to_string()).collect());
        for unseen in base.unseen.iter().chain(&candidate.unseen) {
            if let Unseen::NoLogin { service, .. } = unseen {
                all.without_plans.push(service.clone());
            }
        }
        let mut compared = Vec::new();
        for now in &candidate.operations {
            let Some(before) = base.operations.iter().find(|before| before.name == now.name) else { continue };
            if let Some(warning) = failed([before, now]) {
                all.warnings.push(warning);
                continue;
            }
            let (old, new) = (CountedSide::new(base, before, &readable), CountedSide::new(candidate, now, &readable));
            let operation = ComparedOperation::new(&old, &new, base_name);
            let mut changes = operation.changes(&relayed, &readable);
            operation.add_those_of_single_values(&readable, &mut changes);
            all.changes.extend(changes);
            all.has_differences |= !operation.is_unchanged();
            if !relayed.is_empty() {
                all.operations.push(now.name.clone());
            }
            compared.push([before, now]);
        }
        let could_show = |own: &&Acceptance| all.has_compared(&own.operation, &own.service, own.kind);
        let applying: Vec<&Acceptance> = acceptances.iter().filter(could_show).collect();
        all.warnings.extend(acceptance::apply(&applying, &mut all.changes));
        all.changes.sort_by_key(|change| (!change.regression, !change.accepted, change.kind));
        for operation @ [_, now] in compared {
            let accepted: Vec<_> =
                all.changes.iter().filter(|change| change.accepted && change.operation == now.name).collect();
            if !accepted.is_empty() && acceptance::accounts_for_the_time(&accepted, operation) {
                all.accepted_slower.push(now.name.clone());
            }
        }
        all
    }

    /// Whether it is a regression whatever timing says.
    pub fn decides(&self) -> bool {
        self.changes.iter().any(|change| change.regression)
    }

    /// Whether it would have such a change, if the two differed in that.
    pub fn has_compared(&self, operation: &str, service: &str, kind: CallChangeKind) -> bool {
        let services = if kind == CallChangeKind::NewConnections { &self.relayed } else { &self.services };
        let lacks_plans = kind == CallChangeKind::MissingIndex && self.without_plans.iter().any(|name| name == service);
        self.operations.iter().any(|name| name == operation)
            && services.iter().any(|name| name == service)
            && !lacks_plans
    }

    /// The first few changes, or only the regressions if there are any. What several operations share is said once.
    pub fn in_words(&self) -> Option<String> {
        let mut said = HashSet::new();
        let telling = self.changes.iter().filter(|change| change.regression || !self.decides());
        let telling =
            telling.filter(|change| said.insert((change.kind, &change.service, &change.statement, change.accepted)));
        let mut sentences: Vec<String> =
            telling.take(MOST_IN_A_SENTENCE).map(|change| change.sentence.clone()).collect();
        sentences.first()?;
        match self.changes.len() - sentences.len() {
            0 => {}
            1 => sentences.push("1 more change of calls is listed.".into()),
            rest => sentences.push(format!("{} of calls are listed.", counted(rest as u64, "more change"))),
        }
        Some(sentences.join(" "))
    }
}

impl CallChange {
    /// Whether it is the same change, as a third build shows it, which may word the statement in its own way.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let [own, others] =
            [self, other].map(|change| StatementOutline::of(change.statement.as_deref().unwrap_or_default()));
        let is_alike = own.likeness(&others).is_some() && own.tables.first() == others.tables.first();
        (&self.operation, &self.service, self.kind, self.regression)
            == (&other.operation, &other.service, other.kind, other.regression)
            && (self.statement == other.statement || is_alike)
    }
}

fn failed(sides @ [base, candidate]: [&CountedOperation; 2]) -> Option<Warning> {
    let (whose, side) = match sides.map(|side| side.requests.is_empty()) {
        [true, true] => ("on both sides", candidate),
        [true, false] => ("in the base", base),
        [false, true] => ("in the candidate", candidate),
        [false, false] => return None,
    };
    let why = cut(side.error.as_deref().unwrap_or("no request succeeded"), 200);
    Some(not_compared(format!(
        "The calls of {} were not compared, since it failed {whose}: {}.",
        side.name,
        why.trim_end_matches('.')
    )))
}

impl ComparedOperation<'_> {
    fn changes(&self, relayed: &[&str], readable: &[&str]) -> Vec<CallChange> {
        let mut changes = Vec::new();
        for &pair in &self.pairs {
            let before = changes.len();
            changes.extend(self.new_repeat(pair));
            changes.extend(self.lost_index(pair).or_else(|| self.new_without_index(pair)));
            changes.extend(self.many_more_rows(pair));
            if changes.len() == before {
                changes.extend(self.ordinary_change(pair));
            }
        }
        changes.extend(
            relayed
                .iter()
                .filter_map(|service| self.new_connections(service).or_else(|| self.more_connections(service))),
        );
        changes.extend(readable.iter().flat_map(|service| self.open_transactions(service)));
        changes.extend(self.serial_calls());
        changes
    }
}
