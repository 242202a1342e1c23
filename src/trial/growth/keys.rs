//! Chooses the columns that get new values, so that every unique key tells a row's copies apart.

use super::new_values::{self, NewValues};
use super::schema::{ColumnId, ColumnKind, SqlTable, UniqueKey, parents_first};
use super::sql::SqlResult;
use crate::record::LeftAloneKind;
use crate::trial::service_calls::database_session::{DatabaseSession, SqlEngine};
use std::collections::HashMap;

/// The columns that get new values of their own. Others change only by referring to these.
#[derive(Default)]
pub(super) struct ChangedKeys(pub HashMap<ColumnId, NewValues>);

/// One way in which a column of the table `t` changes.
pub(super) struct KeyChange<'a> {
    pub column: usize,
    pub values: &'a NewValues,
    /// The rank of a row's value among those of the column that it comes from, or NULL where it stays.
    pub rank: String,
    /// Whether a row's value changes.
    pub applies: String,
    /// What those two need in the `from`.
    pub join: String,
}

/// Leaves alone the tables whose keys cannot be made to differ, and those that then cannot either.
pub(super) async fn choose(
    session: &mut DatabaseSession,
    tables: &mut [SqlTable],
    factor: u32,
) -> SqlResult<ChangedKeys> {
    loop {
        let (mut changed, mut failures) = (ChangedKeys::default(), Vec::new());
        let growing: Vec<usize> = parents_first(tables).into_iter().filter(|&table| tables[table].grows()).collect();
        // These come first, since they make most other keys differ, in their own table and in those that refer to it.
        for &table in &growing {
            for (column, own) in tables[table].columns.iter().enumerate() {
                let is_key = tables[table].keys.iter().any(|key| key.is_primary && key.columns == [column]);
                if (is_key || own.is_identifier)
                    && own.references.is_empty()
                    && let Ok(values) = new_values::choose(session, &tables[table], column, factor).await?
                {
                    changed.0.insert(ColumnId { table, column }, values);
                }
            }
        }
        for &table in &growing {
            let mut keys: Vec<&UniqueKey> = tables[table].keys.iter().collect();
            keys.sort_by_key(|key| key.columns.len());
            for key in keys {
                if let Err(reason) = changed.make_differ(session, tables, table, key, factor).await? {
                    failures.push((table, reason));
                }
            }
        }
        if failures.is_empty() {
            return Ok(changed);
        }
        for (table, reason) in failures {
            tables[table].leave_alone(LeftAloneKind::CannotCopy, reason);
        }
    }
}

impl ChangedKeys {
    pub fn changes(&self, engine: SqlEngine, tables: &[SqlTable], table: usize) -> Vec<KeyChange<'_>> {
        let mut changes = Vec::new();
        for (column, own) in tables[table].columns.iter().enumerate().filter(|(_, own)| own.generated.is_none()) {
            let id = ColumnId { table, column };
            if let Some(values) = self.0.get(&id) {
                let (rank, applies) = (values.rank(own), values.changes.clone());
                changes.push(KeyChange { column, values, rank, applies, join: String::new() });
            }
            for reference in &own.references {
                let Some(origin) = self.origin(tables, reference.to, &mut vec![id]) else { continue };
                let (values, key, alias) = (&self.0[&origin], origin.of(tables), format!("m{}", changes.len()));
                let name = format!("t.{}", key.sql);
                let value =
                    if own.kind.is_text() && !key.kind.is_text() { engine.to_text(&name) } else { name.clone() };
                let join = format!(
                    " left join (select {value} as kneepoint_value, {} as kneepoint_rank from {} t group by {name}) {alias}
                      on {alias}.kneepoint_value = t.{} and {}",
                    values.rank(key),
                    tables[origin.table].source,
                    own.sql,
                    reference.condition.as_deref().unwrap_or("true")
                );
                let rank = format!("{alias}.kneepoint_rank");
                changes.push(KeyChange { column, values, applies: format!("{rank} is not null"), rank, join });
                if reference.condition.is_none() {
                    break;
                }
            }
        }
        changes
    }

    /// The column whose new values this one takes, through any number of references.
    fn origin(&self, tables: &[SqlTable], id: ColumnId, seen: &mut Vec<ColumnId>) -> Option<ColumnId> {
        if seen.contains(&id) || !tables[id.table].grows() {
            return None;
        }
        if self.0.contains_key(&id) {
            return Some(id);
        }
        seen.push(id);
        let mut certain = id.of(tables).references.iter().filter(|reference| reference.condition.is_none());
        certain.find_map(|reference| self.origin(tables, reference.to, seen))
    }

    /// Gives new values to as few of a key's columns as it takes. The inner error says why none can have any.
    async fn make_differ(
        &mut self,
        session: &mut DatabaseSession,
        tables: &[SqlTable],
        table: usize,
        key: &UniqueKey,
        factor: u32,
    ) -> SqlResult<Result<(), String>> {
        if self.differs(session, tables, table, key).await? {
            return Ok(Ok(()));
        }
        let mut candidates = Vec::new();
        for &column in &key.columns {
            let own = &tables[table].columns[column];
            if own.references.is_empty() && !self.0.contains_key(&ColumnId { table, column }) {
                let query = format!("select count(distinct {}) from {}", own.sql, tables[table].source);
                let values = if own.kind == ColumnKind::Other { 0 } else { session.count(&query).await? };
                candidates.push((own.kind == ColumnKind::Time, std::cmp::Reverse(values), column));
            }
        }
        // A column with few values is a kind, which the server's code knows by name.
        candidates.sort_unstable();
        let mut problem = None;
        for (.., column) in candidates {
            match new_values::choose(session, &tables[table], column, factor).await? {
                Ok(values) => drop(self.0.insert(ColumnId { table, column }, values)),
                Err(reason) => drop(problem.get_or_insert(reason)),
            }
            if self.differs(session, tables, table, key).await? {
                return Ok(Ok(()));
            }
        }
        // Some rows keep the key, but an expression in it may exempt them. The database will tell.
        if self.changes(session.engine, tables, table).iter().any(|change| key.columns.contains(&change.column)) {
            return Ok(Ok(()));
        }
        let problem = problem.unwrap_or("it refers only to tables that do not grow".into());
        Ok(Err(format!("its key {} must be unique, and {problem}", key.name)))
    }

    /// Whether each row that the key binds has a value in it that changes.
    async fn differs(
        &self,
        session: &mut DatabaseSession,
        tables: &[SqlTable],
        table: usize,
        key: &UniqueKey,
    ) -> SqlResult<bool> {
        let mut changes = self.changes(session.engine, tables, table);
        changes.retain(|change| key.columns.contains(&change.column));
        if key.is_primary && changes.iter().any(|change| change.join.is_empty()) {
            return Ok(true);
        }
        let mut query = format!("select count(*) from {} t", tables[table].source);
        query.extend(changes.iter().map(|change| change.join.as_str()));
        query += " where true";
        query.extend(key.conditions.iter().map(|condition| format!(" and {condition}")));
        query.extend(changes.iter().map(|change| format!(" and not ({})", change.applies)));
        Ok(session.count(&query).await? == 0)
    }
}
