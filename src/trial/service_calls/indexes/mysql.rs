//! The plans of MySQL and MariaDB, which name every index that could serve a table's condition.

use super::conditions::{NAME, terms, unquoted};
use super::tables::{FEWEST_ROWS, picks_few_rows, quoted, table_rows};
use crate::record::{TableScan, Unindexed};
use crate::trial::service_calls::database_session::{DatabaseSession, SqlEngine, number};
use regex::Regex;
use serde_json::Value;
use std::sync::LazyLock;

/// Brackets and the words that begin clauses. Strings and quoted names match whole, so that nothing inside them does.
static CLAUSE: LazyLock<Regex> = LazyLock::new(|| {
    let skipped = r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"#;
    let clauses = r"update|delete|from|set|where|for\s+(?:update|share)|lock\s+in\s+share";
    Regex::new(&format!(r"(?is){skipped}|[()]|\b(?:{clauses})\b")).expect("the pattern is valid")
});
static ALIASED_TABLE: LazyLock<Regex> = LazyLock::new(|| {
    let table = format!(r"(?:({NAME})\.)?({NAME})\s+(?:as\s+)?({NAME})");
    Regex::new(&format!(r"(?i)^\s*{table}")).expect("the pattern is valid")
});
static BEFORE_A_TABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\b(?:from|join)\b|,").expect("the pattern is valid"));

/// Every scan of a whole table, and those that an index would spare. `None` if the database gives no plan.
pub(super) async fn unindexed(session: &mut DatabaseSession, sql: &str) -> Option<(Vec<TableScan>, Vec<Unindexed>)> {
    let select = as_select(sql);
    let plan = match session.ask(&format!("explain format=json {select}")).await? {
        // MariaDB leaves a backslash before a quote, which JSON does not allow.
        Value::String(text) => serde_json::from_str(&with_doubled_quotes(&text)).ok()?,
        plan => plan,
    };
    let mut scans = Vec::new();
    find_scans(&plan, "", &mut scans);
    let (mut all, mut found) = (Vec::new(), Vec::new());
    for (scan, condition) in scans {
        // The result of a subquery is called `<derived2>` or the like.
        if let Some(alias) = scan["table_name"].as_str().filter(|alias| !alias.starts_with('<')) {
            let table = table_called(alias, &select).0.to_lowercase();
            all.push(TableScan { table, has_filter: scan["attached_condition"].is_string() });
        }
        found.extend(confirm(session, scan, &condition, &select).await);
    }
    Some((all, found))
}

fn with_doubled_quotes(json: &str) -> String {
    json.split(r"\\").map(|part| part.replace(r"\'", "''")).collect::<Vec<_>>().join(r"\\")
}

/// A read-only session explains nothing that would write or lock, so this reads the same rows.
fn as_select(sql: &str) -> String {
    let (mut depth, mut clauses) = (0, Vec::new());
    for found in CLAUSE.find_iter(sql) {
        match found.as_str() {
            "(" => depth += 1,
            ")" => depth -= 1,
            _ if depth == 0 => clauses.push(found),
            _ => {}
        }
    }
    let first = |word: &str| clauses.iter().find(|found| found.as_str().to_ascii_lowercase().starts_with(word));
    let begins_with = |word: &str| first(word).filter(|found| found.start() == 0);
    if let (Some(update), Some(set)) = (begins_with("update"), first("set")) {
        let filter = first("where").map_or("", |filter| &sql[filter.start()..]);
        format!("select * from {} {filter}", &sql[update.end()..set.start()])
    } else if let (Some(_), Some(from)) = (begins_with("delete"), first("from")) {
        format!("select * {}", &sql[from.start()..])
    } else {
        sql[..first("for").or(first("lock")).map_or(sql.len(), |locking| locking.start())].to_owned()
    }
}

/// The tables with no usable index, each with its condition. MariaDB keeps a join's beside the table, not in it.
fn find_scans<'a>(node: &'a Value, join_condition: &str, found: &mut Vec<(&'a Value, String)>) {
    let condition = node["attached_condition"].as_str().unwrap_or_default();
    if matches!(node["access_type"].as_str(), Some("ALL" | "index" | "hash_ALL")) && node["possible_keys"].is_null() {
        found.push((node, format!("{condition} and {join_condition}")));
    }
    if let Some(members) = node.as_object() {
        for (key, child) in members {
            find_scans(child, if key == "table" { condition } else { "" }, found);
        }
    }
    for child in node.as_array().into_iter().flatten() {
        find_scans(child, "", found);
    }
}

/// A plan calls a table by its alias. This gives its name, and that quoted with its database.
fn table_called(alias: &str, sql: &str) -> (String, String) {
    for before in BEFORE_A_TABLE.find_iter(sql) {
        let Some(found) = ALIASED_TABLE.captures(&sql[before.end()..]) else { continue };
        // After a comma, `a.b AS c` is more likely a column.
        if unquoted(&found[3]) == alias && (before.as_str() != "," || found.get(1).is_none()) {
            let parts = [found.get(1), found.get(2)].into_iter().flatten();
            let parts: Vec<String> = parts.map(|part| quoted(unquoted(part.as_str()), SqlEngine::Mysql)).collect();
            return (unquoted(&found[2]).into(), parts.join("."));
        }
    }
    (alias.into(), quoted(alias, SqlEngine::Mysql))
}

/// The plan's own estimate of what a filter keeps is a guess, so the table is asked.
async fn confirm(session: &mut DatabaseSession, scan: &Value, condition: &str, sql: &str) -> Option<Unindexed> {
    let alias = scan["table_name"].as_str()?;
    let (name, table) = table_called(alias, sql);
    let mut columns = Vec::new();
    for comparison in terms(condition, alias, SqlEngine::Mysql).into_iter().flatten() {
        let is_new = comparison.is_equality && !columns.contains(&comparison.indexed());
        if is_new && picks_few_rows(session, &table, &comparison.column).await? {
            columns.push(comparison.indexed());
        }
    }
    if columns.is_empty() {
        return None;
    }
    let estimate = number(&scan["rows"]).or(number(&scan["rows_examined_per_scan"])).unwrap_or(0.0);
    let table_rows = table_rows(session, &table, estimate).await.filter(|&rows| rows >= FEWEST_ROWS)?;
    Some(Unindexed { table: name, table_rows, columns, ..Unindexed::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_explained_as_the_read_of_its_rows() {
        for (sql, expected) in [
            ("UPDATE t SET a = ' where ', b = (select 1 from u where c) WHERE d = 1", "select * from t WHERE d = 1"),
            (
                "DELETE t FROM t JOIN u ON u.id = t.u WHERE u.a = 1",
                "select * FROM t JOIN u ON u.id = t.u WHERE u.a = 1",
            ),
            (
                "SELECT `set` FROM t WHERE a = 'for update' FOR UPDATE NOWAIT",
                "SELECT `set` FROM t WHERE a = 'for update'",
            ),
        ] {
            assert_eq!(as_select(sql).split_whitespace().collect::<Vec<_>>().join(" "), expected);
        }
    }

    #[test]
    fn an_alias_leads_to_its_table() {
        let sql = "SELECT c.a AS x, c.b AS o FROM customers c JOIN `shop`.`orders` AS `o` ON o.c = c.id, items WHERE 1";
        assert_eq!(table_called("o", sql), ("orders".into(), "`shop`.`orders`".into()));
        assert_eq!(["c", "items"].map(|alias| table_called(alias, sql).0), ["customers", "items"]);
    }
}
