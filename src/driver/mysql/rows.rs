//! MySQL's rows as JSON.

use super::packets::{self, take_string, take_unsigned};
use crate::driver::json;
use crate::driver::parsing::string_value;
use crate::driver::sql::{self, ColumnNames, take};
use serde_json::{Map, Number, Value};

const NULL_TEXT: u8 = 0xfb;
/// A binary row's map of NULLs leaves its first two bits unused.
const FIRST_NULL_BIT: usize = 2;

/// Prepared statements give binary rows, and others text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RowFormat {
    Binary,
    Text,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ColumnType {
    Integer { bytes: usize, is_unsigned: bool },
    Float,
    Double,
    Decimal,
    Bits,
    Date,
    DateTime,
    Time,
    Json,
    Text,
}

struct MysqlColumn {
    name: String,
    of: ColumnType,
    decimals: u8,
}

/// The columns and rows of one result, as they came.
pub(super) struct ResultSet<'a> {
    pub column_data: &'a [u8],
    pub row_data: &'a [u8],
    pub format: RowFormat,
}

impl ResultSet<'_> {
    pub fn decode(&self) -> Option<Value> {
        let columns = self.columns()?;
        let mut rows = Vec::new();
        for payload in packets::payloads(self.row_data) {
            let mut row = Map::new();
            for (column, cell) in columns.iter().zip(self.cells(&payload, &columns)?) {
                let value = match (cell, self.format) {
                    (None, _) => Value::Null,
                    (Some(bytes), RowFormat::Binary) => column.binary_value(bytes)?,
                    (Some(text), RowFormat::Text) => column.text_value(text),
                };
                row.insert(column.name.clone(), value);
            }
            rows.push(row);
        }
        Some(sql::value_of(rows))
    }

    pub fn count_values(&self) -> usize {
        let columns = self.columns().unwrap_or_default();
        let has_documents = columns.iter().any(|column| column.of == ColumnType::Json);
        let mut count = 1;
        for payload in packets::payloads(self.row_data) {
            count += 1 + columns.len();
            if !has_documents {
                continue;
            }
            let Some(cells) = self.cells(&payload, &columns) else { break };
            for (column, cell) in columns.iter().zip(cells) {
                if let (ColumnType::Json, Some(text)) = (column.of, cell) {
                    count += json::count_values(text).saturating_sub(1);
                }
            }
        }
        count
    }

    fn columns(&self) -> Option<Vec<MysqlColumn>> {
        let mut names = ColumnNames::default();
        packets::payloads(self.column_data).map(|definition| MysqlColumn::read(&definition, &mut names)).collect()
    }

    /// Each column's bytes, or `None` for NULL.
    fn cells<'a>(&self, mut row: &'a [u8], columns: &[MysqlColumn]) -> Option<Vec<Option<&'a [u8]>>> {
        let mut cells = Vec::with_capacity(columns.len());
        if self.format == RowFormat::Text {
            for _ in columns {
                if let Some(rest) = row.strip_prefix(&[NULL_TEXT]) {
                    row = rest;
                    cells.push(None);
                } else {
                    cells.push(Some(take_string(&mut row)?));
                }
            }
        } else {
            row = row.strip_prefix(&[0])?;
            let nulls = row.split_off(..(FIRST_NULL_BIT + columns.len()).div_ceil(8))?;
            for (bit, column) in (FIRST_NULL_BIT..).zip(columns) {
                let is_null = nulls[bit / 8] & (1 << (bit % 8)) != 0;
                cells.push(if is_null { None } else { Some(column.take_binary(&mut row)?) });
            }
        }
        row.is_empty().then_some(cells)
    }
}

impl MysqlColumn {
    fn read(mut definition: &[u8], names: &mut ColumnNames) -> Option<Self> {
        const UNSIGNED: u8 = 32;
        for _catalog_schema_and_tables in 0..4 {
            take_string(&mut definition)?;
        }
        let name = names.add(take_string(&mut definition)?);
        let _original_name = take_string(&mut definition)?;
        let mut fixed = take_string(&mut definition)?;
        let _character_set_and_length = take::<6>(&mut fixed)?;
        let [code, low_flags, _high_flags, decimals] = take(&mut fixed)?;
        let integer = |bytes| ColumnType::Integer { bytes, is_unsigned: low_flags & UNSIGNED != 0 };
        let of = match code {
            1 => integer(1),
            2 | 13 => integer(2),
            3 | 9 => integer(4),
            8 => integer(8),
            4 => ColumnType::Float,
            5 => ColumnType::Double,
            0 | 246 => ColumnType::Decimal,
            16 => ColumnType::Bits,
            10 => ColumnType::Date,
            7 | 12 => ColumnType::DateTime,
            11 => ColumnType::Time,
            245 => ColumnType::Json,
            _ => ColumnType::Text,
        };
        Some(Self { name, of, decimals })
    }

    fn take_binary<'a>(&self, row: &mut &'a [u8]) -> Option<&'a [u8]> {
        match self.of {
            ColumnType::Integer { bytes, .. } => row.split_off(..bytes),
            ColumnType::Float => row.split_off(..4),
            ColumnType::Double => row.split_off(..8),
            _ => take_string(row),
        }
    }

    fn binary_value(&self, mut cell: &[u8]) -> Option<Value> {
        Some(match self.of {
            ColumnType::Integer { bytes, is_unsigned: true } => take_unsigned(&mut cell, bytes)?.into(),
            ColumnType::Integer { bytes, is_unsigned: false } => {
                let unused_bits = 64 - 8 * bytes;
                ((take_unsigned(&mut cell, bytes)? << unused_bits).cast_signed() >> unused_bits).into()
            }
            // By way of its shortest text, so that 0.1 does not become 0.10000000149.
            ColumnType::Float => f32::from_le_bytes(take(&mut cell)?).to_string().parse::<f64>().ok()?.into(),
            ColumnType::Double => f64::from_le_bytes(take(&mut cell)?).into(),
            ColumnType::Date | ColumnType::DateTime => {
                let [year_low, year_high, month, day, clock @ ..] = padded::<11>(cell)?;
                let date = format!("{:04}-{month:02}-{day:02}", u16::from_le_bytes([year_low, year_high]));
                if self.of == ColumnType::Date { date } else { format!("{date} {}", self.clock(0, clock)) }.into()
            }
            ColumnType::Time => {
                let [is_negative, a, b, c, d, clock @ ..] = padded::<12>(cell)?;
                let sign = if is_negative == 0 { "" } else { "-" };
                format!("{sign}{}", self.clock(u32::from_le_bytes([a, b, c, d]), clock)).into()
            }
            _ => self.text_value(cell),
        })
    }

    /// As the server prints it.
    fn clock(&self, days: u32, [hours, minutes, seconds, microseconds @ ..]: [u8; 7]) -> String {
        let whole = format!("{:02}:{minutes:02}:{seconds:02}", 24 * u64::from(days) + u64::from(hours));
        let microseconds = u32::from_le_bytes(microseconds);
        let digits = match self.decimals {
            fixed @ 0..=6 => usize::from(fixed),
            _ if microseconds == 0 => 0,
            _ => 6,
        };
        if digits == 0 { whole } else { format!("{whole}.{}", &format!("{microseconds:06}")[..digits]) }
    }

    fn text_value(&self, cell: &[u8]) -> Value {
        let text = || str::from_utf8(cell).ok();
        let typed = match self.of {
            // A float would lose a decimal's digits.
            ColumnType::Integer { .. } | ColumnType::Decimal => {
                text().and_then(|text| Number::from_i128(text.parse().ok()?)).map(Value::from)
            }
            ColumnType::Float | ColumnType::Double => text().and_then(|text| text.parse::<f64>().ok()).map(Value::from),
            ColumnType::Bits if cell.len() <= 8 => {
                Some(cell.iter().fold(0_u64, |number, &byte| (number << 8) | u64::from(byte)).into())
            }
            ColumnType::Json => json::parse(cell).ok(),
            _ => None,
        };
        typed.unwrap_or_else(|| string_value(cell))
    }
}

/// A date or a time leaves out the zeros at its end.
fn padded<const N: usize>(cell: &[u8]) -> Option<[u8; N]> {
    let mut whole = [0; N];
    whole.get_mut(..cell.len())?.copy_from_slice(cell);
    Some(whole)
}
