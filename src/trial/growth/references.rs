//! Finds the references and identifiers that no constraint declares. A name suggests one, and the rows must bear it out.

use super::names;
use super::schema::{ColumnId, ColumnKind, ColumnReference, SqlTable, parents_first};
use super::sql::{SqlResult, literal, text, whole};
use crate::record::LeftAloneKind;
use crate::trial::service_calls::database_session::DatabaseSession;
use indexmap::IndexMap;

/// Without a foreign key, some rows point at parents that have been deleted.
const LEAST_SHARE_FOUND: f64 = 0.8;
/// With fewer values, an id of no known table is taken for a kind, such as `status_id`.
const FEWEST_IDS: u64 = 10;
const MOST_PARENTS_TRIED: usize = 4;
/// There are about 250 countries and 600 time zones.
const MOST_FIXED_VALUES: u64 = 600;
/// MySQL joins at most 61 tables.
const MOST_TYPES: usize = 20;

pub(super) async fn infer(session: &mut DatabaseSession, tables: &mut [SqlTable]) -> SqlResult<()> {
    let mut without_parent: IndexMap<String, Vec<ColumnId>> = IndexMap::new();
    for table in 0..tables.len() {
        for column in 0..tables[table].columns.len() {
            let id = ColumnId { table, column };
            let own = id.of(tables);
            let can_refer = !matches!(own.kind, ColumnKind::Time | ColumnKind::Other) && own.generated.is_none();
            if !tables[table].grows() || !can_refer || !own.references.is_empty() {
                continue;
            }
            let found = if own.is_automatic { Vec::new() } else { references_of(session, tables, id).await? };
            let is_identifier = found.is_empty() && identifies(session, tables, id).await?;
            if found.is_empty() && names::before_key_ending(&own.name).is_some() {
                without_parent.entry(own.name.to_lowercase()).or_default().push(id);
            }
            let own = &mut tables[table].columns[column];
            (own.references, own.is_identifier) = (found, is_identifier);
        }
    }
    for namesakes in without_parent.values() {
        tie_namesakes(session, tables, namesakes).await?;
    }
    Ok(())
}

/// Call it once the references are known.
pub(super) fn leave_settings_alone(tables: &mut [SqlTable]) {
    for table in parents_first(tables) {
        let mut references = tables[table].columns.iter().flat_map(|column| &column.references);
        let is_of_data = references.any(|reference| reference.to.table != table && tables[reference.to.table].grows());
        if let Some(reason) = names::reason_to_leave(&tables[table].name) {
            tables[table].leave_alone(LeftAloneKind::Settings, reason);
        } else if names::may_hold_settings(&tables[table].name) && !is_of_data {
            tables[table].leave_alone(LeftAloneKind::Settings, "its name says that it holds settings or a version");
        } else if lists_fixed_values(tables, table) && !is_of_data {
            tables[table].leave_alone(LeftAloneKind::Settings, "its name says that it lists fixed values");
        }
    }
}

/// If each copy had statuses of its own, a query for the open orders would never find more than today.
fn lists_fixed_values(tables: &[SqlTable], table: usize) -> bool {
    let columns_of_others = (0..tables.len()).filter(|&other| other != table).flat_map(|other| &tables[other].columns);
    names::may_list_fixed_values(&tables[table].name)
        && tables[table].rows <= MOST_FIXED_VALUES
        && columns_of_others.flat_map(|column| &column.references).any(|reference| reference.to.table == table)
}

fn inferred(to: ColumnId, condition: Option<String>) -> ColumnReference {
    ColumnReference { to, is_declared: false, condition }
}

fn key_of(tables: &[SqlTable], table: usize) -> Option<ColumnId> {
    tables[table].own_key().filter(|_| tables[table].rows > 0).map(|column| ColumnId { table, column })
}

async fn references_of(
    session: &mut DatabaseSession,
    tables: &[SqlTable],
    id: ColumnId,
) -> SqlResult<Vec<ColumnReference>> {
    let (own, table_names) = (id.of(tables), tables.iter().map(|table| table.name.as_str()).collect::<Vec<_>>());
    let has_key_ending = names::before_key_ending(&own.name).is_some();
    if has_key_ending && let Some(found) = polymorphic_references(session, tables, &table_names, id).await? {
        return Ok(found);
    }
    // Text such as `author` is a name far more often than a key, and a number with bounds is a figure.
    if !has_key_ending && (own.kind.is_text() || own.is_checked) {
        return Ok(Vec::new());
    }
    let mut parents = names::likely_parents(&own.name, id.table, &table_names);
    parents.truncate(MOST_PARENTS_TRIED);
    // Each schema may have a table of that name.
    let first_name = parents.first().map(|&first| table_names[first]);
    parents.sort_by_key(|&at| (Some(table_names[at]) != first_name, tables[at].schema != tables[id.table].schema));
    for key in parents.into_iter().filter_map(|parent| key_of(tables, parent)) {
        if key == id {
            break;
        }
        if has_values_of(session, tables, id, key).await {
            return Ok(vec![inferred(key, None)]);
        }
    }
    Ok(Vec::new())
}

/// For an id beside a column that names its table: `item_type` in Rails and Laravel, or `content_type_id` in Django.
async fn polymorphic_references(
    session: &mut DatabaseSession,
    tables: &[SqlTable],
    table_names: &[&str],
    id: ColumnId,
) -> SqlResult<Option<Vec<ColumnReference>>> {
    let (table, own) = (&tables[id.table], id.of(tables));
    let subject = names::before_key_ending(&own.name).unwrap_or_default();
    let type_column = table.column(&format!("{subject}_type")).filter(|&column| table.columns[column].kind.is_text());
    let content_types = tables.iter().find(|other| other.name == "django_content_type" && other.schema == table.schema);
    let (column, query) = match (type_column, table.column("content_type_id"), content_types) {
        (Some(column), ..) => {
            let column = &table.columns[column].sql;
            let name = session.engine.to_text(column);
            (column, format!("select distinct {name} as type_value, {name} as type_name from {}", table.source))
        }
        (None, Some(column), Some(types)) if subject == "object" => {
            let (column, names) = (&table.columns[column].sql, "concat(app_label, '_', model) as type_name");
            let used = format!("id in (select {column} from {})", table.source);
            (column, format!("select concat(id) as type_value, {names} from {} where {used}", types.source))
        }
        _ => return Ok(None),
    };
    let mut found = Vec::new();
    for row in session.all_rows(&format!("{query} order by 1 limit {MOST_TYPES}")).await? {
        let class = text(&row["type_name"]).rsplit([':', '\\', '.']).next().unwrap_or_default();
        let parent = names::tables_called(class, id.table, table_names).first().and_then(|&at| key_of(tables, at));
        if let Some(key) = parent.filter(|key| own.kind.is_text() || own.kind.is_like(key.of(tables).kind)) {
            found.push(inferred(key, Some(format!("t.{column} = {}", literal(text(&row["type_value"]))))));
        }
    }
    Ok(Some(found).filter(|found| !found.is_empty()))
}

/// Columns that cannot be compared, as when their collations differ, have none in common.
async fn has_values_of(session: &mut DatabaseSession, tables: &[SqlTable], id: ColumnId, key: ColumnId) -> bool {
    let (own, other) = (id.of(tables), key.of(tables));
    let compared = match other.kind {
        kind if kind.is_like(own.kind) => format!("p.{}", other.sql),
        ColumnKind::Uuid if own.kind.is_text() => session.engine.to_text(&format!("p.{}", other.sql)),
        _ => return false,
    };
    let query = format!(
        "select count(*) as n, sum(case when v in (select {compared} from {} p) then 1 else 0 end) as found
         from (select distinct t.{} as v from {} t where {} limit 1000) sample",
        tables[key.table].source,
        own.sql,
        tables[id.table].source,
        own.is_filled()
    );
    let Ok(row) = session.one_row(&query).await else { return false };
    let (values, found) = (whole(&row["n"]), whole(&row["found"]));
    found > 0 && found as f64 >= LEAST_SHARE_FOUND * values as f64
}

/// How many rows have a value, and how many values those are.
async fn count_values(session: &mut DatabaseSession, tables: &[SqlTable], id: ColumnId) -> SqlResult<(u64, u64)> {
    let (own, source) = (id.of(tables), &tables[id.table].source);
    let query =
        format!("select count(*) as n, count(distinct t.{}) as d from {source} t where {}", own.sql, own.is_filled());
    let row = session.one_row(&query).await?;
    Ok((whole(&row["n"]), whole(&row["d"])))
}

/// A slug or an e-mail address that no two rows share would be unique in production too.
async fn identifies(session: &mut DatabaseSession, tables: &[SqlTable], id: ColumnId) -> SqlResult<bool> {
    let own = id.of(tables);
    if own.is_automatic || own.is_checked || !names::may_identify(&own.name) {
        return Ok(own.is_automatic);
    }
    let (rows, values) = count_values(session, tables, id).await?;
    Ok(rows > 0 && rows == values)
}

/// Ids of one name whose table is unknown, such as those of customers that another service keeps. The copies get
/// customers of their own, or else each customer would have the orders of all copies.
async fn tie_namesakes(session: &mut DatabaseSession, tables: &mut [SqlTable], ids: &[ColumnId]) -> SqlResult<()> {
    let mut ranked = Vec::new();
    for &id in ids {
        let is_key = key_of(tables, id.table) == Some(id);
        ranked.push((is_key, count_values(session, tables, id).await?.1, id));
    }
    let fullest = ranked.iter().max_by_key(|(is_key, values, _)| (*is_key, *values));
    let Some(&(_, _, leader)) = fullest.filter(|(is_key, values, _)| *is_key || *values >= FEWEST_IDS) else {
        return Ok(());
    };
    tables[leader.table].columns[leader.column].is_identifier = true;
    for (is_key, _, id) in ranked {
        if id != leader && !is_key && !id.of(tables).is_automatic && has_values_of(session, tables, id, leader).await {
            tables[id.table].columns[id.column].references.push(inferred(leader, None));
        }
    }
    Ok(())
}
