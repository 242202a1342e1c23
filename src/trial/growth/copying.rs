//! Adds the copies to one database, and proves that they are valid.

use super::keys::ChangedKeys;
use super::schema::{ColumnId, ForeignKey, SqlTable};
use super::sql::{SqlResult, identifier};
use super::{catalog, mysql, names, postgres};
use crate::driver::{Effect, Failure};
use crate::trial::service_calls::database_session::{DatabaseSession, SqlEngine};
use crate::word_list::is_among;

/// The messages of other errors may quote a row, which can be a copy of production's.
const ERRORS_WITHOUT_VALUES: &str = "22001 23502 23505 23514 23P01 1048 1264 1406 3819 4025";
/// A full disk, no memory, or a lock that was not given up.
const ERRORS_OF_THE_SERVER: &str = "53100 53200 53400 55P03 40P01 57014 1021 1037 1038 1041 1114 1205 1213";

pub(super) struct RowCopier<'a> {
    pub session: &'a mut DatabaseSession,
    pub tables: &'a [SqlTable],
    pub keys: &'a ChangedKeys,
    pub factor: u32,
}

/// A table's original rows, set aside with the ranks of their keys.
struct OriginalRows {
    table: usize,
    name: String,
    insertion: String,
    /// For each foreign key, the rows that broke it already.
    orphans: Vec<u64>,
}

impl RowCopier<'_> {
    /// Gives the tables that could not be copied, each with the reason. The database is of no use if there is any.
    pub async fn copy_all(&mut self) -> SqlResult<Vec<(usize, String)>> {
        let (mut originals, mut failures) = (Vec::new(), Vec::new());
        // The ranks are those among the original rows, so no table may have grown yet.
        for table in (0..self.tables.len()).filter(|&table| self.tables[table].grows()) {
            match self.set_aside(table).await {
                Ok(rows) => originals.push(rows),
                Err(failure) => failures.push((table, reason_of(failure)?)),
            }
        }
        for rows in &originals {
            if let Err(failure) = self.copy(rows).await {
                failures.push((rows.table, reason_of(failure)?));
                if self.session.engine == SqlEngine::Mysql {
                    // It may have failed under a trigger's own settings.
                    self.session.execute_all(&mysql::SETTINGS).await?;
                }
            }
        }
        if failures.is_empty() {
            for rows in &originals {
                failures.extend(self.flaw(rows).await?.map(|flaw| (rows.table, flaw)));
            }
            self.move_free_sequences().await?;
        }
        Ok(failures)
    }

    async fn set_aside(&mut self, position: usize) -> SqlResult<OriginalRows> {
        let (engine, table) = (self.session.engine, &self.tables[position]);
        let changes = self.keys.changes(engine, self.tables, position);
        let (mut kept, mut names, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (number, column) in table.columns.iter().enumerate().filter(|(_, column)| column.generated.is_none()) {
            let (old, mut cases) = (format!("c{number}"), String::new());
            kept.push(format!("t.{} as {old}", column.sql));
            for (at, change) in changes.iter().enumerate().filter(|(_, change)| change.column == number) {
                kept.push(format!("{} as r{at}", change.rank));
                let new = change.values.formula(engine, column.kind, &old, &format!("r{at}"));
                cases += &format!("when r{at} is not null then {new} ");
            }
            names.push(column.sql.as_str());
            values.push(if cases.is_empty() { old } else { format!("case {cases}else {old} end") });
        }
        let (kept, names, values, copies) = (kept.join(", "), names.join(", "), values.join(", "), self.factor - 1);
        // Copy after copy, each in the order of the original, as the rows would have come in over time.
        let (name, order, rows) = match engine {
            SqlEngine::Postgres => {
                let name = format!("pg_temp.kneepoint_rows_{position}");
                let rows = format!(
                    "overriding system value select {values} from generate_series(1::bigint, {copies}) k
                     cross join lateral (select * from {name} where k > 0 offset 0) originals"
                );
                (name, "t.tableoid, t.ctid".to_owned(), rows)
            }
            SqlEngine::Mysql => {
                let name = format!("{}.kneepoint_rows_{position}", identifier(&table.schema));
                let rows = format!(
                    "select {values} from (with recursive copies (k) as
                       (select 1 union all select k + 1 from copies where k < {copies}) select k from copies) numbers
                     straight_join {name}"
                );
                (name, table.own_key().map_or("null".into(), |key| format!("t.{}", table.columns[key].sql)), rows)
            }
        };
        let joins: String = changes.iter().map(|change| change.join.as_str()).collect();
        let source = &table.source;
        self.session
            .execute(&format!("create temporary table {name} as select {kept} from {source} t{joins} order by {order}"))
            .await?;
        let mut orphans = Vec::new();
        for key in &table.foreign_keys {
            orphans.push(self.count_orphans(table, key).await?);
        }
        Ok(OriginalRows {
            table: position,
            name,
            insertion: format!("insert into {} ({names}) {rows}", table.sql),
            orphans,
        })
    }

    async fn copy(&mut self, rows: &OriginalRows) -> SqlResult<()> {
        let table = &self.tables[rows.table];
        let suspension = match self.session.engine {
            SqlEngine::Postgres => {
                postgres::suspension(self.session, table, table.rows * u64::from(self.factor - 1)).await?
            }
            SqlEngine::Mysql => mysql::suspension(self.session, table).await?,
        };
        self.session.execute_all(&suspension.before).await?;
        self.session.execute(&rows.insertion).await?;
        self.session.execute_all(&suspension.after).await?;
        self.session.execute(&format!("drop table {}", rows.name)).await?;
        // MySQL moves its own counters.
        for (column, own) in table.columns.iter().enumerate() {
            if let (Some(sequence), Some(highest)) =
                (&own.sequence, self.highest(ColumnId { table: rows.table, column }))
            {
                self.session.execute(&postgres::move_sequence(sequence, highest)).await?;
            }
        }
        Ok(())
    }

    fn highest(&self, id: ColumnId) -> Option<i128> {
        self.keys.0.get(&id)?.highest(self.factor)
    }

    /// The database itself has enforced every constraint but the foreign keys.
    async fn flaw(&mut self, rows: &OriginalRows) -> SqlResult<Option<String>> {
        let (table, factor) = (&self.tables[rows.table], u64::from(self.factor));
        if self.session.count(&format!("select count(*) from {}", table.source)).await? < table.rows * factor {
            return Ok(Some("the database did not keep its copies".into()));
        }
        for (key, before) in table.foreign_keys.iter().zip(&rows.orphans) {
            if self.count_orphans(table, key).await? > before * factor {
                return Ok(Some(format!("its copies would break the foreign key {}", key.name)));
            }
        }
        Ok(None)
    }

    async fn count_orphans(&mut self, table: &SqlTable, key: &ForeignKey) -> SqlResult<u64> {
        let (parent, mut filled, mut equal) = (&self.tables[key.parent], String::new(), Vec::new());
        for &(own, other) in &key.pairs {
            filled += &format!("t.{} is not null and ", table.columns[own].sql);
            equal.push(format!("p.{} = t.{}", parent.columns[other].sql, table.columns[own].sql));
        }
        let has_parent = format!("exists (select 1 from {} p where {})", parent.source, equal.join(" and "));
        self.session.count(&format!("select count(*) from {} t where {filled}not {has_parent}", table.source)).await
    }

    /// One that is named after no table, such as `hibernate_sequence`, may serve any whose key has no default.
    async fn move_free_sequences(&mut self) -> SqlResult<()> {
        for sequence in catalog::read_free_sequences(self.session).await? {
            let is_named =
                |table: &SqlTable| table.sql != sequence.sql && names::is_named_after(&sequence.name, &table.name);
            let (is_of_any, mut highest) = (!self.tables.iter().any(is_named), None);
            for (position, table) in self.tables.iter().enumerate().filter(|(_, table)| is_of_any || is_named(table)) {
                let key = table.own_key().filter(|&key| !table.columns[key].is_automatic);
                highest = highest.max(key.and_then(|column| self.highest(ColumnId { table: position, column })));
            }
            let Some(highest) = highest else { continue };
            let statement = match self.session.engine {
                SqlEngine::Postgres => postgres::move_sequence(&sequence.sql, highest),
                SqlEngine::Mysql => mysql::move_sequence(&sequence, highest),
            };
            // One that cannot count so far gives out no such keys.
            if let Err(failure) = self.session.execute(&statement).await {
                reason_of(failure)?;
            }
        }
        Ok(())
    }
}

/// An error is one that does not lie with the table.
pub(super) fn reason_of(failure: Failure) -> SqlResult<String> {
    let cause = failure.cause.to_string();
    let code = cause.rsplit(' ').next().unwrap_or_default();
    if failure.effect != Effect::None || is_among(code, ERRORS_OF_THE_SERVER) {
        return Err(failure);
    }
    let is_syntax_or_access = cause.starts_with("postgres 42") || is_among(code, "1044 1064 1142 1227");
    let message = match code {
        "1062" => "a unique value was repeated",
        _ if is_syntax_or_access || is_among(code, ERRORS_WITHOUT_VALUES) => {
            failure.detail.split("; ").next().unwrap_or_default()
        }
        _ => return Ok(format!("the database refused its copies with the error {code}")),
    };
    Ok(format!("the database refused its copies: {message}"))
}

/// About what a table's rows take on the disk, with their indexes.
pub(super) async fn estimate_bytes(session: &mut DatabaseSession, table: &SqlTable) -> SqlResult<u64> {
    const FOR_A_ROW: u64 = 30;
    const FOR_AN_INDEX_ENTRY: u64 = 45;
    let row = match session.engine {
        SqlEngine::Postgres => "pg_column_size(t.*)".to_owned(),
        SqlEngine::Mysql => {
            let lengths = table.columns.iter().map(|column| format!("coalesce(length({}), 0)", column.sql));
            lengths.collect::<Vec<_>>().join(" + ")
        }
    };
    let data = session.count(&format!("select sum({row}) from {} t", table.source)).await?;
    // Pages are not full.
    Ok(data + data / 4 + table.rows * (FOR_A_ROW + FOR_AN_INDEX_ENTRY * table.indexes))
}
