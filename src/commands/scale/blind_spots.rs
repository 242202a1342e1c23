//! Where a flat cost says nothing, because what was varied did not reach the operation.

use super::observations::OperationTrials;
use super::sizes::Dimension;
use crate::analysis::calls::words::unseen;
use crate::record::{CallCounts, DataGrowth, GrownTable, LeftAloneKind, Run, Statement, Unseen};
use serde_json::Value;

/// Why the sizes made no difference to the server, if its calls show that.
pub fn not_reached(runs: &[Run], over: &Dimension, data: Option<&DataGrowth>) -> Option<String> {
    let counts = runs[0].counts.as_ref()?;
    let not_seen = &counts.unseen;
    if let Some(delayed) = over.delayed_service() {
        let is_bypass = |what: &&Unseen| match what {
            Unseen::NotConnected { service } | Unseen::Bypassed { service } | Unseen::NoRelay { service } => {
                service == delayed
            }
            _ => false,
        };
        return Some(format!(
            "The delay did not reach the server's calls. {}",
            unseen(not_seen.iter().find(is_bypass)?)
        ));
    }
    let mut why = None;
    for table in data?.tables.iter().filter(|table| table.left_alone.is_none()) {
        if is_behind_a_proxy(&table.service, counts) {
            return None;
        }
        let is_unused = |what: &&Unseen| matches!(what, Unseen::NotConnected { service } if *service == table.service);
        why = Some(not_seen.iter().find(is_unused)?);
    }
    Some(format!("The server does not use the data that was grown. {}", unseen(why?)))
}

/// The server calls a service, such as PgBouncer, that has this one's address.
fn is_behind_a_proxy(database: &str, counts: &CallCounts) -> bool {
    counts.unseen.iter().any(|what| {
        let Unseen::BetweenServices { service, called } = what else { return false };
        called.iter().any(|name| name == database)
            && counts.services.contains(service)
            && !counts.unseen.contains(&Unseen::NotConnected { service: service.clone() })
    })
}

/// The tables that should have grown, and did not.
pub fn stuck_tables(data: &DataGrowth) -> impl Iterator<Item = &str> {
    let is_unwanted = |kind| matches!(kind, LeftAloneKind::BreaksChecks | LeftAloneKind::CannotCopy);
    let stuck =
        data.tables.iter().filter(move |table| table.left_alone.as_ref().is_some_and(|why| is_unwanted(why.kind)));
    stuck.map(|table| table.name.as_str())
}

/// The tables that leave an operation's growth open: stuck ones that it reads, and empty ones that it filters with no
/// index, or reads beside none that grew.
pub fn ungrown_tables(operation: OperationTrials<'_>, data: &DataGrowth) -> Vec<String> {
    let config = &operation.runs[0].config;
    let mut texts: Vec<&str> = statements(operation).map(|statement| statement.text.as_str()).collect();
    add_own_sql(&config.targets[&config.target]["operations"][operation.name], &mut texts);
    let read: Vec<&GrownTable> =
        data.tables.iter().filter(|table| texts.iter().any(|text| reads(text, &table.name))).collect();
    let reads_a_grown_one = read.iter().any(|table| table.left_alone.is_none());
    let leaves_it_open = |table: &&GrownTable| match table.left_alone.as_ref().map(|why| why.kind) {
        None | Some(LeftAloneKind::Settings) => false,
        Some(LeftAloneKind::Empty) => !reads_a_grown_one || filters_with_no_index(operation, &table.name),
        Some(LeftAloneKind::BreaksChecks | LeftAloneKind::CannotCopy) => true,
    };
    read.into_iter().filter(leaves_it_open).map(|table| table.name.clone()).collect()
}

/// The databases that an operation calls, and that got no rows.
pub fn ungrown_databases(operation: OperationTrials<'_>, data: &DataGrowth) -> Vec<String> {
    let is_called = |database: &&String| statements(operation).any(|statement| statement.service == **database);
    data.passed_over.iter().filter(is_called).cloned().collect()
}

/// Those that were counted at the smallest size.
fn statements(operation: OperationTrials<'_>) -> impl Iterator<Item = &Statement> {
    let requests = operation.counted(0).into_iter().flat_map(|counted| &counted.requests);
    requests.flat_map(|request| &request.calls).map(|call| &call.statement)
}

/// Where the target is the database, no relay sees the statements, and the plan has them.
fn add_own_sql<'a>(written: &'a Value, texts: &mut Vec<&'a str>) {
    texts.extend(written["sql"].as_str());
    let members = written.as_object().into_iter().flat_map(|members| members.values());
    for inner in members.chain(written.as_array().into_iter().flatten()) {
        add_own_sql(inner, texts);
    }
}

fn filters_with_no_index(operation: OperationTrials<'_>, table: &str) -> bool {
    let Some(counts) = &operation.runs[0].counts else { return false };
    let mut scans = statements(operation).filter_map(|statement| counts.scans.get(statement)).flatten();
    scans.any(|scan| scan.has_filter && is_same_table(&scan.table, table))
}

/// Whether an operation filters a stuck table with no index, and so would grow with it.
pub fn scans_a_stuck_table(operation: OperationTrials<'_>, data: &DataGrowth) -> bool {
    operation.runs[0].counts.iter().flat_map(|counts| &counts.unindexed).any(|scan| {
        statements(operation).any(|statement| *statement == scan.statement)
            && stuck_tables(data).any(|table| is_same_table(table, &scan.table))
    })
}

/// A database with grown rows that an operation called only while it warmed up.
pub fn called_only_at_first<'a>(operation: OperationTrials<'_>, data: &'a DataGrowth) -> Option<&'a str> {
    operation.counted(0)?;
    let ever_called = operation.runs[0].counts.as_ref()?.ever_called.get(operation.name)?;
    let mut grown = data.tables.iter().filter(|table| table.left_alone.is_none()).map(|table| table.service.as_str());
    grown.find(|&service| {
        ever_called.contains(service) && statements(operation).all(|statement| statement.service != service)
    })
}

fn is_same_table(one: &str, other: &str) -> bool {
    unqualified(one).eq_ignore_ascii_case(unqualified(other))
}

fn unqualified(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name).trim_matches(['"', '`'])
}

fn reads(statement: &str, table: &str) -> bool {
    let words: Vec<&str> =
        statement.split([' ', '\n', '\t', '(', ')', ',', ';']).filter(|word| !word.is_empty()).collect();
    words.array_windows().any(|[before, name]| {
        ["from", "join", "update"].iter().any(|keyword| before.eq_ignore_ascii_case(keyword))
            && is_same_table(name, table)
    })
}
