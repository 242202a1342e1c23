//! The rows of a CSV file, without the spaces around their values.

use crate::placeholder::column::{DataProblem, MAX_COLUMNS};
use csv::StringRecord;
use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

/// It reads a value at a time, since a reader of whole rows takes a quote after a space for text.
pub(super) struct RowReader<'a> {
    reader: Reader,
    rest: &'a str,
    line: usize,
    padding: Vec<char>,
    value: Vec<u8>,
}

impl<'a> RowReader<'a> {
    /// `text` must end with a line break.
    pub fn new(text: &'a str, delimiter: char) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter as u8).build();
        let padding = [' ', '\t'].into_iter().filter(|space| *space != delimiter).collect();
        Self { reader, rest: text, line: 1, padding, value: vec![0; text.len()] }
    }

    /// The next row that is not blank, with its line.
    pub fn read(&mut self) -> Result<Option<(usize, StringRecord)>, DataProblem> {
        loop {
            let start = self.rest.trim_start_matches(|c| c == '\r' || c == '\n' || self.padding.contains(&c));
            self.advance(self.rest.len() - start.len());
            if self.rest.is_empty() {
                return Ok(None);
            }
            let (line, mut row) = (self.line, StringRecord::new());
            while !self.read_value(&mut row)? {
                if row.len() == MAX_COLUMNS {
                    return Err((line, format!("more than {MAX_COLUMNS} columns; keep the ones that the plan uses")));
                }
            }
            if row.iter().any(|cell| !cell.trim().is_empty()) {
                return Ok(Some((line, row)));
            }
        }
    }

    /// Says whether it was the last of its row.
    fn read_value(&mut self, row: &mut StringRecord) -> Result<bool, DataProblem> {
        self.rest = self.rest.trim_start_matches(&self.padding[..]);
        let (result, read, written) = self.reader.read_field(self.rest.as_bytes(), &mut self.value);
        let ReadFieldResult::Field { record_end } = result else {
            let problem = "a quote opens here and never closes; close it, and double any quote inside a value";
            return Err((self.line, problem.into()));
        };
        let spelt = &self.rest[..read - 1];
        let trailing = spelt.len() - spelt.trim_end_matches(&self.padding[..]).len();
        row.push_field(&String::from_utf8_lossy(&self.value[..written - trailing]));
        self.advance(read);
        Ok(record_end)
    }

    fn advance(&mut self, length: usize) {
        self.line += self.rest[..length].matches('\n').count();
        self.rest = &self.rest[length..];
    }
}
