//! Turns a call into its statement: the shape that it shares with calls that differ only in their values.

mod example;
mod path;
mod sql;
mod tokens;

pub(super) use example::{may_explain, with_literals};
pub(super) use path::{push_key_pattern, push_route};
pub(super) use sql::SqlShaper;
pub(super) use tokens::SqlSyntax;

use crate::record::calls::ServiceProtocol;

/// The statement of some SQL, which may be cut short. Any protocol but MySQL's is read as PostgreSQL's.
pub fn shape_of(protocol: ServiceProtocol, sql: &str) -> String {
    let dialect = if protocol == ServiceProtocol::Mysql { SqlSyntax::MYSQL } else { SqlSyntax::POSTGRES };
    SqlShaper::default().shape(sql.as_bytes(), dialect).text.into_owned()
}
