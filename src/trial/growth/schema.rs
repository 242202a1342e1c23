//! A database's tables, as far as copying their rows needs to know them.

use crate::record::{LeftAlone, LeftAloneKind};
use crate::word_list::is_among;

#[derive(Default)]
pub(super) struct SqlTable {
    pub schema: String,
    pub name: String,
    /// Its name in the record.
    pub label: String,
    /// Its whole name, quoted.
    pub sql: String,
    /// The same for a `from`, where it must not stand for the tables that inherit from it.
    pub source: String,
    pub rows: u64,
    pub indexes: u64,
    pub columns: Vec<SqlColumn>,
    pub keys: Vec<UniqueKey>,
    pub foreign_keys: Vec<ForeignKey>,
    pub left_alone: Option<LeftAlone>,
}

#[derive(Default)]
pub(super) struct SqlColumn {
    pub name: String,
    pub sql: String,
    pub kind: ColumnKind,
    /// The expression that the database computes it from.
    pub generated: Option<String>,
    /// The database numbers it.
    pub is_automatic: bool,
    /// The quoted name of the sequence that does so.
    pub sequence: Option<String>,
    /// A CHECK constraint may restrict its form.
    pub is_checked: bool,
    /// It tells things apart, though no constraint says so.
    pub is_identifier: bool,
    pub references: Vec<ColumnReference>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ColumnKind {
    Integer {
        largest: i128,
    },
    Text {
        longest: u64,
    },
    Uuid,
    Bytes,
    Time,
    /// Kneepoint makes no new values of it.
    #[default]
    Other,
}

/// Positions in the list of tables, and in that table's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ColumnId {
    pub table: usize,
    pub column: usize,
}

#[derive(Clone)]
pub(super) struct ColumnReference {
    pub to: ColumnId,
    pub is_declared: bool,
    /// The rows of the table `t` for which it holds, if another column names the table that is meant.
    pub condition: Option<String>,
}

/// A primary key, a unique index or an exclusion constraint.
#[derive(Default)]
pub(super) struct UniqueKey {
    pub name: String,
    pub is_primary: bool,
    /// With those that its expressions are computed from.
    pub columns: Vec<usize>,
    /// It binds only the rows that meet all of these.
    pub conditions: Vec<String>,
}

pub(super) struct ForeignKey {
    pub name: String,
    pub parent: usize,
    /// Each column, with the parent's.
    pub pairs: Vec<(usize, usize)>,
}

/// A sequence that is no column's default, from which the server draws keys itself.
pub(super) struct FreeSequence {
    pub name: String,
    pub sql: String,
    /// It is a table with one row, as Hibernate makes in MySQL.
    pub is_table: bool,
}

impl SqlTable {
    pub fn grows(&self) -> bool {
        self.left_alone.is_none()
    }

    /// The first reason stays.
    pub fn leave_alone(&mut self, kind: LeftAloneKind, reason: impl Into<String>) {
        self.left_alone.get_or_insert_with(|| LeftAlone { kind, reason: reason.into() });
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.to_lowercase() == name.to_lowercase())
    }

    /// The one column by which other tables would refer to it.
    pub fn own_key(&self) -> Option<usize> {
        match self.keys.iter().find(|key| key.is_primary).map(|key| &key.columns[..]) {
            Some(&[only]) => Some(only),
            _ => self.column("id"),
        }
    }

    pub fn columns_in(&self, expression: &str) -> Vec<usize> {
        let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
        let is_named = |name: &str| {
            expression.match_indices(name).any(|(at, _)| {
                !expression[..at].ends_with(is_in_name) && !expression[at + name.len()..].starts_with(is_in_name)
            })
        };
        (0..self.columns.len()).filter(|&column| is_named(&self.columns[column].name)).collect()
    }
}

impl SqlColumn {
    /// The condition that it holds a value in the table `t`, where 0 and the empty text stand for none.
    pub fn is_filled(&self) -> String {
        match self.kind {
            ColumnKind::Integer { .. } => format!("t.{} > 0", self.sql),
            ColumnKind::Text { .. } => format!("t.{} <> ''", self.sql),
            _ => format!("t.{} is not null", self.sql),
        }
    }
}

impl ColumnKind {
    /// From a type as either database prints it, such as `character varying(20)` or `int(11) unsigned`.
    pub fn of(written: &str) -> Self {
        let (name, rest) = written.split_once('(').unwrap_or((written, ""));
        let sizes: Vec<u32> = rest.split([',', ')']).map_while(|size| size.parse().ok()).collect();
        let integer =
            |bits: u32| Self::Integer { largest: (1 << (bits - u32::from(!written.contains("unsigned")))) - 1 };
        match (name.split(' ').next().unwrap_or(name), &sizes[..]) {
            _ if written.ends_with("[]") => Self::Other,
            ("tinyint", [1]) => Self::Other,
            ("tinyint", _) => integer(8),
            ("smallint", _) => integer(16),
            ("mediumint", _) => integer(24),
            ("int" | "integer", _) => integer(32),
            ("bigint", _) | ("numeric", []) => integer(64),
            ("numeric" | "decimal", [digits, 0]) => Self::Integer { largest: 10_i128.pow((*digits).min(18)) - 1 },
            ("character" | "char" | "varchar" | "varbinary", [length]) => Self::Text { longest: (*length).into() },
            ("tinytext", _) => Self::Text { longest: 255 },
            (name, _) if is_among(name, "character text citext mediumtext longtext") => {
                Self::Text { longest: u64::MAX }
            }
            ("uuid", _) => Self::Uuid,
            ("bytea" | "binary", _) => Self::Bytes,
            ("date" | "datetime" | "timestamp", _) => Self::Time,
            _ => Self::Other,
        }
    }

    pub fn is_like(self, other: Self) -> bool {
        self != Self::Other && std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Text { .. })
    }
}

impl ColumnId {
    pub fn of(self, tables: &[SqlTable]) -> &SqlColumn {
        &tables[self.table].columns[self.column]
    }
}

/// The tables' positions, each after those that it refers to, as far as circles allow.
pub(super) fn parents_first(tables: &[SqlTable]) -> Vec<usize> {
    fn visit(table: usize, tables: &[SqlTable], seen: &mut [bool], order: &mut Vec<usize>) {
        if std::mem::replace(&mut seen[table], true) {
            return;
        }
        for reference in tables[table].columns.iter().flat_map(|column| &column.references) {
            visit(reference.to.table, tables, seen, order);
        }
        order.push(table);
    }
    let (mut seen, mut order) = (vec![false; tables.len()], Vec::new());
    for table in 0..tables.len() {
        visit(table, tables, &mut seen, &mut order);
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_as_either_database_prints_it() {
        let expected = [
            ("smallint", ColumnKind::Integer { largest: 32_767 }),
            ("tinyint(3) unsigned", ColumnKind::Integer { largest: 255 }),
            ("bigint unsigned", ColumnKind::Integer { largest: u64::MAX.into() }),
            ("numeric(4,0)", ColumnKind::Integer { largest: 9_999 }),
            ("character varying(20)", ColumnKind::Text { longest: 20 }),
            ("character varying", ColumnKind::Text { longest: u64::MAX }),
            ("timestamp(6) with time zone", ColumnKind::Time),
            ("character varying(20)[]", ColumnKind::Other),
            ("numeric(10,2)", ColumnKind::Other),
            ("tinyint(1)", ColumnKind::Other),
            ("enum('int','text')", ColumnKind::Other),
        ];
        for (written, kind) in expected {
            assert_eq!(ColumnKind::of(written), kind, "{written}");
        }
    }
}
