//! A statement that could use an index and no longer can. That takes the base's plan as proof: its silence about a
//! missing index may only mean that its tables are small.

use super::sides::{ComparedOperation, CountedSide, CountedStatement, StatementPair};
use crate::analysis::CallChange;
use crate::humanize::list;
use crate::record::{CallChangeKind, TableScan, Unindexed};
use regex::regex;

impl<'a> CountedSide<'a> {
    fn scans(&self, own: &CountedStatement<'_>) -> Option<&'a [TableScan]> {
        self.counts.scans.get(&own.statement()).map(Vec::as_slice)
    }

    fn unindexed(&self, own: &CountedStatement<'_>) -> Option<&'a Unindexed> {
        self.counts.unindexed.iter().find(|found| own.usage.is(&found.statement))
    }
}

impl ComparedOperation<'_> {
    pub(super) fn lost_index(&self, pair: StatementPair<'_>) -> Option<CallChange> {
        let (base, candidate) = pair.both()?;
        // What only some requests send may have been matched with another statement by chance.
        if candidate.usage.range[0] == 0 && base.usage.statement != candidate.usage.statement {
            return None;
        }
        let (what, table) = self
            .lost_for_the_filter(base, candidate)
            .or_else(|| self.lost_for_a_join(base, candidate))
            .or_else(|| self.lost_for_the_order(base, candidate))?;
        let sentence = format!(
            "{} sends `{}`, which can use an index in {} and now has none {what}. It reads through the table {table}, and \
             will slow down as that grows.",
            self.name,
            candidate.short(),
            self.base_name,
        );
        Some(self.regression(pair, CallChangeKind::MissingIndex, sentence))
    }

    /// What lacks an index, and in which table.
    fn lost_for_the_filter(
        &self,
        base: &CountedStatement<'_>,
        candidate: &CountedStatement<'_>,
    ) -> Option<(String, String)> {
        let (before, now) = (self.base.scans(base)?, self.candidate.scans(candidate)?);
        // With other data a join may begin at its other end, and so scan another table.
        if now.len() <= before.len() {
            return None;
        }
        let (old, new, service) = (&base.outline, &candidate.outline, &candidate.usage.service);
        let is_a_join = old.tables.len() > 1;
        if let Some(found) = self.candidate.unindexed(candidate) {
            let table = found.table.to_lowercase();
            // MySQL plans no further once the row at which a join begins is absent.
            let may_be_half_a_plan = is_a_join
                && (old.is_aggregate || base.rows().any(|rows| rows == 0))
                && (&old.tables, &old.filter) == (&new.tables, &new.filter)
                && !self.has_dropped_an_index(service, &table);
            let is_new = !may_be_half_a_plan && !self.base_scans(base, &table);
            return is_new.then(|| (needed_columns(found), found.table.clone()));
        }
        // However few rows the table has, an index did serve this very filter.
        let is_the_same = new.tables == old.tables && !old.filter.is_empty() && old.filter.is_subset(&new.filter);
        let scan = now.iter().find(|scan| scan.has_filter && !self.base_scans(base, &scan.table))?;
        (is_the_same && (!is_a_join || self.has_dropped_an_index(service, &scan.table)))
            .then(|| ("for its filter".into(), scan.table.clone()))
    }

    /// MySQL's plan of a join names the indexes of the joined columns as usable, though none picks the rows to begin with.
    /// It has no partial indexes, so there the tables themselves tell.
    fn lost_for_a_join(
        &self,
        base: &CountedStatement<'_>,
        candidate: &CountedStatement<'_>,
    ) -> Option<(String, String)> {
        let (old, new, service) = (&base.outline, &candidate.outline, &candidate.usage.service);
        if new.tables.len() < 2 || !old.filter.is_subset(&new.filter) {
            return None;
        }
        for name in &new.tables {
            let table = self.candidate.table(service, name)?;
            if !table.is_in_mysql || table.indexed_columns.iter().any(|column| new.filter.contains(column)) {
                return None;
            }
        }
        new.tables.iter().find_map(|table| {
            let mut indexed = self.base.table(service, table)?.indexed_columns.iter();
            let column = indexed.find(|column| picks_by(base, table, column) && picks_by(candidate, table, column))?;
            Some((format!("on {column}"), table.clone()))
        })
    }

    /// With this statement, or with one whose place a new join has taken.
    fn base_scans(&self, base: &CountedStatement<'_>, table: &str) -> bool {
        let scans_it = |own: &CountedStatement<'_>| {
            self.base.scans(own).unwrap_or_default().iter().any(|scan| scan.table == table)
        };
        let mut gone = self.pairs.iter().filter(|pair| pair.candidate.is_none()).filter_map(|pair| pair.base);
        scans_it(base) || (base.outline.tables.iter().all(|own| own != table) && gone.any(scans_it))
    }

    /// Whether a column has led one of a table's indexes, and leads none now.
    fn has_dropped_an_index(&self, service: &str, table: &str) -> bool {
        let both = self.base.table(service, table).zip(self.candidate.table(service, table));
        both.is_some_and(|(before, now)| before.indexed_columns.iter().any(|own| !now.indexed_columns.contains(own)))
    }

    fn lost_for_the_order(
        &self,
        base: &CountedStatement<'_>,
        candidate: &CountedStatement<'_>,
    ) -> Option<(String, String)> {
        let (outline, service) = (&candidate.outline, &candidate.usage.service);
        let (table, column) = (outline.tables.first()?, outline.sorted_by.as_ref()?);
        let is_indexed = |side: &CountedSide<'_>| Some(side.table(service, table)?.indexed_columns.contains(column));
        let scans_it = |scans: &[TableScan]| scans.iter().any(|scan| scan.table == *table);
        let sorts_the_table = outline.filter.is_empty() || self.candidate.scans(candidate).is_some_and(scans_it);
        let wants_the_first =
            outline.has_limit && base.outline.has_limit && base.outline.sorted_by == outline.sorted_by;
        (wants_the_first && sorts_the_table && is_indexed(self.base)? && !is_indexed(self.candidate)?)
            .then(|| (format!("to sort by {column}"), table.clone()))
    }

    /// A statement, or a filter of one, that is new and has no index.
    pub(super) fn new_without_index(&self, pair: StatementPair<'_>) -> Option<CallChange> {
        let candidate = pair.candidate.filter(|own| own.usage.per_operation > 0.0)?;
        let found = self.candidate.unindexed(candidate)?;
        let is_known = |base: &CountedStatement<'_>| {
            self.base.unindexed(base).is_some()
                || (base.outline.filter == candidate.outline.filter && base.outline.tables == candidate.outline.tables)
        };
        if pair.base.is_some_and(is_known) {
            return None;
        }
        let (name, statement, what) = (self.name, candidate.short(), needed_columns(found));
        let sentence = format!(
            "{name} now sends `{statement}`, which has no index {what} and reads through the table {}.",
            found.table
        );
        Some(self.change(pair, CallChangeKind::MissingIndex, sentence))
    }
}

/// Whether its filter compares that column, as it is, with a value.
fn picks_by(own: &CountedStatement<'_>, table: &str, column: &str) -> bool {
    let text = own.usage.statement.to_lowercase().replace(['"', '`'], "").replace(" as ", " ");
    let Some((tables, filter)) = text.split_once(" where ") else { return false };
    let is_its_name = |name: &str| name == table || format!("{tables} ").contains(&format!(" {table} {name} "));
    let mut comparisons = regex!(r"(?:(\w+)\.)?(\w+)(?: ?(?:=|<=?|>=?) ?| in ?\(| between )\?").captures_iter(filter);
    comparisons.any(|found| &found[2] == column && found.get(1).is_none_or(|name| is_its_name(name.as_str())))
}

fn needed_columns(found: &Unindexed) -> String {
    if found.columns.is_empty() { "for its filter".into() } else { format!("on {}", list(&found.columns)) }
}
