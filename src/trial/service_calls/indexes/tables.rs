//! What a table holds, as a sample of its rows shows.

use crate::trial::service_calls::database_session::{DatabaseSession, SqlEngine, number};

/// A smaller table is a list of kinds or settings, and stays small.
pub(super) const FEWEST_ROWS: u64 = 10;
/// A filter that keeps a larger share of its table gains little from an index.
pub(super) const MOST_KEPT: f64 = 0.26;
const SAMPLED_ROWS: u64 = 50_000;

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

/// Whether a typical value of a column picks few rows. A flag's does not, nor a status that most rows share.
pub(super) async fn picks_few_rows(session: &mut DatabaseSession, table: &str, column: &str) -> Option<bool> {
    let column = quoted(column, session.engine);
    let sample = format!("select {column} as v from {table} where {column} is not null limit {SAMPLED_ROWS}");
    let groups = format!("select count(*) as n from ({sample}) sample group by v");
    let sums = session.rows(&format!("select sum(n * n) as pairs, sum(n) as n from ({groups}) by_value")).await?;
    let (pairs, rows) = (number(&sums.first()?["pairs"])?, number(&sums.first()?["n"])?);
    Some(pairs <= MOST_KEPT * rows * rows)
}
