//! What is changed in a dump for PostgreSQL.

use super::statements::{DumpStatement, Statements};
use indexmap::IndexSet;
use std::io::{self, BufRead, Write};

const LEFT_OUT: &[&str] = &[
    // They are about the dump's own server, its databases or its users.
    "create database",
    "drop database",
    "comment on database",
    "create tablespace",
    "alter tablespace",
    "drop tablespace",
    "comment on tablespace",
    "set default_tablespace",
    "alter system",
    "alter role",
    "alter user",
    "alter group",
    "drop role",
    "drop user",
    "drop group",
    "comment on role",
    "alter default privileges",
    "set session authorization",
    "set role",
    "reassign owned",
    // Only version 17 and later know it.
    "set transaction_timeout",
    // With these the database would connect to another. A foreign table without its mapping cannot.
    "create subscription",
    "alter subscription",
    "comment on subscription",
    "create user mapping",
    "comment on extension",
];
/// Their functions call other servers.
const OUTGOING_EXTENSIONS: [&str; 3] = ["dblink", "http", "pg_net"];
const ONLY_FOR_DISPLAY: &str = "echo qecho warn timing pset x a t restrict unrestrict unset dt d l";
const NO_ROLES: [&str; 5] = ["public", "current_user", "session_user", "current_role", "group"];

struct PostgresAdapter<'a> {
    database: &'a str,
    only: Option<&'a str>,
    /// What the dump has last connected to.
    current: String,
    with_tables: IndexSet<String>,
    has_created: bool,
}

pub(super) fn adapt(
    statements: &mut Statements<impl BufRead>,
    output: &mut dyn Write,
    database: &str,
    only: Option<&str>,
    is_empty: bool,
) -> io::Result<IndexSet<String>> {
    let mut adapter = PostgresAdapter {
        database,
        only,
        current: String::new(),
        with_tables: IndexSet::new(),
        has_created: !is_empty,
    };
    while let Some(mut statement) = statements.read()? {
        if statement.has_at(0, "set standard_conforming_strings") {
            statements.has_escapes = statement.name(3).eq_ignore_ascii_case("off");
        }
        let has_rows = statement.has_at(0, "copy") && statement.find("from stdin").is_some();
        adapter.adapt(&mut statement)?;
        statement.write(output)?;
        if has_rows && adapter.is_in_other_database() {
            statements.pass_rows(&mut LineBreaks(output))?;
        } else if has_rows {
            statements.pass_rows(output)?;
        }
    }
    Ok(adapter.with_tables)
}

impl PostgresAdapter<'_> {
    fn is_in_other_database(&self) -> bool {
        !self.current.is_empty() && self.only.is_some_and(|only| only != self.current)
    }

    fn adapt(&mut self, statement: &mut DumpStatement) -> io::Result<()> {
        let Some(last) = statement.len().checked_sub(1) else { return Ok(()) };
        if statement.token(last).starts_with(b"\\") {
            return self.adapt_client_command(statement, last);
        }
        if statement.has_any_at(0, &["create table", "create unlogged table"]) && !self.current.is_empty() {
            self.with_tables.insert(self.current.clone());
        }
        if self.is_in_other_database() || self.is_needless(statement) {
            statement.leave_out();
            return Ok(());
        }
        refuse_outgoing(statement)?;
        self.has_created |= statement.has_any_at(0, &["create", "do"]) && !makes_role(statement);
        if statement.has_at(0, "alter database") {
            statement.replace(2..3, format!("\"{}\"", self.database));
        } else if statement.has_at(0, "create schema public") {
            statement.replace(2..2, "if not exists ");
        }
        if makes_role(statement) {
            statement.replace(0..statement.len(), role_if_absent(&statement.token_text(2)));
            return Ok(());
        }
        for role in roles_named(statement) {
            statement.replace(0..0, format!("{}; ", role_if_absent(&role)));
        }
        Ok(())
    }

    fn is_needless(&self, statement: &DumpStatement) -> bool {
        let is_alter = statement.has_at(0, "alter");
        if statement.has_any_at(0, LEFT_OUT) {
            true
        } else if statement.has_at(0, "alter database") {
            let is_other = self.only.is_some_and(|only| only != statement.name(2));
            is_other || !statement.has_at(3, "set") || statement.has_any_at(4, &["tablespace", "default_tablespace"])
        } else if statement.has_any_at(0, &["grant", "revoke"]) {
            statement.find("on").is_none_or(|on| statement.has_any_at(on + 1, &["database", "tablespace"]))
        } else if statement.has_at(0, "create extension") {
            let name = statement.name(if statement.has_at(2, "if not exists") { 5 } else { 2 });
            OUTGOING_EXTENSIONS.contains(&name.to_ascii_lowercase().as_str())
        } else if statement.has_at(0, "drop") || (is_alter && statement.find("drop").is_some()) {
            // What `--clean` removes is not there.
            !self.has_created
        } else {
            // The private database's user owns everything.
            let at = statement.len().saturating_sub(3).max(1);
            is_alter
                && statement.has_at(at, "owner to")
                && !statement.has_at(at - 1, ",")
                && statement.find("rename").is_none()
        }
    }

    fn adapt_client_command(&mut self, statement: &mut DumpStatement, at: usize) -> io::Result<()> {
        let line = statement.token_text(at);
        let (command, arguments) = line[1..].split_once(char::is_whitespace).unwrap_or((&line[1..], ""));
        let is_plain = !arguments.contains(['`', '\\']);
        match command.trim_end_matches(';') {
            "c" | "connect" if at == 0 => {
                self.current = database_named(arguments).unwrap_or(self.current.clone());
                // Without arguments it starts a new session where it is.
                statement.replace(at..at + 1, "\\connect");
            }
            "set" if arguments.trim_start().starts_with("ON_ERROR_") => statement.replace(at..at + 1, ""),
            "set" | "encoding" if is_plain => {}
            shows if crate::word_list::is_among(shows, ONLY_FOR_DISPLAY) => statement.replace(at..at + 1, ""),
            _ => {
                let problem = format!(
                    "has psql's command `\\{}`, which could reach another server or other files; remove it, or run \
                     the file with psql in a `seed` step",
                    crate::humanize::cut(command, 20)
                );
                return Err(statement.refuse(at, &problem));
            }
        }
        Ok(())
    }
}

/// From the arguments of `\connect`: a name, or settings such as `dbname='shop'`, or a URL.
fn database_named(arguments: &str) -> Option<String> {
    let name = match arguments.split_once("dbname=") {
        Some((_, rest)) => rest,
        None => arguments.split_whitespace().find(|word| !word.starts_with('-'))?.rsplit('/').next()?,
    };
    let name = match name.strip_prefix(['\'', '"']) {
        Some(quoted) => quoted.split(['\'', '"']).next()?,
        None => name.split([' ', '"', '\'', ';', '?']).next()?,
    };
    Some(name.to_owned())
}

fn refuse_outgoing(statement: &DumpStatement) -> io::Result<()> {
    let body_has = |words: &[&str]| {
        let body: String = (1..statement.len()).map(|at| statement.token_text(at).to_ascii_lowercase()).collect();
        words.iter().any(|word| body.contains(word))
    };
    let is_outgoing = if statement.has_at(0, "copy") {
        statement.find("from program").or(statement.find("to program")).is_some()
    } else if statement.has_at(0, "create server") {
        statement.find("wrapper").is_none_or(|at| statement.name(at + 1) != "postgres_fdw")
    } else {
        statement.has_at(0, "do") && body_has(&["dblink", "user mapping", "from program", "to program"])
    };
    if is_outgoing {
        return Err(statement.refuse(0, "would let the database run a program or reach another server; remove it"));
    }
    Ok(())
}

fn makes_role(statement: &DumpStatement) -> bool {
    statement.has_any_at(0, &["create role", "create user", "create group"])
}

/// The roles that must exist for a statement to work, as it writes them.
fn roles_named(statement: &DumpStatement) -> Vec<String> {
    let before_list = if statement.has_any_at(0, &["grant", "create policy", "alter policy"]) {
        statement.find("to")
    } else if statement.has_at(0, "revoke") {
        statement.find("from")
    } else if statement.has_at(0, "create schema") {
        statement.find("authorization")
    } else if statement.has_at(0, "alter") {
        statement.find(", owner to").map(|at| at + 2)
    } else {
        None
    };
    let (Some(mut at), mut roles) = (before_list, Vec::new()) else { return Vec::new() };
    loop {
        if !statement.has_any_at(at + 1, &NO_ROLES) && at + 1 < statement.len() {
            roles.push(statement.token_text(at + 1));
        }
        at += 2;
        if !statement.has_at(at, ",") || statement.has_at(0, "alter table") {
            return roles;
        }
    }
}

/// Nobody can log in as it.
fn role_if_absent(role: &str) -> String {
    format!(
        "do $role$ begin create role {role}; exception when duplicate_object or reserved_name then null; end $role$"
    )
}

/// Passes on only the line breaks.
struct LineBreaks<'a>(&'a mut dyn Write);

impl Write for LineBreaks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for _ in memchr::memchr_iter(b'\n', bytes) {
            self.0.write_all(b"\n")?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
