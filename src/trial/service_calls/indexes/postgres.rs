//! PostgreSQL's plans. With only bitmap scans and nested loops left to it, the planner uses an index wherever one serves
//! a condition, and nowhere else: it no longer walks the primary key for the sake of `ORDER BY id`.

use super::conditions::{ColumnComparison, terms};
use super::tables::{FEWEST_ROWS, MOST_KEPT, picks_few_rows, quoted, table_rows};
use crate::record::{TableScan, Unindexed};
use crate::trial::service_calls::database_session::{DatabaseSession, SqlEngine};
use indexmap::IndexSet;
use serde_json::Value;

/// They last for the transaction alone, since a pooler may hand the session on. Older servers lack some.
const SETTINGS: &str = "select count(set_config(name, case name when 'statement_timeout' then '2000' \
    when 'max_parallel_workers_per_gather' then '0' when 'enable_bitmapscan' then 'on' when 'enable_nestloop' then 'on' \
    when 'standard_conforming_strings' then 'on' else 'off' end, true)) from pg_settings where name in \
    ('statement_timeout', 'max_parallel_workers_per_gather', 'enable_bitmapscan', 'enable_nestloop', 'jit', \
    'standard_conforming_strings', 'enable_seqscan', 'enable_indexscan', 'enable_indexonlyscan', 'enable_hashjoin', \
    'enable_mergejoin')";
const CONDITIONS: [&str; 6] = ["Filter", "Join Filter", "Recheck Cond", "Index Cond", "Hash Cond", "Merge Cond"];

/// A scan of a whole table, of which a condition keeps a part.
struct FilteredScan<'a> {
    scan: &'a Value,
    comparisons: Vec<ColumnComparison>,
    /// The condition is the scan's own, and has no terms but these.
    is_whole_condition: bool,
    /// The share that a join keeps. Without one, the scan's own estimate counts.
    joined_share: Option<f64>,
}

/// Every scan of a whole table, and those that an index would spare. `None` if the database gives no plan.
pub(super) async fn unindexed(session: &mut DatabaseSession, sql: &str) -> Option<(Vec<TableScan>, Vec<Unindexed>)> {
    let plan = read_only(session, async |session| explain(session, sql).await).await?;
    let mut scans = Vec::new();
    find_scans(&plan, &mut Vec::new(), &mut scans);
    let (mut all, mut found) = (Vec::new(), Vec::new());
    for scan in scans {
        if let Some(table) = scan.scan["Relation Name"].as_str().filter(|_| scan.joined_share.is_none()) {
            all.push(TableScan { table: table.to_lowercase(), has_filter: scan.scan["Filter"].is_string() });
        }
        found.extend(read_only(session, async |session| confirm(session, &scan).await).await);
    }
    for scan in with_descendants(&plan).into_iter().filter(|node| node["Node Type"] == "Bitmap Heap Scan") {
        all.extend(read_only(session, async |session| of_a_whole_index(session, scan).await).await);
    }
    Some((all, found))
}

/// Barred from scanning a table, the planner reads all of an index for the sake of one of its later columns.
async fn of_a_whole_index(session: &mut DatabaseSession, scan: &Value) -> Option<TableScan> {
    let index = children(scan).iter().find_map(|child| child["Index Name"].as_str())?.replace('\'', "''");
    let (schema, name, alias) = (scan["Schema"].as_str()?, scan["Relation Name"].as_str()?, scan["Alias"].as_str()?);
    let table = [schema, name].map(|part| quoted(part, SqlEngine::Postgres)).join(".").replace('\'', "''");
    let first_columns = format!(
        "select attname::text as name, relname = '{index}' and indpred is null and amname = 'btree' as is_read \
         from pg_index join pg_class c on c.oid = indexrelid join pg_am m on m.oid = relam \
         join pg_attribute on attrelid = indrelid and attnum = indkey[0] where indrelid = '{table}'::regclass"
    );
    let first_columns = session.rows(&first_columns).await?;
    let conditions = CONDITIONS.iter().filter_map(|key| scan[*key].as_str()).collect::<String>().replace('"', "");
    let is_compared = |column: &str| conditions.contains(&format!("{alias}.{column}"));
    let is_whole = first_columns.iter().any(|column| column["is_read"] == true)
        && !first_columns.iter().filter_map(|column| column["name"].as_str()).any(is_compared);
    is_whole.then(|| TableScan { table: name.to_lowercase(), has_filter: true })
}

async fn read_only<T>(
    session: &mut DatabaseSession,
    work: impl AsyncFnOnce(&mut DatabaseSession) -> Option<T>,
) -> Option<T> {
    session.ask("begin read only").await?;
    let outcome = if session.ask(SETTINGS).await.is_some() { work(session).await } else { None };
    session.ask("rollback").await;
    outcome
}

async fn explain(session: &mut DatabaseSession, sql: &str) -> Option<Value> {
    Some(session.ask(&format!("explain (verbose, format json) {sql}")).await?.get_mut(0)?.get_mut("Plan")?.take())
}

fn children(node: &Value) -> &[Value] {
    node["Plans"].as_array().map_or(&[], Vec::as_slice)
}

fn with_descendants(node: &Value) -> Vec<&Value> {
    [node].into_iter().chain(children(node).iter().flat_map(with_descendants)).collect()
}

fn estimated_rows(node: &Value) -> f64 {
    node["Plan Rows"].as_f64().unwrap_or(0.0).max(1.0)
}

fn comparisons_in(node: &Value, alias: &str) -> Vec<ColumnComparison> {
    let conditions = CONDITIONS.iter().filter_map(|key| node[*key].as_str());
    conditions.flat_map(|condition| terms(condition, alias, SqlEngine::Postgres)).flatten().collect()
}

fn find_scans<'a>(node: &'a Value, ancestors: &mut Vec<&'a Value>, found: &mut Vec<FilteredScan<'a>>) {
    let is_of_the_system = matches!(node["Schema"].as_str(), None | Some("pg_catalog" | "information_schema"));
    if let Some(alias) = node["Alias"].as_str()
        && matches!(node["Node Type"].as_str(), Some("Seq Scan" | "Index Scan" | "Index Only Scan"))
        && node["Index Cond"].is_null()
        && !is_of_the_system
    {
        let own = terms(node["Filter"].as_str().unwrap_or_default(), alias, SqlEngine::Postgres);
        let is_whole_condition = own.iter().all(Option::is_some);
        let comparisons = own.into_iter().flatten().collect();
        found.push(FilteredScan { scan: node, comparisons, is_whole_condition, joined_share: None });
        found.extend(joined_scan(node, alias, ancestors));
    }
    ancestors.push(node);
    for child in children(node) {
        find_scans(child, ancestors, found);
    }
    ancestors.pop();
}

/// A table that is read whole to be joined with a few rows of another. Joining it with all of them needs no index.
fn joined_scan<'a>(scan: &'a Value, alias: &str, ancestors: &[&'a Value]) -> Option<FilteredScan<'a>> {
    let picks_rows = |node: &&Value| match node["Alias"].as_str() {
        Some(other) => other != alias && comparisons_in(node, other).iter().any(|comparison| !comparison.is_join),
        None => node["Node Type"] == "Limit",
    };
    for join in ancestors.iter().rev().filter(|node| node["Join Type"].is_string()) {
        let nodes = with_descendants(join);
        let mut comparisons: Vec<_> = nodes.iter().flat_map(|node| comparisons_in(node, alias)).collect();
        comparisons.retain(|comparison| comparison.is_join && comparison.is_equality);
        if !comparisons.is_empty() && nodes.iter().any(picks_rows) {
            let joined_share = Some(estimated_rows(join) / estimated_rows(scan));
            return Some(FilteredScan { scan, comparisons, is_whole_condition: false, joined_share });
        }
    }
    None
}

/// Asks about the table, since the plan's estimates are guesses where it has no statistics.
async fn confirm(session: &mut DatabaseSession, filtered: &FilteredScan<'_>) -> Option<Unindexed> {
    if filtered.comparisons.is_empty() {
        return None;
    }
    let (schema, name) = (filtered.scan["Schema"].as_str()?, filtered.scan["Relation Name"].as_str()?);
    let table = [schema, name].map(|part| quoted(part, SqlEngine::Postgres)).join(".");
    let estimate = estimated_rows(&explain(session, &format!("select 1 from {table}")).await?);
    if filtered.joined_share.unwrap_or(estimated_rows(filtered.scan) / estimate) > MOST_KEPT {
        return None;
    }
    let table_rows = table_rows(session, &table, estimate).await.filter(|&rows| rows >= FEWEST_ROWS)?;
    let [table_text, schema_text, name_text] = [table.as_str(), schema, name].map(|text| text.replace('\'', "''"));
    let facts = format!(
        "select attname::text as name, \
         exists (select from pg_index where indrelid = attrelid and indkey[0] = attnum and indpred is null) as leads_index, \
         exists (select from pg_stats s where (s.schemaname, s.tablename, s.attname) = \
                 ('{schema_text}', '{name_text}', a.attname)) as has_statistics \
         from pg_attribute a where attrelid = '{table_text}'::regclass and attnum > 0"
    );
    let all_columns = session.rows(&facts).await?;
    let (mut columns, mut is_selective) = (IndexSet::new(), false);
    for comparison in &filtered.comparisons {
        let Some(column) = all_columns.iter().find(|column| column["name"] == comparison.column) else { continue };
        if column["leads_index"] == true && comparison.function.is_none() {
            continue;
        }
        columns.insert(comparison.indexed());
        is_selective = is_selective
            || (filtered.is_whole_condition && column["has_statistics"] == true && comparison.function.is_none())
            || (comparison.is_equality && picks_few_rows(session, &table, &comparison.column).await == Some(true));
    }
    let columns = columns.into_iter().collect();
    is_selective.then(|| Unindexed { table: name.into(), table_rows, columns, ..Unindexed::default() })
}
