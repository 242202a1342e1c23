//! Writes the parameters of PostgreSQL's Bind as SQL literals.

use super::framing::WireFields;
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use std::fmt::Write as _;

const BYTEA: u32 = 17;
/// The built-in types: the OID of each, the OID of its array, and its name.
const TYPES: [(u32, u32, &str); 21] = [
    (16, 1000, "bool"),
    (BYTEA, 1001, "bytea"),
    (19, 1003, "name"),
    (20, 1016, "int8"),
    (21, 1005, "int2"),
    (23, 1007, "int4"),
    (25, 1009, "text"),
    (26, 1028, "oid"),
    (114, 199, "json"),
    (700, 1021, "float4"),
    (701, 1022, "float8"),
    (1042, 1014, "bpchar"),
    (1043, 1015, "varchar"),
    (1082, 1182, "date"),
    (1083, 1183, "time"),
    (1114, 1115, "timestamp"),
    (1184, 1185, "timestamptz"),
    (1186, 1187, "interval"),
    (1700, 1231, "numeric"),
    (2950, 2951, "uuid"),
    (3802, 3807, "jsonb"),
];

/// `fields` is a Bind after its two names. A value keeps its type, since that decides which index can serve it.
pub(super) fn literals(mut fields: WireFields, types: &[u32]) -> Option<Vec<String>> {
    let format_count = usize::from(fields.big_u16()?);
    let formats = fields.bytes(2 * format_count)?;
    let mut literals = Vec::new();
    for index in 0..usize::from(fields.big_u16()?) {
        let is_binary = match format_count {
            0 => false,
            1 => formats[1] == 1,
            _ => *formats.get(2 * index + 1)? == 1,
        };
        let oid = match types.get(index) {
            // A client that states no type can send only plain bytes in binary, as node-postgres does.
            None | Some(0) if is_binary => BYTEA,
            stated => stated.copied().unwrap_or(0),
        };
        let known = TYPES.iter().find(|(single, array, _)| oid == *single || oid == *array);
        let known = known.map(|&(_, array, name)| (name, oid == array));
        let mut literal = match (next_value(&mut fields)?, known) {
            (None, _) => "NULL".to_owned(),
            (Some(value), _) if !is_binary => quoted(std::str::from_utf8(value).ok()?)?,
            (Some(value), Some((name, false))) => quoted(&text_of(value, name)?)?,
            (Some(value), Some((name, true))) => quoted(&text_of_array(value, name)?)?,
            (Some(_), None) => return None,
        };
        if let Some((name, is_array)) = known {
            write!(literal, "::{name}{}", if is_array { "[]" } else { "" }).ok()?;
        }
        literals.push(literal);
    }
    Some(literals)
}

/// The inner `None` is NULL.
fn next_value<'a>(fields: &mut WireFields<'a>) -> Option<Option<&'a [u8]>> {
    match fields.big_u32()? {
        u32::MAX => Some(None),
        length => fields.bytes(length as usize).map(Some),
    }
}

/// Means the same whatever `standard_conforming_strings` is.
fn quoted(text: &str) -> Option<String> {
    if text.contains('\0') {
        return None;
    }
    let prefix = if text.contains('\\') { "E" } else { "" };
    Some(format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''")))
}

fn text_of(value: &[u8], type_name: &str) -> Option<String> {
    let mut fields = WireFields(value);
    Some(match type_name {
        "bool" => (fields.byte()? != 0).to_string(),
        "bytea" => format!("\\x{}", hex::encode(value)),
        "int2" => i16::from_be_bytes(fields.array()?).to_string(),
        "int4" => i32::from_be_bytes(fields.array()?).to_string(),
        "int8" => i64::from_be_bytes(fields.array()?).to_string(),
        "oid" => fields.big_u32()?.to_string(),
        "float4" => f32::from_be_bytes(fields.array()?).to_string(),
        "float8" => f64::from_be_bytes(fields.array()?).to_string(),
        "numeric" => text_of_numeric(fields)?,
        "uuid" => uuid::Uuid::from_bytes(fields.array()?).to_string(),
        "date" => after_2000(TimeDelta::try_days(i32::from_be_bytes(fields.array()?).into())?)?.date().to_string(),
        "time" => after_2000(microseconds(&mut fields)?)?.time().to_string(),
        "timestamp" => after_2000(microseconds(&mut fields)?)?.to_string(),
        "timestamptz" => format!("{}+00", after_2000(microseconds(&mut fields)?)?),
        "interval" => {
            let time = i64::from_be_bytes(fields.array()?);
            let (days, months) = (i32::from_be_bytes(fields.array()?), i32::from_be_bytes(fields.array()?));
            format!("{months} months {days} days {time} microseconds")
        }
        "jsonb" => std::str::from_utf8(value.strip_prefix(&[1])?).ok()?.to_owned(),
        _ => std::str::from_utf8(value).ok()?.to_owned(),
    })
}

fn microseconds(fields: &mut WireFields) -> Option<TimeDelta> {
    Some(TimeDelta::microseconds(i64::from_be_bytes(fields.array()?)))
}

fn after_2000(time: TimeDelta) -> Option<NaiveDateTime> {
    NaiveDate::from_ymd_opt(2000, 1, 1)?.and_time(NaiveTime::MIN).checked_add_signed(time)
}

/// Its digits are in base 10,000, and the weight is the power of the first.
fn text_of_numeric(mut fields: WireFields) -> Option<String> {
    let count = fields.big_u16()?;
    let weight = i16::from_be_bytes(fields.array()?);
    let mut text = match fields.big_u16()? {
        0 => "0".to_owned(),
        0x4000 => "-0".to_owned(),
        _ => return None,
    };
    let _scale = fields.big_u16()?;
    for _ in 0..count {
        write!(text, "{:04}", fields.big_u16()?).ok()?;
    }
    Some(format!("{text}e{}", 4 * (i32::from(weight) + 1 - i32::from(count))))
}

/// Of one dimension at most.
fn text_of_array(value: &[u8], type_name: &str) -> Option<String> {
    let mut fields = WireFields(value);
    let dimensions = fields.big_u32()?;
    let _flags_and_type = fields.bytes(8)?;
    let mut items = Vec::new();
    if dimensions > 1 {
        return None;
    }
    if dimensions == 1 {
        let (length, _lower_bound) = (fields.big_u32()?, fields.big_u32()?);
        for _ in 0..length {
            items.push(match next_value(&mut fields)? {
                Some(item) => format!("\"{}\"", text_of(item, type_name)?.replace('\\', "\\\\").replace('"', "\\\"")),
                None => "NULL".to_owned(),
            });
        }
    }
    Some(format!("{{{}}}", items.join(",")))
}
