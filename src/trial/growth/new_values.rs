//! How a column gets values that no original row has, and no other copy.

use super::schema::{ColumnKind, SqlColumn, SqlTable};
use super::sql::{SqlResult, text, whole};
use crate::humanize;
use crate::trial::service_calls::database_session::{DatabaseSession, SqlEngine};
use serde_json::Value;

/// With the copy's number added, it always has seven digits. Digits have no case, and fit most rules for a name.
const SUFFIX: u64 = 9_000_000;
const SUFFIX_LENGTH: u64 = 7;
const MOST_DIGITS: u64 = 18;
/// Shorter hashes would collide.
const FEWEST_BYTES: u64 = 8;
/// Drivers and MySQL do not read all earlier dates.
const EARLIEST_DAY: &str = "date '1000-01-01'";
/// Such as a ULID or an ObjectId, which a server may parse and which must keep its length.
const TOKEN: &str = "^[0-9A-Za-z]{20,}$";

pub(super) struct NewValues {
    style: ValueStyle,
    /// How many different values the original rows have.
    distinct: u64,
    /// The rows of the table `t` whose value changes.
    pub changes: String,
}

#[derive(Clone, Copy)]
enum ValueStyle {
    /// The next numbers after this one, in the order of the originals.
    Numbers {
        after: i128,
    },
    /// For a UUID or a long hexadecimal token. Its middle stays, with the dashes and the version.
    Hashed,
    HashedBytes {
        length: u64,
    },
    /// `ann9000001`, or `ann9000001@example.com`.
    Suffix,
    /// Where a suffix has no room, the last characters make way for a number that no original ends with.
    NumberedEnd {
        digits: u64,
        after: i128,
        longest: u64,
    },
    /// Each copy lies this much before the last.
    Earlier {
        days: u64,
    },
}

/// The inner error says why the column has no room for `factor` times its values. Where no key binds the column, 0 and
/// the empty text stay as they are.
pub(super) async fn choose(
    session: &mut DatabaseSession,
    table: &SqlTable,
    position: usize,
    factor: u32,
) -> SqlResult<Result<NewValues, String>> {
    let column = &table.columns[position];
    let (value, is_in_key) =
        (format!("t.{}", column.sql), table.keys.iter().any(|key| key.columns.contains(&position)));
    let changes = if column.kind == ColumnKind::Time && session.engine == SqlEngine::Postgres {
        format!("coalesce(isfinite({value}), false)")
    } else if is_in_key {
        format!("{value} is not null")
    } else {
        column.is_filled()
    };
    let rows = format!("from {} t where {changes}", table.source);
    let as_text = session.engine.to_text(&value);
    let facts = match (column.kind, session.engine) {
        (ColumnKind::Other, _) => {
            return Ok(Err(format!("Kneepoint makes no new values of the type of {}", column.name)));
        }
        (ColumnKind::Integer { .. }, _) => format!("concat(max({value})) as highest"),
        (ColumnKind::Uuid, _) => "count(*) as n".into(),
        (ColumnKind::Bytes, _) => format!("min(octet_length({value})) as shortest"),
        (ColumnKind::Time, SqlEngine::Postgres) => format!(
            "max({value})::date - min({value})::date as days, min({value})::date - {EARLIEST_DAY} as days_before"
        ),
        (ColumnKind::Time, SqlEngine::Mysql) => format!(
            "datediff(max({value}), min({value})) as days, datediff(min({value}), {EARLIEST_DAY}) as days_before"
        ),
        (ColumnKind::Text { .. }, engine) => format!(
            "min(char_length({as_text})) as shortest, max(char_length({as_text})) as longest,
             sum(case when {} then 0 else 1 end) as not_hexadecimal, sum(case when {} then 0 else 1 end) as not_tokens",
            engine.matches(&as_text, "^[0-9a-fA-F-]{32,}$"),
            engine.matches(&as_text, TOKEN)
        ),
    };
    let facts = session.one_row(&format!("select count(distinct {value}) as d, {facts} {rows}")).await?;
    let distinct = whole(&facts["d"]);
    let needed = i128::from(distinct) * i128::from(factor - 1);
    let style = match column.kind {
        ColumnKind::Integer { largest } => {
            let after = leading_integer(&facts["highest"]).max(0);
            (after + needed <= largest).then_some(ValueStyle::Numbers { after })
        }
        ColumnKind::Bytes => {
            let length = whole(&facts["shortest"]);
            (length >= FEWEST_BYTES).then_some(ValueStyle::HashedBytes { length })
        }
        ColumnKind::Time => {
            let days = whole(&facts["days"]) + 1;
            (days * u64::from(factor - 1) <= whole(&facts["days_before"])).then_some(ValueStyle::Earlier { days })
        }
        ColumnKind::Text { longest: limit } if whole(&facts["not_hexadecimal"]) > 0 || limit < 32 => {
            let longest = whole(&facts["longest"]);
            let has_a_form = (column.is_checked && distinct > 1) || (distinct > 0 && whole(&facts["not_tokens"]) == 0);
            if has_a_form && longest == whole(&facts["shortest"]) {
                let numbered = numbered_end(session, &as_text, &rows, needed, longest).await?;
                numbered.or((longest + SUFFIX_LENGTH <= limit).then_some(ValueStyle::Suffix))
            } else if longest + SUFFIX_LENGTH <= limit {
                Some(ValueStyle::Suffix)
            } else {
                numbered_end(session, &as_text, &rows, needed, limit).await?
            }
        }
        _ => Some(ValueStyle::Hashed),
    };
    let no_room = || format!("{} has no room for {} more values", column.name, humanize::count(needed as u64));
    Ok(style.map(|style| NewValues { style, distinct, changes }).ok_or_else(no_room))
}

fn leading_integer(value: &Value) -> i128 {
    text(value).split('.').next().and_then(|digits| digits.parse().ok()).unwrap_or_default()
}

/// Takes as few digits as hold `needed` numbers above all that the originals end with.
async fn numbered_end(
    session: &mut DatabaseSession,
    value: &str,
    rows: &str,
    needed: i128,
    longest: u64,
) -> SqlResult<Option<ValueStyle>> {
    for digits in needed.to_string().len() as u64..=longest.min(MOST_DIGITS) {
        let end = format!("right({}, {digits})", session.engine.before_at_sign(value));
        let is_number = session.engine.matches(&end, &format!("^[0-9]{{{digits}}}$"));
        let after = leading_integer(&session.execute(&format!("select max({end}) {rows} and {is_number}")).await?);
        if after + needed < 10_i128.pow(digits as u32) {
            return Ok(Some(ValueStyle::NumberedEnd { digits, after, longest }));
        }
    }
    Ok(None)
}

impl NewValues {
    /// Numbers the different values of the table `t` from 1, and is NULL where the value stays.
    pub fn rank(&self, column: &SqlColumn) -> String {
        let (changes, name) = (&self.changes, &column.sql);
        format!(
            "case when {changes} then dense_rank() over (order by case when {changes} then 0 else 1 end, t.{name}) end"
        )
    }

    /// The highest number that it gives out, which a sequence must not give again.
    pub fn highest(&self, factor: u32) -> Option<i128> {
        let (ValueStyle::Numbers { after } | ValueStyle::NumberedEnd { after, .. }) = self.style else { return None };
        Some(after + i128::from(self.distinct) * i128::from(factor - 1))
    }

    /// What copy `k` has for a `value` of that `rank`, in a column of this `kind`.
    pub fn formula(&self, engine: SqlEngine, kind: ColumnKind, value: &str, rank: &str) -> String {
        let (text, is_postgres) = (engine.to_text(value), engine == SqlEngine::Postgres);
        let number = |after: i128| format!("{after} + (k - 1) * {} + {rank}", self.distinct);
        let head = engine.before_at_sign(&text);
        let domain = format!("substr({text}, char_length({head}) + 1)");
        let new = match self.style {
            ValueStyle::Numbers { after } if kind.is_text() => engine.to_text(&number(after)),
            ValueStyle::Numbers { after } => number(after),
            ValueStyle::Hashed => {
                let hash = format!("md5(concat(lower({text}), '/', k))");
                format!("concat(left({hash}, 8), substr({text}, 9, char_length({text}) - 20), right({hash}, 12))")
            }
            ValueStyle::HashedBytes { length } if is_postgres => {
                format!("substr(sha512({value} || int8send(k)), 1, {length})")
            }
            ValueStyle::HashedBytes { length } => format!("left(unhex(sha2(concat({value}, k), 512)), {length})"),
            ValueStyle::Suffix => format!("concat({head}, {SUFFIX} + k, {domain})"),
            ValueStyle::NumberedEnd { digits, after, longest } => {
                let kept = format!("left({head}, greatest(0, {longest} - {digits} - char_length({domain})))");
                format!("concat({kept}, lpad(concat({}), {digits}, '0'), {domain})", number(after))
            }
            ValueStyle::Earlier { days } if is_postgres => format!("{value} - k * {days} * interval '1 day'"),
            ValueStyle::Earlier { days } => format!("{value} - interval (k * {days}) day"),
        };
        match kind {
            ColumnKind::Uuid if is_postgres => format!("({new})::uuid"),
            ColumnKind::Text { .. } if is_postgres => format!("({new}) collate \"C\""),
            _ => new,
        }
    }
}
