//! The columns that a condition compares, from its text in a database's plan.

use crate::trial::service_calls::database_session::SqlEngine;
use regex::{Captures, Regex};
use std::sync::LazyLock;

pub(super) const NAME: &str = r#"(?:"[^"]+"|`[^`]+`|[\p{L}_][\w$]*)"#;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static POSTGRES_STRING: LazyLock<Regex> = LazyLock::new(|| pattern(r"'(?:[^']|'')*'"));
static MYSQL_STRING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)'(?:[^'\\]|\\.|'')*'"));
static JOINER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i) (?:and|or) "));
/// `~~` is LIKE.
static OPERATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r" (=|<=|>=|<|>|@>|~~|in) "));
/// What keeps most rows, or what no ordinary index serves.
static NO_LOOKUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i) is |\bnot | <> |~~ '%| ->| #>|SubPlan"));
static COLUMN: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"(?:{NAME}\.)?({NAME})\.({NAME})")));
static FUNCTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\w+)\("));

/// A column of one table, against something that an index on it could look up.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ColumnComparison {
    pub column: String,
    /// The function that is applied to the column first.
    pub function: Option<String>,
    pub is_equality: bool,
    /// The other side has a column of another table.
    pub is_join: bool,
}

impl ColumnComparison {
    /// What an index would have to be on.
    pub fn indexed(&self) -> String {
        match &self.function {
            Some(function) => format!("{function}({})", self.column),
            None => self.column.clone(),
        }
    }
}

pub(super) fn unquoted(name: &str) -> &str {
    name.trim_matches(['"', '`'])
}

/// An item for each term of the condition: its comparison, if it has one of a column of the table `alias`.
pub(super) fn terms(condition: &str, alias: &str, engine: SqlEngine) -> Vec<Option<ColumnComparison>> {
    let string = if engine == SqlEngine::Postgres { &POSTGRES_STRING } else { &MYSQL_STRING };
    let emptied =
        string.replace_all(condition, |found: &Captures| if found[0].starts_with("'%") { "'%'" } else { "''" });
    JOINER.split(&emptied).map(|term| comparison(term, alias)).collect()
}

fn comparison(term: &str, alias: &str) -> Option<ColumnComparison> {
    if NO_LOOKUP.is_match(term) {
        return None;
    }
    let operator = OPERATOR.find(term)?;
    let (left, right) = (&term[..operator.start()], &term[operator.end()..]);
    let own_column = |side: &str| {
        let own = COLUMN.captures_iter(side).find(|found| unquoted(&found[1]) == alias);
        own.map(|found| unquoted(&found[2]).to_owned())
    };
    let (column, own_side, other_side) = match (own_column(left), own_column(right)) {
        (Some(column), None) => (column, left, right),
        (None, Some(column)) => (column, right, left),
        _ => return None,
    };
    Some(ColumnComparison {
        column,
        function: FUNCTION.captures(own_side).map(|found| found[1].to_owned()),
        is_equality: matches!(operator.as_str().trim(), "=" | "in"),
        is_join: COLUMN.is_match(other_side),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compared(condition: &str, engine: SqlEngine) -> Vec<String> {
        terms(condition, "o", engine).iter().flatten().map(ColumnComparison::indexed).collect()
    }

    #[test]
    fn only_what_an_index_could_look_up_is_a_comparison() {
        for (condition, expected) in [
            ("((o.customer_id = 3) AND (o.deleted_at IS NULL) AND o.is_active)", &["customer_id"][..]),
            ("(lower((o.email)::text) = 'x AND o.leak = 1'::text)", &["lower(email)"]),
            (r#"(c.id = o."customerId")"#, &["customerId"]),
            (r"((o.a = 'ends in \'::text) OR (o.b = ANY ('{1,2}'::integer[])))", &["a", "b"]),
            ("((o.name ~~ '%x%'::text) AND (o.state <> 1) AND (o.a = o.b) AND (c.id = 1.5))", &[]),
        ] {
            assert_eq!(compared(condition, SqlEngine::Postgres), expected, "{condition}");
        }
        for (condition, expected) in [
            (r"o.cid = 3 and o.`status` = 'it\'s and o.leak = 1'", &["cid", "status"][..]),
            ("((`shop`.`o`.`cid` in (1,2)) and (`shop`.`o`.`a` is not null))", &["cid"]),
        ] {
            assert_eq!(compared(condition, SqlEngine::Mysql), expected, "{condition}");
        }
    }
}
