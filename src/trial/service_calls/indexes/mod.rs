//! Asks a database how it would run each statement that was seen, to find the filters that no index can serve.
//!
//! On a small table a planner scans whether there is an index or not. So the question is whether one could be used.

mod conditions;
mod mysql;
mod postgres;

use super::database_session::{DatabaseSession, SqlEngine, number};
use super::relays::{SeenLogin, ServiceRelay};
use super::tracer::ServiceFacts;
use crate::record::{Statement, Unindexed};
use crate::trial::servers::deployment::Deployment;
use indexmap::IndexMap;
use std::time::{Duration, Instant};

/// A smaller table is a list of kinds or settings, and stays small.
const FEWEST_ROWS: u64 = 10;
/// A filter that keeps a larger share of its table gains little from an index.
const MOST_KEPT: f64 = 0.26;
const LONGEST_CHECK: Duration = Duration::from_secs(20);
const SAMPLED_ROWS: u64 = 50_000;

#[derive(Default)]
pub(super) struct IndexCheck {
    pub unindexed: Vec<Unindexed>,
    /// How many statements the database gave no plan for.
    pub unexplained: u64,
    /// Why Kneepoint could not connect.
    pub refusal: Option<String>,
}

impl Deployment<'_> {
    pub(super) async fn check_indexes(&self, relayed: &ServiceRelay, facts: &ServiceFacts) -> IndexCheck {
        let mut by_database: IndexMap<_, Vec<_>> = IndexMap::new();
        for (text, example) in &facts.examples {
            by_database.entry(SeenLogin::of(facts.protocol, example)).or_default().push((text, &example.sql));
        }
        let (mut check, began) = (IndexCheck::default(), Instant::now());
        for (seen, examples) in by_database {
            let Some(access) = self.database_access(relayed.position, &seen) else { continue };
            let mut session = match access.connect().await {
                Ok(session) => session,
                Err(reason) => {
                    check.refusal = Some(self.resolved.secrets.hide(&reason));
                    continue;
                }
            };
            for (text, sql) in examples {
                // With no table there is nothing to index, and a function that it calls had best be left alone.
                let upper = text.to_ascii_uppercase();
                if !upper.contains("FROM") && !upper.starts_with("UPDATE") {
                    continue;
                }
                if began.elapsed() > LONGEST_CHECK {
                    check.unexplained += 1;
                    continue;
                }
                let found = match session.engine {
                    SqlEngine::Postgres => postgres::unindexed(&mut session, sql).await,
                    SqlEngine::Mysql => mysql::unindexed(&mut session, sql).await,
                };
                check.unexplained += u64::from(found.is_none());
                let largest = found.into_iter().flatten().max_by_key(|found| found.table_rows);
                let statement = Statement { service: relayed.service.clone(), text: text.clone() };
                check.unindexed.extend(largest.map(|found| Unindexed { statement, ..found }));
            }
        }
        check
    }
}

fn quoted(name: &str, engine: SqlEngine) -> String {
    let quote = if engine == SqlEngine::Postgres { "\"" } else { "`" };
    format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
}

/// Counted, since new tables have no statistics. For a large one, `estimate` serves. `table` is quoted already.
async fn table_rows(session: &mut DatabaseSession, table: &str, estimate: f64) -> Option<u64> {
    let counted =
        session.ask(&format!("select count(*) from (select 1 from {table} limit {SAMPLED_ROWS}) sample")).await;
    let counted = number(&counted?)? as u64;
    Some(if counted < SAMPLED_ROWS { counted } else { counted.max(estimate as u64) })
}

/// Whether a typical value of a column picks few rows. A flag's does not, nor a status that most rows share.
async fn picks_few_rows(session: &mut DatabaseSession, table: &str, column: &str) -> Option<bool> {
    let column = quoted(column, session.engine);
    let sample = format!("select {column} as v from {table} where {column} is not null limit {SAMPLED_ROWS}");
    let groups = format!("select count(*) as n from ({sample}) sample group by v");
    let sums = session.rows(&format!("select sum(n * n) as pairs, sum(n) as n from ({groups}) by_value")).await?;
    let (pairs, rows) = (number(&sums.first()?["pairs"])?, number(&sums.first()?["n"])?);
    Some(pairs <= MOST_KEPT * rows * rows)
}
