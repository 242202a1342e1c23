//! Rows in PostgreSQL's text format, as JSON.

use super::messages::BackendMessage;
use crate::driver::json;
use crate::driver::parsing::string_value;
use crate::driver::sql::{self, ColumnNames, take};
use serde_json::{Map, Number, Value};

const JSON: [u32; 2] = [114, 3802];

pub(super) struct PostgresColumn {
    name: String,
    type_oid: u32,
}

/// Reads a RowDescription.
pub(super) fn columns(mut description: &[u8]) -> Option<Vec<PostgresColumn>> {
    let (mut columns, mut names) = (Vec::new(), ColumnNames::default());
    for _ in 0..u16::from_be_bytes(take(&mut description)?) {
        let name = names.add(description.split_off(..memchr::memchr(0, description)?)?);
        let _end_of_name_and_origin = take::<7>(&mut description)?;
        columns.push(PostgresColumn { name, type_oid: u32::from_be_bytes(take(&mut description)?) });
        let _size_and_format = take::<8>(&mut description)?;
    }
    Some(columns)
}

pub(super) fn count_values(row_data: &[u8], columns: &[PostgresColumn]) -> usize {
    let mut count = 1;
    for message in BackendMessage::all(row_data).filter(|message| message.kind == b'D') {
        count += 1;
        let mut cells = message.body.get(2..).unwrap_or_default();
        for column in columns {
            count += match take_cell(&mut cells) {
                Some(Some(text)) if JSON.contains(&column.type_oid) => json::count_values(text),
                Some(_) => 1,
                None => break,
            };
        }
    }
    count
}

/// The inner `None` is NULL.
fn take_cell<'a>(cells: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(i32::from_be_bytes(take(cells)?)) {
        Ok(length) => cells.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

pub(super) fn decode(row_data: &[u8], columns: &[PostgresColumn]) -> Option<Value> {
    let rows =
        BackendMessage::all(row_data).filter(|message| message.kind == b'D').map(|message| row(message.body, columns));
    rows.collect::<Option<Vec<_>>>().map(sql::value_of)
}

fn row(mut body: &[u8], columns: &[PostgresColumn]) -> Option<Map<String, Value>> {
    if usize::from(u16::from_be_bytes(take(&mut body)?)) != columns.len() {
        return None;
    }
    let cell = |column: &PostgresColumn| {
        let value = match take_cell(&mut body)? {
            Some(text) => typed(text, column.type_oid).unwrap_or_else(|| string_value(text)),
            None => Value::Null,
        };
        Some((column.name.clone(), value))
    };
    columns.iter().map(cell).collect()
}

/// `None` leaves the value as text: NaN, say, or a `numeric` whose digits a float would lose.
fn typed(text: &[u8], type_oid: u32) -> Option<Value> {
    const BOOL: u32 = 16;
    const INTEGERS_AND_NUMERIC: [u32; 5] = [20, 21, 23, 26, 1700];
    const FLOATS: [u32; 2] = [700, 701];
    let text = str::from_utf8(text).ok()?;
    if type_oid == BOOL {
        Some((text == "t").into())
    } else if INTEGERS_AND_NUMERIC.contains(&type_oid) {
        text.parse::<i64>().ok().map(Value::from)
    } else if FLOATS.contains(&type_oid) {
        text.parse::<Number>().ok().map(Value::from)
    } else if JSON.contains(&type_oid) {
        json::parse(text.as_bytes()).ok()
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_cells_and_the_values_in_documents_are_counted() {
        let columns =
            [("a", 25), ("b", JSON[1])].map(|(name, type_oid)| PostgresColumn { name: name.into(), type_oid });
        let rows = b"D\0\0\0\x13\0\x02\xff\xff\xff\xff\0\0\0\x05[1,2]".repeat(2);
        assert_eq!(decode(&rows, &columns).unwrap().to_string(), r#"[{"a":null,"b":[1,2]},{"a":null,"b":[1,2]}]"#);
        assert_eq!(count_values(&rows, &columns), 11);
    }
}
