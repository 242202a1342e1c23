//! What the statements for both databases are built from. A MySQL session is set to quote as PostgreSQL does.

use crate::driver::Failure;
use crate::trial::service_calls::database_session::{DatabaseSession, SqlEngine, number};
use serde_json::Value;

pub(super) type SqlResult<T> = Result<T, Failure>;

/// Statements that switch something off while rows are added, and on again.
#[derive(Default)]
pub(super) struct Suspension {
    pub before: Vec<String>,
    pub after: Vec<String>,
}

pub(super) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Empty for NULL.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// 0 for NULL.
pub(super) fn whole(value: &Value) -> u64 {
    number(value).unwrap_or_default() as u64
}

impl SqlEngine {
    pub(super) fn to_text(self, value: &str) -> String {
        match self {
            Self::Postgres => format!("({value})::text"),
            Self::Mysql => format!("concat({value})"),
        }
    }

    pub(super) fn matches(self, text: &str, pattern: &str) -> String {
        match self {
            Self::Postgres => format!("{text} collate \"C\" ~ '{pattern}'"),
            Self::Mysql => format!("convert({text} using utf8mb4) regexp '{pattern}'"),
        }
    }

    /// All of a text that is no e-mail address.
    pub(super) fn before_at_sign(self, text: &str) -> String {
        match self {
            Self::Postgres => format!("split_part({text} collate \"C\", '@', 1)"),
            Self::Mysql => format!("substring_index({text}, '@', 1)"),
        }
    }
}

impl DatabaseSession {
    /// For a statement with several columns.
    pub(super) async fn all_rows(&mut self, sql: &str) -> SqlResult<Vec<Value>> {
        match self.execute(sql).await? {
            Value::Array(rows) => Ok(rows),
            _ => Err(Failure::protocol("the database gave no rows")),
        }
    }

    /// For a statement that sums a table up in several columns.
    pub(super) async fn one_row(&mut self, sql: &str) -> SqlResult<Value> {
        Ok(self.all_rows(sql).await?.pop().unwrap_or_default())
    }

    pub(super) async fn count(&mut self, sql: &str) -> SqlResult<u64> {
        Ok(whole(&self.execute(sql).await?))
    }

    pub(super) async fn execute_all(&mut self, statements: &[impl AsRef<str>]) -> SqlResult<()> {
        for statement in statements {
            self.execute(statement.as_ref()).await?;
        }
        Ok(())
    }
}
