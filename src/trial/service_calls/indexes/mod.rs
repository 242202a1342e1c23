//! Asks a database how it would run each statement that was seen, to find the filters that no index can serve.
//!
//! On a small table a planner scans whether there is an index or not. So the question is whether one could be used.

mod conditions;
mod mysql;
mod postgres;
mod tables;

use super::database_session::SqlEngine;
use super::tracer::ServiceFacts;
use crate::record::{CallCounts, CountedTable, Statement, TableScan, Unindexed};
use crate::trial::relayed::{SeenLogin, ServiceRelay};
use crate::trial::servers::deployment::Deployment;
use indexmap::IndexMap;
use std::collections::HashSet;
use std::time::{Duration, Instant};

const LONGEST_CHECK: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct IndexCheck {
    pub unindexed: Vec<Unindexed>,
    pub scans: IndexMap<Statement, Vec<TableScan>>,
    /// How many statements have no plan.
    pub unexplained: u64,
    /// Why Kneepoint could not connect.
    pub refusal: Option<String>,
}

impl Deployment<'_> {
    /// There are none if Kneepoint cannot log in, which the check of the indexes reports.
    pub(super) async fn count_tables(
        &self,
        relayed: &ServiceRelay,
        seen: &SeenLogin,
        counts: &CallCounts,
    ) -> Vec<CountedTable> {
        let Some(access) = self.database_access(relayed.position, seen) else { return Vec::new() };
        let Ok(mut session) = access.connect().await else { return Vec::new() };
        let calls =
            counts.operations.iter().flat_map(|operation| &operation.requests).flat_map(|request| &request.calls);
        let texts: HashSet<&str> = calls.map(|call| call.statement.text.as_str()).collect();
        let all_text = Vec::from_iter(texts).join(" ").to_lowercase();
        tables::count_all(&mut session, &relayed.service, &all_text).await
    }

    pub(super) async fn check_indexes(&self, relayed: &ServiceRelay, facts: &ServiceFacts) -> IndexCheck {
        let mut by_database: IndexMap<_, Vec<_>> = IndexMap::new();
        for (text, example) in &facts.examples {
            by_database.entry(SeenLogin::of(facts.protocol, example)).or_default().push((text, &example.sql));
        }
        let (mut check, began) = (IndexCheck::default(), Instant::now());
        check.unexplained = facts.with_filters.iter().filter(|text| !facts.examples.contains_key(*text)).count() as u64;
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
                let Some((scans, unindexed)) = found else {
                    check.unexplained += 1;
                    continue;
                };
                let largest = unindexed.into_iter().max_by_key(|found| found.table_rows);
                let statement = Statement { service: relayed.service.clone(), text: text.clone() };
                check.scans.insert(statement.clone(), scans);
                check.unindexed.extend(largest.map(|found| Unindexed { statement, ..found }));
            }
        }
        check
    }
}
