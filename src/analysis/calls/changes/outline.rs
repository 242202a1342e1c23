//! The parts of a statement that outlast a rewording: what it does, to which tables, and by which columns.

use crate::word_list::is_among;
use regex::regex;
use std::collections::BTreeSet;

const SQL_VERBS: &str = "select insert update delete replace";
const CACHE_READS: &str = "get mget getex hget hmget hgetall smembers sismember lrange zrange zrevrange exists";
const KEYWORDS: &str = "and or not null is in as on true false by asc desc inner left right outer cross any between \
    values offset for of";
/// A query in brackets after one of these gives the statement its rows. Any other gives a value for each row.
const BEFORE_ROWS: &str = "from join as in materialized union all (";
const AGGREGATES: &str = "count sum avg min max exists distinct group";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct StatementOutline {
    /// All names and words are in lower case.
    pub verb: String,
    pub is_sql: bool,
    /// It goes to Redis.
    pub is_of_a_cache: bool,
    /// That of the outermost query first.
    pub tables: Vec<String>,
    /// The columns and functions of its WHERE clauses.
    pub filter: BTreeSet<String>,
    pub words: BTreeSet<String>,
    /// One that bounds the rows of the whole statement.
    pub has_limit: bool,
    /// It locks rows that were there before.
    pub locks_rows: bool,
    pub is_aggregate: bool,
    /// The first column of its outermost ORDER BY.
    pub sorted_by: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum SqlClause {
    From,
    Where,
    OrderBy,
    Other,
    /// In brackets that hold no query, FROM names no table: `extract(year from day)`.
    Arguments,
}

impl StatementOutline {
    pub fn of(statement: &str) -> Self {
        let text = statement.to_lowercase().replace(['"', '`'], "");
        let (first, rest) = text.trim_start_matches('(').split_once(' ').unwrap_or((text.as_str(), ""));
        let is_http = rest.starts_with('/') || rest.starts_with("http://");
        let verb = if first == "with" { "select" } else { first };
        let mut outline = Self { verb: verb.into(), is_sql: !is_http && is_among(verb, SQL_VERBS), ..Self::default() };
        if outline.is_sql {
            outline.read_sql(&text);
            outline.locks_rows = is_among(verb, "update delete replace")
                || regex!(r" for (no key |key )?(update|share)\b| lock in share mode").is_match(&text);
        } else {
            outline.is_of_a_cache = !is_http && !is_among(verb, "call execute declare show lock create copy");
            outline.words = regex!(r"\w+").find_iter(rest).map(|word| word.as_str().into()).collect();
        }
        outline
    }

    fn read_sql(&mut self, text: &str) {
        let (mut clause, mut enclosing, mut previous) = (SqlClause::Other, Vec::new(), "");
        let (mut tables, mut table_follows) = (Vec::new(), false);
        for (position, token) in regex!(r"[\w$.]+|[(),]").find_iter(text).enumerate() {
            // An alias or a schema may come and go.
            let word = token.as_str().rsplit('.').next().unwrap_or_default();
            let is_table = std::mem::take(&mut table_follows);
            let keyword = if word == token.as_str() { word } else { "" };
            match keyword {
                "(" => {
                    enclosing.push((clause, position == 0 || is_table || is_among(previous, BEFORE_ROWS)));
                    if clause != SqlClause::Where {
                        clause = SqlClause::Arguments;
                    }
                }
                ")" => clause = enclosing.pop().map_or(SqlClause::Other, |(outer, _)| outer),
                "," => table_follows = clause == SqlClause::From,
                "from" if clause == SqlClause::Arguments || clause == SqlClause::Where => {}
                "from" | "join" | "into" => (clause, table_follows) = (SqlClause::From, true),
                "update" if position == 0 => (clause, table_follows) = (SqlClause::From, true),
                "where" => clause = SqlClause::Where,
                "order" if !is_table => clause = SqlClause::OrderBy,
                "limit" | "first" | "next" if keyword == "limit" || previous == "fetch" => {
                    clause = SqlClause::Other;
                    self.has_limit |= enclosing.iter().all(|(_, gives_rows)| *gives_rows);
                }
                "select" | "set" | "on" | "having" | "for" | "returning" | "values" | "union" => {
                    clause = SqlClause::Other
                }
                "group" if !is_table => (clause, self.is_aggregate) = (SqlClause::Other, true),
                _ if is_among(keyword, KEYWORDS) => {}
                _ => {
                    self.words.insert(word.into());
                    if is_table {
                        tables.push((enclosing.len(), word));
                    } else if clause == SqlClause::Where {
                        self.filter.insert(word.into());
                    } else if clause == SqlClause::OrderBy && enclosing.is_empty() {
                        self.sorted_by.get_or_insert(word.into());
                    } else {
                        self.is_aggregate |= is_among(keyword, AGGREGATES);
                    }
                }
            }
            previous = word;
        }
        tables.sort_by_key(|(depth, _)| *depth);
        self.tables = tables.into_iter().map(|(_, table)| table.into()).collect();
    }

    pub fn reads_rows(&self) -> bool {
        self.is_sql && self.verb == "select"
    }

    pub fn reads_a_cache(&self) -> bool {
        self.is_of_a_cache && is_among(&self.verb, CACHE_READS)
    }

    /// Whether the two would return as many rows, given the same data and values.
    pub fn picks_the_same_rows(&self, other: &Self) -> bool {
        (&self.tables, &self.filter, self.has_limit, self.is_aggregate)
            == (&other.tables, &other.filter, other.has_limit, other.is_aggregate)
    }

    /// How much speaks for one being a rewording of the other. `None` if they are unrelated.
    pub fn likeness(&self, other: &Self) -> Option<f64> {
        let words = shared_part(&self.words, &other.words);
        if (&self.verb, self.is_sql) != (&other.verb, other.is_sql) {
            return None;
        } else if !self.is_sql {
            return (words >= 0.3).then_some(words);
        }
        let has_table_of = |a: &Self, b: &Self| b.tables.first().is_some_and(|table| a.tables.contains(table));
        let tables = if self.tables.first() == other.tables.first() {
            2.0
        } else if has_table_of(self, other) || has_table_of(other, self) {
            1.0
        } else if words >= 0.6 {
            0.0
        } else {
            return None;
        };
        let alike = [self.has_limit == other.has_limit, self.is_aggregate == other.is_aggregate];
        Some(
            tables
                + 2.0 * shared_part(&self.filter, &other.filter)
                + words
                + alike.map(f64::from).iter().sum::<f64>() / 2.0,
        )
    }
}

fn shared_part(a: &BTreeSet<String>, b: &BTreeSet<String>) -> f64 {
    match a.union(b).count() {
        0 => 1.0,
        all => a.intersection(b).count() as f64 / all as f64,
    }
}
