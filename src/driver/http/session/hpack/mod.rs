//! HPACK, the compression of HTTP/2's headers (RFC 7541), with no allocation for a header.

mod huffman;
mod table;
#[cfg(test)]
mod tests;

use super::fields::HeaderFields;
use crate::driver::http::headers::MAX_HEAD_BYTES;
use crate::driver::interface::Failure;
use crate::humanize;
use table::{DynamicTable, MOST_BYTES, OVERHEAD};

/// How a representation starts: the first byte's high bits, and how many low ones begin its number.
type Form = (u8, u32);
const INDEXED: Form = (0x80, 7);
const REMEMBERED: Form = (0x40, 6);
const RESIZE: Form = (0x20, 5);
const NOT_REMEMBERED: Form = (0, 4);
const PLAIN_STRING: Form = (0, 7);
const HUFFMAN_FLAG: u8 = 0x80;

/// Repeated headers shrink to a byte, as a browser's do, so the server has the same work to read them.
#[derive(Default)]
pub(super) struct Encoder {
    table: DynamicTable,
    is_resized: bool,
}

impl Encoder {
    pub fn limit(&mut self, bytes: usize) {
        if bytes.min(MOST_BYTES) != self.table.limit {
            // Starting from nothing is right whatever limits came in between.
            self.table.resize(0);
            self.table.resize(bytes.min(MOST_BYTES));
            self.is_resized = true;
        }
    }

    pub fn encode(&mut self, fields: &HeaderFields, out: &mut Vec<u8>) {
        if std::mem::take(&mut self.is_resized) {
            write_number(RESIZE, 0, out);
            if self.table.limit > 0 {
                write_number(RESIZE, self.table.limit, out);
            }
        }
        for (name, value) in fields.iter() {
            let name_index = match self.table.find(name, value) {
                Ok(index) => {
                    write_number(INDEXED, index, out);
                    continue;
                }
                Err(name_index) => name_index,
            };
            // What seldom repeats, or fills the table, would push out what does repeat.
            let is_remembered = name != b":path"
                && name != b"content-length"
                && name.len() + value.len() + OVERHEAD <= self.table.limit * 3 / 4;
            write_number(if is_remembered { REMEMBERED } else { NOT_REMEMBERED }, name_index, out);
            for text in [name, value].into_iter().skip(usize::from(name_index > 0)) {
                write_number(PLAIN_STRING, text.len(), out);
                out.extend_from_slice(text);
            }
            if is_remembered {
                self.table.insert(name, value);
            }
        }
    }
}

fn write_number((flag, bits): Form, number: usize, out: &mut Vec<u8>) {
    let full = (1 << bits) - 1;
    out.push(flag | number.min(full) as u8);
    if let Some(mut rest) = number.checked_sub(full) {
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }
}

#[derive(Default)]
pub(super) struct HpackDecoder {
    table: DynamicTable,
    /// A name and its value.
    field: Vec<u8>,
}

impl HpackDecoder {
    pub fn decode(&mut self, mut block: &[u8], fields: &mut HeaderFields) -> Result<(), Failure> {
        fields.clear();
        while !block.is_empty() {
            self.next(&mut block, fields).ok_or_else(|| {
                Failure::protocol("the reply's headers are not valid HTTP/2; see what the server sends with `curl -v`")
            })?;
            if fields.size() + OVERHEAD * fields.count() > MAX_HEAD_BYTES {
                return Err(too_large());
            }
        }
        Ok(())
    }

    fn next(&mut self, block: &mut &[u8], fields: &mut HeaderFields) -> Option<()> {
        let form =
            [INDEXED, REMEMBERED, RESIZE].into_iter().find(|form| block[0] & form.0 != 0).unwrap_or(NOT_REMEMBERED);
        let number = read_number(form, block)?;
        match form {
            INDEXED => self.table.get(number).map(|(name, value)| fields.push(name, value)),
            RESIZE => (number <= MOST_BYTES).then(|| self.table.resize(number)),
            _ => {
                self.field.clear();
                match number {
                    0 => read_string(block, &mut self.field)?,
                    index => self.field.extend_from_slice(self.table.get(index)?.0),
                }
                let name_length = self.field.len();
                read_string(block, &mut self.field)?;
                let (name, value) = self.field.split_at(name_length);
                fields.push(name, value);
                if form == REMEMBERED {
                    self.table.insert(name, value);
                }
                Some(())
            }
        }
    }
}

fn read_number((_, bits): Form, input: &mut &[u8]) -> Option<usize> {
    let full = (1 << bits) - 1;
    let mut number = usize::from(*input.split_off_first()?) & full;
    if number < full {
        return Some(number);
    }
    for shift in [0, 7, 14, 21] {
        let byte = *input.split_off_first()?;
        number += usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

fn read_string(input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    let is_coded = input.first()? & HUFFMAN_FLAG != 0;
    let length = read_number(PLAIN_STRING, input)?;
    let text = input.split_off(..length)?;
    if is_coded {
        return huffman::decode(text, out);
    }
    out.extend_from_slice(text);
    Some(())
}

#[cold]
pub(super) fn too_large() -> Failure {
    let limit = humanize::bytes(MAX_HEAD_BYTES as f64);
    Failure::protocol(format_args!(
        "the reply's headers are over the limit of {limit}; see what the server sends with `curl -v`"
    ))
}
