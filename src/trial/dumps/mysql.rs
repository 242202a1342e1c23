//! What is changed in a dump for MySQL or MariaDB.

use super::statements::{DumpStatement, Statements};
use indexmap::IndexSet;
use std::io::{self, BufRead, Write};

const LEFT_OUT: &[&str] = &[
    // They are about the dump's own server, its databases or its users.
    "create database",
    "create schema",
    "create or replace database",
    "alter database",
    "alter schema",
    "drop database",
    "drop schema",
    "use",
    "create user",
    "create or replace user",
    "alter user",
    "drop user",
    "rename user",
    "create role",
    "drop role",
    "grant",
    "revoke",
    "set password",
    "set default role",
    "set global",
    "set persist",
    "set @ @ global",
    // With these the server would connect to another.
    "change master",
    "change replication",
    "start slave",
    "start replica",
    "start all",
    "start group_replication",
    "stop",
    "reset",
    "create server",
    "create or replace server",
    "install",
];
const SYSTEM_DATABASES: [&str; 4] = ["mysql", "sys", "performance_schema", "information_schema"];
const OUTGOING_ENGINES: [&str; 5] = ["federated", "connect", "spider", "sphinx", "s3"];
/// After these words, a name before a dot is a database's.
const BEFORE_QUALIFIED_NAMES: &str =
    "table tables exists into references view from join update trigger procedure function truncate";
/// Each server's default is unknown to the other. This one is the nearest that both have.
const SHARED_COLLATION: &str = "utf8mb4_unicode_520_ci";

struct MysqlAdapter<'a> {
    database: &'a str,
    only: Option<&'a str>,
    is_mariadb: bool,
    /// What the dump has last used.
    current: String,
    /// The databases that it has made or used.
    named: IndexSet<String>,
    with_tables: IndexSet<String>,
}

pub(super) fn adapt(
    statements: &mut Statements<impl BufRead>,
    output: &mut dyn Write,
    database: &str,
    only: Option<&str>,
    earlier: &IndexSet<String>,
    is_mariadb: bool,
) -> io::Result<IndexSet<String>> {
    let (named, with_tables) = (earlier.clone(), IndexSet::new());
    let mut adapter = MysqlAdapter { database, only, is_mariadb, current: String::new(), named, with_tables };
    while let Some(mut statement) = statements.read()? {
        adapter.adapt(&mut statement)?;
        statement.write(output)?;
    }
    Ok(adapter.with_tables)
}

/// The position of the name in `CREATE TABLE` or `CREATE DATABASE`.
fn created_name(statement: &DumpStatement) -> usize {
    if statement.has_at(2, "if not exists") { 5 } else { 2 }
}

impl MysqlAdapter<'_> {
    fn is_wanted(&self, database: &str) -> bool {
        !SYSTEM_DATABASES.contains(&database) && (database.is_empty() || self.only.is_none_or(|only| only == database))
    }

    fn adapt(&mut self, statement: &mut DumpStatement) -> io::Result<()> {
        self.note_databases(statement);
        let is_of_session = statement.has_any_at(0, &["set", "delimiter"]);
        if statement.has_any_at(0, LEFT_OUT) || !(is_of_session || self.is_wanted(&self.current)) {
            statement.leave_out();
            return Ok(());
        }
        if statement.has_any_at(0, &["insert", "replace"]) {
            self.requalify(statement, statement.len().min(6));
            return Ok(());
        }
        if statement.has_any_at(0, &["create table", "create or replace table", "alter table"]) {
            refuse_outside_storage(statement)?;
        }
        self.requalify(statement, statement.len());
        remove_definer(statement);
        let foreign = if self.is_mariadb { "utf8mb4_0900_ai_ci" } else { "utf8mb4_uca1400_ai_ci" };
        for at in 0..statement.len() {
            if statement.has_at(at, foreign) {
                statement.replace(at..at + 1, SHARED_COLLATION);
            } else if !self.is_mariadb && statement.has_at(0, "set sql_mode") && at == 3 {
                let modes = statement.token_text(at);
                let known = modes.replace("NO_AUTO_CREATE_USER,", "").replace(",NO_AUTO_CREATE_USER", "");
                statement.replace(at..at + 1, known);
            }
        }
        Ok(())
    }

    fn note_databases(&mut self, statement: &DumpStatement) {
        if statement.has_at(0, "use") {
            self.current = statement.name(1);
            self.named.insert(self.current.clone());
        } else if statement.has_any_at(0, &["create database", "create schema"]) {
            self.named.insert(statement.name(created_name(statement)));
        } else if statement.has_at(0, "create table") {
            let at = created_name(statement);
            let database = if statement.has_at(at + 1, ".") { statement.name(at) } else { self.current.clone() };
            if !database.is_empty() && !SYSTEM_DATABASES.contains(&database.as_str()) {
                self.named.insert(database.clone());
                self.with_tables.insert(database);
            }
        }
    }

    /// Points the names among its first tokens that start with the dump's database at the private one.
    fn requalify(&self, statement: &mut DumpStatement, tokens: usize) {
        // In a join the word is followed by a table's name, which may be the database's too.
        let is_on_table = statement.find("trigger").or(statement.find("index")).is_some_and(|at| at < 12);
        let table_after_on = if is_on_table { statement.find("on") } else { None };
        for at in 1..tokens {
            if !statement.has_at(at + 1, ".") {
                continue;
            }
            let (before, name) = (statement.token_text(at - 1).to_ascii_lowercase(), statement.name(at));
            let is_database =
                crate::word_list::is_among(&before, BEFORE_QUALIFIED_NAMES) || table_after_on == Some(at - 1);
            if is_database && self.named.contains(&name) && self.is_wanted(&name) {
                statement.replace(at..at + 1, format!("`{}`", self.database));
            }
        }
    }
}

/// A view or a trigger whose definer is no user here would fail at every use.
fn remove_definer(statement: &mut DumpStatement) {
    if let Some(at) = statement.find("definer =")
        && statement.has_any_at(0, &["create", "alter"])
        && statement.has_at(at + 3, "@")
        && at + 5 < statement.len()
        && (0..at).all(|earlier| !statement.has_any_at(earlier, &["(", "as"]))
    {
        statement.replace(at..at + 5, "");
    }
}

fn refuse_outside_storage(statement: &DumpStatement) -> io::Result<()> {
    for at in 0..statement.len() {
        let has_engine = statement.has_at(at, "engine =") && statement.has_any_at(at + 2, &OUTGOING_ENGINES);
        if has_engine || statement.has_any_at(at, &["data directory =", "index directory ="]) {
            return Err(statement.refuse(at, "keeps a table on another server or in another folder; remove that"));
        }
    }
    Ok(())
}
