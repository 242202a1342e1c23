//! What is particular to MySQL and MariaDB: their catalog, and how they are made to take many rows.

use super::schema::{FreeSequence, SqlTable};
use super::sql::{SqlResult, Suspension, literal, text};
use crate::trial::service_calls::database_session::DatabaseSession;

pub(super) const LOCATIONS: &str = "select @@datadir as data, @@innodb_data_home_dir as other";

/// Strict, so that no new key is cut to fit, but with the zero dates and ids that old rows may have.
const MODE: &str = "set session sql_mode = \
    'STRICT_ALL_TABLES,ANSI_QUOTES,NO_BACKSLASH_ESCAPES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";
const CHARACTERS: &str = "set names utf8mb4";

pub(super) const SETTINGS: [&str; 5] = [
    MODE,
    CHARACTERS,
    "set session foreign_key_checks = 0, unique_checks = 1, sql_big_selects = 1",
    "set session time_zone = '+00:00', sort_buffer_size = 33554432",
    "set session lock_wait_timeout = 60",
];

/// Each is for one of the two servers, or needs a right that a hand-written one may not give. Without a join buffer the
/// rows are added in the order of their keys.
pub(super) const OPTIONAL_SETTINGS: [&str; 8] = [
    "set session sql_log_bin = 0",
    "set session max_statement_time = 0, max_recursive_iterations = 1000000, join_cache_level = 0",
    "set session max_execution_time = 0, cte_max_recursion_depth = 1000000",
    "set session optimizer_switch = 'block_nested_loop=off'",
    "set session sql_require_primary_key = 0",
    "set session sql_generate_invisible_primary_key = 0",
    "set session tmp_table_size = 268435456, max_heap_table_size = 268435456",
    "set global innodb_buffer_pool_dump_pct = 100",
];

pub(super) const TABLES: &str = "
select table_schema as schema_name, table_name as table_name,
  (select count(distinct index_name) from information_schema.statistics s
    where s.table_schema = t.table_schema and s.table_name = t.table_name) as indexes,
  coalesce(engine, '') not in ('InnoDB', 'MyISAM', 'Aria', 'MEMORY', 'ROCKSDB')
    or coalesce(create_options, '') like '%DIRECTORY%' as is_elsewhere
from information_schema.tables t
where table_type in ('BASE TABLE', 'SYSTEM VERSIONED')
  and table_schema not in ('mysql', 'sys', 'information_schema', 'performance_schema')
order by 1, 2";

pub(super) const COLUMNS: &str = "
select table_schema as schema_name, table_name as table_name, column_name as column_name, column_type as type_name,
  generation_expression as generated_from, extra like '%auto_increment%' as is_automatic
from information_schema.columns where table_schema not in ('mysql', 'sys', 'information_schema', 'performance_schema')
order by ordinal_position";

pub(super) const CHECKS: &str = "
select t.table_schema as schema_name, t.table_name as table_name, check_clause as expression
from information_schema.check_constraints c join information_schema.table_constraints t
  on t.constraint_schema = c.constraint_schema and t.constraint_name = c.constraint_name
where constraint_type = 'CHECK' /*M! and t.table_name = c.table_name */";

/// Only MySQL has indexes of expressions, and reads the comment.
pub(super) const KEYS: &str = r#"
select table_schema as schema_name, table_name as table_name, index_name as key_name,
  index_name = 'PRIMARY' as is_primary, column_name as column_name, sub_part as prefix_length,
  /*!80013 expression as expression, */ concat('"', replace(column_name, '"', '""'), '" is not null') as binds
from information_schema.statistics
where non_unique = 0 and table_schema not in ('mysql', 'sys', 'information_schema', 'performance_schema')
order by seq_in_index"#;

pub(super) const FOREIGN_KEYS: &str = "
select table_schema as schema_name, table_name as table_name, constraint_name as key_name, column_name as column_name,
  referenced_table_schema as parent_schema, referenced_table_name as parent_table,
  referenced_column_name as parent_column
from information_schema.key_column_usage
where referenced_table_name is not null and table_schema not in ('mysql', 'sys')";

pub(super) const FREE_SEQUENCES: &str = "
select table_schema as schema_name, table_name as table_name, 0 as is_table
from information_schema.tables where table_type = 'SEQUENCE'
union all
select table_schema, table_name, 1 from information_schema.columns
where table_schema not in ('mysql', 'sys', 'information_schema', 'performance_schema')
group by table_schema, table_name having count(*) = 1 and max(column_name) = 'next_val'";

/// A server that draws keys in blocks takes a value for the end of a block.
const LARGEST_BLOCK: i128 = 1000;

/// A trigger cannot be switched off, so it is dropped and then made again, in its order and with its own settings.
pub(super) async fn suspension(session: &mut DatabaseSession, table: &SqlTable) -> SqlResult<Suspension> {
    let query = format!(
        "select trigger_name as name, action_order as place from information_schema.triggers
         where event_object_schema = {} and event_object_table = {} and event_manipulation = 'INSERT' order by 2",
        literal(&table.schema),
        literal(&table.name)
    );
    let in_backticks = |name: &str| format!("`{}`", name.replace('`', "``"));
    let (mut suspension, schema) = (Suspension::default(), in_backticks(&table.schema));
    for trigger in session.all_rows(&query).await? {
        let name = format!("{schema}.{}", in_backticks(text(&trigger["name"])));
        // MySQL quotes the definer as this session does, and the trigger's own mode may not know double quotes.
        session.execute("set session sql_mode = ''").await?;
        let shown = session.one_row(&format!("show create trigger {name}")).await?;
        session.execute(MODE).await?;
        let [mode, collation] = ["sql_mode", "collation_connection"].map(|setting| literal(text(&shown[setting])));
        suspension.before.push(format!("drop trigger {name}"));
        suspension.after.extend([
            format!("use {schema}"),
            format!("set session sql_mode = {mode}, collation_connection = {collation}"),
            text(&shown["SQL Original Statement"]).into(),
            MODE.into(),
            CHARACTERS.into(),
        ]);
    }
    Ok(suspension)
}

pub(super) fn move_sequence(sequence: &FreeSequence, past: i128) -> String {
    let (name, next) = (&sequence.sql, past + LARGEST_BLOCK);
    if sequence.is_table {
        format!("update {name} set next_val = greatest(next_val, {next})")
    } else {
        format!("select setval({name}, {next})")
    }
}

/// Gathers statistics, and writes the pages that would otherwise be written during a trial.
pub(super) async fn settle(session: &mut DatabaseSession, tables: &[&SqlTable]) -> SqlResult<()> {
    for table in tables {
        session.execute(&format!("analyze table {}", table.sql)).await?;
        // Only some engines have this, and the others have written their rows already.
        if session.execute(&format!("flush tables {} for export", table.sql)).await.is_ok() {
            session.execute("unlock tables").await?;
        }
    }
    Ok(())
}
