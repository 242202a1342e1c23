//! Rows in PostgreSQL's text format, as JSON.

use super::messages::Message;
use crate::driver::json;
use crate::driver::parsing::string_value;
use serde_json::{Map, Number, Value};

pub(super) struct Column {
    name: String,
    type_oid: u32,
}

fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

/// Reads a RowDescription. A repeated name gets its column's number, so that no value hides another.
pub(super) fn columns(mut description: &[u8]) -> Option<Vec<Column>> {
    let mut columns: Vec<Column> = Vec::new();
    for number in 1..=u16::from_be_bytes(take(&mut description)?) {
        let mut name = String::from_utf8_lossy(description.split_off(..memchr::memchr(0, description)?)?).into_owned();
        while columns.iter().any(|column| column.name == name) {
            name = format!("{name}_{number}");
        }
        let _end_of_name_and_origin = take::<7>(&mut description)?;
        columns.push(Column { name, type_oid: u32::from_be_bytes(take(&mut description)?) });
        let _size_and_format = take::<8>(&mut description)?;
    }
    Some(columns)
}

/// A lone value is that value; anything else is an array with an object for each row.
pub(super) fn decode(row_data: &[u8], columns: &[Column]) -> Option<Value> {
    let rows = Message::all(row_data).filter(|message| message.kind == b'D').map(|message| row(message.body, columns));
    let mut rows = rows.collect::<Option<Vec<_>>>()?;
    match (rows.as_mut_slice(), columns) {
        ([only], [column]) => only.remove(&column.name),
        _ => Some(rows.into()),
    }
}

fn row(mut body: &[u8], columns: &[Column]) -> Option<Map<String, Value>> {
    if usize::from(u16::from_be_bytes(take(&mut body)?)) != columns.len() {
        return None;
    }
    let cell = |column: &Column| {
        let value = match usize::try_from(i32::from_be_bytes(take(&mut body)?)) {
            Ok(length) => body
                .split_off(..length)
                .map(|text| typed(text, column.type_oid).unwrap_or_else(|| string_value(text)))?,
            Err(_) => Value::Null,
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
    const JSON: [u32; 2] = [114, 3802];
    let text = str::from_utf8(text).ok()?;
    match type_oid {
        BOOL => Some((text == "t").into()),
        _ if INTEGERS_AND_NUMERIC.contains(&type_oid) => text.parse::<i64>().ok().map(Value::from),
        _ if FLOATS.contains(&type_oid) => text.parse::<Number>().ok().map(Value::from),
        _ if JSON.contains(&type_oid) => json::parse(text.as_bytes()).ok(),
        _ => None,
    }
}
