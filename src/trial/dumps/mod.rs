//! Turns a dump as people make it into one that fills a private database and reaches nothing else.

pub(super) mod file;
mod mysql;
mod postgres;
mod statements;
#[cfg(test)]
mod tests;

use indexmap::IndexSet;
use statements::{DumpDialect, Statements};
use std::io::{self, BufRead, Write};

/// The database that a dump is for.
#[derive(Clone, Copy)]
pub(super) struct TargetDatabase<'a> {
    pub server: SqlServer,
    pub database: &'a str,
    /// Of a dump of several databases, only the one of that name is wanted.
    pub picks_by_name: bool,
    /// No dump comes before this one.
    pub is_empty: bool,
    /// What those that do call the database.
    pub earlier: &'a IndexSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SqlServer {
    Postgres,
    Mysql,
    MariaDb,
}

/// Every statement stays on its line, so that the server's errors point into the user's file.
/// Gives the dump's databases that have tables.
pub(super) fn adapt_sql(
    input: impl BufRead,
    output: &mut dyn Write,
    to: TargetDatabase<'_>,
) -> io::Result<IndexSet<String>> {
    let dialect = if to.server == SqlServer::Postgres { DumpDialect::Postgres } else { DumpDialect::Mysql };
    let (mut statements, only) = (Statements::new(input, dialect), to.picks_by_name.then_some(to.database));
    match to.server {
        SqlServer::Postgres => postgres::adapt(&mut statements, output, to.database, only, to.is_empty),
        SqlServer::Mysql => mysql::adapt(&mut statements, output, to.database, only, to.earlier, false),
        SqlServer::MariaDb => mysql::adapt(&mut statements, output, to.database, only, to.earlier, true),
    }
}

/// Commands in Redis's own protocol pass as they are. Typed ones lose their comments, and the last gets its line's end.
pub(super) fn adapt_redis_commands(mut input: impl BufRead, output: &mut dyn Write) -> io::Result<()> {
    if input.fill_buf()?.starts_with(b"*") {
        return io::copy(&mut input, output).map(drop);
    }
    for line in input.split(b'\n') {
        let line = line?;
        let command = line.trim_ascii();
        if !command.is_empty() && !command.starts_with(b"#") {
            output.write_all(command)?;
            output.write_all(b"\r\n")?;
        }
    }
    Ok(())
}
