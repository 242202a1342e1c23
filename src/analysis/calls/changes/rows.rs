//! A statement that returns many times the rows, and not because its tables hold more.

use super::sides::{ComparedOperation, CountedSide, CountedStatement, StatementPair};
use crate::analysis::CallChange;
use crate::humanize::{counted, grouped};
use crate::record::CallChangeKind;
use regex::regex;
use std::collections::HashSet;

const MANY_TIMES: f64 = 5.0;
/// Fewer are what a join with a row's own few children brings.
const FEWEST_ADDED_ROWS: f64 = 20.0;

impl ComparedOperation<'_> {
    pub(super) fn many_more_rows(&self, pair: StatementPair<'_>) -> Option<CallChange> {
        let (base, candidate) = pair.both()?;
        let [calls_before, calls_now] = pair.per_operation();
        // Where the calls differ too, a loop has come or gone, and that is the change.
        if !candidate.outline.reads_rows() || !candidate.count_repeats() || calls_before != calls_now {
            return None;
        }
        let (name, statement) = (self.name, candidate.short());
        let (before, now) = (base.usage.rows_per_operation?, candidate.usage.rows_per_operation?);
        let rows = format!("{}, where {} fetches {}", counted(now as u64, "row"), self.base_name, grouped(before));
        let sentence = if has_lost_its_limit(base, candidate) && now >= before && now > calls_now {
            format!(
                "{name} has lost the limit of `{statement}`. It fetches {rows}, and will fetch more as the data grows."
            )
        } else if self.returns_many_times_more(base, candidate) == Some(true) {
            format!("{name} fetches {rows}, with `{statement}`.")
        } else {
            return None;
        };
        Some(self.regression(pair, CallChangeKind::ManyRows, sentence))
    }

    /// `None` if the sizes of its tables are not known.
    fn returns_many_times_more(&self, base: &CountedStatement<'_>, candidate: &CountedStatement<'_>) -> Option<bool> {
        let (before, now, service) = (base.rows().max()? as f64, candidate.rows().min()? as f64, &base.usage.service);
        let values = |own: &CountedStatement<'_>| -> HashSet<u64> {
            own.calls.iter().flatten().map(|call| call.values_hash).collect()
        };
        let may_have_a_higher_limit = candidate.outline.has_limit && values(base).is_disjoint(&values(candidate));
        if base.outline.picks_the_same_rows(&candidate.outline) && !may_have_a_higher_limit {
            return Some(false);
        }
        let mut growth = None;
        for table in &base.outline.tables {
            let rows = |side: &CountedSide<'_>| Some(side.table(service, table)?.rows? as f64);
            if let Some((old, new)) = rows(self.base).zip(rows(self.candidate)) {
                growth = Some((new / old.max(1.0)).max(growth.unwrap_or(1.0)));
            }
        }
        // One join may have taken the place of two queries.
        let [all_before, all_now] = [self.base, self.candidate]
            .map(|side| side.of_service(service).filter_map(|any| any.usage.rows_per_operation).sum::<f64>());
        let added = now - before;
        Some(
            before > 0.0
                && now >= MANY_TIMES * before * growth?
                && added >= FEWEST_ADDED_ROWS
                && all_now - all_before >= added / 2.0,
        )
    }
}

/// With no new filter that could bound its rows instead.
fn has_lost_its_limit(base: &CountedStatement<'_>, candidate: &CountedStatement<'_>) -> bool {
    let (before, now) = (&base.outline, &candidate.outline);
    // The look-up of one row drops its limit when it takes that row's children along, or a list of keys.
    let is_a_look_up = !before.filter.is_empty() && base.usage.rows_per_operation <= Some(base.usage.per_operation);
    let has_a_list =
        |own: &CountedStatement<'_>| regex!(r"(?i)\b(in|any) ?\((array\[)?\?").is_match(&own.usage.statement);
    let asks_for_more = now.tables.len() > before.tables.len() || (has_a_list(candidate) && !has_a_list(base));
    before.has_limit
        && !now.has_limit
        && !(is_a_look_up && asks_for_more)
        && now.filter.is_subset(&before.filter)
        && (now.tables.first(), now.is_aggregate) == (before.tables.first(), before.is_aggregate)
}
