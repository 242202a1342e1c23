//! Reads a database's tables. Both engines' queries give rows of the same form.

use super::schema::{ColumnId, ColumnKind, ColumnReference, ForeignKey, FreeSequence, SqlColumn, SqlTable, UniqueKey};
use super::sql::{SqlResult, identifier, text, whole};
use super::{mysql, postgres};
use crate::record::LeftAloneKind;
use crate::trial::service_calls::database_session::{DatabaseSession, SqlEngine};
use serde_json::Value;
use std::collections::HashMap;

pub(super) async fn read_tables(session: &mut DatabaseSession) -> SqlResult<Vec<SqlTable>> {
    let [of_tables, of_columns, of_checks, of_keys, of_foreign_keys] = match session.engine {
        SqlEngine::Postgres => {
            [postgres::TABLES, postgres::COLUMNS, postgres::CHECKS, postgres::KEYS, postgres::FOREIGN_KEYS]
        }
        SqlEngine::Mysql => [mysql::TABLES, mysql::COLUMNS, mysql::CHECKS, mysql::KEYS, mysql::FOREIGN_KEYS],
    };
    let (mut tables, mut positions) = (Vec::new(), HashMap::new());
    for row in session.all_rows(of_tables).await? {
        positions.insert(whole_name(&row["schema_name"], &row["table_name"]), tables.len());
        tables.push(read_table(session, &row).await?);
    }
    let position = |row: &Value| positions.get(&whole_name(&row["schema_name"], &row["table_name"])).copied();
    for (query, add) in
        [(of_columns, add_column as fn(&mut SqlTable, &Value)), (of_checks, add_check), (of_keys, add_key)]
    {
        for row in session.all_rows(query).await? {
            if let Some(table) = position(&row) {
                add(&mut tables[table], &row);
            }
        }
    }
    for row in session.all_rows(of_foreign_keys).await? {
        let parent = positions.get(&whole_name(&row["parent_schema"], &row["parent_table"]));
        if let (Some(table), Some(&parent)) = (position(&row), parent) {
            add_foreign_key(&mut tables, table, parent, &row);
        }
    }
    Ok(tables)
}

pub(super) async fn read_free_sequences(session: &mut DatabaseSession) -> SqlResult<Vec<FreeSequence>> {
    let query = if session.engine == SqlEngine::Postgres { postgres::FREE_SEQUENCES } else { mysql::FREE_SEQUENCES };
    let sequence = |row: &Value| FreeSequence {
        name: text(&row["table_name"]).into(),
        sql: whole_name(&row["schema_name"], &row["table_name"]),
        is_table: is_set(&row["is_table"]),
    };
    Ok(session.all_rows(query).await?.iter().map(sequence).collect())
}

fn whole_name(schema: &Value, name: &Value) -> String {
    format!("{}.{}", identifier(text(schema)), identifier(text(name)))
}

fn is_set(flag: &Value) -> bool {
    whole(flag) > 0
}

fn unless_empty(value: &Value) -> Option<String> {
    Some(text(value).to_owned()).filter(|found| !found.is_empty())
}

async fn read_table(session: &mut DatabaseSession, row: &Value) -> SqlResult<SqlTable> {
    let sql = whole_name(&row["schema_name"], &row["table_name"]);
    let mut table = SqlTable {
        schema: text(&row["schema_name"]).into(),
        name: text(&row["table_name"]).into(),
        source: if is_set(&row["may_be_inherited"]) { format!("only {sql}") } else { sql.clone() },
        sql,
        indexes: whole(&row["indexes"]),
        ..SqlTable::default()
    };
    if is_set(&row["is_elsewhere"]) {
        table.leave_alone(
            LeftAloneKind::CannotCopy,
            "its rows may lie outside the private directory, and were not read",
        );
        return Ok(table);
    }
    table.rows = session.count(&format!("select count(*) from {}", table.source)).await?;
    if table.rows == 0 {
        table.leave_alone(LeftAloneKind::Empty, "it is empty");
    } else if is_set(&row["is_of_extension"]) {
        table.leave_alone(LeftAloneKind::Settings, "it belongs to an extension");
    }
    Ok(table)
}

fn add_column(table: &mut SqlTable, row: &Value) {
    let (name, sequence) = (text(&row["column_name"]), unless_empty(&row["sequence_name"]));
    table.columns.push(SqlColumn {
        name: name.into(),
        sql: identifier(name),
        kind: ColumnKind::of(text(&row["type_name"])),
        generated: unless_empty(&row["generated_from"]),
        is_automatic: is_set(&row["is_automatic"]) || sequence.is_some(),
        sequence,
        is_checked: is_set(&row["is_checked"]),
        ..SqlColumn::default()
    });
}

fn add_check(table: &mut SqlTable, row: &Value) {
    for column in table.columns_in(text(&row["expression"])) {
        table.columns[column].is_checked = true;
    }
}

/// In PostgreSQL, two columns' names may differ only in case.
fn named_column(table: &SqlTable, name: &Value) -> Option<usize> {
    table.columns.iter().position(|column| column.name == text(name)).or_else(|| table.column(text(name)))
}

fn add_key(table: &mut SqlTable, row: &Value) {
    let named = match named_column(table, &row["column_name"]) {
        Some(column) => vec![column],
        None => table.columns_in(text(&row["expression"])),
    };
    let mut columns = Vec::new();
    for column in named {
        // What lies past an index's prefix makes no value unique.
        if let (ColumnKind::Text { longest }, prefix @ 1..) =
            (&mut table.columns[column].kind, whole(&row["prefix_length"]))
        {
            *longest = prefix.min(*longest);
        }
        match &table.columns[column].generated {
            Some(expression) => columns.extend(table.columns_in(expression)),
            None => columns.push(column),
        }
    }
    let name = text(&row["key_name"]);
    let key = match table.keys.iter().position(|key| key.name == name) {
        Some(known) => &mut table.keys[known],
        None => table.keys.push_mut(UniqueKey { name: name.into(), ..UniqueKey::default() }),
    };
    key.is_primary = is_set(&row["is_primary"]);
    key.columns.extend(columns);
    key.conditions.extend(unless_empty(&row["binds"]));
}

fn add_foreign_key(tables: &mut [SqlTable], table: usize, parent: usize, row: &Value) {
    let own = named_column(&tables[table], &row["column_name"]);
    let (Some(own), Some(other)) = (own, named_column(&tables[parent], &row["parent_column"])) else { return };
    let (name, foreign_keys) = (text(&row["key_name"]), &mut tables[table].foreign_keys);
    match foreign_keys.iter_mut().find(|key| key.name == name && key.parent == parent) {
        Some(known) => known.pairs.push((own, other)),
        None => foreign_keys.push(ForeignKey { name: name.into(), parent, pairs: vec![(own, other)] }),
    }
    // A row and its parent in the same table may share a column, such as their tenant.
    if (table, own) != (parent, other) {
        let to = ColumnId { table: parent, column: other };
        tables[table].columns[own].references.push(ColumnReference { to, is_declared: true, condition: None });
    }
}
