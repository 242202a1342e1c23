//! What a table holds, as a sample of its rows shows.

use crate::record::CountedTable;
use crate::trial::service_calls::database_session::{DatabaseSession, SqlEngine, number};
use indexmap::IndexMap;
use std::time::{Duration, Instant};

/// A smaller table is a list of kinds or settings, and stays small.
pub(super) const FEWEST_ROWS: u64 = 10;
/// A filter that keeps a larger share of its table gains little from an index.
pub(super) const MOST_KEPT: f64 = 0.26;
const SAMPLED_ROWS: u64 = 50_000;
/// Tables that no statement names are counted only within this time.
const FOR_UNUSED_TABLES: Duration = Duration::from_millis(300);
/// Each table with the first column of each of its indexes, and with none.
const TABLES_OF_POSTGRES: &str = "select nspname::text as schema_name, relname::text as name, attname::text as first_column \
    from pg_class c join pg_namespace n on n.oid = relnamespace left join pg_index on indrelid = c.oid \
    left join pg_attribute on attrelid = c.oid and attnum = indkey[0] \
    where relkind in ('r', 'p', 'm') and nspname not in ('pg_catalog', 'information_schema')";
const TABLES_OF_MYSQL: &str = "select table_schema as schema_name, table_name as name, column_name as first_column \
    from information_schema.statistics where table_schema = database() and seq_in_index = 1 \
    union all select table_schema, table_name, null from information_schema.tables \
    where table_schema = database() and table_type = 'BASE TABLE'";

pub(super) fn quoted(name: &str, engine: SqlEngine) -> String {
    let quote = if engine == SqlEngine::Postgres { "\"" } else { "`" };
    format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
}

/// Counted, since new tables have no statistics. For a large one, `estimate` serves. `table` is quoted already.
pub(super) async fn table_rows(session: &mut DatabaseSession, table: &str, estimate: f64) -> Option<u64> {
    let counted =
        session.ask(&format!("select count(*) from (select 1 from {table} limit {SAMPLED_ROWS}) sample")).await;
    let counted = number(&counted?)? as u64;
    Some(if counted < SAMPLED_ROWS { counted } else { counted.max(estimate as u64) })
}

/// `statements` is the text of all that were sent, in lower case.
pub(super) async fn count_all(session: &mut DatabaseSession, service: &str, statements: &str) -> Vec<CountedTable> {
    let listing = if session.engine == SqlEngine::Postgres { TABLES_OF_POSTGRES } else { TABLES_OF_MYSQL };
    let mut tables: IndexMap<String, CountedTable> = IndexMap::new();
    for row in session.rows(listing).await.unwrap_or_default() {
        let [schema, name] = ["schema_name", "name"].map(|key| row[key].as_str().unwrap_or_default());
        let table = tables.entry([schema, name].map(|part| quoted(part, session.engine)).join(".")).or_default();
        (table.service, table.name) = (service.into(), name.to_lowercase());
        table.is_in_mysql = session.engine == SqlEngine::Mysql;
        table.indexed_columns.extend(row["first_column"].as_str().map(str::to_lowercase));
    }
    let began = Instant::now();
    for (whole_name, table) in &mut tables {
        if statements.contains(&table.name) || began.elapsed() < FOR_UNUSED_TABLES {
            table.rows = table_rows(session, whole_name, 0.0).await;
        }
    }
    tables.into_values().collect()
}

/// Whether a typical value of a column picks few rows. A flag's does not, nor a status that most rows share.
pub(super) async fn picks_few_rows(session: &mut DatabaseSession, table: &str, column: &str) -> Option<bool> {
    let column = quoted(column, session.engine);
    let sample = format!("select {column} as v from {table} where {column} is not null limit {SAMPLED_ROWS}");
    let groups = format!("select count(*) as n from ({sample}) sample group by v");
    let sums = session.rows(&format!("select sum(n * n) as pairs, sum(n) as n from ({groups}) by_value")).await?;
    let (pairs, rows) = (number(&sums.first()?["pairs"])?, number(&sums.first()?["n"])?);
    Some(pairs <= MOST_KEPT * rows * rows)
}
