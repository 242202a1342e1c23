//! A statement that starts to repeat. One that repeats more often only because there is more data does not count.

use super::sides::{ComparedOperation, CountedSide, CountedStatement, StatementPair};
use crate::analysis::CallChange;
use crate::analysis::calls::causes::{REPEATS, repeated_call};
use crate::humanize::{counted, grouped};
use crate::record::CallChangeKind;
use regex::regex;

/// Two calls after a result of two rows may well be written out by hand.
const FEWEST_FOR_EACH_ROW: f64 = 3.0;
const LONGEST_PARENT: usize = 60;

impl<'a> ComparedOperation<'a> {
    pub(super) fn new_repeat(&self, pair: StatementPair<'a>) -> Option<CallChange> {
        let own = pair.candidate?;
        let round_trips = own.usage.round_trips_per_operation;
        let are_pipelined = own.round_trips().zip(&own.calls).any(|(trips, calls)| 2 * trips < calls.len());
        if round_trips < FEWEST_FOR_EACH_ROW || are_pipelined {
            return None;
        }
        let before = most_round_trips(pair.base) + self.taken_over(own);
        let parent = self.parent(own, round_trips - pair.per_operation()[0]);
        let parent_statement = parent.and_then(|parent| parent.candidate);
        let follows_the_rows = parent_statement
            .is_some_and(|parent| parent.rows().zip(&own.calls).all(|(rows, calls)| rows == calls.len() as u64));
        let is_a_loop = match parent {
            Some(_) => round_trips - before >= 2.0,
            None => {
                before < REPEATS
                    && round_trips - before >= FEWEST_FOR_EACH_ROW
                    && repeated_call(self.candidate.operation, &own.usage).is_some()
            }
        };
        let growth = match parent.filter(|parent| follows_the_rows && parent.base.is_some()) {
            Some(parent) => growth_of_rows(parent)?,
            None => self.growth_of_other_rows(own)?,
        };
        let count_repeats = own.count_repeats() || (follows_the_rows && own.calls.len() as f64 >= FEWEST_FOR_EACH_ROW);
        if !is_a_loop || !count_repeats || round_trips < 2.0 * before * growth || self.table_was_empty(pair) {
            return None;
        }
        Some(self.regression(pair, CallChangeKind::RepeatedCall, self.repeat_in_words(own, parent_statement, before)))
    }

    /// The statement for each of whose rows it runs, or runs once more than it did.
    fn parent(&self, own: &CountedStatement<'_>, added: f64) -> Option<StatementPair<'a>> {
        let is_own = |pair: &&StatementPair<'_>| pair.candidate.is_some_and(|other| other.usage == own.usage);
        let earlier: Vec<_> = self.pairs.iter().take_while(|pair| !is_own(pair)).copied().collect();
        let find = |fits: &dyn Fn(&CountedStatement<'_>) -> bool| {
            earlier.iter().copied().rfind(|pair| pair.candidate.is_some_and(fits))
        };
        find(&|other| Some(&other.usage.statement) == own.usage.for_each_row_of.as_ref())
            .or_else(|| find(&|other| added >= FEWEST_FOR_EACH_ROW && other.usage.rows_per_operation == Some(added)))
    }

    /// The calls of another loop of the base that this one stands in for: after a rename, or a move to a cache.
    fn taken_over(&self, own: &CountedStatement<'_>) -> f64 {
        let mut most = 0.0_f64;
        for pair in &self.pairs {
            let [before, now] = pair.per_operation();
            let Some(other) = pair.base.filter(|_| before - now >= FEWEST_FOR_EACH_ROW) else { continue };
            let table = other.outline.tables.first();
            let is_still_used = |table| self.candidate.statements.iter().any(|any| any.outline.tables.contains(table));
            let stands_in = if other.usage.service == own.usage.service {
                table == own.outline.tables.first() || !table.is_some_and(is_still_used)
            } else {
                own.outline.is_of_a_cache
            };
            if stands_in {
                most = most.max(most_round_trips(Some(other)) - now);
            }
        }
        most
    }

    fn growth_of_other_rows(&self, own: &CountedStatement<'_>) -> Option<f64> {
        let mut most = 1.0_f64;
        for pair in self.pairs.iter().take_while(|pair| pair.candidate.is_some_and(|other| other.usage != own.usage)) {
            most = most.max(growth_of_rows(*pair)?);
        }
        Some(most)
    }

    /// Then the base may have the same loop, with nothing to run it for. A loop of inserts fills its table itself.
    fn table_was_empty(&self, pair: StatementPair<'_>) -> bool {
        let (None, Some(own)) = (pair.base, pair.candidate) else { return false };
        let rows = |side: &CountedSide<'_>| side.table(&own.usage.service, own.outline.tables.first()?)?.rows;
        own.outline.verb != "insert" && rows(self.base) == Some(0) && rows(self.candidate) > Some(0)
    }

    fn repeat_in_words(
        &self,
        own: &CountedStatement<'_>,
        parent: Option<&CountedStatement<'_>>,
        before: f64,
    ) -> String {
        let (name, base, service, statement) = (self.name, self.base_name, &own.usage.service, own.short());
        let [in_base, in_candidate] = [self.base, self.candidate]
            .map(|side| side.of_service(service).map(|any| any.usage.per_operation).sum::<f64>());
        if in_candidate <= in_base {
            let trips = counted(own.usage.round_trips_per_operation as u64, "round trip");
            let before = if before > 0.0 { grouped(before) } else { "none".into() };
            return format!("{name} sends `{statement}` to {service} in {trips}, where {base} takes {before}.");
        }
        let calls = if own.outline.is_sql { "queries".into() } else { format!("calls to {service}") };
        let how = match parent {
            Some(parent) => format!("once for each row of `{}`", up_to_its_table(parent.short())),
            None => format!("{} times in a row", grouped(own.usage.per_operation)),
        };
        let [in_base, in_candidate] = [in_base, in_candidate].map(grouped);
        format!("{name} makes {in_candidate} {calls}, where {base} makes {in_base}. New, {how}: `{statement}`.")
    }
}

/// The table tells a reader which query is meant, and a long tail would bury the statement that matters.
fn up_to_its_table(statement: String) -> String {
    match regex!(r"(?i)^.*? from \S+ ").find(&statement) {
        Some(start) if statement.len() > LONGEST_PARENT => format!("{}…", start.as_str()),
        _ => statement,
    }
}

fn most_round_trips(statement: Option<&CountedStatement<'_>>) -> f64 {
    statement.and_then(|own| own.round_trips().max()).unwrap_or(0) as f64
}

/// The factor by which a statement's rows grew, and at least 1. `None` if the base got none, and so ran no loop over them.
fn growth_of_rows(pair: StatementPair<'_>) -> Option<f64> {
    let rows = |side: Option<&CountedStatement<'_>>| side?.usage.rows_per_operation;
    match (rows(pair.base), rows(pair.candidate)) {
        (Some(before), Some(now)) if now > before => (before > 0.0).then(|| now / before),
        _ => Some(1.0),
    }
}
