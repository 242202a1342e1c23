//! Where a flat cost says nothing, because what was varied did not reach the operation.

use super::observations::OperationTrials;
use super::sizes::Dimension;
use crate::analysis::calls::words::unseen;
use crate::record::{DataGrowth, LeftAloneKind, Run, Unseen};

/// Why the sizes made no difference to the server, if its calls show that.
pub fn not_reached(runs: &[Run], over: &Dimension, data: Option<&DataGrowth>) -> Option<String> {
    let not_seen = &runs[0].counts.as_ref()?.unseen;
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
        let is_unused = |what: &&Unseen| matches!(what, Unseen::NotConnected { service } if *service == table.service);
        why = Some(not_seen.iter().find(is_unused)?);
    }
    Some(format!("The server does not use the data that was grown. {}", unseen(why?)))
}

/// The tables that should have grown, and did not.
pub fn stuck_tables(data: &DataGrowth) -> impl Iterator<Item = &str> {
    let is_unwanted = |kind| matches!(kind, LeftAloneKind::BreaksChecks | LeftAloneKind::CannotCopy);
    let stuck =
        data.tables.iter().filter(move |table| table.left_alone.as_ref().is_some_and(|why| is_unwanted(why.kind)));
    stuck.map(|table| table.name.as_str())
}

/// Those of them that an operation reads.
pub fn stuck_tables_of(operation: OperationTrials<'_>, data: &DataGrowth) -> Vec<String> {
    let calls =
        || operation.counted(0).into_iter().flat_map(|counted| &counted.requests).flat_map(|request| &request.calls);
    stuck_tables(data)
        .filter(|table| calls().any(|call| reads(&call.statement.text, table)))
        .map(String::from)
        .collect()
}

/// Whether an operation filters one of them with no index, and so would grow with it.
pub fn scans_a_stuck_table(operation: OperationTrials<'_>, data: &DataGrowth) -> bool {
    let Some((counts, counted)) = operation.runs[0].counts.as_ref().zip(operation.counted(0)) else { return false };
    counts.unindexed.iter().any(|scan| {
        let is_own =
            counted.requests.iter().flat_map(|request| &request.calls).any(|call| call.statement == scan.statement);
        is_own && stuck_tables(data).any(|table| unqualified(table).eq_ignore_ascii_case(unqualified(&scan.table)))
    })
}

fn unqualified(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name).trim_matches(['"', '`'])
}

fn reads(statement: &str, table: &str) -> bool {
    let words: Vec<&str> = statement.split([' ', '(', ')', ',', ';']).filter(|word| !word.is_empty()).collect();
    words.array_windows().any(|[before, name]| {
        ["from", "join", "update"].iter().any(|keyword| before.eq_ignore_ascii_case(keyword))
            && unqualified(name).eq_ignore_ascii_case(unqualified(table))
    })
}
