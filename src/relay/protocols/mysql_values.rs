//! Reads the binary parameters of MySQL's prepared statements, and writes them as SQL literals.

use super::framing::WireFields;
use super::prepared::PreparedSql;
use std::collections::BTreeMap;

const UNSIGNED: u32 = 0x8000;
const MOST_LONG_BYTES: usize = 64 * 1024;

/// The parameters that were sent ahead of an execution. Some clients send every binary value so, however short.
#[derive(Default, Hash)]
pub(super) struct LongValues {
    by_parameter: BTreeMap<usize, Vec<u8>>,
    bytes: usize,
}

impl LongValues {
    pub fn add(&mut self, parameter: usize, piece: &[u8]) {
        let room = MOST_LONG_BYTES.saturating_sub(self.bytes);
        self.by_parameter.entry(parameter).or_default().extend_from_slice(&piece[..piece.len().min(room)]);
        self.bytes += piece.len();
    }
}

/// The parameters of one execution, as they were sent.
#[derive(Hash)]
pub(super) struct BoundValues<'a> {
    /// A bit for each.
    nulls: &'a [u8],
    values: &'a [u8],
}

impl<'a> BoundValues<'a> {
    /// `fields` follows the statement's id. The types are sent only when they change, so `prepared` keeps them.
    pub fn read(mut fields: WireFields<'a>, prepared: &mut PreparedSql, has_attributes: bool) -> Option<Self> {
        let _flags_and_iterations = fields.bytes(5)?;
        if prepared.parameters == 0 {
            return Some(Self { nulls: &[], values: &[] });
        }
        let count = if has_attributes { usize::try_from(fields.packed_number()?).ok()? } else { prepared.parameters };
        let nulls = read_nulls_and_types(&mut fields, count, has_attributes, &mut prepared.types)?;
        Some(Self { nulls, values: fields.0 })
    }

    pub fn literals(&self, prepared: &PreparedSql, long: &LongValues) -> Option<Vec<String>> {
        if long.bytes > MOST_LONG_BYTES {
            return None;
        }
        read_literals(&mut WireFields(self.values), self.nulls, prepared.types.get(..prepared.parameters)?, long)
    }
}

/// Passes over the named values that MySQL 8 lets a client put before a query's text.
pub(super) fn skip_attributes(fields: &mut WireFields) -> Option<()> {
    let (count, _sets) = (usize::try_from(fields.packed_number()?).ok()?, fields.packed_number()?);
    if count > 0 {
        let mut types = Vec::new();
        let nulls = read_nulls_and_types(fields, count, true, &mut types)?;
        read_literals(fields, nulls, &types, &LongValues::default())?;
    }
    Some(())
}

fn read_nulls_and_types<'a>(
    fields: &mut WireFields<'a>,
    count: usize,
    has_names: bool,
    types: &mut Vec<u32>,
) -> Option<&'a [u8]> {
    let nulls = fields.bytes(count.div_ceil(8))?;
    if fields.byte()? == 1 {
        types.clear();
        for _ in 0..count {
            types.push(fields.little(2)? as u32);
            if has_names {
                fields.packed_bytes()?;
            }
        }
    }
    Some(nulls)
}

fn read_literals(fields: &mut WireFields, nulls: &[u8], types: &[u32], long: &LongValues) -> Option<Vec<String>> {
    let mut literals = Vec::new();
    for (index, &kind) in types.iter().enumerate() {
        let is_null = nulls.get(index / 8)? & (1 << (index % 8)) != 0;
        literals.push(match long.by_parameter.get(&index) {
            Some(value) => string_literal(value),
            None if is_null => "NULL".to_owned(),
            None => read_literal(fields, kind)?,
        });
    }
    Some(literals)
}

fn read_literal(fields: &mut WireFields, kind: u32) -> Option<String> {
    let is_unsigned = kind & UNSIGNED != 0;
    match kind & 0xff {
        0x01 => read_integer(fields, 1, is_unsigned),
        0x02 | 0x0d => read_integer(fields, 2, is_unsigned),
        0x03 | 0x09 => read_integer(fields, 4, is_unsigned),
        0x08 => read_integer(fields, 8, is_unsigned),
        0x04 => float_literal(f32::from_le_bytes(fields.array()?).into()),
        0x05 => float_literal(f64::from_le_bytes(fields.array()?)),
        0x06 => Some("NULL".to_owned()),
        0x07 | 0x0a | 0x0c => Some(date_literal(WireFields(fields.packed_bytes()?))),
        0x0b => Some(time_literal(WireFields(fields.packed_bytes()?))),
        0x00 | 0xf6 => decimal_literal(fields.packed_bytes()?),
        _ => Some(string_literal(fields.packed_bytes()?)),
    }
}

fn read_integer(fields: &mut WireFields, length: usize, is_unsigned: bool) -> Option<String> {
    let number = fields.little(length)?;
    let unused_bits = 64 - 8 * length;
    Some(if is_unsigned {
        number.to_string()
    } else {
        ((number << unused_bits).cast_signed() >> unused_bits).to_string()
    })
}

fn float_literal(number: f64) -> Option<String> {
    number.is_finite().then(|| format!("{number:e}"))
}

fn decimal_literal(digits: &[u8]) -> Option<String> {
    let text = std::str::from_utf8(digits).ok()?;
    text.parse::<f64>().is_ok_and(f64::is_finite).then(|| text.to_owned())
}

/// The parts at the end are left out when they are zero.
fn date_literal(mut fields: WireFields) -> String {
    let [year, month, day, hour, minute, second, micros] =
        [2, 1, 1, 1, 1, 1, 4].map(|length| fields.little(length).unwrap_or(0));
    format!("'{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}'")
}

fn time_literal(mut fields: WireFields) -> String {
    let [negative, days, hours, minute, second, micros] =
        [1, 4, 1, 1, 1, 4].map(|length| fields.little(length).unwrap_or(0));
    let sign = if negative == 1 { "-" } else { "" };
    format!("'{sign}{:02}:{minute:02}:{second:02}.{micros:06}'", 24 * days + hours)
}

/// Means the same whatever `NO_BACKSLASH_ESCAPES` is.
fn string_literal(value: &[u8]) -> String {
    match std::str::from_utf8(value) {
        Ok(text) if !text.contains(['\\', '\0']) => format!("'{}'", text.replace('\'', "''")),
        Ok(_) => format!("_utf8mb4 x'{}'", hex::encode(value)),
        Err(_) => format!("x'{}'", hex::encode(value)),
    }
}
