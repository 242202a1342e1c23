//! What is particular to PostgreSQL: its catalog, and how it is made to take many rows.

use super::schema::SqlTable;
use super::sql::{SqlResult, Suspension, literal, text};
use crate::trial::service_calls::database_session::DatabaseSession;

/// Only a superuser may read the first.
pub(super) const LOCATIONS: &str = "
select current_setting('data_directory') as data, pg_tablespace_location(oid) as other from pg_tablespace";

pub(super) const DATABASES: &str =
    "select datname as name, oid from pg_database where datallowconn and not datistemplate order by 1";

/// A replica runs no triggers or rules, and so checks no foreign keys.
pub(super) const SETTINGS: [&str; 12] = [
    "set session_replication_role = replica",
    "set default_transaction_read_only = off",
    "set standard_conforming_strings = on",
    "set statement_timeout = 0",
    "set lock_timeout = '60s'",
    "set timezone = 'UTC'",
    "set synchronous_commit = off",
    "set jit = off",
    "set work_mem = '64MB'",
    "set maintenance_work_mem = '256MB'",
    "set temp_buffers = '64MB'",
    "set client_min_messages = error",
];

pub(super) const TABLES: &str = "
select nspname as schema_name, relname as table_name, (relkind = 'r')::int as may_be_inherited,
  (select count(*) from pg_index where indrelid = t.oid) as indexes,
  exists (select from pg_depend where classid = 'pg_class'::regclass and objid = t.oid and deptype = 'e')::int
    as is_of_extension,
  (relkind = 'f' or exists (select from pg_partition_tree(t.oid) join pg_class part on part.oid = relid
    where part.relkind = 'f'))::int as is_elsewhere
from pg_class t join pg_namespace n on n.oid = relnamespace
where relkind in ('r', 'p', 'f') and not relispartition and nspname !~ '^pg_|^information_schema$'
order by 1, 2";

pub(super) const COLUMNS: &str = "
select nspname as schema_name, relname as table_name, attname as column_name,
  case when base.typname = 'citext' then 'citext' when base.typtype <> 'b' then ''
    else format_type(base.oid, greatest(atttypmod, own.typtypmod)) end as type_name,
  case when attgenerated <> '' then pg_get_expr(adbin, adrelid) end as generated_from,
  (own.typtype = 'd')::int as is_checked, 0 as is_automatic,
  coalesce((select refobjid::regclass::text from pg_depend join pg_sequence on seqrelid = refobjid
    where classid = 'pg_attrdef'::regclass and objid = d.oid and refclassid = 'pg_class'::regclass limit 1),
    case when attidentity <> '' then pg_get_serial_sequence(t.oid::regclass::text, attname) end) as sequence_name
from pg_attribute join pg_class t on t.oid = attrelid join pg_namespace n on n.oid = relnamespace
  join pg_type own on own.oid = atttypid join pg_type base on base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
  left join pg_attrdef d on adrelid = attrelid and adnum = attnum
where attnum > 0 and not attisdropped and relkind in ('r', 'p') and not relispartition
  and nspname !~ '^pg_|^information_schema$'
order by attrelid, attnum";

pub(super) const CHECKS: &str = "
select nspname as schema_name, relname as table_name, pg_get_constraintdef(k.oid) as expression
from pg_constraint k join pg_class t on t.oid = conrelid join pg_namespace n on n.oid = relnamespace
where contype = 'c'";

/// A partition's own keys count as its table's.
pub(super) const KEYS: &str = "
select nspname as schema_name, t.relname as table_name, own.relname as key_name, indisprimary::int as is_primary,
  attname as column_name, pg_get_indexdef(indexrelid, part, true) as expression,
  concat_ws(' and ', '(' || pg_get_expr(indpred, indrelid) || ')',
    case when pg_get_indexdef(indexrelid) not like '%NULLS NOT DISTINCT%'
      then '(' || pg_get_indexdef(indexrelid, part, true) || ') is not null' end) as binds
from pg_index join pg_class own on own.oid = indexrelid
  join pg_class t on t.oid = coalesce(pg_partition_root(indrelid), indrelid)
  join pg_namespace n on n.oid = t.relnamespace cross join generate_series(1, indnkeyatts) part
  left join pg_attribute on attrelid = indrelid and attnum = indkey[part - 1]
where (indisunique or indisexclusion) and not own.relispartition and nspname !~ '^pg_|^information_schema$'
order by indexrelid, part";

pub(super) const FOREIGN_KEYS: &str = "
select n.nspname as schema_name, t.relname as table_name, conname as key_name, own.attname as column_name,
  pn.nspname as parent_schema, p.relname as parent_table, other.attname as parent_column
from pg_constraint k cross join unnest(conkey, confkey) pair (own_number, other_number)
  join pg_class t on t.oid = coalesce(pg_partition_root(conrelid), conrelid)
  join pg_class p on p.oid = coalesce(pg_partition_root(confrelid), confrelid)
  join pg_namespace n on n.oid = t.relnamespace join pg_namespace pn on pn.oid = p.relnamespace
  join pg_attribute own on own.attrelid = conrelid and own.attnum = own_number
  join pg_attribute other on other.attrelid = confrelid and other.attnum = other_number
where contype = 'f' and conparentid = 0
order by k.oid";

pub(super) const FREE_SEQUENCES: &str = "
select nspname as schema_name, relname as table_name, 0 as is_table
from pg_sequence join pg_class s on s.oid = seqrelid join pg_namespace n on n.oid = relnamespace
where not exists (select from pg_depend where (classid = 'pg_attrdef'::regclass and refobjid = seqrelid)
  or (objid = seqrelid and deptype in ('i', 'e')))";

pub(super) const MATERIALIZED_VIEWS: &str = "
with recursive elsewhere (oid) as (select oid from pg_class where relkind = 'f'
  union select ev_class from elsewhere join pg_depend on refobjid = elsewhere.oid and classid = 'pg_rewrite'::regclass
    join pg_rewrite r on r.oid = objid)
select oid::regclass::text as name, (oid in (select oid from elsewhere))::int as is_elsewhere
from pg_class where relkind = 'm' and relispopulated order by oid";

/// With fewer new rows, keeping an index up is as quick as building it again.
const WORTH_REBUILDING: u64 = 10_000;

/// Some triggers run in a replica too. A deferrable key is checked by one that does not, and so by building its index.
pub(super) async fn suspension(session: &mut DatabaseSession, table: &SqlTable, added: u64) -> SqlResult<Suspension> {
    let (name, is_large) = (literal(&table.sql), added >= WORTH_REBUILDING);
    let query = format!(
        "with leaves as (select oid from pg_class where relkind = 'r'
           and (oid = {name}::regclass or oid in (select relid from pg_partition_tree({name}::regclass))))
         select format('alter table %s disable trigger %I', tgrelid::regclass, tgname) as before,
           format('alter table %s enable %s trigger %I', tgrelid::regclass,
             case tgenabled when 'A' then 'always' else 'replica' end, tgname) as after
         from pg_trigger join leaves on leaves.oid = tgrelid where tgenabled in ('A', 'R')
         union all
         select format('update pg_index set indisvalid = false, indisready = false where indexrelid = %s', indexrelid),
           format('reindex index %s', indexrelid::regclass)
         from pg_index join leaves on leaves.oid = indrelid
         where indisvalid and (not indimmediate or ({is_large} and not indisunique and not indisexclusion))"
    );
    let mut suspension = Suspension::default();
    for row in session.all_rows(&query).await? {
        suspension.before.push(text(&row["before"]).into());
        suspension.after.push(text(&row["after"]).into());
    }
    Ok(suspension)
}

/// A server that draws keys in blocks takes a value for the end of a block.
pub(super) fn move_sequence(sequence: &str, past: i128) -> String {
    let name = literal(sequence);
    format!(
        "select setval(seqrelid, ({past} + seqincrement - 1)::bigint) from pg_sequence, {sequence}
         where seqrelid = {name}::regclass and seqincrement > 0 and last_value < {past} + seqincrement"
    )
}

/// Does now what autovacuum and the checkpointer would otherwise do in a trial.
pub(super) async fn settle(session: &mut DatabaseSession, tables: &[&SqlTable]) -> SqlResult<()> {
    let mut names: Vec<String> = tables.iter().map(|table| table.sql.clone()).collect();
    names.extend(session.all_rows(MATERIALIZED_VIEWS).await?.iter().map(|view| text(&view["name"]).to_owned()));
    // Inserts that were counted after the vacuum would call for another. Before version 15, waiting sends the counts.
    if session.execute("select pg_stat_force_next_flush()").await.is_err() {
        session.execute("select pg_sleep(0.6)").await?;
    }
    for name in names {
        session.execute(&format!("vacuum (analyze, freeze) {name}")).await?;
    }
    session.execute("checkpoint").await.map(drop)
}
