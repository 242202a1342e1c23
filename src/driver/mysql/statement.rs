//! What the first words of a statement say about it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StatementKind {
    BeginsTransaction,
    /// It runs other statements, so it can commit and then fail.
    Compound,
    Simple,
}

impl StatementKind {
    /// `None` if there is nothing but comments.
    pub fn of(mut sql: &str) -> Option<Self> {
        let first = take_word(&mut sql)?.to_ascii_uppercase();
        let second = take_word(&mut sql).unwrap_or_default().to_ascii_uppercase();
        Some(match (first.as_str(), second.as_str()) {
            ("BEGIN", "" | "WORK") | ("START", "TRANSACTION") | ("XA", "START" | "BEGIN") => Self::BeginsTransaction,
            // All but the first two are MariaDB's alone, as in BEGIN NOT ATOMIC.
            ("CALL" | "EXECUTE" | "BEGIN" | "IF" | "CASE" | "LOOP" | "WHILE" | "REPEAT" | "FOR" | "DECLARE", _) => {
                Self::Compound
            }
            _ => Self::Simple,
        })
    }
}

/// The next word outside comments. What `/*!` encloses is code.
fn take_word<'a>(sql: &mut &'a str) -> Option<&'a str> {
    loop {
        let rest = *sql;
        *sql = match rest.as_bytes() {
            [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => rest.split_once('!')?.1,
            [b'/', b'*', ..] => rest[2..].split_once("*/")?.1,
            [b'#', ..] | [b'-', b'-', ..] => rest.split_once('\n')?.1,
            [byte, ..] if byte.is_ascii_alphabetic() => {
                let (word, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
                *sql = after;
                return Some(word);
            }
            _ => &rest[rest.chars().next()?.len_utf8()..],
        };
    }
}

#[cfg(test)]
mod tests {
    use super::StatementKind::{self, BeginsTransaction, Compound, Simple};

    #[test]
    fn comments_are_passed_over_unless_the_server_runs_them() {
        for (sql, kind) in [
            ("begin;", Some(BeginsTransaction)),
            ("# call\nSTART /* é */ transaction read only", Some(BeginsTransaction)),
            ("start slave", Some(Simple)),
            ("begin not atomic select 1; end", Some(Compound)),
            ("/*!50003 call p() */", Some(Compound)),
            ("/* a /* call */ (select 1)", Some(Simple)),
            ("-- call p()", None),
            (" ; ", None),
        ] {
            assert_eq!(StatementKind::of(sql), kind, "{sql}");
        }
    }
}
