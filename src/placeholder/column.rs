//! What the readers of data files give.

use indexmap::IndexMap;

pub(crate) const MAX_COLUMNS: usize = 1024;

/// A file's values, by column name.
pub(crate) type Columns = IndexMap<String, Column>;

/// A column's values end to end, since a string for each would take many times the file's size.
#[derive(Clone, Debug, Default)]
pub(crate) struct Column {
    text: String,
    ends: Vec<u32>,
}

impl Column {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, row: usize) -> &str {
        let start = row.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.text[start as usize..self.ends[row] as usize]
    }

    pub(crate) fn push(&mut self, value: &str) {
        self.text.push_str(value);
        // No column is longer than its file.
        self.ends.push(self.text.len() as u32);
    }
}

/// A line number and what is wrong there.
pub(crate) type Problem = (usize, String);
